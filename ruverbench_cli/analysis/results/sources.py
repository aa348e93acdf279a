"""Finding the dataset that each stored run is about."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import polars as pl

from ruverbench_cli.analysis.results.result import Missing
from ruverbench_cli.analysis.stats.rubric import Clip
from ruverbench_cli.benchmark import catalog
from ruverbench_cli.benchmark.release import DOMAINS, Release
from ruverbench_cli.core.errors import InputError, UsageError
from ruverbench_cli.core.identities import rubric_digest
from ruverbench_cli.core.records import Case, Dataset
from ruverbench_cli.inputs.assembly import Cases
from ruverbench_cli.inputs.checklist import read_checklist
from ruverbench_cli.inputs.problems import Problems
from ruverbench_cli.runs.evaluations import Evaluated, Origin
from ruverbench_cli.runs.store import Predictions, Sighting, StoredRun

log = logging.getLogger(__name__)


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
            task.as_attempt(case.attempt), output_hash=case.output_hash, label_hash=case.label_hash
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


@dataclass(frozen=True, slots=True)
class Source:
    """What it takes to load one dataset."""

    domain: str | None = None
    subset: bool = False
    tasks: Path | None = None
    responses: Path | None = None
    system: str = ""
    checklist: Path | None = None
    context: tuple[str, ...] = ()
    judged_by: int | None = None
    """Where the responses are gone: the run whose record of them stands in."""
    evaluated: Evaluated | None = None

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.tasks, self.checklist, self.responses) if path]


@dataclass(frozen=True, slots=True)
class Lead:
    """A dataset that a run may be scored on."""

    source: Source
    sighting: Sighting
    is_named: bool = False
    """The user named its outputs, so that they are the ones meant, whatever was judged last."""
    is_moved: bool = False


class Finder:
    def __init__(self, predictions: Predictions, selection: Selection, release: Release) -> None:
        self._lines, self._selection, self._release = predictions.lines, selection, release
        self._datasets = {stored.run.dataset for stored in predictions.runs}
        on_subset = (pl.col("scope") == "subset").all()
        self._on_subset = dict(self._lines.group_by("run").agg(on_subset).iter_rows())
        self._spelt: dict[tuple[object, ...], Source] = {}
        self._shared: set[Source] = set()
        self.load = cache(self._load)

    def leads(self, number: int, stored: StoredRun) -> list[Lead]:
        selection, run, last = self._selection, stored.run, stored.origins[-1]
        domain = run.dataset.lower() if run.dataset.lower() in catalog.BUILT_IN else None
        sighting, named = stored.sightings[last], selection.tasks or selection.checklist
        was_subset = bool(sighting.evaluated and sighting.evaluated.dataset.scope == "subset")
        subset = selection.subset or self._on_subset.get(number, was_subset)
        if domain == catalog.SAMPLE and run.system:
            is_chosen = selection.domain in {None, domain} and not named
            return self._own_files(number, stored, catalog.SAMPLE_PATH) if is_chosen else []
        if domain or selection.domain:
            is_chosen = (selection.domain in {None, domain} or not run.dataset) and not named
            return [Lead(Source(domain or selection.domain, subset), sighting)] if is_chosen else []
        if named:
            # A file that the log never names is taken to be a renamed one.
            is_chosen = run.dataset in {"", named.name} or named.name not in self._datasets
            return self._own_files(number, stored, selection.tasks) if is_chosen else []
        if last.tasks or last.checklist:
            return self._own_files(number, stored, None)
        return [Lead(source, sighting) for source in self._detected(number, stored, subset)]

    def lines_for(self, source: Source) -> pl.DataFrame:
        """Without the cases that belong to another domain in a file that mixes them."""
        others = self._shared - {source} if source in self._shared else set()
        foreign = [case_id for other in others for case_id in self.load(other).by_id]
        return self._lines.filter(~pl.col("case_id").is_in(foreign)) if foreign else self._lines

    def _own_files(self, number: int, stored: StoredRun, tasks: Path | None) -> list[Lead]:
        """Files of one name in two folders make one run in the log, but each is scored."""
        selection, system = self._selection, stored.run.system
        if not system and stored.run.source_file and len(selection.responses) == 1:
            system = catalog.system_name(selection.responses[0])
        origins = _with_file(stored.origins, "tasks", tasks)
        origins = _with_file(origins, "checklist", selection.checklist)
        pairs: list[tuple[Origin, Path | None]] = [(origin, origin.responses) for origin in origins]
        if selection.responses:
            own = [path for path in selection.responses if catalog.system_name(path) == system]
            pairs = [(o, path) for path in own for o in _with_file(origins, "responses", path)]
        leads: dict[tuple[object, ...], Lead] = {}
        for origin, responses in pairs:
            source = Source(
                tasks=tasks or origin.tasks,
                responses=responses,
                system=system,
                checklist=selection.checklist or origin.checklist,
                context=stored.run.context,
            )
            is_last = origin == pairs[-1][0]
            sighting = stored.sightings[origin]
            # Files that are gone matter only if they were judged last.
            if is_last or all(path.exists() for path in source.files):
                key = (*(path.resolve() for path in source.files), system, source.context)
                source = self._spelt.setdefault(key, source)
                moved = origin.moved - {tasks, selection.checklist, *selection.responses}
                is_named = bool(selection.responses or (selection.tasks and not responses))
                lead = Lead(self._usable(source, number, sighting), sighting, is_named, bool(moved))
                if moved & {source.tasks, source.checklist}:
                    self._require_same_rubric(lead, number)
                leads[key] = lead
        return list(leads.values())

    def _usable(self, source: Source, number: int, sighting: Sighting) -> Source:
        selection, responses = self._selection, source.responses
        stands_in = source.tasks or sighting.evaluated
        needed = [
            ("task file", "--tasks", source.tasks),
            ("checklist", "--checklist", source.checklist),
            ("responses", "--responses", None if stands_in else responses),
        ]
        given = {selection.tasks, selection.checklist, *selection.responses}
        for what, option, path in needed:
            if path and path not in given and not path.exists():
                raise InputError(f"{sighting.file}: its {what} {path} is not there; give {option}")
        if not source.system or (responses and (responses in given or responses.exists())):
            return source
        return replace(source, judged_by=number, evaluated=sighting.evaluated)

    def _require_same_rubric(self, lead: Lead, number: int) -> None:
        """Verdicts are tied to their text but not to points, so a namesake must not stand in."""
        logged = set(self._lines.filter(run=number)["rubric_digest"].unique())
        if evaluated := lead.sighting.evaluated:
            logged = {evaluated.dataset.rubric_digest}
        if self.load(lead.source).rubric_digest not in logged:
            path, option = lead.source.tasks, "--tasks"
            if path is None:
                path, option = lead.source.checklist, "--checklist"
            raise InputError(
                f"{lead.sighting.file}: its files have moved, and {path} has other criteria or "
                f"points than were judged; give {option}"
            )

    def _detected(self, number: int, stored: StoredRun, subset: bool) -> list[Source]:
        ids = set(self._lines.filter(run=number)["case_id"].unique())
        if stored.run.dataset and not stored.run.source_file:
            raise UsageError(
                f"{stored.file}: {stored.run.dataset} was judged from memory, so the log names no "
                "file for it; save the records, and give them as --tasks"
            )
        sources = [Source(catalog.SAMPLE)]
        if not ids & self.load(sources[0]).by_id.keys():
            sources = [Source(domain, subset) for domain in DOMAINS]
            sources = [source for source in sources if ids & self.load(source).by_id.keys()]
        if not sources:
            raise UsageError(
                f"{stored.file}: its ids are in neither RuVerBench domain; "
                "name their task file with --tasks"
            )
        self._shared.update(sources if len(sources) > 1 else ())
        return sources

    def _load(self, source: Source) -> Dataset:
        if source.domain:
            return catalog.load_domain(source.domain, self._release, subset=source.subset)
        tasks, responses, checklist = source.tasks, source.responses, source.checklist
        if source.judged_by is None:
            return catalog.load_tasks(tasks, responses, checklist, source.context)
        if responses:
            log.warning("%s is not there, so changes to it cannot be noticed", responses)
        if source.evaluated and checklist and tasks is None:
            return with_checklist(source.evaluated.dataset, checklist)
        dataset = catalog.load_tasks(tasks, None, checklist, source.context)
        if source.evaluated:
            judged = source.evaluated.dataset.cases
        else:
            judged = last_judged(self._lines.filter(run=source.judged_by), dataset)
        dataset = replace(dataset, system=source.system, responses_path=responses)
        return with_outputs_of(judged, dataset, keeps_gold=not responses)


def _with_file(origins: list[Origin], kind: str, path: Path | None) -> list[Origin]:
    """Those that name this file; all of them if none does, since it may have moved."""
    named = [o for o in origins if path and (own := getattr(o, kind)) and _is_same(own, path)]
    return named or origins


def _is_same(first: Path, second: Path) -> bool:
    return first.resolve() == second.resolve()
