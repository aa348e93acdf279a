"""A PDF as each page's text and its picture. No form of the file itself suits every provider."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

import pypdfium2
from PIL import Image
from pypdfium2 import raw

from ruverbench_cli.core.attachments.content import (
    MAX_PAGES,
    MAX_PIXELS,
    Page,
    UnreadableError,
    blaming_the_file,
    over_limit,
)
from ruverbench_cli.core.attachments.pictures import MAX_SIDE, Opener, pictures

_PIXELS_A_POINT = 2
_LOCK = threading.RLock()
"""PDFium must not run in two threads at once."""
_ENCRYPTED = {raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY}
_SOFT_HYPHEN = "\ufffe"
"""How PDFium gives a hyphen at the end of a line."""


def pdf_pages(opener: Opener) -> Iterator[Page]:
    with _opened(opener) as document:
        over_limit(len(document), MAX_PAGES, "pages")
        for at in range(len(document)):
            with closing(document[at]) as page, closing(page.get_textpage()) as words:
                text = "\n".join([words.get_text_range(), *_comments(page)])
                width, height = page.get_size()
            scale = min(_PIXELS_A_POINT, MAX_SIDE / min(width, height))
            size = math.ceil(width * scale), math.ceil(height * scale)
            over_limit(math.prod(size), MAX_PIXELS, "pixels a page")
            text = text.replace("\r\n", "\n").replace(_SOFT_HYPHEN, "-").strip()
            yield Page(f"page {at + 1}", text, pictures(size, partial(_drawn, opener, at, scale)))
        if count := document.count_attachments():
            yield Page(unshown=f"has files embedded in it ({count}); attach those on their own")


def _comments(page: pypdfium2.PdfPage) -> Iterator[str]:
    """A drawn page has only their icons."""
    for at in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, at)
        size = raw.FPDFAnnot_GetStringValue(note, b"Contents", None, 0)
        text = (raw.FPDF_WCHAR * (size // 2))()
        raw.FPDFAnnot_GetStringValue(note, b"Contents", text, size)
        raw.FPDFPage_CloseAnnot(note)
        if comment := bytes(text).decode("utf-16-le", "replace").rstrip("\0"):
            yield f"[comment: {comment}]"


@contextmanager
def _opened(opener: Opener) -> Iterator[pypdfium2.PdfDocument]:
    with _LOCK, opener() as file, blaming_the_file("a PDF"):
        try:
            document = pypdfium2.PdfDocument(file)
        except pypdfium2.PdfiumError as error:
            if error.err_code in _ENCRYPTED:
                raise UnreadableError("is encrypted; save it without a password") from None
            raise
        with closing(document):
            document.init_forms()  # or what is filled in a form would not be drawn
            yield document


def _drawn(opener: Opener, at: int, scale: float) -> Image.Image:
    with (
        _opened(opener) as document,
        closing(document[at]) as page,
        closing(page.render(scale)) as bitmap,
    ):
        image: Image.Image = bitmap.to_pil().copy()
        return image
