"""A task and its output, in the shape that `static/turns.js` shows."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from ruverbench_cli.core.attachments.content import Picture, UnreadableError
from ruverbench_cli.core.work import Attachment, Content, Message, ToolCall, Work
from ruverbench_cli.judges.turns import standing
from ruverbench_cli.judges.view import View
from ruverbench_cli.report.document import one_line
from ruverbench_cli.report.pages.shell import readable

FIRST_PAGES = 3
"""Of a file. The others are folded."""
_GIST_CHARS = 120
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|\[\s*\]|\{\s*\}|[\[\]{},:]|[^\s"\[\]{},:]+')
_ONE_LINE_CHARS = 80
_DEEPEST_INDENT = 20


@dataclass(frozen=True)
class _NumberedCall:
    number: int
    call: ToolCall
    has_neighbours: bool


def work_data(view: View) -> dict[str, Any]:
    work = view.work
    return {
        "input": "" if _repeats_its_task(work) else _content(work.input, view),
        "output": _content(work.output or "", view),
        "tools": readable(laid_out(work.tools)),
        "context": [(readable(name), readable(text)) for name, text in work.context],
        "inputFiles": [_file(each, view) for each in work.input_files],
        "outputFiles": [_file(each, view) for each in work.output_files],
        "firstPages": FIRST_PAGES,
    }


def picture_data(picture: Picture, side: int) -> dict[str, str]:
    try:
        return {"url": "data:{};base64,{}".format(*picture.encode(side))}
    except UnreadableError as error:
        return {"failure": readable(f"Not shown: it {error}.")}


def _repeats_its_task(work: Work) -> bool:
    """A log's task is its first prompt."""
    turns = work.output if isinstance(work.output, tuple) else ()
    if isinstance(work.input, tuple):
        return turns[: len(work.input)] == work.input
    prompts = [turn for turn in turns if turn.role == "user" and turn.text]
    first = min(prompts, key=lambda turn: bool(turn.subagent), default=None)
    return first is not None and first.text == work.input


def _file(attachment: Attachment, view: View) -> dict[str, Any]:
    document = view.documents[attachment]
    pages = [
        {
            "place": readable(page.place),
            "text": readable(page.text),
            "pictures": [{"id": p.id, "width": p.width, "height": p.height} for p in page.pictures],
            "unshown": readable(page.unshown),
        }
        for page in document.pages
    ]
    failure = readable(document.failure)
    return {"name": readable(attachment.name), "failure": failure, "pages": pages}


def _content(content: Content, view: View) -> str | list[dict[str, Any]]:
    return readable(content) if isinstance(content, str) else list(_turns(content, view))


def _turns(messages: Sequence[Message], view: View) -> Iterator[dict[str, Any]]:
    numbers = count(1)
    unanswered: dict[str, list[_NumberedCall]] = {}
    last_role: dict[str, str] = {}
    for message in messages:
        waiting = unanswered.setdefault(message.subagent, [])
        if last_role.get(message.subagent) == "tool" and message.role != "tool":
            # The results are in. Only an id could still tie a late one to its call.
            waiting[:] = [each for each in waiting if each.call.id]
        last_role[message.subagent] = message.role
        answered = _answered_call(message, waiting) if message.role == "tool" else None
        if answered:
            waiting.remove(answered)
        has_neighbours = len(message.tool_calls) > 1 or bool(waiting)
        calls = [_NumberedCall(next(numbers), call, has_neighbours) for call in message.tool_calls]
        waiting += calls
        files = [_file(each, view) for each in message.attachments]
        yield _turn(message, calls, answered) | {"files": files}


def _answered_call(result: Message, waiting: Sequence[_NumberedCall]) -> _NumberedCall | None:
    """The call with the result's id. Without ids, the only one that it can be."""
    if result.tool_call_id:
        fitting = [each for each in waiting if each.call.id == result.tool_call_id]
    else:
        fitting = [each for each in waiting if result.tool_name in ("", each.call.name)]
    return fitting[0] if len(fitting) == 1 else None


def _turn(
    message: Message, calls: Sequence[_NumberedCall], answered: _NumberedCall | None
) -> dict[str, Any]:
    is_result = message.role == "tool"
    return {
        "role": message.role,
        "subagent": readable(message.subagent),
        "speaker": readable(message.speaker),
        "remarks": list(_remarks(message)),
        "tool": readable(message.tool_name or (answered.call.name if answered else "")),
        "answers": _origin(answered) if answered else None,
        "text": readable(laid_out(message.text) if is_result else message.text),
        "reasoning": readable(message.reasoning),
        "calls": [
            {
                "number": each.number,
                "name": readable(each.call.name),
                "arguments": _arguments(each.call.arguments),
            }
            for each in calls
        ],
    }


def _remarks(message: Message) -> Iterator[str]:
    if message.failed:
        yield "failed"
    if message.exit_code is not None:
        yield f"exit code {message.exit_code}"
    yield from standing(message).split()
    if message.role == "summary":
        yield "context compacted"


def _origin(answered: _NumberedCall) -> dict[str, Any]:
    gist = one_line(answered.call.arguments, _GIST_CHARS) if answered.has_neighbours else ""
    return {"number": answered.number, "gist": readable(gist)}


def _arguments(text: str) -> list[tuple[str, str]]:
    """Name by name, so that a file or a script in an argument has its line breaks back."""
    try:
        # Not orjson, which would round an integer of over 64 bits.
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        parsed = None
    if isinstance(parsed, dict):
        return [(readable(name), readable(_value(value))) for name, value in parsed.items()]
    return [("", readable(laid_out(text)))] if text else []


def _value(value: object) -> str:
    return value if isinstance(value, str) else laid_out(json.dumps(value, ensure_ascii=False))


def laid_out(text: str) -> str:
    """A long line of JSON with a value on each line. Any other text is left as it is."""
    line = text.strip()
    if len(line) <= _ONE_LINE_CHARS or "\n" in line or not _is_container(line):
        return text
    # Token by token: parsing it and writing it again would turn 1.10 into 1.1, and drop a
    # repeated name.
    parts: list[str] = []
    depth = 0
    for token in _TOKEN.findall(line):
        if token in ("{", "["):
            depth += 1
            parts += [token, _new_line(depth)]
        elif token in ("}", "]"):
            depth -= 1
            parts += [_new_line(depth), token]
        elif token == ",":
            parts += [token, _new_line(depth)]
        elif token == ":":
            parts.append(": ")
        elif token.startswith('"') and "\\" in token:
            parts.append(f'"{json.loads(token)}"')
        else:
            parts.append(token)
    return "".join(parts)


def _is_container(text: str) -> bool:
    if text[0] not in "[{":
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _new_line(depth: int) -> str:
    return "\n" + "  " * min(depth, _DEEPEST_INDENT)
