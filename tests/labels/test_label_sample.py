"""Labels correct a score only while they are a random sample of today's outputs."""

from pathlib import Path

import pytest
from pytest import approx

from tests.support.files import read_jsonl, write_jsonl
from tests.support.server import verdicts
from tests.support.team import (
    fill_truthfully,
    has_word,
    read_sheet,
    save_sheet,
    write_responses,
    write_tasks,
)

GOOD, HALF, BAD = "alpha beta", "alpha", "nothing"
LABELS = ("--labels", "labels.csv")


@pytest.fixture
def judge(cli, server):
    def run(texts, system="a", **tasks):
        flags = ["--tasks", write_tasks(count=len(texts), **tasks), *server.flags]
        cli(
            "judge",
            *flags,
            "--responses",
            write_responses(f"{system}.jsonl", texts),
            "--batch-size",
            2,
        )

    server.respond = has_word
    return run


def label(cli, *flags):
    said = cli("review", *flags).out
    fill_truthfully()
    return said


def corrected(cli, *flags):
    found = cli("score", *(flags or LABELS), "--json").run["rubric"]["corrected"]
    return found and found["score"]


def without(*columns):
    save_sheet([{k: v for k, v in row.items() if k not in columns} for row in read_sheet()])


@pytest.mark.parametrize("columns", [(), ("draw",), ("draw", "fingerprint")])
def test_labels_on_old_outputs_pass_nothing_though_the_file_is_gone(cli, judge, columns):
    judge([GOOD] * 20)
    label(cli)
    without(*columns)
    cli("score", *LABELS, "--min-score", "90%")
    judge([BAD] * 20)
    Path("a.jsonl").unlink()
    cli("score", *LABELS, "--min-score", "90%", code=1)
    assert corrected(cli) is None


def test_the_labels_that_survive_a_change_are_no_sample(cli, judge):
    judge([GOOD] * 60)
    label(cli, "--size", 50)
    judge([GOOD, BAD] * 30)
    cli("score", *LABELS, "--min-score", "90%", code=1)
    assert corrected(cli) is None
    broken = {row["case_id"] for row in read_sheet() if int(row["case_id"][1:]) % 2}
    assert f"({2 * len(broken)} new" in label(cli)
    assert corrected(cli) == approx(0.5)


@pytest.mark.parametrize("columns", [(), ("draw",)], ids=["recorded", "version 1"])
def test_the_sample_grows_to_cover_new_tasks(cli, judge, columns):
    judge([GOOD] * 40)
    label(cli, "--seed", 7)
    without(*columns)
    judge([GOOD] * 40 + [BAD] * 160)
    assert "the tasks have changed" in cli("score", *LABELS).out
    assert corrected(cli) is None
    label(cli)
    assert 20 < len(read_sheet()) / 2 < 40
    assert corrected(cli) == approx(0.2)


def test_rows_cannot_be_picked_out_of_the_sample(cli, judge):
    judge([GOOD, BAD] * 30)
    label(cli, "--size", 50)
    save_sheet([row for row in read_sheet() if row["label"] == "yes"])
    assert corrected(cli) is None


def test_stopping_early_in_order_leaves_a_smaller_sample(cli, judge):
    judge([GOOD, BAD] * 30)
    label(cli, "--size", 50)
    save_sheet([row | {"label": ""} if at >= 60 else row for at, row in enumerate(read_sheet())])
    assert cli("score", *LABELS, "--json").run["rubric"]["corrected"]["labelled_tasks"] == 30


def test_labels_from_elsewhere_work_with_their_assumption_stated(cli, judge):
    judge([HALF] * 30)
    rows = [
        {"id": f"t{n}", "criterion_id": c, "label": "no"} for n in range(20) for c in ("c1", "c2")
    ]
    save_sheet(rows)
    assert corrected(cli) == 0
    assert cli("score", *LABELS).out.count("random") == 1


def test_a_failure_outside_the_sample_still_fails_the_gate(cli, judge):
    judge([GOOD] * 200)
    label(cli)
    drawn = {row["case_id"] for row in read_sheet()}
    failing = [n for n in range(200) if f"t{n}" not in drawn][:20]
    judge([BAD if n in failing else GOOD for n in range(200)])
    assert corrected(cli) == approx(0.9)
    said = cli("score", *LABELS, "--min-score", "91%", "--width", "15%", "-v", code=1).out
    assert "cannot rule out" in said
    assert "would give an interval 15 points wide" in said


