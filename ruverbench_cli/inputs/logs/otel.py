"""OpenTelemetry's GenAI spans: a transcript for each conversation, or else for each trace.

Each call to a model repeats the conversation so far, so only what is new in it is kept.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import orjson

from ruverbench_cli.core.files.json_records import loads
from ruverbench_cli.core.records import Message, ToolCall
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
from ruverbench_cli.inputs.logs.blocks import block_text, media_note, result_text
from ruverbench_cli.inputs.logs.chat import read_message, role_of

_DETAILS_EVENT = "gen_ai.client.inference.operation.details"


@dataclass(frozen=True, slots=True, eq=False)
class Span:
    trace: str
    id: str
    parent: str
    start: float
    end: float
    attributes: JsonObject
    error: str | None
    """None unless it failed."""

    @property
    def operation(self) -> str:
        return as_text(self.attributes.get("gen_ai.operation.name"))


def has_gen_ai_spans(value: object) -> bool:
    return any(
        as_text(item.get("key") if isinstance(item, dict) else item).startswith("gen_ai.")
        for span in _raw_spans(value)
        if ("context" in span or "spanId" in span)
        and isinstance(span.get("attributes"), list | dict)
        for item in span["attributes"]
    )


def read_spans(value: object) -> list[Span]:
    return list(map(_span, _raw_spans(value)))


def _raw_spans(value: object) -> Iterator[JsonObject]:
    for item in as_list(value):
        if isinstance(item, dict):
            holder = next((k for k in ("resourceSpans", "scopeSpans", "spans") if k in item), None)
            if holder:
                yield from _raw_spans(item[holder])
            else:
                yield item


def _span(span: JsonObject) -> Span:
    attributes = _attributes(span)
    for event in as_list(span.get("events")):
        if event.get("name") == _DETAILS_EVENT:
            attributes = _attributes(event) | attributes
    status = span.get("status") or {}
    code = as_text(status.get("status_code", status.get("code"))).lower()
    failed = code in ("2", "error", "status_code_error")
    error = as_text(status.get("description") or status.get("message")) if failed else None
    if "spanId" in span:
        ids = span["traceId"], span["spanId"], span.get("parentSpanId")
        times = span["startTimeUnixNano"], span["endTimeUnixNano"]
    else:
        parent = span.get("parent_id") or (span.get("parent") or {}).get("span_id")
        ids = span["context"]["trace_id"], span["context"]["span_id"], parent
        times = span["start_time"], span["end_time"]
    trace, own, parent = map(as_text, ids)
    return Span(trace, own, parent, _time(times[0]), _time(times[1]), attributes, error)


def _time(value: Any) -> float:
    """Nanoseconds."""
    if isinstance(value, str) and not value.isdigit():
        return datetime.fromisoformat(value).timestamp() * 1e9
    return int(value)


def _attributes(holder: JsonObject) -> JsonObject:
    attributes = holder.get("attributes") or {}
    return attributes if isinstance(attributes, dict) else _pairs(attributes)


def _pairs(pairs: list[JsonObject]) -> JsonObject:
    return {pair["key"]: _any_value(pair.get("value") or {}) for pair in pairs}


def _any_value(value: JsonObject) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if "arrayValue" in value:
        return list(map(_any_value, value["arrayValue"].get("values", [])))
    if "kvlistValue" in value:
        return _pairs(value["kvlistValue"].get("values", []))
    return int(value["intValue"]) if "intValue" in value else next(iter(value.values()), None)


CONTENT = {"gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.output"}


def inputs_of(span: Span, notes: Notes) -> list[Message]:
    instructions = span.attributes.get("gen_ai.system_instructions")
    parts = as_list(_json_or_text(instructions) if instructions else None)
    system = [_part("system", part, notes) for part in parts]
    messages = list(_messages(listed(span, "gen_ai.input.messages"), notes))
    return [part for part in system if part not in messages] + messages


def outputs_of(span: Span, notes: Notes) -> list[Message]:
    if "gen_ai.output" in span.attributes:
        return _any_agent_output(as_text(span.attributes["gen_ai.output"]))
    return list(_messages(listed(span, "gen_ai.output.messages"), notes))


def listed(span: Span, name: str) -> list[Any]:
    """Where an attribute cannot be structured, it is JSON in a string."""
    value = span.attributes.get(name)
    try:
        return as_list(loads(value) if isinstance(value, str) else value)
    except orjson.JSONDecodeError:
        raise LogError(f"{name} is not JSON; a limit on attributes may have cut it") from None


def _messages(entries: list[Any], notes: Notes) -> Iterator[Message]:
    for entry in entries:
        if "parts" in entry and role_of(entry):
            yield from (_part(role_of(entry), part, notes) for part in entry["parts"])
        else:
            for message in read_message(entry, notes):
                yield from _parts_of(message)


def _part(role: str, part: Any, notes: Notes) -> Message:
    kind = type_of(part)
    if kind in ("text", "compaction") and "content" in part:
        return Message(role if kind == "text" else "summary", as_text(part["content"]))
    if kind in ("reasoning", "thinking") and "content" in part:
        return Message(role, reasoning=as_text(part["content"]))
    if kind in ("tool_call", "server_tool_call"):
        arguments = as_text(part.get("arguments", part.get(kind)))
        call = ToolCall(as_text(part["name"]), arguments, as_text(part.get("id")))
        return Message(role, tool_calls=(call,))
    if kind in ("tool_call_response", "server_tool_call_response"):
        result = next((part[key] for key in ("response", "result", kind) if key in part), None)
        return Message("tool", result_text(result, notes), tool_call_id=as_text(part.get("id")))
    if kind in ("blob", "uri", "file"):
        return Message(role, media_note(as_text(part.get("modality")), notes))
    return Message(role, block_text(part, notes))


def _parts_of(message: Message) -> Iterator[Message]:
    if message.reasoning:
        yield Message(message.role, reasoning=message.reasoning)
    if message.text or message.role == "tool":
        yield Message(message.role, message.text, tool_call_id=message.tool_call_id)
    yield from (Message(message.role, tool_calls=(call,)) for call in message.tool_calls)


def _any_agent_output(text: str) -> list[Message]:
    items = as_list(_json_or_text(text))
    if not items or not all(type_of(item, "tool.name") for item in items):
        return [Message("assistant", text)]
    calls = (ToolCall(item["tool.name"], as_text(item.get("tool.args"))) for item in items)
    return [Message("assistant", tool_calls=(call,)) for call in calls]


def _json_or_text(value: object) -> Any:
    try:
        return loads(value) if isinstance(value, str) else value
    except orjson.JSONDecodeError:
        return value


_MODEL_CALLS = {"chat", "text_completion", "generate_content", "call_llm"}
_AGENTS = {"invoke_agent", "invoke_workflow"}
_TOOL = "execute_tool"
_MAX_DEPTH = 200


def read(value: Any, notes: Notes) -> list[Transcript]:
    spans = sorted(read_spans(value), key=lambda span: span.start)
    names: dict[str, str] = {}
    for span in spans:
        if name := span.attributes.get("gen_ai.conversation.id"):
            names.setdefault(span.trace, as_text(name))
    groups: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        groups[names.get(span.trace, span.trace)].append(span)
    transcripts = [
        Transcript(_conversation(group, notes), _tools(group), names.get(group[0].trace, ""))
        for group in groups.values()
        if any(span.operation in _MODEL_CALLS | _AGENTS for span in group)
    ]
    if not any(transcript.messages for transcript in transcripts):
        raise LogError(
            "no span has gen_ai.input.messages or gen_ai.output.messages; have the "
            "instrumentation record messages on spans, by the current conventions"
        )
    return without_snapshots(transcripts, notes)


class _Thread:
    """One agent's conversation, which it adds to the shared list of parts."""

    def __init__(self, parts: list[Message], subagent: str) -> None:
        self._parts, self._subagent = parts, subagent
        self._shown: Counter[tuple[str, ...]] = Counter()
        self._unanswered: list[ToolCall] = []
        self._has_replied = False

    def model_request(self, inputs: list[Message]) -> None:
        replies = [at for at, part in enumerate(inputs) if part.role == "assistant"]
        repeats: Counter[tuple[str, ...]] = Counter()
        for at, part in enumerate(inputs):
            repeats[_identity(part)] += 1
            # The history may be trimmed, so a second "yes" is new even where it is the only one.
            is_fresh = part.role == "user" and self._has_replied and replies[-1:] < [at]
            if is_fresh or repeats[_identity(part)] > self._shown[_identity(part)]:
                self._add(part)
        self._has_replied = False

    def model_reply(self, outputs: list[Message]) -> None:
        for part in outputs:
            self._add(part)
        self._has_replied = bool(outputs)

    def tool_start(self, call: ToolCall) -> ToolCall:
        """The model's call that a tool's span carries out."""
        same = [c for c in self._unanswered if c.id and c.id == call.id] or [
            c for c in self._unanswered if c.name == call.name and not (c.id and call.id)
        ]
        if not same:
            self._add(Message("assistant", tool_calls=(call,)))
        started = next((c for c in same if _same_arguments(c, call)), same[0] if same else call)
        self._unanswered.remove(started)
        return started

    def tool_end(self, call: ToolCall, span: Span) -> None:
        result = span.attributes.get(
            "gen_ai.tool.call.result", span.attributes.get("gen_ai.output")
        )
        if span.error is not None:
            result = f"[error] {as_text(result) or span.error}"
        if result is not None:
            self._add(Message("tool", as_text(result), tool_name=call.name, tool_call_id=call.id))

    def _add(self, part: Message) -> None:
        self._shown[_identity(part)] += 1
        if part.role == "tool":
            self._unanswered = [
                c for c in self._unanswered if not c.id or c.id != part.tool_call_id
            ]
        self._unanswered += part.tool_calls
        self._parts.append(replace(part, subagent=self._subagent))


