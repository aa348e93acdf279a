"""Claude Code's session files, and what `claude -p --output-format stream-json` prints.

This puts a session's records in order. `claude_records` reads each one.
"""

from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from typing import Any

from ruverbench_cli.core.work import LogFacts, Message
from ruverbench_cli.inputs.logs import chat, claude_files, claude_records
from ruverbench_cli.inputs.logs.base import (
    LONE_SUBAGENT,
    MISSING_SUBAGENT,
    Format,
    JsonObject,
    Notes,
    Transcript,
    as_list,
    as_text,
    commonest,
    task_among,
    type_of,
)
from ruverbench_cli.inputs.logs.claude_records import is_prompt, is_turn, text_of
from ruverbench_cli.inputs.logs.subagents import LoggedStep, in_order, with_standing_of_parent

ReadLine = Callable[[JsonObject, JsonObject, Notes], list[Message]]
"""Gives the turns of a line, which follows the second."""
COMMANDS = ("<command-name>", "<command-message>")
_MARKS = {"sessionId", "isSidechain", "isCompactSummary", "parentUuid", "parent_tool_use_id"}
# Why a queued prompt may be removed, other than that the agent took it up in mid-turn.
_NOT_TAKEN_UP = {"delivered_to_agent", "delivered_as_tool_result", "stored_at_idle", "rewound"}
_NOT_TAKEN_UP |= {"written_at_exit", "carried_to_background", "not_carried_to_background"}
_NOT_TAKEN_UP |= {"cleared_on_cancel", "cancelled_by_sender", "agent_stopped", "dropped_by_hook"}
_NOT_TAKEN_UP |= {"superseded_by_resume"}


def detect(value: object) -> bool:
    lists = [value] if isinstance(value, list) else []
    return any(any(map(_is_ours, lines)) for lines in (*lists, *chat.turn_lists(value)))


def read(value: Any, notes: Notes) -> list[Transcript]:
    if chat.holds_records(value):
        found = chat.read(value, notes, lambda lines, _: _session("", lines, (), notes).messages)
        return [replace(each, facts=LogFacts("claude-code")) for each in found]
    lines, copied = as_list(value), set[str]()
    if notes.source:
        copied = claude_files.copied_lines(lines, notes.source)
        lines = [*lines, *claude_files.subagent_lines(lines, notes.source, notes)]
    sessions = sessions_in(lines, notes)
    return [_session(name, lines, copied, notes) for name, lines in sessions.items()]


def sessions_in(lines: list[Any], notes: Notes) -> dict[str, list[JsonObject]]:
    """A resumed session starts with a copy of the earlier one, which keeps its old id."""
    sessions: dict[str, list[JsonObject]] = {}
    owners: dict[object, str] = {}
    resumed_as: dict[str, str] = {}
    name, waiting = None, []
    for line in notes.lines(lines):
        own = as_text(line.get("sessionId") or line.get("session_id"))
        waiting.append(line)
        if not own and not is_turn(line):
            continue
        name = resumed_as.get(own, own) or name or ""
        if name not in sessions:
            earlier = owners.get(line.get("parentUuid") or line.get("logicalParentUuid") or "")
            sessions[name] = sessions.pop(earlier) if earlier in sessions else []
            if earlier:
                resumed_as = {
                    old: name if new == earlier else new for old, new in resumed_as.items()
                }
                resumed_as[earlier] = name
        sessions[name] += waiting
        waiting = []
        if line.get("uuid"):
            owners[line["uuid"]] = name
    sessions.setdefault(name or "", []).extend(waiting)
    return sessions


