"""Inspect's logs: a transcript for each sample and epoch, without its target or scores."""

import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files import text as limits
from ruverbench_cli.core.files.json_records import parse
from ruverbench_cli.core.files.text import MB, decode, opened, record_too_large
from ruverbench_cli.core.work import LogFacts, Message, ToolCall
from ruverbench_cli.inputs.logs.base import (
    Format,
    JsonObject,
    LogError,
    Notes,
    Transcript,
    as_list,
    as_text,
    time_of,
    type_of,
)
from ruverbench_cli.inputs.logs.blocks import ENCRYPTED, Turn, join, media_note, result_text
from ruverbench_cli.inputs.logs.chat import ROLES, leave_out_fields

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_MAX_SAMPLES = 1_000_000
_SCORING = ("scorer", "scorers")
_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD}
_DAMAGE = (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, RuntimeError, ValueError)
_CHUNK_BYTES = 4096


class _SampleEvents(NamedTuple):
    tools: list[JsonObject]
    subagents: dict[str, list[tuple[str, JsonObject]]]
    """By the call that started them: each subagent's name, and a message of its own."""


class _Scope(NamedTuple):
    is_scoring: bool = False
    tool_span: str = ""
    """The outermost span of a tool that it lies in."""
    agent: str = ""


def _read_events(
    events: list[JsonObject], messages: list[JsonObject], notes: Notes
) -> _SampleEvents:
    """A scorer calls models too. Nothing of that is read, since it holds the grade."""
    spans: dict[object, _Scope] = {}
    call_of: dict[str, str] = {}
    tools: dict[str, JsonObject] = {}
    subagents: dict[str, list[tuple[str, JsonObject]]] = {}
    shown = {call["id"] for message in messages for call in as_list(message.get("tool_calls"))}
    newest_tool_span, has_subagent = "", set()
    for event in events:
        kind, span = event["event"], spans.get(event.get("span_id"), _Scope())
        if kind == "step" and event.get("type") in _SCORING:  # logs from before there were spans
            break
        if kind == "span_begin":
            spans[event["id"]] = _inside(spans.get(event.get("parent_id"), _Scope()), event)
            if spans[event["id"]].tool_span == event["id"]:
                newest_tool_span = event["id"]
        elif span.is_scoring or kind not in ("model", "tool"):
            continue
        elif kind == "tool" and newest_tool_span and newest_tool_span not in call_of:
            call_of[newest_tool_span] = event["id"]
        elif span.tool_span:
            if kind == "model":
                has_subagent.add(span.tool_span)
            if span.tool_span in has_subagent and (message := _reply_of(event)):
                turns = subagents.setdefault(call_of.get(span.tool_span, ""), [])
                turns.append((span.agent, message))
        elif kind == "model":
            tools |= {tool["name"]: tool for tool in as_list(event.get("tools"))}
            calls = as_list(_reply_of(event).get("tool_calls"))
            # The call that submits an answer is rewritten as text in the messages.
            if any(call["id"] not in shown and call["function"] != "submit" for call in calls):
                notes.miss("tool calls that are in the events but not the messages are not shown")
    return _SampleEvents(list(tools.values()), subagents)


def _inside(parent: _Scope, event: JsonObject) -> _Scope:
    kind = event.get("type")
    tool_span = parent.tool_span or (event["id"] if kind == "tool" else "")
    is_named = kind == "agent" or tool_span == event["id"]
    agent = as_text(event["name"]) if is_named else parent.agent
    return _Scope(parent.is_scoring or kind in _SCORING, tool_span, agent)


def _reply_of(event: JsonObject) -> JsonObject:
    if event["event"] == "model":
        choices = event["output"].get("choices")
        return dict(choices[0]["message"]) if choices else {}
    result = {"role": "tool", "tool_call_id": event["id"], "function": event["function"]}
    return result | {"content": event.get("result"), "error": event.get("error")}


_USED = {"id", "epoch", "input", "messages", "output", "events", "attachments", "error", "limit"}


def detect(value: object) -> bool:
    if isinstance(value, dict) and {"version", "eval"} <= value.keys():
        return isinstance(value["eval"], dict) and "task" in value["eval"]
    samples = as_list(value)
    keys = {"id", "epoch", "input", "target", "messages"}
    return bool(samples) and all(isinstance(s, dict) and keys <= s.keys() for s in samples)


