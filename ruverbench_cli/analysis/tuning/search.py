"""Choosing among the candidates, and what that whole choice scores on tasks that it has not seen.

`docs/judges.md` gives the rules in words.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.stats.intervals import Indexes, Interval
from ruverbench_cli.analysis.tuning.candidates import (
    CHANCE,
    Candidate,
    Cost,
    Fitter,
    Matrix,
    Recipe,
    Tariff,
    alone,
    fit_candidates,
)
from ruverbench_cli.analysis.tuning.gathering import gather
from ruverbench_cli.judges.combining import MISSING, Codes, Flags

MIN_TASKS = 5
MIN_OF_EACH_CLASS = 10
_FOLDS = 5
_AS_GOOD = 0.01
_WORST_LOSS = 0.05
"""A cheaper judge is taken only if one standard error less would not put it this far behind."""

Reason = Literal["better", "cheaper", "nothing_better", "cannot_tell", "too_few_labels"]


@dataclass(frozen=True)
class Tested:
    candidate: Candidate
    held_out: Codes
    """Each task's answers from a fit without it."""
    cost: Cost

    def interval(self, table: Matrix) -> Interval | None:
        """Wider where the fits that gave `held_out` differ from the one that will be used."""
        instability = table.gain(self.held_out, self.candidate.outcome(table).answers)[1]
        return table.interval(self.held_out, instability)


@dataclass(frozen=True)
class Choice:
    chosen: Tested
    """Its `held_out` answers come from a fit, and also a choice, without the task."""
    plain: Tested
    """Today's judge; without one, the best single judge, chosen likewise."""
    reason: Reason
    tested: list[Tested]

    @property
    def keeps_plain(self) -> bool:
        return self.reason not in {"better", "cheaper"}


@dataclass(frozen=True)
class _Pick:
    chosen: Recipe
    plain: Recipe
    reason: Reason


@dataclass(frozen=True, slots=True)
class FittedPanel:
    held_out_bacc: float
    interval: Interval | None
    coverage: float
    weights: dict[str, float]
    bias: float


def choose(table: Matrix, tariff: Tariff, today: int | None, target: float | None) -> Choice:
    return _Search(table, tariff, today, target).run()


def fitted_panel(members: Sequence[RunResult]) -> FittedPanel | None:
    material = gather(members, {}, keeps_gaps=True)
    table, judges = material.table, range(len(material.judges))
    if not has_enough_labels(table):
        return None
    folds, held_out = folds_of(table), np.zeros(len(table.gold), np.int8)
    for is_held in (folds == fold for fold in np.unique(folds)):
        panel = Fitter(table.rows(~is_held)).panel(judges)
        held_out[is_held] = panel.outcome(table.rows(is_held)).answers
    (stage,) = Fitter(table).panel(judges).stages
    weights = dict(zip(stage.members, stage.weights, strict=True))
    # A missing verdict counts as it does for the members and their majority.
    is_scored = (held_out != MISSING) | (members[0].missing == "not-met")
    scored, answers = table.rows(is_scored), held_out[is_scored]
    if not has_enough_labels(scored):
        return None
    return FittedPanel(
        scored.accuracy(answers),
        scored.interval(answers),
        float((held_out != MISSING).mean()),
        {judge.name: weights.get(at, 0.0) for at, judge in enumerate(material.judges)},
        stage.bias,
    )


def folds_of(table: Matrix, count: int = _FOLDS) -> Indexes:
    """Each row's fold. The seed is fixed, so that a command gives the same judge every time."""
    tasks, task_of = np.unique(table.task, return_inverse=True)
    return np.asarray(np.random.default_rng(0).permutation(len(tasks))[task_of] % count)


def has_enough_labels(table: Matrix) -> bool:
    scored = table.gold[table.weights > 0]
    rarer = min(scored.sum(), (~scored).sum())
    return len(np.unique(table.task)) >= MIN_TASKS and bool(rarer >= MIN_OF_EACH_CLASS)


