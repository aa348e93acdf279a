from typing import Annotated, Any

from ruverbench_cli.analysis.gates import Thresholds, score_gates
from ruverbench_cli.analysis.ranking import leaderboards, published_leaderboards
from ruverbench_cli.analysis.results.result import Missing, RunResult
from ruverbench_cli.analysis.stats.correction import DEFAULT_WIDTH
from ruverbench_cli.benchmark.release import DOMAINS, Release
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import DEFAULT_LOG, option, share, small_share
from ruverbench_cli.cli.output import Junit, Out, Output, say
from ruverbench_cli.cli.reading import ByField, Reading
from ruverbench_cli.core.errors import RuverbenchError, UsageError
from ruverbench_cli.report.breakdown import breakdown_document
from ruverbench_cli.report.scores import score_document

app = new_app()


def _gate(help_text: str, parser: Any = share) -> Any:
    return option("Gates", help_text, parser=parser, metavar="SHARE")


@command(
    app,
    "score --labels labels.csv --min-score 80%",
    "score --by project",
    "score --published",
    "score --verbose",
)
def score(
    *,
    reading: Reading,
    published: Annotated[
        bool, option("Data", "Rank among the paper's 18 judges.", "--published")
    ] = False,
    missing: Annotated[
        Missing,
        option("Data", "exclude (default), or not-met as the paper does.", metavar="HOW"),
    ] = "exclude",
    by: ByField = None,
    width: Annotated[
        float | None,
        option(
            "Data",
            "With --labels: say how many more give an interval this wide (default 10%).",
            parser=small_share,
            metavar="SHARE",
        ),
    ] = None,
    min_bacc: Annotated[float | None, _gate("Least balanced accuracy, as 0.8 or 80%.")] = None,
    min_coverage: Annotated[float | None, _gate("Least share of criteria with a verdict.")] = None,
    min_score: Annotated[float | None, _gate("Least rubric score, corrected if --labels.")] = None,
    max_violations: Annotated[float | None, _gate("Highest violation rate.", small_share)] = None,
    junit: Junit = None,
    output: Output,
    out: Out = None,
) -> None:
    """Score stored verdicts: agreement with the labels, and rubric scores.

    Reads this tool's logs, any file with case_id, criterion_id and met, and the reference
    implementation's two formats. Several runs make a leaderboard. A failed gate exits with 1.
    """
    release = Release(reading.settings.data_dir)
    thresholds = Thresholds(min_bacc, min_coverage, min_score, max_violations)
    is_gated = thresholds != Thresholds()
    if published and not reading.files:
        if is_gated:
            raise UsageError("a gate needs a prediction file to check")
        results = _on_the_benchmark(reading, missing)
        own = {b.dataset.name: b for b in leaderboards(results, release)} if results else {}
        paper = published_leaderboards(release, reading.domain)
        boards = [own.get(board.dataset.name, board) for board in paper]
    else:
        with output.even_without_logs("runs", reading.inputs([]), out, junit):
            if is_gated:
                results = reading.gated(missing=missing, of_each_judge=min_bacc is not None)
            else:
                results = reading.results(missing=missing)
        boards = leaderboards(results, release if published else None)
    output.check(reading.inputs(results), out, junit)
    if by is not None:
        document = breakdown_document(boards, results, by)
    else:
        document = score_document(boards, results, reading.steps, width or DEFAULT_WIDTH)
    output.emit_gated(document, score_gates(results, thresholds), out, junit)


def _on_the_benchmark(reading: Reading, missing: Missing) -> list[RunResult]:
    """The default log's runs on the paper's domains. The paper's table needs none."""
    if not DEFAULT_LOG.is_file():
        return []
    try:
        results = reading.results(missing=missing)
    except RuverbenchError as error:
        say(f"No run of yours is among them: {error}", "warning")
        return []
    return [result for result in results if result.dataset.name in DOMAINS]
