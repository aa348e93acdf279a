"""The report's first screen: the conclusion, and the runs behind it on one scale."""

from collections.abc import Iterator
from dataclasses import dataclass

from ruverbench_cli.analysis.conclusion import Conclusion
from ruverbench_cli.analysis.ranking import Standing, dataset_label, standings
from ruverbench_cli.analysis.stats.intervals import Interval
from ruverbench_cli.report.conclusion import MEASURES, Opening
from ruverbench_cli.report.document import counted, percent, span

_MOST_CARDS = 8
_VISIBLE_GAP = 0.0015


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
        return Card(standing.name, f"{_span(bounds)}%", None, bounds, True, is_tied, facts)
    score = "No score" if standing.score is None else f"{percent(standing.score)}%"
    return Card(standing.name, score, standing.score, standing.interval, False, is_tied, facts)


def _facts(standing: Standing, found: Conclusion) -> Iterator[str]:
    if standing.measure != found.first.measure:
        yield MEASURES[standing.measure]
    if standing.bounds:
        yield "worst to best case"
    elif standing.interval:
        yield f"95% interval {_span(standing.interval)}"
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


def _span(interval: Interval) -> str:
    return span(interval).replace("-", "–")
