"""A workbook's cells, as the text that a CSV of it would hold. The library is slow to import.

This drives the parser of openpyxl's read-only mode itself. The rows of that mode end at a false
dimension, are padded out to a far cell, and show a formula without a result as a blank.
"""

import re
import warnings
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from xml.etree.ElementTree import fromstring, iterparse

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, INLINE_STRING, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files import text as limits
from ruverbench_cli.core.files.office_text import text_of

_NO_RESULT = "a formula with no stored result; recalculate it in a spreadsheet, and save"


class SheetRow(NamedTuple):
    number: int
    cells: dict[int, str]
    """By column, from 1, without the blank ones."""
    fault: str
    """Why a cell has no value. That matters only if the row is in the table."""
    has_picture: bool = False


def read_workbook(path: Path) -> dict[str, list[SheetRow]]:
    """Each sheet's rows, hidden or not, without the empty ones."""
    with limits.opened(path, limits.MAX_DOCUMENT_BYTES) as file:
        if file.read(4) == b"\xd0\xcf\x11\xe0":
            raise InputError(f"{path}: is encrypted, or an old .xls; save as .xlsx, no password")
        try:
            with warnings.catch_warnings(action="ignore"):
                return dict(_sheets(ExcelReader(file, read_only=True, keep_links=False), path))
        except InputError:
            raise
        except Exception:  # A library that meets a damaged file can raise anything.
            raise InputError(f"{path}: is damaged, or is not an .xlsx workbook") from None


def _sheets(reader: Any, path: Path) -> Iterator[tuple[str, list[SheetRow]]]:
    # A picture counts for next to nothing, since it is no larger unpacked.
    size = sum(
        part.file_size - (0 if part.filename.endswith(".xml") else part.compress_size)
        for part in reader.archive.infolist()
    )
    _check_size(path, size, limits.MAX_WORKBOOK_BYTES)
    strings, size = prepare(reader), 0
    for sheet, part in reader.parser.find_sheets():
        rows, pictured = [], set(_rows_with_pictures(reader.archive, part.target))
        for row in _ValueParser(reader, part.target, strings).rows():
            # One stored text can fill any number of cells.
            size += sum(map(len, row.cells.values()))
            _check_size(path, size, limits.MAX_DOCUMENT_BYTES)
            rows.append(row._replace(has_picture=row.number in pictured))
        yield sheet.name, sorted(rows, key=lambda row: row.number)


def _rows_with_pictures(archive: Any, sheet: str) -> Iterator[int]:
    listing = get_rels_path(sheet)  # type: ignore[no-untyped-call]
    if listing in archive.namelist():
        for link in get_dependents(archive, listing):
            anchors = (
                fromstring(archive.read(link.target)) if link.Type.endswith("/drawing") else ()
            )
            for anchor in anchors:
                if anchor.find("{*}pic") is not None and (row := anchor.findtext("{*}from/{*}row")):
                    yield int(row) + 1


def _check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise limits.unpacked_too_large(path, limit)


def prepare(reader: Any) -> list[str]:
    """Reads all but the sheets, and gives the shared strings, each for `cell_text`.

    Not `load_workbook`, which passes over a missing sheet and fails on some charts.
    """
    with warnings.catch_warnings(action="ignore"):
        reader.read_manifest()
        reader.read_workbook()
        apply_stylesheet(reader.archive, reader.wb)
    strings = []
    if part := reader.package.find(SHARED_STRINGS):
        for _, node in iterparse(reader.archive.open(part.PartName[1:])):
            if node.tag.endswith("}si"):
                strings.append(text_of(node))
                node.clear()
    return strings


class RichTextParser(WorkSheetParser):
    """The library's own would make 106 of 10 with a raised 6."""

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        if (inline := element.find(INLINE_STRING)) is not None:
            cell["value"] = text_of(inline)
        return cell


class _ValueParser(RichTextParser):
    def __init__(self, reader: Any, part: str, strings: list[str]) -> None:
        book, source = reader.wb, reader.archive.open(part)
        dates, spans = book._date_formats, book._timedelta_formats  # noqa: SLF001
        super().__init__(source, strings, True, book.epoch, dates, spans)
        self._sheet: Any = SimpleNamespace(parent=book)  # where a cell looks up its format
        # A program that cannot calculate stores 0, and asks the spreadsheet to.
        settings = reader.archive.read(reader.parser.workbook_part_name)
        self._is_uncalculated = bool(re.search(b'fullCalcOnLoad="(1|true)"', settings))

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        if element.find(FORMULA_TAG) is not None:
            stored = element.findtext(VALUE_TAG)
            is_blank = stored is None or not (stored or element.get("t") == "str")
            if is_blank or (stored == "0" and self._is_uncalculated):
                cell |= {"data_type": "e", "value": _NO_RESULT}
        return cell

    def rows(self) -> Iterator[SheetRow]:
        for number, found in self.parse():
            cells = [ReadOnlyCell(self._sheet, **c) for c in found if c["value"] is not None]
            faults = (f"{c.coordinate} holds {c.value}" for c in cells if c.data_type == "e")
            if texts := {cell.column: text for cell in cells if (text := _text(cell))}:
                yield SheetRow(number, texts, next(faults, ""))


def cell_text(stored: str, is_struck: bool | None) -> str:
    # An emoji may be escaped as two halves.
    text = unescape(stored).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    text = re.sub(r"\r\n?", "\n", text)
    return f"[struck out: {text}]" if is_struck and text.strip() else text


def _text(cell: Any) -> str:
    """A number keeps every digit that its format would round away."""
    value = cell.value
    if isinstance(value, str):
        return cell_text(value, cell.font.strike).strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
        if "%" in re.sub(r'"[^"]*"|[\\_].', "", style := cell.number_format):
            return f"{number.scaleb(2):f}%"
        return f"{number:f}".zfill(0 if style.strip("0") else len(style))
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value).removesuffix(" 00:00:00")
