"""The rules of a text or Markdown file, each with the headings and lines above it."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from ruverbench_cli.core.errors import FieldError
from ruverbench_cli.core.files.json_records import Record
from ruverbench_cli.core.files.sheets import named_cells
from ruverbench_cli.core.files.text import field_name, require_within, suffix_of
from ruverbench_cli.inputs.criteria import NAMED, Rule, check_field
from ruverbench_cli.inputs.criterion_sheets import criteria_in_rows
from ruverbench_cli.inputs.fields import reporting
from ruverbench_cli.inputs.markdown import BOLD_LEVEL, COLONS, SourceLine, TextBlock, read_blocks
from ruverbench_cli.inputs.problems import Problems

MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdc")
_FIELDS = ("check", "when", "guidance", "points", "required", "id", "negative", "category")
_FIELD = re.compile(r"[*_`]*([A-Za-z]+)[*_`]*\s*[:：](?:[*_`]+(?=\s))?\s*(.*)")
_NUMBER = r"[+\-−]?\d+([.,]\d+)?"
_FIELD_IN_TEXT = re.compile(
    rf"[(\[]\s*({_NUMBER}\s*(points?|pts?)|(points?|weight)\W+\d+|required|[+\-−]\d+)\s*[)\]]"
    rf"|(\s[-–—]|[:;|])\s*{_NUMBER}\s*(points?|pts?)\.?$"
    r"|[(\[;|,]\s*((points|weight):\s*[+\-−]?\d+|(when|required):\s*\w+)",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<!\b\w)[.!?][*_]*(\s|$)|[。！？]")
_SECOND_CLAUSE = re.compile(r"; |, (and|but) ")
_TAG = re.compile(r"<[\w-]+>")
_LIKE_A_CHECK = re.compile(r'^`?(never|some|at most) \S+ "|before each|after last')
_LABEL_WORDS = 3


def read_rules(path: Path, problems: Problems) -> list[Record]:
    """With those of the files that it imports. They come last, so that they renumber nothing."""
    files, rules = {path.resolve(): path}, []
    waiting = [path]
    while waiting:
        own = _rules_in(file := waiting.pop(0), problems)
        for rule in sorted(own, key=lambda rule: rule.line_number):
            if not (imported := _imports(rule)):
                rules.append(rule if file is path else replace(rule, is_imported=True))
            for other in imported:
                if not other.is_file():
                    problems.warn(rule.where, f"imports {other}, which is not there")
                elif files.setdefault(other.resolve(), other) is other:
                    require_within(other, path.parent)
                    waiting.append(other)
    return list(rules)


def _imports(rule: Rule) -> list[Path]:
    """As Claude Code and Gemini CLI read a line such as `@AGENTS.md`."""
    words = rule.value["desc"].split() if isinstance(rule.value.get("desc"), str) else []
    is_import = all(word[0] == "@" and word.lower().endswith(MARKDOWN_SUFFIXES) for word in words)
    return [rule.path.parent / word[1:] for word in words] if is_import else []


def _rules_in(path: Path, problems: Problems) -> list[Rule]:
    blocks = read_blocks(path)
    if len(blocks) == 1 and blocks[0].kind == "code":
        problems.refuse(f"{path}:{blocks[0].lines[0].number}", "is all one code block; unfence it")
    reader = _Reader(path, problems, any(block.kind in {"item", "table"} for block in blocks))
    reader.title = _title(blocks)
    blocks = _with_examples(blocks, {"code", "quote"} if reader.has_list else {"code"})
    if not reader.has_list:
        blocks = _by_line(blocks, suffix_of(path) in MARKDOWN_SUFFIXES)
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        reader.add(block, following)
        if block.kind in {"item", "table", "code"} and following and following.kind == "paragraph":
            reader.end_list()
    return reader.rules


def _title(blocks: Sequence[TextBlock]) -> TextBlock | None:
    """A heading before every list, with no other of its level. It is no category."""
    marked = [block for block in blocks if block.kind in {"heading", "item", "table"}]
    if not marked or marked[0].kind != "heading":
        return None
    return None if any(0 < other.level <= marked[0].level for other in marked[1:]) else marked[0]


def _with_examples(blocks: Sequence[TextBlock], kinds: set[str]) -> list[TextBlock]:
    """Code belongs to the paragraph above it, and code or a quote to a line that announces it."""
    joined: list[TextBlock] = []
    for block in blocks:
        above = joined[-1] if joined and joined[-1].kind in {"paragraph", "item"} else None
        if above and (
            (block.kind == "code" and above.kind == "paragraph")
            or (block.kind in kinds and _announces(above.lines[-1].text))
        ):
            example = (replace(line, is_code=True) for line in block.lines)
            joined[-1] = replace(above, lines=(*above.lines, *example))
        else:
            joined.append(block)
    return joined


def _by_line(blocks: Sequence[TextBlock], is_markdown: bool) -> list[TextBlock]:
    """In a file without a list, each line is an item, unless it is wrapped."""
    groups: list[TextBlock] = []
    for block in blocks:
        if block.kind not in {"paragraph", "quote"}:
            groups.append(block)
            continue
        wraps = [False, *(_is_wrapped(*pair) for pair in pairwise(block.lines))]
        is_whole = is_markdown and any(wraps)
        for at, line in enumerate(block.lines):
            last = groups[-1] if groups and groups[-1].kind == "item" else None
            is_same = line.is_code or wraps[at] or (is_whole and at > 0)
            if last and (
                is_same or (line.is_inside(last.lines[0]) and not _announces(last.lines[0].text))
            ):
                groups[-1] = replace(last, lines=(*last.lines, line))
            else:
                groups.append(TextBlock("item", (line,)))
    # One line that stands apart above the rest may be their title.
    items = [group for group in groups if group.kind == "item"]
    gaps = [b.lines[0].number > a.lines[-1].number + 1 for a, b in pairwise(items)]
    is_titled = gaps[1:] and gaps[0] and not any(gaps[1:]) and len(groups) == len(items)
    is_titled = is_titled and not (items[0].lines[0].indent or items[0].lines[1:])
    is_titled = is_titled and not any(map(_is_lead_in, items))
    return [
        replace(group, kind="paragraph")
        if group.kind == "item" and ((is_titled and not at) or _is_lead_in(group))
        else group
        for at, group in enumerate(groups)
    ]


def _is_wrapped(above: SourceLine, line: SourceLine) -> bool:
    if line.is_code or line.is_inside(above) or above.is_inside(line) or _announces(above.text):
        return False
    return above.text.endswith(",") or (line.text[0].islower() and above.text[0].isupper())


def _is_lead_in(block: TextBlock) -> bool:
    return _announces(block.lines[-1].text) and not any(map(_field_of, block.lines[1:]))


def _announces(text: str) -> bool:
    return text.rstrip("*_").endswith(COLONS) or bool(_TAG.fullmatch(text))


@dataclass
class _Reader:
    path: Path
    problems: Problems
    has_list: bool
    title: TextBlock | None = None
    rules: list[Rule] = field(default_factory=list)
    _category: str | None = None
    _above: list[tuple[int, str]] = field(default_factory=list)
    """The open headings and what introduces their sections, each with the level that ends it."""
    _lead_in: tuple[str, ...] = ()
    """What introduces the current list or table."""
    _group: str = ""
    """An item that introduces the next ones, though they are not indented."""

    def add(self, block: TextBlock, following: TextBlock | None) -> None:
        if block.kind == "item":
            self._add_item(block.lines)
            return
        self._group = ""
        if block.kind == "table":
            self._add_table(*block.lines)
        elif block.kind == "heading":
            self._add_heading(block, following)
        else:
            self._add_prose(block, following)

    def end_list(self) -> None:
        """`**Never:**` speaks of one list, where a heading speaks of all that follows."""
        self._above = [
            (n, text) for n, text in self._above if n < BOLD_LEVEL or text[-1:] not in COLONS
        ]

    def _add_heading(self, block: TextBlock, following: TextBlock | None) -> None:
        text, self._lead_in = block.title, ()
        self._above = [each for each in self._above if each[0] < block.level]
        if block is not self.title:
            self._category = text.rstrip(":")
        is_empty = following is None or 0 < following.level <= block.level
        is_sentence = block.level == BOLD_LEVEL and not _announces(text)
        is_label = following is not None and following.kind in {"item", "table", "code"}
        is_label &= not _SENTENCE_END.search(text) and len(text.split()) <= _LABEL_WORDS
        is_sentence &= not is_label
        is_bare_title = block is self.title and not self.rules
        if (is_empty and not is_bare_title) or is_sentence:
            self._add({"desc": text}, block.lines[0], is_prose=True)
        self._above.append((block.level, text))

    def _add_prose(self, block: TextBlock, following: TextBlock | None) -> None:
        """What stands right above a list may say what its items are, so they are read with it."""
        text, self._lead_in = _joined(block.lines), ()
        level = max((level for level, _ in self._above), default=0)
        is_last = following is None or 0 < following.level <= level
        introduces = _announces(text) and not is_last
        says_more = _SENTENCE_END.search(text) or any(x.text[0].isupper() for x in block.lines[1:])
        if says_more or _SECOND_CLAUSE.search(text) or not introduces:
            self._add({"desc": text}, block.lines[0], is_prose=True)
        if following and following.kind in {"item", "table"} and block.kind != "code":
            self._lead_in = (_joined([line for line in block.lines if not line.is_code]),)
        elif introduces:
            self._above.append((level, text))

    def _add_table(self, header: SourceLine, *rows: SourceLine) -> None:
        """With a column for the criterion, a table is a sheet. No column is kept from the judge."""
        titles = [cell.strip("*_`") for cell in header.cells]
        names = list(map(field_name, titles))
        has_text = "desc" in map(NAMED.meaning, names)
        for at, title in enumerate(titles if has_text else ()):
            column = [cell for row in rows for cell in row.cells[at : at + 1] if cell]
            is_prose = [_is_prose(title, cell) for cell in column]
            # Among checks, one that cannot be read is a mistake.
            is_check = names[at] == "check"
            is_only_text = is_check and sum(NAMED.meaning(name) == "desc" for name in names) < 2
            if any(is_prose) and (all(is_prose) or not is_check) and not is_only_text:
                names[at] = ""
        records, rest = [], {}
        for row in rows:
            cells = list(zip([*titles, *[""] * len(row.cells)], row.cells, strict=False))
            if has_text and any(row.cells[len(names) :]):
                self.problems.refuse(
                    self._at(row), r"has more cells than the header; write | as \|"
                )
                continue
            own = named_cells(names, row.cells) if has_text else {}
            is_listed = any(cell for name, cell in own.items() if NAMED.meaning(name) == "desc")
            others = [
                f"{title}: {cell}" if title else cell
                for at, (title, cell) in enumerate(cells)
                if cell and not (has_text and names[at:] and NAMED.meaning(names[at]))
                if at or not (has_text and cell.rstrip(".").isdigit())
            ]
            if others and not is_listed:
                self._add({"desc": "; ".join(others)}, row, is_prose=True)
            elif own:
                records.append(Record(own, self.path, row.number))
                rest[row.number] = ["; ".join(others)]
        for record in criteria_in_rows(records, self.problems):
            line = SourceLine(record.line_number, 0, "")
            self._add(record.value, line, more=rest[line.number])
        if not rows:
            self._add({"desc": header.text}, header, is_prose=True)

    def _add_item(self, lines: Sequence[SourceLine]) -> None:
        first = lines[0]
        self._warn_if_like_field(first)
        text, fields = [replace(first, text=first.content)], dict[str, list[SourceLine]]()
        open_field: list[SourceLine] = []
        sub_bullet: SourceLine | None = None
        for line in lines[1:]:
            if sub_bullet and not line.is_inside(sub_bullet):
                sub_bullet = None
            is_nested = line.is_inside(first)
            name = _field_of(line) if is_nested and not sub_bullet else None
            if name:
                if name in fields:
                    self.problems.refuse(self._at(line), f"this criterion already has `{name}:`")
                open_field = fields[name] = [line]
            elif open_field and _continues(open_field[0], line, is_nested):
                open_field.append(line)
            else:
                self._warn_if_like_field(line)
                text.append(line)
                open_field, sub_bullet = [], sub_bullet or (line if line.marker else None)
        values = {"desc": _joined(text)}
        for name, (start, *more) in fields.items():
            value = _joined([replace(start, text=_FIELD.sub(r"\2", start.content, 1)), *more])
            with reporting(Record(value, self.path, start.number), self.problems):
                values[name] = check_field(name, value)
        if "check" in fields and (nested := next((x for x in text[1:] if x.marker), None)):
            message = "is not judged, as the check decides its rule; make it a rule of its own"
            self.problems.warn(self._at(nested), message)
        if _announces(values["desc"]) and not fields:
            self._group = ""
            self._add(values, first)
            self._group = values["desc"]
        elif values["desc"]:
            self._add(values, first, is_prose=not first.content)

    def _warn_if_like_field(self, line: SourceLine) -> None:
        match = None if line.is_code else _FIELD.fullmatch(line.content)
        if match and match[1].islower():
            for name in difflib.get_close_matches(match[1], _FIELDS, n=1, cutoff=0.8):
                message = (
                    f"is read as text; as a field, it is `- {name}:` right under a rule's bullet"
                )
                self.problems.warn(self._at(line), f"`{match[1]}:` {message}")

    def _add(
        self,
        fields: dict[str, Any],
        line: SourceLine,
        *,
        is_prose: bool = False,
        more: Sequence[str] = (),
    ) -> None:
        text = fields.get("desc") or ""
        if re.fullmatch("~~[^~]+~~", text):
            self.problems.warn(self._at(line), "is struck out, so it is not judged")
            return
        if is_prose and not any(map(str.isalnum, text)):
            return
        if match := _FIELD_IN_TEXT.search(text) or _FIELD_IN_TEXT.search(fields.get("when") or ""):
            self.problems.warn(
                self._at(line),
                f"{match[0].strip()} is read as text; "
                "to make it count, write a sub-bullet such as `- points: 2` or `- required: yes`",
            )
        own = fields.get("category") or ""
        under = (*(text for _, text in self._above), *self._lead_in, self._group, own, *more)
        fields["category"] = own or self._category
        self.rules.append(Rule(fields, self.path, line.number, None, under, is_prose))

    def _at(self, line: SourceLine) -> str:
        return f"{self.path}:{line.number}"


def _field_of(line: SourceLine) -> str | None:
    if line.is_code or not (match := _FIELD.fullmatch(line.content)):
        return None
    return None if _is_prose(match[1], match[2]) else _field_named(match[1])


def _field_named(title: str) -> str | None:
    name = "check" if title.lower() == "check" else NAMED.meaning(field_name(title))
    return name if name in _FIELDS else None


def _is_prose(title: str, value: str) -> bool:
    """`Required: Python 3.12` is no field. In lower case, it is one with a mistake."""
    name = _field_named(title)
    if not name or title.islower() or " " not in value:
        return False
    try:
        check_field(name, value)
    except FieldError:
        return not (name == "check" and _LIKE_A_CHECK.search(value))
    return name == "id" and len(value.split()) > _LABEL_WORDS


def _continues(start: SourceLine, line: SourceLine, is_nested: bool) -> bool:
    """Whether a line belongs to the field that opens at `start`."""
    if line.marker or line.is_code:
        return line.is_inside(start)
    return is_nested or line.text[0].islower()


def _joined(lines: Sequence[SourceLine]) -> str:
    """Wrapped lines are joined. Bullets, rows and code keep their own."""
    first, *others = lines
    pieces, above = [first.text], first
    for line in others:
        if line.marker or line.is_code or above.is_code or line.text[0] in "|>":
            pieces.append("\n" + " " * (line.indent - first.indent) + line.text)
        else:
            pieces.append(f" {line.text}")
        above = line
    return "".join(pieces).strip()
