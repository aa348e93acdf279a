"""A Word file as one page, as it reads with its tracked changes accepted."""

from contextlib import closing
from copy import deepcopy
from io import BytesIO
from posixpath import basename
from typing import BinaryIO, cast

from docx2python.docx_reader import DocxReader
from docx2python.iterators import iter_at_depth
from lxml import etree

from ruverbench_cli.core.attachments.content import Page
from ruverbench_cli.core.attachments.office_parts import Package
from ruverbench_cli.core.files.office_text import (
    attribute,
    in_symbol_font,
    is_deleted,
    name_of,
    styled,
    text_of,
)

_AROUND = ("header", "footer", "footnotes", "endnotes")
_UNREAD = ("Fallback", "tabs", "commentRangeStart", "commentRangeEnd")
"""A second copy of a text box, tab stops, and marks that cost the library a pass each."""


def word_page(file: BinaryIO, package: Package, main: str) -> Page:
    around = [link for link in package.links(main).values() if link.kind in _AROUND]
    parser = etree.XMLParser(resolve_entities="internal", remove_comments=True, remove_pis=True)
    # The reader's own `with` swallows every exception.
    with closing(DocxReader(cast(BytesIO, file), duplicate_merged_cells=False)) as reader:
        files = {each.path: each for each in reader.content_files()}
        for title, part in [("", main), *((link.kind.title(), link.target) for link in around)]:
            whole = etree.fromstring(package.archive.read(part), parser)
            root = deepcopy(whole)
            _prepare(root, {key: link.target for key, link in package.links(part).items()})
            # The library's own tables lose their shape around a nested table or a text box.
            spans = [(each, each.getparent()) for each in root.findall(".//{*}gridSpan")]
            etree.strip_elements(root, "{*}gridSpan")
            paragraphs = iter_at_depth(files[part].get_content(root), 4)
            known = {p.elem: "".join(p.run_strings) for p in paragraphs if p.elem is not None}
            for span, parent in spans:
                parent.append(span)
            package.write(text_of(root, known), title)
            package.follow(part, whole)
    return package.page("")


def _prepare(root: etree.ElementBase, targets: dict[str, str]) -> None:
    """Takes out what the library would wrongly show, and spells out what it would drop."""
    for element in list(root.iter()):
        name = name_of(element)
        is_joined = name == "p" and element.find("{*}pPr/{*}rPr/{*}del") is not None
        if name in _UNREAD or is_deleted(element) or (is_joined and not text_of(element)):
            element.getparent().remove(element)
        elif name == "t" and name_of(run := element.getparent()) == "r":
            element.text = styled(run, element.text or "")
        elif name == "sym" and attribute(element, "font") == "Symbol":
            _as_text(element, in_symbol_font(chr(int(attribute(element, "char"), 16))))
        elif name in {"oMath", "noBreakHyphen", "cr", "ptab", "commentReference", "chart"}:
            key = attribute(element, "id")
            text = {
                "oMath": text_of(element),
                "noBreakHyphen": "-",
                "commentReference": f"[comment {key}]",
                "chart": f"[Chart {basename(targets.get(key, ''))}]",
            }.get(name, " ")
            _as_text(element, text)
    etree.strip_elements(root, "{*}rPr")  # most of a file, and of the library's time


def _as_text(element: etree.ElementBase, text: str) -> None:
    root = element.getroottree().getroot()
    element.clear()
    element.tag, element.text = root.tag.replace(f"}}{name_of(root)}", "}t"), text
