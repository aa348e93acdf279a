"""Agents' logs as responses: a folder of them, or one file. None is kept in memory."""

from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path

from ruverbench_cli.core.cases import Outline, new_case, outline_of
from ruverbench_cli.core.files.json_records import Record
from ruverbench_cli.core.files.text import changed, printable, stamp, suffix_of
from ruverbench_cli.core.identities import output_hash
from ruverbench_cli.core.records import Criterion, Examine
from ruverbench_cli.core.window import Window
from ruverbench_cli.core.work import Attachment, LogFacts, Work
from ruverbench_cli.core.workers import in_workers
from ruverbench_cli.inputs.attachments import attachments_at
from ruverbench_cli.inputs.context import TaskContext
from ruverbench_cli.inputs.log_index import Index, Survey, SurveyEntry
from ruverbench_cli.inputs.log_listing import LogFile, list_logs
from ruverbench_cli.inputs.logs import former
from ruverbench_cli.inputs.logs.reading import LOG_SUFFIXES, Parsed
from ruverbench_cli.inputs.logs.source import Neighbours, Source
from ruverbench_cli.inputs.outputs import (
    BLANK,
    TEXT_SUFFIXES,
    BadFileError,
    Response,
    has_reply,
    read_response_file,
    starts_as_json,
    with_files,
    without_its_files,
    works_of,
)
from ruverbench_cli.inputs.problems import Problems
from ruverbench_cli.inputs.responses import lone_record, read_responses

_NOT_A_LOG = "is not a log of a known format, and is not named as a task; see `ruverbench show`"
_MAY_BE_A_LOG = "may be a log, but is of no format that we read; if it is none, move it away"
_IDLE = "sessions in which nothing was asked, which are no tasks"
_BEFORE_ANY_AGENT = datetime(2010, 1, 1, tzinfo=UTC).timestamp()


@dataclass(frozen=True, slots=True)
class LogOptions:
    window: Window | None = None
    examine: Examine | None = None
    """For each log of the window while it is at hand, so that it need not be parsed again."""
    criteria: tuple[Criterion, ...] = ()


def read_folder(
    folder: Path,
    tasks: Container[str] | None,
    inputs: Collection[Path],
    context: TaskContext,
    problems: Problems,
    options: LogOptions,
) -> Iterator[Response]:
    """`inputs` are the command's other files, which may lie in the folder too."""
    files, neighbours = list_logs(folder, tasks, inputs, problems)
    yield from (of_files(file, problems) for file in files if file.is_only_files)
    files = [file for file in files if not file.is_only_files]
    # With a task file, a hash is also of the task, so the text is needed.
    index = Index(folder) if tasks is None and not former.is_in_use() else None
    ready = _surveys(files, neighbours, index, options) if index else {}
    records: list[Record] = []
    whole: dict[str, tuple[LogFile, Source]] = {}
    read: set[Path] = set()
    # A subagent's file is a log of its own only if no session has taken it in.
    for file in sorted(files, key=lambda file: file.has_parent):
        if file.has_parent and file.path.resolve() in read:
            continue
        source, window = Source(file.path, neighbours), options.window
        found: Survey | Record | None = ready.get(file)
        try:
            if not (found := found or (index.get(source) if index else None)):
                found = _survey_or_record(file, source, tasks, options)
                if index and isinstance(found, Survey):
                    index.put(file.path, found)
        except BadFileError as error:
            facts = LogFacts(ended=_last_written(source) if window else None)
            problems.about(facts, window).bad_file(error.problem)
            if tasks is None or file.task_id in tasks:
                where = partial(printable, str(file.path))
                yield Response(file.task_id, file.attempt, where, facts=facts)
            continue
        finally:
            trail = found.trail if isinstance(found, Survey) else source.trail
            read.update(p.resolve() for p in trail.extent if file.has_parent or p != file.path)
        if isinstance(found, Survey):
            source = Source(file.path, neighbours, trail.extent)
            responses = responses_in(file, source, found, tasks, problems, window)
            yield from (_with_its_files(each, file, problems) for each in responses)
        else:
            records.append(found)
            whole[file.task_id] = file, source.again()
    if index:
        index.save()
    held = (record.holding(record.getter()(), record.reread) for record in records)
    for response in read_responses(folder, problems, tasks, context, held):
        if response.task_id in whole:
            file, source = whole[response.task_id]
            load = partial(_record_or_whole, response.load, source)
            yield _with_its_files(replace(response, load=load), file, problems)
        else:
            yield response


