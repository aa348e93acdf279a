"""Claude Code's session files, and what `claude -p --output-format stream-json` prints.

`claude_code_files` adds the lines that subagents wrote to files of their own.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files.json_records import read_json_records
from ruverbench_cli.core.files.text import stamp, suffix_of, unpacked_name
from ruverbench_cli.core.records import Message
from ruverbench_cli.inputs.logs import chat
from ruverbench_cli.inputs.logs.base import (
    Format,
    JsonObject,
    Notes,
    Transcript,
    as_object,
    as_text,
    type_of,
)
from ruverbench_cli.inputs.logs.blocks import media_note, unknown_turn

_SESSION_FOLDERS = {"subagents", "tool-results"}
_HOUSEKEEPING = ("agent-acompact-", "agent-aprompt_suggestion-")
_LINES_BEFORE_A_TURN = 200


def subagent_files(path: Path, lines: list[Any], notes: Notes) -> list[Path]:
    """Those of the sessions in `lines`, which were read from `path`."""
    main = (line for line in lines if isinstance(line, dict) and not line.get("isSidechain"))
    sessions = {type_of(line, "sessionId") for line in main if "message" in line} - {""}
    if not sessions:
        return []
    # An id is the log's own text, and must not lead out of its folder.
    names = {_stem(path), *(name for name in sessions if name.replace("-", "").isalnum())}
    folders = (path.parent / name[:200] / "subagents" for name in sorted(names))
    files = [file for folder in folders for file in sorted(folder.rglob("agent-*.jsonl*"))]
    beside = _subagents_in(path.parent, stamp(path.parent))
    files += [file for file, session in beside.items() if session in sessions and file != path]
    kept = [file for file in files if not _is_housekeeping(file)]
    notes.leave_out("the program's own subagents", len(files) - len(kept))
    return kept


def subagent_name(file: Path) -> str:
    return _stem(file).removeprefix("agent-")


def belongs_to_a_session(path: Path) -> bool:
    """A subagent's file without its session is a log of its own, or it would go unseen."""
    if path.name == "sessions-index.json":
        return True
    for folder in path.parents:
        if folder.name in _SESSION_FOLDERS:
            project, name = folder.parent.parent, folder.parent.name
            if name in _sessions_in(project, stamp(project)):
                return True
    if not path.name.startswith("agent-"):
        return False
    session = _subagents_in(path.parent, stamp(path.parent)).get(path)
    return session in _sessions_in(path.parent, stamp(path.parent))


@lru_cache(maxsize=16)
def _subagents_in(folder: Path, _stamp: object) -> dict[Path, str]:
    """Each one's session. Cached, or each of a folder's logs would read all the others."""
    turns = {file: _first_turn(file) for file in sorted(folder.glob("agent-*.jsonl*"))}
    return {
        file: type_of(turn, "sessionId") for file, turn in turns.items() if turn.get("isSidechain")
    }


@lru_cache(maxsize=16)
def _sessions_in(folder: Path, _stamp: object) -> set[str]:
    names = set()
    for file in folder.glob("*.jsonl*"):
        turn = _first_turn(file)
        if turn and not turn.get("isSidechain"):
            names |= {_stem(file), type_of(turn, "sessionId")}
    return names


def _is_housekeeping(file: Path) -> bool:
    if file.name.startswith(_HOUSEKEEPING):
        return True
    return type_of(_first_turn(file).get("message"), "content") == "Warmup"


def _first_turn(file: Path) -> JsonObject:
    return next(
        (line for line in _first_lines(file) if {"sessionId", "message"} <= line.keys()), {}
    )


def _first_lines(file: Path) -> Iterator[JsonObject]:
    if suffix_of(file) != ".jsonl":
        return
    try:
        for record in islice(read_json_records(file, []), _LINES_BEFORE_A_TURN):
            if isinstance(record.value, dict):
                yield record.value
    except InputError:
        return  # reading it in full will say what is wrong