def steps_of(
    lines: list[Any], read_line: ReadLine, notes: Notes
) -> list[tuple[JsonObject, LoggedStep]]:
    steps: list[tuple[JsonObject, LoggedStep]] = []
    by_id: dict[str, tuple[JsonObject, LoggedStep]] = {}
    unnamed = 0
    for line in notes.lines(lines):
        line_id = type_of(line, "uuid")
        if line_id in by_id and by_id[line_id][0].get("message") == line.get("message"):
            notes.leave_out("repeated lines")
            continue
        subagent = as_text(line.get("parent_tool_use_id"))
        if line.get("isSidechain"):
            parent = by_id.get(type_of(line, "parentUuid"))
            subagent = as_text(line.get("agentId")) or (parent[1].subagent if parent else "")
            if not subagent:
                unnamed += 1
                subagent = str(unnamed)
        turns = read_line(line, steps[-1][0] if steps else {}, notes)
        if subagent:
            turns = [replace(turn, subagent=subagent) for turn in turns]
        answering = type_of(line.get("toolUseResult"), "agentId")
        steps.append(
            (line, LoggedStep(turns, subagent, len(steps), type_of(line, "timestamp"), answering))
        )
        if line_id:
            by_id[line_id] = steps[-1]
    return steps


def _session(name: str, lines: list[Any], copied: Container[str], notes: Notes) -> Transcript:
    lines = list(notes.lines(lines))
    lines = list(_with_absorbed_prompts(list(_with_progress(lines)), notes))
    steps = steps_of(lines, claude_records.read, notes)
    main = [(line, step) for line, step in steps if not step.subagent]
    _mark_standing(main, copied)
    if {step.answering for _, step in main} - {"", *(step.subagent for _, step in steps)}:
        notes.miss(MISSING_SUBAGENT)
    turns = [turn for step in in_order(step for _, step in steps) for turn in step.turns]
    system, tools = claude_records.prompt_and_tools([line for line, _ in main])
    # A lone subagent's log has no main conversation.
    own = main if any(step.turns for _, step in main) else steps
    if is_lone := bool(turns) and own is steps:
        notes.warn(LONE_SUBAGENT)
    # A stream never holds the prompt, and an error in place of a reply shows that there was one.
    was_run = any("session_id" in line or line.get("isApiErrorMessage") for line in lines)
    task = task_among(_asked(own)) or (None if was_run or is_lone else "")
    models = (type_of(line.get("message"), "model") for line, _ in own)
    facts = LogFacts(
        "claude-code",
        commonest(model for model in models if model != claude_records.NO_MODEL),
        next(filter(None, (type_of(line, "cwd") for line in lines)), ""),
    )
    messages = (*system, *with_standing_of_parent(turns))
    return Transcript(messages, tools, name, task=task, facts=facts)


def _with_progress(lines: list[JsonObject]) -> Iterator[JsonObject]:
    """Some versions repeat a subagent's turns in the session. They stand in for its own file."""
    with_file = {line.get("agentId") for line in lines if line.get("isSidechain") and is_turn(line)}
    seen = set()
    for line in lines:
        yield line
        if line.get("type") != "progress":
            continue
        inner, agent = line, ""
        while type_of(inner) == "progress" and isinstance(inner.get("data"), dict):
            agent = type_of(inner["data"], "agentId") or agent or type_of(inner, "parentToolUseID")
            inner = inner["data"].get("message")
        if agent and agent not in with_file and is_turn(inner):
            key = as_text([agent, inner.get("uuid"), inner["message"].get("content")])
            if key not in seen:
                seen.add(key)
                time = line.get("timestamp")
                yield {"timestamp": time, **inner, "isSidechain": True, "agentId": agent}


def _with_absorbed_prompts(lines: list[JsonObject], notes: Notes) -> Iterator[JsonObject]:
    """What is typed while the agent works is queued. Older versions record it nowhere else."""
    queue: list[int] = []
    attached: set[int] = set()
    for at, line in enumerate(lines):
        yield line
        operation = type_of(line, "operation") if line.get("type") == "queue-operation" else ""
        if operation == "enqueue":
            queue.append(at)
        elif operation and queue:
            named = line.get("content") or (operation == "dequeue" and _next_prompt(lines, at))
            same = (each for each in queue if text_of(lines[each].get("content")) == text_of(named))
            queued = next(same, None if line.get("content") else queue[0])
            if queued is None:
                continue
            queue.remove(queued)
            if operation != "remove" or type_of(line, "reason") in _NOT_TAKEN_UP:
                continue
            copy = next((n for n in _copies(lines, queued, at) if n not in attached), None)
            if copy is not None:
                attached.add(copy)
            elif content := lines[queued].get("content"):
                message, time = {"role": "user", "content": content}, line.get("timestamp")
                yield {"type": "user", "message": message, "timestamp": time}
            else:
                notes.warn("a prompt was queued in mid-turn, and the log does not hold its text")


