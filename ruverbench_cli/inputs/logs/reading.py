"""The one way in: a JSON value or a file, to its transcripts or to the text that it is."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files.text import excerpt, suffix_of
from ruverbench_cli.core.work import Message
from ruverbench_cli.inputs.logs import (
    atif,
    chat,
    claude_code,
    claude_files,
    codex,
    codex_exec,
    former,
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
    LogError,
    Notes,
    Transcript,
    as_text,
    has_replied,
)
from ruverbench_cli.inputs.logs.blocks import are_blocks
from ruverbench_cli.inputs.logs.finishing import finished, with_media
from ruverbench_cli.inputs.logs.source import Source, header_of
from ruverbench_cli.inputs.logs.unknown import (
    HOW_TO_CONVERT,
    holds_turns,
    looks_like_conversation,
    may_be_log,
)

# The first to detect a value reads it. Many formats hold chat messages, so those come last.
FORMATS: tuple[Format, ...] = (
    codex.FORMAT,
    claude_code.FORMAT,
    swe_agent.FORMAT,
    mini_swe_agent.FORMAT,
    atif.FORMAT,
    openhands.FORMAT,
    langchain.FORMAT,
    inspect_ai.FORMAT,
    otel.FORMAT,
    codex_exec.FORMAT,
    gemini_cli.FORMAT,
    gemini.FORMAT,
    response_items.FORMAT,
    chat.FORMAT,
)
_TEXT, _STRUCTURED = "text", "structured output"
LOG_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".eval")


@dataclass(frozen=True, slots=True)
class Parsed:
    format: str
    transcripts: tuple[Transcript, ...] = ()
    text: str = ""
    """What a judge reads when there is no transcript."""
    notes: Notes = field(default_factory=Notes)
    is_session: bool = False

    @property
    def is_log(self) -> bool:
        return self.format not in {_TEXT, _STRUCTURED}

    @property
    def warnings(self) -> list[str]:
        blocks = [f"unknown blocks are shown as JSON: {_named(self.notes.unknown)}"]
        return [*self.notes.warnings, *(blocks if self.notes.unknown else ())]

    @property
    def unknown_records(self) -> tuple[str, list[str]]:
        """What to say of them, and their types."""
        what = f"record types of {self.format} that this version does not know, and leaves out"
        return what, list(self.notes.unknown_records)

    @property
    def all_warnings(self) -> list[str]:
        what, kinds = self.unknown_records
        return [*self.warnings, *([f"{what}: {', '.join(sorted(kinds))}"] if kinds else ())]

    def is_idle(self, transcript: Transcript) -> bool:
        """Whether it is a session in which nothing was asked, such as one with only `/clear`."""
        has_begun = transcript.task != "" or has_replied(transcript.messages)
        return self.is_session and not (has_begun or self.notes.unknown_records)


def _named(counts: Counter[str]) -> str:
    kinds = ", ".join(f"{kind} ({count:,})" for kind, count in counts.most_common(5))
    return kinds + (f" and {len(counts) - 5:,} more types" if len(counts) > 5 else "")


def read_value(value: object, speaker: str = "assistant") -> Parsed:
    """A field's value. Bare content blocks are a turn of `speaker`. Raises `LogError`."""
    if isinstance(value, str):
        return _as_text(_TEXT, value, speaker)
    if parsed := _as_log(value, speaker):
        is_one_story = parsed.format == claude_code.FORMAT.name and not chat.holds_records(value)
        return _as_one_transcript(parsed) if is_one_story else parsed
    if speaker == "assistant" and holds_turns(value) and not former.is_in_use():
        raise LogError(f"{_unknown_format()}. To grade it as it stands, give it as a string")
    parsed = _as_text(_STRUCTURED, as_text(value), speaker)
    if looks_like_conversation(value):
        parsed.notes.warn(
            "looks like a conversation, but is of no known format, so the judge reads all of it "
            "as JSON, with any grade that it holds; see `ruverbench show --help` for the formats"
        )
    return parsed


def read_file(log: Path | Source) -> Parsed:
    """A log, or JSON that is plainly not one. Raises `InputError`."""
    source = log if isinstance(log, Source) else Source(log)
    path = source.path
    values = [inspect_ai.unpack(path)] if suffix_of(path) == ".eval" else source.values(path)
    # A file of one line may be a document, or a log that has only begun.
    value = values[0] if len(values) == 1 else values
    try:
        parsed = _as_log(value, "assistant", source)
        if parsed is None and len(values) == 1 and isinstance(value, dict):
            parsed = _as_log(values, "", source)
    except LogError as error:
        raise source.torn or InputError(f"{source.where(error.entry)}: {error}") from None
    if source.torn and not (parsed and parsed.is_session):
        raise source.torn
    if source.torn and parsed:
        parsed.notes.warn("its last line is not finished, so it is read up to that line")
    if parsed:
        return parsed
    if len(values) > 1 or may_be_log(value):
        raise InputError(f"{path}: {_unknown_format()}. To grade it as it stands, name it .txt")
    return read_value(value)


