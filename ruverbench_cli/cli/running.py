"""What the commands that call a model have in common."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import typer

from ruverbench_cli.analysis.ranking import dataset_label
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.cli.output import Output, say
from ruverbench_cli.cli.process import run_interruptibly
from ruverbench_cli.core.errors import BudgetError
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges.judge import Assignment
from ruverbench_cli.judges.tuned import ComposedJudge, members_of
from ruverbench_cli.models.prices import find_pricing
from ruverbench_cli.report.document import Document, counted
from ruverbench_cli.report.running import (
    estimate_document,
    joined_estimates,
    settings_note,
    showing_progress,
    summary_notes,
    with_alternatives,
)
from ruverbench_cli.report.terminal import open_console
from ruverbench_cli.runs.estimate import alternatives, estimate_cost
from ruverbench_cli.runs.stages import at_most
from ruverbench_cli.runs.stored import StoredVerdicts
from ruverbench_cli.runs.tally import Tally

MISSING_VERDICTS = 3
_Outcome = TypeVar("_Outcome")


def announce(settings: Settings, assignments: Sequence[Assignment], out: Path) -> None:
    if settings.model is None:
        say("No model is set, so the embedded judge runs: Granite 3.3 2B (5 GB, fetched once).")
    plain = [replace(each, judge=j) for each in assignments for j in members_of(each.judge)]
    for own in _by_model(plain).values():
        _announce_model(own, out)
    for dataset in {
        id(assignment.dataset): assignment.dataset for assignment in assignments
    }.values():
        name = ", ".join(filter(None, [dataset_label(dataset), dataset.system]))
        criteria = counted(dataset.size, "criterion", "criteria")
        say(f"Data: {name} ({counted(len(dataset.cases), 'case')}, {criteria})")


def _announce_model(assignments: Sequence[Assignment], out: Path) -> None:
    judge, runs = assignments[0].judge, [assignment.run for assignment in assignments]
    names = ("prompt_style", "batch_size", "votes", "temperature")
    values = {
        name: "/".join(dict.fromkeys(str(getattr(run, name)) for run in runs)) for name in names
    }
    say(settings_note(judge.settings, values | {"log": out}).text)
    styles = {run.prompt_style for run in runs}
    if not judge.backend.reads_prompts and (len(styles) > 1 or "template" in styles):
        say("An embedded judge reads no prompt, so wording cannot change its verdicts.", "warning")


def _by_model(assignments: Sequence[Assignment]) -> dict[str, list[Assignment]]:
    groups: dict[str, list[Assignment]] = {}
    for assignment in assignments:
        groups.setdefault(assignment.run.alias or assignment.run.judge, []).append(assignment)
    return groups


def print_estimate(
    assignments: Sequence[Assignment],
    out: Path,
    output: Output,
    *,
    batch: bool = False,
    with_savings: bool = False,
) -> None:
    def document(own: Sequence[Assignment]) -> Document:
        judge = own[0].judge
        estimate = estimate_cost(own, out, find_pricing(judge.settings, batch=batch))
        cheaper = alternatives(own, out, estimate) if with_savings else []
        return with_alternatives(estimate_document(estimate, judge.model), estimate, cheaper)

    if any(isinstance(each.judge, ComposedJudge) for each in assignments):
        say("For a cascade this is the most that it can cost, with every criterion escalated.")
        stored, with_savings = StoredVerdicts(out, assignments), False
        assignments = [part for each in assignments for part in at_most(each, stored)]
    by_model = _by_model(assignments)
    output.emit(joined_estimates({name: document(own) for name, own in by_model.items()}))


def drive(
    work: Callable[[Tally], Coroutine[Any, Any, _Outcome]], unit: str = "criteria"
) -> tuple[Tally, _Outcome]:
    """Run with progress, and sum up. A spent budget still leaves a score to show."""
    tally = Tally()
    with showing_progress(tally, open_console(stderr=True), unit):
        outcome = run_interruptibly(work(tally))
    for note in summary_notes(tally):
        say(note.text, note.tone)
    if tally.stop_cause and not isinstance(tally.stop_cause, BudgetError):
        raise tally.stop_cause
    return tally, outcome


def finish(tally: Tally, results: Sequence[RunResult]) -> None:
    if tally.stop_cause:
        raise tally.stop_cause
    if not all(result.is_complete for result in results):
        raise typer.Exit(MISSING_VERDICTS)
