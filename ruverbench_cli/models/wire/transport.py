"""A model behind an endpoint: requests over plain HTTP, with the key that is meant for it."""

import asyncio
import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote

import httpx2
import orjson

from ruverbench_cli import __version__
from ruverbench_cli.core.config import require_agreement
from ruverbench_cli.core.errors import RuverbenchError, UsageError
from ruverbench_cli.core.proxies import HTTP_ERRORS, PROXY_ERRORS, explaining_proxies
from ruverbench_cli.core.settings import (
    ANTHROPIC_HEADERS,
    ANTHROPIC_TOKEN,
    ANTHROPIC_URL,
    OPENAI_URL,
    Settings,
)
from ruverbench_cli.models.calls import ChatRequest, Reply, Retry
from ruverbench_cli.models.wire.dialect import Dialect
from ruverbench_cli.models.wire.failures import withhold_if_cut
from ruverbench_cli.models.wire.format import as_count, as_object, as_objects, parse_body

if TYPE_CHECKING:
    import openai


_CONNECT_SECONDS = 5.0

_NO_RESPONSE = (TimeoutError, *HTTP_ERRORS)

_LISTING_SECONDS = 10
_CONTEXT_FIELDS = (
    "max_input_tokens",  # Anthropic
    "max_model_len",  # vLLM, SGLang
    "context_length",  # OpenRouter, Together, Ollama
    "context_window",  # Groq
    "max_context_length",  # Mistral
    "n_ctx",  # llama.cpp
)


class Transport:
    def __init__(self, settings: Settings) -> None:
        if settings.provider == "anthropic":
            self._client, self._root, self._query = anthropic_client(settings), "", ""
        else:
            root, mark, query = settings.endpoint.partition("?")
            self._client = _compatible_client(settings)
            self._root, self._query = root.rstrip("/"), mark + query

    async def post(self, path: str, content: bytes) -> httpx2.Response:
        """The response, whatever its status. Raises one of `HTTP_ERRORS` if there is none."""
        response = await self._client.post(self._root + path + self._query, content=content)
        # Its spent stream refers back to it, which would keep the request until a collection.
        response.stream = httpx2.ByteStream(b"")
        return response

    async def get(self, path: str) -> Any:
        """The parsed body; None unless the request succeeded."""
        response = await self._client.get(self._root + path + self._query)
        return parse_body(response.content) if response.status_code == 200 else None

    async def close(self) -> None:
        await self._client.aclose()


def _checked_key(settings: Settings) -> str:
    """Empty for a server that needs none. Every client starts here, so none sends unagreed."""
    require_agreement(settings)
    key = settings.api_key.get_secret_value() if settings.api_key else ""
    variable = settings.origins.get("api_key")
    if not key and variable:
        raise UsageError(f"{variable} is not set; it should hold the endpoint's API key")
    if not key and settings.endpoint == OPENAI_URL:
        raise UsageError(
            f"No endpoint or key for {settings.model!r}. Give --base-url for your own server, "
            "set OPENAI_API_KEY to use OpenAI, or give --provider anthropic."
        )
    if not key and settings.endpoint == ANTHROPIC_URL:
        raise UsageError(f"No key for {settings.model!r}. Set ANTHROPIC_API_KEY.")
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} holds a character that cannot be in an API key")
    return key


def _client_options(settings: Settings) -> dict[str, Any]:
    """The throttle limits connections, and a redirect could carry the key to another host."""
    return {
        "timeout": httpx2.Timeout(settings.timeout, connect=_CONNECT_SECONDS),
        "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=None),
        "follow_redirects": False,
    }


def _compatible_client(settings: Settings) -> httpx2.AsyncClient:
    """For OpenAI, and the servers that speak as it does."""
    headers = httpx2.Headers(
        {
            "accept": "application/json",
            "authorization": f"Bearer {_checked_key(settings) or 'none'}",
            "content-type": "application/json",
            "user-agent": f"ruverbench/{__version__}",
        }
    )
    if settings.is_openai:
        headers.update(_openai_headers(settings))
    with explaining_proxies():
        return httpx2.AsyncClient(headers=headers, **_client_options(settings))


def _openai_headers(settings: Settings) -> dict[str, str]:
    """The organisation, project and custom headers, which the package reads from `OPENAI_*`."""
    headers = openai_client(settings).default_headers.items()
    return {
        name: value
        for name, value in headers
        if isinstance(value, str) and not name.startswith("X-Stainless")
    }


# The later version has no temperature, even for the models that take one.
_API_VERSION = "2023-06-01"
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+:[\t -~]*", re.ASCII)


