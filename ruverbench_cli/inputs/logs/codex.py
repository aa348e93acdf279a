"""Codex's session files, which it calls rollouts.

A thread has a file, and another after each revert. So has each subagent and each fork. This joins
them; `codex_lines` reads the lines of one.
"""

import re
from itertools import count
from pathlib import Path
from typing import Any

from ruverbench_cli.core.files.text import excerpt
from ruverbench_cli.core.work import LogFacts, Message
from ruverbench_cli.inputs.logs.base import (
    LONE_SUBAGENT,
    MISSING_SUBAGENT,
    Format,
    JsonObject,
    LogError,
    Notes,
    Transcript,
    as_text,
    commonest,
    task_among,
    time_of,
    type_of,
)
from ruverbench_cli.inputs.logs.codex_lines import CodexThread, is_item, payload_of
from ruverbench_cli.inputs.logs.source import child_logs, named_log
from ruverbench_cli.inputs.logs.subagents import joined, of_subagent

_MAX_DEPTH = 50
_LINES_TO_TELL = 200
_TIME_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")


def detect(value: object) -> bool:
    if not isinstance(value, list) or not value:
        return False
    if is_early_header(value[0]):
        return any(type_of(line) == "message" for line in value)
    ours = {"session_meta", "response_item"}
    return any(type_of(line) in ours and "payload" in line for line in value[:_LINES_TO_TELL])


def read(lines: list[Any], notes: Notes) -> list[Transcript]:
    return [_Session(notes).transcript(rollout) for rollout in _rollouts(lines, notes)]


def is_early_header(line: object) -> bool:
    """Early versions wrote bare items under a header without a type."""
    if not isinstance(line, dict) or "type" in line:
        return False
    return line.keys() - {"git"} == {"id", "timestamp", "instructions"}


def with_prompts(meta: JsonObject, turns: list[Message]) -> tuple[Message, ...]:
    base = meta.get("base_instructions")
    prompts = [base["text"] if isinstance(base, dict) else base, meta.get("instructions")]
    system = [
        Message("system", prompt)
        for prompt in map(as_text, prompts)
        if turns and not any(prompt in turn.text for turn in turns)
    ]
    return (*system, *turns)


def _is_header(line: object) -> bool:
    return type_of(line) == "session_meta" or is_early_header(line)


def _rollouts(lines: list[Any], notes: Notes) -> list[list[JsonObject]]:
    """Several, where files were joined. A fork has its own header, and then its parent's."""
    rollouts: list[list[JsonObject]] = [[]]
    meta: JsonObject = {}
    has_turns = False
    for line in notes.lines(lines):
        if not _is_header(line):
            has_turns = has_turns or is_item(line)
        elif not meta:
            meta = payload_of(line)
        elif has_turns and payload_of(line).get("id") not in _own_and_parent(meta):
            rollouts.append([])
            meta, has_turns = payload_of(line), False
        rollouts[-1].append(line)
    return rollouts


def _own_and_parent(meta: JsonObject) -> tuple[object, object]:
    return meta.get("id"), meta.get("forked_from_id")


def _meta(lines: list[JsonObject]) -> JsonObject:
    return next((payload_of(line) for line in lines if _is_header(line)), {})


def _copied_from(lines: list[JsonObject], meta: JsonObject) -> str:
    names = (payload_of(line).get("id") for line in lines[:2] if _is_header(line))
    other = next((name for name in names if name != meta.get("id")), "")
    return as_text(meta.get("forked_from_id") or other)


def _is_subagent(meta: JsonObject) -> bool:
    source = meta.get("source")
    return isinstance(source, dict) and not source.keys().isdisjoint({"subagent", "internal"})


