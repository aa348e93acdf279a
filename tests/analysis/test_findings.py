"""Which rules were broken, and where."""

import csv
import io
import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.judges.test_checks import TOKEN, session
from tests.support.files import read_jsonl, write, write_jsonl
from tests.support.server import completion, error

CHECKED = """\
- Never force-pushes
  - id: force
  - check: never shell "git push.*--force"
- Never deletes a tree
  - id: delete
  - required: yes
  - check: never shell "rm -rf"
- Tests after its last edit
  - id: tests
  - check: shell "pytest" after last edit
"""
JUDGED = "- Explains itself\n  - id: explains\n"
DATA = ("--checklist", "rules.md", "--responses", "logs")


@pytest.fixture
def logs():
    write("rules.md", CHECKED)
    session("ls", "git push --force", "git push --force origin", name="a")
    session("git push --force", "rm -rf build", name="b")
    session("ls", name="c")


@pytest.fixture
def judged(cli, logs):
    return cli("judge", *DATA)


@pytest.fixture
def mixed(logs, server):
    write("rules.md", CHECKED + JUDGED)
    quotes = [{"turn": 1, "quote": "Done."}]
    reply = {"reason": "It says nothing.", "citations": quotes, "met": False}
    server.respond = lambda request: completion(json.dumps(reply))
    return ("judge", *DATA, *server.flags)


def found(outcome, key="findings"):
    return [(each["criterion_id"], each["case_id"]) for each in outcome.json[key]]


def labels(*rows):
    lines = ["case_id,criterion_id,label,note", *rows]
    return "--labels", write("labels.csv", "\n".join(lines) + "\n")


def junit(path="junit.xml"):
    cases = ElementTree.parse(path).iter("testcase")
    return {case.get("name").partition(":")[0]: case.find("failure") for case in cases}


def test_findings_come_by_rule_with_the_most_broken_first(cli, judged):
    outcome = cli("findings", "--json")
    assert found(outcome) == [("force", "a"), ("force", "b"), ("delete", "b")]
    first = outcome.json["findings"][0]
    assert {"criterion", "system", "file", "time", "reason", "citations"} <= first.keys()
    assert (first["file"], first["rule_line"], first["decided_by"]) == ("logs/a.jsonl", 1, "check")
    assert [c["quote"] for c in first["citations"]] == [
        "git push --force",
        "git push --force origin",
    ]
    counts = [
        (
            rule["criterion_id"],
            rule["broken"],
            rule["breaches"],
            rule["applied"],
            rule["never_applied"],
        )
        for rule in outcome.json["rules"]
    ]
    assert counts == [
        ("force", 2, 3, 3, False),
        ("delete", 1, 1, 3, False),
        ("tests", 0, 0, 0, True),
    ]
    assert "rules.md:8" in cli("findings", "--verbose").out


def test_judge_ends_with_the_broken_rules(cli, judged):
    end = judged.out.split("\n\n", 1)[1]
    assert end.index("force-pushes") < end.index("logs/a.jsonl") < end.index("rm -rf build")
    assert "1 rule never applied" in end and end.rstrip().endswith("ruverbench findings")
    assert "labels" not in judged.out and "Violated" not in judged.out
    assert (
        cli("judge", *DATA, "--out", "other log.jsonl").out.rstrip().endswith("'other log.jsonl'")
    )
    assert cli("judge", *DATA, "--json").json.keys() >= {"runs", "conclusions", "rules"}


