"""The report: the conclusion, the other commands' tables, and an explorer of the verdicts."""

from collections.abc import Iterable, Sequence

from markupsafe import Markup

from ruverbench_cli.analysis.comparison import Comparisons, compare
from ruverbench_cli.analysis.ranking import by_dataset, leaderboards
from ruverbench_cli.analysis.results.judged_text import JudgedText
from ruverbench_cli.analysis.results.latest import in_baseline_order
from ruverbench_cli.analysis.results.result import RunResult, have_same_outputs
from ruverbench_cli.judges.view import View
from ruverbench_cli.report.caveats import board_caveats
from ruverbench_cli.report.conclusion import openings
from ruverbench_cli.report.figures import gallery
from ruverbench_cli.report.history import evaluations_text
from ruverbench_cli.report.next_steps import NextSteps
from ruverbench_cli.report.pages import sections
from ruverbench_cli.report.pages.addresses import Addresses
from ruverbench_cli.report.pages.explorer import explorer_data
from ruverbench_cli.report.pages.headline import headline
from ruverbench_cli.report.pages.shell import READER_SCRIPTS, packed, render
from ruverbench_cli.report.pages.transcript import work_data
from ruverbench_cli.report.tuned_judge import tuned_judge_blocks

_SCRIPTS = ("items.js", "opinions.js", "detail.js", "address.js", "explorer.js", "tables.js")


def report_page(
    results: Sequence[RunResult],
    text: JudgedText | None,
    *,
    reasons: bool = True,
    history: Sequence[RunResult] = (),
    baseline: str | None = None,
    review_url: str | None = None,
    next_steps: NextSteps | None = None,
) -> str:
    """`text` of None leaves the outputs out. With a `review_url`, the page ends that review."""
    # A review's page holds no verdict on an item that has yet to be labelled.
    has_all_items = review_url is None
    boards, addresses = leaderboards(results), Addresses(results)
    comparisons = _comparisons(results, baseline)
    flipped = sections.system_pairs(comparisons.pairs) if has_all_items else []
    charts = gallery(results, history=history).charts
    caveats = dict.fromkeys(note for board in boards for note in board_caveats(board))
    parts: dict[str, Iterable[sections.Part]] = {
        "Missing": sections.missing_parts(results, addresses, reasons) if has_all_items else [],
        "Comparison": sections.comparison_parts(comparisons, flipped, addresses),
        "Criteria": sections.criteria_parts(boards, addresses) if has_all_items else [],
        "Scores": [
            *sections.score_parts(boards, results),
            *(note for note in caveats if note.tone != "warning"),
        ],
        "Tuning": tuned_judge_blocks(results),
        "People": sections.people_parts(results),
        "History": sections.history_parts(history, charts),
        "Strategies": sections.strategy_parts(results, charts),
        "Cost": sections.cost_parts(results, charts),
    }
    data = explorer_data(
        results, flipped, addresses, text or {}, reasons=reasons, labelled_only=not has_all_items
    )
    cases = {case.output_hash: case for own in (text or {}).values() for case in own.values()}
    shown = dict.fromkeys(row["work"] for row in data["rows"] if row["work"])
    return render(
        "report.html",
        [*READER_SCRIPTS, *_SCRIPTS],
        styles=["report.css"],
        headlines=list(map(headline, openings(boards, comparisons.pairs))),
        evaluation=evaluations_text(results),
        warnings=[note for note in caveats if note.tone == "warning"],
        sections={title: found for title, each in parts.items() if (found := list(each))},
        explorer=Markup(packed(data)),
        works=((key, Markup(packed(work_data(View(cases[key]))))) for key in shown),
        has_outputs=text is not None,
        has_reasons=reasons,
        review_url=review_url,
        next_steps=next_steps,
    )


def _comparisons(results: Sequence[RunResult], baseline: str | None) -> Comparisons:
    """Three or more judges of one system are left to the ties, unless one is the baseline."""
    groups = [
        group
        for group in by_dataset(results)
        if baseline or len(group) < 3 or not have_same_outputs(*group)
    ]
    runs = [result for group in groups for result in group]
    if baseline or len(runs) > 1:
        found = compare(in_baseline_order(runs), baseline)
        if found.pairs or len(groups) < len(runs):
            return found
    return Comparisons([], [], [])
