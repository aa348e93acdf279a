"""`review`: draw a sample to label, and say what to run once it is labelled."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ruverbench_cli.analysis.results.judged_text import JudgedText, judged_text
from ruverbench_cli.analysis.results.latest import latest
from ruverbench_cli.analysis.results.loading import load_results
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.benchmark.catalog import load_judgeable, narrow, no_logs
from ruverbench_cli.benchmark.release import Release
from ruverbench_cli.cli import options
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import option
from ruverbench_cli.cli.output import refuse_overwriting, say
from ruverbench_cli.cli.reading import Reading, announced
from ruverbench_cli.core.errors import NoLogsError, RuverbenchError, UsageError
from ruverbench_cli.core.files.write import locked
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.judges.view import Policy
from ruverbench_cli.labels.placing import OtherText
from ruverbench_cli.labels.sample import DEFAULT_SHEET, Roster, Sampling
from ruverbench_cli.labels.session import ReviewSession
from ruverbench_cli.report.document import NextSteps, counted, visible
from ruverbench_cli.report.screen import Steps

_STAND_IN = "VERDICTS.jsonl"

app = new_app()


@command(app, "review predictions.jsonl --serve", "review predictions.jsonl --out labels.csv")
def review(
    *,
    files: options.Files = None,
    domain: options.Domain = None,
    subset: options.Subset = False,
    tasks: options.Tasks = None,
    responses: options.Responses = None,
    checklist: options.Checklist = None,
    since: options.Since = None,
    until: options.Until = None,
    limit: options.Limit = None,
    data_dir: options.DataDir = None,
    size: Annotated[
        int | None,
        option("Sample", "Tasks to draw (default 10%, at least 20).", min=1, metavar="N"),
    ] = None,
    seed: Annotated[int, option("Sample", "Seed of the draw (default 0).", metavar="N")] = 0,
    out: Annotated[
        Path,
        option(
            "Output", "The label sheet.", "--out", "--labels", metavar="FILE", show_default=True
        ),
    ] = DEFAULT_SHEET,
    others: Annotated[
        list[Path] | None,
        option("Sample", "Other people's sheets, to settle disputes; repeatable.", metavar="FILE"),
    ] = None,
    serve: Annotated[
        bool, option("Page", "Label in a local web page, not a spreadsheet.", "--serve")
    ] = False,
    annotator: Annotated[
        str, option("Page", "Your name, when several people label.", metavar="NAME")
    ] = "",
    port: Annotated[
        int, option("Page", "On 127.0.0.1 (default: a free one).", min=0, max=65535, metavar="N")
    ] = 0,
    no_open: Annotated[
        bool, option("Page", "Print the link, but start no browser.", "--no-open")
    ] = False,
    no_mask: options.NoMask = False,
) -> None:
    """Draw a random sample of whole tasks and write a blind sheet to label, for `score --labels`.

    The sheet holds none of the judge's verdicts, and no criterion that a check decides. With
    --serve, a page saves each label to it at once, and shows the verdicts only when all are in.
    Run it again to go on, or to extend the sample with a larger --size; labels already entered
    are kept. The page keeps a journal beside the sheet, from which labels are put back if a
    spreadsheet saves over them.
    """
    if (port or no_open or annotator) and not serve:
        raise UsageError("--annotator, --port and --no-open go with --serve")
    refuse_overwriting([out], [*(files or ()), tasks, checklist, *(responses or ())])
    reading = Reading(
        files=files,
        domain=domain,
        subset=subset,
        tasks=tasks,
        responses=responses,
        checklist=checklist,
        labels=[*(others or ()), out],
        since=since,
        until=until,
        limit=limit,
        data_dir=data_dir,
    )
    load, edited = _loader(reading), partial(_edited_cases, reading)
    with locked(out):
        roster = Roster.beside([out, *(others or ())])
        session = ReviewSession(
            out,
            others or (),
            lambda: Sampling(load(), size, seed, edited, roster),
            serve,
            Policy(mask=not no_mask),
        )
        if session.draw:
            datasets = {id(item.dataset): item.dataset for item in session.items}
            roster.save(out, session.draw, list(datasets.values()))
        for remark in session.remarks:
            say(remark, "warning")
        if serve:
            from ruverbench_cli.cli import review_server  # slow to import

            results = partial(_results_page, session, reading)
            review_server.serve(session, results, annotator, port, opens=not no_open)
    typer.echo(visible(_summary(session, reading, serve)))


def _summary(session: ReviewSession, reading: Reading, was_served: bool) -> str:
    drawn = counted(len({item.case.task_id for item in session.items}), "task")
    rows = f"{len(session.items):,} rows ({session.added:,} new, {session.blank:,} blank)"
    lines = [f"{session.path}: {drawn}, {rows}."]
    if session.conflicts:
        lines.append(
            f"Under `label`, choose an answer for {counted(session.conflicts, 'conflict')}."
        )
    if not session.blank:
        advice = "Now run"
    elif was_served:
        advice = "The same command goes on from here. Then run"
    else:
        advice = (
            "Under `label`, enter yes where the criterion's statement holds and no where it does "
            "not; or n/a, or cannot decide. Then run"
        )
    steps = _next_steps(reading, _has_verdicts(reading))
    lines.append(f"{advice}: {steps.score}")
    if not session.blank:
        lines.append(f"To find a judge that agrees with you better: {steps.tune}")
    if steps.stand_in:
        lines.append(f"{steps.stand_in} stands for the file of verdicts that `judge` writes.")
    return "\n".join(lines)


def _results_page(session: ReviewSession, reading: Reading, home: str, person: str) -> str:
    from ruverbench_cli.report.pages.report import report_page  # slow to import
    from ruverbench_cli.report.pages.review import ending, unjudged_page

    try:
        text = _labelled_runs(reading)
    except RuverbenchError as error:
        steps = _next_steps(reading, _has_verdicts(reading))
        return unjudged_page(session, str(error), home, ending(session, person, [], home, steps))
    end = ending(session, person, text, home, _next_steps(reading, is_judged=True))
    return report_page(list(text), text, policy=session.policy, review_url=home, next_steps=end)


def _loader(reading: Reading) -> Callable[[], list[Dataset]]:
    """Of the outputs to label: those named, or else those that the log's runs judged."""
    domain: str | None = reading.domain
    tasks, responses, settings = reading.tasks, reading.responses or [], reading.settings
    subset, checklist = reading.subset, reading.checklist
    if not _names_outputs(reading):
        unlabelled = replace(reading.selection(), labels=())
        stored = partial(load_results, reading.paths, unlabelled, settings)
        results = announced(latest(stored()))
        found = [result.dataset for result in results]
        # What is gone, or was only ever in memory, cannot be read.
        found = [each for each in found if each.outputs_loaded or each.is_release] or found
        found = [each for each in found if each.needs_model] or found
        _require_one_of_each(found)
        if any(each.window for each in found):
            systems = {each.system for each in found}
            return lambda: list(
                {
                    r.run.system: r.dataset for r in latest(stored()) if r.dataset.system in systems
                }.values()
            )
        tasks, checklist = found[0].tasks_path, found[0].checklist_path
        domain = None if tasks or checklist else found[0].name
        # Labels outside the subset could not be scored with a run on it.
        subset = any(dataset.scope == "subset" for dataset in found)
        responses = list(dict.fromkeys(d.responses_path for d in found if d.responses_path))

    def load() -> list[Dataset]:
        release = Release(settings.data_dir)
        files = tasks, responses, subset, checklist
        datasets = load_judgeable(release, domain, *files, window=reading.window)
        if not any(dataset.cases for dataset in datasets):
            raise NoLogsError(no_logs(datasets))
        datasets = [narrow(dataset, settings.limit) for dataset in datasets]
        if not any(dataset.needs_model for dataset in datasets):
            raise UsageError(
                "a check decides every criterion, so there is nothing to review; "
                "`ruverbench findings` lists what they found"
            )
        return datasets

    return load