def _conversation(spans: list[Span], notes: Notes) -> tuple[Message, ...]:
    by_id = {(span.trace, span.id): span for span in spans}
    above = {span: _ancestors(span, by_id) for span in spans}
    speaking = _speaking(spans, above, notes)
    if not speaking:
        return ()
    parts: list[Message] = []
    threads: dict[Span | None, _Thread] = {}
    started: dict[Span, ToolCall] = {}
    tools = [span for span in spans if span.operation == _TOOL]
    moments = [(span.start, False, span) for span in spans if span in speaking]
    moments += [(span.start, False, span) for span in tools]
    moments += [(span.end, True, span) for span in (*tools, *speaking)]
    for _, is_end, span in sorted(moments, key=lambda moment: (moment[0], moment[2].start)):
        owner = _owner([span, *above[span]] if span.operation in _AGENTS else above[span])
        thread = threads.setdefault(owner, _Thread(parts, _name(owner) if owner else ""))
        if span.operation != _TOOL:
            if is_end:
                thread.model_reply(outputs_of(span, notes))
            else:
                thread.model_request(inputs_of(span, notes))
        elif is_end:
            thread.tool_end(started[span], span)
        else:
            started[span] = thread.tool_start(_call(span))
    return _joined(parts)


def _speaking(spans: list[Span], above: dict[Span, list[Span]], notes: Notes) -> dict[Span, None]:
    """The innermost spans that have messages: an agent's span, or a wrapper, repeats them."""
    calls = [span for span in spans if span.operation in _MODEL_CALLS | _AGENTS]
    filled = [span for span in calls if not CONTENT.isdisjoint(span.attributes)]
    repeating: set[Span] = set()
    for span in filled:
        for ancestor in above[span]:
            if ancestor.operation == _TOOL:
                break
            repeating.add(ancestor)
    speaking = dict.fromkeys(span for span in filled if span not in repeating)
    for span in calls:
        is_silent = span.operation in _MODEL_CALLS and span.error is None and span not in repeating
        if is_silent and speaking.keys().isdisjoint([span, *above[span]]):
            notes.warn("some calls to a model were recorded without their messages")
    return speaking


