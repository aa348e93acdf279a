"""What was judged: a run, the files that it was applied to, and when."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import Any

from ruverbench_cli.benchmark.release import STARTER_PATH
from ruverbench_cli.core.records import Dataset, Run
from ruverbench_cli.core.window import Window

FILE_FIELDS = ("tasks_path", "responses_path", "checklist_path")
_STARTER = "built-in:starter"
"""Its place depends on the installation."""


@dataclass(frozen=True, slots=True)
class EvaluatedFiles:
    """What a dataset was read from."""

    tasks: Path | None
    responses: Path | None
    checklist: Path | None
    moved: frozenset[Path] = field(default=frozenset(), compare=False)
    """Those that are not where the log says, and so may be other files of the same name."""

    @property
    def lacks_rubric(self) -> bool:
        return any(path and not path.exists() for path in (self.tasks, self.checklist))


def dataset_fields(dataset: Dataset, log_path: Path) -> dict[str, Any]:
    """What lets a reader of the log find the dataset again, and tell if it has changed."""
    return {
        "scope": dataset.scope,
        "tasks_path": _relative(dataset.tasks_path, log_path),
        "responses_path": _relative(dataset.responses_path, log_path),
        "checklist_path": _relative(dataset.checklist_path, log_path),
        "rubric_version": dataset.rubric_version or "",
        "rubric_digest": dataset.rubric_digest,
    }


def find_files(log_path: Path, tasks: str, responses: str, checklist: str) -> EvaluatedFiles:
    found: list[Path | None] = []
    moved = set()
    for name in (tasks, responses, checklist):
        places = [STARTER_PATH] if name == _STARTER else _places(log_path, Path(name))
        path = next((place for place in places if place.exists()), places[0])
        found.append(_shortest(path) if name else None)
        if name and path != places[0]:
            moved.add(_shortest(path))
    return EvaluatedFiles(found[0], found[1], found[2], frozenset(moved))


def _places(log_path: Path, path: Path) -> list[Path]:
    """A log may have been moved, or made from shards that lay in a folder below it."""
    inner = Path(*dropwhile("..".__eq__, path.parts))
    return [log_path.parent / path, path, log_path.parent / inner, inner, Path(path.name)]


def _shortest(path: Path) -> Path:
    """`shards/../tasks.yaml` is `tasks.yaml`, unless `shards` is a link."""
    short = Path(os.path.normpath(path))
    return short if short.resolve() == path.resolve() else path


def _relative(path: Path | None, log_path: Path) -> str:
    """Relative to the log, so that a project folder can be moved or checked out elsewhere."""
    if path is None:
        return ""
    if path == STARTER_PATH:
        return _STARTER
    if path.absolute().anchor != log_path.absolute().anchor:
        return path.absolute().as_posix()
    return Path(os.path.relpath(path.resolve(), log_path.parent.resolve())).as_posix()


@dataclass(frozen=True)
class Occasion:
    """What a command says of all that it evaluates. `Evaluation` has the same fields."""

    name: str = ""
    is_study: bool = False
    has_default_judge: bool = False


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A run, applied to one set of files at one time. One command may make several.

    Where the log has lines that no record accounts for, as from `Grader`, it is inferred from them.
    """

    run: Run
    log: Path
    files: EvaluatedFiles
    time: str
    """When it began; later ones in a log have greater times. Another tool's lines have none."""
    since: tuple[str, int]
    """When the run first met these files, and its place among the runs of that command."""
    name: str = ""
    commit: str = ""
    is_study: bool = False
    """A study tries judges out. It does not replace a system's latest evaluation."""
    has_default_judge: bool = False
    """The built-in judge ran only because no model was set."""
    key: str = ""
    """Equal where the same tasks, points and outputs were evaluated."""
    window: Window | None = None
    read: Callable[[], Dataset] | None = field(default=None, repr=False)

    @property
    def is_recorded(self) -> bool:
        return self.read is not None

    @cached_property
    def dataset(self) -> Dataset | None:
        """As recorded, without its text. A RuVerBench domain's cases have no criteria."""
        return self.read() if self.read else None

    @property
    def title(self) -> str:
        time = self.time[:19].replace("T", " ")
        when = ", ".join(filter(None, [f"{time} UTC", self.commit and f"commit {self.commit[:7]}"]))
        when += f", of the logs {self.window}" if self.window else ""
        return f"{self.name} ({when})" if self.name else when

    def updated(self, other: "Evaluation") -> "Evaluation":
        """The one of the two that now speaks for their run and files, `other` being read later."""
        is_first = other.since[0] < self.since[0] or (
            other.is_recorded and other.since[0] == self.since[0]
        )
        later = other if other.time >= self.time else self
        # A study that reuses a run's verdicts is no newer evaluation of it.
        if other.is_study and self.is_recorded:
            later = other if self.is_study else self
        return replace(later, since=other.since if is_first else self.since)
