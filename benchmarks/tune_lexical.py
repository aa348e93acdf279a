"""Find the threshold of `lexical` on the even-numbered cases of SummHay.

The odd-numbered cases are held out, and this script never judges them.

    python benchmarks/tune_lexical.py TASKS.jsonl
"""

import argparse
from pathlib import Path

import numpy as np
import orjson
from numpy.typing import NDArray

from ruverbench_cli.core.records import Criterion
from ruverbench_cli.judges.claims import positive_claim
from ruverbench_cli.judges.lexical import THRESHOLD, best_overlap


def overlap(criterion: Criterion, text: str) -> float:
    return best_overlap(positive_claim(criterion).text, text)[0]


def tune(path: Path) -> str:
    tasks = map(orjson.loads, path.read_bytes().splitlines())
    items = [(c, t["output"]) for t in tasks if int(t["id"][1:]) % 2 == 0 for c in t["criteria"]]
    gold = np.array([c["label"] for c, _ in items])
    category = np.array([c["category"] for c, _ in items])
    scores = np.array([overlap(Criterion(c["id"], c["desc"]), text) for c, text in items])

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
        f"{THRESHOLD}, in use, scores {balanced_accuracy(1.0 * (scores >= THRESHOLD)):.1f} "
        f"({len(items)} criteria)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    print(tune(parser.parse_args().tasks))
