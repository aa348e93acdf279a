"""The output of `score`: the conclusion, the tables behind it, and the caveats."""

from collections.abc import Iterator, Sequence

from ruverbench_cli.analysis.conclusion import Conclusion
from ruverbench_cli.analysis.findings import findings_of, pooled
from ruverbench_cli.analysis.people import people_of
from ruverbench_cli.analysis.ranking import Leaderboard, corrected_bounds, dataset_label
from ruverbench_cli.analysis.results.result import Rubric, RunResult
from ruverbench_cli.analysis.stats.correction import DEFAULT_WIDTH
from ruverbench_cli.report.agreement import (
    agreement_blocks,
    confidence_blocks,
    judges_table,
    people_blocks,
)
from ruverbench_cli.report.caveats import board_caveats, correction_notes, missing_table
from ruverbench_cli.report.conclusion import opening_notes, openings, with_ranks
from ruverbench_cli.report.document import (
    NONE,
    Block,
    Document,
    Table,
    compact,
    coverage,
    dollars,
    percent,
    score_cells,
    shown_score,
    span,
    task_word,
)
from ruverbench_cli.report.findings import broken_table
from ruverbench_cli.report.score_data import score_data, score_records
from ruverbench_cli.report.screen import ROWS, Steps, notes_in, screen, top

_Scored = Sequence[tuple[RunResult, Rubric]]


