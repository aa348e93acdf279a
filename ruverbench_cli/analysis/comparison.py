"""Paired differences between judges on the same outputs, or systems under the same judge."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from ruverbench_cli.analysis.flips import SAME_ITEM, Flip, flips_between
from ruverbench_cli.analysis.idle import idle_excess
from ruverbench_cli.analysis.results.latest import (
    has_same_files,
    is_same_suite,
    misaligned_tasks,
    same_tasks,
)
from ruverbench_cli.analysis.results.naming import find_run, judge_label
from ruverbench_cli.analysis.results.result import (
    IS_MISSING,
    RunResult,
    has_served_model_changed,
    have_same_outputs,
    labelled_changes,
)
from ruverbench_cli.analysis.series import is_series
from ruverbench_cli.analysis.stats.agreement import agreement
from ruverbench_cli.analysis.stats.correction import corrected_difference
from ruverbench_cli.analysis.stats.paired import (
    Difference,
    adjusted,
    agreement_difference,
    mean_difference,
    tasks_to_settle,
)
from ruverbench_cli.analysis.stats.rubric import (
    Clip,
    case_scores,
    category_cases,
    clipped_mean,
    over_attempts,
)
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import Dataset

ALL_PAIRS_UP_TO = 4
_OTHER_RUBRICS = "the two were judged on different rubrics"
_UNCORRECTED = "the labels cannot correct the difference yet"
Pair = tuple[RunResult, RunResult]


@dataclass(frozen=True)
class Comparison:
    baseline: RunResult
    candidate: RunResult
    metric: str
    """`agreement` (balanced accuracy) or `rubric` (the rubric score)."""
    compared: int
    """Criteria with a comparable verdict in both runs. The scores are on these alone."""
    baseline_score: float | None
    candidate_score: float | None
    overall: Difference | None
    categories: dict[str, Difference | None]
    flips: list[Flip] = field(default_factory=list)
    tasks_to_settle: int | None = None
    as_judged: Difference | None = None
    """Set where labels have corrected `overall` and the two scores."""
    worst_case: Difference | None = None
    """The corrected difference with every open label against the candidate, if there are any."""
    obstacle: str = ""
    """What the comparison leaves unchecked. It fails a gate."""
    whole_change: float | None = None
    """Where the rubrics differ: the change with each on its own. The rest is the rubric's doing."""
    dismissed_flips: int = 0
    """Those of the judge that labels overrule."""


@dataclass(frozen=True)
class Comparisons:
    pairs: list[Comparison]
    warnings: list[str]
    """What makes runs less than comparable. A reader should see these before any number."""
    unmatched: list[RunResult]
    """Systems that were set against no other, because their judges or their tasks differ."""
    is_baseline_named: bool = True


def compare(results: Sequence[RunResult], baseline: str | None = None) -> Comparisons:
    """Test the paired differences between runs.

    Args:
        results: Two or more runs. Up to four are compared pair by pair, the earlier in this list
            as the baseline; more are compared with the first.
        baseline: A run, system or judge to compare every other run with.
    """
    if len(results) < 2:
        held = f"only one run, {results[0].name!r}" if results else "no run"
        raise UsageError(f"there is {held}; a comparison needs two")
    pairs = pairs_of(results, baseline)
    warnings = [
        f"The model served to {result.name} changed during the run "
        f"({', '.join(result.provenance.served_models)})."
        for result in results
        if has_served_model_changed(result)
    ]
    comparable = [pair for pair in pairs if _is_comparable(*pair)]
    unmatched = _unmatched(results, pairs, comparable)
    for pair in pairs:
        if pair not in comparable and any(result in unmatched for result in pair):
            judges = " and ".join(sorted({judge_label(result.run) for result in pair}))
            warnings.append(
                f"Systems graded by different judges or prompts ({judges}) are not compared: "
                "a difference could come from either."
            )
    if not pairs and is_series(results):
        warnings.append("These folders hold different logs; `ruverbench history` has the trend.")
    elif not pairs:
        warnings.append("No two runs have a case in common. Tasks are paired by their ids.")
    found = [_compare(base, other, warnings) for base, other in comparable]
    overall = adjusted([pair.overall for pair in found])
    worst = adjusted([pair.worst_case or pair.overall for pair in found])
    by_category = iter(adjusted([d for pair in found for d in pair.categories.values()]))
    found = [
        replace(
            pair,
            overall=total,
            worst_case=pair.worst_case and at_worst,
            categories={name: next(by_category) for name in pair.categories},
        )
        for pair, total, at_worst in zip(found, overall, worst, strict=True)
    ]
    return Comparisons(found, list(dict.fromkeys(warnings)), unmatched, baseline is not None)


def pairs_of(results: Sequence[RunResult], baseline: str | None) -> list[Pair]:
    """Each run with the named one, or with those before it, on the same suite of tasks."""
    bases = find_run(results, baseline) if baseline else []
    suites = _Suites(results)
    pairs = []
    for at, other in enumerate(results):
        if other not in bases:
            related = [base for base in bases or results[:at] if suites.relate(base, other)]
            # An evaluation of several systems is each one's own past.
            own_past = [r for r in related if r.is_earlier and r.run.system == other.run.system]
            related = own_past or related
            if not bases and len(results) > ALL_PAIRS_UP_TO:
                related = _firsts(related, other)
            pairs += [(base, other) for base in related]
    return sorted(pairs, key=lambda pair: results.index(pair[0]))


