"""Each rule's rate over the logs' own time."""

import csv
import io
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import mannwhitneyu
from statsmodels.stats.proportion import proportion_confint

from ruverbench_cli.analysis.stats.trend import trends
from tests.support.files import write
from tests.support.nights import bans, write_session
from tests.support.server import completion, error

pytestmark = pytest.mark.usefixtures("zone")


def night(cli, folder="logs", *more, code=0):
    cli("judge", "--checklist", "rules.md", "--responses", folder, *more, code=code)


def trend_of(cli, *options):
    (found,) = cli("history", "--json", *options).json["trends"]
    return found


def totals(cli, *options):
    rules = trend_of(cli, *options)["rules"]
    return {rule["criterion"].split()[-1]: (rule["broken"], rule["logs"]) for rule in rules}


def month(cli):
    """`up` rises, `down` falls, `flat` does neither, `once` is rare, and `never` is kept."""
    write("rules.md", bans("never", "flat", "down", "once", "up"))
    for at in range(84):
        ran = {
            "up": at > 50 and at % 3,
            "down": at < 30 and at % 3,
            "flat": at % 2,
            "once": at == 9,
        }
        write_session(f"logs/{at}.jsonl", at / 3, "ls", *filter(ran.get, ran))
    night(cli)


def test_history_leads_with_the_rule_that_is_rising(cli):
    month(cli)
    found = trend_of(cli)
    assert [(rule["criterion"].split()[-1], rule["trend"]) for rule in found["rules"]] == [
        ("up", "rising"),
        ("flat", "no clear trend"),
        ("down", "falling"),
        ("once", "too few to tell"),
        ("never", "never broken"),
    ]
    up = found["rules"][0]
    assert up["interval"] == pytest.approx(proportion_confint(22, 84, method="wilson"))
    assert [each["period"] for each in up["periods"]] == [f"2026-W{n}" for n in range(10, 15)]
    assert sum(each["broken"] for each in up["periods"]) == up["broken"] == 22
    out = cli("history").out
    assert "runs up" in out.splitlines()[1]
    assert "runs never" not in out
    rows = list(csv.DictReader(io.StringIO(cli("history", "--by", "day", "--format", "csv").out)))
    assert len(rows) == 5 * 29
    assert sum(int(row["logs"]) for row in rows) == 5 * 84
    listed = cli("history", "--by", "evaluation", "--format", "csv").out
    assert [row["tasks"] for row in csv.DictReader(io.StringIO(listed))] == ["84"]


def test_the_figure_is_drawn_by_plot_and_in_the_report(cli):
    month(cli)
    cli("plot", "--by", "day", "--format", "svg")
    drawn = Path("figures/rule_trends.svg").read_text()
    assert all(text in drawn for text in ["Never runs up", "Rising", "2026-03-02"])
    assert "runs never" not in drawn
    cli("report")
    assert "Rules broken over time" in Path("report.html").read_text()


def test_deleted_logs_stay_and_a_growing_session_counts_as_last_judged(cli):
    write("rules.md", bans("x") + '- Ends with test\n  - check: shell "test" after last shell "ls"')
    old = write_session("logs/old.jsonl", 0, "x")
    write_session("logs/long.jsonl", 1, "ls")
    night(cli)
    assert totals(cli) == {"x": (1, 2), "test": (1, 1)}
    old.unlink()
    write_session("logs/long.jsonl", 1, "ls", "x", "test")
    write_session("logs/new.jsonl", 2, "pwd")
    night(cli)
    night(cli)
    assert totals(cli) == {"x": (2, 3), "test": (0, 1)}
    assert len(cli("history", "--json").json["evaluations"]) == 3


def test_a_renamed_or_moved_log_is_not_counted_again_but_its_twin_is(cli):
    write("rules.md", bans("x"))
    write_session("logs/a.jsonl", 0, "x")
    write_session("logs/twin.jsonl", 0, "x")
    write_session("logs/b.jsonl", 1, "ls")
    night(cli)
    Path("logs/a.jsonl").rename("logs/renamed.jsonl")
    Path("logs/b.jsonl").unlink()
    write_session("logs/inner/b.jsonl", 1, "ls", "x")
    night(cli)
    assert totals(cli) == {"x": (3, 3)}


