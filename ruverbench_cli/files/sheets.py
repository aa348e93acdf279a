"""CSV and TSV as spreadsheets save them, and cells that a spreadsheet leaves alone."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from ruverbench_cli.errors import InputError
from ruverbench_cli.files import text as limits
from ruverbench_cli.files.json_records import Record
from ruverbench_cli.files.text import field_name, read_text, record_too_large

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
    """Each row as a dict without its blank cells. The header is the first row with `required`."""
    text = read_text(path)
    csv.field_size_limit(limits.MAX_RECORD_BYTES)
    lines = io.StringIO(text)
    header_line, delimiter, header = _find_header(lines, path, required, aliases)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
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
        if any(cells) and _names(cells, aliases) != header:
            named = enumerate(zip(header, cells, strict=False), 1)
            yield Record({name or f"column_{at}": x for at, (name, x) in named if x}, path, line)


def _names(cells: Sequence[str], aliases: Mapping[str, str]) -> list[str]:
    names = [field_name(cell) for cell in cells]
    return [name if aliases.get(name) in names else aliases.get(name, name) for name in names]


def _find_header(
    lines: Iterator[str], path: Path, required: Collection[str], aliases: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    closest = set(required)
    for number, line in enumerate(islice(lines, _HEADER_SEARCH_LINES), 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            header = _names(cells, aliases)
            missing = set(required).difference(header)
            closest = min(closest, missing, key=len)
            if missing:
                continue
            if repeated := next((name for name in header if name and header.count(name) > 1), ""):
                raise InputError(f"{path}:{number}: the header has two {repeated!r} columns")
            return number, delimiter, header
    raise InputError(
        f"{path}:1: no header row has the columns {', '.join(required)} "
        f"(missing: {', '.join(sorted(closest))})"
    )
