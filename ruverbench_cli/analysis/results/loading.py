"""From prediction files and a user's options to results, with their labels and prices."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from ruverbench_cli.analysis.results.audits import stored_audits
from ruverbench_cli.analysis.results.earlier import (
    as_evaluated,
    is_superseded,
    with_named_evaluations,
)
from ruverbench_cli.analysis.results.judged_text import with_masked_reasons
from ruverbench_cli.analysis.results.labelled import with_labels, with_shared_edits
from ruverbench_cli.analysis.results.latest import with_lineage, with_overtaken, without_outdated
from ruverbench_cli.analysis.results.matching import match_runs
from ruverbench_cli.analysis.results.naming import judge_label, named, picked
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.results.sources import (
    DatasetFinder,
    DatasetSource,
    Lead,
    Selection,
    doubt_about,
)
from ruverbench_cli.benchmark import catalog
from ruverbench_cli.benchmark.release import Release
from ruverbench_cli.core.errors import InputError, NoLogsError, Problem, UsageError, report
from ruverbench_cli.core.records import Run
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.inputs.assembly import system_name
from ruverbench_cli.models.calls import Usage
from ruverbench_cli.models.prices import own_cost
from ruverbench_cli.runs.evaluations import Evaluation
from ruverbench_cli.runs.plan import Assignment
from ruverbench_cli.runs.predictions import Predictions, read_predictions
from ruverbench_cli.runs.store import Store

log = logging.getLogger(__name__)


def load_results(
    paths: Sequence[Path], selection: Selection, settings: Settings, *, text: bool = False
) -> list[RunResult]:
    """Every selected run in the files, in the order of first appearance."""
    predictions, release = read_selected(paths, selection, text), Release(settings.data_dir)
    finder = DatasetFinder(predictions, selection, release)
    wanted: dict[DatasetSource, dict[int, Lead]] = defaultdict(dict)
    logged = list(predictions.runs)
    for number, run in enumerate(logged):
        for lead in finder.leads(run):
            wanted[lead.source][number] = lead
    try:
        wanted = _with_logs(wanted, finder)
    except NoLogsError:
        names = {name for run in logged for name in (run.system, run.judge, judge_label(run))}
        earlier = with_named_evaluations([], selection.only, predictions, release, settings.limit)
        if not earlier and {*selection.only} <= names | {e.name for e in predictions.recorded}:
            raise
        return _finished(picked(earlier, selection.only), selection, settings, logged, masks=text)
    found: list[tuple[int, RunResult]] = []
    for source, leads in wanted.items():
        dataset = catalog.narrow(finder.load(source), settings.limit)
        runs = {number: logged[number] for number in leads}
        matched = match_runs(finder.lines_for(source), runs, dataset)
        for (number, lead), result in zip(leads.items(), matched, strict=True):
            told = replace(
                result,
                evaluation=lead.evaluation,
                doubt=doubt_about(result, lead, settings.limit),
                is_served_elsewhere=predictions.served.is_of_another_model(result.run, settings),
            )
            found.append((number, told))
    results = [result for _, result in sorted(found, key=lambda pair: pair[0])]
    results = with_overtaken(with_shared_edits(with_lineage(results, predictions.recorded)))
    files = ", ".join(map(str, paths))
    if finder.unscored and not results:
        raise UsageError(finder.unscored[0])
    for reason in dict.fromkeys(finder.unscored):
        log.warning("%s", reason)
    if predictions.recorded and not any(map(predictions.latest, logged)):
        raise UsageError(f"{files}: all of its runs are retired; `judge` brings one back")
    if not results:
        held = ", ".join(sorted({run.dataset or "unnamed" for run in logged}))
        raise UsageError(f"{files}: no run matches these options; the runs are on {held}")
    for path in selection.responses:
        if not any(result.dataset.responses_path == path for result in results):
            raise UsageError(f"{files}: has no verdicts on {path}; run `judge` on it first")
    if selection.subset and not any(result.dataset.is_release for result in results):
        raise UsageError("--subset is for a RuVerBench domain; for a task file, use --limit")
    if all(not result.attempts.height and result.provenance.unknown_ids for result in results):
        raise InputError(
            f"{files}: none of its ids is in {results[0].dataset.name}, "
            f"for example {results[0].provenance.unknown_ids[0]!r}"
        )
    if not selection.with_outdated:
        results = without_outdated(results)
    results = named(results)
    wanted_names = [*selection.only, *filter(None, [selection.baseline])]
    results = with_named_evaluations(results, wanted_names, predictions, release, settings.limit)
    results = with_audits(picked(results, selection.only), paths)
    return _finished(results, selection, settings, logged, masks=text)


def with_audits(results: list[RunResult], logs: Sequence[Path]) -> list[RunResult]:
    if not (audits := list(stored_audits(logs))):
        return results
    return [
        replace(
            r,
            audits=tuple(
                each for each in audits if each.bears_on(r.run, r.provenance.served_models)
            ),
        )
        for r in results
    ]


def _with_logs(
    wanted: dict[DatasetSource, dict[int, Lead]], finder: DatasetFinder
) -> dict[DatasetSource, dict[int, Lead]]:
    """Without the runs whose window is empty, and those that they have left behind."""
    empty = [source for source in wanted if source.window and not finder.load(source).cases]
    last = [lead.evaluation for source in empty for lead in wanted[source].values()]
    kept = {
        source: current
        for source, leads in wanted.items()
        if source not in empty
        if (current := {n: x for n, x in leads.items() if not is_superseded(x.evaluation, last)})
    }
    if gone := next((each.responses for each in empty if finder.load(each).is_gone), None):
        raise InputError(f"{gone}: is not there, and no log judged from it lies in the window")
    news = catalog.no_logs([finder.load(source) for source in empty])
    if empty and not kept:
        raise NoLogsError(news)
    if empty:
        log.info("%s", news)
    return kept


def read_selected(paths: Sequence[Path], selection: Selection, text: bool = False) -> Predictions:
    if selection.domain and selection.tasks:
        raise UsageError("give --domain or --tasks, not both")
    problems: list[Problem] = []
    predictions = read_predictions(paths, problems, text=text)
    report(problems)
    return predictions


def results_of(
    store: Store,
    assignments: Sequence[Assignment],
    settings: Settings,
    text: bool = False,
    labels: Sequence[Path] = (),
) -> list[RunResult]:
    """The results of assignments that have just run, in order, whatever else the log holds."""
    if empty := [each.dataset for each in assignments if not each.dataset.cases]:
        if len(empty) == len(assignments):
            raise NoLogsError(catalog.no_logs(empty))
        log.info("%s", catalog.no_logs(empty))
    results = []
    for number, assignment in enumerate(each for each in assignments if each.dataset.cases):
        run = assignment.run_in(store)
        lines = store.lines_of(run, text).with_columns(run=pl.lit(number, pl.UInt32))
        results += match_runs(lines, {number: run}, assignment.dataset)
    return _finished(
        named(with_shared_edits(results)), Selection(labels=labels), settings, store.runs()
    )


def _finished(
    results: list[RunResult],
    selection: Selection,
    settings: Settings,
    logged: Sequence[Run],
    masks: bool = False,
) -> list[RunResult]:
    """With labels, prices and conventions. `logged` are all the runs that the log holds."""
    if masks and settings.mask:
        results = list(map(with_masked_reasons, results))
    conventions = [
        replace(_priced(result, settings), missing=selection.missing, clip=selection.clip)
        for result in results
    ]
    return with_labels(conventions, selection.labels, logged)


def _priced(result: RunResult, settings: Settings) -> RunResult:
    """A price that the user set after the run still gives it a cost."""
    spend = result.spend
    price = settings.prices.get(result.judge) or settings.prices.get(result.run.judge)
    if spend.cost is not None or price is None or not spend.tokens:
        return result
    usage = Usage(
        spend.prompt_tokens, spend.cached_tokens, spend.cache_write_tokens, spend.completion_tokens
    )
    return replace(result, spend=replace(spend, cost=own_cost(price, "", usage)))


def load_history(
    paths: Sequence[Path], selection: Selection, settings: Settings
) -> list[RunResult]:
    """Oldest first. A run that no evaluation records appears once, as it now stands."""
    predictions, release = read_selected(paths, selection), Release(settings.data_dir)
    chosen = [e for e in predictions.recorded if not e.is_study and _is_selected(e, selection)]
    results = as_evaluated(chosen, predictions, release, lambda d: d.within(selection.window))
    plain = replace(selection, labels=(), only=(), with_outdated=True)
    results = _finished(results, plain, settings, list(predictions.runs))
    recorded = {each.run for each in predictions.recorded}
    if any(predictions.latest(run) and run not in recorded for run in predictions.runs):
        results += [r for r in load_results(paths, plain, settings) if r.run not in recorded]
    named = [
        replace(result, name=result.run.system or judge_label(result.run)) for result in results
    ]
    only = set(selection.only)
    shown = [r for r in named if not only or only & {r.name, r.judge, r.run.judge}]
    return sorted(shown, key=lambda r: r.evaluation.time if r.evaluation else "")


def _is_selected(each: Evaluation, selection: Selection) -> bool:
    file = selection.tasks or selection.checklist
    name = file.name if file else selection.domain
    systems = set(map(system_name, selection.responses))
    return name in {None, each.run.dataset} and (not systems or each.run.system in systems)