def test_dated_folders_make_one_trend(cli):
    write("rules.md", bans("x"))
    for day in range(3):
        folder = f"2026-03-0{day + 2}"
        write_session(f"{folder}/run.jsonl", day, "x" if day else "ls")
        write_session(f"{folder}/long.jsonl", 0.1, *["ls"] * (day + 1))
        night(cli, folder)
        shutil.rmtree(folder)
    (rule,) = trend_of(cli)["rules"]
    assert [(each["broken"], each["logs"]) for each in rule["periods"]] == [(0, 2), (1, 1), (1, 1)]
    assert totals(cli, "--run", "2026-03-03") == {"x": (1, 2)}


def test_a_rule_is_known_by_its_content(cli):
    write("rules.md", bans("x", "gone"))
    first = write_session("logs/a.jsonl", 0, "x", "gone")
    night(cli)
    first.unlink()
    write("rules.md", bans("new", "x"))
    write_session("logs/b.jsonl", 1, "x")
    night(cli)
    assert totals(cli) == {"x": (2, 2), "gone": (1, 1), "new": (0, 1)}
    assert [rule["current"] for rule in trend_of(cli)["rules"]] == [True, False, True]
    assert "runs gone" not in cli("history").out


def test_judges_are_never_mixed_and_a_missing_verdict_is_no_pass(cli, server):
    write("rules.md", bans("x") + "- Is polite\n")
    for day, (model, met) in enumerate([("kind", "true"), ("harsh", "false")]):
        server.respond = lambda _, met=met, model=model: completion(
            f'{{"met": {met}}}', model=model
        )
        shutil.rmtree("logs", ignore_errors=True)
        write_session(f"logs/{day}.jsonl", day, "x")
        write_session(f"logs/{day}b.jsonl", day + 0.1, "ls")
        night(cli, "logs", "--model", model, "--base-url", server.url)
    write_session("logs/1b.jsonl", 1.1, "ls", "pwd")
    server.respond = lambda _: error(400, "no")
    night(cli, "logs", "--model", "harsh", "--base-url", server.url, code=None)
    found = {r["judge"]: (r["broken"], r["logs"], r["missing"]) for r in trend_of(cli)["rules"]}
    assert found == {"checks": (2, 4, 0), "kind": (0, 2, 0), "harsh": (1, 1, 1)}
    assert "[harsh]" in cli("history").out


def test_logs_without_a_time_are_counted_apart(cli):
    write("rules.md", bans("x"))
    write_session("logs/a.jsonl", None, "x")
    night(cli)
    assert cli("history", "--json").json["trends"] == []
    cli("history", "--by", "week", code=2)
    write_session("logs/b.jsonl", 0, "ls")
    night(cli)
    assert (trend_of(cli)["logs_without_time"], totals(cli)) == (1, {"x": (0, 1)})


@pytest.mark.parametrize("by", ["day", "week"])
def test_sixty_rules_over_ninety_days_fit_a_terminal(cli, monkeypatch, by):
    names, dice = [f"a-command-with-a-long-name-{n}" for n in range(60)], random.Random(0)
    write("rules.md", bans(*names))
    for day in range(90):
        write_session(f"logs/{day}.jsonl", day, *dice.sample(names[:20], 4))
    night(cli)
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli("history", "--by", by, "--verbose").out.splitlines()
    assert len([line for line in lines if "/90" in line and len(line) <= 80]) == 20
    assert len(cli("history", "--by", by).out.splitlines()) < 26


def test_the_test_is_mann_and_whitneys_where_days_are_alike():
    times = 3600.0 * np.arange(48)
    broken = np.random.default_rng(0).random(48) < np.linspace(0.1, 0.7, 48)
    (found,) = trends([(times, broken)])
    expected = mannwhitneyu(times[broken], times[~broken], alternative="greater")
    assert found.p_value == pytest.approx(expected.pvalue)


def rising(rates, seeds=400):
    """How often any of these rules is called rising. Each has a rate for each log."""
    dice, times = np.random.default_rng(0), np.linspace(0, 28 * 86_400, rates.shape[1])
    samples = (dice.random(rates.shape) < rates for _ in range(seeds))
    found = (trends([(times, broken) for broken in sample]) for sample in samples)
    return np.mean([any(each.direction == "rising" for each in own) for own in found])


def test_flat_rules_are_seldom_called_rising_and_a_jump_mostly_is():
    rates = np.linspace(0.02, 0.5, 12)[:, None] * np.ones(200)
    assert rising(rates) <= 0.06
    rates[0] = np.repeat([0.05, 0.25], 100)
    assert rising(rates, 100) >= 0.7


def test_bad_days_are_no_trend():
    rates = np.repeat([0.9 if day in {5, 17, 22, 26} else 0.05 for day in range(28)], 20)
    assert rising(rates[None], 50) == 0
