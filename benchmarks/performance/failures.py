"""A spent quota, a server that drips whitespace, and fifty kills."""

import argparse
import random
import subprocess
import time
from pathlib import Path

import orjson

from benchmarks.performance import harness
from benchmarks.performance.harness import Figures, measure, serving
from benchmarks.performance.server import Script
from benchmarks.performance.workloads import filled

DOMAIN, CRITERIA = "deepresearch", 1615
CONCURRENCY = 8
FLAGS = ("--concurrency", CONCURRENCY)
QUOTA, DEADLINE, KILLS = 100, 2, 50


def whole_lines(log: Path) -> list[bytes]:
    return log.read_bytes().split(b"\n")[:-1] if log.exists() else []


def spent_quota(data: Path, log: Path, figures: Figures) -> None:
    with serving(Script(0.1, quota=QUOTA)) as server:
        measure(server.judge(data, DOMAIN, log, *FLAGS), status=2)
        figures.add("quota: calls after it was spent", server.counts().refused, most=CONCURRENCY)
    figures.add("quota: answers paid for and not stored", QUOTA - len(whole_lines(log)), most=0)


def dripping(data: Path, log: Path, figures: Figures) -> None:
    flags = ("--limit", 1, "--batch-size", 100, "--timeout", DEADLINE, "--retries", 0)
    with serving(Script(drips=True)) as server:
        measure(server.judge(data, DOMAIN, log, *flags), status=3)
    seconds = orjson.loads(whole_lines(log)[0])["seconds"]
    figures.add(
        f"drip: s until a {DEADLINE} s deadline ends the call", seconds, most=DEADLINE + 0.2
    )


def kills(data: Path, log: Path, figures: Figures) -> None:
    dice, stored = random.Random(0), set[bytes]()
    with serving(Script(0.05)) as server:
        command = server.judge(data, DOMAIN, log, *FLAGS)
        for kill in range(KILLS):
            calls = server.counts().calls
            quiet = subprocess.DEVNULL
            with subprocess.Popen(command, stdout=quiet, stderr=quiet) as process:
                # One kill in five falls in the start-up, and the others among the calls.
                while kill % 5 and server.counts().calls == calls and process.poll() is None:
                    time.sleep(0.01)
                time.sleep(dice.uniform(0, 0.3 if kill % 5 else 1))
                assert process.poll() is None, "the run ended before it was killed"
                process.kill()
            stored.update(whole_lines(log))
        measure(command)
        repeated = server.counts().calls - CRITERIA
    final = whole_lines(log)
    keys = {(line["case_id"], line["criterion_id"]) for line in map(orjson.loads, final)}
    figures.add("kills: verdicts stored before the last kill", len(stored))
    figures.add("kills: stored verdicts lost", len(stored.difference(final)), most=0)
    figures.add("kills: verdicts duplicated", len(final) - len(keys), most=0)
    figures.add("kills: criteria without a verdict", CRITERIA - len(keys), most=0)
    figures.add("kills: calls repeated", repeated, most=KILLS * CONCURRENCY)


def benchmark(options: argparse.Namespace, scratch: Path, figures: Figures) -> None:
    data = filled(options.release, scratch / "data", long=False)
    for check in (spent_quota, dripping, kills):
        check(data, scratch / f"{check.__name__}.jsonl", figures)


if __name__ == "__main__":
    harness.run("failures", benchmark, harness.arguments(__doc__))
