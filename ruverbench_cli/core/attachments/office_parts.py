"""The parts of an Office file: its text, with the pictures, charts and comments it links to."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import BinaryIO, NamedTuple, cast
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

from ruverbench_cli.core.attachments.content import (
    MAX_PAGES,
    MAX_TEXT_CHARS,
    Page,
    Picture,
    UnreadableError,
    over_limit,
)
from ruverbench_cli.core.attachments.pictures import Opener, image_pages
from ruverbench_cli.core.files.office_text import attribute, is_deleted, name_of, text_of

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "TIFF", "BMP")
_UNNAMED = {"comments", "threadedComment", "notesSlide"}
"""Kinds of link that belong to a part though nothing in it names them."""
_HOLDERS = {"vmlDrawing", "richValueRel", "cellImage"}
_TITLES = {"drawing": "Shapes", "chartUserShapes": "Shapes", "diagramData": "SmartArt"}
_TITLES |= {"comments": "Comments", "threadedComment": "Comments", "notesSlide": "Notes"}
_UNSHOWN = dict.fromkeys(("oleObject", "package", "aFChunk", "subDocument"), "an embedded object")
_UNSHOWN |= {"video": "a video", "audio": "a sound", "image": "a linked picture"}
_CHART_DATA = {"cat": "categories", "val": "values", "xVal": "x", "yVal": "y", "tx": "series"}
_CHART_DATA |= {"bubbleSize": "sizes", "strDim": "categories", "numDim": "values"}
_CHART_DATA |= {"plus": "error above", "minus": "error below"}
_CHART_SETTINGS = {"errValType": "error bars", "trendlineType": "trend line"}
_CHART_SETTINGS |= {"logBase": "an axis is logarithmic, base"}


class Link(NamedTuple):
    kind: str
    target: str
    is_external: bool


class Package:
    """An open zip, and the page that is being gathered from it."""

    def __init__(self, opener: Opener, archive: ZipFile) -> None:
        self.archive, self._opener, self._chars = archive, opener, 0
        self._names = {unquote(name).lower(): name for name in archive.namelist()}
        self._lines: list[str] = []
        self._pictures: list[Picture] = []
        self._seen: set[str] = set()
        self._unshown = ""

    def main(self) -> tuple[str, str]:
        """The format, such as `spreadsheetml`, and the main part."""
        for kind, part, _ in self.links("").values():
            if kind == "officeDocument" and part.endswith(".xml"):
                with self.archive.open(part) as source:
                    _, root = next(iterparse(source, ["start"]))
                found = re.match(r"\{http://schemas.openxmlformats.org/(\w+)/", root.tag)
                return found[1] if found else "", part
        return "", ""

    def links(self, part: str) -> dict[str, Link]:
        folder, name = posixpath.split(part)
        listing = self._names.get(posixpath.join(folder, "_rels", f"{name}.rels").lower())
        found = {}
        for each in fromstring(self.archive.read(listing)) if listing else ():
            path = posixpath.normpath(posixpath.join("/", folder, unquote(each.attrib["Target"])))
            kind, path = posixpath.basename(each.attrib["Type"]), path.lstrip("/")
            is_external = each.get("TargetMode") == "External"
            found[each.attrib["Id"]] = Link(kind, self._names.get(path.lower(), path), is_external)
        return found

    def counted(self, text: str) -> str:
        self._chars += len(text)
        over_limit(self._chars, MAX_TEXT_CHARS, "characters of text")
        return text

    def write(self, text: str, title: str = "", is_counted: bool = False) -> None:
        if text := text.strip():
            text = f"[{title}]\n{text}\n" if title else text
            self._lines.append(text if is_counted else self.counted(text))

    def page(self, place: str) -> Page:
        page = Page(place, "\n".join(self._lines).strip(), tuple(self._pictures), self._unshown)
        self._lines, self._pictures, self._seen, self._unshown = [], [], set(), ""
        return page

    def follow(self, part: str, root: Element | None = None) -> None:
        """Adds what the part links to; given its markup, only what that uses, in its order."""
        links = self.links(part)
        used = [*links] if root is None else [key for key in _used(root) if key in links]
        for key in used + [key for key in links if links[key].kind in _UNNAMED]:
            kind, target, is_external = links[key]
            if target in self._seen:
                continue
            self._seen.add(target)
            if kind == "image" and not is_external:
                self._picture(target)
            elif kind in _UNSHOWN:
                self._cannot_show(_UNSHOWN[kind])
            elif kind in _HOLDERS:
                self.follow(target)
            elif kind in {"chart", "chartEx", *_TITLES}:
                inner = fromstring(self.archive.read(target))
                text = text_of(inner) if kind in _TITLES else "\n".join(_chart(inner))
                self.write(text, _TITLES.get(kind, f"Chart {posixpath.basename(target)}"))
                self.follow(target, inner)

    def _picture(self, part: str) -> None:
        name = posixpath.basename(part)
        try:
            for page in image_pages(partial(_member, self._opener, self.archive, part), _FORMATS):
                for picture in page.pictures:
                    self._pictures.append(picture)
                    self.write(f"[Picture {len(self._pictures)} is {name}]")
        except UnreadableError as error:
            kind = name.rpartition(".")[2].upper()
            is_drawn = kind in {"EMF", "WMF", "EMZ", "WMZ", "SVG"}
            article = "a" if kind.startswith("W") else "an"
            self._cannot_show(
                f"{article} {kind} picture" if is_drawn else f"a picture that {error}"
            )
        over_limit(len(self._pictures), MAX_PAGES, "pictures")

    def _cannot_show(self, what: str) -> None:
        self.write(f"[Not shown: {what}]")
        self._unshown = self._unshown or f"has {what}, which cannot be shown; save it as PDF"


def _used(element: Element, has_preview: bool = False) -> Iterator[str]:
    name = name_of(element)
    if name == "externalData" or is_deleted(element):  # a chart holds a copy of its data
        return
    if name == "blip" and (embedded := attribute(element, "embed")):
        yield embedded  # the rest are other forms of it, such as SVG
        return
    if name in {"object", "graphicData"}:
        inner = list(element.iter())
        has_preview = any(name_of(each) in {"blip", "imagedata"} for each in inner) and not any(
            each.get("DrawAspect") == "Icon" or each.get("showAsIcon") == "1" for each in inner
        )
    if not (has_preview and name in {"OLEObject", "oleObj"}):
        yield from (value for key, value in element.items() if "/relationships}" in key)
    for child in element:
        yield from _used(child, has_preview)


def _chart(element: Element) -> Iterator[str]:
    for child in element:
        name = name_of(child)
        if name.endswith("Chart") or child.get("layoutId"):
            ways = (attribute(child.find(key), "val") for key in ("{*}barDir", "{*}grouping"))
            yield " ".join(filter(None, ("type:", child.get("layoutId", name), *ways)))
        if name in {"title", "dLbl"}:
            text = text_of(child).strip() or child.findtext(".//{*}v") or child.findtext(".//{*}f")
            label = "label" if name == "dLbl" else f"{name_of(element)} title"
            yield from [f"{label}: {text}"] if text else []
        elif name in _CHART_SETTINGS:
            yield f"{_CHART_SETTINGS[name]}: {child.get('val')}"
        elif name == "val" and name_of(element) == "errBars":
            yield f"size of the error bars: {child.get('val')}"
        elif name in _CHART_DATA:
            form = child.findtext(".//{*}formatCode", "General")
            source = [child.findtext(".//{*}f"), "" if form == "General" else f"format {form}"]
            # Numbered, because a point with no value is left out.
            points = [
                f"#{int(point.attrib['idx']) + 1} {point.findtext('{*}v', point.text)}"
                for point in child.iterfind(".//{*}pt")
            ]
            data = " | ".join(points) or child.findtext(".//{*}v", "")
            yield f"{' '.join(filter(None, (_CHART_DATA[name], *source)))}: {data}"
        else:
            yield from _chart(child)


@contextmanager
def _member(opener: Opener, archive: ZipFile, part: str) -> Iterator[BinaryIO]:
    with ExitStack() as stack:
        if not archive.fp:  # closed since the pages were read
            archive = stack.enter_context(ZipFile(stack.enter_context(opener())))
        yield cast(BinaryIO, stack.enter_context(archive.open(part)))
