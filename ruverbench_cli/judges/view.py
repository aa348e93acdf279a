"""Judged text as a judge sees it: clipped by the benchmark's protocol, and unable to forge tags."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ruverbench_cli.core.passages import defang, head_and_tail
from ruverbench_cli.core.records import Content, Message

TOOL_RESULT_CHARS = 5_000
ASSISTANT_CHARS = 50_000


def attribute(text: str) -> str:
    return html.escape(text, quote=False).replace('"', "&quot;")


def tagged(content: Content, max_turn_chars: int | None = None) -> str:
    """`max_turn_chars` of None is the benchmark's protocol, and 0 clips nothing."""
    if isinstance(content, str):
        return defang(content)
    return "\n".join(line for turn in _clipped(content, max_turn_chars) for line in _tagged(turn))


def plain(content: Content, max_turn_chars: int | None = None) -> str:
    """Without tags, for the embedded judges and for a spreadsheet cell."""
    if isinstance(content, str):
        return content
    return "\n".join(line for turn in _clipped(content, max_turn_chars) for line in _plain(turn))


def clipped_turns(content: Content, max_turn_chars: int | None = None) -> int:
    if isinstance(content, str):
        return 0
    shown = _clipped(content, max_turn_chars)
    return sum(turn is not whole for turn, whole in zip(shown, content, strict=True))


def _clipped(messages: Sequence[Message], max_turn_chars: int | None) -> Iterator[Message]:
    limits = {"tool": TOOL_RESULT_CHARS, "assistant": ASSISTANT_CHARS}
    if max_turn_chars is not None:
        limits = dict.fromkeys(limits, max_turn_chars)
    for message in messages:
        limit = limits.get(message.role)
        if limit and max(len(message.text), len(message.reasoning)) > limit:
            text, reasoning = (head_and_tail(t, limit) for t in (message.text, message.reasoning))
            yield replace(message, text=text, reasoning=reasoning)
        else:
            yield message


def _tagged(message: Message) -> Iterator[str]:
    names = {"role": message.role, "name": message.tool_name, "call": message.tool_call_id}
    yield f"<turn{_attributes(names | {'subagent': message.subagent})}>"
    if message.role == "summary":
        yield "[The agent's own summary of earlier turns, written to free its context]"
    if message.reasoning:
        yield f"<reasoning>{defang(message.reasoning)}</reasoning>"
    if message.text:
        yield defang(message.text)
    for call in message.tool_calls:
        opening = f"<tool_call{_attributes({'name': call.name, 'call': call.id})}>"
        yield f"{opening}{defang(call.arguments)}</tool_call>"
    yield "</turn>"


def _attributes(values: dict[str, str]) -> str:
    return "".join(f' {name}="{attribute(value)}"' for name, value in values.items() if value)


def _plain(message: Message) -> Iterator[str]:
    who = f"{message.role} (subagent {message.subagent})" if message.subagent else message.role
    if message.reasoning:
        yield f"{who} thinks: {message.reasoning}"
    if message.text:
        yield f"{who}: {message.text}"
    for call in message.tool_calls:
        yield f"{who} calls {call.name}: {call.arguments}"
