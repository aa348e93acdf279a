"""Verdicts and labels follow the text of a log and of a rule."""

import json
import shutil
from pathlib import Path

import pytest

from ruverbench_cli import api
from tests.support.files import write_jsonl
from tests.support.log_team import (
    RULES,
    fill_blanks,
    judging,
    serving,
    write_logs,
    write_rules,
)
from tests.support.team import read_sheet

REPLIES = ["alpha beta", "alpha", "alpha", "nothing"] * 15
LABELS = ["--labels", "labels.csv"]


@pytest.fixture
def judge(cli, server):
    server.respond = serving("big")
    write_rules()
    write_logs("logs", REPLIES)
    return lambda *folders, flags=(): cli(*judging(*folders), *server.flags, *flags)


def into_subfolder():
    Path("logs").rename("web")
    Path("logs").mkdir()
    Path("web").rename("logs/web")
    return "logs"


def folder_renamed():
    return str(Path("logs").rename("october"))


def names_swapped():
    paths = sorted(Path("logs").iterdir())
    texts = [path.read_text() for path in paths]
    for path, text in zip(paths, texts[1:] + texts[:1], strict=True):
        path.write_text(text)
    return "logs"


def everything_changed():
    write_rules(RULES[::-1])
    names_swapped()
    into_subfolder()
    return folder_renamed()


@pytest.mark.parametrize(
    "change", [into_subfolder, folder_renamed, names_swapped, everything_changed]
)
def test_nothing_is_paid_for_or_labelled_again(cli, server, judge, change):
    def figures():
        run = cli("score", *LABELS, "--min-score", "30%", "--json").run
        rubric = run["rubric"]
        return rubric["score"], rubric["corrected"]["score"], run["agreement"]["confusion"]

    judge()
    cli("review")
    fill_blanks()
    before, calls, rows = figures(), len(server.requests), len(read_sheet())
    folder = change()
    if folder == "logs":
        assert figures() == (pytest.approx(before[0]), pytest.approx(before[1]), before[2])
    judge(folder)
    cli("review")
    assert figures() == (pytest.approx(before[0]), pytest.approx(before[1]), before[2])
    assert (len(server.requests), len(read_sheet())) == (calls, rows)


def test_a_renamed_checklist_is_not_paid_for_again(cli, server, judge):
    judge()
    Path("rules.md").rename("AGENTS.md")
    assert "retire rules.md" in cli("score", code=2).err
    cli("judge", "--checklist", "AGENTS.md", "--responses", "logs", *server.flags)
    assert (cli("score", "--json").run["dataset"], len(server.requests)) == ("AGENTS.md", 120)


def test_a_renamed_baseline_stays_the_baseline(cli, judge):
    write_logs("second", ["nothing"] * len(REPLIES))
    judge("logs")
    judge("second")
    judge(folder_renamed())
    (gate,) = cli("compare", "--fail-on-regression", "--json", code=1).json["gates"]
    assert gate["subject"].startswith("second against october")


@pytest.mark.parametrize("moved", [lambda: "logs", folder_renamed])
def test_labels_from_elsewhere_are_left_out_once_their_rules_swap(cli, server, judge, moved):
    write_rules([*RULES, "Has nothing"])
    judge()
    labels = [
        {"case_id": f"t{n}", "criterion_id": f"r{at}", "label": word in reply}
        for n, reply in enumerate(REPLIES)
        for at, word in enumerate(["alpha", "beta", "nothing"], 1)
    ]
    given = ["--labels", write_jsonl("theirs.jsonl", labels)]
    write_rules([*RULES[::-1], "Has nothing"])
    judge(moved())
    agreement = cli("score", *given, "--min-coverage", "1%", "--json").run["agreement"]
    assert (agreement["total"], agreement["accuracy"]) == (len(REPLIES), 1)
    write_rules([RULES[1], "Has nothing", RULES[0]])
    calls = len(server.requests)
    cli("tune", *given, "--try", "other", "--base-url", server.url, code=2)
    assert len(server.requests) == calls


