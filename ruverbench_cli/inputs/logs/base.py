"""Some programs save a conversation again each time that it grows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import orjson

from ruverbench_cli.core.errors import FieldError
from ruverbench_cli.core.files.text import excerpt
from ruverbench_cli.core.records import Message

JsonObject = dict[str, Any]
SEPARATE_SUBAGENT = "is a subagent's log, and is graded apart from the session that started it"


class LogError(FieldError):
    """A log of a known format that cannot be read in full."""

    def __init__(self, message: str, entry: object = None) -> None:
        super().__init__(message)
        self.entry = entry


@dataclass(frozen=True, slots=True)
class Transcript:
    messages: tuple[Message, ...]
    tools: str = ""
    """The tool definitions, as JSON."""
    id: str = ""
    """The log's own name for its session or task."""
    attempt: str = ""
    task: str | None = None
    """What the user asked for, where the agent's program wrote user turns of its own before it."""
    failure: str = ""
    """Why a run that the log lists has no messages. Its task is then counted as ungraded."""

    @property
    def first_user_turn(self) -> str:
        if self.task is not None:
            return self.task
        # A lone subagent's log has no other user than the agent that started it.
        turns = [turn for turn in self.messages if not turn.subagent] or self.messages
        return next((turn.text for turn in turns if turn.role == "user" and turn.text), "")


@dataclass(slots=True)
class Notes:
    """What a reader did with the parts of a log that are not plain turns."""

    unknown: Counter[str] = field(default_factory=Counter)
    """Blocks that were kept as JSON, by their type."""
    left_out: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    current: object = None
    """The entry that is being read, so that an error can say where it is."""

    def each(self, entries: Iterable[Any]) -> Iterator[Any]:
        for entry in entries:
            self.current = entry
            yield entry
        self.current = None

    def keep_unknown(self, kind: object, block: object) -> str:
        """Count a block that the reader does not know, and give the text to show for it."""
        self.unknown[as_text(kind)[:60] or "untyped"] += 1
        return as_text(block)

    def leave_out(self, name: str, count: int = 1) -> None:
        if count:
            self.left_out[name] += count

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


@dataclass(frozen=True, slots=True)
class Format:
    """`detect` gets any JSON value, and must not raise. A JSONL file is the list of its lines.

    `read` may take the format's shape for granted: a missing key or a wrong type is reported as
    a log that is not shaped like its format.
    """

    name: str
    detect: Callable[[Any], bool]
    read: Callable[[Any, Notes], list[Transcript]]
    embed_files: Callable[[Any, Path], None] | None = None
    """Adds to a file's value, before it is read, the other files that it names."""


def as_text(value: object) -> str:
    """Text as it is, nothing for null, and any other value as compact JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def as_list(value: Any) -> list[Any]:
    """For a field that holds one item, several or none."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def as_object(value: object, what: str) -> JsonObject:
    if not isinstance(value, dict):
        raise LogError(f"{what} must be an object, not {excerpt(value)}")
    return value


def type_of(value: object, key: str = "type") -> str:
    """The text under `key`; empty for any other value, so that it is safe to look up in a set."""
    kind = value.get(key) if isinstance(value, dict) else None
    return kind if isinstance(kind, str) else ""


def without_snapshots(transcripts: list[Transcript], notes: Notes) -> list[Transcript]:
    """Drop each that is only the start of its neighbour, unless they are named apart."""
    dropped = set()
    for (at, first), (_, second) in pairwise(enumerate(transcripts)):
        if (first.id, first.attempt) == (second.id, second.attempt):
            if _is_start_of(first, second):
                dropped.add(at)
            elif _is_start_of(second, first):
                dropped.add(at + 1)
    notes.leave_out("earlier states of a conversation", len(dropped))
    return [transcript for at, transcript in enumerate(transcripts) if at not in dropped]


def _is_start_of(short: Transcript, long: Transcript) -> bool:
    count = len(short.messages)
    return count < len(long.messages) and long.messages[:count] == short.messages
