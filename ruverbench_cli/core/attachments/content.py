"""An attachment's bytes and their digest, the limits on them, and why one cannot be used."""

import base64
import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from ruverbench_cli.core.errors import InputError, UsageError
from ruverbench_cli.core.files.text import MB, opened
from ruverbench_cli.core.work import Attachment

MAX_BYTES = 250 * MB
MAX_TEXT_CHARS = 32_000_000
MAX_PIXELS = 120_000_000
MAX_PAGES = 2_000
"""Also of slides, frames, and the pictures in one file."""
MAX_FILES = 1_000
"""Of one task or response."""
EMPTY = hashlib.sha256().hexdigest()[:16]
"""The digest of an empty file."""


class UnreadableError(Exception):
    """Its message follows the file's name, as in `is encrypted`."""


def over_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise UnreadableError(f"is over the limit of {limit:,} {unit}")


def inline_attachment(name: str, encoded: str, is_quoted: bool = False) -> Attachment:
    digest = hashlib.sha256(encoded.encode(errors="replace")).hexdigest()[:16]
    return Attachment(name, digest, encoded, is_quoted=is_quoted)


def file_attachment(path: Path, name: str) -> Attachment:
    """Only its digest is kept. Raises `InputError`."""
    return Attachment(name, _file_digest(path), path)


@contextmanager
def stream(attachment: Attachment) -> Iterator[BinaryIO]:
    """The content that its digest stands for, or else `UnreadableError`."""
    source = attachment.source
    if attachment.failure:
        raise UnreadableError(attachment.failure)
    if isinstance(source, str):
        try:
            data = base64.urlsafe_b64decode(f"{source}==")
        except ValueError:
            raise UnreadableError("is damaged: it is not base64") from None
        yield io.BytesIO(data)
        return
    try:
        if _file_digest(source) != attachment.digest:
            raise UnreadableError("changed while it was in use; run the command again")
        with opened(source, MAX_BYTES) as file:
            yield file
    except InputError as error:
        raise UnreadableError(str(error).removeprefix(f"{source}: ")) from None


@contextmanager
def blaming_the_file(kind: str) -> Iterator[None]:
    """A library that meets a damaged file can raise anything."""
    try:
        yield
    except (UnreadableError, UsageError):
        raise
    except MemoryError:
        raise UnreadableError("needs more memory than there is") from None
    except Exception:
        raise UnreadableError(f"is damaged, or is not {kind}") from None


def _file_digest(path: Path) -> str:
    try:
        status = path.stat()
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', 'is no name of a file')}") from None
    if status.st_size > MAX_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_BYTES // MB} MB for an attachment")
    return _digest(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=1 << 16)
def _digest(path: Path, *_version: int) -> str:
    found = hashlib.sha256()
    with opened(path, MAX_BYTES) as file:
        while chunk := file.read(MB):
            found.update(chunk)
    return found.hexdigest()[:16]
