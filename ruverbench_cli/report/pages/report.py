"""The report: the conclusion, the other commands' tables, and an explorer of the verdicts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from ruverbench_cli.analysis.comparison import Comparisons, compare
from ruverbench_cli.analysis.conclusion import Conclusion
from ruverbench_cli.analysis.ranking import (
    Standing,
    by_dataset,
    dataset_label,
    leaderboards,
    standings,
)
from ruverbench_cli.analysis.results.judged_text import JudgedText
from ruverbench_cli.analysis.results.latest import in_baseline_order
from ruverbench_cli.analysis.results.result import RunResult, have_same_outputs
from ruverbench_cli.analysis.stats.intervals import Interval
from ruverbench_cli.analysis.trends import rule_trends
from ruverbench_cli.judges.view import Policy
from ruverbench_cli.report.caveats import board_caveats
from ruverbench_cli.report.conclusion import MEASURES, Opening, openings
from ruverbench_cli.report.document import NextSteps, counted, percent, span
from ruverbench_cli.report.figures.catalog import gallery
from ruverbench_cli.report.history import evaluations_text
from ruverbench_cli.report.pages import sections
from ruverbench_cli.report.pages.explorer import Addresses, explorer_data
from ruverbench_cli.report.pages.shell import READER_SCRIPTS, packed, render
from ruverbench_cli.report.pages.stored import stored_works
from ruverbench_cli.report.tuning import tuned_judge_blocks

_SCRIPTS = ("items.js", "opinions.js", "detail.js", "address.js", "explorer.js", "tables.js")
_MOST_CARDS = 8
_VISIBLE_GAP = 0.0015


def report_page(
    results: Sequence[RunResult],
    text: JudgedText | None,
    *,
    policy: Policy,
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
    trends = [each for each in rule_trends(history) if len(each.periods) > 1]
    charts = gallery(results, history=history, trends=trends).charts
    caveats = dict.fromkeys(note for board in boards for note in board_caveats(board))
    parts: dict[str, Iterable[sections.PagePart]] = {
        "Missing": sections.missing_parts(results, addresses, reasons) if has_all_items else [],
        "Comparison": sections.comparison_parts(comparisons, flipped, addresses),
        "Criteria": sections.criteria_parts(boards, addresses) if has_all_items else [],
        "Over time": sections.trend_parts(trends, charts),
        "Scores": [
            *sections.score_parts(boards, results),
            *(note for note in caveats if note.tone != "warning"),
        ],
        "Audit": sections.audit_parts(results, charts, reasons and text is not None),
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
    return render(
        "report.html",
        [*READER_SCRIPTS, *_SCRIPTS],
        styles=["report.css", "explorer.css"],
        headlines=list(map(headline, openings(boards, comparisons.pairs))),
        evaluation=evaluations_text(results),
        warnings=[note for note in caveats if note.tone == "warning"],
        sections={title: found for title, each in parts.items() if (found := list(each))},
        explorer=Markup(packed(data)),
        stored=stored_works(data["rows"], cases, policy),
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


@dataclass(frozen=True)
class Card:
    name: str
    score: str
    point: float | None
    bar: Interval | None
    is_bounded: bool
    """The bar is where missing verdicts leave the score, and not an interval."""
    is_tied: bool
    facts: list[str]


@dataclass(frozen=True)
class Headline:
    dataset: str
    size: str
    sentence: str
    caution: str
    caption: str
    cards: list[Card]
    others: int
    remarks: list[str]


def headline(opening: Opening) -> Headline:
    found = opening.conclusion
    names = {each.name for each in found.contenders}
    ordered = [*found.contenders, *(s for s in standings(found.board) if s.name not in names)]
    cards = [_card(standing, found) for standing in ordered[:_MOST_CARDS]]
    dataset = found.board.dataset
    tasks = counted(len(dataset.tasks), "case" if dataset.is_release else "task")
    caption = f"{MEASURES[found.first.measure].capitalize()}, from 0 to 100%"
    if found.common_labels:
        caption += ", on the labels that every judge answered"
    return Headline(
        dataset_label(dataset),
        f"{tasks}, {counted(dataset.size, 'criterion', 'criteria')}",
        opening.sentence,
        opening.caution,
        caption,
        cards,
        len(ordered) - len(cards),
        list(_remarks(found)),
    )


def _remarks(found: Conclusion) -> Iterator[str]:
    """Where the picture seems to say other than the sentence."""
    first, second, lead = found.first, found.second, found.lead
    if not (second and lead and first.interval and second.interval) or found.is_open:
        return
    if found.certainty == "real" and first.interval[0] <= second.interval[1]:
        yield "The intervals overlap, but a test that pairs the runs task by task is sharper."
    if abs((first.score or 0) - (second.score or 0) - lead.estimate) > _VISIBLE_GAP:
        yield "The lead is estimated from each task's difference, so it is not quite the gap above."


def _card(standing: Standing, found: Conclusion) -> Card:
    facts, is_tied = list(_facts(standing, found)), standing.name in found.tied
    if bounds := standing.bounds:
        return Card(standing.name, f"{_dashed(bounds)}%", None, bounds, True, is_tied, facts)
    score = "No score" if standing.score is None else f"{percent(standing.score)}%"
    return Card(standing.name, score, standing.score, standing.interval, False, is_tied, facts)


def _facts(standing: Standing, found: Conclusion) -> Iterator[str]:
    if standing.measure != found.first.measure:
        yield MEASURES[standing.measure]
    if standing.bounds:
        yield "worst to best case"
    elif standing.interval:
        yield f"95% interval {_dashed(standing.interval)}"
    if (result := standing.entry.result) is None:
        return
    yield f"{result.judged:,} of {counted(result.items.height, 'verdict')}"
    if rubric := result.rubric if result.is_complete else None:
        if standing.measure == "corrected":
            yield f"{percent(rubric.score, 1)} as judged"
        if passes := rubric.passes if standing.measure != "agreement" else None:
            some, every = percent(passes.any, 0), percent(passes.all, 0)
            yield f"{some}% of tasks pass in some attempt, {every}% in all"
    accuracy = result.agreement.macro_bal_acc if result.agreement else None
    if accuracy is not None and standing.measure != "agreement":
        yield f"judge's balanced accuracy {percent(accuracy, 1)}"


def _dashed(interval: Interval) -> str:
    return span(interval).replace("-", "–")
