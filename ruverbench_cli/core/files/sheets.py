"""CSV, TSV and workbooks as spreadsheets save them, and cells that they leave alone."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count, islice, zip_longest
from pathlib import Path

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files import text as limits
from ruverbench_cli.core.files.json_records import Record
from ruverbench_cli.core.files.text import (
    field_name,
    read_text,
    record_too_large,
    require_library,
    suffix_of,
)

Meaning = Callable[[str], str | None]
"""The standard name of a column, or None for one that is not known."""
_Header = tuple[int, str, list[str]]
"""Its line, its delimiter or else its sheet in a workbook, and its names."""

_LONGEST_NAME = 200
_DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 30
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_CONVERTIBLE = re.compile(
    r"'*([\d.,($€£#]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W?\d)",
    re.IGNORECASE,
)
_SAFE_INTEGER = re.compile(r"0|[1-9][0-9]{0,8}")


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def guard_id(text: str) -> str:
    """Also guard ids such as `007` and `1-2`, which would come back as a number or a date."""
    converts = _CONVERTIBLE.match(text) and not _SAFE_INTEGER.fullmatch(text)
    return f"'{text}" if converts else guard(text)


def unguard_id(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and guard_id(cell[1:]) == cell else cell


def to_csv(rows: Iterable[Sequence[object]], delimiter: str = ",") -> str:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def is_workbook(path: Path) -> bool:
    return suffix_of(path) in {".xlsx", ".xlsm"}


def read_sheet(
    path: Path, required: Collection[str], aliases: Mapping[str, str]
) -> Iterator[Record]:
    """Each row as a dict without its blank cells, with the columns under their standard names.

    A record's line is its row's number in a spreadsheet.
    """
    known = {name: name for name in required} | dict(aliases)
    for row in read_table(path, required, known.get, by_row=True):
        names = [x if aliases.get(x) in row.value else aliases.get(x, x) for x in row.value]
        if repeated := next((name for name in names if names.count(name) > 1), ""):
            raise InputError(f"{path}: the header has two {repeated!r} columns")
        cells = zip(names, row.value.values(), strict=True)
        yield Record({name: cell for name, cell in cells if cell}, path, row.line)


def read_table(
    path: Path, required: Collection[str], meaning: Meaning, by_row: bool = False
) -> Iterator[Record]:
    """Each row as a dict of the header's columns, in which a blank cell is None."""
    if is_workbook(path):
        yield from _workbook_table(path, required, meaning)
        return
    text = read_text(path)
    csv.field_size_limit(limits.MAX_RECORD_BYTES)
    header_line, delimiter, header = find_header(io.StringIO(text), path, required, meaning)
    meanings = [meaning(name) or name for name in header]
    lines = islice(io.StringIO(text), header_line, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    header_row = count_rows(islice(io.StringIO(text), header_line - 1), delimiter) + 1
    for number in count(header_row + 1):
        line = header_line + reader.line_num + 1
        try:
            row = next(reader, None)
        except csv.Error as error:
            if "field limit" in str(error):
                raise record_too_large(f"{path}:{line}") from None
            raise InputError(f"{path}:{line}: a quote is misplaced or never closed") from None
        if row is None:
            return
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}:{line}: has more cells than the header; "
                f"put quotes around text that contains {delimiter!r}"
            )
        if any(cells) and not _repeats_header(cells, meanings, meaning):
            yield Record(named_cells(header, cells), path, number if by_row else line)


def _workbook_table(path: Path, required: Collection[str], meaning: Meaning) -> Iterator[Record]:
    require_library("openpyxl", f"the workbook {path}")
    from ruverbench_cli.core.files.workbooks import read_workbook

    sheets = read_workbook(path)
    tops = (
        (row.number, sheet, list(row.cells.values()))
        for sheet, rows in sheets.items()
        for row in rows[:_HEADER_SEARCH_LINES]
    )
    found = _headers_among(tops, path, required, meaning)
    if len(holders := dict.fromkeys(repr(sheet) for _, sheet, _ in found)) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(holders)} each have the columns {', '.join(required)}; "
            "join them, or save the one that you mean as a file of its own"
        )
    start, sheet, header = _best_header(found, path, meaning)
    rows = [row for row in sheets[sheet] if row.number >= start]
    names = dict(zip(rows[0].cells, header, strict=True))
    meanings = [meaning(name) or name for name in header]
    for number, cells, fault, has_picture in rows:
        if has_picture and number > start:
            fault = "a picture lies on this row; save it as a file, and name that under attachments"
        if fault:
            raise InputError(f"{path}:{number}: in the sheet {sheet!r}, {fault}")
        if not _repeats_header(list(cells.values()), meanings, meaning):
            named = {names.get(at, f"column_{at}"): cell for at, cell in cells.items()}
            yield Record(dict.fromkeys(header) | named, path, number)


def count_rows(lines: Iterable[str], delimiter: str) -> int:
    """As a spreadsheet does, in which a cell may have several lines."""
    return sum(1 for _ in csv.reader(lines, delimiter=delimiter))


def named_cells(header: Sequence[str], cells: Sequence[str]) -> dict[str, str | None]:
    named = enumerate(zip_longest(header, cells), 1)
    return {name or f"column_{at}": cell or None for at, (name, cell) in named if name or cell}


def _repeats_header(cells: Sequence[str], meanings: Sequence[str], meaning: Meaning) -> bool:
    names = (field_name(cell[:_LONGEST_NAME]) for cell in cells)
    pairs = zip_longest(names, meanings, fillvalue="")
    return all((meaning(name) or name) == wanted[:_LONGEST_NAME] for name, wanted in pairs)


def find_header(
    lines: Iterator[str], path: Path, required: Collection[str], meaning: Meaning
) -> _Header:
    rows = [
        (number, mark, next(csv.reader([line[:10_000]], delimiter=mark, skipinitialspace=True)))
        for number, line in enumerate(islice(lines, _HEADER_SEARCH_LINES), 1)
        for mark in _DELIMITERS
    ]
    return _best_header(_headers_among(rows, path, required, meaning), path, meaning)


def _headers_among(
    rows: Iterable[_Header], path: Path, required: Collection[str], meaning: Meaning
) -> list[_Header]:
    """The rows that have `required`."""
    closest = set(required)
    found = []
    for number, source, cells in rows:
        header = [field_name(cell) for cell in cells]
        missing = set(required) - set(map(meaning, header))
        closest = min(closest, missing, key=len)
        if not missing:
            found.append((number, source, header))
    if not found:
        raise InputError(
            f"{path}:1: no header row has the columns {', '.join(required)} "
            f"(missing: {', '.join(sorted(closest))})"
        )
    return found


def _best_header(found: Iterable[_Header], path: Path, meaning: Meaning) -> _Header:
    """The one that names the most known columns. A title such as "Rubric" can name one too."""
    number, source, header = max(found, key=lambda row: len(set(map(meaning, row[2])) - {None}))
    if repeated := next((name for name in header if name and header.count(name) > 1), ""):
        raise InputError(f"{path}:{number}: the header has two {repeated!r} columns")
    return number, source, header
