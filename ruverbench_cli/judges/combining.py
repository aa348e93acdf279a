"""How several answers become one verdict. A failure is no answer, and a tie is no verdict.

Votes, panels and the stages of a tuned judge all decide by `combine`, both live and from the log.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import comb
from statistics import fmean
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ruverbench_cli.core import records
from ruverbench_cli.core.records import Criterion, Dataset, Run, Verdict
from ruverbench_cli.judges.judge import Answers, Call, Judge, Step
from ruverbench_cli.judges.view import View

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.int8]
Reads = Literal["verdict", "votes", "probability"]
Samples = Mapping[int, records.Answer | None]
"""The samples drawn so far, by index; None is one that failed."""

NO, YES, NOT_APPLICABLE, MISSING = range(4)
_COUNTS = pl.col("yes"), pl.col("no"), pl.col("na")
_SUREST = 1 - 1e-6
_NEARLY_ZERO = 1e-12


def combine(
    yes: Any, no: Any, na: Any, *, pending: Any = 0, turnout: Any = None, quorum: Any = 0
) -> tuple[Any, Any, Any]:
    """Whether met, not met or not applicable has won, from the weight behind each.

    The winner leads by more than the weight that is still `pending`, and the `turnout` (by default
    all three) exceeds the `quorum`. It takes numbers, numpy arrays or polars expressions alike.
    """
    has_quorum = (yes + no + na if turnout is None else turnout) > quorum

    def wins(own: Any, second: Any, third: Any) -> Any:
        return has_quorum & (own > second + pending) & (own > third + pending)

    return wins(yes, no, na), wins(no, yes, na), wins(na, yes, no)


def winner(**conditions: Any) -> dict[str, pl.Expr]:
    """`combine` on the columns `yes`, `no` and `na`, as the columns `met` and `met_na`."""
    yes, no, na = combine(*_COUNTS, **conditions)
    return {"met": pl.when(yes | no).then(yes), "met_na": na.fill_null(False)}


def has_winner(**conditions: Any) -> pl.Expr:
    return pl.any_horizontal(combine(*_COUNTS, **conditions)).fill_null(False)


def majority(drawn: Samples, votes: int) -> records.Answer | None:
    """The verdict of the first `votes` samples, if those not yet drawn could not change it."""
    counted = [answer for index, answer in drawn.items() if index < votes]
    answers: tuple[records.Answer, ...] = (True, False, records.NOT_APPLICABLE)
    won = combine(*map(counted.count, answers), pending=votes - len(counted))
    return next((answer for answer, has_won in zip(answers, won, strict=True) if has_won), None)


def next_samples(drawn: Samples, votes: int, *, draw_all: bool = False) -> list[int]:
    """The fewest further samples that could settle the majority; none once it is settled."""
    left = [index for index in range(votes) if index not in drawn]
    if draw_all:
        return left
    counts = Counter(answer for answer in drawn.values() if answer is not None)
    first, second, *_ = [*sorted(counts.values(), reverse=True), 0, 0]
    return left[: max(0, (len(left) - (first - second)) // 2 + 1)]


def expected_majority(samples: Sequence[bool], votes: int) -> float | None:
    """The share of `votes`-sized subsets whose majority is "met", among those that have one."""
    yes, no = sum(samples), len(samples) - sum(samples)
    size = min(votes, len(samples))
    ways = [comb(yes, k) * comb(no, size - k) for k in range(size + 1)]
    met, not_met = sum(ways[size // 2 + 1 :]), sum(ways[: (size + 1) // 2])
    return met / (met + not_met) if met + not_met else None


class Votes(Judge):
    """The majority of a judge's own samples.

    The log holds them as one run, and the majority is worked out wherever they are read.
    """

    def __init__(self, voter: Judge, draws_all: bool = False) -> None:
        super().__init__(voter.settings)
        self._voter, self.members, self.draws_all = voter, [voter], draws_all

    @property
    def prompt_hash(self) -> str:
        return self._voter.prompt_hash

    def parameters(self) -> dict[str, object]:
        return self._voter.parameters()

    def run(self, dataset: Dataset) -> Run:
        return self._voter.run(dataset)

    def steps(self, view: View, criteria: Sequence[Criterion], answers: Answers) -> Iterator[Step]:
        for sample, due in self._draws(criteria, answers, self.draws_all):
            yield from self._voter.steps(view, due, answers.at(sample))

    def foreseen(
        self, view: View, criteria: Sequence[Criterion], answers: Answers, at_worst: bool
    ) -> Iterator[Call]:
        undecided = self.undecided(criteria, answers)
        for sample, due in self._draws(undecided, answers, self.draws_all or at_worst):
            yield from self._voter.foreseen(view, due, answers.at(sample), at_worst)

    def verdict(self, criterion: Criterion, answers: Answers) -> Verdict | None:
        """A sample that agrees with the majority, with the mean probability."""
        samples, drawn = answers.samples(self, criterion).values(), self._drawn(criterion, answers)
        if next_samples(drawn, self.settings.votes, draw_all=self.draws_all):
            return None
        answer = majority(drawn, self.settings.votes)
        if answer is None and any(other is not None for other in drawn.values()):
            return Verdict(None, "error", error="the votes are tied")
        verdict = next(sample for sample in samples if sample.answer == answer)
        known = [sample.probability for sample in samples if sample.probability is not None]
        if not known or verdict.met is None:
            return verdict
        return replace(verdict, probability=fmean(known))

    def _drawn(self, criterion: Criterion, answers: Answers) -> Samples:
        return {index: sample.answer for index, sample in answers.samples(self, criterion).items()}

    def _draws(
        self, criteria: Sequence[Criterion], answers: Answers, draw_all: bool
    ) -> list[tuple[int, list[Criterion]]]:
        """Each sample that is wanted now, with the criteria that want it."""
        wanted: defaultdict[int, list[Criterion]] = defaultdict(list)
        for criterion in criteria:
            drawn = self._drawn(criterion, answers)
            for sample in next_samples(drawn, self.settings.votes, draw_all=draw_all):
                wanted[sample].append(criterion)
        return sorted(wanted.items())


@dataclass(frozen=True, slots=True)
class Stage:
    """Met when the bias and the weighted signals add up to more than 0."""

    members: tuple[int, ...]
    """Those of earlier stages too."""
    weights: tuple[float, ...]
    bias: float = 0.0
    margin: float = 0.0
    """A sum that is nearer to 0 than this goes on to the next stage."""


@dataclass(frozen=True, slots=True)
class Decisions:
    answers: Codes
    stages: NDArray[np.intp]
    """The stage at which each item ended."""
    sums: Floats


def signal(reads: Reads, met: Floats, probability: Floats, yes: Floats, no: Floats) -> Floats:
    """From -1 (surely not met) to 1 (surely met). NaN is a missing value, in and out."""
    if reads == "verdict":
        return 2 * met - 1
    if reads == "votes":
        return (yes - no) / np.where(yes + no > 0, yes + no, np.nan)
    return _compressed(np.clip(probability, 1 - _SUREST, _SUREST)) / _compressed(np.array(_SUREST))


def _compressed(probability: Floats) -> Floats:
    """Log-odds with the tails drawn in: a language model's can be 10 and still be wrong."""
    return np.arcsinh(np.log(probability / (1 - probability)))


