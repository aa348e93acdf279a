"""A task file saved from a spreadsheet: one row per criterion, gathered into tasks."""

import ast
import io
import json
import math
import re
import tokenize
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from ruverbench_cli.core.errors import FieldError, UsageError
from ruverbench_cli.core.files.json_records import Record
from ruverbench_cli.core.files.sheets import read_table, unguard_id
from ruverbench_cli.inputs import criteria
from ruverbench_cli.inputs.context import TaskContext
from ruverbench_cli.inputs.fields import NamedRecords, Vocabulary, as_points, reporting
from ruverbench_cli.inputs.problems import Problems

_TOTAL = re.compile(
    r"\W*((sub|grand|max(imum)?|overall)\W*)?(totals?|sum)( (points|pts|score|weight))*\W*",
    re.IGNORECASE,
)
_LIST_START = re.compile(r"""\[\s*(['"]|\{\s*['"])""")
_BULLET = re.compile(r"\s*([-*•]|\d+[.)])\s+")
_ONE_CRITERION_ONLY = ("id", "points", "label", "when", "guidance", "check")


class CriterionRows:
    """Takes a sheet's rows in order, with their columns under the standard names."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._points: list[float] = []
        self._category: str | None = None
        self._may_be_merged = True

    def is_total(self, cells: dict[str, Any]) -> bool:
        """Whether the row adds up the ones above it."""
        titles = [cells["desc"]] if cells.get("desc") else filter(None, cells.values())
        if not any(map(_TOTAL.fullmatch, titles)):
            return False
        if cells.get("points") is None:
            if not cells.get("desc"):
                return False
        else:
            total = as_points(cells["points"])
            for points in (self._points, [max(each, 0) for each in self._points]):
                if any(math.isclose(total, part) for part in accumulate(reversed(points))):
                    return True
        raise FieldError(
            "looks like a total, but is not the sum of the points above it; "
            "delete the row, or word the criterion as a statement"
        )

    def criteria(self, row: Record, cells: dict[str, Any]) -> list[Record]:
        """The row's criterion, or those that its cell lists."""
        if not any(cells.get(name) for name in ("desc", "points", "label")):
            self._category = cells.get("category") or self._category
            return []
        self._fill_category(row, cells)
        try:
            self._points.append(as_points(cells.get("points") or 1))
        except FieldError:
            self._points.append(0)  # reported with its criterion
        items = listed_in(cells.get("desc") or "")
        if items is None:
            return [row.holding(cells)]
        if len(items) > 1 and (name := next(filter(cells.get, _ONE_CRITERION_ONLY), None)):
            raise FieldError(
                f"lists {len(items)} criteria in a cell, but has one {name!r}; give each a row"
            )
        shared = {name: cell for name, cell in cells.items() if cell and name != "desc"}
        return [
            row.holding(shared | (item if isinstance(item, dict) else {"desc": item}))
            for item in items
        ]

    def _fill_category(self, row: Record, cells: dict[str, Any]) -> None:
        """Once saved, a merged cell has its value in its first row only."""
        if cells.get("category"):
            self._category = cells["category"]
        elif self._category is None:
            self._may_be_merged = False
        elif self._may_be_merged:
            cells["category"] = self._category
            message = "a blank category takes the one above it, as in a merged cell"
            self._problems.tally(row.locator(), message)


def criteria_in_rows(table: Iterable[Record], problems: Problems) -> Iterator[Record]:
    """Of a checklist's sheet or table."""
    rows = NamedRecords(table, criteria.NAMED)
    criterion_rows = CriterionRows(problems)
    for row in rows:
        with reporting(row, problems):
            cells = rows.names.renamed(row.value)
            if criterion_rows.is_total(cells):
                continue
            cells["id"] = cells.get("id") and unguard_id(cells["id"])
            found = criterion_rows.criteria(row, cells)
            if not found and any(cells[name] for name in cells if name != "category"):
                problems.tally(row.locator(), "a row without a criterion is skipped")
            yield from found


