from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ruverbench_cli.analysis.results.latest import latest
from ruverbench_cli.analysis.results.loading import load_results
from ruverbench_cli.benchmark.catalog import load_judgeable, narrow
from ruverbench_cli.benchmark.release import Release
from ruverbench_cli.cli import options
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import option
from ruverbench_cli.cli.output import refuse_overwriting, say
from ruverbench_cli.cli.reading import Reading, announced
from ruverbench_cli.cli.review_end import edited_cases, has_verdicts, names_outputs, next_steps
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.files.write import locked
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.labels.items import Sampling
from ruverbench_cli.labels.session import ReviewSession
from ruverbench_cli.report.document import counted, visible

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
    ] = Path("labels.csv"),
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
) -> None:
    """Draw a random sample of whole tasks and write a blind sheet to label, for `score --labels`.

    The sheet holds none of the judge's verdicts. With --serve, a page saves each label to it at
    once, and shows the verdicts only when all are in. Run it again to go on, or to extend the
    sample with a larger --size; labels already entered are kept. The page keeps a journal beside
    the sheet, from which labels are put back if a spreadsheet saves over them.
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
        limit=limit,
        data_dir=data_dir,
    )
    load, edited = _loader(reading), partial(edited_cases, reading)
    with locked(out):
        session = ReviewSession(
            out, others or (), lambda: Sampling(load(), size, seed, edited), serve
        )
        for remark in session.remarks:
            say(remark, "warning")
        if serve:
            from ruverbench_cli.cli import review_server  # slow to import

            review_server.serve(session, reading, annotator, port, opens=not no_open)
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
    steps = next_steps(reading, has_verdicts(reading))
    lines.append(f"{advice}: {steps.score}")
    if not session.blank:
        lines.append(f"To find a judge that agrees with you better: {steps.tune}")
    if steps.stand_in:
        lines.append(f"{steps.stand_in} stands for the file of verdicts that `judge` writes.")
    return "\n".join(lines)


def _loader(reading: Reading) -> Callable[[], list[Dataset]]:
    """Of the outputs to label: those named, or else those that the log's runs judged."""
    domain: str | None = reading.domain
    tasks, responses, settings = reading.tasks, reading.responses or [], reading.settings
    subset, checklist = reading.subset, reading.checklist
    if not names_outputs(reading):
        unlabelled = replace(reading.selection(), labels=())
        results = announced(latest(load_results(reading.paths, unlabelled, settings)))
        found = [result.dataset for result in results]
        _require_one_of_each(found)
        tasks, checklist = found[0].tasks_path, found[0].checklist_path
        domain = None if tasks or checklist else found[0].name
        # Labels outside the subset could not be scored with a run on it.
        subset = any(dataset.scope == "subset" for dataset in found)
        responses = list(dict.fromkeys(d.responses_path for d in found if d.responses_path))

    def load() -> list[Dataset]:
        release = Release(settings.data_dir)
        datasets = load_judgeable(release, domain, tasks, responses, subset, checklist)
        return [narrow(dataset, settings.limit) for dataset in datasets]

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
        if dataset.responses_path and not dataset.outputs_loaded:
            raise UsageError(f"{dataset.responses_path} is not there to label; give --responses")
