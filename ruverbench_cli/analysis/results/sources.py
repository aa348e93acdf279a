"""Finding the dataset that each run is about."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import polars as pl

from ruverbench_cli.analysis.results.earlier import (
    as_judged,
    has_ended,
    judged_logs,
    last_judged,
    with_checklist,
    with_outputs_of,
)
from ruverbench_cli.analysis.results.latest import same_path
from ruverbench_cli.analysis.results.result import Missing, RunResult
from ruverbench_cli.analysis.stats.rubric import Clip
from ruverbench_cli.benchmark import catalog
from ruverbench_cli.benchmark.release import DOMAINS, Release
from ruverbench_cli.core.errors import InputError, UsageError
from ruverbench_cli.core.identities import former_rubric_digest, rubric_digest, wording_hash
from ruverbench_cli.core.records import Dataset, Run
from ruverbench_cli.core.window import Window
from ruverbench_cli.inputs.assembly import system_name
from ruverbench_cli.runs.evaluations import Evaluation
from ruverbench_cli.runs.predictions import Predictions


@dataclass(frozen=True)
class Selection:
    """Which runs to score, against what, and by which conventions. All of it is optional."""

    domain: str | None = None
    subset: bool = False
    tasks: Path | None = None
    responses: Sequence[Path] = ()
    labels: Sequence[Path] = ()
    only: Sequence[str] = ()
    missing: Missing = "exclude"
    clip: Clip = "task"
    checklist: Path | None = None
    with_outdated: bool = False
    """Also the runs that a later evaluation has left behind."""
    baseline: str | None = None
    """If it names an earlier evaluation, that is added."""
    window: Window | None = None
    """In place of the one that each run was last evaluated on."""


@dataclass(frozen=True)
class DatasetSource:
    """What it takes to load one dataset."""

    domain: str | None = None
    subset: bool = False
    tasks: Path | None = None
    responses: Path | None = None
    system: str = ""
    checklist: Path | None = None
    context: tuple[str, ...] = ()
    judged: Evaluation | None = None
    """Where the responses are gone: the record of them that stands in."""
    window: Window | None = None
    records: tuple[Evaluation, ...] = ()
    """With a window: those that may have judged its logs, oldest first."""
    is_chosen: bool = False
    """The window is the user's, so its logs count whether or not they were judged."""

    @cached_property
    def judged_logs(self) -> Dataset | None:
        return judged_logs(self.records, self.window) if self.window else None

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.tasks, self.checklist, self.responses) if path]


@dataclass(frozen=True, slots=True)
class Lead:
    """A dataset that a run may be scored on."""

    source: DatasetSource
    evaluation: Evaluation
    is_named: bool = False
    """The user named its outputs, so that they are the ones meant, whatever was judged last."""
    is_moved: bool = False


