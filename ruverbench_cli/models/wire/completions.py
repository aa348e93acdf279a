"""The bodies of a chat-completions request and response."""

from collections.abc import Collection, Mapping
from itertools import zip_longest
from typing import Any

from ruverbench_cli.core.attachments.content import Picture
from ruverbench_cli.core.settings import OPENAI_URL, Settings
from ruverbench_cli.models.calls import ChatRequest, Reply, Token, Usage
from ruverbench_cli.models.wire.format import Completion, as_count, as_object, as_objects, in_parts


def read_tokens(logprobs: Any) -> list[Token]:
    logprobs = as_object(logprobs)
    if entries := as_objects(logprobs.get("content")):
        rows = [(e.get("token"), e.get("logprob"), e.get("top_logprobs")) for e in entries]
    else:  # Together's, as in the older Completions API
        names = ("tokens", "token_logprobs", "top_logprobs")
        rows = list(zip_longest(*(as_list(logprobs.get(name)) for name in names)))
    return [_token(str(text or ""), value, top) for text, value, top in rows]


def _token(text: str, value: Any, top: Any) -> Token:
    listed = {str(e.get("token")): e.get("logprob") for e in as_objects(top)}
    candidates = {text: value} | as_object(top) | listed
    return Token(text, {name: v for name, v in candidates.items() if isinstance(v, int | float)})


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def first_choice(body: Any) -> dict[str, Any]:
    return next(iter(as_objects(as_object(body).get("choices"))), {})


_MIN_CACHED_CHARS = 4096
TOP_LOGPROBS = 5
"""The most that every server allows."""
BREAKPOINT = "prompt_cache_breakpoint"
_OPTIONS = "prompt_cache_options"
CACHE_HINTS = (_OPTIONS, BREAKPOINT, "prompt_cache_key")


def breakpoint_in(body: dict[str, Any]) -> dict[str, Any] | None:
    """Takes the flag out of the body."""
    return {BREAKPOINT: {"mode": "explicit"}} if body.pop(BREAKPOINT, None) else None


def _image(picture: Picture) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": picture.data_url, "detail": "high"}}