class _Search:
    """Nested cross-validation. A fit without two folds serves as an inner fit for both."""

    def __init__(self, table: Matrix, tariff: Tariff, today: int | None, target: float | None):
        self._table, self._tariff, self._today, self._target = table, tariff, today, target
        self._prices, self._fold = tariff.of_each_judge(), folds_of(table)
        self._folds = np.unique(self._fold).tolist()
        self._can_fit = has_enough_labels(table)
        self._fits: dict[frozenset[int], dict[Recipe, Candidate]] = {}
        self._answers: dict[frozenset[int], dict[Recipe, Codes]] = {}

    def run(self) -> Choice:
        tested = self._tested(frozenset())
        pick = self._pick(self._table, tested)
        chosen, plain = (tested[recipe].held_out.copy() for recipe in (pick.chosen, pick.plain))
        for fold in self._folds if len(self._folds) > 1 else ():
            without, is_held = frozenset([fold]), self._fold == fold
            inner = self._pick(self._table.rows(~is_held), self._tested(without))
            answers = self._answers_without(without)
            chosen[is_held], plain[is_held] = answers[inner.chosen], answers[inner.plain]
        final, kept = tested[pick.chosen], tested[pick.plain]
        final, kept = replace(final, held_out=chosen), replace(kept, held_out=plain)
        if pick.chosen == pick.plain:
            return Choice(kept, kept, pick.reason, list(tested.values()))
        if not self._holds_up(final, kept, pick.reason):
            return Choice(kept, kept, "cannot_tell", list(tested.values()))
        return Choice(final, kept, pick.reason, list(tested.values()))

    def _holds_up(self, chosen: Tested, plain: Tested, reason: Reason) -> bool:
        """Whether the reason for a change survives on tasks that had no say in it."""
        gain = self._table.gain(chosen.held_out, plain.held_out)[0]
        interval = chosen.interval(self._table)
        if interval is None or interval[0] <= CHANCE:
            return False
        if reason == "better":
            return gain > 0
        return self._target is not None or gain >= -_WORST_LOSS

    def _rows_in(self, folds: frozenset[int]) -> Flags:
        return np.isin(self._fold, list(folds))

    def _fit_without(self, folds: frozenset[int]) -> dict[Recipe, Candidate]:
        if not self._can_fit:
            return {("alone", judge): alone(judge) for judge in range(len(self._prices))}
        if folds not in self._fits:
            rest = self._table.rows(~self._rows_in(folds))
            self._fits[folds] = fit_candidates(rest, self._prices)
        return self._fits[folds]

    def _answers_without(self, folds: frozenset[int]) -> dict[Recipe, Codes]:
        """On the rows of these folds."""
        if folds not in self._answers:
            fitted, held = self._fit_without(folds), self._table.rows(self._rows_in(folds))
            answers = {each: each.outcome(held).answers for each in set(fitted.values())}
            self._answers[folds] = {recipe: answers[each] for recipe, each in fitted.items()}
        return self._answers[folds]

    def _tested(self, unseen: frozenset[int]) -> dict[Recipe, Tested]:
        """Every distinct candidate, cross-validated on the other folds."""
        recipes: dict[Candidate, Recipe] = {}
        for recipe, candidate in self._fit_without(unseen).items():
            recipes.setdefault(candidate, recipe)
        held_out = np.zeros((len(recipes), len(self._fold)), np.int8)
        for fold in set(self._folds) - unseen:
            answers = self._answers_without(unseen | {fold})
            is_own = self._fold[self._rows_in(unseen | {fold})] == fold
            own = np.array([answers[recipe] for recipe in recipes.values()])[:, is_own]
            held_out[:, self._fold == fold] = own
        is_seen = ~self._rows_in(unseen)
        table = self._table.rows(is_seen)
        return {
            recipe: Tested(candidate, row[is_seen], candidate.cost(table, self._tariff))
            for (candidate, recipe), row in zip(recipes.items(), held_out, strict=True)
        }

    def _pick(self, table: Matrix, tested: Mapping[Recipe, Tested]) -> _Pick:
        scores = {recipe: table.accuracy(each.held_out) for recipe, each in tested.items()}
        plain: Recipe = ("alone", self._today)
        if self._today is None:
            singles = (recipe for recipe in tested if recipe[0] == "alone")
            plain = min(singles, key=lambda recipe: (-scores[recipe], tested[recipe].cost))
        if not self._can_fit:
            return _Pick(plain, plain, "too_few_labels")

        def cheapest_good(recipes: list[Recipe]) -> Recipe:
            least = max(scores[recipe] for recipe in recipes) - _AS_GOOD
            if self._target is not None and any(scores[r] >= self._target for r in recipes):
                least = self._target
            good = (recipe for recipe in recipes if scores[recipe] >= least)
            return min(good, key=lambda r: (tested[r].cost, r != plain, -scores[r]))

        def is_supported(recipe: Recipe) -> bool:
            gain, error = table.gain(tested[recipe].held_out, tested[plain].held_out)
            if self._target is not None and scores[recipe] >= self._target:
                return True
            if tested[recipe].cost < tested[plain].cost:
                return gain - error >= -_WORST_LOSS
            return recipe == plain or gain > error or self._today is None

        chosen = cheapest_good(list(filter(is_supported, tested)))
        if chosen != plain:
            return _Pick(
                chosen, plain, "cheaper" if tested[chosen].cost < tested[plain].cost else "better"
            )
        is_clear = cheapest_good(list(tested)) == plain
        return _Pick(plain, plain, "nothing_better" if is_clear else "cannot_tell")
