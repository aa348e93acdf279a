"""The statistics against scikit-learn, scipy and statsmodels, and against worked examples."""

import math

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats
from scipy.spatial.distance import jaccard
from sklearn import metrics
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower
from statsmodels.stats.proportion import proportion_confint

from ruverbench_cli.analysis.stats.agreement import (
    Confusion,
    agreement,
    error_overlap,
    from_counts,
    missing_as_not_met,
)
from ruverbench_cli.analysis.stats.intervals import (
    Z,
    design_effect,
    mean_interval,
    mean_of_recalls,
    t_quantile,
    wilson,
)
from ruverbench_cli.analysis.stats.paired import (
    Difference,
    adjusted,
    agreement_difference,
    holm,
    mean_difference,
    sign_flip,
    tasks_to_settle,
)

SEEDS = range(3)
FLAGS = {"1": True, "0": False, "?": None}


def random_pairs(seed, cases=30, size=300):
    """Two judges, each with its own hard cases."""
    generator = np.random.default_rng(seed)
    case, gold = generator.integers(cases, size=size), generator.random(size) < 0.7
    met, other = (
        gold ^ (generator.random(size) < generator.beta(0.3, 1, cases)[case]) for _ in range(2)
    )
    category = generator.choice(["a", "b", "c"], size, p=[0.5, 0.3, 0.2])
    return pl.DataFrame(
        {"task": case, "category": category, "gold": gold, "met": met, "other": other}
    )


def written(**categories):
    """From "gold met [other]" strings of 1, 0 and ?. Each criterion is a case of its own."""
    rows = [
        dict(zip(["gold", "met", "other"], map(FLAGS.get, flags), strict=False), category=name)
        for name, columns in categories.items()
        for flags in zip(*columns.split(), strict=True)
    ]
    return pl.DataFrame(rows).with_columns(pl.exclude("category").cast(bool)).with_row_index("task")


def by_category(metric, pairs, column="met", **options):
    parts = pairs.sort("category").partition_by("category")
    return [metric(part["gold"], part[column], **options) for part in parts]


def balanced_accuracy(pairs, column="met"):
    return np.mean(by_category(metrics.balanced_accuracy_score, pairs, column))


def variance_of_macro_mean(pairs, values, *args, **options):
    """By regression on an indicator for each category and class."""
    design = pairs.select(stratum=pl.format("{}{}", "category", "gold")).to_dummies().to_numpy()
    fit = OLS(values.to_numpy().astype(float), design.astype(float)).fit(*args, **options)
    return fit.cov_params().mean()


def jackknife_variance(pairs, statistic):
    left_out = [statistic(pairs.filter(pl.col("task") != case)) for case in set(pairs["task"])]
    return np.square(np.array(left_out) - statistic(pairs)).sum()


def macro_mean(pairs, value):
    return pairs.group_by("category", "gold").agg(value=value.mean())["value"].mean()


def width(interval):
    return interval[1] - interval[0]


