"""What of a document fits one screen: its conclusion, one table, the warnings and the next step."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeVar

from ruverbench_cli.report.document import Block, Note, Table

_Part = TypeVar("_Part")
ROWS = 12
"""Of a screen's one table."""
_MOST_ARGUMENTS = 12
_GLOSSARY = {
    "Bal. acc.": "balanced accuracy, the mean of the share right where the label is met and where "
    "it is not. 50 is chance",
    "Pos. recall": "the share right where the label is met",
    "Neg. recall": "the share right where the label is not met",
    "TP": "rightly met (FN: wrongly not met; TN: rightly not met; FP: wrongly met)",
    "F1": "how well the verdicts of met match the labels of met, from 0 to 100",
    "Kappa": "agreement beyond chance. 1 is perfect, and 0 is chance",
    "Bias": 'how many points more often it says "met" than the labels do',
    "AUC": "how often a met criterion is rated above an unmet one. 50 is chance",
    "Calibration error": "how far a probability is from the share really met",
    "Brier": "the mean squared error of the probabilities. 0 is perfect",
    "Escalated": "the share of criteria that a cascade passes on to its second judge",
}


@dataclass(frozen=True)
class Steps:
    """Names the command that comes next, with the files and options that this one had."""

    arguments: Sequence[str] = ()

    def command(self, name: str, *options: str) -> str:
        return shlex.join(["ruverbench", name, *self.arguments, *options])

    def without(self, *options: str) -> "Steps":
        """Each of them takes a value."""
        pairs = pairwise(["", *self.arguments])
        return Steps([word for before, word in pairs if {before, word}.isdisjoint(options)])

    def to(self, purpose: str, name: str, *options: str) -> str:
        command = self.command(name, *options)
        if len(self.arguments) > _MOST_ARGUMENTS:
            command = f"{Steps().command(name, *options)}, with the same files and options"
        return f"Next, {purpose}: {command}"


def screen(blocks: Iterable[Block], step: str = "") -> list[Block]:
    """Without the asides. `step` says what to run next."""
    shown = [each for each in blocks if not (isinstance(each, Note) and each.tone == "aside")]
    return [*shown, Note(f"--verbose shows more. {step}".strip(), "step")]


def notes_in(blocks: Iterable[Block]) -> list[Note]:
    return [block for block in blocks if isinstance(block, Note)]


def top(table: Table, most: int = ROWS, also: Sequence[int] = ()) -> Table:
    """Its first rows, those at `also`, and its total."""
    if len(table.rows) <= most + 1:
        return table
    kept = {*range(most), *also, *[len(table.rows) - 1] * table.has_total}
    rows = [row for at, row in enumerate(table.rows) if at in kept]
    return replace(table, rows=rows, left_out=len(table.rows) - len(rows))


def explained(blocks: Iterable[_Part]) -> Iterator[_Part | Note]:
    """After the first table that has a term of art, a note says what that means."""
    terms = dict(_GLOSSARY)
    for block in blocks:
        yield block
        columns = block.columns if isinstance(block, Table) else ()
        if meanings := [f"{name}: {terms.pop(name)}." for name in columns if name in terms]:
            yield Note(" ".join(meanings), "aside")
