"""Judging a folder of 200 and of 2,000 agent logs, of 300 kB each, against one checklist."""

import argparse
import random
from pathlib import Path

import orjson

from benchmarks.performance import harness
from benchmarks.performance.harness import CLI, Figures, measure, median, serving
from benchmarks.performance.server import Script

LOG_BYTES = 300_000
SIZES = (200, 2000)
RULES = "- Reads a file before editing it\n- Runs the tests\n- Reports what happened\n"


def write_session(path: Path, dice: random.Random) -> None:
    """Filler in the shape of a Claude Code session."""
    lines = [_line(path, 0, "user", "Fix the failing test.")]
    while sum(map(len, lines)) < LOG_BYTES:
        call = f"toolu_{len(lines)}"
        use = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": "pytest"}}
        text = dice.randbytes(1000).hex(" ", 3)
        result = {"type": "tool_result", "tool_use_id": call, "content": text}
        lines.append(_line(path, len(lines), "assistant", [use]))
        lines.append(_line(path, len(lines), "user", [result]))
    path.write_bytes(b"\n".join(lines))


def _line(path: Path, number: int, role: str, content: object) -> bytes:
    ids = {"uuid": str(number), "parentUuid": str(number - 1) if number else None}
    message = {"role": role, "content": content}
    return orjson.dumps({"type": role, "sessionId": path.stem, **ids, "message": message})


def benchmark(options: argparse.Namespace, scratch: Path, figures: Figures) -> None:
    rules, log = scratch / "rules.md", scratch / "predictions.jsonl"
    rules.write_text(RULES)
    dice, seconds = random.Random(0), {}
    for size in SIZES:
        folder = scratch / f"logs-{size}"
        folder.mkdir()
        for number in range(size):
            write_session(folder / f"{number}.jsonl", dice)
        runs = []
        for _ in range(3):
            log.unlink(missing_ok=True)
            with serving(Script()) as server:
                inputs = ["--checklist", rules, "--responses", folder, "--out", log]
                model = ["--model", "scripted", "--base-url", server.url]
                runs.append(measure([*CLI, "judge", *inputs, *model]))
        seconds[size] = median(runs).seconds
        figures.add(f"{size} logs: s", seconds[size])
        figures.add(f"{size} logs: MB", max(run.megabytes for run in runs), most=500)
    figures.add("growth in time", seconds[SIZES[1]] / seconds[SIZES[0]], most=11)


if __name__ == "__main__":
    harness.run("log_folder", benchmark, harness.arguments(__doc__, needs_release=False))
