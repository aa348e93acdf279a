"""Which kind of file an attachment is, and its pages. The libraries are slow to import."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

from ruverbench_cli.core.attachments.content import (
    MAX_PAGES,
    MAX_TEXT_CHARS,
    UnreadableError,
    over_limit,
    require_library,
    stream,
)
from ruverbench_cli.core.attachments.pages import Page
from ruverbench_cli.core.files.text import suffix_of
from ruverbench_cli.core.work import Attachment

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif")
OFFICE_SUFFIXES = (".docx", ".xlsx", ".xlsm", ".pptx")
DOCUMENT_SUFFIXES = (".pdf", *OFFICE_SUFFIXES)
_IMAGE_START = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_PDF_START, _ZIP_START = b"%PDF-", b"PK\x03\x04"
_DRAWN_START = (b"{\\rtf", b"%!PS")
"""These are text, but no reader could see their pictures in it."""
_UNKNOWN = (
    "is not of a kind that can be read: PNG, JPEG, WebP, GIF, PDF, docx, xlsx, pptx, or text "
    "saved as UTF-8"
)


def read_pages(attachment: Attachment) -> list[Page]:
    """Raises `UnreadableError`, or `UsageError` where the library for it is not installed."""
    pages, chars, numbers = [], 0, count(1)
    for page in _pages(attachment):
        chars += len(page.text)
        over_limit(chars, MAX_TEXT_CHARS, "characters of text")
        named = []
        for picture, number in zip(page.pictures, numbers, strict=False):
            over_limit(number, MAX_PAGES, "pictures")
            name = attachment.digest + (f"-{number}" if number > 1 else "")
            named.append(replace(picture, id=name))
        pages.append(replace(page, pictures=tuple(named)))
    return pages


def _pages(attachment: Attachment) -> Iterator[Page]:
    """By its first bytes, or else its name, so that a damaged file is not taken for text."""
    opener, suffix = partial(stream, attachment), suffix_of(Path(attachment.name))
    with opener() as file:
        start = file.read(16)
    is_known = _IMAGE_START.match(start) or start.startswith((_PDF_START, _ZIP_START))
    suffix = "" if is_known else suffix
    if _IMAGE_START.match(start) or suffix in IMAGE_SUFFIXES:
        from ruverbench_cli.core.attachments.pictures import image_pages

        yield from image_pages(opener)
    elif start.startswith(_PDF_START) or suffix == ".pdf":
        require_library("pypdfium2", "PDF files")
        from ruverbench_cli.core.attachments.pdf import pdf_pages

        yield from pdf_pages(opener)
    elif start.startswith(_ZIP_START) or suffix in OFFICE_SUFFIXES:
        from ruverbench_cli.core.attachments.office import office_pages

        yield from office_pages(opener)
    else:
        yield Page(text=_text(attachment))


def _text(attachment: Attachment) -> str:
    with stream(attachment) as file:
        data = file.read(MAX_TEXT_CHARS + 1)
    if b"\0" in data or data.startswith(_DRAWN_START):
        raise UnreadableError(_UNKNOWN)
    over_limit(len(data), MAX_TEXT_CHARS, "bytes of text")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise UnreadableError(_UNKNOWN) from None
