"""The default settings against a server that allows 20 requests a second."""

import argparse
from pathlib import Path

from benchmarks.performance import harness
from benchmarks.performance.harness import Figures, measure, serving
from benchmarks.performance.server import Script
from benchmarks.performance.workloads import filled

SCRIPTS = (
    Script(0.5, "token_bucket"),
    Script(0.5, "fixed_window", retry_after=True),
    Script(0.5, "sliding_window"),
)


def benchmark(options: argparse.Namespace, scratch: Path, figures: Figures) -> None:
    data = filled(options.release, scratch / "data")
    for script in SCRIPTS:
        with serving(script) as server:
            measure(server.judge(data, "agenticcoding", scratch / f"{script.limiter}.jsonl"))
            counts = server.counts()
        rate = (counts.calls - counts.refused) / (counts.last_answer - counts.first_call)
        figures.add(f"{script.limiter}: share of the limit", rate / script.per_second, least=0.85)
        figures.add(f"{script.limiter}: share refused", counts.refused / counts.calls, most=0.1)


if __name__ == "__main__":
    harness.run("rate_limit", benchmark, harness.arguments(__doc__))
