"""Opening and decoding a user's file, the limits on its size, and which other files it may name."""

import gzip
import os
import re
import sys
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

from ruverbench_cli.core.errors import InputError, UsageError
from ruverbench_cli.core.masking.masker import masked

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MB = 1_000_000
MAX_STREAMED_BYTES = 8_000 * MB
MAX_DOCUMENT_BYTES = 512 * MB
MAX_WORKBOOK_BYTES = 100 * MB
MAX_YAML_BYTES = 32 * MB
MAX_RECORD_BYTES = 64 * MB
MAX_DEPTH = 100
PACKED_SUFFIXES = (".gz", ".zst")
_UNPACKERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"(\xb5/\xfd": zstd.open}
PACKED_STARTS = tuple(_UNPACKERS)
_BEST_RATIOS: dict[object, int] = {gzip.open: 1032, zstd.open: 32_768}


@contextmanager
def opened(path: Path, limit: int) -> Iterator[BinaryIO]:
    """A packed file is unpacked as it is read, and `limit` holds for its unpacked size."""
    if re.search("[\\0\\ud800-\\udfff]", str(path)):
        raise InputError(f"{str(path)!a}: its name is not UTF-8 text; rename it")
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: is a folder or a pipe, not a file")
        size = path.stat().st_size
        if size > limit:
            raise InputError(
                f"{path}: is {size / MB:,.0f} MB, over the limit of {limit / MB:,.0f} MB "
                "for this kind of file; split it (JSONL has the highest limit)"
            )
        with path.open("rb") as file:
            start = file.peek(4)
            unpack = next((_UNPACKERS[s] for s in PACKED_STARTS if start.startswith(s)), None)
            if unpack is None:
                yield file
                return
            may_pass = size * _BEST_RATIOS[unpack] > limit
            if may_pass and _unpacks_past(unpack, path, stamp(path), limit):
                raise unpacked_too_large(path, limit)
            with unpack(file) as unpacked:
                yield unpacked
    except (gzip.BadGzipFile, EOFError, zlib.error, zstd.ZstdError):
        raise InputError(f"{path}: is a damaged or incomplete gzip or zstd file") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


@lru_cache(maxsize=16)
def _unpacks_past(unpack: Callable[..., Any], path: Path, _stamp: object, limit: int) -> bool:
    with unpack(path) as file:
        return bool(file.seek(limit + 1) > limit)


def stamp(path: Path) -> tuple[int, int, int]:
    """Changes when the file is written or replaced."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return status.st_ino, status.st_size, status.st_mtime_ns


def unpacked_name(path: Path) -> Path:
    """`t.jsonl` for `t.jsonl.gz`."""
    return path.with_suffix("") if path.suffix.lower() in PACKED_SUFFIXES else path


def suffix_of(path: Path) -> str:
    """The extension that tells a file's format: in lower case, and without `.gz` or `.zst`."""
    return unpacked_name(path).suffix.lower()


def decode(data: bytes, path: Path, first_line: int = 1) -> str:
    try:
        return data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise InputError(f"{path}:{line}: is not UTF-8 text; save the file as UTF-8") from None


def read_text(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> str:
    """A whole file with `\\n` line ends, so that saving it on Windows changes no digest."""
    with opened(path, limit) as file:
        return re.sub(r"\r\n?", "\n", decode(file.read(), path))


def first_line(path: Path) -> bytes:
    """The start of a file, to tell what kind it is; empty if there is no such file."""
    if not path.is_file():
        return b""
    with opened(path, sys.maxsize) as file:
        return file.readline(4096)


def starts_with(path: Path, start: re.Pattern[bytes], within: int) -> bool:
    """False for a file that cannot be opened: reading it will say what is wrong."""
    try:
        with opened(path, sys.maxsize) as file:
            return bool(start.match(file.read(within)))
    except InputError:
        return False


def changed(path: Path) -> InputError:
    return InputError(f"{path}: changed while it was in use; run the command again")


def unpacked_too_large(path: Path, limit: int) -> InputError:
    return InputError(
        f"{path}: unpacked, it is over the limit of {limit / MB:,.0f} MB "
        "for this kind of file; split it (JSONL has the highest limit)"
    )


def record_too_large(where: str) -> InputError:
    return InputError(f"{where}: the record is over the limit of {MAX_RECORD_BYTES // MB} MB")


def too_deep(where: str) -> InputError:
    return InputError(f"{where}: is nested deeper than the limit of {MAX_DEPTH} levels")


@lru_cache(maxsize=4096, typed=True)
def field_name(name: object) -> str:
    """A header or key as typed (`Case ID`) in the form that the formats use (`case_id`)."""
    return re.sub(r"[\s-]+", "_", str(name).strip().casefold())


def excerpt(value: object, limit: int = 60) -> str:
    """A value quoted for a message."""
    text = masked(repr(value))
    return text if len(text) <= limit else f"{text[:limit]}..."


def in_any_spelling(name: str) -> str:
    """The same for `Billing` and `billing.`, as people type a name."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def printable(text: str) -> str:
    """A file's name need not be UTF-8."""
    return text.encode(errors="replace").decode()


def require_within(path: Path, folder: Path) -> None:
    """For a file that another names, whose writer must not reach the user's other files.

    `path` must lie under `folder` or the working folder, once links are resolved.
    """
    try:
        # Unlike `resolve`, this takes a loop of links in every version of Python.
        target = Path(os.path.realpath(path))
    except ValueError:
        return  # no file has such a name, as opening it will say
    bounds = dict.fromkeys(os.path.realpath(each) for each in (folder, os.curdir))
    if not any(map(target.is_relative_to, bounds)):
        own = f"{folder} and " if len(bounds) > 1 else ""
        raise InputError(f"{path}: leads to {target}, outside {own}the working folder")


def require_library(module: str, purpose: str) -> None:
    """For one that only the extra `documents` installs."""
    if not find_spec(module):
        raise UsageError(f"To read {purpose}: pip install 'ruverbench[documents]'")
