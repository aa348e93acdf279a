"""What people are asked to label: a random sample of tasks, and all of theirs that has no check."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

import orjson

from ruverbench_cli.core.errors import expecting_shape
from ruverbench_cli.core.files.sheets import is_workbook
from ruverbench_cli.core.files.text import MAX_STREAMED_BYTES, opened
from ruverbench_cli.core.files.write import write_file
from ruverbench_cli.core.identities import digest, label_fingerprint
from ruverbench_cli.core.records import Case, Criterion, Dataset
from ruverbench_cli.labels.placing import OtherText, Places, edited_among, is_about
from ruverbench_cli.labels.rows import Draw, LabelRow, LabelSlot

DEFAULT_SHEET = Path("labels.csv")
MIN_LABELLED_TASKS = 20
_SHARE = 0.1
_SEEDS_TRIED = 1000
_TASKS_TO_RECOGNISE = 12


def _roster_path(sheet: Path) -> Path:
    return sheet.with_name(f"{sheet.name}.sample")


def population(dataset: Dataset) -> list[str]:
    """The tasks that have an output to label, as far as that is known."""
    with_output = dict.fromkeys(case.task_id for case in dataset.cases if case.output_hash)
    return list(with_output or dataset.tasks)


@dataclass
class Roster:
    """What a sheet's sample was drawn from, in a file beside it, so that the tasks can change.

    A task keeps the name that it was drawn by, and the highest chance it has had of being drawn.
    """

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
        paths = map(_roster_path, [*sheets, *saved_from, *copied_from])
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
        write_file(_roster_path(sheet), orjson.dumps(stored), sheet)


def _as_chance(value: float) -> float:
    if not 0 < value <= 1:
        raise ValueError(value)
    return value


@dataclass(frozen=True)
class ReviewItem:
    dataset: Dataset
    case: Case
    criterion: Criterion

    @cached_property
    def slot(self) -> LabelSlot:
        """Without an annotator. It changes with the text, so it also identifies the item."""
        fingerprint = label_fingerprint(self.case.label_hash, self.criterion)
        return LabelSlot(
            self.dataset.system or "", self.case.id, self.criterion.id, fingerprint, ""
        )


@dataclass(frozen=True)
class Sampling:
    datasets: Sequence[Dataset]
    size: int | None
    seed: int
    find_edited: Callable[[], Collection[tuple[str | None, OtherText]]]
    """The other texts of each system's cases. It reads the log, which few sheets need."""
    roster: Roster = field(default_factory=Roster)

    @cached_property
    def _places(self) -> list[Places]:
        return list(map(Places, self.datasets))

    @cached_property
    def _is_edited(self) -> dict[str | None, Callable[[Case, Criterion], bool]]:
        found = self.find_edited()
        return {
            dataset.system: edited_among(text for system, text in found if system == dataset.system)
            for dataset in self.datasets
        }

    def own(self, rows: Sequence[LabelRow]) -> list[LabelRow]:
        """Without those on other systems' other tasks, which can share a sheet with these."""
        ids = {case.id for dataset in self.datasets for case in dataset.cases}
        return [
            row
            for row in rows
            if row.key[0] in ids
            or any(is_about(row, d) for d in self.datasets)
            or self.item_of(row)
        ]

    def tasks_in(self, rows: Sequence[LabelRow]) -> list[str]:
        tasks = {case.id: case.task_id for dataset in self.datasets for case in dataset.cases}
        items = (self.item_of(row) if row.fingerprint else None for row in rows)
        found = (
            item.case.task_id if item else tasks.get(row.key[0])
            for row, item in zip(rows, items, strict=True)
        )
        return list(dict.fromkeys(filter(None, found)))

    def draw_for(self, rows: Sequence[LabelRow]) -> Draw | None:
        """None for a sheet from elsewhere, whose own tasks are labelled unless a size is given."""
        if held := draws_of(rows, self.datasets):
            return Draw(held[0].seed, max(held[0].size, self.size or MIN_LABELLED_TASKS))
        if not self.size and len({row.key[0] for row in rows}) >= MIN_LABELLED_TASKS:
            return None
        tasks = {task for dataset in self.datasets for task in population(dataset)}
        return Draw(self.seed, self.size or max(MIN_LABELLED_TASKS, math.ceil(_SHARE * len(tasks))))

    def items(self, draw: Draw | None, rows: Sequence[LabelRow]) -> list[ReviewItem]:
        if draw:
            seed, tasks = draw.seed, self._tasks_of(draw, rows)
        else:
            seed, tasks = self.seed, self.tasks_in(rows)
        return [
            ReviewItem(dataset, case, criterion)
            for task_id in tasks
            # Shuffled, so that position does not give the system away.
            for dataset in sorted(self.datasets, key=lambda d: digest(seed, task_id, d.system))
            for case in dataset.tasks.get(task_id, ())
            if case.output_hash
            for criterion in case.criteria
            if not criterion.check
        ]

    def item_of(self, row: LabelRow) -> ReviewItem | None:
        """None for a row about text that has changed or gone, or may have."""
        if not row.system and len(self.datasets) > 1:
            return None
        for places in self._places:
            if place := places.named(row):
                is_known = row.fingerprint or not self._is_edited[places.dataset.system](*place)
                return ReviewItem(places.dataset, *place) if is_known else None
        for places in sorted(self._places, key=lambda each: each.dataset.system != row.system):
            if moved := places.moved(row):
                return ReviewItem(places.dataset, *moved[0])
        return None

    def _tasks_of(self, draw: Draw, rows: Sequence[LabelRow]) -> list[str]:
        """With those of earlier draws, which count all or none, unless most have changed."""
        held = {item.case.task_id for row in rows if (item := self.item_of(row))}
        names: dict[str, str] = {}
        for dataset in self.datasets:
            earlier = set(self.roster.earlier(draw.seed, dataset))
            earlier = earlier if 2 * len(earlier & held) >= len(earlier) else set()
            own = self.roster.names_in(dataset)
            names |= {task: own[task] for task in (*self.roster.drawn(draw, dataset), *earlier)}
        return sorted(names, key=lambda task: (digest(draw.seed, names[task]), task))


def draws_of(rows: Sequence[LabelRow], datasets: Sequence[Dataset]) -> list[Draw]:
    """The largest draw of each seed that the rows are part of."""
    if named := sorted(row.draw for row in rows if row.draw):
        return list({draw.seed: draw for draw in named}.values())
    tasks = {case.id: case.task_id for dataset in datasets for case in dataset.cases}
    # Only `review` writes fingerprints.
    listed = dict.fromkeys(tasks.get(row.key[0], row.key[0]) for row in rows if row.fingerprint)
    draw = _recognised_draw(list(listed), set(tasks.values()))
    return [draw] if draw else []


def _recognised_draw(listed: Sequence[str], tasks: Collection[str]) -> Draw | None:
    """Of a sheet that lacks its `draw` column, by the order of its tasks or by which they are."""
    if len(listed) < _TASKS_TO_RECOGNISE:
        return None
    others = set(tasks) - set(listed)
    for seed in range(_SEEDS_TRIED):
        if all(digest(seed, one) < digest(seed, other) for one, other in pairwise(listed)):
            return Draw(seed, len(listed))
    for seed in range(_SEEDS_TRIED if len(others) >= _TASKS_TO_RECOGNISE else 1):
        last = max(digest(seed, task_id) for task_id in listed)
        if all(digest(seed, task_id) > last for task_id in others):
            return Draw(seed, len(listed))
    return None
