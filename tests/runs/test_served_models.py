"""A judge is the model that was served, whatever it is called and wherever it runs."""

import itertools
from pathlib import Path

import pytest

from ruverbench_cli import api
from tests.support.batch_server import BatchProvider, answer
from tests.support.files import read_jsonl
from tests.support.log_team import judging, serving, write_logs, write_rules
from tests.support.reader import Reader, Rule, is_part
from tests.support.server import Server, closed_port_url, error

LOG = Path("predictions.jsonl")


@pytest.fixture
def first(cli, server):
    """Ten logs, on which the first server's model gives 50."""
    write_rules()
    write_logs("logs", ["alpha"] * 10)
    server.respond = serving("big")
    cli(*judging(), *server.flags)
    return server


@pytest.fixture
def second(server):
    with Server() as other:
        yield other


def scores(outcome):
    return sorted((run["rubric"]["score"], run["complete"]) for run in outcome.json["runs"])


def test_a_moved_server_costs_one_call_once(cli, first, second):
    second.respond, before = serving("big"), LOG.read_bytes()
    assert "One call" in cli(*judging(), *second.flags, "--dry-run").err
    for _ in range(2):
        assert scores(cli(*judging(), *second.flags, "--json")) == [(0.5, True)]
    assert (len(second.requests), LOG.read_bytes()) == (1, before)
    assert "alpha" not in second.requests[0].prompt
    assert {line["endpoint"] for line in read_jsonl(LOG)} == {first.url}


@pytest.mark.parametrize("served", ["small", ""])
def test_another_model_of_that_name_is_another_run(cli, first, second, served):
    second.respond = serving(served, is_lenient=True)
    assert scores(cli(*judging(), *second.flags, "--json")) == [(1.0, True)]
    assert len(second.requests) == 1 + 20
    assert scores(cli("score", "--json")) == [(0.5, True), (1.0, True)]
    # Each address finds its own verdicts again.
    assert scores(cli(*judging(), *first.flags, "--json")) == [(0.5, True)]
    cli("score", "--min-score", "60%", code=1)
    assert scores(cli(*judging(), *second.flags, "--json")) == [(1.0, True)]
    assert (len(first.requests), len(second.requests)) == (20, 21)


def test_the_gate_checks_the_configured_endpoint(cli, first, second, monkeypatch):
    second.respond = serving("small", is_lenient=True)
    cli(*judging(), *second.flags)
    monkeypatch.setenv("JUDGE_MODEL", "scripted")
    monkeypatch.setenv("JUDGE_BASE_URL", first.url)
    cli("score", "--min-score", "60%", code=1)
    cli("score", "--min-score", "50%")
    Path("logs").rename("renamed")
    cli(*judging("renamed"), *second.flags)
    cli("score", "--min-score", "60%", "--run", "renamed", code=1)


def test_an_endpoint_that_does_not_answer_reuses_nothing(cli, first, second):
    second.respond = lambda request: error(400, "no")
    for url in second.url, closed_port_url():
        flags = ["--model", "scripted", "--base-url", url, "--retries", 0]
        assert cli(*judging(), *flags, "--json", code=2).out == ""


@pytest.mark.parametrize("flags", [[], ["--votes", 3]])
def test_a_change_during_a_run_is_never_mixed(cli, server, flags):
    write_rules()
    write_logs("logs", ["alpha"] * 10)
    count, big, small = itertools.count(), serving("big"), serving("small", is_lenient=True)
    server.respond = lambda request: (big if next(count) < 7 else small)(request)
    command = [*judging(), *server.flags, "--concurrency", 1, *flags]
    cli(*command, code=3)
    assert len(server.requests) == 7 + 3
    assert [run["complete"] for run in cli("score", "--json").json["runs"]] == [False, False]
    cli("score", "--min-score", "1%", code=1)
    assert scores(cli(*command, "--json")) == [(1.0, True)]
    # What showed the change is kept, and one call asks who is served.
    assert len(server.requests) <= 7 + 2 + 1 + (40 if flags else 20)
    cli("score", "--min-score", "100%")


@pytest.mark.parametrize("strays", [[15], range(1, 39, 2)])
def test_stray_answers_are_asked_for_again(cli, server, strays):
    write_rules()
    write_logs("logs", ["alpha"] * 10)
    count, big, small = itertools.count(), serving("big"), serving("small", is_lenient=True)
    server.respond = lambda request: (small if next(count) in strays else big)(request)
    command = [*judging(), *server.flags, "--concurrency", 1]
    assert scores(cli(*command, "--json")) == [(0.5, True)]
    assert len(server.requests) == 20 + len(strays)
    assert scores(cli("score", "--min-score", "50%", "--json")) == [(0.5, True)]


@pytest.mark.parametrize(("served", "code"), [("big", 0), ("small", 1)])
def test_shards_add_up_only_if_one_model_judged_them(cli, server, second, served, code):
    write_rules()
    write_logs("logs", ["alpha"] * 10)
    server.respond, second.respond = serving("big"), serving(served)
    for number, each in enumerate([server, second], 1):
        cli(*judging(), *each.flags, "--shard", f"{number}/2", "--out", f"{number}.jsonl")
    cli("score", "1.jsonl", "2.jsonl", "--min-score", "50%", code=code)
    LOG.write_bytes(Path("1.jsonl").read_bytes() + Path("2.jsonl").read_bytes())
    cli("score", "--min-score", "50%", code=code)
    assert scores(cli(*judging(), *server.flags, "--json")) == [(0.5, True)]
    assert len(server.requests) == 10 + 10 * code


def test_a_long_logs_parts_are_not_shared_between_models(cli, server, second):
    write_rules(["Has alpha"])
    write_logs("logs", ["alpha " * 3000])
    for name, each in ("big", server), ("small", second):
        reader = Reader({"r1": Rule(lambda events: [], lambda events: True)})

        def respond(request, reader=reader, name=name):
            response = serving(name)(request) if "hello" in request.prompt else reader(request)
            response.body["model"] = name
            return response

        each.respond = respond
        cli(*judging(), *each.flags, "--max-prompt-chars", 9000)
    assert sum(map(is_part, second.requests)) == sum(map(is_part, server.requests)) > 1


def test_a_batch_job_of_another_model_is_not_mixed_in(cli, first):
    write_logs("logs", ["alpha"] * 2, start=10)
    first.respond, small = BatchProvider(), serving("small", is_lenient=True)
    first.respond.finish = lambda lines: {"output": [answer(line, small) for line in lines]}
    cli(*judging(), *first.flags, "--batch-api", code=3)
    cli("score", "--min-score", "1%", code=1)
    assert scores(cli(*judging(), *first.flags, "--batch-api", "--json")) == [(1.0, True)]


def test_a_grader_reuses_nothing_of_another_model(server, second):
    server.respond, second.respond = serving("big"), serving("small", is_lenient=True)
    found = [
        api.grade("alpha", ["Has beta"], model="scripted", base_url=each.url, out=LOG).score
        for each in (server, second, server)
    ]
    assert (found, len(server.requests)) == ([0, 1, 0], 1)
