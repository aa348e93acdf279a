"""An attachment's bytes and their digest, the limits on them, and the pages it is read into."""

import base64
import hashlib
import io
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import BinaryIO, cast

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
PICTURE_TAG = re.compile(
    r'<attached_image id="(?P<id>[\w-]+)" size="(?P<width>\d{1,4})x(?P<height>\d{1,4})"/>'
)
_PATCH, _CHARS_A_PATCH = 28, 3
_LEAST_PICTURE_CHARS = 4_000
"""Gemini counts 1,120 tokens for any image."""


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
    with opened(path, MAX_BYTES) as file:
        return hashlib.file_digest(cast("io.BufferedReader", file), "sha256").hexdigest()[:16]


@dataclass(frozen=True)
class Picture:
    """Its pixels are not read until it is sent or shown."""

    width: int
    height: int
    """As it is sent."""
    encode: Callable[[int], tuple[str, str]] = field(repr=False)
    """Its media type and base64, at so many pixels a side at most. Raises `UnreadableError`."""
    id: str = ""
    """The same for the same content, wherever it stands."""

    @cached_property
    def encoded(self) -> tuple[str, str]:
        return self.encode(max(self.width, self.height))

    @property
    def is_drawn(self) -> bool:
        return "encoded" in vars(self)

    @property
    def data_url(self) -> str:
        return "data:{};base64,{}".format(*self.encoded)


@dataclass(frozen=True, slots=True)
class Page:
    """A page, a sheet or a slide; or all of a file that has none."""

    place: str = ""
    """Such as `page 3` or `sheet Doses`."""
    text: str = ""
    pictures: tuple[Picture, ...] = ()
    unshown: str = ""
    """Why it has a picture that cannot be sent, as `UnreadableError` would say it."""


def picture_tag(picture: Picture) -> str:
    """Holds its place in a prompt's text. No judged text can forge one."""
    return f'<attached_image id="{picture.id}" size="{picture.width}x{picture.height}"/>'


def patches(width: int, height: int) -> int:
    """Its tokens, as Anthropic and Qwen count them."""
    return math.ceil(width / _PATCH) * math.ceil(height / _PATCH)


def weight(text: str) -> int:
    """Its length, with each picture as the text that would take as much room."""
    if "<attached_image" not in text:
        return len(text)
    sizes = (patches(int(tag["width"]), int(tag["height"])) for tag in PICTURE_TAG.finditer(text))
    return len(text) + sum(max(_LEAST_PICTURE_CHARS, _CHARS_A_PATCH * each) for each in sizes)
