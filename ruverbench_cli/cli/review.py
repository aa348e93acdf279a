from pathlib import Path
from typing import Annotated

import typer

from ruverbench_cli.cli import options
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import DEFAULT_LOG, option
from ruverbench_cli.cli.output import refuse_overwriting
from ruverbench_cli.config import Settings, load_settings
from ruverbench_cli.datasets.catalog import load_judgeable, narrow
from ruverbench_cli.datasets.release import Release
from ruverbench_cli.errors import UsageError
from ruverbench_cli.files.write import locked
from ruverbench_cli.records import Dataset
from ruverbench_cli.studies.loading import Selection, load_results
from ruverbench_cli.studies.review import LabelSheet
from ruverbench_cli.views.document import counted, visible

app = new_app()


@command(app, "review predictions.jsonl --out labels.csv")
def review(
    *,
    files: options.Files = None,
    domain: options.Domain = None,
    tasks: options.Tasks = None,
    responses: options.Responses = None,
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
) -> None:
    """Draw a random sample of whole tasks and write a blind sheet to label, for `score --labels`.

    The sheet holds none of the judge's verdicts. Run it again to extend the sample with a larger
    --size; labels already entered are kept.
    """
    settings = load_settings({"limit": limit, "data_dir": data_dir})
    refuse_overwriting([out], [*(files or ()), tasks, *(responses or ())])
    selection = Selection(domain, tasks=tasks, responses=responses or ())
    datasets = _datasets(files, selection, settings)
    with locked(out):
        sheet = LabelSheet(out, datasets)
        sheet.cover(size, seed)
        if sheet.added:
            sheet.save()
    drawn = counted(len({item.case.id for item in sheet.items}), "task")
    blank = sum(sheet.label(item) is None for item in sheet.items)
    typer.echo(
        visible(
            f"{out}: {drawn}, {len(sheet.items):,} rows ({sheet.added:,} new, {blank:,} blank).\n"
            "Under `label`, enter yes where the criterion's statement holds and no where it does "
            f"not. Then run: ruverbench score --labels {out}"
        )
    )


def _datasets(files: list[Path] | None, selection: Selection, settings: Settings) -> list[Dataset]:
    """The outputs to label: those named, or else those that the log's runs judged."""
    domain, tasks, responses = selection.domain, selection.tasks, selection.responses
    if files or not (domain or tasks):
        found = [
            result.dataset for result in load_results(files or [DEFAULT_LOG], selection, settings)
        ]
        if len(names := {dataset.name for dataset in found}) > 1:
            raise UsageError(f"choose one of {', '.join(sorted(names))} with --tasks or --domain")
        tasks = found[0].tasks_path
        domain = None if tasks else found[0].name
        responses = list(dict.fromkeys(d.responses_path for d in found if d.responses_path))
    datasets = load_judgeable(Release(settings.data_dir), domain, tasks, responses)
    return [narrow(dataset, settings.limit) for dataset in datasets]
