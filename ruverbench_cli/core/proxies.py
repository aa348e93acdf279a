"""The proxy variables, which an HTTP client reads as it starts."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx2
from socksio import SOCKSError

from ruverbench_cli.core.errors import UsageError

PROXY_ERRORS = (httpx2.ProxyError, SOCKSError)
HTTP_ERRORS = (httpx2.HTTPError, SOCKSError)
"""httpx2 lets through the error for a proxy that does not speak SOCKS."""


@contextmanager
def explaining_proxies() -> Iterator[None]:
    """The message leaves out their values, which may hold a password."""
    try:
        yield
    except (ValueError, httpx2.InvalidURL):
        raise UsageError(
            "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY cannot be used. "
            "A proxy is a URL that starts with http://, https://, socks5:// or socks5h://."
        ) from None
