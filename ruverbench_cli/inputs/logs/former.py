"""How version 0.1.0 read each format. What this gives must never change, right or wrong.

A label's fingerprint is a hash of the reading that it was given on. Only by reading a file that way
again can we tell that an old label is about the file as it stands. RuVerBench's own outputs are
read this way too, so that their prompts and stored verdicts stay as they are.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from ruverbench_cli.core.work import Message, ToolCall
from ruverbench_cli.inputs.logs import (
    atif,
    chat,
    claude_code,
    claude_files,
    claude_records,
    codex,
    codex_exec,
    gemini_cli,
    openhands,
    otel,
)
from ruverbench_cli.inputs.logs.base import (
    Format,
    JsonObject,
    Notes,
    Transcript,
    as_list,
    as_text,
    type_of,
)
from ruverbench_cli.inputs.logs.blocks import (
    MEDIA_MARK,
    UNKNOWN,
    join,
    media_note,
    unknown_turn,
)
from ruverbench_cli.inputs.logs.gemini import read_parts
from ruverbench_cli.inputs.logs.response_items import read_item
from ruverbench_cli.inputs.logs.source import Source
from ruverbench_cli.inputs.logs.subagents import in_order

_IN_USE = ContextVar("former reading", default=False)
_ROLES = {"program": "user", UNKNOWN: "system"}


@contextmanager
def reading() -> Iterator[None]:
    """Within it, a case's own loader gives the former reading."""
    token = _IN_USE.set(True)
    try:
        yield
    finally:
        _IN_USE.reset(token)


def is_in_use() -> bool:
    return _IN_USE.get()


def read(log_format: Format, value: Any, source: Source | None) -> list[Transcript]:
    transcripts = _READERS.get(log_format.name, log_format.read)(
        value, Notes(source, is_former=True)
    )
    if log_format in (atif.FORMAT, codex_exec.FORMAT):
        transcripts = _changed(
            transcripts, lambda t: replace(t, failed=None), lambda t: t.role == "tool"
        )
    return [
        replace(
            each,
            messages=tuple(_plain(t) for t in each.messages if (t.role, t.text) != ("summary", "")),
            task=each.task and _unmarked(each.task),
        )
        for each in transcripts
    ]


def _plain(turn: Message) -> Message:
    """Without the fields that it did not have."""
    return Message(
        _ROLES.get(turn.role, turn.role),
        _unmarked(turn.marked_text),
        turn.reasoning,
        turn.tool_calls,
        "" if turn.role == UNKNOWN else turn.tool_name,
        turn.tool_call_id,
        turn.subagent,
    )


def _unmarked(text: str) -> str:
    return MEDIA_MARK.sub(r"[\1 not shown]", text)


_CLAUDE_BOOKKEEPING = re.compile(
    "file-history-snapshot|attribution-snapshot|queue-operation|progress|summary|custom-title"
    "|ai-title|tag|last-prompt|pr-link|mode|agent-(name|color|setting)|permission-mode"
    "|worktree-state|system|result|stream_event|rate_limit_event|tool_progress|tool_use_summary"
    "|content-replacement|task-summary"
)
_CLAUDE_REMINDERS = re.compile(
    "(todo|task)_reminder|skill_listing|(deferred_tools|agent_listing)_delta|command_permissions"
    "|date_change|token_usage|budget_usd|compact_file_reference"
)
_CLAUDE_CONTEXT = re.compile(
    "file|directory|nested_memory|edited_text_file|(selected_lines|opened_file)_in_ide|diagnostics"
    "|invoked_skills|mcp_instructions_delta|plan_(mode|mode_exit|file_reference)|auto_mode|hook_.*"
)
_RUN_LOCALLY = ("<local-command-", "<bash-input>", "<bash-stdout>")


def _claude_code(value: Any, notes: Notes) -> list[Transcript]:
    if notes.source and isinstance(value, list):
        value = [*value, *claude_files.subagent_lines(value, notes.source, notes)]
    if chat.holds_records(value):
        return chat.read(value, notes, lambda lines, _: _claude_session("", lines, notes).messages)
    sessions = claude_code.sessions_in(as_list(value), notes)
    return [_claude_session(name, lines, notes) for name, lines in sessions.items()]


