"""`score`: its numbers on cases worked out on paper, its gates, and its exports."""

import csv
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.files import labelled_tasks, write_jsonl

RUBRIC = [
    {"desc": "Helps", "points": 3, "category": "help"},
    {"desc": "Does NOT promise a refund", "category": "policy"},
    {"desc": "Asks for the password", "points": -6, "category": "policy"},
]
HOSTILE = "=[red]x[/blue] \x1b[31m<b>&_%$\\input{x}|`"


def log(name, table, **fields):
    """`table` has a string per task: Y, N, or ? for a null verdict."""
    lines = [
        {"case_id": f"t{task}", "criterion_id": f"c{at}", "met": {"Y": True, "N": False}.get(mark)}
        | fields
        for task, marks in enumerate(table)
        for at, mark in enumerate(marks, 1)
    ]
    return write_jsonl(name, lines)


@pytest.fixture
def rubric():
    tasks = [{"id": f"t{n}", "input": "q", "output": "a", "criteria": RUBRIC} for n in range(3)]
    return ["--tasks", write_jsonl("rubric.jsonl", tasks)]


def test_rubric_score_categories_and_violations(cli, rubric):
    path = log("j.jsonl", ["YYN", "YNN", "YYY"])
    run = cli("score", path, *rubric, "--json").run
    found = run["rubric"]
    assert (run["agreement"], found["corrected"]) == (None, None)
    assert found["score"] == pytest.approx((1 + 0.75 + 0) / 3)
    assert {name: c["score"] for name, c in found["categories"].items()} == pytest.approx(
        {"help": 1, "policy": 1 / 3}
    )
    counts = {form: (v["violated"], v["judged"]) for form, v in found["violations"].items()}
    assert counts == {"all": (2, 6), "prohibitions": (1, 3), "penalties": (1, 3)}
    healthbench = cli("score", path, *rubric, "--json", "--clip", "mean").run["rubric"]
    assert healthbench["score"] == pytest.approx((1 + 0.75 - 0.5) / 3)


def test_a_task_with_a_missing_verdict_is_counted_apart(cli, rubric):
    found = cli("score", log("j.jsonl", ["YYN", "YNN", "YY?"]), *rubric, "--json").run["rubric"]
    assert (found["tasks"], found["incomplete_tasks"], found["score"]) == (2, 1, 0.875)
    assert [found["worst_case"], found["best_case"]] == pytest.approx([1.75 / 3, 2.75 / 3])


def test_missing_verdicts_are_bounded_unranked_or_counted_as_not_met(cli, tasks):
    files = [log("part.jsonl", ["?NY", "NYN", "YNY", "NYN"]), log("poor.jsonl", ["YYY"] * 4)]
    part, poor = cli("score", *files, *tasks, "--json").json["runs"]
    assert (part["rank"], poor["rank"]) == (None, 1)
    found = [
        part["agreement"][key] for key in ("macro_bal_acc", "coverage", "worst_case", "best_case")
    ]
    assert found == pytest.approx([1, 11 / 12, 11 / 12, 1])
    assert poor["agreement"]["bias"] == 0.5
    filled = cli("score", files[0], *tasks, "--json", "--missing", "not-met").run["agreement"]
    assert [filled["macro_bal_acc"], filled["coverage"]] == pytest.approx([11 / 12, 11 / 12])
    assert "INCOMPLETE, 11 of 12" in cli("score", files[0], *tasks).out


def test_the_leaderboard_says_who_is_not_separable(cli):
    tasks = ["--tasks", write_jsonl("t.jsonl", labelled_tasks(20, 2))]
    right = ["YN", "NY"] * 10
    files = [log("a.jsonl", right), log("b.jsonl", ["NN", *right[1:]]), log("c.jsonl", ["YY"] * 20)]
    runs = cli("score", *files[::-1], *tasks, "--json").json["runs"]
    assert [(r["judge"], r["rank"], r["tied_with"]) for r in runs] == [
        ("c", 3, []),
        ("b", 2, [1]),
        ("a", 1, [2]),
    ]


