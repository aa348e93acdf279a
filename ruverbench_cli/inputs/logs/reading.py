"""The one way in: a JSON value or a file, to its transcripts or to the text that it is."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files.json_records import Record, is_json_lines, parse, read_json
from ruverbench_cli.core.files.text import excerpt, read_text, suffix_of
from ruverbench_cli.inputs.logs import (
    atif,
    chat,
    claude_code,
    codex,
    codex_exec,
    gemini,
    gemini_cli,
    inspect_ai,
    langchain,
    mini_swe_agent,
    openhands,
    otel,
    response_items,
    swe_agent,
)
from ruverbench_cli.inputs.logs.base import (
    Format,
    JsonObject,
    LogError,
    Notes,
    Transcript,
    as_text,
    type_of,
)
from ruverbench_cli.inputs.logs.blocks import are_blocks
from ruverbench_cli.inputs.logs.chat import ROLES

_SPEAKER_KEYS = {"role", "speaker", "from", "author", "sender", "source", "actor", "who", "type"}
_SPEAKER_KEYS |= {"kind", "event"}
_SPEAKERS = {*ROLES, "agent", "bot", "gpt", "chatbot", "gemini", "claude", "llm", "customer"}
_SPEAKERS -= {"function", "model", "system"}  # more often the `type` of something else
_SAID = {"content", "text", "value", "message", "msg", "parts", "body", "utterance", "data", "said"}
_STEPS = {"tool_call", "tool_use", "tool_result", "function_call", "function_call_output"}
_STEPS |= {"user_message", "assistant_message", "agent_message"}
_TELLING_KEYS = (
    {"tool_calls"},
    {"toolCalls"},
    {"role", "content"},
    {"role", "parts"},
    {"action", "observation"},
    {"user", "assistant"},
    {"human", "ai"},
)


def looks_like_conversation(value: object) -> bool:
    pending = [value]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            if _looks_like_turn(node):
                return True
            pending += node.values()
    return False


def _looks_like_turn(node: JsonObject) -> bool:
    if any(keys <= node.keys() for keys in _TELLING_KEYS):
        return True
    labels = {type_of(node, key).lower().replace("-", "_") for key in _SPEAKER_KEYS}
    return bool(labels & _STEPS or (labels & _SPEAKERS and _SAID & node.keys()))


__all__ = [
    "FORMATS",
    "LOG_SUFFIXES",
    "LogError",
    "Parsed",
    "Transcript",
    "is_framework_record",
    "is_part_of_another_log",
    "read_file",
    "read_value",
]

# The first to detect a value reads it. Many formats hold chat messages, so those come last.
FORMATS: tuple[Format, ...] = (
    claude_code.FORMAT,
    swe_agent.FORMAT,
    mini_swe_agent.FORMAT,
    atif.FORMAT,
    openhands.FORMAT,
    langchain.FORMAT,
    inspect_ai.FORMAT,
    otel.FORMAT,
    codex.FORMAT,
    codex_exec.FORMAT,
    gemini_cli.FORMAT,
    gemini.FORMAT,
    response_items.FORMAT,
    chat.FORMAT,
)
LOG_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".eval")


@dataclass(frozen=True, slots=True)
class Parsed:
    format: str
    transcripts: tuple[Transcript, ...] = ()
    text: str = ""
    """What a judge reads when there is no transcript."""
    notes: Notes = field(default_factory=Notes)

    @property
    def warnings(self) -> list[str]:
        unknown = self.notes.unknown
        if not unknown:
            return self.notes.warnings
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in unknown.most_common(5))
        more = f" and {len(unknown) - 5:,} more types" if len(unknown) > 5 else ""
        return [*self.notes.warnings, f"unknown blocks are shown as JSON: {kinds}{more}"]


def read_value(value: object, speaker: str = "assistant") -> Parsed:
    """A field's value. Bare content blocks are a turn of `speaker`. Raises `LogError`."""
    if isinstance(value, str):
        return Parsed("text", text=value)
    if parsed := _as_log(value, speaker):
        is_one_story = parsed.format == claude_code.FORMAT.name and not chat.holds_records(value)
        return _as_one_transcript(parsed) if is_one_story else parsed
    parsed = Parsed("structured output", text=as_text(value))
    if looks_like_conversation(value):
        parsed.notes.warn(
            "looks like a conversation, but is of no known format, so the judge reads all of it "
            "as JSON, with any grade that it holds; see `ruverbench show --help` for the formats"
        )
    return parsed


