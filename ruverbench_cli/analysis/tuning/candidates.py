"""The judges that can be made of some stored ones, fitted on one set of labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import ceil, hypot
from typing import Literal, Self

import numpy as np
import polars as pl

from ruverbench_cli.analysis.stats.agreement import agreement
from ruverbench_cli.analysis.stats.intervals import Floats, Indexes, Interval, Z, t_quantile
from ruverbench_cli.core.records import NOT_APPLICABLE
from ruverbench_cli.judges.combining import YES, Codes, Decisions, Flags, Stage, decide

CHANCE = 0.5
MAX_PANEL = 6
_MAX_CHEAP_PANEL = 3
ESCALATED_SHARES = (0.1, 0.2, 0.3, 0.5)
_RIDGE = 10.0
_LEAST_RIDGE = 0.01
"""Keeps the fit finite for a constant signal, or labels of one class."""
_STEPS = 25
_TOLERANCE = 1e-3

Kind = Literal["alone", "threshold", "panel", "cascade"]
Recipe = tuple[object, ...]
"""How a candidate is made, such as the best panel of three. Other labels may give it other
members, so cross-validating a recipe covers the choice of members too."""


@dataclass(frozen=True, order=True, slots=True)
class Cost:
    """For one output. An unknown price is not zero: it ranks above any known one."""

    unpriced: float
    """The verdicts that judges without a price give for each criterion."""
    priced: float
    """In US dollars."""
    verdicts: float
    """The verdicts that all judges give for each criterion."""

    @property
    def dollars(self) -> float | None:
        return None if self.unpriced else self.priced


@dataclass(frozen=True)
class Tariff:
    """A row for each output and a column for each judge. NaN is an unknown price."""

    opening: Floats
    """What the first call on an output costs more than a later one, which finds it cached."""
    each_call: Floats
    call_size: Floats
    criteria: Floats
    """How many each output has for a model, labelled or not."""

    def cost(self, outputs: Indexes, asked: dict[int, Flags]) -> Cost:
        """`outputs` has each item's row here, and `asked` the items that each judge is given."""
        labelled = np.bincount(outputs)
        seen = np.flatnonzero(labelled)
        unpriced = priced = verdicts = 0.0
        for judge, is_asked in asked.items():
            criteria = np.bincount(outputs, is_asked)[seen] * self.criteria[seen] / labelled[seen]
            calls = np.ceil(criteria / self.call_size[seen, judge] - 1e-9)
            bills = self.opening[seen, judge] + calls * self.each_call[seen, judge]
            verdicts += float(is_asked.mean())
            if np.isnan(bills).any():
                unpriced += float(is_asked.mean())
            else:
                priced += float(np.where(calls > 0, bills, 0.0).mean())
        # Rounded, so that two equal bills tie whatever order they were added in.
        return Cost(round(unpriced, 9), round(priced, 12), round(verdicts, 9))

    def of_each_judge(self) -> list[Cost]:
        outputs = np.arange(len(self.criteria))
        everything = np.ones(len(outputs), bool)
        return [self.cost(outputs, {j: everything}) for j in range(self.opening.shape[1])]


@dataclass(frozen=True)
class Matrix:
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

    def hits(self, answers: Codes) -> Floats:
        """A missing verdict counts as not met, and "not applicable" as wrong."""
        is_no = (answers != YES) & (answers != NOT_APPLICABLE)
        return np.asarray(np.where(self.gold, answers == YES, is_no), float)

    def accuracy(self, answers: Codes) -> float:
        # Rounded, so that equal scores tie and a score can equal a target.
        return round(float(self.weights @ self.hits(answers)), 12)

    def gain(self, answers: Codes, over: Codes) -> tuple[float, float]:
        """The difference in balanced accuracy and its standard error, with tasks as the unit."""
        change = self.hits(answers) - self.hits(over)
        means = np.bincount(self.stratum, change) / np.maximum(1, np.bincount(self.stratum))
        by_task = np.bincount(self.task, self.weights * (change - means[self.stratum]))
        tasks = len(np.unique(self.task))
        variance = float(by_task @ by_task) * tasks / max(1, tasks - 1)
        return round(float(self.weights @ change), 12), variance**0.5

    def interval(self, answers: Codes, further_error: float = 0.0) -> Interval | None:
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


