"""Codex's session files, which it calls rollouts."""

from dataclasses import dataclass, field
from typing import Any

from ruverbench_cli.core.records import Message
from ruverbench_cli.inputs.logs.base import (
    SEPARATE_SUBAGENT,
    Format,
    JsonObject,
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
class _Rollout:
    meta: JsonObject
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
    rollouts = [_Rollout({})]
    for line in notes.each(lines):
        rollout = rollouts[-1]
        item = as_object(as_object(line, "each line").get("payload", line), "a payload")
        kind = type_of(line) or type_of(line, "record_type")
        if kind == "session_meta" or _is_early_header(line):
            # A fork starts with its own header, and then has its parent's.
            if not rollout.meta:
                rollout.meta = item
            elif rollout.turns and item.get("id") != rollout.meta.get("id"):
                rollouts.append(_Rollout(item))
        elif kind in _BOOKKEEPING or (kind == "response_item" and type_of(item) in _BOOKKEEPING):
            notes.leave_out(f"{kind if kind in _BOOKKEEPING else type_of(item)} lines")
            if type_of(item) == "user_message":
                rollout.typed.append(as_text(item.get("message")))
        elif kind == "compacted":
            notes.leave_out("history repeated at a compaction")
            if summary := as_text(item.get("message")):
                rollout.turns.append(Message("summary", summary))
        elif kind == "response_item" or "payload" not in line:
            rollout.turns += read_item(item, notes)
        else:
            rollout.turns.append(unknown_turn(kind, line, notes))
    return [_transcript(rollout, notes) for rollout in rollouts]


def _transcript(rollout: _Rollout, notes: Notes) -> Transcript:
    meta, turns = rollout.meta, rollout.turns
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
    typed = [*rollout.typed, *(text for text in asked if not text.startswith(_SENT_AS_THE_USER))]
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
