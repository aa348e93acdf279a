"""Every evaluation that a log has seen, scored as it was evaluated."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import polars as pl

from ruverbench_cli.analysis.results.loading import finished, load_results, read_selected
from ruverbench_cli.analysis.results.matching import match_runs
from ruverbench_cli.analysis.results.naming import judge_label
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.results.sources import Selection
from ruverbench_cli.benchmark import catalog
from ruverbench_cli.benchmark.release import DOMAINS, Release
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.runs.evaluations import Evaluation


def load_history(
    paths: Sequence[Path], selection: Selection, settings: Settings
) -> list[RunResult]:
    """Oldest first. A run that no evaluation records appears once, as it now stands."""
    predictions, release = read_selected(paths, selection), Release(settings.data_dir)
    load_domain = cache(lambda name, subset: catalog.load_domain(name, release, subset=subset))

    def with_criteria(dataset: Dataset) -> Dataset:
        if dataset.name not in DOMAINS:
            return dataset
        whole = load_domain(dataset.name, dataset.scope == "subset")
        return whole.only(case for case in whole.cases if case.id in dataset.by_id)

    scored: dict[object, RunResult] = {}
    results = []
    for each in predictions.recorded:
        if each.is_study or not _is_selected(each, selection):
            continue
        number, key = predictions.runs[each.run], (each.run, each.files, each.key)
        if key not in scored and each.dataset:
            lines = predictions.lines.filter(pl.col("run") == number)
            (scored[key],) = match_runs(lines, {number: each.run}, with_criteria(each.dataset))
        results.append(replace(scored[key], evaluation=each))
    plain = replace(selection, labels=(), only=(), with_outdated=True)
    results = finished(results, plain, settings, list(predictions.runs))
    recorded = {each.run for each in predictions.recorded}
    if any(predictions.latest(run) and run not in recorded for run in predictions.runs):
        results += [r for r in load_results(paths, plain, settings) if r.run not in recorded]
    named = [
        replace(result, name=result.run.system or judge_label(result.run)) for result in results
    ]
    only = set(selection.only)
    chosen = [r for r in named if not only or only & {r.name, r.judge, r.run.judge}]
    return sorted(chosen, key=lambda r: r.evaluation.time if r.evaluation else "")


def _is_selected(each: Evaluation, selection: Selection) -> bool:
    file = selection.tasks or selection.checklist
    name = file.name if file else selection.domain
    systems = set(map(catalog.system_name, selection.responses))
    return name in {None, each.run.dataset} and (not systems or each.run.system in systems)
