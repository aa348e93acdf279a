"""Which of a folder's files are logs, or may be; which task each is for; and which go with it."""

import os
import re
from collections import Counter
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from ruverbench_cli.core.attachments.reading import DOCUMENT_SUFFIXES
from ruverbench_cli.core.errors import InputError, Problem
from ruverbench_cli.core.files.json_records import read_json
from ruverbench_cli.core.files.text import (
    PACKED_SUFFIXES,
    printable,
    read_text,
    require_within,
    starts_with,
    suffix_of,
)
from ruverbench_cli.inputs.attachments import is_clutter, is_figure_or_document
from ruverbench_cli.inputs.logs.reading import LOG_SUFFIXES, has_parent, is_side_file
from ruverbench_cli.inputs.logs.source import Neighbours, Source
from ruverbench_cli.inputs.outputs import (
    TEXT_SUFFIXES,
    BadFileError,
    read_response_file,
    starts_as_json,
)
from ruverbench_cli.inputs.problems import Problems
from ruverbench_cli.inputs.responses import lone_record

_EXTENSIONS = {*LOG_SUFFIXES, *TEXT_SUFFIXES, *PACKED_SUFFIXES, ".log", ".trajectory"}
_VERDICT_OR_LABEL = re.compile(rb'[^{"]*\{[^{}]*"criterion_id"\s*:')
_TRAJECTORY = Path("agent", "trajectory.json")
_JOB_RECORDS = ("config.json", "result.json", "lock.json", "job.log")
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


def file_id(name: str) -> str:
    """`a` for `a.traj.json`, but `task-1.2` for `task-1.2.json`."""
    path = PurePosixPath(printable(name))
    while path.suffix.lower() in _EXTENSIONS:
        path = path.with_suffix("")
    return str(path)


def list_logs(
    folder: Path, tasks: Container[str] | None, inputs: Collection[Path], problems: Problems
) -> tuple[list[LogFile], Neighbours]:
    """`inputs` are the command's other files, which may lie in the folder too."""
    others = {os.path.realpath(path) for path in inputs}
    paths = list(_walk(folder, problems))
    trials, neighbours = _trials_among(paths), Neighbours(folder, (path.parent for path in paths))
    files = [_named(path, folder, tasks) for path in _outside_jobs(paths, trials)]
    files = [replace(f, has_parent=has_parent(f.path)) for f in files if not is_side_file(f.path)]
    usable = [f for f in files if os.path.realpath(f.path) not in others and _may_be_response(f)]
    logs = [file for file in usable if suffix_of(file.path) in LOG_SUFFIXES]
    logs += _under_other_names(usable, logs, set(paths))
    kept = {*logs, *_texts(usable, logs, tasks)}
    answers = list(_with_their_files(folder, usable, kept, tasks, problems))
    used = {path for file in answers for path in (file.path, *file.attachments)}
    skipped = (printable(str(f.path.relative_to(folder))) for f in files if f.path not in used)
    problems.name(folder, "skipped, as they are not logs", skipped)
    of_trials = [LogFile(*attempt) for attempt in _attempts_of(trials, tasks)]
    return list(_within(folder, [*answers, *of_trials], problems)), neighbours


def _within(folder: Path, files: Sequence[LogFile], problems: Problems) -> Iterator[LogFile]:
    for file in files:
        try:
            for path in file.path, *file.attachments:
                require_within(path, folder)
        except InputError as error:
            cause = str(error).removeprefix(f"{path}: ")
            fix = "copy it in, or give the folder that holds it"
            problems.refuse(printable(str(path)), printable(f"{cause}; {fix}"))
        else:
            yield file


def _under_other_names(
    files: Sequence[LogFile], logs: Sequence[LogFile], paths: Container[Path]
) -> list[LogFile]:
    """What is named after another file, as `a.debug.log` is after `a.traj`, is that one's own."""
    stems = {log.path.with_name(file_id(log.path.name)) for log in logs}

    def is_named_after(path: Path) -> bool:
        ends = [dot.start() for dot in re.finditer(r"\.", path.name)]
        starts = [path.with_name(path.name[:end]) for end in ends]
        is_of_a_log = any(start in stems for start in starts) and not starts_as_json(path)
        return is_of_a_log or any(start in paths for start in starts)

    return [
        file
        for file in files
        if suffix_of(file.path) not in {*LOG_SUFFIXES, *TEXT_SUFFIXES}
        and not _is_never_a_log(file.path)
        and not is_named_after(file.path)
    ]