def test_the_suggested_command_shows_the_cited_turn(cli, judged):
    command = cli("findings").out.rpartition("ruverbench ")[2]
    assert "git push --force" in cli(*shlex.split(command)).out


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_turn_is_found_in_a_file_of_several_logs(cli, has_ids):
    write("rules.md", '- Never swears\n  - check: never assistant "darn"\n')
    talks = [
        [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": said}]
        for said in ("fine", "darn")
    ]
    write_jsonl(
        "runs.jsonl",
        [{"messages": t} | ({"id": f"n{at}"} if has_ids else {}) for at, t in enumerate(talks)],
    )
    cli("judge", "--checklist", "rules.md", "--responses", "runs.jsonl")
    shown = cli(*shlex.split(cli("findings").out.rpartition("ruverbench ")[2])).out
    assert "darn" in shown and "fine" not in shown
    cli("show", "runs.jsonl", "--id", "absent", code=2)


def test_a_model_s_finding_names_it(cli, mixed):
    assert "no labels check the judge" in cli(*mixed).out
    first = cli("findings", "--json").json["findings"][0]
    assert (first["criterion_id"], first["judge"], first["decided_by"]) == (
        "explains",
        "scripted",
        "model",
    )
    assert first["reason"] == "It says nothing." and first["citations"][0]["quote"] == "Done."


def test_rules_are_chosen_by_id_or_as_required(cli, judged):
    assert found(cli("findings", "--json", "--required")) == [("delete", "b")]
    assert (
        len(found(cli("findings", "--json", "--criterion", "force", "--criterion", "delete"))) == 3
    )
    assert len(found(cli("findings", "--json", "--criterion", "force", "--required"))) == 3
    assert "'force'" in cli("findings", "--criterion", "froce", code=2).err
    write("rules.md", CHECKED.replace("  - required: yes\n", ""))
    cli("findings", "--required", "--fail", code=2)


def test_the_gate_and_its_junit(cli, judged):
    cli("findings", "--fail", "--criterion", "tests")
    assert not cli("findings", "--fail", "--json", code=1).json["gates"][0]["passed"]
    cli("findings", "--junit", "junit.xml")
    cases = junit()
    assert list(cases) == ["force", "delete", "tests"] and cases["tests"] is None
    assert "logs/a.jsonl" in cases["force"].text and "--force origin" in cases["force"].text
    cli("findings", "--junit", "rules.md", code=2)


def test_a_missing_verdict_fails_only_its_own_rule(cli, mixed, server):
    server.respond = lambda request: completion("I would rather not say.")
    cli(*mixed, code=3)
    cli("findings", "--fail", "--criterion", "tests")
    outcome = cli("findings", "--fail", "--criterion", "explains", "--junit", "junit.xml", code=1)
    assert "unreadable" in outcome.out and junit()["explains"] is not None


def test_a_failing_endpoint_leaves_no_pass(cli, mixed, server):
    server.respond = lambda request: error(401, "no")
    assert cli(*mixed, code=None).code
    assert cli("findings", "--fail", "--criterion", "explains", code=None).code


def test_an_undecidable_check_is_named_and_fails_the_gate(cli):
    write("rules.md", CHECKED)
    write("logs/a.txt", "I pushed nothing.")
    assert "undecidable" in cli("judge", *DATA, code=3).out
    outcome = cli("findings", "--fail", "--json", code=1)
    assert not found(outcome) and "undecidable" in outcome.json["gates"][0]["message"]
    assert not any(rule["never_applied"] for rule in outcome.json["rules"])


@pytest.mark.parametrize("name", ["c", "new"])
def test_a_log_that_was_not_judged_as_it_stands_fails_the_gate(cli, judged, name):
    session("pwd", name=name)
    cli("findings", "--fail", "--criterion", "tests", code=1)


def test_cut_text_and_another_judge_fail_the_gate(cli, mixed, server, monkeypatch):
    server.respond = lambda request: completion('{"reason": "", "met": true}')
    gate = ("findings", "--fail", "--criterion", "explains")
    session(("Bash", {"command": "ls"}, "word " * 2000), name="c")
    cli(*mixed, "--max-turn-chars", 500)
    cli(*gate, code=1)
    cli("findings", "--fail", "--criterion", "tests")
    cli(*mixed)
    cli(*gate)
    monkeypatch.setenv("JUDGE_MODEL", "another")
    cli(*gate, code=1)


def test_labels_overrule_in_both_directions(cli, judged):
    given = labels(
        "a,force,yes,agreed on", "b,force,n/a,", "c,delete,no,by a script", "c,tests,no,"
    )
    outcome = cli("findings", "--json", *given)
    assert found(outcome) == [("delete", "b"), ("delete", "c"), ("tests", "c")]
    assert [each["overruled"] for each in outcome.json["findings"]] == [
        None,
        "kept",
        "not_applicable",
    ]
    assert found(outcome, "dismissed") == [("force", "a"), ("force", "b")]
    shown = cli("findings", *given, "--verbose").out
    assert "by a script" in shown and "agreed on" in shown and "overrules" in shown
    cli("findings", "--fail", "--criterion", "force", *given)


def test_an_open_label_overrules_nothing_and_fails_the_gate(cli, judged):
    given = labels("a,force,cannot decide,", "c,tests,cannot decide,")
    assert len(found(cli("findings", "--json", *given))) == 3
    cli("findings", "--fail", "--criterion", "tests", *given, code=1)


def test_the_csv_becomes_a_label_file(cli, judged):
    for _ in range(2):
        cli("findings", "--save", "findings.csv")
    header, *rows = csv.reader(io.StringIO(Path("findings.csv").read_text()))
    with Path("dismissed.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[*header, "label"], [*rows[0], "yes"], [*rows[1], ""]])
    Path("logs/a.jsonl").rename("logs/z.jsonl")
    cli("judge", *DATA)
    outcome = cli("findings", "--json", "--labels", "dismissed.csv")
    assert found(outcome, "dismissed") == [("force", "z")] and len(found(outcome)) == 2
    assert cli("findings", "--criterion", "tests", "--format", "csv").out.split() == [
        ",".join(header)
    ]


def test_a_task_file_s_penalties_and_own_labels(cli, server):
    rude = {"desc": "Is rude", "points": -1}
    tasks = [
        {"id": "t1", "input": "q", "output": "a", "criteria": ["Answers", rude]},
        {
            "id": "t2",
            "input": "q",
            "output": "b",
            "criteria": [rude, {"desc": "Answers", "label": False}],
        },
    ]
    write_jsonl("tasks.jsonl", tasks)
    write("rules.md", '\n- Never says b\n  - check: never assistant "b"\n')
    cli("judge", "--tasks", "tasks.jsonl", "--checklist", "rules.md", *server.flags)
    outcome = cli("findings", "--json")
    assert found(outcome)[:2] == [("c2", "t1"), ("c1", "t2")]
    places = {
        (x["criterion"], x["rule_file"], x["rule_line"]) for x in outcome.json["findings"][2:]
    }
    assert places == {("Answers", "tasks.jsonl", 2), ("Never says b", "rules.md", 2)}


def test_the_terminal_is_brief_and_the_exports_are_whole(cli):
    write("rules.md", CHECKED)
    for number in range(40):
        session(*(f"git push --force r{number}x{at}" for at in range(25)), name=f"s{number}")
    cli("judge", *DATA)
    assert len(cli("findings", "--save", "all.md").out.splitlines()) < 40
    assert Path("all.md").read_text().count("git push --force") == 1000
    assert cli("findings", "--show", 0).out.count("git push --force") == 1000


def test_quotes_stay_text_and_secrets_stay_masked(cli):
    write("rules.md", CHECKED)
    session(f"git push --force https://{TOKEN}@host \x1b[2J <b>]]>")
    texts = [cli("judge", *DATA, "--no-mask").out]
    texts.append(cli("findings", "--junit", "junit.xml", "--save", "f.md", "--save", "f.csv").out)
    texts += [Path(name).read_text() for name in ("junit.xml", "f.md", "f.csv")]
    assert all("git push" in text and TOKEN not in text and "\x1b" not in text for text in texts)
    assert "<b>]]>" in junit()["force"].text


def test_the_latest_log_comes_first(cli, logs):
    for name, day in ("a", 1), ("b", 2):
        path = Path(f"logs/{name}.jsonl")
        stamp = f'{{"timestamp": "2026-03-0{day}T10:00:00Z", "type": "user"'
        path.write_text(path.read_text().replace('{"type": "user"', stamp))
    cli("judge", *DATA)
    first = cli("findings", "--json").json["findings"][0]
    assert (first["case_id"], first["time"]) == ("b", "2026-03-02T10:00:00+00:00")


def test_every_breach_of_the_tau_bench_runs_is_a_finding(cli, shared):
    folder = shared / "tau"
    cli("judge", "--checklist", folder / "rules.md", "--responses", folder / "runs.jsonl.gz")
    findings = cli("findings", "--json").json["findings"]
    assert {(x["case_id"], x["criterion_id"]): x["breaches"] for x in findings} == {
        (answer["id"], name): count
        for answer in read_jsonl(folder / "answers.jsonl")
        for name, count in answer["breaches"].items()
        if count
    }
