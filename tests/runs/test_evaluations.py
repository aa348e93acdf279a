"""What `judge` records, and the gates that rest on it."""

import shutil
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from ruverbench_cli import api
from tests.support.files import read_jsonl, write, write_jsonl
from tests.support.server import closed_port_url
from tests.support.team import has_word, write_responses, write_tasks

GOOD, HALF, BAD = "alpha beta", "alpha", "nothing"
RECORD = Path("predictions.jsonl.evaluations")


@pytest.fixture
def judge(cli, server):
    """Judges systems, each given as a file and the one text that it answers with."""

    def run(systems, *flags, tasks="tasks.jsonl", code=0):
        paths = [write_responses(path, [text] * 8) for path, text in systems.items()]
        named = [part for path in paths for part in ("--responses", path)]
        flags = [*server.flags, "--batch-size", 2, *flags]
        return cli("judge", "--tasks", tasks, *named, *flags, code=code)

    server.respond = has_word
    write_tasks()
    return run


def gate(cli, *flags, code):
    return cli("compare", "--fail-on-regression", *flags, code=code).out


def test_every_line_of_the_log_is_a_verdict_and_a_cached_run_adds_none(judge):
    judge({"a.jsonl": GOOD})
    before = read_jsonl()
    judge({"a.jsonl": GOOD})
    assert read_jsonl() == before
    assert len(read_jsonl(RECORD)) == 2
    assert read_jsonl(RECORD)[1]["parts"] == {}


@pytest.mark.parametrize("flags", [[], ["--run", "v2", "--run", "v1"]])
def test_a_retry_or_the_order_of_options_cannot_swap_the_baseline(cli, judge, server, flags):
    judge({"v1.jsonl": GOOD})
    judge({"v2.jsonl": BAD})
    write_responses("v1.jsonl", [GOOD + "!"] + [GOOD] * 7)
    cli(
        "judge",
        "--tasks",
        "tasks.jsonl",
        "--responses",
        "v1.jsonl",
        *server.flags,
        "--batch-size",
        2,
    )
    assert "FAIL regression, v2 against v1" in gate(cli, *flags, code=1)
    write_jsonl("predictions.jsonl", read_jsonl()[::-1])
    RECORD.unlink()
    assert "FAIL regression, v2 against v1" in gate(cli, *flags, code=1)


def test_judging_both_again_in_another_order_keeps_the_baseline(cli, judge):
    for system, text in (("v1", BAD), ("v2", GOOD)):
        judge({f"{system}.jsonl": text})
    for system, text in (("v2", GOOD), ("v1", BAD)):
        judge({f"{system}.jsonl": text}, "--max-tokens", 99)
    assert "PASS regression, v2 against v1" in gate(cli, code=0)


@pytest.mark.parametrize("order", [1, -1])
def test_systems_judged_together_need_their_baseline_named(cli, judge, order):
    judge(dict([("a.jsonl", GOOD), ("b.jsonl", BAD)][::order]))
    gate(cli, code=1)
    cli("compare", "--max-drop", "5%", code=1)
    gate(cli, "--baseline", "a", code=1)
    gate(cli, "--baseline", "b", code=0)


@pytest.mark.parametrize(("text", "code"), [(BAD, 1), (GOOD, 0)])
def test_a_system_called_baseline_is_the_baseline(cli, judge, text, code):
    judge({"candidate.jsonl": text})
    judge({"baseline.jsonl": HALF})
    assert "candidate against baseline" in gate(cli, code=code)


@pytest.mark.parametrize(("texts", "code"), [([BAD, GOOD, BAD], 1), ([GOOD, BAD, GOOD], 0)])
def test_with_the_responses_gone_the_gate_means_the_last_evaluation(cli, judge, texts, code):
    for text in texts:
        judge({"a.jsonl": text})
    Path("a.jsonl").unlink()
    assert "The latest evaluation: 20" in cli("score", "--min-score", "90%", code=code).err
    RECORD.unlink()
    assert "several versions" in cli("score", "--min-score", "90%", code=1).out


