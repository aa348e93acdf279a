"""Chat messages: OpenAI's, with `tool_calls`, and Anthropic's, with content blocks.

They come as a list, bare or each under `message`; in a record, under `messages` or `traj`; or as a
list of such records, as tau-bench and OctoBench write them.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ruverbench_cli.core.files.text import excerpt
from ruverbench_cli.core.work import LogFacts, Message
from ruverbench_cli.inputs.logs.base import (
    Format,
    JsonObject,
    LogError,
    Notes,
    Transcript,
    as_list,
    as_text,
    time_of,
    timed,
    type_of,
)
from ruverbench_cli.inputs.logs.blocks import Turn, error_flag, media_note, messages_of, tool_call
from ruverbench_cli.inputs.logs.unknown import HOW_TO_CONVERT, lists_calls

ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    "developer": "system",
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "function": "tool",
}
_BODY = {"content", "parts", "refusal", "tool_calls", "function_call"}
_BODY |= {"reasoning", "reasoning_content"}
_BESIDE_TEXT = _BODY - {"content"}
_ENVELOPE = {"role", "name", "tool_name", "tool_call_id", "id", "type", "model", "status", "usage"}
_ENVELOPE |= {"stop_reason", "stop_sequence", "finish_reason", "timestamp", "created_at", "index"}
_ENVELOPE |= {"annotations", "cache_control", "phase", "providerData", "provider_data"}
_ENVELOPE |= {"internal_chat_message_metadata_passthrough", "end_turn", "is_error", "parsed"}
_MEDIA_FIELDS = {"images": "image", "audio": "audio", "attachments": "file"}
_RESULTS = {"result", "output", "response", "observation"}
REFERENCE = re.compile(r"reference|expected|target|ideal|gold|truth", re.IGNORECASE)
"""In the name of a field that holds the right answer."""
_STEP_FIELD = re.compile(r"(tool|function)_?(result|output|response|invocation)|observation", re.I)
_IDS = ("id", "task_id", "instance_id")
_LAST_WORDS = ("response", "final_answer", "final_output", "structured_response")
ReadTurns = Callable[[list[Any], Notes], Sequence[Message]]


def detect(value: object) -> bool:
    if holds_records(value):
        return True
    if isinstance(value, dict) and _is_message(value) and role_of(value) != "assistant":
        # On its own, `{"role": "user", "content": ..., "age": 36}` is data about a user.
        return value.keys() <= {*_BODY, *_ENVELOPE, "metadata"}
    return _are_turns(as_list(value))


def read(value: Any, notes: Notes, read_turns: ReadTurns | None = None) -> list[Transcript]:
    """Give `read_turns` for a format that has its own kind of turn in the same records."""
    read_turns = read_turns or _turns
    if not holds_records(value):
        return [Transcript(tuple(read_turns(as_list(value), notes)), tools_of(value))]
    records = _main_records(as_list(value), notes)
    return [_record(record, read_turns(_turns_in(record), notes), notes) for record in records]


def holds_records(value: object) -> bool:
    return bool(value) and all(map(_is_record, as_list(value)))


def turn_lists(value: object) -> list[list[Any]]:
    """The entries that `read` would take for turns, for each record."""
    if holds_records(value):
        return list(map(_turns_in, as_list(value)))
    return [as_list(value)] if detect(value) else []


def are_messages(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_message, value))


def read_message(entry: Any, notes: Notes, role: str = "", time: object = None) -> list[Message]:
    """One chat message. Give `role` for a format that names its speakers in another way."""
    role = role or role_of(entry)
    if not role:
        raise LogError(
            f"each message needs a role (system, user, assistant or tool); found {excerpt(entry)}"
        )
    fields: JsonObject = {"tool_call_id": as_text(entry.get("tool_call_id") or "")}
    if role == "tool":
        fields["tool_name"] = as_text(entry.get("tool_name") or entry.get("name") or "")
        fields["failed"] = None if notes.is_former else error_flag(entry)
    elif name := entry.get("name"):
        fields["speaker"] = as_text(name)
    if time := time or entry.get("timestamp"):
        fields["time"] = time_of(time)
    text = entry.get("content")
    if text and isinstance(text, str) and _BESIDE_TEXT.isdisjoint(entry):
        # The commonest message by far, in logs that have thousands.
        return [Message(role, text, **fields)]
    if text and isinstance(text, list) and _BESIDE_TEXT.isdisjoint(entry):
        return messages_of(role, text, notes, **fields)
    turn = Turn(role, notes, **fields)
    turn.think(as_text(entry.get("reasoning_content") or entry.get("reasoning") or ""))
    content = next((entry[key] for key in ("content", "parts") if _is_filled(entry.get(key))), None)
    blocks = [*as_list(content), *as_list(entry.get("refusal") or None)]
    uses = [at for at, block in enumerate(blocks) if type_of(block).endswith("tool_use")]
    first_use = min(uses, default=len(blocks))
    turn.add(blocks[:first_use])
    listed = as_list(entry.get("tool_calls") or entry.get("function_call") or None)
    has_result = any(isinstance(call, dict) and _RESULTS & call.keys() for call in listed)
    if has_result and not notes.is_former:
        raise _other_format("a call that holds its own result")
    for call in map(tool_call, listed):
        # Some clients list a call both as a block and under `tool_calls`.
        if all(call.id != blocks[at].get("id") for at in uses):
            turn.call(call)
    turn.add(blocks[first_use:])
    return turn.messages()


def role_of(entry: object) -> str:
    """Empty unless it is a role that we know."""
    return ROLES.get(type_of(entry, "role").lower(), "")


def tools_of(holder: object) -> str:
    return as_text(holder.get("tools") or "") if isinstance(holder, dict) else ""


def _system_turn(prompt: object, notes: Notes) -> list[Message]:
    """For a system prompt that is stored beside the messages."""
    return read_message({"content": prompt}, notes, "system") if prompt else []


def leave_out_fields(record: JsonObject, used: set[str], notes: Notes) -> None:
    """A record's other fields may hold a reference answer or an earlier grade."""
    for name, value in record.items():
        if name not in used and _is_filled(value):
            notes.leave_out(f"field {excerpt(name)}")