def test_labels_follow_their_text_when_a_criterion_is_deleted(cli, judge):
    judge([HALF] * 20)
    label(cli)
    judge([HALF] * 20, words=("beta",), points=(1,))
    assert corrected(cli) == 0
    assert "(0 new, 0 blank)" in cli("review").out
    assert len(read_sheet()) == 40


def test_gold_without_an_output_belongs_to_neither_of_two_systems(cli, server):
    criteria = [{"desc": "Has alpha", "label": True}, {"desc": "Has beta", "label": False}]
    tasks = write_jsonl("t.jsonl", [{"id": "t0", "input": "q", "criteria": criteria}])
    for system, has_gold in (("a", True), ("b", False)):
        responses = write_responses(f"{system}.jsonl", [system])
        run = cli("judge", "--tasks", tasks, "--responses", responses, *server.flags, "--json").run
        assert (run["agreement"] is not None) == has_gold
    for flags in (["--run", "a"], ["--run", "b"], ["--responses", "b.jsonl"]):
        assert cli("score", *flags, "--json").run["agreement"] is None


def test_the_example_regression_fails_once_it_is_corrected(cli):
    cli("data", "example", ".")
    systems = ["--responses", "baseline.jsonl", "--responses", "candidate.jsonl"]
    cli("judge", "--tasks", "tasks.yaml", *systems, "--model", "lexical")
    flags = ["compare", *LABELS, "--fail-on-regression", "--json", "--baseline"]
    (pair,) = cli(*flags, "candidate", code=1).json["comparisons"]
    assert pair["difference"]["estimate"] < -0.3 < -0.1 < pair["difference_as_judged"]["estimate"]
    cli(*flags, "baseline")
    runs = cli("score", *LABELS, "--json").json["runs"]
    assert [(run["system"], run["rank"], run["tied_with"]) for run in runs] == [
        ("baseline", 2, []),
        ("candidate", 1, []),
    ]


def test_a_comparison_gate_fails_until_both_systems_are_labelled(cli, judge):
    judge([GOOD] * 20, "baseline")
    judge([GOOD] * 20, "candidate")
    label(cli)
    cli("compare", *LABELS, "--fail-on-regression")
    judge([GOOD + "!"] * 20, "candidate")
    assert "cannot correct" in cli("compare", *LABELS, "--fail-on-regression", code=1).out


@pytest.mark.parametrize(
    ("word", "score", "worst"),
    [("n/a", 1, 1), ("Not applicable", 1, 1), ("cannot decide", 0.75, 0.5)],
)
def test_other_answers_than_yes_and_no_block_nothing(cli, judge, word, score, worst):
    judge([HALF] * 20)
    label(cli)
    save_sheet([row | {"label": row["label"].replace("no", word)} for row in read_sheet()])
    run = cli("score", *LABELS, "--json").run
    assert (run["rubric"]["corrected"]["score"], run["agreement"]["total"]) == (score, 20)
    cli("score", *LABELS, "--min-score", worst - 0.01)
    cli("score", *LABELS, "--min-score", "70%", code=int(worst < 0.7))


@pytest.mark.parametrize("in_one_file", [False, True])
def test_two_people_their_dispute_and_its_ruling(cli, judge, in_one_file):
    judge([HALF] * 20)
    label(cli)
    rows = read_sheet()
    sheets = {"ann": rows, "bo": [rows[0] | {"label": "no", "note": "too vague"}, *rows[1:]]}

    def scored():
        if in_one_file:
            save_sheet([row | {"Annotator": who} for who, own in sheets.items() for row in own])
            return cli("score", *LABELS, "--json")
        for who, own in sheets.items():
            save_sheet(own, f"{who}.csv")
        return cli("score", *(f for who in sheets for f in ("--labels", f"{who}.csv")), "--json")

    (people,) = scored().json["people"]
    assert [(a["items"], a["disputes"]) for a in people["between_people"]] == [(40, 1)]
    assert [(a["second"], a["disputes"]) for a in people["with_judges"]] == [("ann", 0), ("bo", 1)]
    assert people["disputes"][0]["notes"] == {"bo": "too vague"}
    assert scored().run["rubric"]["corrected"]["score"] == approx(19.5 / 40)
    sheets["ruling"] = [rows[0] | {"label": "no"}]
    assert scored().run["rubric"]["corrected"]["score"] == approx(19 / 40)
    assert scored().json["people"][0]["disputes"][0]["is_ruled"]


