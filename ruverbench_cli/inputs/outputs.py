"""The text or transcript that a field holds, or that the file it names does."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import orjson

from ruverbench_cli.core.attachments.content import EMPTY
from ruverbench_cli.core.cases import Outline
from ruverbench_cli.core.errors import FieldError, InputError, Problem
from ruverbench_cli.core.files.read import refuse_unread_format
from ruverbench_cli.core.files.text import (
    changed,
    printable,
    read_text,
    starts_with,
    suffix_of,
)
from ruverbench_cli.core.records import Decided, TaskFields
from ruverbench_cli.core.work import Attachment, Content, LogFacts, Work
from ruverbench_cli.inputs.attachments import (
    attachments_at,
    failures,
    is_figure_or_document,
    named_attachments,
    require_near,
)
from ruverbench_cli.inputs.fields import as_text, is_blank
from ruverbench_cli.inputs.logs import former
from ruverbench_cli.inputs.logs.base import LogError, Transcript, has_replied
from ruverbench_cli.inputs.logs.chat import tools_of
from ruverbench_cli.inputs.logs.reading import (
    LOG_SUFFIXES,
    Parsed,
    read_file,
    read_value,
)
from ruverbench_cli.inputs.logs.source import Source
from ruverbench_cli.inputs.logs.unknown import looks_like_conversation
from ruverbench_cli.inputs.problems import Problems

Warn = Callable[[str], None]
BLANK = "its response is null or blank, or is a transcript with no reply"
TEXT_SUFFIXES = (".md", ".markdown", ".txt")
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"')
_PATH = re.compile(
    r"[^\n\0]{1,250}\.(jsonl?|traj|eval|log|md|txt|gz|zst|pdf|docx|xlsx|pptx|png|jpe?g)",
    re.IGNORECASE,
)


class BadFileError(InputError):
    """A file that leaves its task ungraded, without stopping the others."""

    def __init__(self, path: Path, error: InputError | str) -> None:
        line, _, message = str(error).removeprefix(str(path)).partition(": ")
        if not re.fullmatch(r"(:\d+)?", line):
            line, message = "", str(error)
        self.problem = Problem(printable(f"{path}{line}"), printable(message))
        super().__init__(str(self.problem))


@dataclass(frozen=True, slots=True)
class Response:
    """One attempt at a task. Keep `load`, and let `work` go: it can be megabytes."""

    task_id: str
    attempt: str
    where: Callable[[], str]
    work: Work | None = None
    """None when there is nothing to grade. Its input is the response's own idea of the task."""
    load: Callable[[], Work] = lambda: Work("")
    failure: str | None = None
    """Why there is nothing to grade, unless that has been reported."""
    input_hash: str | None = None
    """The task that `generate` answered, to notice when it has been edited since."""
    outline: Outline | None = None
    """Of a file of its own. Where it is its own task, this may come without `work`."""
    decided: Decided = field(default_factory=dict)
    facts: LogFacts = field(default_factory=LogFacts)
    """Where there is nothing to grade."""
    extent: Mapping[str, int] = field(default_factory=dict)
    up_to: "Callable[[Mapping[str, int]], Response] | None" = None
    """Where it has a file of its own: reads that again, as far as an earlier `extent`."""
    fields: TaskFields = ()
    """Of a record that is its own task."""


def no_warning(message: str) -> None:
    """For reading again what has been read, and warned of, before."""


def read_input(value: object, warn: Warn) -> Content:
    if isinstance(value, list) and value and all(isinstance(turn, str) for turn in value):
        return "\n\n".join(value)
    return _read(value, "input", "user", warn).output or ""


def read_output(
    fields: dict[str, Any], name: str, holder: Path, warn: Warn, *, is_argument: bool = False
) -> Work:
    """What a record gives under `name` or `name_file`, and `name_files`. A blank is no output.

    An argument is the caller's own say, and so may name any file.
    """
    value, file = fields.get(name), fields.get(f"{name}_file")
    if not is_blank(value):
        if isinstance(value, str) and _looks_like_path(value.strip(), holder):
            fix = f"to read the file, give `grade` a Path, or name the field '{name}_file'"
            warn(f"{name!r} looks like a path, and is graded as text; {fix}")
        work = _read(value, name, "assistant", warn)
    elif not is_blank(file):
        path = holder.parent / as_text(file, f"{name}_file")
        if not is_argument:
            require_near(path, holder.parent)
        work = _read_named_file(path, warn)
    else:
        work = Work("")
    output = work.output if has_reply(work) else None
    files = named_attachments(fields.get(f"{name}_files"), holder.parent, is_argument)
    work = replace(work, output=output, tools=tools_of(fields) or work.tools)
    return with_files(work, files)


