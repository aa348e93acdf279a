"""The output of `score`: the conclusion, the tables behind it, and the caveats."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from ruverbench_cli.analysis.mistakes import disputed_criteria
from ruverbench_cli.analysis.people import Accord, Dispute, People, people_of
from ruverbench_cli.analysis.ranking import (
    Entry,
    Leaderboard,
    by_outputs,
    dataset_label,
    on_common_items,
)
from ruverbench_cli.analysis.results.result import Rubric, RunResult
from ruverbench_cli.analysis.stats.agreement import Agreement, CategoryAgreement, Confidence
from ruverbench_cli.analysis.stats.correction import DEFAULT_WIDTH
from ruverbench_cli.labels.rows import RULING, as_word
from ruverbench_cli.report.caveats import board_caveats, correction_notes, missing_table
from ruverbench_cli.report.conclusion import openings
from ruverbench_cli.report.document import (
    NONE,
    Block,
    Document,
    Listing,
    Note,
    Table,
    compact,
    counted,
    coverage,
    dollars,
    one_line,
    percent,
    points,
    span,
)
from ruverbench_cli.report.score_data import score_data, score_records

_DISPUTES_SHOWN = 5
_CATEGORY_COLUMNS = 6
_TEXT_CHARS = 200
_Scored = Sequence[tuple[RunResult, Rubric]]


def score_document(
    boards: Sequence[Leaderboard],
    order: Sequence[RunResult] = (),
    width: float = DEFAULT_WIDTH,
    details: Sequence[Block] = (),
    is_brief: bool = False,
) -> Document:
    """`order` is that of the runs in the JSON; `width`, the one wanted of a corrected interval.

    A brief one has tables of scores only to rank several runs.
    """
    opening = openings(boards)
    blocks: list[Block] = [each.note for each in opening]
    for board in boards:
        results = [entry.result for entry in board.entries if entry.result]
        if not is_brief:
            blocks += board_tables(board, width)
        elif len(results) > 1:
            blocks += [*rubric_blocks(board, width), *filter(None, [missing_table(board)])]
        blocks += [block for people in people_of(results) for block in people_blocks(people)]
        if any(result.spend.tokens for result in results):
            blocks.append(spend_table(results))
    blocks += details
    blocks += dict.fromkeys(note for board in boards for note in board_caveats(board))
    data = score_data(boards, order, width) | {"conclusions": [each.text for each in opening]}
    return Document(blocks, data, score_records(boards))


def board_tables(board: Leaderboard, width: float = DEFAULT_WIDTH) -> Iterator[Block]:
    has_label_file = any(entry.result and entry.result.has_label_file for entry in board.entries)
    # With a label file, the system's score is the news and the judge's agreement its support.
    if board.metric == "rubric" or has_label_file:
        yield from rubric_blocks(board, width)
        yield from rubric_details(board)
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


def agreement_blocks(board: Leaderboard) -> Iterator[Block]:
    labelled = [entry for entry in board.entries if entry.agreement]
    if len(labelled) == 1:
        yield from _one_judge(labelled[0], board)
    elif labelled:
        yield from _leaderboard_blocks(labelled, board)
    if common := on_common_items(board):
        rows = [
            [
                str(each.rank),
                each.name,
                percent(each.score),
                span(each.interval),
                percent(each.worst_case),
            ]
            for each in common
        ]
        title = f"On the {counted(common[0].items, 'label')} that every judge has a verdict on (%)"
        columns = ["#", "Judge", "Bal. acc.", "95% interval", "Worst case, on all"]
        yield Table(title, columns, rows, (1,))
    results = [entry.result for entry in board.entries if entry.result]
    if disputes := disputed_criteria([result for result in results if result.has_label_file]):
        rows = [
            [one_line(d.criterion, 200), f"{d.disagreements} of {d.labelled}"]
            for d in disputes[:_DISPUTES_SHOWN]
        ]
        title = "Where the judge and your labels differ most (likely vague criteria)"
        yield Table(title, ["Criterion", "Differ"], rows)


def _one_judge(entry: Entry, board: Leaderboard) -> Iterator[Block]:
    def row(
        name: str, scores: Sequence[float | None], of: Agreement | CategoryAgreement
    ) -> list[str]:
        counts = (of.confusion.tp, of.confusion.fn, of.confusion.tn, of.confusion.fp)
        return [
            *(name, percent(scores[0]), span(of.interval)),
            *(percent(recall, 1) for recall in scores[1:]),
            *(f"{count:g}" for count in counts),
            coverage(of.coverage),
        ]

    if (found := entry.agreement) is None:
        return
    rows = [
        row(name, (c.balanced_accuracy, c.positive_recall, c.negative_recall), c)
        for name, c in found.categories.items()
    ]
    macro = (found.macro_bal_acc, found.macro_positive_recall, found.macro_negative_recall)
    columns = ["Category", "Bal. acc.", "95% interval", "Pos. recall", "Neg. recall"]
    yield Table(
        f"{entry.name} on {dataset_label(board.dataset)}: agreement with the labels (%)",
        [*columns, "TP", "FN", "TN", "FP", "Coverage"],
        [*rows, row("macro", macro, found)],
        has_total=True,
    )
    if found.bias is not None:
        lean = (
            "" if not found.bias else f' (says "met" too {"often" if found.bias > 0 else "seldom"})'
        )
        verdicts = counted(round(found.confusion.judged), "verdict")
        yield Note(
            f"Accuracy {percent(found.accuracy)}, F1 {percent(found.f1)}, kappa {_kappa(found)}, "
            f"bias {points(found.bias)}{lean}, on {verdicts}."
        )


def _leaderboard_blocks(entries: Sequence[Entry], board: Leaderboard) -> Iterator[Block]:
    is_ranking = board.metric == "agreement"
    pairs = [(entry, entry.agreement) for entry in entries if entry.agreement]
    rows = [
        [
            *(_name(entry), percent(found.macro_bal_acc), span(found.interval)),
            *(percent(found.accuracy, 1), percent(found.f1, 1)),
            *(_kappa(found), points(found.bias, 1), coverage(found.coverage)),
        ]
        for entry, found in pairs
    ]
    columns = ["Judge" if is_ranking else "Run", "Bal. acc.", "95% interval"]
    columns += ["Accuracy", "F1", "Kappa", "Bias"]
    title = f"{dataset_label(board.dataset)}: agreement with the labels (%)"
    table = Table(title, [*columns, "Coverage"], rows, export_only=("Accuracy", "F1"))
    yield with_ranks(table, entries) if is_ranking else table
    names = list(dict.fromkeys(name for _, found in pairs for name in found.categories))
    grid = [
        [percent(c.balanced_accuracy, 1) if (c := found.categories.get(n)) else NONE for n in names]
        + [percent(found.macro_positive_recall, 1), percent(found.macro_negative_recall, 1)]
        for _, found in pairs
    ]
    title = "Balanced accuracy by category, and macro recalls (%)"
    yield _grid(title, list(map(_name, entries)), [*names, "Pos. recall", "Neg. recall"], grid)


def _grid(title: str, runs: list[str], measures: list[str], cells: list[list[str]]) -> Table:
    """With many categories and few runs, the table reads better turned."""
    if len(measures) > max(_CATEGORY_COLUMNS, len(runs)):
        turned = zip(measures, *cells, strict=True)
        return Table(title, ["Category", *runs], [list(row) for row in turned])
    return Table(title, ["Run", *measures], [[r, *row] for r, row in zip(runs, cells, strict=True)])


def _name(entry: Entry) -> str:
    return entry.name if entry.result else f"{entry.name}†"


def _kappa(found: Agreement) -> str:
    return NONE if found.kappa is None else f"{found.kappa:.2f}"


def with_ranks(table: Table, entries: Sequence[Entry]) -> Table:
    rows = [
        [str(entry.rank or NONE), *row, _ranges(entry.tied_with)]
        for entry, row in zip(entries, table.rows, strict=True)
    ]
    columns = ["#", *table.columns, "Tied with"]
    return replace(table, columns=columns, rows=rows, text_columns=(1, len(columns) - 1))


def _ranges(ranks: Sequence[int]) -> str:
    runs = [
        [rank for _, rank in run] for _, run in groupby(enumerate(ranks), lambda p: p[1] - p[0])
    ]
    return ", ".join(f"{r[0]}-{r[-1]}" if len(r) > 1 else str(r[0]) for r in runs) or NONE


def people_blocks(people: People) -> Iterator[Block]:
    outputs = people.system or people.dataset
    rows = [_accord_row(accord, accord.first) for accord in people.between_people]
    rows += [_accord_row(accord, f"judge ({accord.first})") for accord in people.with_judges]
    columns = ["Between", "And", "Criteria", "Differ", "Agree %", "Kappa"]
    yield Table(
        f"{outputs}: people with each other, and the judge with them", columns, rows, (0, 1)
    )
    waiting = [dispute for dispute in people.disputes if not dispute.is_ruled]
    if not waiting:
        return
    title = f"Disputed, with no ruling yet: {len(waiting):,} of {len(people.disputes):,}"
    yield Listing(title, list(map(_dispute_entry, waiting[:_DISPUTES_SHOWN])))
    yield Note(f"--json lists them all. A label by the annotator `{RULING}` settles one.")


def _accord_row(accord: Accord, first: str) -> list[str]:
    agreed = 1 - accord.disputes / accord.items if accord.items else None
    kappa = NONE if accord.kappa is None else f"{accord.kappa:.2f}"
    counts = f"{accord.items:,}", f"{accord.disputes:,}"
    return [first, accord.second, *counts, percent(agreed, 1), kappa]


def _dispute_entry(dispute: Dispute) -> tuple[str, dict[str, str]]:
    said = {
        name: one_line(
            ". ".join(filter(None, [as_word(label), dispute.notes.get(name)])), _TEXT_CHARS
        )
        for name, label in dispute.labels.items()
    }
    text = one_line(dispute.criterion, _TEXT_CHARS)
    return f"{dispute.case_id} / {dispute.criterion_id}: {text}", said


def spend_table(results: Sequence[RunResult]) -> Table:
    rows = [
        [
            *(result.name, f"{spend.calls:,}", compact(spend.prompt_tokens)),
            *(
                percent(spend.cached_share, 1),
                compact(spend.completion_tokens),
                dollars(spend.cost),
            ),
        ]
        for result in results
        if (spend := result.spend).calls
    ]
    columns = ["Run", "Calls", "Prompt tokens", "Cached %", "Reply tokens", "Cost"]
    return Table("Tokens and cost", columns, rows)


def confidence_blocks(results: Sequence[RunResult]) -> Iterator[Block]:
    for group in by_outputs(results):
        if measured := {result.name: result.confidence for result in group if result.confidence}:
            dataset = group[0].dataset
            title = " on ".join(filter(None, [dataset.system, dataset_label(dataset)]))
            yield from _measured(title, measured)
    if any(result.confidence for result in results):
        yield Note(
            "AUC: how often a met criterion is rated above an unmet one (50 is chance). "
            "Calibration error: how far a probability is from the share really met."
        )


def _measured(title: str, measured: dict[str, Confidence]) -> Iterator[Block]:
    rows = [
        [
            *(name, percent(of.auc, 1), span(of.auc_interval)),
            *(percent(of.calibration_error, 1), f"{of.brier:.3f}", f"{of.items:,}"),
        ]
        for name, of in measured.items()
    ]
    columns = ["Run", "AUC", "95% CI", "Calibration error", "Brier", "Criteria"]
    yield Table(f"{title}: the probabilities against the labels (%)", columns, rows)
    if len(measured) == 1:
        (only,) = measured.values()
        rows = [
            [
                *(f"{band.low:.0%} to {band.high:.0%}", f"{band.items:,}"),
                *(
                    percent(band.mean_probability, 1),
                    percent(band.share_met, 1),
                    span(band.interval),
                ),
            ]
            for band in only.bands
        ]
        columns = ["The judge said", "Criteria", "On average", "Really met", "95% CI"]
        yield Table("Calibration (%)", columns, rows)
