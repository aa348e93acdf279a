"""What the Office formats share: their markup, and links to pictures, charts and comments."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import BinaryIO, NamedTuple, cast
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

from ruverbench_cli.core.attachments.content import (
    MAX_PAGES,
    MAX_TEXT_CHARS,
    UnreadableError,
    over_limit,
)
from ruverbench_cli.core.attachments.pages import Page, Picture
from ruverbench_cli.core.attachments.pictures import Opener, image_pages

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
_FORMS = {"p": "{}\n", "text": "{}\n", "oMath": "[equation: {}]", "txbxContent": "[text box: {}]\n"}
_FORMS |= {"num": "({})/", "den": "({})", "sup": "^({})", "sub": "_({})", "mr": "{};"}
_FORMS |= {"rad": "root{}", "deg": "[{}]", "bar": "bar({})", "lim": "_({})", "tbl": "\n{}\n"}
_FORMS |= {"superscript": "^({})", "subscript": "_({})", "vanish": "[hidden: {}]"}
_FORMS |= dict.fromkeys(("strike", "dstrike", "sngStrike", "dblStrike"), "[struck out: {}]")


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


def name_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element | None, name: str, default: str = "") -> str:
    """In whichever namespace."""
    pairs = () if element is None else element.items()
    return next((value for key, value in pairs if key.rpartition("}")[2] == name), default)


def is_deleted(element: Element) -> bool:
    name = name_of(element)
    mark = {"tr": "{*}trPr/{*}del", "tc": "{*}tcPr/{*}cellDel"}.get(name)
    return name in {"del", "moveFrom"} or bool(mark and element.findall(mark))


def text_of(element: Element, known: Mapping[Element, str] = {}) -> str:
    """Of shapes, tables, comments and equations. `known` has paragraphs that are already read."""
    name = name_of(element)
    is_number = name == "fld" and element.get("type") == "slidenum"
    if name in {"Fallback", "rPh", "pPr"} or is_number or is_deleted(element):
        return ""
    if name in {"t", "text"} and not len(element):
        return _FORMS.get(name, "{}").format(element.text or "")
    if element in known:
        boxes = element.findall(".//{*}txbxContent")
        return known[element] + "\n" + "".join(text_of(box, known) for box in boxes)
    parts = [text_of(child, known) for child in element]
    text = "".join(parts)
    match name:
        case "br" | "tab":
            return "\n" if name == "br" else "\t"
        case "r":
            return styled(element, text)
        case "tc":
            span = min(int(attribute(element.find("{*}tcPr/{*}gridSpan"), "val", "1")), 63)
            return " " + text.strip().replace("|", "\\|").replace("\n", "<br>") + " |" * span
        case "tr":
            skipped = int(attribute(element.find("{*}trPr/{*}gridBefore"), "val", "0"))
            return "|" + " |" * min(skipped, 63) + text + "\n"
        case "comment" | "threadedComment":
            label = " ".join(attribute(element, key) for key in ("id", "author"))
            return f"{element.get('ref', label.strip())}: {text.strip()}\n"
        case "d":
            start, end, between = (
                attribute(element.find(f"{{*}}dPr/{{*}}{key}Chr"), "val", default)
                for key, default in (("beg", "("), ("end", ")"), ("sep", "|"))
            )
            return start + between.join(filter(None, parts)) + end
        case "nary" | "acc":
            return attribute(element.find("*/{*}chr"), "val", "∫" if name == "nary" else "^") + text
        case "e":
            return f"({text})"
    return _FORMS.get(name, "{}").format(text.strip()) if text and name in _FORMS else text


def styled(run: Element, text: str) -> str:
    """Where style is meaning: 10 with a raised 3 is not 103."""
    if (style := run.find("{*}rPr")) is None or not text:
        return text
    marks = [name_of(on) for on in style if attribute(on, "val") not in {"0", "false", "off"}]
    marks += [attribute(style.find("{*}vertAlign"), "val"), style.get("strike", "")]
    if (height := style.get("baseline", "0")) != "0":
        marks.append("subscript" if height.startswith("-") else "superscript")
    for mark in marks:
        text = _FORMS.get(mark, "{}").format(text)
    return text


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
