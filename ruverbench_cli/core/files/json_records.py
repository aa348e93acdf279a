"""JSON and JSONL files, and Python values that stand in for one."""

import io
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cache, partial
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

import orjson

from ruverbench_cli.core.errors import InputError, Problem
from ruverbench_cli.core.files import text as limits
from ruverbench_cli.core.files.text import (
    decode,
    opened,
    read_text,
    record_too_large,
    suffix_of,
    too_deep,
)

_KEPT_IN_MEMORY_BYTES = 8_000
_SURROGATE_ESCAPE = re.compile(
    r"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)
_STRING_OR_CONSTANT = re.compile(r'"(?:[^"\\]++|\\.)*+"?|NaN|-?Infinity')
_CONSTANTS = {"NaN": "null", "Infinity": '"Infinity"', "-Infinity": '"-Infinity"'}
_LISTS_ON_LINES = (
    "a second list starts here; a file holds one list, or one object on each line, "
    'such as {"messages": [...]}'
)


@dataclass(frozen=True, slots=True)
class Record:
    value: Any
    path: Path
    line: int | Callable[[], int]
    reread: Callable[[], Any] | None = None
    """Reads a large value from disk again, so that its holder need not keep it in memory."""

    @property
    def where(self) -> str:
        return self.locator()()

    @property
    def line_number(self) -> int:
        return self.line() if callable(self.line) else self.line

    def locator(self) -> Callable[[], str]:
        """Gives `file:line` later, without keeping the value alive."""
        path, line = self.path, self.line
        return lambda: f"{path}:{line() if callable(line) else line}"

    def holding(self, value: Any, reread: Callable[[], Any] | None = None) -> "Record":
        """Another value at the same place."""
        return Record(value, self.path, self.line, reread)

    def getter(self) -> Callable[[], Any]:
        value = self.value
        return self.reread or (lambda: value)


def loads(text: str) -> Any:
    """Parse JSON as programs write it.

    Half an emoji, which agents leave when they cut a string, becomes U+FFFD. Python's `NaN`, which
    is how a data frame saves a blank, becomes null, and its `Infinity` becomes text.
    """
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        if "NaN" in text or "Infinity" in text:
            text = _STRING_OR_CONSTANT.sub(lambda match: _CONSTANTS.get(match[0], match[0]), text)
        return orjson.loads(_SURROGATE_ESCAPE.sub(lambda match: match[1] or "\ufffd", text))


def read_json(path: Path) -> Any:
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path}: is empty")
    return parse(text, path, 1)


def read_json_records(path: Path, problems: list[Problem]) -> Iterator[Record]:
    """The content decides between JSON and JSONL. Bad JSONL lines are added to `problems`."""
    if is_json_lines(path):
        yield from _line_records(path, problems)
        return
    document = read_json(path)
    lines = cache(partial(_element_lines, path))
    if not isinstance(document, list):
        yield Record(document, path, 1)
        return
    for index, value in enumerate(document):
        yield Record(value, path, partial(lambda at: lines()[at], index))


def is_json_lines(path: Path) -> bool:
    with opened(path, limits.MAX_STREAMED_BYTES) as file:
        lines = iter(partial(file.readline, limits.MAX_RECORD_BYTES), b"")
        first = next((line for line in lines if line.strip(b"\xef\xbb\xbf \t\r\n")), b"")
    start = first.removeprefix(b"\xef\xbb\xbf").strip()
    if not start.startswith(b"{") or start == b"{":
        return False
    if suffix_of(path) in {".jsonl", ".ndjson"}:
        return True
    try:
        loads(start.decode(errors="replace"))
    except orjson.JSONDecodeError:
        return False
    return True


def _line_records(path: Path, problems: list[Problem]) -> Iterator[Record]:
    with opened(path, limits.MAX_STREAMED_BYTES) as file:
        offset = 0
        lines = iter(partial(file.readline, limits.MAX_RECORD_BYTES + 1), b"")
        for number, data in enumerate(lines, 1):
            start, offset = offset, offset + len(data)
            if len(data) > limits.MAX_RECORD_BYTES:
                raise record_too_large(f"{path}:{number}")
            text = decode(data, path, number).strip()
            if not text:
                continue
            try:
                value = parse(text, path, number)
            except InputError as error:
                problems.append(error.as_problem())
                continue
            if len(data) <= _KEPT_IN_MEMORY_BYTES:
                reread = None
            elif not isinstance(file, io.BufferedReader):
                # Seeking would unpack the file from its start for every record.
                reread = partial(_unpack, zlib.compress(text.encode(), 1))
            else:
                reread = partial(_reread, path, start, len(data), hash(data))
            yield Record(value, path, number, reread)


