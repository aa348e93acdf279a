from pathlib import Path
from typing import Annotated

import typer

from ruverbench_cli.analysis.results.loading import read_selected
from ruverbench_cli.analysis.results.naming import judge_label
from ruverbench_cli.analysis.results.sources import Selection
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import DEFAULT_LOG, option
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import Run
from ruverbench_cli.report.document import visible
from ruverbench_cli.runs.store import Store

app = new_app()


@command(app, "retire old-logs", "retire lexical --log team.jsonl")
def retire(
    *,
    names: Annotated[
        list[str], typer.Argument(metavar="NAME", help="A system, judge, task file or checklist.")
    ],
    log: Annotated[
        Path, option("Data", "The prediction log.", metavar="FILE", show_default=True)
    ] = DEFAULT_LOG,
) -> None:
    """Leave runs out of scores, gates and reviews from now on.

    Nothing is deleted: `history` still lists them, and judging one again brings it back.
    """
    predictions = read_selected([log], Selection())
    current = [run for run in predictions.runs if predictions.latest(run) and not run.source_file]
    chosen: list[Run] = []
    for name in names:
        # A folder is often typed with its slash.
        if not (found := [run for run in current if name.rstrip("/") in _names(run)]):
            known = sorted({each for run in current for each in _names(run)} - {""})
            raise UsageError(f"{log}: no run is called {name!r}; there are {', '.join(known)}")
        chosen += found
    with Store(log).held() as store:
        store.retire(list(dict.fromkeys(chosen)))
    for run in dict.fromkeys(chosen):
        subject = " / ".join(filter(None, [run.system, judge_label(run)]))
        typer.echo(visible(f"Retired {subject} on {run.dataset}."))


def _names(run: Run) -> set[str]:
    return {run.system, run.dataset, run.judge_name, judge_label(run)}
