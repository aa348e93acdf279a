"""Checklists: criteria that apply to every task."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ruverbench_cli.datasets.checklist_text import read_checklist_text
from ruverbench_cli.datasets.checklist_wording import misreading
from ruverbench_cli.datasets.criteria import NAMED, Entry, read_criteria
from ruverbench_cli.datasets.criterion_rows import CriterionRows
from ruverbench_cli.datasets.fields import reporting
from ruverbench_cli.datasets.findings import Findings
from ruverbench_cli.datasets.lints import lint
from ruverbench_cli.datasets.names import NamedRecords
from ruverbench_cli.errors import Problem
from ruverbench_cli.files.json_records import Record
from ruverbench_cli.files.read import is_sheet, read_values
from ruverbench_cli.files.sheets import read_table, unguard_id
from ruverbench_cli.files.text import field_name, first_line, suffix_of

TEXT_SUFFIXES = (".md", ".markdown", ".mdc", ".txt", ".text", "")


def read_checklist(path: Path, findings: Findings, held: list[Record] | None = None) -> list[Entry]:
    known = len(findings.problems)
    records, lead_ins = _records(path, findings) if held is None else (held, {})
    holder = Record(records, path, 1)
    entries: list[Entry] = []
    with reporting(holder, findings.problems):
        if len(records) == 1 and _is_document(records[0].value):
            holder = records[0]
        entries = read_criteria(holder, findings, is_checklist=True)
    for entry in entries:
        above = [*lead_ins.get(entry.record.where, ()), entry.criterion.category]
        if message := misreading(entry.criterion, above):
            findings.problems.append(Problem(entry.record.where, message))
    if not entries and not any(problem.fatal for problem in findings.problems[known:]):
        findings.problems.append(Problem(str(path), "holds no criteria"))
    if findings.strict:
        findings.problems += lint(entries, "")
    return entries


def _records(path: Path, findings: Findings) -> tuple[list[Record], dict[str, list[str]]]:
    if suffix_of(path) in TEXT_SUFFIXES and not _has_tabbed_header(path):
        return read_checklist_text(path, findings, lambda rows: _from_rows(rows, findings))
    if is_sheet(path):
        return list(_from_rows(read_table(path, ("desc",), NAMED.meaning), findings)), {}
    return list(read_values(path, findings.problems)), {}


def _is_document(value: object) -> bool:
    """`{"description": ..., "criteria": [...]}` describes a checklist, and is not a criterion."""
    return isinstance(value, dict) and any(
        isinstance(item, list | dict) and field_name(name) != "tags" for name, item in value.items()
    )


def _has_tabbed_header(path: Path) -> bool:
    """A spreadsheet saves tab-separated text as `.txt`."""
    cells = first_line(path).decode("utf-8-sig", errors="replace").split("\t")
    return len(cells) > 1 and "desc" in (NAMED.meaning(field_name(cell)) for cell in cells)


def _from_rows(table: Iterable[Record], findings: Findings) -> Iterator[Record]:
    rows = NamedRecords(table, NAMED)
    criterion_rows = CriterionRows(findings)
    for row in rows:
        with reporting(row, findings.problems):
            cells = rows.names.renamed(row.value)
            if criterion_rows.is_total(cells):
                continue
            cells["id"] = cells.get("id") and unguard_id(cells["id"])
            criteria = criterion_rows.criteria(row, cells)
            if not criteria and any(cells[name] for name in cells if name != "category"):
                findings.count(row.locator(), "a row without a criterion is skipped")
            yield from criteria