class _Session:
    def __init__(self, notes: Notes) -> None:
        self._source, self._notes = notes.source, notes
        self._subagents: dict[str, list[Message]] = {}
        self._joined = {notes.source.path.resolve()} if notes.source else set()

    def transcript(self, lines: list[JsonObject]) -> Transcript:
        meta, thread = _meta(lines), self._thread(lines, 0)
        turns, task = thread.turns, task_among(thread.turns)
        if _is_subagent(meta):
            self._notes.warn(LONE_SUBAGENT)
            turns = of_subagent(turns, "")
        model, started = commonest(thread.models), time_of(meta.get("timestamp"))
        return Transcript(
            with_prompts(meta, joined(turns, self._subagents, {})),
            as_text(meta.get("dynamic_tools") or ""),
            as_text(meta.get("id")),
            task=task,
            facts=LogFacts("codex", model, type_of(meta, "cwd"), started),
        )

    def _thread(self, lines: list[JsonObject], depth: int) -> CodexThread:
        """Its own turns, after those that it inherits. Its subagents' are set aside."""
        meta, thread = _meta(lines), CodexThread(self._notes)
        start = self._own_start(lines, meta)
        if _is_subagent(meta):
            self._notes.leave_out("lines that a subagent copied from its parent", start)
        else:
            if not self._files(_copied_from(lines, meta), depth):
                start = 0  # with its parent gone, the copy is graded nowhere else
            thread.read([*self._base(meta, depth), *lines[:start]], inherited=True)
        thread.read(lines[start:])
        found = set()
        for path in self._files(as_text(meta.get("id")), depth, children=True):
            if path.resolve() in self._joined:
                continue
            self._joined.add(path.resolve())
            own = self._lines(path)
            child = _meta(own)
            if child.get("id") == meta.get("id"):
                thread.revert((child.get("history_base") or {}).get("end_ordinal_exclusive", 0))
                thread.read(own)
            elif _is_housekeeping(child):
                self._notes.leave_out("the program's own subagents")
            else:
                found.add(child["id"])
                name = self._unused(as_text(child.get("agent_nickname") or child["id"]))
                self._subagents[name] = []
                self._subagents[name] += self._thread(own, depth + 1).turns
        if thread.spawned - found:
            self._notes.miss(MISSING_SUBAGENT)
        return thread

    def _unused(self, name: str) -> str:
        names = (name if number == 1 else f"{name} {number}" for number in count(1))
        return next(each for each in names if each not in self._subagents)

    def _base(self, meta: JsonObject, depth: int) -> list[JsonObject]:
        """The lines of an earlier file that a fork goes on from, and does not copy."""
        base = meta.get("history_base")
        if not base:
            return []
        for path in self._files(base["thread_id"], depth)[:1]:
            lines = self._lines(path)
            kept = [line for line in lines if line["ordinal"] < base["end_ordinal_exclusive"]]
            return [*self._base(_meta(lines), depth + 1), *kept]
        raise LogError(
            f"goes on from the session {excerpt(base['thread_id'])}, whose file was not found; "
            "put it beside this one"
        )

    def _own_start(self, lines: list[JsonObject], meta: JsonObject) -> int:
        """Where the copy of its parent's lines ends. Each version marks that less than the next."""
        name, ordinal = as_text(meta.get("id")), meta.get("subagent_history_start_ordinal")
        if ordinal is not None:
            return sum(line["ordinal"] < ordinal for line in lines)
        parent = _copied_from(lines, meta)
        if not parent or meta.get("history_base"):
            return 0
        payloads = list(map(payload_of, lines))
        for at, payload in enumerate(payloads):
            if type_of(payload) == "thread_settings_applied" and payload.get("thread_id") == name:
                return at
        turn_ids = [type_of(payload, "turn_id") for payload in payloads]
        if _TIME_ORDERED_ID.match(name) and any(map(_TIME_ORDERED_ID.match, turn_ids)):
            later = (at for at, i in enumerate(turn_ids) if _TIME_ORDERED_ID.match(i) and i > name)
            return next(later, len(lines))
        for path in self._files(parent, 0)[:1]:
            items = [line for line in self._lines(path) if type_of(line) == "response_item"]
            copied = iter(map(payload_of, items))
            own = (at for at, line in enumerate(lines) if type_of(line) == "response_item")
            return next((at for at in own if payloads[at] not in copied), len(lines))
        if not _is_subagent(meta):
            return 0
        raise LogError(
            f"starts with a copy of the session {excerpt(parent)}, and only that one's file can "
            "tell where the copy ends; put it beside this one"
        )

    def _files(self, name: str, depth: int, children: bool = False) -> list[Path]:
        if depth > _MAX_DEPTH:
            raise LogError(f"its forks or subagents are nested more than {_MAX_DEPTH} deep")
        if self._source is None or not name:
            return []
        return self._source.among(self._source.find(child_logs if children else named_log, name))

    def _lines(self, path: Path) -> list[JsonObject]:
        values = self._source.values(path) if self._source else []
        return list(self._notes.lines(values))


def _is_housekeeping(meta: JsonObject) -> bool:
    """The program starts these for itself, as to review an approval. The agent did not."""
    if type_of(meta.get("source"), "internal"):
        return True
    kind = meta["source"].get("subagent") if isinstance(meta.get("source"), dict) else None
    return kind in ("compact", "memory_consolidation") or type_of(kind, "other") == "guardian"


FORMAT = Format("Codex", detect, read, is_session=True)
