"""The lines of one Codex thread, as turns.

Items are what the model saw and said. Events repeat them for the screen, and add three things:
what a person typed, how a command ended, and the calls that a script made.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import orjson

from ruverbench_cli.core.work import Action, Message, ToolCall
from ruverbench_cli.inputs.logs.base import (
    JsonObject,
    Notes,
    as_list,
    as_object,
    as_text,
    timed,
    type_of,
)
from ruverbench_cli.inputs.logs.blocks import (
    by_author,
    join,
    messages_of,
    result_text,
    text_in,
    unknown_turn,
)
from ruverbench_cli.inputs.logs.codex_exec import FAILED_BY_STATUS
from ruverbench_cli.inputs.logs.response_items import read_item
from ruverbench_cli.inputs.logs.tools import SCRIPTED_ID, as_command

_BOOKKEEPING = {"session_meta", "turn_context", "world_state", "ghost_snapshot", "state"}
_BOOKKEEPING |= {"token_usage_record", "security_risk_score", "retained_context"}
_BOOKKEEPING |= {"inter_agent_communication_metadata", "dynamic_tools_updated", "additional_tools"}
_BOOKKEEPING |= {"configuration_update", "compaction_trigger"}
_EVENTS = {"task_started", "task_complete", "turn_aborted", "token_count", "context_compacted"}
_EVENTS |= {"agent_message", "agent_reasoning", "agent_reasoning_raw_content", "web_search_end"}
_EVENTS |= {"image_generation_end", "sub_agent_activity", "undo_completed", "error"}
_EVENTS |= {"user_message", "entered_review_mode", "exited_review_mode", "guardian_assessment"}
_EVENTS |= {"view_image_tool_call", "dynamic_tool_call_request", "dynamic_tool_call_response"}
_EVENTS |= {"thread_settings_applied", "thread_goal_updated", "thread_name_updated"}
_EVENTS |= {"collab_agent_spawn_end", "collab_agent_interaction_end", "collab_waiting_end"}
_EVENTS |= {"collab_close_end", "collab_resume_end"}
_EVENTS |= {"UserMessage", "AgentMessage", "Reasoning", "Plan", "HookPrompt", "ContextCompaction"}
_EVENTS |= {"EnteredReviewMode", "ExitedReviewMode", "SubAgentActivity", "FunctionCallOutput"}
_CALL_NAMES = {
    **dict.fromkeys(["CommandExecution", "exec_command_end"], "exec_command"),
    **dict.fromkeys(["FileChange", "patch_apply_end"], "file_change"),
    **dict.fromkeys(["McpToolCall", "mcp_tool_call_end"], "mcp"),
    "ImageView": "view_image",
    "WebSearch": "web_search",
    "DynamicToolCall": "dynamic_tool",
    "CollabAgentToolCall": "collaboration",
    "ImageGeneration": "image_generation",
    "Extension": "extension",
}
_RESULTS = ("aggregated_output", "stdout", "stderr", "result", "results", "content_items", "error")
_NOT_ARGUMENTS = {"type", "id", "call_id", "turn_id", "status", "success", "duration", *_RESULTS}
# For a file that has neither the events nor the marks that tell what was typed.
_INJECTED = re.compile(r"# AGENTS\.md instructions|Warning: |<([a-z]+_\w+|skill|heartbeat)[ >]")
_IMAGE_LABEL = re.compile(r"</?image(?: [^\n]*)?>")
_EDITOR_CONTEXT = re.compile(r"(\s*# .*?## My request(?: for Codex)?:)\s*(.*)", re.DOTALL)
_USER_COMMAND = re.compile(r"(<user_shell_command>.*?</command>)\s*(.*)", re.DOTALL)


def payload_of(line: JsonObject) -> JsonObject:
    return as_object(line.get("payload", line), "a payload")


class CodexThread:
    def __init__(self, notes: Notes) -> None:
        self.turns: list[Message] = []
        self.models: list[str] = []
        self.spawned: set[str] = set()
        self._notes = notes
        self._ordinals: list[int] = []
        self._prompts: list[int] = []
        """Where each turn that can be rolled back begins."""
        self._typed: Counter[str] | None = None
        self._reworded: set[str] = set()
        """What was typed, where no item has just those words."""
        self._has_script = False
        self._calls: set[str] = set()
        self._ends: dict[str, JsonObject] = {}

    def read(self, lines: list[JsonObject], inherited: bool = False) -> None:
        wrapped = [_event_in(line) for line in self._notes.each(lines)]
        events = list(filter(None, wrapped))
        typed = Counter(_typed_in(events))
        self._typed = typed or None
        items = (item for item in map(payload_of, lines) if item.get("role") == "user")
        self._reworded = typed.keys() - {_text(as_list(item.get("content"))) for item in items}
        self._calls |= {type_of(payload_of(line), "call_id") for line in lines if is_item(line)}
        self._ends = {_id(event): event for event in events if type_of(event) in _CALL_NAMES}
        self._ends.pop("", None)
        for at, line in enumerate(self._notes.each(lines)):
            event, beside = wrapped[at], wrapped[max(0, at - 1) : at + 2]
            turns = self._event(event) if event else self._line(line, beside)
            if not turns:
                continue
            if inherited:
                turns = [replace(turn, inherited=True) for turn in turns]
            self.turns += timed(turns, line.get("timestamp"))
            self._ordinals += [line.get("ordinal", 0)] * len(turns)
        if inherited:
            self.spawned.clear()
            self.models.clear()

    def revert(self, ordinal: int) -> None:
        self._rewind([at for at, each in enumerate(self._ordinals) if each >= ordinal])

    def _rewind(self, places: Iterable[int]) -> None:
        for at in places:
            self.turns[at] = replace(self.turns[at], rewound=True)

    def _line(self, line: JsonObject, beside: list[JsonObject]) -> list[Message]:
        """`beside` are the events just before and after it."""
        item, kind = payload_of(line), type_of(line) or type_of(line, "record_type")
        if kind == "turn_context":
            self.models.append(type_of(item, "model"))
        name = type_of(item) if kind == "response_item" else kind
        if name in _BOOKKEEPING or (not kind and "instructions" in line):
            self._notes.leave_out(f"{name or 'session_meta'} lines")
            return []
        if kind == "compacted":
            self._notes.leave_out("history repeated at a compaction")
            return [Message("summary", as_text(item.get("message")))]
        if name in {"inter_agent_communication", "agent_message"}:
            self._prompts.append(len(self.turns))
            parts = [part for part in as_list(item["content"]) if "encrypted" not in type_of(part)]
            text = result_text(parts, self._notes)
            return [Message("program", text, speaker=as_text(item.get("author")))]
        if not is_item(line):
            return [unknown_turn(kind, line, self._notes)]
        if item.get("role") == "user":
            return self._sent_as_the_user(item, beside)
        self._has_script = self._has_script or item.get("name") == "exec"
        return [each for turn in read_item(item, self._notes) for each in self._completed(turn)]

    def _completed(self, turn: Message) -> Iterator[Message]:
        """With what the call's own event adds."""
        if turn.tool_calls and (reads := _reads(self._ends.get(turn.tool_calls[0].id, {}))):
            yield replace(turn, tool_calls=(replace(turn.tool_calls[0], actions=reads),))
        elif turn.role == "tool" and (end := self._ends.get(turn.tool_call_id)):
            yield replace(turn, failed=_has_failed(end), exit_code=end.get("exit_code"))
        else:
            yield turn
        if turn.role == "tool" and turn.text.startswith('{"answers":'):
            yield from _answers(turn.text)

    def _sent_as_the_user(self, item: JsonObject, beside: list[JsonObject]) -> list[Message]:
        parts = as_list(item["content"])
        text = _text(parts)
        if command := _USER_COMMAND.match(text):
            return [Message("user", command[1]), Message("program", command[2])]
        marks = item.get("internal_chat_message_metadata_passthrough") or {}
        if self._typed is not None and self._typed[text] > 0:
            self._typed[text] -= 1
            is_typed = True
        elif kinds := marks.get("content_item_kinds"):
            is_typed = all(kind.startswith("user.") for kind in kinds)
        else:
            # Of a file with events, only a turn that one tells of, in whatever words, is typed.
            is_told = self._typed is None or not self._reworded.isdisjoint(_typed_in(beside))
            is_typed = is_told and not _INJECTED.match(text)
        is_typed = is_typed and "user.heartbeat" not in marks.get("content_item_kinds", ())
        if is_typed:
            self._prompts.append(len(self.turns))
        runs = by_author(_pieces(parts, is_typed))
        return [turn for role, own in runs for turn in messages_of(role, own, self._notes)]

    def _event(self, event: JsonObject) -> list[Message]:
        kind = type_of(event)
        if child := event.get("new_thread_id") or event.get("agent_thread_id"):
            self.spawned.add(child)
        if kind == "thread_rolled_back":
            kept = max(0, len(self._prompts) - event["num_turns"])
            start = next(iter(self._prompts[kept:]), len(self.turns))
            self._rewind(range(start, len(self.turns)))
            del self._prompts[kept:]
        elif kind in _CALL_NAMES and self._is_nested(event):
            return self._nested_call(event)
        elif kind not in _EVENTS and kind not in _CALL_NAMES:
            return [unknown_turn(f"{kind} event", event, self._notes)]
        self._notes.leave_out("event_msg lines")
        return []

    def _is_nested(self, event: JsonObject) -> bool:
        """Whether no item tells of this call, as when a script made it."""
        if _id(event) in self._calls or event.get("source") == "user_shell":
            return False
        if _CALL_NAMES[type_of(event)] in {"exec_command", "file_change", "mcp"}:
            return self._has_script or not any(self._calls)
        return _id(event).startswith(SCRIPTED_ID)

    def _nested_call(self, event: JsonObject) -> list[Message]:
        name, given = _CALL_NAMES[type_of(event)], event.get("invocation") or event
        arguments: Any = {key: given[key] for key in given if key not in _NOT_ARGUMENTS}
        if name == "exec_command":
            typed = event.get("interaction_input")
            arguments = {
                "cmd": typed or as_command(event["command"]),
                "workdir": _path(event, "cwd"),
            }
        elif name == "view_image":
            arguments = {"path": _path(event, "path")}
        elif name == "mcp":
            name, arguments = f"{given['server']}.{given['tool']}", given.get("arguments")
        call = ToolCall(name, as_text(arguments), _id(event), _reads(event))
        keys = _RESULTS[:1] if event.get("aggregated_output") else _RESULTS
        text = join(result_text(_unwrapped(event.get(key)), self._notes) for key in keys)
        failed, code = _has_failed(event), event.get("exit_code")
        result = Message("tool", text, tool_call_id=call.id, failed=failed, exit_code=code)
        return [Message("assistant", tool_calls=(call,)), result]


