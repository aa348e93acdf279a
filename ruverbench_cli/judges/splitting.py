"""Cutting a case's text into parts that leave nothing out.

Each cut depends only on the text up to it, so a log that has grown keeps its earlier parts.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from ruverbench_cli.core.attachments.content import PICTURE_TAG, weight
from ruverbench_cli.judges.turns import Tagged, TurnText, legends_of
from ruverbench_cli.judges.view import LEAST_JUDGED_CHARS, NoRoomError

_SECTION_TAGS = {"input": "task", "tools": "tool_definitions", "output": "output"}
# Each matches up to the last place of its kind. In a call's arguments a line break is an escape.
_LINE_ENDS = (re.compile(r".*\n", re.DOTALL), re.compile(r".*\\n", re.DOTALL))
_WORD_END = re.compile(r".*[\s,，。]", re.DOTALL)
_MOST_REPEATED = 300
_GOES_ON, _WENT_BEFORE = "[goes on in the next part]", "[goes on from the part before]"
_REPEATS = "[goes on from the part before, whose last words it repeats]"


def joined(blocks: Sequence[TurnText]) -> str:
    """With each section in its tag, after what their reader has to be told."""
    lines = legends_of(blocks)
    for section, own in groupby(blocks, lambda block: block.section):
        texts, tag = [block.text for block in own], _SECTION_TAGS.get(section)
        lines += [f"<{tag}>", *texts, f"</{tag}>"] if tag else texts
    return "\n".join(lines)


def split(blocks: Sequence[TurnText], room: int) -> list[list[TurnText]]:
    """Parts that `joined` makes at most `room` long. Raises `NoRoomError`."""
    if room < LEAST_JUDGED_CHARS:
        raise NoRoomError
    parts, kept_until = [_Filling(room)], -1
    results = _results(blocks)
    for at, block in enumerate(blocks):
        if at > kept_until:
            together = _with_results(blocks, at, results, room)
            kept_until = at + len(together) - 1
            if together and not parts[-1].holds(together):
                parts.append(_Filling(room))
        if parts[-1].holds([block]):
            parts[-1].add(block)
            continue
        # A turn that is too large for any part starts here, so that a result follows its call.
        rest: TurnText | None = block
        while rest:
            if parts[-1].holds([rest]):
                parts[-1].add(rest)
                break
            head, rest = _cut(rest, parts[-1].left_for(rest))
            if not head and not parts[-1].blocks:
                head, rest = _first_picture(rest)
            if head:
                parts[-1].add(head)
            parts.append(_Filling(room))
    return [part.blocks for part in parts if part.blocks]


class _Filling:
    def __init__(self, room: int) -> None:
        self.blocks: list[TurnText] = []
        self._left = room
        self._told: set[str] = set()
        """Its legends, and its sections' tags."""

    def holds(self, blocks: Sequence[TurnText]) -> bool:
        untold = {text for block in blocks for text in _around(block)} - self._told
        return sum(map(_length, blocks)) + _lines_length(untold) <= self._left

    def left_for(self, block: TurnText) -> int:
        return self._left - _lines_length(_around(block) - self._told) - 1

    def add(self, block: TurnText) -> None:
        self._left = self.left_for(block) + 1 - _length(block)
        self._told |= _around(block)
        self.blocks.append(block)


def _around(block: TurnText) -> set[str]:
    tag = _SECTION_TAGS.get(block.section)
    return {*block.legends, *([f"<{tag}>", f"</{tag}>"] if tag else [])}


def _lines_length(lines: set[str]) -> int:
    return sum(map(len, lines)) + len(lines)


def _length(block: TurnText) -> int:
    """With the line break after it."""
    texts = (weight(text) for each in block.contents for text in each)
    return len(block.opening) + len(block.closing) + sum(texts) + len(block.contents) + 2


def _results(blocks: Sequence[TurnText]) -> dict[int, int]:
    """For each block with calls, the place of its last result."""
    callers: dict[str, int] = {}
    results, latest = {}, None
    for at, block in enumerate(blocks):
        if block.answers is not None:
            if (caller := callers.get(block.answers, latest)) is not None:
                results[caller] = at
        elif block.calls:
            latest = at
            callers |= dict.fromkeys(filter(None, block.calls), at)
    return results


def _with_results(
    blocks: Sequence[TurnText], start: int, results: dict[int, int], room: int
) -> Sequence[TurnText]:
    """The block and all up to its results, or failing that the block, if a part can hold them."""
    last, used = start, 0
    for at in range(start, len(blocks)):
        last, used = max(last, results.get(at, at)), used + _length(blocks[at])
        if at == last or used > room:
            break
    choices = (blocks[start : at + 1] if at == last else (), blocks[start : start + 1])
    return next((each for each in choices if each and _Filling(room).holds(each)), ())


def _cut(block: TurnText, room: int) -> tuple[TurnText | None, TurnText]:
    """The start of a block, if enough of it fits, and the rest. Both have its tags."""
    room -= _length(replace(block, contents=(Tagged("", _GOES_ON, ""),)))
    head: list[Tagged] = []
    rest, mark = list(block.contents), _WENT_BEFORE
    while rest and (size := weight("".join(rest[0])) + 1) <= room:
        head.append(rest.pop(0))
        room -= size
    opening, text, closing = rest[0]
    if (room := room - weight(opening) - len(closing) - 1) >= LEAST_JUDGED_CHARS // 2:
        end, start = _cut_places(text, room)
        head.append(Tagged(opening, text[:end], closing))
        rest[0], mark = Tagged(opening, text[start:], closing), _REPEATS if start < end else mark
    if all("".join(each) in {"", _WENT_BEFORE, _REPEATS} for each in head):
        return None, block
    return (
        replace(block, contents=(*head, Tagged("", _GOES_ON, ""))),
        replace(block, contents=(Tagged("", mark, ""), *rest)),
    )


def _first_picture(block: TurnText) -> tuple[TurnText, TurnText | None]:
    """A picture cannot be cut. One that is larger than any part goes alone, for the server to take
    or refuse."""
    contents = [each for each in block.contents if "".join(each) not in {"", _WENT_BEFORE}]
    if not (contents and PICTURE_TAG.match(contents[0].opening)):
        raise NoRoomError
    rest = replace(block, contents=(Tagged("", _WENT_BEFORE, ""), *contents[1:]))
    return replace(block, contents=(contents[0],)), rest if contents[1:] else None


def _cut_places(text: str, room: int) -> tuple[int, int]:
    """Where the first piece ends and the next starts. Within a line they overlap, so that no
    command is only ever seen in halves."""
    for line_end in _LINE_ENDS:
        if found := line_end.match(text, room // 2, room):
            return found.end(), found.end()
    end = found.end() if (found := _WORD_END.match(text, room // 2, room)) else room
    return end, end - min(_MOST_REPEATED, room // 5)
