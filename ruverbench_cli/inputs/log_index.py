"""What reading each log gave, less its text, kept in the user's cache until its files change."""

import hashlib
import os
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import orjson
import platformdirs

import ruverbench_cli
from ruverbench_cli.core.cases import Outline
from ruverbench_cli.core.errors import InputError, StorageError
from ruverbench_cli.core.files.write import write_file
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.records import Decided
from ruverbench_cli.core.work import LogFacts, Work
from ruverbench_cli.inputs.logs.source import Source, Trail

_KEPT_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True, slots=True)
class SurveyEntry:
    """One of a file's transcripts, or its text."""

    id: str
    attempt: str
    facts: LogFacts
    outline: Outline | None
    """None where there is no reply to grade."""
    is_idle: bool = False
    failure: str = ""
    decided: Decided = field(default_factory=dict)
    work: Work | None = None


@dataclass(frozen=True, slots=True)
class Survey:
    """What one file holds, with those that it takes in."""

    entries: list[SurveyEntry]
    warnings: list[str]
    unknown_records: tuple[str, list[str]]
    trail: Trail
    is_log: bool = True


class Index:
    """Of one folder. If it is missing, damaged or cannot be written, the logs are read again."""

    def __init__(self, folder: Path) -> None:
        name = digest(os.fsencode(folder.resolve()).hex())
        self._path = platformdirs.user_cache_path("ruverbench") / "logs" / f"{name}.json"
        self._folder = folder
        self._stored: dict[str, Any] = {}
        self._kept: dict[str, Any] = {}
        with suppress(OSError):
            seal, _, data = self._path.read_bytes().partition(b"\n")
            self._stored = orjson.loads(data) if seal == _seal(data) else {}

    def get(self, source: Source) -> Survey | None:
        """Only if reading the log now would give the same."""
        name = self._name(source.path)
        if (record := self._stored.get(name)) is None:
            return None
        survey = _survey(record, self._folder.joinpath)
        try:
            if not source.would_repeat(survey.trail):
                return None
        except (InputError, OSError):
            return None
        self._kept[name] = record
        return survey

    def put(self, path: Path, survey: Survey) -> None:
        # A failure is in the log's own words.
        if survey.is_log and survey.trail.is_settled and not any(e.failure for e in survey.entries):
            with suppress(orjson.JSONEncodeError):  # a name that is not UTF-8
                self._kept[self._name(path)] = orjson.loads(
                    orjson.dumps(_record(survey, self._name))
                )

    def save(self) -> None:
        """Only the logs that were asked for are kept."""
        if self._kept != self._stored:
            with suppress(OSError, StorageError):
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
                data = orjson.dumps(self._kept)
                write_file(self._path, b"%s\n%s" % (_seal(data), data))
                # Or those of folders that are gone would stay for ever.
                for other in self._path.parent.glob("*.json"):
                    if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                        other.unlink()

    def _name(self, path: Path) -> str:
        """The same however the folder is spelt."""
        try:
            return str(path.relative_to(self._folder))
        except ValueError:
            return str(path.absolute())


def _seal(data: bytes) -> bytes:
    """Tells damage, and an index that other code wrote."""
    return hashlib.sha256(_readers() + data).hexdigest().encode()


@cache
def _readers() -> bytes:
    package = Path(ruverbench_cli.__file__).parent
    files = sorted(file for name in ("core", "inputs") for file in (package / name).rglob("*.py"))
    versions = f"{ruverbench_cli.__version__} {orjson.__version__} {sys.version}"
    return hashlib.sha256(b"".join([versions.encode(), *map(Path.read_bytes, files)])).digest()


def _record(survey: Survey, name: Callable[[Path], str]) -> dict[str, Any]:
    trail = survey.trail
    return {
        "entries": list(map(_entry_record, survey.entries)),
        "warnings": survey.warnings,
        "unknown_records": survey.unknown_records,
        "extent": {name(path): count for path, count in trail.extent.items()},
        "states": {name(path): state for path, state in trail.states.items()},
        "searches": [[key, list(map(name, found))] for key, found in trail.searches.items()],
    }


def _entry_record(entry: SurveyEntry) -> dict[str, Any]:
    outline = entry.outline
    return {
        "id": entry.id,
        "attempt": entry.attempt,
        "is_idle": entry.is_idle,
        "facts": {
            name: value.isoformat() if isinstance(value, datetime) else value
            for name, value in asdict(entry.facts).items()
        },
        "outline": outline and vars(outline) | {"facts": None, "tool_names": [*outline.tool_names]},
    }


def _survey(record: Mapping[str, Any], path: Callable[[str], Path]) -> Survey:
    trail = Trail(
        {path(name): count for name, count in record["extent"].items()},
        {path(name): state for name, state in record["states"].items()},
        {tuple(key): list(map(path, found)) for key, found in record["searches"]},
    )
    entries = list(map(_entry, record["entries"]))
    return Survey(entries, record["warnings"], tuple(record["unknown_records"]), trail)


def _entry(record: Mapping[str, Any]) -> SurveyEntry:
    told, outline = record["facts"], record["outline"]
    times = {end: told[end] and datetime.fromisoformat(told[end]) for end in ("started", "ended")}
    facts = LogFacts(**told | times)
    if outline:
        names = frozenset(outline["tool_names"])
        outline = Outline(**outline | {"facts": facts, "tool_names": names})
    return SurveyEntry(record["id"], record["attempt"], facts, outline, record["is_idle"])
