"""The tables of systems' rubric scores."""

from collections.abc import Iterator, Sequence

from ruverbench_cli.analysis.ranking import Leaderboard, dataset_label
from ruverbench_cli.analysis.results.result import Rubric, RunResult
from ruverbench_cli.report.correction import correction_notes
from ruverbench_cli.report.document import Block, Table, coverage, percent, span
from ruverbench_cli.report.ranks import with_ranks

_Scored = Sequence[tuple[RunResult, Rubric]]


def rubric_blocks(board: Leaderboard, width: float) -> Iterator[Block]:
    entries = [entry for entry in board.entries if entry.result and entry.result.rubric]
    if not (scored := _scored(board)):
        return
    is_ranking = board.metric == "rubric" and len(scored) > 1
    if corrected := _corrected_table(board, scored):
        yield with_ranks(corrected, entries) if is_ranking and board.is_corrected else corrected
        yield from correction_notes([result for result, _ in scored], width)
    judged = _as_judged_table(board, scored)
    yield with_ranks(judged, entries) if is_ranking and not board.is_corrected else judged
    if rows := [
        [
            *(result.name, percent(passes.any), span(passes.any_interval)),
            *(percent(passes.all), span(passes.all_interval), f"{passes.attempts:,}"),
        ]
        for result, rubric in scored
        if (passes := rubric.passes)
    ]:
        columns = ["Run", "Any attempt", "95% interval", "All attempts", "95% interval", "Attempts"]
        yield Table("Tasks passed in full (%)", columns, rows)


def rubric_details(board: Leaderboard) -> Iterator[Table]:
    """By category, by tag, and the violations."""
    scored = _scored(board)
    rows = [
        [name, result.name, percent(found.score), span(found.interval), str(found.tasks)]
        for name in board.dataset.categories
        for result, rubric in scored
        if (found := rubric.categories.get(name))
    ]
    if rows and len(board.dataset.categories) > 1:
        columns = ["Category", "Run", "Score", "95% interval", "Tasks"]
        yield Table("By category (%)", columns, rows, (0, 1))
    if rows := [
        [tag, result.name, percent(found.score), span(found.interval), str(found.tasks)]
        for result, rubric in scored
        for tag, found in rubric.tags.items()
    ]:
        yield Table("By tag (%)", ["Tag", "Run", "Score", "95% interval", "Tasks"], rows, (0, 1))
    if rows := [
        [result.name, form, percent(v.rate), span(v.interval), f"{v.violated} of {v.judged}"]
        for result, rubric in scored
        for form, v in rubric.violations.items()
        if form != "all" or len(rubric.violations) > 2
    ]:
        columns = ["Run", "Form", "Rate", "95% interval", "Violated"]
        yield Table("Violations of negative criteria (%)", columns, rows, (0, 1))


def _scored(board: Leaderboard) -> _Scored:
    return [(e.result, e.result.rubric) for e in board.entries if e.result and e.result.rubric]


def _as_judged_table(board: Leaderboard, scored: _Scored) -> Table:
    rows = [
        [
            *(result.name, percent(rubric.score), span(rubric.interval)),
            f"{rubric.tasks}/{rubric.tasks + rubric.incomplete_tasks}",
            coverage(result.coverage),
        ]
        for result, rubric in scored
    ]
    title = f"{dataset_label(board.dataset)}: rubric score, as judged (%)"
    return Table(title, ["Run", "Score", "95% interval", "Tasks", "Coverage"], rows)


def _corrected_table(board: Leaderboard, scored: _Scored) -> Table | None:
    rows = [
        [
            *(result.name, percent(fixed.score), span(fixed.interval)),
            *(percent(fixed.labels_only_score), span(fixed.labels_only_interval)),
            str(fixed.labelled_tasks),
        ]
        for result, rubric in scored
        if (fixed := rubric.corrected)
    ]
    title = f"Corrected for the judge's errors, on {dataset_label(board.dataset)} (%)"
    columns = ["Run", "Corrected", "95% interval", "Labels alone", "95% interval", "Labelled tasks"]
    return Table(title, columns, rows) if rows else None
