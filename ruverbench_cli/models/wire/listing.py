"""Asking a server for a model's context. It costs nothing, and sends none of the user's text."""

import asyncio
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from ruverbench_cli.core.errors import RuverbenchError
from ruverbench_cli.core.proxies import HTTP_ERRORS
from ruverbench_cli.core.settings import OPENAI_URL, Settings
from ruverbench_cli.models.wire.format import as_count, as_object, parse_body
from ruverbench_cli.models.wire.transport import Transport, open_transport

_SECONDS = 10
_FIELDS = (
    "max_input_tokens",  # Anthropic
    "max_model_len",  # vLLM, SGLang
    "context_length",  # OpenRouter, Together, Ollama
    "context_window",  # Groq
    "max_context_length",  # Mistral
    "n_ctx",  # llama.cpp
)


async def listed_context(settings: Settings) -> int:
    """In tokens; 0 if the server does not say. Whatever is wrong with it, a real call will tell."""
    if settings.endpoint == OPENAI_URL:
        return 0
    with suppress(RuverbenchError, TimeoutError, *HTTP_ERRORS):
        transport = open_transport(settings)
        try:
            async with asyncio.timeout(min(_SECONDS, settings.timeout)):
                return await _ask(transport, settings)
        finally:
            await transport.close()
    return 0


async def _ask(transport: Transport, settings: Settings) -> int:
    async def get(path: str) -> Any:
        response = await transport.get(path)
        return parse_body(response.content) if response.status_code == 200 else None

    name = settings.model or ""
    if settings.provider == "anthropic":
        return _context(as_object(await get(f"/models/{quote(name, safe='')}")))
    model = _entry(await get("/models"), name)
    if model.get("owned_by") == "library":
        # Ollama's context is that of the running model, which only its own API gives.
        model = _entry(await get("/../api/ps"), name)
    return _context(model)


def _entry(listing: Any, name: str) -> dict[str, Any]:
    entries = as_object(listing).get("data") or as_object(listing).get("models") or listing
    models = list(map(as_object, entries)) if isinstance(entries, list) else []
    named = (m for m in models if m.get("id", m.get("name")) in (name, f"{name}:latest"))
    # llama.cpp answers to any name with its one model.
    is_llama = len(models) == 1 and models[0].get("owned_by") == "llamacpp"
    return next(named, models[0] if is_llama else {})


def _context(model: dict[str, Any]) -> int:
    places = (model, as_object(model.get("meta")), as_object(model.get("top_provider")))
    counts = (as_count(place.get(name)) for place in places for name in _FIELDS)
    return min(filter(None, counts), default=0)
