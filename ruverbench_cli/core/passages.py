"""Fitting text into a prompt: passages, those that bear on a query, shortening and escaping."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

GAP = "\n[...]\n"

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, kana, Han, Hangul
_WORD = re.compile(rf"[^\W\d_{_UNSPACED}]+|\d+(?:[.,]\d+)*")
_CHARACTER_PAIR = re.compile(rf"(?=([{_UNSPACED}]{{2}}))")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SUFFIX = re.compile(r"(?<=...)(?:ies|ied|ing|es|ed|ly|(?<!s)s|e|y)$")
_STEM_CHARS = 6
_STOP_WORDS = re.compile(
    "a|about|all|also|an|and|any|are|as|at|be|been|but|by|can|could|did|do|does|for|from|had|has"
    "|have|he|her|his|how|i|if|in|into|is|it|its|of|on|or|s|she|should|so|such|t|than|that|the"
    "|their|them|there|these|they|this|those|to|was|we|were|what|when|which|while|who|will|with"
    "|would|you|your"
)
# Where to cut a passage, best first: each pattern matches up to the last such place.
_CUTS = tuple(
    re.compile(rf".*(?:{boundary})", re.DOTALL)
    for boundary in (r"\n", r"[.!?]\s|[。！？]", r"[\s,;，；、]")
)
_OUR_TAGS = re.compile(
    r"<(?=\s*/?\s*"
    r"(?:criterion|task|task_context|output|tool_definitions|turn|reasoning|tool_call"
    r"|attached_file|attached_image)(?![\w-]))",
    re.IGNORECASE,
)
_PASSAGE_CHARS = 600
_OPENING_CHARS = 80
_BM25_K1, _BM25_B = 1.2, 0.75


def terms(text: str) -> list[str]:
    """Stemmed content words, with identifiers split, and character pairs for unspaced scripts."""
    stems = map(_stem, _WORD.findall(_CAMEL_HUMP.sub(" ", text).casefold()))
    return [*filter(None, stems), *_CHARACTER_PAIR.findall(text)]


@lru_cache(maxsize=1 << 15)
def _stem(word: str) -> str:
    if word[0].isdigit():
        return word.replace(",", "")
    return "" if _STOP_WORDS.fullmatch(word) else _SUFFIX.sub("", word)[:_STEM_CHARS]


def split_passages(text: str, max_chars: int) -> list[str]:
    """Pieces of at most `max_chars` that join up to the text, cut at the best boundary in reach."""
    passages = []
    start = 0
    while len(text) - start > max_chars:
        limit = start + max_chars
        cuts = (cut.match(text, start + max_chars // 4, limit) for cut in _CUTS)
        end = next((match.end() for match in cuts if match), limit)
        passages.append(text[start:end])
        start = end
    return [*passages, text[start:]]


def rank_passages(passages: Sequence[str], query: str) -> list[int]:
    """Indices by falling BM25 score. Ties go to the two ends, where openings and results are."""
    wanted = set(terms(query))
    found = [Counter(filter(wanted.__contains__, terms(passage))) for passage in passages]
    spread = Counter(term for counts in found for term in counts)
    total = len(passages)
    rarity = {term: math.log((total + 1) / (count + 0.5)) for term, count in spread.items()}
    all_chars = sum(map(len, passages)) or 1

    def order(index: int) -> tuple[float, int]:
        relative_length = len(passages[index]) * total / all_chars
        damping = _BM25_K1 * (1 - _BM25_B + _BM25_B * relative_length)
        score = sum(rarity[term] * n / (n + damping) for term, n in found[index].items())
        return -score, min(index, total - 1 - index)

    return sorted(range(total), key=order)


def select_passages(text: str, query: str, max_chars: int) -> str:
    """The text if it fits, else its most relevant passages in order, with `GAP` at each gap."""
    if len(text) <= max_chars:
        return text
    room = max_chars - 2 * len(GAP)
    if room < 1:
        return text[: max(max_chars, 0)]
    passages = split_passages(text, min(room, _PASSAGE_CHARS))
    # The two ends count as kept, so that a gap at either is charged like any other.
    kept = {-1, len(passages)}
    used = len(GAP)
    for index in rank_passages(passages, query):
        new_gaps = 1 - (index - 1 in kept) - (index + 1 in kept)
        cost = len(passages[index]) + new_gaps * len(GAP)
        if used + cost <= max_chars:
            kept.add(index)
            used += cost
    parts = (
        passage if index in kept else GAP
        for index, passage in enumerate(passages)
        if index in kept or index - 1 in kept
    )
    return "".join(parts).replace(f"\n{GAP}", GAP).strip("\n")


def opening(passage: str) -> str:
    """The start of a passage on one line, for quoting in a reason."""
    line = " ".join(passage.split())
    return line if len(line) <= _OPENING_CHARS else f"{line[:_OPENING_CHARS]}..."


def head_and_tail(text: str, limit: int) -> str:
    """At most `limit` characters, the marker included."""
    if len(text) <= limit:
        return text
    marker = f"\n[... shortened from {len(text):,} characters ...]\n"
    kept = max(0, limit - len(marker))
    return (text[: (kept + 1) // 2] + marker + text[len(text) - kept // 2 :])[:limit]


def defang(text: str) -> str:
    """Only the prompt's own tags are escaped, so that code and HTML reach the judge unchanged."""
    return _OUR_TAGS.sub("&lt;", text)
