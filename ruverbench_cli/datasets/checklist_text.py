"""A checklist written as text or Markdown.

It is read by lines rather than as CommonMark, which would join plain lines into a paragraph, and
take a sub-bullet two spaces under `1.` for a new list.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ruverbench_cli.datasets.checklist_wording import changes_meaning
from ruverbench_cli.datasets.criteria import NAMED
from ruverbench_cli.datasets.findings import Findings
from ruverbench_cli.errors import Problem
from ruverbench_cli.files.json_records import Record
from ruverbench_cli.files.markdown import Line, read_markdown, table_cells
from ruverbench_cli.files.sheets import named_cells
from ruverbench_cli.files.text import field_name

_FIELDS = ("when", "guidance", "points", "required", "id", "negative", "category")
_FIELD = re.compile(r"[*_`]*([A-Za-z]+)[*_`]*\s*[:：](?:[*_`]+(?=\s))?\s*(.*)")
_NUMBER = r"[+\-−]?\d+([.,]\d+)?"
_FIELD_IN_TEXT = re.compile(
    rf"[(\[]\s*({_NUMBER}\s*(points?|pts?)|(points?|weight)\W+\d+|required|[+\-−]\d+)\s*[)\]]"
    rf"|(\s[-–—]|[:;|])\s*{_NUMBER}\s*(points?|pts?)\.?$"
    r"|[(\[;|,]\s*((points|weight):\s*[+\-−]?\d+|(when|required):\s*\w+)",
    re.IGNORECASE,
)

RowReader = Callable[[Iterable[Record]], Iterable[Record]]


def read_checklist_text(
    path: Path, findings: Findings, from_rows: RowReader
) -> tuple[list[Record], dict[str, list[str]]]:
    """The criteria, and by place what each stands under. `from_rows` reads a table's rows."""
    lines = read_markdown(path)
    reader = _Reader(path, findings, any(line.kind in {"item", "row"} for line in lines))
    title = _title(lines)
    table: list[Line] = []
    for line in [*lines, Line(0, "blank")]:
        if line.kind == "row":
            table.append(line)
            continue
        if table:
            reader.add_table(table, from_rows)
            table = []
        if line is not title:
            reader.add(line)
    reader.check_fields()
    if not reader.has_list:
        _refuse_unmarked_title(lines, reader)
        _refuse_headings_as_rules(reader)
    return reader.criteria, reader.lead_ins


def _title(lines: list[Line]) -> Line | None:
    """A heading before every criterion, with no other of its level."""
    headings = [line for line in lines if line.kind == "heading"]
    if not headings or any(other.level <= headings[0].level for other in headings[1:]):
        return None
    first = next((line for line in lines if line.kind in {"item", "row"}), None)
    is_title = first is None or headings[0].number < first.number
    return headings[0] if is_title and not changes_meaning(headings[0].text) else None


def _refuse_unmarked_title(lines: list[Line], reader: "_Reader") -> None:
    """Among plain lines, one that stands apart above the rest may be a title or an introduction."""
    numbers = [line.number for line in lines if line.kind == "text" and not line.indent]
    blanks = {line.number for line in lines if line.kind == "blank"}
    apart = [number for number in numbers[:-1] if number + 1 in blanks]
    if len(reader.criteria) > 2 and apart == [numbers[0]] == [reader.criteria[0].line]:
        reader.refuse(
            numbers[0],
            "stands apart: if it is not a criterion, start it with #; if it is, close the gap",
        )


def _refuse_headings_as_rules(reader: "_Reader") -> None:
    """With one plain line under each heading, the heading may be the rule and the line a note."""
    categories = [record.value["category"] for record in reader.criteria]
    if len(set(categories)) == len(categories) > 1 and all(categories[1:]):
        message = "is the criterion this line, or its heading? Give each criterion a bullet"
        reader.findings.problems.append(Problem(reader.criteria[-1].where, message))


