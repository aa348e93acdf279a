"""One case's prompts. Everything before the criteria is the same bytes in each of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ruverbench_cli.core.passages import defang
from ruverbench_cli.core.records import Criterion
from ruverbench_cli.judges.view import PARTS, Excerpt, View, attribute
from ruverbench_cli.judges.wording import Wording

_PER_CALL = {"criteria", "reply_format"}


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str
    shared_chars: int
    excerpt: Excerpt


class CasePrompts:
    def __init__(self, wording: Wording, view: View) -> None:
        self._wording, self._view = wording, view

    def build(self, criteria: Sequence[Criterion]) -> Prompt:
        view, names = self._view, self._wording.pieces
        whole = view.tagged(tuple(part for part in PARTS if part in names[1::2]))
        pieces = self._fill(whole.texts, criteria)
        query = " ".join(criterion.text for criterion in criteria)
        excerpt = view.fitted(whole, sum(map(len, pieces)), query)
        varying = _PER_CALL
        if excerpt.is_shortened:
            pieces = self._fill(excerpt.texts, criteria)
            varying = varying | ({"output"} if view.policy.shorten == "relevant" else set())
        first = next(at for at in range(1, len(names), 2) if names[at] in varying)
        return Prompt("".join(pieces), sum(map(len, pieces[:first])), excerpt)

    def _fill(self, texts: Mapping[str, str], criteria: Sequence[Criterion]) -> list[str]:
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


def _criterion_block(criterion: Criterion) -> str:
    notes = {
        "Source of this requirement": criterion.source,
        "Condition of the next criterion": criterion.when,
        "Guidance on the next criterion": criterion.guidance,
    }
    lines = "".join(f"{title}: {defang(text)}\n" for title, text in notes.items() if text)
    return f'{lines}<criterion id="{attribute(criterion.id)}">{defang(criterion.text)}</criterion>'
