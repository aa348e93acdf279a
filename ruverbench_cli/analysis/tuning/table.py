"""The labelled items as arrays: a row for each, and a column for each judge."""

from dataclasses import dataclass, fields
from functools import cached_property
from math import hypot
from typing import Self

import numpy as np
import polars as pl

from ruverbench_cli.analysis.stats.agreement import agreement
from ruverbench_cli.analysis.stats.intervals import Floats, Indexes, Interval, Z, t_quantile
from ruverbench_cli.judges.rule import NOT_APPLICABLE, YES, Answers, Flags

CHANCE = 0.5


@dataclass(frozen=True)
class Table:
    """It does not say which criterion a row is, so no fit can answer one from its base rate."""

    verdicts: Floats
    """1, -1 or NaN."""
    signals: Floats
    """Finer than the verdict, where a judge has probabilities or votes."""
    not_applicable: Flags
    gold: Flags
    category: Indexes
    task: Indexes
    output: Indexes

    def rows(self, chosen: Flags) -> Self:
        return type(self)(*(getattr(self, each.name)[chosen] for each in fields(self)))

    @cached_property
    def stratum(self) -> Indexes:
        return 2 * self.category + self.gold

    @cached_property
    def weights(self) -> Floats:
        """Each row's share of the macro balanced accuracy; 0 in a category with one class."""
        sizes = np.bincount(self.stratum, minlength=2 * int(self.category.max(initial=0)) + 2)
        is_scored = sizes.reshape(-1, 2).min(axis=1) > 0
        share = 1 / (2 * max(1, int(is_scored.sum())) * sizes[self.stratum])
        return np.where(is_scored[self.category], share, 0.0)

    def hits(self, answers: Answers) -> Floats:
        """A missing verdict counts as not met, and "not applicable" as wrong."""
        is_no = (answers != YES) & (answers != NOT_APPLICABLE)
        return np.asarray(np.where(self.gold, answers == YES, is_no), float)

    def accuracy(self, answers: Answers) -> float:
        # Rounded, so that equal scores tie and a score can equal a target.
        return round(float(self.weights @ self.hits(answers)), 12)

    def gain(self, answers: Answers, over: Answers) -> tuple[float, float]:
        """The difference in balanced accuracy and its standard error, with tasks as the unit."""
        change = self.hits(answers) - self.hits(over)
        means = np.bincount(self.stratum, change) / np.maximum(1, np.bincount(self.stratum))
        by_task = np.bincount(self.task, self.weights * (change - means[self.stratum]))
        tasks = len(np.unique(self.task))
        variance = float(by_task @ by_task) * tasks / max(1, tasks - 1)
        return round(float(self.weights @ change), 12), variance**0.5

    def interval(self, answers: Answers, further_error: float = 0.0) -> Interval | None:
        """As `score` gives it, widened for the few tasks that its spread is estimated from."""
        hits = self.hits(answers) == 1
        columns = {"task": self.task, "category": self.category.astype(str), "gold": self.gold}
        found = agreement(pl.DataFrame(columns | {"met": hits == self.gold}))
        if found is None or found.interval is None:
            return None
        (low, high), tasks = found.interval, len(np.unique(self.task))
        centre, error = (low + high) / 2, hypot((high - low) / 2 / Z, further_error)
        # The sample may lack a task on which the judge does no better than chance.
        unseen = max(0.0, centre - CHANCE) / tasks
        errors = t_quantile(max(1, tasks - 1))
        return max(0.0, centre - errors * hypot(error, unseen)), min(1.0, centre + errors * error)
