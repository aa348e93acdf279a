"""What a grader remembers: nothing, or the verdicts in a log."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl

from ruverbench_cli.core.files.write import Appender, locked
from ruverbench_cli.core.records import ANSWERED, RUN_FIELDS, VERDICT_FIELDS, Run, Verdict
from ruverbench_cli.runs.lines import Line
from ruverbench_cli.runs.log_reader import read_own_log
from ruverbench_cli.runs.open_log import log_appender
from ruverbench_cli.runs.plan import Answers, ContentKey, Drawn

_Samples = dict[ContentKey, dict[str, Drawn]]
_PLACE = ("case_id", "output_hash", "criterion_hash", "criterion_id", "sample")


class NoLog:
    appender: Appender | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        yield

    def add(self, lines: Iterable[Line]) -> None:
        pass

    def samples(self, run: Run) -> _Samples:
        return {}

    def answers(self, outputs: Collection[str]) -> Answers:
        return {}

    def rows(self, run: Run, outputs: Collection[str]) -> Iterable[dict[str, Any]]:
        return ()


class GradeLog(NoLog):
    """Indexed in memory, and locked only while gradings are under way."""

    appender: Appender

    def __init__(self, path: Path) -> None:
        self.appender = log_appender(path)
        self._runs: dict[Run, _Samples] = {}
        self._holders, self._lock = 0, ExitStack()
        self._left_as: tuple[int, int] | None = None

    @contextmanager
    def held(self) -> Iterator[None]:
        if not self._holders:
            self._lock.enter_context(locked(self.appender.path))
            if self._state() != self._left_as:
                self._runs.clear()
        self._holders += 1
        try:
            yield
        finally:
            self._holders -= 1
            if not self._holders:
                with self._lock:
                    self.appender.close()
                    self._left_as = self._state()

    def add(self, lines: Iterable[Line]) -> None:
        for line in lines:
            if line.status in ANSWERED:
                _index(self.samples(Run(*(getattr(line, n) for n in RUN_FIELDS))), vars(line))

    def samples(self, run: Run) -> _Samples:
        if run not in self._runs:
            keep = pl.all_horizontal(pl.col(name) == value for name, value in asdict(run).items())
            keep &= pl.col("status").is_in(ANSWERED)
            lines = read_own_log(self.appender.path, [*RUN_FIELDS, *_PLACE, *VERDICT_FIELDS], keep)
            found = self._runs[run] = {}
            for row in lines.iter_rows(named=True):
                _index(found, row)
        return self._runs[run]

    def _state(self) -> tuple[int, int] | None:
        """Tells when the file has been written to or removed by someone else."""
        path = self.appender.path
        return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None


def _index(samples: _Samples, line: dict[str, Any]) -> None:
    case, output, content, name, sample = (line[field] for field in _PLACE)
    by_id = samples.setdefault((case, output, content), {})
    by_id.setdefault(name, {})[sample] = Verdict(*(line[field] for field in VERDICT_FIELDS))
