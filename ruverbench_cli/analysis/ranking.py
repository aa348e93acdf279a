"""The one figure that stands for each run of a leaderboard."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations
from operator import and_
from typing import Literal

import numpy as np

from ruverbench_cli.analysis.idle import set_apart
from ruverbench_cli.analysis.results.result import (
    Rubric,
    RunResult,
    have_same_outputs,
    labelled_changes,
)
from ruverbench_cli.analysis.series import is_series
from ruverbench_cli.analysis.stats.agreement import Agreement, Confusion, agreement, from_counts
from ruverbench_cli.analysis.stats.correction import Corrected, corrected_difference
from ruverbench_cli.analysis.stats.intervals import ALPHA, Floats, Interval
from ruverbench_cli.analysis.stats.paired import can_tell, holm, sign_flip, weighted
from ruverbench_cli.benchmark.catalog import load_domain
from ruverbench_cli.benchmark.published import published_judges
from ruverbench_cli.benchmark.release import DOMAINS, Release
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import Dataset

ALL_PAIRS_UP_TO = 30
_Pairs = list[tuple[int, int]]


@dataclass(frozen=True, slots=True)
class Ties:
    pairs: _Pairs
    only_leader: bool
    too_few_tasks: bool


def find_ties(
    ranked: Sequence[tuple[RunResult | None, Interval | None]], metric: str, is_corrected: bool
) -> Ties:
    """By a paired test where both runs' verdicts are at hand, else by overlap of intervals.

    The tests against the leader are a family of their own, so that the rest cannot drown them.
    """
    runs = {at: result for at, (result, _) in enumerate(ranked) if result}
    tasks = max((len(result.dataset.tasks) for result in runs.values()), default=0)
    pairs = list(combinations(range(len(ranked)), 2))
    testable = [(first, second) for first, second in pairs if first in runs and second in runs]
    of_leader = [pair for pair in testable if pair[0] == 0]
    others = [pair for pair in testable if pair[0] != 0]
    is_hopeless = bool(of_leader and others) and not can_tell(tasks, len(others))
    only_leader = len(runs) > ALL_PAIRS_UP_TO or is_hopeless
    intervals = [interval or (0, 1) for _, interval in ranked]
    tied = [
        (first, second)
        for first, second in pairs
        if (first not in runs or second not in runs) and (first == 0 or not only_leader)
        if intervals[first][0] <= intervals[second][1]
    ]
    for family in filter(None, [of_leader] if only_leader else [of_leader, others]):
        p_values = _corrected(runs, family) if is_corrected else _as_judged(runs, family, metric)
        tied += [pair for pair, p in zip(family, holm(p_values), strict=True) if p >= ALPHA]
    return Ties(tied, only_leader, bool(of_leader) and not can_tell(tasks, len(of_leader)))


def _corrected(runs: Mapping[int, RunResult], pairs: _Pairs) -> list[float]:
    samples = (labelled_changes(runs[second], runs[first]) for first, second in pairs)
    return [corrected_difference(sample).p_value if sample else 1.0 for sample in samples]


def _as_judged(runs: Mapping[int, RunResult], pairs: _Pairs, metric: str) -> list[float]:
    shares = dict(zip(runs, _task_shares(list(runs.values()), metric), strict=True))
    effects = np.column_stack([shares[first] - shares[second] for first, second in pairs])
    # A task that only one of the two has a score on says nothing of their difference.
    return list(sign_flip(np.nan_to_num(effects)))


def _task_shares(results: Sequence[RunResult], metric: str) -> list[Floats]:
    """What each task adds to each run's score."""
    if metric == "rubric":
        scores = [result.scores_by_task() for result in results]
        tasks = list(dict.fromkeys(task for own in scores for task in own))
        return [np.array([own.get(task, np.nan) for task in tasks]) for own in scores]
    counted = weighted(results[0].items)
    item, task, gold, weight = (counted[n].to_numpy() for n in ("item", "task", "gold", "weight"))
    verdicts = (r.against_labels["met"].fill_null(False).to_numpy()[item] for r in results)
    return [np.bincount(task, weight * (met == gold)).astype(float) for met in verdicts]


@dataclass(frozen=True)
class Entry:
    name: str
    score: float | None
    interval: Interval | None
    agreement: Agreement | None
    result: RunResult | None
    """None for a judge from the paper."""
    rank: int | None = None
    tied_with: tuple[int, ...] = ()
    """The ranks of the entries that this one is not separable from."""


@dataclass(frozen=True)
class Leaderboard:
    dataset: Dataset
    metric: str
    """`agreement` ranks judges by balanced accuracy; `rubric` ranks systems by their score."""
    entries: list[Entry]
    only_against_leader: bool = False
    has_too_few_tasks: bool = False
    """No outcome of the test could tell any two of these runs apart."""

    @property
    def is_corrected(self) -> bool:
        """Whether the scores and ties are those that the labels have corrected."""
        return self.metric == "rubric" and are_corrected(entry.result for entry in self.entries)

    @cached_property
    def results(self) -> list[RunResult]:
        return [entry.result for entry in self.entries if entry.result]

    @cached_property
    def is_series(self) -> bool:
        return self.metric == "rubric" and is_series(self.results)

    @property
    def has_published(self) -> bool:
        return any(entry.result is None for entry in self.entries)