def of_files(file: LogFile, problems: Problems) -> Response:
    where = partial(printable, str(file.root or file.path))
    blank = Response(file.task_id, file.attempt, where, failure=BLANK)
    return _with_its_files(blank, file, problems)


def _with_its_files(response: Response, file: LogFile, problems: Problems) -> Response:
    is_blank_text = response.failure == BLANK and suffix_of(file.path) not in LOG_SUFFIXES
    if not file.attachments or not (response.work or response.outline or is_blank_text):
        return response
    load = partial(_load_with, response.load, attachments_at(file.attachments, file.root))
    if (work := load()).output is None:
        return response
    if not work.can_be_graded:
        return without_its_files(response, work, problems)
    return replace(response, work=work, load=load, outline=None, failure=None, decided={})


def _load_with(load: Callable[[], Work], files: Sequence[Attachment]) -> Work:
    return with_files(load(), files)


def _surveys(
    files: Sequence[LogFile], neighbours: Neighbours, index: Index, options: LogOptions
) -> dict[LogFile, Survey | None]:
    """Of the sessions that the index has, or that other processes can read."""
    sources = {file: Source(file.path, neighbours) for file in files if not file.has_parent}
    found = {file: index.get(source) for file, source in sources.items()}
    sizes = {file: sources[file].size for file, survey in found.items() if not survey}
    due = sorted(sizes, key=sizes.__getitem__, reverse=True)
    read = partial(_survey_without_text, neighbours, options)
    with closing(in_workers(read, due, sum(sizes.values()))) as surveys:
        for file, survey in zip(due, surveys, strict=True):
            found[file] = survey
            if survey:
                index.put(file.path, survey)
    return found


def _survey_without_text(
    neighbours: Neighbours, options: LogOptions, file: LogFile
) -> Survey | None:
    found = _survey_or_record(file, Source(file.path, neighbours), None, options)
    if not isinstance(found, Survey):
        return None
    return replace(found, entries=[replace(entry, work=None) for entry in found.entries])


def _last_written(source: Source) -> datetime | None:
    """Of any of its files. Archives and images often give theirs a date such as 1980."""
    try:
        seconds = max(path.stat().st_mtime for path in source.trail.states)
    except OSError:
        return None
    return datetime.fromtimestamp(seconds, UTC) if seconds > _BEFORE_ANY_AGENT else None


def _survey_or_record(
    file: LogFile, source: Source, tasks: Container[str] | None, options: LogOptions
) -> Survey | Record:
    path, is_text = file.path, suffix_of(file.path) in TEXT_SUFFIXES
    if not (is_text or suffix_of(path) in LOG_SUFFIXES or starts_as_json(path)):
        raise BadFileError(path, _MAY_BE_A_LOG)
    try:
        parsed = read_response_file(source)
    except BadFileError:
        if not is_text and (record := lone_record(path, file.task_id, file.attempt, tasks)):
            return record
        raise
    if not (is_text or parsed.is_log):
        if record := lone_record(path, file.task_id, file.attempt, tasks):
            return record
        if file.task_id not in (tasks or ()):
            raise BadFileError(path, _NOT_A_LOG)
    return survey_of(source, parsed, options)


def _record_or_whole(load: Callable[[], Work], source: Source) -> Work:
    """A file with one record was once graded whole."""
    return works_of(read_response_file(source.again()))[0] if former.is_in_use() else load()


