"""How well verdicts agree with gold labels.

`items` has a row per criterion: `task` (an integer), `category`, `gold` and `met`, the last two
nullable. `met` may be a fraction: the chance of "met", as when votes are averaged over subsets.
`confidence` also reads `probability`: how well it ranks the labels, and how far it can be believed.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
import polars as pl

from ruverbench_cli.analysis.stats.intervals import (
    Floats,
    Indexes,
    Interval,
    Z,
    design_effect,
    jackknifed,
    mean_of_recalls,
    share_interval,
    t_quantile,
    wilson,
)

BANDS = 5


@dataclass(frozen=True, slots=True)
class Confusion:
    tp: float = 0
    fn: float = 0
    tn: float = 0
    fp: float = 0
    unjudged_positives: int = 0
    unjudged_negatives: int = 0

    @property
    def judged(self) -> float:
        return self.tp + self.fn + self.tn + self.fp

    @property
    def total(self) -> int:
        return round(self.judged) + self.unjudged_positives + self.unjudged_negatives

    @property
    def hits(self) -> Floats:
        return np.array([self.tp, self.tn], dtype=float)

    @property
    def sizes(self) -> Floats:
        return np.array([self.tp + self.fn, self.tn + self.fp], dtype=float)

    @property
    def unjudged(self) -> Floats:
        return np.array([self.unjudged_positives, self.unjudged_negatives], dtype=float)

    @property
    def has_both_classes(self) -> bool:
        return self.tp + self.fn > 0 and self.tn + self.fp > 0

    @property
    def accuracy(self) -> float | None:
        return _ratio(self.tp + self.tn, self.judged)

    @property
    def f1(self) -> float | None:
        return _ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def bias(self) -> float | None:
        return _ratio(self.fp - self.fn, self.judged)

    @property
    def kappa(self) -> float | None:
        tp, fn, tn, fp = self.tp, self.fn, self.tn, self.fp
        return _ratio(2 * (tp * tn - fn * fp), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


@dataclass(frozen=True, slots=True)
class CategoryAgreement:
    balanced_accuracy: float | None
    interval: Interval | None
    positive_recall: float | None
    positive_recall_interval: Interval | None
    negative_recall: float | None
    negative_recall_interval: Interval | None
    accuracy: float | None
    f1: float | None
    kappa: float | None
    bias: float | None
    coverage: float
    total: int
    confusion: Confusion


@dataclass(frozen=True, slots=True)
class Agreement:
    macro_bal_acc: float | None
    interval: Interval | None
    macro_positive_recall: float | None
    macro_negative_recall: float | None
    accuracy: float | None
    f1: float | None
    kappa: float | None
    bias: float | None
    coverage: float
    total: int
    confusion: Confusion
    worst_case: float | None
    best_case: float | None
    """The headline if every missing verdict were wrong, and if every one were right."""
    excluded_categories: tuple[str, ...]
    """Those with one class only, which have no balanced accuracy."""
    categories: dict[str, CategoryAgreement]


@dataclass(frozen=True, slots=True)
class _Effects:
    both: float = 1.0
    positive: float = 1.0
    negative: float = 1.0


def agreement(items: pl.DataFrame, order: Sequence[str] = ()) -> Agreement | None:
    """None without gold labels."""
    if items["gold"].has_nulls():
        items = items.drop_nulls("gold")
    if items.is_empty():
        return None
    present = set(items["category"].unique())
    names = [name for name in order if name in present] + sorted(present.difference(order))
    codes = items["category"].cast(pl.Enum(names)).to_physical().to_numpy().astype(np.intp)
    gold, met = items["gold"].to_numpy(), items["met"].cast(pl.Float64).to_numpy()
    # A cell is one case's criteria of one category and label. Grouping them in numpy saves
    # seconds on a log of hundreds of runs.
    keys = items["task"].to_numpy().astype(np.intp) * 2 * len(names) + 2 * codes + ~gold
    cells, cell_of = np.unique(keys, return_inverse=True)
    case, stratum = np.divmod(cells, 2 * len(names))
    category = stratum // 2
    cell_total, cell_judged, cell_hits = (
        np.bincount(cell_of, values)
        for values in (None, ~np.isnan(met), np.nan_to_num(np.where(gold, met, 1 - met)))
    )
    total, judged, hits = (
        np.bincount(stratum, values, 2 * len(names)).astype(float).reshape(-1, 2)
        for values in (cell_total, cell_judged, cell_hits)
    )
    counts = {name: _confusion(*row) for name, *row in zip(names, total, judged, hits, strict=True)}

    size = np.maximum(judged.ravel(), 1)[stratum]
    recall = hits.ravel()[stratum] / size
    residual = (cell_hits - cell_judged * recall) / size
    independent = (cell_hits * (1 - recall) ** 2 + (cell_judged - cell_hits) * recall**2) / size**2
    # For the Wald intervals only: Wilson's allows for a small class by itself.
    left_out = jackknifed(residual, cell_judged / size)

    def effect(residuals: Floats, chosen: np.ndarray) -> float:
        return design_effect(residuals[chosen], case[chosen], float(independent[chosen].sum()))

    effects = {
        name: _Effects(
            both=effect(left_out, category == at),
            positive=effect(residual, stratum == 2 * at),
            negative=effect(residual, stratum == 2 * at + 1),
        )
        for at, name in enumerate(names)
    }
    return from_counts(counts, effects, effect(left_out, judged.min(axis=1)[category] > 0))


def added_up(parts: Collection[Confusion]) -> Confusion:
    return Confusion(*(sum(getattr(each, name) for each in parts) for name in Confusion.__slots__))


def from_counts(
    counts: Mapping[str, Confusion],
    effects: Mapping[str, _Effects] | None = None,
    overall_effect: float = 1.0,
) -> Agreement:
    """Without design effects, the intervals treat every criterion as independent."""
    categories = {
        name: _category(confusion, (effects or {}).get(name, _Effects()))
        for name, confusion in counts.items()
    }
    scored = [confusion for confusion in counts.values() if confusion.has_both_classes]
    hits, sizes = np.array([c.hits for c in scored]), np.array([c.sizes for c in scored])
    scorable = [c for c in counts.values() if (c.sizes + c.unjudged).all()]
    pooled = added_up(counts.values())
    return Agreement(
        macro_bal_acc=float((hits / sizes).mean()) if scored else None,
        interval=mean_of_recalls(hits.ravel(), sizes.ravel(), overall_effect) if scored else None,
        macro_positive_recall=float((hits / sizes)[:, 0].mean()) if scored else None,
        macro_negative_recall=float((hits / sizes)[:, 1].mean()) if scored else None,
        accuracy=pooled.accuracy,
        f1=pooled.f1,
        kappa=pooled.kappa,
        bias=pooled.bias,
        coverage=round(pooled.judged) / pooled.total,
        total=pooled.total,
        confusion=pooled,
        worst_case=_bound(scorable, 0),
        best_case=_bound(scorable, 1),
        excluded_categories=tuple(name for name, c in counts.items() if not c.has_both_classes),
        categories=categories,
    )


def missing_as_not_met(items: pl.DataFrame, order: Sequence[str] = ()) -> Agreement | None:
    """The published convention. Coverage and the bounds still tell what was really judged."""
    judged = agreement(items, order)
    filled = agreement(items.with_columns(pl.col("met").fill_null(False)), order)
    if judged is None or filled is None:
        return None
    return replace(
        filled,
        coverage=judged.coverage,
        worst_case=judged.worst_case,
        best_case=judged.best_case,
        categories={
            name: replace(category, coverage=judged.categories[name].coverage)
            for name, category in filled.categories.items()
        },
    )


def error_overlap(pairs: pl.DataFrame) -> float | None:
    """The Jaccard index of the errors of `met` and `other`, averaged over categories.

    A category in which neither errs has no index; None if that is so of all.
    """
    first, second = pl.col("met") != pl.col("gold"), pl.col("other") != pl.col("gold")
    indexes = (
        pairs.drop_nulls(["gold", "met", "other"])
        .filter(first | second)
        .group_by("category", maintain_order=True)
        .agg(index=(first & second).mean())["index"]
    )
    return float(indexes.to_numpy().mean()) if len(indexes) else None


def _category(confusion: Confusion, effects: _Effects) -> CategoryAgreement:
    hits, sizes, both = confusion.hits, confusion.sizes, confusion.has_both_classes
    positive, negative = _ratio(hits[0], sizes[0]), _ratio(hits[1], sizes[1])

    def interval(recall: float | None, effective_size: float) -> Interval | None:
        return None if recall is None else wilson(recall, effective_size)

    return CategoryAgreement(
        balanced_accuracy=float((hits / sizes).mean()) if both else None,
        interval=mean_of_recalls(hits, sizes, effects.both) if both else None,
        positive_recall=positive,
        positive_recall_interval=interval(positive, sizes[0] / effects.positive),
        negative_recall=negative,
        negative_recall_interval=interval(negative, sizes[1] / effects.negative),
        accuracy=confusion.accuracy,
        f1=confusion.f1,
        kappa=confusion.kappa,
        bias=confusion.bias,
        coverage=round(confusion.judged) / confusion.total,
        total=confusion.total,
        confusion=confusion,
    )


def _bound(counts: Sequence[Confusion], credit: int) -> float | None:
    recalls = [r for c in counts for r in (c.hits + credit * c.unjudged) / (c.sizes + c.unjudged)]
    return fmean(recalls) if recalls else None


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _confusion(total: Floats, judged: Floats, hits: Floats) -> Confusion:
    """From pairs of counts: gold positives, then gold negatives."""
    (tp, tn), (fn, fp) = (
        [int(n) if n % 1 == 0 else float(n) for n in pair] for pair in (hits, judged - hits)
    )
    return Confusion(tp, fn, tn, fp, int(total[0] - judged[0]), int(total[1] - judged[1]))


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
    edges, interval = (number / BANDS, (number + 1) / BANDS), share_interval(gold, tasks)
    return Band(*edges, len(gold), float(chances.mean()), float(gold.mean()), interval)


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
