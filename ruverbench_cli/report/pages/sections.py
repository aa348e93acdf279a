"""The report's sections: the other commands' tables, linked to the verdicts behind them."""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ruverbench_cli.analysis.comparison import Comparison, Comparisons
from ruverbench_cli.analysis.findings import RuleRecord, RunFindings, findings_of, pooled
from ruverbench_cli.analysis.flips import Flip
from ruverbench_cli.analysis.people import people_of
from ruverbench_cli.analysis.ranking import Leaderboard, by_dataset, dataset_label
from ruverbench_cli.analysis.results.result import RunResult, audits_of, have_same_outputs
from ruverbench_cli.analysis.strategies import all_studies
from ruverbench_cli.analysis.trends import ChecklistTrend
from ruverbench_cli.report import comparisons as compared
from ruverbench_cli.report.agreement import confidence_blocks, people_blocks
from ruverbench_cli.report.audit import audit_document
from ruverbench_cli.report.document import Block, Note, Table, counted, rule_text
from ruverbench_cli.report.figures.canvas import Chart
from ruverbench_cli.report.findings import subject
from ruverbench_cli.report.history import history_document, points_of
from ruverbench_cli.report.pages.explorer import Addresses, causes_of, flipped_id, link
from ruverbench_cli.report.scores import board_tables, spend_table
from ruverbench_cli.report.strategies import SIGNIFICANCE, studies_document
from ruverbench_cli.report.trends import trends_document

_MOST_ROWS = 100
_MOST_RUNS = 4
_MOST_EVALUATIONS = 40
_TEXT_CHARS = 200


@dataclass(frozen=True)
class Figure:
    title: str
    svg_base64: str


@dataclass(frozen=True)
class LinkedTable:
    """Each row's first cell is a link. The page folds all but the first few rows."""

    table: Table
    links: Sequence[str]


@dataclass(frozen=True)
class Links:
    targets: Sequence[tuple[str, str]]
    """Each link's text and address."""


@dataclass(frozen=True)
class Folded:
    title: str
    blocks: Sequence[Block]


PagePart = Block | Figure | LinkedTable | Links | Folded


def figures(charts: Sequence[Chart], *names: str) -> Iterator[Figure]:
    for chart in charts:
        if chart.name in names:
            yield Figure(chart.title, base64.b64encode(chart.render("svg")).decode())


def score_parts(boards: Sequence[Leaderboard], results: Sequence[RunResult]) -> Iterator[PagePart]:
    for board in boards:
        yield from board_tables(board)
    if blocks := list(confidence_blocks(results)):
        yield Folded("How far the judge's probabilities can be trusted", blocks)


def missing_parts(
    results: Sequence[RunResult], addresses: Addresses, with_messages: bool
) -> Iterator[PagePart]:
    counts = Counter(
        (cause, result) for result in results for cause in causes_of(result, with_messages).values()
    )
    common = counts.most_common(_MOST_ROWS)
    rows = [[cause, result.name, f"{count:,}"] for (cause, result), count in common]
    links = [addresses.link(result, search=cause) for (cause, result), _ in common]
    if rows:
        table = Table("Why verdicts are missing", ["Cause", "Run", "Verdicts"], rows, (0, 1))
        yield LinkedTable(table, links)


def comparison_parts(
    comparisons: Comparisons, flipped: Sequence[Comparison], addresses: Addresses
) -> Iterator[PagePart]:
    """`flipped` are the pairs whose flips the explorer holds."""
    yield from (Note(warning, "warning") for warning in comparisons.warnings)
    is_detailed = len(comparisons.pairs) <= compared.DETAILED_PAIRS
    if not is_detailed:
        yield from compared.overview(comparisons.pairs)
    for pair in comparisons.pairs:
        if is_detailed:
            yield from compared.pair_blocks(pair)
        if any(pair is each for each in flipped[:_MOST_RUNS]):
            yield from _flip_parts(pair, addresses)
    if len(flipped) > _MOST_RUNS:
        yield Links([("The other pairs' flips are in the explorer", link(show="lost"))])
    if comparisons.pairs:
        yield SIGNIFICANCE


def _flip_parts(pair: Comparison, addresses: Addresses) -> Iterator[PagePart]:
    baseline, candidate = compared.titles(pair)
    if not pair.flips:
        yield Note(f"No criterion flipped between {baseline} and {candidate}.")
        return
    table, name = compared.flips_table(pair, _TEXT_CHARS), addresses.pair(pair)
    links = [flip_link(pair, flip, addresses) for flip in pair.flips[:_MOST_ROWS]]
    yield LinkedTable(replace(table, rows=table.rows[:_MOST_ROWS]), links)
    changes = Counter(flip.kind for flip in pair.flips)
    yield Links(
        [
            (f"Read the {count:,} {change} side by side", link(show=change, pair=name))
            for change, count in changes.items()
        ]
    )


