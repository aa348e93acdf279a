"""Prediction files of every kind, read into one frame and grouped into runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from ruverbench_cli.core.errors import Problem
from ruverbench_cli.core.files.json_records import is_json_lines
from ruverbench_cli.core.files.read import is_sheet, read_records
from ruverbench_cli.core.records import FOREIGN, RUN_FIELDS, VERDICT_FIELDS, VERDICT_TEXTS, Run
from ruverbench_cli.inputs.fields import reporting
from ruverbench_cli.runs.evaluations import (
    ORIGIN_FIELDS,
    Evaluated,
    Origin,
    evaluations_path,
    find_origin,
    read_evaluations,
)
from ruverbench_cli.runs.foreign import reference_rows
from ruverbench_cli.runs.log_reader import (
    SCHEMA,
    checked_row,
    compact_schema,
    read_blocks,
    rows_to_frame,
    with_defaults,
)

_KEY = (*RUN_FIELDS, *ORIGIN_FIELDS, "evaluation", "part_of")
_LABELS = (
    *("case_id", "criterion_id", "status", "scope", "rubric_version", "rubric_digest"),
    *("output_hash", "criterion_hash", "served_model", "dropped", "held_out"),
)
_COUNTS = (
    *("sample", "call_size", "calls"),
    *("prompt_tokens", "cached_tokens", "cache_write_tokens", "completion_tokens"),
)
_VALUES = ("clipped_turns", "reused", "cost")
_STARTS_STRETCH = pl.any_horizontal(pl.col(_KEY).ne_missing(pl.col(_KEY).shift()))


@dataclass(frozen=True)
class Sighting:
    """When a run was applied to one set of files. Another tool's lines have no times."""

    file: Path
    first: str
    last: str
    position: int
    """Among the runs of the evaluation that first had it; failing that, of the log."""
    evaluated: Evaluated | None = None
    """Its latest evaluation, unless the log has later lines that none accounts for."""


@dataclass(frozen=True, slots=True)
class StoredRun:
    run: Run
    sightings: dict[Origin, Sighting]
    """Empty for a run that has only served as a member of a tuned judge."""

    @property
    def file(self) -> Path:
        return self.sightings[self.origins[-1]].file

    @property
    def origins(self) -> list[Origin]:
        """The one that was judged last comes last."""
        return sorted(self.sightings, key=lambda origin: self.sightings[origin].last)


@dataclass(frozen=True)
class Predictions:
    runs: list[StoredRun]
    lines: pl.DataFrame
    """In file order; the `run` column indexes `runs`."""
    evaluated: list[Evaluated]


def scored_columns(text: bool) -> list[str]:
    """What scoring needs of a line. `text` adds reasons and errors."""
    verdict = [name for name in VERDICT_FIELDS if text or name not in VERDICT_TEXTS]
    return list(dict.fromkeys([*_LABELS, *_COUNTS, *verdict, *_VALUES]))


def read_predictions(
    paths: Sequence[Path], problems: list[Problem], *, text: bool = False
) -> Predictions:
    """Several files read as their concatenation would."""
    kept = scored_columns(text)
    catalog = _Catalog()
    schema = compact_schema(kept, _LABELS)
    frames = [pl.DataFrame(schema={"run": pl.UInt32, **schema})]
    evaluated: list[Evaluated] = []
    # A pattern such as `shards/*` also names each log's record of evaluations.
    records = set(map(evaluations_path, paths))
    for path in dict.fromkeys(path for path in paths if path not in records):
        ids: set[str] = set()
        problem_count = len(problems)
        for block in _blocks(path, [*_KEY, "time", *kept], problems):
            # A run's lines mostly come together, so only the first of each stretch is looked up.
            stretch = block.select(_STARTS_STRETCH.cum_sum() - 1).to_series()
            times = block.select("time", stretch=stretch).group_by("stretch", maintain_order=True)
            spans = times.agg(first=pl.min("time"), last=pl.max("time")).drop("stretch")
            firsts = block.select(_KEY).filter(stretch.is_first_distinct()).hstack(spans)
            keys = firsts.group_by(_KEY, maintain_order=True).agg(pl.min("first"), pl.max("last"))
            ids.update(keys["evaluation"])
            numbers = [catalog.add_lines(path, key) for key in keys.iter_rows(named=True)]
            keys = keys.select(*_KEY, run=pl.Series(numbers, dtype=pl.UInt32))
            run_of = firsts.join(keys, on=_KEY, maintain_order="left")["run"]
            frames.append(block.select(run_of.gather(stretch), *kept).cast(schema))
        if not any(problem.fatal for problem in problems[problem_count:]):
            if not ids:
                problems.append(Problem(str(path), "holds no predictions"))
            for each in read_evaluations(path, ids):
                catalog.add_evaluated(path, each)
                evaluated.append(each)
    return Predictions(catalog.runs, pl.concat(frames, rechunk=False), evaluated)


class _Catalog:
    def __init__(self) -> None:
        self.runs: list[StoredRun] = []
        self._numbers: dict[Run, int] = {}
        self._find_origin = cache(find_origin)

    def add_lines(self, path: Path, key: Mapping[str, Any]) -> int:
        run = Run(*(key[name] for name in RUN_FIELDS))
        if key["part_of"]:
            return self._number(run)
        first, last = (key["evaluation"] or key[end] for end in ("first", "last"))
        if not run.prompt_hash:
            run = replace(run, judge=run.judge or path.stem, prompt_hash=f"{FOREIGN}{path}")
            first = last = ""
        origin = self._find_origin(path, *(key[name] for name in ORIGIN_FIELDS))
        self._add(run, origin, Sighting(path, first, last, self._number(run)))
        return self._number(run)

    def add_evaluated(self, path: Path, each: Evaluated) -> None:
        time = each.evaluation.id
        self._add(each.run, each.origin, Sighting(path, time, time, each.position, each))

    def _number(self, run: Run) -> int:
        if run not in self._numbers:
            self._numbers[run] = len(self.runs)
            self.runs.append(StoredRun(run, {}))
        return self._numbers[run]

    def _add(self, run: Run, origin: Origin, new: Sighting) -> None:
        sightings = self.runs[self._number(run)].sightings
        old = sightings.get(origin, new)
        earlier = (
            new if new.first < old.first or (new.evaluated and new.first == old.first) else old
        )
        later = new if new.last >= old.last else old
        # A study that reuses a run's verdicts is no newer evaluation of it.
        if new.evaluated and new.evaluated.evaluation.is_study and old.evaluated:
            later = new if old.evaluated.evaluation.is_study else old
        sightings[origin] = replace(later, first=earlier.first, position=earlier.position)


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
