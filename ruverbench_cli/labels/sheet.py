"""The sheet that people fill in: a row for each item and person, among whatever else it holds.

It is kept in step with its journal, while other programs may save it too.
"""

import base64
import csv
import io
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from ruverbench_cli.core.attachments.content import Picture, UnreadableError
from ruverbench_cli.core.errors import Problem, StorageError, UsageError, raise_fatal
from ruverbench_cli.core.files.read import is_sheet
from ruverbench_cli.core.files.sheets import (
    count_rows,
    find_header,
    guard,
    guard_id,
    is_workbook,
    to_csv,
)
from ruverbench_cli.core.files.text import field_name, read_text, stamp
from ruverbench_cli.core.files.write import keep_private, write_file
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.masking.masker import masked
from ruverbench_cli.core.passages import head_and_tail
from ruverbench_cli.core.records import Case, Criterion
from ruverbench_cli.judges.view import Policy, Section, View
from ruverbench_cli.labels.journal import Journal, journal_path
from ruverbench_cli.labels.merging import SheetMerge, merge_sheet
from ruverbench_cli.labels.rows import (
    ALIASES,
    COLUMNS,
    LabelMark,
    LabelRow,
    LabelSlot,
    contradictions,
    read_rows,
)
from ruverbench_cli.labels.sample import ReviewItem, Sampling

Cells = list[str]
_COLUMNS = ("case_id", "criterion_id", "input", "output", "criterion", "label", "note")
_SETTLE_SECONDS = 0.3
"""A file that has changed more recently may be half written."""
SHOWN: tuple[Section, ...] = ("input", "output")
_CELL_CHARS = 30_000
"""Under Excel's limit of 32,767, past which it spills a cell into the next rows."""
_POINTER = re.compile(r"\[Too long for a cell\. Read all of it in (.+)\]")
_PICTURE = re.compile(r"^\[To see .+, open .+/([\w-]{1,30}\.(?:png|jpeg))\]\r?$", re.MULTILINE)
_CUT = re.compile(r"^\[\.\.\. shortened from [\d,]+ characters \.\.\.\]\r?$", re.MULTILINE)


@dataclass
class _SheetRow:
    row: LabelRow
    cells: Cells


class LabelSheet:
    """The caller holds the sheet's lock, of which a spreadsheet knows nothing."""

    def __init__(
        self,
        path: Path,
        journal: Journal | None,
        sampling: Sampling,
        others: Sequence[LabelRow],
        policy: Policy,
    ) -> None:
        """Reads the sheet, merges it with the journal, and gives it a row for every item.

        The sample is the sheet's own; a new sheet takes that of the `others`.
        """
        self._path, self._sampling = path, sampling
        self._texts = SheetTexts(path, policy)
        self._stamp = _settled_stamp(path)
        rows, self._grid = _read(path, sampling)
        self._require_unchanged()
        merge = self._merge(rows, journal)
        self.remarks = [f"{path}: {remark}" for remark in merge.remarks]
        held = sampling.own([*merge.rows, *merge.lost_rows]) or others
        self.draw = sampling.draw_for(held)
        self.items = sampling.items(self.draw, held)
        self._by_item: dict[LabelSlot | None, list[_SheetRow]] = {}
        for typed, merged in zip(rows, merge.rows, strict=True):
            line = _SheetRow(typed, self._grid.row(typed.number))
            self._write(line, merged)
            self._lines_of(item := sampling.item_of(merged)).append(line)
            if item and any(self._texts.is_outdated(self._grid.get(line.cells, n)) for n in SHOWN):
                self._show(line, self._texts.of_case(item.case))
        self.added = self._cover_items()
        for row in merge.lost_rows:
            self.put(row)

    @property
    def is_outdated(self) -> bool:
        return _stamp(self._path) != self._stamp

    def save(self) -> None:
        if self._grid.is_changed:
            text = self._grid.text
            self._require_unchanged()
            write_file(self._path, text)
            self._stamp, self._grid.is_changed = _stamp(self._path), False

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
            if draw := row.draw if item is None else self.draw:
                self._grid.set(line.cells, "draw", str(draw))

    def _require_unchanged(self) -> None:
        if self.is_outdated:
            raise StorageError(f"{self._path}: another program is writing it")

    def _merge(self, rows: list[LabelRow], journal: Journal | None) -> SheetMerge:
        """The journal takes nothing from a sheet with other tasks under these systems' names."""
        if journal is None:
            raise_fatal(list(contradictions(rows)))
        with journal.saving() if journal else nullcontext():
            merge = merge_sheet(rows, journal) if journal else SheetMerge(rows, [], [])
            held = self._sampling.own(rows or merge.lost_rows)
            if held and not self._sampling.tasks_in(held):
                file = self._path if rows else journal_path(self._path)
                raise UsageError(f"{file}: holds other tasks; choose another --out")
        return merge

    def _cover_items(self) -> int:
        """Hold a row for every item, and return how many that has added."""
        lacking = [item for item in self.items if not self._lines_of(item)]
        for item in lacking:
            self._add(item.slot, item)
        for item in self.items if self.draw else ():
            for line in self._lines_of(item):
                self._grid.set(line.cells, "draw", str(self.draw))
        return len(lacking)

    def _lines_of(self, item: ReviewItem | None) -> list[_SheetRow]:
        return self._by_item.setdefault(item.slot if item else None, [])

    def _add(self, slot: LabelSlot, item: ReviewItem | None) -> _SheetRow:
        unwritten = LabelRow("", LabelSlot("", "", "", "", ""), LabelMark(), None)
        line = _SheetRow(unwritten, self._grid.add_row())
        self._show(line, self._texts.of_item(item) if item else {})
        self._write(line, replace(unwritten, slot=slot))
        self._lines_of(item).append(line)
        return line

    def _show(self, line: _SheetRow, texts: Mapping[str, str]) -> None:
        for name, text in texts.items():
            self._grid.set(line.cells, name, guard(text))

    def _write(self, line: _SheetRow, row: LabelRow) -> None:
        """Only the cells that differ, so that the others stay as they were typed."""
        before = _cells(line.row)
        for name, value in _cells(row).items():
            if value != before[name]:
                self._grid.set(line.cells, name, guard_id(value))
        line.row = row


