"""How often `--fail-on-regression` fails a system that has not changed.

Prints the table in docs/statistics.md. Each task has five criteria, each with its own chance of
being met. Between the two runs, a share of the verdicts is drawn afresh from that chance, as when
an agent or a judge answers otherwise.

    python benchmarks/regression_gate.py [--runs 4000]
"""

import argparse

import numpy as np

from ruverbench_cli.analysis.gates import no_real_drop, no_real_or_large_drop
from ruverbench_cli.analysis.stats.paired import adjusted, mean_difference

TASKS = (10, 20, 50, 100, 200)
REDRAWN = (0.1, 1.0)
CRITERIA = 5


def failures(tasks: int, redrawn: float, runs: int) -> tuple[float, float, float]:
    """The share of verdicts that flip, and of runs that the gate and its test alone fail."""
    dice, outcomes = np.random.default_rng(0), []
    for _ in range(runs):
        chances = dice.beta(2, 0.5, (tasks, CRITERIA))
        first, fresh = (dice.random(chances.shape) < chances for _ in range(2))
        second = np.where(dice.random(chances.shape) < redrawn, fresh, first)
        (change,) = adjusted([mean_difference(second.mean(axis=1) - first.mean(axis=1))])
        assert change
        passes = no_real_or_large_drop(change)[0], no_real_drop(change)[0]
        outcomes.append([(first != second).mean(), not passes[0], not passes[1]])
    flipped, gate, test = np.mean(outcomes, axis=0)
    return flipped, gate, test


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000)
    runs = parser.parse_args().runs
    print(f"| Verdicts that flip | {' | '.join(f'{tasks} tasks' for tasks in TASKS)} |")
    print("| --- " * (len(TASKS) + 1) + "|")
    for redrawn in REDRAWN:
        found = [failures(tasks, redrawn, runs) for tasks in TASKS]
        cells = " | ".join(f"{gate:.1%} ({test:.1%})" for _, gate, test in found)
        print(f"| {found[-1][0]:.0%} | {cells} |")


if __name__ == "__main__":
    main()
