"""Differences between two runs on the same items, with cases as the unit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Literal

import numpy as np
import polars as pl

from ruverbench_cli.analysis.stats.intervals import (
    ALPHA,
    Floats,
    Interval,
    Z,
    around,
    design_effect,
    jackknifed,
    mean_interval,
)

Metric = Literal["balanced", "positive", "negative"]

_EXACT_CASES = 14
_DRAWS = 20_000
_CHUNK_CELLS = 250_000
_Z_POWER = 0.8416212335729143


@dataclass(frozen=True, slots=True)
class Difference:
    """The second run minus the first."""

    estimate: float
    interval: Interval
    p_value: float
    p_adjusted: float
    cases: int
    unadjusted_interval: Interval | None = None
    """Set once `adjusted` has made `interval` agree with the test."""

    @property
    def own_interval(self) -> Interval:
        return self.unadjusted_interval or self.interval

    @property
    def is_significant(self) -> bool:
        return self.p_adjusted < ALPHA


def turned(change: Difference) -> Difference:
    """The first run minus the second."""
    (low, high), (own_low, own_high) = change.interval, change.own_interval
    return replace(
        change,
        estimate=-change.estimate,
        interval=(-high, -low),
        unadjusted_interval=(-own_high, -own_low),
    )


def sign_flip(effects: Floats) -> Floats:
    """Two-sided p-values for the sum of each column, one row a case. Exact for few cases."""
    effects = effects[np.abs(effects).max(axis=1, initial=0) > 1e-12]
    cases, tests = effects.shape
    total = effects.sum(axis=0)
    # Sums that tie with the observed one count, though rounding may put them just under it.
    observed = np.abs(total) - 1e-9
    if cases <= _EXACT_CASES:
        signs = 1 - 2 * (np.arange(2**cases)[:, None] >> np.arange(cases) & 1)
        return np.asarray((np.abs(signs @ effects) >= observed).mean(axis=0))
    # A fixed seed, so that a command prints the same p-value every time.
    generator, chunk = np.random.default_rng(0), max(1, _CHUNK_CELLS // max(cases, tests))
    draws = max(_DRAWS, 40 * tests)
    extreme = np.zeros(tests)
    for start in range(0, draws, chunk):
        shape = min(chunk, draws - start), math.ceil(cases / 8)
        flips = np.unpackbits(generator.integers(256, size=shape, dtype=np.uint8), 1, cases)
        extreme += (np.abs(total - 2 * (flips.astype(float) @ effects)) >= observed).sum(axis=0)
    return np.asarray((extreme + 1) / (draws + 1))


def can_tell(cases: int, tests: int = 1) -> bool:
    """Whether any outcome of the sign-flip test could be significant in a family of this size."""
    return tests * 2.0 ** (1 - cases) < ALPHA


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(scaled))
    return [float(p) for p in adjusted]


def adjusted(differences: Sequence[Difference | None]) -> list[Difference | None]:
    """Holm-adjusted as one family. An interval excludes zero exactly when its test does."""
    p_values = iter(holm([found.p_value for found in differences if found]))
    return [found and _with_p_value(found, next(p_values)) for found in differences]


def _with_p_value(found: Difference, p_value: float) -> Difference:
    """Where the two disagree the test decides, and the interval's end nearer zero gives way."""
    low, high = found.own_interval
    if p_value >= ALPHA:
        low, high = min(low, 0.0), max(high, 0.0)
    elif low <= 0 <= high:
        # The end that this p-value implies for a normal estimate.
        end = found.estimate * (1 + Z / NormalDist().inv_cdf(max(p_value, 1e-12) / 2))
        low, high = (end, high) if found.estimate > 0 else (low, end)
    return replace(
        found, p_adjusted=p_value, interval=(low, high), unadjusted_interval=found.own_interval
    )


def weighted(items: pl.DataFrame, metric: Metric = "balanced") -> pl.DataFrame:
    """The labelled items that count, each with its `weight` in the macro average."""
    scored = items.drop_nulls("gold").filter(pl.col("gold").n_unique().over("category") == 2)
    if metric != "balanced":
        scored = scored.filter(pl.col("gold") == (metric == "positive"))
    strata = pl.struct("category", "gold").n_unique()
    return scored.with_columns(weight=1 / (strata * pl.len().over("category", "gold")))


def agreement_difference(pairs: pl.DataFrame, metric: Metric = "balanced") -> Difference | None:
    """`pairs` is an items frame with a second run's verdicts as `other`.

    Only criteria that both runs judged count. None if no category has both classes among them.
    """
    change = pl.col("other").cast(pl.Float64) - pl.col("met").cast(pl.Float64)
    stratum = ("category", "gold")
    frame = (
        weighted(pairs.drop_nulls(["met", "other"]), metric)
        .with_columns(gain=pl.when("gold").then(change).otherwise(-change))
        .with_columns(
            centred=pl.col("gain") - pl.col("gain").mean().over(stratum),
            share=pl.len().over(*stratum, "task") / pl.len().over(stratum),
        )
    )
    if frame.is_empty():
        return None
    case = np.unique(frame["task"].to_numpy(), return_inverse=True)[1]
    weight, gain, centred, share = frame.select("weight", "gain", "centred", "share").to_numpy().T
    independent = float(np.square(weight * centred).sum())
    effect = design_effect(jackknifed(weight * centred, share), case, independent)
    # 1/K of a disagreement each way in each stratum, so that few disagreements give some width.
    padding = float((2 * weight**3).sum())
    variance = independent * effect + padding
    effects = np.bincount(case, weight * gain).astype(float)
    estimate, p_value = float(effects.sum()), float(sign_flip(effects[:, None])[0])
    interval = around(estimate, Z * math.sqrt(variance), -1)
    return Difference(estimate, interval, p_value, p_value, len(effects))


def mean_difference(changes: Floats) -> Difference | None:
    """`changes` holds one paired difference of scores per task."""
    if not len(changes):
        return None
    p_value = float(sign_flip(changes[:, None])[0])
    # Unclipped task scores can differ by more than 1.
    reach = max(1.0, float(np.abs(changes).max()))
    low, high = (reach * end for end in mean_interval(changes / reach, -1))
    return Difference(float(changes.mean()), (low, high), p_value, p_value, len(changes))


def tasks_to_settle(changes: Floats) -> int | None:
    """About how many tasks would show a difference of this size, four times in five."""
    if len(changes) < 2 or abs(changes.mean()) < 1e-9:
        return None
    needed = ((Z + _Z_POWER) * changes.std(ddof=1) / changes.mean()) ** 2
    # Under six tasks, no outcome of the sign-flip test is significant.
    return max(math.ceil(needed) + 2, len(changes) + 1, 6)