@dataclass
class _Grid:
    """A sheet as its owner laid it out: the title, the separator, and the columns' own names."""

    delimiter: str
    header: Cells
    title: str = ""
    rows: list[Cells] = field(default_factory=list)
    first_number: int = 2
    """Of the first of `rows`, in a spreadsheet."""
    is_changed: bool = False

    @classmethod
    def read(cls, path: Path) -> Self:
        lines = io.StringIO(read_text(path)).readlines()
        known = {name: name for name in COLUMNS} | ALIASES
        start, delimiter, _ = find_header(iter(lines), path, COLUMNS, known.get)
        reader = csv.reader(lines[start - 1 :], delimiter=delimiter, skipinitialspace=True)
        title = lines[: start - 1]
        first = count_rows(title, delimiter) + 2
        return cls(delimiter, next(reader), "".join(title), list(reader), first)

    def row(self, number: int) -> Cells:
        return self.rows[number - self.first_number]

    def add_row(self) -> Cells:
        self.rows.append([])
        return self.rows[-1]

    def get(self, cells: Cells, name: str) -> str:
        column = self._column(name)
        return cells[column] if column is not None and column < len(cells) else ""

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


def _read(path: Path, sampling: Sampling) -> tuple[list[LabelRow], _Grid]:
    if is_workbook(path):
        raise UsageError(
            f"{path}: `review` writes CSV, and never changes a workbook; to go on labelling, save "
            "it as CSV (UTF-8) and name that. `score --labels` reads it as it is"
        )
    if not is_sheet(path):
        raise UsageError(f"{path}: the label sheet must be a .csv or .tsv file")
    if not (path.exists() and path.stat().st_size):
        system = ["system"] if any(dataset.system for dataset in sampling.datasets) else []
        return [], _Grid("\t" if path.suffix.lower() == ".tsv" else ",", [*system, *_COLUMNS])
    problems: list[Problem] = []
    rows = read_rows(path, problems)
    raise_fatal(problems)
    return rows, _Grid.read(path)


def _cells(row: LabelRow) -> dict[str, str]:
    entered = {"label": row.mark.label_cell, "note": row.note, "journal_id": row.journal_id}
    return row.slot._asdict() | entered | {"ruled_by": row.mark.ruled_by}


