"""Judging 750 tasks of 25 criteria, each with a figure of its own, of 1 MB."""

import argparse
import io
from pathlib import Path

import numpy as np
import orjson
from matplotlib.figure import Figure

from benchmarks.performance import harness
from benchmarks.performance.harness import CLI, Figures, measure, serving
from benchmarks.performance.server import Script

TASKS, CRITERIA, FIGURE_BYTES = 750, 25, 1_000_000


def scatter_plot() -> bytes:
    """At 300 dpi, as for a journal, and with enough points to reach the size."""
    dice, buffer = np.random.default_rng(0), io.BytesIO()
    figure = Figure((11, 8), dpi=300)
    axes = figure.subplots()
    while buffer.tell() < FIGURE_BYTES:
        axes.scatter(*dice.normal(size=(2, 500)), s=8, alpha=0.6)
        figure.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()


def benchmark(options: argparse.Namespace, scratch: Path, figures: Figures) -> None:
    plot, tasks = scatter_plot(), scratch / "tasks.jsonl"
    criteria = [f"States finding {number}" for number in range(CRITERIA)]
    with tasks.open("wb") as file:
        for number in range(TASKS):
            # What follows a PNG's end makes it another file, which is read and drawn on its own.
            (scratch / f"{number}.png").write_bytes(plot + str(number).encode())
            task = {"id": number, "input": "Describe it.", "output": f"Answer {number}"}
            task |= {"criteria": criteria, "attachments": f"{number}.png"}
            file.write(orjson.dumps(task, option=orjson.OPT_APPEND_NEWLINE))
    with serving(Script(latency=0.5)) as server:
        inputs = ["--tasks", tasks, "--out", scratch / "predictions.jsonl"]
        run = measure([*CLI, "judge", *inputs, "--model", "scripted", "--base-url", server.url])
        figures.add("calls with an image", server.counts().images, least=TASKS * CRITERIA)
    figures.add("s", run.seconds)
    figures.add("MB", run.megabytes, most=500)


if __name__ == "__main__":
    harness.run("attachments", benchmark, harness.arguments(__doc__, needs_release=False))
