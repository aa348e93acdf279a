"""Checking a user's files, with every problem listed rather than the first."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from ruverbench_cli.analysis.results.loading import load_results
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.results.sources import Selection
from ruverbench_cli.benchmark.release import manifest
from ruverbench_cli.core.errors import InputError, Problem, UsageError
from ruverbench_cli.core.files.sheets import is_workbook
from ruverbench_cli.core.files.text import MB, opened, suffix_of
from ruverbench_cli.core.records import Criterion, Dataset
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.inputs.assembly import read_dataset
from ruverbench_cli.inputs.checklist import read_checklist
from ruverbench_cli.inputs.problems import Problems
from ruverbench_cli.inputs.rules import MARKDOWN_SUFFIXES
from ruverbench_cli.judges.view import UNMASKED, UnsentError, View
from ruverbench_cli.labels.labelling import labelling_of
from ruverbench_cli.labels.merging import read_label_files
from ruverbench_cli.runs.predictions import read_predictions

_TASK_WORDS = (b"criteria", b"rubrics", b"desc", b"checklist")
_PREDICTION_WORDS = (b"criterion_id", b"coverage_results", b"check_id")


@dataclass
class FileCheck:
    problems: list[Problem] = field(default_factory=list)
    datasets: list[Dataset] = field(default_factory=list)
    results: list[RunResult] = field(default_factory=list)
    checklists: dict[Path, list[Criterion]] = field(default_factory=dict)


def holds_predictions(path: Path) -> bool:
    """Told from the field names at the start of the file."""
    if is_workbook(path):
        return False
    with opened(path, 2**63) as file:
        start = file.read(MB).lower()
    first = min(
        ((start.find(word), word) for word in (*_TASK_WORDS, *_PREDICTION_WORDS) if word in start),
        default=(0, b""),
    )[1]
    is_task_sheet = any(word in start.partition(b"\n")[0] for word in (b"input", b"prompt"))
    return first in _PREDICTION_WORDS and not (is_task_sheet and suffix_of(path) != ".jsonl")


def holds_release(folder: Path) -> bool:
    """As opposed to logs. An empty folder is a release that lacks its files."""
    return any((folder / name).exists() for name in manifest().blobs) or not any(folder.iterdir())


def is_checklist(path: Path) -> bool:
    return suffix_of(path) in MARKDOWN_SUFFIXES


def check_tasks(
    check: FileCheck,
    path: Path | None,
    responses: Sequence[Path],
    labels: Sequence[Path],
    checklist: Path | None = None,
    context: Sequence[str] = (),
) -> None:
    """Without `path`, the responses are the tasks."""
    with _collecting(check) as problems:
        rows = read_label_files(labels, problems)
        if checklist and not path and not responses:
            check.checklists[checklist] = [e.criterion for e in read_checklist(checklist, problems)]
            return
        for system in responses or (None,):
            with _collecting(check) as found:
                dataset = read_dataset(path, system, checklist, context, found)
                labelling_of(rows, dataset, found)
                _check_attachments(dataset, found)
                check.datasets.append(dataset)
                if checklist and dataset.cases:
                    check.checklists[checklist] = [
                        criterion for criterion in dataset.cases[0].criteria if criterion.written_as
                    ]


def _check_attachments(dataset: Dataset, problems: Problems) -> None:
    """Every page is read and drawn. A file that is missing has been reported."""
    whole: set[str] = set()
    for case in dataset.cases:
        if case.output_hash and not case.has_attachments:
            continue
        view, where = View(case, UNMASKED), case.file or f"{dataset.name}, task {case.id!r}"
        if any(file.failure for file in view.work.files):
            continue
        causes = list(view.unseen())
        for picture in (each for name, each in view.pictures.items() if name not in whole):
            try:
                view.draw([replace(picture)])  # a copy, so that its pixels are not kept
                whole.add(picture.id)
            except UnsentError as error:
                causes.append(str(error))
        for cause in causes:
            problems.refuse(where, cause)


@contextmanager
def _collecting(check: FileCheck) -> Iterator[Problems]:
    problems = Problems(strict=True)
    try:
        yield problems
    except InputError as error:
        problems.append(error.as_problem())
    finally:
        check.problems += problems.all()


def check_predictions(
    check: FileCheck, path: Path, selection: Selection, settings: Settings
) -> None:
    problems: list[Problem] = []
    try:
        read_predictions([path], problems)
        if not any(problem.fatal for problem in problems):
            results = load_results([path], selection, settings)
            check.results += results
            problems += [problem for result in results for problem in _run_problems(path, result)]
    except InputError as error:
        problems.append(error.as_problem())
    except UsageError as error:
        message = str(error).removeprefix(f"{path}: ")
        problems.append(Problem(str(path), f"ids not checked: {message}", False))
    check.problems += problems


def _run_problems(path: Path, result: RunResult) -> list[Problem]:
    origin, where = result.provenance, f"{path} ({result.name})"
    problems = [Problem(where, f"unknown id {name}") for name in origin.unknown_ids]
    problems += [Problem(where, f"duplicate verdict on {name}") for name in origin.duplicate_ids]
    if origin.stale:
        problems.append(
            Problem(where, f"{origin.stale} verdicts are on text that has changed", False)
        )
    return problems
