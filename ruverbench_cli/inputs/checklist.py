"""Checklists: rules that apply to every task."""

from pathlib import Path

from ruverbench_cli.core.files.json_records import Record
from ruverbench_cli.core.files.read import is_sheet, is_yaml, read_values
from ruverbench_cli.core.files.sheets import read_table
from ruverbench_cli.core.files.text import field_name, first_line, suffix_of
from ruverbench_cli.inputs.criteria import NAMED, WrittenCriterion, lint, read_criteria
from ruverbench_cli.inputs.criterion_sheets import criteria_in_rows
from ruverbench_cli.inputs.fields import reporting
from ruverbench_cli.inputs.problems import Problems
from ruverbench_cli.inputs.rules import MARKDOWN_SUFFIXES, read_rules

_RULE_SUFFIXES = (*MARKDOWN_SUFFIXES, ".txt", ".text", "")


def read_checklist(
    path: Path, problems: Problems, held: list[Record] | None = None
) -> list[WrittenCriterion]:
    known = len(problems)
    records = _records(path, problems) if held is None else held
    holder = Record(records, path, 1)
    entries: list[WrittenCriterion] = []
    if any(_is_promptfoo(record.value) for record in records):
        message = (
            "is a promptfoo config, not a checklist; list the rules of its assertions in a file"
        )
        problems.refuse(str(path), message)
        return []
    with reporting(holder, problems):
        if len(records) == 1 and _is_document(records[0].value):
            holder = records[0]
        heading = _sole_key(path) if held is None and is_yaml(path) else ""
        entries = read_criteria(holder, problems, is_checklist=True, heading=heading)
    if not entries and not any(problem.fatal for problem in problems[known:]):
        problems.refuse(str(path), "holds no criteria")
    if problems.strict:
        problems += lint(entries, "")
    return entries


def _records(path: Path, problems: Problems) -> list[Record]:
    if suffix_of(path) in _RULE_SUFFIXES and not _has_tabbed_header(path):
        return read_rules(path, problems)
    if is_sheet(path):
        return list(criteria_in_rows(read_table(path, ("desc",), NAMED.meaning), problems))
    return list(read_values(path, problems))


def _sole_key(path: Path) -> str:
    from ruverbench_cli.core.files.yaml_records import key_of_list

    return key_of_list(path)


def _is_promptfoo(value: object) -> bool:
    """Its config, or one of its tests. Their lists would pass for groups of criteria."""
    if not isinstance(value, dict):
        return False
    has_models = {"providers", "targets"} & value.keys() and {"prompts", "tests"} & value.keys()
    tests = value["tests"] if isinstance(value.get("tests"), list) else [value]
    return bool(has_models) or any(isinstance(test, dict) and "assert" in test for test in tests)


def _is_document(value: object) -> bool:
    """`{"description": ..., "criteria": [...]}` describes a checklist, and is not a criterion."""
    return isinstance(value, dict) and any(
        isinstance(item, list | dict) and field_name(name) != "tags" for name, item in value.items()
    )


def _has_tabbed_header(path: Path) -> bool:
    """A spreadsheet saves tab-separated text as `.txt`."""
    cells = first_line(path).decode("utf-8-sig", errors="replace").split("\t")
    return len(cells) > 1 and "desc" in (NAMED.meaning(field_name(cell)) for cell in cells)
