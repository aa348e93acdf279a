"""Gemini CLI's sessions, as JSON or as lines, and what `--output-format stream-json` prints."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from ruverbench_cli.core.work import LogFacts, Message, ToolCall
from ruverbench_cli.inputs.logs import chat
from ruverbench_cli.inputs.logs.base import (
    LONE_SUBAGENT,
    MISSING_SUBAGENT,
    Format,
    JsonObject,
    Notes,
    Transcript,
    as_list,
    as_object,
    as_text,
    commonest,
    task_among,
    time_of,
    timed,
    type_of,
)
from ruverbench_cli.inputs.logs.blocks import (
    Turn,
    by_author,
    join,
    text_in,
    tool_call,
    unknown_turn,
)
from ruverbench_cli.inputs.logs.gemini import add_parts, read_parts
from ruverbench_cli.inputs.logs.source import Source, child_logs, finder, header_of
from ruverbench_cli.inputs.logs.subagents import joined, of_subagent

_ACKNOWLEDGEMENT = "Got it. Thanks for the additional context!"
"""What the program has the model answer to a summary."""
ON_SCREEN = {"info", "warning"}
_FAILED: dict[object, bool] = {"success": False, "error": True, "cancelled": True}
_UNFINISHED = {"validating", "scheduled", "awaiting_approval", "executing"}
# No field marks what the program writes as the user, or as the model.
_SUMMARIES = ("<state_snapshot>", "<intent_summary>", "### [System Note: Conversation History")
_NOTICE = re.compile(
    r"<\w+_context>|Please continue\.$|\[System: |System: Potential loop"
    r"|Here is (the|a summary of changes in the) user's"
    r" editor context|- \*\*Workspace Directories:|User has manually exited Plan Mode"
    r"|I ran the following shell command:|Background execution update:|\[Continuing from previous"
    r"|This is the Gemini CLI\. We are setting up the context"
)
_FILES_FOLLOW = "--- Content from referenced "
_HOOK = re.compile(r"\s*<hook_context>.*?</hook_context>\s*", re.DOTALL)
_STEERING = re.compile(
    r"(?:User steering update|User hints):\s*<user_input>(.*)</user_input>", re.DOTALL
)
_FIXED_REPLIES = {_ACKNOWLEDGEMENT, "[The previous response was interrupted before it completed.]"}
_WORKSPACE = re.compile(r"Workspace Directories:\**\s+- (.+)|working in the directory: (.+)")


class _History:
    """The lines edit a list of messages. A judge needs each once, as it was first written.

    To save room in the model's context, the program writes the history again under new ids, and
    then removes the old ones.
    """

    def __init__(self, lines: list[Any], notes: Notes) -> None:
        self._notes = notes
        self._written: dict[object, JsonObject] = {}
        """Every message, copies included, in the order in which they first came."""
        self._shown: dict[object, JsonObject] = {}
        self._standing: set[object] = set()
        self._original: dict[object, object] = {}
        self._rewound: set[object] = set()
        for line in notes.lines(lines):
            self._read(line)

    @property
    def entries(self) -> list[JsonObject]:
        return list(self._shown.values())

    def is_rewound(self, entry: JsonObject) -> bool:
        return entry.get("id") in self._rewound

    def _read(self, line: JsonObject) -> None:
        if edit := next((key for key in ("$set", "$rewindTo", "$patch") if key in line), None):
            self._notes.leave_out(f"{edit} lines")
        if edit == "$rewindTo":
            self._rewind(line[edit])
        elif edit == "$patch":
            self._remove(set(as_list(line[edit].get("removeIds"))))
        elif not edit and "projectHash" not in line:
            self._write(line)
        elif (messages := line.get("$set", line).get("messages")) is not None:
            kept = {self._write(as_object(each, "each message"), True) for each in messages}
            self._remove(self._standing - kept)

    def _write(self, entry: JsonObject, keeps_first: bool = False) -> object:
        """A message is written again whenever it grows."""
        key = entry.get("id") or len(self._written)
        self._standing.add(key)
        if key not in self._written:
            self._written[key] = self._shown[key] = entry
        elif not keeps_first and self._shown.get(key) is self._written[key]:
            earlier = as_list(self._written[key].get("toolCalls"))
            ended = {call["id"]: call for call in earlier if call.get("result") and "id" in call}
            if ended:
                calls = (
                    ended.get(call.get("id"), call) for call in as_list(entry.get("toolCalls"))
                )
                entry = entry | {"toolCalls": list(calls) or earlier}
            self._written[key] = self._shown[key] = entry
        return key

    def _rewind(self, key: object) -> None:
        keys = list(self._written)
        while key in self._original:
            key = self._original[key]
        if key in self._written:
            self._rewound.update(keys[keys.index(key) :])
            self._standing -= self._rewound

    def _remove(self, keys: set[object]) -> None:
        order = [key for key in self._written if key in self._standing]
        removed = [key for key in order if key in keys]
        if not removed:
            return
        self._standing -= keys
        if later := order[order.index(removed[-1]) + 1 :]:
            self._drop_copies(later, removed)
        elif kept := [key for key in order if key not in keys]:
            # Only the end is gone, as when a prompt is cancelled.
            self._rewind(order[order.index(kept[-1]) + 1])

    def _drop_copies(self, keys: list[object], removed: list[object]) -> None:
        """Of what follows the removed messages, and repeats them."""
        said: dict[str, list[object]] = {}
        for key in removed:
            for text in _texts(self._written[key]):
                said.setdefault(text, []).append(key)
        if not any(type_of(self._written[key]) == "gemini" for key in removed):
            return
        following: JsonObject = {}
        for key in reversed(keys):
            entry = self._written[key]
            is_new = type_of(entry) == "user" and said.keys().isdisjoint(_texts(entry))
            if is_new and _ACKNOWLEDGEMENT in _texts(following):
                self._shown[key] = entry | {"type": "summary"}
            elif isinstance(entry.get("content"), list) and not entry.get("toolCalls"):
                self._drop_repeats(key, said)
            following = entry

    def _drop_repeats(self, key: object, said: dict[str, list[object]]) -> None:
        entry, new = self._written[key], list[Any]()
        for part in reversed(entry["content"]):
            text = text_in(part).strip()
            if said.get(text):
                self._original[key] = said[text].pop()
            elif type_of(entry) == "user" and text and text not in said:
                new.insert(0, part)
            elif isinstance(part, dict) and any(type_of(each, "id") for each in part.values()):
                new.insert(0, part)  # a call or a result, which its id tells from a copy
        self._notes.leave_out("rewritten history")
        if new:
            self._shown[key] = entry | {"content": new}
        else:
            self._shown.pop(key, None)


def _texts(entry: JsonObject) -> Iterator[str]:
    return filter(None, (text_in(part).strip() for part in as_list(entry.get("content"))))


def detect(value: object) -> bool:
    first: Any = next(iter(as_list(value)), None)
    return is_header(first) or (type_of(first) == "init" and "session_id" in first)


def read(value: Any, notes: Notes) -> list[Transcript]:
    return [_transcript(lines, notes) for lines in sessions_in(value, notes)]


def sessions_in(value: Any, notes: Notes) -> list[list[JsonObject]]:
    sessions: list[list[JsonObject]] = []
    for line in notes.lines(as_list(value)):
        if detect(line) and not (
            sessions and _session_name(line) == _session_name(sessions[-1][0])
        ):
            sessions.append([])
        sessions[-1].append(line)
    return sessions


def _transcript(lines: list[JsonObject], notes: Notes) -> Transcript:
    header, name = lines[0], _session_name(lines[0])
    history = _History(lines if is_header(header) else [], notes)
    turns = list(_saved(history, notes) if is_header(header) else streamed(lines, notes))
    task = task_among(turns) or ("" if is_header(header) else None)
    subagents = dict(_subagents(name, notes.source, notes)) if notes.source else {}
    calls = (call for entry in history.entries for call in as_list(entry.get("toolCalls")))
    answered_by = {call["id"]: call["agentId"] for call in calls if call.get("agentId")}
    if set(answered_by.values()) - subagents.keys():
        notes.miss(MISSING_SUBAGENT)
    if header.get("kind") == "subagent":
        notes.warn(LONE_SUBAGENT)
        turns = of_subagent(turns, "")
    folders = (_WORKSPACE.search(turn.text) for turn in turns[:2] if turn.role == "program")
    project = next((found[1] or found[2] for found in folders if found), "")
    facts = LogFacts(
        "gemini-cli",
        commonest(type_of(entry, "model") for entry in (header, *history.entries)),
        as_text(next(iter(as_list(header.get("directories"))), project)),
        time_of(header.get("startTime")),
    )
    return Transcript(tuple(joined(turns, subagents, answered_by)), id=name, task=task, facts=facts)


def _subagents(session: str, source: Source, notes: Notes) -> Iterator[tuple[str, list[Message]]]:
    """Their files are in a folder that is named after the session."""
    if not re.fullmatch(r"[\w-]{1,200}", session):
        return
    files = [*source.find(_in_folder, session), *source.find(child_logs, session)]
    headers = (header_of(file) for file in source.among(files))
    waiting, seen = deque(h for h in headers if h and h.parent), {session}
    while waiting:
        header = waiting.popleft()
        if header.id not in seen:
            seen.add(header.id)
            yield header.id, list(_saved(_History(source.values(header.path), notes), notes))
            waiting += filter(
                None, map(header_of, source.among(source.find(child_logs, header.id)))
            )


@finder
def _in_folder(source: Source, session: str) -> list[Path]:
    return sorted((source.path.parent / session).glob("*"))


def _saved(history: _History, notes: Notes) -> Iterator[Message]:
    asked: set[str] = set()
    answered: set[str] = set()
    for entry in notes.each(history.entries):
        listed = {as_text(call.get("id")) for call in as_list(entry.get("toolCalls"))}
        asked, answered = asked - listed, answered - listed
        for turn in timed(_entry(entry, asked, notes), entry.get("timestamp")):
            if turn.tool_call_id in answered:
                notes.leave_out("repeated results")
                continue
            asked.update(call.id for call in turn.tool_calls if call.id)
            answered.update(filter(None, [turn.tool_call_id]))
            yield replace(turn, rewound=True) if history.is_rewound(entry) else turn


def _entry(entry: JsonObject, asked: set[str], notes: Notes) -> list[Message]:
    kind = type_of(entry)
    if kind == "gemini":
        return _reply(entry, asked, notes)
    if kind == "user":
        return list(_sent_as_the_user(as_list(entry["content"]), notes))
    if kind == "summary":
        return read_parts("summary", entry["content"], notes)
    if kind == "error":
        return [Message("system", as_text(entry["content"]), failed=True)]
    if kind in ON_SCREEN:
        notes.leave_out(f"{kind} lines")
        return []
    return [unknown_turn(kind, entry, notes)]


def _sent_as_the_user(parts: list[Any], notes: Notes) -> Iterator[Message]:
    pieces: list[tuple[str, Any]] = []
    has_files = False
    for part in parts:
        text = text_in(part)
        has_files = has_files or text.lstrip().startswith(_FILES_FOLLOW)
        pieces += [("program", part)] if has_files else _pieces(text) or [("user", part)]
    for role, own in by_author(pieces):
        yield from read_parts(role, own, notes)


def _pieces(text: str) -> list[tuple[str, Any]]:
    if (hook := _HOOK.match(text)) and text[hook.end() :]:
        return [("program", hook[0].strip()), *_pieces(text[hook.end() :])]
    if steering := _STEERING.match(text.lstrip()):
        return [("user", steering[1].strip())]
    if text.lstrip().startswith(_SUMMARIES):
        return [("summary", text)]
    return [("program" if _NOTICE.match(text.strip()) else "user", text)] if text else []


def _reply(entry: JsonObject, asked: set[str], notes: Notes) -> list[Message]:
    calls, parts = as_list(entry.get("toolCalls")), as_list(entry.get("content"))
    if not calls and "".join(map(text_in, parts)) in _FIXED_REPLIES:
        return read_parts("system", parts, notes)
    known = asked | {as_text(call["id"]) for call in calls if call.get("id")}
    turn = spoken(entry, [p for p in parts if _id_in(p, "functionCall") not in known], notes)
    for call in calls:
        call_id, status = as_text(call.get("id")), call.get("status")
        # A call's `result` may hold those of the calls that were made with it.
        parts = as_list(call.get("result") or None)
        own = [part for part in parts if _id_in(part, "functionResponse") in {None, call_id}]
        if not parts and status in _UNFINISHED:
            continue
        results = read_parts("tool", own or parts or as_text(call.get("resultDisplay")), notes)
        text = join(result.text for result in results) or as_text(None if parts else status)
        failed = any(result.failed for result in results) or _FAILED.get(status)
        turn.result(text, call_id, as_text(call["name"]), failed)
    return turn.messages() if turn.is_filled else []


def spoken(entry: JsonObject, parts: object, notes: Notes) -> Turn:
    """A reply's thoughts, `parts` and calls, without their results."""
    turn = Turn("assistant", notes)
    for thought in as_list(entry.get("thoughts")):
        turn.think(join(as_text(thought.get(key)) for key in ("subject", "description")))
    add_parts(turn, parts, notes)
    for call in map(tool_call, as_list(entry.get("toolCalls"))):
        if not turn.has_call(call):
            turn.call(call)
    return turn


