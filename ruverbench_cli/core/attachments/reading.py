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
    Page,
    Picture,
    UnreadableError,
    inline_attachment,
    over_limit,
    stream,
)
from ruverbench_cli.core.files.text import require_library, suffix_of
from ruverbench_cli.core.work import Attachment

IMAGE = "image"
"""The name of one in a message."""
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif")
OFFICE_SUFFIXES = (".docx", ".xlsx", ".xlsm", ".pptx")
DOCUMENT_SUFFIXES = (".pdf", *OFFICE_SUFFIXES)
_IMAGE_START = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_BREAK = r'\\n",\s*"|\r?\n|\\n'
BASE64 = rf"(?:[A-Za-z0-9+/]{{60,76}}(?:{_BREAK})(?=[A-Za-z0-9+/=]))*+(?:[A-Za-z0-9+/]++|\\/)*+=*"
"""Perhaps wrapped, and within JSON."""
_ENCODED_IMAGE = re.compile(
    rf"(?=(?:iVBORw0KGgo|/9j/[42]|R0lGOD|UklGR)[A-Za-z0-9+/]{{48}}){BASE64}"
)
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
    for page in _quoted_pages(attachment) if attachment.is_quoted else _pages(attachment):
        chars += len(page.text)
        over_limit(chars, MAX_TEXT_CHARS, "characters of text")
        named = []
        for picture, number in zip(page.pictures, numbers, strict=False):
            over_limit(number, MAX_PAGES, "pictures")
            name = attachment.digest + (f"-{number}" if number > 1 else "")
            named.append(replace(picture, id=name))
        pages.append(replace(page, pictures=tuple(named)))
    return pages


def unwrapped(encoded: str) -> str:
    return re.sub(_BREAK, "", encoded).replace("\\/", "/")


def _pages(attachment: Attachment) -> Iterator[Page]:
    """By its first bytes, or else its name, so that a damaged file is not taken for text."""
    opener, suffix = partial(stream, attachment), suffix_of(Path(attachment.name))
    with opener() as file:
        start = file.read(16)
    is_known = _IMAGE_START.match(start) or start.startswith((_PDF_START, _ZIP_START))
    suffix = "" if is_known else suffix
    is_image = attachment.name == IMAGE and not (is_known or start.lstrip().startswith(b"<"))
    if _IMAGE_START.match(start) or suffix in IMAGE_SUFFIXES or is_image:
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
        yield _text_page(_text(attachment))


def _quoted_pages(attachment: Attachment) -> list[Page]:
    """What is no whole image was seen as one by nobody, and so hides nothing from a judge."""
    try:
        pages = list(_pages(attachment))
        if all(picture.encoded for page in pages for picture in page.pictures):
            return pages
    except UnreadableError:
        pass
    return [Page(text=f"[image {attachment.digest} is cut short, or cannot be decoded]")]


def _text_page(text: str) -> Page:
    """A notebook or a web page holds its figures as base64."""
    found: list[Picture] = []

    def note(match: re.Match[str]) -> str:
        over_limit(len(found), MAX_PAGES, "pictures")
        pages = _quoted_pages(inline_attachment("", unwrapped(match[0])))
        found.extend(picture for page in pages for picture in page.pictures)
        return pages[0].text or f"[this file's image {len(found)}]"

    return Page("", _ENCODED_IMAGE.sub(note, text), tuple(found))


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
