"""Which of a folder's files are logs, or may be, and which task each is for."""

import os
import re
from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files.text import (
    PACKED_SUFFIXES,
    opened,
    printable,
    require_within,
    suffix_of,
)
from ruverbench_cli.inputs.answer_files import LogFile, is_never_a_log, with_their_files
from ruverbench_cli.inputs.attachments import is_clutter
from ruverbench_cli.inputs.harbor import attempts_of, outside_jobs, trials_among
from ruverbench_cli.inputs.logs.reading import LOG_SUFFIXES, has_parent, is_side_file
from ruverbench_cli.inputs.logs.source import Neighbours
from ruverbench_cli.inputs.outputs import TEXT_SUFFIXES, starts_as_json
from ruverbench_cli.inputs.problems import Problems

_EXTENSIONS = {*LOG_SUFFIXES, *TEXT_SUFFIXES, *PACKED_SUFFIXES, ".log", ".trajectory"}
_VERDICT_OR_LABEL = re.compile(rb'[^{"]*\{[^{}]*"criterion_id"\s*:')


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
    trials, neighbours = trials_among(paths), Neighbours(folder, (path.parent for path in paths))
    files = [_named(path, folder, tasks) for path in outside_jobs(paths, trials)]
    files = [replace(f, has_parent=has_parent(f.path)) for f in files if not is_side_file(f.path)]
    usable = [f for f in files if os.path.realpath(f.path) not in others and _may_be_response(f)]
    logs = [file for file in usable if suffix_of(file.path) in LOG_SUFFIXES]
    logs += _under_other_names(usable, logs, set(paths))
    kept = {*logs, *_texts(usable, logs, tasks)}
    answers = list(with_their_files(folder, usable, kept, tasks, problems))
    used = {path for file in answers for path in (file.path, *file.attachments)}
    skipped = (printable(str(f.path.relative_to(folder))) for f in files if f.path not in used)
    problems.name(folder, "skipped, as they are not logs", skipped)
    of_trials = [LogFile(*attempt) for attempt in attempts_of(trials, tasks)]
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
        and not is_never_a_log(file.path)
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
    if is_never_a_log(path) and str(name) not in (tasks or ()):
        name = name.with_suffix("")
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
