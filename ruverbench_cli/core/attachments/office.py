"""Word, Excel and PowerPoint files as pages, within limits on what they unpack to."""

from collections.abc import Iterator
from functools import partial
from typing import BinaryIO
from xml.etree.ElementTree import fromstring
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from ruverbench_cli.core.attachments.content import (
    MAX_PAGES,
    Page,
    UnreadableError,
    blaming_the_file,
    over_limit,
)
from ruverbench_cli.core.attachments.office_parts import Package
from ruverbench_cli.core.attachments.pictures import Opener
from ruverbench_cli.core.files.office_text import text_of
from ruverbench_cli.core.files.text import MB, require_library

_MAX_UNPACKED, _MAX_XML, _MAX_MEMBERS = 500 * MB, 100 * MB, 20_000
_OLE_START, _MEMBER_START = b"\xd0\xcf\x11\xe0", b"PK\x01\x02"
_OLE = "is encrypted, or is an old .doc, .xls or .ppt; save it as docx, xlsx or pptx, no password"
_OTHER = "is a zip, but not one that is read: docx, xlsx or pptx (not Strict Open XML)"


def office_pages(opener: Opener) -> Iterator[Page]:
    with opener() as file, blaming_the_file("a docx, xlsx or pptx file"), _checked(file) as archive:
        package = Package(opener, archive)
        kind, main = package.main()
        if kind == "wordprocessingml":
            require_library("docx2python", "Word files")
            from ruverbench_cli.core.attachments.office_word import word_page

            yield word_page(file, package, main)
        elif kind == "spreadsheetml":
            require_library("openpyxl", "Excel files")
            from ruverbench_cli.core.attachments.office_sheets import sheet_pages

            yield from sheet_pages(file, package, main)
        elif kind == "presentationml":
            require_library("pptx", "PowerPoint files")
            yield from _slide_pages(file, package, main)
        else:
            raise UnreadableError(_OTHER)


def _checked(file: BinaryIO) -> ZipFile:
    if file.read(len(_OLE_START)) == _OLE_START:
        raise UnreadableError(_OLE)
    # Counted first, since to list millions of members is slow.
    count = sum(chunk.count(_MEMBER_START) for chunk in iter(partial(file.read, MB), b""))
    over_limit(count, _MAX_MEMBERS, "members of a zip")
    members = (archive := ZipFile(file)).infolist()
    over_limit(sum(each.file_size for each in members), _MAX_UNPACKED, "bytes unpacked")
    xml = [each for each in members if each.filename.lower().endswith((".xml", ".rels"))]
    over_limit(sum(each.file_size for each in xml), _MAX_XML, "bytes of XML")
    if any(each.flag_bits & 1 for each in members):
        raise UnreadableError("is encrypted; save it without a password")
    if any(each.compress_type not in {ZIP_STORED, ZIP_DEFLATED} for each in members):
        raise UnreadableError(_OTHER)
    if damaged := archive.testzip():  # also one that is larger than the directory says
        raise UnreadableError(f"is damaged in {damaged!a}")
    return archive


def _slide_pages(file: BinaryIO, package: Package, main: str) -> Iterator[Page]:
    from pptx import Presentation

    deck, links = Presentation(file), package.links(main)
    parts = [links[each.rId].target for each in deck.element.get_or_add_sldIdLst()]
    over_limit(len(parts), MAX_PAGES, "slides")
    for number, part in enumerate(parts, 1):
        # Not by the library's shapes, which leave out every one that holds an equation.
        if (slide := fromstring(package.archive.read(part))).get("show") in {"0", "false"}:
            package.write("[This slide is hidden]")
        package.write(text_of(slide))
        package.follow(part, slide)
        yield package.page(f"slide {number}")