@dataclass
class _Reader:
    path: Path
    findings: Findings
    has_list: bool
    """With a list or table, lines outside it are prose. Without, each line is a criterion."""
    criteria: list[Record] = field(default_factory=list)
    lead_ins: dict[str, list[str]] = field(default_factory=dict)
    _category: str | None = None
    _headings: list[Line] = field(default_factory=list)
    _prose: list[str] = field(default_factory=list)
    """The lines that introduce the current list."""
    _is_prose_used: bool = False
    _open: Line | None = None
    """The line of the criterion that further lines may add to."""
    _open_field: str = "desc"
    _after_blank: bool = True

    def add(self, line: Line) -> None:
        if line.kind == "code":
            self.refuse(line.number, "a code block cannot be a criterion; put it in `backticks`")
        elif line.kind == "heading":
            self._category, self._prose, self._open = line.text.rstrip(":"), [], None
            self._headings = [
                *(above for above in self._headings if above.level < line.level),
                line,
            ]
        elif line.kind != "blank":
            self._add_text(line)
        self._after_blank = line.kind == "blank"

    def add_table(self, lines: list[Line], from_rows: RowReader) -> None:
        header = [field_name(cell.strip("*_`")) for cell in table_cells(lines[0])]
        self._open = None
        if "desc" not in map(NAMED.meaning, header):
            self.refuse(lines[0].number, "a table needs a column named criterion or description")
            return
        for record in from_rows(self._rows(header, lines[1:])):
            record.value["category"] = record.value.get("category") or self._category
            self._start(record)

    def check_fields(self) -> None:
        for record in self.criteria:
            texts = (record.value.get(name) or "" for name in ("desc", "when"))
            if match := next(filter(None, map(_FIELD_IN_TEXT.search, texts)), None):
                self._refuse_at(
                    record.where,
                    f"{match[0].strip()} would be read as text; "
                    "write it as a sub-bullet, such as `- points: 2` or `- required: yes`",
                )

    def refuse(self, number: int, message: str) -> None:
        self._refuse_at(f"{self.path}:{number}", message)

    def _refuse_at(self, where: str, message: str) -> None:
        self.findings.problems.append(Problem(where, message))

    def _rows(self, header: list[str], lines: list[Line]) -> Iterator[Record]:
        for line in lines:
            cells = table_cells(line)
            if any(cells[len(header) :]):
                self.refuse(line.number, r"has more cells than the header; write | in text as \|")
            else:
                yield Record(named_cells(header, cells), self.path, line.number)

    def _add_text(self, line: Line) -> None:
        match = _FIELD.fullmatch(line.text)
        name = NAMED.meaning(match[1].lower()) if match else None
        is_nested = self._open is not None and line.indent > self._open.indent + 1
        if match and name in _FIELDS:
            if is_nested:
                self._set(line, name, match[2])
            else:
                self.refuse(line.number, f"indent `{match[1]}:` under the criterion that it is for")
        elif is_nested and (line.kind == "item" or self._may_be_field(line)):
            self.refuse(
                line.number,
                f"a sub-bullet must start with a field ({', '.join(_FIELDS)}) and a colon; "
                "unindent a criterion, and make a group a heading",
            )
        elif is_nested:
            self._continue(line)
        elif line.kind == "item":
            self._start_line(line)
        elif self._open and not self._after_blank and self._may_be_wrapped(line):
            if self.has_list and line.text[0].islower():
                self._continue(line)
            else:
                self.refuse(
                    line.number,
                    "indent this line if it continues the one above; else give each a bullet",
                )
        elif self.has_list or line.text.endswith((":", "：")):
            self._open = None
            self._introduce(line.text)
            what = "lines that are read as prose, not as criteria"
            self.findings.name(self.path, what, [str(line.number)])
        else:
            self._start_line(line)

    def _may_be_field(self, line: Line) -> bool:
        """Such as `Condition: ...`, which must not become part of the criterion."""
        return self._open_field != "guidance" and bool(re.match(r"[A-Z]\w+( \w+)?: ", line.text))

    def _introduce(self, text: str) -> None:
        if text.endswith((":", "：")) or re.search(r"\b(the following|below)\b", text):
            self._prose = [text] if self._is_prose_used else [*self._prose, text]
            self._is_prose_used = False

    def _may_be_wrapped(self, line: Line) -> bool:
        if self.has_list:
            return not line.text.endswith((":", "：")) or line.text[0].islower()
        above = self.criteria[-1].value["desc"]
        return bool(above.endswith(",") or (line.text[0].islower() and above[0].isupper()))

    def _start_line(self, line: Line) -> None:
        if line.text:
            self._start(
                Record({"desc": line.text, "category": self._category}, self.path, line.number)
            )
        self._open, self._open_field = line if line.text else None, "desc"

    def _start(self, record: Record) -> None:
        self.criteria.append(record)
        self.lead_ins[record.where] = [*self._prose, *(line.text for line in self._headings)]
        self._is_prose_used = True

    def _set(self, line: Line, name: str, text: str) -> None:
        fields = self.criteria[-1].value
        if name in fields and name != "category":
            self.refuse(line.number, f"this criterion already has `{name}:`")
        fields[name], self._open_field = text, name

    def _continue(self, line: Line) -> None:
        fields = self.criteria[-1].value
        fields[self._open_field] = f"{fields[self._open_field]} {line.text}".strip()
