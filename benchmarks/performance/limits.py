"""How soon a file beyond each stated limit is refused, with a message that names the limit."""

import argparse
from pathlib import Path

from benchmarks.performance import harness
from benchmarks.performance.harness import CLI, Figures, measure
from ruverbench_cli.core.files import text as limits

TASK = b'{"id": "t1", "input": "q", "output": "a", "criteria": [{"desc": "d"}], "extra": %s}\n'
LINE = b'{"case_id": "t1", "criterion_id": "c1", "met": true, "extra": %s}\n'


def nested(depth: int) -> bytes:
    return b"[" * depth + b"]" * depth


def benchmark(options: argparse.Namespace, scratch: Path, figures: Figures) -> None:
    def refuse(name: str, limit: str, content: bytes, size: int = 0) -> None:
        path = scratch / name
        with path.open("wb") as file:
            file.write(content)
            file.truncate(max(size, len(content)))
        if name.startswith("log"):
            command = ["score", path, "--domain", "deepresearch", "--data-dir", options.release]
        else:
            command = ["judge", "--tasks", path, "--model", "lexical", "--dry-run"]
        measured = measure([*CLI, *command], status=2)
        assert "limit of" in " ".join(measured.output.split()), measured.output
        figures.add(f"{name}, {limit}: s", measured.seconds, most=2)
        path.unlink()

    for name, record in (("tasks.jsonl", TASK), ("log.jsonl", LINE)):
        refuse(name, "file size", record % b"0", limits.MAX_STREAMED_BYTES + 1)
        refuse(name, "record size", record % (b'"%s"' % (b"x" * limits.MAX_RECORD_BYTES)))
        for depth in (limits.MAX_DEPTH, 1_000_000):
            refuse(name, f"nested {depth + 1:,} deep", record % nested(depth))
    refuse("tasks.json", "file size", b"[\n", limits.MAX_DOCUMENT_BYTES + 1)
    refuse("tasks.yaml", "file size", b"- id: t1\n", limits.MAX_YAML_BYTES + 1)
    for name in ("tasks.json", "tasks.yaml"):
        refuse(name, "nested 1,000,000 deep", nested(1_000_000))


if __name__ == "__main__":
    harness.run("limits", benchmark, harness.arguments(__doc__))
