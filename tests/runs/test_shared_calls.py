"""Judges that share a model pay for each request once, and never take each other's answers."""

import asyncio
import json
from pathlib import Path

import pytest

from ruverbench_cli import api
from tests.support.batch_server import BatchProvider, answer
from tests.support.files import read_jsonl, write, write_jsonl
from tests.support.server import verdicts

TWO_SIZES = """
[members]
many = { model = "a", batch_size = 3 }
other = { model = "b" }
one = { model = "a" }
[[stages]]
weights = { many = 1, other = 1 }
margin = 0.5
[[stages]]
weights = { one = 1 }
"""
TUNED = ["--model", "judge.toml"]


def met_only_in_company(request):
    return verdicts(request, lambda name, text: len(request.criteria) > 1)


@pytest.fixture
def judge(cli, server, tasks):
    write("judge.toml", TWO_SIZES)
    server.respond = met_only_in_company
    flags = [*tasks, "--base-url", server.url, "--json"]
    return lambda *more, code=0: cli("judge", *flags, *more, code=code)


@pytest.fixture
def provider(judge, server):
    server.respond = BatchProvider()
    server.respond.finish = lambda lines: {
        "output": [answer(x, met_only_in_company) for x in lines]
    }
    return server.respond


def leave_running(judge, provider, *flags):
    provider.is_paused = True
    judge(*flags, "--batch-api", "--no-wait", code=3)
    provider.is_paused = False


def test_a_member_does_not_take_a_pending_job_of_another_batch_size(judge, provider):
    leave_running(judge, provider, *TUNED)
    assert judge(*TUNED, "--batch-api").run["rubric"]["score"] == 0
    paid = sum(line["calls"] for line in read_jsonl() if not line["reused"])
    assert paid == sum(provider.submitted) == 4 + 12 + 12


@pytest.mark.parametrize(("first", "second", "scores"), [(3, 1, [0, 1]), (1, 3, [1, 0])])
def test_a_run_does_not_take_a_pending_job_of_another_batch_size(
    judge, provider, first, second, scores
):
    leave_running(judge, provider, "--model", "a", "--batch-size", first)
    runs = [judge("--model", "a", "--batch-size", n, "--batch-api").run for n in (second, first)]
    assert [run["rubric"]["score"] for run in runs] == scores
    assert sum(provider.submitted) == 4 + 12


@pytest.mark.parametrize(("exported", "imported"), [(3, 1), (1, 3)])
def test_results_of_another_batch_size_are_not_imported(judge, exported, imported):
    judge("--model", "a", "--batch-size", exported, "--export-batch", "requests.jsonl")
    results = [answer(line, met_only_in_company) for line in read_jsonl("requests.jsonl")]
    flags = ["--model", "a", "--import-batch", write_jsonl("results.jsonl", results)]
    assert "skipped" in judge(*flags, "--batch-size", imported, code=3).err
    assert judge(*flags, "--batch-size", exported).run["complete"]


@pytest.mark.parametrize("model", ["a", "b"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_tuned_judge_and_its_member_pay_once(judge, server, model, order):
    first, second = [TUNED, ["--model", model]][::order]
    judge(*first, *second)
    assert len(server.requests) == len({each.raw for each in server.requests}) == 4 + 12 + 12


def test_two_members_that_are_one_run_have_one_bill(judge, provider):
    members = '[members]\nx.model = "a"\ny.model = "a"\n'
    write("judge.toml", members + "[[stages]]\nweights = { x = 1, y = 1 }\n")
    assert judge(*TUNED, "--batch-api").run["usage"]["calls"] == sum(provider.submitted) == 12
    assert json.loads(read_jsonl()[-1]["members"]) == {"x": False, "y": False}


def test_a_batch_counts_the_calls_of_a_member_on_this_computer(judge, provider):
    members = '[members]\nx.model = "lexical"\ny.model = "a"\n'
    write("judge.toml", members + "[[stages]]\nweights = { x = 1, y = 2 }\n")
    assert "24 calls" in judge(*TUNED, "--batch-api").err


def test_two_graders_with_one_log_pay_once_for_a_text_that_both_have_at_once(server):
    graders = [api.Grader(model="a", base_url=server.url, out=Path("log.jsonl")) for _ in "12"]

    async def both():
        await asyncio.gather(*(each.agrade("Hello", ["Greets"]) for each in graders))

    asyncio.run(both())
    assert len(server.requests) == 1
