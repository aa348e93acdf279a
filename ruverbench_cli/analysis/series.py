"""Folders of different logs on one checklist, such as one a night. They are no rivals."""

from collections.abc import Sequence
from itertools import combinations

from ruverbench_cli.analysis.results.latest import has_same_files, same_tasks
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.core.records import Case, Dataset


def is_series(results: Sequence[RunResult]) -> bool:
    datasets = [result.dataset for result in results]
    return (
        len(datasets) > 1
        and all(each.is_checklist_alone and has_same_files(each, datasets[0]) for each in datasets)
        and len({each.outputs_key for each in datasets}) == len(datasets)
        and not any(_are_rivals(*pair) for pair in combinations(datasets, 2))
    )


def _are_rivals(first: Dataset, second: Dataset) -> bool:
    """Whether over half of the smaller one's tasks have a different log in the other."""
    pairs = ((first.tasks[name][0], second.tasks[name][0]) for name in same_tasks(first, second))
    rivalled = sum(not _is_one_session(*pair) for pair in pairs)
    return 2 * rivalled > min(len(first.tasks), len(second.tasks))


def _is_one_session(first: Case, second: Case) -> bool:
    """A copy, perhaps of before it had gone on."""
    if not first.facts.started or first.facts.started != second.facts.started:
        return False
    if first.output_hash == second.output_hash:
        return True
    return bool(first.rewound_to(second) or second.rewound_to(first))


def repeated_logs(series: Sequence[RunResult]) -> dict[RunResult, set[str]]:
    """The ids of the logs of which another folder has a copy that counts instead: the latest."""
    repeated: dict[RunResult, set[str]] = {result: set() for result in series}
    kept: dict[object, list[tuple[RunResult, Case]]] = {}
    logs = [(result, case) for result in reversed(series) for case in result.dataset.cases]
    logs.sort(key=lambda log: -ended.timestamp() if (ended := log[1].facts.ended) else 0)
    for result, case in logs:
        alike = kept.setdefault(case.facts.started or case.output_hash, [])
        others = (each for holder, each in alike if holder is not result)
        if case.output_hash and any(
            not case.facts.started or _is_one_session(case, each) for each in others
        ):
            repeated[result].add(case.id)
        else:
            alike.append((result, case))
    return repeated


def distinct_logs(series: Sequence[RunResult]) -> int:
    repeated = repeated_logs(series)
    return sum(len(result.dataset.cases) - len(repeated[result]) for result in series)
