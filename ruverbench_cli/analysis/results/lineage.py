"""When each system was first evaluated, under whatever name. That tells which is the baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.runs.evaluations import Evaluation


class _Past(NamedTuple):
    since: tuple[str, int]
    paths: frozenset[Path | None]
    """Its own, and those whose outputs all went on under the next name."""


def with_lineage(results: Sequence[RunResult], recorded: Sequence[Evaluation]) -> list[RunResult]:
    """By system, so that neither a new order of judging nor a new name can swap two of them."""
    pasts = _pasts(recorded, {r.dataset.responses_path: r.dataset for r in results})
    firsts: dict[object, tuple[str, int]] = {}
    for result in results:
        key, since = result.dataset.outputs_key, ("", 0)
        if result.evaluation:
            since = result.evaluation.since
        if past := pasts.get(result.dataset.responses_path):
            since = min(since, past.since)
        firsts[key] = min(since, firsts.get(key, since))
    paths = {path: past.paths for path, past in pasts.items()}
    return [
        replace(
            result,
            since=firsts[result.dataset.outputs_key],
            former_paths=paths.get(result.dataset.responses_path, frozenset()),
        )
        for result in results
    ]


def _pasts(
    recorded: Sequence[Evaluation], today: Mapping[Path | None, Dataset]
) -> dict[Path | None, _Past]:
    """By the path of responses. Each builds on those that were evaluated before it."""
    firsts: dict[Path | None, Evaluation] = {}
    for each in recorded:
        if each.files.responses:
            firsts.setdefault(each.files.responses, each)
    pasts: dict[Path | None, _Past] = {}
    for path, first in sorted(firsts.items(), key=lambda pair: pair[1].time):
        since, paths = first.since, {path}
        earlier = {each.files.responses: each for each in recorded if each.time < first.time}
        for other, last in earlier.items():
            if other in pasts and (kept := _carried_on(last, first, today.get(other))):
                since = min(since, pasts[other].since)
                paths |= pasts[other].paths if kept == 1 else set()
        pasts[path] = _Past(since, frozenset(paths))
    return pasts


def _carried_on(last: Evaluation, first: Evaluation, now: Dataset | None) -> float:
    """The share of one name's outputs that a new name began with; 0 if that was no renaming."""
    if not (last.dataset and first.dataset and (outputs := last.dataset.output_hashes)):
        return 0
    kept = len(outputs & first.dataset.output_hashes) / len(outputs)
    is_still_there = now and now.outputs_loaded and outputs <= now.output_hashes
    # A name that is still scored may be a rival, which happens to answer much the same.
    return kept if (kept == 1 and not is_still_there) or (kept >= 0.5 and not now) else 0
