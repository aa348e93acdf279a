from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from ruverbench_cli.analysis.results.judged_text import judged_text
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.tuning.advice import stored_advice
from ruverbench_cli.benchmark.release import Release
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import NoMask, option
from ruverbench_cli.cli.reading import Reading
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.files.write import spare_name, write_file
from ruverbench_cli.judges.view import Policy
from ruverbench_cli.report.document import compact, counted, visible
from ruverbench_cli.report.pages.report import report_page

app = new_app()
_PAGE_MARK = b'<meta name="generator" content="ruverbench '


@command(
    app,
    "report --labels labels.csv --out report.html",
    "report --no-outputs --no-reasons",
)
def report(
    *,
    reading: Reading,
    baseline: Annotated[
        str | None, option("Data", "Compare every run with this run or evaluation.", metavar="NAME")
    ] = None,
    out: Annotated[
        Path | None, option("Output", "The page (default: report.html).", metavar="FILE")
    ] = None,
    no_outputs: Annotated[
        bool, option("Output", "Leave out the tasks and the judged text.", "--no-outputs")
    ] = False,
    no_reasons: Annotated[
        bool, option("Output", "Leave out reasons, quotes and notes too.", "--no-reasons")
    ] = False,
    no_mask: NoMask = False,
) -> None:
    """Write one HTML page that works offline: the conclusion, its tables, and an explorer.

    The explorer shows each criterion with its verdicts, their reasons and the judged text. To
    share a page without that text, give --no-outputs; a judge's reasons may quote it, so add
    --no-reasons if it is confidential. Criteria and ids always stay.
    """
    if out and out.suffix.lower() not in {".html", ".htm"}:
        raise UsageError(f"{out}: end the name in .html, so that a browser opens it")
    results = reading.results(text=True, mask=not no_mask, baseline=baseline)
    release = Release(reading.settings.data_dir)
    text = None if no_outputs else judged_text(results, reading.paths, release)
    page = report_page(
        results,
        text,
        policy=Policy(mask=not no_mask),
        reasons=not no_reasons,
        history=_history(reading, results),
        advice=stored_advice(reading.own_logs),
        baseline=baseline,
    ).encode()
    out = out or spare_name(Path("report.html"), _PAGE_MARK)
    write_file(out, page)
    typer.echo(visible(f"{out}: {counted(len(results), 'run')}, {compact(len(page))}B"))


def _history(reading: Reading, results: Sequence[RunResult]) -> list[RunResult]:
    """The evaluations of the tasks that the report is about."""
    datasets = {result.dataset.name for result in results if result.recorded}
    return [each for each in reading.history() if each.dataset.name in datasets] if datasets else []
