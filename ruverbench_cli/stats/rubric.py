"""Rubric scores. `items` has `case`, `category`, `points`, `violated_when` and `met`."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from ruverbench_cli.stats.intervals import Floats, Interval, design_effect, mean_interval, wilson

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


def task_scores(
    items: pl.DataFrame, clip: Clip = "task", by: tuple[str, ...] = (), verdict: str = "met"
) -> pl.DataFrame:
    """Per task: `score` (null with a missing verdict), its bounds, and one criterion's `step`."""
    points, met = pl.col("points"), pl.col(verdict)
    positive, penalties = points.clip(lower_bound=0).sum(), -points.clip(upper_bound=0).sum()

    def share(earned: pl.Expr) -> pl.Expr:
        value = pl.when(positive > 0).then(earned / positive).otherwise(1 + earned / penalties)
        return value.clip(0, 1) if clip == "task" else value

    return (
        items.filter(points != 0)
        .group_by(*by, "case", maintain_order=True)
        .agg(
            low=share((points * met.fill_null(points < 0)).sum()),
            high=share((points * met.fill_null(points > 0)).sum()),
            complete=met.null_count() == 0,
            step=1 / pl.len(),
        )
        .with_columns(score=pl.when("complete").then("low"))
    )


def mean_score(tasks: pl.DataFrame) -> MeanScore:
    scores: Floats = tasks["score"].drop_nulls().to_numpy()
    return MeanScore(
        score=clipped_mean(scores) if len(scores) else None,
        interval=mean_interval(scores) if len(scores) else None,
        tasks=len(scores),
        incomplete_tasks=tasks.height - len(scores),
        worst_case=clipped_mean(tasks["low"].to_numpy()),
        best_case=clipped_mean(tasks["high"].to_numpy()),
    )


def clipped_mean(scores: Floats) -> float:
    return min(1.0, max(0.0, float(scores.mean())))


def category_scores(items: pl.DataFrame, clip: Clip = "task") -> dict[str, MeanScore]:
    """Each task is scored on its criteria of that category alone."""
    parts = task_scores(items, clip, by=("category",)).partition_by("category", as_dict=True)
    return {str(name): mean_score(tasks) for (name,), tasks in parts.items()}


def violations(items: pl.DataFrame) -> dict[str, Violations]:
    """For all negative criteria, and for each of their two forms that occurs."""
    negative = items.drop_nulls("violated_when")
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
    rate = float(violated.mean())
    cases, residuals = judged["case"].to_numpy().astype(np.intp), violated - rate
    effect = design_effect(residuals, cases, float(np.square(residuals).sum()))
    interval = wilson(rate, judged.height / effect)
    return Violations(rate, interval, int(violated.sum()), judged.height, negative.height)
