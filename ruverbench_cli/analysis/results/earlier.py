"""Datasets as they were judged, from the record of them, whatever has become of their files."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path

import polars as pl

from ruverbench_cli.analysis.results.matching import match_runs
from ruverbench_cli.analysis.results.naming import named, own_names
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.benchmark import catalog
from ruverbench_cli.benchmark.release import DOMAINS, Release
from ruverbench_cli.core.identities import criterion_hash, rubric_digest
from ruverbench_cli.core.records import Case, Dataset
from ruverbench_cli.core.window import Window
from ruverbench_cli.inputs.assembly import Cases
from ruverbench_cli.inputs.checklist import read_checklist
from ruverbench_cli.inputs.problems import Problems
from ruverbench_cli.runs.evaluations import Evaluation
from ruverbench_cli.runs.predictions import Predictions
from ruverbench_cli.runs.upgrade import as_read_today

log = logging.getLogger(__name__)


def as_evaluated(
    evaluations: Sequence[Evaluation],
    predictions: Predictions,
    release: Release,
    prepared: Callable[[Dataset], Dataset] = lambda dataset: dataset,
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
            lines = predictions.lines.filter(pl.col("run") == number, _may_concern(each.dataset))
            dataset = prepared(with_criteria(each.dataset))
            if not dataset.cases:
                continue
            (scored[key],) = match_runs(lines, {number: each.run}, dataset)
        results.append(replace(scored[key], evaluation=each))
    return results


def _may_concern(dataset: Dataset) -> pl.Expr:
    """Matching each night's logs against the lines of all nights would take quadratic time."""
    if dataset.is_release or not dataset.is_checklist_alone:
        return pl.lit(value=True)
    is_named = pl.col("case_id").is_in(list(dataset.by_id))
    return is_named | pl.col("output_hash").is_in(list(dataset.output_hashes))


def with_named_evaluations(
    results: list[RunResult],
    names: Sequence[str],
    predictions: Predictions,
    release: Release,
    limit: int,
) -> list[RunResult]:
    """After each run's latest evaluation under these names, unless today's runs go by it."""

    def prepared(dataset: Dataset) -> Dataset:
        current = [result.dataset for result in results]
        return catalog.narrow(_with_todays_ids(as_read_today(dataset, current), current), limit)

    earlier: list[RunResult] = []
    for name in dict.fromkeys(names):
        namesakes = [each for each in predictions.recorded if each.name == name]
        if not namesakes or any(name in own_names(result) for result in results):
            continue
        last = list({each.run: each for each in namesakes}.values())
        for result in named(as_evaluated(last, predictions, release, prepared)):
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


def _with_todays_ids(dataset: Dataset, current: Sequence[Dataset]) -> Dataset:
    """Logs that have been renamed since are known by their text, or else by their prompt."""
    alike = [d for d in current if d.name == dataset.name and d.outputs_loaded]
    if dataset.tasks_path or dataset.is_release or not alike:
        return dataset
    today = next((d for d in alike if d.system == dataset.system), alike[-1])
    new_ids: dict[str, str] = {}
    for field in "input_hash", "output_hash":
        ours, theirs = (_ids_by(field, each) for each in (dataset, today))
        new_ids |= {ours[text]: theirs[text] for text in ours.keys() & theirs.keys()}
    renamed = {task: new_ids.get(task, task) for task in dataset.tasks}
    if len(set(renamed.values())) < len(renamed):
        return dataset
    cases = (
        replace(c, id=renamed[c.task_id], attempt="").as_attempt(c.attempt) for c in dataset.cases
    )
    return replace(dataset, cases=tuple(cases))


def _ids_by(field: str, dataset: Dataset) -> dict[str, str]:
    """For the values of that field which only one task has."""
    values = {task: getattr(cases[0], field) for task, cases in dataset.tasks.items()}
    counts = Counter(values.values())
    return {value: task for task, value in values.items() if value and counts[value] == 1}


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
        is_same_files = other.outputs_key == dataset.outputs_key
        if is_same_files and (dataset.is_release or _judged(other) == _judged(dataset)):
            return other
    assert result.evaluation
    return replace(dataset, as_of=result.evaluation.key)


def _judged(dataset: Dataset) -> list[object]:
    """Not the criteria themselves, since earlier versions recorded fewer of their fields."""
    texts = [(c.id, c.output_hash, [*map(criterion_hash, c.criteria)]) for c in dataset.cases]
    return [rubric_digest(dataset.cases), *texts]


