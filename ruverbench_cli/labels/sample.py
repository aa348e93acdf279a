"""The random sample of tasks that people label, and whether their labels still cover it.

A draw orders the tasks by a hash of its seed and their ids, and takes the first. So it is a random
sample of any set of tasks, and most of it stays when tasks are added or the size grows.
"""

import math
import re
from collections.abc import Collection, Iterable, Sequence, Set
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.records import Dataset

MIN_LABELLED_TASKS = 20
_SHARE = 0.1
_SEEDS_TRIED = 1000
_TASKS_TO_RECOGNISE = 12


@dataclass(frozen=True, order=True, slots=True)
class Draw:
    seed: int
    size: int

    def __str__(self) -> str:
        return f"seed {self.seed} size {self.size}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        match = re.fullmatch(r"seed (-?\d{1,18}) size (\d{1,9})", text, re.IGNORECASE)
        return cls(int(match[1]), int(match[2])) if match else None

    def of(self, tasks: Iterable[str]) -> list[str]:
        return sorted(tasks, key=lambda task_id: digest(self.seed, task_id))[: self.size]


@dataclass(frozen=True, slots=True)
class SampleState:
    tasks: frozenset[str]
    """The tasks whose labels correct the score."""
    draw: Draw | None
    """None for labels from elsewhere, which can only be assumed to be a random sample."""
    needed: int = 0
    """Tasks to label before there is a corrected score."""
    unfinished: int = 0
    cause: str = ""


def population(dataset: Dataset) -> list[str]:
    """The tasks that have an output to label, as far as that is known."""
    with_output = dict.fromkeys(case.task_id for case in dataset.cases if case.output_hash)
    return list(with_output or dataset.tasks)


def default_size(tasks: int) -> int:
    return max(MIN_LABELLED_TASKS, math.ceil(_SHARE * tasks))


def largest_draws(draws: Iterable[Draw | None]) -> list[Draw]:
    """One for each seed."""
    return list({draw.seed: draw for draw in sorted(filter(None, draws))}.values())


def recognised_draw(listed: Sequence[str], tasks: Collection[str]) -> Draw | None:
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


@dataclass(frozen=True)
class Extent:
    """How far the labels go, in sets of task ids."""

    listed: Set[str]
    started: Set[str]
    finished: Set[str]
    changed: Set[str]
    """Labelled, but on text that is not known to be today's."""


def sample_state(tasks: Sequence[str], draws: Sequence[Draw], progress: Extent) -> SampleState:
    if draws:
        states = [_of_draw(tasks, draw, progress) for draw in draws]
        return min(states, key=lambda state: (state.needed, -len(state.tasks)))
    # Labels that survive a change are those on outputs that stayed the same: no random sample.
    lost = progress.changed - progress.finished
    unfinished = progress.listed - progress.finished
    cause = _changed(len(lost)) if lost else ""
    return SampleState(frozenset(progress.finished), None, len(lost), len(unfinished), cause)


def _of_draw(tasks: Sequence[str], draw: Draw, progress: Extent) -> SampleState:
    wanted = Draw(draw.seed, max(draw.size, MIN_LABELLED_TASKS)).of(tasks)
    # Whoever stops early, having gone in order, has labelled a smaller draw.
    while len(wanted) > MIN_LABELLED_TASKS and wanted[-1] not in progress.started:
        wanted.pop()
    lacking = set(wanted) - progress.finished
    cause = ""
    if changed := lacking & progress.changed:
        cause = _changed(len(changed))
    elif unlisted := lacking - progress.listed:
        cause = f"the tasks have changed, and the labels lack {len(unlisted):,} of their sample"
    return SampleState(frozenset(wanted) - lacking, draw, len(lacking), len(lacking), cause)


def _changed(count: int) -> str:
    return f"the labels of {count:,} of the tasks are not known to be about today's text"
