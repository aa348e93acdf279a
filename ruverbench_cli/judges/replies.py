"""Reading a judge's reply as a careful person would: no verdict rather than a guess."""

import html
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ruverbench_cli.core.records import NOT_APPLICABLE, Answer, Citation, Verdict
from ruverbench_cli.judges.judge import Evidence
from ruverbench_cli.judges.reasoning import without_reasoning

_MAX_DEPTH = 20
_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
_OPENING = re.compile(r"""\{(?=\s*["'])|\[(?=\s*\{)""")
_STRUCTURE = re.compile(rf"""{_STRING}|["'{{}}\[\]]""", re.DOTALL)
_FIXABLE = re.compile(rf"{_STRING}|\b(?:True|False|None)\b|,(?=\s*[}}\]])", re.DOTALL)
_IN_STRING = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\\'|\\|"')
_BARE = {"True": "true", "False": "false", "None": "null", ",": ""}

Piece = tuple[Any, int, int]
AMBIGUOUS = "[several values]"
"""Stands for the value of a key that one object has twice, differently."""


def find_json(text: str) -> Iterator[Piece]:
    """Each outermost object or array, with its span. One that cannot be parsed gives None."""
    position = 0
    while opening := _OPENING.search(text, position):
        start, (position, is_closed) = opening.start(), _end(text, opening.start())
        yield _parse(text[start:position]) if is_closed else None, start, position


def _end(text: str, start: int) -> tuple[int, bool]:
    depth = 0
    for token in _STRUCTURE.finditer(text, start):
        if token[0] in {'"', "'"}:
            # A string that never closes takes the rest of the text.
            break
        if token[0] in {"{", "["}:
            depth += 1
        elif token[0] in {"}", "]"}:
            depth -= 1
        if depth == 0:
            return token.end(), True
        if depth > _MAX_DEPTH:
            return token.start(), False
    return len(text), False


def _parse(text: str) -> Any:
    try:
        return json.loads(_FIXABLE.sub(_fix, text), strict=False, object_pairs_hook=_object)
    except ValueError:
        return None


def _fix(match: re.Match[str]) -> str:
    if match[0] in _BARE:
        return _BARE[match[0]]
    escapes = {"\\'": "'", "\\": "\\\\", '"': '\\"'}
    return '"' + _IN_STRING.sub(lambda part: part[1] or escapes[part[0]], match[0][1:-1]) + '"'


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        result[key] = AMBIGUOUS if result.get(key, value) != value else value
    return result