def _firsts(related: Sequence[RunResult], other: RunResult) -> list[RunResult]:
    """The first system under its judge, and the first judge of its outputs."""
    grader = other.run.grader
    systems = [base for base in related if base.run.grader == grader]
    judges = [base for base in related if have_same_outputs(base, other)]
    return list(dict.fromkeys([*systems[:1], *judges[:1]])) or list(related[:1])


class _Suites:
    """A system is compared with those whose tasks are most surely its own."""

    def __init__(self, results: Sequence[RunResult]) -> None:
        datasets = {id(result.dataset): result.dataset for result in results}
        self._closeness = {
            (first, second): _closeness(datasets[first], datasets[second])
            for first in datasets
            for second in datasets
            if first <= second
        }
        self._best = dict.fromkeys(datasets, 0)
        for (first, second), closeness in self._closeness.items():
            if datasets[first].outputs_key != datasets[second].outputs_key:
                for key in (first, second):
                    self._best[key] = max(self._best[key], closeness)

    def relate(self, base: RunResult, other: RunResult) -> bool:
        first, second = sorted([id(base.dataset), id(other.dataset)])
        closeness = self._closeness[first, second]
        is_closest = closeness in {self._best[first], self._best[second]}
        return closeness > 0 and (is_closest or have_same_outputs(base, other))


def _closeness(first: Dataset, second: Dataset) -> int:
    if first.tasks.keys().isdisjoint(second.tasks):
        return 0
    if has_same_files(first, second) and next(same_tasks(first, second), None) is not None:
        return 3
    if is_same_suite(first, second):
        return 2
    # The inputs differ, as they do when it is the prompt that is being tested.
    shared = first.tasks.keys() & second.tasks.keys()
    return int(all(first.tasks[t][0].criteria == second.tasks[t][0].criteria for t in shared))


def _is_comparable(base: RunResult, other: RunResult) -> bool:
    return have_same_outputs(base, other) or base.run.grader == other.run.grader


def _unmatched(
    results: Sequence[RunResult], pairs: Sequence[Pair], comparable: Sequence[Pair]
) -> list[RunResult]:
    paired = {result for pair in pairs for result in pair}
    apart = {result for pair in pairs if not have_same_outputs(*pair) for result in pair}
    matched = {result for pair in comparable if not have_same_outputs(*pair) for result in pair}
    alone = {result for result in results if result not in paired and not result.dataset.is_release}
    return [result for result in results if result in (apart - matched) | alone]


def _compare(base: RunResult, other: RunResult, warnings: list[str]) -> Comparison:
    same_outputs = have_same_outputs(base, other)
    ours, theirs, obstacle = align(base, other, warnings)
    for result in (base, other):
        if not result.is_complete:
            warnings.append(
                f"{result.name} lacks {result.items.height - result.judged:,} verdicts; "
                "only what both runs judged is compared."
            )
    if same_outputs and base.agreement:
        return _compare_judges(base, other, base.paired_with(other).drop_nulls(["met", "other"]))
    found = _compare_systems(base, other, ours, theirs)
    if obstacle == _OTHER_RUBRICS and found.overall:
        found = replace(found, whole_change=_whole_change(base, other, ours))
    found = replace(
        found, obstacle=obstacle or idle_excess(other, base) or idle_excess(base, other)
    )
    if same_outputs:
        warnings.append(
            "Different judges graded the same outputs. Without labels, the difference shows how "
            "far they disagree, not which is right."
        )
    elif base.has_label_file:
        return _corrected(found, warnings)
    return found


def align(
    base: RunResult, other: RunResult, warnings: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame, str]:
    """Each run's items that mean the same in both, and what that leaves unchecked."""
    first, second = base.provenance, other.provenance
    # A case may hold the same criterion twice.
    copy = pl.int_range(pl.len()).over("case", "criterion_hash", "points")
    ours, theirs = (result.items.with_columns(copy=copy) for result in (base, other))
    obstacle = "" if have_same_outputs(base, other) else _unshared(base, other, ours, theirs)
    was_edited = (first.stale or second.stale) and first.rubric_digest != second.rubric_digest
    if was_edited or obstacle == _OTHER_RUBRICS:
        sides = (first, second) if was_edited else (base.dataset, other.dataset)
        tags = [f"{side.rubric_version or 'untagged'}, {side.rubric_digest}" for side in sides]
        warnings.append(
            f"{base.name} ({tags[0]}) and {other.name} ({tags[1]}): {_OTHER_RUBRICS}; only "
            "criteria that are the same in both are compared."
        )
        ours, theirs = ours.filter(~IS_MISSING), theirs.filter(~IS_MISSING)
    elif obstacle:
        warnings.append(f"{other.name} against {base.name}: {obstacle}.")
    is_misaligned = pl.col("task_id").is_in(misaligned_tasks(base.dataset, other.dataset))
    ours, theirs, same = ours.filter(~is_misaligned), theirs.filter(~is_misaligned), SAME_ITEM
    served = {*first.served_models, *second.served_models}
    if not have_same_outputs(base, other) and has_served_model_changed(base, other):
        warnings.append(
            f"The judge was served as {' and '.join(sorted(served))}; only criteria that one "
            "served model judged for both systems are compared."
        )
        same = [*same, "served_model"]
    return (
        ours.join(theirs, on=same, how="semi", maintain_order="left"),
        theirs.join(ours, on=same, how="semi", maintain_order="left"),
        obstacle,
    )


