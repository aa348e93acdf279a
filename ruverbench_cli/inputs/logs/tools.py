"""What the tools of the agents that we know do, and how their results tell of failure."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import orjson

from ruverbench_cli.core.work import Action, Message, ToolCall
from ruverbench_cli.inputs.logs.base import as_list, as_text, type_of

ActionKind = Literal["shell", "read", "edit", "create"]
Tool = Callable[[Any, str], Iterator[Action]]
"""Gives a call's actions, from its arguments and its result."""

SCRIPTED_ID = "exec-"
"""Starts the id of a call that a script of Codex made."""
_PATCHED = re.compile(
    r"^\*\*\* (Add File|Delete File|Update File|Move to): (.+?)\r?$", re.MULTILINE
)
_SHELL_PATCH = re.compile(r"\bapply_?patch\b")
_OVERWROTE = re.compile(
    r"The file .* has been updated|Successfully overwrote|.*File has (not been read|been modified)"
)
_EDITOR_KINDS: dict[str, ActionKind] = {"view": "read", "create": "create"}


def _plain(kind: ActionKind, *keys: str) -> Tool:
    def actions(arguments: Any, _result: str) -> Iterator[Action]:
        given = next((arguments[key] for key in keys if _has(arguments, key)), None)
        return (Action(kind, as_text(target)) for target in as_list(given))

    return actions


def _has(arguments: object, key: str) -> bool:
    return isinstance(arguments, dict) and bool(arguments.get(key))


def _shell(arguments: Any, _result: str) -> Iterator[Action]:
    if _has(arguments, "action"):
        arguments = arguments["action"]
    keys = ("command", "cmd", "chars", "commands")
    command = next((arguments[key] for key in keys if _has(arguments, key)), None)
    if command := as_command(arguments if isinstance(arguments, str) else command):
        # A line that patches first may go on to test the patch.
        patched = list(_patch(command, "")) if _SHELL_PATCH.search(command) else []
        at = len(patched) if _SHELL_PATCH.match(command) else 0
        yield from (*patched[:at], Action("shell", command), *patched[at:])


def as_command(given: object) -> str:
    """What was typed, without the `bash -lc` that ran it."""
    if not isinstance(given, list):
        return as_text(given)
    words = list(map(as_text, given))
    is_wrapped = len(words) == 3 and words[1] in {"-c", "-lc", "-Command"} and "sh" in words[0]
    return words[2] if is_wrapped else shlex.join(words)


def _patch(arguments: Any, _result: str) -> Iterator[Action]:
    text = arguments if isinstance(arguments, str) else ""
    text = text or type_of(arguments, "input") or type_of(arguments, "patch")
    for verb, path in _PATCHED.findall(text):
        yield Action("create" if verb in {"Add File", "Move to"} else "edit", path)


def _changes(arguments: Any, _result: str) -> Iterator[Action]:
    """Codex gives a patch's files by path, and `codex exec` as a list."""
    changes = arguments["changes"] if _has(arguments, "changes") else []
    pairs = changes.items() if isinstance(changes, dict) else ((c["path"], c) for c in changes)
    for path, change in pairs:
        is_new = "add" in {type_of(change), type_of(change, "kind")}
        yield Action("create" if is_new else "edit", path)
        if moved := type_of(change, "move_path"):
            yield Action("create", moved)


def _write(arguments: Any, result: str) -> Iterator[Action]:
    return _plain("edit" if _OVERWROTE.match(result) else "create", "file_path")(arguments, result)


def _replace(arguments: Any, result: str) -> Iterator[Action]:
    """With nothing to replace, it makes the file."""
    is_new = isinstance(arguments, dict) and arguments.get("old_string") == ""
    return _plain("create" if is_new else "edit", "file_path", "notebook_path")(arguments, result)


def _editor(arguments: Any, result: str) -> Iterator[Action]:
    kind = _EDITOR_KINDS.get(type_of(arguments, "command"), "edit")
    return _plain(kind, "path")(arguments, result)


