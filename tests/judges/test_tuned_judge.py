"""Running the judge that `tune` wrote."""

import json
import threading
from pathlib import Path

import polars as pl
import pytest

from ruverbench_cli import api
from ruverbench_cli.analysis.tuning.gathering import gather
from ruverbench_cli.analysis.tuning.result import tune
from tests.support.batch_server import BatchProvider, answer
from tests.support.files import labelled_tasks, read_jsonl, write, write_jsonl
from tests.support.server import Server, completion, error, verdicts
from tests.support.tuning import Caching, erring, unsure_on_a_quarter, write_config, write_tasks

CASCADE = """
[members.cheap]
model = "cheap"
reads = "probability"
[members.dear]
model = "dear"
[[stages]]
weights.cheap = 1.0
margin = 0.2
[[stages]]
weights.cheap = 1.0
weights.dear = 1.0
bias = 0.01
"""
PANEL = """
[members]
a.model = "a"
b.model = "b"
c.model = "c"
[[stages]]
weights = { a = 1, b = 0.8, c = 0.7 }
"""
RUN = ["judge", "--tasks", "tasks.jsonl", "--model", "judge.toml"]


@pytest.fixture
def servers():
    with Server() as cheap, Server() as dear:
        cheap.respond, dear.respond = unsure_on_a_quarter, Caching()
        write_config(cheap, dear)
        yield cheap, dear


@pytest.fixture
def cascade(servers):
    write_tasks(8, 4)
    write("judge.toml", CASCADE)
    return servers


def forget(*servers):
    for server in servers:
        server.requests.clear()
    servers[-1].respond = Caching()


def own_lines(path="predictions.jsonl"):
    return [line for line in read_jsonl(path) if line["judge"] == "judge.toml"]


def answers(path="predictions.jsonl"):
    return {(line["case_id"], line["criterion_id"]): line["met"] for line in own_lines(path)}


def replayed():
    material = gather(api.score("predictions.jsonl"), {})
    candidate = tune(material, 1, None).choice.chosen.candidate
    found = candidate.outcome(material.table).answers
    return {
        (i.case.id, i.criterion.id): bool(a) for i, a in zip(material.items, found, strict=True)
    }


def tuned(cli):
    tries = ["--try", "cheap", "--try", "dear", "--baseline", "dear"]
    return cli("tune", *write_tasks(), *tries, "--json").json


def test_a_live_cascade_gives_the_verdicts_and_the_cost_of_the_replay(cli, servers):
    found = tuned(cli)
    chosen = found["chosen"]
    assert (chosen["kind"], chosen["members"]) == ("cascade", ["cheap", "dear"])
    assert chosen["cost"] > chosen["escalated"] * found["plain"]["cost"] * 1.5
    forget(*servers)
    run = cli(*RUN, "--out", "live.jsonl", "--json").run
    assert answers("live.jsonl") == replayed()
    assert len(servers[1].requests) == round(180 * chosen["escalated"])
    bill = sum(line["cost"] for line in read_jsonl("live.jsonl") if not line["reused"])
    assert bill == pytest.approx(30 * chosen["cost"])
    assert api.score("live.jsonl")[0].spend.cost == pytest.approx(bill)
    assert run["judge"] == "judge.toml"


def test_after_a_kill_the_cascade_ends_the_same_and_pays_for_nothing_stored(cli, servers, spawn):
    chosen, (cheap, dear) = tuned(cli)["chosen"], servers
    forget(*servers)
    caching, reached, killed = dear.respond, threading.Event(), threading.Event()

    def until_killed(request):
        if len(dear.requests) > 10 and not killed.is_set():
            reached.set()
            killed.wait(60)
            return error(500, "gone")
        return caching(request)

    dear.respond = until_killed
    process = spawn(*RUN, "--out", "live.jsonl", "--concurrency", 1)
    assert reached.wait(120)
    process.kill()
    process.wait()
    killed.set()
    cli(*RUN, "--out", "live.jsonl")
    assert answers("live.jsonl") == replayed()
    assert len(cheap.requests) == 180
    assert len(dear.requests) == round(180 * chosen["escalated"]) + 1
    (result,) = api.score("live.jsonl")
    assert result.spend.cost == pytest.approx(30 * chosen["cost"])
    assert all("a quick look" in r or "because of" in r for r in result.items["reason"])