_REASON_CHARS = 4_000
_VERDICT_KEYS = ("met", "criteria_met", "criterion_met", "covered", "result", "verdict")
_APPLIES_KEYS = ("applies", "applicable")
_REASON_KEYS = ("reason", "explanation", "justification", "reasoning", "rationale")
_WORDS = {
    **dict.fromkeys(["true", "yes", "1", "success", "pass", "met", "是"], True),
    **dict.fromkeys(["false", "no", "0", "fail", "not met", "not_met", "否", "不是"], False),
}
_LABEL = r"(?:(?:my|final) ){0,2}(?:answer|verdict|result|assessment|json)[*_]*(?: is)?\s*[:：]"
# "No mention of..." and "Yes or no" do not answer, so punctuation has to follow.
_WORD = (
    r"(yes|no|不是|是|否)的?[*_]*"
    r"(?=[ \t]*(?:$|[\r\n.,:;!–—，。：；！(]|-\s)|(?:(?<=yes)|(?-i:(?<=NO))) [a-z])"
)
_LEADING_WORD = re.compile(rf"[\s*_#]*(?:{_LABEL}[\s*_]*)?{_WORD}", re.IGNORECASE)
_LATER_WORD = re.compile(rf"(?:[\n>\]▷]|\b{_LABEL})[ \t*_#]*+{_WORD}", re.IGNORECASE)
_BEFORE_ANSWER = re.compile(rf"(?:^|```(?:json)?|{_LABEL}|<answer>)[\s*_`]*$", re.IGNORECASE)
_AFTER_ANSWER = re.compile(r"[ \t`*.,]*(?:$|[\r\n{]|</answer>)")
_WORDY = re.compile(r"\w \w")
_HEDGE = re.compile(r"\W*(?:if|unless|or|maybe|perhaps|and (?:yes|no))\b", re.IGNORECASE)
_QUOTATION = re.compile(r""""[^"\n]*"|“[^“”\n]*”|`[^`\n]*`|(?<!\w)'I [^\n]{0,200}?'(?!\w)""")
_OWN_DOUBT = re.compile(
    r"(?:\b(?:I|we|one|you|so|but|and)(?:['’]\w+)?(?: \w+ly| am| are| was| still| just| also){0,3} "
    r"|(?:^|[\n.,:;!(–—-])[ \t*_]*+)"
    r"(?:can ?not|can['’]t|unable to) (?:\w+ly )?"
    r"(?:tell|say|decide|determine|evaluate|judge|assess)\b",
    re.IGNORECASE,
)
_GLOSS = re.compile(
    r"\W*(?:it|this|that|the \w+(?:['’]s \w+| answer| response)?) "
    r"(?:(?P<good>(?:is|was) (?:correct|right|accurate)|(?:meets|satisfies) the \w+)"
    r"|(?:is|was) (?:incorrect|not correct|wrong)|(?:does not|fails to) (?:meet|satisfy) the \w+)"
    r"[ \t]*(?:$|[\r\n.!])",
    re.IGNORECASE,
)
_LATER_ANSWER = re.compile(
    rf"\b{_LABEL}[ \t*_]*(yes|no)\b[ \t*_.!]*$", re.IGNORECASE | re.MULTILINE
)
_NOT_APPLICABLE = re.compile(r"not[ _-]applicable|n/?a|不适用", re.IGNORECASE)
_SPOKEN_NOT_APPLICABLE = re.compile(
    rf"(?:\A[\s*_#]*|\b{_LABEL}[ \t*_]*)(?:{_NOT_APPLICABLE.pattern})"
    r"[*_]*[ \t]*(?:$|[\n.,:;(。，])",
    re.IGNORECASE,
)
_NEVER_AROSE = re.compile(
    r"\b(?:not applicable|n/a)\b|不适用|\b(?:does|did)(?: not|n['’]t) (?:apply|arise)\b"
    r"|\bnever arose\b|\bcondition (?:(?:does|did|was|is)(?: not|n['’]t)|never)\b",
    re.IGNORECASE,
)
_CONCLUSION = re.compile(r"\b(?:criterion|requirement) is (not met|met)\b", re.IGNORECASE)
_SECOND_THOUGHT = re.compile(
    r"\b(?:(?:my|final|the) (?:answer|verdict) (?:is|should be)|actually|wait|on reflection)"
    r"[,:]? [*_]*(yes|no)[*_]*(?=[ \t]*(?:$|[\r\n.,!]))",
    re.IGNORECASE,
)
_UNCLOSED_BLOCK = re.compile(r"\s*<(?!answer>)([\w:-]{1,30})>[ \t]*\n(?!.*</\1>)", re.DOTALL)


def read_verdicts(
    reply: str, ids: Sequence[str], is_conditional: bool = False
) -> dict[str, Verdict]:
    """A verdict, or why there is none, for each criterion. Several are matched by id alone.

    Only where the judge was asked about a condition can one be "not applicable".
    """
    if (answer := _answer_in(reply)) is None:
        return dict.fromkeys(ids, _unreadable("its reasoning never ends"))
    found: defaultdict[str, list[Verdict]] = defaultdict(list)
    # What is said in passing is too loose to be a verdict, but can overrule one. That keeps a
    # draft from being stored when it stands in reasoning whose markers are unknown.
    in_passing: defaultdict[str, set[Answer | None]] = defaultdict(set)
    only = ids[0] if len(ids) == 1 else None
    pieces = list(find_json(answer))
    read_entry = _conditional_verdict if is_conditional else _verdict
    for entry, stands_alone in _entries(answer, pieces):
        name, verdict = _name(entry, ids), read_entry(entry)
        if stands_alone:
            found[name].append(verdict)
        elif verdict.answer is not None:
            in_passing[name].add(verdict.answer)
    if only is not None:
        prose = _outside_json(answer, pieces)
        spoken = _spoken_verdicts(prose)
        found[only] += map(_unless_vacuous, spoken) if is_conditional else spoken
        if is_conditional and _SPOKEN_NOT_APPLICABLE.search(prose):
            found[only].append(Verdict(None, NOT_APPLICABLE, _clean(prose)))
        in_passing[only].update(_said_in_passing(prose))

    def settle(name: str) -> Verdict:
        if not (verdicts := found.get(name)):
            return _unreadable(
                "its id is missing from the reply" if any(found.values()) else "no verdict found"
            )
        if only is None and len(verdicts) > 1:
            return _unreadable("its id is repeated in the reply")
        if len({verdict.answer for verdict in verdicts} | in_passing[name]) > 1:
            return _unreadable("the reply contradicts itself")
        return verdicts[0]

    return {name: settle(name) for name in ids}