class DatasetFinder:
    def __init__(self, predictions: Predictions, selection: Selection, release: Release) -> None:
        self._predictions, self._lines = predictions, predictions.lines
        self._selection, self._release = selection, release
        self._datasets = {run.dataset for run in predictions.runs}
        on_subset = (pl.col("scope") == "subset").all()
        self._on_subset = dict(self._lines.group_by("run").agg(on_subset).iter_rows())
        self._spelt: dict[tuple[object, ...], DatasetSource] = {}
        self._shared: set[DatasetSource] = set()
        self.load, self._load_tasks = cache(self._load), cache(catalog.load_tasks)
        self.unscored: list[str] = []
        """Why some runs have no lead."""

    def leads(self, run: Run) -> list[Lead]:
        return [replace(each, source=self._with_window(each)) for each in self._leads(run)]

    def _with_window(self, lead: Lead) -> DatasetSource:
        source, last, chosen = lead.source, lead.evaluation, self._selection.window
        if not chosen:
            return replace(source, window=last.window, records=(last,)) if last.window else source
        if source.domain:
            raise UsageError("--since and --until go with your own logs; a domain has no times")
        own = (e for e in self._predictions.recorded if (e.run, e.files) == (last.run, last.files))
        records = tuple(sorted(own, key=lambda each: each.time))
        return replace(source, window=chosen, records=records, is_chosen=True)

    def _leads(self, run: Run) -> list[Lead]:
        if not (evaluations := self._predictions.latest(run)):
            return []
        selection, last = self._selection, evaluations[-1]
        if self._has_moved_on(last):
            return []
        domain = run.dataset.lower() if run.dataset.lower() in catalog.BUILT_IN else None
        named = selection.tasks or selection.checklist
        was_subset = bool(last.dataset and last.dataset.scope == "subset")
        subset = selection.subset or self._on_subset.get(self._predictions.runs[run], was_subset)
        if domain == catalog.SAMPLE and run.system:
            is_chosen = selection.domain in {None, domain} and not named
            return self._own_files(run, catalog.SAMPLE_PATH) if is_chosen else []
        if domain or selection.domain:
            is_chosen = (selection.domain in {None, domain} or not run.dataset) and not named
            return (
                [Lead(DatasetSource(domain or selection.domain, subset), last)] if is_chosen else []
            )
        if named:
            # A file that the log never names is taken to be a renamed one.
            is_chosen = run.dataset in {"", named.name} or named.name not in self._datasets
            return self._own_files(run, selection.tasks) if is_chosen else []
        if last.files.tasks or last.files.checklist:
            return self._own_files(run, None)
        if run.dataset and not run.source_file:
            return self._from_memory(last)
        return [Lead(source, last) for source in self._detected(last, subset)]

    def lines_for(self, source: DatasetSource) -> pl.DataFrame:
        """Without the cases that belong to another domain in a file that mixes them."""
        others = self._shared - {source} if source in self._shared else set()
        foreign = [case_id for other in others for case_id in self.load(other).by_id]
        return self._lines.filter(~pl.col("case_id").is_in(foreign)) if foreign else self._lines

    def _has_moved_on(self, evaluation: Evaluation) -> bool:
        """Its rubric's file is gone, and another has since asked the same of its outputs."""
        if not evaluation.files.lacks_rubric or not (judged := evaluation.dataset):
            return False
        return any(
            later.dataset
            and _criteria(judged) <= _criteria(later.dataset)
            and judged.output_hashes <= later.dataset.output_hashes
            for later in reversed(self._predictions.recorded)
            if later.time > evaluation.time and not (later.is_study or later.files.lacks_rubric)
        )

    def _from_memory(self, evaluation: Evaluation) -> list[Lead]:
        """Only the record of it says what was judged, and `grade` makes none."""
        system, responses = evaluation.run.system, self._selection.responses
        if not evaluation.is_recorded:
            self.unscored.append(
                f"{evaluation.log}: {evaluation.run.dataset} was judged from memory, so the log "
                "names no file for it; save the records, and give them as --tasks"
            )
        if not evaluation.is_recorded or responses:
            return []
        return [Lead(DatasetSource(system=system, judged=evaluation), evaluation)]

    def _lines_of(self, run: Run) -> pl.DataFrame:
        return self._lines.filter(run=self._predictions.runs[run])

    def _own_files(self, run: Run, tasks: Path | None) -> list[Lead]:
        """Files of one name in two folders make one run in the log, but each is scored."""
        selection, system = self._selection, run.system
        if not system and run.source_file and len(selection.responses) == 1:
            system = system_name(selection.responses[0])
        found = _with_file(self._predictions.latest(run), "tasks", tasks)
        found = _with_file(found, "checklist", selection.checklist)
        pairs: list[tuple[Evaluation, Path | None]] = [(e, e.files.responses) for e in found]
        if selection.responses:
            own = [path for path in selection.responses if system_name(path) == system]
            pairs = [(e, path) for path in own for e in _with_file(found, "responses", path)]
        leads: dict[tuple[object, ...], Lead] = {}
        for evaluation, responses in pairs:
            files = evaluation.files
            source = DatasetSource(
                tasks=tasks or files.tasks,
                responses=responses,
                system=system,
                checklist=selection.checklist or files.checklist,
                context=run.context,
            )
            # Files that are gone matter only if they were judged last.
            if evaluation is pairs[-1][0] or all(path.exists() for path in source.files):
                key = (*(path.resolve() for path in source.files), system, source.context)
                source = self._spelt.setdefault(key, source)
                moved = files.moved - {tasks, selection.checklist, *selection.responses}
                is_named = bool(selection.responses or (selection.tasks and not responses))
                lead = Lead(self._usable(source, evaluation), evaluation, is_named, bool(moved))
                if moved & {source.tasks, source.checklist}:
                    self._require_same_rubric(lead)
                leads[key] = lead
        return list(leads.values())

    def _usable(self, source: DatasetSource, evaluation: Evaluation) -> DatasetSource:
        selection, responses = self._selection, source.responses
        stands_in = source.tasks or evaluation.is_recorded
        needed = [
            ("task file", "--tasks", source.tasks),
            ("checklist", "--checklist", source.checklist),
            ("responses", "--responses", None if stands_in else responses),
        ]
        given = {selection.tasks, selection.checklist, *selection.responses}
        for what, option, path in needed:
            if path and path not in given and not path.exists():
                raise InputError(
                    f"{evaluation.log}: its {what} {path} is not there; give {option}, or leave it "
                    f"out with `ruverbench retire {shlex.quote(str(path))}`"
                )
        if not source.system or (responses and (responses in given or responses.exists())):
            return source
        return replace(source, judged=evaluation)

    def _require_same_rubric(self, lead: Lead) -> None:
        """Verdicts are tied to their text but not to points, so a namesake must not stand in."""
        logged = set(self._lines_of(lead.evaluation.run)["rubric_digest"].unique())
        if evaluated := lead.evaluation.dataset:
            logged = {evaluated.rubric_digest}
        today = self.load(replace(lead.source, window=lead.evaluation.window))
        if evaluated and evaluated.window:
            # Other logs come and go, so only the tasks that were judged can tell.
            known = evaluated.by_id.keys() & today.by_id.keys()
            logged = {rubric_digest(evaluated.by_id[name] for name in known)}
            today = replace(today, rubric_digest=rubric_digest(today.by_id[name] for name in known))
        if not logged & {today.rubric_digest, former_rubric_digest(today.cases)}:
            path, option = lead.source.tasks, "--tasks"
            if path is None:
                path, option = lead.source.checklist, "--checklist"
            raise InputError(
                f"{lead.evaluation.log}: its files have moved, and {path} has other criteria or "
                f"points than were judged; give {option}"
            )

    def _detected(self, evaluation: Evaluation, subset: bool) -> list[DatasetSource]:
        run = evaluation.run
        ids = set(self._lines_of(run)["case_id"].unique())
        sources = [DatasetSource(catalog.SAMPLE)]
        if not ids & self.load(sources[0]).by_id.keys():
            sources = [DatasetSource(domain, subset) for domain in DOMAINS]
            sources = [source for source in sources if ids & self.load(source).by_id.keys()]
        if not sources:
            raise UsageError(
                f"{evaluation.log}: its ids are in neither RuVerBench domain; "
                "name their task file with --tasks"
            )
        self._shared.update(sources if len(sources) > 1 else ())
        return sources

    def _load(self, source: DatasetSource) -> Dataset:
        if source.domain:
            return catalog.load_domain(source.domain, self._release, subset=source.subset)
        tasks, responses, checklist = source.tasks, source.responses, source.checklist
        recorded = source.judged_logs
        if source.judged is None:
            today = self._load_tasks(
                tasks, responses, checklist, source.context, None, source.window
            )
            if recorded is None:
                return today
            is_closed = not source.is_chosen and has_ended(source.window, source.records[-1])
            today = as_judged(today, recorded, source.is_chosen or recorded.is_partial, is_closed)
            # Logs that have all gone must not pass for a window that had none.
            if today.cases or not recorded.cases:
                return today
        elif recorded is None:
            recorded = source.judged.dataset
        if recorded and not (tasks or checklist):
            return recorded
        if recorded and checklist and tasks is None:
            return with_checklist(recorded, checklist)
        dataset = catalog.load_tasks(tasks, None, checklist, source.context)
        if recorded:
            judged = recorded.cases
        else:
            assert source.judged
            judged = last_judged(self._lines_of(source.judged.run), dataset)
        dataset = replace(dataset, system=source.system, responses_path=responses)
        dataset = with_outputs_of(judged, dataset, keeps_gold=not responses)
        if recorded and source.window:
            dataset = dataset.with_cases([c for c in dataset.cases if c.id in recorded.by_id])
        return dataset.within(source.window)