def _stem(path: Path) -> str:
    return unpacked_name(path).stem


_MARKS = {"sessionId", "isSidechain", "isCompactSummary", "parentUuid", "parent_tool_use_id"}
_BOOKKEEPING = {"file-history-snapshot", "attribution-snapshot", "queue-operation", "progress"}
_BOOKKEEPING |= {"summary", "custom-title", "ai-title", "tag", "last-prompt", "pr-link", "mode"}
_BOOKKEEPING |= {"agent-name", "agent-color", "agent-setting", "permission-mode", "worktree-state"}
_BOOKKEEPING |= {"system", "result", "stream_event", "rate_limit_event", "tool_progress"}
_BOOKKEEPING |= {"tool_use_summary", "content-replacement", "task-summary"}
# Attachments are what the program adds to the model's context between turns.
_REMINDERS = {"todo_reminder", "task_reminder", "skill_listing", "deferred_tools_delta"}
_REMINDERS |= {"agent_listing_delta", "command_permissions", "date_change", "token_usage"}
_REMINDERS |= {"budget_usd", "compact_file_reference"}
_CONTEXT = {"file", "directory", "nested_memory", "edited_text_file", "selected_lines_in_ide"}
_CONTEXT |= {"opened_file_in_ide", "diagnostics", "invoked_skills", "mcp_instructions_delta"}
_CONTEXT |= {"plan_mode", "plan_mode_exit", "plan_file_reference", "auto_mode"}
_RUN_LOCALLY = ("<local-command-", "<bash-input>", "<bash-stdout>")
_COMMANDS = ("<command-name>", "<command-message>")


@dataclass(frozen=True, slots=True)
class _Step:
    line: JsonObject
    turns: list[Message]
    subagent: str
    position: int


def detect(value: object) -> bool:
    lists = [value] if isinstance(value, list) else []
    return any(any(map(_is_ours, lines)) for lines in (*lists, *chat.turn_lists(value)))


def read(value: Any, notes: Notes) -> list[Transcript]:
    if chat.holds_records(value):
        return chat.read(value, notes, lambda lines, _: _ordered(_steps(lines, notes), notes))
    transcripts = []
    for name, lines in _sessions(value if isinstance(value, list) else [value], notes).items():
        steps = _steps(lines, notes)
        transcripts.append(Transcript(tuple(_ordered(steps, notes)), id=name, task=_task(steps)))
    return transcripts


def _sessions(lines: list[Any], notes: Notes) -> dict[str, list[JsonObject]]:
    """A resumed session starts with a copy of the earlier one, which keeps its old id."""
    sessions: dict[str, list[JsonObject]] = {}
    owners: dict[object, str] = {}
    resumed_as: dict[str, str] = {}
    name, waiting = None, []
    for line in notes.each(lines):
        own = as_text(as_object(line, "each line").get("sessionId") or line.get("session_id"))
        waiting.append(line)
        if not own and not _is_turn(line):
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


def _steps(lines: list[Any], notes: Notes) -> list[_Step]:
    steps: list[_Step] = []
    by_id: dict[str, _Step] = {}
    unnamed = 0
    for line in notes.each(lines):
        line_id = type_of(as_object(line, "each line"), "uuid")
        if line_id in by_id and by_id[line_id].line.get("message") == line.get("message"):
            notes.leave_out("repeated lines")
            continue
        subagent = as_text(line.get("parent_tool_use_id"))
        if line.get("isSidechain"):
            parent = by_id.get(type_of(line, "parentUuid"))
            subagent = as_text(line.get("agentId")) or (parent.subagent if parent else "")
            if not subagent:
                unnamed += 1
                subagent = str(unnamed)
        turns = _turns(line, steps[-1].line if steps else {}, notes)
        turns = [replace(turn, subagent=subagent) for turn in turns]
        steps.append(_Step(line, turns, subagent, len(steps)))
        if line_id:
            by_id[line_id] = steps[-1]
    return steps