def _stamp(path: Path) -> tuple[int, int, int] | None:
    return stamp(path) if path.exists() else None


def _settled_stamp(path: Path) -> tuple[int, int, int] | None:
    found = _stamp(path)
    if found and 0 <= (age := time.time() - found[-1] / 1e9) < _SETTLE_SECONDS:
        time.sleep(_SETTLE_SECONDS - age)
    return found


class SheetTexts:
    """What a sheet shows of an item. Pictures and overlong texts are in files beside it."""

    def __init__(self, sheet: Path, policy: Policy) -> None:
        self._folder, self._policy = sheet.with_name(f"{sheet.name}.texts"), policy
        self._sheet = sheet

    def of_item(self, item: ReviewItem) -> dict[str, str]:
        """By column. A case's text stands on its first row only."""
        first = next((each for each in item.case.criteria if not each.check), None)
        texts = self.of_case(item.case) if item.criterion is first else {}
        return texts | {"criterion": head_and_tail(_described(item.criterion), _CELL_CHARS)}

    def of_case(self, case: Case) -> dict[str, str]:
        view = View(case, self._policy)
        stem = f"{case.id[-60:]}-{digest(case.id, case.label_hash)[:8]}"
        cells: dict[str, str] = {}
        for name in SHOWN:
            lines = [*self._picture_lines(view, name), view.plain(name, name == "output")]
            cells[name] = self._cell("\n".join(lines), f"{stem}-{name}")
        return cells

    def is_outdated(self, cell: str) -> bool:
        """Whether it shows a secret, or hides text or a picture that is in no file."""
        if pointer := _POINTER.match(cell):
            is_cut = not (self._folder / Path(pointer[1]).name).exists()
        else:
            is_cut = bool(_CUT.search(cell))
        is_lost = not all((self._folder / name).exists() for name in _PICTURE.findall(cell))
        return is_cut or is_lost or (self._policy.mask and masked(cell) != cell)

    def _picture_lines(self, view: View, section: Section) -> Iterator[str]:
        """Where each picture is, and what cannot be shown."""
        content = view.work.output if section == "output" else view.work.input
        turns = enumerate(content if isinstance(content, tuple) else (), 1)
        named = [(f"turn {n}'s {each.name}", each) for n, t in turns for each in t.attachments]
        for name, file in named + [(each.name, each) for each in view.work.files_of(section)]:
            document = view.documents[file]
            if document.failure:
                yield f"[Not shown: {name} {document.failure}]"
            for page in document.pages:
                place = ", ".join(filter(None, [name, page.place]))
                if page.unshown:
                    yield f"[Not shown: {place} {page.unshown}]"
                for picture in page.pictures:
                    try:
                        yield f"[To see {place}, open {self._picture_file(picture)}]"
                    except UnreadableError as error:
                        yield f"[Not shown: {place} {error}]"

    def _picture_file(self, picture: Picture) -> str:
        """As the judge saw it. It is named by its content, and so is written once."""
        for name in (f"{picture.id}.png", f"{picture.id}.jpeg"):
            if (self._folder / name).exists():
                return f"{self._folder.name}/{name}"
        kind, data = picture.encode(max(picture.width, picture.height))
        return self._write(f"{picture.id}.{kind.removeprefix('image/')}", base64.b64decode(data))

    def _cell(self, text: str, name: str) -> str:
        if len(text) <= _CELL_CHARS:
            return text
        path = self._write(f"{re.sub(r'[^A-Za-z0-9-]+', '_', name)}.txt", text)
        pointer = f"[Too long for a cell. Read all of it in {path}]\n"
        return pointer + head_and_tail(text, _CELL_CHARS - len(pointer))

    def _write(self, name: str, content: str | bytes) -> str:
        """Gives its path from the sheet."""
        # If this fails, so does the writing, which says why.
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
        keep_private(self._folder, self._sheet)
        write_file(self._folder / name, content, self._sheet)
        return f"{self._folder.name}/{name}"


def _described(criterion: Criterion) -> str:
    title = "Yes if kept, as a rule under" if criterion.is_rule else "Under"
    notes = {title: criterion.place}
    notes |= {"Only when (else n/a)": criterion.when, "Guidance": criterion.guidance}
    return "\n".join([criterion.text, *(f"{name}: {text}" for name, text in notes.items() if text)])