def read_evidence(reply: str, ids: Sequence[str]) -> dict[str, Evidence]:
    """For the criteria that it speaks of. Silence on one does not say that nothing was found."""
    if (answer := _answer_in(reply)) is None:
        return {}
    values = [value for value, *_ in find_json(answer)]
    # What cannot be parsed might hold the very thing that the rest leaves out.
    if None in values:
        return {}
    found: dict[str, Evidence] = {}
    for value in values:
        listed = value.get("evidence") if isinstance(value, dict) else None
        for entry in _objects(listed if isinstance(listed, list) else value):
            name = _name(entry, ids)
            if name in ids and isinstance(entry.get("citations"), list):
                # A repeated id adds to the evidence; nothing has to be settled.
                earlier = found.get(name, Evidence([], ""))
                note = f"{earlier.note} {_text(entry.get('note') or _reason(entry))}".strip()
                found[name] = Evidence([*earlier.citations, *_citations(entry)], note)
    return found


def _answer_in(reply: str) -> str | None:
    """None if its reasoning never ends, under markers that we know or under others."""
    answer = without_reasoning(reply)
    return None if answer is None or _UNCLOSED_BLOCK.match(answer) else answer


def _name(entry: dict[str, Any], ids: Sequence[str]) -> str:
    only = ids[0] if len(ids) == 1 else None
    name = str(entry.get("id", entry.get("criterion_id", entry.get("check_id", only)))).strip()
    return name if name in ids else html.unescape(name)


def _outside_json(answer: str, pieces: Sequence[Piece]) -> str:
    edges = [0, *(edge for _, *span in pieces for edge in span), len(answer)]
    return "{}".join(answer[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))


def _spoken_verdicts(prose: str) -> list[Verdict]:
    """A leading yes or no, and any that a label announces later."""
    word = _LEADING_WORD.match(prose)
    is_unsure = _OWN_DOUBT.search(_QUOTATION.sub("{}", prose))
    if is_unsure or (word and _HEDGE.match(prose, word.end())):
        return []
    reason = _clean(prose[word.end() if word else 0 :].lstrip(" \t\r\n.,:;!-–—，。：；！"))
    words = [*([word[1]] if word else []), *_LATER_ANSWER.findall(prose)]
    return [Verdict(_WORDS[said.lower()], reason=reason) for said in words]


def _said_in_passing(prose: str) -> Iterator[bool]:
    for pattern in (_CONCLUSION, _LATER_WORD, _SECOND_THOUGHT):
        yield from (_WORDS[said.lower()] for said in pattern.findall(prose))
    # "No, the answer is correct" replies to some other question than the one that was asked.
    if (word := _LEADING_WORD.match(prose)) and (gloss := _GLOSS.match(prose, word.end())):
        yield bool(gloss["good"])


