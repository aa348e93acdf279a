"""In a folder of responses, the figures, documents and other files that make up each answer."""

import re
from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ruverbench_cli.core.attachments.reading import DOCUMENT_SUFFIXES
from ruverbench_cli.core.errors import Problem
from ruverbench_cli.core.files.text import printable, suffix_of
from ruverbench_cli.inputs.attachments import is_figure_or_document
from ruverbench_cli.inputs.logs.reading import LOG_SUFFIXES
from ruverbench_cli.inputs.logs.source import Source
from ruverbench_cli.inputs.outputs import (
    TEXT_SUFFIXES,
    BadFileError,
    read_response_file,
    starts_as_json,
)
from ruverbench_cli.inputs.problems import Problems

# Any other file may be a log, and counts against coverage if it cannot be read.
_NEVER_A_LOG = re.compile(
    r"\.(png|jpe?g|gif|webp|svg|ico|tiff?|pdf|docx?|pptx?|xls[xm]?|ods|html?|css|[ct]sv|tex|patch"
    r"|diff|pred|lock|toml|ini|py|pyc|ipynb|r|rmd|sql|js|ts|sh|go|rs|java|c|h|cpp)"
)
_NUMBERED = re.compile(r"((attempt|run|trial|try|sample|seed)[-_ ]?)?\d+", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class LogFile:
    path: Path
    task_id: str
    attempt: str = "1"
    has_parent: bool = False
    """It says that it belongs to another log."""
    attachments: tuple[Path, ...] = ()
    root: Path | None = None
    """The folder from which they are named."""

    @property
    def is_only_files(self) -> bool:
        return self.path in self.attachments


def is_never_a_log(path: Path) -> bool:
    return bool(_NEVER_A_LOG.fullmatch(suffix_of(path)))


def with_their_files(
    folder: Path,
    files: Sequence[LogFile],
    listed: Collection[LogFile],
    tasks: Container[str] | None,
    problems: Problems,
) -> Iterator[LogFile]:
    """The `listed` logs and texts with their attachments, and the answers that are only files."""
    by_task: dict[str, list[LogFile]] = {}
    for file in files:
        by_task.setdefault(file.task_id, []).append(file)
    has_logs = any(suffix_of(file.path) in LOG_SUFFIXES for file in listed)
    for task_id, own in by_task.items():
        answers = [file for file in own if file in listed]
        if tasks is None:
            # Without tasks, only a document or a text says that here is an answer.
            is_answer = answers or any(suffix_of(f.path) in DOCUMENT_SUFFIXES for f in own)
            is_answer = is_answer and not has_logs
        else:
            is_answer = task_id in tasks
        if not (is_answer and any(is_never_a_log(file.path) for file in own)):
            yield from answers
        elif logs := list(filter(_is_log, answers)):
            yield from _logs_with_evidence(logs, own, folder / task_id)
            yield from (file for file in answers if file not in logs)
        else:
            yield from _attempts(own, folder / task_id, problems)


def _is_log(file: LogFile) -> bool:
    """One that cannot be read is taken for a log, so that it is reported."""
    if not (suffix_of(file.path) in LOG_SUFFIXES or starts_as_json(file.path)):
        return False
    try:
        return read_response_file(Source(file.path)).is_log
    except BadFileError:
        return True


def _logs_with_evidence(
    logs: Sequence[LogFile], files: Sequence[LogFile], home: Path
) -> Iterator[LogFile]:
    """Only figures, documents and tables: a harness leaves its own patches and grades there."""
    owned: dict[LogFile, list[Path]] = {log: [] for log in logs}
    sessions = [log for log in logs if not log.has_parent]
    for file in files:
        if is_figure_or_document(file.path) or suffix_of(file.path) in {".csv", ".tsv"}:
            named = [log for log in sessions if f"{file.attempt}/".startswith(f"{log.attempt}/")]
            near = [log for log in sessions if file.path.is_relative_to(log.path.parent)]
            for (owner,) in [own for own in (sessions, named, near) if len(own) == 1][:1]:
                owned[owner].append(file.path)
    for log, paths in owned.items():
        root = log.path.parent if log.path.is_relative_to(home) else None
        yield replace(log, attachments=tuple(paths), root=root)


def _attempts(files: Sequence[LogFile], home: Path, problems: Problems) -> Iterator[LogFile]:
    """A task's files are one answer, unless all in its folder is numbered."""
    groups: dict[str, list[LogFile]] = {}
    for file in files:
        name = file.attempt.partition("/")[0] if file.path.is_relative_to(home) else ""
        groups.setdefault(name if _NUMBERED.fullmatch(name) else "", []).append(file)
    if "" not in groups:
        yield from (_answer(own, name, home / name) for name, own in groups.items())
    elif sum((home / name).is_dir() for name in groups if name) < 2:
        yield _answer(files, "1", home)
    else:
        message = "has numbered folders and other files, so it may be several attempts or one"
        problems.bad_file(Problem(printable(str(home)), f"{message}; move the files, or rename"))


def _answer(files: Sequence[LogFile], attempt: str, home: Path) -> LogFile:
    """Its text is the file that is named as it is, or its only prose."""
    prose = [file.path for file in files if suffix_of(file.path) in TEXT_SUFFIXES]
    named = [f.path for f in files if not (f.path.is_relative_to(home) or is_never_a_log(f.path))]
    text = next((own[0] for own in (named, prose) if len(own) == 1), None)
    paths = tuple(file.path for file in files if file.path != text)
    root = home if all(path.is_relative_to(home) for path in paths) else None
    return LogFile(text or paths[0], files[0].task_id, attempt, attachments=paths, root=root)
