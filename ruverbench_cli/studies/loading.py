"""From prediction files and a user's options to results: finding each run's dataset and labels."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import polars as pl

from ruverbench_cli.backends.base import Usage
from ruverbench_cli.backends.prices import own_cost
from ruverbench_cli.config import Settings
from ruverbench_cli.datasets import catalog
from ruverbench_cli.datasets.labels import labels_for, read_labels
from ruverbench_cli.datasets.release import DOMAINS, Release
from ruverbench_cli.errors import InputError, Problem, UsageError
from ruverbench_cli.judging.plan import Job
from ruverbench_cli.predictions.lines import Run
from ruverbench_cli.predictions.runs import Predictions, StoredRun, read_predictions
from ruverbench_cli.records import Dataset
from ruverbench_cli.stats.rubric import Clip
from ruverbench_cli.studies.matching import match_runs
from ruverbench_cli.studies.naming import named
from ruverbench_cli.studies.results import Missing, RunResult

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    """Which runs to score, against what, and by which conventions. All of it is optional."""

    domain: str | None = None
    subset: bool = False
    tasks: Path | None = None
    responses: Sequence[Path] = ()
    labels: Path | None = None
    only: Sequence[str] = ()
    missing: Missing = "exclude"
    clip: Clip = "task"


@dataclass(frozen=True, slots=True)
class _Source:
    """What it takes to load one dataset."""

    domain: str | None = None
    subset: bool = False
    tasks: Path | None = None
    responses: Path | None = None
    system: str = ""


def load_results(
    paths: Sequence[Path], selection: Selection, settings: Settings, *, text: bool = False
) -> list[RunResult]:
    """Every selected run in the files, in the order of first appearance."""
    if selection.domain and selection.tasks:
        raise UsageError("give --domain or --tasks, not both")
    problems: list[Problem] = []
    predictions = read_predictions(paths, problems, text=text)
    catalog.report(problems)
    finder = _Finder(predictions, selection, Release(settings.data_dir))
    wanted: defaultdict[_Source, dict[int, Run]] = defaultdict(dict)
    for number, stored in enumerate(predictions.runs):
        for source in finder.sources(number, stored):
            wanted[source][number] = stored.run
    found: list[tuple[int, RunResult]] = []
    for source, runs in wanted.items():
        dataset = catalog.narrow(finder.load(source), settings.limit)
        found += zip(runs, match_runs(finder.lines_for(source), runs, dataset), strict=True)
    results = [result for _, result in sorted(found, key=lambda pair: pair[0])]
    files = ", ".join(map(str, paths))
    if not results:
        held = ", ".join(sorted({s.run.dataset or "unnamed" for s in predictions.runs}))
        raise UsageError(f"{files}: no run matches these options; the runs are on {held}")
    if all(not result.attempts.height and result.provenance.unknown_ids for result in results):
        raise InputError(
            f"{files}: none of its ids is in {results[0].dataset.name}, "
            f"for example {results[0].provenance.unknown_ids[0]!r}"
        )
    return _finish(_pick(named(results), selection.only), selection, settings)


def results_of_jobs(
    path: Path,
    jobs: Sequence[Job],
    settings: Settings,
    labels: Path | None = None,
    text: bool = False,
) -> list[RunResult]:
    """The results of jobs that have just run, in their order, whatever else the log holds."""
    has_lines = path.exists() and path.stat().st_size > 0
    judges = {job.judge.model for job in jobs}
    predictions = read_predictions([path] * has_lines, [], text=text, judges=judges)
    numbers = {stored.run: number for number, stored in enumerate(predictions.runs)}
    results = []
    for job in jobs:
        run = job.judge.run(job.dataset)
        results += match_runs(predictions.lines, {numbers.get(run, len(numbers)): run}, job.dataset)
    return _finish(named(results), Selection(labels=labels), settings)


def find_run(results: Sequence[RunResult], name: str) -> list[RunResult]:
    """The runs that a user means by a name from a table, a system, or a judge."""
    found = [result for result in results if result.name == name] or [
        result for result in results if name in {result.run.system, result.judge, result.run.judge}
    ]
    if not found:
        names = ", ".join(dict.fromkeys(repr(result.name) for result in results))
        raise UsageError(f"no run is called {name!r}; there are {names}")
    return found


def _pick(results: list[RunResult], names: Sequence[str]) -> list[RunResult]:
    picked = dict.fromkeys(result for name in names for result in find_run(results, name))
    return list(picked) if names else results


class _Finder:
    def __init__(self, predictions: Predictions, selection: Selection, release: Release) -> None:
        self._lines, self._selection, self._release = predictions.lines, selection, release
        self._datasets = {stored.run.dataset for stored in predictions.runs}
        self._responses = {path.stem: path for path in selection.responses}
        on_subset = (pl.col("scope") == "subset").all()
        self._on_subset = dict(self._lines.group_by("run").agg(on_subset).iter_rows())
        self._shared: set[_Source] = set()
        self.load = cache(self._load)

    def sources(self, number: int, stored: StoredRun) -> Iterator[_Source]:
        selection, run = self._selection, stored.run
        domain = run.dataset.lower() if run.dataset.lower() in catalog.BUILT_IN else None
        subset = selection.subset or self._on_subset[number]
        if domain == catalog.SAMPLE and run.system:
            if selection.domain in {None, domain} and not selection.tasks:
                yield from self._task_sources(stored, catalog.SAMPLE_PATH)
        elif domain or selection.domain:
            is_chosen = selection.domain in {None, domain} or not run.dataset
            if is_chosen and not selection.tasks:
                yield _Source(domain or selection.domain, subset)
        elif tasks := selection.tasks or stored.tasks_path:
            # A task file that the log never names is taken to be a renamed one.
            if run.dataset in {"", tasks.name} or tasks.name not in self._datasets:
                yield from self._task_sources(stored, tasks)
        else:
            yield from self._detected(number, stored, subset)

    def lines_for(self, source: _Source) -> pl.DataFrame:
        """Without the cases that belong to another domain in a file that mixes them."""
        others = self._shared - {source} if source in self._shared else set()
        foreign = [case_id for other in others for case_id in self.load(other).by_id]
        return self._lines.filter(~pl.col("case_id").is_in(foreign)) if foreign else self._lines

    def _task_sources(self, stored: StoredRun, tasks: Path) -> Iterator[_Source]:
        if not self._selection.tasks and not tasks.is_file():
            raise InputError(f"{stored.file}: its task file {tasks} is not there; give --tasks")
        system = stored.run.system
        if not system and stored.run.source_file and len(self._responses) == 1:
            (system,) = self._responses
        if not self._responses or system in self._responses:
            responses = self._responses.get(system, stored.responses_path)
            yield _Source(tasks=tasks, responses=responses, system=system)

    def _detected(self, number: int, stored: StoredRun, subset: bool) -> list[_Source]:
        ids = set(self._lines.filter(run=number)["case_id"].unique())
        sources = [_Source(catalog.SAMPLE)]
        if not ids & self.load(sources[0]).by_id.keys():
            sources = [_Source(domain, subset) for domain in DOMAINS]
            sources = [source for source in sources if ids & self.load(source).by_id.keys()]
        if not sources:
            raise UsageError(
                f"{stored.file}: its ids are in neither RuVerBench domain; "
                "name their task file with --tasks"
            )
        self._shared.update(sources if len(sources) > 1 else ())
        return sources

    def _load(self, source: _Source) -> Dataset:
        if source.tasks is None:
            return catalog.load_domain(source.domain or "", self._release, subset=source.subset)
        responses = source.responses
        if responses and (responses.is_file() or responses in self._selection.responses):
            return catalog.load_tasks(source.tasks, responses)
        dataset = catalog.load_tasks(source.tasks)
        if not source.system:
            return dataset
        if responses:
            log.warning("%s is not there, so changes to it cannot be noticed", responses)
        return replace(dataset, system=source.system, outputs_loaded=False, gold={})


def _finish(results: list[RunResult], selection: Selection, settings: Settings) -> list[RunResult]:
    several_systems = len({result.dataset.system for result in results}) > 1
    problems: list[Problem] = []
    rows = read_labels(selection.labels, problems) if selection.labels else None
    if rows and several_systems and (row := next((r for r in rows if not r.system), None)):
        problems.append(Problem(row.where, "there are several systems, so a label needs `system`"))
    systems = {result.dataset.system for result in results}
    if rows and None not in systems and not any(r.system in {None, *systems} for r in rows):
        problems.append(Problem(rows[0].where, f"no run is of the system {rows[0].system!r}"))
    finished = []
    for result in results:
        dataset, items = result.dataset, result.items
        # Labels in a task file cannot describe the responses of several systems at once.
        if rows is not None or (several_systems and dataset.system and dataset.gold):
            dataset = replace(dataset, gold=labels_for(rows or [], dataset, problems))
            keys = items.select("case_id", "criterion_id").iter_rows()
            gold = [label.met if (label := dataset.gold.get(key)) else None for key in keys]
            items = items.with_columns(gold=pl.Series(gold, dtype=pl.Boolean))
        finished.append(
            replace(
                _priced(result, settings),
                dataset=dataset,
                items=items,
                has_label_file=rows is not None,
                missing=selection.missing,
                clip=selection.clip,
            )
        )
    catalog.report(list(dict.fromkeys(problems)))
    return finished


def _priced(result: RunResult, settings: Settings) -> RunResult:
    """A price that the user set after the run still gives it a cost."""
    spend = result.spend
    price = settings.prices.get(result.judge) or settings.prices.get(result.run.judge)
    if spend.cost is not None or price is None or not spend.tokens:
        return result
    usage = Usage(spend.prompt_tokens, spend.cached_tokens, 0, spend.completion_tokens)
    return replace(result, spend=replace(spend, cost=own_cost(price, False, usage)))