def acp_actions(kind: str, given: object, content: Sequence[Any]) -> tuple[Action, ...]:
    """The Agent Client Protocol names a call's kind itself, and gives an edit's diffs."""
    if diffs := [block for block in content if type_of(block) == "diff"]:
        return tuple(
            Action("edit" if diff.get("old_text", diff.get("oldText")) else "create", diff["path"])
            for diff in diffs
        )
    tools = {"execute": _shell, "read": _plain("read", "file_path", "path")}
    tools |= dict.fromkeys(["edit", "delete", "move"], _plain("edit", "file_path", "path"))
    return tuple(tools[kind](given, "")) if kind in tools else ()


_NEVER = re.compile("(?!)")
_PROCESS = re.compile(r'"(?:session|bash|shell|task)_id":\s*"?(\w+)')


@dataclass(frozen=True)
class _Agent:
    """Each pattern is matched at the start of a result, where a command's output cannot be."""

    tools: Mapping[str, Tool]
    exit_code: re.Pattern[str] = _NEVER
    failure: re.Pattern[str] = _NEVER
    """For a failure that the log does not flag."""
    running: re.Pattern[str] = _NEVER
    """For a command that has not ended. Its group names the process."""
    scripts: tuple[str, ...] = ()
    """Tools that call others, whose calls the log may lack."""


_CODEX_HEAD = r"(?:Command: (?s:.*?)\n)?(?:Chunk ID: \w+\n)?Wall time: [\d.]+ seconds\n"
_AGENTS = {
    "claude-code": _Agent(
        dict.fromkeys(["Bash", "PowerShell", "Monitor"], _shell)
        | dict.fromkeys(["Edit", "MultiEdit", "NotebookEdit"], _replace)
        | {"Read": _plain("read", "file_path"), "Write": _write},
        running=re.compile(r"Command (?:running in|was .*) background.* ID: (\w+)"),
    ),
    "codex": _Agent(
        dict.fromkeys(["shell", "shell_command", "local_shell", "container.exec"], _shell)
        | dict.fromkeys(["exec_command", "write_stdin", "command_execution"], _shell)
        | dict.fromkeys(["read_file", "view_image"], _plain("read", "file_path", "path"))
        | {"apply_patch": _patch, "file_change": _changes},
        exit_code=re.compile(
            rf"(?:{_CODEX_HEAD}(?:Process exited with code |Output:\nExit code: )|Exit code: "
            r"|exec_command failed for (?s:.*?)ExecToolCallOutput \{ exit_code: "
            r'|\{"output": ?"(?:[^"\\]++|\\.)*+", ?"metadata": ?\{"exit_code": ?)(-?\d{1,10})'
        ),
        failure=re.compile(
            r"(apply_patch verification|exec_command|write_stdin|Script) failed|Script terminated"
            r"|(exec command|patch) rejected|failed (in sandbox|to read file)|unsupported call: "
            rf"|unable to locate image|command timed out|({_CODEX_HEAD})?aborted( by user|$)"
        ),
        running=re.compile(rf"{_CODEX_HEAD}Process running with session ID (\d+)"),
        scripts=("exec", "js_repl", "multi_tool_use.parallel"),
    ),
    "gemini-cli": _Agent(
        {"run_shell_command": _shell, "write_file": _write, "replace": _replace}
        | {"read_file": _plain("read", "file_path", "absolute_path")}
        | {"read_many_files": _plain("read", "include", "paths")},
        # Its lines about the process come last, and only these follow the code.
        exit_code=re.compile(
            r"(?s:.*)\nExit Code: (-?\d{1,10})(?:\n(?:Signal|Background PIDs|Process Group PGID)"
            r": .*|\n</untrusted_context>)*\s*(?:$|<hook_context>)"
        ),
        running=re.compile(r"(?:<untrusted_context.*\n)?Command .*background \(?PID: (\d+)"),
    ),
    "openhands": _Agent(
        dict.fromkeys(["terminal", "execute_bash", "run"], _shell)
        | dict.fromkeys(["file_editor", "str_replace_editor"], _editor)
        | {"read": _plain("read", "path"), "edit": _editor, "write": _plain("create", "path")}
    ),
    "swe-agent": _Agent({"bash": _shell, "str_replace_editor": _editor}),
    "mini-swe-agent": _Agent(
        {"bash": _shell}, exit_code=re.compile(r'(?:<returncode>|\{\s*"returncode": )(-?\d{1,10})')
    ),
}


