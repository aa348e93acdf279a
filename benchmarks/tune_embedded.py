"""Find the thresholds of `lexical` and FLAN-T5 on the even-numbered cases of SummHay.

The odd-numbered cases are held out, and this script never judges them.

    python benchmarks/tune_embedded.py TASKS.jsonl [--judge lexical|t5]
"""

import argparse
import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import orjson
from numpy.typing import NDArray

from ruverbench_cli.core.records import Criterion
from ruverbench_cli.judges import lexical
from ruverbench_cli.judges.claims import positive_claim
from ruverbench_cli.judges.local import t5_judge

T5_JUDGE = t5_judge.T5Judge()


def overlap(criterion: Criterion, text: str) -> float:
    return lexical.best_overlap(positive_claim(criterion).text, text)[0]


def log_odds(criterion: Criterion, text: str) -> float:
    probability = T5_JUDGE.assess(criterion, text).probability
    return t5_judge.THRESHOLD + math.log(probability / (1 - probability))


JUDGES = {"lexical": (overlap, lexical.THRESHOLD), "t5": (log_odds, t5_judge.THRESHOLD)}


def tune(path: Path, score: Callable[[Criterion, str], float], in_use: float) -> str:
    tasks = map(orjson.loads, path.read_bytes().splitlines())
    items = [(c, t["output"]) for t in tasks if int(t["id"][1:]) % 2 == 0 for c in t["criteria"]]
    gold = np.array([c["label"] for c, _ in items])
    category = np.array([c["category"] for c, _ in items])
    start = time.perf_counter()
    scores = np.array([score(Criterion(c["id"], c["desc"]), text) for c, text in items])
    seconds = time.perf_counter() - start

    def balanced_accuracy(met: NDArray[np.floating]) -> float:
        right = np.where(gold, met, 1 - met)
        cells = [(category == name) & (gold == label) for name in set(category) for label in (0, 1)]
        return 100 * float(np.mean([right[cell].mean() for cell in cells]))

    # A soft step finds the middle of the plateau; a hard one would find a lucky spike on it.
    width = scores.std() / 4
    best = max(
        np.arange(scores.min(), scores.max(), 0.01).round(2),
        key=lambda cut: balanced_accuracy((1 + np.tanh((scores - cut) / width)) / 2),
    )
    return (
        f"best threshold {best} scores {balanced_accuracy(1.0 * (scores >= best)):.1f}; "
        f"{in_use}, in use, scores {balanced_accuracy(1.0 * (scores >= in_use)):.1f} "
        f"({len(items)} criteria, {seconds:.0f} s)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--judge", choices=JUDGES, action="append")
    arguments = parser.parse_args()
    for judge in arguments.judge or JUDGES:
        print(f"{judge}: {tune(arguments.tasks, *JUDGES[judge])}", flush=True)
