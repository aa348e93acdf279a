"""Fetching the release's files, each checked against the manifest before it is kept."""

import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

import httpx2
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

from ruverbench_cli.core.errors import DownloadError
from ruverbench_cli.core.files.text import MAX_DOCUMENT_BYTES
from ruverbench_cli.core.files.write import replacing
from ruverbench_cli.core.proxies import HTTP_ERRORS, explaining_proxies

_WAITS = (0.5, 1.5)
_ADVICE = (
    "Connect and run `ruverbench data fetch`, or pass a copy of the release to "
    "`ruverbench data fetch --from FOLDER` or `--data-dir FOLDER`. "
    "`--domain sample` needs no download."
)


class _SourceError(Exception):
    """One file is absent or wrong at the source; the others may be fine."""


def is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def fetch(
    source: str, names: Sequence[str], root: Path, is_intact: Callable[[Path, str], bool]
) -> None:
    """`source` is a URL or a folder. `is_intact` checks a file against the name that it is for."""
    failures = []
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), DownloadColumn())
    with explaining_proxies():
        client = httpx2.Client(follow_redirects=True, timeout=httpx2.Timeout(30, connect=5))
    with (
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar,
        client,
    ):
        for name in names:
            try:
                with replacing(root / name) as file:
                    if is_url(source):
                        _download(client, f"{source.rstrip('/')}/{name}", file, bar)
                    else:
                        _copy(Path(source, name), file)
                    file.flush()
                    if not is_intact(Path(file.name), name):
                        raise _SourceError("its checksum differs from the manifest's")
            except _SourceError as error:
                failures.append(f"  {name}: {error}")
    if failures:
        raise DownloadError(
            f"{len(failures)} of {len(names)} files could not be fetched from {source}:\n"
            + "\n".join([*failures, _ADVICE])
        )


def _copy(path: Path, file: BinaryIO) -> None:
    if not path.is_file():
        raise _SourceError("not found")
    with path.open("rb") as original:
        shutil.copyfileobj(original, file)


def _download(client: httpx2.Client, url: str, file: BinaryIO, bar: Progress) -> None:
    task = bar.add_task(url.rpartition("/")[2], total=None)
    for wait in (*_WAITS, None):
        file.seek(0)
        file.truncate()
        try:
            with client.stream("GET", url) as response:
                if response.is_client_error and response.status_code != 429:
                    raise _SourceError(f"HTTP {response.status_code}")
                response.raise_for_status()
                total = int(response.headers.get("content-length", 0)) or None
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    if file.tell() > MAX_DOCUMENT_BYTES:
                        raise _SourceError("far larger than any file of the release")
                    bar.update(task, completed=response.num_bytes_downloaded, total=total)
            bar.remove_task(task)
            return
        except (*HTTP_ERRORS, httpx2.InvalidURL) as error:
            if wait is None:
                cause = str(error).partition("\n")[0] or type(error).__name__
                raise DownloadError(f"Could not download {url}: {cause}\n{_ADVICE}") from None
            time.sleep(wait)
