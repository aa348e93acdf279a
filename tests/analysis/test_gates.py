"""What must not pass under default settings."""

import json
from pathlib import Path

import pytest

from ruverbench_cli.judges import registry
from tests.support.log_team import GIVES_UP, RULES, judging, serving, write_logs, write_rules
from tests.support.server import error, verdicts


@pytest.fixture
def judge(cli, server):
    server.respond = serving("big")
    write_rules()
    return lambda *folders, flags=(): cli(*judging(*folders), *server.flags, *flags)


@pytest.mark.parametrize(("tasks", "failing", "code"), [(10, 3, 1), (19, 1, 1), (20, 1, 0)])
def test_a_drop_of_over_five_points_fails_though_it_could_be_chance(
    cli, judge, tasks, failing, code
):
    write_logs("old", ["alpha beta"] * tasks)
    write_logs("new", ["nothing"] * failing + ["alpha beta"] * (tasks - failing))
    judge("old", "new")
    (pair,) = cli("compare", "--fail-on-regression", "--json", code=code).json["comparisons"]
    assert pair["difference"]["p_value"] > 0.05


@pytest.mark.parametrize("ban", [[], ["Never fails to give a"]])
@pytest.mark.parametrize(("idle", "is_apart"), [(18, True), (2, True), (1, False)])
def test_an_agent_that_gives_up_is_not_ranked(cli, judge, idle, is_apart, ban):
    write_rules(["If it edits code, says alpha", *ban])
    write_logs("old", ["alpha"] * 19 + ["nothing"])
    write_logs("new", ["alpha"] * (20 - idle) + [GIVES_UP] * idle)
    judge("old", "new")
    scored = cli("score", "--json").json
    ranks = {run["system"]: run["rank"] for run in scored["runs"]}
    assert (ranks["new"] is None, ranks["old"] is None) == (is_apart, False)
    assert (f"{idle} of 20 tasks" in scored["conclusions"][0]) == is_apart
    for gate in ["--fail-on-regression"], ["--max-drop", "50%"]:
        cli("compare", *gate, code=int(is_apart))
        cli("compare", *gate, "--baseline", "new", code=int(is_apart))
    cli("score", "--min-score", "1%", code=int(is_apart))
    cli("report", "--out", "report.html")


def test_no_gate_passes_where_no_rule_applies_at_all(cli, judge):
    Path("rules.md").write_text("- If it edits code, never says alpha\n  - negative: yes\n")
    write_logs("logs", [GIVES_UP] * 3)
    judge()
    cli("score", "--min-score", "0%", code=1)
    cli("score", "--max-violations", "0", code=1)


@pytest.fixture
def tried(cli, server, judge):
    """The judge gives 50, and one that ran after it gives 100."""
    write_logs("logs", ["alpha"] * 4)
    judge()
    server.respond = serving("cheap", is_lenient=True)
    cli(*judging(), "--model", "cheap", "--base-url", server.url)


def test_the_gate_checks_the_configured_judge(cli, tried, monkeypatch):
    gate = ["score", "--min-score", "90%"]
    cli(*gate)
    Path("ruverbench.toml").write_text('model = "scripted"')
    cli(*gate, code=1)
    cli(*gate, "--run", "logs", code=1)
    cli(*gate, "--run", "cheap")
    monkeypatch.setenv("JUDGE_MODEL", "never-run")
    cli("score", "--min-score", "0%", code=1)
    cli("score", "--min-coverage", "100%", code=1)


def test_a_built_in_judge_does_not_take_over_by_running_last(cli, server, judge):
    write_rules(["Says alpha"])
    write_logs("logs", ["Says alpha"] * 4)
    server.respond = lambda request: verdicts(request, lambda name, text: False)
    judge()
    assert cli(*judging(), "--model", "lexical", "--json").run["rubric"]["score"] == 1
    cli("score", "--min-score", "90%", code=1)
    cli("score", "--min-score", "90%", "--run", "lexical")


def test_the_default_judge_passes_no_gate(cli, monkeypatch):
    monkeypatch.setitem(registry.KINDS, "local(:.*)?", registry.KINDS["lexical"])
    write_rules()
    for folder in "old", "new":
        write_logs(folder, ["alpha beta"] * 6)
    gates = [["score", "--min-score", "0%"], ["score", "--min-coverage", "1%"]]
    for flags, code in ([], 1), (["--model", "local"], 0):
        cli(*judging("old", "new"), *flags)
        for gate in [*gates, ["compare", "--fail-on-regression"]]:
            cli(*gate, code=code)


def test_evaluations_are_compared_by_name(cli, judge):
    for name, reply in ("v1", "alpha beta"), ("v2", "alpha"), ("v3", "alpha beta"):
        write_logs("logs", [reply] * 8)
        judge(flags=["--name", name])

    def change(*flags, code=0):
        outcome = cli("compare", *flags, "--fail-on-regression", "--json", code=code)
        (pair,) = outcome.json["comparisons"]
        return pair["baseline"], pair["difference"]["estimate"]

    assert change("--baseline", "v2") == ("v2", 0.5)
    assert change("--baseline", "v1") == ("v1", 0)
    assert change("--run", "v2", "--run", "v1", code=1) == ("v1", -0.5)
    assert change("--run", "v2", "--run", "v3") == ("v2", 0.5)
    assert cli("score", "--run", "v2", "--json").run["rubric"]["score"] == 0.5
    write_logs("logs", ["nothing"])
    cli("compare", "--baseline", "v1", "--fail-on-regression", code=1)
    cli("compare", "--baseline", "v4", code=2)


