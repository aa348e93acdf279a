"""The coding domain beside a bare `openai` loop and Inspect, and the time that `--help` takes."""

import argparse
import math
import sys
from collections import defaultdict
from pathlib import Path

import orjson

from benchmarks.performance import harness
from benchmarks.performance.harness import CLI, Figures, Measured, measure, median, serving
from benchmarks.performance.server import Counts, Script
from benchmarks.performance.workloads import filled
from ruverbench_cli.benchmark.catalog import load_judgeable
from ruverbench_cli.benchmark.release import Release
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges.chat import ChatJudge
from ruverbench_cli.judges.judge import Call
from ruverbench_cli.judges.view import View

CONCURRENCY = 32
HERE = Path(__file__).parent
Attempt = tuple[Measured, Counts]


def write_prompts(data: Path, path: Path) -> int:
    """The other clients get the very prompts that `judge` builds. Returns how many there are."""
    (dataset,) = load_judgeable(Release(data), "agenticcoding", None, (), False)
    judge = ChatJudge(Settings(model="scripted", as_paper=True))
    with path.open("wb") as file:
        for case in dataset.cases:
            view = View(case, judge.policy)
            requests = [judge.request(view, Call(judge, case, (c,)))[0] for c in case.criteria]
            split = requests[0].shared_chars
            endings = [request.texts[0][split:] for request in requests]
            record = {"shared": requests[0].texts[0][:split], "endings": endings}
            file.write(orjson.dumps(record) + b"\n")
    return dataset.size


def benchmark(options: argparse.Namespace, scratch: Path, figures: Figures) -> None:
    figures.add(
        "--help: s", median([measure([*CLI, "--help"]) for _ in range(9)]).seconds, most=0.3
    )
    data, prompts = filled(options.release, scratch / "data"), scratch / "prompts.jsonl"
    total = write_prompts(data, prompts)
    others = {"bare loop": [sys.executable, HERE / "bare_loop.py"]}
    if options.inspect_python:
        others["Inspect"] = [options.inspect_python, HERE / "inspect_eval.py"]

    def attempt(client: str, latency: float, out: Path) -> Attempt:
        with serving(Script(latency)) as server:
            if client in others:
                measured = measure([*others[client], prompts, server.url, CONCURRENCY, out])
            else:
                flags = ("--concurrency", CONCURRENCY)
                measured = measure(server.judge(data, "agenticcoding", out, *flags))
            counts = server.counts()
        assert counts.calls == total, f"{client} made {counts.calls} calls of {total}"
        return measured, counts

    clients = ("ruverbench", *others)
    for client in clients:
        attempt(client, 0, scratch / f"{client}-warm-up.jsonl")
    for latency in options.latencies:
        attempts = defaultdict(list)
        # The clients take turns, so that a busy spell of the machine falls on all of them.
        for repeat in range(options.repeats):
            for client in clients:
                out = scratch / f"{client}-{latency}-{repeat}.jsonl"
                attempts[client].append(attempt(client, latency, out))
        report(attempts, latency, math.ceil(total / CONCURRENCY) * latency, figures)


def report(
    attempts: dict[str, list[Attempt]], latency: float, waiting: float, figures: Figures
) -> None:
    seconds = {}
    for client, runs in attempts.items():
        measured, counts = sorted(runs, key=lambda run: run[0])[len(runs) // 2]
        name, is_ours = f"{latency} s a call, {client}", client == "ruverbench"
        seconds[client] = measured.seconds
        figures.add(f"{name}: s", measured.seconds)
        figures.add(f"{name}: s before the first call", counts.first_call - measured.started)
        ended = measured.started + measured.seconds
        figures.add(f"{name}: s after the last answer", ended - counts.last_answer)
        figures.add(f"{name}: CPU s", measured.cpu_seconds)
        figures.add(f"{name}: MB", measured.megabytes, most=400 if is_ours else None)
        cached = counts.cached_tokens / counts.prompt_tokens
        figures.add(f"{name}: cached share", cached, least=0.72 if is_ours else None)
    name, ours = f"{latency} s a call", seconds["ruverbench"]
    most = 1.1 if latency >= 0.25 else None
    figures.add(f"{name}: ruverbench / bare loop", ours / seconds["bare loop"], most=most)
    most = 1.15 if latency >= 0.5 else None
    figures.add(f"{name}: ruverbench / pure waiting", ours / waiting, most=most)
    if "Inspect" in seconds:
        figures.add(f"{name}: Inspect / ruverbench", seconds["Inspect"] / ours)


if __name__ == "__main__":
    parser = harness.arguments(__doc__)
    parser.add_argument("--inspect-python", help="a Python that has inspect-ai and openai")
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported")
    parser.add_argument("--latencies", type=float, nargs="+", default=[0.5, 0.25, 0.02])
    harness.run("overhead", benchmark, parser)
