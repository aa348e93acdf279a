"""By default a command prints its conclusion, one table and the next step."""

import re
import shlex
from pathlib import Path

import pytest

from tests.judges.test_checks import TOKEN
from tests.support.command_reference import help_text, reference
from tests.support.files import labelled_tasks, read_jsonl, write, write_jsonl
from tests.support.log_team import fill_blanks, judging, serving, write_logs, write_rules
from tests.support.nights import bans, write_session
from tests.support.report import graded
from tests.support.team import has_word, write_responses, write_tasks
from tests.support.tuning import erring, write_recorded

SCREEN_ROWS, SCREEN_COLUMNS = 32, 100
LABELS = ("--labels", "labels.csv")


def rows(outcome):
    """As a terminal would wrap them."""
    lines = (outcome.err + outcome.out).splitlines()
    return sum(max(1, -(-len(line.rstrip()) // SCREEN_COLUMNS)) for line in lines)


def tables(outcome):
    return sum(line.startswith("──") for line in outcome.out.splitlines())


def next_command(outcome):
    return shlex.split(outcome.out.splitlines()[-1].rpartition("ruverbench ")[2])


@pytest.fixture
def example(cli, monkeypatch):
    cli("data", "example")
    monkeypatch.chdir("example")
    monkeypatch.setenv("JUDGE_MODEL", "lexical")
    monkeypatch.setenv("COLUMNS", str(SCREEN_COLUMNS))


@pytest.fixture
def judges():
    tasks = labelled_tasks(30, 6)
    files = [
        write_recorded(f"j{n}", lambda *item, n=n: erring(n, n / 50)(*item), tasks, cost=n / 1000)
        for n in range(1, 21)
    ]
    return [*files, "--tasks", write_jsonl("tasks.jsonl", tasks)]


def test_each_command_on_two_systems_fits_and_verbose_keeps_the_rest(cli, example):
    systems = ("--responses", "baseline.jsonl", "--responses", "candidate.jsonl")
    for command in [
        ("judge", "--tasks", "tasks.yaml", *systems),
        ("score",),
        ("score", *LABELS),
        ("compare",),
        ("compare", *LABELS),
        ("findings",),
        ("errors", *LABELS),
        ("tune", *LABELS),
    ]:
        brief, whole = cli(*command), cli(*command, "--verbose")
        assert rows(brief) <= SCREEN_ROWS and tables(brief) <= 1, brief.out
        assert rows(whole) > rows(brief), command
    cli("score", *LABELS, "--save", "all.md")
    assert Path("all.md").read_text().count("\n| --") == tables(cli("score", *LABELS, "-v")) > 5


def test_each_command_on_logs_fits(cli, example):
    data = ("--checklist", "rules.md", "--responses", "logs")
    for command in [
        ("validate", *data),
        ("judge", *data, "--model", "gpt-5.4", "--dry-run"),
        ("judge", *data),
        ("findings",),
        ("score",),
        ("history",),
        ("audit", *data),
    ]:
        outcome = cli(*command, code=1 if "audit" in command else 0)
        assert rows(outcome) <= SCREEN_ROWS and tables(outcome) <= 1, outcome.out
        assert not re.search(r"\b(criteria|tasks)\b", outcome.out + outcome.err, re.I), outcome.out


def test_the_next_steps_run_as_printed(cli, example):
    systems = ("--responses", "baseline.jsonl", "--responses", "candidate.jsonl")
    cli("judge", "--tasks", "tasks.yaml", *systems, "--out", "my log.jsonl")
    compared = cli(*next_command(cli("score", "my log.jsonl", *LABELS)))
    assert "corrected" in compared.out
    cli(*next_command(compared))
    assert "corrected rubric score" in Path("report.html").read_text()


def test_many_judges_give_the_best_with_their_cost_and_standing(cli, judges, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(SCREEN_COLUMNS))
    outcome, runs = cli("score", *judges), cli("score", *judges, "--json").json["runs"]
    assert rows(outcome) <= SCREEN_ROWS and "8 more" in outcome.out
    shown = re.findall(r"^ ?\d+ +j(\d+) .* (leader|tied|behind) +\$(\S+)$", outcome.out, re.M)
    assert len(shown) == 12 and {standing for _, standing, _ in shown} > {"leader", "behind"}
    for number, standing, cost in shown[1:]:
        assert (standing == "tied") == (1 in runs[int(number) - 1]["tied_with"])
        assert float(cost) == 6 * int(number)
    assert "Kappa" not in outcome.out
    assert cli("score", *judges, "--verbose").out.count("Kappa: ") == 1


def test_missing_verdicts_tell_one_story_once(cli):
    """The complete tasks alone would score 100, which the others rule out."""
    log = graded(only="yy " * 2 + "n- " * 6)
    for options in [], ["--verbose"], ["--by", "criterion"]:
        outcome = cli("score", *log, *options)
        assert "25.0 to 62.5" in outcome.out and "100.00" not in outcome.out
        assert len(re.findall(r"\b(10|6) of 16\b", outcome.out + outcome.err)) == 1


def test_no_interval_is_given_on_one_task(cli):
    assert "interval" not in cli("score", *graded(only="yn"), "--by", "task").out
    by_task = cli("score", *graded(only="yn yy nn"), "--by", "task").out
    assert not re.search(r"\d-\d", by_task.partition("\n")[2])


def test_more_tasks_are_advised_only_within_reach(cli):
    near = graded(old="yn " * 10, new="yy " * 5 + "nn " + "yn " * 4)
    needed = cli("compare", *near, "--json").json["comparisons"][0]["tasks_to_settle"]
    assert f"{needed} tasks" in cli("compare", *near).out
    far = graded(old="yn " * 21, new="yy nn " * 10 + "yy")
    needed = cli("compare", *far, "--json").json["comparisons"][0]["tasks_to_settle"]
    assert needed > 1000 and f"{needed:,}" not in cli("compare", *far, "--verbose").out


def test_labels_overrule_flips(cli):
    log = graded(old="yy yy yn", new="ny yy yy")
    rows = ["new,t0,c1,yes", "old,t1,c2,yes", "new,t1,c2,no"]
    write("labels.csv", "\n".join(["system,case_id,criterion_id,label", *rows]))
    flips = cli("compare", *log, *LABELS, "--json").json["comparisons"][0]["flips"]
    found = [(f["case_id"], f["now_met"], f["by_label"]) for f in flips]
    assert found == [("t1", False, True), ("t2", True, False)]
    assert "1 flip " in cli("compare", *log, *LABELS).out


def test_nightly_folders_are_one_lot_of_logs_and_no_rivals(cli):
    write("rules.md", bans("rm"))
    for day in range(3):
        for n in range(2):
            write_session(f"d{day}/s{day}{n}.jsonl", day, "rm" if n < day else "ls")
        cli("judge", "--checklist", "rules.md", "--responses", f"d{day}")
    for command in "score", "findings":
        said = cli(command).out
        assert said.count("in 3 of 6 logs.") + said.count("in 3 of 6 logs\n") == 1
        assert not re.search("ahead|in common|leader|same tasks", said)
    assert len(cli("findings", "--json").json["findings"]) == 3
    assert cli("findings", "--fail", code=1).out.count("FAIL") == 2
    assert "history" in cli("compare", code=2).err


def test_help_has_the_most_used_options_first():
    options = re.findall(r"^  (--[a-z-]+)", help_text(["judge"]), re.M)
    assert {"--checklist", "--responses", "--model", "--dry-run"} <= {*options[:8]}
    assert len(options) == len(set(options)) > 40


def test_the_reference_has_a_shared_option_once():
    assert reference().count("| `--max-cost USD` |") == 1


def nights(cli, *flags, count=3):
    cli("judge", "--checklist", "rules.md", *(f"--responses=d{n}" for n in range(count)), *flags)


@pytest.mark.parametrize("copy", ["d1/s00.jsonl", "d1/old/s00.jsonl"])
@pytest.mark.parametrize("later", [(), ("rm",)], ids=["copied", "grown"])
def test_a_log_in_two_folders_counts_once(cli, copy, later):
    write("rules.md", bans("rm"))
    for day in range(3):
        write_session(f"d{day}/s{day}0.jsonl", day, "ls")
    write_session(copy, 0, "ls", *later)
    if later:
        write_jsonl("d0/s00.jsonl", read_jsonl(copy)[:3])
    nights(cli)
    said = cli("score").out
    assert "3 different logs" in said and "ahead" not in said
    assert f"in {'1 of ' * len(later)}3 logs" in cli("findings").out


def test_two_agents_that_began_the_same_tasks_at_once_are_rivals(cli):
    write("rules.md", bans("rm"))
    for n in range(8):
        write_session(f"d0/t{n}.jsonl", n, "rm")
        write_session(f"d1/t{n}.jsonl", n, "ls", "pwd")
    nights(cli, count=2)
    assert "d1 is ahead of d0" in cli("score").out


def test_thirty_nights_fit_a_screen(cli):
    write("rules.md", bans("rm"))
    for day in range(30):
        for n in range(1 + day % 3):
            write_session(f"d{day}/s{day}x{n}.jsonl", day, "rm", *[f"echo {TOKEN}"] * (day % 5))
    nights(cli, count=30)
    for command in ["score"], ["score", "--limit", 2], ["findings", "--fail"]:
        outcome = cli(*command, code=int("--fail" in command))
        assert rows(outcome) <= SCREEN_ROWS, outcome.out
    assert "30 of 30 gates" in outcome.out


@pytest.mark.parametrize("labelled", ["d0", "d2"])
def test_a_judge_of_nights_is_weak_by_all_their_labels(cli, server, labelled):
    server.respond = serving("j", is_lenient=True)
    write_rules()
    for day in range(3):
        write_logs(f"d{day}", ["alpha", "beta"], start=2 * day)
    nights(cli, *server.flags)
    cli("review", "--checklist", "rules.md", "--responses", labelled)
    fill_blanks()
    assert "the judge is weak" in cli("score", *LABELS).out


def test_a_weak_judge_is_named_beside_a_corrected_score_and_by_tune(cli, server):
    server.respond = serving("j", is_lenient=True)
    write_rules()
    write_logs("logs", ["alpha", "beta"] * 10)
    cli(*judging(), *server.flags)
    cli("review")
    fill_blanks()
    scored = cli("score", *LABELS).out
    assert "corrected rubric score" in scored and "the judge is weak" in scored
    tuned = cli("tune", *LABELS).out.splitlines()
    assert "too weak" in tuned[1] and "--try" in tuned[-1]
    cli("audit", *judging()[1:], *server.flags, code=1)
    for command in "score", "findings", "tune":
        assert cli(command, *LABELS).out.count("FAILED its audit") == 1


def test_labels_on_checks_alone_do_not_vouch_for_the_judge(cli, server):
    write("rules.md", bans("rm") + "- Is polite\n")
    write_session("logs/a.jsonl", 0, "rm")
    cli(*judging(), *server.flags)
    write("labels.csv", "case_id,criterion_id,label\na,r1,yes\n")
    assert "no labels check the judge" in cli("findings", *LABELS).out


def test_next_steps_keep_to_the_same_data(cli, server):
    write("rules.md", bans("rm"))
    write("other.md", bans("dd"))
    write_session("logs/a.jsonl", 0, "rm")
    cli(*judging())
    cli(*next_command(cli("judge", "--checklist", "other.md", "--responses", "logs")))

    server.respond = has_word
    for name, text in ("v1", "alpha"), ("v2", "alpha beta"):
        given = ["--tasks", write_tasks(), "--responses", write_responses("m.jsonl", [text] * 8)]
        cli("judge", *given, *server.flags, "--name", name, "--out", "evals.jsonl")
    cli(*next_command(cli("compare", "evals.jsonl", "--baseline", "v1")))
    assert "8 gained" in Path("report.html").read_text()

    cli("judge", *given, "--model", "lexical", "--out", "evals.jsonl")
    step = next_command(cli("score", "evals.jsonl", "--run", "lexical", "--run", "scripted"))
    cli(*step[:-1])
    assert step[-1] == "--serve" and Path("labels.csv").exists()


def test_show_prints_the_turns_that_followed(cli):
    log = write_session("a.jsonl", 0, "first", "second", "third")
    shown = cli("show", log, "--turn", "4-6").out
    assert re.findall(r' n="(\d+)"', shown) == ["4", "5", "6"] and "first" not in shown
    assert 'n="8"' in cli("show", log, "--turn", "8-99").out
    for wrong in "0", "6-4", "x", "9":
        cli("show", log, "--turn", wrong, code=2)
