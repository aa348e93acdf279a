"""What a provider's error means, and whether an answer is whole and answers the whole prompt."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from typing import Any

from ruverbench_cli.core.errors import EndpointError
from ruverbench_cli.models.calls import ChatRequest, Overflow, Reply, Retry, estimate_tokens
from ruverbench_cli.models.wire.format import Completion, as_object, brief, parse_body


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Errors. These are searched in an error's code, type, message and details.

PASSING_LIMIT = _any_of(
    "error-code#token-limit",  # DashScope, which calls it insufficient_quota
    "in_flight_budget",  # OpenRouter
)
NO_CAPACITY = _any_of(
    "resource.unavailable",  # OpenAI's flex tier
    "capacity_exceeded",  # Groq's
)
SPENT_ACCOUNT = _any_of(
    "insufficient.(quota|balance|credits)",
    r"^billing_|\bbilling_error",
    "spend_limit_(exceeded|reached)",  # OpenAI
    "credit balance is too low",  # Anthropic
    "reached your specified (workspace )?API usage limits",  # Anthropic
    "budget_exceeded|budget has been exceeded",  # LiteLLM
    "exceeded_current_quota",  # Moonshot
    "^1113 ",  # Zhipu
)
SPENT_FOR_TODAY = _any_of(r"quotaId\W+\w*PerDay")  # Gemini
TOO_LONG = _any_of(
    "context.(length|size|window)",
    "request.too.large",  # OpenAI, for a prompt that no minute's allowance can hold
    "string_above_max_length",  # OpenAI
    "(prompt|input) is too long|exceed context limit",  # Anthropic
    "input token count.*exceeds",  # Gemini
    "maximum model length",  # vLLM
    "range of input length should be",  # DashScope
    "exceeded model token limit",  # Moonshot
    "maximum prompt length is",  # xAI
    "reduce the length of the messages",  # Groq
)
TOO_MANY_IMAGES = _any_of(
    "too many images|too much media",  # Anthropic, Azure
    r"at most \d+ image",  # vLLM
    r"\d+ images, exceeding",
    "payload size exceeds",  # Gemini
)
CANNOT_SEE = _any_of(
    "image_url is only supported by certain models",  # OpenAI
    "not a multimodal model|at most 0 image",  # vLLM
    "no endpoints found that support image",  # OpenRouter
    r"image inputs? (is|are) not (supported|enabled)",  # llama.cpp
    "(not|n't) support (image|vision|multimodal)",
    "missing data required for image input",  # Ollama
    "unknown variant `image_url`",  # DeepSeek
)
STATED_CONTEXT = _any_of(
    r"maximum (?:context|model|prompt) length (?:is |of |\()(?:only )?(\d+)",  # OpenAI, vLLM, xAI
    r"(?:n_ctx\W+|context (?:size|length|window) (?:is |of |\()(?:only )?)(\d+)",  # llama.cpp
    r"\d (?:tokens )?> (\d+)",  # Anthropic
    r"tokens allowed \(?(\d+)",  # Gemini
    r"should be \[1, ?(\d+)",  # DashScope
    r"\blimit:? (?:of )?(\d+)(?![\d ]*(?:[KM]?B|bytes|char))",  # OpenAI, Groq, Moonshot
)
FILTERED = _any_of(
    "content.(filter|policy|management policy|exists risk)",
    "moderation|flagged|guardrail",
    "invalid_prompt|bio_policy|policy_violation",  # OpenAI
    "data_inspection_failed",  # DashScope
)
BAD_KEY = _any_of("(invalid|incorrect).api.key", "api.key.(is )?(not valid|invalid|expired)")
NO_MODEL = _any_of(
    "model_not_found", "(unknown|invalid|not a valid) model", r"model\b.{0,80}not (found|exist)"
)
NEEDS_RESPONSES = _any_of(
    "(use|only supported in) /?v1/responses",  # OpenAI, for tools with reasoning, and for -codex
    "not a chat model",  # OpenAI, for -pro
    "unsupported_api_for_model",  # GitHub Copilot
)
COUNTS_THE_CAP = _any_of(r"max_\w*tokens", "request.too.large")

# A refusal of a parameter: of the parameter itself, or only of its value.

UNSUPPORTED = _any_of(
    "unsupported|not support|unknown|unrecognized|not (permitted|allowed)|extra",
    "max_completion_tokens.{0,3}instead",  # OpenAI
)
LISTS_VALUES = _any_of("values|one of|input should be|supported levels")

# Why a reply ended. These match the whole of a finish reason or stop reason.

FINISHED = _any_of(
    r"|none|stop(ped|_sequence)?|end(_turn|_of_text)?|eos(_token)?|completed?|finish(ed)?|normal",
    "tool_(calls?|use)|function_call",
)
AT_TOKEN_LIMIT = _any_of("length|max_(output_)?tokens")
UNFINISHED = _any_of(
    "model_length",  # Mistral
    "model_context_window_exceeded",  # Anthropic, Zhipu
    "pause_turn",  # Anthropic
    "max_messages|reasoning_deadline_exceeded",  # OpenAI's Responses
    "repetition",  # vLLM
)
DECLINED = _any_of(
    "(content_filter|refusal|safety).*",
    "sensitive",  # Zhipu
    "recitation|prohibited_content|blocklist|spii",  # Gemini
    "guardrail_intervened",  # Bedrock
)
BROKEN = _any_of(
    "error|abort",
    "network_error",  # Zhipu
    "insufficient_system_resource",  # DeepSeek
    "malformed_function_call",  # Gemini
    "schema_enforcement_failed",  # Anthropic
)


ROUTE = "/chat/completions"
"""Stands for a parameter's name where it is this route that is refused."""
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")
_DETAIL_CHARS = 4_000
_GATEWAY_TIMEOUTS = {504, 524}


