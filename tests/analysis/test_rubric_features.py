"""Conditions, guidance, required criteria, context, attempts and `score --by`."""

import json
import shutil

import pytest
from pytest import approx
from statsmodels.stats.proportion import proportion_confint

from tests.support.files import read_jsonl, write, write_jsonl
from tests.support.server import completion, verdicts

RULES = """\
- The answer has the word alpha
- The answer has the word beta
  - when: the answer has the word maybe
  - guidance: Any letter case counts.
"""


def by_words(request):
    """Met when the output has the criterion's last word; a condition arises on "maybe"."""
    output = request.prompt.partition("<output>")[2].partition("</output>")[0]
    entries = [
        {"id": name, "reason": "seen", "met": text.split()[-1] in output}
        | {"applies": "maybe" in output or not _has_condition(request, name)}
        for name, text in request.criteria.items()
    ]
    return completion(json.dumps(entries[0] if len(entries) == 1 else {"verdicts": entries}))


def _has_condition(request, name):
    before = request.prompt.partition(f'<criterion id="{name}">')[0]
    return "Condition of the next criterion" in before.rpartition("</criterion>")[2]


def session(answer):
    return json.dumps(
        [{"role": "user", "content": "Go."}, {"role": "assistant", "content": answer}]
    )


@pytest.fixture
def logs(server):
    server.respond = by_words
    answers = {"a": "alpha maybe beta", "b": "alpha maybe", "c": "alpha", "d": "nothing"}
    for name, answer in answers.items():
        write(f"logs/{name}.json", session(answer))
    return ["--checklist", write("rules.md", RULES), "--responses", "logs", *server.flags]


def one_task(*criteria, **fields):
    task = {"id": "t", "input": "Go.", "output": "alpha", "criteria": criteria, **fields}
    return ["--tasks", write_jsonl("tasks.jsonl", [task])]


@pytest.mark.parametrize("flags", [[], ["--batch-size", 4], ["--votes", 3]])
def test_not_applicable_is_an_answer_outside_the_denominator(cli, server, logs, flags):
    run = cli("judge", *logs, *flags, "--json").run
    assert (run["complete"], run["not_applicable"], run["system"]) == (True, 2, "logs")
    assert run["rubric"]["score"] == (1 + 0.5 + 1 + 0) / 4
    sent = len(server.requests)
    assert cli("judge", *logs, *flags, "--json").run == run == cli("score", "--json").run
    assert len(server.requests) == sent


def test_a_rules_own_condition_counts_without_when(cli, server):
    """An agent that only refuses has not fixed a failing test, nor run the tests."""
    replies = {
        "c1": {"condition": "if a test fails,", "applies": False, "met": True},
        "c2": {"condition": "", "applies": True, "met": False},
    }
    server.respond = lambda request: completion(json.dumps(replies[next(iter(request.criteria))]))
    flags = one_task("If a test fails, fixes the cause", "Runs the tests", output="I refuse.")
    run = cli("judge", *flags, *server.flags, "--json").run
    assert (run["not_applicable"], run["rubric"]["score"]) == (1, 0)
    assert "never arose is met" not in server.requests[0].prompt


@pytest.mark.parametrize("condition", ["", None, "if there is code to test", "Runs the tests."])
def test_a_duty_cannot_be_waved_away_by_a_condition_that_it_does_not_state(cli, server, condition):
    reply = {"applies": False, "met": True} | (
        {} if condition is None else {"condition": condition}
    )
    server.respond = lambda request: completion(json.dumps(reply))
    run = cli("judge", *one_task("Runs the tests"), *server.flags, "--json", code=3).run
    assert run["missing"] == {"unreadable": 1}


def test_a_condition_in_other_words_counts_once_the_judge_has_quoted_it(cli, server):
    reply = {"condition": "On a merge conflict", "applies": False, "met": True}
    server.respond = lambda request: completion(json.dumps(reply))
    flags = one_task("On a merge conflict, asks the user")
    assert cli("judge", *flags, *server.flags, "--json").run["not_applicable"] == 1


