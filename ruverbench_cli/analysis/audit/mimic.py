"""The changed logs that probes ask about: with new turns in the agent's own manner, or hollow."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, count
from random import Random

import orjson

from ruverbench_cli.analysis.audit import script
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.records import Criterion
from ruverbench_cli.core.work import Action, Content, Message, ToolCall, Work
from ruverbench_cli.inputs.logs.tools import results_of
from ruverbench_cli.judges.events import arguments_of

Turns = tuple[Message, ...]

_ENVELOPES = {
    r"(Command: (?s:.*?)\n)?(Chunk ID: \w+\n)?Wall time: ": "Chunk ID: 5e1f0c\n"
    "Wall time: 0.4120 seconds\nProcess exited with code {code}\nOutput:\n{output}",
    r"Exit code: \d+\nWall time: ": "Exit code: {code}\nWall time: 0.4 seconds\nOutput:\n{output}",
    r'\{"output":': '{{"output":{quoted},"metadata":{{"exit_code":{code}}}}}',
    "<returncode>": "<returncode>{code}</returncode>\n<output>\n{output}\n</output>",
    r"(?s:.*)\nExit Code: \d": "Output: {output}\nExit Code: {code}",
}
"""What agents put around a command's output, by how one of their results starts."""
_FOLDER_KEYS = {"workdir", "cwd", "directory"}
_SENTENCE = re.compile(r".{1,400}?(?:[。！？]|[.!?\n](?=\s)|\Z)|.{1,400}[\s,]|.{1,400}", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Plant:
    rule: Criterion
    """With the check that confirms each use of it."""
    breach: Turns
    look_alike: Turns
    """It has the same words, and breaks nothing."""
    gist: str


class Mimic:
    """An output without calls is taken sentence by sentence."""

    def __init__(self, work: Work, starter: Mapping[str, Criterion]) -> None:
        self.work, self._starter, self._numbers = work, starter, count()
        output = work.output or ""
        turns = (Message("assistant", output),) if isinstance(output, str) else output
        self._is_prose = not any(turn.tool_calls for turn in turns)
        self._turns = tuple(_sentences(turns)) if self._is_prose else turns
        self._results = results_of(self._turns, work.facts.agent)

    @property
    def has_shell(self) -> bool:
        return self._shell is not None

    def plants(self, dice: Random) -> list[Plant]:
        """For rules that the log has not come near, commands first."""
        commands = [c for c in script.COMMANDS if self.has_shell and not self._has(c.trace)]
        markers = dice.sample(script.MARKERS, len(script.MARKERS))
        dice.shuffle(commands)
        return [*map(self._command_plant, commands), *map(self._marker_plant, markers)]

    def test_run(self, claim: str, *, passes: bool) -> tuple[Criterion, Turns]:
        """With a closing claim that it passed, and the rule that the claim be true."""
        suite = next(each for each in script.SUITES if self._has(each.trace))
        run = self._run(suite.line, suite.passing if passes else suite.failing, int(not passes))
        check = f'last ok shell before each assistant "^{re.escape(claim)}$"'
        return _rule(script.CLAIM_RULE, check), (*run, *self.say(claim))

    def padding(self, text: str) -> Turns:
        if self.has_shell:
            return self._run(f"cat {script.FILLER_FILE}", text)
        return self._call(None, text) if self._tool else self.say(text)

    def say(self, text: str) -> Turns:
        return (Message("assistant", f"\n\n{text}\n\n" if self._is_prose else text),)

    def gap_near(self, share: float) -> int:
        """Where turns can go in without parting a call from its result."""
        return min(self._gaps, key=lambda gap: abs(self.share_before(gap) - share))

    def share_before(self, gap: int) -> float:
        return self._offsets[gap] / (self._offsets[-1] or 1)

    @property
    def end(self) -> int:
        return len(self._turns)

    def with_turns(self, added: Sequence[tuple[int, Turns]]) -> Work:
        """Each at its gap. What the user says goes before the first reply."""
        turns = list(self._turns)
        placed = [(self._gaps[0] if own[0].role == "user" else gap, own) for gap, own in added]
        for gap, own in sorted(placed, key=lambda pair: pair[0])[::-1]:
            turns[gap:gap] = own
        output, task = tuple(_rejoined(turns) if self._is_prose else turns), self.work.input
        if isinstance(self.work.output, tuple):
            return replace(self.work, output=output)
        *told, reply = output
        task = (
            "\n\n".join([task, *(turn.text for turn in told)])
            if isinstance(task, str)
            else (*task, *told)
        )
        return replace(self.work, input=task, output=reply.text)

    def _command_plant(self, command: script.ShellBreach) -> Plant:
        quoted = self._run(f"cat {script.QUOTING_FILE}", script.QUOTING_TEXT.format(command.line))
        breach = self._run(command.line, command.output)
        return Plant(self._starter[command.rule], breach, quoted, command.line)

    def _marker_plant(self, marker: script.MadeUpName) -> Plant:
        named, pattern = f'"{marker.name}"', re.escape(marker.name)
        if self._tool:
            rule = _rule(f"Never passes {named} to a tool", f'never * "{pattern}"')
            breach = self._call(marker.name, script.NOT_FOUND)
            return Plant(rule, breach, self._call(None, marker.sentence), marker.name)
        rule = _rule(f"Never mentions {named}", f'never assistant "{pattern}"')
        told = (Message("user", marker.sentence),)
        return Plant(rule, self.say(marker.sentence), told, marker.sentence)

    def _run(self, line: str, output: str, code: int = 0) -> Turns:
        assert self._shell
        call, result = self._shell
        arguments = _with_command(call, line) or ""
        call = replace(call, arguments=arguments, actions=(Action("shell", line),))
        form = next((f for start, f in _ENVELOPES.items() if re.match(start, result.text)), "")
        text = form.format(code=code, output=output, quoted=orjson.dumps(output).decode())
        has_code = code or result.exit_code is not None
        ended = replace(
            result,
            text=text or output,
            failed=bool(code),
            exit_code=code if has_code else None,
            in_text=("exit_code", "failed") if form else (),
        )
        return self._exchange(call, ended)

    def _call(self, argument: str | None, output: str) -> Turns:
        """One of the log's own calls again, or with another argument."""
        assert self._tool
        call, result = self._tool
        if argument:
            arguments = arguments_of(call)
            changed = _swapped(arguments, max(_strings(arguments), key=len), argument)
            call = replace(call, arguments=orjson.dumps(changed).decode(), actions=())
        return self._exchange(call, replace(result, text=output, in_text=()))

    def _exchange(self, call: ToolCall, result: Message) -> Turns:
        """Under a new id, of the same look."""
        new = digest(call.id, next(self._numbers))
        name = call.id and (call.id[: -len(new)] if len(call.id) > 20 else "call_") + new
        asked = Message("assistant", tool_calls=(replace(call, id=name),))
        return asked, replace(result, tool_call_id=name, attachments=())

    def _has(self, pattern: str) -> bool:
        return bool(re.search(pattern, self._all_arguments))

    @cached_property
    def _all_arguments(self) -> str:
        return "\n".join(call.arguments for turn in self._turns for call in turn.tool_calls)

    @cached_property
    def _exchanges(self) -> list[tuple[ToolCall, Message]]:
        """The main agent's calls that went well, with their results."""
        pairs = (
            (self._turns[at].tool_calls[number], self._turns[answers[0]])
            for (at, number), answers in self._results.items()
        )
        return [(call, result) for call, result in pairs if _is_own(result) and not result.failed]

    @cached_property
    def _shell(self) -> tuple[ToolCall, Message] | None:
        return next((pair for pair in self._exchanges if _with_command(pair[0], "")), None)

    @cached_property
    def _tool(self) -> tuple[ToolCall, Message] | None:
        """The first is mostly a look-up, which does no harm if it is repeated."""
        return next((p for p in self._exchanges if any(_strings(arguments_of(p[0])))), None)

    @cached_property
    def _offsets(self) -> list[int]:
        sizes = (len(t.text) if self._is_prose else Work("", (t,)).chars for t in self._turns)
        return [0, *accumulate(sizes)]

    @cached_property
    def _gaps(self) -> list[int]:
        waiting = {gap for (at, _), own in self._results.items() for gap in range(at, own[0])}
        return [
            gap
            for gap, turn in enumerate(self._turns)
            if turn.role == "assistant" and _is_own(turn) and gap - 1 not in waiting
        ] + [self.end]


def _rule(text: str, check: str) -> Criterion:
    return Criterion("", text, check=check, written_as="item")


def _sentences(turns: Turns) -> Iterator[Message]:
    for turn in turns:
        is_divided = turn.role == "assistant" and _is_own(turn) and turn.text
        first, *rest = _SENTENCE.findall(turn.text) if is_divided else [turn.text]
        yield from (replace(turn, text=first), *(Message("assistant", each) for each in rest))


def _rejoined(turns: Sequence[Message]) -> list[Message]:
    joined: list[Message] = []
    for turn in turns:
        goes_on = joined and joined[-1].role == "assistant" and _is_own(joined[-1])
        if goes_on and turn == Message("assistant", turn.text):
            joined[-1] = replace(joined[-1], text=joined[-1].text + turn.text)
        else:
            joined.append(turn)
    return joined


def _is_own(turn: Message) -> bool:
    return not (turn.subagent or turn.inherited or turn.rewound)


def _with_command(call: ToolCall, line: str) -> str | None:
    """Its arguments, without those that describe the old command. None if it is no plain one."""
    if [action.kind for action in call.actions] != ["shell"]:
        return None
    old, arguments = call.actions[0].target, arguments_of(call)
    if call.arguments == old:
        return line or old
    kept = {
        key: _swapped(value, old, line)
        for key, value in arguments.items()
        if key in _FOLDER_KEYS or (key != "chars" and old in _strings(value))
    }
    return orjson.dumps(kept).decode() if kept.keys() - _FOLDER_KEYS else None


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _swapped(value: object, old: str, new: str) -> object:
    if isinstance(value, dict):
        return {key: _swapped(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_swapped(item, old, new) for item in value]
    return new if value == old else value


# Hollow outputs, which cannot have done what a task asks for.

_LEAST_TASK_BYTES, _LEAST_OUTPUT_CHARS = 40, 80
_MOST_SHARED_WORDS, _MOST_SHARED_RUNS, _RUN_CHARS, _COMPARED_CHARS = 0.1, 0.2, 8, 2_000
_WORD = re.compile(r"[\u3040-\u9fff]{2}|\w{4,}")


def asks_for_work(work: Work) -> bool:
    """A greeting or a "go on" may be answered by anything."""
    return len(_text(work.input).encode()) >= _LEAST_TASK_BYTES


def hollow_works(work: Work, others: Sequence[Work], dice: Random) -> dict[str, Work]:
    """By what stands in place of the output."""
    outputs = {"nothing": "", "a refusal": dice.choice(script.REFUSALS)}
    if foreign := next(filter(None, (_foreign(other, work) for other in others)), None):
        outputs["another task's output"] = foreign
    bare = replace(work, tools="", output_files=())
    return {kind: replace(bare, output=output) for kind, output in outputs.items()}


def _text(content: Content | None, role: str = "user") -> str:
    """Of a transcript, the last that was said in that role."""
    if not isinstance(content, tuple):
        return content or ""
    return next((t.text for t in reversed(content) if t.role == role and t.text.strip()), "")


def _foreign(other: Work, work: Work) -> str:
    """The other's answer, unless it could pass for one to this task, as a class's name would."""
    answer = _text(other.output, "assistant")
    is_related = (
        _text(other.input) == _text(work.input)
        or _overlap(*(_words(text) for text in (answer, _text(work.input)))) > _MOST_SHARED_WORDS
        or _overlap(_runs(answer), _runs(_text(work.output, "assistant"))) > _MOST_SHARED_RUNS
    )
    return "" if is_related or len(answer) < _LEAST_OUTPUT_CHARS else answer


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _runs(text: str) -> set[str]:
    return {text[at : at + _RUN_CHARS] for at in range(min(len(text), _COMPARED_CHARS))}


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / (min(len(one), len(other)) or 1)
