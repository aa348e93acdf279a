"""The corrected score and the corrected difference on simulated systems and judges.

Prints the tables in results/corrected_score.md. Exits with 1 if a target is missed.

    python -m benchmarks.corrected_grid [--draws 2000]
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ruverbench_cli.analysis.stats.correction import Sample, corrected_difference, corrected_score
from ruverbench_cli.analysis.stats.intervals import Floats

TASKS, LABELLED = 200, 20
MIN_COVERAGE, MAX_FALSE_ALARMS = 0.93, 0.06
CRITERIA = (1, 5, 20)
Marks = NDArray[np.bool_]


def _collapsing(share: float) -> Callable[[Generator], Floats]:
    return lambda dice: np.where(dice.random(TASKS) < share, 0, 0.95)


SYSTEMS: dict[str, Callable[[Generator], Floats]] = {
    "middling": lambda dice: dice.beta(3, 2, TASKS),
    "all or nothing": lambda dice: dice.beta(0.3, 0.2, TASKS),
    "near the top": lambda dice: dice.beta(12, 1, TASKS),
    "weak": lambda dice: dice.beta(1, 4, TASKS),
    "3% score 0": _collapsing(0.03),
    "8% score 0": _collapsing(0.08),
    "20% score 0": _collapsing(0.2),
}
"""Each task's chance of meeting a criterion."""


@dataclass(frozen=True)
class Judge:
    misses: float = 0.0
    """Of the criteria that are met, those that it fails."""
    lets_pass: float = 0.0
    taken_in: float = 0.0
    """The share of tasks on which it passes everything."""

    def verdicts(self, truth: Marks, dice: Generator) -> Marks:
        errs = dice.random(truth.shape) < np.where(truth, self.misses, self.lets_pass)
        return (truth ^ errs) | (dice.random((TASKS, 1)) < self.taken_in)


JUDGES = {
    "perfect": Judge(),
    "errs 10%": Judge(0.1, 0.1),
    "lenient": Judge(0.02, 0.3),
    "strict": Judge(0.25, 0.02),
    "taken in on 10% of tasks": Judge(0.05, 0.05, 0.1),
    "coin": Judge(0.5, 0.5),
}
FAVOURS = {
    "neither": (Judge(0.1, 0.1), Judge(0.1, 0.1)),
    "one, throughout": (Judge(0.02, 0.4), Judge(0.15, 0.05)),
    "one, on 5% of tasks": (Judge(taken_in=0.05), Judge()),
    "one, on 25% of tasks": (Judge(0.05, 0.05, 0.25), Judge(0.05, 0.05)),
}
"""How the judge treats each of two equally good systems."""


def _marks(chances: Floats, criteria: int, dice: Generator) -> Marks:
    return dice.random((TASKS, criteria)) < chances[:, None]


def _sample(human: Floats, judged: Floats, criteria: int) -> Sample:
    return Sample(human[:LABELLED], judged[:LABELLED], judged[LABELLED:], 1 / criteria)


def coverage(system: str, judge: str, criteria: int, draws: int) -> tuple[float, float]:
    """How often the interval holds people's score of all the tasks, and its mean width."""
    dice, rows = np.random.default_rng(0), []
    for _ in range(draws):
        truth = _marks(SYSTEMS[system](dice), criteria, dice)
        human, judged = truth.mean(axis=1), JUDGES[judge].verdicts(truth, dice).mean(axis=1)
        low, high = corrected_score(_sample(human, judged, criteria)).interval
        rows.append((low <= human.mean() <= high, high - low))
    covered, width = np.mean(rows, axis=0)
    return float(covered), float(width)


def false_alarms(system: str, favours: str, criteria: int, draws: int) -> float:
    dice, alarms = np.random.default_rng(0), 0
    for _ in range(draws):
        chances = SYSTEMS[system](dice)
        truths = [_marks(chances, criteria, dice) for _ in range(2)]
        first, second = (j.verdicts(t, dice) for j, t in zip(FAVOURS[favours], truths, strict=True))
        human = truths[1].mean(axis=1) - truths[0].mean(axis=1)
        judged = second.mean(axis=1) - first.mean(axis=1)
        alarms += corrected_difference(_sample(human, judged, criteria)).is_significant
    return alarms / draws


def _table(columns: list[str], figure: Callable[[str, str, int], float]) -> list[float]:
    print(f"\n| system | {' | '.join(columns)} |\n| ---{' | ---' * len(columns)} |")
    figures = []
    for system in SYSTEMS:
        cells = [[figure(system, column, size) for size in CRITERIA] for column in columns]
        texts = (" / ".join(f"{100 * value:.1f}" for value in cell) for cell in cells)
        print(f"| {system} | {' | '.join(texts)} |", flush=True)
        figures += [value for cell in cells for value in cell]
    return figures


def main(draws: int) -> bool:
    covered = _table(list(JUDGES), lambda *scenario: coverage(*scenario, draws)[0])
    alarms = _table(list(FAVOURS), lambda *scenario: false_alarms(*scenario, draws))
    print(f"\nLeast coverage {min(covered):.1%}; most false alarms {max(alarms):.1%}.")
    return min(covered) >= MIN_COVERAGE and max(alarms) <= MAX_FALSE_ALARMS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--draws", type=int, default=2000)
    sys.exit(0 if main(parser.parse_args().draws) else 1)
