"""The probability of "met", from the log-probabilities of the token that begins a verdict."""

import html
import math
import re
from collections.abc import Sequence
from itertools import accumulate

from ruverbench_cli.models.calls import Token

# A quoted verdict inside a JSON string has escaped quotation marks, and so does not match.
_FIELD = re.compile(
    r'(?:"id"\s*:\s*"(?P<id>[^"]*)"\s*,\s*(?:"applies"\s*:\s*\w+\s*,\s*)?)?'
    r'"met"\s*:\s*"?(?P<answer>true|false)\b',
    re.IGNORECASE,
)
_FIRST_WORD = re.compile(r"\W*(?P<answer>yes|no)\b", re.IGNORECASE)
_OPPOSITE = {"true": "false", "false": "true", "yes": "no", "no": "yes"}
_LETTERS = re.compile(r"[\W_]*([a-z]+)[\W_]*")


def probability_of_met(
    tokens: Sequence[Token], criterion_id: str, met: bool, is_alone: bool
) -> float | None:
    """None unless the tokens show the very verdict that was read from the reply."""
    text = "".join(token.text for token in tokens)
    fields = [
        field
        for field in _FIELD.finditer(text)
        if is_alone or html.unescape(field["id"] or "") == criterion_id
    ]
    # Some servers list the tokens of the reasoning too, and the answer follows those.
    match = fields[-1] if fields else None
    if match is None and is_alone and "</" not in text:
        match = _FIRST_WORD.match(text)
    if match is None or (match["answer"].lower() in {"true", "yes"}) != met:
        return None
    share = _share(_token_at(tokens, match.start("answer")), match["answer"].lower())
    if share is None:
        return None
    return share if met else 1 - share


def _token_at(tokens: Sequence[Token], position: int) -> Token:
    ends = accumulate(len(token.text) for token in tokens)
    return next(token for token, end in zip(tokens, ends, strict=True) if end > position)


def _share(token: Token, answer: str) -> float | None:
    """Of the two answers alone, since a server may report values from before its schema's mask."""
    chances = {text: math.exp(min(0.0, value)) for text, value in token.candidates.items()}

    def chance_of(word: str) -> float:
        letters = ((_LETTERS.fullmatch(text.lower()), p) for text, p in chances.items())
        return sum(p for match, p in letters if match and word.startswith(match[1]))

    given, other = chance_of(answer), chance_of(_OPPOSITE[answer])
    if not other and chances:
        # An answer that is not listed is no likelier than the last one that is, or than the rest.
        listed = sorted(chances.values())
        other = min(listed[0] if len(listed) > 1 else 1.0, max(0.0, 1 - sum(listed)))
        if other >= given:
            return None
    return given / (given + other) if given else None
