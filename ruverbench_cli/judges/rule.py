"""How members' answers become one verdict. `tune`'s replay and a live run both decide here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Answers = NDArray[np.int8]
Reads = Literal["verdict", "votes", "probability"]

NO, YES, NOT_APPLICABLE, MISSING = range(4)
_SUREST = 1 - 1e-6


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
class Outcome:
    answers: Answers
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


def decide(stages: Sequence[Stage], signals: Floats, not_applicable: Flags) -> Outcome:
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
    return Outcome(answers, ended, sums)


def _at_stage(
    stage: Stage, earlier: set[int], signals: Floats, not_applicable: Flags
) -> tuple[Answers, Floats]:
    """A member without an answer abstains, but those that a stage adds need a quorum."""
    weights, own = np.array(stage.weights), signals[:, stage.members]
    added = np.where([member in earlier for member in stage.members], 0.0, weights)
    has_answered = ~np.isnan(own)
    total = np.where(has_answered, own, 0.0) @ weights + stage.bias
    answered, declined = has_answered @ added, not_applicable[:, stage.members] @ added
    has_quorum = 2 * (answered + declined) > added.sum()
    # Where no answers could outweigh the bias, a verdict would only repeat the base rate.
    is_heard = has_answered @ weights > abs(stage.bias)
    answers = np.where(total > 0, YES, NO).astype(np.int8)
    answers[~has_quorum | ~is_heard | (np.abs(total) < 1e-12)] = MISSING
    answers[has_quorum & (declined > answered)] = NOT_APPLICABLE
    return answers, total
