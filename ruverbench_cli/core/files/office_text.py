"""The text of Office markup, with the styles that change its meaning written out."""

import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element

_FORMS = {"p": "{}\n", "text": "{}\n", "oMath": "[equation: {}]", "txbxContent": "[text box: {}]\n"}
_FORMS |= {"num": "({})/", "den": "({})", "sup": "^({})", "sub": "_({})", "mr": "{};"}
_FORMS |= {"rad": "root{}", "deg": "[{}]", "bar": "bar({})", "lim": "_({})", "tbl": "\n{}\n"}
_FORMS |= {"superscript": "^({})", "subscript": "_({})", "vanish": "[hidden: {}]"}
_FORMS |= dict.fromkeys(("strike", "dstrike", "sngStrike", "dblStrike"), "[struck out: {}]")
_SYMBOLS = str.maketrans(
    "abcdefghjklmnpqrstuwxyzDFGLPQSWY\xa3\xb3\xb4\xb8\xb9\xbb\xa5\xae",
    "αβχδεφγηϕκλμνπθρστυωξψζΔΦΓΛΠΘΣΩΨ≤≥×÷≠≈∞→",
)
"""The font Symbol draws these in their place, so its `mM` is no millimolar."""
_SYMBOL_AREA = re.compile("[\uf020-\uf0ff]")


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
        case "f" if attribute(element.find("{*}fPr/{*}type"), "val") == "noBar":
            return "stacked " + text.replace(")/(", ", ", 1)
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
    if (height := attribute(style.find("{*}position"), "val", "0")) != "0" and len(text) < 5:
        marks.append("subscript" if height.startswith("-") else "superscript")
    fonts = (
        attribute(each, key)
        for each in style
        for key in ("ascii", "typeface", "val")
        if name_of(each) != "sym"
    )
    text = in_symbol_font(text) if "Symbol" in fonts else text
    for mark in marks:
        text = _FORMS.get(mark, "{}").format(text)
    return text


def in_symbol_font(text: str) -> str:
    return _SYMBOL_AREA.sub(lambda found: chr(ord(found[0]) & 0xFF), text).translate(_SYMBOLS)