def _id_in(part: object, key: str) -> str | None:
    return type_of(part.get(key), "id") or None if isinstance(part, dict) else None


def streamed(events: list[JsonObject], notes: Notes) -> Iterator[Message]:
    for role, group in groupby(notes.each(events), _streaming_role):
        if role:
            yield Message(role, "".join(event["content"] for event in group))
        else:
            for event in group:
                yield from timed(list(_event(event, notes)), event.get("timestamp"))


def _streaming_role(event: JsonObject) -> str:
    return chat.role_of(event) if event.get("delta") else ""


def _event(event: JsonObject, notes: Notes) -> Iterator[Message]:
    kind, call_id = type_of(event), as_text(event.get("tool_id"))
    failure = type_of(event.get("error"), "message")
    if kind == "message":
        yield from chat.read_message(event, notes)
    elif kind == "tool_use":
        call = ToolCall(as_text(event["tool_name"]), as_text(event.get("parameters")), call_id)
        yield Message("assistant", tool_calls=(call,))
    elif kind == "tool_result":
        text = join(dict.fromkeys([as_text(event.get("output")), failure]))
        yield Message("tool", text, tool_call_id=call_id, failed=_FAILED.get(event.get("status")))
    elif kind == "error" or failure:
        yield Message("system", failure or event["message"], failed=True)
    elif kind in {"init", "result"}:
        notes.leave_out(f"{kind} lines")
    else:
        yield unknown_turn(kind, event, notes)


def is_header(line: object) -> bool:
    return isinstance(line, dict) and {"sessionId", "projectHash"} <= line.keys()


def _session_name(header: JsonObject) -> str:
    return as_text(header.get("sessionId") or header.get("session_id"))


FORMAT = Format("Gemini CLI", detect, read, is_session=True)
