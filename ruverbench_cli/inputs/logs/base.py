"""What every reader takes and gives."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise
from typing import Any

import orjson

from ruverbench_cli.core.errors import FieldError
from ruverbench_cli.core.files.text import excerpt
from ruverbench_cli.core.work import LogFacts, Message
from ruverbench_cli.inputs.logs.source import Source
from ruverbench_cli.inputs.logs.unknown import HOW_TO_CONVERT, holds_call

JsonObject = dict[str, Any]
LONE_SUBAGENT = "is a subagent's log, and is read here without the session that started it"
MISSING_SUBAGENT = "a subagent's own log is missing, so the judge sees only its answer"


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
    """What was asked, where that is not the first user turn. Empty if nothing was."""
    failure: str = ""
    """Why a run that the log lists has no messages. Its task is then counted as ungraded."""
    facts: LogFacts = field(default=LogFacts(), compare=False)

    @property
    def first_user_turn(self) -> str:
        if self.task is not None:
            return self.task
        # A lone subagent's log has no other user than the agent that started it.
        turns = [turn for turn in self.messages if not turn.subagent] or self.messages
        return next((turn.text for turn in turns if turn.role == "user" and turn.text), "")


def has_replied(turns: Iterable[Message]) -> bool:
    own = (turn for turn in turns if turn.role == "assistant" and not turn.inherited)
    return any(turn.text.strip() or turn.reasoning or turn.tool_calls for turn in own)


def task_among(turns: Iterable[Message]) -> str:
    """The first prompt that stands. Without any, what the program last wrote before the reply."""
    opening, withdrawn, has_begun = "", "", False
    for turn in turns:
        if turn.inherited or turn.subagent:
            continue
        if turn.role == "user" and turn.text and not turn.rewound:
            return turn.text
        if turn.role == "user":
            withdrawn = withdrawn or turn.text
        has_begun = has_begun or turn.role == "assistant"
        if turn.role == "program" and not has_begun:
            opening = turn.text
    return withdrawn or (opening if has_begun else "")


@dataclass(slots=True)
class Notes:
    """One reading: where it is, and what it did with the parts that are not plain turns."""

    source: Source | None = None
    """Set for a file's value, to which other files can belong."""
    unknown: Counter[str] = field(default_factory=Counter)
    """Blocks that were kept as JSON, by their type."""
    unknown_records: Counter[str] = field(default_factory=Counter)
    """Records that were left out because we do not know them, by their type."""
    left_out: Counter[str] = field(default_factory=Counter)
    media: dict[str, str] = field(default_factory=dict)
    """URLs, by the mark that holds each one's place in a text."""
    warnings: list[str] = field(default_factory=list)
    gap: str = ""
    is_former: bool = False
    """For the reading in `former`, which passed over what is now refused or flagged."""
    current: object = None
    """The entry that is being read, so that an error can say where it is."""

    def each(self, entries: Iterable[Any]) -> Iterator[Any]:
        for entry in entries:
            self.current = entry
            yield entry
        self.current = None

    def lines(self, entries: Iterable[Any]) -> Iterator[JsonObject]:
        return (as_object(entry, "each line") for entry in self.each(entries))

    def keep_unknown(self, kind: object, block: object) -> str:
        """Count a block that the reader does not know, and give the text to show for it."""
        name = as_text(kind)[:60] or "untyped"
        if holds_call(block) and not self.is_former:
            raise LogError(f"has a call in a block of the unknown type {name!r}; {HOW_TO_CONVERT}")
        self.unknown[name] += 1
        return as_text(block)

    def leave_out(self, name: str, count: int = 1) -> None:
        if count:
            self.left_out[name] += count

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def miss(self, message: str) -> None:
        """That the log holds steps of the agent which the transcript has no place for."""
        self.warn(message)
        self.gap = message if self.gap in {"", MISSING_SUBAGENT} else self.gap


@dataclass(frozen=True, slots=True)
class Format:
    """`detect` gets any JSON value, and must not raise. A JSONL file is the list of its lines.

    `read` may take the format's shape for granted: a missing key or a wrong type is reported as
    a log that is not shaped like its format.
    """

    name: str
    detect: Callable[[Any], bool]
    read: Callable[[Any, Notes], list[Transcript]]
    is_session: bool = False
    """An agent adds a line at a time, from before it is asked anything."""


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


def time_of(value: object) -> datetime | None:
    """A time is never needed for a verdict, so one that cannot be read is no error."""
    try:
        return datetime.fromisoformat(value) if isinstance(value, str) else None
    except ValueError:
        return None


def timed(turns: list[Message], time: object) -> list[Message]:
    moment = time_of(time) if turns else None
    return [replace(turn, time=moment) for turn in turns] if moment else turns


def commonest(names: Iterable[str]) -> str:
    return next((name for name, _ in Counter(filter(None, names)).most_common(1)), "")


def without_snapshots(transcripts: list[Transcript], notes: Notes) -> list[Transcript]:
    """Some programs save a conversation again each time that it grows.

    Drop each that is only the start of its neighbour, unless they are named apart.
    """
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
