import asyncio
from typing import get_type_hints

import pytest

from ruverbench_cli import api
from ruverbench_cli.config import Settings
from tests.support.files import gold_answer
from tests.support.server import error, verdicts


def test_load_judge_score(cli, server, tasks):
    server.respond = lambda request: verdicts(request, gold_answer)
    result = api.judge(api.load("tasks.jsonl"), model="scripted", base_url=server.url)
    assert (result.is_complete, result.agreement.macro_bal_acc, round(result.rubric.score, 9)) == (
        True,
        1,
        0.5,
    )
    assert result.items["reason"][0] == "because of c1"
    assert result.items.schema == api.score("predictions.jsonl")[0].items.schema
    api.judge(api.load("tasks.jsonl"), model="lexical")
    (pair,) = api.compare(api.score("predictions.jsonl")).pairs
    assert pair.overall.estimate == pytest.approx(-0.5)
    cli("judge", *tasks, *server.flags)
    assert len(server.requests) == 12


def test_it_works_where_an_event_loop_is_already_running(server):
    async def notebook_cell():
        return api.judge(api.load(domain="sample", limit=1), model="m", base_url=server.url)

    assert asyncio.run(notebook_cell()).is_complete


def test_problems_are_one_kind_of_exception(server):
    server.respond = lambda request: error(401, "No")
    with pytest.raises(api.RuverbenchError, match="API key"):
        api.judge(api.load(domain="sample"), model="m", base_url=server.url)
    with pytest.raises(api.RuverbenchError, match="did you mean model"):
        api.judge(api.load(domain="sample"), modle="m")
    with pytest.raises(api.RuverbenchError, match="No such file"):
        api.load("absent.yaml")


def test_the_typed_settings_are_real_settings():
    assert get_type_hints(api.JudgeSettings).keys() <= Settings.model_fields.keys()