def read(value: Any, notes: Notes) -> list[Transcript]:
    if not isinstance(value, dict) or "eval" not in value:
        return [_sample(sample, {}, notes) for sample in as_list(value)]
    if value.get("status") != "success":
        notes.warn("the evaluation did not finish")
    found = [_sample(sample, value["eval"], notes) for sample in as_list(value.get("samples"))]
    return [*found, *_missing(value, {(each.id, each.attempt) for each in found})]


def _missing(log: JsonObject, found: set[tuple[str, str]]) -> list[Transcript]:
    """The samples that were planned and are not there, so that they count as ungraded."""
    plan, results = log["eval"], log.get("results") or {}
    dataset, config = plan.get("dataset") or {}, plan.get("config") or {}
    epochs, ids = config.get("epochs") or 1, as_list(dataset.get("sample_ids"))
    is_finished = log.get("status") == "success"
    stops = as_list((results.get("early_stopping") or {}).get("early_stops"))
    found = found | {(as_text(stop["id"]), as_text(stop["epoch"])) for stop in stops}
    planned = len(ids) * epochs or log.get("total_samples") or results.get("total_samples")
    if not planned and not is_finished:
        is_sliced = config.get("limit") or config.get("sample_id")
        planned = max(len(found) + 1, 0 if is_sliced else (dataset.get("samples") or 0) * epochs)
    if (planned or 0) > _MAX_SAMPLES:
        raise LogError(f"plans more than the limit of {_MAX_SAMPLES:,} samples")
    keys = [(as_text(name), str(epoch)) for name in ids for epoch in range(1, epochs + 1)]
    keys = [key for key in keys if key not in found]
    if not ids:
        keys = [(f"missing-{at}", "1") for at in range(1, (planned or 0) - len(found) + 1)]
    failure = "the evaluation's log does not hold this sample"
    return [Transcript((), id=name, attempt=epoch, failure=failure) for name, epoch in keys]


def unpack(path: Path) -> JsonObject:
    """An `.eval` archive, as the same log in JSON."""
    headers = ("header.json", "_journal/start.json")
    members = read_json_members(
        path, lambda name: name in headers or (name.startswith("samples/") and name[-1] != "/")
    )
    header = next((members[name] for name in headers if name in members), None)
    if not isinstance(header, dict) or not detect(header):
        raise InputError(f"{path}: is not an Inspect log: the archive has no header")
    samples = [members[name] for name in members if name not in headers]
    if not all(isinstance(sample, dict) and "messages" in sample for sample in samples):
        raise InputError(f"{path}: holds samples in several parts, which is not read")
    return header | {"samples": samples}


def _sample(sample: JsonObject, plan: JsonObject, notes: Notes) -> Transcript:
    name, epoch = as_text(sample["id"]), as_text(sample["epoch"])
    if sample.get("invalidation"):
        return Transcript((), id=name, attempt=epoch, failure="it is marked as invalidated")
    leave_out_fields(sample, _USED, notes)
    attachments = sample.get("attachments") or {}
    entries = _resolved(sample["messages"], attachments)
    events = _read_events(as_list(sample.get("events")), entries, notes)
    events = _SampleEvents(*_resolved(list(events), attachments))
    messages = list(_conversation(entries, events, notes))
    if not messages:
        given = sample["input"]
        entries = [{"role": "user", "content": given}] if isinstance(given, str) else given
        messages = [turn for entry in entries for turn in _message(entry, notes)]
    # A solver may set the output that is scored without adding it to the messages.
    output = _resolved(as_text((sample.get("output") or {}).get("completion")), attachments)
    said = "".join(m.text for m in messages if m.role == "assistant" and not m.subagent)
    if "".join(output.split()) not in "".join(said.split()):
        messages.append(Message("assistant", output))
    if limit := sample.get("limit"):
        messages.append(Message("system", f"[stopped: {limit['type']} limit]"))
    if error := sample.get("error"):
        if not any(message.role == "assistant" for message in messages):
            return Transcript((), id=name, attempt=epoch, failure="it failed before any reply")
        notes.warn("a sample ended in an error, and is graded as far as it got")
        messages.append(Message("system", f"[stopped: error] {error['message']}"))
    started = time_of(sample.get("started_at") or plan.get("created"))
    facts = LogFacts(model=type_of(plan, "model"), started=started)
    return Transcript(tuple(messages), as_text(events.tools or ""), name, epoch, facts=facts)


