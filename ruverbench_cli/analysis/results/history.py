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
from ruverbench_cli.runs.evaluations import Evaluated
from ruverbench_cli.runs.store import Sighting


def load_history(
    paths: Sequence[Path], selection: Selection, settings: Settings
) -> list[RunResult]:
    """Oldest first. A run that no evaluation records appears once, as it now stands."""
    predictions, release = read_selected(paths, selection), Release(settings.data_dir)
    numbers = {stored.run: number for number, stored in enumerate(predictions.runs)}
    load_domain = cache(lambda name, subset: catalog.load_domain(name, release, subset=subset))

    def dataset_of(each: Evaluated) -> Dataset:
        if each.run.dataset not in DOMAINS:
            return each.dataset
        whole = load_domain(each.run.dataset, each.dataset.scope == "subset")
        return whole.only(case for case in whole.cases if case.id in each.dataset.by_id)

    scored: dict[object, RunResult] = {}
    results = []
    for each in predictions.evaluated:
        if each.evaluation.is_study or not _is_selected(each, selection):
            continue
        number, key = numbers[each.run], (each.run, each.origin, each.key)
        if key not in scored:
            lines = predictions.lines.filter(pl.col("run") == number)
            (scored[key],) = match_runs(lines, {number: each.run}, dataset_of(each))
        time = each.evaluation.id
        sighting = Sighting(predictions.runs[number].file, time, time, each.position, each)
        results.append(replace(scored[key], sighting=sighting))
    plain = replace(selection, labels=(), only=(), with_outdated=True)
    results = finished(results, plain, settings, list(numbers))
    recorded = {each.run for each in predictions.evaluated}
    if any(stored.sightings and stored.run not in recorded for stored in predictions.runs):
        results += [r for r in load_results(paths, plain, settings) if r.run not in recorded]
    named = [
        replace(result, name=result.run.system or judge_label(result.run)) for result in results
    ]
    only = set(selection.only)
    chosen = [r for r in named if not only or only & {r.name, r.judge, r.run.judge}]
    return sorted(chosen, key=lambda r: r.sighting.last if r.sighting else "")


def _is_selected(each: Evaluated, selection: Selection) -> bool:
    file = selection.tasks or selection.checklist
    name = file.name if file else selection.domain
    systems = set(map(catalog.system_name, selection.responses))
    return name in {None, each.run.dataset} and (not systems or each.run.system in systems)