def _turns(line: JsonObject, previous: JsonObject, notes: Notes) -> list[Message]:
    kind = type_of(line)
    if _is_turn(line) or kind in {"user", "assistant"}:
        follows_compaction = previous.get("subtype") == "compact_boundary"
        is_summary = line.get("isCompactSummary") or (
            follows_compaction and line.get("isSynthetic")
        )
        message = as_object(line["message"], "a message")
        if line.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
            # The program writes these, such as "API Error: 529", in the model's name.
            return chat.read_message(message, notes, "system")
        return chat.read_message(message, notes, "summary" if is_summary else "")
    if kind == "attachment":
        return _attachment(as_object(line["attachment"], "an attachment"), notes)
    if kind in _BOOKKEEPING:
        notes.leave_out(f"{kind} lines")
        return []
    return [unknown_turn(kind, line, notes)]


def _attachment(attachment: JsonObject, notes: Notes) -> list[Message]:
    kind = type_of(attachment)
    if kind == "queued_command":
        # What the user typed while the agent worked, or a background task's notice.
        is_typed = attachment.get("commandMode", "prompt") == "prompt"
        role = "user" if is_typed else "system"
        return chat.read_message({"content": attachment["prompt"]}, notes, role)
    if kind in _REMINDERS:
        notes.leave_out(f"{kind} attachments")
        return []
    if (media := type_of(attachment.get("content"))) in {"image", "pdf"}:
        attachment = {**attachment, "content": media_note(media, notes)}
    if kind in _CONTEXT or kind.startswith("hook_"):
        return [Message("system", as_text(attachment))]
    return [unknown_turn(kind, attachment, notes)]


def _ordered(steps: list[_Step], notes: Notes) -> list[Message]:
    """Subagents' turns are stored apart. They stand before the first main turn that is later."""
    waiting: dict[str, deque[_Step]] = defaultdict(deque)
    for step in steps:
        waiting[step.subagent].append(step)
    main = waiting.pop("", deque())
    subagents = set(waiting)
    ordered: list[Message] = []
    for step in main:
        answering = type_of(step.line.get("toolUseResult"), "agentId")
        if answering and answering not in subagents:
            notes.warn("a subagent's own log is missing, so the judge sees only its answer")
        for name, pending in list(waiting.items()):
            while pending and _comes_first(pending[0], step, name == answering):
                ordered += pending.popleft().turns
            if not pending:
                del waiting[name]
        ordered += step.turns
    return ordered + [turn for rest in waiting.values() for step in rest for turn in step.turns]


def _comes_first(step: _Step, main: _Step, is_its_result: bool) -> bool:
    if step.position < main.position:
        return True
    time, main_time = type_of(step.line, "timestamp"), type_of(main.line, "timestamp")
    if time and main_time and time != main_time:
        return time < main_time
    return is_its_result


def _task(steps: list[_Step]) -> str | None:
    """The first prompt. A command such as `/clear` is none; one such as `/init` stands for one."""
    said = [
        (bool(step.line.get("isMeta")), turn.text)
        for step in steps
        for turn in step.turns
        if turn.role == "user" and turn.text and not turn.subagent
    ]
    for at, (is_meta, text) in enumerate(said):
        if is_meta or text.startswith(_RUN_LOCALLY):
            continue
        if not text.startswith(_COMMANDS):
            return text
        for next_is_meta, expansion in said[at + 1 : at + 2]:
            if next_is_meta and not expansion.startswith(("Caveat:", *_RUN_LOCALLY)):
                return f"{text}\n{expansion}"
    return None


def _is_turn(line: object) -> bool:
    return isinstance(line, dict) and bool(chat.role_of(line.get("message")))


def _is_ours(line: Any) -> bool:
    if _is_turn(line):
        return not _MARKS.isdisjoint(line)
    kind = type_of(line)
    return kind == "file-history-snapshot" or (kind == "summary" and "leafUuid" in line)


FORMAT = Format("Claude Code", detect, read)
