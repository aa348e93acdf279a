"""The bodies of a Messages request and response."""

from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import Any

import orjson

from ruverbench_cli.core.attachments.content import Picture
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.models.calls import ChatRequest, Reply, Usage
from ruverbench_cli.models.traits import REPLY_CAP, THINKING_BUDGETS
from ruverbench_cli.models.wire.format import (
    Completion,
    as_count,
    as_object,
    in_parts,
    nested,
    parse_body,
    with_call_ids,
)


def conversation(messages: Sequence[Mapping[str, Any]]) -> tuple[str, list[dict[str, Any]]]:
    """The system prompt, and the turns after it."""
    system = [turn["content"] for turn in takewhile(lambda m: m["role"] == "system", messages)]
    turns: list[dict[str, Any]] = []
    for message in with_call_ids(messages[len(system) :]):
        role, content = message["role"], message["content"]
        if role == "tool":
            role, call_id = "user", message["tool_call_id"]
            content = [{"type": "tool_result", "tool_use_id": call_id, "content": content}]
        elif calls := message.get("tool_calls"):
            content = [{"type": "text", "text": content}] if content.strip() else []
            content += [_tool_use(call["id"], **call["function"]) for call in calls]
        turns.append({"role": role, "content": content})
    return "\n\n".join(system), turns


def tool_definition(tool: Any) -> Any:
    """One that is already Anthropic's is left as it is."""
    function = as_object(as_object(tool).get("function", tool))
    if "input_schema" in function or function.get("type", "function") != "function":
        return tool
    described = {name: function[name] for name in ("name", "description") if name in function}
    return described | {"input_schema": function.get("parameters") or {"type": "object"}}


def _image(picture: Picture) -> dict[str, Any]:
    media_type, data = picture.encoded
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def _tool_use(call_id: str, name: str, arguments: str) -> dict[str, Any]:
    parsed = parse_body(arguments.encode() or b"{}")
    given = parsed if isinstance(parsed, dict) else {"input": arguments}
    return {"type": "tool_use", "id": call_id, "name": name, "input": given}


_SCHEMA, _EFFORT, _MARKER = "output_config.format", "output_config.effort", "cache_control"
_STATUS_OF_ERROR = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}


class MessagesFormat:
    path = "/messages"
    schema_parameter = _SCHEMA
    extras: tuple[str, ...] = (_MARKER, _SCHEMA)
    never_sent = frozenset({"seed", "confidence"})
    also_called: Mapping[str, str] = {
        _SCHEMA: r"output.format|json.schema|structured output|grammar|output_config(?!\.)",
        _EFFORT: r"\beffort\b|output_config(?!\.)",
    }

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def parameters(self, request: ChatRequest, left_out: Collection[str]) -> dict[str, Any]:
        """The cache marker is a flag here."""
        settings = self._settings
        parameters: dict[str, Any] = {
            "max_tokens": settings.max_tokens or request.reply_cap or REPLY_CAP,
            "temperature": request.temperature,
            **self._thinking(left_out),
        }
        if request.schema and settings.structured:
            parameters[_SCHEMA] = {"type": "json_schema", "schema": request.schema}
        # A prefix that is too short for the model's cache costs nothing extra.
        if settings.cache_hints != "off" and request.is_prefix_reused and request.shared_chars:
            parameters[_MARKER] = True
        return parameters

    def _thinking(self, left_out: Collection[str]) -> dict[str, Any]:
        """Models differ in which forms they take, and each refuses the others."""
        effort, cap = self._settings.reasoning_effort, self._settings.reply_cap
        if effort == "none":
            kind = "between_tools" if "thinking.disabled" in left_out else "disabled"
            return {"thinking": {"type": kind}}
        if effort in THINKING_BUDGETS and "thinking.adaptive" in left_out:
            room = max(THINKING_BUDGETS["minimal"], (cap or REPLY_CAP) * 3 // 4)
            budget = min(THINKING_BUDGETS[effort], room)
            return {"thinking": {"type": "enabled", "budget_tokens": budget}}
        return {"thinking": {"type": "adaptive"}, _EFFORT: effort} if effort else {}

    def form_of(self, name: str, parameters: Mapping[str, Any]) -> str | None:
        kind = as_object(parameters.get("thinking")).get("type")
        has_budget = self._settings.reasoning_effort in THINKING_BUDGETS
        has_other = kind == "disabled" or (kind == "adaptive" and has_budget)
        is_ours = name in {"thinking", _EFFORT} and "thinking" not in self._settings.extra_body
        return f"thinking.{kind}" if has_other and is_ours else None

    def body(self, request: ChatRequest, parameters: Mapping[str, Any]) -> dict[str, Any]:
        marker = {_MARKER: {"type": "ephemeral"}} if parameters.get(_MARKER) is True else None
        system, messages = conversation(in_parts(request, "text", _image, marker))
        body = {"model": self._settings.model, "messages": messages, **parameters}
        if marker:
            del body[_MARKER]
        if system:
            body["system"] = system
        if request.tools:
            body["tools"] = list(map(tool_definition, request.tools))
        return nested(body, (_SCHEMA, _EFFORT))

    def read(self, body: Any) -> Completion | None:
        content = as_object(body).get("content")
        if not isinstance(content, list):
            return None
        blocks, usage = list(map(as_object, content)), as_object(body.get("usage"))
        reply = Reply(
            _joined(blocks, "text"),
            usage=_usage(usage),
            served_model=str(body.get("model") or ""),
            tool_calls=[_tool_call(block) for block in blocks if block.get("type") == "tool_use"],
            tier="fast" if usage.get("speed") == "fast" else "",
            region=str(usage.get("inference_geo") or ""),
        )
        ending = str(body.get("stop_reason") or "")
        explanation = as_object(body.get("stop_details")).get("explanation")
        refusal = str(explanation or "the model declined") if ending == "refusal" else ""
        return Completion(reply, ending, refusal, reasoning=_joined(blocks, "thinking"))

    def batch_request(self, name: str, body: Mapping[str, Any]) -> dict[str, Any]:
        return {"custom_id": name, "params": body}

    def batch_result(self, line: Mapping[str, Any]) -> tuple[int, Any] | None:
        match line.get("result"):
            case {"type": "succeeded", "message": message}:
                return 200, message
            case {"type": "errored", "error": body}:
                kind = as_object(as_object(body).get("error", body)).get("type")
                return _STATUS_OF_ERROR.get(str(kind), 500), body
            case {"type": kind}:
                return 408, {"error": f"the request was not processed: {kind}"}
        return None


def _joined(blocks: list[dict[str, Any]], kind: str) -> str:
    return "".join(str(block.get(kind) or "") for block in blocks if block.get("type") == kind)


def _tool_call(block: dict[str, Any]) -> dict[str, Any]:
    """In the shape that a responses file has for every provider."""
    function = {"name": block.get("name"), "arguments": orjson.dumps(block.get("input")).decode()}
    return {"id": block.get("id"), "type": "function", "function": function}


def _usage(usage: dict[str, Any]) -> Usage:
    """`input_tokens` leaves out what was read from the cache or written to it."""
    read = as_count(usage.get("cache_read_input_tokens"))
    written = as_count(usage.get("cache_creation_input_tokens"))
    prompt = as_count(usage.get("input_tokens")) + read + written
    return Usage(prompt, read, written, as_count(usage.get("output_tokens")))
