"""The sheet of labels, in memory: a row for each item and person, among whatever else it holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ruverbench_cli.core.files.sheets import guard, guard_id
from ruverbench_cli.core.passages import head_and_tail
from ruverbench_cli.core.records import Criterion
from ruverbench_cli.judges.view import View
from ruverbench_cli.labels.grid import Cells, Grid
from ruverbench_cli.labels.items import ReviewItem, Sampling
from ruverbench_cli.labels.rows import LabelRow, Mark, Slot
from ruverbench_cli.labels.sample import Draw

_CELL_CHARS = 30_000
"""Under Excel's limit of 32,767, past which it spills a cell into the next rows."""
_COLUMNS = ("case_id", "criterion_id", "input", "output", "criterion", "label", "note")


def new_grid(path: Path, sampling: Sampling) -> Grid:
    system = ["system"] if any(dataset.system for dataset in sampling.datasets) else []
    return Grid("\t" if path.suffix.lower() == ".tsv" else ",", [*system, *_COLUMNS])


@dataclass
class _Line:
    row: LabelRow
    cells: Cells


class LabelSheet:
    def __init__(self, grid: Grid, rows: Sequence[LabelRow], sampling: Sampling) -> None:
        """`rows` were read from the same file as `grid`."""
        self.grid, self._sampling = grid, sampling
        self._lines = [_Line(row, grid.by_line[_line_number(row)]) for row in rows]
        self._by_item: dict[Slot | None, list[_Line]] = {}
        self._draw: Draw | None = None

    def update(self, rows: Sequence[LabelRow]) -> None:
        """A newer version of each row that was read, in the same order."""
        for line, row in zip(self._lines, rows, strict=True):
            self._write(line, row)

    def cover(self, items: Sequence[ReviewItem], draw: Draw | None) -> int:
        """Hold a row for every item, and return how many that has added."""
        self._draw, self._by_item = draw, {}
        for line in self._lines:
            self._lines_of(self._sampling.item_of(line.row)).append(line)
        lacking = [item for item in items if not self._lines_of(item)]
        for item in lacking:
            self._add(item.slot, item)
        for item in items if draw else ():
            for line in self._lines_of(item):
                self.grid.set(line.cells, "draw", str(draw))
        return len(lacking)

    def rows_about(self, item: ReviewItem) -> list[LabelRow]:
        return [line.row for line in self._lines_of(item)]

    def put(self, row: LabelRow) -> None:
        """Into every copy of its row; else into a row that is free, or a new one."""
        item = self._sampling.item_of(row)
        lines = self._lines_of(item)
        own = [line for line in lines if line.row.slot == row.slot]
        blank = [line for line in lines if item and line.row.mark.is_blank]
        reserved = [line for line in blank if line.row.annotator == row.annotator]
        free = [line for line in blank if not line.row.annotator]
        for line in own or reserved or free[:1] or [self._add(row.slot, item)]:
            self._write(line, row)
            if draw := row.draw if item is None else self._draw:
                self.grid.set(line.cells, "draw", str(draw))

    def _lines_of(self, item: ReviewItem | None) -> list[_Line]:
        return self._by_item.setdefault(item.slot if item else None, [])

    def _add(self, slot: Slot, item: ReviewItem | None) -> _Line:
        unwritten = LabelRow("", Slot("", "", "", "", ""), Mark(), None)
        line = _Line(unwritten, self.grid.add_row())
        for name, text in (_texts(item) if item else {}).items():
            self.grid.set(line.cells, name, guard(head_and_tail(text, _CELL_CHARS)))
        self._write(line, replace(unwritten, slot=slot))
        self._lines.append(line)
        self._lines_of(item).append(line)
        return line

    def _write(self, line: _Line, row: LabelRow) -> None:
        """Only the cells that differ, so that the others stay as they were typed."""
        before = _cells(line.row)
        for name, value in _cells(row).items():
            if value != before[name]:
                self.grid.set(line.cells, name, guard_id(value))
        line.row = row


def _line_number(row: LabelRow) -> int:
    return int(row.where.rpartition(":")[2])


def _cells(row: LabelRow) -> dict[str, str]:
    entered = {"label": row.mark.label_cell, "note": row.note, "journal_id": row.journal_id}
    return row.slot._asdict() | entered | {"ruled_by": row.mark.ruled_by}


def _texts(item: ReviewItem) -> dict[str, str]:
    texts = {}
    if item.criterion is item.case.criteria[0]:
        view = View(item.case)
        texts = {"input": view.plain("input"), "output": view.plain("output")}
    return texts | {"criterion": _described(item.criterion)}


def _described(criterion: Criterion) -> str:
    notes = {"Only when (else n/a)": criterion.when, "Guidance": criterion.guidance}
    return "\n".join([criterion.text, *(f"{name}: {text}" for name, text in notes.items() if text)])
