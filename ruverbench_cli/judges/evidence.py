"""Checking a judge's quotes against the text that it was sent."""

import re
from collections.abc import Sequence

_QUOTED = re.compile(r'"([^"]+)"|“([^”]+)”|「([^」]+)」|(?<!\w)[\'‘](\S.*?)[\'’](?!\w)')
_GAP = re.compile(r"\n|\[?(?:\.{3}|…+)\]?")
_NOTHING = re.compile(
    r"\W*(none|n/?a|no|nothing|there (is|are) no(ne)?|无|没有.*)\b", re.IGNORECASE
)
# What a faithful quote may lose or change: spacing, quotation marks, emphasis and escapes.
_IGNORED = str.maketrans("", "", " \t\r\n\xa0\u3000\"'“”‘’「」*`\\")
_EDGES = " \t.,;:-•。，；"


def is_found(evidence: str, texts: Sequence[str]) -> bool | None:
    """Whether every quote is in one of the texts. None when there is no quote."""
    # A lone "{", left when a model's quote of JSON ends at the first quotation mark, is in any log.
    if not any(map(str.isalnum, evidence)):
        return None
    if len(evidence) < len("nothing.") and _NOTHING.match(evidence):
        return None
    if any(evidence in text for text in texts):
        return True
    folded = list(map(_folded, texts))

    def holds(quotes: Sequence[str]) -> bool:
        pieces = [_folded(part.strip(_EDGES)) for quote in quotes for part in _GAP.split(quote)]
        return any(pieces) and all(any(piece in text for text in folded) for piece in pieces)

    if holds([evidence]):
        return True
    # "No mention of 'refund'" quotes the criterion, and says that there is nothing to quote.
    if evidence[0].isalpha() and _NOTHING.match(evidence):
        return None
    return holds(["".join(groups) for groups in _QUOTED.findall(evidence)])


def explanation(reason: str | None, evidence: str | None, found: bool | None) -> str:
    """A verdict's reason and its quotes as one text, for a person to read."""
    if not evidence:
        return reason or ""
    title = "Evidence (not found in the text)" if found is False else "Evidence"
    return f"{reason or ''} {title}: {evidence}".strip()


def _folded(text: str) -> str:
    return text.replace("&lt;", "<").replace("\\n", "").translate(_IGNORED).casefold()