class TestAgreement:
    @pytest.mark.parametrize("seed", SEEDS)
    def test_matches_scikit_learn(self, seed):
        pairs = random_pairs(seed)
        found, gold, met = agreement(pairs), pairs["gold"], pairs["met"]
        assert found.macro_bal_acc == approx(balanced_accuracy(pairs))
        assert found.accuracy == approx(metrics.accuracy_score(gold, met))
        assert found.kappa == approx(metrics.cohen_kappa_score(gold, met))
        assert found.bias == approx(met.mean() - gold.mean())
        tn, fp, fn, tp = metrics.confusion_matrix(gold, met).ravel()
        assert found.confusion == Confusion(tp, fn, tn, fp)
        expected = {
            "balanced_accuracy": by_category(metrics.balanced_accuracy_score, pairs),
            "positive_recall": by_category(metrics.recall_score, pairs),
            "negative_recall": by_category(metrics.recall_score, pairs, pos_label=False),
            "kappa": by_category(metrics.cohen_kappa_score, pairs),
        }
        for name, values in expected.items():
            assert [getattr(c, name) for c in found.categories.values()] == approx(values)
        assert found.macro_positive_recall == approx(np.mean(expected["positive_recall"]))
        assert found.macro_negative_recall == approx(np.mean(expected["negative_recall"]))

    def test_a_one_class_category_is_left_out_of_the_headline_only(self):
        found = agreement(written(a="1100 1000", b="111 100"), order=["b", "absent", "a"])
        assert (found.macro_bal_acc, found.macro_positive_recall) == (0.75, 0.5)
        assert found.interval == agreement(written(a="1100 1000")).interval
        assert found.accuracy == approx(4 / 7)
        assert (found.excluded_categories, list(found.categories)) == (("b",), ["b", "a"])
        lone = found.categories["b"]
        assert (lone.balanced_accuracy, lone.negative_recall) == (None, None)
        assert lone.positive_recall == approx(1 / 3)

    def test_missing_verdicts_count_in_the_bounds_alone(self):
        items = written(a="111100? 110?0?1")
        found, filled = agreement(items), missing_as_not_met(items)
        assert found.macro_bal_acc == approx((2 / 3 + 1) / 2)
        assert filled.macro_bal_acc == approx((2 / 4 + 1) / 2)
        for result in (found, filled):
            assert (result.worst_case, result.best_case) == ((2 / 4 + 1 / 2) / 2, (3 / 4 + 1) / 2)
            assert (result.total, result.coverage) == (6, 4 / 6)
            assert result.categories["a"].coverage == 4 / 6

    def test_a_class_without_verdicts_still_counts_in_the_bounds(self):
        found = agreement(written(a="10 10", b="10 1?"))
        assert (found.macro_bal_acc, found.worst_case, found.best_case) == (1, 0.75, 1)

    def test_fractional_verdicts_give_the_mean_of_the_runs_they_average(self):
        pairs = random_pairs(0)
        found = agreement(pairs.with_columns(met=pl.mean_horizontal("met", "other")))
        both = balanced_accuracy(pairs), balanced_accuracy(pairs, "other")
        assert found.macro_bal_acc == approx(np.mean(both))
        assert (found.total, found.coverage) == (300, 1)
        assert found.interval[0] < found.macro_bal_acc < found.interval[1]

    def test_degenerate_inputs(self):
        assert agreement(written(a="?? 10")) is None
        assert missing_as_not_met(written(a="10 10").clear()) is None
        unjudged = agreement(written(a="10 ??"))
        assert (unjudged.macro_bal_acc, unjudged.accuracy, unjudged.coverage) == (None, None, 0)
        assert (unjudged.worst_case, unjudged.best_case) == (0, 1)
        single = agreement(written(a="1 1"))
        assert (single.interval, single.kappa, single.worst_case) == (None, None, None)
        constant = agreement(written(a="1110 1111"))
        assert (constant.macro_bal_acc, constant.kappa) == (0.5, 0)
        one_case = agreement(written(a="1100 1000").with_columns(task=0))
        assert one_case.interval == from_counts({"a": Confusion(1, 1, 2, 0)}).interval

    @pytest.mark.parametrize("seed", SEEDS)
    def test_error_overlap_matches_scipy(self, seed):
        pairs = random_pairs(seed)
        indexes = [
            1 - jaccard(part["met"] != part["gold"], part["other"] != part["gold"])
            for part in pairs.partition_by("category")
        ]
        assert error_overlap(pairs) == approx(np.mean(indexes))

    def test_error_overlap_needs_errors_and_both_verdicts(self):
        assert error_overlap(written(a="1111 0010 010?", b="10 10 10")) == approx(1 / 3)
        assert error_overlap(written(a="10 10 10")) is None


