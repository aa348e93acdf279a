"""The content blocks that several formats share, and the turns that they make, in their order."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from ruverbench_cli.core.files.text import excerpt
from ruverbench_cli.core.work import Message, ToolCall
from ruverbench_cli.inputs.logs.base import JsonObject, LogError, Notes, as_list, as_text, type_of

ENCRYPTED = "encrypted data"
UNKNOWN = "unknown"
"""The role of a record that a reader does not know, until `finishing` deals with it."""
MEDIA_MARK = re.compile(r"\[(\w+) not shown: [0-9a-f]{16}\]")
_MEDIA = {"image", "image_url", "input_image", "input_audio", "file", "input_file", "document"}
_MEDIA |= {"audio", "video"}
_CONTENT_KEYS = ["source", "image_url", "image", "file", "url", "uri", "fileuri", "data", "base64"]
_CONTENT_KEYS += ["content", "file_data", "file_url", "document", "path"]
_TEXT = {"text", "input_text", "output_text", "summary_text", "reasoning_text"}
_THOUGHTS = {"thinking", "redacted_thinking", "reasoning"}
_BLOBS = {"encrypted_content", "encrypted_index", "encrypted_stdout"}
_TEXT_KEYS = {"type", "text", "cache_control", "citations", "annotations", "logprobs"}
_TEXT_KEYS |= {"kind", "index", "providerOptions", "providerMetadata"}
_MEDIA_PAYLOADS = {"source", "image_url", "input_audio", "file", "file_id", "file_data", "data"}
_MEDIA_KEYS = _MEDIA_PAYLOADS | {"type", "detail", "cache_control", "citations", "title"}
_MEDIA_KEYS |= {"context", "filename", "mimeType", "mime_type"}


class Turn:
    """One speaker's blocks, which become several messages where one could not keep their order.

    A message is shown as its reasoning, then its text, then its calls.
    """

    def __init__(self, role: str, notes: Notes, **fields: Any) -> None:
        """`fields` are those of a `Message`."""
        self._role, self._notes, self._fields = role, notes, fields
        self._done: list[Message] = []
        self._thoughts: list[str] = []
        self._texts: list[str] = []
        self._calls: list[ToolCall] = []

    def think(self, thought: str) -> None:
        if not thought:
            return
        if self._calls or any(text.strip() for text in self._texts):
            self._close()
        self._thoughts.append(thought)

    def say(self, text: str) -> None:
        if self._calls and text.strip():
            self._close()
        self._texts.append(text)

    def call(self, *calls: ToolCall) -> None:
        self._calls += calls

    def has_call(self, call: ToolCall) -> bool:
        return call in self._calls or any(call in message.tool_calls for message in self._done)

    def result(
        self, text: str, call_id: str = "", name: str = "", failed: bool | None = None
    ) -> None:
        if self._has_content():
            self._close()
        self._done.append(
            Message("tool", text, tool_name=name, tool_call_id=call_id, failed=failed)
        )

    def add(self, content: object) -> None:
        """Text, a block, or a list of them."""
        for block in as_list(content):
            kind = type_of(block)
            if kind.endswith("tool_use"):
                self.call(tool_call(block))
            elif kind.endswith("tool_result"):
                text = result_text(block.get("content"), self._notes)
                self.result(text, as_text(block.get("tool_use_id")), failed=error_flag(block))
            elif kind in _THOUGHTS:
                self.think(thought_text(block, self._notes))
            elif self._role == "tool":
                self.say(result_text([block], self._notes))
            else:
                self.say(block_text(block, self._notes))

    def messages(self) -> list[Message]:
        if self._texts or self._has_content() or not self._done:
            self._close()
        return self._done

    @property
    def is_filled(self) -> bool:
        return bool(self._done) or self._has_content()

    def _has_content(self) -> bool:
        return bool(self._thoughts or self._calls) or any(text.strip() for text in self._texts)

    def _close(self) -> None:
        text, reasoning = "\n".join(self._texts), "\n".join(self._thoughts)
        calls = tuple(self._calls)
        self._done.append(Message(self._role, text, reasoning, calls, **self._fields))
        self._thoughts, self._texts, self._calls = [], [], []


def messages_of(role: str, content: object, notes: Notes, **fields: Any) -> list[Message]:
    turn = Turn(role, notes, **fields)
    turn.add(content)
    return turn.messages()


def by_author(pieces: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, list[Any]]]:
    """A program adds its own blocks to a person's message. Each run of one role's is a turn."""
    for role, group in groupby(pieces, lambda piece: piece[0]):
        yield role, [block for _, block in group]


def text_in(block: object) -> str:
    return block if isinstance(block, str) else type_of(block, "text")


def block_text(block: object, notes: Notes) -> str:
    """A block that is not known is kept as its JSON, and counted."""
    text = _known_text(block, notes)
    if text is None and type_of(block) in _MEDIA:
        return media_note(type_of(block), notes, block)
    if text is None:
        return notes.keep_unknown(type_of(block), without_blobs(block, notes))
    return text


def unknown_turn(kind: str, entry: object, notes: Notes) -> Message:
    """Holds the place of a whole record that is not known. No judge will see it."""
    return Message(UNKNOWN, as_text(without_blobs(entry, notes)), tool_name=kind[:60] or "untyped")


def error_flag(holder: JsonObject) -> bool | None:
    flag = holder.get("is_error")
    return None if flag is None else bool(flag)


def result_text(content: object, notes: Notes) -> str:
    """A tool may return any JSON, so nothing in its result counts as unknown."""
    lines = []
    for block in as_list(content):
        text = _known_text(block, notes)
        lines.append(as_text(without_blobs(block, notes)) if text is None else text)
    return "\n".join(lines)


def thought_text(block: JsonObject, notes: Notes) -> str:
    if type_of(block) == "redacted_thinking" or block.get("encrypted_content"):
        notes.leave_out(ENCRYPTED)
    fields = (block.get(key) for key in ("summary", "thinking", "reasoning", "text", "content"))
    return join(result_text(field, notes) for field in fields)


def media_note(kind: str, notes: Notes, block: object = None) -> str:
    """`kind` is a block's type or a MIME type. What `block` holds is kept for its message."""
    kind, url = kind.partition("/")[0], _url_in(block)
    key = hashlib.sha256(url.encode(errors="replace")).hexdigest()[:16]
    notes.media[mark := f"[{kind if kind in _MEDIA else 'file'} not shown: {key}]"] = url
    return mark


