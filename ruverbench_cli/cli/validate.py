from pathlib import Path
from typing import Annotated

import typer

from ruverbench_cli.analysis.results.sources import Selection
from ruverbench_cli.analysis.validation import (
    FileCheck,
    check_predictions,
    check_tasks,
    holds_predictions,
    holds_release,
    is_checklist,
)
from ruverbench_cli.benchmark.catalog import SAMPLE, SAMPLE_PATH
from ruverbench_cli.benchmark.checks import DomainCheck, check_release
from ruverbench_cli.benchmark.release import Release, manifest
from ruverbench_cli.cli import options
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.output import Output
from ruverbench_cli.core.config import load_settings
from ruverbench_cli.core.errors import InputError, UsageError
from ruverbench_cli.report.validation import validation_document

app = new_app()


@command(app, "validate", "validate --checklist rules.md --responses logs/")
def validate(
    *,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH", help="Task files, prediction logs, or a folder of logs or the release."
        ),
    ] = None,
    domain: options.Domain = None,
    tasks: options.Tasks = None,
    responses: options.Responses = None,
    checklist: options.Checklist = None,
    context: options.Context = None,
    labels: options.Labels = None,
    data_dir: options.DataDir = None,
    output: Output,
) -> None:
    """Check your files, a prediction log or the release, and list every problem.

    With nothing named, it checks the release. An error exits with 1; a warning does not.
    """
    settings = load_settings({"data_dir": data_dir})
    if domain and checklist:
        raise UsageError("--checklist goes with --tasks or --responses; a domain has its criteria")
    named = [*(paths or ()), *filter(None, [tasks, SAMPLE_PATH if domain == SAMPLE else None])]
    output.check([*named, *(labels or ()), checklist, *(responses or ())])
    logs = [path for path in named if path.is_dir() and path != tasks and not holds_release(path)]
    systems = [*(responses or ()), *logs]
    if checklist is None:
        checklist = next((path for path in paths or () if is_checklist(path)), None)
    named = [path for path in dict.fromkeys(named) if path not in logs and path != checklist]
    if not (named or systems) and (labels or context):
        raise UsageError("--labels and --context are checked against a task file; name one")
    if not (named or systems or checklist):
        named = [_release_folder(settings.data_dir)]
    check = FileCheck()
    domains: list[DomainCheck] = []
    task_files: list[Path | None] = []
    for path in named:
        if path.is_dir() and path != tasks:
            found = check_release(path)
            domains += found.domains
            check.problems += found.problems
        elif holds_predictions(path) and path != tasks:
            check_predictions(check, path, Selection(domain, tasks=tasks), settings)
        else:
            task_files.append(path)
    if not task_files and (checklist or logs or not named):
        task_files.append(None)
    for task_file in task_files:
        check_tasks(check, task_file, systems, labels or (), checklist, context or ())
    output.emit(validation_document(check, domains))
    if any(problem.fatal for problem in check.problems):
        raise typer.Exit(1)


def _release_folder(data_dir: Path | None) -> Path:
    release = Release(data_dir)
    if not data_dir and not release.root.exists():
        release.require(*manifest().blobs)
    if not release.root.is_dir():
        raise InputError(f"{release.root}: is not a folder")
    return release.root
