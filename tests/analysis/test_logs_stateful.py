"""Seeded histories of work on folders of logs, held against a plain model of the truth.

The configured judge is exact. Others, and another model under its name, pass everything.
"""

import os
import random
import re
import shutil
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from statistics import fmean

import pytest

from ruverbench_cli import api
from ruverbench_cli.cli.main import load_command
from tests.support.log_team import fill_blanks, judging, serving, write_log, write_rules
from tests.support.server import Server

WORDS = ("alpha", "beta", "gamma", "delta")
STEPS = 16
MIN_SCORE, MAX_DROP = 0.6, 0.05


class Team:
    """`logs` and `words` are the truth. Each log is a prompt and a reply for each system."""

    def __init__(self, dice, cli, servers):
        self.dice, self.cli, self.servers = dice, cli, servers
        self.words, self.folders, self.logs = list(WORDS[:2]), ["first", "second"], {}
        self.made, self.done = 0, []
        for _ in range(3):
            self.add_logs()
        for folder in self.folders:
            cli(*judging(folder))

    def new_name(self, stem):
        self.made += 1
        return f"{stem}{self.made}"

    def reply(self):
        return "Says " + " ".join(word for word in WORDS if self.dice.random() < 0.7)

    def write(self):
        write_rules([f"Has {word}" for word in self.words])
        for at, folder in enumerate(self.folders):
            shutil.rmtree(folder, ignore_errors=True)
            for name, (prompt, *replies) in self.logs.items():
                write_log(f"{folder}/{name}.json", prompt, replies[at])

    def some(self):
        return self.dice.sample(sorted(self.logs), self.dice.choice([1, 2, len(self.logs)]))

    def add_logs(self):
        for _ in range(2):
            self.logs[self.new_name("t")] = [self.new_name("q"), self.reply(), self.reply()]
        self.write()

    def delete_log(self):
        if len(self.logs) > 3:
            del self.logs[self.some()[0]]

    def edit_logs(self):
        at, is_bad = self.dice.choice([1, 2]), self.dice.random() < 0.5
        for name in self.some():
            self.logs[name][at] = "Says nothing" if is_bad else self.reply()

    def rename_logs(self):
        for name in self.some():
            self.logs[self.new_name(self.dice.choice(["t", "web/t"]))] = self.logs.pop(name)

    def swap_logs(self):
        names = self.some()
        shuffled = self.dice.sample([self.logs[name] for name in names], len(names))
        self.logs.update(zip(names, shuffled, strict=True))

    def rename_folder(self):
        # A folder is known again by what it held when it was last judged.
        self.judge()
        at = self.dice.randrange(2)
        self.folders[at] = str(Path(self.folders[at]).rename(self.new_name("folder")))
        self.judge()

    def change_rules(self):
        self.words = self.dice.sample(WORDS, self.dice.randint(1, 3))

    def reorder_rules(self):
        self.dice.shuffle(self.words)

    def judge(self, *flags):
        self.cli(*judging(*self.dice.sample(self.folders, 2)), *flags)

    def judge_at_moved_server(self):
        self.judge("--base-url", self.servers["moved"].url)

    def judge_at_other_server(self):
        self.judge("--base-url", self.servers["other"].url)

    def try_another_judge(self):
        self.judge("--model", "cheap", "--base-url", self.servers["other"].url)

    def try_lexical(self):
        self.judge("--model", "lexical")

    def label(self):
        if "holds other tasks" in self.cli("review", code=None).err:
            # No log is left with its name or its text.
            Path("labels.csv").unlink()
            self.cli("review")
        fill_blanks()

    def score(self, at):
        replies = (log[at + 1] for log in self.logs.values())
        return fmean(word in reply for reply in replies for word in self.words)

    def gates(self):
        """Each gate, and whether the truth lets it pass."""
        old, new = map(self.score, range(2))
        is_no_drop = new - old >= -MAX_DROP - 1e-9
        return {
            ("score", "--min-score", MIN_SCORE): min(old, new) >= MIN_SCORE - 1e-9,
            ("score", "--run", self.folders[1], "--min-score", MIN_SCORE): new >= MIN_SCORE - 1e-9,
            ("compare", "--fail-on-regression", "--baseline", self.folders[0]): is_no_drop,
            ("compare", "--fail-on-regression"): is_no_drop,
        }

    def check_labels(self):
        """Every label that counts is true of the text that it now stands beside."""
        for result in api.score(labels="labels.csv"):
            if result.dataset.system in self.folders and result.dataset.outputs_loaded:
                at = self.folders.index(result.dataset.system) + 1
                for (case_id, name), label in result.dataset.gold.items():
                    word = result.dataset.criterion(case_id, name).text.split()[-1]
                    assert label.met == (word in self.logs[case_id][at]), self.done


ACTIONS = [
    *["judge", "label", "edit_logs"] * 2,
    *("add_logs", "delete_log", "rename_logs", "swap_logs", "rename_folder"),
    *("change_rules", "reorder_rules"),
    *("judge_at_moved_server", "judge_at_other_server", "try_another_judge", "try_lexical"),
]


@pytest.fixture
def servers(server, monkeypatch):
    # Building a command's options anew for each of hundreds of calls is slow, and not under test.
    monkeypatch.setattr("ruverbench_cli.cli.main.load_command", cache(load_command))
    monkeypatch.setenv("JUDGE_MODEL", "scripted")
    monkeypatch.setenv("JUDGE_BASE_URL", server.url)
    with ExitStack() as stack:
        others = {name: stack.enter_context(Server()) for name in ("moved", "other")}
        server.respond = others["moved"].respond = serving("big")
        others["other"].respond = serving("small", is_lenient=True)
        yield others | {"configured": server}


@pytest.mark.parametrize("seed", range(int(os.environ.get("RUVERBENCH_TEST_HISTORIES", "4"))))
def test_no_wrong_pass_and_no_label_that_changes_its_meaning(cli, servers, seed):
    team = Team(random.Random(seed), cli, servers)
    for _ in range(STEPS):
        team.done.append(team.dice.choice(ACTIONS))
        getattr(team, team.done[-1])()
        team.write()
        for gate, may_pass in team.gates().items():
            assert may_pass or cli(*gate, code=None).code != 0, (team.done, gate)
        if Path("labels.csv").exists():
            team.check_labels()
    # The exact judge was never asked the same twice, under whatever names.
    exact = [r.prompt for name in ("configured", "moved") for r in servers[name].requests]
    asked = [re.sub(r'id="r\d"', "", prompt) for prompt in exact if "Say hello" not in prompt]
    assert len(asked) == len(set(asked))

    # Whatever happened, good work that is judged and labelled passes again.
    for log in team.logs.values():
        log[1:] = [" ".join(WORDS)] * 2
    team.write()
    team.judge()
    for system in {each["system"] for each in cli("history", "--json").json["evaluations"]}:
        if system not in team.folders:
            cli("retire", system)
    team.label()
    for gate in team.gates():
        cli(*gate, "--labels", "labels.csv")