class TestIntervals:
    @pytest.mark.parametrize("degrees", [1, 2, 3, 5, 19, 58, 59, 199, 10_000, 1_000_000])
    def test_t_quantile(self, degrees):
        assert t_quantile(degrees) == approx(stats.t.ppf(0.975, degrees), rel=1e-6)

    def test_t_interval(self):
        values = np.random.default_rng(0).random(12)
        expected = stats.ttest_1samp(values, 0).confidence_interval()
        assert mean_interval(values) == approx(tuple(expected))
        assert mean_interval(np.array([0.0, 1.0])) == (0, 1)

    @pytest.mark.parametrize("count", [1, 20])
    def test_equal_scores_get_the_clopper_pearson_bound(self, count):
        for score in (0, 1):
            expected = proportion_confint(score * count, count, method="beta")
            assert mean_interval(np.full(count, float(score))) == approx(expected)

    @pytest.mark.parametrize(("hits", "size"), [(0, 1), (0, 11), (11, 11), (8, 12), (250, 283)])
    def test_wilson(self, hits, size):
        assert wilson(hits / size, size) == approx(proportion_confint(hits, size, method="wilson"))

    def test_a_recall_gets_wilson_on_its_effective_size(self):
        items = written(a="1111100 1110000")
        expected = proportion_confint(3, 5, method="wilson")
        # Copies within a case add no information.
        for frame in (items, pl.concat([items] * 4)):
            assert agreement(frame).categories["a"].positive_recall_interval == approx(expected)

    def test_mean_of_two_recalls_worked_out(self):
        # 7 of 8 and 5 of 8 become 8 of 10 and 6 of 10.
        half = Z * math.sqrt((0.8 * 0.2 + 0.6 * 0.4) / 10) / 2
        hits, sizes = np.array([7.0, 5.0]), np.array([8.0, 8.0])
        assert mean_of_recalls(hits, sizes) == approx((0.7 - half, 0.7 + half))
        assert width(mean_of_recalls(hits, sizes, 1.44)) == approx(1.2 * 2 * half)

    def test_a_perfect_judge_is_not_certain(self):
        low, high = agreement(written(a="111000 111000")).interval
        assert low < 0.8 and high == 1

    @pytest.mark.parametrize("seed", SEEDS)
    def test_design_effect_matches_statsmodels(self, seed):
        pairs = random_pairs(seed).with_columns(right=pl.col("met") == pl.col("gold"))
        right, case = pl.col("right").cast(float), pairs["task"].to_numpy()
        residuals = pairs.select(((right - right.mean()) / pl.len()).over("category", "gold"))
        residuals = residuals.to_numpy().ravel()
        options = {"groups": case, "use_correction": False}
        clustered = variance_of_macro_mean(
            pairs, pairs["right"], cov_type="cluster", cov_kwds=options
        )
        expected = clustered / variance_of_macro_mean(pairs, pairs["right"], cov_type="HC0")
        assert design_effect(residuals, case, np.square(residuals).sum()) == approx(expected)

    def test_design_effect_is_at_least_one(self):
        assert design_effect(np.array([1.0, -1.0]), np.array([0, 0]), 2) == 1
        assert design_effect(np.zeros(2), np.array([0, 1]), 0) == 1

    @pytest.mark.parametrize("seed", SEEDS)
    def test_the_headline_interval_widens_by_the_jackknife_over_cases(self, seed):
        pairs, right = random_pairs(seed), pl.col("met") == pl.col("gold")
        found = agreement(pairs)
        plain = from_counts({name: c.confusion for name, c in found.categories.items()})
        clustered = jackknife_variance(pairs, lambda part: macro_mean(part, right))
        independent = variance_of_macro_mean(pairs, pairs.select(right)["met"], cov_type="HC0")
        assert (width(found.interval) / width(plain.interval)) ** 2 == approx(
            clustered / independent
        )


