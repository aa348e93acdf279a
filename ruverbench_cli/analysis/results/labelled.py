"""Giving each run the labels that describe its outputs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from ruverbench_cli.analysis.results.latest import without_former_names
from ruverbench_cli.analysis.results.matching import match_runs
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.core.errors import Problem, raise_fatal, report
from ruverbench_cli.core.files.text import in_any_spelling
from ruverbench_cli.core.records import NOT_APPLICABLE, Dataset, Run
from ruverbench_cli.labels.labelling import Labelling, labelling_of
from ruverbench_cli.labels.merging import read_label_files
from ruverbench_cli.labels.placing import OtherText
from ruverbench_cli.labels.rows import LabelRow
from ruverbench_cli.labels.sample import Roster
from ruverbench_cli.runs.predictions import read_predictions


def with_labels(
    results: list[RunResult], paths: Sequence[Path], logged: Sequence[Run]
) -> list[RunResult]:
    if not paths:
        return [_with_own_gold(result, results, logged) for result in results]
    problems: list[Problem] = []
    rows = read_label_files(paths, problems)
    systems = {result.dataset.system for result in without_former_names(results)}
    _check_spellings(rows, systems | {run.system for run in logged}, problems)
    labellings: dict[int, Labelling] = {}
    roster = Roster.beside(paths)
    for result in results:
        if id(dataset := result.dataset) not in labellings:
            labellings[id(dataset)] = labelling_of(rows, dataset, problems, result.edited, roster)
    has_followed = any(labelling.opinions for labelling in labellings.values())
    _check_systems(rows, systems, problems, has_followed)
    report(list(dict.fromkeys(problems)))
    return [_labelled(result, labellings[id(result.dataset)]) for result in results]


def with_shared_edits(results: Sequence[RunResult]) -> list[RunResult]:
    """Any judge's verdicts can show that a text has changed, also one that is not selected."""
    edited: dict[object, frozenset[OtherText]] = {}
    for result in results:
        key = result.dataset.name, result.dataset.system
        edited[key] = edited.get(key, frozenset()) | result.edited
    return [replace(r, edited=edited[r.dataset.name, r.dataset.system]) for r in results]


def labelled_part(dataset: Dataset, paths: Sequence[Path], logs: Sequence[Path]) -> Dataset:
    """The cases with a label of yes or no for a model, in these files or else in their own."""
    if paths:
        problems: list[Problem] = []
        rows = read_label_files(paths, problems)
        edited = _edited_in(logs, dataset) if not all(row.fingerprint for row in rows) else ()
        gold = labelling_of(rows, dataset, problems, edited).gold
        raise_fatal(problems)
        dataset = replace(dataset, gold=gold)
    labelled = {key[0] for key in dataset.gold if not dataset.criterion(*key).check}
    return dataset.only(case for case in dataset.cases if case.id in labelled)


def _edited_in(logs: Sequence[Path], dataset: Dataset) -> set[OtherText]:
    stored = read_predictions(list(filter(Path.exists, logs)), [])
    own = (dataset.name, dataset.system or "")
    runs = {number: run for run, number in stored.runs.items() if (run.dataset, run.system) == own}
    # Any run will do to tell which criteria have changed places.
    results = match_runs(stored.lines, runs or {len(stored.runs): Run()}, dataset)
    return {other for result in results for other in result.edited}


def _check_systems(
    rows: list[LabelRow], systems: set[str | None], problems: list[Problem], has_followed: bool
) -> None:
    if len(systems) > 1 and (row := next((row for row in rows if not row.system), None)):
        problems.append(Problem(row.where, "there are several systems, so a label needs `system`"))
    is_named = None in systems or any(row.system in {None, *systems} for row in rows)
    if rows and not (is_named or has_followed):
        problems.append(Problem(rows[0].where, f"no run is of the system {rows[0].system!r}"))


def _check_spellings(
    rows: list[LabelRow], systems: set[str | None], problems: list[Problem]
) -> None:
    """Labels for other systems are passed over, which must not happen to a mistyped name."""
    known = {in_any_spelling(system): system for system in systems if system}
    for row in rows:
        # A fingerprint finds its text under any name.
        if (
            row.system not in systems
            and not row.fingerprint
            and (meant := known.get(in_any_spelling(row.system or "")))
        ):
            problems.append(Problem(row.where, f"the system is {meant!r}, not {row.system!r}"))


def _with_own_gold(
    result: RunResult, results: Sequence[RunResult], logged: Sequence[Run]
) -> RunResult:
    """Labels in a task file cannot describe the responses of several systems at once."""
    dataset = result.dataset
    if not (dataset.system and dataset.gold):
        return result
    systems = {run.system for run in logged if run.dataset == result.run.dataset}
    systems |= {r.dataset.system or "" for r in results if r.dataset.name == dataset.name}
    if systems <= {dataset.system}:
        return result
    items = result.items.with_columns(gold=pl.lit(None, pl.Boolean))
    return replace(result, dataset=replace(dataset, gold={}), items=items)


def _labelled(result: RunResult, labelling: Labelling) -> RunResult:
    answers = [
        None if has_check else labelling.answers.get((case_id, name))
        for case_id, name, has_check in result.items["case_id", "criterion_id", "has_check"].rows()
    ]
    items = result.items.with_columns(
        gold=pl.Series([a if isinstance(a, bool) else None for a in answers], dtype=pl.Boolean),
        gold_na=pl.Series([answer == NOT_APPLICABLE for answer in answers]),
    )
    dataset = replace(result.dataset, gold=labelling.gold)
    return replace(
        result,
        dataset=dataset,
        items=items,
        has_label_file=dataset.needs_model,
        unlabelled_in_sample=labelling.sample.unfinished,
        labelling=labelling,
    )
