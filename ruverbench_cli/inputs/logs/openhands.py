"""OpenHands' lists of events, bare or under `history` as its evaluations write them.

Version 0 writes actions and observations. Later versions write the events of their SDK.
"""

from collections.abc import Iterator
from typing import Any

from ruverbench_cli.core.work import LogFacts, Message, ToolCall
from ruverbench_cli.inputs.logs.base import (
    Format,
    JsonObject,
    Notes,
    Transcript,
    as_list,
    as_text,
    time_of,
    timed,
    type_of,
)
from ruverbench_cli.inputs.logs.blocks import (
    Turn,
    error_flag,
    join,
    media_note,
    result_text,
    thought_text,
    tool_call,
    unknown_turn,
)
from ruverbench_cli.inputs.logs.chat import ROLES, leave_out_fields, read_message
from ruverbench_cli.inputs.logs.tools import acp_actions

_ACP_CALL = "ACPToolCallEvent"
_TURN_KINDS = {"SystemPromptEvent", "MessageEvent", "ActionEvent", "ObservationEvent", _ACP_CALL}
_FAILURES = {"AgentErrorEvent": "error", "UserRejectObservation": "rejection_reason"}
_SDK_BOOKKEEPING = {"ConversationStateUpdateEvent", "CondensationRequest", "LLMCompletionLogEvent"}
_SDK_BOOKKEEPING |= {"PauseEvent", "InterruptEvent", "TokenEvent", "StreamingDeltaEvent"}
_SDK_BOOKKEEPING |= {"SecurityAnalysisEvent", "HookExecutionEvent"}
_FORMERLY_UNKNOWN = {_ACP_CALL, "HookExecutionEvent"}


def _sdk_turns(events: list[JsonObject], notes: Notes) -> Iterator[Message]:
    # Another agent's call is written when it starts, and again when it ends.
    latest = {each["tool_call_id"]: each for each in events if each["kind"] == _ACP_CALL}
    for event in notes.each(events):
        if event.get("critic_result"):
            notes.leave_out("earlier grades")
        if notes.is_former and event["kind"] in _FORMERLY_UNKNOWN:
            yield unknown_turn(event["kind"], event, notes)
        elif event["kind"] != _ACP_CALL:
            yield from timed(_event(event, notes), event.get("timestamp"))
        elif ended := latest.pop(event["tool_call_id"], None):
            yield from timed(_acp_call(ended, notes), event.get("timestamp"))
        # What a skill added to the user's message, or to a result.
        if added := _text(event.get("extended_content"), notes):
            yield Message("system", added)


def _event(event: JsonObject, notes: Notes) -> list[Message]:
    kind = event["kind"]
    if kind in _SDK_BOOKKEEPING:
        notes.leave_out("bookkeeping")
        return []
    if kind == "SystemPromptEvent":
        parts = (event["system_prompt"], event.get("dynamic_context"))
        return [Message("system", join(_text(part, notes) for part in parts))]
    if kind == "MessageEvent":
        said = event["llm_message"]
        is_program = said["role"] == "user" and event["source"] != "user"
        role = "program" if is_program else ROLES[said["role"]]
        return _spoken(role, said, said["content"], said.get("tool_calls"), notes)
    if kind == "ActionEvent":
        return _spoken("assistant", event, event.get("thought"), event["tool_call"], notes)
    if kind == "ObservationEvent":
        seen = event["observation"]
        code = _exit_code(seen) if "content" in seen else None
        is_running = seen.get("exit_code") == -1 and not seen.get("is_error")
        failed = None if is_running else error_flag(seen)
        return [_result(event, _observed(seen, notes), failed, code)]
    if kind in _FAILURES:
        return [_result(event, as_text(event[_FAILURES[kind]]), failed=True)]
    if kind in ("Condensation", "CondensationSummaryEvent"):
        return [Message("summary", as_text(event["summary"]))] if event.get("summary") else []
    if kind == "ConversationErrorEvent":
        return [Message("system", f"[stopped: {event['code']}] {event['detail']}")]
    return [unknown_turn(kind, event, notes)]


