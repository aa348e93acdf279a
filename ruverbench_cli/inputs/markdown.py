"""The lines of a text or Markdown file, each with its kind and without its marker."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files.text import MB, read_text

MAX_BYTES = 1 * MB
_BOLD_LEVEL = 7
_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n(?:[ \t]+.*\n)*+)++---$", re.MULTILINE)
_COMMENT = re.compile(r"`[^`\n]*`|(<!--.*?(?:-->|\Z))", re.DOTALL)
_HEADING = re.compile(r"(#{1,6})(?:\s+|(?=[^\W\d]))(.*)")
_BOLD = re.compile(r"(?:\*\*|__)([^*_]+)(?:\*\*|__):?")
_RULE = re.compile(r"([-*_=])(?: *\1){2,}")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[ |:-]+")
_BOX = r"(?:\[[ xX]?\](?:\s+|$)|[☐☑☒□✓✔✅]\s*)"
_NUMBER = r"\(?\d{1,3}(?:\.\d+)*[.)](?:\s+|$)|\(?[a-z][.)]\s+|\d+(?:、|[.)](?=[^\W\d]))"
_MARKER = re.compile(rf"(?:[-*+–—](?:\s+|$)|-(?=[^\W\d])|[•◦▪·●]\s*|{_NUMBER}){_BOX}?|{_BOX}")


@dataclass(frozen=True, slots=True)
class MarkdownLine:
    number: int
    kind: Literal["blank", "heading", "item", "row", "code", "text"]
    """A code block is one line of the kind `code`. A table's rule is left out."""
    text: str = ""
    indent: int = 0
    level: int = 0


def read_markdown(path: Path) -> list[MarkdownLine]:
    lines: list[MarkdownLine] = []
    fence = ""
    for number, raw in enumerate(_visible_text(path).split("\n"), 1):
        text = raw.strip()
        above = lines[-1] if lines else MarkdownLine(0, "blank")
        if fence:
            fence = "" if text.startswith(fence) else fence
        elif text.startswith(("```", "~~~")) and text[:3] not in text.lstrip(text[0]):
            fence = text[:3]
            lines.append(MarkdownLine(number, "code"))
        elif _TABLE_RULE.fullmatch(text) and "|" in above.text:
            lines[-1] = replace(above, kind="row")
        elif text.startswith("|") or (above.kind == "row" and "|" in text):
            lines.append(MarkdownLine(number, "row", text))
        elif _RULE.fullmatch(text) and text[0] in "=-" and _stands_alone(lines):
            lines[-1] = replace(above, kind="heading", level=1 if text[0] == "=" else 2)
        else:
            indent = len(raw.expandtabs(4)) - len(raw.expandtabs(4).lstrip())
            lines.append(_line(number, text, indent))
    return lines


def table_cells(row: MarkdownLine) -> list[str]:
    cells = re.split(r"(?<!\\)\|", row.text.removeprefix("|"))
    return [cell.strip().replace("\\|", "|") for cell in cells]


def _visible_text(path: Path) -> str:
    """Without front matter and comments, but with their line ends."""

    def hidden(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        if not match[1].endswith("-->"):
            line = match.string.count("\n", 0, match.start()) + 1
            raise InputError(f"{path}:{line}: a comment is never closed")
        return "\n" * match[1].count("\n")

    text = _FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), read_text(path, MAX_BYTES))
    return _COMMENT.sub(hidden, text)


def _stands_alone(lines: list[MarkdownLine]) -> bool:
    """Whether the last line is text that an underline would make a heading."""
    kinds = [line.kind for line in lines[-2:]]
    return kinds in (["text"], ["blank", "text"]) and not lines[-1].indent


def _line(number: int, text: str, indent: int) -> MarkdownLine:
    if not text or _RULE.fullmatch(text):
        return MarkdownLine(number, "blank")
    if match := _HEADING.fullmatch(text):
        return MarkdownLine(
            number, "heading", match[2].rstrip("# ").strip("* "), level=len(match[1])
        )
    if not indent and (match := _BOLD.fullmatch(text)):
        return MarkdownLine(number, "heading", match[1].strip(), level=_BOLD_LEVEL)
    if match := _MARKER.match(text):
        return MarkdownLine(number, "item", text[match.end() :], indent)
    return MarkdownLine(number, "text", text, indent)