def flip_link(pair: Comparison, flip: Flip, addresses: Addresses) -> str:
    filters = {"show": flip.kind, "pair": addresses.pair(pair)}
    return addresses.item(pair.candidate, flip.case_id, flipped_id(pair, flip), **filters)


def rule_link(rule: RuleRecord, run: RunFindings, addresses: Addresses) -> str:
    """To the latest breach that cites a turn."""
    first = min(rule.findings, key=lambda each: not each.citations)
    return addresses.rule(first.result, first.case.id, first.criterion.id, len(run.results) == 1)


def rule_parts(boards: Sequence[Leaderboard], addresses: Addresses) -> Iterator[PagePart]:
    """For systems. Where judges are ranked, the outputs' weak points are beside the point."""
    results = [
        result
        for board in boards
        for result in board.results
        if result.rubric and (board.metric == "rubric" or result.has_label_file)
    ]
    runs = pooled(findings_of(results)) if results else []
    for run in runs[:_MOST_RUNS]:
        rules = run.rules[:_MOST_ROWS]
        links = [rule_link(rule, run, addresses) if rule.findings else "" for rule in rules]
        yield LinkedTable(_rules_table(run, rules), links)
    if len(runs) > _MOST_RUNS or any(len(run.rules) > _MOST_ROWS for run in runs):
        yield Note("`ruverbench findings --verbose` has the rest.")


def _rules_table(run: RunFindings, rules: Sequence[RuleRecord]) -> Table:
    is_of_rules = run.result.dataset.is_checklist_alone
    name, broken, kept = (
        ("Rule", "Broken", "Kept") if is_of_rules else ("Criterion", "Fail", "Pass")
    )
    counts = {
        broken: [len(rule.findings) for rule in rules],
        kept: [rule.applied - len(rule.findings) for rule in rules],
        "N/A": [rule.not_applicable for rule in rules],
        "No verdict": [len(rule.missing) for rule in rules],
        "Labels overrule": [
            len(rule.dismissed) + sum(each.decided_by == "label" for each in rule.findings)
            for rule in rules
        ],
    }
    counts = {column: own for column, own in counts.items() if column in {broken, kept} or any(own)}
    rows = [
        [rule_text(rule.criterion, _TEXT_CHARS), *(f"{own[at]:,}" for own in counts.values())]
        for at, rule in enumerate(rules)
    ]
    return Table(f"{subject(run)}: each {name.lower()}, the worst first", [name, *counts], rows)


def audit_parts(
    results: Sequence[RunResult], charts: Sequence[Chart], with_reasons: bool
) -> Iterator[PagePart]:
    if audits := audits_of(results):
        *blocks, caveat = audit_document(audits, with_reasons).blocks
        yield from (*blocks, *figures(charts, "audit_detection"), caveat)


def people_parts(results: Sequence[RunResult]) -> Iterator[PagePart]:
    groups = people_of(results)
    for people in groups:
        yield from (block for block in people_blocks(people) if isinstance(block, Table))
    if disputes := [dispute for people in groups for dispute in people.disputes]:
        waiting = sum(not dispute.is_ruled for dispute in disputes)
        text = f"Read the {counted(len(disputes), 'dispute')} ({waiting:,} with no ruling yet)"
        yield Links([(text, link(show="disputed"))])


def trend_parts(trends: Sequence[ChecklistTrend], charts: Sequence[Chart]) -> Iterator[PagePart]:
    yield from trends_document(trends).blocks
    yield from figures(charts, "rule_trends")


def history_parts(history: Sequence[RunResult], charts: Sequence[Chart]) -> Iterator[PagePart]:
    """Nothing until some system has been evaluated twice by one judge."""
    points = points_of(history)
    if len({(point.dataset, point.system, point.judge) for point in points}) == len(points):
        return
    yield from figures(charts, "trend")
    yield from history_document(history[-_MOST_EVALUATIONS:]).blocks
    if len(history) > _MOST_EVALUATIONS:
        yield Note("`ruverbench history` lists the earlier ones too.")


def strategy_parts(results: Sequence[RunResult], charts: Sequence[Chart]) -> Iterator[PagePart]:
    if studies := all_studies(results):
        yield from studies_document(studies).blocks
    yield from figures(charts, "prompt_sensitivity", "batch_size_trend", "self_voting_gain")


def cost_parts(results: Sequence[RunResult], charts: Sequence[Chart]) -> Iterator[PagePart]:
    for group in by_dataset(results):
        if any(result.spend.tokens for result in group):
            table = spend_table(group)
            yield replace(table, title=f"{dataset_label(group[0].dataset)}: {table.title.lower()}")
    yield from figures(charts, "accuracy_vs_cost")


def system_pairs(pairs: Iterable[Comparison]) -> list[Comparison]:
    return [pair for pair in pairs if not have_same_outputs(pair.baseline, pair.candidate)]
