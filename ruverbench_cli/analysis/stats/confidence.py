"""How well a judge's probabilities rank the labels (AUC), and how far they can be believed.

`items` has `task`, `gold`, `met` and `probability`.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ruverbench_cli.analysis.stats.intervals import (
    Floats,
    Indexes,
    Interval,
    Z,
    design_effect,
    t_quantile,
    wilson,
)

BANDS = 5


@dataclass(frozen=True, slots=True)
class Band:
    """The items whose probability is from `low` up to `high`."""

    low: float
    high: float
    items: int
    mean_probability: float
    share_met: float
    interval: Interval


@dataclass(frozen=True, slots=True)
class Confidence:
    items: int
    """Labelled verdicts that have a probability."""
    without_probability: int
    auc: float | None
    """None when the labels are all of one class."""
    auc_interval: Interval | None
    brier: float
    calibration_error: float
    """The gap between probability and share met, averaged over the bands by their size."""
    bands: list[Band]


def confidence(items: pl.DataFrame) -> Confidence | None:
    """None without labels or probabilities, or when another tool's are on another scale."""
    labelled = items.select("task", "gold", "met", "probability").drop_nulls(["gold", "met"])
    known = labelled.drop_nulls("probability")
    if known.is_empty() or not known["probability"].is_between(0, 1).all():
        return None
    chances, gold = known["probability"].to_numpy(), known["gold"].to_numpy().astype(float)
    tasks = known["task"].to_numpy().astype(np.intp)
    band_of = np.minimum((chances * BANDS).astype(int), BANDS - 1)
    bands = [
        _band(int(band), *(values[band_of == band] for values in (chances, gold, tasks)))
        for band in np.unique(band_of)
    ]
    gaps = sum(band.items * abs(band.mean_probability - band.share_met) for band in bands)
    return Confidence(
        known.height,
        labelled.height - known.height,
        *_auc(chances, gold, tasks),
        brier=float(np.square(chances - gold).mean()),
        calibration_error=gaps / known.height,
        bands=bands,
    )


def _band(number: int, chances: Floats, gold: Floats, tasks: Indexes) -> Band:
    share = float(gold.mean())
    effect = design_effect(gold - share, tasks, float(np.square(gold - share).sum()))
    edges = number / BANDS, (number + 1) / BANDS
    return Band(*edges, len(gold), float(chances.mean()), share, wilson(share, len(gold) / effect))


def _auc(chances: Floats, gold: Floats, tasks: Indexes) -> tuple[float | None, Interval | None]:
    """DeLong's variance, with a task's terms summed first (Obuchowski), as a Wilson interval."""
    is_met = gold == 1
    met, unmet = chances[is_met], chances[~is_met]
    if not len(met) or not len(unmet):
        return None, None
    outranks, outranked = _share_below(met, unmet), 1 - _share_below(unmet, met)
    auc = float(outranks.mean())
    residuals = np.empty(len(gold))
    residuals[is_met] = (outranks - auc) / len(met)
    residuals[~is_met] = (outranked - auc) / len(unmet)
    count = len(np.unique(tasks))
    by_task = float(np.square(np.bincount(tasks, residuals)).sum()) * count / max(1, count - 1)
    variance = max(by_task, float(np.square(residuals).sum()))
    # With no spread to go by, the rarer class bounds what can have been missed.
    size = auc * (1 - auc) / variance if variance > 1e-18 else min(len(met), len(unmet))
    return auc, wilson(auc, size * (Z / t_quantile(max(1, count - 1))) ** 2)


def _share_below(values: Floats, others: Floats) -> Floats:
    """For each value, the share of the others under it. A tie counts half."""
    ordered = np.sort(others)
    below, up_to = np.searchsorted(ordered, values), np.searchsorted(ordered, values, "right")
    return (below + up_to) / (2 * len(ordered))
