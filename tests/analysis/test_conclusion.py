"""The sentence that `score`, `compare` and the report open with."""

import random
import re

import pytest

from tests.support.files import write_jsonl
from tests.support.report import graded
from tests.support.team import save_sheet

EXAMPLE = ["--responses", "baseline.jsonl", "--responses", "candidate.jsonl"]


def opening(cli, *args):
    """With its caution."""
    first, second = cli(*args).out.splitlines()[:2]
    return f"{first} {second}" if second.startswith("Caution") else first


def labelled(**systems):
    """As `graded` takes them, with ? for a label that nobody could decide."""
    rows = [
        {"system": system, "case_id": f"t{task}", "criterion_id": f"c{at}"}
        | {"label": {"y": "yes", "n": "no"}.get(mark, mark)}
        for system, marks in systems.items()
        for task, word in enumerate(marks.split())
        for at, mark in enumerate(word, 1)
    ]
    save_sheet(rows)
    return ["--labels", "labels.csv"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "yn " * 12,
            "yy " * 9 + "yn " * 3,
            "new is ahead of old, with a rubric score of 87.5 against 50.0, and the lead is real: "
            "37.5 points task by task (95% interval 23.1 to 51.9).",
        ),
        (
            "yy " * 8 + "yn " * 4,
            "yn " * 3 + "yy " * 7 + "yn " * 2,
            "old is ahead of new, with a rubric score of 83.3 against 79.2, but the lead could be "
            "chance: 4.2 points",
        ),
        ("yy " * 8, "nn " * 5 + "yy " * 3, "but the lead of 62.5 points is borderline"),
        ("yy " * 4, "nn " * 4, "but on 4 tasks no test can confirm the lead of 100.0 points"),
        ("yn " * 8, "ny " * 8, "are level, with a rubric score of 50.0 against 50.0"),
        (
            "yn " * 8,
            "yy " * 2 + "n- " * 3 + "y- " * 3,
            "With verdicts missing, it is open who is ahead: new has a rubric score of 43.8 to "
            "81.2, and old of 50.0.",
        ),
        ("nn " * 8, "yy " * 7 + "y- ", "with a rubric score of 93.8 to 100.0 against 0.0, and"),
    ],
    ids=["real", "chance", "borderline", "few", "level", "open", "ahead anyway"],
)
def test_score_and_compare_open_alike(cli, old, new, said):
    log = graded(old=old, new=new)
    sentence = opening(cli, "score", *log)
    assert said in sentence
    assert "no labels check the judge (`ruverbench audit`" in sentence
    assert opening(cli, "compare", *log) == sentence
    assert opening(cli, "compare", *log, "--baseline", "new") == sentence
    (exported,) = cli("score", *log, "--json").json["conclusions"]
    assert re.sub("new lacks .*? verdicts; ", "", exported) == sentence
    assert ("lacks" in exported) == ("-" in new) == ("INCOMPLETE" in cli("score", *log).out)


@pytest.mark.parametrize("seed", range(12))
def test_it_agrees_with_the_ties_the_stars_and_the_gate(cli, seed):
    chance = random.Random(seed)
    rates = dict(zip("abcd", [0.85, *(chance.uniform(0.3, 0.7) for _ in "bcd")], strict=True))
    log = graded(
        **{
            name: " ".join("".join(chance.choices("yn", [rate, 1 - rate], k=2)) for _ in range(14))
            for name, rate in list(rates.items())[: 2 + seed % 3]
        }
    )
    scored = cli("score", *log, "--json").json
    first, second = sorted(scored["runs"], key=lambda run: run["rank"])[:2]
    (sentence,) = scored["conclusions"]
    assert sentence.startswith(first["name"])
    is_tied = second["rank"] in first["tied_with"]
    assert not ("is real" in sentence and is_tied)
    assert not ("could be chance" in sentence and not is_tied)

    gated = ["--baseline", first["name"], "--fail-on-regression", "--max-drop", "100%", "--json"]
    compared = cli("compare", *log, *gated, code=None).json
    (sentence,) = compared["conclusions"]
    gate = next(each for each in compared["gates"] if each["subject"].startswith(second["name"]))
    (pair,) = (each for each in compared["comparisons"] if each["candidate"] == second["name"])
    if "is real" in sentence:
        assert pair["difference"]["p_adjusted"] < 0.05
        assert not gate["passed"]
    elif "borderline" not in sentence:
        assert gate["passed"]


def test_a_lead_that_only_the_ties_accept_is_borderline_everywhere(cli):
    """Seven of seven tasks pass the test among three pairs, but not among six."""
    log = graded(a="yy " * 7, b="yn " * 7, c="nn " * 7, d="nn " * 7)
    assert cli("score", *log, "--json").json["runs"][0]["tied_with"] == []
    assert "is borderline" in opening(cli, "score", *log)
    assert opening(cli, "compare", *log) == opening(cli, "score", *log)


def test_a_score_on_a_few_surviving_tasks_is_not_the_headline(cli):
    log = graded(only="yy " * 2 + "n- " * 6)
    assert opening(cli, "score", *log).startswith(
        "only has a rubric score of 25.0 to 62.5, depending on missing verdicts."
    )