def with_actions(turns: Sequence[Message], agent_name: str) -> list[Message]:
    """Each call with what it does, and each result with how it ended, as far as the log tells."""
    agent, done = _AGENTS.get(agent_name), list(turns)
    if agent is None:
        return done
    answers = dict(_answers(turns))
    running: dict[tuple[str, str], int] = {}
    for at, turn in enumerate(turns):
        if not turn.tool_calls:
            continue
        calls = []
        for number, call in enumerate(turn.tool_calls):
            answer, arguments = answers.get((at, number)), _parsed(call, agent)
            result = "" if answer is None else turns[answer].text
            tool = agent.tools.get(call.name)
            actions = (*tool(arguments, result), *call.actions) if tool else call.actions
            calls.append(ToolCall(call.name, call.arguments, call.id, actions))
            if answer is None:
                continue
            done[answer] = ended = _ended(turns[answer], agent, tool in {_shell, _patch})
            if tool is _shell and ended.exit_code is None and (on := agent.running.match(result)):
                done[answer] = replace(ended, failed=None)
                running.setdefault((turn.subagent, on[1]), answer)
            elif ended.exit_code is not None and _has(arguments, "session_id"):
                # A later call waits for a long command, and learns how that one ended.
                start = running.pop((turn.subagent, as_text(arguments["session_id"])), answer)
                done[start] = replace(done[start], failed=ended.failed, exit_code=ended.exit_code)
        if any(call.actions for call in calls):
            done[at] = replace(turn, tool_calls=tuple(calls))
    return done


def has_known_tools(agent_name: str) -> bool:
    return agent_name in _AGENTS


def hides_its_actions(agent_name: str, calls: Sequence[ToolCall]) -> Callable[[ToolCall], bool]:
    """Tells those of a log's calls that could have done anything."""
    if agent_name not in _AGENTS:
        return lambda call: not call.actions
    is_recorded = any(call.id.startswith(SCRIPTED_ID) for call in calls)
    scripts = {*_AGENTS[agent_name].scripts} - ({"exec"} if is_recorded else set())
    return lambda call: call.name in scripts and not call.actions


def results_of(turns: Sequence[Message], agent_name: str) -> dict[tuple[int, int], list[int]]:
    """By a call's place, those of its result and of the later ones that go on with its output."""
    running = _AGENTS[agent_name].running if agent_name in _AGENTS else _NEVER
    results: dict[tuple[int, int], list[int]] = {}
    processes: dict[str, list[int]] = {}
    for (at, number), answer in _answers(turns):
        results[at, number] = own = [answer]
        waits_for = _PROCESS.search(turns[at].tool_calls[number].arguments) if processes else None
        if waits_for and waits_for[1] in processes:
            processes[waits_for[1]].append(answer)
        elif started := running.match(turns[answer].text):
            processes[started[1]] = own
    return results


def _answers(turns: Sequence[Message]) -> Iterator[tuple[tuple[int, int], int]]:
    """The place of each call that has a result, and of that result."""
    waiting: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for at, turn in enumerate(turns):
        if turn.role == "tool" and (calls := waiting.get((turn.subagent, turn.tool_call_id))):
            yield calls.pop(0), at
        elif turn.tool_calls:
            # Without an id, a result can only be for the latest turn's calls.
            waiting.pop((turn.subagent, ""), None)
        for number, call in enumerate(turn.tool_calls):
            waiting.setdefault((turn.subagent, call.id), []).append((at, number))


def _parsed(call: ToolCall, agent: _Agent) -> Any:
    if call.name not in agent.tools or not call.arguments.startswith("{"):
        return call.arguments
    try:
        return orjson.loads(call.arguments)
    except orjson.JSONDecodeError:
        return call.arguments


def _ended(result: Message, agent: _Agent, has_code: bool) -> Message:
    found = agent.exit_code.match(result.text) if has_code else None
    code, is_flagged = result.exit_code, bool(result.failed and result.exit_code is None)
    if found and code in {None, int(found[1])}:
        code, told = int(found[1]), ("exit_code",) if is_flagged else ("exit_code", "failed")
        return replace(result, exit_code=code, failed=bool(is_flagged or code), in_text=told)
    if code is not None:
        return replace(result, failed=bool(result.failed or code))
    if not result.failed and agent.failure.match(result.text):
        return replace(result, failed=True, in_text=("failed",))
    return result
