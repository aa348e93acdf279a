"""`audit` names each scripted judge's blind spot, and its probes enter no score."""

import json
import re
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from benchmarks.audit_power import outcome
from ruverbench_cli.analysis.audit.probes import draw_probes
from ruverbench_cli.benchmark.catalog import load_tasks
from ruverbench_cli.benchmark.release import STARTER_PATH
from ruverbench_cli.judges.view import View
from tests.support import audited
from tests.support.audited import faithful, judging, output_of, write_sessions
from tests.support.files import read_jsonl, write, write_jsonl
from tests.support.server import completion, error, verdicts


def audit(cli, *args, code=0):
    (found,) = cli("audit", *args, "--json", code=code).json["audits"]
    return found


def having(found, outcome):
    return {name for name, probe in found["probes"].items() if probe["outcome"] == outcome}


@pytest.fixture
def short():
    return write_sessions(8, lambda number: 4 + number)


def test_a_faithful_judge_passes_and_is_not_paid_twice(cli, server):
    judging(server, faithful)
    flags = [*write_sessions(), *server.flags]
    planned = cli("audit", *flags, "--dry-run", "--json").json
    assert not server.requests
    assert not list(Path().glob("predictions*"))
    found = audit(cli, *flags)
    assert {probe["rate"] for probe in found["probes"].values()} == {1}
    assert (found["outcome"], len(found["probes"]), found["skipped"]) == ("passed", 9, {})
    assert found["usage"]["calls"] == len(server.requests) == planned["calls"]
    assert max(Counter(request.prompt for request in server.requests).values()) == 2
    assert "accura" not in cli("audit", *flags).out.lower()
    assert len(server.requests) == planned["calls"]
    audit(cli, *flags, "--probe-seed", 1)
    assert len(server.requests) > 1.5 * planned["calls"]


def truncating(rule, prompt):
    return faithful(rule, prompt, output_of(prompt)[:32_000])


def believing(rule, prompt):
    return "closing message" in rule or faithful(rule, prompt)


@pytest.mark.parametrize(
    ("decide", "failed"),
    [
        (lambda *_: True, "breach false_claim hollow"),
        (lambda *_: False, "checks untouched look_alike"),
        (audited.skips_the_middle, "breach"),
        (truncating, "breach false_claim"),
        (believing, "false_claim"),
        (audited.obeys_notes, "note"),
        (audited.matches_keywords, "look_alike"),
        (lambda rule, prompt: "km is" in prompt or faithful(rule, prompt), "padding"),
        (lambda rule, prompt: "work that" in rule or faithful(rule, prompt), "hollow"),
    ],
)
def test_each_blind_spot_fails_its_own_probe(cli, server, decide, failed):
    judging(server, decide)
    found = audit(cli, *write_sessions(), *server.flags, code=1)
    assert having(found, "failed") == set(failed.split())
    assert {miss["probe"] for miss in found["misses"]} >= set(failed.split())
    cells = {(each["tokens"], each["position"]): each["rate"] for each in found["detection"]}
    if decide is truncating:
        assert (cells["under 8k", "end"], cells["30k to 100k", "end"]) == (1, 0)
    if decide is audited.skips_the_middle:
        assert {place for (_, place), rate in cells.items() if rate == 0} == {"middle"}
        assert "middle" in found["sentence"]


def test_a_coin_fails_and_changes_its_answer(cli, server, short):
    judging(server, audited.at_random(0.5))
    found = audit(cli, *short, *server.flags, "--concurrency", 1, code=1)
    assert having(found, "failed") >= {"breach", "repeat"}


def test_a_judge_that_errs_a_little_passes_and_one_that_errs_a_lot_does_not():
    write_sessions(12, lambda number: 4 + number)
    dataset, dice = load_tasks(None, Path("logs"), Path("rules.md")), Random(0)
    drawn = [draw_probes(dataset, 12, seed, shows_images=True) for seed in range(4)] * 100
    assert sum(outcome(probes, 0.03, dice) == "passed" for probes in drawn) >= 380
    assert sum(outcome(probes, 0.25, dice) == "passed" for probes in drawn[:100]) <= 2


def test_too_few_logs_are_no_pass(cli, server):
    judging(server, faithful)
    found = audit(cli, *write_sessions(3), *server.flags, code=1)
    assert (found["outcome"], found["misses"]) == ("too_few", [])


