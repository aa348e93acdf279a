"""Judged text as a judge sees it: clipped by the benchmark's protocol, and unable to forge tags."""

import html
import re
from collections.abc import Iterator

from ruverbench_cli.records import Content, Message

TOOL_RESULT_CHARS = 5_000
ASSISTANT_CHARS = 50_000
_OUR_TAGS = re.compile(
    r"<(?=\s*/?\s*(?:criterion|task|output|tool_definitions|turn|reasoning|tool_call)(?![\w-]))",
    re.IGNORECASE,
)


def defang(text: str) -> str:
    """Only the prompt's own tags are escaped, so that code and HTML reach the judge unchanged."""
    return _OUR_TAGS.sub("&lt;", text)


def attribute(text: str) -> str:
    return html.escape(text, quote=False).replace('"', "&quot;")


def head_and_tail(text: str, limit: int) -> str:
    """At most `limit` characters, the marker included."""
    if len(text) <= limit:
        return text
    marker = f"\n[... shortened from {len(text):,} characters ...]\n"
    kept = max(0, limit - len(marker))
    return (text[: (kept + 1) // 2] + marker + text[len(text) - kept // 2 :])[:limit]


def tagged(content: Content) -> str:
    if isinstance(content, str):
        return defang(content)
    return "\n".join(line for message in content for line in _tagged_turn(message))


def plain(content: Content) -> str:
    """Without tags, for the embedded judges and for a spreadsheet cell."""
    if isinstance(content, str):
        return content
    return "\n".join(line for message in content for line in _plain_turn(message))


def _clipped(message: Message, text: str) -> str:
    limit = {"tool": TOOL_RESULT_CHARS, "assistant": ASSISTANT_CHARS}.get(message.role)
    return head_and_tail(text, limit) if limit else text


def _tagged_turn(message: Message) -> Iterator[str]:
    names = {"role": message.role, "name": message.tool_name, "call": message.tool_call_id}
    yield f"<turn{_attributes(names)}>"
    if message.reasoning:
        yield f"<reasoning>{defang(_clipped(message, message.reasoning))}</reasoning>"
    if message.text:
        yield defang(_clipped(message, message.text))
    for call in message.tool_calls:
        opening = f"<tool_call{_attributes({'name': call.name, 'call': call.id})}>"
        yield f"{opening}{defang(call.arguments)}</tool_call>"
    yield "</turn>"


def _attributes(values: dict[str, str]) -> str:
    return "".join(f' {name}="{attribute(value)}"' for name, value in values.items() if value)


def _plain_turn(message: Message) -> Iterator[str]:
    if message.reasoning:
        yield f"{message.role} thinks: {_clipped(message, message.reasoning)}"
    if message.text:
        yield f"{message.role}: {_clipped(message, message.text)}"
    for call in message.tool_calls:
        yield f"{message.role} calls {call.name}: {call.arguments}"
