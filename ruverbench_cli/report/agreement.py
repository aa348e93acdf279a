"""The tables of how far a judge agrees with the labels, and people with each other."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ruverbench_cli.analysis.mistakes import disputed_criteria
from ruverbench_cli.analysis.people import Accord, Dispute, People
from ruverbench_cli.analysis.ranking import (
    Entry,
    Leaderboard,
    by_outputs,
    dataset_label,
    on_common_items,
)
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.stats.agreement import Agreement, CategoryAgreement, Confidence
from ruverbench_cli.labels.rows import RULING, as_word
from ruverbench_cli.report.conclusion import with_ranks
from ruverbench_cli.report.document import (
    NONE,
    PER_OUTPUTS,
    Block,
    Listing,
    Note,
    Table,
    counted,
    coverage,
    dollars,
    one_line,
    percent,
    points,
    span,
)
from ruverbench_cli.report.screen import ROWS, top

_DISPUTES_SHOWN = 5
_CATEGORY_COLUMNS = 6
_TEXT_CHARS = 200
_DETAILS = ("Accuracy", "F1", "Kappa", "Bias", "TP", "FN", "TN", "FP")


def judges_table(board: Leaderboard, is_on_common_labels: bool, most: int = ROWS) -> Table | None:
    """For a screen. One's own judges are never cut from among the paper's."""
    labelled = [entry for entry in board.entries if entry.agreement]
    first = _common_table(board) if is_on_common_labels else next(agreement_blocks(board), None)
    if not isinstance(first, Table):
        return None
    costs = [cost_of_outputs(each.result) if each.result else None for each in labelled]
    if len(labelled) > 1 and not is_on_common_labels and any(costs):
        rows = [[*row, dollars(cost)] for row, cost in zip(first.rows, costs, strict=True)]
        first = replace(first, columns=[*first.columns, f"{PER_OUTPUTS:,} outputs"], rows=rows)
    own = [at for at, entry in enumerate(labelled) if entry.result and board.has_published]
    return top(first.without(*_DETAILS), most, own)


def cost_of_outputs(result: RunResult) -> float | None:
    """In dollars for `PER_OUTPUTS`. An incomplete run would seem cheaper than it is."""
    if result.spend.cost is None or not result.is_complete:
        return None
    return PER_OUTPUTS * result.spend.cost / len(result.dataset.cases)


def agreement_blocks(board: Leaderboard) -> Iterator[Block]:
    labelled = [entry for entry in board.entries if entry.agreement]
    if len(labelled) == 1:
        yield from _one_judge(labelled[0], board)
    elif labelled:
        yield from _leaderboard_blocks(labelled, board)
    yield from filter(None, [_common_table(board)])
    results = board.results
    if disputes := disputed_criteria([result for result in results if result.has_label_file]):
        rows = [
            [one_line(d.criterion, 200), f"{d.disagreements} of {d.labelled}"]
            for d in disputes[:_DISPUTES_SHOWN]
        ]
        title = "Where the judge and your labels differ most (likely vague criteria)"
        yield Table(title, ["Criterion", "Differ"], rows)


def _common_table(board: Leaderboard) -> Table | None:
    if not (common := on_common_items(board)):
        return None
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
    return Table(
        title, ["#", "Judge", "Bal. acc.", "95% interval", "Worst case, on all"], rows, (1,)
    )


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
            f"Accuracy {percent(found.accuracy)}, F1 {percent(found.f1)}, kappa {_kappa(found)} "
            f"(1 is perfect, 0 is chance), bias {points(found.bias)}{lean}, on {verdicts}.",
            "aside",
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
    table = Table(title, [*columns, "Coverage"], rows)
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
    yield Note(
        f"People differ on {len(waiting):,} of the labels of {outputs}, and --json lists those. A "
        f"label by the annotator `{RULING}` settles one."
    )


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


def confidence_blocks(results: Sequence[RunResult]) -> Iterator[Block]:
    for group in by_outputs(results):
        if measured := {result.name: result.confidence for result in group if result.confidence}:
            dataset = group[0].dataset
            title = " on ".join(filter(None, [dataset.system, dataset_label(dataset)]))
            yield from _measured(title, measured)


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