@dataclass(frozen=True, slots=True)
class Rejection:
    """A request that the server would not take, perhaps because of one parameter."""

    reply: Reply
    param: str = ""
    code: str = ""


@dataclass(frozen=True, slots=True)
class _Error:
    cause: str
    code: str
    param: str
    details: str


def read_failure(status: int, body: Any, headers: Mapping[str, str]) -> Reply | Retry | Rejection:
    """Raises `EndpointError` when no request can succeed."""
    error = _parse(body)
    if status == 200 and (inner_status := re.match(r"[45]\d\d ", error.code)):
        status = int(inner_status[0])
    message = f"HTTP {status}: {error.cause}"
    failed, wait = Reply(status="error", error=message), _wait(headers, error)
    if CANNOT_SEE.search(error.cause):
        raise blindness(message)
    if TOO_MANY_IMAGES.search(error.cause):
        # It says nothing of how much text the model takes.
        return Reply(status="too_long", error=message, overflow=Overflow(is_certain=False))
    if status >= 500:
        failed = replace(failed, may_be_billed=status in _GATEWAY_TIMEOUTS)
        return Retry(failed, "rate_limit" if "rate_limit" in error.code else "server", wait)

    said = f"{error.code} {error.cause} {error.details}"
    if PASSING_LIMIT.search(said) or (status == 402 and wait is not None):
        return Retry(failed, "rate_limit", wait)
    if status == 402 or SPENT_ACCOUNT.search(said):
        raise EndpointError(f"The account is out of quota or credit ({message}). Top it up.")
    if SPENT_FOR_TODAY.search(said):
        raise EndpointError(f"The account is out of quota for today ({message}).")
    if status == 413 or TOO_LONG.search(said):
        return Reply(status="too_long", error=message, overflow=_overflow(said))
    if status in {200, 400, 403, 451} and FILTERED.search(said):
        return Reply(status="refused", error=message)
    if status == 403 and "logprobs" in said:  # OpenAI's reasoning models
        return Rejection(failed, error.param, error.code)
    if status in {401, 403} or BAD_KEY.search(said):
        raise EndpointError(f"The endpoint refused the API key ({message}). Check the key.")
    if NEEDS_RESPONSES.search(said):
        return Rejection(failed, ROUTE, error.code)
    if status in {404, 405} or 300 <= status < 400 or NO_MODEL.search(said):
        raise EndpointError(
            f"The endpoint does not know this model or path ({message}). "
            "Check --model, --provider, and --base-url (it usually ends in /v1)."
        )
    if status > 400 and NO_CAPACITY.search(said):
        return Retry(failed, "capacity", wait)
    if status in {200, 408, 409, 429}:
        is_rate_limit = status == 429 or "rate_limit" in error.code
        return Retry(failed, "rate_limit" if is_rate_limit else "server", wait)
    return Rejection(failed, error.param, error.code)


def blindness(cause: str) -> EndpointError:
    return EndpointError(
        f"The model cannot see images ({cause}). Use one that can, or give --no-images to send "
        "the text alone."
    )


def without_separators(message: str) -> str:
    """Those in its numbers: 8,192 becomes 8192."""
    return re.sub(r"(?<=\d),(?=\d{3}\b)", "", message)


def _overflow(said: str) -> Overflow:
    said = without_separators(said)
    stated = (int(n) for found in STATED_CONTEXT.finditer(said) for n in found.groups() if n)
    context = next((tokens for tokens in stated if tokens >= _REAL_LIMIT_TOKENS), 0)
    return Overflow(context, tuple(map(int, re.findall(r"\b\d{3,9}\b", said))))