def test_outputs_put_back_after_the_evaluation_do_not_pass_for_it(cli, judge):
    judge({"a.jsonl": GOOD})
    judge({"a.jsonl": BAD})
    write_responses("a.jsonl", [GOOD] * 8)
    assert "since the last `judge`" in cli("score", "--min-score", "90%", code=1).out
    cli("score", "--min-score", "90%", "--responses", "a.jsonl")


@pytest.mark.parametrize("flags", [["--fail-on-regression"], ["--max-drop", "5%"]])
@pytest.mark.parametrize(("system", "other_text"), [("candidate", BAD), ("baseline", GOOD)])
def test_nor_do_they_hide_a_regression(cli, judge, flags, system, other_text):
    """Each text has all its verdicts in the log, so the run is complete either way."""
    level = {"baseline.jsonl": HALF, "candidate.jsonl": HALF}
    judge(level)
    judge(level | {f"{system}.jsonl": other_text})
    write_responses(f"{system}.jsonl", [HALF] * 8)
    (failed,) = cli("compare", *flags, code=1).out.split("FAIL ")[1:]
    assert f": {system}: " in failed and "since the last `judge`" in " ".join(failed.split())
    judge(level)
    cli("compare", *flags)


@pytest.mark.parametrize(("points", "score"), [((1, 9), 0.1), ((19, 1), 0.95)])
def test_a_copy_of_the_tasks_with_other_points_is_the_latest(cli, judge, server, points, score):
    judge({"a.jsonl": HALF}, tasks=write_tasks("v1/tasks.jsonl", points=points[::-1]))
    sent = len(server.requests)
    judge({"a.jsonl": HALF}, tasks=write_tasks("v2/tasks.jsonl", points=points))
    assert len(server.requests) == sent
    assert cli("score", "--json").run["rubric"]["score"] == approx(score)
    cli("score", "--min-score", "80%", code=int(score < 0.8))
    shutil.rmtree("v2")
    assert "give --tasks" in cli("score", "--min-score", "80%", code=2).err


@pytest.mark.parametrize("names", [("a.jsonl", "b.jsonl"), ("a/t.jsonl", "b/t.jsonl")])
def test_suites_that_share_their_ids_are_compared_apart(cli, judge, names):
    for name, folder, text in zip(names, "ab", (GOOD, HALF), strict=True):
        systems = {f"{folder}/baseline.jsonl": text, f"{folder}/candidate.jsonl": text}
        judge(systems, tasks=write_tasks(name, question=folder))
    for flags in ([], ["--baseline", "baseline"]):
        pairs = cli("compare", "--fail-on-regression", "--json", *flags).json["comparisons"]
        assert [(p["baseline_score"], p["candidate_score"]) for p in pairs] == [(1, 1), (0.5, 0.5)]


@pytest.mark.parametrize("change", [["--max-tokens", 99], ["--prompt-style", "strict"]])
def test_a_change_of_settings_or_points_does_not_fail_for_ever(cli, judge, change):
    judge({"baseline.jsonl": HALF, "candidate.jsonl": BAD})
    write_tasks(points=(2, 1))
    judge({"baseline.jsonl": HALF, "candidate.jsonl": GOOD}, *change)
    assert "different" not in gate(cli, "--run", "scripted", "--baseline", "baseline", code=0)
    assert all(run["complete"] for run in cli("score", "--json").json["runs"])
    judge({"candidate.jsonl": GOOD}, "--seed", 1)
    assert "no other system was graded by its judge" in gate(cli, code=1)