def anthropic_client(settings: Settings) -> httpx2.AsyncClient:
    headers = {"anthropic-version": _API_VERSION, "content-type": "application/json"}
    if key := _checked_key(settings):
        is_token = settings.origins.get("api_key") == ANTHROPIC_TOKEN
        if not is_token:
            headers["x-api-key"] = key
        # Many gateways and servers look for a key here alone.
        if is_token or settings.endpoint != ANTHROPIC_URL:
            headers["authorization"] = f"Bearer {key}"
    for name, value in settings.anthropic_headers.items():
        # The HTTP client's own error would show the value.
        if not _HEADER.fullmatch(f"{name}:{value}"):
            raise UsageError(f"{ANTHROPIC_HEADERS} must hold one `Name: value` a line, in ASCII")
        headers[name.lower()] = value
    url, _, query = settings.endpoint.partition("?")
    with explaining_proxies():
        return httpx2.AsyncClient(
            base_url=url,
            params=dict(parse_qsl(query)),
            headers=headers,
            **_client_options(settings),
        )


def openai_client(settings: Settings) -> "openai.AsyncOpenAI":
    """For the Batch API, and for OpenAI's credentials."""
    import openai  # slow to import

    key, options = _checked_key(settings), _client_options(settings)
    with explaining_proxies():
        http_client = openai.DefaultAsyncHttpxClient(**options)
    # The package reads OPENAI_* credentials as it starts, and would send them to any host.
    private = [name for name in os.environ if name.startswith("OPENAI_")]
    hidden = {} if settings.is_openai else {name: os.environ.pop(name) for name in private}
    url, _, query = settings.endpoint.partition("?")
    try:
        return openai.AsyncOpenAI(
            api_key=key or "none",
            base_url=url,
            default_query=dict(parse_qsl(query)),
            max_retries=0,
            timeout=options["timeout"],
            http_client=http_client,
        )
    finally:
        os.environ.update(hidden)


class ChatBackend:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._dialect = Dialect(settings)
        self._dialect.check_settings()
        self._transport = Transport(settings)

    async def send(self, request: ChatRequest) -> Reply | Retry:
        body, sent = self._dialect.prepare(request)
        # A copy, since orjson's own result keeps some 16 times the room of a long string.
        content = bytes(memoryview(orjson.dumps(body)))
        try:
            # A client's timeout is per read, so a server that drips bytes would never meet it.
            async with asyncio.timeout(self._settings.timeout):
                response = await self._transport.post(sent.path, content)
        except _NO_RESPONSE as error:
            return self._no_response(error)
        answer = parse_body(response.content)
        outcome = self._dialect.read(sent, response.status_code, answer, response.headers)
        return outcome if isinstance(outcome, Retry) else withhold_if_cut(outcome, request)

    async def close(self) -> None:
        await self._transport.close()

    def _no_response(self, error: Exception) -> Retry:
        detail = str(error) or type(error).__name__
        if isinstance(error, PROXY_ERRORS):
            kind, message = "unreachable", f"cannot connect through the proxy: {detail}"
        elif isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            kind = "unreachable"
            message = f"cannot connect to {self._settings.shown_endpoint}: {detail}"
        elif isinstance(error, TimeoutError | httpx2.TimeoutException):
            kind, message = "deadline", f"no answer within {self._settings.timeout:g} s (--timeout)"
        else:
            kind, message = "server", f"the connection was lost: {detail}"
        return Retry(
            Reply(status="error", error=message, may_be_billed=kind != "unreachable"), kind
        )


async def listed_context(settings: Settings) -> int:
    """In tokens; 0 if the server does not say. Whatever is wrong with it, a real call will tell.

    Asking costs nothing, and sends none of the user's text.
    """
    if settings.endpoint == OPENAI_URL:
        return 0
    with suppress(RuverbenchError, TimeoutError, *HTTP_ERRORS):
        transport = Transport(settings)
        try:
            async with asyncio.timeout(min(_LISTING_SECONDS, settings.timeout)):
                return await _ask_context(transport, settings)
        finally:
            await transport.close()
    return 0


async def _ask_context(transport: Transport, settings: Settings) -> int:
    name = settings.model or ""
    if settings.provider == "anthropic":
        return _context(as_object(await transport.get(f"/models/{quote(name, safe='')}")))
    model = _entry(await transport.get("/models"), name)
    if model.get("owned_by") == "library":
        # Ollama's context is that of the running model, which only its own API gives.
        model = _entry(await transport.get("/../api/ps"), name)
    return _context(model)


def _entry(listing: Any, name: str) -> dict[str, Any]:
    entries = as_object(listing).get("data") or as_object(listing).get("models") or listing
    models = as_objects(entries)
    named = (m for m in models if m.get("id", m.get("name")) in (name, f"{name}:latest"))
    # llama.cpp answers to any name with its one model.
    is_llama = len(models) == 1 and models[0].get("owned_by") == "llamacpp"
    return next(named, models[0] if is_llama else {})


def _context(model: dict[str, Any]) -> int:
    places = (model, as_object(model.get("meta")), as_object(model.get("top_provider")))
    counts = (as_count(place.get(name)) for place in places for name in _CONTEXT_FIELDS)
    return min(filter(None, counts), default=0)