def _claude_session(name: str, lines: list[Any], notes: Notes) -> Transcript:
    steps = claude_code.steps_of(lines, _claude_line, notes)
    turns = tuple(turn for step in in_order(step for _, step in steps) for turn in step.turns)
    said = [
        (bool(line.get("isMeta")), turn.text)
        for line, step in steps
        for turn in step.turns
        if turn.role == "user" and turn.text and not turn.subagent
    ]
    for at, (is_meta, text) in enumerate(said):
        if is_meta or text.startswith(_RUN_LOCALLY):
            continue
        if not text.startswith(claude_code.COMMANDS):
            return Transcript(turns, id=name, task=text)
        for next_is_meta, expansion in said[at + 1 : at + 2]:
            if next_is_meta and not expansion.startswith(("Caveat:", *_RUN_LOCALLY)):
                return Transcript(turns, id=name, task=f"{text}\n{expansion}")
    return Transcript(turns, id=name)


def _claude_line(line: JsonObject, previous: JsonObject, notes: Notes) -> list[Message]:
    if chat.role_of(line.get("message")):
        return chat.read_message(line["message"], notes, claude_records.fixed_role(line, previous))
    if type_of(line) != "attachment":
        return (
            [] if _CLAUDE_BOOKKEEPING.fullmatch(type_of(line)) else [unknown_turn("", line, notes)]
        )
    attachment, kind = line["attachment"], type_of(line["attachment"])
    if kind == "queued_command":
        role = "user" if attachment.get("commandMode", "prompt") == "prompt" else "system"
        return chat.read_message({"content": attachment["prompt"]}, notes, role)
    if _CLAUDE_REMINDERS.fullmatch(kind):
        return []
    if (media := type_of(attachment.get("content"))) in {"image", "pdf"}:
        attachment = {**attachment, "content": media_note(media, notes)}
    if _CLAUDE_CONTEXT.fullmatch(kind):
        return [Message("system", as_text(attachment))]
    return [unknown_turn("", attachment, notes)]


_CODEX_BOOKKEEPING = {"event_msg", "turn_context", "world_state", "ghost_snapshot", "state"}
_CODEX_BOOKKEEPING |= {"token_usage_record", "security_risk_score"}
_CODEX_BOOKKEEPING |= {"inter_agent_communication_metadata"}
_CODEX_CONTEXT = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")


def _codex(lines: list[Any], notes: Notes) -> list[Transcript]:
    rollouts: list[tuple[JsonObject, list[Message], list[str]]] = [({}, [], [])]
    for line in lines:
        meta, turns, typed = rollouts[-1]
        item, kind = line.get("payload", line), type_of(line) or type_of(line, "record_type")
        if kind == "session_meta" or codex.is_early_header(line):
            if not meta:
                meta.update(item)
            elif turns and item.get("id") != meta.get("id"):
                rollouts.append((dict(item), [], []))
        elif (type_of(item) if kind == "response_item" else kind) in _CODEX_BOOKKEEPING:
            if type_of(item) == "user_message":
                typed.append(as_text(item.get("message")))
        elif kind == "compacted":
            turns.append(Message("summary", as_text(item.get("message"))))
        elif kind == "response_item" or "payload" not in line:
            turns += read_item(item, notes)
        else:
            turns.append(unknown_turn("", line, notes))
    transcripts = []
    for meta, turns, typed in rollouts:
        asked = (turn.text for turn in turns if turn.role == "user")
        typed += (text for text in asked if not text.startswith(_CODEX_CONTEXT))
        tools, task = as_text(meta.get("dynamic_tools") or ""), next(filter(None, typed), "")
        transcripts.append(Transcript(codex.with_prompts(meta, turns), tools, task=task))
    return transcripts


