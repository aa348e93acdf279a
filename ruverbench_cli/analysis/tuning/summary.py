"""The figures of each candidate, and the few that are worth showing."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ruverbench_cli.analysis.stats.intervals import Interval, around, t_quantile
from ruverbench_cli.analysis.tuning.candidates import Candidate, Kind
from ruverbench_cli.analysis.tuning.costs import Cost
from ruverbench_cli.analysis.tuning.gathering import Material
from ruverbench_cli.analysis.tuning.result import Tuning
from ruverbench_cli.analysis.tuning.search import Tested
from ruverbench_cli.judges.rule import MISSING

_LEAST_TO_VARY = 5


@dataclass(frozen=True, slots=True)
class Weak:
    criterion: str
    kind: Literal["no_judge_right", "never_varies"]
    labelled: int
    met: int
    best_right: int
    """The most labels that one judge agrees with."""


def weak_criteria(material: Material) -> list[Weak]:
    """Most labels first. Tasks share a criterion by its text."""
    return sorted(_weak(material), key=lambda weak: -weak.labelled)


def _weak(material: Material) -> Iterator[Weak]:
    table = material.table
    is_right = table.verdicts == np.where(table.gold, 1, -1)[:, None]
    rows: dict[str, list[int]] = {}
    for row, item in enumerate(material.items):
        rows.setdefault(item.criterion.text, []).append(row)
    for text, own in rows.items():
        count, met, best = len(own), int(table.gold[own].sum()), int(is_right[own].sum(0).max())
        if 2 * best < count:
            yield Weak(text, "no_judge_right", count, met, best)
        if count >= _LEAST_TO_VARY and met in {0, count}:
            yield Weak(text, "never_varies", count, met, best)


_SHORT_LIST = 8


@dataclass(frozen=True)
class Row:
    candidate: Candidate
    name: str
    members: list[str]
    score: float | None
    interval: Interval | None
    cost: Cost
    escalated: float | None
    coverage: float

    @property
    def kind(self) -> Kind:
        return self.candidate.kind


@dataclass(frozen=True)
class Summary:
    tuning: Tuning

    @cached_property
    def chosen(self) -> Row:
        return self._row(self.tuning.choice.chosen)

    @cached_property
    def plain(self) -> Row:
        return self._row(self.tuning.choice.plain)

    @cached_property
    def rows(self) -> list[Row]:
        """Cheapest first."""
        rows = map(self._row, self.tuning.choice.tested)
        return sorted(rows, key=lambda row: (row.cost, -(row.score or 0)))

    @property
    def singles(self) -> list[Row]:
        return [row for row in self.rows if row.kind == "alone"]

    @cached_property
    def tasks(self) -> int:
        return len(np.unique(self.tuning.material.table.task))

    @cached_property
    def change(self) -> tuple[float, Interval] | None:
        """The chosen judge less the plain one."""
        choice = self.tuning.choice
        if choice.keeps_plain:
            return None
        gain, error = self.tuning.material.table.gain(choice.chosen.held_out, choice.plain.held_out)
        return gain, around(gain, t_quantile(self.tasks - 1) * error, -1)

    @cached_property
    def frontier(self) -> list[Row]:
        """Those that are more accurate than every cheaper one."""
        found: list[Row] = []
        for row in self.rows:
            if not found or (row.score or 0) > (found[-1].score or 0):
                found.append(row)
        return found

    @cached_property
    def short_list(self) -> list[Row]:
        """The chosen and the plain judge, the best of each kind, and then the frontier."""
        best_first = sorted(self.rows, key=lambda row: -(row.score or 0))
        of_each_kind = {row.kind: row for row in reversed(best_first)}.values()
        singles = [row for row in best_first if row.kind == "alone"]
        wanted = [self.chosen, self.plain, *of_each_kind, *self.frontier[::-1], *singles]
        kept = list(dict.fromkeys(row.candidate for row in wanted))[:_SHORT_LIST]
        return [row for row in self.rows if row.candidate in kept]

    def remark(self, row: Row) -> str:
        if row.candidate == self.chosen.candidate:
            return " (chosen)"
        is_todays = self.tuning.today is not None and row.candidate == self.plain.candidate
        return " (today)" if is_todays else ""

    def _row(self, tested: Tested) -> Row:
        table, candidate = self.tuning.material.table, tested.candidate
        names = [member.name for member in self.tuning.members(candidate)]
        first = len(candidate.stages[0].members)
        name = " → ".join(filter(None, [" + ".join(names[:first]), " + ".join(names[first:])]))
        interval, outcome = tested.interval(table), candidate.outcome(table)
        return Row(
            candidate,
            f"{name} with a fitted threshold" if candidate.kind == "threshold" else name,
            names,
            table.accuracy(tested.held_out) if interval else None,
            interval,
            tested.cost,
            float(outcome.stages.mean()) if candidate.kind == "cascade" else None,
            float((outcome.answers != MISSING).mean()),
        )