@pytest.mark.parametrize(
    ("a", "b", "said"),
    [
        ("yy " * 19 + "y-", "yn " * 20, "a is ahead of b (second of 3 systems)"),
        ("yy " * 20, "yy " * 19 + "y-", "With verdicts missing, it is open who is ahead: a has"),
        ("-- " * 20, "yy " * 19 + "yn", "With verdicts missing, it is open who is ahead: b has"),
    ],
    ids=["leader", "rival", "unjudged"],
)
def test_a_system_that_lacks_a_verdict_stays_in_the_race(cli, a, b, said):
    log = graded(a=a, b=b, c="yn " * 19 + "nn")
    assert opening(cli, "score", *log).startswith(said)
    assert opening(cli, "compare", *log) == opening(cli, "score", *log)


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        ({"b": "yn " * 20, "c": "nn " * 20}, "With a left out, b is ahead of c"),
        ({"a": "nn " * 20}, "the labels correct the score of a to 0.0"),
        ({"a": "nn " * 5}, "the judge is weak, agreeing with as few as 0% of a run's labels"),
        ({"a": "?? " * 20, "b": "nn " * 20}, "could be chance"),
        ({"a": "nn " * 20, "b": "?? " * 20}, "could be chance"),
        ({"a": "yy " * 19 + "y?", "b": "nn " * 20}, "the lead is real"),
    ],
    ids=["left out", "one corrected", "one kind", "open", "open the other way", "one open"],
)
def test_it_says_what_partial_labels_leave_unsettled(cli, labels, said):
    log = [*graded(a="yy " * 30, b="yn " * 30, c="nn " * 30), *labelled(**labels)]
    (scored,), compared = (cli(c, *log, "--json").json["conclusions"] for c in ("score", "compare"))
    assert said in scored and compared == [scored]
    for command in "score", "compare":
        assert cli(command, *log).out.count("undecided") == ("undecided" in scored)


def test_open_labels_widen_a_corrected_difference(cli):
    def difference(labels):
        flags = [*graded(a="yy " * 30, b="yn " * 30), *labelled(a=labels * 20, b="nn " * 20)]
        (pair,) = cli("compare", *flags, "--baseline", "b", "--json").json["comparisons"]
        return pair["difference"]

    definite, undecided = difference("yn "), difference("?? ")
    assert definite["estimate"] == undecided["estimate"] == pytest.approx(0.5)
    assert definite["p_value"] < 0.05 < undecided["p_value"]
    assert undecided["interval"][0] < 0 < definite["interval"][0]


def test_a_score_of_0_names_the_required_criterion_as_its_cause(cli):
    criteria = ["Mentions the refund", {"desc": "Names a date", "required": True}]
    task = {"id": "t0", "input": "q", "output": "Mentions the refund", "criteria": criteria}
    said = cli("judge", "--tasks", write_jsonl("tasks.jsonl", [task]), "--model", "lexical").out
    assert said.startswith("tasks.jsonl, judged by lexical, has a rubric score of 0.0")
    assert "a required criterion fails in 1 of 1 output" in said


def test_each_judge_of_two_systems_has_a_sentence_and_unlabelled_judges_have_no_winner(cli):
    strict, *flags = graded("strict", old="nn " * 8, new="yn " * 8)
    lenient, *_ = graded("lenient", old="yy " * 8, new="yy " * 8)
    first, second = cli("score", strict, lenient, *flags, "--json").json["conclusions"]
    assert first.startswith("As judged by strict, new / strict is ahead of old / strict")
    assert second.startswith("As judged by lenient") and "are level" in second
    assert opening(cli, "compare", strict, lenient, *flags, "--run", "old") == (
        "For the same outputs, 2 judges give a rubric score from 0.0 (old / strict) to 100.0 "
        "(old / lenient); only labels can tell which is right."
    )


def test_with_labels_it_uses_the_corrected_scores(cli, monkeypatch):
    cli("data", "example")
    monkeypatch.chdir("example")
    cli("judge", "--tasks", "tasks.yaml", *EXAMPLE, "--model", "lexical")
    judged = opening(cli, "score")
    assert "could be chance" in judged
    assert re.search("Caution: lexical is a weak judge.*; no labels check the judge", judged)

    labels = ["--labels", "labels.csv"]
    scored = cli("score", *labels, "--json").json
    old, new = (100 * run["rubric"]["corrected"]["score"] for run in scored["runs"])
    (sentence,) = scored["conclusions"]
    assert sentence.startswith(
        f"candidate is ahead of baseline, with a corrected rubric score of {new:.1f} against "
        f"{old:.1f}, and the lead is real"
    )
    assert opening(cli, "compare", *labels) == sentence
    alone = opening(cli, "score", *labels, "--run", "candidate")
    assert alone.startswith(f"candidate has a corrected rubric score of {new:.1f} (95% interval")


def test_systems_in_two_task_files_are_compared_on_what_they_share(cli):
    for name, count, output in (("v1", 10, "nothing"), ("v2", 8, "Mentions the refund")):
        task = {"input": "q", "output": output, "criteria": ["Mentions the refund"]}
        write_jsonl(f"{name}.jsonl", [task | {"id": f"t{n}"} for n in range(count)])
        cli("judge", "--tasks", f"{name}.jsonl", "--model", "lexical")
    sentence = opening(cli, "compare")
    assert sentence.startswith("On what the two have in common (8 tasks), lexical on v2.jsonl is")
    assert cli("compare").out.count("only one of the two has the task 't8'") == 1


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ("summhay", "gemini-1.5-pro is ahead of gpt-4o-few-shot (second of 6 judges)"),
        ("appraisal", "On the 2,998 labels that every judge answered, gpt-4 is ahead of claude-3"),
    ],
)
def test_recorded_judges(cli, shared, data, said):
    log = [
        *sorted((shared / data / "verdicts").iterdir()),
        "--tasks",
        shared / data / "tasks.jsonl",
    ]
    assert opening(cli, "score", *log).startswith(said)
    assert opening(cli, "compare", *log) == opening(cli, "score", *log)
