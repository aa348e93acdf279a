"""A chat model behind an endpoint, in whichever wire format."""

import asyncio

import httpx2
import orjson

from ruverbench_cli.core.proxies import HTTP_ERRORS, PROXY_ERRORS
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.models.calls import ChatRequest, Reply, Retry
from ruverbench_cli.models.wire.dialect import Dialect
from ruverbench_cli.models.wire.failures import withhold_if_cut
from ruverbench_cli.models.wire.format import parse_body
from ruverbench_cli.models.wire.transport import open_transport

_NO_RESPONSE = (TimeoutError, *HTTP_ERRORS)


class ChatBackend:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._dialect = Dialect(settings)
        self._dialect.check_settings()
        self._transport = open_transport(settings)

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