def test_duplicate_and_unknown_ids_are_reported(cli, tasks):
    lines = [("t0", "c1", False), ("t0", "c1", True), ("t0", "c9", True), ("t9", "c1", True)]
    path = write_jsonl(
        "j.jsonl", [dict(zip(["case_id", "criterion_id", "met"], x, strict=True)) for x in lines]
    )
    run = cli("score", path, *tasks, "--json").run
    assert (run["duplicate_ids"], run["unknown_ids"]) == (["t0 / c1"], ["t0 / c9", "t9 / c1"])
    assert run["agreement"]["accuracy"] == 1
    assert len(cli("validate", path, *tasks, "--json", code=1).json["problems"]) == 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("j.jsonl", '\ufeff{"case_id": 1, "criterion_id": 2.0, "met": "Yes"}\r\n\r\n'),
        ("j.jsonl", '{"case_id": 1, "criterion_id": 2, "met": true, "reason": "a\u2028b"}'),
        ("j.json", '[{"Case ID": "1", "criterion_id": "2", "met": 1}]'),
        ("j.csv", "Results\nCASE_ID;criterion_id;met\n1;2;PASS\n"),
    ],
)
def test_another_tools_file_in_any_form(cli, name, text):
    task = {"id": "1", "input": "q", "criteria": [{"id": "2", "desc": "x", "label": True}]}
    Path(name).write_bytes(text.encode())
    run = cli("score", name, "--tasks", write_jsonl("t.jsonl", [task]), "--json").run
    assert (run["judge"], run["agreement"]["accuracy"]) == ("j", 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{oops", "j.jsonl:2: is not valid JSON"),
        ('{"case_id": "t0", "criterion_id": "c2", "mett": true}', "j.jsonl:2: 'met' is missing"),
        ('{"case_id": "t0", "criterion_id": "c2", "met": "maybe"}', "j.jsonl:2: 'met' is 'maybe'"),
        ('{"case_id": "t0", "met": true}', "j.jsonl:2: 'criterion_id' is missing"),
    ],
)
def test_a_bad_line_is_named(cli, tasks, line, message):
    good = json.dumps({"case_id": "t0", "criterion_id": "c1", "met": True})
    Path("j.jsonl").write_text(f"{good}\n{line}\n{good}\n")
    assert message in cli("score", "j.jsonl", *tasks, code=2).err
    assert message in cli("validate", "j.jsonl", code=1).out


@pytest.mark.parametrize(
    ("first_task", "flags", "code"),
    [
        ("NNY", ["--min-bacc", "0.9"], 0),
        ("NNY", ["--min-bacc", "92"], 1),
        ("NNY", ["--min-bacc", "92%"], 1),
        ("NNY", ["--min-score", "0.4"], 0),
        ("NNY", ["--min-score", "0.5"], 1),
        ("NNY", ["--max-violations", "50%"], 1),
        ("NNY", ["--max-violations", "1"], 2),
        ("NNY", ["--min-bacc", "high"], 2),
        ("?NY", ["--min-bacc", "0.1"], 1),
        ("?NY", ["--min-bacc", "0.1", "--missing", "not-met"], 1),
        ("?NY", ["--min-score", "0"], 1),
        ("?NY", ["--min-coverage", "1"], 1),
        ("?NY", ["--min-coverage", "0.9", "--min-bacc", "0.9"], 0),
        ("?NY", ["--min-coverage", "0.9", "--min-bacc", "0.95"], 1),
    ],
)
def test_gates(cli, tasks, first_task, flags, code):
    assert (
        cli(
            "score", log("j.jsonl", [first_task, "NYN", "YNY", "NYN"]), *tasks, *flags, code=code
        ).code
        == code
    )


