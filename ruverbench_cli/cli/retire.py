from pathlib import Path
from typing import Annotated

import typer

from ruverbench_cli.analysis.results.loading import read_selected
from ruverbench_cli.analysis.results.naming import judge_label
from ruverbench_cli.analysis.results.sources import Selection
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import DEFAULT_LOG, option
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.report.document import visible
from ruverbench_cli.runs.evaluations import Evaluation
from ruverbench_cli.runs.store import Store

app = new_app()


@command(app, "retire old-logs", "retire lexical --log team.jsonl")
def retire(
    *,
    names: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME", help="A system or judge, or the path of responses or a rubric."
        ),
    ],
    log: Annotated[
        Path, option("Data", "The prediction log.", metavar="FILE", show_default=True)
    ] = DEFAULT_LOG,
) -> None:
    """Leave runs out of scores, gates and reviews from now on.

    Nothing is deleted: `history` still lists them, and judging one again brings it back.
    """
    predictions = read_selected([log], Selection())
    current = [each for run in predictions.runs for each in predictions.latest(run) if each.time]
    chosen: dict[Evaluation, None] = {}
    for name in names:
        # A path is more exact than the name that a folder shares with others.
        found = [each for each in current if Path(name).resolve() in _paths(each)]
        if not (found := found or [each for each in current if name.rstrip("/") in _names(each)]):
            known = ", ".join(sorted({name for each in current for name in _names(each)} - {""}))
            raise UsageError(f"{log}: no run is called {name!r}; there are {known or 'none'}")
        chosen |= dict.fromkeys(found)
    with Store(log).held() as store:
        store.retire(list(chosen))
    for each in chosen:
        subject = [str(each.files.responses or each.run.system), judge_label(each.run)]
        typer.echo(visible(f"Retired {' / '.join(filter(None, subject))} on {each.run.dataset}."))


def _paths(evaluation: Evaluation) -> set[Path]:
    files = evaluation.files
    return {path.resolve() for path in (files.responses, files.tasks, files.checklist) if path}


def _names(evaluation: Evaluation) -> set[str]:
    run = evaluation.run
    return {run.system, run.dataset, run.judge_name, judge_label(run)}