def _spoken(
    role: str, holder: JsonObject, content: object, calls: object, notes: Notes
) -> list[Message]:
    turn = Turn(role, notes)
    blocks = as_list(holder.get("thinking_blocks") or holder.get("responses_reasoning_item"))
    thoughts = join(thought_text(block, notes) for block in blocks)
    turn.think(as_text(holder.get("reasoning_content")) or thoughts)
    turn.say(_text(content, notes))
    turn.call(*map(tool_call, as_list(calls)))
    return turn.messages()


def _observed(observation: JsonObject, notes: Notes) -> str:
    if "content" not in observation:  # early versions, in which each tool has fields of its own
        return as_text({name: part for name, part in observation.items() if name != "kind"})
    return _text(observation["content"], notes)


def _exit_code(holder: JsonObject) -> int | None:
    """-1 stands for a command that is still running."""
    return None if holder.get("exit_code") == -1 else holder.get("exit_code")


def _result(event: JsonObject, text: str, failed: bool | None, code: int | None = None) -> Message:
    name, call_id = as_text(event["tool_name"]), as_text(event["tool_call_id"])
    return Message(
        "tool", text, tool_name=name, tool_call_id=call_id, failed=failed, exit_code=code
    )


def _acp_call(event: JsonObject, notes: Notes) -> list[Message]:
    """A call by an agent that OpenHands drives. Its title is all that it has for a name."""
    kind, given, call_id = (
        type_of(event, "tool_kind"),
        event.get("raw_input"),
        event["tool_call_id"],
    )
    title, content = as_text(event.get("title")), as_list(event.get("content"))
    call = ToolCall(
        kind or title, as_text(given or title), call_id, acp_actions(kind, given, content)
    )
    failed = event.get("is_error") or {"completed": False, "failed": True}.get(
        event.get("status", "")
    )
    text = result_text(content if event.get("raw_output") is None else event["raw_output"], notes)
    result = Message("tool", text, tool_call_id=call_id, failed=failed)
    return [
        Message("assistant", tool_calls=(call,)),
        *([result] if text or failed is not None else []),
    ]


def _text(content: object, notes: Notes) -> str:
    return join(_block(block, notes) for block in as_list(content))


def _images(urls: list[Any], notes: Notes) -> list[Any]:
    return (urls or [None])[:1] if notes.is_former else urls


def _block(block: Any, notes: Notes) -> str:
    if isinstance(block, str):
        return block
    if "image_urls" in block:
        return join(media_note("image", notes, url) for url in _images(block["image_urls"], notes))
    return as_text(block["text"]) if "text" in block else notes.keep_unknown(type_of(block), block)


_BOOKKEEPING = {"null", "change_agent_state", "agent_state_changed", "condensation_request"}
_CALL_SETTINGS = {"thought", "confirmation_state", "is_confirmed", "security_risk", "impl_source"}
_CALL_SETTINGS |= {"blocking", "hidden", "keep_prompt", "include_extra", "is_static"}
_RECALLED = ("repo_instructions", "additional_agent_instructions", "conversation_instructions")


def detect(value: object) -> bool:
    return _are_events(value) or any(map(_is_record, as_list(value)))


def read(value: Any, notes: Notes) -> list[Transcript]:
    records = [{"history": value}] if _are_events(value) else as_list(value)
    return [_record(record, notes) for record in records]


def _record(record: JsonObject, notes: Notes) -> Transcript:
    leave_out_fields(record, {"history", "instance_id"}, notes)
    # The oldest evaluations pair each action with its observation.
    events = [event for entry in as_list(record["history"]) for event in as_list(entry)]
    name = as_text(record.get("instance_id"))
    if not events:
        return Transcript((), id=name, failure="its run has no history")
    if "kind" in events[0]:
        messages = _sdk_turns(events, notes)
        tools = next((event["tools"] for event in events if event.get("tools")), "")
    else:
        messages = _turns(events, notes)
        prompts = (event["args"] for event in events if event.get("action") == "system")
        tools = next((prompt["tools"] for prompt in prompts if prompt.get("tools")), "")
    model = type_of((record.get("metadata") or {}).get("llm_config"), "model")
    facts = LogFacts("openhands", model, started=time_of(events[0].get("timestamp")))
    return Transcript(tuple(messages), as_text(tools), name, facts=facts)


