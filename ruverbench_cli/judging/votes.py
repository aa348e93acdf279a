"""The rules of a vote. A failed sample is no vote, and a tie is no verdict."""

from collections.abc import Mapping, Sequence
from math import comb

Samples = Mapping[int, bool | None]
"""The samples drawn so far, by index; None is one that failed."""


def next_samples(drawn: Samples, votes: int, *, draw_all: bool = False) -> list[int]:
    """The fewest further samples that could settle the majority; none once it is settled."""
    left = [index for index in range(votes) if index not in drawn]
    lead = abs(_lead(drawn))
    if draw_all:
        return left
    return [] if lead > len(left) else left[: (len(left) - lead) // 2 + 1]


def majority(drawn: Samples, votes: int) -> bool | None:
    """The verdict of the first `votes` samples, if those not yet drawn could not change it."""
    counted = {index: met for index, met in drawn.items() if index < votes}
    lead = _lead(counted)
    return lead > 0 if abs(lead) > votes - len(counted) else None


def expected_majority(samples: Sequence[bool], votes: int) -> float | None:
    """The share of `votes`-sized subsets whose majority is "met", among those that have one."""
    yes, no = sum(samples), len(samples) - sum(samples)
    size = min(votes, len(samples))
    ways = [comb(yes, k) * comb(no, size - k) for k in range(size + 1)]
    met, not_met = sum(ways[size // 2 + 1 :]), sum(ways[: (size + 1) // 2])
    return met / (met + not_met) if met + not_met else None


def _lead(drawn: Samples) -> int:
    return sum(1 if met else -1 for met in drawn.values() if met is not None)
