"""A scripted endpoint on loopback, cheap enough not to disturb a measurement.

It prints its port, and gives its counts at `GET /counts`. Its answers are no judge's.
"""

import asyncio
import socket
import sys
import time
import zlib
from dataclasses import dataclass

import orjson
from aiohttp import web

from tests.support.limiters import LIMITERS

CHARS_PER_TOKEN = 4
BLOCK_CHARS = 128 * CHARS_PER_TOKEN
LEAST_CACHED_CHARS = 1024 * CHARS_PER_TOKEN
REASON = "A scripted reason, about as long as the ones that a model gives for a verdict. " * 3


@dataclass(frozen=True)
class Script:
    latency: float = 0.0
    limiter: str = ""
    per_second: int = 20
    retry_after: bool = False
    quota: int | None = None
    drips: bool = False


@dataclass
class Counts:
    calls: int = 0
    images: int = 0
    refused: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    first_call: float = 0.0
    last_answer: float = 0.0


class Endpoint:
    def __init__(self, script: Script) -> None:
        self._script, self._counts = script, Counts()
        self._limiter = LIMITERS[script.limiter](script.per_second) if script.limiter else None
        self._cache: set[int] = set()

    async def counts(self, request: web.Request) -> web.Response:
        return _json(self._counts)

    async def complete(self, request: web.Request) -> web.StreamResponse:
        script, counts = self._script, self._counts
        body = orjson.loads(await request.read())
        counts.calls += 1
        counts.first_call = counts.first_call or time.monotonic()
        if script.quota is not None and counts.calls > script.quota:
            return self._refuse("insufficient_quota")
        if self._limiter and self._limiter(time.monotonic()):
            return self._refuse("rate_limit_exceeded")
        if script.drips:
            return await _drip(request)
        parts = [part for message in body["messages"] for part in _parts(message["content"])]
        prompt = "".join(part.get("text", "") for part in parts)
        counts.images += sum("image_url" in part for part in parts)
        prefixes = _prefixes(prompt)
        cached = BLOCK_CHARS * len(self._cache.intersection(prefixes))
        cached_tokens = cached // CHARS_PER_TOKEN if cached >= LEAST_CACHED_CHARS else 0
        await asyncio.sleep(script.latency)
        # As with a provider, a prefix is of no use to calls that began before this one ended.
        self._cache.update(prefixes)
        tokens = len(prompt) // CHARS_PER_TOKEN
        counts.prompt_tokens += tokens
        counts.cached_tokens += cached_tokens
        counts.last_answer = time.monotonic()
        return _json(_completion(zlib.crc32(prompt[-600:].encode()) % 4 > 0, tokens, cached_tokens))

    def _refuse(self, code: str) -> web.Response:
        self._counts.refused += 1
        response = _json({"error": {"message": code, "code": code}}, 429)
        if self._script.retry_after:
            response.headers["Retry-After"] = "1"
        return response


def _parts(content: str | list[dict[str, str]]) -> list[dict[str, str]]:
    return [{"text": content}] if isinstance(content, str) else content


def _prefixes(prompt: str) -> list[int]:
    """A hash of the prompt up to the end of each whole block."""
    hashes = [0]
    for end in range(BLOCK_CHARS, len(prompt) + 1, BLOCK_CHARS):
        hashes.append(hash((hashes[-1], prompt[end - BLOCK_CHARS : end])))
    return hashes[1:]


def _completion(met: bool, tokens: int, cached: int) -> dict[str, object]:
    content = orjson.dumps({"reason": REASON, "met": met}).decode()
    message = {"role": "assistant", "content": content}
    return {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": tokens,
            "completion_tokens": 60,
            "total_tokens": tokens + 60,
            "prompt_tokens_details": {"cached_tokens": cached},
        },
    }


def _json(body: object, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, content_type="application/json")


async def _drip(request: web.Request) -> web.StreamResponse:
    response = web.StreamResponse()
    await response.prepare(request)
    for _ in range(600):
        await response.write(b" ")
        await asyncio.sleep(0.1)
    return response


if __name__ == "__main__":
    endpoint = Endpoint(Script(**orjson.loads(sys.argv[1])))
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", endpoint.complete)
    app.router.add_get("/counts", endpoint.counts)
    listener = socket.create_server(("127.0.0.1", 0), backlog=512)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None, handler_cancellation=True)