def _unpack(data: bytes) -> Any:
    return loads(zlib.decompress(data).decode())


def _reread(path: Path, offset: int, size: int, checksum: int) -> Any:
    with opened(path, limits.MAX_STREAMED_BYTES) as file:
        file.seek(offset)
        data = file.read(size)
    if hash(data) != checksum:
        raise limits.changed(path)
    return loads(decode(data, path).strip())


def parse(text: str, path: Path, first_line: int) -> Any:
    try:
        value = loads(text)
    except orjson.JSONDecodeError as error:
        where = f"{path}:{first_line + error.lineno - 1}"
        if "depth" in error.msg or "recursion" in error.msg:
            raise too_deep(where) from None
        if "after document" in error.msg and text[error.pos :].startswith("["):
            raise InputError(f"{where}: {_LISTS_ON_LINES}") from None
        raise InputError(f"{where}: is not valid JSON: {error.msg}, column {error.colno}") from None
    if isinstance(value, dict | list) and _is_deeper(value, limits.MAX_DEPTH):
        raise too_deep(f"{path}:{first_line}")
    return value


def plain_object(line: bytes) -> dict[str, Any] | None:
    """A quicker `parse` for the usual line of a log. None for any that needs more care."""
    try:
        value = orjson.loads(line)
    except orjson.JSONDecodeError:
        return None
    return value if type(value) is dict and not _is_deeper(value, limits.MAX_DEPTH) else None


def _is_deeper(value: Any, levels: int) -> bool:
    """This runs on every record of every log, so it makes no list and calls itself seldom."""
    if not levels:
        return True
    for item in value.values() if type(value) is dict else value:
        if (type(item) is dict or type(item) is list) and _is_deeper(item, levels - 1):
            return True
    return False


def _element_lines(path: Path) -> list[int]:
    """Where each element of a JSON array starts. Only a message needs it, so it is found late."""
    text = read_text(path)
    gap, decoder = re.compile(r"[\s,]*"), json.JSONDecoder()
    lines, line, counted, position = [], 1, 0, text.index("[") + 1
    while (match := gap.match(text, position)) and text[match.end()] != "]":
        line += text.count("\n", counted, match.end())
        counted = match.end()
        lines.append(line)
        _, position = decoder.raw_decode(text, counted)
    return lines


Held = Mapping[Path, list[Record]]
"""Records in memory, under the name that stands for their file in messages."""


def as_record(value: object, name: Path, number: int = 1) -> Record:
    """A copy, so that a later change to `value` cannot part a verdict from its text."""
    return Record(parse(as_json(value, name, number), name, number), name, number)


def as_json(value: object, name: Path, number: int = 1) -> str:
    try:
        return json.dumps(value, default=_plain)
    except RecursionError:
        raise too_deep(f"{name}:{number}") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}:{number}: cannot be read as JSON: {error}") from None


def as_records(values: object, name: Path) -> list[Record]:
    """From a list or a data frame. A mapping is one record, as in a JSON file."""
    rows = [values] if isinstance(values, Mapping) else _rows(values)
    if rows is None:
        raise InputError(f"{name}: must be a path or records, not {type(values).__name__}")
    return [as_record(row, name, number) for number, row in enumerate(rows, 1)]


def _plain(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, PurePath | date | Decimal | UUID):
        return str(value)
    if hasattr(value, "model_dump"):  # the SDKs' messages
        return value.model_dump(mode="json", exclude_none=True)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    if (rows := _rows(value)) is None:
        raise TypeError(f"it holds a {type(value).__name__}")
    return list(rows)


def _rows(values: Any) -> Iterable[object] | None:
    """Going through a data frame would give its columns. A set has no order to keep ids by."""
    if hasattr(values, "to_dicts"):  # polars
        return list(values.to_dicts())
    if hasattr(values, "itertuples"):  # pandas
        return list(values.to_dict("records"))
    is_list = isinstance(values, Iterable) and not isinstance(values, str | bytes | Set)
    return values if is_list else None
