import re
from pathlib import Path
from typing import Annotated

import typer

from ruverbench_cli.benchmark.catalog import SAMPLE, SAMPLE_PATH, load_tasks, narrow
from ruverbench_cli.cli import options
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import ModelOptions, option
from ruverbench_cli.cli.output import Output, refuse_overwriting, say
from ruverbench_cli.cli.running import MISSING_VERDICTS, drive
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.files.text import MB, read_text
from ruverbench_cli.report.document import Document, Note
from ruverbench_cli.report.running import estimate_document, settings_note
from ruverbench_cli.runs.generation import Generation

app = new_app()


@command(app, "generate --tasks tasks.yaml --model gpt-5.4 --out candidate.jsonl")
def generate(
    *,
    tasks: options.Tasks = None,
    domain: Annotated[
        str | None, option("Data", "sample, in place of --tasks.", metavar="NAME")
    ] = None,
    checklist: options.Checklist = None,
    limit: options.Limit = None,
    attempts: Annotated[
        int, option("Data", "Responses to each task (default 1).", min=1, max=1000, metavar="N")
    ] = 1,
    model: ModelOptions,
    system_prompt: Annotated[
        str | None, option("Model", "The candidate's system prompt.", metavar="TEXT")
    ] = None,
    system_prompt_file: Annotated[
        Path | None, option("Model", "The same, from a file.", metavar="FILE")
    ] = None,
    no_images: options.NoImages = False,
    out: Annotated[
        Path | None, option("Output", "The responses file (default: MODEL.jsonl).", metavar="FILE")
    ] = None,
    output: Output,
) -> None:
    """Produce a candidate model's response to every task, with the retries and resume of `judge`.

    Its endpoint is its own: GENERATE_MODEL, GENERATE_BASE_URL and GENERATE_API_KEY, never the
    judge's. A failed or cut-off response is recorded as such, and is never graded.
    """
    if (tasks is None) == (domain is None) or domain not in {None, SAMPLE}:
        raise UsageError("give either --tasks or --domain sample")
    if system_prompt_file and system_prompt:
        raise UsageError("give --system-prompt or --system-prompt-file, not both")
    text = read_text(system_prompt_file, MB) if system_prompt_file else system_prompt
    images = False if no_images else None
    settings = model.settings("generate", limit=limit, system_prompt=text, images=images)
    out = out or Path(re.sub(r"[^\w.-]+", "-", settings.alias or settings.model or "") + ".jsonl")
    refuse_overwriting([out], [tasks, checklist])
    output.check([tasks, checklist, out])
    dataset = narrow(load_tasks(tasks or SAMPLE_PATH, checklist=checklist), settings.limit)
    generation = Generation(dataset, settings, out, attempts)
    say(settings_note(settings, settings.shown_endpoint, {"responses": out}).text)
    if model.dry_run:
        estimate = generation.estimate()
        output.emit(estimate_document(estimate, is_judging=False))
        return
    unit = "tasks" if attempts == 1 else "attempts"
    tally, _ = drive(generation.run, [settings], unit)
    total = len(generation.cases)
    answered = total - tally.total + tally.done - tally.failures.total()
    counts = {"tasks": len(dataset.cases), "attempts": total, "answered": answered}
    data = {"file": str(out), **counts, "cost": None if tally.unbilled_calls else tally.cost}
    output.emit(Document([Note(f"{out} answers {answered:,} of {total:,} {unit}.")], data, [data]))
    if answered < total:
        raise tally.stop_cause or typer.Exit(MISSING_VERDICTS)
