"""A log's files on disk: their lines, and the logs near them that may be of the same session."""

import io
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, cast

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files.json_records import (
    is_json_lines,
    loads,
    parse,
    plain_object,
    read_json,
)
from ruverbench_cli.core.files.text import (
    MAX_DOCUMENT_BYTES,
    MAX_RECORD_BYTES,
    decode,
    opened,
    require_within,
    stamp,
    unpacked_name,
)

Extent = dict[Path, int]
"""How many records of each file were read. An agent may write on while its log is judged."""
_GEMINI_HEADER = re.compile(rb'\s*\{\s*"sessionId"\s*:\s*"([^"]+)"\s*,\s*"projectHash"')
_GEMINI_SUBAGENT = re.compile(rb'"kind"\s*:\s*"subagent"')
_FINE_TICK_NS, _COARSE_TICK_NS = 50_000_000, 3_000_000_000
_BUFFER_BYTES = 1 << 18
_DECODER = json.JSONDecoder()
_DAY_FOLDERS = "[0-9][0-9][0-9][0-9]/[0-9][0-9]/[0-9][0-9]"


@dataclass(frozen=True, slots=True)
class LogHeader:
    """Where a file stands among its session's, for agents that give each thread a file."""

    path: Path
    id: str
    parent: str
    """The `id` of the file that it is read with: a subagent's parent, or a thread's first part."""


class Neighbours:
    """The Codex and Gemini CLI logs in some folders, and in those that belong with them."""

    def __init__(self, root: Path, folders: Iterable[Path]) -> None:
        self.root = root
        """The folder that was given, or that of the log which was."""
        self._folders = list(dict.fromkeys(folders))

    def named(self, log_id: str) -> list[Path]:
        return self._index[0].get(log_id, [])

    def children(self, log_id: str) -> list[Path]:
        """By name, which starts with the time at which each began."""
        return sorted(self._index[1].get(log_id, []), key=lambda path: path.name)

    @cached_property
    def _index(self) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
        homes = dict.fromkeys(filter(None, map(_codex_home, self._folders)))
        folders = [*self._folders, *(folder for home in homes for folder in _codex_folders(home))]
        by_id: dict[str, list[Path]] = {}
        by_parent: dict[str, list[Path]] = {}
        for folder in {folder.resolve(): folder for folder in reversed(folders)}.values():
            for header in _headers_in(folder, stamp(folder)):
                # A thread may be there twice, as while it is being compressed.
                if header.parent and header.id not in by_id:
                    by_parent.setdefault(header.parent, []).append(header.path)
                by_id.setdefault(header.id, []).append(header.path)
        return by_id, by_parent


Finder = Callable[..., list[Path]]
"""Given a `Source` and some names from its log, the other files that may belong to it."""
_FINDERS: dict[str, Finder] = {}


def finder(function: Finder) -> Finder:
    """Only through one, and `Source.find`, may a reader come by another file."""
    _FINDERS[_name_of(function)] = function
    return function


def _name_of(function: Finder) -> str:
    return f"{function.__module__}.{function.__name__}"


@dataclass(slots=True)
class Trail:
    """All that a reading has depended on."""

    extent: Extent = field(default_factory=dict)
    states: dict[Path, list[int]] = field(default_factory=dict)
    """Of each file, from before it was opened."""
    searches: dict[tuple[str, ...], list[Path]] = field(default_factory=dict)
    """By a finder's name and arguments."""
    is_settled: bool = True
    """False if a file was so new that another write could have left its times as they are."""

    def note(self, path: Path) -> None:
        if path not in self.states:
            now, state = time.time_ns(), _state_of(path)
            self.states[path], written = state, max(state[1:3], default=now)
            tick = _FINE_TICK_NS if written % 10**9 else _COARSE_TICK_NS
            self.is_settled &= written < now - tick


def _state_of(path: Path) -> list[int]:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