def test_a_second_checklist_does_not_replace_the_first(cli, judge):
    judge({"a.jsonl": GOOD}, "--checklist", write("safety.txt", "Has gamma"))
    judge({"a.jsonl": GOOD}, "--checklist", write("style.txt", "Says alpha"))
    said = cli("score", "--min-score", "90%", code=1).out
    assert "FAIL min-score, a [safety.txt]" in said
    assert "PASS min-score, a [style.txt]" in said


def test_an_evaluation_that_got_no_verdict_is_still_the_latest(cli, judge):
    judge({"a.jsonl": GOOD})
    dead = ["--model", "other", "--base-url", closed_port_url(), "--retries", 0]
    cli("judge", "--tasks", "tasks.jsonl", "--responses", "a.jsonl", *dead, code=3)
    assert "incomplete" in cli("score", "--min-score", "90%", code=1).out
    judge({"a.jsonl": GOOD})
    cli("score", "--min-score", "90%")


def test_a_new_log_of_the_same_name_starts_afresh(cli, judge):
    judge({"a.jsonl": BAD})
    Path("predictions.jsonl").unlink()
    judge({"b.jsonl": GOOD})
    assert cli("score", "--min-score", "90%", "--json").run["system"] == "b"
    assert len(cli("history", "--json").json["evaluations"]) == 1


def test_a_candidate_that_lacks_some_logs_does_not_pass(cli, server):
    server.respond = has_word
    for system, count in (("baseline", 8), ("candidate", 7)):
        for n in range(count):
            write(f"{system}/t{n}.txt", HALF)
        flags = ["--checklist", write("rules.txt", "Has alpha"), "--responses", system]
        cli("judge", *flags, *server.flags)
    assert "only one of the two has the task 't7'" in gate(cli, code=1)
    Path("candidate/t6.txt").unlink()
    assert "changed or gone" in cli("score", "--min-score", "90%", code=1).out


def test_shards_concatenated_a_level_up_find_their_files(cli, judge):
    tasks = write_tasks("data/tasks.jsonl")
    for part in "12":
        flags = ["--shard", f"{part}/2", "--out", f"shards/{part}.jsonl"]
        judge({"data/a.jsonl": HALF}, *flags, tasks=tasks)
    write_jsonl("predictions.jsonl", read_jsonl("shards/2.jsonl") + read_jsonl("shards/1.jsonl"))
    assert cli("score", "--min-score", "50%", "--json").run["rubric"]["tasks"] == 8
    assert "8 tasks" in cli("review").out
    write_tasks(tasks, points=(9, 1))
    assert "give --tasks" in cli("score", code=2).err
    cli("score", "--tasks", tasks, "--min-score", "90%")


def test_two_systems_of_one_name_are_both_scored_and_review_says_how_to_choose(cli, judge):
    judge({"v1/out.jsonl": GOOD})
    judge({"v2/out.jsonl": BAD})
    assert "[v2/out.jsonl] against out [v1/out.jsonl]" in gate(cli, code=1)
    assert "choose one of v1/out.jsonl, v2/out.jsonl with --responses" in cli("review", code=2).err
    cli("review", "--responses", "v2/out.jsonl")


def test_history_scores_what_each_evaluation_saw(cli, judge):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    judge({"a.jsonl": BAD}, "--name", "[red]first")
    judge({"a.jsonl": HALF})
    write_tasks(points=(3, 1))
    judge({"a.jsonl": HALF}, "--name", "third")
    assert "trend.svg" in cli("plot", "predictions.jsonl", "--format", "svg").out
    assert "third" in Path("figures/trend.svg").read_text()
    for name in ("a.jsonl", "tasks.jsonl"):
        Path(name).unlink()
    found = cli("history", "--json").json["evaluations"]
    assert [(e["name"], e["score"]) for e in found] == [
        ("[red]first", 0),
        ("", 0.5),
        ("third", 0.75),
    ]
    assert {e["commit"] for e in found} == {commit}
    assert all(e["interval"][0] <= e["score"] < e["interval"][1] for e in found)
    assert all(text in cli("history").out for text in ("[red]first", "The rubric changed"))


