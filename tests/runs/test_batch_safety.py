"""Whatever is edited, killed or collected, and in whatever order, no paid answer is lost."""

import itertools
import json
import random
from collections import Counter
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ruverbench_cli.cli.main import app
from ruverbench_cli.core.files.write import Appender
from ruverbench_cli.runs.batch_account import Ledger
from tests.support.batch_server import BatchProvider, answer
from tests.support.claude import Claude
from tests.support.files import read_jsonl, write_jsonl
from tests.support.server import completion

SYSTEMS = ["a.jsonl", "b.jsonl"]


class Killed(BaseException):
    """No handler catches it, and none that it passes stores anything."""


class Story:
    """A team's files, a provider that numbers its answers, and a client that can be killed."""

    def __init__(self, server, provider, seed, monkeypatch):
        self.random, self.fresh = random.Random(seed), itertools.count()
        self.flags = [*server.flags, "--provider", provider, "--batch-api", "--tasks", "t.jsonl"]
        self.criteria = {task: [self.new_text(), self.new_text()] for task in ("t0", "t1")}
        self.outputs = {(s, task): self.new_text() for s in SYSTEMS for task in self.criteria}
        self.paid, self.writes_left = {}, None
        server.respond = self.provider = Claude() if provider == "anthropic" else BatchProvider()
        self.provider.write = self.reply
        self.provider.finish = lambda lines: {
            "output": [answer(line, lambda r: completion(self.reply(r))) for line in lines[::-1]]
        }
        for owner, name in [(Appender, "append"), (Ledger, "save")]:
            monkeypatch.setattr(owner, name, self.mortal(getattr(owner, name)))

    def new_text(self):
        return f"text number {next(self.fresh)}."

    def reply(self, request):
        entries = []
        for name, text in request.criteria.items():
            reason = f"answer {len(self.paid)}"
            self.paid[reason] = request.prompt.partition("<output>")[2].partition("</")[0], text
            entries.append({"id": name, "reason": reason, "met": True})
        return json.dumps({"verdicts": entries})

    def mortal(self, write):
        def counted(*arguments):
            self.step()
            write(*arguments)
            self.step()

        return counted

    def step(self):
        if self.writes_left == 0:
            raise Killed
        if self.writes_left:
            self.writes_left -= 1

    def edit(self):
        criteria = self.random.choice(list(self.criteria.values()))
        match self.random.choice(["insert", "reword", "reorder", "delete", "output"]):
            case "insert":
                criteria.insert(0, self.new_text())
            case "reword":
                criteria[-1] = self.new_text()
            case "reorder":
                criteria.reverse()
            case "delete" if len(criteria) > 1:
                del criteria[0]
            case "output":
                self.outputs[self.random.choice(list(self.outputs))] = self.new_text()

    def run(self, systems, *more):
        tasks = [{"id": t, "input": "q", "criteria": c} for t, c in self.criteria.items()]
        write_jsonl("t.jsonl", tasks)
        for system in SYSTEMS:
            write_jsonl(
                system, [{"id": t, "response": self.outputs[system, t]} for t in self.criteria]
            )
        responses = [flag for system in systems for flag in ("--responses", system)]
        try:
            command = ["judge", *self.flags, *responses, *more]
            return CliRunner().invoke(app, command, catch_exceptions=False).exit_code
        except Killed:
            return None


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize("seed", range(4))
def test_no_paid_answer_is_lost_or_paid_for_again(server, monkeypatch, provider, seed):
    story = Story(server, provider, seed, monkeypatch)
    choose = story.random.choice
    size = ["--batch-size", choose(["1", "2"])]
    for _ in range(8):
        story.provider.is_paused = choose([True, False])
        story.writes_left = choose([None, story.random.randrange(4), story.random.randrange(12)])
        systems = choose([SYSTEMS, SYSTEMS, SYSTEMS[:1], SYSTEMS[1:]])
        assert story.run(systems, *size, "--no-wait", "--limit", choose("001")) in {0, 3, None}
        for _ in range(choose([0, 1, 2])):
            story.edit()
    story.provider.is_paused, story.writes_left = False, None
    assert story.run(SYSTEMS, *size) == 0

    stored = Counter(line["reason"] for line in read_jsonl() if not line["reused"])
    assert stored == Counter(story.paid.keys())
    assert len(set(story.paid.values())) == len(story.paid) >= 4
    assert not Path("predictions.jsonl.batches").exists()


def test_a_live_run_does_not_pay_for_what_a_job_is_asking(cli, server, tasks):
    server.respond = BatchProvider()
    server.respond.is_paused = True
    cli("judge", *tasks, *server.flags, "--batch-api", "--no-wait", code=3)
    sent = len(server.requests)
    assert "--batch-api" in cli("judge", *tasks, *server.flags, code=2).err
    assert len(server.requests) == sent
