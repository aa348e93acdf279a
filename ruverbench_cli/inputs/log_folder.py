"""Agents' logs as responses: a folder of them, or one file. None is kept in memory."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import Any

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files.json_records import read_json
from ruverbench_cli.core.files.text import opened, stamp, suffix_of
from ruverbench_cli.core.records import Work
from ruverbench_cli.inputs.logs.reading import LOG_SUFFIXES, Parsed, is_part_of_another_log
from ruverbench_cli.inputs.outputs import (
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
from ruverbench_cli.inputs.problems import Problems
from ruverbench_cli.inputs.responses import holds_response_records

_TRAJECTORY = Path("agent", "trajectory.json")
_JOB_RECORDS = ("config.json", "result.json", "lock.json", "job.log")


def trials_among(files: Sequence[Path]) -> list[Path]:
    configs = (path for path in files if path.name == "config.json")
    return [path.parent for path in configs if {"trial_name", "task"} <= _fields(path).keys()]


def outside_jobs(files: Sequence[Path], trials: Sequence[Path]) -> list[Path]:
    """Those that are neither in a trial nor a job's own records."""
    folders = set(trials)
    records = {trial.parent / name for trial in trials for name in _JOB_RECORDS}
    return [path for path in files if path not in records and folders.isdisjoint(path.parents)]


def attempts_of(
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


TEXT_SUFFIXES = (".md", ".markdown", ".txt")
_EXTENSIONS = {*LOG_SUFFIXES, *TEXT_SUFFIXES, ".gz", ".traj", ".trajectory"}
_VERDICT_OR_LABEL = re.compile(rb'[^{"]*\{[^{}]*"criterion_id"\s*:')


@dataclass(frozen=True, slots=True)
class LogFile:
    path: Path
    task_id: str
    attempt: str = "1"


def file_id(name: str) -> str:
    """`a` for `a.traj.json`, but `task-1.2` for `task-1.2.json`."""
    path = PurePosixPath(printable(name))
    while path.suffix.lower() in _EXTENSIONS:
        path = path.with_suffix("")
    return str(path)


def list_logs(
    folder: Path, tasks: Container[str] | None, inputs: Collection[Path], problems: Problems
) -> list[LogFile]:
    """`inputs` are the command's other files, which may lie in the folder too."""
    others = {os.path.realpath(path) for path in inputs}
    paths = list(_walk(folder, problems))
    trials = trials_among(paths)
    files = [_named(path, folder, tasks) for path in outside_jobs(paths, trials)]
    files = [file for file in files if not is_part_of_another_log(file.path)]
    usable = [f for f in files if os.path.realpath(f.path) not in others and _may_be_response(f)]
    logs = [file for file in usable if suffix_of(file.path) in LOG_SUFFIXES]
    kept = {*logs, *_texts(usable, logs, tasks)}
    skipped = (printable(str(file.path.relative_to(folder))) for file in files if file not in kept)
    problems.name(folder, "skipped, as they are not logs", skipped)
    of_trials = [LogFile(*attempt) for attempt in attempts_of(trials, tasks)]
    return [*(file for file in files if file in kept), *of_trials]


def _texts(
    files: Sequence[LogFile], logs: Sequence[LogFile], tasks: Container[str] | None
) -> list[LogFile]:
    """Text beside logs is a note or a console's output, unless it alone answers a task."""
    texts = [file for file in files if suffix_of(file.path) in TEXT_SUFFIXES]
    if tasks is not None:
        answered = {log.task_id for log in logs}
        return [file for file in texts if file.task_id in tasks and file.task_id not in answered]
    return [] if logs else [file for file in texts if file.path.stem.lower() != "readme"]


def _walk(folder: Path, problems: Problems) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        problems.refuse(printable(error.filename), str(error.strerror))

    for parent, folders, files in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and name != "__MACOSX"
        )
        links = (Path(parent, name) for name in folders if Path(parent, name).is_symlink())
        names = (printable(str(link.relative_to(folder))) for link in links)
        problems.name(folder, "links to folders are not followed", names)
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def _named(path: Path, folder: Path, tasks: Container[str] | None) -> LogFile:
    name = PurePosixPath(file_id(path.relative_to(folder).as_posix()))
    if tasks is not None and str(name) not in tasks:
        for parent in name.parents[:-1]:
            if str(parent) in tasks:
                return LogFile(path, str(parent), str(name.relative_to(parent)))
    return LogFile(path, str(name))


def _may_be_response(file: LogFile) -> bool:
    """Not the prediction log, labels, or what the Batch API leaves beside them."""
    try:
        with opened(file.path, 2**63) as stream:
            return not _VERDICT_OR_LABEL.match(stream.read(4096))
    except InputError:
        return True  # reading it will say what is wrong


_NOT_A_LOG = "is not a log of a known format, and is not named as a task; see `ruverbench show`"
_A_RECORD = (
    "looks like a response record, but the judge reads all of it, with any reference answer or "
    "grade; to grade only the responses, join the records into one JSONL file"
)


def read_logs(
    files: Iterable[LogFile], tasks: Container[str] | None, problems: Problems
) -> Iterator[Response]:
    for file in files:
        try:
            parsed = read_response_file(file.path)
            is_text = suffix_of(file.path) not in LOG_SUFFIXES
            if not (parsed.transcripts or is_text or file.task_id in (tasks or ())):
                raise BadFileError(file.path, _NOT_A_LOG)
        except BadFileError as error:
            problems.bad_file(error.problem)
            if tasks is None or file.task_id in tasks:
                yield Response(file.task_id, file.attempt, partial(printable, str(file.path)))
        else:
            if not (parsed.transcripts or is_text) and holds_response_records(file.path):
                problems.tally(partial(printable, str(file.path)), _A_RECORD)
            yield from responses_in(file, parsed, tasks, problems, prefers_own_id=False)


def responses_in(
    file: LogFile,
    parsed: Parsed,
    tasks: Container[str] | None,
    problems: Problems,
    *,
    prefers_own_id: bool,
) -> Iterator[Response]:
    """A lone transcript goes by its file's name or its own id, whichever names a task."""
    where = partial(str, file.path)
    for warning in parsed.warnings:
        problems.tally(where, warning)
    works = works_of(parsed)
    own = [(each.id, str(each.attempt or "1")) for each in parsed.transcripts]
    if len(works) > 1:
        keys = [(name or f"{file.task_id}/{at}", tried) for at, (name, tried) in enumerate(own, 1)]
    else:
        named, own = [(file.task_id, file.attempt)], [key for key in own if key[0]]
        choices = own + named if prefers_own_id else named + own
        keys = [next((key for key in choices if key[0] in (tasks or ())), choices[0])]
    for at, (key, work) in enumerate(zip(keys, works, strict=True)):
        if not has_reply(work):
            failure = parsed.transcripts[at].failure if parsed.transcripts else ""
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
