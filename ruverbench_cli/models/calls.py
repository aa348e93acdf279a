"""The seam between judging and a model: a `Request` goes in, a `Reply` or a `Retry` comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Protocol, TypeVar

import orjson

from ruverbench_cli.core.attachments.content import Picture
from ruverbench_cli.core.records import Status

_Sent = TypeVar("_Sent", bound="Request", contravariant=True)
_FRAME_TOKENS, _TOOLS_FRAME_TOKENS = 100, 700
"""The most that a server puts around the messages, and around tools' definitions."""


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
    reply_cap: int | None = None
    """The budget's, where the user has set none."""
    pictures: Sequence[Picture] = ()
    """Each is sent after its tag in the texts."""

    @property
    def texts(self) -> list[str]:
        """What is paid for."""
        return []

    @property
    def tools_text(self) -> str:
        return ""

    @property
    def most_tokens(self) -> int:
        """What its text cannot exceed, whatever the tokenizer: a token is at least a byte."""
        return 0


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

    @property
    def tools_text(self) -> str:
        return orjson.dumps(self.tools).decode() if self.tools else ""

    @property
    def most_tokens(self) -> int:
        frame = _TOOLS_FRAME_TOKENS if self.tools else _FRAME_TOKENS
        return frame + len(orjson.dumps([self.messages, self.tools, self.schema], default=dict))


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
    reply_cap: int = 0
    """The one that was sent, which some servers count with the prompt."""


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
    """Our own defaults that the server refused, and that bear on the answer."""
    tier: str = ""
    """The service tier that served it."""
    region: str = ""
    cost: float | None = None
    """From a backend, the provider's own bill if it gave one."""
    seconds: float = 0.0
    may_be_billed: bool = False
    """Whether the request got, or may have got, as far as a model."""
    is_unsent: bool = False
    """No call was made."""

    @property
    def lacks_bill(self) -> bool:
        return self.may_be_billed and self.cost is None and self.usage == Usage()


@dataclass(frozen=True, slots=True)
class Retry:
    """A failure that another attempt may cure. `reply` is what to store if none does."""

    reply: Reply
    kind: str = "server"
    """`rate_limit`, `capacity`, `unreachable`, `deadline`, `adapted`, `empty` or `server`."""
    wait: float | None = None


def reply_of(outcome: Reply | Retry) -> Reply:
    return outcome.reply if isinstance(outcome, Retry) else outcome


def with_reply(outcome: Reply | Retry, reply: Reply) -> Reply | Retry:
    return replace(outcome, reply=reply) if isinstance(outcome, Retry) else reply


class Backend(Protocol[_Sent]):
    async def send(self, request: _Sent) -> Reply | Retry:
        """Make one attempt. Raises `EndpointError` when no request can succeed."""

    async def close(self) -> None: ...


def estimate_tokens(text: str, bytes_a_token: float = 4) -> int:
    """By bytes of UTF-8, which also suits Chinese. Good to about 25%."""
    return int((len(text) if text.isascii() else len(text.encode())) / bytes_a_token)