def test_it_reuses_stored_verdicts_and_is_measured_by_held_out_ones(cli, server):
    server.respond = lambda request: verdicts(request, erring(request.body["model"], 0.3))
    tries = [f"--try={name}" for name in "abcd"]
    chosen = cli("tune", *write_tasks(20), *tries, "--base-url", server.url, "--json").json[
        "chosen"
    ]
    assert "\nyes = " in Path("judge.toml").read_text(encoding="utf-8")
    server.requests.clear()
    cli(*RUN)
    assert not server.requests
    (result,) = api.score()
    assert result.agreement.macro_bal_acc == pytest.approx(chosen["held_out_bacc"])
    held_out = result.against_labels
    assert (held_out["met"] != result.items["met"]).any()
    by_task = held_out.group_by("task", maintain_order=True).agg(pl.mean("met"))["met"]
    assert list(result.labelled_scores["judged"]) == pytest.approx(list(by_task))
    assert "tuned without each task" in cli("score").out

    write(
        "judge.toml", Path("judge.toml").read_text("utf-8").replace("\nmodel", "\nseed = 1\nmodel")
    )
    assert "may be flattered" in cli(*RUN).err
    assert "may flatter it" in cli("score").out
    assert "is not as `tune` wrote it" in cli("tune", code=2).err


def test_every_reader_sees_one_judge(cli, cascade):
    tasks = labelled_tasks(8, 4)
    for system in ("baseline", "candidate"):
        outputs = [{"id": t["id"], "response": f"{t['output']} {system}"} for t in tasks]
        cli(*RUN, "--responses", write_jsonl(f"{system}.jsonl", outputs))
    assert {line["judge"] for line in read_jsonl()} == {"cheap", "dear", "judge.toml"}
    scored = cli("score", "--min-coverage", "100%", "--json")
    assert [run["judge"] for run in scored.json["runs"]] == ["judge.toml"] * 2
    assert "served model" not in scored.err
    assert "PASS" in cli("compare", "--fail-on-regression").out
    assert "cheap" not in cli("history").out
    cli("report")
    cli("validate", "predictions.jsonl")

    forget(*cascade)
    cli("judge", "--tasks", "tasks.jsonl", "--responses", "baseline.jsonl", "--model", "cheap")
    assert not cascade[0].requests
    assert len(cli("score", "--json").json["runs"]) == 3


def test_a_change_of_a_members_served_model_fails_the_gate(cli, cascade):
    for system in ("baseline", "candidate"):
        outputs = [{"id": t["id"], "response": t["output"] + system} for t in labelled_tasks(8, 4)]
        cascade[1].respond = lambda request, system=system: verdicts(request, model=system)
        command = [*RUN, "--responses", write_jsonl(f"{system}.jsonl", outputs)]
        cli(*command, code=3 if system == "candidate" else 0)
        cli(*command)
    gates = cli("compare", "--max-drop", "50%", "--json", code=1).json["gates"]
    assert gates and not any(gate["passed"] for gate in gates)


def test_a_failed_call_leaves_its_criterion_without_a_verdict(cli, cascade, no_backoff):
    dear = cascade[1]
    working = dear.respond
    dear.respond = lambda r: error(500, "down") if len(dear.requests) == 2 else working(r)
    assert cli(*RUN, "--retries", 0, "--json", code=3).run["missing"] == {"error": 1}
    sent = len(dear.requests)
    cli(*RUN)
    assert len(dear.requests) == sent + 1


@pytest.mark.parametrize(("silent", "code"), [("c", 0), ("bc", 3), ("abc", 3)])
def test_a_panel_needs_most_of_its_weight(cli, server, silent, code):
    write_tasks(2, 2)
    write("judge.toml", PANEL)
    server.respond = lambda r: completion("Hmm.") if r.body["model"] in silent else verdicts(r)
    cli(*RUN, "--base-url", server.url, code=code)
    assert set(answers().values()) == {None if code else True}
    assert "c has no verdict" in own_lines()[0]["error" if code else "reason"]


@pytest.mark.parametrize(("silent", "code"), [("b", 0), ("a", 3), ("bc", 3)])
def test_exactly_half_of_its_weight_is_not_most(cli, server, silent, code):
    write_tasks(2, 2)
    write("judge.toml", PANEL.replace("a = 1, b = 0.8, c = 0.7", "a = 2, b = 1, c = 1"))
    server.respond = lambda r: completion("Hmm.") if r.body["model"] in silent else verdicts(r)
    cli(*RUN, "--base-url", server.url, code=code)
    assert set(answers().values()) == {None if code else True}


def test_not_applicable_ends_a_cascade(cli, cascade):
    criteria = [{"desc": "Says so", "when": "It rains"}]
    write_jsonl("tasks.jsonl", [{"id": "t", "input": "q", "output": "a", "criteria": criteria}])
    cascade[0].respond = lambda _: completion('{"applies": false, "met": true, "reason": "dry"}')
    cli(*RUN)
    assert [line["status"] for line in own_lines()] == ["not_applicable"]
    assert not cascade[1].requests


def test_one_budget_covers_every_stage_and_a_dry_run_bounds_it(cli, cascade):
    assert cli(*RUN, "--dry-run", "--json").json["calls"] == 64
    cli(*RUN, "--max-calls", 34, code=3)
    assert [len(server.requests) for server in cascade] == [32, 2]
    cli(*RUN)
    assert cli(*RUN, "--dry-run", "--json").json["calls"] == 0


