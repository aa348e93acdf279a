"""Rubric scores, violations and the corrected score, against values worked out on paper."""

import math

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from ruverbench_cli.analysis.stats.correction import (
    Sample,
    corrected_difference,
    corrected_score,
    labels_for_width,
)
from ruverbench_cli.analysis.stats.intervals import mean_interval
from ruverbench_cli.analysis.stats.rubric import (
    category_scores,
    mean_score,
    task_scores,
    violations,
)

SCHEMA = {"case": pl.UInt32, "points": pl.Float64, "met": pl.Boolean}


def rubric(*tasks):
    """Each task is a list of (points, met)."""
    rows = [(case, *criterion) for case, task in enumerate(tasks) for criterion in task]
    return pl.DataFrame(rows, SCHEMA, orient="row").with_columns(
        violated_when=pl.when(pl.col("points") < 0).then(True),
        task="case",
        required=False,
        met_na=False,
    )


@pytest.mark.parametrize(
    ("task", "clipped", "unclipped"),
    [
        ([(3, True), (1, False)], 0.75, 0.75),
        ([(4, True), (-1, True), (-9, False)], 0.75, 0.75),
        ([(2, True), (2, False), (-5, True)], 0, -0.75),
        ([(-1, True), (-3, False)], 0.75, 0.75),
        ([(-1, False)], 1, 1),
        ([(-1, True)], 0, 0),
        ([(0.5, True), (0, None)], 1, 1),
    ],
)
def test_task_score(task, clipped, unclipped):
    assert task_scores(rubric(task))["score"].item() == clipped
    assert task_scores(rubric(task), "mean")["score"].item() == unclipped


def test_the_mean_is_over_tasks_and_is_clipped_under_both_conventions():
    full, harmful = [(1, True)] * 9, [(2, False), (-1, True)]
    assert mean_score(task_scores(rubric(full, harmful))).score == 0.5
    assert mean_score(task_scores(rubric(full, harmful), "mean")).score == 0.25
    negative = mean_score(task_scores(rubric(harmful, harmful), "mean"))
    assert negative.score == negative.interval[0] == 0


def test_a_task_with_a_missing_verdict_counts_in_the_bounds_alone():
    items = rubric(
        [(1, True), (1, False)],
        [(3, True), (1, None), (-2, None)],
        [(-1, None), (-3, True)],
    )
    tasks = task_scores(items)
    assert tasks["low", "high"].rows() == [(0.5, 0.5), (0.25, 1), (0, 0.25)]
    found = mean_score(tasks)
    assert (found.score, found.tasks, found.incomplete_tasks) == (0.5, 1, 2)
    assert (found.worst_case, found.best_case) == approx((0.75 / 3, 1.75 / 3))


def test_no_complete_task_gives_no_score():
    found = mean_score(task_scores(rubric([(1, None)])))
    assert (found.score, found.interval, found.worst_case, found.best_case) == (None, None, 0, 1)


def test_a_category_scores_each_task_on_its_own_criteria():
    items = rubric([(3, True), (1, False), (-2, True)], [(1, False), (0, True)])
    found = category_scores(items.with_columns(category=pl.Series([*"aabac"])))
    assert {name: (mean.score, mean.tasks) for name, mean in found.items()} == {
        "a": (0.375, 2),
        "b": (0, 1),
    }


def test_violations_in_both_forms():
    prohibitions = rubric([(1, False)], [(1, True)], [(1, True)], [(1, None)])
    others = rubric([(-1, True)], [(-1, False)], [(1, False)]).with_columns(
        pl.col("case", "task") + 4
    )
    found = violations(pl.concat([prohibitions.with_columns(violated_when=False), others]))
    assert {name: (v.violated, v.judged, v.total) for name, v in found.items()} == {
        "all": (2, 5, 6),
        "prohibitions": (1, 3, 4),
        "penalties": (1, 2, 2),
    }
    assert found["all"].rate == 0.4
    assert found["all"].interval == approx(proportion_confint(2, 5, method="wilson"))


def test_violations_that_come_together_count_as_one_for_the_interval():
    found = violations(rubric([(-1, True)] * 5, [(-1, False)] * 5, [(-1, False)] * 5))
    assert found["all"].interval == approx(proportion_confint(1, 3, method="wilson"))


def test_violations_without_criteria_or_verdicts():
    assert violations(rubric([(1, False)])) == {}
    assert violations(rubric([(-1, None)]))["all"].rate is None


def sample(human, judged, unlabelled, step=0.1, leeway=0.0):
    return Sample(*(np.array(v, dtype=float) for v in (human, judged, unlabelled)), step, leeway)


