"""Evaluations as they stood, from the record of them, whatever has become of their files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import polars as pl

from ruverbench_cli.analysis.results.matching import match_runs
from ruverbench_cli.analysis.results.naming import called, named
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.benchmark import catalog
from ruverbench_cli.benchmark.release import DOMAINS, Release
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.runs.evaluations import Evaluation
from ruverbench_cli.runs.predictions import Predictions


def as_evaluated(
    evaluations: Sequence[Evaluation], predictions: Predictions, release: Release, limit: int = 0
) -> list[RunResult]:
    load_domain = cache(lambda name, subset: catalog.load_domain(name, release, subset=subset))

    def with_criteria(dataset: Dataset) -> Dataset:
        if dataset.name not in DOMAINS:
            return dataset
        whole = load_domain(dataset.name, dataset.scope == "subset")
        return whole.only(case for case in whole.cases if case.id in dataset.by_id)

    scored: dict[object, RunResult] = {}
    results = []
    for each in evaluations:
        number, key = predictions.runs[each.run], (each.run, each.files, each.key)
        if key not in scored and each.dataset:
            lines = predictions.lines.filter(pl.col("run") == number)
            dataset = catalog.narrow(with_criteria(each.dataset), limit)
            (scored[key],) = match_runs(lines, {number: each.run}, dataset)
        results.append(replace(scored[key], evaluation=each))
    return results


def with_named_evaluations(
    results: list[RunResult],
    names: Sequence[str],
    predictions: Predictions,
    release: Release,
    limit: int,
) -> list[RunResult]:
    """After the latest evaluation of each of these names, unless today's runs go by it."""
    earlier: list[RunResult] = []
    for name in dict.fromkeys(names):
        namesakes = [each for each in predictions.recorded if each.name == name]
        current = [result for result in called(results, name) if not _is_from(result, name)]
        if current or not namesakes:
            continue
        last = [each for each in namesakes if each.time == max(e.time for e in namesakes)]
        for result in named(as_evaluated(last, predictions, release, limit)):
            assert result.evaluation
            earlier.append(
                replace(
                    result,
                    name=name if len(last) == 1 else f"{name} / {result.name}",
                    dataset=_told_from(result, results),
                    since=(result.evaluation.time, 0),
                    is_earlier=True,
                )
            )
    taken = {result.evaluation for result in earlier}
    return earlier + [result for result in results if not _is_among(result, taken)]


def _is_from(result: RunResult, name: str) -> bool:
    """Whether it answers to the name only as that of its evaluation."""
    return name not in {result.name, result.run.system, result.judge, result.run.judge}


def _is_among(result: RunResult, evaluations: set[Evaluation | None]) -> bool:
    own = result.recorded
    return any(
        e and own and (e.time, e.run, e.files) == (own.time, own.run, own.files)
        for e in evaluations
    )


def _told_from(result: RunResult, current: Sequence[RunResult]) -> Dataset:
    """Today's dataset if nothing has changed, so that two judges of it can be compared."""
    dataset = result.dataset
    for other in (each.dataset for each in current):
        same = [[(c.id, c.output_hash, c.criteria) for c in d.cases] for d in (dataset, other)]
        if other.outputs_key == dataset.outputs_key and (dataset.is_release or same[0] == same[1]):
            return other
    assert result.evaluation
    return replace(dataset, as_of=result.evaluation.key)