def dataset_label(dataset: Dataset) -> str:
    cases = len(dataset.cases)
    part = f" ({cases} of {cases + dataset.left_out} cases)" if dataset.is_partial else ""
    return dataset.name + (" (subset)" if dataset.scope == "subset" else "") + part


def by_dataset(results: Sequence[RunResult]) -> list[list[RunResult]]:
    """Groups of runs on the same task file and checklist."""
    groups: defaultdict[tuple[str, ...], list[RunResult]] = defaultdict(list)
    for result in results:
        dataset = result.dataset
        paths = (str(p and p.resolve()) for p in (dataset.tasks_path, dataset.checklist_path))
        # A limit leaves out a different share of each folder of logs.
        name = dataset.name if dataset.is_checklist_alone else dataset_label(dataset)
        groups[name, *paths].append(result)
    return list(groups.values())


def by_outputs(results: Sequence[RunResult]) -> list[list[RunResult]]:
    """Groups of runs that judged the same outputs, and so differ in the judge alone."""
    return [
        [result for result in group if result.dataset.outputs_key == key]
        for group in by_dataset(results)
        for key in dict.fromkeys(result.dataset.outputs_key for result in group)
    ]


def leaderboards(results: Sequence[RunResult], release: Release | None = None) -> list[Leaderboard]:
    """One for each dataset. With a `release`, the paper's judges join those of its domains."""
    if release and not any(result.dataset.is_release for result in results):
        raise UsageError("--published needs a run on deepresearch or agenticcoding")
    domains = {result.dataset.name for result in results if release and result.dataset.is_release}
    boards = [
        _beside(paper, [result for result in results if result.dataset.name == domain])
        for domain in DOMAINS
        if release and domain in domains
        for paper in published_leaderboards(release, domain)
    ]
    groups = by_dataset([result for result in results if result.dataset.name not in domains])
    return boards + [_leaderboard(part) for group in groups for part in _comparable(group)]


def _beside(paper: Leaderboard, results: Sequence[RunResult]) -> Leaderboard:
    """Only a run on the whole domain can be ranked among the paper's judges."""
    whole = [r for r in results if r.dataset.scope == "full" and not r.dataset.is_partial]
    board = _ranked(paper.dataset, "agreement", [*(_entry(r, True) for r in whole), *paper.entries])
    partial = [
        replace(_entry(result, True), name=f"{result.name} (on part of the domain)")
        for result in results
        if result not in whole
    ]
    return replace(board, entries=board.entries + partial)


def published_leaderboards(release: Release, domain: str | None = None) -> list[Leaderboard]:
    if domain not in {None, *DOMAINS}:
        raise UsageError(f"the paper has no results on {domain}")
    boards = []
    for name in [domain] if domain else DOMAINS:
        dataset, entries = load_domain(name, release), []
        for judge in published_judges(release, dataset):
            found = from_counts({row[0]: Confusion(*row[1:]) for row in judge.counts.rows()})
            entries.append(Entry(judge.name, found.macro_bal_acc, found.interval, found, None))
        boards.append(_ranked(dataset, "agreement", entries))
    return boards


def _comparable(results: list[RunResult]) -> list[list[RunResult]]:
    """Systems are ranked only against those that the same judge graded."""
    if have_same_outputs(*results):
        return [results]
    graders = dict.fromkeys(result.run.grader for result in results)
    return [[result for result in results if result.run.grader == grader] for grader in graders]


def _leaderboard(results: Sequence[RunResult]) -> Leaderboard:
    dataset = results[0].dataset
    ranks_judges = have_same_outputs(*results) and all(result.agreement for result in results)
    entries = [_entry(result, ranks_judges) for result in results]
    if not ranks_judges and are_corrected(results):
        entries = [
            replace(entry, score=fixed.score, interval=fixed.interval)
            for entry, result in zip(entries, results, strict=True)
            if result.rubric and (fixed := result.rubric.corrected)
        ]
    metric = "agreement" if ranks_judges else "rubric"
    return _ranked(dataset, metric, entries)


def _entry(result: RunResult, ranks_judges: bool) -> Entry:
    found, rubric = result.agreement, None if ranks_judges else result.rubric
    if rubric:
        return Entry(result.name, rubric.score, rubric.interval, found, result)
    score, interval = (found.macro_bal_acc, found.interval) if found else (None, None)
    return Entry(result.name, score, interval, found, result)