def listed_in(text: str) -> list[Any] | None:
    """The items of a list that was saved as text: as JSON, by Python, or a bullet a line."""
    lines = [line for line in text.split("\n") if line.strip()]
    if len(lines) > 1 and all(map(_BULLET.match, lines)):
        return [_BULLET.sub("", line, count=1) for line in lines]
    if not (_LIST_START.match(text) and text.endswith("]")):
        return None
    for parse in (json.loads, _python_list):
        try:
            if isinstance(items := parse(text), list):
                return items
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise FieldError("the criteria look like a list, but it cannot be read; give each a row")


def _python_list(text: str) -> object:
    with warnings.catch_warnings(action="ignore"):
        items = ast.literal_eval(text)
        tokens = tokenize.generate_tokens(io.StringIO(text).readline)
        kinds = [token.type for token in tokens if token.type != tokenize.NL]
    # NumPy prints a list without commas, which Python would read as one long string.
    if (tokenize.STRING, tokenize.STRING) in pairwise(kinds):
        raise ValueError
    return items


_TASK_COLUMNS = ("input", "output", "output_file", "attachments", "output_files", "version")


def read_task_sheet(
    path: Path,
    task_aliases: Mapping[str, Sequence[str]],
    context: TaskContext,
    needs_criteria: bool,
    problems: Problems,
) -> tuple[Iterator[Record], dict[str, dict[str, str]]]:
    """The tasks, and by id their cells in the further columns that have one value a task.

    A blank id continues the task above, as merged cells do once saved.
    """
    aliases = criteria.ALIASES | {name: task_aliases[name] for name in ("id", *_TASK_COLUMNS)}
    aliases["desc"] = ("criterion|description|text|criteria|rubric", "rubrics", *aliases["desc"])
    vocabulary = Vocabulary(aliases | {"criterion_id": ()})
    columns = ("id", "input", "desc") if needs_criteria else ("id", "input")
    rows = NamedRecords(read_table(path, columns, vocabulary.meaning), vocabulary)
    criterion_rows = CriterionRows(problems)
    tasks: dict[str, Record] = {}
    further: dict[str, dict[str, str]] = {}
    of_criteria: dict[str, None] = {}
    task_id = None
    for row in rows:
        with reporting(row, problems):
            cells = rows.names.renamed(row.value)
            if criterion_rows.is_total(cells):
                continue
            task_id = unguard_id(cells["id"]) if cells["id"] else task_id
            if task_id is None:
                raise FieldError("'id' is missing")
            first = tasks.setdefault(task_id, row.holding({"id": task_id, "criteria": []}))
            own = {name: cells.pop(name) for name in _TASK_COLUMNS if name in cells}
            context.offer([name for name in cells if cells[name] and name not in aliases])
            for name in context.names:
                if vocabulary.meaning(name) not in {None, "category", "id", *_TASK_COLUMNS}:
                    raise UsageError(f"--context {name}: is a column of the criteria, not the task")
                if name in cells:
                    own[name] = cells[name] if name in aliases else cells.pop(name)
            for name, cell in own.items():
                if cell and first.value.setdefault(name, cell) != cell:
                    raise FieldError(
                        f"task {task_id!r} has another {name} at {first.where}; "
                        "is the id a duplicate, or missing on this row?"
                    )
            criterion_id = cells.pop("criterion_id", None)
            cells["id"] = criterion_id and unguard_id(criterion_id)
            for name in [name for name in cells if cells[name] and name not in aliases]:
                if criteria.resembles_criterion_field(name):
                    continue
                cell = cells.pop(name)
                if further.setdefault(task_id, {}).setdefault(name, cell) != cell:
                    of_criteria[name] = None
            first.value["criteria"] += criterion_rows.criteria(row, cells)
    problems.unused(path, (name for name in of_criteria if name != "tags"))
    return iter(tasks.values()), {
        task_id: {name: cell for name, cell in own.items() if name not in of_criteria}
        for task_id, own in further.items()
    }