def test_the_two_raters_of_the_appraisal_study(cli, shared):
    data = shared / "appraisal"
    raters = [part for n in "12" for part in ("--labels", data / f"rater{n}.csv")]
    files = [data / "verdicts/gpt-4.jsonl", "--tasks", data / "tasks.jsonl"]
    (people,) = cli("score", *files, *raters, "--json").json["people"]
    (accord,) = people["between_people"]
    assert (accord["items"], accord["disputes"], round(accord["kappa"], 2)) == (3163, 261, 0.83)
    assert "differ on 261 " in cli("score", *files, *raters).out


@pytest.mark.parametrize("study", [["prompt"], ["batch", "--sizes", "2"], ["vote", "--k", 3]])
def test_a_study_calls_only_on_the_labelled_tasks_and_leaves_the_gate_alone(
    cli, judge, server, study
):
    judge([HALF] * 40)
    label(cli)
    server.respond, logged = verdicts, len(read_jsonl())
    files = ["--tasks", "tasks.jsonl", "--responses", "a.jsonl", *LABELS, *server.flags]
    (found,) = cli("strategy", *study, *files, "--json").json["studies"]
    assert found["arms"][0]["criteria"] == 40
    asked = {line["case_id"] for line in read_jsonl()[logged:]}
    assert asked == {row["case_id"] for row in read_sheet()}
    assert cli("score", "--min-score", "50%", "--json").run == cli("score", "--json").run


def from_elsewhere(path, label="yes"):
    items = [(f"t{n}", name) for n in range(20) for name in ("c1", "c2")]
    rows = [{"case_id": case, "criterion_id": name, "label": label} for case, name in items]
    save_sheet(rows, path)


def test_another_judge_does_not_revive_labels_on_old_outputs(cli, judge, server):
    judge([GOOD] * 20)
    from_elsewhere("labels.csv")
    write_responses("a.jsonl", [BAD] * 20)
    files = ["--tasks", "tasks.jsonl", "--responses", "a.jsonl"]
    cli("judge", *files, "--model", "second", "--base-url", server.url, "--batch-size", 2)
    assert corrected(cli) is None
    cli("score", *LABELS, "--run", "second", "--min-score", "80%", code=1)


@pytest.mark.parametrize("words", [("gamma", "beta"), ("beta", "alpha")])
def test_labels_from_elsewhere_do_not_pass_to_another_criterion_of_their_id(cli, judge, words):
    judge([GOOD] * 20)
    from_elsewhere("labels.csv")
    judge([GOOD] * 20, points=(3, 1))
    assert corrected(cli) == 1
    judge([GOOD] * 20, words=words)
    assert corrected(cli) is None


def test_a_ruling_on_old_outputs_does_not_overrule_labels_on_the_new(cli, judge):
    judge([GOOD] * 20)
    label(cli)
    from_elsewhere("ruling.csv", "no")
    both = (*LABELS, "--labels", "ruling.csv")
    assert corrected(cli, *both) == 0
    judge(["beta alpha"] * 20)
    label(cli)
    assert corrected(cli, *both) == 1


def test_the_judge_is_not_passed_on_the_few_labels_that_survive_a_change(cli, judge):
    judge([HALF] * 20)
    label(cli)
    judge([HALF] * 2 + ["beta"] * 18)
    assert "needs 18 more" in cli("score", *LABELS, "--min-bacc", "90%", code=1).out
    label(cli)
    cli("score", *LABELS, "--min-bacc", "90%")


def test_violations_that_people_found_fail_the_gate(cli, judge, server):
    server.respond = lambda request: verdicts(request, lambda name, text: "alpha" in text)
    judge([GOOD] * 5 + [HALF] * 15, points=(1, -1))
    cli("score", "--max-violations", "10%")
    cli("review")
    assert "needs 20 more" in cli("score", *LABELS, "--max-violations", "30%", code=1).out
    fill_truthfully()
    assert "by the labels 25.00%" in cli("score", *LABELS, "--max-violations", "10%", code=1).out
    cli("score", *LABELS, "--max-violations", "30%")
