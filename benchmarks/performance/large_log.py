"""Scoring and resuming a log of a million lines, made by repeating lines that `judge` wrote."""

import argparse
import random
from dataclasses import dataclass
from pathlib import Path

import orjson

from benchmarks.performance import harness
from benchmarks.performance.harness import CLI, DOMAINS, Figures, Server, measure, median, serving
from benchmarks.performance.server import Script
from benchmarks.performance.workloads import filled


@dataclass(frozen=True)
class Shape:
    times: int
    """The size of the dataset, in benchmarks."""
    judges: int
    votes: int


SHAPES = {
    "814 runs": Shape(times=1, judges=407, votes=1),
    "2 runs": Shape(times=10, judges=1, votes=41),
}


def write_log(server: Server, data: Path, shape: Shape, path: Path) -> int:
    """A finished log, in which the server's own model is one of the judges. Returns its lines."""
    seed = path.with_suffix(".seed")
    for domain in DOMAINS:
        measure(server.judge(data, domain, seed, "--temperature", 1))
    dice, count = random.Random(0), 0
    with path.open("wb") as log:
        for judge in ["scripted", *(f"scripted-{n}" for n in range(1, shape.judges))]:
            with seed.open("rb") as lines:
                for line in map(orjson.loads, lines):
                    line |= {"judge": judge, "served_model": judge, "votes": shape.votes}
                    if judge != "scripted":
                        line["request_hash"] = dice.randbytes(8).hex()
                    for sample in range(shape.votes):
                        line |= {"sample": sample, "met": dice.random() < 0.7}
                        log.write(orjson.dumps(line) + b"\n")
                        count += 1
    seed.unlink()
    return count


def benchmark(options: argparse.Namespace, scratch: Path, figures: Figures) -> None:
    log = scratch / "log.jsonl"
    for name, shape in SHAPES.items():
        data = filled(options.release, scratch / name, times=shape.times, long=False)
        with serving(Script()) as server:
            figures.add(f"{name}: lines", write_log(server, data, shape, log), least=1_000_000)
            figures.add(f"{name}: MB on disk", log.stat().st_size / 1e6)
            calls = server.counts().calls
            flags = ("--temperature", 1, "--votes", shape.votes)
            commands = {
                "score": [*CLI, "score", str(log), "--data-dir", str(data)],
                "resume": server.judge(data, "deepresearch", log, *flags),
            }
            for action, command in commands.items():
                measured = median([measure(command) for _ in range(3)])
                figures.add(f"{name}, {action}: s", measured.seconds, most=10)
                figures.add(f"{name}, {action}: MB", measured.megabytes, most=1000)
            figures.add(f"{name}, resume: calls sent", server.counts().calls - calls, most=0)


if __name__ == "__main__":
    harness.run("large_log", benchmark, harness.arguments(__doc__))