def survey_of(source: Source, parsed: Parsed, options: LogOptions) -> Survey:
    entries = []
    for work, own in zip(works_of(parsed), parsed.transcripts or [None], strict=True):
        outline, decided = outline_of(work) if has_reply(work) else None, None
        if outline and options.examine and options.criteria and work.facts.is_in(options.window):
            decided = options.examine(new_case("", options.criteria, partial(_same, work), outline))
        entry = SurveyEntry("", "1", work.facts, outline, decided=decided or {}, work=work)
        if own:
            entry = replace(entry, id=own.id, attempt=str(own.attempt or "1"))
            entry = replace(entry, is_idle=parsed.is_idle(own), failure=own.failure)
        entries.append(entry)
    return Survey(entries, parsed.warnings, parsed.unknown_records, source.trail, parsed.is_log)


def _same(work: Work) -> Work:
    return work


def responses_in(
    file: LogFile,
    source: Source,
    survey: Survey,
    tasks: Container[str] | None,
    problems: Problems,
    window: Window | None,
    *,
    prefers_own_id: bool = False,
) -> Iterator[Response]:
    """A lone transcript goes by its file's name or its own id, whichever names a task."""
    where, entries = partial(str, file.path), survey.entries
    if not any(entry.facts.is_in(window) for entry in entries):
        problems = Problems()
    for warning in survey.warnings:
        problems.tally(where, warning)
    problems.name_once(where, *survey.unknown_records)
    own = [(entry.id, entry.attempt) for entry in entries]
    if len(entries) > 1:
        keys = [(name or f"{file.task_id}/{at}", tried) for at, (name, tried) in enumerate(own, 1)]
    else:
        named, own = [(file.task_id, file.attempt)], [key for key in own if key[0]]
        choices = own + named if prefers_own_id else named + own
        keys = [next((key for key in choices if key[0] in (tasks or ())), choices[0])]
    for at, (key, entry) in enumerate(zip(keys, entries, strict=True)):
        if entry.outline:
            text = _Reloader(source, at, len(entries), entry.outline.output_hash)
            yield replace(_response(key, text, entry.outline, entry.work), decided=entry.decided)
        elif entry.is_idle and key[0] not in (tasks or ()):
            problems.add_to_total(where, _IDLE)
        else:
            yield Response(*key, where, failure=entry.failure or BLANK, facts=entry.facts)


@dataclass(frozen=True, slots=True)
class _Reloader:
    """Reads a transcript again. It must be the one under whose hash the verdicts are stored."""

    source: Source
    at: int
    count: int
    output_hash: str

    def __call__(self) -> Work:
        work = _reread(self.source, self.at, self.count)
        if not former.is_in_use() and output_hash(work) != self.output_hash:
            raise changed(self.source.path)
        return work


def _response(
    key: tuple[str, str], text: _Reloader, outline: Outline, work: Work | None
) -> Response:
    where, extent = partial(str, text.source.path), text.source.portable_extent
    up_to = partial(_up_to, key, text)
    return Response(*key, where, work, text, outline=outline, extent=extent, up_to=up_to)


def _up_to(key: tuple[str, str], text: _Reloader, extent: Mapping[str, int]) -> Response:
    source = text.source.up_to(extent)
    outline = outline_of(work := _reread(source, text.at, text.count))
    return _response(
        key, replace(text, source=source, output_hash=outline.output_hash), outline, work
    )


def _reread(source: Source, at: int, count: int) -> Work:
    if count > 1:
        works = _shared_file(source, stamp(source.path), former.is_in_use())
    else:
        works = works_of(read_response_file(source.again()))
    if len(works) != count:
        raise changed(source.path)
    return works[at]


@lru_cache(maxsize=2)
def _shared_file(source: Source, *_version: object) -> list[Work]:
    """Or a file of a thousand transcripts would be parsed a thousand times."""
    return works_of(read_response_file(source.again()))