def score_document(
    boards: Sequence[Leaderboard],
    order: Sequence[RunResult],
    steps: Steps | None,
    width: float = DEFAULT_WIDTH,
) -> Document:
    """`order` is that of the runs in the JSON; `width`, the one wanted of a corrected interval.

    Without `steps` it has no screen, for a caller that draws its own.
    """
    opening = openings(boards)
    blocks: list[Block] = []
    for board in boards:
        blocks += board_tables(board, width)
        blocks += [block for people in people_of(board.results) for block in people_blocks(people)]
        if any(result.spend.tokens for result in board.results):
            blocks.append(spend_table(board.results))
    blocks += confidence_blocks(order)
    blocks += dict.fromkeys(note for board in boards for note in board_caveats(board))
    found, lead = [each.conclusion for each in opening], opening_notes(opening)
    shown = None
    if steps:
        tables = filter(None, (_one_table(each, max(3, ROWS // len(found))) for each in found))
        shown = screen([*lead, *tables, *notes_in(blocks)], _next_step(found[0], steps))
    data = score_data(boards, order, width) | {"conclusions": [each.text for each in opening]}
    return Document([*lead, *blocks], data, score_records(boards), shown)


def _one_table(found: Conclusion, most: int) -> Table | None:
    """The one that supports the conclusion."""
    board = found.board
    if found.first.measure == "agreement":
        return judges_table(board, bool(found.common_labels), most)
    result, *others = found.results
    is_lone = not (others or result.agreement)
    if (board.is_series or is_lone) and board.dataset.checklist_path:
        return broken_table(pooled(findings_of(found.results))[0], most)
    parts = next(_part_tables(board), None) if is_lone and result.is_complete else None
    return top(parts or _systems_table(found), most)


def _next_step(found: Conclusion, steps: Steps) -> str:
    results = found.results
    if not results:
        return ""
    if found.first.measure == "agreement":
        if len(results) > 1:
            return steps.to("for the best judge for the money", "tune")
        return steps.to("for what the judge got wrong", "errors")
    if found.is_between_unlabelled_judges:
        return steps.without("--run", "--clip").to("to label a sample", "review", "--serve")
    if len(results) > 1 and not found.board.is_series:
        return steps.to("for what flipped", "compare")
    return steps.to("for what was broken, and where", "findings")


def _systems_table(found: Conclusion) -> Table:
    """With labels, the score as corrected and as judged, and how good the judge is."""
    board, scored = found.board, _scored(found.board)
    table = _as_judged_table(board, scored)
    if any(rubric.corrected or result.agreement for result, rubric in scored):
        table = _labelled_table(board, scored)
    is_ranking = len(scored) > 1 and board.metric == "rubric"
    is_ranking &= not (found.is_between_unlabelled_judges or board.is_series)
    entries = [entry for entry in board.entries if entry.result and entry.result.rubric]
    return with_ranks(table, entries) if is_ranking else table


def _labelled_table(board: Leaderboard, scored: _Scored) -> Table:
    rows = [
        [
            *(result.name, *_corrected_cells(result), score_cells(rubric)[0]),
            percent(result.agreement.macro_bal_acc if result.agreement else None, 1),
        ]
        for result, rubric in scored
    ]
    title = f"{dataset_label(board.dataset)}: rubric score, and the judge's accuracy (%)"
    return Table(title, ["Run", "Corrected", "95% interval", "As judged", "Bal. acc."], rows)


def _corrected_cells(result: RunResult) -> list[str]:
    if not (result.rubric and (fixed := result.rubric.corrected)):
        return [NONE, NONE]
    return shown_score(fixed.score, fixed.interval, corrected_bounds(result.rubric, fixed))


def board_tables(board: Leaderboard, width: float = DEFAULT_WIDTH) -> Iterator[Block]:
    has_label_file = any(result.has_label_file for result in board.results)
    # With a label file, the system's score is the news and the judge's agreement its support.
    if board.metric == "rubric" or has_label_file:
        yield from rubric_blocks(board, width)
        yield from _part_tables(board)
        yield from filter(None, [_violations_table(board)])
        yield from agreement_blocks(board)
    else:
        yield from agreement_blocks(board)
        yield from rubric_blocks(board, width)
    if table := missing_table(board):
        yield table


def rubric_blocks(board: Leaderboard, width: float) -> Iterator[Block]:
    entries = [entry for entry in board.entries if entry.result and entry.result.rubric]
    if not (scored := _scored(board)):
        return
    is_ranking = board.metric == "rubric" and len(scored) > 1 and not board.is_series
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


def _part_tables(board: Leaderboard) -> Iterator[Table]:
    scored, tasks = _scored(board), f"{task_word(board.dataset).title()}s"
    categories = board.dataset.categories if len(board.dataset.categories) > 1 else []
    parts = {
        "category": [
            (name, result, found)
            for name in categories
            for result, rubric in scored
            if (found := rubric.categories.get(name))
        ],
        "tag": [
            (tag, result, found) for result, rubric in scored for tag, found in rubric.tags.items()
        ],
    }
    for kind, own in parts.items():
        if rows := [[name, r.name, *score_cells(of), str(of.tasks)] for name, r, of in own]:
            columns = [kind.title(), "Run", "Score", "95% interval", tasks]
            yield Table(f"By {kind} (%)", columns, rows, (0, 1))


def _violations_table(board: Leaderboard) -> Table | None:
    rows = [
        [result.name, form, percent(v.rate), span(v.interval), f"{v.violated} of {v.judged}"]
        for result, rubric in _scored(board)
        for form, v in rubric.violations.items()
        if form != "all" or len(rubric.violations) > 2
    ]
    columns = ["Run", "Form", "Rate", "95% interval", "Violated"]
    return Table("Violations of negative criteria (%)", columns, rows, (0, 1)) if rows else None


def _scored(board: Leaderboard) -> _Scored:
    return [(result, result.rubric) for result in board.results if result.rubric]


def _as_judged_table(board: Leaderboard, scored: _Scored) -> Table:
    rows = [
        [
            *(result.name, *score_cells(rubric)),
            f"{rubric.tasks}/{rubric.tasks + rubric.incomplete_tasks}",
            coverage(result.coverage),
        ]
        for result, rubric in scored
    ]
    title = f"{dataset_label(board.dataset)}: rubric score, as judged (%)"
    tasks = f"{task_word(board.dataset).title()}s"
    return Table(title, ["Run", "Score", "95% interval", tasks, "Coverage"], rows)


def _corrected_table(board: Leaderboard, scored: _Scored) -> Table | None:
    rows = [
        [
            *(result.name, *_corrected_cells(result)),
            *(percent(fixed.labels_only_score), span(fixed.labels_only_interval)),
            str(fixed.labelled_tasks),
        ]
        for result, rubric in scored
        if (fixed := rubric.corrected)
    ]
    title = f"Corrected for the judge's errors, on {dataset_label(board.dataset)} (%)"
    columns = ["Run", "Corrected", "95% interval", "Labels alone", "95% interval", "Labelled tasks"]
    return Table(title, columns, rows) if rows else None


def spend_table(results: Sequence[RunResult]) -> Table:
    rows = [
        [
            *(result.name, f"{spend.calls:,}" if spend.calls else NONE),
            *(compact(spend.prompt_tokens), percent(spend.cached_share, 1)),
            *(compact(spend.completion_tokens), dollars(spend.cost)),
        ]
        for result in results
        if (spend := result.spend).calls or spend.tokens
    ]
    columns = ["Run", "Calls", "Prompt tokens", "Cached %", "Reply tokens", "Cost"]
    return Table("Tokens and cost", columns, rows)
