"""A rubric score corrected for the judge's errors: PPI++ (Angelopoulos et al., 2023) over tasks."""

import math
from dataclasses import dataclass

import numpy as np

from ruverbench_cli.stats.intervals import Floats, Interval, around, mean_interval, t_quantile

MIN_LABELLED_TASKS = 20


@dataclass(frozen=True, slots=True)
class Corrected:
    score: float
    interval: Interval
    labelled_tasks: int
    judge_weight: float
    """Lambda: 0 uses the labels alone, 1 trusts the judge's differences in full."""
    labels_only_score: float
    labels_only_interval: Interval


def corrected_score(human: Floats, judged: Floats, unlabelled: Floats, step: float) -> Corrected:
    """`human` and `judged` score the same random tasks; `unlabelled` is the judge on the rest.

    `step` is what one criterion typically moves a task's score by.
    """
    count, labels_only = len(human), mean_interval(human)
    estimate, interval, weight = float(human.mean()), labels_only, 0.0
    # Labels without spread say nothing about the judge, and need `mean_interval`'s wide bound.
    if len(unlabelled) > 1 and np.ptp(human) > 1e-12:
        spread = float(np.concatenate([judged, unlabelled]).var(ddof=1))
        if spread > 1e-12:
            covariance = float(np.cov(human, judged)[0, 1])
            weight = min(1.0, max(0.0, covariance / ((1 + count / len(unlabelled)) * spread)))
        estimate += weight * float(unlabelled.mean() - judged.mean())
        # Two pseudo-disagreements: a small sample that happens to agree must not look certain.
        residual = float((human - weight * judged).var(ddof=1)) + 2 * step**2 / (count - 1)
        variance = residual / count + weight**2 * float(unlabelled.var(ddof=1)) / len(unlabelled)
        interval = around(estimate, t_quantile(count - 1) * math.sqrt(variance))
    score, alone = (min(1.0, max(0.0, value)) for value in (estimate, float(human.mean())))
    return Corrected(score, interval, count, weight, alone, labels_only)
