"""Reading a log into polars, a block at a time so that memory does not grow with the text."""

from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import MISSING, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, get_args

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from ruverbench_cli.core.errors import FieldError, InputError, Problem
from ruverbench_cli.core.files import text as limits
from ruverbench_cli.core.files.json_records import Record, is_json_lines, parse
from ruverbench_cli.core.files.read import is_sheet, read_records
from ruverbench_cli.core.files.text import decode, excerpt, opened, record_too_large
from ruverbench_cli.core.files.write import is_torn
from ruverbench_cli.core.records import Citation, Status
from ruverbench_cli.inputs.fields import as_flag, as_text, fields_of, reporting, required
from ruverbench_cli.runs.foreign import MAY_SAY_FAILED, reference_rows, says_failed
from ruverbench_cli.runs.lines import FORMAT_VERSION, LINE_START, Line
from ruverbench_cli.runs.upgrade import upgraded

_BLOCK_BYTES = 30 * limits.MB
_BLOCKS_AHEAD = 2
_CACHE_BYTES = 2**18
_MAX_PROBLEMS = 1000
_DTYPES: dict[object, Any] = {
    int: pl.Int64,
    float: pl.Float64,
    float | None: pl.Float64,
    bool: pl.Boolean,
    bool | None: pl.Boolean,
}
SCHEMA = {field.name: _DTYPES.get(field.type, pl.String) for field in fields(Line)}
SCHEMA["citations"] = pl.List(
    pl.Struct({"turn": pl.Int64} | dict.fromkeys(("quote", "file", "place"), pl.String))
)
_ESSENTIAL = ("v", "case_id", "criterion_id", "met", "status")
# An absent status is worked out from `met`. Without `masked`, the judge was shown any secrets.
_DEFAULTS = {
    f.name: f.default
    for f in fields(Line)
    if f.default not in {MISSING, None} and f.name not in {"status", "masked"}
} | {"citations": pl.lit([], SCHEMA["citations"])}


@dataclass(frozen=True, slots=True)
class _Block:
    data: bytes
    line_ends: int
    frame: pl.DataFrame | None
    """None unless every line is plainly right; the careful reader then finds out what is not."""


def read_blocks(
    path: Path, columns: Collection[str], problems: list[Problem]
) -> Iterator[pl.DataFrame]:
    """The log's lines in order, with defaults filled in. Bad lines go to `problems`."""
    schema = {name: SCHEMA[name] for name in dict.fromkeys([*_ESSENTIAL, *columns])}
    number = 1
    with opened(path, limits.MAX_STREAMED_BYTES) as file:
        for block in _read_ahead(iter(partial(_whole_lines, file), b""), path, schema):
            frame = block.frame
            if frame is None:
                frame = rows_to_frame(_parse_carefully(block.data, path, number, problems), schema)
            yield upgraded(_with_defaults(frame))
            if len(problems) >= _MAX_PROBLEMS:
                return
            number += block.line_ends


def read_any_format(
    path: Path, columns: list[str], problems: list[Problem]
) -> Iterator[pl.DataFrame]:
    """A log, a sheet of verdicts, or the files of the paper's own scripts."""
    if not is_sheet(path) and is_json_lines(path) and not _is_one_line_document(path):
        yield from read_blocks(path, columns, problems)
        return
    records = list(read_records(path, problems, ("case_id", "criterion_id", "met"), {}))
    rows = reference_rows([record.value for record in records], path)
    if rows is None:
        rows = []
        for record in records:
            with reporting(record, problems):
                rows.append(_checked_row(record.value, met_is_optional=is_sheet(path)))
    yield _with_defaults(rows_to_frame(rows, {name: SCHEMA[name] for name in columns}))


def _is_one_line_document(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4096)
    return b'"case_id"' not in start and (b'"instance_id"' in start or b'"result"' in start)


def compact_schema(columns: Collection[str], labels: Collection[str]) -> pl.Schema:
    return pl.Schema(
        {name: pl.Categorical() if name in labels else SCHEMA[name] for name in columns}
    )


def _with_defaults(frame: pl.DataFrame) -> pl.DataFrame:
    status = pl.when(pl.col("met").is_null()).then(pl.lit("error")).otherwise(pl.lit("ok"))
    gaps = [name for name in frame.columns if frame[name].has_nulls()]
    return frame.with_columns(
        *(pl.col(name).fill_null(_DEFAULTS[name]) for name in gaps if name in _DEFAULTS),
        pl.col("status").fill_null(status),
    )


