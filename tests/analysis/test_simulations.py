"""Small runs of the simulations in benchmarks/, on the real labels."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

from benchmarks import corrected_grid, corrected_score, interval_coverage, summhay
from tests.support.files import read_jsonl


@pytest.mark.parametrize("domain", ["deepresearch", "agenticcoding"])
def test_intervals_and_tests_hold_with_correlated_errors(release, domain):
    items = interval_coverage.gold_items(release, domain)
    judge = interval_coverage.JUDGES["lenient"]
    rates = interval_coverage.simulate(items, judge, 0.6, 200, np.random.default_rng(0))
    # Three standard errors from the nominal 95% and 5%.
    assert min(rates.score_covered, rates.difference_covered) >= 0.9
    assert max(rates.twin_rejected, rates.mirror_rejected) <= 0.1


@pytest.fixture
def gpt_4o(shared):
    return corrected_score.judged_runs(shared / "summhay/eval_benchmark_data.json")["gpt-4o"]


def test_the_corrected_score_recovers_the_human_score(gpt_4o):
    assert gpt_4o.rubric.score == approx(0.7499, abs=5e-5)
    assert corrected_score.rubric_score(gpt_4o, "gold") == approx(0.6578, abs=5e-5)
    for size in corrected_score.SIZES:
        found = corrected_score.simulate(gpt_4o, size, 1000)
        assert found.score == approx(0.6578, abs=0.01)
        assert found.meets_targets


def test_the_simulation_corrects_as_the_score_command_does(gpt_4o, shared, cli):
    labelled, rest = np.split(np.random.default_rng(0).permutation(200), [20])
    rows = gpt_4o.items.filter(pl.col("case").is_in(labelled.tolist()))
    rows.select("case_id", "criterion_id", label="gold").write_csv("labels.csv")
    files = shared / "summhay/verdicts/gpt-4o.jsonl", "--tasks", shared / "summhay/tasks.jsonl"
    printed = cli("score", *files, "--labels", "labels.csv", "--json").run["rubric"]["corrected"]
    expected = corrected_score.corrector(gpt_4o)(labelled, rest)
    assert [printed["score"], *printed["interval"]] == approx([expected.score, *expected.interval])


def test_summhay_converts_to_the_files_that_other_tests_use(shared, tmp_path):
    records = summhay.read(shared / "summhay/eval_benchmark_data.json")
    summhay.write_tasks(records, tmp_path / "tasks.jsonl")
    for path in [tmp_path / "tasks.jsonl", *summhay.write_verdicts(records, tmp_path / "verdicts")]:
        assert read_jsonl(path) == read_jsonl(shared / "summhay" / path.relative_to(tmp_path))


@pytest.mark.parametrize("judge", ["perfect", "errs 10%", "lenient"])
def test_the_corrected_interval_holds_when_failures_are_rare(judge):
    assert corrected_grid.coverage("8% score 0", judge, 5, 300)[0] >= corrected_grid.MIN_COVERAGE


@pytest.mark.parametrize("favours", ["one, throughout", "one, on 5% of tasks"])
def test_a_judge_that_favours_a_system_raises_few_false_alarms(favours):
    assert corrected_grid.false_alarms("weak", favours, 20, 300) <= corrected_grid.MAX_FALSE_ALARMS
