"""Agents' logs as responses: a folder of them, or one file. None is kept in memory."""

from collections.abc import Callable, Container, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path

from ruverbench_cli.datasets.findings import Findings
from ruverbench_cli.datasets.log_folder import LogFile
from ruverbench_cli.datasets.outputs import (
    BLANK,
    BadFileError,
    Response,
    changed,
    has_reply,
    printable,
    read_response_file,
    unchanged,
    works_of,
)
from ruverbench_cli.datasets.responses import holds_response_records
from ruverbench_cli.files.text import stamp, suffix_of
from ruverbench_cli.records import Work
from ruverbench_cli.transcripts.reading import LOG_SUFFIXES, Reading

_NOT_A_LOG = "is not a log of a known format, and is not named as a task; see `ruverbench show`"
_A_RECORD = (
    "looks like a response record, but the judge reads all of it, with any reference answer or "
    "grade; to grade only the responses, join the records into one JSONL file"
)


def read_logs(
    files: Iterable[LogFile], tasks: Container[str] | None, findings: Findings
) -> Iterator[Response]:
    for file in files:
        try:
            reading = read_response_file(file.path)
            is_text = suffix_of(file.path) not in LOG_SUFFIXES
            if not (reading.transcripts or is_text or file.task_id in (tasks or ())):
                raise BadFileError(file.path, _NOT_A_LOG)
        except BadFileError as error:
            findings.bad_file(error.problem)
            if tasks is None or file.task_id in tasks:
                yield Response(file.task_id, file.attempt, partial(printable, str(file.path)))
        else:
            if not (reading.transcripts or is_text) and holds_response_records(file.path):
                findings.count(partial(printable, str(file.path)), _A_RECORD)
            yield from responses_in(file, reading, tasks, findings, prefers_own_id=False)


def responses_in(
    file: LogFile,
    reading: Reading,
    tasks: Container[str] | None,
    findings: Findings,
    *,
    prefers_own_id: bool,
) -> Iterator[Response]:
    """A lone transcript goes by its file's name or its own id, whichever names a task."""
    where = partial(str, file.path)
    for warning in reading.warnings:
        findings.count(where, warning)
    works = works_of(reading)
    own = [(each.id, str(each.attempt or "1")) for each in reading.transcripts]
    if len(works) > 1:
        keys = [(name or f"{file.task_id}/{at}", tried) for at, (name, tried) in enumerate(own, 1)]
    else:
        named, own = [(file.task_id, file.attempt)], [key for key in own if key[0]]
        choices = own + named if prefers_own_id else named + own
        keys = [next((key for key in choices if key[0] in (tasks or ())), choices[0])]
    for at, (key, work) in enumerate(zip(keys, works, strict=True)):
        if not has_reply(work):
            failure = reading.transcripts[at].failure if reading.transcripts else ""
            yield Response(*key, where, failure=failure or BLANK)
        else:
            load: Callable[[], Work] = partial(_reread, file.path, at, len(works))
            yield Response(*key, where, work, unchanged(file.path, work, load))


def _reread(path: Path, at: int, count: int) -> Work:
    works = _shared_file(path, stamp(path)) if count > 1 else works_of(read_response_file(path))
    if len(works) != count:
        raise changed(path)
    return works[at]


@lru_cache(maxsize=2)
def _shared_file(path: Path, _stamp: object) -> list[Work]:
    """Or a file of a thousand transcripts would be parsed a thousand times."""
    return works_of(read_response_file(path))