@dataclass(frozen=True, slots=True)
class Candidate:
    kind: Kind
    stages: tuple[Stage, ...]

    @property
    def members(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(member for stage in self.stages for member in stage.members))

    def outcome(self, table: Matrix) -> Decisions:
        signals = table.verdicts if self.kind == "alone" else table.signals
        return decide(self.stages, signals, table.not_applicable)

    def cost(self, table: Matrix, tariff: Tariff) -> Cost:
        ended = self.outcome(table).stages
        # A member is asked at the first stage that has it.
        entering = {m: n for n, stage in list(enumerate(self.stages))[::-1] for m in stage.members}
        return tariff.cost(table.output, {member: ended >= n for member, n in entering.items()})


def alone(judge: int) -> Candidate:
    return Candidate("alone", (Stage((judge,), (1.0,)),))


def fit_candidates(table: Matrix, prices: Sequence[Cost]) -> dict[Recipe, Candidate]:
    """Simplest first. Any labels give the same recipes: one that fails falls back on a simpler."""
    fitter, judges = Fitter(table), range(len(prices))
    found: dict[Recipe, Candidate] = {("alone", judge): alone(judge) for judge in judges}
    found |= {("threshold", judge): fitter.panel([judge]) for judge in judges}
    pools = _pools(prices)
    firsts: list[Recipe] = [("threshold", judge) for judge in pools[min(1, len(pools) - 1)]]
    for number, pool in enumerate(pools):
        most = min(len(pool), _MAX_CHEAP_PANEL if number else MAX_PANEL)
        for size, panel in enumerate(fitter.growing(pool, most), 1):
            if size > 1:
                found["panel", number, size] = panel
            if size == 2:
                firsts.append(("panel", number, size))
    for recipe in firsts:
        first = found[recipe]
        dearest = max(prices[member] for member in first.members)
        dearer = [judge for judge in judges if prices[judge] > dearest]
        cascades = fitter.cascades(first, dearer or [j for j in judges if prices[j] == dearest])
        for share, cascade in zip(ESCALATED_SHARES, cascades, strict=True):
            found["cascade", *recipe, share] = cascade
    return found


def _pools(prices: Sequence[Cost]) -> list[tuple[int, ...]]:
    """All the judges, the cheaper half, and the cheapest quarter."""
    ceilings = (sorted(prices)[ceil(len(prices) / part) - 1] for part in (1, 2, 4))
    pools = (tuple(j for j, price in enumerate(prices) if price <= top) for top in ceilings)
    return list(dict.fromkeys(pools))