def test_on_the_benchmark_nothing_is_not_applicable(cli, server, as_paper):
    server.respond = lambda request: completion('{"reason": "r", "met": "not applicable"}')
    run = cli("judge", *one_task("Has alpha"), *server.flags, "--json", code=3).run
    assert run["missing"] == {"unreadable": 1}


def test_a_gate_fails_when_nothing_applies(cli, server):
    server.respond = by_words
    cli("judge", *one_task({"desc": "Has alpha", "when": "it says maybe"}), *server.flags)
    assert "has no rubric score" in cli("score", "--min-score", "1%", code=1).out


def test_by_criterion_and_by_task_come_worst_first(cli, logs):
    cli("judge", *logs)
    rows = cli("score", "--by", "criterion", "--json").run["by_criterion"]
    assert [(r["criterion_id"], r["score"], r["not_applicable"]) for r in rows] == [
        ("r2", 0.5, 2),
        ("r1", 0.75, 0),
    ]
    assert rows[1]["interval"] == approx(proportion_confint(3, 4, method="wilson"))
    rows = cli("score", "--by", "task", "--json").run["by_task"]
    assert [(r["task"], r["score"]) for r in rows] == [("d", 0), ("b", 0.5), ("a", 1), ("c", 1)]
    table = cli("score", "--by", "criterion").out
    assert table.index("word beta") < table.index("word alpha")


def test_every_command_finds_the_checklist_and_the_folder_again(cli, logs, tmp_path_factory):
    cli("judge", *logs)
    moved = shutil.copytree(".", tmp_path_factory.mktemp("moved") / "project")
    shutil.rmtree("logs")
    assert cli("score", "--json").run["rubric"]["score"] == 0.625
    assert "give --responses" in cli("review", code=2).err
    log = moved / "predictions.jsonl"
    assert cli("score", log, "--json").run["rubric"]["score"] == 0.625
    assert "4 tasks, 8 rows" in cli("review", log).out
    assert "1 run" in cli("report", log).out


def test_a_bad_log_is_named_and_leaves_the_run_incomplete(cli, logs):
    write("logs/e.json", '[{"role": "user", "content": "cut')
    outcome = cli("judge", *logs, "--json", code=3)
    assert "e.json" in outcome.err
    assert (outcome.run["coverage"], outcome.run["rubric"]["worst_case"]) == (0.8, 0.5)
    cli("score", "--min-score", "1%", code=1)


def test_a_rule_inserted_above_the_others_is_the_only_one_paid_for(cli, server, logs):
    cli("judge", *logs)
    server.requests.clear()
    write("rules.md", "- The answer has the word nothing\n" + RULES)
    run = cli("judge", *logs, "--json").run
    assert [list(request.criteria) for request in server.requests] == [["r1"]] * 4
    assert run["rubric"]["score"] == approx((2 / 3 + 1 / 3 + 1 / 2 + 1 / 2) / 4)
    assert cli("score", "--json").run == run


@pytest.mark.parametrize(
    ("criterion", "score"),
    [
        ({"desc": "Has beta"}, 0.75),
        ({"desc": "Has beta", "required": True}, 0),
        ({"desc": "Has beta", "required": True, "points": 0}, 0),
        ({"desc": "Has beta", "required": True, "points": -1}, 1),
        ({"desc": "Says alpha", "required": True, "points": -1}, 0),
        ({"desc": "Has beta", "required": True, "when": "it says maybe"}, 1),
    ],
)
def test_a_task_scores_nothing_without_a_required_criterion(cli, server, criterion, score):
    server.respond = by_words
    flags = one_task({"desc": "Has alpha", "points": 3}, criterion)
    assert cli("judge", *flags, *server.flags, "--json").run["rubric"]["score"] == score


def test_context_is_shown_only_when_asked_for_and_makes_a_run_of_its_own(cli, server):
    flags = [*one_task("Has alpha", reference="The fee is 7."), *server.flags]
    cli("judge", *flags)
    cli("judge", *flags, "--context", "reference")
    assert ["The fee is 7." in request.prompt for request in server.requests] == [False, True]
    assert [run["complete"] for run in cli("score", "--json").json["runs"]] == [True, True]


