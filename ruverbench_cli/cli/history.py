from typing import Annotated

from ruverbench_cli.analysis.stats.rubric import Clip
from ruverbench_cli.cli import options
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import option
from ruverbench_cli.cli.output import Output
from ruverbench_cli.cli.reading import Reading
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.report.history import history_document

app = new_app()


@command(app, "history", "history predictions.jsonl --run candidate --save history.csv")
def history(
    *,
    files: options.Files = None,
    domain: options.Domain = None,
    tasks: options.Tasks = None,
    checklist: options.Checklist = None,
    data_dir: options.DataDir = None,
    run: Annotated[
        list[str] | None, option("Data", "Only this system or judge; repeatable.", metavar="NAME")
    ] = None,
    clip: Annotated[Clip, option("Data", "As for `score`.", metavar="task|mean")] = "task",
    output: Output,
) -> None:
    """List every evaluation with its score and interval, oldest first.

    Each is scored on the outputs and points that it evaluated, even if the files have since been
    overwritten. `judge --name` names one, and `plot` draws the trend.
    """
    reading = Reading(
        files, domain, tasks=tasks, checklist=checklist, data_dir=data_dir, run=run, clip=clip
    )
    results = reading.history()
    if not results:
        raise UsageError("no evaluation matches these options")
    output.check(reading.inputs(results))
    output.emit(history_document(results))