def _record(record: JsonObject, turns: Sequence[Message], notes: Notes) -> Transcript:
    system = _system_turn(record.get("system") or record.get("system_prompt"), notes)
    if system == list(turns[:1]):
        system = []
    used = {"messages", "traj", "tools", "system", "system_prompt", "attempt", "trial", *_IDS}
    task = type_of(record, "input") or None
    leave_out_fields(record, used | {"input"} if task else used, notes)
    if not notes.is_former:
        beside = (key for key in record if key not in used and not REFERENCE.search(key))
        _require_no_steps({key: record[key] for key in beside}, turns)
    for key in _LAST_WORDS:
        if _is_filled(record.get(key)) and not any(as_text(record[key]) in t.text for t in turns):
            notes.miss(
                f"the field {key!r} is not among the messages, and the judge does not see it"
            )
    name = next((record[key] for key in _IDS if key in record), _session_id(record))
    trial = record.get("trial")
    attempt = record.get("attempt", trial + 1 if isinstance(trial, int) else None)
    return Transcript(
        (*system, *turns),
        tools_of(record),
        as_text(name),
        str(attempt or ""),
        task,
        facts=LogFacts(model=type_of(record, "model")),
    )


def _main_records(records: list[JsonObject], notes: Notes) -> list[JsonObject]:
    """OctoBench has a record for each request of a session. The fullest has the whole of it."""

    def rank(record: JsonObject) -> tuple[bool, int]:
        return bool(record.get("tools")), len(_turns_in(record))

    main: dict[object, JsonObject] = {}
    for at, record in enumerate(records):
        has_id = any(key in record for key in _IDS)
        key = at if has_id else _session_id(record) or at
        if rank(record) >= rank(main.get(key, record)):
            main[key] = record
    notes.leave_out("a session's other requests", len(records) - len(main))
    return list(main.values())