def _conversation(
    entries: list[JsonObject], events: _SampleEvents, notes: Notes
) -> Iterator[Message]:
    """A subagent's turns go before the result of the call that started it."""
    waiting = {
        call_id: [
            replace(turn, subagent=name) for name, entry in turns for turn in _message(entry, notes)
        ]
        for call_id, turns in events.subagents.items()
    }
    retold: list[Message] = []
    for entry in entries:
        for turn in _message(entry, notes):
            if _retells(turn, retold):
                continue
            retold = waiting.pop(turn.tool_call_id, [])
            yield from retold
            yield turn
    for turns in waiting.values():
        yield from turns


def _retells(turn: Message, subagent: list[Message]) -> bool:
    """After a handoff, the other agent's turns are copied in, their results as the user's words."""
    if turn.role == "assistant":
        return bool(subagent) and turn.text.startswith(f"[{subagent[0].subagent}]")
    results = (result for result in subagent if result.role == "tool")
    if turn.role == "tool":
        return any(result.tool_call_id == turn.tool_call_id for result in results)
    return any(result.marked_text == turn.text for result in results)


def _message(entry: JsonObject, notes: Notes) -> list[Message]:
    is_summary = entry["role"] == "user" and (entry.get("metadata") or {}).get("summary") is True
    role = "summary" if is_summary else ROLES[entry["role"]]
    if role == "tool":
        name, call_id = as_text(entry.get("function")), as_text(entry.get("tool_call_id"))
        failed = bool(entry.get("error"))
        turn = Turn(role, notes, tool_name=name, tool_call_id=call_id, failed=failed)
    else:
        turn = Turn(role, notes)
    if error := entry.get("error"):
        turn.say(as_text(error["message"]))
    for block in as_list(entry["content"] or None):
        _add_block(turn, block, notes)
    turn.call(*(_call(call, "function") for call in as_list(entry.get("tool_calls"))))
    return turn.messages()


def _add_block(turn: Turn, block: Any, notes: Notes) -> None:
    kind = type_of(block)
    if kind == "reasoning":
        if block.get("redacted"):
            notes.leave_out(ENCRYPTED)
        readable = None if block.get("redacted") else block["reasoning"]
        turn.think(as_text(readable or block.get("summary")))
    elif kind == "tool_use":
        call = _call(block, "name")
        turn.call(call)
        error = as_text(block.get("error") or "")
        text = join([error, result_text(block["result"], notes)])
        turn.result(text, call.id, call.name, bool(error))
    elif kind in ("image", "audio", "video", "document"):
        turn.say(media_note(kind, notes, block))
    else:
        turn.add([block])


def _call(call: JsonObject, name_key: str) -> ToolCall:
    return ToolCall(as_text(call[name_key]), as_text(call["arguments"]), as_text(call["id"]))


def _resolved(value: Any, attachments: dict[str, str]) -> Any:
    """Long texts are stored once, and referred to by their hash."""
    if isinstance(value, list | tuple):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    if isinstance(value, str) and value.startswith(("attachment://", "tc://")):
        return attachments.get(value.partition("://")[2], value)
    return value


def read_json_members(path: Path, is_wanted: Callable[[str], bool]) -> dict[str, Any]:
    """A zip's wanted members by name, within the limits of a file that is not packed.

    Of two with one name, the later replaces the earlier.
    """
    with opened(path, limits.MAX_DOCUMENT_BYTES) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = {m.filename: m for m in archive.infolist() if is_wanted(m.filename)}
                _check_members(path, list(members.values()))
                return {name: _json(archive, member, path) for name, member in members.items()}
        except _DAMAGE as error:
            raise InputError(f"{path}: is not a zip archive that can be read: {error}") from None


def _check_members(path: Path, members: list[zipfile.ZipInfo]) -> None:
    """Declared sizes can be trusted: no more is ever read, and a false one fails the checksum."""
    size = sum(member.file_size for member in members)
    if size > limits.MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{path}: unpacks to {size / MB:,.0f} MB, over the limit of "
            f"{limits.MAX_DOCUMENT_BYTES / MB:,.0f} MB for this kind of file; split it"
        )
    for member in members:
        if member.file_size > limits.MAX_RECORD_BYTES:
            raise record_too_large(str(_place(path, member)))
        if member.compress_type not in _METHODS:
            raise InputError(f"{_place(path, member)}: is packed by neither deflate nor zstd")


def _json(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> Any:
    with archive.open(member) as file:
        # One read of the whole would unpack everything before it looks at the declared size.
        data = b"".join(iter(lambda: file.read(_CHUNK_BYTES), b""))
    place = _place(path, member)
    return parse(decode(data, place), place, 1)


def _place(path: Path, member: zipfile.ZipInfo) -> Path:
    return Path(f"{path}/{member.filename}")


FORMAT = Format("Inspect", detect, read)