class TestPairedTests:
    @staticmethod
    def exact_p(effects):
        return stats.permutation_test(
            (effects,), np.sum, permutation_type="samples", n_resamples=np.inf
        ).pvalue

    @pytest.mark.parametrize("cases", [2, 6, 11])
    def test_exact_sign_flip_with_ties(self, cases):
        effects = np.random.default_rng(cases).choice([-0.1, 0.1, 0.2, 0.3], (cases, 3))
        expected = [self.exact_p(np.rint(10 * column)) for column in effects.T]
        assert sign_flip(effects) == approx(expected)
        assert sign_flip(np.vstack([effects, np.zeros((100, 3))])) == approx(expected)

    def test_sampled_sign_flip(self):
        effects = np.random.default_rng(0).normal(0.3, 1, 15)
        assert sign_flip(effects[:, None]) == approx([self.exact_p(effects)], abs=0.01)
        assert sign_flip(effects[:, None]) == sign_flip(effects[:, None])

    @pytest.mark.parametrize(("wins", "cases"), [(15, 21), (120, 203), (1040, 2000)])
    def test_equal_effects_give_the_sign_test(self, wins, cases):
        effects = np.where(np.arange(cases) < wins, 1 / 3, -1 / 3)[:, None]
        assert sign_flip(effects) == approx([stats.binomtest(wins, cases).pvalue], abs=0.005)

    def test_a_sampled_p_value_is_never_zero_and_can_survive_holm(self):
        p_values = sign_flip(np.ones((40, 1500)))
        assert min(p_values) > 0 and max(holm(list(p_values))) < 0.05

    def test_rounding_noise_is_no_effect(self):
        effects = np.column_stack([np.ones(30), np.full(30, 0.1 + 0.2 - 0.3)])
        assert sign_flip(effects)[1] == 1
        assert sign_flip(effects[:, 1:]) == [1]

    @pytest.mark.parametrize("p_values", [[0.04], [0.03, 0.001, 0.02, 0.02, 0.6, 0.9, 0.011]])
    def test_holm(self, p_values):
        assert holm(p_values) == approx(multipletests(p_values, method="holm")[1])

    def test_a_family_skips_what_could_not_be_tested(self):
        first, second = (Difference(0.1, (0, 0.2), p, p, 9) for p in (0.04, 0.03))
        family = adjusted([first, None, second])
        assert [found and found.p_adjusted for found in family] == [0.06, None, 0.06]
        assert first.is_significant and not family[0].is_significant
        assert adjusted([None]) == [None]

    @pytest.mark.parametrize("seed", SEEDS)
    def test_difference_of_judges(self, seed):
        pairs = random_pairs(seed, cases=10)
        found, base = agreement_difference(pairs), agreement(pairs)
        assert found.estimate == approx(balanced_accuracy(pairs, "other") - base.macro_bal_acc)
        other = agreement(pairs.with_columns(met="other"))
        for metric in ("positive", "negative"):
            before, after = (getattr(run, f"macro_{metric}_recall") for run in (base, other))
            assert agreement_difference(pairs, metric).estimate == approx(after - before)

        gold = pl.col("gold")
        gain = (pl.col("other") == gold).cast(int) - (pl.col("met") == gold).cast(int)
        effects = [
            macro_mean(pairs, gain * (pl.col("task") == case)) for case in set(pairs["task"])
        ]
        assert found.p_value == approx(self.exact_p(np.array(effects)))

        sizes = pairs.group_by("category", "gold").len()["len"].to_numpy()
        padding = (2 / 6 * (1 / (6 * sizes)) ** 2).sum()
        variance = jackknife_variance(pairs, lambda part: macro_mean(part, gain)) + padding
        half = Z * math.sqrt(variance)
        assert found.interval == approx((found.estimate - half, found.estimate + half))

    def test_only_criteria_that_both_judged_are_compared(self):
        found = agreement_difference(written(a="11100 10?00 1110?", b="11 00 11"))
        assert (found.estimate, found.cases) == (0.25, 3)
        assert agreement_difference(written(a="10 10 1?")) is None

    def test_identical_judges_differ_by_nothing_but_not_certainly(self):
        found = agreement_difference(random_pairs(0).with_columns(other="met"))
        assert (found.estimate, found.p_value) == (0, 1)
        assert found.interval[0] < 0 < found.interval[1]

    def test_difference_of_systems(self):
        changes = np.array([0.25, -0.25, 0.5, 0, 0.25, 0.75, 0.25, 0])
        found = mean_difference(changes)
        assert found.interval == approx(tuple(stats.ttest_1samp(changes, 0).confidence_interval()))
        assert (found.estimate, found.p_value) == approx((changes.mean(), self.exact_p(changes)))
        assert mean_difference(changes[:0]) is None

    @pytest.mark.parametrize("changes", [[-2.0, -2.0], [1.5, 2.0, 1.75, 1.5]])
    def test_the_interval_holds_a_difference_of_unclipped_scores(self, changes):
        found = mean_difference(np.array(changes))
        assert found.interval[0] <= found.estimate <= found.interval[1]

    @pytest.mark.parametrize("size", [0.1, 0.3, -0.6])
    def test_tasks_to_settle_matches_a_power_analysis(self, size):
        changes = (stats.zscore(np.arange(10), ddof=1) + size) / 10
        expected = TTestPower().solve_power(abs(size), alpha=0.05, power=0.8)
        assert tasks_to_settle(changes) == approx(expected, abs=1.1)

    def test_tasks_to_settle_at_the_edges(self):
        assert tasks_to_settle(np.array([0.5])) is None
        assert tasks_to_settle(np.array([0.5, -0.5])) is None
        assert tasks_to_settle(np.full(3, 0.5)) == 6
