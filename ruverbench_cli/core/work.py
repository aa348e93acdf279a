"""What is judged: a task, and its output as text or as the turns of a transcript."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from ruverbench_cli.core.window import Window

_TAG_CHARS = 80
_DEFINED_NAME = re.compile(r'(?<!\\)"name":\s*"([^"\\]+)"')


@dataclass(frozen=True, slots=True)
class Action:
    """What a call does, in words that mean the same for every agent."""

    kind: Literal["shell", "read", "edit", "create"]
    """`edit` changes, moves or deletes a file that exists."""
    target: str
    """The command, or the file's path as the agent gave it."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: str
    id: str = ""
    actions: tuple[Action, ...] = ()
    """Empty for a tool that we do not know. A patch has one for each of its files."""


@dataclass(frozen=True, slots=True)
class Attachment:
    """A figure, a table or a document. It is not opened until its case is judged or shown."""

    name: str
    digest: str = ""
    """Of its content."""
    source: Path | str = field(default="", compare=False, repr=False)
    """A file, or base64."""
    failure: str = field(default="", compare=False)
    """Why its content is not at hand."""
    is_quoted: bool = False
    """It stood in some text as a `data:` URL, which a tool may have cut short."""


@dataclass(frozen=True, slots=True)
class Message:
    """One turn of a transcript. `role` is system, user, program, assistant, tool or summary.

    Only what a person typed is `user`. What the agent's program wrote in the user's name is
    `program`. A summary marks a compaction, and is what the agent kept of the earlier turns.
    """

    role: str
    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_name: str = ""
    tool_call_id: str = ""
    subagent: str = ""
    """The subagent whose conversation holds this turn; empty for the main one."""
    speaker: str = ""
    """A name, where several share a role."""
    failed: bool | None = None
    """Whether the call that this answers failed; None if the log does not say."""
    exit_code: int | None = None
    in_text: tuple[str, ...] = ()
    """Which of those two the text itself tells. A judge is not told them twice."""
    time: datetime | None = field(default=None, compare=False)
    """Without a zone if the log gives none."""
    attachments: tuple[Attachment, ...] = ()
    """A note with its digest marks the place of each, in the text or the arguments."""
    rewound: bool = False
    """It happened, and was then taken out of the conversation."""
    inherited: bool = False
    """It is from the session that this one was forked from, and is graded there."""

    @property
    def marked_text(self) -> str:
        """With a failure marked as the benchmark's prompts mark it."""
        is_marked = self.failed and "failed" not in self.in_text
        return f"[error] {self.text}" if is_marked else self.text

    @property
    def untold_code(self) -> str:
        """The exit code, unless the text gives it."""
        is_told = self.exit_code is None or "exit_code" in self.in_text
        return "" if is_told else str(self.exit_code)


@dataclass(frozen=True, slots=True)
class LogFacts:
    """What a log says of its own run. No judge sees it."""

    agent: str = ""
    model: str = ""
    project: str = ""
    """The folder that the agent worked in."""
    started: datetime | None = None
    gap: str = ""
    """Which of the agent's steps the log holds, and the transcript lacks."""
    ended: datetime | None = None
    """The time of its last turn. For a file that cannot be read, when that was last written."""

    def is_in(self, window: Window | None) -> bool:
        return not window or window.overlaps(self.started, self.ended or self.started)


Content = str | tuple[Message, ...]


@dataclass(frozen=True, slots=True)
class Work:
    """What a judge reads: the task, what was produced for it, and the tool definitions as JSON."""

    input: Content
    output: Content | None = None
    tools: str = ""
    context: tuple[tuple[str, str], ...] = ()
    """Other fields of the task that the user chose to show the judge, as name and text."""
    facts: LogFacts = field(default=LogFacts(), compare=False)
    input_files: tuple[Attachment, ...] = ()
    output_files: tuple[Attachment, ...] = ()
    """Where they are the whole answer, `output` is empty."""

    @property
    def files(self) -> tuple[Attachment, ...]:
        return (*self.input_files, *self.output_files)

    def files_of(self, section: str) -> tuple[Attachment, ...]:
        return {"input": self.input_files, "output": self.output_files}.get(section, ())

    @property
    def attachments(self) -> list[Attachment]:
        """Its files, and what its messages hold."""
        contents = (each for each in (self.input, self.output) if isinstance(each, tuple))
        return [*self.files, *(a for turns in contents for t in turns for a in t.attachments)]

    @property
    def can_be_graded(self) -> bool:
        return self.output is not None and not any(each.failure for each in self.files)

    @property
    def chars(self) -> int:
        """Roughly the length of it all in a prompt, but for its attachments."""
        contents = (self.input, self.output or "", self.tools, *map("".join, self.context))
        return sum(map(_chars, contents))

    @property
    def tool_names(self) -> frozenset[str]:
        """Those that are called or defined."""
        turns = self.output if isinstance(self.output, tuple) else ()
        called = (call.name for turn in turns for call in turn.tool_calls)
        return frozenset([*called, *_DEFINED_NAME.findall(self.tools)])


def _chars(content: Content) -> int:
    if isinstance(content, str):
        return len(content) + _TAG_CHARS
    texts = sum(len(turn.text) + len(turn.reasoning) + _TAG_CHARS for turn in content)
    return texts + sum(len(c.arguments) + _TAG_CHARS for turn in content for c in turn.tool_calls)


def texts_of(work: Work) -> Iterator[str]:
    """The output is last, so that a session keeps its masks' numbers as it grows."""
    for content in (work.input, *(text for _, text in work.context), work.tools, work.output or ""):
        if isinstance(content, str):
            yield content
            continue
        for turn in content:
            yield from (turn.reasoning, turn.text, *(call.arguments for call in turn.tool_calls))
            yield from (action.target for call in turn.tool_calls for action in call.actions)


def rewritten(work: Work, change: Callable[[str], str]) -> Work:
    def turn(old: Message) -> Message:
        calls = tuple(
            replace(
                call,
                arguments=change(call.arguments),
                actions=tuple(replace(each, target=change(each.target)) for each in call.actions),
            )
            for call in old.tool_calls
        )
        return replace(
            old, text=change(old.text), reasoning=change(old.reasoning), tool_calls=calls
        )

    def content(old: Content) -> Content:
        return change(old) if isinstance(old, str) else tuple(map(turn, old))

    return replace(
        work,
        input=content(work.input),
        output=work.output and content(work.output),
        tools=change(work.tools),
        context=tuple((name, change(text)) for name, text in work.context),
        input_files=tuple(replace(each, name=change(each.name)) for each in work.input_files),
        output_files=tuple(replace(each, name=change(each.name)) for each in work.output_files),
    )