def test_a_log_without_a_record_has_a_history_of_its_runs(cli, judge):
    judge({"a.jsonl": HALF})
    RECORD.unlink()
    assert [e["score"] for e in cli("history", "--json").json["evaluations"]] == [0.5]


def test_a_torn_record_is_mended_and_a_damaged_one_is_named(cli, judge):
    judge({"a.jsonl": GOOD})
    whole = RECORD.read_bytes()
    RECORD.write_bytes(whole + whole[:60])
    cli("score")
    judge({"a.jsonl": GOOD})
    assert len(read_jsonl(RECORD)) == 2
    RECORD.write_bytes(b"{oops\n" + whole)
    assert str(RECORD) in cli("score", code=2).err


def test_many_systems_are_compared_with_one_baseline(cli, judge):
    judge({f"{name}.jsonl": HALF for name in "abcde"})
    pairs = cli("compare", "--json").json["comparisons"]
    assert [(pair["baseline"], pair["candidate"]) for pair in pairs] == [("a", x) for x in "bcde"]


@pytest.mark.parametrize(
    ("command", "passing", "failing"),
    [
        (["score", "--min-score"], "33%", "34%"),
        (["score", "--max-violations"], "100%", "99%"),
        (["compare", "--max-drop"], "34%", "33%"),
    ],
)
def test_a_gate_passes_up_to_its_limit(cli, judge, command, passing, failing):
    write_tasks(points=(3, -2))
    judge({"baseline.jsonl": GOOD})
    if command[0] == "compare":
        judge({"candidate.jsonl": "beta"})
    cli(*command, passing, "--junit", "gates.xml")
    assert ' time="' in Path("gates.xml").read_text()
    cli(*command, failing, code=1)


def judge_and_lose_responses(cli, rules, *flags):
    records = [{"id": f"t{n}", "input": "q", "response": HALF} for n in range(8)]
    files = [
        "--checklist",
        write("rules.md", rules),
        "--responses",
        write_jsonl("a.jsonl", records),
    ]
    cli("judge", *files, *flags)
    Path("a.jsonl").unlink()


def test_the_checklist_counts_as_it_stands_though_the_responses_are_gone(cli, server):
    server.respond = has_word
    judge_and_lose_responses(cli, "- Has alpha\n  - points: 9\n- Has beta\n", *server.flags)
    assert "90.00%" in cli("score", "--min-score", "80%").out
    write("rules.md", "- Has alpha\n- Has beta\n  - points: 9\n")
    assert "10.00%" in cli("score", "--min-score", "80%", code=1).out
    other = write("other.md", "- Has gamma\n")
    assert "incomplete" in cli("score", "--checklist", other, "--min-score", "80%", code=1).out


def test_a_limit_does_not_excuse_tasks_that_were_never_judged(cli, server):
    judge_and_lose_responses(cli, "- Has alpha\n", *server.flags, "--limit", 2)
    cli("score", "--min-score", "80%", "--limit", 2)
    cli("score", "--min-score", "80%", "--limit", 5, code=1)


def test_a_prohibition_whose_situation_never_arose_is_not_violated(cli):
    rules = "- Has alpha\n- Does not force a push\n  - when: zebras graze\n"
    judge_and_lose_responses(cli, rules, "--model", "lexical")
    assert cli("score", "--json").run["rubric"]["not_applicable"] == 8
    cli("score", "--max-violations", "0%")


def test_a_pattern_may_name_the_record_beside_its_log(cli, judge):
    judge({"a.jsonl": GOOD})
    cli("score", "predictions.jsonl", RECORD, "--min-score", "80%")


def test_the_api_knows_a_baseline_by_its_name(judge):
    judge({"new.jsonl": BAD})
    judge({"baseline.jsonl": GOOD})
    (pair,) = api.compare(api.score()).pairs
    assert pair.overall.estimate == -1
