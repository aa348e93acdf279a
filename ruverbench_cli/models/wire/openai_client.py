"""The `openai` package's client, for the Batch API and for OpenAI's credentials."""

import os
from urllib.parse import parse_qsl

import openai

from ruverbench_cli.core.proxies import explaining_proxies
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.models.wire.transport import checked_key, client_options


def open_client(settings: Settings) -> openai.AsyncOpenAI:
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
