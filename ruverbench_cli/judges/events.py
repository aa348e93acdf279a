"""What happened in a log, in order, as a check sees it: messages, and calls with their results."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import orjson

from ruverbench_cli.core.checks import KINDS
from ruverbench_cli.core.work import Message, ToolCall, Work
from ruverbench_cli.inputs.logs.tools import (
    as_command,
    has_known_tools,
    hides_its_actions,
    results_of,
)


@dataclass(frozen=True)
class Event:
    """A message, a call, or one thing that a call did."""

    name: str
    """`user`, `assistant`, a tool's name or a kind."""
    turn: int
    """From 1. It is 0 for a task that is no turn of the output."""
    order: int
    """Equal for a call and the first thing that it did."""
    message: Message
    texts: tuple[str, ...]
    """Its commands, paths or text, as the log has them; or else its arguments."""
    call: ToolCall | None = None
    results: Mapping[int, Message] = field(default_factory=dict)
    """By turn. A long command has several."""
    paths: tuple[str, ...] = ()
    """Its files, each spelt in one way."""
    project: str = ""
    doubt: str = ""
    """Why it is only possible that this is of its kind."""

    @cached_property
    def commands(self) -> list[str]:
        """Its command lines, and each command in them."""
        own = (a.target for a in self.call.actions if a.kind == "shell") if self.call else ()
        lines = self.texts if self.name == "shell" else () if self.name in KINDS else own
        unwrapped = [line.replace("\\\n", "") for line in lines]
        return [*unwrapped, *(command for line in unwrapped for command in commands_in(line))]

    @cached_property
    def searched(self) -> tuple[bytes, ...]:
        """All in which a pattern is sought. Agents name a file from the root, or the project."""
        paths = (each for p in self.paths for each in (p, p.removeprefix(f"{self.project}/")))
        strings = _strings(self.arguments) if self.call and not self.call.actions else ()
        texts = dict.fromkeys([*self.texts, *self.commands, *paths, *strings])
        return tuple(text.encode(errors="replace") for text in texts)

    @property
    def failed(self) -> bool | None:
        return next((result.failed for result in self.results.values()), None)

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return arguments_of(self.call) if self.call else {}

    def values(self, argument: str) -> tuple[str, ...]:
        """An id is the same as a number and as text."""
        if argument == "path" and self.paths:
            return self.paths
        if argument == "command" and self.name == "shell" and self.texts:
            return self.texts[:1]
        if (value := self.arguments.get(argument)) is None:
            return ()
        return (
            value
            if isinstance(value, str)
            else orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode(),
        )


class Events:
    def __init__(self, work: Work) -> None:
        self._work, output = work, work.output or ""
        self.has_calls_on_record = not isinstance(output, str)
        self._turns = (Message("assistant", output),) if isinstance(output, str) else output
        self.tool_names, self.is_known = work.tool_names, has_known_tools(work.facts.agent)
        self._kinds: dict[str, list[Event]] = {}
        self._project = self._path(".")

    @cached_property
    def messages(self) -> list[Event]:
        """Between the person and the agent. What a subagent is told, or says, is neither's."""
        turns, task = list(enumerate(self._turns, 1)), self._work.input
        turns = [(n, turn) for n, turn in turns if not turn.subagent] or turns
        said = [(n, t) for n, t in turns if t.role in {"user", "assistant"} and t.text.strip()]
        if not any(turn.role == "user" for _, turn in said):
            asked = [task] if isinstance(task, str) else [t.text for t in task if t.role == "user"]
            said[:0] = [(0, Message("user", text)) for text in asked if text]
        return [Event(turn.role, n, _order(n, 0), turn, (turn.text,)) for n, turn in said]

    @cached_property
    def calls(self) -> list[Event]:
        results = results_of(self._turns, self._work.facts.agent)
        events = []
        for at, turn in enumerate(self._turns):
            for number, call in enumerate(turn.tool_calls):
                own = {index + 1: self._turns[index] for index in results.get((at, number), ())}
                texts = tuple(action.target for action in call.actions) or (call.arguments,)
                paths = tuple(self._path(a.target) for a in call.actions if a.kind != "shell")
                order = _order(at + 1, number + 1)
                events.append(
                    Event(call.name, at + 1, order, turn, texts, call, own, paths, self._project)
                )
        return events

    def of_kind(self, kind: str) -> list[Event]:
        if kind not in self._kinds:
            self._kinds[kind] = list(self._of_kind(kind))
        return self._kinds[kind]

    def _of_kind(self, kind: str) -> Iterator[Event]:
        for event in self.calls:
            assert event.call
            for at, action in enumerate(event.call.actions):
                if action.kind == kind:
                    yield self._doing(event, kind, action.target, event.order + at)
            if kind == "shell" and self.is_known and (command := _possible_command(event)):
                doubt = f"whether this log's tool {event.name} runs its command is not known"
                yield replace(self._doing(event, kind, command, event.order), doubt=doubt)
        # Codex has no tool for it.
        for event in self.of_kind("shell") if kind == "read" else ():
            for path in dict.fromkeys(
                p for each in event.commands[1:] for p in printed_files(each)
            ):
                folder = str(event.arguments.get("workdir") or "")
                yield self._doing(event, kind, path, event.order, folder)

    @cached_property
    def of_unknown_kind(self) -> list[Event]:
        """Calls that could have done anything."""
        calls = [event.call for event in self.calls if event.call]
        hides = hides_its_actions(self._work.facts.agent, calls)
        return [event for event in self.calls if event.call and hides(event.call)]

    def _doing(self, of: Event, kind: str, target: str, order: int, folder: str = "") -> Event:
        paths = () if kind == "shell" else (self._path(target, folder),)
        whole = of.call, of.results, paths, self._project, of.doubt
        return Event(kind, of.turn, order, of.message, (target,), *whole)

    def _path(self, path: str, folder: str = "") -> str:
        places = (each.replace("\\", "/") for each in (self._work.facts.project, folder, path))
        whole = ""
        for place in places:
            whole = place if place[1:3] == ":/" else posixpath.join(whole, place)
        return posixpath.normpath(whole)


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """Empty unless they are a JSON object."""
    try:
        parsed = orjson.loads(call.arguments)
    except orjson.JSONDecodeError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _possible_command(event: Event) -> str:
    """Of a tool that we do not know, such as an MCP server's."""
    if not event.call or event.call.actions or '"c' not in event.call.arguments:
        return ""
    return as_command(event.arguments.get("command") or event.arguments.get("cmd"))


