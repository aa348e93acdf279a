"""The top-level blocks of a text or Markdown file, each with its lines as they were typed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from markdown_it import MarkdownIt

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files.text import MAX_DEPTH, MB, read_text

BOLD_LEVEL = 7
"""A line in bold serves as the least of headings."""
COLONS = (":", "：")
_FRONT_MATTER = re.compile(
    r"\A---\n(?:[\w-]+:(?: *\n(?:- .*\n)++|.*\n)(?:(?:[ \t].*)?\n)*+)++---$", re.MULTILINE
)
_COMMENT = re.compile(
    r"^[ \t]*(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+).*?(?:^[ \t]*(?P=fence)|\Z)|`[^`\n]*`"
    r"|(?P<comment><!--.*?(?:-->|\Z))",
    re.DOTALL | re.MULTILINE,
)
_HEADING = re.compile(r"(#{1,6})(?:\s+|(?=[^\W\d]))(.*)")
_BOLD = re.compile(r"(?:\*\*|__)([^*_]+)(?:\*\*|__)(:?)")
_DIVIDER = re.compile(r"([-*_=])(?: *\1){2,}|</[\w-]+>")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[ |:-]+")
_BOX = r"(?:\[[ xX]?\](?:\s+|$)|[☐☑☒□✓✔✅]\s*)"
_NUMBER = r"\(?\d{1,3}(?:\.\d+)*[.)](?:\s+|$)|\(?[a-z][.)]\s+|\d+(?:、|[.)](?=[^\W\d]))"
_MARKER = re.compile(rf"(?:[-*+–—](?:\s+|$)|-(?=[^\W\d])|[•◦▪·●]\s*|{_NUMBER}){_BOX}?|{_BOX}")

BlockKind = Literal["heading", "item", "table", "paragraph", "quote", "code"]
_KINDS: dict[tuple[str, int], BlockKind] = {
    ("heading_open", 0): "heading",
    ("list_item_open", 1): "item",
    ("table_open", 0): "table",
    ("paragraph_open", 0): "paragraph",
    ("blockquote_open", 0): "quote",
    ("fence", 0): "code",
}


@dataclass(frozen=True, slots=True)
class SourceLine:
    number: int
    indent: int
    text: str
    is_code: bool = False

    def is_inside(self, other: "SourceLine") -> bool:
        return self.indent > other.indent + 1

    @property
    def marker(self) -> str:
        match = None if self.is_code else _MARKER.match(self.text)
        return match[0] if match else ""

    @property
    def content(self) -> str:
        return self.text.removeprefix(self.marker)

    @property
    def cells(self) -> list[str]:
        cells = re.split(r"(?<!\\)\|", self.text.removeprefix("|"))
        return [cell.strip().replace("\\|", "|") for cell in cells]


_BLANK = SourceLine(0, 0, "")


@dataclass(frozen=True, slots=True)
class TextBlock:
    kind: BlockKind
    lines: tuple[SourceLine, ...]
    """Without blank ones, or a table's rule."""
    level: int = 0
    title: str = ""
    """A heading's words."""


def read_blocks(path: Path) -> list[TextBlock]:
    lines = []
    for number, raw in enumerate(_visible_text(path).split("\n"), 1):
        indent = len(raw.expandtabs(4)) - len(raw.expandtabs(4).lstrip())
        lines.append(SourceLine(number, indent, raw.strip()))
    standard = list(_standard(lines))
    # Indenting makes no code, nor a tag HTML, so that lists are found in both.
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_DEPTH}).enable("table")
    parser.disable(["code", "html_block", "reference", "inline"])
    tokens = parser.parse("\n".join(text for _, text in standard))
    spans = [(token, standard[slice(*token.map)]) for token in tokens if token.map]
    code = {line for token, span in spans if token.type == "fence" for line, _ in span}
    blocks = []
    for token, span in spans:
        if kind := _KINDS.get((token.type, token.level)):
            kept = (line for line, text in span if line.text and (text or line in code))
            own = tuple(replace(line, is_code=line in code) for line in kept)
            if kind == "code" and not (own[1:] and own[-1].text.startswith(token.markup)):
                raise InputError(f"{path}:{own[0].number}: a code block is never closed")
            blocks.append(_heading(own, token.tag) if kind == "heading" else _block(kind, own))
    return blocks


def _standard(lines: Sequence[SourceLine]) -> Iterator[tuple[SourceLine, str]]:
    """For the parser, each line in CommonMark. People type other bullets, indents and gaps."""
    padded = [_BLANK, _BLANK, *lines, _BLANK]
    item: SourceLine | None = None
    is_in_table = False
    for before, above, line, below in zip(padded, padded[1:], lines, padded[3:], strict=False):
        text, was_in_table = line.text, is_in_table
        is_in_table = text.startswith("|") or (
            "|" in text and (was_in_table or bool(_TABLE_RULE.fullmatch(below.text)))
        )
        indent = line.indent - item.indent if item and line.is_inside(item) else 0
        if _DIVIDER.fullmatch(text):
            is_alone = not before.text or _DIVIDER.fullmatch(before.text)
            underlines = above.text and is_alone and not (above.indent or above.marker)
            text = text[0] * 3 if underlines and text[0] in "=-" else ""
        elif match := _HEADING.fullmatch(text):
            text = f"{match[1]} x" if line.indent < 4 else "x"
        elif not line.indent and _BOLD.fullmatch(text):
            text = "# x"
        elif line.marker and not _TABLE_RULE.fullmatch(text):
            text, item = f"- {line.content or 'x'}", item if indent else line
        is_outside = item and text and not indent and item is not line
        is_lead_in = is_outside and text.endswith(COLONS) and not text[0].islower()
        if is_lead_in or is_in_table != was_in_table:
            yield _BLANK, ""
        if is_lead_in or (is_outside and (is_in_table or not above.text or text[0] in "#`~")):
            item = None
        yield line, text and " " * indent + text


def _heading(lines: tuple[SourceLine, ...], tag: str) -> TextBlock:
    text, level = lines[0].text, int(tag[1])
    if match := _HEADING.fullmatch(text):
        text = match[2].rstrip("# ").strip("* ")
    elif match := _BOLD.fullmatch(text):
        text, level = match[1].strip() + match[2], BOLD_LEVEL
    elif lines[2:]:
        return TextBlock("paragraph", lines)
    return TextBlock("heading", lines, level, text)


def _block(kind: BlockKind, lines: tuple[SourceLine, ...]) -> TextBlock:
    """Rows that lack the rule under their header are a table too."""
    is_rows = kind == "paragraph" and lines[1:] and all(line.text[0] == "|" for line in lines)
    if is_rows or kind == "table":
        rows = (line for line in lines[1:] if not _TABLE_RULE.fullmatch(line.text))
        return TextBlock("table", (lines[0], *rows))
    return TextBlock(kind, lines)


def _visible_text(path: Path) -> str:
    """Without front matter and comments, but with their line ends."""

    def hidden(match: re.Match[str]) -> str:
        if match["comment"] is None:
            return match[0]
        if not match[0].endswith("-->"):
            line = match.string.count("\n", 0, match.start()) + 1
            raise InputError(f"{path}:{line}: a comment is never closed")
        return "\n" * match[0].count("\n")

    text = _FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), read_text(path, MB))
    return _COMMENT.sub(hidden, text)