def _texts(
    files: Sequence[LogFile], logs: Sequence[LogFile], tasks: Container[str] | None
) -> list[LogFile]:
    """Prose beside logs is a note or a console's output, unless it alone answers a task."""
    texts = [file for file in files if suffix_of(file.path) in TEXT_SUFFIXES]
    logs = [log for log in logs if suffix_of(log.path) in LOG_SUFFIXES or starts_as_json(log.path)]
    answered = {log.task_id for log in logs}
    if tasks is not None:
        return [file for file in texts if file.task_id in tasks and file.task_id not in answered]
    if logs:
        return [
            file for file in texts if file.task_id not in answered and starts_as_json(file.path)
        ]
    return [file for file in texts if file.path.stem.lower() != "readme"]


def _walk(folder: Path, problems: Problems) -> Iterator[Path]:
    """Links are followed, but each folder is entered once, and none that holds this one."""

    def unreadable(error: OSError) -> None:
        problems.refuse(printable(error.filename), str(error.strerror))

    root = folder.resolve()
    entered = {root, *root.parents}
    for parent, folders, files in os.walk(folder, onerror=unreadable, followlinks=True):
        names = sorted(name for name in folders if not is_clutter(name))
        folders.clear()
        for name in names:
            path = Path(parent, name)
            target = path.resolve()
            if target not in entered and not (path.is_symlink() and target.is_relative_to(root)):
                entered.add(target)
                folders.append(name)
        yield from (Path(parent, name) for name in sorted(files) if not is_clutter(name))


def _named(path: Path, folder: Path, tasks: Container[str] | None) -> LogFile:
    name = PurePosixPath(file_id(path.relative_to(folder).as_posix()))
    if _is_never_a_log(path) and str(name) not in (tasks or ()):
        name = name.with_suffix("")
    if tasks is not None and str(name) not in tasks:
        for parent in name.parents[:-1]:
            if str(parent) in tasks:
                return LogFile(path, str(parent), str(name.relative_to(parent)))
    return LogFile(path, str(name))


def _may_be_response(file: LogFile) -> bool:
    """Not the prediction log, labels, or what the Batch API leaves beside them."""
    return not starts_with(file.path, _VERDICT_OR_LABEL, 4096)


def _trials_among(files: Sequence[Path]) -> list[Path]:
    """A Harbor job has a folder for each trial, which is one attempt at a task."""
    configs = (path for path in files if path.name == "config.json")
    return [path.parent for path in configs if {"trial_name", "task"} <= _fields(path).keys()]


def _outside_jobs(files: Sequence[Path], trials: Sequence[Path]) -> list[Path]:
    """Those that are neither in a trial nor a job's own records."""
    folders = set(trials)
    records = {trial.parent / name for trial in trials for name in _JOB_RECORDS}
    return [path for path in files if path not in records and folders.isdisjoint(path.parents)]


def _attempts_of(
    trials: Sequence[Path], tasks: Container[str] | None
) -> Iterator[tuple[Path, str, str]]:
    """Each trial's log, task and attempt. The log of a trial that crashed is not there."""
    tried: Counter[str] = Counter()
    first_agent = _agent(trials[0]) if trials else None
    for trial in sorted(trials, key=_finish):
        if _agent(trial) != first_agent:
            raise InputError(
                f"{trial}: was run by another agent or model than {trials[0]}; "
                "give each one's trials as a folder of its own"
            )
        # The folder's name is the task's, cut short, and a random ending.
        short = trial.name.rpartition("__")[0] or trial.name
        names = [str(_fields(trial / "result.json").get("task_name") or short), short, trial.name]
        task_id = next((name for name in names if name in (tasks or ())), names[0])
        tried[task_id] += 1
        yield trial / _TRAJECTORY, task_id, str(tried[task_id])


def _finish(trial: Path) -> tuple[bool, str]:
    """In this order a job that grows keeps its attempts' numbers, and so their verdicts."""
    time = _fields(trial / "result.json").get("finished_at")
    return not time, str(time)


def _agent(trial: Path) -> list[object]:
    agent = _fields(trial / "config.json").get("agent")
    keys = ("name", "import_path", "model_name")
    return [agent.get(key) for key in keys] if isinstance(agent, dict) else []


def _fields(path: Path) -> dict[str, Any]:
    try:
        value = read_json(path)
    except InputError:
        return {}
    return value if isinstance(value, dict) else {}


def _is_never_a_log(path: Path) -> bool:
    return bool(_NEVER_A_LOG.fullmatch(suffix_of(path)))


def _with_their_files(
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
        is_mixed = len(kinds) > 1 or any(_is_never_a_log(file.path) for file in own)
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
    named = [f.path for f in files if not (f.path.is_relative_to(home) or _is_never_a_log(f.path))]
    records = [path for path in named if suffix_of(path) in LOG_SUFFIXES]
    text = next((own[0] for own in (named, records, prose) if len(own) == 1), None)
    paths = tuple(file.path for file in files if file.path != text)
    root = home if all(path.is_relative_to(home) for path in paths) else None
    return LogFile(text or paths[0], files[0].task_id, attempt, attachments=paths, root=root)
