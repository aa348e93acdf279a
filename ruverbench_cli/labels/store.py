"""A sheet and its journal on disk, kept in step while other programs save the sheet too."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from ruverbench_cli.core.errors import Problem, StorageError, UsageError, raise_fatal
from ruverbench_cli.core.files.read import is_sheet
from ruverbench_cli.core.files.text import stamp
from ruverbench_cli.core.files.write import write_file
from ruverbench_cli.labels.grid import Grid
from ruverbench_cli.labels.items import Sampling
from ruverbench_cli.labels.journal import Journal, journal_path
from ruverbench_cli.labels.merging import SheetMerge, merge_sheet
from ruverbench_cli.labels.reading import contradictions
from ruverbench_cli.labels.rows import LabelRow, read_rows
from ruverbench_cli.labels.sheet import LabelSheet, new_grid

_SETTLE_SECONDS = 0.3
"""A file that has changed more recently may be half written."""


class LabelStore:
    """The caller holds the sheet's lock, of which a spreadsheet knows nothing."""

    def __init__(
        self, path: Path, journal: Journal | None, sampling: Sampling, others: Sequence[LabelRow]
    ) -> None:
        """Reads the sheet, merges it with the journal, and gives it a row for every item.

        The sample is the sheet's own; a new sheet takes that of the `others`.
        """
        self.path = path
        self._stamp = _settled_stamp(path)
        rows, grid = _read(path) or ([], new_grid(path, sampling))
        self._require_unchanged()
        with journal.saving() if journal else nullcontext():
            merge = merge_sheet(rows, journal) if journal else _unmerged(rows)
            held = [*merge.rows, *merge.lost_rows]
            if held and not sampling.tasks_in(rows or held):
                file = path if rows else journal_path(path)
                raise UsageError(f"{file}: holds other tasks; choose another --out")
        self.remarks = [f"{path}: {remark}" for remark in merge.remarks]
        self.draw = sampling.draw_for(held or others)
        self.items = sampling.items(self.draw, held or others)
        self.sheet = LabelSheet(grid, rows, sampling)
        self.sheet.update(merge.rows)
        self.added = self.sheet.cover(self.items, self.draw)
        for row in merge.lost_rows:
            self.sheet.put(row)

    @property
    def is_outdated(self) -> bool:
        return _stamp(self.path) != self._stamp

    def save(self) -> None:
        if self.sheet.grid.is_changed:
            text = self.sheet.grid.text
            self._require_unchanged()
            write_file(self.path, text)
            self._stamp, self.sheet.grid.is_changed = _stamp(self.path), False

    def _require_unchanged(self) -> None:
        if self.is_outdated:
            raise StorageError(f"{self.path}: another program is writing it")


def _read(path: Path) -> tuple[list[LabelRow], Grid] | None:
    if not is_sheet(path):
        raise UsageError(f"{path}: the label sheet must be a .csv or .tsv file")
    if not (path.exists() and path.stat().st_size):
        return None
    problems: list[Problem] = []
    rows = read_rows(path, problems)
    raise_fatal(problems)
    return rows, Grid.read(path)


def _unmerged(rows: list[LabelRow]) -> SheetMerge:
    raise_fatal(list(contradictions(rows)))
    return SheetMerge(rows, [], [])


def _stamp(path: Path) -> tuple[int, int, int] | None:
    return stamp(path) if path.exists() else None


def _settled_stamp(path: Path) -> tuple[int, int, int] | None:
    found = _stamp(path)
    if found and 0 <= (age := time.time() - found[-1] / 1e9) < _SETTLE_SECONDS:
        time.sleep(_SETTLE_SECONDS - age)
    return found