def with_files(work: Work, files: Sequence[Attachment]) -> Work:
    """They are an answer without any text, unless all are empty."""
    if not files:
        return work
    shown = {each.digest for each in work.attachments if each.digest}
    own = (*work.output_files, *(each for each in files if each.digest not in shown))
    is_blank_too = work.output is None and all(each.digest == EMPTY for each in own)
    return replace(work, output=None if is_blank_too else work.output or "", output_files=own)


def report_lost_files(
    task_id: str, where: Callable[[], str], work: Work, problems: Problems
) -> None:
    for failure in failures(work.files):
        problems.bad_file(Problem(where(), f"task {task_id!r} is ungraded: {failure}"))


def without_its_files(response: Response, work: Work, problems: Problems) -> Response:
    report_lost_files(response.task_id, response.where, work, problems)
    return Response(response.task_id, response.attempt, response.where, fields=response.fields)


def has_reply(work: Work) -> bool:
    """An agent that never ran would keep every prohibition, so its log counts as a blank."""
    if not isinstance(work.output, tuple):
        return work.output is not None
    return has_replied(work.output)


def starts_as_json(path: Path) -> bool:
    return starts_with(path, _JSON_START, 256)


def read_response_file(source: Source) -> Parsed:
    """A log under any name, or a text such as a report."""
    path = source.path
    try:
        if suffix_of(path) in LOG_SUFFIXES:
            return read_file(source)
        if parsed := _log_under_another_name(source):
            return parsed
        refuse_unread_format(path)
        return read_value(read_text(path), "assistant")
    except InputError as error:
        raise BadFileError(path, error) from None


def _log_under_another_name(source: Source) -> Parsed | None:
    if former.is_in_use() or not starts_as_json(source.path):
        return None
    try:
        parsed = read_file(source)
    except InputError:
        # To name it as text is how JSON that is no known log is graded as it stands.
        if suffix_of(source.path) in TEXT_SUFFIXES:
            return None
        raise
    return parsed if parsed.is_log else None


def works_of(parsed: Parsed) -> list[Work]:
    if parsed.transcripts:
        return list(map(_transcript_work, parsed.transcripts))
    return [Work("", None if is_blank(parsed.text) else parsed.text)]


def named_file(fields: dict[str, Any], name: str) -> object:
    """The one that `read_output` reads, if any."""
    return fields.get(f"{name}_file") if is_blank(fields.get(name)) else None


def unchanged(
    holder: Path, file: object, work: Work, load: Callable[[], Work]
) -> Callable[[], Work]:
    """A verdict is stored under the hash that was taken first, so the text must be the same.

    That needs checking only where a record in `holder` names a `file` or attachments.
    """
    if not (file or work.files):
        return load
    path, checksum = holder.parent / str(file) if file else holder, hash(work)

    def checked() -> Work:
        again = load()
        if hash(again) != checksum and not former.is_in_use():
            raise changed(path)
        return again

    return checked


def _transcript_work(transcript: Transcript) -> Work:
    return Work(
        transcript.first_user_turn,
        transcript.messages or None,
        transcript.tools,
        facts=transcript.facts,
    )


def _read(value: object, name: str, speaker: str, warn: Warn) -> Work:
    if isinstance(value, str):
        if _is_json_conversation(value):
            warn(
                f"{name!r} is a conversation inside a string, so the judge reads it as raw JSON; "
                "to have it read turn by turn, give it as a list, or as a log file"
            )
        if ";base64," not in value:
            return Work("", value)
    try:
        parsed = read_value(value, speaker)
    except LogError as error:
        raise FieldError(f"{name!r}: {error}") from None
    if len(parsed.transcripts) > 1:
        raise FieldError(f"{name!r} holds {len(parsed.transcripts)} transcripts; give it one")
    return _only_work(parsed, warn)


def _only_work(parsed: Parsed, warn: Warn) -> Work:
    for warning in parsed.all_warnings:
        warn(warning)
    return works_of(parsed)[0]


def _is_json_conversation(text: str) -> bool:
    try:
        return text.startswith(("[", "{")) and looks_like_conversation(orjson.loads(text))
    except orjson.JSONDecodeError:
        return False


def _read_named_file(path: Path, warn: Warn) -> Work:
    if is_figure_or_document(path):
        return with_files(Work(""), attachments_at([path]))
    parsed = read_response_file(Source(path))
    if len(parsed.transcripts) > 1:
        raise BadFileError(path, f"holds {len(parsed.transcripts)} transcripts, for one task")
    return _only_work(parsed, warn)


def _looks_like_path(text: str, holder: Path) -> bool:
    if len(text) > 260 or "://" in text or not _PATH.fullmatch(text):
        return False
    return " " not in text or os.access(holder.parent / text, os.F_OK)