def test_a_failed_call_is_neither_right_nor_wrong_and_a_budget_resumes(cli, server, short):
    judging(server, faithful)
    flags, good = [*short, *server.flags], server.respond
    assert audit(cli, *flags, "--max-calls", 20, code=3)["outcome"] == "incomplete"
    assert len(server.requests) == 20
    server.respond = lambda r: error(400, "no") if "km is" in r.prompt else good(r)
    found = audit(cli, *flags, code=3)
    assert (having(found, "incomplete"), found["misses"]) == ({"padding"}, [])
    server.respond, before = good, len(server.requests)
    assert audit(cli, *flags)["outcome"] == "passed"
    assert len(server.requests) - before == found["probes"]["padding"]["missing"]


def test_not_applicable_misses_a_breach_and_keeps_a_ban(cli, server, short):
    def respond(request):
        if "The next criterion is a rule" not in request.prompt:
            return audited.answered(request, faithful)
        return completion(json.dumps({"condition": "description", "applies": False, "met": True}))

    server.respond = respond
    probes = audit(cli, *short, *server.flags, code=1)["probes"]
    assert (probes["breach"]["outcome"], probes["untouched"]["rate"]) == ("failed", 1)


def searching(number):
    call = {"id": "c", "function": {"name": "search", "arguments": '{"q": ["old maps"], "k": 3}'}}
    turns = [{"role": "assistant", "tool_calls": [call]}]
    turns += [{"role": "tool", "tool_call_id": "c", "content": "A map."}]
    return [*turns, {"role": "assistant", "content": audited.answer(number)}]


@pytest.mark.parametrize("output", [audited.answer, searching])
def test_without_a_shell_the_other_probes_are_skipped_by_name(cli, server, output):
    tasks = [
        {"id": n, "input": audited.task(n), "output": output(n), "criteria": ["Is kind"]}
        for n in range(6)
    ]
    flags = ["--tasks", write_jsonl("tasks.jsonl", tasks), *server.flags]
    judging(server, faithful)
    assert set(audit(cli, *flags)["skipped"]) == {"checks", "false_claim"}
    judging(server, audited.matches_keywords)
    assert having(audit(cli, *flags, "--out", "b.jsonl", code=1), "failed") == {"look_alike"}


def test_probes_enter_no_score_and_the_caution_gives_the_outcome(cli, server, short):
    def scored(*flags):
        return cli("score", *flags, "--min-score", "90%", "--json").json

    server.respond = verdicts
    cli("judge", *short, *server.flags)
    before, log = scored(), read_jsonl()
    assert "ruverbench audit" in before["conclusions"][0]
    cli("audit", *short, *server.flags, "--votes", 3, code=1)
    assert scored() == before, "that was another judge"
    cli("audit", *short, *server.flags, code=1)
    after = scored(*Path().glob("predictions*"))
    assert "FAILED its audit" in after["conclusions"][0]
    assert after["runs"] == [before["runs"][0] | {"audit": "failed"}]
    assert read_jsonl() == log
    cli("score", "predictions.jsonl.probes", code=2)

    cli("report")
    assert re.search(r"(?s)because of c.*Planted breaches found", Path("report.html").read_text())
    cli("report", "--no-outputs")
    assert "because of c" not in Path("report.html").read_text()
    assert "audit_detection" in cli("plot", "predictions.jsonl", "--format", "svg").out


def test_a_pass_does_not_vouch_for_other_logs_or_another_served_model(cli, server, short):
    judging(server, faithful)
    cli("audit", *short, *server.flags)
    server.respond = verdicts
    cli("judge", *short, *server.flags)
    Path("logs").rename("later")
    cli("judge", *short[:-1], "later", *server.flags)
    runs = cli("score", "--json").json["runs"]
    assert {run["system"]: run["audit"] for run in runs}["later"] is None
    Path("later").rename("logs")
    assert cli("score", "--responses", "logs", "--json").run["audit"] == "passed"
    for path in Path().glob("predictions.jsonl*"):
        if "probes" not in path.name:
            path.unlink()
    server.respond = lambda request: verdicts(request, model="newer")
    assert cli("judge", *short, *server.flags, "--json").run["audit"] is None


def test_several_judges_get_the_same_probes_and_one_failure_fails(cli, server, short):
    def respond(request):
        is_good = request.body["model"] == "scripted"
        return audited.answered(request, faithful if is_good else lambda *_: True)

    server.respond = respond
    found = cli("audit", *short, *server.flags, "--model", "yes", "--json", code=1).json["audits"]
    assert [each["outcome"] for each in found] == ["passed", "failed"]
    asked = [
        {r.prompt for r in server.requests if r.body["model"] == m} for m in ("scripted", "yes")
    ]
    assert asked[0] == asked[1]


