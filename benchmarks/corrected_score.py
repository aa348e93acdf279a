"""Hide SummHay's human labels but for a few tasks, and see how the corrected score does.

Prints the table in results/corrected_score.md. Exits with 1 if gpt-4o misses a target.

    python -m benchmarks.corrected_score eval_benchmark_data.json [--draws 1000]
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import summhay
from ruverbench_cli.analysis.stats.correction import Corrected, Sample, corrected_score
from ruverbench_cli.analysis.stats.intervals import Indexes
from ruverbench_cli.analysis.stats.rubric import clipped_mean, task_scores
from ruverbench_cli.api import RunResult, score

SIZES = (20, 40)
TARGET_JUDGE, MIN_COVERAGE, MAX_WIDTH = "gpt-4o", 0.93, 0.185


@dataclass(frozen=True)
class Outcome:
    """Means over the draws."""

    score: float
    covered: float
    width: float
    labels_only_covered: float
    labels_only_width: float

    @property
    def meets_targets(self) -> bool:
        return self.covered >= MIN_COVERAGE and self.width <= min(MAX_WIDTH, self.labels_only_width)


def judged_runs(file: Path) -> dict[str, RunResult]:
    records = summhay.read(file)
    with TemporaryDirectory() as folder:
        tasks = Path(folder, "tasks.jsonl")
        summhay.write_tasks(records, tasks)
        runs = score(*summhay.write_verdicts(records, Path(folder)), tasks=tasks)
    return {run.judge: run for run in runs}


def rubric_score(run: RunResult, verdict: str) -> float:
    return clipped_mean(task_scores(run.items, verdict=verdict)["score"].to_numpy())


def corrector(run: RunResult) -> Callable[[Indexes, Indexes], Corrected]:
    """What `score --labels` gives for a choice of labelled tasks, without rescoring them all."""
    judged, step = task_scores(run.items).select("score", "step").to_numpy().T
    human = task_scores(run.items, verdict="gold")["score"].to_numpy()
    return lambda labelled, rest: corrected_score(
        Sample(human[labelled], judged[labelled], judged[rest], float(step[labelled].mean()))
    )


def simulate(run: RunResult, labelled: int, draws: int, *, resample: bool = False) -> Outcome:
    """Label the first tasks of a shuffle; with `resample`, of a draw with replacement.

    Labels drawn from a fixed set are part of the mean that they estimate, which flatters coverage.
    Resampling makes that mean a population's, as the interval claims.
    """
    generator = np.random.default_rng(0)
    truth, count = rubric_score(run, "gold"), len(run.dataset.cases)
    correct, rows = corrector(run), []
    for _ in range(draws):
        order = generator.choice(count, count, replace=resample)
        found = correct(order[:labelled], order[labelled:])
        row = [found.score]
        for low, high in (found.interval, found.labels_only_interval):
            row += [low <= truth <= high, high - low]
        rows.append(row)
    return Outcome(*map(float, np.mean(rows, axis=0)))


def main(file: Path, draws: int) -> bool:
    runs, passed = judged_runs(file), True
    print(f"Human score: {100 * rubric_score(runs[TARGET_JUDGE], 'gold'):.2f}\n")
    print(
        "| judge | its own score | labelled tasks | corrected score | covered | width "
        "| labels alone: covered | labels alone: width | covered, resampled |"
    )
    print("| --- " + "| ---: " * 8 + "|")
    for judge, run in runs.items():
        for size in SIZES:
            found, resampled = simulate(run, size, draws), simulate(run, size, draws, resample=True)
            passed &= judge != TARGET_JUDGE or found.meets_targets
            print(
                f"| {judge} | {100 * rubric_score(run, 'met'):.2f} | {size} "
                f"| {100 * found.score:.2f} | {found.covered:.1%} | {100 * found.width:.1f} "
                f"| {found.labels_only_covered:.1%} | {100 * found.labels_only_width:.1f} "
                f"| {resampled.covered:.1%} |",
                flush=True,
            )
    print(f"\nTargets for {TARGET_JUDGE}: {'met' if passed else 'MISSED'}.")
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="SummHay's eval_benchmark_data.json")
    parser.add_argument("--draws", type=int, default=1000)
    arguments = parser.parse_args()
    sys.exit(0 if main(arguments.file, arguments.draws) else 1)