def last_judged(lines: pl.DataFrame, dataset: Dataset) -> tuple[Case, ...]:
    """For a run that no evaluation records: each case with the output of its last line."""
    last = lines.group_by("case_id", maintain_order=True).agg(pl.last("output_hash"))
    cases = []
    for case_id, output_hash in last.iter_rows():
        task_id, _, attempt = (
            (case_id, "", "") if case_id in dataset.by_id else case_id.rpartition("#")
        )
        if task := dataset.by_id.get(task_id):
            known = output_hash or None
            cases.append(
                replace(task, id=case_id, attempt=attempt, output_hash=known, label_hash=known)
            )
    return tuple(cases)


def with_outputs_of(judged: Sequence[Case], tasks: Dataset, keeps_gold: bool) -> Dataset:
    """The tasks as they now stand, with the attempts and outputs that were judged."""
    attempts: dict[str, list[Case]] = {}
    for case in judged:
        attempts.setdefault(case.task_id, []).append(case)
    cases = tuple(
        replace(
            task.as_attempt(case.attempt),
            output_hash=case.output_hash,
            label_hash=case.label_hash,
            facts=case.facts,
            file=case.file,
        )
        for task in tasks.cases
        for case in attempts.get(task.id) or [replace(task, output_hash=None, label_hash=None)]
    )
    return replace(tasks, cases=cases, outputs_loaded=False, gold=tasks.gold if keeps_gold else {})


def with_checklist(judged: Dataset, path: Path) -> Dataset:
    """The outputs that were judged, with the checklist as it now stands."""
    problems = Problems()
    entries = read_checklist(path, problems)
    problems.report()
    criteria = Cases(problems, ()).spelt_alike(entry.criterion for entry in entries)
    cases = tuple(replace(case, criteria=criteria) for case in judged.cases)
    return replace(
        judged,
        name=path.name,
        cases=cases,
        categories=tuple(dict.fromkeys(criterion.category for criterion in criteria)),
        rubric_digest=rubric_digest(cases),
        checklist_path=path,
    )


def judged_logs(records: Sequence[Evaluation], window: Window) -> Dataset | None:
    """Each log of the window as it was last judged. `records` are oldest first."""
    datasets = [each.dataset for each in records if each.dataset]
    cases: dict[str, Case] = {}
    for dataset in datasets:
        cases = {name: case for name, case in cases.items() if not _speaks_for(dataset, case)}
        cases |= dataset.by_id
    if not datasets:
        return None
    return replace(datasets[-1], cases=tuple(cases.values())).within(window)


def _speaks_for(later: Dataset, case: Case) -> bool:
    """It has the log under another name, or would have had it if it were still there."""
    is_covered = not later.is_partial and case.facts.is_in(later.window)
    return is_covered or case.output_hash in later.output_hashes


def as_judged(today: Dataset, judged: Dataset, with_others: bool, is_closed: bool) -> Dataset:
    """A log that has only gone on since is taken as it stood, so that its verdicts still count.

    `is_closed` says that the window had ended when it was judged, so later turns lie outside it.
    """
    cases, grown, new = [], 0, 0
    for case in today.cases:
        was = judged.by_id.get(case.id)
        if was and (earlier := case.rewound_to(was)):
            cases.append(earlier)
            grown += 1
        elif was or with_others or not judged.cases or case.output_hash in judged.output_hashes:
            cases.append(case)
        else:
            new += 1
    if grown or new:
        what = "logs that have begun or gone on since `judge`, whose later turns are left out"
        log.warning("%s: %s: %d", today.responses_path, what, grown + new)
    ids, now = today.by_id.keys() | today.outside_ids, today.output_hashes
    if gone := sum(c.id not in ids and c.output_hash not in now for c in judged.cases):
        what = "logs that were judged and are no longer there"
        log.warning("%s: %s: %d", today.responses_path, what, gone)
    return replace(today.with_cases(cases), unjudged=new + (0 if is_closed else grown))


def has_ended(window: Window | None, evaluation: Evaluation) -> bool:
    """By the time of the evaluation."""
    until = window.until if window and evaluation.is_recorded else None
    return bool(until and until <= datetime.fromisoformat(evaluation.time))


def is_superseded(evaluation: Evaluation, empty: Sequence[Evaluation]) -> bool:
    """By one that found no logs in the same files: an earlier night must not pass for the last."""
    return any(e.files == evaluation.files and e.time > evaluation.time for e in empty)
