"""The report: the conclusion, the other commands' tables, and an explorer of the verdicts."""

from collections.abc import Iterable, Sequence
from itertools import chain

from markupsafe import Markup

from ruverbench_cli.analysis.comparison import Comparisons, compare
from ruverbench_cli.analysis.ranking import (
    by_dataset,
    leaderboards,
)
from ruverbench_cli.analysis.results.judged_text import JudgedText
from ruverbench_cli.analysis.results.latest import in_baseline_order
from ruverbench_cli.analysis.results.result import RunResult, have_same_outputs
from ruverbench_cli.analysis.series import is_series
from ruverbench_cli.analysis.trends import rule_trends
from ruverbench_cli.analysis.tuning.advice import Advice
from ruverbench_cli.judges.view import Policy
from ruverbench_cli.report.caveats import board_caveats
from ruverbench_cli.report.conclusion import openings
from ruverbench_cli.report.document import NextSteps, Note
from ruverbench_cli.report.figures.catalog import gallery
from ruverbench_cli.report.history import evaluations_text
from ruverbench_cli.report.pages import sections
from ruverbench_cli.report.pages.explorer import Addresses, explorer_data
from ruverbench_cli.report.pages.first_screen import FirstScreen
from ruverbench_cli.report.pages.shell import READER_SCRIPTS, packed, render
from ruverbench_cli.report.pages.stored import stored_works
from ruverbench_cli.report.screen import explained
from ruverbench_cli.report.tuning import advice_blocks, tuned_judge_blocks

_SCRIPTS = ("items.js", "opinions.js", "detail.js", "address.js", "explorer.js", "tables.js")


def report_page(
    results: Sequence[RunResult],
    text: JudgedText | None,
    *,
    policy: Policy,
    reasons: bool = True,
    history: Sequence[RunResult] = (),
    advice: Sequence[Advice] = (),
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
    # As judged: with labels on only some nights, a trend would show where labelling began.
    trends = [each for each in rule_trends(history) if len(each.periods) > 1]
    advice = [each for each in advice if any(map(each.bears_on, results))]
    first_screen = FirstScreen(addresses, flipped, trends, advice, has_all_items)
    charts = gallery(results, history=history, trends=trends).charts
    scores = [*sections.score_parts(boards, results), *chain(*map(board_caveats, boards))]
    warnings = [each for each in scores if isinstance(each, Note) and each.tone == "warning"]
    of_logs, of_tasks = (
        [each for each in boards if has_all_items and each.dataset.is_checklist_alone == is_wanted]
        for is_wanted in (True, False)
    )
    parts: dict[str, Iterable[sections.PagePart]] = {
        "Missing": sections.missing_parts(results, addresses, reasons) if has_all_items else [],
        "Comparison": sections.comparison_parts(comparisons, flipped, addresses),
        "Rules": sections.rule_parts(of_logs, addresses),
        "Criteria": sections.rule_parts(of_tasks, addresses),
        "Over time": sections.trend_parts(trends, charts),
        "Scores": [each for each in scores if each not in warnings],
        "Audit": sections.audit_parts(results, charts, reasons and text is not None),
        "Tuning": [*advice_blocks(advice, results), *tuned_judge_blocks(results)],
        "People": sections.people_parts(results),
        "History": sections.history_parts(history, charts),
        "Strategies": sections.strategy_parts(results, charts),
        "Cost": sections.cost_parts(results, charts),
    }
    data = explorer_data(
        results, flipped, addresses, text or {}, reasons=reasons, labelled_only=not has_all_items
    )
    cases = {case.output_hash: case for own in (text or {}).values() for case in own.values()}
    return render(
        "report.html",
        [*READER_SCRIPTS, *_SCRIPTS],
        styles=["report.css", "explorer.css"],
        headlines=list(map(first_screen.headline, openings(boards, comparisons.pairs))),
        evaluation=evaluations_text(results),
        warnings=list(dict.fromkeys(warnings)),
        sections={
            title: found for title, each in parts.items() if (found := list(explained(each)))
        },
        explorer=Markup(packed(data)),
        stored=stored_works(data["rows"], cases, policy),
        has_outputs=text is not None,
        has_reasons=reasons,
        review_url=review_url,
        next_steps=next_steps,
    )


def _comparisons(results: Sequence[RunResult], baseline: str | None) -> Comparisons:
    """Three or more judges of one system are left to the ties, and a series to its trend."""
    groups = [
        group
        for group in by_dataset(results)
        if baseline or not (is_series(group) or (len(group) > 2 and have_same_outputs(*group)))
    ]
    runs = [result for group in groups for result in group]
    if baseline or len(runs) > 1:
        found = compare(in_baseline_order(runs), baseline)
        if found.pairs or len(groups) < len(runs):
            return found
    return Comparisons([], [], [])
