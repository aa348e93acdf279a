import shlex
from pathlib import Path
from typing import Annotated

import typer

from ruverbench_cli.benchmark.release import EXAMPLE_PATH, OUTPUT_FILES, Release, manifest
from ruverbench_cli.cli import options
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import option
from ruverbench_cli.core.config import load_settings
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.files.write import write_file

app = new_app("Download the RuVerBench release, or copy the example eval.", "data fetch")


@command(app, "data fetch", "data fetch --from ~/RuVerBench")
def fetch(
    *,
    source: Annotated[
        str | None,
        option("Data", "A mirror's URL or a folder, not GitHub.", "--from", metavar="SOURCE"),
    ] = None,
    labels_only: Annotated[
        bool, option("Data", "Skip the judged outputs; enough to score.", "--labels-only")
    ] = False,
    data_dir: options.DataDir = None,
) -> None:
    """Download the release at its pinned commit, checking each file against the manifest.

    It goes to your cache, or to --data-dir. Commands that need it also fetch it on first use.
    """
    release = Release(load_settings({"data_dir": data_dir}).data_dir)
    names = [n for n in manifest().blobs if not (labels_only and n in OUTPUT_FILES.values())]
    fetched = release.fetch(names, source)
    typer.echo(f"{len(names)} files verified in {release.root} ({fetched} fetched).")
    typer.echo(manifest().licence)


@command(app, "data example my-eval")
def example(
    folder: Annotated[Path, typer.Argument(help="Where to put it.")] = Path("example"),
) -> None:
    """Copy the tutorial's eval into a folder: tasks, two systems' responses, and labels.

    With it come eight model-written agent logs in logs/, and their checklist, rules.md;
    and in science/, five tasks with a figure, a table or a PDF.
    """
    source = EXAMPLE_PATH
    files = {
        folder / path.relative_to(source): path.read_bytes()
        for path in source.rglob("*")
        if path.is_file()
    }
    for path, content in files.items():
        if path.exists() and (not path.is_file() or path.read_bytes() != content):
            raise UsageError(f"{path}: already exists; choose another folder")
    for path, content in sorted(files.items()):
        write_file(path, content)
    step = (
        f"cd {shlex.quote(str(folder))} && ruverbench judge --checklist starter --responses logs/"
    )
    typer.echo(f"Wrote {len(files)} files. Next: {step}")
