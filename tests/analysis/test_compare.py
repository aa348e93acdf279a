import pytest

from tests.support.files import labelled_tasks, write_jsonl
from tests.support.server import verdicts

TASKS = 12


def write_tasks(name="t.jsonl", version="v1", second="beta"):
    criteria = [{"desc": "alpha", "points": 3}, {"desc": second}]
    return write_jsonl(
        name,
        [
            {"id": n, "input": f"q{n}", "version": version, "criteria": criteria}
            for n in range(TASKS)
        ],
    )


@pytest.fixture
def judge(cli, server):
    """Judges a system that says `alpha` on its first tasks; a criterion is met by its word."""

    def run(system, alphas, *flags, tasks="t.jsonl", served="scripted", code=0):
        server.respond = lambda r: verdicts(
            r, lambda name, text: r.prompt.count(text) > 1, model=served
        )
        lines = [
            {"id": n, "response": f"{system} beta " + "alpha" * (n < alphas)} for n in range(TASKS)
        ]
        responses = write_jsonl(f"{system}.jsonl", lines)
        cli("judge", "--tasks", tasks, "--responses", responses, *server.flags, *flags, code=code)

    write_tasks()
    return run


def test_a_significant_drop_fails_the_gate_and_lists_what_flipped(cli, judge):
    judge("old", 12)
    judge("new", 4)
    (pair,) = cli("compare", "--json", "--fail-on-regression", code=1).json["comparisons"]
    assert (pair["baseline"], pair["candidate"], pair["tasks_to_settle"]) == ("old", "new", None)
    assert [pair["difference"]["estimate"], pair["difference"]["p_value"]] == pytest.approx(
        [-0.5, 2 / 2**8]
    )
    assert [(f["case_id"], f["now_met"]) for f in pair["flips"]] == [
        (str(n), False) for n in range(4, 12)
    ]
    assert pair["flips"][0]["candidate_reason"] == "because of c1"
    cli("compare", "--fail-on-regression", "--baseline", "new")
    cli("compare", "--fail-on-regression", "--max-drop", "60%", code=1)


def test_a_system_that_could_not_be_compared_does_not_pass(cli, judge):
    judge("old", 12)
    judge("same", 12)
    judge("new", 0, "--max-tokens", 500)
    assert "FAIL regression, new" in cli("compare", "--fail-on-regression", code=1).out


def test_a_drop_that_could_be_chance_passes_only_within_the_limit(cli, judge):
    judge("old", 12)
    judge("new", 10)
    assert "About 45 tasks" in cli("compare", "--fail-on-regression", code=1).out
    cli("compare", "--fail-on-regression", "--max-drop", "13%")
    cli("compare", "--fail-on-regression", "--max-drop", "12%", code=1)


def test_a_drop_on_too_few_tasks_to_test_does_not_pass(cli, judge):
    judge("old", 12)
    judge("new", 0)
    assert "too few" in cli("compare", "--limit", 4, "--fail-on-regression", code=1).out


def test_a_collapse_on_most_of_a_few_tasks_does_not_pass(cli, judge):
    judge("old", 12)
    judge("new", 1)
    (pair,) = cli("compare", "--limit", 6, "--fail-on-regression", "--json", code=1).json[
        "comparisons"
    ]
    assert pair["difference"]["p_value"] > 0.05


def test_an_incomplete_run_does_not_pass(cli, judge):
    judge("old", 4)
    judge("new", 12, "--max-calls", 22, code=3)
    assert "new is incomplete" in cli("compare", "--fail-on-regression", code=1).out


def test_different_rubrics_are_said_once_and_only_the_same_criteria_compared(cli, judge):
    judge("old", 12)
    judge("new", 6, tasks=write_tasks("t2.jsonl", "v2", "gamma"))
    (warning,) = (line for line in cli("compare").out.splitlines() if "different rubrics" in line)
    assert all(part in warning for part in ("(v1, ", "(v2, ", "different rubrics"))
    (pair,) = cli("compare", "--json").json["comparisons"]
    assert (pair["compared"], pair["difference"]["estimate"]) == (TASKS, -0.5)


def test_systems_under_different_judges_are_not_compared(cli, judge):
    judge("old", 12)
    judge("new", 12, "--prompt-style", "strict")
    assert "different judges" in cli("compare", code=2).err
    cli("compare", "--fail-on-regression", code=1)
    assert [run["tied_with"] for run in cli("score", "--json").json["runs"]] == [[], []]


def test_systems_that_two_served_models_judged_are_not_compared(cli, judge):
    judge("old", 12)
    judge("new", 12, served="scripted-2", code=3)
    judge("new", 12, served="scripted-2")
    assert cli("compare", "--max-drop", "50%", "--json", code=1).json["comparisons"] == []
    judge("old", 12, served="scripted-2")
    cli("compare", "--fail-on-regression")


def test_judges_are_compared_by_category_with_adjusted_p_values(cli):
    tasks = labelled_tasks(10, 4)
    for task in tasks:
        for at, criterion in enumerate(task["criteria"]):
            criterion["category"] = "ab"[at // 2]
    for name, wrong in (("x", ""), ("y", "b"), ("z", "")):
        lines = [
            {
                "case_id": t["id"],
                "criterion_id": f"c{at}",
                "met": c["label"] ^ (c["category"] == wrong),
            }
            for t in tasks
            for at, c in enumerate(t["criteria"], 1)
        ]
        write_jsonl(f"{name}.jsonl", lines)
    files = ["x.jsonl", "y.jsonl", "z.jsonl", "--tasks", write_jsonl("t.jsonl", tasks)]
    pair = cli("compare", *files, "--json").json["comparisons"][0]
    assert [pair["categories"][name]["estimate"] for name in "ab"] == pytest.approx([0, -1])
    found = [pair["difference"][key] for key in ("estimate", "p_value", "p_adjusted")]
    assert found == pytest.approx([-0.5, 2 / 2**10, 6 / 2**10])