def _ancestors(span: Span, by_id: dict[tuple[str, str], Span]) -> list[Span]:
    """The nearest first."""
    ancestors: list[Span] = []
    while parent := by_id.get((span.trace, span.parent)):
        if len(ancestors) == _MAX_DEPTH:
            raise LogError(f"its spans are nested more than {_MAX_DEPTH} deep")
        ancestors.append(span := parent)
    return ancestors


def _owner(ancestors: list[Span]) -> Span | None:
    """The tool or the inner agent that a span works for; None for the main agent."""
    holders = [span for span in ancestors if span.operation in (_TOOL, "invoke_agent")]
    is_main = len(holders) == 1 and holders[0].operation != _TOOL
    return holders[0] if holders and not is_main else None


def _name(span: Span) -> str:
    key = "gen_ai.tool.name" if span.operation == _TOOL else "gen_ai.agent.name"
    return as_text(span.attributes.get(key)) or "subagent"


def _call(span: Span) -> ToolCall:
    get = span.attributes.get
    arguments = get("gen_ai.tool.call.arguments", get("gen_ai.tool.args"))
    return ToolCall(_name(span), as_text(arguments), as_text(get("gen_ai.tool.call.id")))


def _same_arguments(one: ToolCall, other: ToolCall) -> bool:
    return "".join(one.arguments.split()) == "".join(other.arguments.split())


def _identity(part: Message) -> tuple[str, ...]:
    """A call or a result may be written otherwise when it is repeated, but keeps its id."""
    if part.tool_calls:
        return "call", part.tool_calls[0].id or part.tool_calls[0].name
    if part.tool_call_id:
        return "result", part.tool_call_id
    return part.role, part.text.strip(), part.reasoning.strip()


def _joined(parts: list[Message]) -> tuple[Message, ...]:
    """One turn for a reply's reasoning, text and calls."""
    turns: list[Message] = []
    for part in parts:
        last = turns[-1] if turns else None
        if last and (last.role, last.subagent) == ("assistant", part.subagent):
            if part.role == "assistant" and part.tool_calls:
                turns[-1] = replace(last, tool_calls=last.tool_calls + part.tool_calls)
                continue
            if part.role == "assistant" and part.text and not (last.text or last.tool_calls):
                turns[-1] = replace(last, text=part.text)
                continue
        turns.append(part)
    return tuple(turns)


def _tools(spans: list[Span]) -> str:
    definitions = {as_text(d): d for span in spans for d in listed(span, "gen_ai.tool.definitions")}
    described = {
        _name(span): {"name": _name(span), "description": description}
        for span in spans
        if (description := span.attributes.get("gen_ai.tool.description"))
    }
    return as_text(list((definitions or described).values()) or "")


FORMAT = Format("OpenTelemetry", has_gen_ai_spans, read)