def _unknown_format() -> str:
    return f"is not a log of a known format (see `ruverbench show --help`); {HOW_TO_CONVERT}"


def has_parent(path: Path) -> bool:
    """Whether it is a subagent's log, or goes on with a thread that began in another file."""
    header = header_of(path)
    return bool(header and header.parent) or claude_files.is_of_a_subagent(path)


def is_side_file(path: Path) -> bool:
    """One that an agent keeps for a log of its own, and that is never a response."""
    return claude_files.is_side_file(path) or atif.is_linked_file(path)


def is_framework_record(value: object) -> bool:
    """These have an id and messages, as a response has, but the messages need the rest."""
    return mini_swe_agent.detect(value) or inspect_ai.detect(value)


def format_names() -> str:
    return ", ".join(log_format.name for log_format in FORMATS)


def _as_text(format_name: str, text: str, speaker: str) -> Parsed:
    """Only a message can carry an image, so a text that holds one becomes a message."""
    notes = Notes()
    if ";base64," in text and not former.is_in_use():
        reply = with_media(Message(speaker, text), notes)
        if reply.attachments:
            return Parsed(format_name, (Transcript((reply,)),), notes=notes)
    return Parsed(format_name, text=text)


def _as_log(value: object, speaker: str, source: Source | None = None) -> Parsed | None:
    """Without a `speaker`, bare content blocks are no log."""
    for log_format in FORMATS:
        if log_format.detect(value):
            return _read(log_format, value, source)
    if speaker and isinstance(value, list) and are_blocks(value):
        return _read(chat.FORMAT, [{"role": speaker, "content": value}], None)
    return None


def _read(log_format: Format, value: object, source: Source | None) -> Parsed:
    name, notes = log_format.name, Notes(source)
    try:
        if former.is_in_use():
            transcripts = former.read(log_format, value, source)
        else:
            transcripts = log_format.read(value, notes)
            _check_texts(transcripts)
            transcripts = [finished(transcript, notes) for transcript in transcripts]
    except LogError as error:
        raise LogError(f"read as {name}: {error}", error.entry or notes.current) from None
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError) as error:
        cause = f"no field {error}" if isinstance(error, KeyError) else "a field has the wrong type"
        where = "" if notes.current is None else f" in {excerpt(notes.current, 120)}"
        message = f"read as {name}: is not shaped like that format: {cause}{where}"
        raise LogError(message, notes.current) from None
    if notes.gap:
        transcripts = [replace(t, facts=replace(t.facts, gap=notes.gap)) for t in transcripts]
    spoken = tuple(each for each in transcripts if each.messages or each.failure)
    # A session's file may hold nothing but bookkeeping.
    if not spoken and not (source and log_format.is_session and not notes.unknown_records):
        raise LogError(f"read as {name}: holds no turns")
    if spoken and (empty := len(transcripts) - len(spoken)):
        notes.warn(f"transcripts without a turn, which are not graded: {empty:,}")
    return Parsed(name, spoken or tuple(transcripts[:1]), "", notes, log_format.is_session)


def _check_texts(transcripts: list[Transcript]) -> None:
    """A damaged log's number or list, passed on by a reader, would fail far from its cause."""
    for transcript in transcripts:
        texts = [transcript.tools, transcript.id, transcript.first_user_turn]
        for turn in transcript.messages:
            texts += (turn.text, turn.reasoning, turn.tool_name, turn.tool_call_id, turn.subagent)
            for call in turn.tool_calls:
                texts += (
                    call.name,
                    call.arguments,
                    call.id,
                    *(each.target for each in call.actions),
                )
            if not isinstance(turn.exit_code, int | None):
                raise LogError(f"has {excerpt(turn.exit_code)} where that format has an exit code")
        texts += (transcript.facts.model, transcript.facts.project)
        for text in texts:
            if not isinstance(text, str):
                raise LogError(f"has {excerpt(text)} where that format has text")


def _as_one_transcript(parsed: Parsed) -> Parsed:
    """The sessions in a task's field are all of that task, as when the user cleared the context."""
    turns = tuple(turn for transcript in parsed.transcripts for turn in transcript.messages)
    return replace(parsed, transcripts=(replace(parsed.transcripts[0], messages=turns),))
