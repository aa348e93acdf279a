"""The seam between judging and a model: a `Request` goes in, a `Reply` or a `Retry` comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol, TypeVar

from ruverbench_cli.core.records import Status

_Sent = TypeVar("_Sent", bound="Request", contravariant=True)


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    completion_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.completion_tokens + other.completion_tokens,
        )


@dataclass(frozen=True, slots=True)
class Request:
    """What the flow of calls needs to know, whatever kind of model is asked."""

    id: str
    """The same for the same content and settings."""
    _: KW_ONLY
    temperature: float | None = None
    sample: int = 0
    shared_chars: int = 0
    """How much of the last text other requests begin with too."""
    is_prefix_reused: bool = False
    """Whether such a request is sent at about this time, so that a cache write would pay."""

    @property
    def texts(self) -> list[str]:
        """What is paid for."""
        return []


@dataclass(frozen=True, slots=True)
class ChatRequest(Request):
    messages: Sequence[Mapping[str, Any]]
    schema: Mapping[str, Any] | None = None
    wants_logprobs: bool = False
    tools: Sequence[Any] = ()
    cache_key: str = ""
    can_be_divided: bool = False
    """Whether its text is read in parts if it is too long, so that a doubt costs no verdict."""

    @property
    def texts(self) -> list[str]:
        return [message["content"] or "" for message in self.messages]


@dataclass(frozen=True, slots=True)
class Token:
    text: str
    candidates: Mapping[str, float]
    """Log-probabilities of the likeliest tokens at its place, and of this one."""


@dataclass(frozen=True, slots=True)
class Overflow:
    """What a server has let on about a prompt that was too long."""

    context: int = 0
    """In tokens, if it was stated."""
    numbers: tuple[int, ...] = ()
    """All that its message has."""
    is_certain: bool = True
    is_silent: bool = False
    """Whether it was cut to fit, and not refused."""


@dataclass(frozen=True, slots=True)
class Reply:
    """A final answer to a request. With a status other than `ok`, `text` is not to be trusted."""

    text: str = ""
    status: Status = "ok"
    error: str = ""
    usage: Usage = Usage()
    served_model: str = ""
    endpoint: str = ""
    """Empty for a model on this computer, and for an imported result."""
    tool_calls: Sequence[Any] = ()
    tokens: Sequence[Token] = ()
    shortened: bool = False
    """Whether the model read less than it was sent."""
    overflow: Overflow = Overflow()
    sent: str = ""
    """The parameters that were really sent, as JSON."""
    dropped: str = ""
    """Those that the user asked for and the server refused."""
    tier: str = ""
    """The service tier that served it."""
    cost: float | None = None
    """From a backend, the provider's own bill if it gave one."""
    seconds: float = 0.0

    @property
    def lacks_usage(self) -> bool:
        """A server that reports no token counts still bills for an answer."""
        return bool(self.text or self.tool_calls) and self.usage == Usage()


@dataclass(frozen=True, slots=True)
class Retry:
    """A failure that another attempt may cure. `reply` is what to store if none does."""

    reply: Reply
    kind: str = "server"
    """`rate_limit`, `capacity`, `unreachable`, `deadline`, `adapted`, `empty` or `server`."""
    wait: float | None = None


class Backend(Protocol[_Sent]):
    async def send(self, request: _Sent) -> Reply | Retry:
        """Make one attempt. Raises `EndpointError` when no request can succeed."""

    async def close(self) -> None: ...


def estimate_tokens(text: str) -> int:
    """About four bytes of UTF-8 a token, which also suits Chinese. Good to about 25%."""
    return (len(text) if text.isascii() else len(text.encode())) // 4
