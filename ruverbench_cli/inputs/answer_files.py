"""In a folder of responses, the figures, documents and other files that make up each answer."""

import os
import re
from collections import Counter
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from ruverbench_cli.core.attachments.reading import DOCUMENT_SUFFIXES
from ruverbench_cli.core.errors import InputError, Problem
from ruverbench_cli.core.files.text import printable, read_text, suffix_of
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
from ruverbench_cli.inputs.responses import lone_record

# Any other file may be a log, and counts against coverage if it cannot be read.
_NEVER_A_LOG = re.compile(
    r"\.(png|jpe?g|gif|webp|svg|ico|tiff?|pdf|docx?|pptx?|xls[xm]?|ods|html?|css|[ct]sv|tex|patch"
    r"|diff|pred|lock|toml|ini|py|pyc|ipynb|r|rmd|sql|js|ts|sh|go|rs|java|c|h|cpp)"
)
_NUMBERED = re.compile(r"((attempt|run|trial|try|sample|seed)[-_ ]?)?\d{1,3}", re.IGNORECASE)
_WHOLE_SUFFIXES = {*TEXT_SUFFIXES, *LOG_SUFFIXES, ".pdf", ".docx", ".pptx"}
_PAGE_SUFFIXES = {".md", ".markdown", ".html", ".htm"}
_SHOWN = re.compile(r"!\[[^\]\n]{0,500}\]\(<?([^)>\s]+)|<img\s[^>]{0,500}?src=[\"']([^\"']+)")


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
    if tasks is None and has_logs:
        yield from _logs_without_tasks(folder, files, listed)
        return
    figures = {os.path.normpath(f.path): f.path for f in files if is_figure_or_document(f.path)}
    for task_id, own in by_task.items():
        answers = [file for file in own if file in listed]
        # Without tasks, only a document or a text says that here is an answer.
        is_answer = answers or any(suffix_of(file.path) in DOCUMENT_SUFFIXES for file in own)
        # A system's attempts are all of one kind.
        kinds = {suffix_of(file.path) for file in own}
        is_mixed = len(kinds) > 1 or any(is_never_a_log(file.path) for file in own)
        if not (is_mixed and (is_answer if tasks is None else task_id in tasks)):
            found = answers
        elif logs := list(filter(_is_log, answers)):
            found = [*_logs_with_evidence(logs, own, folder / task_id)]
            found += (file for file in answers if file not in logs)
        else:
            found = list(_attempts(own, folder / task_id, problems))
        yield from (_with_linked(each, figures) for each in found) if figures else found


def _logs_without_tasks(
    folder: Path, files: Sequence[LogFile], listed: Collection[LogFile]
) -> Iterator[LogFile]:
    """A log has the figures that bear its name, or that share a subfolder with it alone."""
    beside: dict[Path, list[LogFile]] = {}
    for file in files:
        if _is_evidence(file.path):
            beside.setdefault(file.path.parent, []).append(file)
    logs_in = Counter(file.path.parent for file in listed)
    for log in (file for file in files if file in listed):
        home = log.path.parent
        is_alone = home != folder and logs_in[home] == 1
        own = [f.path for f in beside.get(home, ()) if is_alone or f.task_id == log.task_id]
        yield replace(log, attachments=tuple(own))


def _with_linked(answer: LogFile, figures: Mapping[str, Path]) -> LogFile:
    """With the figures that its Markdown or HTML shows from elsewhere in the folder."""
    paths = dict.fromkeys(answer.attachments)
    for page in {answer.path: None, **paths}:
        if suffix_of(page) in _PAGE_SUFFIXES:
            with suppress(InputError):  # reading it will say what is wrong
                links = (unquote(a or b) for a, b in _SHOWN.findall(read_text(page)))
                targets = (os.path.normpath(page.parent / link) for link in links)
                paths |= dict.fromkeys(figures[each] for each in targets if each in figures)
    if len(paths) == len(answer.attachments):
        return answer
    return replace(answer, attachments=tuple(paths), root=None)


def _is_evidence(path: Path) -> bool:
    return is_figure_or_document(path) or suffix_of(path) in {".csv", ".tsv"}


def _is_log(file: LogFile) -> bool:
    """Or a response record, which may hold a reference. One that cannot be read is reported."""
    if not (suffix_of(file.path) in LOG_SUFFIXES or starts_as_json(file.path)):
        return False
    if lone_record(file.path, file.task_id, file.attempt, None):
        return True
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
        is_report = suffix_of(file.path) == ".md" and file.path.is_relative_to(home)
        if is_report or _is_evidence(file.path):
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
    # Numbered figures, tables or programs may as well be the parts of one answer.
    whole = [
        name
        for name, own in groups.items()
        if (home / name).is_dir() or any(suffix_of(f.path) in _WHOLE_SUFFIXES for f in own)
    ]
    if len(groups) == 1 or ("" in groups and sum((home / n).is_dir() for n in groups if n) < 2):
        name = next(iter(groups)) if len(groups) == 1 else ""
        yield _answer(files, name or "1", home / name)
    elif "" not in groups and len(whole) == len(groups):
        yield from (_answer(own, name, home / name) for name, own in groups.items())
    else:
        message = "may hold several attempts or one; give each attempt a numbered folder of its own"
        problems.bad_file(Problem(printable(str(home)), message))


def _answer(files: Sequence[LogFile], attempt: str, home: Path) -> LogFile:
    """Its text is the file that is named as it is, or its only prose."""
    prose = [file.path for file in files if suffix_of(file.path) in TEXT_SUFFIXES]
    named = [f.path for f in files if not (f.path.is_relative_to(home) or is_never_a_log(f.path))]
    records = [path for path in named if suffix_of(path) in LOG_SUFFIXES]
    text = next((own[0] for own in (named, records, prose) if len(own) == 1), None)
    paths = tuple(file.path for file in files if file.path != text)
    root = home if all(path.is_relative_to(home) for path in paths) else None
    return LogFile(text or paths[0], files[0].task_id, attempt, attachments=paths, root=root)