def _turns(entries: list[Any], notes: Notes) -> tuple[Message, ...]:
    is_wrapped = any(map(_wraps_message, entries))
    messages: list[Message] = []
    for entry in notes.each(entries):
        if _wraps_message(entry):
            messages += _unwrapped(entry, notes)
        elif is_wrapped and not _is_message(entry):
            if notes.is_former:
                continue
            raise _other_format(f"the entry {excerpt(entry)}, which is no chat message")
        else:
            messages += checked_message(entry, notes)
    return tuple(messages)


def _unwrapped(entry: JsonObject, notes: Notes) -> list[Message]:
    kind, role = type_of(entry).lower(), role_of(entry["message"])
    if notes.is_former:
        return checked_message(entry["message"], notes)
    if kind not in {"", "message"} and ROLES.get(kind) != role:
        raise _other_format(f"a record of the type {excerpt(kind)}")
    turns = checked_message(entry["message"], notes)
    _require_no_steps({key: entry[key] for key in entry if key != "message"}, turns)
    return timed(turns, entry.get("timestamp"))


def _require_no_steps(fields: JsonObject, turns: Sequence[Message]) -> None:
    """Of the fields beside `turns`. Some clients keep a copy of the turns' own calls in one."""
    has_calls = any(turn.tool_calls or turn.role == "tool" for turn in turns)
    for key, value in fields.items():
        has_results = _STEP_FIELD.search(key) and isinstance(value, list | dict) and value
        if has_results or (not has_calls and lists_calls(value)):
            raise _other_format(f"calls or results in the field {excerpt(key)}")


def _other_format(sign: str) -> LogError:
    return LogError(f"is of a format that we do not know, with {sign}; {HOW_TO_CONVERT}")


def checked_message(entry: Any, notes: Notes) -> list[Message]:
    """As `read_message`, but any field that is not shown is named."""
    messages = read_message(entry, notes)
    others = [key for key in entry if key not in _BODY and key not in _ENVELOPE]
    if others and not notes.is_former:
        _require_no_steps({key: entry[key] for key in others}, messages)
    for key in others:
        if _is_filled(entry[key]):
            if not _is_message(entry):
                raise LogError(f"a message needs its text under 'content'; found {excerpt(entry)}")
            if key in _MEDIA_FIELDS and not notes.is_former:
                marks = [
                    media_note(_MEDIA_FIELDS[key], notes, each) for each in as_list(entry[key])
                ]
                messages[0] = replace(messages[0], text="\n".join([messages[0].text, *marks]))
                continue
            notes.leave_out(f"message field {excerpt(key)}")
            if isinstance(entry[key], str | list | dict):
                notes.warn(f"the message field {excerpt(key)} is not shown to the judge")
    return messages


def _is_filled(value: object) -> bool:
    return value not in (None, "", [], {})


def _is_message(entry: Any) -> bool:
    return bool(role_of(entry)) and not _BODY.isdisjoint(entry)


def _wraps_message(entry: object) -> bool:
    return isinstance(entry, dict) and _is_message(entry.get("message"))


def _are_turns(entries: list[Any]) -> bool:
    return any(_is_message(entry) or _wraps_message(entry) for entry in entries)


def _turns_in(record: JsonObject) -> list[Any]:
    return as_list(record.get("messages") or record.get("traj"))


def _is_record(value: object) -> bool:
    return isinstance(value, dict) and _are_turns(_turns_in(value))


def _session_id(record: JsonObject) -> str:
    meta = record.get("meta")
    return as_text(meta.get("session_id")) if isinstance(meta, dict) else ""


FORMAT = Format("chat messages", detect, read)