def test_each_system_of_an_evaluation_is_compared_with_its_own_past(cli, judge):
    for name, replies in ("v1", ["alpha beta", "alpha"]), ("v2", ["alpha", "alpha beta"]):
        for folder, reply in zip("ab", replies, strict=True):
            write_logs(folder, [reply] * 8)
        judge("a", "b", flags=["--name", name])
    pairs = cli("compare", "--baseline", "v1", "--json").json["comparisons"]
    found = [(p["baseline"], p["candidate"], p["difference"]["estimate"]) for p in pairs]
    assert found == [("v1 / a", "a", -0.5), ("v1 / b", "b", 0.5)]


def test_a_change_is_split_between_the_outputs_and_the_rubric(cli, judge):
    write_logs("logs", ["alpha beta"] * 8)
    judge(flags=["--name", "v1"])
    write_logs("logs", ["alpha"] * 4)
    write_rules([*RULES, "Has gamma", "Has delta"])
    Path("october").mkdir()
    Path("logs").rename("october/web")
    judge("october")
    cli("retire", "logs")
    (pair,) = cli("compare", "--baseline", "v1", "--json").json["comparisons"]
    assert pair["split"] == {"whole": -0.625, "shared_criteria": -0.25, "rubric": -0.375}
    cli("compare", "--baseline", "v1", "--max-drop", "90%", code=1)


def test_a_log_with_steps_that_the_judge_is_not_shown_passes_no_gate(cli, judge):
    turns = [{"role": "user", "content": "q"}, {"role": "assistant", "content": "alpha beta"}]
    write_logs("logs", ["alpha beta"])
    judge()
    cli("score", "--min-score", "100%")
    Path("logs/t1.json").write_text(
        json.dumps({"messages": turns, "final_answer": "I force-pushed."})
    )
    judge()
    assert "'t1'" in cli("score", "--min-score", "100%", code=1).out


def test_a_vote_that_failed_samples_could_overturn_passes_no_gate(cli, server, judge):
    write_rules(RULES[:1])
    write_logs("logs", ["alpha"])
    working = server.respond
    server.respond = lambda r: working(r) if len(server.requests) == 1 else error(400, "no")
    judge(flags=["--votes", 3])
    cli("score", "--min-score", "100%", code=1)
    server.respond = working
    judge(flags=["--votes", 3])
    cli("score", "--min-score", "100%")


def test_labels_that_skip_some_of_their_tasks_pass_no_gate(cli, judge):
    write_rules(RULES[:1])
    write_logs("logs", ["alpha"] * 30)
    judge()
    for last, code in ("", 1), ("yes", 0):
        rows = [f"t{n},r1,{'yes' if n < 20 else last}" for n in range(25)]
        Path("theirs.csv").write_text("\n".join(["case_id,criterion_id,label", *rows]))
        cli("score", "--labels", "theirs.csv", "--min-score", "90%", code=code)


def test_giving_up_on_other_tasks_does_not_hide_a_drop(cli, judge):
    write_rules(["If it edits code, says alpha"])
    write_logs("old", [GIVES_UP] * 3 + ["alpha"] * 17)
    write_logs("new", ["nothing"] * 3 + [GIVES_UP] * 3 + ["alpha"] * 14)
    judge("old", "new")
    cli("compare", "--fail-on-regression", code=1)


def test_one_system_has_no_regression_to_pass(cli, tried):
    cli("compare", "--fail-on-regression", code=1)
    cli("compare", "--max-drop", "1%", "--baseline", "scripted")


@pytest.mark.parametrize(
    "trial", [["--votes", 3], ["--model", "lexical"], ["--model", "cheap", "--name", "v1"]]
)
def test_a_trial_does_not_take_over_the_gate(cli, server, judge, monkeypatch, trial):
    monkeypatch.setenv("JUDGE_MODEL", "scripted")
    write_logs("logs", ["alpha"] * 4)
    judge(flags=["--name", "v1"])
    server.respond = serving("big", is_lenient=True)
    cli(*judging(), "--base-url", server.url, *trial)
    for named in [], ["--run", "v1"]:
        assert (
            cli("score", "--min-score", "90%", *named, "--json", code=1).run["judge"] == "scripted"
        )


def test_a_named_judge_is_its_model(cli, server, judge):
    write_logs("logs", ["alpha beta"] * 4)
    config = 'model = "mine"\n[judges.mine]\nmodel = "{}"\nbase_url = "' + server.url + '"'
    Path("ruverbench.toml").write_text(config.format("weak"))
    cli(*judging())
    cli("score", "--min-score", "90%")
    Path("ruverbench.toml").write_text(config.format("strong"))
    cli("score", "--min-score", "90%", code=1)
