"""What a provider's wire format and its Batch API supply. Everything else is shared."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import orjson

from ruverbench_cli.core.attachments.content import PICTURE_TAG, Picture
from ruverbench_cli.core.errors import EndpointError
from ruverbench_cli.core.files.json_records import loads
from ruverbench_cli.models.calls import ChatRequest, Reply

_MESSAGE_CHARS = 500


def parse_body(content: bytes) -> Any:
    """Parsed JSON, or the text when it is not JSON."""
    text = content.decode(errors="replace")
    try:
        return loads(text)
    except orjson.JSONDecodeError:
        return text


def redacted(body: Any, secrets: Collection[str]) -> Any:
    if isinstance(body, list):
        return [redacted(item, secrets) for item in body]
    if isinstance(body, dict):
        return {name: redacted(item, secrets) for name, item in body.items()}
    for secret in secrets if isinstance(body, str) else ():
        body = body.replace(secret, "[key]")
    return body


def as_object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[dict[str, Any]]:
    return list(map(as_object, value)) if isinstance(value, list) else []


def as_count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 <= value < 10**9 else 0


def brief(value: object) -> str:
    return " ".join(str(value)[: 4 * _MESSAGE_CHARS].split())[:_MESSAGE_CHARS]


def nested(body: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """With each of these `parent.key` parameters moved into its parent."""
    for name in names:
        if name in body:
            parent, key = name.split(".")
            body[parent] = {key: body.pop(name)} | as_object(body.get(parent))
    return body


def in_parts(
    request: ChatRequest,
    text_type: str,
    image: Callable[[Picture], dict[str, Any]],
    marker: Mapping[str, Any] | None,
) -> list[Mapping[str, Any]]:
    """The messages with each picture after its tag, and the `marker` where the shared text ends."""
    pictures = {picture.id: picture for picture in request.pictures}

    def parts(text: str) -> list[dict[str, Any]]:
        found, start = [], 0
        for tag in PICTURE_TAG.finditer(text) if pictures else ():
            if picture := pictures.get(tag["id"]):
                found += [{"type": text_type, "text": text[start : tag.end()]}, image(picture)]
                start = tag.end()
        return found + [{"type": text_type, "text": text[start:]}] * (start < len(text))

    def with_pictures(message: Mapping[str, Any]) -> Mapping[str, Any]:
        own = parts(message["content"]) if pictures and message["role"] == "user" else []
        return {**message, "content": own} if len(own) > 1 else message

    if not marker:
        return list(map(with_pictures, request.messages))
    *earlier, last = request.messages
    *first, end = parts(last["content"][: request.shared_chars])
    content = [*first, {**end, **marker}, *parts(last["content"][request.shared_chars :])]
    return [*map(with_pictures, earlier), {**last, "content": content}]


def with_call_ids(messages: Sequence[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """Every call gets an id. A result without one answers the oldest call that had none."""
    made_up: deque[str] = deque()
    for turn, message in enumerate(messages):
        if message["role"] == "tool" and not message.get("tool_call_id"):
            yield {**message, "tool_call_id": made_up.popleft() if made_up else ""}
        elif calls := message.get("tool_calls"):
            ids = [call["id"] or f"call_{turn}_{at}" for at, call in enumerate(calls)]
            made_up.extend(name for name, call in zip(ids, calls, strict=True) if not call["id"])
            named = [call | {"id": name} for name, call in zip(ids, calls, strict=True)]
            yield {**message, "tool_calls": named}
        else:
            yield message


@dataclass(frozen=True, slots=True)
class Completion:
    """A response with status 200, before anyone has asked if it is whole."""

    reply: Reply
    ending: str
    """The provider's word for why it stopped."""
    refusal: str = ""
    reasoning: str = ""

    @property
    def is_empty(self) -> bool:
        return not self.reply.text.strip() and not self.reply.tool_calls


class WireFormat(Protocol):
    path: str
    schema_parameter: str
    extras: tuple[str, ...]
    """What is sent without being asked for, starting with what would be missed least."""
    never_sent: frozenset[str]
    """Settings that the format has no place for."""
    also_called: Mapping[str, str]
    """Patterns for the other words by which an error names a parameter."""

    def parameters(self, request: ChatRequest, left_out: Collection[str]) -> dict[str, Any]:
        """All but the model, the messages and the tools. None stands for one that is not set."""

    def form_of(self, name: str, parameters: Mapping[str, Any]) -> str | None:
        """If there is another way to say that one, what to have in `left_out` to get it."""

    def body(self, request: ChatRequest, parameters: Mapping[str, Any]) -> dict[str, Any]: ...

    def read(self, body: Any) -> Completion | None:
        """None if the body holds no answer."""

    def batch_request(self, name: str, body: Mapping[str, Any]) -> dict[str, Any]: ...

    def batch_result(self, line: Mapping[str, Any]) -> tuple[int, Any] | None:
        """The status and body that a live call would have got. None if it is not a result."""


JOBS_SEARCHED = 1000


@dataclass(frozen=True, slots=True)
class JobState:
    id: str
    status: str
    """In the provider's words."""
    answered: int
    has_ended: bool
    results: tuple[str, ...] = ()
    """What there is to download. Even a job that has completed may have nothing."""
    is_certain: bool = True
    """False for one of the `candidates` that only looks like the job that is sought."""
    was_cancelled: bool = False
    is_queue_full: bool = False
    error: str = ""
    """Why the job as a whole failed."""


class BatchClient(Protocol):
    async def stage(self, lines: Sequence[bytes]) -> str:
        """Prepare a job at no cost. With the result, `candidates` finds it after a crash."""

    async def create(self, staged: str, lines: Sequence[bytes]) -> str | None:
        """The job's id; None if the account's queue has no room for it."""

    async def candidates(self, staged: str, requests: int) -> list[JobState]:
        """The jobs that may be this one, if the request to create it got through."""

    async def state(self, job_id: str) -> JobState: ...

    async def download(self, results: str) -> bytes: ...

    async def close(self) -> None: ...


def batch_error(action: str, cause: str) -> EndpointError:
    return EndpointError(
        f"Could not {action} ({cause[:300]}). Does this endpoint have a Batch API? "
        "Jobs already submitted are remembered; the same command collects them."
    )
