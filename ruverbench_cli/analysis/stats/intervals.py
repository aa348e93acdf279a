"""95% intervals. `docs/statistics.md` gives the reasons and the simulated coverage."""

import math
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]
Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]

ALPHA = 0.05
Z = 1.959963984540054


@cache
def t_quantile(degrees: int) -> float:
    """The 97.5% point."""
    angles, area = _t_area(degrees)
    return math.sqrt(degrees) * math.tan(float(np.interp(1 - ALPHA, area, angles)))


def t_p_value(t: float, degrees: int) -> float:
    """Two-sided."""
    angles, area = _t_area(degrees)
    return 1 - float(np.interp(math.atan(abs(t) / math.sqrt(degrees)), angles, area))


@lru_cache(maxsize=8)
def _t_area(degrees: int) -> tuple[Floats, Floats]:
    """With t = sqrt(v) tan(a), the density of a is proportional to cos^(v-1)."""
    angles = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(degrees)), 20_001)
    density = np.cos(angles) ** (degrees - 1)
    area = np.concatenate([[0], np.cumsum(density[1:] + density[:-1])])
    return angles, area / area[-1]


def around(centre: float, half_width: float, lowest: float = 0.0) -> Interval:
    low, high = (min(1.0, max(lowest, float(centre + sign * half_width))) for sign in (-1, 1))
    return low, high


def wilson(share: float, size: float) -> Interval:
    shrink = 1 + Z**2 / size
    half_width = Z * math.sqrt(share * (1 - share) / size + Z**2 / (4 * size**2)) / shrink
    low, high = around((share + Z**2 / (2 * size)) / shrink, half_width)
    return min(low, share), max(high, share)


def design_effect(residuals: Floats, cases: Indexes, independent: float) -> float:
    """The variance of a sum taken case by case, over its `independent` variance. At least 1."""
    clustered = float(np.square(np.bincount(cases, residuals)).sum())
    return max(1.0, clustered / independent) if independent > 1e-18 else 1.0


def share_interval(flags: Floats, groups: Indexes) -> Interval:
    """Of the share of ones. Those of one group count for less where they go together."""
    share = float(flags.mean())
    effect = design_effect(flags - share, groups, float(np.square(flags - share).sum()))
    return wilson(share, len(flags) / effect)


def jackknifed(residuals: Floats, shares: Floats) -> Floats:
    """Residuals about the mean of the other cases, given each case's share of its own mean.

    A case pulls the mean towards itself, which hides variance where a class has few members.
    """
    return residuals / np.where(shares < 1, 1 - shares, 1)


def mean_of_recalls(hits: Floats, sizes: Floats, effect: float = 1.0) -> Interval:
    """Adjusted Wald: 2/K successes and 2/K failures are added to each of the K recalls."""
    count = len(sizes)
    padded = sizes + 4 / count
    shares = (hits + 2 / count) / padded
    variance = float((shares * (1 - shares) / padded).sum()) / count**2
    low, high = around(float(shares.mean()), Z * math.sqrt(variance * effect))
    estimate = float((hits / sizes).mean())
    return min(low, estimate), max(high, estimate)


def effective_count(shares: Floats) -> float:
    """Of values with these shares in a mean: how many equal ones would say as much."""
    return round(1 / float(shares @ shares), 9)


def mean_interval(values: Floats, lowest: float = 0.0, shares: Floats | None = None) -> Interval:
    """A t interval for values up to 1."""
    shares = np.full(len(values), 1 / len(values)) if shares is None else shares
    count, mean = effective_count(shares), float(np.average(values, weights=shares))
    if np.ptp(values) < 1e-12:
        # No spread is not certainty: this share of tasks could differ and still go unseen.
        unseen = 1 - (ALPHA / 2) ** (1 / count)
        mean = max(mean, lowest)
        return mean - unseen * (mean - lowest), mean + unseen * (1 - mean)
    variance = float(np.square(shares * (values - mean)).sum()) * count / (count - 1)
    return around(mean, t_quantile(max(1, int(count) - 1)) * math.sqrt(variance), lowest)
