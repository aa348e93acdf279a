"""The output of `score --by`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from ruverbench_cli.analysis.ranking import Leaderboard
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.slices import CRITERION, TASK, SliceScore, find_field, slice_scores
from ruverbench_cli.analysis.stats.rubric import Subscore, by_criterion, by_task
from ruverbench_cli.report.caveats import caveats_of, correction_notes
from ruverbench_cli.report.conclusion import opening_notes, openings
from ruverbench_cli.report.document import (
    NONE,
    Document,
    Note,
    Table,
    as_rule,
    coverage,
    one_line,
    percent,
    score_cells,
    span,
)
from ruverbench_cli.report.score_data import score_data
from ruverbench_cli.report.screen import ROWS, screen, top

_TEXT_CHARS = 200
_COUNTS = {"passed": "Pass", "failed": "Fail", "not_applicable": "N/A", "missing": "Missing"}


def breakdown_document(
    boards: Sequence[Leaderboard], results: Sequence[RunResult], name: str
) -> Document:
    field = find_field(results, name)
    by = field.name
    sliced = None if by in {CRITERION, TASK} else slice_scores(results, field)
    opening = openings(boards)
    tables = []
    data, records = score_data(boards, results), []
    data["conclusions"] = [each.text for each in opening]
    for at, (result, run) in enumerate(zip(results, data["runs"], strict=True)):
        if sliced is None:
            rows = _rows(result, by)
            tables.append(_table(result, rows, by))
        else:
            rows = list(map(asdict, sliced[at]))
            tables.append(_slice_table(result, sliced[at], by))
        run[f"by_{by}"] = rows
        records += [_flat(result, row if sliced is None else {"field": by} | row) for row in rows]
    lead, notes = opening_notes(opening), list(dict.fromkeys(_caveats(boards)))
    # The worst come first, except among slices, which have an order of their own.
    most = max(3, ROWS // len(tables))
    shown = screen([*lead, *(each if sliced else top(each, most) for each in tables), *notes])
    return Document([*lead, *tables, *notes], data, records, shown)


def _caveats(boards: Sequence[Leaderboard]) -> Iterator[Note]:
    for board in boards:
        yield from caveats_of(board.results)
        if any(r.rubric and r.rubric.corrected for r in board.results):
            yield from correction_notes(board.results)


def _rows(result: RunResult, by: str) -> list[dict[str, Any]]:
    parts = by_task(result.items, result.clip) if by == "task" else by_criterion(result.items)
    return [_names(result, part, by) | _figures(part) for part in parts]


def _names(result: RunResult, part: Subscore, by: str) -> dict[str, Any]:
    item = result.items.row(part.item, named=True)
    if by == "task":
        return {"task": item["task_id"], "attempts": len(result.dataset.tasks[item["task_id"]])}
    criterion = result.dataset.criterion(item["case_id"], item["criterion_id"])
    return {
        "criterion_id": criterion.id,
        "criterion": criterion.text,
        "when": criterion.when,
        "points": criterion.points,
    }


def _figures(part: Subscore) -> dict[str, Any]:
    return {name: value for name, value in asdict(part).items() if name != "item"}


def _flat(result: RunResult, row: dict[str, Any]) -> dict[str, Any]:
    low, high = row["interval"] or (None, None)
    rest = {name: value for name, value in row.items() if name not in {"interval", "violations"}}
    flat = {"run": result.name, **rest, "score_low": low, "score_high": high}
    if broken := row.get("violations"):
        low, high = broken["interval"] or (None, None)
        flat |= {"violation_rate": broken["rate"], "violation_rate_low": low}
        flat |= {"violation_rate_high": high}
    return flat


def _table(result: RunResult, rows: Sequence[dict[str, Any]], by: str) -> Table:
    counts = [
        name for name in _COUNTS if name in {"passed", "failed"} or any(r[name] for r in rows)
    ]
    cells = [
        [
            one_line(as_rule(row[by], row.get("points", 0)), _TEXT_CHARS),
            percent(row["score"], 1),
            span(row["interval"] if row["passed"] + row["failed"] > 1 else None),
            *(f"{row[name]:,}" for name in counts),
        ]
        for row in rows
    ]
    columns = [by.title(), "Score", "95% interval", *map(_COUNTS.__getitem__, counts)]
    table = Table(_title(result, f"{by}{_basis(result)}, worst first"), columns, cells)
    return table.without("95% interval") if by == TASK else table


def _basis(result: RunResult) -> str:
    return ", as judged" if result.has_label_file else ""


def _title(result: RunResult, by: str) -> str:
    title = f"{result.name} on {result.dataset.name}: by {by} (%)"
    if rubric := result.rubric:
        title += f"; overall {score_cells(rubric)[0]}"
    return title


def slice_name(value: str | None) -> str:
    return "(none)" if value is None else one_line(value, _TEXT_CHARS)


def _slice_table(result: RunResult, slices: Sequence[SliceScore], by: str) -> Table:
    columns = [by.capitalize(), "Score", "95% interval", "Tasks", "Coverage"]
    rows = [
        [
            *(slice_name(each.value), percent(each.score, 1)),
            span(each.interval if each.tasks > 1 else None),
            *(f"{each.tasks:,}/{each.total_tasks:,}", coverage(each.coverage)),
        ]
        for each in slices
    ]
    if any(each.violations for each in slices):
        columns += ["Violations", "95% interval"]
        for row, broken in zip(rows, (each.violations for each in slices), strict=True):
            row += [percent(broken.rate, 1), span(broken.interval)] if broken else [NONE, NONE]
    return Table(_title(result, by + _basis(result)), columns, rows)