def _unshared(base: RunResult, other: RunResult, ours: pl.DataFrame, theirs: pl.DataFrame) -> str:
    first, second = base.dataset, other.dataset
    shared = first.tasks.keys() & second.tasks.keys()
    if misaligned := misaligned_tasks(first, second):
        return (
            f"the same prompts have other ids, as at {misaligned[0]!r} (such tasks, which are not "
            f"compared: {len(misaligned):,}); give each transcript an id"
        )
    if not has_same_files(first, second) or first.as_of != second.as_of:
        is_shared = pl.col("task_id").is_in(list(shared))
        rubrics = [set(items.filter(is_shared)[SAME_ITEM].rows()) for items in (ours, theirs)]
        if rubrics[0] != rubrics[1]:
            return _OTHER_RUBRICS
    if alone := sorted(first.tasks.keys() ^ second.tasks.keys()):
        return f"only one of the two has the task {alone[0]!r} (such tasks: {len(alone):,})"
    if first.tasks_path and (unlike := len(shared) - len(list(same_tasks(first, second)))):
        return f"tasks with one id have different inputs ({unlike:,}), and may be of two suites"
    return ""


def _whole_change(base: RunResult, other: RunResult, shared: pl.DataFrame) -> float | None:
    """On the tasks that were compared."""
    is_compared = pl.col("task_id").is_in(shared["task_id"].unique().to_list())
    scores = both_scores(base.items.filter(is_compared), other.items.filter(is_compared), base.clip)
    return float(scores["change"].to_numpy().mean()) if scores.height else None


def _corrected(pair: Comparison, warnings: list[str]) -> Comparison:
    changes = None if pair.obstacle else labelled_changes(pair.baseline, pair.candidate)
    first, second = (r.rubric and r.rubric.corrected for r in (pair.baseline, pair.candidate))
    if changes is None or first is None or second is None:
        warnings.append(
            f"The difference is the judge's: {_UNCORRECTED}, since they do not cover one sample of "
            "both systems. `ruverbench review` asks for what is missing."
        )
        return replace(pair, obstacle=pair.obstacle or _UNCORRECTED)
    against = replace(changes, human=changes.human - changes.leeway, leeway=0.0)
    return replace(
        pair,
        baseline_score=first.score,
        candidate_score=second.score,
        overall=corrected_difference(changes),
        as_judged=pair.overall,
        worst_case=corrected_difference(against) if np.any(changes.leeway) else None,
        tasks_to_settle=None,
    )


def _compare_judges(base: RunResult, other: RunResult, pairs: pl.DataFrame) -> Comparison:
    scores = (agreement(pairs), agreement(pairs.with_columns(met="other")))
    categories = {
        name: agreement_difference(pairs.filter(category=name)) for name in base.dataset.categories
    }
    first, second = (score.macro_bal_acc if score else None for score in scores)
    overall = agreement_difference(pairs)
    return Comparison(base, other, "agreement", pairs.height, first, second, overall, categories)


def both_scores(
    ours: pl.DataFrame, theirs: pl.DataFrame, clip: Clip, category: str | None = None
) -> pl.DataFrame:
    """By task, whatever attempts each run has at it."""

    def scores(items: pl.DataFrame) -> pl.DataFrame:
        if category is None:
            cases = case_scores(items, clip)
        else:
            cases = category_cases(items.filter(category=category), clip)
        names = items.select("task", "task_id").unique()
        return over_attempts(cases).join(names, on="task", maintain_order="left")

    other = scores(theirs).select("task_id", other="score")
    both = scores(ours).join(other, on="task_id", maintain_order="left").drop_nulls()
    return both.with_columns(change=pl.col("other") - pl.col("score"))


def _compare_systems(
    base: RunResult, other: RunResult, ours: pl.DataFrame, theirs: pl.DataFrame
) -> Comparison:
    scores = both_scores(ours, theirs, base.clip)
    changes = scores["change"].to_numpy()
    categories = {
        name: mean_difference(both_scores(ours, theirs, base.clip, name)["change"].to_numpy())
        for name in base.dataset.categories
    }
    flips, dismissed, compared = flips_between(base, other, ours, theirs)
    first, second = (
        clipped_mean(scores[name].to_numpy()) if scores.height else None
        for name in ("score", "other")
    )
    return Comparison(
        base,
        other,
        "rubric",
        compared,
        first,
        second,
        mean_difference(changes),
        categories,
        flips,
        tasks_to_settle(changes),
        dismissed_flips=dismissed,
    )
