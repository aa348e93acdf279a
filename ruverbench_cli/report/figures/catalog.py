"""Which figures some runs and the published tables support, and what the others would need."""

from collections.abc import Sequence
from dataclasses import dataclass

from ruverbench_cli.analysis.mistakes import error_analyses
from ruverbench_cli.analysis.ranking import leaderboards, published_leaderboards
from ruverbench_cli.analysis.results.result import RunResult, audits_of
from ruverbench_cli.analysis.strategies import batch_studies, prompt_studies, vote_studies
from ruverbench_cli.analysis.trends import ChecklistTrend
from ruverbench_cli.benchmark.published import PublishedPoint, published_points
from ruverbench_cli.benchmark.release import Release
from ruverbench_cli.report.figures import (
    categories,
    cost,
    detection,
    overlap,
    rankings,
    rule_trends,
    strategies,
    trend,
)
from ruverbench_cli.report.figures.canvas import Chart
from ruverbench_cli.report.history import points_of

_LABELS = "labels of both kinds in a category: `ruverbench review`, then give --labels"
_NEEDS = {
    "leaderboard": _LABELS,
    "category_bacc_boxplot": _LABELS,
    "prompt_sensitivity": "a prompt study: `ruverbench strategy prompt`",
    "batch_size_trend": "a batch study: `ruverbench strategy batch`",
    "self_voting_gain": "a voting study: `ruverbench strategy vote`",
    "error_overlap": "two judges, and errors, on the same labelled outputs: "
    "`ruverbench judge --model NAME`",
    "accuracy_vs_cost": "a log with a complete, labelled run that has a cost: `ruverbench judge`, "
    "with [prices] in ruverbench.toml if the model's are unknown",
}


@dataclass(frozen=True)
class Gallery:
    charts: list[Chart]

    @property
    def skipped(self) -> dict[str, str]:
        """What each figure that is absent needs."""
        drawn = {chart.name for chart in self.charts}
        return {name: needs for name, needs in _NEEDS.items() if name not in drawn}


def gallery(
    results: Sequence[RunResult],
    release: Release | None = None,
    domain: str | None = None,
    history: Sequence[RunResult] = (),
    trends: Sequence[ChecklistTrend] = (),
) -> Gallery:
    """With a `release`, the paper's results join in: on the runs' domains, else on `domain`."""
    if release and not results:
        boards = published_leaderboards(release, domain)
    else:
        boards = leaderboards(results, release)
    domains = {board.dataset.name for board in boards if board.has_published}

    def published(table: str) -> list[PublishedPoint]:
        points = published_points(release, table) if release else []
        return [point for point in points if point.dataset in domains]

    charts = [
        rankings.rubric_scores(boards),
        rankings.leaderboard(boards),
        categories.distribution(boards),
        categories.boxplot(boards),
        strategies.prompt_sensitivity(prompt_studies(results), published("prompt")),
        strategies.batch_trend(batch_studies(results), published("batch")),
        strategies.voting_gain(vote_studies(results), published("vote")),
        overlap.overlap(error_analyses(results), published("overlap")),
        cost.accuracy_vs_cost(results),
        detection.breaches_found(audits_of(results)),
        rule_trends.rule_rates(trends),
        trend.trend(points_of(history)),
    ]
    return Gallery([chart for chart in charts if chart])