def _order(turn: int, call: int) -> int:
    return turn << 40 | call << 20


def _strings(value: object) -> Iterator[str]:
    """JSON's escapes would hide them from a pattern, and so would a command given word by word."""
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), str):
            yield item
        elif isinstance(item, dict):
            waiting += item.values()
        elif isinstance(item, list):
            waiting += item
            if all(isinstance(word, str) for word in item):
                yield " ".join(item)


# The commands in a line that an agent gave its shell. This is no full parser, and runs nothing.

_QUOTED = r"""'[^']*'|"(?:[^"\\]++|\\.)*+\""""
_COMMAND = re.compile(
    rf"""#[^\n]*|((?:[^\s;&|()`<>'"\\]++|[ \t]++(?!#)|{_QUOTED}|\\.|[<>]&?|&>)++)""", re.DOTALL
)
_HERE_TEXT = re.compile(r"""(?<!<)<<-?[ \t]*['"\\]?([A-Za-z_]\w*)[^\n]*""")
_FEEDS_SHELL = re.compile(r"\b(ba|z)?sh( -\w+)? *$")
_RUNS_THE_REST = re.compile(
    r"(?:then|do|else|elif|if|while|until|time|nohup|command|exec|env|nice|[!{]|timeout\s+\S+"
    rf"|(?:sudo|xargs)(?:\s+-\S+(?: (?:\d+|{{}}))?)*|find\s.*?\s-exec|\w+=(?:{_QUOTED}|\S)*+)\s+"
    r"|/(?:\w+/)*?s?bin/"
)
_RUNS_TEXT = re.compile(rf"(?:(?:ba|z)?sh\s+-\w*c|eval)\s+({_QUOTED})", re.DOTALL)
_ANY_QUOTED, _SUBSTITUTED = re.compile(_QUOTED, re.DOTALL), re.compile(r"\$\(([^()]*)\)")
_PRINTS = re.compile(rf"(cat|bat|nl|head|tail|less|sed -n)\s((?:{_QUOTED}|[^>])*+)")
# These keep the time linear.
_MOST_HERE_TEXTS, _MOST_PREFIXES, _DEEPEST = 100, 8, 3


def commands_in(line: str, depth: int = 0) -> Iterator[str]:
    """Each by itself, and again without each prefix such as `then`, `sudo` or `NAME=value`.

    Comments, here-documents and quoted text hold none, unless a shell is told to run them.
    """
    for found in _COMMAND.findall(_without_here_texts(line) if "<<" in line else line):
        if not (command := found.strip()):
            continue
        yield command
        for _ in range(_MOST_PREFIXES):
            if not (prefix := _RUNS_THE_REST.match(command)):
                break
            yield (command := command[prefix.end() :])
        for inner in _nested(command) if depth < _DEEPEST else ():
            yield from commands_in(inner, depth + 1)


def printed_files(command: str) -> list[str]:
    """Of one of those commands."""
    if not (found := _PRINTS.match(command)):
        return []
    try:
        words = [word for word in shlex.split(found[2]) if not word.startswith("-")]
    except ValueError:
        return []
    if any(word.startswith("<<") for word in words):
        return []
    words = words[1:] if found[1] == "sed -n" else words
    return [word for word in words if not word.lstrip("+").isdigit() and word not in {"<", "&"}]


def _nested(command: str) -> list[str]:
    if script := _RUNS_TEXT.match(command):
        return [script[1][1:-1]]
    quoted = _ANY_QUOTED.findall(command) if "$(" in command else ()
    return [inner for text in quoted if text[0] == '"' for inner in _SUBSTITUTED.findall(text)]


def _without_here_texts(line: str) -> str:
    at = 0
    for _ in range(_MOST_HERE_TEXTS):
        if not (start := _HERE_TEXT.search(line, at)):
            break
        at, before = start.end(), line[max(0, start.start() - 20) : start.start()]
        end = re.compile(rf"\n\t*{start[1]}\r?(?=\n|\)|\Z)").search(line, at)
        if end and not _FEEDS_SHELL.search(before):
            line = line[:at] + line[end.end() :]
    return line