def _entries(answer: str, pieces: Sequence[Piece]) -> Iterator[tuple[dict[str, Any], bool]]:
    """Each verdict object, and whether it stands on its own rather than inside a sentence."""
    first_words, last_words = _WORDY.search(answer), _WORDY.search(answer[::-1])
    prose_start = first_words.end() if first_words else len(answer)
    prose_end = len(answer) - last_words.end() if last_words else 0
    seen: set[str] = set()
    for value, start, end in pieces:
        before = answer[max(0, start - 200) : start].rpartition("\n")[2]
        is_introduced = before.rstrip(" ,").endswith("}") or _BEFORE_ANSWER.search(before)
        stands_alone = bool(is_introduced and _AFTER_ANSWER.match(answer, end))
        # A model that is caught in a loop says the same thing many times.
        if answer[start:end] in seen:
            continue
        if value is None and stands_alone and re.search(r"""["']met["']""", answer[start:end]):
            # An answer that cannot be read might overrule a draft that can.
            yield {"met": None}, True
        is_amid_prose = prose_start <= start and end <= prose_end
        for fields in _objects(value):
            keys = fields.keys() & {*_VERDICT_KEYS, *_APPLIES_KEYS}
            is_bare = not fields.keys() & {*_REASON_KEYS, "id"}
            if keys and stands_alone and not (is_bare and is_amid_prose):
                seen.add(answer[start:end])
                yield fields, True
            # A bare `result` in a sentence is what a tool returned.
            elif keys and not (is_bare and keys == {"result"}):
                yield fields, False


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        value = value.get("verdicts", value.get("results", value))
    for entry in value if isinstance(value, list) else [value]:
        if isinstance(entry, dict):
            yield {key.lower(): field for key, field in entry.items()}


def _verdict(entry: dict[str, Any]) -> Verdict:
    values = {
        key: _WORDS.get(str(entry[key]).strip().lower()) for key in _VERDICT_KEYS if key in entry
    }
    readable = set(values.values()) - {None}
    if len(readable) != 1 or next(iter(values.values())) is None:
        return _unreadable("the verdict is neither true nor false")
    return _with_grounds(Verdict(readable.pop()), entry)


def _conditional_verdict(entry: dict[str, Any]) -> Verdict:
    applies = {_WORDS.get(str(entry[k]).strip().lower()) for k in _APPLIES_KEYS if k in entry}
    said = [str(entry[key]).strip() for key in _VERDICT_KEYS if key in entry]
    if said and all(map(_NOT_APPLICABLE.fullmatch, said)):
        applies.add(False)
    if applies == {False}:
        condition = _clean(str(entry.get("condition") or ""))
        return _with_grounds(Verdict(None, NOT_APPLICABLE, condition=condition), entry)
    if not applies:
        return _unless_vacuous(_verdict(entry))
    return _verdict(entry) if applies == {True} else _unreadable("it is unclear if it applies")


def _unless_vacuous(verdict: Verdict) -> Verdict:
    """A reply that skips `applies` may call a rule met only because its condition never arose."""
    is_vacuous = _NEVER_AROSE.search(verdict.reason)
    return _unreadable("it is unclear if it applies") if is_vacuous else verdict


def _with_grounds(verdict: Verdict, entry: dict[str, Any]) -> Verdict:
    return replace(
        verdict, reason=_reason(entry), evidence=_evidence(entry), citations=_citations(entry)
    )


def _citations(entry: dict[str, Any]) -> list[Citation]:
    """Unchecked. A turn that is no number is left for the check to find."""
    given, citations = entry.get("citations") or [], []
    for each in given if isinstance(given, list) else [given]:
        fields = each if isinstance(each, dict) else {"quote": each}
        number = re.search(r"\d{1,9}", str(fields.get("turn", fields.get("n"))))
        if quote := _text(fields.get("quote") or fields.get("text") or ""):
            citations.append(Citation(turn=int(number[0]) if number else 1, quote=quote))
    return citations


def _reason(entry: dict[str, Any]) -> str:
    return _clean(next((str(entry[key]) for key in _REASON_KEYS if entry.get(key)), ""))


def _evidence(entry: dict[str, Any]) -> str:
    quotes = entry.get("evidence") or ""
    return _clean("\n".join(map(str, quotes)) if isinstance(quotes, list) else str(quotes))


def _clean(reason: str) -> str:
    return _text(reason)[:_REASON_CHARS]


def _text(value: object) -> str:
    # A model can write half a surrogate pair as an escape, which UTF-8 cannot store.
    return str(value).strip().encode(errors="replace").decode()


def _unreadable(why: str) -> Verdict:
    return Verdict(None, "unreadable", error=why)
