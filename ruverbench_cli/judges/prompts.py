"""One case's prompts. Everything before the criteria is the same bytes in each of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from ruverbench_cli.core.passages import defang, head_and_tail, select_passages
from ruverbench_cli.core.records import Criterion, Work
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges.view import attribute, clipped_turns, tagged
from ruverbench_cli.judges.wording import Wording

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
    quotable: tuple[str, ...]


class CasePrompts:
    def __init__(self, wording: Wording, work: Work, settings: Settings) -> None:
        self._wording, self._max_chars = wording, settings.max_prompt_chars
        self._relevant = settings.shorten == "relevant"
        shown, limit = wording.pieces[1::2], settings.max_turn_chars
        contents = {"input": work.input, "tools": work.tools, "output": work.output or ""}
        contents = {name: content if name in shown else "" for name, content in contents.items()}
        self._texts = {name: tagged(content, limit) for name, content in contents.items()}
        if work.context:
            self._texts["context"] = "\n".join(_context_block(*field) for field in work.context)
        self.clipped_turns = sum(clipped_turns(content, limit) for content in contents.values())

    def build(self, criteria: Sequence[Criterion]) -> Prompt:
        texts = self._texts
        pieces = self._fill(texts, criteria)
        overflows = self._max_chars is not None and sum(map(len, pieces)) > self._max_chars
        if overflows:
            texts = self._fit(sum(map(len, pieces)), criteria)
            pieces = self._fill(texts, criteria)
        varying = _PER_CALL | ({"output"} if overflows and self._relevant else set())
        names = self._wording.pieces
        first = next(at for at in range(1, len(names), 2) if names[at] in varying)
        return Prompt(
            "".join(pieces), sum(map(len, pieces[:first])), overflows, tuple(texts.values())
        )

    def _fill(self, texts: dict[str, str], criteria: Sequence[Criterion]) -> list[str]:
        tools = f"<tool_definitions>\n{texts['tools']}\n</tool_definitions>\n\n"
        task = f"<task>\n{texts['input']}\n</task>"
        if "context" in texts:
            task += f"\n\nTo help you judge. This is no part of the output:\n{texts['context']}"
        shape = len(criteria), bool(criteria[0].when)
        values = {
            "input": task,
            "tools": tools if texts["tools"] else "",
            "output": f"<output>\n{texts['output']}\n</output>",
            "reply_format": self._wording.reply_format(*shape),
            "criteria": "\n".join(map(_criterion_block, criteria)),
        }
        pieces = [values[p] if at % 2 else p for at, p in enumerate(self._wording.pieces)]
        if self._wording.is_free_form and self._wording.needs_reply_format(*shape):
            pieces.append(f"\n\n{values['reply_format']}")
        return pieces

    def _fit(self, length: int, criteria: Sequence[Criterion]) -> dict[str, str]:
        """The other texts get equal shares of half the room, or more; the output gets the rest."""
        texts = self._texts
        room = (self._max_chars or 0) - (length - sum(map(len, texts.values())))
        if room < _LEAST_JUDGED_CHARS:
            raise NoRoomError
        # Rounded, so that criteria of about one length get the same cut and share a prefix.
        room -= room % _RESERVE_STEP if room > 10 * _RESERVE_STEP else 0
        others = [name for name in texts if name != "output"]
        share = max(room // 2, room - len(texts["output"])) // len(others)
        fitted = {name: head_and_tail(texts[name], share) for name in others}
        room -= sum(map(len, fitted.values()))
        if self._relevant:
            query = " ".join(criterion.text for criterion in criteria)
            return fitted | {"output": select_passages(texts["output"], query, room)}
        return fitted | {"output": head_and_tail(texts["output"], room)}


def _context_block(name: str, text: str) -> str:
    return f'<task_context name="{attribute(name)}">\n{defang(text)}\n</task_context>'


def _criterion_block(criterion: Criterion) -> str:
    notes = {
        "Source of this requirement": criterion.source,
        "Condition of the next criterion": criterion.when,
        "Guidance on the next criterion": criterion.guidance,
    }
    lines = "".join(f"{title}: {defang(text)}\n" for title, text in notes.items() if text)
    return f'{lines}<criterion id="{attribute(criterion.id)}">{defang(criterion.text)}</criterion>'