def rows_to_frame(rows: list[dict[str, Any]], schema: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame({name: [row.get(name) for row in rows] for name in schema}, schema=schema)


def _read_ahead(blocks: Iterator[bytes], path: Path, schema: dict[str, Any]) -> Iterator[_Block]:
    """Threads parse the next blocks while the caller works on this one."""
    ahead: deque[Future[_Block]] = deque()
    with ThreadPoolExecutor(_BLOCKS_AHEAD) as pool:
        for data in blocks:
            ahead.append(pool.submit(_read_block, data, path, schema))
            if len(ahead) > _BLOCKS_AHEAD:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _whole_lines(file: BinaryIO) -> bytes:
    """Finding the end first saves copying the block to add the rest of its last line."""
    start = file.tell()
    file.seek(start + _BLOCK_BYTES)
    rest = len(file.readline(limits.MAX_RECORD_BYTES + 1))
    file.seek(start)
    return file.read(_BLOCK_BYTES + rest)


def _read_block(data: bytes, path: Path, schema: dict[str, Any]) -> _Block:
    ends, brackets = _line_ends_and_brackets(data)
    bounds = np.concatenate([[0], ends + 1, [len(data)]])
    # Polars has no limit on nesting, so lines with enough of `[` and `{` are checked first.
    suspects = np.flatnonzero(np.diff(np.searchsorted(brackets, bounds)) > limits.MAX_DEPTH)
    is_within_limits = np.diff(bounds).max() <= limits.MAX_RECORD_BYTES and all(
        _can_parse(data[bounds[at] : bounds[at + 1]], path) for at in suspects
    )
    is_ours = all(
        data.startswith(LINE_START, start) for start in bounds[:-1].tolist() if start < len(data)
    )
    is_plain = is_within_limits and (is_ours or not MAY_SAY_FAILED.search(data))
    return _Block(data, len(ends), _parse_quickly(data, schema) if is_plain else None)


def _line_ends_and_brackets(data: bytes) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Found a piece at a time, which keeps the masks in the processor's cache."""
    codes, found = np.frombuffer(data, np.uint8), []
    for start in range(0, len(codes), _CACHE_BYTES):
        piece = codes[start : start + _CACHE_BYTES]
        found.append(start + np.flatnonzero((piece == ord("\n")) | (piece | 0x20 == ord("{"))))
    marks = np.concatenate(found)
    is_end = codes[marks] == ord("\n")
    return marks[is_end], marks[~is_end]


def _can_parse(line: bytes, path: Path) -> bool:
    try:
        parse(decode(line, path), path, 1)
    except InputError:
        return False
    return True


def _parse_quickly(block: bytes, schema: dict[str, Any]) -> pl.DataFrame | None:
    try:
        frame = pl.read_ndjson(block, schema=schema).rechunk()
    except pl.exceptions.PolarsError:
        return None
    met, status = pl.col("met"), pl.col("status")
    is_right = (
        (pl.col("v").fill_null(FORMAT_VERSION) == FORMAT_VERSION)
        & (pl.col("case_id") != "")
        & (pl.col("criterion_id") != "")
        # A null `met` with no status may be a misspelt field.
        & pl.when(status.is_null())
        .then(met.is_not_null())
        .otherwise((met.is_not_null() == (status == "ok")) & status.is_in(get_args(Status)))
    )
    return frame if frame.select(is_right.fill_null(False).all()).item() else None


def _parse_carefully(
    block: bytes, path: Path, first_line: int, problems: list[Problem]
) -> list[dict[str, Any]]:
    rows, lines = [], block.split(b"\n")
    for number, line in enumerate(lines, first_line):
        if len(line) >= limits.MAX_RECORD_BYTES:
            raise record_too_large(f"{path}:{number}")
        if number == first_line + len(lines) - 1 and is_torn(line, LINE_START):
            where = f"{path}:{number}"
            problems.append(Problem(where, "skipped a last line that is incomplete", False))
            break
        if not (text := decode(line, path, number).strip()):
            continue
        try:
            record = Record(parse(text, path, number), path, number)
        except InputError as error:
            problems.append(error.as_problem())
            continue
        with reporting(record, problems):
            rows.append(_checked_row(record.value))
    return rows


def _checked_row(value: object, met_is_optional: bool = False) -> dict[str, Any]:
    """One line from any tool, in the log's own types."""
    row = fields_of(value, {})
    if row.get("v", FORMAT_VERSION) not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise FieldError(f"has format version {excerpt(row['v'])}; upgrade ruverbench to read it")
    for name in ("case_id", "criterion_id"):
        required(row, name)
    has_met = isinstance(value, dict) and ("met" in row or "met" in value)
    if not has_met and not met_is_optional:
        raise FieldError("'met' is missing")
    has_failed = not row.get("prompt_hash") and says_failed(row)
    row = {name: _typed(name, row[name]) for name in row.keys() & SCHEMA.keys()}
    if has_failed and row.get("status") not in set(get_args(Status)) - {"ok"}:
        row["status"] = "error"
    elif row.get("status") not in get_args(Status):
        # Another tool's `status` means something of its own.
        row["status"] = "ok"
    if row["status"] != "ok":
        row["met"] = None
    elif row.get("met") is None:
        row["status"] = "error"
    return row


def _typed(name: str, value: Any) -> Any:
    dtype = SCHEMA[name]
    if name == "citations":
        # Another tool's field of this name may be anything.
        listed = value if isinstance(value, list) else []
        return list(filter(None, map(_citation, listed)))
    if dtype == pl.Boolean:
        return as_flag(value, name)
    if dtype == pl.String:
        is_id = name in {"case_id", "criterion_id"}
        if is_id or isinstance(value, str):
            return as_text(value, name) if is_id else value
        return orjson.dumps(value).decode()
    try:
        number = float(as_text(value, name))
        if not 0 <= number < 2**53 or (dtype == pl.Int64 and not number.is_integer()):
            raise ValueError(name)
    except ValueError:
        raise FieldError(f"{name!r} is {excerpt(value)}, which is not a usable number") from None
    return int(number) if dtype == pl.Int64 else number


def _citation(value: object) -> Citation | None:
    match value:
        case {"turn": int(turn), "quote": str(quote), "file": str(file), "place": str(place)}:
            found = Citation(turn=turn, quote=quote, file=file, place=place)
            return found if 0 <= turn < 2**31 else None
        case {"turn": int(turn), "quote": str(quote)} if 0 < turn < 2**31:
            return Citation(turn=turn, quote=quote)
    return None