def test_a_member_beside_its_judge_is_asked_once(cli, cascade):
    done = cli(*RUN, "--model", "cheap")
    assert len(cascade[0].requests) == 32
    assert "duplicate" not in done.out


def test_grade_runs_it(cli, cascade):
    cli(*RUN)
    expected, task = answers(), labelled_tasks(8, 4)[0]
    criteria = [each["desc"] for each in task["criteria"]]
    for _ in range(2):
        forget(*cascade)
        grade = api.grade(task["output"], criteria, model=Path("judge.toml"), out="grades.jsonl")
        assert [v.met for v in grade.verdicts] == [expected["t0", f"c{n}"] for n in range(1, 5)]
    assert not cascade[0].requests
    assert api.grade(task["output"], criteria, model="judge.toml").score == grade.score


def batching(server):
    provider, respond = BatchProvider(), server.respond
    provider.finish = lambda requests: {"output": [answer(line, respond) for line in requests]}
    server.respond = provider
    return provider


def test_the_batch_api_takes_a_stage_at_a_time(cli, cascade):
    cli(*RUN, "--out", "live.jsonl")
    escalated = len(cascade[1].requests)
    cheap, dear = map(batching, cascade)
    cheap.is_paused = dear.is_paused = True
    for provider in (cheap, dear):
        cli(*RUN, "--batch-api", "--no-wait", code=3)
        provider.is_paused = False
    cli(*RUN, "--batch-api")
    assert (cheap.submitted, dear.submitted) == ([32], [escalated])
    assert answers() == answers("live.jsonl")


def test_export_and_import_with_a_member_that_runs_here(cli, cascade):
    write("judge.toml", CASCADE.replace('model = "cheap"', 'model = "lexical"').replace("0.2", "2"))
    cli(*RUN, "--export-batch", "requests.jsonl")
    results = [answer(line) for line in read_jsonl("requests.jsonl")]
    assert len(results) == 32
    done = cli(*RUN, "--import-batch", write_jsonl("results.jsonl", results))
    assert "skipped" not in done.err and not cascade[1].requests


def test_a_panels_files_are_imported_together(cli, server):
    write_tasks(2, 2)
    write("judge.toml", PANEL)
    cli(*RUN, "--export-batch", "requests.jsonl")
    requests = [line for path in Path().glob("requests*.jsonl") for line in read_jsonl(path)]
    assert len(requests) == 12
    assert (
        "skipped"
        not in cli(*RUN, "--import-batch", write_jsonl("r.jsonl", map(answer, requests))).err
    )


def test_general_settings_do_not_change_its_members(cli, cascade, monkeypatch):
    cli(*RUN)
    forget(*cascade)
    monkeypatch.setenv("PROMPT_STYLE", "strict")
    assert "already stored" in cli(*RUN).err
    assert "edit the file" in cli(*RUN, "--votes", 3, code=2).err
    assert "tuned with no --context" in cli(*RUN, "--context", "id", code=2).err
    refused = cli("strategy", "vote", "--tasks", "tasks.jsonl", "--model", "judge.toml", code=2)
    assert "is a tuned judge" in refused.err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("weights.dear", "weights.daer", "'daer', which is no member"),
        ("margin = 0.2", "margn = 0.2", "stages.1.margn"),
        ("margin = 0.2", "bias = 5", "no answers could outweigh the bias"),
        ("weights.dear = 1.0", "weights.dear = -1", "greater than 0"),
        ("weights.dear = 1.0", "weights.dear = nan", "finite"),
        ("weights.dear = 1.0", "weights.dear = 1.0\nmargin = 1", "no stage to pass on to"),
        ('model = "dear"', 'model = "dear"\nvotes = 0', "judge.toml [dear]: votes"),
        ('model = "dear"', 'model = "dear"\napi_key = "sk-secret"', "unknown setting 'api_key'"),
        ('model = "dear"', 'model = "judge.toml"', "is a tuned judge"),
        ("[[stages]]", "[[stages]", "not valid TOML"),
    ],
)
def test_a_bad_edit_is_named(cli, old, new, message):
    write_tasks(1, 1)
    write("judge.toml", CASCADE.replace(old, new))
    said = cli(*RUN, code=2).err
    assert message in said and "sk-secret" not in said


def test_a_file_saved_on_windows_is_the_same_judge(cli, cascade):
    cli(*RUN)
    write("judge.toml", "\ufeff" + CASCADE.replace("\n", "\r\n"))
    assert "already stored" in cli(*RUN).err
    assert json.dumps(own_lines()[0]["served_model"]) == '"cheap as cheap-1"'


def test_a_member_that_stops_giving_probabilities_is_named(cli, cascade):
    assert "no probability" not in cli(*RUN, "--out", "before.jsonl").err
    cascade[0].respond = verdicts
    assert "cheap gave no probability with 32 of 32" in cli(*RUN).err
