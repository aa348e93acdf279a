"""Items of OpenAI's Responses API, as its Agents SDKs and Codex store them too.

They come as a list, in a chat record, or as a request's `input` and a response's `output`.
"""

from typing import Any

from ruverbench_cli.core.work import LogFacts, Message, ToolCall
from ruverbench_cli.inputs.logs import chat
from ruverbench_cli.inputs.logs.base import (
    Format,
    JsonObject,
    Notes,
    Transcript,
    as_object,
    as_text,
    type_of,
)
from ruverbench_cli.inputs.logs.blocks import (
    ENCRYPTED,
    join,
    media_note,
    result_text,
    thought_text,
    unknown_turn,
    without_blobs,
)

_TOOLS = ("function", "custom_tool", "hosted_tool", "mcp", "web_search", "file_search", "computer")
_TOOLS_OF_AGENTS = ("code_interpreter", "image_generation", "shell", "local_shell", "apply_patch")
_STEPS = {
    f"{tool}_{step}"
    for tool in (*_TOOLS, *_TOOLS_OF_AGENTS, "tool_search")
    for step in ("call", "call_output", "call_result")
}
_IDS = ("call_id", "callId", "id")
_RESULTS = ("output", "outputs", "result", "results", "tools", "error")
_ENVELOPE = {"type", "status", "name", "namespace", "server_label", "container_id", *_IDS}
_ENVELOPE |= {"caller", "created_by", "execution", "approval_request_id", "max_output_length"}
_ENVELOPE |= {"providerData", "provider_data", "internal_chat_message_metadata_passthrough"}
_WITHOUT_TEXT = {"compaction", "context_compaction", "compaction_summary"}
_NOTICES = {"mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "agent_message"}
_FAILED = {"failed", "incomplete"}


def detect(value: object) -> bool:
    return _is_exchange(value) or _are_items(value) or any(map(_are_items, chat.turn_lists(value)))


def read(value: Any, notes: Notes) -> list[Transcript]:
    if not _is_exchange(value):
        return chat.read(value, notes, _read_items)
    turns: list[Message] = []
    for key, role in (("instructions", "system"), ("input", "user"), ("output", "assistant")):
        part = value.get(key) or []
        turns += (
            _read_items(part, notes) if isinstance(part, list) else [Message(role, as_text(part))]
        )
    chat.leave_out_fields(value, {"instructions", "input", "output", "tools", "id"}, notes)
    facts = LogFacts(model=type_of(value, "model"))
    return [Transcript(tuple(turns), chat.tools_of(value), as_text(value.get("id")), facts=facts)]


def _read_items(items: list[Any], notes: Notes) -> list[Message]:
    return [message for item in notes.each(items) for message in read_item(item, notes)]


def read_item(item: Any, notes: Notes) -> list[Message]:
    kind = type_of(as_object(item, "each item"))
    if kind in {"", "message"}:
        return chat.checked_message(item, notes)
    if kind == "reasoning":
        thought = join([thought_text(item, notes), result_text(item.get("rawContent"), notes)])
        return [Message("assistant", reasoning=thought)] if thought else []
    if kind.endswith("_call") or kind == "program":
        return _call(item, notes)
    if kind.endswith(("_output", "_call_result")):
        return [_result(item, notes)]
    if kind in _WITHOUT_TEXT:
        notes.leave_out(ENCRYPTED)
        return [Message("summary")]
    if kind in _NOTICES:
        return [Message("system", as_text(without_blobs(item, notes)))]
    if kind == "item_reference":
        notes.warn("refers to items that the provider keeps, which the judge cannot see")
    return [unknown_turn(kind, item, notes)]


def _call(item: JsonObject, notes: Notes) -> list[Message]:
    """A tool that the provider runs has its result in the same item."""
    kind = type_of(item)
    if kind in {"function_call", "custom_tool_call"}:
        name = item["name"]
    else:
        name = item.get("name") or kind.removesuffix("_call")
    scope = item.get("namespace") or item.get("server_label")
    given = {
        key: value
        for key, value in item.items()
        if key not in _ENVELOPE and key not in _RESULTS and value not in (None, [])
    }
    # The JavaScript SDK keeps what a hosted tool was asked among the provider's own fields.
    arguments = given or item.get("providerData")
    if given.keys() in ({"arguments"}, {"input"}):
        (arguments,) = given.values()
    call = ToolCall(
        f"{scope}.{name}" if scope else as_text(name),
        as_text(without_blobs(arguments, notes)),
        _call_id(item),
    )
    messages = [Message("assistant", tool_calls=(call,))]
    if any(item.get(key) for key in _RESULTS) or type_of(item, "status") == "failed":
        messages.append(_result(item, notes))
    return messages


def _result(item: JsonObject, notes: Notes) -> Message:
    if type_of(item) == "image_generation_call" and item.get("result"):
        text = media_note("image", notes, item["result"])
    else:
        known = {"acknowledged_safety_checks", *_ENVELOPE, *_RESULTS}
        is_call = type_of(item).endswith("_call")
        rest = (
            [] if is_call else [{key: item[key]} for key in item if key not in known and item[key]]
        )
        parts = [*(item.get(key) for key in _RESULTS), *rest]
        text = join(result_text(part, notes) for part in parts)
    failed = bool(item.get("error")) or type_of(item, "status") in _FAILED
    name = as_text(item.get("name"))
    return Message("tool", text, tool_name=name, tool_call_id=_call_id(item), failed=failed or None)


def _call_id(item: JsonObject) -> str:
    return next((as_text(item[key]) for key in _IDS if item.get(key)), "")


def _is_exchange(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    given, output = value.get("input"), value.get("output")
    if output is None:
        return _are_items(given) or ("model" in value and chat.are_messages(given))
    if not isinstance(output, list):
        return False
    has_message = any(type_of(item) == "message" and "role" in item for item in output)
    return value.get("object") == "response" or has_message or _are_items(output)


def _are_items(entries: object) -> bool:
    """A list of nothing but messages is a chat."""
    return isinstance(entries, list) and any(map(_is_step, entries))


def _is_step(entry: Any) -> bool:
    kind = type_of(entry)
    if kind == "reasoning":
        return isinstance(entry.get("summary"), list) or "rawContent" in entry
    if kind in {"compaction", "item_reference"}:
        return set(entry) <= {"type", "id", "encrypted_content", "created_by"}
    return (kind in _STEPS or kind.startswith("mcp_")) and not entry.keys().isdisjoint(_IDS)


FORMAT = Format("OpenAI Responses items", detect, read)
