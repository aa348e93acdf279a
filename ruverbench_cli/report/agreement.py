"""The tables of judges' agreement with the labels."""

from collections.abc import Iterator, Sequence

from ruverbench_cli.analysis.mistakes import disputed_criteria
from ruverbench_cli.analysis.ranking import Entry, Leaderboard, dataset_label, on_common_items
from ruverbench_cli.analysis.stats.agreement import Agreement, CategoryAgreement
from ruverbench_cli.report.document import (
    NONE,
    Block,
    Note,
    Table,
    counted,
    coverage,
    one_line,
    percent,
    points,
    span,
)
from ruverbench_cli.report.ranks import with_ranks

_DISPUTES_SHOWN = 5
_CATEGORY_COLUMNS = 6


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