class Source:
    """One reading of a log. With the `extent` of an earlier one, it gives the same records."""

    def __init__(
        self, path: Path, neighbours: Neighbours | None = None, extent: Extent | None = None
    ) -> None:
        self.path = path
        self.neighbours = neighbours or Neighbours(path.parent, [path.parent])
        self.extent: Extent = {} if extent is None else extent
        self.torn: InputError | None = None
        """What is wrong with a last line that has no end yet."""
        self.trail = Trail(self.extent)
        self.trail.note(path)
        self._is_repeat = bool(self.extent)
        self._records: dict[Path, list[tuple[int, Any]]] = {}

    def again(self) -> "Source":
        """For the next reading. It holds none of this one's records."""
        return Source(self.path, self.neighbours, self.extent)

    @property
    def size(self) -> int:
        """Of its own file on disk."""
        return next(iter(self.trail.states[self.path]), 0)

    def find(self, search: Finder, *names: str) -> list[Path]:
        """A search that is repeated gives its first answer."""
        if (key := (_name_of(search), *names)) not in self.trail.searches:
            self.trail.searches[key] = search(self, *names)
        for path in self.trail.searches[key]:
            self.trail.note(path)
        return self.trail.searches[key]

    def would_repeat(self, trail: Trail) -> bool:
        """Whether a reading now would find the same files, unchanged. Raises `InputError`."""
        for path in trail.extent:
            self._require_within(path)
        return all(_state_of(path) == state for path, state in trail.states.items()) and all(
            _FINDERS[name](self, *names) == found
            for (name, *names), found in trail.searches.items()
        )

    @property
    def portable_extent(self) -> dict[str, int]:
        return {self._name(path): count for path, count in self.extent.items()}

    def up_to(self, portable: Mapping[str, int]) -> "Source":
        """For a reading like the one that had this `portable_extent`."""
        names = {path: self._name(path) for path in self.extent}
        extent = {path: portable[name] for path, name in names.items() if name in portable}
        return Source(self.path, self.neighbours, extent)

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.path.parent)).as_posix()

    def values(self, path: Path) -> list[Any]:
        """A JSON file's one value, or a JSONL file's records. Either is held in memory whole."""
        self._require_within(path)
        if is_json_lines(path):
            records = list(islice(self._lines(path), self.extent.get(path)))
        else:
            records = [(1, read_json(path))]
        self.extent[path], self._records[path] = len(records), records
        return [value for _, value in records]

    def among(self, paths: Iterable[Path]) -> list[Path]:
        """Without those that have appeared since the first reading."""
        return [path for path in paths if not self._is_repeat or path in self.extent]

    def where(self, entry: object) -> str:
        files = self._records.items()
        places = (
            f"{path}:{at}" for path, records in files for at, each in records if each is entry
        )
        return next(places, str(self.path))

    def _require_within(self, path: Path) -> None:
        # Only a link can lead astray. Without one, Codex's other days lie outside the root too.
        if path != self.path and Path(os.path.realpath(path)) != path:
            require_within(path, self.neighbours.root)

    def _lines(self, path: Path) -> Iterator[tuple[int, Any]]:
        with opened(path, MAX_DOCUMENT_BYTES) as file:
            # A line is often longer than the usual buffer.
            lines = io.BufferedReader(cast("io.RawIOBase", file), _BUFFER_BYTES)
            for number, line in enumerate(lines, 1):
                if (value := plain_object(line)) is not None:
                    yield number, value
                    continue
                try:
                    for value in _values_on(decode(line, path, number).strip(), path, number):
                        yield number, value
                except InputError as error:
                    if line.endswith(b"\n") or not _is_cut_short(line):
                        raise
                    self.torn = error


@finder
def named_log(source: Source, log_id: str) -> list[Path]:
    return source.neighbours.named(log_id)


@finder
def child_logs(source: Source, log_id: str) -> list[Path]:
    return source.neighbours.children(log_id)


def _values_on(line: str, path: Path, number: int) -> Iterator[Any]:
    """Two writers may leave two records on one line."""
    while line:
        try:
            yield parse(line, path, number)
            return
        except InputError:
            end = _end_of_first(line)
            if not end or not line[end:].lstrip().startswith("{"):
                raise
        yield parse(line[:end], path, number)
        line = line[end:].lstrip()


def _end_of_first(line: str) -> int:
    try:
        return _DECODER.raw_decode(line)[1]
    except (ValueError, RecursionError):
        return 0


def _is_cut_short(line: bytes) -> bool:
    text = line.decode(errors="replace").strip()
    return text.startswith("{") and _end_of_first(text) < len(text)


def header_of(path: Path) -> LogHeader | None:
    try:
        with opened(path, sys.maxsize) as file:
            start = file.read(1000)
            if match := _GEMINI_HEADER.match(start):
                parent = path.absolute().parent.name if _GEMINI_SUBAGENT.search(start) else ""
                return LogHeader(path, match[1].decode(), parent)
            if b'"payload"' not in start:
                return None
            line = (start + file.readline(MAX_RECORD_BYTES)).partition(b"\n")[0]
        return _codex_header(path, loads(decode(line, path)))
    except (InputError, LookupError, TypeError, AttributeError, ValueError):
        return None  # reading it in full will say what is wrong


def _codex_parent(meta: dict[str, Any]) -> str:
    """Of a subagent; empty for any other thread."""
    source = meta.get("source")
    kind = source.get("subagent") if isinstance(source, dict) else None
    spawn = kind.get("thread_spawn", {}) if isinstance(kind, dict) else {}
    return str(meta.get("parent_thread_id") or spawn.get("parent_thread_id") or "")


def _codex_header(path: Path, line: Any) -> LogHeader | None:
    if line["type"] != "session_meta":
        return None
    thread = str(line["payload"]["id"])
    # After a revert, a thread goes on in a file named `<thread>_<rollout>`.
    rollout = unpacked_name(path).stem.partition(f"{thread}_")[2]
    if rollout and line["payload"].get("history_mode") == "paginated":
        return LogHeader(path, rollout, thread)
    return LogHeader(path, thread, _codex_parent(line["payload"]))


@lru_cache(maxsize=2048)
def _headers_in(folder: Path, _stamp: object) -> list[LogHeader]:
    """Cached, or each of a folder's logs would read all the others."""
    files = sorted(path for path in folder.iterdir() if path.is_file())
    return [header for header in map(header_of, files) if header]


def _codex_home(folder: Path) -> Path | None:
    """Codex files each thread under the day on which it began."""
    folder = folder.resolve()
    if folder.name == "archived_sessions":
        return folder.with_name("sessions")
    return folder.parents[2] if folder.match(_DAY_FOLDERS) else None


def _codex_folders(home: Path) -> list[Path]:
    folders = [*sorted(home.glob(_DAY_FOLDERS)), home.parent / "archived_sessions"]
    return [folder for folder in folders if folder.is_dir()]
