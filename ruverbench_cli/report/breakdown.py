"""The output of `score --by`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal

from ruverbench_cli.analysis.ranking import Leaderboard
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.stats.rubric import Part, by_criterion, by_task
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.report.caveats import caveats_of, dataset_caveats
from ruverbench_cli.report.conclusion import openings
from ruverbench_cli.report.document import Block, Document, Table, one_line, percent, span
from ruverbench_cli.report.score_data import score_data

By = Literal["criterion", "task"]
_TEXT_CHARS = 200
_COUNTS = {"passed": "Pass", "failed": "Fail", "not_applicable": "N/A", "missing": "Missing"}


def breakdown_document(
    boards: Sequence[Leaderboard], results: Sequence[RunResult], by: By
) -> Document:
    if not results or any(result.dataset.is_release for result in results):
        raise UsageError("--by is for your own tasks; on the benchmark, use `ruverbench errors`")
    opening = openings(boards)
    blocks: list[Block] = [each.note for each in opening]
    data, records = score_data(boards, results), []
    data["conclusions"] = [each.text for each in opening]
    for result, run in zip(results, data["runs"], strict=True):
        rows = breakdown_rows(result, by)
        run[f"by_{by}"] = rows
        records += [_flat(result, row) for row in rows]
        blocks.append(breakdown_table(result, rows, by))
    return Document([*blocks, *caveats_of(results), *dataset_caveats(results)], data, records)


def breakdown_rows(result: RunResult, by: By) -> list[dict[str, Any]]:
    parts = by_task(result.items, result.clip) if by == "task" else by_criterion(result.items)
    return [_names(result, part, by) | _figures(part) for part in parts]


def _names(result: RunResult, part: Part, by: By) -> dict[str, Any]:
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


def _figures(part: Part) -> dict[str, Any]:
    return {name: value for name, value in asdict(part).items() if name != "item"}


def _flat(result: RunResult, row: dict[str, Any]) -> dict[str, Any]:
    low, high = row["interval"] or (None, None)
    rest = {name: value for name, value in row.items() if name != "interval"}
    return {"run": result.name, **rest, "score_low": low, "score_high": high}


def breakdown_table(result: RunResult, rows: Sequence[dict[str, Any]], by: By) -> Table:
    counts = [
        name for name in _COUNTS if name in {"passed", "failed"} or any(r[name] for r in rows)
    ]
    cells = [
        [
            one_line(("Avoids: " if row.get("points", 0) < 0 else "") + row[by], _TEXT_CHARS),
            *(percent(row["score"], 1), span(row["interval"])),
            *(f"{row[name]:,}" for name in counts),
        ]
        for row in rows
    ]
    title = f"{result.name} on {result.dataset.name}: by {by}, worst first (%)"
    if rubric := result.rubric:
        title += f"; overall {percent(rubric.score, 1)} ({span(rubric.interval)})"
    return Table(
        title, [by.title(), "Score", "95% interval", *map(_COUNTS.__getitem__, counts)], cells
    )