def _ranked(dataset: Dataset, metric: str, entries: Sequence[Entry]) -> Leaderboard:
    idle = set_apart([entry.result for entry in entries if entry.result and metric == "rubric"])

    def is_rankable(entry: Entry) -> bool:
        result = entry.result
        counts = (
            result is None
            or result.is_complete
            or (result.missing, metric) == ("not-met", "agreement")
        )
        return entry.score is not None and counts and result not in idle

    entries = sorted(entries, key=lambda entry: -round(entry.score or 0, 12))
    ranked = [entry for entry in entries if is_rankable(entry)]
    scores = [round(entry.score or 0, 12) for entry in ranked]
    ranks = [scores.index(score) + 1 for score in scores]
    is_corrected = metric == "rubric" and are_corrected(entry.result for entry in entries)
    ties = find_ties([(entry.result, entry.interval) for entry in ranked], metric, is_corrected)
    tied: defaultdict[int, set[int]] = defaultdict(set)
    for first, second in ties.pairs:
        tied[first].add(ranks[second])
        tied[second].add(ranks[first])
    placed = [
        replace(entry, rank=ranks[at], tied_with=tuple(sorted(tied[at])))
        for at, entry in enumerate(ranked)
    ]
    unranked = [entry for entry in entries if not is_rankable(entry)]
    return Leaderboard(dataset, metric, placed + unranked, ties.only_leader, ties.too_few_tasks)


def are_corrected(results: Iterable[RunResult | None]) -> bool:
    return all(result and result.rubric and result.rubric.corrected for result in results)


@dataclass(frozen=True, slots=True)
class CommonScore:
    name: str
    rank: int
    score: float
    interval: Interval | None
    items: int
    worst_case: float | None
    """On all items, with every missing verdict wrong."""


def on_common_items(board: Leaderboard) -> list[CommonScore]:
    """The judges on the labelled items that all of them judged; empty unless some lack a rank."""
    runs = [entry.result for entry in board.entries if entry.result and entry.score is not None]
    is_needed = any(entry.result and entry.rank is None for entry in board.entries)
    if board.metric != "agreement" or board.has_published or len(runs) < 2 or not is_needed:
        return []
    is_common = reduce(and_, (run.against_labels["met"].is_not_null() for run in runs))
    scored = [
        (found.macro_bal_acc, found, run)
        for run in runs
        if (found := agreement(run.against_labels.filter(is_common)))
        and found.macro_bal_acc is not None
    ]
    return [
        CommonScore(
            run.name,
            1 + sum(other > score + 1e-12 for other, *_ in scored),
            *(score, found.interval, found.total),
            run.agreement.worst_case if run.agreement else None,
        )
        for score, found, run in sorted(scored, key=lambda each: -each[0])
    ]


Measure = Literal["agreement", "rubric", "corrected"]


@dataclass(frozen=True)
class Standing:
    entry: Entry
    measure: Measure
    score: float | None
    interval: Interval | None
    bounds: Interval | None = None
    """Where missing verdicts leave the score. `score` skips them, and may lie outside."""

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def reach(self) -> Interval:
        return self.bounds or (self.score or 0, self.score or 0)


def standings(board: Leaderboard) -> list[Standing]:
    """In the board's order, except that corrected scores come before those as judged."""
    lone = board.entries[0].result if len(board.entries) == 1 else None
    # With a label file and one judge, the system's score is the news.
    is_of_system = board.metric == "rubric" or bool(lone and lone.has_label_file)
    found = [
        (entry.result and is_of_system and of_system(entry, entry.result)) or of_judge(entry)
        for entry in board.entries
    ]
    corrected = [each for each in found if each.measure == "corrected"]
    if not board.is_corrected:
        corrected.sort(key=lambda each: (each.bounds is not None, -(each.score or 0)))
    return corrected + [each for each in found if each.measure != "corrected"]


def of_judge(entry: Entry) -> Standing:
    if (found := entry.agreement) is None:
        return Standing(entry, "agreement", None, None)
    bounds = None
    if entry.rank is None and found.worst_case is not None and found.best_case is not None:
        bounds = _if_apart(found.worst_case, found.best_case)
    return Standing(entry, "agreement", found.macro_bal_acc, found.interval, bounds)


def of_system(entry: Entry, result: RunResult) -> Standing | None:
    if not (rubric := result.rubric) or not (fixed := rubric.corrected):
        return as_judged(entry, result)
    bounds = corrected_bounds(rubric, fixed)
    return Standing(entry, "corrected", fixed.score, fixed.interval, bounds)


def corrected_bounds(rubric: Rubric, fixed: Corrected) -> Interval | None:
    """The correction knows nothing of an incomplete task, which could score anything."""
    unknown = rubric.incomplete_tasks / (rubric.tasks + rubric.incomplete_tasks or 1)
    least = fixed.score * (1 - unknown)
    return _if_apart(least, least + unknown)


def as_judged(entry: Entry, result: RunResult) -> Standing | None:
    if (rubric := result.rubric) is None:
        return None
    bounds = (rubric.worst_case, rubric.best_case) if rubric.incomplete_tasks else None
    return Standing(entry, "rubric", rubric.score, rubric.interval, bounds)


def _if_apart(low: float, high: float) -> Interval | None:
    return (low, high) if high - low > 1e-9 else None