def test_gates_as_junit_and_markdown(cli, rubric):
    path = log("j.jsonl", ["YYN", "YNN", "YYY"], judge=HOSTILE)
    gates = ["--min-score", "0.5", "--max-violations", "0.3", "--junit", "g.xml", "--save", "g.md"]
    cli("score", path, *rubric, *gates, code=1)
    suite = ElementTree.parse("g.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert "33.33%" in suite[1].find("failure").get("message")
    assert "<b>&" in suite[0].get("name")
    assert "**FAIL max-violations" in Path("g.md").read_text()


def test_names_stay_text_in_every_format(cli, tasks, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "200")
    command = ["score", log("j.jsonl", ["YNY"] * 4, judge=HOSTILE), *tasks, "--format"]
    assert "=[red]x[/blue] \\x1b[31m<b>" in cli(*command, "table").out
    assert (
        r"\[red\]x\[/blue\] \\x1b\[31m&lt;b&gt;&amp;\_%\$\\input{x}\|\`"
        in cli(*command, "markdown").out
    )
    assert r"\&\_\%\$\textbackslash{}input\{x\}" in cli(*command, "latex").out
    row = next(csv.DictReader(io.StringIO(cli(*command, "csv").out)))
    assert (row["judge"][:3], float(row["balanced_accuracy"])) == ("'=[", 0.5)
    assert cli(*command, "json").run["judge"] == HOSTILE


def test_a_table_is_never_written_over_verdicts_or_labels(cli, tasks):
    path = log("j.jsonl", ["YNY"])
    Path("labels.csv").write_text("case_id,criterion_id,label\nt0,c1,yes\n")
    for target in (path, log("other.jsonl", ["Y"]), "labels.csv", "tasks.jsonl"):
        before = Path(target).read_bytes()
        cli("score", path, *tasks, "--json", "--out", target, code=2)
        assert Path(target).read_bytes() == before


def test_errors_by_kind_with_overlap_and_who_is_alone(cli, tasks):
    first = log("a.jsonl", ["NYY", "NYN", "YNY", "NYN"], reason="it seemed so")
    second = log("b.jsonl", ["NNY", "YYN", "YNY", "NYN"])
    (found,) = cli("errors", first, second, *tasks, "--json").json["datasets"]
    listed = {
        (e["run"], e["case_id"], e["criterion_id"], e["kind"], e["alone"]) for e in found["errors"]
    }
    assert listed == {
        ("a", "t0", "c1", "false_negative", False),
        ("a", "t0", "c2", "false_positive", True),
        ("b", "t0", "c1", "false_negative", False),
        ("b", "t1", "c1", "false_positive", True),
    }
    assert found["mean_overlap"] == pytest.approx(1 / 3)
    out = cli("errors", first, *tasks, "--kind", "fp").out
    assert ("claim 0.1" in out, "it seemed so" in out, "claim 0.0" in out) == (True, True, False)


def judge_responses(cli, path, text):
    Path(path).parent.mkdir(exist_ok=True)
    write_jsonl(path, [{"id": f"t{n}", "response": text} for n in range(4)])
    cli("judge", "--tasks", "tasks.jsonl", "--responses", path, "--model", "lexical")


def test_files_of_one_name_in_two_folders_are_both_scored(cli, tasks):
    judge_responses(cli, "v1/out.jsonl", "nothing")
    judge_responses(cli, "v2/out.jsonl", "claim is true, claim is false")
    runs = cli("score", "--json", "--min-score", "0.5", code=1).json["runs"]
    assert [(run["name"], run["complete"]) for run in runs] == [
        ("out [v1/out.jsonl]", True),
        ("out [v2/out.jsonl]", True),
    ]
    assert cli("compare", "--json").json["comparisons"][0]["metric"] == "rubric"


def test_responses_that_were_never_judged_are_not_passed_over(cli, tasks):
    judge_responses(cli, "a.json", "claim")
    Path("b.json").write_bytes(Path("a.json").read_bytes())
    assert (
        "no verdicts on b.json"
        in cli("score", "--responses", "a.json", "--responses", "b.json", code=2).err
    )
    assert "inputs" in cli("score", "--save", "a.json", code=2).err


def test_a_limit_is_shown_and_one_in_the_environment_does_not_narrow_a_gate(
    cli, tasks, monkeypatch
):
    monkeypatch.setenv("LIMIT", "1")
    assert "(1 of 4 cases)" in cli("judge", *tasks, "--model", "lexical").out
    cli("score", "--min-coverage", "100%", code=1)
    cli("score", "--min-coverage", "100%", "--limit", 1)


def test_another_tools_status_and_system_do_not_hide_its_verdicts(cli, tasks):
    path = log("j.jsonl", ["YNY", "NYN"] * 2, status="success", system="gpt")
    assert cli("score", path, *tasks, "--json").run["agreement"]["macro_bal_acc"] == 1