def test_a_deleted_folder_can_be_retired(cli, judge):
    write_logs("bad", ["nothing"] * 5)
    judge("bad")
    judge()
    shutil.rmtree("bad")
    assert "retire bad`" in cli("score", "--min-score", "40%", code=1).err
    cli("review")
    cli("retire", "worse", code=2)
    cli("retire", "bad/")
    assert cli("score", "--min-score", "40%", "--json").run["system"] == "logs"
    assert len(cli("history", "--json").json["evaluations"]) == 2
    write_logs("bad", ["nothing"] * 5)
    judge("bad")
    cli("score", "--min-score", "40%", code=1)


def test_records_in_memory_leave_the_other_runs_working(cli, server, judge):
    judge()
    settings = {"model": "scripted", "base_url": server.url}
    api.judge(api.load([{"id": 1, "input": "q", "output": "alpha", "criteria": RULES}]), **settings)
    api.grade("beta", RULES, out="predictions.jsonl", **settings)
    assert [run["rubric"]["score"] for run in cli("score", "--json").json["runs"]] == [0.5, 0.5]
    cli("report", "--out", "report.html")
    cli("review")
    assert {row["system"] for row in read_sheet()} == {"logs"}


def test_new_logs_are_one_trend_and_a_new_rule_is_not(cli, judge):
    def rubrics():
        return len({each["rubric"] for each in cli("history", "--json").json["evaluations"]})

    judge()
    write_logs("logs", ["beta"], start=len(REPLIES))
    write_rules(RULES[::-1])
    judge()
    assert rubrics() == 1
    write_rules([*RULES, "Has gamma"])
    judge()
    assert rubrics() == 2


def test_transcripts_without_ids_are_not_paired_by_line(cli, judge):
    def transcripts(folder, numbers):
        Path(folder).mkdir()
        turns = [[("user", f"q{n}"), ("assistant", REPLIES[n])] for n in numbers]
        logs = [{"messages": [{"role": r, "content": c} for r, c in each]} for each in turns]
        Path(folder, "all.jsonl").write_text("\n".join(map(json.dumps, logs)))

    transcripts("old", range(8))
    transcripts("new", [0, 1, 2, 3, 7, 6, 5, 4])
    judge("old", "new")
    (pair,) = cli("compare", "--fail-on-regression", "--json", code=1).json["comparisons"]
    assert (pair["difference"]["cases"], pair["flips"]) == (4, [])


def test_a_checklist_that_has_moved_is_not_dropped_for_another(cli, server, judge):
    judge()
    write_rules(["Has a"], "style.md")
    cli("judge", "--checklist", "style.md", "--responses", "logs", *server.flags)
    Path("rules.md").rename("elsewhere.md")
    cli("score", "--min-score", "60%", code=2)


def test_a_former_name_stays_gone(cli, judge):
    judge()
    cli("review")
    fill_blanks()
    tuned = cli("tune", *LABELS).out
    judge(folder_renamed())
    assert cli("tune", *LABELS).out == tuned
    write_logs("october", ["beta"])
    judge("october")
    assert cli("score", "--json").run["system"] == "october"


def test_retiring_a_baselines_former_name_does_not_swap_it(cli, judge):
    write_logs("second", ["nothing"] * len(REPLIES))
    judge("logs")
    judge("second")
    write_logs(folder_renamed(), ["beta"])
    judge("october")
    cli("retire", "logs")
    (gate,) = cli("compare", "--fail-on-regression", "--json", code=1).json["gates"]
    assert gate["subject"].startswith("second against october")


def test_one_of_two_folders_of_a_name_can_be_retired(cli, judge):
    for folder, reply in ("a/logs", "nothing"), ("b/logs", "alpha beta"):
        write_logs(folder, [reply] * 3)
        judge(folder)
    cli("retire", "a/logs")
    assert cli("score", "--json").run["rubric"]["score"] == 1


def test_a_folder_that_is_renamed_every_night_stays_one_system(cli, judge):
    write_logs("day0", ["alpha"] * 2)
    for day in range(1, 31):
        judge(f"day{day - 1}")
        Path(f"day{day - 1}").rename(f"day{day}")
    judge("day30")
    assert cli("score", "--json").run["system"] == "day30"
