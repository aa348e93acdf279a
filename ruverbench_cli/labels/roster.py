"""What a sheet's sample was drawn from, in a file beside it, so that the tasks can change.

A task keeps the name that it was drawn by, and the highest chance that it has had of being drawn.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import orjson

from ruverbench_cli.core.errors import expecting_shape
from ruverbench_cli.core.files.sheets import is_workbook
from ruverbench_cli.core.files.text import MAX_STREAMED_BYTES, opened
from ruverbench_cli.core.files.write import write_file
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.labels.rows import Draw

DEFAULT_SHEET = Path("labels.csv")


def roster_path(sheet: Path) -> Path:
    return sheet.with_name(f"{sheet.name}.sample")


def population(dataset: Dataset) -> list[str]:
    """The tasks that have an output to label, as far as that is known."""
    with_output = dict.fromkeys(case.task_id for case in dataset.cases if case.output_hash)
    return list(with_output or dataset.tasks)


@dataclass
class Roster:
    names: dict[str, list[str]] = field(default_factory=dict)
    """By an output's hash, those of the tasks that had it when it was first seen."""
    chances: dict[str, dict[str, float]] = field(default_factory=dict)
    """By seed, and by the name of each task that has been drawn."""

    @classmethod
    def beside(cls, sheets: Sequence[Path]) -> Self:
        """Of the first that has one, or else of the sheet that they may be people's copies of."""
        sheets = [sheet for sheet in sheets if sheet.exists()]
        saved_from = [each.with_suffix(".csv") for each in sheets if is_workbook(each)]
        copied_from = [each.with_name(DEFAULT_SHEET.name) for each in sheets]
        paths = map(roster_path, [*sheets, *saved_from, *copied_from])
        if (path := next(filter(Path.exists, paths), None)) is None:
            return cls()
        with opened(path, MAX_STREAMED_BYTES) as file, expecting_shape(path, "a label sample"):
            stored = orjson.loads(file.read())
            return cls(
                {text: list(map(str, names)) for text, names in stored["names"].items()},
                {
                    seed: {name: _as_chance(chance) for name, chance in own.items()}
                    for seed, own in stored["chances"].items()
                },
            )

    def names_in(self, dataset: Dataset) -> dict[str, str]:
        """By task id, for the tasks that can be drawn."""
        found = {}
        for task_id in population(dataset):
            texts = (case.label_hash or "" for case in dataset.tasks[task_id])
            known = [name for text in texts for name in self.names.get(text, ())]
            found[task_id] = known[0] if known and task_id not in known else task_id
        return found

    def drawn(self, draw: Draw, dataset: Dataset) -> list[str]:
        """Task ids, in the order of the draw."""
        names = self.names_in(dataset)
        order = {name: at for at, name in enumerate(draw.of(set(names.values())))}
        return sorted((t for t in names if names[t] in order), key=lambda t: order[names[t]])

    def earlier(self, seed: int, dataset: Dataset) -> dict[str, float]:
        """By task id, the chances of those that any draw has taken."""
        chances = self.chances.get(str(seed), {})
        return {t: chances[name] for t, name in self.names_in(dataset).items() if name in chances}

    def save(self, sheet: Path, draw: Draw, datasets: Sequence[Dataset]) -> None:
        """With this draw added."""
        chances = self.chances.setdefault(str(draw.seed), {})
        for dataset in datasets:
            names, drawn = self.names_in(dataset), self.drawn(draw, dataset)
            for name in map(names.__getitem__, drawn):
                chances[name] = max(chances.get(name, 0), len(drawn) / len(names))
            for case in dataset.cases:
                if case.label_hash and not dataset.is_release:
                    known, name = self.names.setdefault(case.label_hash, []), names[case.task_id]
                    known += [] if name in known else [name]
        stored = {"v": 1, "names": self.names, "chances": self.chances}
        write_file(roster_path(sheet), orjson.dumps(stored), sheet)


def _as_chance(value: float) -> float:
    if not 0 < value <= 1:
        raise ValueError(value)
    return value
