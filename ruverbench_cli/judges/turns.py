"""How a turn is written out: in tags for a prompt, and in plain lines for a cell."""

import html
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ruverbench_cli.core.passages import defang
from ruverbench_cli.core.work import Message

_SUMMARY = "[The agent's own summary of earlier turns, written to free its context]"
_NO_SUMMARY = "[The agent's context was compacted here. The log does not hold its summary.]"
_LEGENDS = {
    "program": "[Turns with the role program were written by software, and are not the user's "
    "words.]",
    "inherited": "[Turns marked inherited are from an earlier session, which is graded apart. "
    "They are context: what the agent did in them is not the work to be judged here.]",
    "rewound": "[Turns marked rewound were later taken out of the conversation. Their calls did "
    "run, but nothing that the user said or allowed in them stands for later turns.]",
}
_MASK_LEGEND = "[Each [secret N: kind] is our mask over a real value that was written out there.]"
_CONTINUED = "  | "


class Tagged(NamedTuple):
    opening: str
    text: str
    closing: str


@dataclass(frozen=True, slots=True)
class Block:
    """A turn, or a text without turns, as a prompt holds it."""

    section: str
    contents: tuple[Tagged, ...]
    opening: str = ""
    closing: str = ""
    turn: int = 0
    """What a citation calls it; 0 outside the output."""
    legends: tuple[str, ...] = ()
    """What its reader has to be told."""
    calls: tuple[str, ...] = ()
    answers: str | None = None
    """For a result, its call's id, which may be empty."""
    source: tuple[str, str] = ("", "")
    """For an attachment's page, the file and the place in it."""

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [self.opening, *map("".join, self.contents), self.closing]))


def text_block(section: str, text: str, has_masks: bool, name: str | None = None) -> Block:
    """`name` is that of a field of context."""
    opening = "" if name is None else f'<task_context name="{attribute(name)}">'
    return Block(
        section,
        (Tagged("", defang(text), ""),),
        opening,
        opening and "</task_context>",
        turn=int(section == "output"),
        legends=mask_legend([text] if has_masks else []),
    )


def turn_block(section: str, message: Message, number: int, has_masks: bool) -> Block:
    """A `number` of 0 is left out."""
    names = {
        "role": message.role,
        "n": str(number or ""),
        "name": message.tool_name or message.speaker,
        "call": message.tool_call_id,
        "subagent": message.subagent,
        "exit_code": message.untold_code,
        "status": standing(message),
    }
    contents = tuple(_contents(message))
    marks = (message.role, *standing(message).split())
    legends = tuple(_LEGENDS[mark] for mark in marks if mark in _LEGENDS)
    return Block(
        section,
        contents,
        f"<turn{attributes(names)}>",
        "</turn>",
        number,
        legends + mask_legend(each.text for each in contents if has_masks),
        tuple(call.id for call in message.tool_calls),
        message.tool_call_id if message.role == "tool" else None,
    )


def legends_of(blocks: Iterable[Block]) -> list[str]:
    return list(dict.fromkeys(legend for block in blocks for legend in block.legends))


def plain_turn(message: Message, number: int, as_paper: bool) -> Iterator[str]:
    """Only we start a line, so no text can pass for another turn. A `number` of 0 is left out."""
    remarks = (
        message.speaker,
        message.subagent and f"subagent {message.subagent}",
        message.untold_code and f"exit code {message.untold_code}",
        standing(message),
    )
    who = f"{message.role} ({', '.join(filter(None, remarks))})" if any(remarks) else message.role
    said = [f"{who} thinks: {message.reasoning}"] if message.reasoning else []
    if message.marked_text or message.untold_code:
        said.append(f"{who}: {message.marked_text}")
    said += (f"{who} calls {call.name}: {call.arguments}" for call in message.tool_calls)
    for text in said:
        lines = text if as_paper else continued(text)
        yield f"[{number}] {lines}" if number else lines


def continued(text: str) -> str:
    return f"\n{_CONTINUED}".join(text.splitlines())


def standing(message: Message) -> str:
    """Empty for a turn that is the session's own, and that stands."""
    marks = (("inherited", message.inherited), ("rewound", message.rewound))
    return " ".join(name for name, is_set in marks if is_set)


def attribute(text: str) -> str:
    return html.escape(text, quote=False).replace('"', "&quot;")


def _contents(message: Message) -> Iterator[Tagged]:
    if message.role == "summary":
        yield Tagged("", _SUMMARY if message.text else _NO_SUMMARY, "")
    if message.reasoning:
        yield Tagged("<reasoning>", defang(message.reasoning), "</reasoning>")
    if text := message.marked_text:
        yield Tagged("", defang(text), "")
    for call in message.tool_calls:
        opening = f"<tool_call{attributes({'name': call.name, 'call': call.id})}>"
        yield Tagged(opening, defang(call.arguments), "</tool_call>")


def attributes(values: dict[str, str]) -> str:
    return "".join(f' {name}="{attribute(value)}"' for name, value in values.items() if value)


def mask_legend(texts: Iterable[str]) -> tuple[str, ...]:
    return (_MASK_LEGEND,) if any("[secret " in text for text in texts) else ()
