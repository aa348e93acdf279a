"""Requests to an endpoint over plain HTTP, with the key that is meant for it."""

import os
import re
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import parse_qsl

import httpx2

from ruverbench_cli import __version__
from ruverbench_cli.core.config import require_agreement
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.proxies import explaining_proxies
from ruverbench_cli.core.settings import (
    ANTHROPIC_HEADERS,
    ANTHROPIC_TOKEN,
    ANTHROPIC_URL,
    OPENAI_URL,
    Settings,
)

if TYPE_CHECKING:
    import openai


_CONNECT_SECONDS = 5.0


class Transport(Protocol):
    async def post(self, path: str, content: bytes) -> httpx2.Response:
        """The response, whatever its status. Raises one of `HTTP_ERRORS` if there is none."""

    async def get(self, path: str) -> httpx2.Response: ...

    async def close(self) -> None: ...


def open_transport(settings: Settings) -> Transport:
    if settings.provider == "anthropic":
        return MessagesTransport(settings)
    return CompletionsTransport(settings)


def checked_key(settings: Settings) -> str:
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


def client_options(settings: Settings) -> dict[str, Any]:
    """The throttle limits connections, and a redirect could carry the key to another host."""
    return {
        "timeout": httpx2.Timeout(settings.timeout, connect=_CONNECT_SECONDS),
        "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=None),
        "follow_redirects": False,
    }


class CompletionsTransport:
    def __init__(self, settings: Settings) -> None:
        headers = httpx2.Headers(
            {
                "accept": "application/json",
                "authorization": f"Bearer {checked_key(settings) or 'none'}",
                "content-type": "application/json",
                "user-agent": f"ruverbench/{__version__}",
            }
        )
        if settings.is_openai:
            headers.update(_openai_headers(settings))
        self._root, mark, query = settings.endpoint.partition("?")
        self._query = mark + query
        with explaining_proxies():
            self._client = httpx2.AsyncClient(headers=headers, **client_options(settings))

    async def post(self, path: str, content: bytes) -> httpx2.Response:
        return _detached(await self._client.post(self._url(path), content=content))

    async def get(self, path: str) -> httpx2.Response:
        return await self._client.get(self._url(path))

    def _url(self, path: str) -> str:
        return f"{self._root.rstrip('/')}{path}{self._query}"

    async def close(self) -> None:
        await self._client.aclose()


def _detached(response: httpx2.Response) -> httpx2.Response:
    """Its spent stream refers back to it, which would keep the request until a collection."""
    response.stream = httpx2.ByteStream(b"")
    return response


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
    if key := checked_key(settings):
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
            base_url=url, params=dict(parse_qsl(query)), headers=headers, **client_options(settings)
        )


class MessagesTransport:
    def __init__(self, settings: Settings) -> None:
        self._client = anthropic_client(settings)

    async def post(self, path: str, content: bytes) -> httpx2.Response:
        return _detached(await self._client.post(path, content=content))

    async def get(self, path: str) -> httpx2.Response:
        return await self._client.get(path)

    async def close(self) -> None:
        await self._client.aclose()


def openai_client(settings: Settings) -> "openai.AsyncOpenAI":
    """For the Batch API, and for OpenAI's credentials."""
    import openai  # slow to import

    key, options = checked_key(settings), client_options(settings)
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
