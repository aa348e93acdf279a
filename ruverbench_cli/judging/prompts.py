"""One case's prompts. Everything before the criteria is the same bytes in each of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from ruverbench_cli.judging.rendering import attribute, defang, head_and_tail, tagged
from ruverbench_cli.judging.wording import Wording
from ruverbench_cli.passages import select_passages
from ruverbench_cli.records import Criterion, Work

_LEAST_JUDGED_CHARS = 200
_RESERVE_STEP = 250
_PER_CALL = {"criteria", "reply_format"}


class NoRoomError(Exception):
    """The instructions and the criteria leave no room for the judged text."""


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str
    shared_chars: int
    shortened: bool


class CasePrompts:
    def __init__(
        self, wording: Wording, work: Work, max_chars: int | None = None, relevant: bool = False
    ) -> None:
        self._wording, self._max_chars, self._relevant = wording, max_chars, relevant
        texts = {
            "input": tagged(work.input),
            "tools": defang(work.tools),
            "output": tagged(work.output or ""),
        }
        self._texts = {name: text * (name in wording.pieces[1::2]) for name, text in texts.items()}

    def build(self, criteria: Sequence[Criterion]) -> Prompt:
        pieces = self._fill(self._texts, criteria)
        overflows = self._max_chars is not None and sum(map(len, pieces)) > self._max_chars
        if overflows:
            pieces = self._fill(self._fit(sum(map(len, pieces)), criteria), criteria)
        varying = _PER_CALL | ({"output"} if overflows and self._relevant else set())
        names = self._wording.pieces
        first = next(at for at in range(1, len(names), 2) if names[at] in varying)
        return Prompt("".join(pieces), sum(map(len, pieces[:first])), overflows)

    def _fill(self, texts: dict[str, str], criteria: Sequence[Criterion]) -> list[str]:
        tools = f"<tool_definitions>\n{texts['tools']}\n</tool_definitions>\n\n"
        values = {
            "input": f"<task>\n{texts['input']}\n</task>",
            "tools": tools if texts["tools"] else "",
            "output": f"<output>\n{texts['output']}\n</output>",
            "reply_format": self._wording.reply_format(len(criteria)),
            "criteria": "\n".join(map(_criterion_block, criteria)),
        }
        pieces = [values[p] if at % 2 else p for at, p in enumerate(self._wording.pieces)]
        if self._wording.is_free_form and len(criteria) > 1:
            pieces.append(f"\n\n{values['reply_format']}")
        return pieces

    def _fit(self, length: int, criteria: Sequence[Criterion]) -> dict[str, str]:
        """The task and the tools get up to a quarter of the room each; the output gets the rest."""
        texts = self._texts
        room = (self._max_chars or 0) - (length - sum(map(len, texts.values())))
        if room < _LEAST_JUDGED_CHARS:
            raise NoRoomError
        # Rounded, so that criteria of about one length get the same cut and share a prefix.
        room -= room % _RESERVE_STEP if room > 10 * _RESERVE_STEP else 0
        share = max(room // 4, (room - len(texts["output"])) // 2)
        fitted = {name: head_and_tail(texts[name], share) for name in ("input", "tools")}
        room -= sum(map(len, fitted.values()))
        if self._relevant:
            query = " ".join(criterion.text for criterion in criteria)
            return fitted | {"output": select_passages(texts["output"], query, room)}
        return fitted | {"output": head_and_tail(texts["output"], room)}


def _criterion_block(criterion: Criterion) -> str:
    source = f"Source of this requirement: {defang(criterion.source)}\n" * bool(criterion.source)
    return f'{source}<criterion id="{attribute(criterion.id)}">{defang(criterion.text)}</criterion>'
