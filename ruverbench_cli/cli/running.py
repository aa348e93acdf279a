"""What the commands that call a model have in common."""

import os
import sys
from collections.abc import Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import typer

from ruverbench_cli.analysis.ranking import dataset_label
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.cli.output import Output, say
from ruverbench_cli.cli.process import run_interruptibly
from ruverbench_cli.core import config
from ruverbench_cli.core.errors import UnfinishedError
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges.embedded import EmbeddedJudge
from ruverbench_cli.judges.judge import CheckJudge, Judge, ModelJudge
from ruverbench_cli.report.document import size_of
from ruverbench_cli.report.running import (
    estimate_document,
    joined_estimates,
    settings_note,
    showing_progress,
    summary_notes,
    with_alternatives,
)
from ruverbench_cli.report.terminal import open_console
from ruverbench_cli.runs.estimate import alternatives, estimate_costs, find_limits
from ruverbench_cli.runs.plan import Assignment, store_for
from ruverbench_cli.runs.tally import Tally

MISSING_VERDICTS = 3
_MOST_NAMED = 3
_MANY_RULES = 30
_Outcome = TypeVar("_Outcome")


def announce(settings: Settings, assignments: Sequence[Assignment], out: Path) -> None:
    announce_judges(settings, assignments, out)
    first, *rest = {id(each.dataset): each.dataset for each in assignments}.values()
    for dataset in [first, *rest] if len(rest) < _MOST_NAMED else [first]:
        name = ", ".join(filter(None, [dataset_label(dataset), dataset.system]))
        name += f", {dataset.window}" if dataset.window else ""
        say(f"Data: {name} ({size_of(dataset)})")
    if len(rest) >= _MOST_NAMED:
        say(f"Data: {len(rest):,} more, with {sum(len(each.cases) for each in rest):,} outputs")


def announce_judges(settings: Settings, assignments: Sequence[Assignment], out: Path) -> None:
    if settings.model is None and any(each.dataset.needs_model for each in assignments):
        say("No model is set, so the embedded judge runs: Granite 3.3 2B (5 GB, fetched once).")
    by_model: dict[str, list[Judge]] = {}
    for top in (each.judge for each in assignments):
        for judge in top.askers or top.family[:1]:
            by_model.setdefault(judge.identity.judge_name, []).append(judge)
    for judges in by_model.values():
        _announce_model(judges, out)


def _announce_model(judges: Sequence[Judge], out: Path) -> None:
    judge, runs = judges[0], [judge.identity for judge in judges]
    if isinstance(judge, CheckJudge):
        say(f"Code decides each rule by its check, and no model is asked. The log is {out}.")
        return
    names = ("prompt_style", "batch_size", "votes", "temperature")
    values = {
        name: "/".join(dict.fromkeys(str(getattr(run, name)) for run in runs)) for name in names
    }
    endpoint = judge.model.endpoint if isinstance(judge, ModelJudge) else None
    say(settings_note(judge.settings, endpoint, values | {"log": out}).text)
    styles = {run.prompt_style for run in runs}
    if isinstance(judge, EmbeddedJudge) and (len(styles) > 1 or "template" in styles):
        say("An embedded judge reads no prompt, so wording cannot change its verdicts.", "warning")


def print_estimate(
    assignments: Sequence[Assignment],
    out: Path,
    output: Output,
    *,
    batch: bool = False,
    with_savings: bool = False,
) -> None:
    store = store_for(assignments, out)
    run_interruptibly(find_limits(assignments, store))
    is_composite = any(each.judge.is_composite for each in assignments)
    if is_composite:
        say("For a cascade this is the most that it can cost, with every criterion escalated.")
    if any(store.served.must_ask(asker) for each in assignments for asker in each.judge.askers):
        say(
            "One call will ask which model this endpoint serves. If it is another than gave the "
            "stored verdicts, they are all paid for again.",
            "warning",
        )
    asked = (each.dataset for each in assignments if each.dataset.is_checklist_alone)
    rules = max(
        (sum(not c.check for c in d.cases[0].criteria) for d in asked if d.cases), default=0
    )
    if with_savings and rules > _MANY_RULES:
        say(
            f"A model is asked about {rules:,} rules on each log. `validate --checklist FILE -v` "
            "lists them; put any that only describe the project in <!-- comments -->."
        )
    documents = {}
    for name, estimate in estimate_costs(assignments, store, batch=batch).items():
        own = [each for each in assignments if name == each.run.judge_name]
        cheaper = alternatives(own, store, estimate) if with_savings and not is_composite else []
        document = estimate_document(estimate)
        documents[name] = with_alternatives(document, estimate, cheaper)
    output.emit(joined_estimates(documents))


def senders_of(assignments: Sequence[Assignment]) -> list[Settings]:
    askers = (asker for each in assignments for asker in each.judge.askers)
    return [asker.settings for asker in askers if asker.model.endpoint]


def _agree_to(settings: Settings) -> None:
    config.check_endpoint(settings)
    # Some CI services give a job a terminal, at which nobody would ever answer.
    is_attended = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() and not os.getenv("CI")
    if is_attended and (wanted := config.unagreed_key(settings)):
        variable, _, host = wanted.partition("@")
        say(f"ruverbench.toml would send the key in {variable} to {host}.", "warning")
        say(f"A yes holds in every folder, and is kept in {config.agreements_file()}.")
        print("Allow it? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.buffer.readline().strip().lower() in {b"y", b"yes"}:
            config.remember(wanted)
    config.require_agreement(settings)


def drive(
    work: Callable[[Tally], Coroutine[Any, Any, _Outcome]],
    senders: Iterable[Settings],
    unit: str = "criteria",
) -> tuple[Tally, _Outcome]:
    """Run with progress, and sum up. A spent budget still leaves a score to show.

    `senders` are the models that it may call. The user is asked about them before the bar starts.
    """
    for settings in senders:
        _agree_to(settings)
    tally = Tally()
    with showing_progress(tally, open_console(stderr=True), unit):
        outcome = run_interruptibly(work(tally))
    for note in summary_notes(tally):
        say(note.text, note.tone)
    if tally.stop_cause and not isinstance(tally.stop_cause, UnfinishedError):
        raise tally.stop_cause
    return tally, outcome


def finish(tally: Tally, results: Sequence[RunResult]) -> None:
    if tally.stop_cause:
        raise tally.stop_cause
    if not all(result.is_complete for result in results):
        raise typer.Exit(MISSING_VERDICTS)
