"""Which runs are set against which."""

from collections.abc import Sequence

import polars as pl

from ruverbench_cli.analysis.results.latest import has_same_files, is_same_suite, same_tasks
from ruverbench_cli.analysis.results.loading import find_run
from ruverbench_cli.analysis.results.result import (
    IS_MISSING,
    RunResult,
    has_served_model_changed,
    have_same_outputs,
)
from ruverbench_cli.core.records import Dataset

SAME_ITEM = ["task_id", "criterion_hash", "points", "required", "copy"]
_OTHER_RUBRICS = "the two were judged on different rubrics"


def align(
    base: RunResult, other: RunResult, warnings: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame, str]:
    """Each run's items that mean the same in both, and what that leaves unchecked."""
    first, second = base.provenance, other.provenance
    # A case may hold the same criterion twice.
    copy = pl.int_range(pl.len()).over("case", "criterion_hash", "points")
    ours, theirs = (result.items.with_columns(copy=copy) for result in (base, other))
    obstacle = "" if have_same_outputs(base, other) else _unshared(base, other, ours, theirs)
    was_edited = (first.stale or second.stale) and first.rubric_digest != second.rubric_digest
    if was_edited or obstacle == _OTHER_RUBRICS:
        sides = (first, second) if was_edited else (base.dataset, other.dataset)
        tags = [f"{side.rubric_version or 'untagged'}, {side.rubric_digest}" for side in sides]
        warnings.append(
            f"{base.name} ({tags[0]}) and {other.name} ({tags[1]}) were judged on different "
            "rubrics; only criteria that are the same in both are compared."
        )
        ours, theirs = ours.filter(~IS_MISSING), theirs.filter(~IS_MISSING)
    elif obstacle:
        warnings.append(f"{other.name} against {base.name}: {obstacle}.")
    same = SAME_ITEM
    served = {*first.served_models, *second.served_models}
    if not have_same_outputs(base, other) and has_served_model_changed(base, other):
        warnings.append(
            f"The judge was served as {' and '.join(sorted(served))}; only criteria that one "
            "served model judged for both systems are compared."
        )
        same = [*same, "served_model"]
    return (
        ours.join(theirs, on=same, how="semi", maintain_order="left"),
        theirs.join(ours, on=same, how="semi", maintain_order="left"),
        obstacle,
    )


def _unshared(base: RunResult, other: RunResult, ours: pl.DataFrame, theirs: pl.DataFrame) -> str:
    first, second = base.dataset, other.dataset
    shared = first.tasks.keys() & second.tasks.keys()
    if not has_same_files(first, second):
        is_shared = pl.col("task_id").is_in(list(shared))
        rubrics = [set(items.filter(is_shared)[SAME_ITEM].rows()) for items in (ours, theirs)]
        if rubrics[0] != rubrics[1]:
            return _OTHER_RUBRICS
    if alone := sorted(first.tasks.keys() ^ second.tasks.keys()):
        return f"only one of the two has the task {alone[0]!r} (such tasks: {len(alone):,})"
    if first.tasks_path and (unlike := len(shared) - len(list(same_tasks(first, second)))):
        return f"tasks with one id have different inputs ({unlike:,}), and may be of two suites"
    return ""


ALL_PAIRS_UP_TO = 4
Pair = tuple[RunResult, RunResult]


def pairs_of(results: Sequence[RunResult], baseline: str | None) -> list[Pair]:
    """Each run with the named one, or with those before it, on the same suite of tasks."""
    bases = find_run(results, baseline) if baseline else []
    suites = _Suites(results)
    pairs = []
    for at, other in enumerate(results):
        if other not in bases:
            related = [base for base in bases or results[:at] if suites.relate(base, other)]
            if not bases and len(results) > ALL_PAIRS_UP_TO:
                related = _firsts(related, other)
            pairs += [(base, other) for base in related]
    return sorted(pairs, key=lambda pair: results.index(pair[0]))


def _firsts(related: Sequence[RunResult], other: RunResult) -> list[RunResult]:
    """The first system under its judge, and the first judge of its outputs."""
    grader = other.run.grader
    systems = [base for base in related if base.run.grader == grader]
    judges = [base for base in related if have_same_outputs(base, other)]
    return list(dict.fromkeys([*systems[:1], *judges[:1]])) or list(related[:1])


class _Suites:
    """A system is compared with those whose tasks are most surely its own."""

    def __init__(self, results: Sequence[RunResult]) -> None:
        datasets = {id(result.dataset): result.dataset for result in results}
        self._closeness = {
            (first, second): _closeness(datasets[first], datasets[second])
            for first in datasets
            for second in datasets
            if first <= second
        }
        self._best = dict.fromkeys(datasets, 0)
        for (first, second), closeness in self._closeness.items():
            if datasets[first].outputs_key != datasets[second].outputs_key:
                for key in (first, second):
                    self._best[key] = max(self._best[key], closeness)

    def relate(self, base: RunResult, other: RunResult) -> bool:
        first, second = sorted([id(base.dataset), id(other.dataset)])
        closeness = self._closeness[first, second]
        is_closest = closeness in {self._best[first], self._best[second]}
        return closeness > 0 and (is_closest or have_same_outputs(base, other))


def _closeness(first: Dataset, second: Dataset) -> int:
    if first.tasks.keys().isdisjoint(second.tasks):
        return 0
    if has_same_files(first, second) and next(same_tasks(first, second), None) is not None:
        return 3
    if is_same_suite(first, second):
        return 2
    # The inputs differ, as they do when it is the prompt that is being tested.
    shared = first.tasks.keys() & second.tasks.keys()
    return int(all(first.tasks[t][0].criteria == second.tasks[t][0].criteria for t in shared))
