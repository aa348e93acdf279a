"""Simulate judges on the release's gold labels, and count how often the statistics mislead.

Prints the table in docs/statistics.md. Exits with 1 if a full domain misses a target.

    python benchmarks/interval_coverage.py RELEASE_DIR [--runs 1000]
"""

import argparse
import math
import sys
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import NormalDist, fmean

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ruverbench_cli.analysis.results.matching import dataset_items
from ruverbench_cli.analysis.stats.agreement import agreement
from ruverbench_cli.analysis.stats.intervals import ALPHA, Floats, Interval
from ruverbench_cli.analysis.stats.paired import agreement_difference, sign_flip, weighted
from ruverbench_cli.benchmark.catalog import load_domain
from ruverbench_cli.benchmark.release import DOMAIN_TITLES, DOMAINS, Release

Recalls = tuple[float, float]
"""The chance of a right verdict on a criterion that is met, and on one that is not."""

# Near the best, a typical lenient, and a weak one of the paper's judges.
JUDGES = {"strong": (0.97, 0.93), "lenient": (0.96, 0.70), "weak": (0.75, 0.70)}
CORRELATIONS = (0.0, 0.3, 0.6)
HANDICAP = (0.03, 0.10)
"""By how much the recalls of the rival in a paired difference are lower."""
MIN_COVERAGE, MAX_FALSE_ALARMS = 0.92, 0.07


@dataclass(frozen=True)
class Rates:
    score_covered: float
    difference_covered: float
    twin_rejected: float
    """Against another judge with the same recalls."""
    mirror_rejected: float
    """Against one with the recalls swapped: the same score, but the opposite bias."""

    @property
    def meets_targets(self) -> bool:
        false_alarms = max(self.twin_rejected, self.mirror_rejected)
        return self.score_covered >= MIN_COVERAGE and false_alarms <= MAX_FALSE_ALARMS


def gold_items(release: Path, domain: str, subset: bool = False) -> pl.DataFrame:
    items = dataset_items(load_domain(domain, Release(release), subset=subset))
    return items.select("item", "task", "category", "gold")


def simulate(
    items: pl.DataFrame,
    recalls: Recalls,
    correlation: float,
    runs: int,
    generator: np.random.Generator,
) -> Rates:
    """A judge errs where a normal variable is high; `correlation` is its case's share of it."""
    gold, case = items["gold"].to_numpy(), items["task"].to_numpy()
    counted = weighted(items)

    def verdicts(positive: float, negative: float) -> NDArray[np.bool_]:
        of_case = generator.normal(size=(runs, case.max() + 1))[:, case]
        own = generator.normal(size=(runs, len(case)))
        difficulty = math.sqrt(correlation) * of_case + math.sqrt(1 - correlation) * own
        is_right = difficulty < np.where(gold, *map(NormalDist().inv_cdf, (positive, negative)))
        return np.asarray(is_right == gold)

    def case_shares(all_runs: NDArray[np.bool_]) -> Floats:
        item, cases, weight = (counted[name].to_numpy() for name in ("item", "task", "weight"))
        is_right = (all_runs == gold)[:, item]
        return np.column_stack([np.bincount(cases, weight * run) for run in is_right])

    judge, rival = verdicts(*recalls), verdicts(*np.subtract(recalls, HANDICAP))
    score_covered, difference_covered = [], []
    for met, other in zip(judge, rival, strict=True):
        pairs = items.with_columns(met=met, other=other)
        score, difference = agreement(pairs), agreement_difference(pairs)
        assert score and score.interval and difference
        score_covered.append(_covers(score.interval, fmean(recalls)))
        difference_covered.append(_covers(difference.interval, -fmean(HANDICAP)))
    # All runs in one call, as the leaderboard tests its pairs.
    twin, mirror = (
        float((sign_flip(case_shares(verdicts(*equal)) - case_shares(judge)) < ALPHA).mean())
        for equal in (recalls, recalls[::-1])
    )
    return Rates(fmean(score_covered), fmean(difference_covered), twin, mirror)


def _covers(interval: Interval, truth: float) -> bool:
    return interval[0] <= truth <= interval[1]


def main(release: Path, runs: int) -> bool:
    generator, passed = np.random.default_rng(0), True
    print("| labels | judge | score covered | difference covered | twin | mirror |")
    print("| --- " * 6 + "|")
    for subset, domain in product((False, True), DOMAINS):
        items = gold_items(release, domain, subset)
        for name, recalls in JUDGES.items():
            found = [simulate(items, recalls, c, runs, generator) for c in CORRELATIONS]
            passed &= subset or all(rates.meets_targets for rates in found)
            columns = zip(*(vars(rates).values() for rates in found), strict=True)
            cells = [" / ".join(f"{100 * rate:.1f}" for rate in column) for column in columns]
            labels = DOMAIN_TITLES[domain] + (" subset" if subset else "")
            print(f"| {' | '.join([labels, name, *cells])} |", flush=True)
    print(f"\nPercent of {runs:,} runs, at correlations {' / '.join(map(str, CORRELATIONS))}.")
    print(f"Targets on the full domains: {'met' if passed else 'MISSED'}.")
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("release", type=Path, help="a folder laid out like the release")
    parser.add_argument("--runs", type=int, default=1000, help="for each cell of the table")
    arguments = parser.parse_args()
    sys.exit(0 if main(arguments.release, arguments.runs) else 1)