def read_file(path: Path) -> Parsed:
    """A log, or JSON that is plainly not one. Raises `InputError`."""
    notes = Notes()
    lines = _lines(path)
    lines += _subagent_lines(path, [line.value for line in lines], notes)
    values = [line.value for line in lines]
    # A file of one line may be a document, or a log that has only begun.
    value = values[0] if len(values) == 1 else values
    try:
        parsed = _as_log(value, "assistant", notes=notes, path=path)
        if parsed is None and len(values) == 1 and isinstance(value, dict):
            parsed = _as_log(values, "assistant", bare_blocks=False)
    except LogError as error:
        places = (line.where for line in lines if line.value is error.entry)
        raise InputError(f"{next(places, path)}: {error}") from None
    if parsed:
        return parsed
    if looks_like_conversation(value):
        raise InputError(f"{path}: is not a log of a known format; we read {format_names()}")
    return read_value(value)


def is_part_of_another_log(path: Path) -> bool:
    """Such a file is read with the log that it belongs to, and is no response of its own."""
    return claude_code.belongs_to_a_session(path) or atif.is_linked_file(path)


def is_framework_record(value: object) -> bool:
    """These have an id and messages, as a response has, but the messages need the rest."""
    return mini_swe_agent.detect(value) or inspect_ai.detect(value)


def format_names() -> str:
    return ", ".join(log_format.name for log_format in FORMATS)


def _as_log(
    value: object,
    speaker: str,
    bare_blocks: bool = True,
    notes: Notes | None = None,
    path: Path | None = None,
) -> Parsed | None:
    for log_format in FORMATS:
        if log_format.detect(value):
            return _read(log_format, value, notes or Notes(), path)
    if bare_blocks and isinstance(value, list) and are_blocks(value):
        return _read(chat.FORMAT, [{"role": speaker, "content": value}], Notes())
    return None


def _read(log_format: Format, value: object, notes: Notes, path: Path | None = None) -> Parsed:
    name = log_format.name
    try:
        if path and log_format.embed_files:
            log_format.embed_files(value, path)
        transcripts = log_format.read(value, notes)
        _check_texts(transcripts)
    except LogError as error:
        raise LogError(f"read as {name}: {error}", notes.current) from None
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        cause = f"no field {error}" if isinstance(error, KeyError) else "a field has the wrong type"
        where = "" if notes.current is None else f" in {excerpt(notes.current, 120)}"
        message = f"read as {name}: is not shaped like that format: {cause}{where}"
        raise LogError(message, notes.current) from None
    spoken = tuple(each for each in transcripts if each.messages or each.failure)
    if not spoken:
        raise LogError(f"read as {name}: holds no turns")
    if empty := len(transcripts) - len(spoken):
        notes.warn(f"transcripts without a turn, which are not graded: {empty:,}")
    return Parsed(name, spoken, notes=notes)


def _check_texts(transcripts: list[Transcript]) -> None:
    """A damaged log's number or list, passed on by a reader, would fail far from its cause."""
    for transcript in transcripts:
        texts = [transcript.tools, transcript.id, transcript.first_user_turn]
        for turn in transcript.messages:
            texts += (turn.text, turn.reasoning, turn.tool_name, turn.tool_call_id, turn.subagent)
            for call in turn.tool_calls:
                texts += (call.name, call.arguments, call.id)
        for text in texts:
            if not isinstance(text, str):
                raise LogError(f"has {excerpt(text)} where that format has text")


def _as_one_transcript(parsed: Parsed) -> Parsed:
    """The sessions in a task's field are all of that task, as when the user cleared the context."""
    turns = tuple(turn for transcript in parsed.transcripts for turn in transcript.messages)
    return replace(parsed, transcripts=(replace(parsed.transcripts[0], messages=turns),))


def _lines(path: Path) -> list[Record]:
    """A JSON file's one value, or a JSONL file's lines. Either is held in memory whole."""
    if suffix_of(path) == ".eval":
        return [Record(inspect_ai.unpack(path), path, 1)]
    if not is_json_lines(path):
        return [Record(read_json(path), path, 1)]
    lines = enumerate(read_text(path).split("\n"), 1)
    return [Record(parse(line, path, at), path, at) for at, line in lines if line.strip()]


def _subagent_lines(path: Path, values: list[Any], notes: Notes) -> list[Record]:
    lines = []
    for file in claude_code.subagent_files(path, values, notes):
        marks = {"agentId": claude_code.subagent_name(file), "isSidechain": True}
        for line in _lines(file):
            lines.append(line.holding(marks | line.value) if isinstance(line.value, dict) else line)
    return lines