def _turns(events: list[JsonObject], notes: Notes) -> Iterator[Message]:
    call_ids: dict[object, str] = {}
    replies: set[str] = set()
    for event in notes.each(events):
        kind, time = event.get("action") or event["observation"], event.get("timestamp")
        if kind in _BOOKKEEPING or event.get("action") == "recall":
            notes.leave_out("bookkeeping")
        elif "observation" in event:
            yield from timed(_observation(event, call_ids.get(event.get("cause"), ""), notes), time)
        elif metadata := event.get("tool_call_metadata"):
            # Each of a reply's calls is an event, and each event holds the whole reply.
            reply = metadata["model_response"]["choices"][0]["message"]
            reply_key = as_text([metadata["model_response"].get("id"), reply])
            if metadata.get("total_calls_in_response", 2) == 1 or reply_key not in replies:
                yield from timed(read_message(reply, notes, "assistant"), time)
            replies.add(reply_key)
            call_ids[event.get("id", object())] = as_text(metadata["tool_call_id"])
        else:
            call_id = as_text(event.get("id"))
            yield from timed(_action(event, call_id, notes), time)
            call_ids[event.get("id", object())] = call_id


def _action(event: JsonObject, call_id: str, notes: Notes) -> list[Message]:
    kind, args = event["action"], event["args"]
    role = "user" if event.get("source") == "user" else "assistant"
    if kind == "system":
        return [Message("system", as_text(args["content"]))]
    if kind == "message":
        images = as_list(args.get("image_urls") or args.get("images_urls"))
        shown = [media_note("image", notes, url) for url in images]
        return [Message(role, join([as_text(args["content"]), *shown]))]
    if kind == "condensation":
        return [Message("summary", as_text(args["summary"]))] if args.get("summary") else []
    arguments = {name: arg for name, arg in args.items() if name not in _CALL_SETTINGS}
    call = ToolCall(as_text(kind), as_text(arguments), call_id)
    return [Message(role, as_text(args.get("thought")), tool_calls=(call,))]


def _observation(event: JsonObject, call_id: str, notes: Notes) -> list[Message]:
    kind, extras = event["observation"], event.get("extras") or {}
    if kind == "recall":
        known = [each["content"] for each in as_list(extras.get("microagent_knowledge"))]
        text = join([*(as_text(extras.get(name)) for name in _RECALLED), *known])
        return [Message("system", text)] if text else []
    if kind == "condense":
        return [Message("summary", as_text(event["content"]))]
    shell = extras.get("metadata") or extras
    printed = [shell.get("prefix"), event["content"], shell.get("suffix"), extras.get("outputs")]
    if extras.get("formatted_output_and_error") != event["content"]:
        printed.append(extras.get("formatted_output_and_error"))
    text = join(as_text(part or "") for part in printed)
    if images := as_list(extras.get("screenshot") or extras.get("image_urls") or None):
        text = join([text, *(media_note("image", notes, url) for url in _images(images, notes))])
    failed = True if kind == "error" or extras.get("error") else None
    call_id = (event.get("tool_call_metadata") or {}).get("tool_call_id", call_id)
    return [
        Message(
            "tool", text, tool_call_id=as_text(call_id), failed=failed, exit_code=_exit_code(shell)
        )
    ]


def _is_event(event: object) -> bool:
    if not isinstance(event, dict) or not type_of(event, "source"):
        return False
    return (
        bool(type_of(event, "action") and "args" in event)
        or bool(type_of(event, "observation") and "extras" in event)
        or type_of(event, "kind") in _TURN_KINDS
    )


def _are_events(value: object) -> bool:
    """One event is no log: a conversation's folder has a file for each."""
    if not isinstance(value, list):
        return False
    events = [event for entry in value for event in as_list(entry)]
    return len(events) > 1 and any(map(_is_event, events))


def _is_record(value: object) -> bool:
    return isinstance(value, dict) and _are_events(value.get("history"))


FORMAT = Format("OpenHands", detect, read)
