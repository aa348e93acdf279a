"""The report's first screen, which answers the question that the data poses.

For logs, that is which rules broke; for systems, which is better; for judges, which to use.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ruverbench_cli.analysis.comparison import Comparison
from ruverbench_cli.analysis.conclusion import Conclusion
from ruverbench_cli.analysis.findings import Finding, RuleRecord, RunFindings, findings_of, pooled
from ruverbench_cli.analysis.people import against_people
from ruverbench_cli.analysis.ranking import Standing, dataset_label, standings
from ruverbench_cli.analysis.results.naming import judge_label
from ruverbench_cli.analysis.results.result import RunResult, have_same_outputs
from ruverbench_cli.analysis.stats.intervals import Interval
from ruverbench_cli.analysis.trends import ChecklistTrend, RuleTrend
from ruverbench_cli.analysis.tuning.advice import Advice
from ruverbench_cli.core.identities import criterion_hash
from ruverbench_cli.report.agreement import cost_of_outputs
from ruverbench_cli.report.audit import OUTCOMES
from ruverbench_cli.report.comparisons import flips_title
from ruverbench_cli.report.conclusion import (
    IN_CAVEATS,
    MEASURES,
    Opening,
    caution_of,
    doubts_of_judge,
)
from ruverbench_cli.report.document import (
    PER_OUTPUTS,
    as_rule,
    counted,
    dollars,
    listed,
    percent,
    rule_text,
    size_of,
    span,
)
from ruverbench_cli.report.findings import summary, unit
from ruverbench_cli.report.pages.explorer import Addresses, link
from ruverbench_cli.report.pages.sections import flip_link, rule_link
from ruverbench_cli.report.trends import recent_rates, trend_sentence

_MOST_CARDS, _MOST_ROWS, _PERIODS = 5, 5, 26
_TEXT_CHARS = 200
_VISIBLE_GAP = 0.0015
_MEANINGS = {
    "agreement": "the mean of the share right on met and on unmet criteria, where 50% is chance",
    "rubric": "the share of the points earned, as judged",
    "corrected": "the share of the points earned, corrected by your labels for the judge's errors",
}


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
class RankedItem:
    text: str
    link: str
    figure: str
    remark: str = ""
    alert: str = ""
    rates: Sequence[float | None] = ()
    """In the last periods, as shares of the highest."""


@dataclass(frozen=True)
class Ranking:
    title: str
    rows: list[RankedItem]
    more: tuple[str, str] | None = None
    """The text and address of a link to the rest."""


@dataclass(frozen=True)
class Headline:
    dataset: str
    size: str
    sentence: str
    caution: str
    grounds: list[str] = field(default_factory=list)
    """What is said with the sentence: who judged and the trend, or what `tune` advised."""
    caption: str = ""
    cards: list[Card] = field(default_factory=list)
    others: int = 0
    remarks: list[str] = field(default_factory=list)
    rankings: list[Ranking] = field(default_factory=list)


@dataclass(frozen=True)
class FirstScreen:
    addresses: Addresses
    pairs: Sequence[Comparison]
    """Those whose flips the explorer holds."""
    trends: Sequence[ChecklistTrend]
    advice: Sequence[Advice]
    has_all_items: bool

    def headline(self, opening: Opening) -> Headline:
        found, page = opening.conclusion, _of_scores(opening)
        advice = [
            f"On {each.time[:10]}, tuning advised: {each.sentence} {each.saving}".strip()
            for each in self.advice
            if any(map(each.bears_on, found.results)) and not each.is_stale(found.results)
        ]
        # Where judges are ranked, the advice is the answer.
        if found.first.measure == "agreement":
            page = replace(page, grounds=advice)
        else:
            page = replace(page, remarks=[*page.remarks, *advice])
        if not (self.has_all_items and (results := _one_system(found))):
            return replace(page, rankings=list(self._flips(found)))
        (run,) = pooled(findings_of(results))
        trend = next((t for t in self.trends if t.checklist == run.result.dataset.name), None)
        rankings = [self._rules(run, trend), self._cases(run)] if run.broken else []
        if found.first.measure == "agreement" or not run.result.dataset.is_checklist_alone:
            by = f"Below, as judged by {judge_label(run.result.run)}." * (len(found.results) > 1)
            remarks = [*page.remarks, *filter(None, [by])]
            return replace(page, remarks=remarks, rankings=rankings)
        text, over_time = summary(run), trend_sentence(trend) if trend else ""
        if any(result.labelling for result in results):
            over_time = f"As judged, without your labels, {over_time}"
        return Headline(
            f"{listed([result.name for result in results])} on {page.dataset}",
            f"{counted(run.size, 'log')}, {counted(len(run.rules), 'rule')}",
            f"{text[0].upper()}{text[1:]}.",
            caution_of([*opening.unsaid(IN_CAVEATS), *doubts_of_judge(results)]),
            [" ".join(_who_said_so(run)), *([over_time] if trend else [])],
            remarks=[opening.sentence, *advice],
            rankings=rankings,
        )

    def _rules(self, run: RunFindings, trend: ChecklistTrend | None) -> Ranking:
        rows = []
        for rule in run.broken[:_MOST_ROWS]:
            figure = f"{len(rule.findings):,} of {counted(rule.applied, unit(run))}"
            row = RankedItem(
                rule_text(rule.criterion, _TEXT_CHARS), rule_link(rule, run, self.addresses), figure
            )
            row = replace(row, remark=_decider(rule))
            if trend and (own := _trend_of(rule, run, trend)):
                alert = own.trend.direction if own.trend.direction == "rising" else ""
                row = replace(row, alert=alert, rates=recent_rates(own, trend, _PERIODS))
            rows.append(row)
        is_of_rules, rest = run.result.dataset.is_checklist_alone, len(run.broken) - len(rows)
        title = "Rules broken most" if is_of_rules else "Criteria failed most"
        section = "#rules" if is_of_rules else "#criteria"
        return Ranking(title, rows, (f"{rest:,} more", section) if rest else None)

    def _cases(self, run: RunFindings) -> Ranking:
        rows, cases = [], run.by_case
        for own in cases[:_MOST_ROWS]:
            findings = [finding for _, finding in own]
            first = min(findings, key=lambda each: not each.citations)
            address = self.addresses.item(
                first.result, first.case.id, first.criterion.id, show="broken"
            )
            words = ["rule"] if run.result.dataset.is_checklist_alone else ["criterion", "criteria"]
            rows.append(
                RankedItem(_name(first, run), address, counted(len(own), *words), _about(first))
            )
        rest = len(cases) - len(rows)
        more = (f"{rest:,} more", link(show="broken")) if rest else None
        return Ranking(f"Worst {unit(run)}s", rows, more)

    def _flips(self, found: Conclusion) -> Iterator[Ranking]:
        rivals = {each.entry.result for each in (found.first, found.second) if each}
        pair = next((p for p in self.pairs if {p.baseline, p.candidate} == rivals), None)
        if pair is None:
            return
        for kind in "lost", "gained":
            flips = [flip for flip in pair.flips if flip.kind == kind]
            rows = [
                RankedItem(
                    as_rule(flip.criterion, flip.points),
                    flip_link(pair, flip, self.addresses),
                    flip.case_id,
                    "by your labels" if flip.by_label else "",
                )
                for flip in flips[: _MOST_ROWS - 2]
            ]
            more = (
                f"Read all {len(flips):,} side by side",
                link(show=kind, pair=self.addresses.pair(pair)),
            )
            if rows:
                yield Ranking(flips_title(pair, kind), rows, more)


def _one_system(found: Conclusion) -> list[RunResult]:
    """The runs whose findings are the news: none where systems compete, or judges alone do."""
    results, dataset = found.results, found.board.dataset
    if found.board.is_series:
        return sorted(results, key=lambda result: result.name)
    if not results or not have_same_outputs(*results):
        return []
    if found.first.measure == "agreement":
        best = found.first.entry.result
        return [best] if best and dataset.is_checklist_alone else []
    return [max(results, key=lambda r: (r.is_complete, r.evaluation.time if r.evaluation else ""))]


def _who_said_so(run: RunFindings) -> Iterator[str]:
    checked = sum(bool(rule.criterion.check) for rule in run.rules)
    if checked == len(run.rules):
        yield "Code decided every rule by an exact check, so no model was asked."
    else:
        judged = counted(len(run.rules) - checked, "rule")
        rest = f", and code decided {checked:,} by exact checks" if checked else ""
        yield f"{judge_label(run.result.run)} judged {judged}{rest}."
    counts = sum(map(against_people, run.results), Counter())
    if labels := counts["labels"]:
        yield f"It agrees with {counts['same']:,} of your {counted(labels, 'label')}."
    added = sum(each.decided_by == "label" for rule in run.rules for each in rule.findings)
    dismissed = sum(len(rule.dismissed) for rule in run.rules)
    if added or dismissed:
        yield f"Your labels add {counted(added, 'finding')} and dismiss {dismissed:,}."


def _decider(rule: RuleRecord) -> str:
    by_label = sum(each.decided_by == "label" for each in rule.findings)
    by = "exact check" if rule.criterion.check else "judged by a model"
    return f"{by}; {by_label:,} by your labels" if by_label else by


def _trend_of(rule: RuleRecord, run: RunFindings, trend: ChecklistTrend) -> RuleTrend | None:
    own = criterion_hash(rule.criterion)
    same = [each for each in trend.rules if criterion_hash(each.criterion) == own]
    judge = judge_label(run.result.run)
    return next((each for each in same if rule.criterion.check or each.judge == judge), None)


def _name(finding: Finding, run: RunFindings) -> str:
    folder = f"{finding.result.name}: " if len(run.results) > 1 else ""
    return folder + finding.case.id


def _about(finding: Finding) -> str:
    facts = finding.case.facts
    day = f"{facts.started:%Y-%m-%d}" if facts.started else ""
    return ", ".join(filter(None, [day, facts.agent]))


def _of_scores(opening: Opening) -> Headline:
    found = opening.conclusion
    names = {each.name for each in found.contenders}
    ordered = [*found.contenders, *(s for s in standings(found.board) if s.name not in names)]
    cards = [_card(standing, found) for standing in ordered[:_MOST_CARDS]]
    measure, dataset = found.first.measure, found.board.dataset
    caption = f"{MEASURES[measure].capitalize()}: {_MEANINGS[measure]}"
    if found.common_labels:
        caption += ", on the labels that every judge answered"
    return Headline(
        dataset_label(dataset),
        size_of(dataset),
        opening.sentence,
        caution_of(opening.unsaid(IN_CAVEATS)),
        caption=caption,
        cards=cards,
        others=len(ordered) - len(cards),
        remarks=list(_remarks(found)),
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
    if not result.is_complete:
        yield f"{result.judged:,} of {counted(result.items.height, 'verdict')}"
    if standing.measure == "agreement":
        if (cost := cost_of_outputs(result)) is not None:
            yield f"{dollars(cost)} for {PER_OUTPUTS:,} outputs"
        if result.audit:
            yield f"audit: {OUTCOMES[result.audit.outcome]}"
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
