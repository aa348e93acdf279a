"""Checking a judge's quotes against the text and the criteria that it was sent."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ruverbench_cli.core.records import Citation, Criterion, cited_place
from ruverbench_cli.judges.wording import DESCRIPTION

_QUOTED = re.compile(r'"([^"]+)"|“([^”]+)”|「([^」]+)」|(?<!\w)[\'‘](\S.*?)[\'’](?!\w)')
_GAP = re.compile(r"\n|\[?(?:\.{3}|…+)\]?")
_NOTHING = re.compile(
    r"\W*(none|n/?a|no|nothing|there (is|are) no(ne)?|无|没有.*)\b", re.IGNORECASE
)
# What a faithful quote may lose or change: spacing, quotation marks, emphasis and escapes.
_IGNORED = str.maketrans("", "", " \t\r\n\xa0\u3000\"'“”‘’「」*`\\")
_EDGES = " \t.,;:-•。，；"
_CHARACTER_ESCAPE = re.compile(r"(?:\\+u[0-9a-fA-F]{4})+")
_LAYOUT = re.compile(r"""\\+[nrt]?|&quot;|[\s"'“”‘’`]+""")
_OMISSION = re.compile(r"\[?(?:\.{3}|…)\]?")
_LEAST_PIECE = 8
"""Shorter pieces around an omission could be put together from any text."""


class Leaf(NamedTuple):
    """A turn, or a page of a file."""

    text: str
    turn: int
    file: str = ""
    place: str = ""


class Quotable:
    """A case's text, in which to look for quotes. Only white space, escapes and quotation marks
    may differ, and a quote may leave words out within one turn or page."""

    def __init__(
        self, turns: Sequence[str], others: Sequence[str], pages: Sequence[Leaf] = ()
    ) -> None:
        """Turn 0 stands for the `others`: the task, its context and the tools."""
        self._turns = [Leaf(text, number) for number, text in enumerate(turns, 1)]
        self._rest = [*pages, Leaf("\0".join(others), 0)]
        self._bare = cache(_bare)

    def checked(
        self, citations: Sequence[Citation], among: range | None = None
    ) -> tuple[list[Citation], int]:
        """Those that were found, each in the nearest turn that has it, and how many were not."""
        turns = self._turns
        turns = turns if among is None else turns[max(0, among.start - 1) : among.stop - 1]
        found: list[Citation] = []
        for citation in citations:
            named, quote = citation["turn"], citation["quote"]
            nearest = [*sorted(turns, key=lambda leaf: abs(leaf.turn - named)), *self._rest]
            if leaf := self._place(quote, nearest):
                found.append(Citation(turn=leaf.turn, quote=quote))
                if leaf.file:
                    found[-1] |= {"file": leaf.file, "place": leaf.place}
        return found, len(citations) - len(found)

    def _place(self, quote: str, leaves: Sequence[Leaf]) -> Leaf | None:
        whole = _bare(quote)
        pieces = list(filter(None, map(_bare, _OMISSION.split(quote))))
        is_cut = pieces != [whole] and min(map(len, pieces), default=0) >= _LEAST_PIECE
        for leaf in leaves if pieces else ():
            if quote in leaf.text:
                return leaf
            bare = self._bare(leaf.text)
            if whole in bare or (is_cut and _has_in_order(bare, pieces)):
                return leaf
        return None


def _bare(text: str) -> str:
    return _LAYOUT.sub("", _CHARACTER_ESCAPE.sub(_characters, text).replace("&lt;", "<"))


def _characters(escapes: re.Match[str]) -> str:
    digits = escapes[0].replace("\\", "").replace("u", "")
    return bytes.fromhex(digits).decode("utf-16-be", errors="replace")


def _has_in_order(text: str, pieces: Sequence[str]) -> bool:
    position = 0
    for piece in pieces:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return True


def is_found(evidence: str, texts: Sequence[str]) -> bool | None:
    """Whether every quote of `evidence_first` is in one of the texts. None when there is none."""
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


# These only spare the judge from naming the condition. Any other wording needs it named.
_CONDITIONAL = re.compile(
    r"\b(?:if|when|whenever|unless|where|while|before|after|once|each|every)\b|如果|若|当|时",
    re.IGNORECASE,
)


def states_condition(criterion: Criterion, named: str) -> bool:
    """Whether it can be "not applicable". A duty that was simply not done cannot.

    `named` is the condition as the judge has quoted it, which may be empty.
    """
    if criterion.when or _CONDITIONAL.search(criterion.text):
        return True
    text, quote = (each.casefold().strip(" .,;:") for each in (criterion.text, named))
    if criterion.is_rule and quote == DESCRIPTION:
        # What its author has weighted or marked is meant to ask something.
        return criterion.points == 1 and not (criterion.required or criterion.negative)
    notes = [criterion.guidance.casefold(), criterion.under.casefold()]
    found, _ = Quotable([text], notes).checked([Citation(turn=1, quote=quote)])
    return bool(found) and text not in quote


def explanation(item: Mapping[str, Any]) -> str:
    """A verdict's reason and its quotes as one text, for a person to read."""
    said = [item.get("reason")]
    if evidence := item.get("evidence"):
        is_false = item["evidence_found"] is False
        said.append(f"Evidence{' (not found in the text)' if is_false else ''}: {evidence}")
    said += (f"{_titled(each)}: {each['quote']}" for each in item.get("citations") or ())
    return " ".join(filter(None, said))


def _titled(citation: Citation) -> str:
    return cited_place(citation) if citation.get("file") else f"Turn {citation['turn']}"


def _folded(text: str) -> str:
    return text.replace("&lt;", "<").replace("\\n", "").translate(_IGNORED).casefold()