class CompletionsFormat:
    path = "/chat/completions"
    schema_parameter = "response_format"
    extras: tuple[str, ...] = (*CACHE_HINTS, "response_format")
    never_sent: frozenset[str] = frozenset()
    also_called: Mapping[str, str] = {
        "response_format": "json.schema|structured output|guided|grammar",
        BREAKPOINT: "cache_control",
        "logprobs": "top_logprobs",
    }

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._bills_writes = settings.cache_hints == "breakpoint" or settings.endpoint == OPENAI_URL
        # Claude caches nothing without a marker, so no response would show that it can.
        self._is_claude = "claude" in (settings.model or "").lower()

    def parameters(self, request: ChatRequest, left_out: Collection[str]) -> dict[str, Any]:
        """The breakpoint is a flag here."""
        settings = self._settings
        # Ollama ignores the newer name, and a server that refuses the older one says so.
        has_newer = "max_tokens" in left_out or settings.endpoint == OPENAI_URL
        cap = "max_completion_tokens" if has_newer else "max_tokens"
        parameters: dict[str, Any] = {
            "temperature": request.temperature,
            cap: settings.max_tokens or request.reply_cap,
            "reasoning_effort": settings.reasoning_effort,
            # One seed for every vote would make them all the same.
            "seed": None if settings.seed is None else settings.seed + request.sample,
            "service_tier": settings.service_tier,
            "logprobs": request.wants_logprobs or None,
        }
        if request.schema and settings.structured:
            schema = {"name": "verdict", "strict": True, "schema": request.schema}
            parameters["response_format"] = {"type": "json_schema", "json_schema": schema}
        is_long = request.shared_chars >= _MIN_CACHED_CHARS
        if settings.cache_hints != "off" and (
            is_long or (request.shared_chars and request.pictures)
        ):
            parameters["prompt_cache_key"] = request.cache_key
            if request.is_prefix_reused and (self._bills_writes or self._is_claude):
                parameters[BREAKPOINT] = True
            if self._bills_writes and not self._is_claude and BREAKPOINT not in left_out:
                # Otherwise the whole prompt is written to the cache, at a surcharge.
                parameters[_OPTIONS] = {"mode": "explicit"}
        return parameters

    def form_of(self, name: str, parameters: Mapping[str, Any]) -> str | None:
        return name if name == "max_tokens" else None

    def body(self, request: ChatRequest, parameters: Mapping[str, Any]) -> dict[str, Any]:
        body = {"model": self._settings.model, "messages": request.messages, **parameters}
        if request.wants_logprobs and body.get("logprobs") is True:
            body.setdefault("top_logprobs", TOP_LOGPROBS)
        body["messages"] = in_parts(request, "text", _image, breakpoint_in(body))
        return body | ({"tools": request.tools} if request.tools else {})

    def read(self, body: Any) -> Completion | None:
        if not (choice := first_choice(body)):
            return None
        message, usage = as_object(choice.get("message")), as_object(body.get("usage"))
        content, tool_calls = message.get("content") or "", message.get("tool_calls")
        if isinstance(content, list):
            parts = filter(_is_answer, map(as_object, content))
            content = "".join(str(part.get("text") or "") for part in parts)
        reply = Reply(
            str(content),
            usage=_usage(usage),
            served_model=str(body.get("model") or ""),
            tool_calls=as_list(tool_calls),
            tokens=read_tokens(choice.get("logprobs")),
            tier=str(body.get("service_tier") or ""),
            cost=reported_cost(usage),
        )
        self._bills_writes |= reply.usage.cache_write_tokens > 0
        self._is_claude |= "cache_creation_input_tokens" in usage
        self._is_claude |= "claude" in reply.served_model.lower()
        return Completion(
            reply,
            str(choice.get("finish_reason") or ""),
            refusal=str(message.get("refusal") or ""),
            reasoning=str(message.get("reasoning") or message.get("reasoning_content") or ""),
        )

    def batch_request(self, name: str, body: Mapping[str, Any]) -> dict[str, Any]:
        return {"custom_id": name, "method": "POST", "url": f"/v1{self.path}", "body": body}

    def batch_result(self, line: Mapping[str, Any]) -> tuple[int, Any] | None:
        """An HTTP failure is in `response.body`; an expiry, or vLLM's failure, is in `error`."""
        if not line.keys() & {"response", "error"}:
            return None
        response = as_object(line.get("response"))
        status = as_count(response.get("status_code")) or 200
        if error := line.get("error"):
            return status, error if "error" in as_object(error) else {"error": error}
        return status, response.get("body", response)


def _is_answer(part: dict[str, Any]) -> bool:
    return part.get("type", "text") in ("text", "output_text") and not part.get("thought")


def _usage(usage: dict[str, Any]) -> Usage:
    details = as_object(usage.get("prompt_tokens_details"))
    prompt = as_count(usage.get("prompt_tokens"))
    cached = as_count(
        details.get("cached_tokens")
        or usage.get("prompt_cache_hit_tokens")  # DeepSeek
        or usage.get("num_cached_tokens")  # Mistral
        or usage.get("cached_tokens")  # Moonshot, Together
        or usage.get("cache_read_input_tokens")  # LiteLLM
    )
    written = as_count(
        details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
    )
    # A server that counts the cache apart from the prompt reports more of it than prompt.
    if cached + written > prompt:
        prompt += cached + written
    # Gemini and xAI bill for reasoning, but count it only in the total.
    rest_of_total = as_count(usage.get("total_tokens")) - prompt if prompt else 0
    completion = max(as_count(usage.get("completion_tokens")), rest_of_total)
    return Usage(prompt, cached, written, completion)


def reported_cost(usage: dict[str, Any]) -> float | None:
    """OpenRouter's bill. With the user's own key it is only the fee on top of the provider's."""
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
    amounts = [part for part in parts if isinstance(part, int | float) and part >= 0]
    return float(sum(amounts)) if len(amounts) == len(parts) else None
