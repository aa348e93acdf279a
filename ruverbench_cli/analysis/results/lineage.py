"""When each system was first evaluated, under whatever name. That tells which is the baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.runs.evaluations import Evaluation


class _Life(NamedTuple):
    """A system under one name."""

    first: Evaluation
    is_whole: bool
    """Whether all of its outputs went on under the next name."""


def with_lineage(results: Sequence[RunResult], recorded: Sequence[Evaluation]) -> list[RunResult]:
    """By system, so that neither a new order of judging nor a new name can swap two of them."""
    lives = cache(lambda path: list(_lives(path, results, recorded)))
    firsts: dict[object, tuple[str, int]] = {}
    for result in results:
        key, own = result.dataset.outputs_key, result.evaluation
        times = [life.first.since for life in lives(result.dataset.responses_path)]
        times.append(own.since if own else ("", 0))
        firsts[key] = min([firsts.get(key, times[0]), *times])
    return [
        replace(
            result,
            since=firsts[result.dataset.outputs_key],
            former_paths=frozenset(
                life.first.files.responses
                for life in lives(result.dataset.responses_path)
                if life.is_whole
            ),
        )
        for result in results
    ]


def _lives(
    path: Path | None,
    results: Sequence[RunResult],
    recorded: Sequence[Evaluation],
    is_whole: bool = True,
) -> Iterator[_Life]:
    first = next((each for each in recorded if path and each.files.responses == path), None)
    if first is None:
        return
    yield _Life(first, is_whole)
    earlier = {each.files.responses: each for each in recorded if each.time < first.time}
    today = {result.dataset.responses_path: result.dataset for result in results}
    for other, last in earlier.items():
        if not (last.dataset and first.dataset and (outputs := last.dataset.output_hashes)):
            continue
        kept, now = len(outputs & first.dataset.output_hashes) / len(outputs), today.get(other)
        is_still_there = now and now.outputs_loaded and outputs <= now.output_hashes
        # A name that is still scored may be a rival, which happens to answer much the same.
        if (kept == 1 and not is_still_there) or (kept >= 0.5 and not now):
            yield from _lives(other, results, recorded, is_whole and kept == 1)
