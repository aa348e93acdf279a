"""Prediction files of every kind, read into one frame and grouped into runs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from ruverbench_cli.datasets.fields import reporting
from ruverbench_cli.errors import Problem
from ruverbench_cli.files.json_records import is_json_lines
from ruverbench_cli.files.read import is_sheet, read_records
from ruverbench_cli.predictions.lines import FOREIGN, RUN_FIELDS, Run
from ruverbench_cli.predictions.reader import (
    SCHEMA,
    checked_row,
    read_blocks,
    rows_to_frame,
    with_defaults,
)
from ruverbench_cli.predictions.reference import reference_rows

_ORIGIN = ("tasks_path", "responses_path")
_LABELS = (
    *("case_id", "criterion_id", "status", "scope", "rubric_version", "rubric_digest"),
    *("output_hash", "criterion_hash", "served_model", "dropped"),
)
_COUNTS = ("sample", "call_size", "calls", "prompt_tokens", "cached_tokens", "completion_tokens")
_VALUES = ("met", "shortened", "reused", "cost")
_TEXT = ("reason", "error")


@dataclass(frozen=True, slots=True)
class StoredRun:
    """A run, and where its latest line says that its task and responses files are."""

    run: Run
    file: Path
    tasks_path: Path | None
    responses_path: Path | None


@dataclass(frozen=True)
class Predictions:
    runs: list[StoredRun]
    lines: pl.DataFrame
    """In file order; the `run` column indexes `runs`."""


def read_predictions(
    paths: Sequence[Path],
    problems: list[Problem],
    *,
    text: bool = False,
    judges: Collection[str] = (),
) -> Predictions:
    """Several files read as their concatenation would. `text` keeps reasons and errors."""
    kept = [*_LABELS, *_COUNTS, *_VALUES, *(_TEXT if text else ())]
    indexes: dict[Run, int] = {}
    stored: dict[int, StoredRun] = {}
    schema = {name: pl.Categorical if name in _LABELS else SCHEMA[name] for name in kept}
    frames = [pl.DataFrame(schema={"run": pl.UInt32, **schema})]
    for path in dict.fromkeys(paths):
        line_count, problem_count = 0, len(problems)
        for block in _blocks(path, [*RUN_FIELDS, *_ORIGIN, *kept], problems):
            line_count += block.height
            if judges:
                block = block.filter(pl.col("judge").is_in(list(judges)))
            keys = block.select(*RUN_FIELDS, *_ORIGIN).unique(keep="last", maintain_order=True)
            numbers = []
            for *settings, tasks_path, responses_path in keys.rows():
                run = Run(*settings)
                if not run.prompt_hash:
                    run = replace(run, judge=run.judge or path.stem, prompt_hash=f"{FOREIGN}{path}")
                numbers.append(indexes.setdefault(run, len(indexes)))
                origins = (_beside(path, tasks_path), _beside(path, responses_path))
                stored[numbers[-1]] = StoredRun(run, path, *origins)
            keys = keys.with_columns(run=pl.Series(numbers, dtype=pl.UInt32))
            frames.append(
                block.join(keys, on=[*RUN_FIELDS, *_ORIGIN], maintain_order="left")
                .select("run", *kept)
                .cast(dict.fromkeys(_LABELS, pl.Categorical))
            )
        if not line_count and not any(problem.fatal for problem in problems[problem_count:]):
            problems.append(Problem(str(path), "holds no predictions"))
    lines = pl.concat(frames, rechunk=False)
    return Predictions([stored[index] for index in range(len(stored))], lines)


def _beside(log: Path, relative: str) -> Path | None:
    if not relative:
        return None
    # A log that was moved or concatenated elsewhere still finds files in the working folder.
    candidates = [log.parent / relative, Path(relative), Path(Path(relative).name)]
    return next((path for path in candidates if path.is_file()), candidates[0])


def _blocks(path: Path, columns: list[str], problems: list[Problem]) -> Iterator[pl.DataFrame]:
    if not is_sheet(path) and is_json_lines(path) and not _is_one_line_document(path):
        yield from read_blocks(path, columns, problems)
        return
    records = list(read_records(path, problems, ("case_id", "criterion_id", "met"), {}))
    rows = reference_rows([record.value for record in records], path)
    if rows is None:
        rows = []
        for record in records:
            with reporting(record, problems):
                rows.append(checked_row(record.value, met_is_optional=is_sheet(path)))
    yield with_defaults(rows_to_frame(rows, {name: SCHEMA[name] for name in columns}))


def _is_one_line_document(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4096)
    return b'"case_id"' not in start and (b'"instance_id"' in start or b'"result"' in start)
