"""Judging ten times the benchmark, and scoring the benchmark."""

import argparse
from collections import defaultdict
from pathlib import Path

from benchmarks.performance import harness
from benchmarks.performance.harness import CLI, DOMAINS, Figures, measure, median, serving
from benchmarks.performance.server import Script
from benchmarks.performance.workloads import filled

REPEATS = 3


def benchmark(options: argparse.Namespace, scratch: Path, figures: Figures) -> None:
    folders = {n: filled(options.release, scratch / f"data-{n}", times=n) for n in (1, 10)}
    for domain in DOMAINS:
        attempts, seconds = defaultdict(list), {}
        # The sizes take turns, since one short run can vary twofold on a shared machine.
        for times, data in [*folders.items()] * REPEATS:
            log = scratch / f"{domain}-{times}.jsonl"
            log.unlink(missing_ok=True)
            # With no latency, all of the time is the client's and the server's own work.
            with serving(Script()) as server:
                command = server.judge(data, domain, log, "--concurrency", 32)
                attempts[times].append(measure(command))
        for times, runs in attempts.items():
            seconds[times] = median(runs).seconds
            figures.add(f"{domain} x{times}: s", seconds[times])
            figures.add(f"{domain} x{times}: MB", max(run.megabytes for run in runs), most=500)
        figures.add(f"{domain}: growth in time", seconds[10] / seconds[1], most=11)
    logs = [scratch / f"{domain}-1.jsonl" for domain in DOMAINS]
    command = [*CLI, "score", *logs, "--data-dir", options.release]
    figures.add(
        "score both domains: s", median([measure(command) for _ in range(5)]).seconds, most=1.5
    )


if __name__ == "__main__":
    harness.run("scale", benchmark, harness.arguments(__doc__))
