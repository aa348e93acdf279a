"""Which runs are set against which."""

from collections.abc import Sequence

from ruverbench_cli.records import Dataset
from ruverbench_cli.results.loading import find_run
from ruverbench_cli.results.run_result import RunResult, have_same_outputs
from ruverbench_cli.results.suites import has_same_files, is_same_suite, same_tasks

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