class Fitter:
    def __init__(self, table: Matrix) -> None:
        self._table, self._gold = table, table.gold.astype(float)
        self._signals = np.nan_to_num(table.signals)
        sizes = np.bincount(table.gold, minlength=2)
        self._importance = len(table.gold) / (2 * sizes[table.gold.astype(np.intp)])
        self._stages: dict[tuple[int, ...], Stage] = {}

    def panel(self, members: Sequence[int]) -> Candidate:
        """Of those that earn a weight. Where none does, the first of them as it is."""
        stage = self._stage(members)
        if sum(stage.weights) <= abs(stage.bias):
            return alone(members[0])
        if len(stage.members) > 1:
            return Candidate("panel", (stage,))
        (judge,) = stage.members
        own = self._table.signals[:, judge], self._table.verdicts[:, judge]
        if np.array_equal(*own, equal_nan=True):
            return alone(judge)
        return Candidate("threshold", (stage,))

    def growing(self, pool: Sequence[int], most: int) -> Iterator[Candidate]:
        """Panels of 1 to `most`, each with the judge that adds most to the one before."""
        members: list[int] = []
        for _ in range(most):
            members.append(self._best_addition(members, pool))
            yield self.panel(members)

    def cascades(self, first: Candidate, dearer: Sequence[int]) -> list[Candidate]:
        """One for each of `ESCALATED_SHARES`."""
        none = [first] * len(ESCALATED_SHARES)
        if set(dearer) <= set(first.members):
            return none
        judge = self._best_addition(first.members, dearer)
        opening, closing = self._stage(first.members), self._stage([*first.members, judge])
        if judge not in closing.members or sum(opening.weights) <= abs(opening.bias):
            return none
        doubts = np.sort(np.abs(self._sums(opening)))
        margins = (_margin(doubts, share) for share in ESCALATED_SHARES)
        return [
            Candidate("cascade", (replace(opening, margin=margin), closing)) if margin else first
            for margin in margins
        ]

    def _stage(self, members: Sequence[int]) -> Stage:
        key = tuple(sorted(members))
        if key not in self._stages:
            weights, bias = fit_logistic(self._signals[:, key], self._gold, self._importance)
            # Rounded here, so that the file holds exactly what was tested.
            rounded = zip(key, weights.round(3).tolist(), strict=True)
            kept = {member: weight for member, weight in rounded if weight}
            self._stages[key] = Stage(tuple(kept), tuple(kept.values()), round(bias, 3))
        return self._stages[key]

    def _sums(self, stage: Stage) -> Floats:
        return np.asarray(self._signals[:, stage.members] @ np.array(stage.weights) + stage.bias)

    def _best_addition(self, members: Sequence[int], pool: Sequence[int]) -> int:
        others = [judge for judge in pool if judge not in members]
        sums = self._sums(self._stage(members))
        gains = promise(self._signals[:, others], sums, self._gold, self._importance)
        return others[int(np.argmax(gains))]


def _margin(doubts: Floats, share: float) -> float:
    """Under which lie at most `share` of the sorted `doubts`, with equal ones kept together."""
    stays = doubts[int(share * len(doubts))]
    below = doubts[doubts < stays - 1e-9]
    return round(float(below[-1] + stays) / 2, 4) if len(below) else 0.0


def fit_logistic(signals: Floats, gold: Floats, importance: Floats) -> tuple[Floats, float]:
    """The weights and the bias. A negative weight would reward an output for a judge's no."""
    weights, kept = np.zeros(signals.shape[1]), list(range(signals.shape[1]))
    while True:
        *found, bias = _newton(signals[:, kept], gold, importance)
        if min(found, default=0) >= 0:
            weights[kept] = found
            return weights, float(bias)
        del kept[int(np.argmin(found))]


def promise(signals: Floats, sums: Floats, gold: Floats, importance: Floats) -> Floats:
    """How much each column would add to the fit that gave `sums`, by a score test."""
    chance = _logistic(sums)
    curvature = importance * chance * (1 - chance)
    known = np.column_stack([sums, np.ones(len(sums))])
    shared = (known.T * curvature) @ signals
    explained = shared * np.linalg.solve((known.T * curvature) @ known + 1e-9 * np.eye(2), shared)
    information = curvature @ np.square(signals) - explained.sum(axis=0)
    return np.asarray(
        (importance * (gold - chance))
        @ signals
        / np.sqrt(information + _RIDGE * signals.var(axis=0) + _LEAST_RIDGE)
    )


def _newton(signals: Floats, gold: Floats, importance: Floats) -> Floats:
    design = np.column_stack([signals, np.ones(len(gold))])
    # In proportion to its variance, so that a signal's scale does not set its penalty.
    penalty = _RIDGE * np.append(signals.var(axis=0), 0) + _LEAST_RIDGE
    found = np.zeros(design.shape[1])
    for _ in range(_STEPS):
        chance = _logistic(design @ found)
        slope = (importance * (gold - chance)) @ design - penalty * found
        curvature = (design.T * (importance * chance * (1 - chance))) @ design + np.diag(penalty)
        step = np.linalg.solve(curvature, slope)
        found += step
        if np.abs(step).max() < _TOLERANCE:
            break
    return found


def _logistic(sums: Floats) -> Floats:
    return np.asarray((1 + np.tanh(sums / 2)) / 2)
