"""Codex's session files, which it calls rollouts."""

from dataclasses import dataclass, field
from typing import Any

from ruverbench_cli.core.records import Message
from ruverbench_cli.inputs.logs.base import (
    SEPARATE_SUBAGENT,
    Format,
    Notes,
    Transcript,
    as_object,
    as_text,
    type_of,
)
from ruverbench_cli.inputs.logs.blocks import unknown_turn
from ruverbench_cli.inputs.logs.response_items import read_item

# Events repeat the items for the screen.
_BOOKKEEPING = {"event_msg", "turn_context", "world_state", "ghost_snapshot", "token_usage_record"}
_BOOKKEEPING |= {"security_risk_score", "inter_agent_communication_metadata", "state"}
_SENT_AS_THE_USER = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")


@dataclass
class _Session:
    meta: dict[str, Any]
    turns: list[Message] = field(default_factory=list)
    typed: list[str] = field(default_factory=list)


def detect(value: object) -> bool:
    if not isinstance(value, list) or not value:
        return False
    if _is_early_header(value[0]):
        return any(type_of(line) == "message" for line in value)
    return any(
        type_of(line) in {"session_meta", "response_item"} and "payload" in line for line in value
    )


def read(lines: list[Any], notes: Notes) -> list[Transcript]:
    sessions = [_Session({})]
    for line in notes.each(lines):
        session = sessions[-1]
        item = as_object(as_object(line, "each line").get("payload", line), "a payload")
        kind = type_of(line) or type_of(line, "record_type")
        if kind == "session_meta" or _is_early_header(line):
            # A fork starts with its own header, and then has its parent's.
            if not session.meta:
                session.meta = item
            elif session.turns and item.get("id") != session.meta.get("id"):
                sessions.append(_Session(item))
        elif kind in _BOOKKEEPING or (kind == "response_item" and type_of(item) in _BOOKKEEPING):
            notes.leave_out(f"{kind if kind in _BOOKKEEPING else type_of(item)} lines")
            if type_of(item) == "user_message":
                session.typed.append(as_text(item.get("message")))
        elif kind == "compacted":
            notes.leave_out("history repeated at a compaction")
            if summary := as_text(item.get("message")):
                session.turns.append(Message("summary", summary))
        elif kind == "response_item" or "payload" not in line:
            session.turns += read_item(item, notes)
        else:
            session.turns.append(unknown_turn(kind, line, notes))
    return [_transcript(session, notes) for session in sessions]


def _transcript(session: _Session, notes: Notes) -> Transcript:
    meta, turns = session.meta, session.turns
    if isinstance(meta.get("source"), dict) and "subagent" in meta["source"]:
        notes.warn(SEPARATE_SUBAGENT)
    base = meta.get("base_instructions")
    prompts = [base["text"] if isinstance(base, dict) else base, meta.get("instructions")]
    system = [
        Message("system", prompt)
        for prompt in map(as_text, prompts)
        if turns and not any(prompt in turn.text for turn in turns)
    ]
    asked = (turn.text for turn in turns if turn.role == "user")
    typed = [*session.typed, *(text for text in asked if not text.startswith(_SENT_AS_THE_USER))]
    return Transcript(
        (*system, *turns),
        as_text(meta.get("dynamic_tools") or ""),
        as_text(meta.get("id")),
        task=next(filter(None, typed), ""),
    )


def _is_early_header(line: object) -> bool:
    """Early versions wrote bare items under a header without a type."""
    return isinstance(line, dict) and line.keys() - {"git"} == {"id", "timestamp", "instructions"}


FORMAT = Format("Codex", detect, read)