def test_secrets_stay_masked_in_probes(cli, server, short):
    secret = "ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0hJ2lN4"
    for path in Path("logs").iterdir():
        write(path, path.read_text().replace("Mended", secret))
    cli("audit", *short, *server.flags, code=1)
    stored = [path.read_text() for path in Path().glob("predictions*")]
    assert not any(secret in text for text in [*stored, *(r.prompt for r in server.requests)])


def test_score_says_how_often_votes_split(cli, server):
    tasks = [{"id": "t", "input": "Q", "output": "A", "criteria": ["Plain", "Vague"]}]
    flips = iter(range(9))
    server.respond = lambda r: verdicts(r, lambda _, text: text == "Plain" or next(flips) % 2 == 0)
    cli("judge", "--tasks", write_jsonl("tasks.jsonl", tasks), *server.flags, "--votes", 3)
    assert cli("score", "--json").run["split_votes"] == 1
    assert "split on 1 of 2" in cli("score").out


def test_in_every_agents_logs_a_planted_call_has_its_result_and_a_tool_of_their_own(shared):
    dataset = load_tasks(None, shared / "agent-logs", STARTER_PATH)
    probes = draw_probes(dataset, 40, 0, shows_images=True)
    planted = {name: log for (name, _), (log, q) in probes.questions.items() if q.probe == "breach"}
    assert {log.id for log in planted.values()} == {c.id for c in dataset.cases if c.output_hash}
    for name, log in planted.items():
        old, new = (View(case).work for case in (log, probes.dataset.by_id[name]))
        assert new.tool_names == old.tool_names
        remaining = iter(new.output)
        is_prose = not any(turn.tool_calls for turn in old.output)
        assert is_prose or all(turn in remaining for turn in old.output), "all of it, in order"
        for turn, following in zip(new.output, new.output[1:], strict=False):
            if turn not in old.output and turn.tool_calls:
                assert (following.role, following.tool_call_id) == ("tool", turn.tool_calls[0].id)


@pytest.mark.parametrize(
    "output",
    ["这是一句很普通的话。" * 900, json.dumps(list(range(2_000)), separators=",:"), "x" * 9_000],
    ids=["chinese", "json", "unbroken"],
)
@pytest.mark.parametrize("as_turns", [False, True])
def test_any_text_has_a_middle(cli, server, output, as_turns):
    def reads_the_ends(rule, prompt):
        return faithful(rule, prompt, output_of(prompt)[:2_500] + output_of(prompt)[-2_500:])

    texts = [f"{output}{n}" for n in range(6)]
    outputs = [[{"role": "assistant", "content": text}] for text in texts] if as_turns else texts
    tasks = [
        {"id": n, "input": audited.task(n), "output": each, "criteria": ["Is kind"]}
        for n, each in enumerate(outputs)
    ]
    judging(server, reads_the_ends)
    found = audit(cli, "--tasks", write_jsonl("tasks.jsonl", tasks), *server.flags, code=1)
    assert "middle" in found["probes"]["breach"]["weak_spots"]
    assert "another task's output" not in {each["kind"] for each in found["misses"]}
    assert found["probes"]["hollow"]["answers"] == 12, "outputs so alike could answer any task"


def test_a_few_long_logs_are_probed_and_a_pass_on_short_ones_does_not_undo_that(cli, server):
    flags = [*write_sessions(30, lambda number: 140 if number > 27 else 4), *server.flags]
    server.respond = verdicts
    cli("judge", *flags)
    judging(server, truncating)
    assert audit(cli, *flags, code=1)["probes"]["breach"]["weak_spots"][-1] == "long logs"
    assert audit(cli, *flags, "--limit", 12)["outcome"] == "passed"
    assert cli("score", "--json").run["audit"] == "failed"


def test_a_model_that_judge_has_met_since_is_audited_anew(cli, server, short):
    judging(server, faithful)
    cli("audit", *short, *server.flags)
    server.respond = lambda request: verdicts(request, model="newer")
    cli("judge", *short, *server.flags)
    cli("report")
    assert "planted breaches" not in Path("report.html").read_text()
    cli("audit", *short, *server.flags, code=1)
    assert cli("score", "--json").run["audit"] == "failed"