def _gemini_cli(value: Any, notes: Notes) -> list[Transcript]:
    transcripts = []
    for lines in gemini_cli.sessions_in(value, notes):
        is_saved = gemini_cli.is_header(lines[0])
        turns = tuple((_gemini_saved if is_saved else gemini_cli.streamed)(lines, notes))
        asked = (turn.text for turn in turns if turn.role == "user" and turn.text)
        task = next((text for text in asked if not text.startswith("<session_context>")), "")
        transcripts.append(Transcript(turns, task=task))
    return transcripts


def _gemini_saved(lines: list[JsonObject], notes: Notes) -> Iterator[Message]:
    entries: dict[object, JsonObject] = {}
    for line in lines:
        if {"$set", "$rewindTo", "$patch"} & line.keys() or gemini_cli.is_header(line):
            for entry in line.get("$set", line).get("messages", []):
                entries.setdefault(entry.get("id") or len(entries), entry)
        else:
            entries[line.get("id") or len(entries)] = line
    results: set[Message] = set()
    for entry in entries.values():
        if type_of(entry) == "gemini":
            results.update(turns := list(map(_plain, _gemini_reply(entry, notes))))
            yield from turns
        elif type_of(entry) == "user":
            for turn in map(_plain, read_parts("user", entry["content"], notes)):
                if turn.role == "user" and turn.text.lstrip().startswith("<state_snapshot>"):
                    yield replace(turn, role="summary")
                elif not (turn.tool_call_id and turn in results):
                    yield turn
        elif type_of(entry) == "error":
            yield Message("system", as_text(entry["content"]), failed=True)
        elif type_of(entry) not in gemini_cli.ON_SCREEN:
            yield unknown_turn("", entry, notes)


def _gemini_reply(entry: JsonObject, notes: Notes) -> list[Message]:
    turn = gemini_cli.spoken(entry, entry.get("content"), notes)
    for call in as_list(entry.get("toolCalls")):
        if parts := call.get("result"):
            texts = [part.marked_text for part in read_parts("tool", parts, notes)]
        else:
            texts = [f"[{call.get('status', 'no result')}]", as_text(call.get("resultDisplay"))]
        turn.result(join(texts), as_text(call.get("id")), as_text(call["name"]))
    return turn.messages()


class _FormerThread(otel.Thread):
    def may_be_same(self, asked: ToolCall, run: ToolCall) -> bool:
        return asked.name == run.name and not (asked.id and run.id)

    def paired(self, inputs: list[Message]) -> list[Message]:
        return inputs


def _openhands(value: Any, notes: Notes) -> list[Transcript]:
    def in_text(turn: Message) -> Message:
        text, image = turn.text, ""
        if not turn.tool_name and (found := re.search(r"\n?\[image not shown.{,18}\]$", text)):
            text, image = text[: found.start()], found[0].lstrip()
        return replace(turn, text=join([text, f"[exit code {turn.exit_code}]", image]))

    return _changed(openhands.read(value, notes), in_text, _has_code)


def _codex_exec(value: Any, notes: Notes) -> list[Transcript]:
    def in_text(turn: Message) -> Message:
        output, word, status = f"\n{turn.text}".rpartition("\nstatus: ")
        lines = [output[1:], word[1:] + status] if word else [turn.text, ""]
        return replace(turn, text=join([lines[0], f"exit_code: {turn.exit_code}", lines[1]]))

    return _changed(codex_exec.read(value, notes), in_text, _has_code)


def _has_code(turn: Message) -> bool:
    return turn.exit_code is not None


def _changed(
    found: list[Transcript], change: Callable[[Message], Message], where: Callable[[Message], bool]
) -> list[Transcript]:
    return [
        replace(each, messages=tuple(change(t) if where(t) else t for t in each.messages))
        for each in found
    ]


_READERS: dict[str, Callable[[Any, Notes], list[Transcript]]] = {
    "Claude Code": _claude_code,
    "Codex": _codex,
    "codex exec": _codex_exec,
    "Gemini CLI": _gemini_cli,
    "OpenHands": _openhands,
    "OpenTelemetry": lambda value, notes: otel.read(value, notes, _FormerThread),
}
