"""CSV and TSV as spreadsheets save them, and cells that a spreadsheet leaves alone."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count, islice, zip_longest
from pathlib import Path

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files import text as limits
from ruverbench_cli.core.files.json_records import Record
from ruverbench_cli.core.files.text import field_name, read_text, record_too_large

Meaning = Callable[[str], str | None]
"""The standard name of a column, or None for one that is not known."""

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
) -> tuple[int, str, list[str]]:
    """Of the first rows that have `required`, the one that names the most known columns.

    A title such as "Rubric" can name a column too.
    """
    closest = set(required)
    found = []
    for number, line in enumerate(islice(lines, _HEADER_SEARCH_LINES), 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            header = [field_name(cell) for cell in cells]
            known = {meant for name in header if (meant := meaning(name))}
            missing = set(required) - known
            closest = min(closest, missing, key=len)
            if not missing:
                found.append((len(known), number, delimiter, header))
    if not found:
        raise InputError(
            f"{path}:1: no header row has the columns {', '.join(required)} "
            f"(missing: {', '.join(sorted(closest))})"
        )
    _, number, delimiter, header = max(found, key=lambda candidate: candidate[0])
    if repeated := next((name for name in header if name and header.count(name) > 1), ""):
        raise InputError(f"{path}:{number}: the header has two {repeated!r} columns")
    return number, delimiter, header
