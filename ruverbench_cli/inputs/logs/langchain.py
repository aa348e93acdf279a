"""LangChain's messages, saved by `dumpd`, `messages_to_dict` or `model_dump`.

They come as a list, or in a LangGraph state, a thread's snapshot or a checkpoint.
"""

from typing import Any

from ruverbench_cli.core.files.text import excerpt
from ruverbench_cli.core.work import Message, ToolCall
from ruverbench_cli.inputs.logs.base import (
    Format,
    JsonObject,
    LogError,
    Notes,
    Transcript,
    as_list,
    as_text,
    type_of,
    without_snapshots,
)
from ruverbench_cli.inputs.logs.blocks import Turn, result_text, thought_text, tool_call
from ruverbench_cli.inputs.logs.chat import ROLES, leave_out_fields, read_message, role_of, tools_of

_CALL_BLOCKS = {"tool_use", "tool_call", "function_call", "custom_tool_call", "tool_call_chunk"}
_CALL_BLOCKS |= {"invalid_tool_call", "server_tool_call"}
_FAILED = {"error": True, "success": False}
_IDS = ("id", "task_id", "instance_id", "thread_id")


def detect(value: object) -> bool:
    entries = as_list(value)
    return _are_messages(entries) or any(_are_messages(_state(e).get("messages")) for e in entries)


def read(value: Any, notes: Notes) -> list[Transcript]:
    entries = as_list(value)
    if _are_messages(entries):
        return [Transcript(_turns(entries, notes))]
    # A thread's history starts with a snapshot that has no messages yet.
    holders = [entry for entry in entries if "values" not in entry or _state(entry).get("messages")]
    return without_snapshots([_transcript(holder, notes) for holder in holders], notes)


def _transcript(holder: JsonObject, notes: Notes) -> Transcript:
    state = _state(holder)
    used = {"messages", "structured_response", "tools", "attempt", *_IDS}
    leave_out_fields(state, used, notes)
    others = (value for key, value in state.items() if key not in used)
    if any(value and isinstance(value, str | list | dict) for value in others):
        notes.warn("a state's fields other than its messages are not shown to the judge")
    turns = _turns(state["messages"], notes)
    if state.get("structured_response") is not None:
        turns += (Message("assistant", as_text(state["structured_response"])),)
    is_checkpoint = "channel_values" in holder  # its id names a step, not a task
    name = next((holder[key] for key in _IDS if key in holder and not is_checkpoint), None)
    return Transcript(turns, tools_of(state), as_text(name), as_text(holder.get("attempt")))


def _turns(entries: list[Any], notes: Notes) -> tuple[Message, ...]:
    return tuple(message for entry in notes.each(entries) for message in _message(entry, notes))


def _message(entry: object, notes: Notes) -> list[Message]:
    kind, fields = _unwrapped(entry)
    if not kind:  # a graph's input may hold plain chat messages
        return read_message(entry, notes)
    if kind == "remove":
        notes.leave_out("bookkeeping")
        return []
    role = role_of(fields) if kind == "chat" else ROLES[kind]
    if not role:
        raise LogError(f"a message has the unknown role {excerpt(fields.get('role'))}")
    if role == "tool":
        text = result_text(fields["content"], notes)
        failed = _FAILED.get(type_of(fields, "status"))
        name, call_id = as_text(fields.get("name")), as_text(fields.get("tool_call_id"))
        if fields.get("artifact"):
            notes.leave_out("artifacts, which the model does not see")
        return [Message("tool", text, tool_name=name, tool_call_id=call_id, failed=failed)]
    return _spoken(role, fields, notes)


def _spoken(role: str, fields: JsonObject, notes: Notes) -> list[Message]:
    turn = Turn(role, notes, speaker=as_text(fields.get("name")))
    extra = fields.get("additional_kwargs") or {}
    thought = extra.get("reasoning_content") or extra.get("reasoning")
    turn.think(thought_text(thought, notes) if isinstance(thought, dict) else as_text(thought))
    listed = [*as_list(fields.get("tool_calls")), *as_list(fields.get("invalid_tool_calls"))]
    unparsed = as_list(extra.get("tool_calls") or extra.get("function_call"))
    calls = list(map(tool_call, listed or unparsed))
    for block in as_list(fields["content"]):
        _add_block(turn, block, calls, notes)
    turn.add(extra.get("refusal") or None)
    turn.call(*calls)
    return turn.messages()


def _add_block(turn: Turn, block: Any, calls: list[ToolCall], notes: Notes) -> None:
    kind = type_of(block)
    if kind in _CALL_BLOCKS:
        # A block gives a call's place. The listed call has its arguments, which a stream's lacks.
        call = tool_call(block | {"id": block.get("call_id") or block.get("id")})
        at = next((at for at, listed in enumerate(calls) if listed.id == call.id), None)
        turn.call(call if at is None else calls.pop(at))
    elif kind == "server_tool_result":
        text = result_text(block.get("output"), notes)
        failed = _FAILED.get(type_of(block, "status"))
        turn.result(text, as_text(block["tool_call_id"]), failed=failed)
    elif kind == "text-plain" and "text" in block:
        turn.say(as_text(block["text"]))
    else:
        turn.add([block["value"] if kind == "non_standard" else block])


def _unwrapped(entry: object) -> tuple[str, JsonObject]:
    """A message's type and fields. The type is empty for anything else."""
    if not isinstance(entry, dict):
        return "", {}
    kind, fields = type_of(entry), entry.get("data", entry)
    if kind == "constructor" and "lc" in entry:
        kind, fields = as_text((as_list(entry.get("id")) or [""])[-1]), entry.get("kwargs")
    kind = kind.lower().removesuffix("chunk").removesuffix("message")
    if kind == "remove":
        return kind, {}
    known = kind in ("human", "ai", "system", "tool", "function", "chat")
    if not known or not isinstance(fields, dict) or "content" not in fields:
        return "", {}
    return ("", {}) if role_of(entry) and kind != "chat" else (kind, fields)


def _are_messages(entries: object) -> bool:
    return isinstance(entries, list) and any(_unwrapped(e)[0] in ("human", "ai") for e in entries)


def _state(holder: object) -> JsonObject:
    """Empty unless it has messages."""
    if isinstance(holder, dict):
        for state in (holder, holder.get("values"), holder.get("channel_values")):
            if isinstance(state, dict) and "messages" in state:
                return state
    return {}


FORMAT = Format("LangChain", detect, read)