def _require_one_of_each(datasets: list[Dataset]) -> None:
    """A sheet is about one set of tasks, and tells systems apart by name."""
    suites = {str(each.tasks_path or each.checklist_path or each.name) for each in datasets}
    if len(suites) > 1:
        raise UsageError(
            f"choose one of {', '.join(sorted(suites))} with --tasks, --checklist or --domain"
        )
    for dataset in datasets:
        paths = {str(each.responses_path) for each in datasets if each.system == dataset.system}
        if len(paths) > 1:
            raise UsageError(
                f"the log has several systems called {dataset.system!r}; "
                f"choose one of {', '.join(sorted(paths))} with --responses"
            )
        if (dataset.responses_path or not dataset.files) and not (
            dataset.outputs_loaded or dataset.is_release
        ):
            source = dataset.responses_path or dataset.name
            raise UsageError(f"{source} is not there to label; give --responses")


def _names_outputs(reading: Reading) -> bool:
    """Whether the options say what to label, so that no log is needed for that."""
    is_named = reading.domain or reading.tasks or (reading.checklist and reading.responses)
    return bool(is_named) and not reading.files


def _has_verdicts(reading: Reading) -> bool:
    return not _names_outputs(reading) or any(result.coverage for result in _logged(reading))


def _edited_cases(reading: Reading) -> set[tuple[str | None, OtherText]]:
    return {(run.dataset.system, other) for run in _logged(reading) for other in run.edited}


def _logged(reading: Reading) -> list[RunResult]:
    """Outputs can be labelled before they are judged."""
    try:
        unlabelled = replace(reading.selection(), labels=())
        return load_results(reading.paths, unlabelled, reading.settings)
    except RuverbenchError:
        return []


def _labelled_runs(reading: Reading) -> JudgedText:
    """The runs that judged the very outputs that were labelled, scored by those labels."""
    logs, settings = reading.paths, reading.settings
    results = load_results(logs, reading.selection(), settings, text=True)
    labelled = [result for result in results if result.items.drop_nulls(["met", "gold"]).height]
    runs = {
        result: cases
        for result, cases in judged_text(labelled, logs, Release(settings.data_dir)).items()
        if all(case_id in cases for case_id, _ in result.dataset.gold)
    }
    if not runs:
        files = ", ".join(map(str, logs))
        raise UsageError(f"no run in {files} judged a criterion that is labelled yes or no")
    return runs


def _next_steps(reading: Reading, is_judged: bool) -> NextSteps:
    """With the files and options that `review` was given."""
    stand_in = "" if is_judged or reading.files else _STAND_IN
    steps = Steps([stand_in] if stand_in else list(map(str, reading.paths)))
    options = replace(reading, files=None).steps.arguments
    tune = steps.command("tune", *options, "--out", "judge.toml")
    return NextSteps(steps.command("score", *options), tune, stand_in)
