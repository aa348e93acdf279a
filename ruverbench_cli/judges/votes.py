"""The rules of a vote. A failed sample is no vote, and a tie is no verdict."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import comb
from statistics import fmean

from ruverbench_cli.core.records import Answer, Verdict

Samples = Mapping[int, Answer | None]
"""The samples drawn so far, by index; None is one that failed."""


def next_samples(drawn: Samples, votes: int, *, draw_all: bool = False) -> list[int]:
    """The fewest further samples that could settle the majority; none once it is settled."""
    left = [index for index in range(votes) if index not in drawn]
    if draw_all or votes == 1:
        return left
    lead = _leader(drawn)[1]
    return [] if lead > len(left) else left[: (len(left) - lead) // 2 + 1]


def majority(drawn: Samples, votes: int) -> Answer | None:
    """The verdict of the first `votes` samples, if those not yet drawn could not change it."""
    counted = {index: answer for index, answer in drawn.items() if index < votes}
    answer, lead = _leader(counted)
    return answer if lead > votes - len(counted) else None


def combined(samples: Mapping[int, Verdict], votes: int) -> Verdict | None:
    """A sample that agrees with the majority, with the mean probability. None while it is open."""
    if votes == 1:
        return samples.get(0)
    drawn = {index: sample.answer for index, sample in samples.items()}
    if next_samples(drawn, votes):
        return None
    answer = majority(drawn, votes)
    if answer is None and any(other is not None for other in drawn.values()):
        return Verdict(None, "error", error="the votes are tied")
    verdict = next(sample for sample in samples.values() if sample.answer == answer)
    known = [sample.probability for sample in samples.values() if sample.probability is not None]
    if not known or verdict.met is None:
        return verdict
    return replace(verdict, probability=fmean(known))


def expected_majority(samples: Sequence[bool], votes: int) -> float | None:
    """The share of `votes`-sized subsets whose majority is "met", among those that have one."""
    yes, no = sum(samples), len(samples) - sum(samples)
    size = min(votes, len(samples))
    ways = [comb(yes, k) * comb(no, size - k) for k in range(size + 1)]
    met, not_met = sum(ways[size // 2 + 1 :]), sum(ways[: (size + 1) // 2])
    return met / (met + not_met) if met + not_met else None


def _leader(drawn: Samples) -> tuple[Answer | None, int]:
    """The commonest answer, and how far it is ahead of the next."""
    counts = Counter(answer for answer in drawn.values() if answer is not None).most_common(2)
    (answer, first), (_, second), *_ = [*counts, (None, 0), (None, 0)]
    return answer, first - second