def doubt_about(result: RunResult, lead: Lead, limit: int) -> str:
    """Why a gate cannot be sure that these verdicts are about what the user means."""
    dataset, evaluated = result.dataset, lead.source.judged_logs or lead.evaluation.dataset
    if dataset.unjudged:
        return (
            f"logs have begun or gone on since the last `judge` ({dataset.unjudged:,}); run it "
            "again, with --until 0d if agents are at work"
        )
    if dataset.is_gone and dataset.window and not has_ended(dataset.window, lead.evaluation):
        return f"{dataset.responses_path} is not there, so its later logs cannot be seen"
    if dataset.is_release or lead.is_named:
        return ""
    if dataset.is_partial and len(dataset.tasks) != limit:
        return "only a part was evaluated, and the responses are gone; give --responses"
    if evaluated is None:
        if result.rewritten and (lead.is_moved or not dataset.outputs_loaded):
            return "the log has verdicts on several versions of its outputs; give --responses"
        return ""
    # By content, so that a log which has only been renamed is neither.
    judged = (
        c
        for c in evaluated.cases
        if c.id in dataset.by_id or (dataset.outputs_loaded and not limit)
        # 0.1.0 recorded no times, so its logs seem to be in every window.
        if c.facts.ended or c.id not in dataset.outside_ids
    )
    now = Counter(case.output_hash for case in dataset.cases)
    changed = (Counter(case.output_hash for case in judged) - now).total()
    if changed:
        return f"outputs have changed or gone since the last `judge` ({changed:,}); run it again"
    return ""


def _criteria(dataset: Dataset) -> set[str]:
    rubrics = {case.criteria for case in dataset.cases}
    return {wording_hash(criterion) for criteria in rubrics for criterion in criteria}


def _with_file(found: list[Evaluation], kind: str, path: Path | None) -> list[Evaluation]:
    """Those that name this file; all of them if none does, since it may have moved."""
    named = [e for e in found if path and same_path(getattr(e.files, kind), path)]
    return named or found
