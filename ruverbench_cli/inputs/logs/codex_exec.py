"""What `codex exec --json` prints. It holds the agent's side only, without the prompt."""

from typing import Any

from ruverbench_cli.core.work import LogFacts, Message, ToolCall
from ruverbench_cli.inputs.logs.base import (
    Format,
    JsonObject,
    Notes,
    Transcript,
    as_object,
    as_text,
    type_of,
)
from ruverbench_cli.inputs.logs.blocks import join, result_text, unknown_turn

_BOOKKEEPING = {"thread.started", "turn.started", "turn.completed", "item.plan.delta"}
_UPDATES = {"item.started", "item.updated", "item.completed"}
_CALLS = {"command_execution", "file_change", "mcp_tool_call", "collab_tool_call", "web_search"}
_CALLS |= {"todo_list"}
_OUTCOME = ("status", "error", "agents_states")
_NOT_ARGUMENTS = {"id", "type", "aggregated_output", "result", "exit_code", *_OUTCOME}
FAILED_BY_STATUS = {"completed": False, "failed": True, "declined": True}


def detect(value: object) -> bool:
    return isinstance(value, list) and any(
        (type_of(event) == "thread.started" and "thread_id" in event)
        or (type_of(event) in _UPDATES and type_of(event.get("item")) in _CALLS)
        for event in value
    )


def read(events: list[Any], notes: Notes) -> list[Transcript]:
    threads: dict[str, dict[object, list[Message]]] = {}
    thread, run = "", 0
    for at, event in enumerate(notes.lines(events)):
        kind = type_of(event)
        if kind == "thread.started":
            thread, run = as_text(event["thread_id"]), at
        steps = threads.setdefault(thread, {})
        if kind in _BOOKKEEPING:
            notes.leave_out(f"{kind} lines")
        elif kind in _UPDATES:
            # An item keeps the place where it started. A resumed thread numbers its items anew.
            steps[run, event["item"]["id"]] = _item(event["item"], notes)
        elif kind in {"error", "turn.failed"}:
            steps[at] = [Message("system", event.get("error", event)["message"], failed=True)]
        else:
            steps[at] = [unknown_turn(kind, event, notes)]
    return [
        Transcript(
            tuple(turn for step in steps.values() for turn in step),
            id=thread,
            facts=LogFacts("codex"),
        )
        for thread, steps in threads.items()
    ]


def _item(item: JsonObject, notes: Notes) -> list[Message]:
    kind, call_id = type_of(item), as_text(item["id"])
    if kind in {"agent_message", "plan"}:
        return [Message("assistant", as_text(item["text"]))]
    if kind == "reasoning":
        return [Message("assistant", reasoning=as_text(item["text"]))]
    if kind == "error":
        return [Message("system", item["message"], failed=True)]
    if kind not in _CALLS:
        return [unknown_turn(kind, item, notes)]
    arguments = {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS}
    call = Message("assistant", tool_calls=(ToolCall(kind, as_text(arguments), call_id),))
    returned = as_object(item.get("result") or {}, "a result").values()
    outputs = [result_text(part, notes) for part in (item.get("aggregated_output"), *returned)]
    outcome = [f"{key}: {as_text(item[key])}" for key in _OUTCOME if item.get(key) is not None]
    text = join([*outputs, *outcome])
    failed, code = FAILED_BY_STATUS.get(type_of(item, "status")), item.get("exit_code")
    result = Message("tool", text, tool_call_id=call_id, failed=failed, exit_code=code)
    return [call, result] if text or code is not None else [call]


FORMAT = Format("codex exec", detect, read)
