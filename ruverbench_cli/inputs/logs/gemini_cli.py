"""Gemini CLI's sessions, as JSON or as lines, and what `--output-format stream-json` prints."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from ruverbench_cli.core.records import Message, ToolCall
from ruverbench_cli.inputs.logs import chat
from ruverbench_cli.inputs.logs.base import (
    SEPARATE_SUBAGENT,
    Format,
    JsonObject,
    Notes,
    Transcript,
    as_list,
    as_object,
    as_text,
    type_of,
)
from ruverbench_cli.inputs.logs.blocks import Turn, join, tool_call, unknown_turn
from ruverbench_cli.inputs.logs.gemini import add_parts, read_parts

_ON_SCREEN = {"info", "warning"}


def detect(value: object) -> bool:
    first: Any = next(iter(as_list(value)), None)
    return _is_header(first) or (type_of(first) == "init" and "session_id" in first)


def read(value: Any, notes: Notes) -> list[Transcript]:
    sessions: list[list[JsonObject]] = []
    for line in notes.each(as_list(value)):
        as_object(line, "each line")
        if detect(line) and not (sessions and _name(line) == _name(sessions[-1][0])):
            sessions.append([])
        sessions[-1].append(line)
    return [_transcript(lines, notes) for lines in sessions]


def _transcript(lines: list[JsonObject], notes: Notes) -> Transcript:
    if lines[0].get("kind") == "subagent":
        notes.warn(SEPARATE_SUBAGENT)
    turns = tuple(_saved(lines, notes) if _is_header(lines[0]) else _streamed(lines, notes))
    asked = (turn.text for turn in turns if turn.role == "user" and turn.text)
    task = next((text for text in asked if not text.startswith("<session_context>")), "")
    return Transcript(turns, id=_name(lines[0]), task=task)


def _saved(lines: list[JsonObject], notes: Notes) -> Iterator[Message]:
    results: set[Message] = set()
    for entry in notes.each(_latest(lines, notes)):
        kind = type_of(as_object(entry, "each message"))
        if kind == "gemini":
            for turn in _reply(entry, notes):
                results.add(turn)
                yield turn
        elif kind == "user":
            for turn in read_parts("user", entry["content"], notes):
                if turn.tool_call_id and turn in results:
                    notes.leave_out("repeated results")
                elif turn.role == "user" and turn.text.lstrip().startswith("<state_snapshot>"):
                    yield replace(turn, role="summary")
                else:
                    yield turn
        elif kind == "error":
            yield Message("system", f"[error] {as_text(entry['content'])}")
        elif kind in _ON_SCREEN:
            notes.leave_out(f"{kind} lines")
        else:
            yield unknown_turn(kind, entry, notes)


def _latest(lines: list[JsonObject], notes: Notes) -> list[JsonObject]:
    """A message is written again whenever it grows.

    Later edits of the history only save room in the model's context, or undo turns whose calls
    have run. The judge needs what happened, so they remove nothing.
    """
    entries: dict[object, JsonObject] = {}
    for line in notes.each(lines):
        edit = next((key for key in ("$set", "$rewindTo", "$patch") if key in line), None)
        if edit:
            notes.leave_out(f"{edit} lines")
        if edit or _is_header(line):
            for entry in line.get("$set", line).get("messages", []):
                entries.setdefault(entry.get("id") or len(entries), entry)
        else:
            entries[line.get("id") or len(entries)] = line
    return list(entries.values())


def _reply(entry: JsonObject, notes: Notes) -> list[Message]:
    turn = Turn("assistant", notes)
    for thought in as_list(entry.get("thoughts")):
        turn.think(join(as_text(thought.get(key)) for key in ("subject", "description")))
    add_parts(turn, entry.get("content"), notes)
    calls = as_list(entry.get("toolCalls"))
    for call in map(tool_call, calls):
        if not turn.has_call(call):
            turn.call(call)
    for call in calls:
        if parts := call.get("result"):
            text = join(part.text for part in read_parts("tool", parts, notes))
        else:
            text = join(
                [f"[{call.get('status', 'no result')}]", as_text(call.get("resultDisplay"))]
            )
        turn.result(text, as_text(call.get("id")), as_text(call["name"]))
    return turn.messages()


def _streamed(events: list[JsonObject], notes: Notes) -> Iterator[Message]:
    for role, group in groupby(notes.each(events), _streaming_role):
        if role:
            yield Message(role, "".join(event["content"] for event in group))
        else:
            for event in group:
                yield from _event(event, notes)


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
        has_failed = event.get("status") == "error"
        yield Message("tool", f"[error] {text}" if has_failed else text, tool_call_id=call_id)
    elif kind == "error" or failure:
        yield Message("system", f"[error] {failure or event['message']}")
    elif kind in {"init", "result"}:
        notes.leave_out(f"{kind} lines")
    else:
        yield unknown_turn(kind, event, notes)


def _is_header(line: object) -> bool:
    return isinstance(line, dict) and {"sessionId", "projectHash"} <= line.keys()


def _name(header: JsonObject) -> str:
    return as_text(header.get("sessionId") or header.get("session_id"))


FORMAT = Format("Gemini CLI", detect, read)
