"""A sheet as its owner laid it out: the title, the separator, and columns by their own names."""

import csv
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ruverbench_cli.core.files.sheets import find_header, to_csv
from ruverbench_cli.core.files.text import field_name, read_text
from ruverbench_cli.labels.rows import ALIASES, COLUMNS

Cells = list[str]


@dataclass
class Grid:
    delimiter: str
    header: Cells
    title: str = ""
    rows: list[Cells] = field(default_factory=list)
    by_line: dict[int, Cells] = field(default_factory=dict)
    """The rows that were read, by the line that each began on."""
    is_changed: bool = False

    @classmethod
    def read(cls, path: Path) -> Self:
        lines = io.StringIO(read_text(path)).readlines()
        known = {name: name for name in COLUMNS} | ALIASES
        start, delimiter, _ = find_header(iter(lines), path, COLUMNS, known.get)
        reader = csv.reader(lines[start - 1 :], delimiter=delimiter, skipinitialspace=True)
        grid = cls(delimiter, next(reader), "".join(lines[: start - 1]))
        line = start + reader.line_num
        for cells in reader:
            grid.by_line[line] = cells
            line = start + reader.line_num
        grid.rows = list(grid.by_line.values())
        return grid

    def add_row(self) -> Cells:
        self.rows.append([])
        return self.rows[-1]

    def set(self, cells: Cells, name: str, value: str) -> None:
        """A column is added when it first has something to hold."""
        column = self._column(name)
        if column is None:
            if not value:
                return
            column = len(self.header)
            self.header.append(name)
        cells += [""] * (column + 1 - len(cells))
        self.is_changed = self.is_changed or cells[column].strip() != value
        cells[column] = value

    def _column(self, name: str) -> int | None:
        names = list(map(field_name, self.header))
        if name not in names:
            names = [ALIASES.get(each, each) for each in names]
        return names.index(name) if name in names else None

    @property
    def text(self) -> str:
        width = len(self.header)
        rows = (cells + [""] * (width - len(cells)) for cells in self.rows)
        # Without the byte-order mark, Excel reads UTF-8 as a legacy code page.
        return "\ufeff" + self.title + to_csv([self.header, *rows], self.delimiter)