def corrected(*scores, **more):
    return corrected_score(sample(*scores, **more))


def test_corrected_score_worked_out():
    # In the sample, the judge's squares sum to 0.16 and the products to 0.08.
    found = corrected([0.3, 0.3, 0.5, 0.5], [0.3, 0.3, 0.7, 0.7], [0.5, 0.5, 0.9, 0.9])
    spread = 0.40 / 7
    slope = (0.08 + 3 * spread) / (0.16 + 3 * spread)
    assert found.judge_weight == approx(slope)
    assert (found.score, found.labels_only_score) == approx((0.4 + slope * 0.1, 0.4))
    residual = (0.75**2 / 2 + 0.1**2) / 2
    of_slope = residual / (0.16 + 3 * spread) + (0.5 * 3 * spread / (0.16 + 3 * spread)) ** 2
    variance = residual / 4 + of_slope * 0.1**2 + slope**2 * spread / 8
    assert found.interval == (0, 1)
    assert corrected_difference(
        sample([0.3, 0.3, 0.5, 0.5], [0.3, 0.3, 0.7, 0.7], [0.5, 0.5, 0.9, 0.9])
    ).p_value == approx(2 * stats.t.sf(found.score / math.sqrt(variance), 3), abs=1e-6)


def test_with_many_labels_it_is_the_regression_estimator():
    dice = np.random.default_rng(0)
    judged = dice.random(4000)
    human = 0.2 + 0.5 * judged + dice.normal(0, 0.1, 4000)
    line = stats.linregress(judged[:1000], human[:1000])
    found = corrected(human[:1000], judged[:1000], judged[1000:])
    assert found.score == approx(line.intercept + line.slope * judged.mean(), abs=1e-4)
    half = 1.962 * math.sqrt(0.1**2 / 1000 + 0.5**2 / 12 / 4000)
    assert found.interval[1] - found.score == approx(half, rel=0.03)


@pytest.mark.parametrize("judged", [[0.9, 0.5, 0.1], [1, 1, 1]], ids=["contrary", "constant"])
def test_a_useless_judge_gets_no_weight(judged):
    found = corrected([0.2, 0.5, 0.8] * 7, judged * 7, judged * 10)
    assert (found.judge_weight, found.score) == approx((0, 0.5))


def test_the_weight_is_at_most_one_and_the_score_stays_in_range():
    found = corrected([0.6, 1, 1], [0.5, 0.7, 0.7], [0.9] * 200)
    assert (found.judge_weight, found.score, found.interval[1]) == (1, 1, 1)


def test_a_sample_that_happens_to_agree_is_not_certain():
    scores = [0.4, 0.6] * 10
    low, high = corrected(scores, scores, scores * 500, step=0.2).interval
    assert high - low > 0.15


def test_with_all_tasks_labelled_the_score_is_the_labels():
    found = corrected([0.2, 0.5, 0.5], [0.4, 0.6, 0.9], [])
    assert (found.score, found.unseen_share) == approx((0.4, 0))


def test_failures_that_the_judge_saw_count_though_the_sample_has_none():
    found = corrected([1] * 20, [1] * 20, [1] * 160 + [0] * 20)
    assert found.score == approx(0.9)
    assert found.unseen_share == approx(1 - 0.05 ** (1 / 20))


def test_scores_that_are_all_equal_are_no_surer_for_having_a_judge():
    assert corrected([1] * 20, [1] * 20, [1] * 180).interval == mean_interval(np.ones(20))


def test_open_labels_widen_the_interval_and_give_a_worst_case():
    scores = [0.4, 0.6] * 10
    plain, found = (corrected(scores, scores, scores * 9, leeway=by) for by in (0, 0.05))
    assert (found.score, found.worst_case) == approx((0.5, 0.45))
    assert found.interval == approx((plain.interval[0] - 0.05, plain.interval[1] + 0.05))


def test_the_labels_asked_for_give_about_the_width_asked_for():
    dice, widths = np.random.default_rng(0), []
    for _ in range(40):
        judged = dice.random(1000)
        human = 0.25 + 0.5 * judged + dice.normal(0, 0.2, 1000)
        size = 40 + labels_for_width(sample(human[:40], judged[:40], judged[40:]), 0.08)
        low, high = corrected(human[:size], judged[:size], judged[size:]).interval
        widths.append(high - low)
    assert np.mean(widths) == approx(0.08, rel=0.1)
    assert labels_for_width(sample(human[:40], judged[:40], judged[40:]), 0.01) is None