def _next_prompt(lines: list[JsonObject], at: int) -> object:
    later = (lines[n] for n in range(at, len(lines)))
    return next((line["message"].get("content") for line in later if is_turn(line)), None)


def _copies(lines: list[JsonObject], queued: int, removed: int) -> Iterator[int]:
    """The records that give a queued prompt's text, up to the agent's next reply."""
    text = text_of(lines[queued].get("content"))
    for at in range(queued, len(lines)):
        line = lines[at]
        if at > removed and type_of(line) == "assistant" and not line.get("isSidechain"):
            return
        if type_of(line.get("attachment")) == "queued_command":
            if not text or text_of(line["attachment"].get("prompt")) == text:
                yield at
        elif at > removed and is_prompt(line) and text_of(line["message"]["content"]) == text:
            yield at


def _mark_standing(main: list[tuple[JsonObject, LoggedStep]], copied: Container[str]) -> None:
    rewound = _rewound([line for line, _ in main if "parentUuid" in line and line.get("uuid")])
    marks: dict[str, Any] = {}
    for line, step in main:
        # A prompt from the queue has no id, and stands as the turn that it interrupted does.
        if line_id := type_of(line, "uuid"):
            is_inherited = (type_of(line.get("forkedFrom"), "messageUuid") or line_id) in copied
            marks = {"rewound": line_id in rewound, "inherited": is_inherited}
        if any(marks.values()):
            step.turns[:] = [replace(turn, **marks) for turn in step.turns]


def _rewound(lines: list[JsonObject]) -> set[str]:
    """The lines of each branch that has a prompt, and does not lead to the session's end.

    Calls that are made together branch too, but hold no prompt.
    """
    parents: dict[str, str] = {}
    previous, is_linked = "", False
    for line in lines:
        parent = type_of(line, "parentUuid") or type_of(line, "logicalParentUuid")
        is_new_start = is_linked and not parent and is_prompt(line)
        is_kept_whole = any("preserved" in key for key in line.get("compactMetadata") or ())
        is_linked = is_linked or parent in parents
        if (parent not in parents and not is_new_start) or is_kept_whole:
            parent = previous
        parents.setdefault(line["uuid"], parent)
        previous = line["uuid"]
    ends = (line for line in reversed(lines) if is_prompt(line) or type_of(line) == "assistant")
    live, at = set(), next(ends, {"uuid": ""})["uuid"]
    while at:
        live.add(at)
        at = parents[at]
    branch_of: dict[str, str] = {}
    for line_id, parent in parents.items():
        if line_id not in live:
            branch_of[line_id] = branch_of.get(parent, line_id)
    prompts = (line for line in lines if line["uuid"] in branch_of and is_prompt(line))
    left = {branch_of[line["uuid"]] for line in prompts}
    return {line_id for line_id, branch in branch_of.items() if branch in left}


def _asked(steps: list[tuple[JsonObject, LoggedStep]]) -> Iterator[Message]:
    """A command such as `/clear` asks nothing. One such as `/init` asks what it expands to."""
    command = ""
    for line, step in steps:
        for turn in step.turns if is_turn(line) else ():
            if turn.role == "user" and turn.text.startswith(COMMANDS):
                command = turn.text
            elif turn.text.startswith(claude_records.RUN_LOCALLY):
                command = ""
            elif command and turn.role in {"program", "assistant"}:
                expansion = turn.text if turn.role == "program" else ""
                yield replace(turn, role="user", text=f"{command}\n{expansion}".strip())
            else:
                role = "user" if turn.text.startswith(claude_records.PLAN) else turn.role
                yield replace(turn, role=role, subagent="")


def _is_ours(line: Any) -> bool:
    kind = type_of(line)
    if is_turn(line):
        return not _MARKS.isdisjoint(line) and "content" in line["message"]
    return kind == "file-history-snapshot" or (kind == "summary" and "leafUuid" in line)


FORMAT = Format("Claude Code", detect, read, is_session=True)
