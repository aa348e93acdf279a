"""The bodies of a Responses request and response. It has chat's parameters, by other names."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ruverbench_cli.core.attachments.content import Picture
from ruverbench_cli.models.calls import ChatRequest, Reply, Usage
from ruverbench_cli.models.wire.completions import (
    BREAKPOINT,
    CACHE_HINTS,
    TOP_LOGPROBS,
    CompletionsFormat,
    as_list,
    breakpoint_in,
    read_tokens,
    reported_cost,
)
from ruverbench_cli.models.wire.format import (
    Completion,
    as_count,
    as_object,
    as_objects,
    in_parts,
    nested,
    with_call_ids,
)

_SCHEMA, _EFFORT, _CAP = "text.format", "reasoning.effort", "max_output_tokens"
_RENAMED = {"reasoning_effort": _EFFORT, "max_tokens": _CAP, "max_completion_tokens": _CAP}


class ResponsesFormat(CompletionsFormat):
    path = "/responses"
    schema_parameter = _SCHEMA
    extras: tuple[str, ...] = (*CACHE_HINTS, _SCHEMA)
    never_sent = frozenset({"seed"})
    also_called: Mapping[str, str] = {
        _SCHEMA: "json.schema|structured output|response_format|guided|grammar",
        _EFFORT: r"reasoning_effort|['\"`]reasoning['\"`]",
        BREAKPOINT: "cache_control",
        "logprobs": "top_logprobs",
    }

    def parameters(self, request: ChatRequest, left_out: Collection[str]) -> dict[str, Any]:
        chat = super().parameters(request, left_out)
        if schema := chat.pop("response_format", None):
            chat[_SCHEMA] = {"type": "json_schema", **schema["json_schema"]}
        return {_RENAMED.get(name, name): value for name, value in chat.items()}

    def body(self, request: ChatRequest, parameters: Mapping[str, Any]) -> dict[str, Any]:
        # OpenAI would keep the text for a month, which it does not do with a chat's.
        body = {"model": self._settings.model, "store": False, **parameters}
        body["input"] = list(_items(in_parts(request, "input_text", _image, breakpoint_in(body))))
        if body.pop("logprobs", None):
            body["include"] = [*as_list(body.get("include")), "message.output_text.logprobs"]
            body.setdefault("top_logprobs", TOP_LOGPROBS)
        if request.tools:
            body["tools"] = list(map(_tool, request.tools))
        return nested(body, (_SCHEMA, _EFFORT))

    def read(self, body: Any) -> Completion | None:
        if not isinstance(as_object(body).get("output"), list):
            return None
        items, usage = as_objects(body["output"]), as_object(body.get("usage"))
        messages = _of_type(items, "message")
        # Commentary is what the model says on its way to the answer.
        final = [each for each in messages if each.get("phase") != "commentary"]
        calls = list(map(_tool_call, _of_type(items, "function_call")))
        parts = _parts(messages if calls else final)
        texts = _of_type(parts, "output_text")
        reply = Reply(
            _joined(texts, "text"),
            usage=_usage(usage),
            served_model=str(body.get("model") or ""),
            tool_calls=calls,
            tokens=[t for text in texts for t in read_tokens({"content": text.get("logprobs")})],
            tier=str(body.get("service_tier") or ""),
            cost=reported_cost(usage),
        )
        self._bills_writes |= reply.usage.cache_write_tokens > 0
        statuses = [body.get("status"), *(each.get("status") for each in messages)]
        unfinished = next((status for status in statuses if status not in (None, "completed")), "")
        return Completion(
            reply,
            str(as_object(body.get("incomplete_details")).get("reason") or unfinished),
            refusal=_joined(parts, "refusal"),
            reasoning=_joined(_parts(_of_type(items, "reasoning")), "text"),
        )


def _image(picture: Picture) -> dict[str, Any]:
    return {"type": "input_image", "image_url": picture.data_url, "detail": "high"}


def _items(messages: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    for message in with_call_ids(messages):
        role, content, calls = message["role"], message["content"], message.get("tool_calls", ())
        if role == "tool":
            call_id = message["tool_call_id"]
            yield {"type": "function_call_output", "call_id": call_id, "output": content}
        elif content or not calls:
            yield {"role": role, "content": content}
        for call in calls:
            yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _tool(tool: Any) -> Any:
    """Unlike chat, this API makes a function's schema strict unless it is told not to."""
    function = as_object(as_object(tool).get("function", tool))
    if function.get("type", "function") != "function":
        return tool
    own = {name: value for name, value in function.items() if name != "input_schema"}
    return {"type": "function", "parameters": function.get("input_schema"), "strict": False} | own


def _of_type(items: list[dict[str, Any]], kind: str) -> list[dict[str, Any]]:
    return [item for item in items if item.get("type") == kind]


def _parts(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [part for item in items for part in as_objects(item.get("content"))]


def _joined(parts: list[dict[str, Any]], field: str) -> str:
    return "".join(str(part.get(field) or "") for part in parts)


def _tool_call(item: dict[str, Any]) -> dict[str, Any]:
    function = {"name": item.get("name"), "arguments": item.get("arguments")}
    return {"id": item.get("call_id"), "type": "function", "function": function}


def _usage(usage: dict[str, Any]) -> Usage:
    details = as_object(usage.get("input_tokens_details"))
    cached, written = (as_count(details.get(n)) for n in ("cached_tokens", "cache_write_tokens"))
    prompt = max(as_count(usage.get("input_tokens")), cached + written)
    return Usage(prompt, cached, written, as_count(usage.get("output_tokens")))
