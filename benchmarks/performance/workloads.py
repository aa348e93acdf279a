"""The release's real criteria and labels beside filler outputs, at any multiple of its size."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import orjson

from tests.support.filler import BENCHMARK, with_filler_outputs

REPORT_BYTES = 20_000
TRAJECTORY_BYTES = 200_000
_CASE_LISTS = {
    "deepresearch_dataset.json": ("", "id"),
    "deepresearch_labels.json": ("", "id"),
    "deepresearch_taxonomy.json": ("points", "question_id"),
    "agenticcoding_labels.json": ("results", "instance_id"),
    "agenticcoding_taxonomy.json": ("assignments", "instance_id"),
}
"""For each JSON file: the key that holds its list, if any, and the field that names the case."""


def filled(release: Path, target: Path, *, times: int = 1, long: bool = True) -> Path:
    """With `long`, the outputs are about as long as the real ones."""
    # Linux reports a child's peak memory as at least its parent's, so this process must stay small.
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(_fill, release, target, times, long).result()


def _fill(release: Path, target: Path, times: int, long: bool) -> Path:
    source = target.with_name(f"{target.name}-labels")
    folder = source / BENCHMARK
    folder.mkdir(parents=True)

    def repeated(records: list[Any], key: str) -> Iterator[Any]:
        yield from records
        for copy in range(1, times):
            yield from (record | {key: f"{record[key]}-{copy}"} for record in records)

    for name, (holder, key) in _CASE_LISTS.items():
        document = orjson.loads((release / BENCHMARK / name).read_bytes())
        records = document[holder] if holder else document
        records[:] = list(repeated(records, key))
        (folder / name).write_bytes(orjson.dumps(document))
    name = "agenticcoding_dataset.jsonl"
    tasks = list(map(orjson.loads, (release / BENCHMARK / name).read_bytes().splitlines()))
    (folder / name).write_bytes(b"\n".join(map(orjson.dumps, repeated(tasks, "instance_id"))))
    with_filler_outputs(source, target, *((REPORT_BYTES, TRAJECTORY_BYTES) if long else ()))
    shutil.rmtree(source)
    return target