def decide(stages: Sequence[Stage], signals: Floats, not_applicable: Flags) -> Decisions:
    """The arrays have a row for each item and a column for each member."""
    count = len(signals)
    answers, ended, sums = (
        np.full(count, MISSING, np.int8),
        np.zeros(count, np.intp),
        np.zeros(count),
    )
    is_open = np.ones(count, bool)
    earlier: set[int] = set()
    for number, stage in enumerate(stages):
        own, total = _at_stage(stage, earlier, signals, not_applicable)
        answers[is_open], sums[is_open], ended[is_open] = own[is_open], total[is_open], number
        is_open &= (own == MISSING) | ((own != NOT_APPLICABLE) & (np.abs(total) < stage.margin))
        earlier.update(stage.members)
    return Decisions(answers, ended, sums)


def _at_stage(
    stage: Stage, earlier: set[int], signals: Floats, not_applicable: Flags
) -> tuple[Codes, Floats]:
    """A member without an answer abstains, but those that a stage adds need a quorum."""
    weights, own = np.array(stage.weights), signals[:, stage.members]
    added = np.where([member in earlier for member in stage.members], 0.0, weights)
    has_answered = ~np.isnan(own)
    total = np.where(has_answered, own, 0.0) @ weights + stage.bias
    answered, declined = has_answered @ added, not_applicable[:, stage.members] @ added
    # Where no answers could outweigh the bias, a verdict would only repeat the base rate.
    is_even = (has_answered @ weights <= abs(stage.bias)) | (np.abs(total) < _NEARLY_ZERO)
    # Those who answered speak as one, by their sum, and only more weight than theirs can decline.
    won = combine(
        answered * (is_even | (total > 0)),
        answered * (is_even | (total < 0)),
        declined * (declined > answered),
        turnout=answered + declined,
        quorum=added.sum() / 2,
    )
    answers = np.full(len(total), MISSING, np.int8)
    for code, has_won in zip((YES, NO, NOT_APPLICABLE), won, strict=True):
        answers[has_won] = code
    return answers, total
