"""What the log already holds: the resume state and the cache."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from ruverbench_cli.core.records import (
    ANSWERED,
    NOT_APPLICABLE,
    RUN_FIELDS,
    VERDICT_FIELDS,
    VERDICT_TEXTS,
    Run,
    Verdict,
)
from ruverbench_cli.judges.judge import Assignment
from ruverbench_cli.judges.tuned import members_of
from ruverbench_cli.runs.lines import Line
from ruverbench_cli.runs.log_reader import SCHEMA, read_own_log, rows_to_frame
from ruverbench_cli.runs.plan import Answers, ContentKey, Drawn
from ruverbench_cli.runs.store import scored_columns

_CONTENT = ("case_id", "output_hash", "criterion_hash", "criterion_id")
REUSED_FIELDS = (
    *VERDICT_FIELDS,
    *("clipped_turns", "dropped", "sent", "served_model"),
    *("calls", "prompt_tokens", "cached_tokens", "cache_write_tokens", "completion_tokens", "cost"),
)
_COLUMNS = list(dict.fromkeys([*RUN_FIELDS, "request_hash", *REUSED_FIELDS, *scored_columns(True)]))
_LABELS = [name for name in _COLUMNS if SCHEMA[name] == pl.String and name not in VERDICT_TEXTS]


class StoredVerdicts:
    """These runs' lines, and others on their outputs. One read serves the plan and the score."""

    def __init__(self, path: Path | None, assignments: Sequence[Assignment]) -> None:
        outputs = [case.output_hash or "" for each in assignments for case in each.dataset.cases]
        runs = [run for assignment in assignments for run in _runs(assignment)]
        names = [run.dataset for run in runs]
        keep = (
            pl.col("judge").is_in([run.judge for run in runs])
            & pl.col("prompt_hash").is_in([run.prompt_hash for run in runs])
            & pl.col("temperature").is_in([run.temperature for run in runs])
            & pl.col("params").is_in([run.params for run in runs])
            & (pl.col("output_hash").is_in(outputs) | pl.col("dataset").is_in(names))
        )
        self._frame = read_own_log(path, _COLUMNS, keep, _LABELS)
        self._added: list[dict[str, Any]] = []

    def add(self, lines: Iterable[Line]) -> None:
        self._added += map(vars, lines)
        if len(self._added) > 5000:
            self._lines()

    def lines_of(self, run: Run, text: bool) -> pl.DataFrame:
        """The run's lines, failures included, as scoring takes them."""
        return self._lines().lazy().filter(**asdict(run)).select(scored_columns(text)).collect()

    def runs(self) -> list[Run]:
        """Those of these judges, on any system."""
        return [Run(*row) for row in self._lines().select(RUN_FIELDS).unique().iter_rows()]

    def samples(self, run: Run) -> dict[ContentKey, dict[str, Drawn]]:
        own = self._verdicts().filter(**asdict(run)).group_by(_CONTENT, maintain_order=True)
        found: dict[ContentKey, dict[str, Drawn]] = {}

        @cache
        def verdict(met: bool | None, probability: float | None) -> Verdict:
            """Without its text, so that most samples share one of two records."""
            return Verdict(met, NOT_APPLICABLE if met is None else "ok", probability=probability)

        rows = own.agg("sample", "met", "probability").collect()
        for case, output, content, name, samples, *fields in rows.iter_rows():
            # A group keeps the order of its lines, so the last verdict on a sample stands.
            drawn = dict(zip(samples, map(verdict, *fields), strict=True))
            found.setdefault((case, output, content), {})[name] = drawn
        return found

    def answers(self, outputs: Collection[str]) -> Answers:
        lines = (
            self._verdicts()
            .filter(pl.col("output_hash").is_in(list(outputs)))
            .unique(["request_hash", "sample", "criterion_id"], keep="first")
            .collect()
        )
        answers: Answers = defaultdict(dict)
        for row in lines.iter_rows(named=True):
            stored = {name: row[name] for name in REUSED_FIELDS}
            answers[row["request_hash"], row["sample"]][row["criterion_id"]] = stored
        return answers

    def rows(self, run: Run, outputs: Collection[str]) -> Iterable[dict[str, Any]]:
        own = self._lines().lazy().filter(pl.col("output_hash").is_in(list(outputs)), **asdict(run))
        return own.select(*_CONTENT, *REUSED_FIELDS).collect().iter_rows(named=True)

    def _verdicts(self) -> pl.LazyFrame:
        return self._lines().lazy().filter(pl.col("status").is_in(ANSWERED))

    def _lines(self) -> pl.DataFrame:
        if self._added:
            added = rows_to_frame(self._added, {name: SCHEMA[name] for name in _COLUMNS})
            self._frame, self._added = pl.concat([self._frame, added.cast(self._frame.schema)]), []
        return self._frame


def _runs(assignment: Assignment) -> list[Run]:
    return [assignment.run, *(j.run(assignment.dataset) for j in members_of(assignment.judge))]