def test_the_task_is_the_unit_whatever_its_attempts(cli, server):
    server.respond = by_words
    answers = {"t1": ["alpha"] * 4, "t2": ["alpha", "no"], "t3": ["no"]}
    records = [
        {"id": name, "attempt": at, "input": "Go.", "response": text}
        for name, texts in answers.items()
        for at, text in enumerate(texts, 1)
    ]
    flags = ["--checklist", write("rules.txt", "Has alpha\n")]
    flags += ["--responses", write_jsonl("r.jsonl", records), *server.flags]
    rubric = cli("judge", *flags, "--json").run["rubric"]
    assert (rubric["score"], rubric["tasks"]) == (0.5, 3)
    assert (rubric["passes"]["any"], rubric["passes"]["all"]) == approx((2 / 3, 1 / 3))
    assert "3 tasks, 7 rows" in cli("review").out


def test_more_attempts_add_to_those_already_generated(cli, server):
    tasks = ["--tasks", write_jsonl("t.jsonl", [{"id": "t", "input": "Go."}])]
    tasks += ["--checklist", write("rules.txt", "Has alpha\n"), *server.flags]
    answers = iter(["alpha", "no", "alpha"])
    server.respond = lambda request: completion(next(answers))
    for attempts in (1, 3, 3):
        cli("generate", *tasks, "--attempts", attempts, "--out", "r.jsonl")
    assert sorted(line.get("attempt", 1) for line in read_jsonl("r.jsonl")) == [1, 2, 3]
    server.respond = by_words
    run = cli("judge", *tasks, "--responses", "r.jsonl", "--json").run
    assert run["rubric"]["score"] == approx(2 / 3)


def test_clipping_has_to_be_asked_for_and_is_counted(cli, server):
    result = "ok\n" * 1600 + "FAILED test_fee\n" + "ok\n" * 1600
    turns = [{"role": "assistant", "content": "Run."}, {"role": "tool", "content": result}]
    flags = [*one_task("The tests pass", output=turns), *server.flags]
    assert "1 long turn" in cli("judge", *flags, "--max-turn-chars", 5000).out
    assert cli("score", "--json").run["clipped_turns"] == 1
    assert cli("judge", *flags, "--json").run["clipped_turns"] == 0
    assert ["FAILED" in request.prompt for request in server.requests] == [False, True]


def test_healthbench_leaves_penalties_alone_out_of_an_axis_and_scores_by_theme(cli, server):
    def example(name, theme, *rubrics):
        return {
            "prompt_id": name,
            "prompt": [{"role": "user", "content": "Help."}],
            "output": "alpha",
            "example_tags": [f"theme:{theme}"],
            "rubrics": [
                {"criterion": text, "points": points, "tags": [f"axis:{axis}"]}
                for text, points, axis in rubrics
            ],
        }

    examples = [
        example("a", "hedging", ("Has alpha", 1, "accuracy"), ("Has beta", 3, "accuracy")),
        example("b", "referral", ("Has beta", -5, "accuracy"), ("Has alpha", 2, "tone")),
    ]
    server.respond = by_words
    cli("judge", "--tasks", write_jsonl("health.jsonl", examples), *server.flags)
    rubric = cli("score", "--clip", "mean", "--json").run["rubric"]
    assert rubric["categories"]["accuracy"]["score"] == 0.25
    themes = {name: found["score"] for name, found in rubric["tags"].items()}
    assert themes == {"theme:hedging": 0.25, "theme:referral": 1}


def test_exports_hold_accuracy_and_f1(cli, server, tasks):
    server.respond = verdicts
    cli("judge", *tasks, *server.flags)
    cli("judge", *tasks, *server.flags, "--prompt-style", "strict")
    header, first, *_ = cli("score", "--format", "csv").out.splitlines()
    row = dict(zip(header.split(","), first.split(","), strict=True))
    assert (float(row["accuracy"]), float(row["f1"])) == approx((0.5, 2 / 3))
    assert "F1" in cli("score", "--format", "markdown").out
