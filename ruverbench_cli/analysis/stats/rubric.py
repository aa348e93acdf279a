"""The rubric score: of a case, a task and a run, and taken apart by criterion or by task."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from ruverbench_cli.analysis.stats.intervals import (
    Floats,
    Interval,
    mean_interval,
    share_interval,
    wilson,
)

Clip = Literal["task", "mean"]


@dataclass(frozen=True, slots=True)
class MeanScore:
    score: float | None
    interval: Interval | None
    tasks: int
    incomplete_tasks: int
    """Tasks with a missing verdict. They count only in the two bounds."""
    worst_case: float
    best_case: float


@dataclass(frozen=True, slots=True)
class Violations:
    rate: float | None
    interval: Interval | None
    violated: int
    judged: int
    total: int


@dataclass(frozen=True, slots=True)
class PassShares:
    """Of the tasks with several attempts or one, those that an attempt passes in full."""

    tasks: int
    attempts: int
    any: float
    any_interval: Interval
    all: float
    all_interval: Interval


def full_marks(positive: Any, penalties: Any) -> Any:
    """The points that make a score of 1: those on offer, or failing those the penalties."""
    return positive + (positive == 0) * (penalties + (penalties == 0))


def unclipped_score(earned: Any, positive: Any, penalties: Any) -> Any:
    """With no points on offer, a case starts from 1. It takes numbers or polars expressions."""
    return (positive == 0) + earned / full_marks(positive, penalties)


def case_scores(
    items: pl.DataFrame, clip: Clip = "task", by: tuple[str, ...] = (), verdict: str = "met"
) -> pl.DataFrame:
    """Per case: `score` (null with a missing verdict), its bounds, and one criterion's `step`.

    A case to which nothing applies has no row.
    """
    points, met = pl.col("points"), pl.col(verdict)
    positive, penalties = points.clip(lower_bound=0).sum(), -points.clip(upper_bound=0).sum()
    is_bad = points < 0

    def share(met: pl.Expr) -> pl.Expr:
        value: pl.Expr = unclipped_score((points * met).sum(), positive, penalties)
        lacks_required = (pl.col("required") & (met == is_bad)).any()
        value = pl.when(lacks_required).then(value.clip(upper_bound=0)).otherwise(value)
        return value.clip(0, 1) if clip == "task" else value

    return (
        items.filter((points != 0) | pl.col("required"), ~pl.col(f"{verdict}_na"))
        .group_by(*by, "task", "case", maintain_order=True)
        .agg(
            low=share(met.fill_null(is_bad)),
            high=share(met.fill_null(~is_bad)),
            complete=met.null_count() == 0,
            step=1 / pl.len(),
            can_earn=positive > 0,
        )
        .with_columns(score=pl.when("complete").then("low"))
    )


def over_attempts(cases: pl.DataFrame) -> pl.DataFrame:
    """Per task, the mean of its cases, so that many attempts do not make a task count for more."""
    return (
        cases.group_by("task", maintain_order=True)
        .agg(pl.col("low", "high", "step").mean(), pl.col("complete").all())
        .with_columns(score=pl.when("complete").then("low"))
    )


def task_scores(items: pl.DataFrame, clip: Clip = "task", verdict: str = "met") -> pl.DataFrame:
    return over_attempts(case_scores(items, clip, verdict=verdict))


def pass_shares(cases: pl.DataFrame) -> PassShares | None:
    passes = pl.col("score") > 1 - 1e-9
    tasks = (
        cases.filter(pl.col("complete").all().over("task"))
        .group_by("task")
        .agg(any=passes.any(), all=passes.all(), attempts=pl.len())
    )
    if tasks.is_empty():
        return None
    some, every = (float(tasks[name].to_numpy().mean()) for name in ("any", "all"))
    size, attempts = tasks.height, int(tasks["attempts"].sum())
    return PassShares(size, attempts, some, wilson(some, size), every, wilson(every, size))


def mean_score(tasks: pl.DataFrame) -> MeanScore:
    scores: Floats = tasks["score"].drop_nulls().to_numpy()
    return MeanScore(
        score=clipped_mean(scores) if len(scores) else None,
        interval=mean_interval(scores) if len(scores) else None,
        tasks=len(scores),
        incomplete_tasks=tasks.height - len(scores),
        worst_case=clipped_mean(tasks["low"].to_numpy()) if tasks.height else 0.0,
        best_case=clipped_mean(tasks["high"].to_numpy()) if tasks.height else 1.0,
    )


def clipped_mean(scores: Floats) -> float:
    return min(1.0, max(0.0, float(scores.mean())))


def category_scores(items: pl.DataFrame, clip: Clip = "task") -> dict[str, MeanScore]:
    """Each task is scored on its criteria of that category alone."""
    cases = category_cases(items, clip).partition_by("category", as_dict=True)
    return {str(name): mean_score(over_attempts(part)) for (name,), part in cases.items()}


def category_cases(items: pl.DataFrame, clip: Clip) -> pl.DataFrame:
    cases = case_scores(items, clip, by=("category",))
    # HealthBench leaves a task out of an axis on which it has only penalties.
    return cases.filter("can_earn") if clip == "mean" else cases


def violations(items: pl.DataFrame) -> dict[str, Violations]:
    """For all negative criteria, and for each of their two forms that occurs."""
    negative = items.drop_nulls("violated_when").filter(~pl.col("met_na"))
    forms = {
        "all": negative,
        "prohibitions": negative.filter(~pl.col("violated_when")),
        "penalties": negative.filter("violated_when"),
    }
    return {name: _violations(form) for name, form in forms.items() if form.height}


def _violations(negative: pl.DataFrame) -> Violations:
    judged = negative.drop_nulls("met")
    if judged.is_empty():
        return Violations(None, None, 0, 0, negative.height)
    violated = (judged["met"] == judged["violated_when"]).to_numpy().astype(float)
    interval = share_interval(violated, judged["task"].to_numpy().astype(np.intp))
    counts = int(violated.sum()), judged.height, negative.height
    return Violations(float(violated.mean()), interval, *counts)


@dataclass(frozen=True, slots=True)
class Subscore:
    item: int
    """Its first item, which names it."""
    score: float | None
    interval: Interval | None
    passed: int
    failed: int
    not_applicable: int
    missing: int


# A penalty is passed when its statement does not hold.
_PASSED = pl.col("met") != (pl.col("points") < 0)
_COUNTS = (
    pl.col("item").first(),
    _PASSED.sum().alias("passed"),
    (~_PASSED).sum().alias("failed"),
    pl.col("met_na").sum().alias("not_applicable"),
    (pl.col("met").is_null() & ~pl.col("met_na")).sum().alias("missing"),
)


def by_criterion(items: pl.DataFrame) -> list[Subscore]:
    """Tasks share a criterion by its text. Each task counts once, whatever its attempts."""
    items = items.with_columns(is_penalty=pl.col("points") < 0)
    same = ["criterion_hash", "is_penalty"]
    tasks = items.group_by(*same, "task").agg(share=_PASSED.mean())
    shares = tasks.group_by(same).agg(pl.col("share").mean(), tasks=pl.col("share").count())
    counts = items.group_by(same).agg(_COUNTS).join(shares, on=same).drop(same)
    return _worst_first(
        [
            Subscore(item, share, wilson(share, size) if size else None, *counted)
            for item, *counted, share, size in counts.iter_rows()
        ]
    )


def by_task(items: pl.DataFrame, clip: Clip) -> list[Subscore]:
    cases = case_scores(items, clip).group_by("task").agg("score", criteria=1 / pl.mean("step"))
    counts = items.group_by("task").agg(_COUNTS).join(cases, on="task", how="left").drop("task")
    return _worst_first(
        [
            Subscore(item, *_task_score(scores or [None], criteria), *counted)
            for item, *counted, scores, criteria in counts.iter_rows()
        ]
    )


def _task_score(
    attempts: list[float | None], criteria: float
) -> tuple[float | None, Interval | None]:
    """The interval is over the attempts; a lone attempt has only its criteria to vary over."""
    if None in attempts:
        return None, None
    scores = pl.Series(attempts, dtype=pl.Float64).to_numpy()
    mean = float(scores.mean())
    if scores.min() < 0:
        return mean, None
    return mean, mean_interval(scores) if len(scores) > 1 else wilson(mean, criteria)


def _worst_first(parts: list[Subscore]) -> list[Subscore]:
    return sorted(parts, key=lambda p: (p.score is None, round(p.score or 0, 9), -p.failed, p.item))
