"""A new kind of judge is one class and one registration. Every route can then drive it."""

from pathlib import Path

import pytest

from ruverbench_cli import api
from ruverbench_cli.core.records import Verdict
from ruverbench_cli.judges.chat import ChatJudge
from ruverbench_cli.judges.judge import Judge, ModelJudge, Ruling
from ruverbench_cli.judges.registry import KINDS
from ruverbench_cli.judges.view import Excerpt
from ruverbench_cli.models.calls import ChatRequest
from ruverbench_cli.models.model import chat_model
from tests.support.batch_server import BatchProvider, answer
from tests.support.files import read_jsonl, write_jsonl
from tests.support.server import completion, verdicts

OUTPUT, CRITERIA = "Sorry. Here is a refund.", ["refund", "voucher", "Sorry"]
EXPECTED = [True, False, True]


class Thumbs(ModelJudge):
    """Its own prompt, and its own reading of the reply."""

    prompt_hash = "thumbs-1"

    def __init__(self, settings):
        super().__init__(settings, chat_model(settings))

    def request(self, view, call):
        (criterion,), output = call.criteria, view.plain("output")
        messages = [{"role": "user", "content": f"thumbs|{criterion.text}|{output}"}]
        return ChatRequest(call.request_hash, messages), Excerpt({"output": output})

    def read(self, reply, ids, is_conditional):
        return {ids[0]: Verdict(reply.text == "up")}


class Contains(Judge):
    """Code alone."""

    prompt_hash = "contains-1"

    def steps(self, view, criteria, answers):
        for criterion in criteria:
            yield Ruling(self, criterion, Verdict(criterion.text in view.plain("output")))


class SecondOpinion(Judge):
    """It wraps two others, and asks the second only where the first says no."""

    prompt_hash = "second-opinion-1"

    def __init__(self, settings):
        super().__init__(settings)
        self.members = [Thumbs(settings), ChatJudge(settings)]

    def steps(self, view, criteria, answers):
        for criterion in criteria:
            heard = {}
            for name, member in zip(["first", "second"], self.members, strict=True):
                yield from member.next_steps(view, [criterion], answers)
                heard[name], verdict = member, member.verdict(criterion, answers)
                if verdict is None or verdict.met:
                    break
            if verdict:
                yield Ruling(self, criterion, verdict, heard=heard)


def respond(request):
    if not request.prompt.startswith("thumbs|"):
        return verdicts(request, lambda name, text: text in OUTPUT)
    _, criterion, output = request.prompt.split("|")
    return completion("up" if criterion in output else "down")


@pytest.fixture
def judge(cli, server, monkeypatch):
    for kind in Thumbs, Contains, SecondOpinion:
        monkeypatch.setitem(KINDS, kind.__name__, kind)
    server.respond = respond
    write_jsonl("t.jsonl", [{"id": "t", "input": "Help.", "output": OUTPUT, "criteria": CRITERIA}])
    flags = ["--tasks", "t.jsonl", "--base-url", server.url, "--json"]
    return lambda kind, *more: cli("judge", *flags, "--model", kind, *more)


def stored_verdicts():
    own = [line for line in read_jsonl() if not line["part_of"]]
    return [line["met"] for line in sorted(own, key=lambda line: line["criterion_id"])]


CALLS = [("Thumbs", 3), ("Contains", 0), ("SecondOpinion", 4)]


@pytest.mark.parametrize(("kind", "calls"), CALLS)
def test_live_and_then_resumed(cli, judge, server, kind, calls):
    judge(kind)
    judge(kind)
    assert (stored_verdicts(), len(server.requests)) == (EXPECTED, calls)
    assert cli("score", "predictions.jsonl", "--json").run["judge"] == kind


@pytest.mark.parametrize(
    ("kind", "at_most"), [("Thumbs", 3), ("Contains", 0), ("SecondOpinion", 6)]
)
def test_a_dry_run(judge, server, kind, at_most):
    assert judge(kind, "--dry-run").json["calls"] == at_most
    assert not server.requests
    assert not list(Path().glob("predictions*"))


@pytest.mark.parametrize(
    ("kind", "jobs"), [("Thumbs", [3]), ("Contains", []), ("SecondOpinion", [3, 1])]
)
def test_in_batch_jobs(judge, server, kind, jobs):
    provider = server.respond = BatchProvider()
    provider.finish = lambda lines: {"output": [answer(line, respond) for line in lines]}
    judge(kind, "--batch-api")
    assert (stored_verdicts(), provider.submitted) == (EXPECTED, jobs)


@pytest.mark.parametrize(("kind", "calls"), CALLS)
def test_in_a_grader(judge, server, kind, calls):
    with api.Grader(model=kind, base_url=server.url) as grader:
        grade = grader.grade(OUTPUT, CRITERIA)
        assert ([verdict.met for verdict in grade.verdicts], grader.calls) == (EXPECTED, calls)


def test_votes_need_nothing_of_the_kind(judge, server):
    judge("Thumbs", "--votes", 3)
    assert (stored_verdicts(), len(server.requests)) == ([True] * 2 + [False] * 2 + [True] * 2, 6)
