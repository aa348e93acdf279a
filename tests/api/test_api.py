import asyncio
import inspect
from pathlib import Path
from typing import get_type_hints

import polars as pl
import pytest

from ruverbench_cli import api
from ruverbench_cli.core.settings import OPTIONS, VERDICT_SETTINGS
from tests.conftest import ROOT
from tests.support.files import gold_answer, labelled_tasks, write_jsonl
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
    assert get_type_hints(api.JudgeSettings).keys() == {*OPTIONS, *VERDICT_SETTINGS}


@pytest.mark.parametrize("holder", [list, iter, pl.DataFrame])
def test_records_in_memory_load_as_their_file_does(holder):
    tasks = labelled_tasks()
    responses = [{"id": task["id"], "response": "other"} for task in tasks]
    rules = [{"desc": "Is brief", "points": 2}]
    files = [write_jsonl(f"{at}.jsonl", rows) for at, rows in enumerate([tasks, responses, rules])]
    for given, saved in [
        (api.load(holder(tasks)), api.load(files[0])),
        (api.load(holder(tasks), holder(responses)), api.load(*files[:2])),
        (api.load(files[0], checklist=holder(rules)), api.load(files[0], checklist=files[2])),
    ]:
        assert (given.cases, given.gold) == (saved.cases, saved.gold)


def test_records_are_judged_without_a_file_or_into_a_log(server):
    tasks = labelled_tasks()
    dataset = api.load(tasks, name="suite")
    tasks[0]["output"] = "changed afterwards"
    judge = {"model": "m", "base_url": server.url}
    assert api.judge(dataset, out=None, **judge).rubric.score == 1
    assert not list(Path().iterdir())
    assert not any("afterwards" in request.prompt for request in server.requests)
    api.judge(dataset, **judge)
    assert api.judge(dataset, **judge).run.dataset == "suite"
    assert len(server.requests) == 24
    (later,) = api.score(tasks=write_jsonl("saved.jsonl", labelled_tasks()))
    assert later.is_complete


def test_a_log_of_criteria_in_memory_is_not_scored_on_the_others_alone(tasks):
    judged = api.judge(api.load("tasks.jsonl", checklist=["Is brief"]), model="lexical")
    (later,) = api.score()
    assert (later.items.height, later.rubric.score) == (16, judged.rubric.score)


def test_one_value_stands_for_a_list_of_one(tasks):
    write_jsonl("r.jsonl", [{"id": "t0", "response": "a"}])
    api.judge(api.load("tasks.jsonl", "r.jsonl"), model="lexical")
    assert [run.run.system for run in api.score(responses="r.jsonl")] == ["r"]
    task = {"id": 1, "input": "q", "output": "a", "criteria": ["c"], "hint": "h"}
    assert api.load([task], context="hint").context == ("hint",)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: api.compare([]), "two or more"),
        (lambda: api.compare("predictions.jsonl"), "two or more"),
        (lambda: api.score(clip="typo"), "choose from task, mean"),
        (lambda: api.score(missing="typo"), "choose from exclude, not-met"),
        (lambda: api.score(["a.jsonl"]), "must be a path, not list"),
        (lambda: api.judge("tasks.jsonl"), "what `load` gives"),
        (lambda: api.judge(api.load(domain="sample"), system_prompt="x"), "template"),
        (lambda: api.judge(api.load(domain="sample"), limit=1), "give it to `load`"),
        (lambda: api.load([*labelled_tasks(1), {"id": 2}]), "<tasks>:2: "),
        (lambda: api.load([]), "holds no tasks"),
        (lambda: api.load(7), "a path or records"),
        (lambda: api.load(domain="sample", name="x"), "records in memory"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(api.RuverbenchError, match=message):
        call()


def test_every_argument_is_documented():
    public = [getattr(api, name) for name in api.__all__]
    functions = [*filter(inspect.isfunction, public), api.Grader]
    for function in [*functions, api.Grader.grade, api.Grader.agrade]:
        for name in inspect.signature(function).parameters.keys() - {"self"}:
            assert f"{name}: " in function.__doc__, (function, name)
    manual = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in get_type_hints(api.JudgeSettings) if f"`{name}`" not in manual] == []
