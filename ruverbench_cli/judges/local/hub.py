"""A model's files, from a folder or from the Hugging Face Hub."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from httpx2 import HTTPError
from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    DryRunError,
    HFValidationError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from tqdm import tqdm

from ruverbench_cli.core.errors import DownloadError, StorageError, UsageError

log = logging.getLogger(__name__)

_LINE_EVERY_SECONDS = 10


class ProgressLines(tqdm):  # type: ignore[type-arg]
    """A line now and then. Unlike a bar, it can share the screen with the run's own progress."""

    def __init__(self, **options: Any) -> None:
        ours: dict[str, Any] = {
            "unit": "B",
            "unit_scale": True,
            "bar_format": "{desc}: {percentage:.0f}% of {total_fmt}B, {remaining} left",
            "delay": _LINE_EVERY_SECONDS,
            "mininterval": _LINE_EVERY_SECONDS,
            "miniters": 1,
            "leave": False,
            "disable": False,
        }
        super().__init__(**options | ours)

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None:
            log.info("%s", self)


@dataclass(frozen=True)
class Folder:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def fetch(self, filename: str) -> Path:
        if not (self.path / filename).is_file():
            raise UsageError(f"The model folder {self} has no {filename}.")
        return self.path / filename

    def fetch_large(self, filenames: Sequence[str]) -> list[Path]:
        return list(map(self.fetch, filenames))


@dataclass(frozen=True)
class Repository:
    """What is in the cache is used without asking the hub, so a model does not change by itself."""

    name: str
    revision: str | None = None

    def __str__(self) -> str:
        return self.name

    def fetch(self, filename: str) -> Path:
        with self._explaining_failure(filename):
            return self._cached(filename) or Path(
                hf_hub_download(
                    self.name, filename, revision=self.revision, tqdm_class=ProgressLines
                )
            )

    def fetch_large(self, filenames: Sequence[str]) -> list[Path]:
        """Says how much it will download, and stops first if that cannot fit."""
        if size := sum(self._ask(name)[1] for name in filenames if not self._cached(name)):
            check_room(Path(constants.HF_HUB_CACHE), size, "HF_HUB_CACHE")
            log.info("Downloading %s (%s) to %s.", self, gigabytes(size), constants.HF_HUB_CACHE)
        return list(map(self.fetch, filenames))

    def commit_of(self, filename: str) -> str:
        """Without downloading the file."""
        if cached := self._cached(filename):
            return cached.parents[filename.count("/")].name
        return self._ask(filename)[0]

    def at(self, commit: str) -> "Repository":
        return replace(self, revision=commit)

    def _cached(self, filename: str) -> Path | None:
        with self._explaining_failure(filename):
            found = try_to_load_from_cache(self.name, filename, revision=self.revision)
        return Path(found) if isinstance(found, str) else None

    def _ask(self, filename: str) -> tuple[str, int]:
        with self._explaining_failure(filename):
            found = hf_hub_download(self.name, filename, revision=self.revision, dry_run=True)
        return found.commit_hash, found.file_size or 0

    @contextmanager
    def _explaining_failure(self, filename: str) -> Iterator[None]:
        try:
            yield
        except (HFValidationError, RepositoryNotFoundError) as error:
            raise UsageError(
                f"{self} is neither a folder nor a model that you can read on the Hugging Face Hub."
            ) from error
        except RevisionNotFoundError as error:
            raise UsageError(f"{self} has no revision {self.revision}.") from error
        except RemoteEntryNotFoundError as error:
            raise UsageError(
                f"{self} has no {filename}. For a repository of GGUF files, name one of them: "
                f"local:{self}/FILE.gguf"
            ) from error
        except (OSError, HTTPError, DryRunError) as error:
            raise DownloadError(
                f"Cannot download {filename} of {self} from the Hugging Face Hub. Check the name "
                f"and the network, or give a folder that holds the model. ({error})"
            ) from error
        except RuntimeError as error:
            # `hf_xet`, which fetches large files from other hosts, has no class for most failures.
            raise DownloadError(
                f"The download of {filename} of {self} failed. Run the command again, or set "
                f"HF_HUB_DISABLE_XET=1 to download it over plain HTTP. ({error})"
            ) from error


ModelSource = Folder | Repository


def find_source(name: str) -> ModelSource:
    """A folder if there is one of that name, else `OWNER/NAME` or `OWNER/NAME@REVISION`."""
    if (folder := Path(name).expanduser()).is_dir():
        return Folder(folder)
    repository, _, revision = name.partition("@")
    return Repository(repository, revision or None)


def check_room(folder: Path, size: int, variable: str) -> None:
    """`variable` is the environment variable that moves the folder."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if (free := shutil.disk_usage(existing).free) < size:
        raise StorageError(
            f"{folder}: the model needs {gigabytes(size)} here, and {gigabytes(free)} is free. "
            f"Make room, or set {variable} to a folder on another disk."
        )


def gigabytes(size: int) -> str:
    return f"{size / 1e9:.1f} GB"