def _url_in(block: object) -> str:
    """Every format gives a URL, a path or base64, under its own name and maybe a level down."""
    if isinstance(block, str):
        if re.match(r"(data|https?|file|gs|s3):", block):
            return block
        return f"file:{block}" if "." in block[-6:] else f"data:;base64,{block}"
    if not isinstance(block, dict):
        return ""
    urls = (_url_in(block[key]) for key in _CONTENT_KEYS if block.get(key))
    return next(filter(None, urls), "")


def tool_call(call: object) -> ToolCall:
    """OpenAI's function or custom call, Anthropic's `tool_use`, or a bare name with arguments."""
    function = (
        call.get("function") or call.get("custom") or call if isinstance(call, dict) else None
    )
    if not isinstance(call, dict) or not isinstance(function, dict) or "name" not in function:
        raise LogError(f"a tool call needs a name; found {excerpt(call)}")
    keys = ("arguments", "input", "args", "parameters")
    arguments = next((function[key] for key in keys if key in function), "")
    text = "null" if arguments is None else as_text(arguments)
    return ToolCall(as_text(function["name"]), text, as_text(call.get("id") or ""))


def without_blobs(value: Any, notes: Notes) -> Any:
    if isinstance(value, list):
        return [without_blobs(item, notes) for item in value]
    if not isinstance(value, dict):
        return value
    notes.leave_out(ENCRYPTED, len(_BLOBS & value.keys()))
    return {key: without_blobs(item, notes) for key, item in value.items() if key not in _BLOBS}


def join(texts: Iterable[str]) -> str:
    return "\n".join(filter(None, texts))


def are_blocks(values: list[Any]) -> bool:
    """Whether a bare list is one turn's content, and not data whose items have a `type`."""
    if not values or not all(type_of(value) and "role" not in value for value in values):
        return False
    return any(map(_is_agent_block, values)) or all(map(_is_text_or_media, values))


def _is_agent_block(block: JsonObject) -> bool:
    kind = type_of(block)
    if kind.endswith("tool_use"):
        return "name" in block and "input" in block
    if kind.endswith("tool_result"):
        return "tool_use_id" in block or "content" in block
    return (kind == "thinking" and "thinking" in block) or kind == "redacted_thinking"


def _is_text_or_media(block: JsonObject) -> bool:
    if type_of(block) in _MEDIA:
        return block.keys() <= _MEDIA_KEYS and not _MEDIA_PAYLOADS.isdisjoint(block)
    filled = {key for key, value in block.items() if value is not None}
    return type_of(block) in _TEXT and "text" in block and filled <= _TEXT_KEYS


def _known_text(block: object, notes: Notes) -> str | None:
    if not isinstance(block, dict):
        return "null" if block is None else as_text(block)
    kind = type_of(block)
    filled = {key for key, value in block.items() if value is not None and value is not False}
    if "text" in block and (kind in _TEXT or filled <= _TEXT_KEYS):
        return as_text(block["text"])
    if kind == "refusal" and "refusal" in block:
        return as_text(block["refusal"])
    source = block.get("source")
    if kind == "document" and isinstance(source, dict) and type_of(source) in {"text", "content"}:
        return result_text(source.get("data", source.get("content")), notes)
    if kind == "computer_screenshot":
        return media_note("image", notes, block)
    # A tool's `{"type": "file", "path": ...}` is data: it carries no file.
    payloads = {*_MEDIA_PAYLOADS, kind, "url", "base64", "file_url", "image"}
    if kind in _MEDIA and (filled == {"type"} or not payloads.isdisjoint(block)):
        return media_note(kind, notes, block)
    return None
