"""What each `judge` evaluated, in a file beside the log. `docs/formats.md` describes it.

The log cannot say this: an evaluation whose verdicts are all stored adds no line to it.
"""

import os
import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from itertools import dropwhile
from pathlib import Path
from typing import Any

from ruverbench_cli.core.errors import InputError, expecting_shape
from ruverbench_cli.core.files.json_records import parse
from ruverbench_cli.core.files.text import MAX_STREAMED_BYTES, decode, first_line, opened
from ruverbench_cli.core.files.write import Appender, is_torn
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.records import Case, Criterion, Dataset, Label, Run
from ruverbench_cli.runs.lines import FORMAT_VERSION

FILE_FIELDS = ("tasks_path", "responses_path", "checklist_path")


@dataclass(frozen=True, slots=True)
class Files:
    """What a dataset was read from."""

    tasks: Path | None
    responses: Path | None
    checklist: Path | None
    moved: frozenset[Path] = field(default=frozenset(), compare=False)
    """Those that are not where the log says, and so may be other files of the same name."""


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


def find_files(log_path: Path, tasks: str, responses: str, checklist: str) -> Files:
    found: list[Path | None] = []
    moved = set()
    for name in (tasks, responses, checklist):
        places = _places(log_path, Path(name))
        path = next((place for place in places if place.exists()), places[0])
        found.append(_shortest(path) if name else None)
        if name and path != places[0]:
            moved.add(_shortest(path))
    return Files(found[0], found[1], found[2], frozenset(moved))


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
    if path.absolute().anchor != log_path.absolute().anchor:
        return path.absolute().as_posix()
    return Path(os.path.relpath(path.resolve(), log_path.parent.resolve())).as_posix()


_LINE_START = b'{"v":%d,"id":' % FORMAT_VERSION
_SHAPE = "a record of evaluations"


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A run, applied to one set of files at one time. One command may make several.

    Where the log has lines that no record accounts for, as from `Grader`, it is inferred from them.
    """

    run: Run
    log: Path
    files: Files
    time: str
    """When it began; later ones in a log have greater times. Another tool's lines have none."""
    since: tuple[str, int]
    """When the run first met these files, and its place among the runs of that command."""
    name: str = ""
    commit: str = ""
    is_study: bool = False
    """A study tries judges out. It does not replace a system's latest evaluation."""
    key: str = ""
    """Equal where the same tasks, points and outputs were evaluated."""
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


def evaluations_path(log_path: Path) -> Path:
    return log_path.with_name(f"{log_path.name}.evaluations")


def record_evaluation(
    log_path: Path, runs: Sequence[tuple[Run, Dataset]], name: str, is_study: bool
) -> str:
    """Returns its id. Call this while holding the log, before the first call is sent."""
    path = evaluations_path(log_path)
    earlier, known = _read(path)
    new_parts: dict[str, object] = {}

    def part(value: object) -> str:
        """Most of an evaluation is the same as the one before, and is stored only once."""
        key = digest(value)
        if key not in known:
            new_parts[key] = value
        return key

    with expecting_shape(path, _SHAPE):
        last = [datetime.fromisoformat(line["id"]) for line in earlier[-1:]]
        time = max([datetime.now(UTC), *(each + timedelta(microseconds=1) for each in last)])
    line = {
        "v": FORMAT_VERSION,
        "id": time.isoformat(timespec="microseconds"),
        "name": name,
        "commit": _commit(),
        "is_study": is_study,
        "log": _mark(log_path),
        "runs": [_run_record(run, dataset, log_path, part) for run, dataset in runs],
        "parts": new_parts,
    }
    with closing(Appender(path, _LINE_START)) as file:
        file.append([line])
    return str(line["id"])


def read_evaluations(log_path: Path, ids_in_log: Collection[str]) -> list[Evaluation]:
    """Oldest first, and without those of an earlier log that had the same name."""
    path, mark = evaluations_path(log_path), _mark(log_path)
    lines, parts = _read(path)
    found: list[Evaluation] = []
    with expecting_shape(path, _SHAPE):
        for line in lines:
            if found or line["id"] in ids_in_log or (mark and line["log"] == mark):
                time, about = line["id"], (line["name"], line["commit"], line["is_study"])
                for position, record in enumerate(line["runs"]):
                    files = find_files(log_path, *(record[name] for name in FILE_FIELDS))
                    read = partial(_dataset, record, files, parts, path)
                    run = Run(**record["run"])
                    found.append(
                        Evaluation(
                            run,
                            log_path,
                            files,
                            time,
                            (time, position),
                            *about,
                            record["cases"],
                            read,
                        )
                    )
    return found


def _read(path: Path) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    if not path.is_file():
        return [], {}
    with opened(path, MAX_STREAMED_BYTES) as file:
        lines = [
            parse(decode(line, path, number), path, number)
            for number, line in enumerate(file, 1)
            if line.strip() and (line.endswith(b"\n") or not is_torn(line, _LINE_START))
        ]
    with expecting_shape(path, _SHAPE):
        if any(line["v"] != FORMAT_VERSION for line in lines):
            raise InputError(f"{path}: has a newer format; upgrade ruverbench to read it")
        return lines, {key: part for line in lines for key, part in line["parts"].items()}


def _mark(log_path: Path) -> str:
    start = first_line(log_path)
    return digest(start.hex()) if start else ""


def _commit() -> str:
    try:
        command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    except OSError:
        return ""


def _run_record(
    run: Run, dataset: Dataset, log_path: Path, part: Callable[[object], str]
) -> dict[str, Any]:
    # The release's criteria and labels are not ours to copy, and never change.
    own = not dataset.is_release
    cases = [
        {
            "id": case.id,
            "attempt": case.attempt,
            "tags": case.tags,
            "output_hash": case.output_hash,
            "label_hash": case.label_hash,
            "criteria": part(list(map(asdict, case.criteria)) if own else []),
        }
        for case in dataset.cases
    ]
    labels = [[*key, label.met] for key, label in dataset.gold.items()] if own else []
    return {
        "run": asdict(run),
        **dataset_fields(dataset, log_path),
        "left_out": dataset.left_out,
        "cases": part({"cases": cases, "labels": labels}),
    }


def _dataset(
    record: Mapping[str, Any], files: Files, parts: Mapping[str, Any], path: Path
) -> Dataset:
    with expecting_shape(path, _SHAPE):
        stored = parts[record["cases"]]
        rubrics = {
            key: tuple(Criterion(**fields) for fields in parts[key])
            for key in {case["criteria"] for case in stored["cases"]}
        }
        cases = tuple(
            Case(
                case["id"],
                rubrics[case["criteria"]],
                output_hash=case["output_hash"],
                attempt=case["attempt"],
                label_hash=case["label_hash"],
                tags=tuple(case["tags"]),
            )
            for case in stored["cases"]
        )
        return Dataset(
            name=record["run"]["dataset"],
            cases=cases,
            gold={(case_id, name): Label(met) for case_id, name, met in stored["labels"]},
            categories=tuple(dict.fromkeys(c.category for case in cases for c in case.criteria)),
            system=record["run"]["system"] or None,
            scope=record["scope"],
            left_out=record["left_out"],
            outputs_loaded=False,
            rubric_version=record["rubric_version"] or None,
            rubric_digest=record["rubric_digest"],
            tasks_path=files.tasks,
            responses_path=files.responses,
            checklist_path=files.checklist,
        )
