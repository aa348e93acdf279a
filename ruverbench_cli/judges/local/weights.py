"""From a model's name to a GGUF file, and to the revision of its weights without fetching them."""

import hashlib
import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import filelock
import orjson
import platformdirs

from ruverbench_cli.core.errors import DownloadError, StorageError, UsageError
from ruverbench_cli.core.files.write import write_file
from ruverbench_cli.core.identities import digest
from ruverbench_cli.judges.local.hub import Folder, ModelSource, Repository, check_room, find_source

log = logging.getLogger(__name__)

_CONVERSION = "q4_0-1"
"""Change this when `conversion.py` would write other weights."""
_ON_THE_HUB = re.compile(r"(\w[\w.-]*/[\w.@-]+)/(.+)")
_FIRST_OF_PARTS = re.compile(r"(.*)-00001-of-(\d{5})\.gguf")
_INDEX = "model.safetensors.index.json"


class Weights(Protocol):
    @property
    def revision(self) -> str: ...

    def file(self) -> Path:
        """Downloads and converts if need be."""


@dataclass(frozen=True)
class Published:
    """A GGUF file, run as it is."""

    source: ModelSource
    filename: str

    @cached_property
    def revision(self) -> str:
        if isinstance(self.source, Repository):
            return self.source.commit_of(self.filename)
        return _content_digest(self.source.fetch_large(self._parts()))

    def file(self) -> Path:
        return self.source.fetch_large(self._parts())[0]

    def _parts(self) -> list[str]:
        if not (match := _FIRST_OF_PARTS.fullmatch(self.filename)):
            return [self.filename]
        return [f"{match[1]}-{n:05}-of-{match[2]}.gguf" for n in range(1, int(match[2]) + 1)]


@dataclass(frozen=True)
class Checkpoint:
    """Safetensors, converted once. `commit` saves asking the hub for it."""

    source: ModelSource
    commit: str | None = None

    @cached_property
    def revision(self) -> str:
        if isinstance(self.source, Repository):
            return f"{self._pinned.revision} {_CONVERSION}"
        return f"{_content_digest(fetch_checkpoint(self.source))} {_CONVERSION}"

    @property
    def converted(self) -> Path:
        name = Path(str(self.source)).resolve().name
        return _models_folder() / f"{name}-{digest(self.revision)}.gguf"

    def file(self) -> Path:
        target = self.converted
        if not target.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            # A second process waits here, and then finds the file.
            with filelock.FileLock(target.with_suffix(".lock")):
                if not target.is_file():
                    self._convert(target)
        return target

    @cached_property
    def _pinned(self) -> Repository:
        assert isinstance(self.source, Repository)
        return self.source.at(self.commit or self.source.commit_of("config.json"))

    def _convert(self, target: Path) -> None:
        from ruverbench_cli.judges.local.conversion import convert  # slow to import

        source = self.source if isinstance(self.source, Folder) else self._pinned
        folder = fetch_checkpoint(source)[0].parent
        log.info("Converting %s for llama.cpp, once, to %s.", source, target)
        partial = target.with_suffix(".part")
        try:
            convert(folder, partial, lambda size: check_room(target.parent, size, "XDG_CACHE_HOME"))
            partial.replace(target)
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(f"Cannot convert {source}: {error}. Give a GGUF file.") from error
        except OSError as error:
            raise StorageError(f"{target}: cannot be written: {error}") from None
        finally:
            partial.unlink(missing_ok=True)


def published_weights(name: str) -> Published:
    """`name` is a path, or `OWNER/REPOSITORY/FILE.gguf`."""
    path = Path(name).expanduser()
    if path.is_file():
        return Published(Folder(path.parent), path.name)
    if path.parent.is_dir() or not (match := _ON_THE_HUB.fullmatch(name)):
        raise UsageError(f"{name}: no such file. For one on the hub, give OWNER/REPO/FILE.gguf.")
    return Published(find_source(match[1]), match[2])


def fetch_checkpoint(source: ModelSource) -> list[Path]:
    files = [source.fetch(n) for n in ("config.json", "tokenizer.json", "tokenizer_config.json")]
    if b'"chat_template"' not in files[-1].read_bytes():
        files.append(source.fetch("chat_template.jinja"))
    try:
        shards = set(orjson.loads(source.fetch(_INDEX).read_bytes())["weight_map"].values())
    except (UsageError, DownloadError):
        shards = {"model.safetensors"}
    except (LookupError, ValueError) as error:
        raise UsageError(f"{source}: its {_INDEX} cannot be read") from error
    return files + source.fetch_large(sorted(shards))


def _models_folder() -> Path:
    return platformdirs.user_cache_path("ruverbench") / "models"


def _content_digest(paths: Iterable[Path]) -> str:
    return digest(*map(_sha256, paths))


def _sha256(path: Path) -> str:
    """Remembered until the file changes, since gigabytes take a while."""
    stat = path.stat()
    state = digest(str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    note = _models_folder() / "digests" / state
    if note.is_file():
        return note.read_text()
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    with suppress(StorageError):
        write_file(note, found)
    return found