def _parse(body: Any, is_relayed: bool = False) -> _Error:
    # Gemini wraps its error bodies in a list.
    body = body[0] if isinstance(body, list) and body else body
    error = as_object(body).get("error") or body
    fields = as_object(error)
    cause = brief(fields.get("message") or fields.get("detail") or error)
    code = f"{fields.get('code') or ''} {fields.get('type') or ''}"
    param = str(fields.get("param") or "")
    # Only these parts of OpenRouter's metadata: the rest quotes the prompt, which can say anything.
    metadata = as_object(fields.get("metadata"))
    counts = (f"{name} {fields[name]}" for name in ("n_ctx", "n_prompt_tokens") if name in fields)
    parts = (fields.get("details"), metadata.get("reason"), *metadata, *counts)
    details = " ".join(str(part)[:_DETAIL_CHARS] for part in parts if part)
    if is_relayed or not (raw := metadata.get("raw")):
        return _Error(cause, code, param, details)
    inner = _parse(parse_body(raw.encode()) if isinstance(raw, str) else raw, is_relayed=True)
    return _Error(
        f"{cause}: {inner.cause}",
        f"{code} {inner.code}",
        inner.param or param,
        f"{details} {inner.details}",
    )


def _wait(headers: Mapping[str, str], error: _Error) -> float | None:
    for name, scale in (("retry-after-ms", 1e-3), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * scale
    if delay := _RETRY_DELAY.search(error.details):
        return float(delay[1])
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None


_REAL_LIMIT_TOKENS = 256
_RUN_OF_ONE_CHARACTER = re.compile(r"(.)\1{2,}", re.DOTALL)
_CONTEXT_STEP = 1024
_KEPT_TOKENS = 5


def read_ending(answer: Completion, max_tokens: int | None) -> Reply | Retry:
    reply, ending = answer.reply, answer.ending
    ended_with = f"the reply ended with {brief(ending)!r}"
    if answer.refusal or DECLINED.fullmatch(ending):
        cause = answer.refusal or "the provider's filter stopped the reply"
        return replace(reply, status="refused", error=brief(cause))
    if AT_TOKEN_LIMIT.fullmatch(ending):
        reply = replace(reply, status="cut_off", error="the reply reached the token limit")
        # A real limit would cut it again at full price; a short one is the server's accident.
        written = reply.usage.completion_tokens or estimate_tokens(reply.text + answer.reasoning)
        reached = written >= min(max_tokens or _REAL_LIMIT_TOKENS, _REAL_LIMIT_TOKENS)
        return reply if reached else Retry(reply, "empty")
    if UNFINISHED.fullmatch(ending):
        return replace(reply, status="cut_off", error=ended_with)
    if BROKEN.fullmatch(ending):
        return Retry(replace(reply, status="error", error=ended_with))
    if not FINISHED.fullmatch(ending):
        return replace(reply, status="error", error=f"{ended_with}, which may mean unfinished")
    if answer.is_empty:
        reply = replace(reply, status="unreadable", error="the reply is empty")
        spent = reply.usage.completion_tokens >= _REAL_LIMIT_TOKENS
        return reply if spent else Retry(reply, "empty")
    return reply


def withhold_if_cut(reply: Reply, request: ChatRequest) -> Reply:
    """Some servers, Ollama among them, cut a long prompt to fit and answer as if they had not."""
    counted, text = reply.usage.prompt_tokens, "".join(request.texts)
    if reply.status != "ok" or not counted or len(text) < 8000:
        return reply
    # A count that is the size of a context window needs less other evidence.
    steps = (_CONTEXT_STEP, 500) if request.can_be_divided else (_CONTEXT_STEP,)
    sizes = ((counted + 1) // step * step for step in steps)
    window = next((size for size in sizes if size and counted < size + _KEPT_TOKENS), 0)
    # No common tokenizer averages over 7 characters a token, once long runs count as one.
    is_certain = _is_more_than(text, counted, *((5, 2) if window else (7, 4.5)))
    # A whole prompt has the very count of a window a few times in a thousand.
    is_window = counted in {window, window - 1} or window.bit_count() == 1
    # A size in thousands is the rarer kind, so it needs more text than a log has for that count.
    least = (3.6, 1.2) if window % _CONTEXT_STEP else (2.5, 0.8)
    is_likely = request.can_be_divided and is_window and _is_more_than(text, counted, *least)
    if not (is_certain or is_likely):
        return reply
    error = f"it counted {counted:,} tokens in {len(text):,} characters"
    if is_certain:
        error = f"the server seems to have cut the prompt: {error}, which is too few"
    else:
        error = f"the server may have cut the prompt: {error}, which is a usual context size"
    # A count that no context could have says nothing of this one.
    overflow = Overflow(counted if counted >= 1000 else 0, is_certain=is_certain, is_silent=True)
    return replace(reply, status="too_long", error=error, overflow=overflow)


def _is_more_than(text: str, tokens: int, per_ascii: float, per_other: float) -> bool:
    """Whether it has more tokens than that, at these numbers of characters for each."""
    if tokens >= len(text) / per_other:
        return False
    text = _RUN_OF_ONE_CHARACTER.sub(r"\1", text)
    ascii_chars = len(text.encode("ascii", errors="ignore"))
    return tokens < ascii_chars / per_ascii + (len(text) - ascii_chars) / per_other