def is_item(line: JsonObject) -> bool:
    return type_of(line) == "response_item" or "payload" not in line


def _event_in(line: JsonObject) -> JsonObject:
    """Empty for any other line. Newer versions wrap each event in one that says it is complete."""
    if type_of(line) != "event_msg":
        return {}
    event = payload_of(line)
    return as_object(event["item"], "an item") if type_of(event) == "item_completed" else event


def _typed_in(events: list[JsonObject]) -> Iterator[str]:
    for event in events:
        if type_of(event) == "user_message":
            yield as_text(event.get("message")).strip()
        elif type_of(event) == "UserMessage":
            yield _text(event["content"])


def _text(parts: list[Any]) -> str:
    return "".join(text for text in map(text_in, parts) if not _IMAGE_LABEL.fullmatch(text)).strip()


def _pieces(parts: list[Any], is_typed: bool) -> Iterator[tuple[str, Any]]:
    """An editor puts its open files and its selection before the request."""
    for part in parts:
        if is_typed and (found := _EDITOR_CONTEXT.match(type_of(part, "text"))):
            yield from (("program", found[1]), ("user", found[2]))
        elif not _IMAGE_LABEL.fullmatch(type_of(part, "text")):
            yield "user" if is_typed else "program", part


def _answers(result: str) -> Iterator[Message]:
    """What a person answered to `request_user_input`."""
    try:
        answers = [each["answers"] for each in orjson.loads(result)["answers"].values()]
    except (orjson.JSONDecodeError, LookupError, TypeError, AttributeError):
        return
    if text := join(as_text(answer) for each in answers for answer in as_list(each)):
        yield Message("user", text)


def _id(event: JsonObject) -> str:
    return type_of(event, "call_id") or type_of(event, "id")


def _path(event: JsonObject, key: str) -> str:
    path = type_of(event, key)
    return unquote(path.removeprefix("file://")) if path.startswith("file://") else path


def _reads(event: JsonObject) -> tuple[Action, ...]:
    """Codex reads files with shell commands, and says which of them do."""
    reads = (each for each in as_list(event.get("parsed_cmd")) if type_of(each) == "read")
    return tuple(Action("read", as_text(each.get("path") or each["name"])) for each in reads)


def _unwrapped(result: Any) -> Any:
    for key in ("Ok", "Err", "content"):
        if isinstance(result, dict) and result.get(key):
            result = result[key]
    return result


def _has_failed(event: JsonObject) -> bool | None:
    result = event.get("result")
    if isinstance(result, dict):
        return "Err" in result or bool(result.get("Ok", result).get("isError"))
    if "success" in event:
        return not event["success"]
    return FAILED_BY_STATUS.get(type_of(event, "status"))
