"""The local judge's reading speed beside the bare engine's, on the same file and the same cores.

    python benchmarks/local_judge/speed.py [--model local:NAME] [--cases 2] [--rounds 1]

The judge's time is that of the whole runner, log included, less the loading of the model. The bare
engine is llama.cpp in a process of its own with default settings. It is timed on the judge's own
requests, and on one long prompt, which is its best case. Run this on a quiet machine.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

from ruverbench_cli.benchmark.catalog import load_judgeable, narrow
from ruverbench_cli.benchmark.release import Release
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges.local.engine import Engine
from ruverbench_cli.judges.local.language_model import LanguageModel, local_judge
from ruverbench_cli.judges.registry import plain_judge
from ruverbench_cli.runs.plan import Assignment
from ruverbench_cli.runs.runner import run_assignments
from ruverbench_cli.runs.tally import Tally

TASKS = Path(__file__).with_name("tuning_set.jsonl")
TARGET = 0.85
Body = dict[str, Any]


def judge_rate(model: str, cases: int) -> tuple[float, int, list[Body]]:
    """Tokens read a second, the calls that read an output again, and the requests."""
    (dataset,) = load_judgeable(Release(None), None, TASKS)
    assignment = Assignment(plain_judge(Settings(model=model)), narrow(dataset, cases))
    tally, bodies, chat = Tally(), [], Engine.chat

    def recording(engine: Engine, body: Body) -> Body:
        bodies.append(body)
        return chat(engine, body)

    with tempfile.TemporaryDirectory() as folder, patch.object(Engine, "chat", recording):
        log = Path(folder, "log.jsonl")
        asyncio.run(run_assignments([assignment], log, tally))
        seconds = time.monotonic() - tally.started
        lines = list(map(json.loads, log.read_bytes().splitlines()))
    if tally.stop_cause:
        raise tally.stop_cause
    read = tally.usage.prompt_tokens - tally.usage.cached_tokens
    # Here a question is under a quarter of a prompt, and an output is over that.
    long_reads = sum(line["cached_tokens"] < 0.75 * line["prompt_tokens"] for line in lines)
    return read / seconds, long_reads - cases, bodies


def bare_rates(file: Path, threads: int, bodies: list[Body]) -> list[float]:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx, params.verbosity = str(file.absolute()), 4096, 0
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    server = xllamacpp.Server(params)
    text = " ".join(f"Line {number} of a long prompt." for number in range(50))
    long_prompt = {"messages": [{"role": "user", "content": text}], "max_tokens": 1}
    rates = []
    for requests in (bodies, [long_prompt]):
        started = time.monotonic()
        read = sum(server.handle_chat_completions(each)["timings"]["prompt_n"] for each in requests)
        rates.append(read / (time.monotonic() - started))
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local")
    parser.add_argument("--cases", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    judge = local_judge(arguments.model.partition(":")[2])
    assert isinstance(judge, LanguageModel)
    file, rounds, reread = judge.weights.file(), [], 0
    for _ in range(arguments.rounds):
        ours, again, bodies = judge_rate(arguments.model, arguments.cases)
        load = os.getloadavg()[0]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            same, best = pool.submit(bare_rates, file, judge.threads, bodies).result()
        print(
            f"Tokens a second, {judge.threads} threads: judge {ours:.1f} (load {load:.1f}); bare, "
            f"same requests {same:.1f}; bare, one prompt {best:.1f} (load {os.getloadavg()[0]:.1f})"
        )
        rounds.append((ours / same, ours / best))
        reread += again
    of_same, of_best = map(median, zip(*rounds, strict=True))
    print(f"Judge over bare: {of_same:.0%} (target {TARGET:.0%}); over one prompt: {of_best:.0%}.")
    print(f"Outputs read again: {reread} (target 0).")
    raise SystemExit(0 if of_same >= TARGET and not reread else 1)


if __name__ == "__main__":
    main()
