"""Seeded histories of a team's work, with every gate held against a plain model of the truth."""

import os
import random
import shutil
from functools import cache
from pathlib import Path
from statistics import fmean

import pytest
from typer.testing import CliRunner

from ruverbench_cli.cli.main import app, load_command
from tests.support.server import error, verdicts
from tests.support.team import WORDS, fill_truthfully, has_word, write_responses, write_tasks

SYSTEMS = ("v1", "v2")
TEXTS = ("alpha beta", "alpha", "beta", "nothing")
STEPS = 14
MIN_SCORE, MAX_DROP = 0.6, 0.05


def run(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False).exit_code


class Team:
    """`texts` and `points` are the truth. A file that is gone means what was judged last."""

    def __init__(self, dice, server):
        self.dice, self.server = dice, server
        self.points, self.count, self.settings = (1, 1), 8, []
        self.texts = {system: [TEXTS[0]] * self.count for system in SYSTEMS}
        self.judged = {}
        self.is_lenient = False
        self.log, self.moves, self.done = "predictions.jsonl", 0, []
        self.write(*SYSTEMS)
        for system in SYSTEMS:
            self.judge([system])

    def write(self, *systems):
        write_tasks(count=self.count, points=self.points)
        for system in systems:
            write_responses(f"{system}.jsonl", self.texts[system])

    def score(self, system):
        earned = [
            sum(points for word, points in zip(WORDS, self.points, strict=True) if word in text)
            for text in self.texts[system]
        ]
        return fmean(earned) / sum(self.points)

    def judge(self, systems=None, fails=0.0):
        systems = systems or self.dice.sample(SYSTEMS, self.dice.choice([1, 2, 2]))
        self.write(*systems)
        failing = {n for n in range(self.count) if self.dice.random() < fails}

        def respond(request):
            if any(f"q{n}\n" in request.prompt for n in failing):
                return error(400, "no")
            return verdicts(request) if request.body["model"] == "lenient" else has_word(request)

        self.server.respond = respond
        model = [
            "--model",
            "lenient" if self.is_lenient else "exact",
            "--base-url",
            self.server.url,
        ]
        files = [part for system in systems for part in ("--responses", f"{system}.jsonl")]
        flags = [*model, *self.settings, "--batch-size", 2, "--retries", 0, "--out", self.log]
        run("judge", "--tasks", "tasks.jsonl", *files, *flags)
        self.judged |= {system: list(self.texts[system]) for system in systems}

    def judge_with_failures(self):
        self.judge(fails=0.3)

    def edit_responses(self):
        system, text = self.dice.choice(SYSTEMS), self.dice.choice(TEXTS)
        share = self.dice.choice([0.2, 1, 1])
        self.texts[system] = [text if self.dice.random() < share else t for t in self.texts[system]]
        self.write(system)

    def edit_and_judge(self):
        self.edit_responses()
        self.judge(list(SYSTEMS))

    def edit_points(self):
        self.points = self.dice.choice([(1, 1), (9, 1), (1, 9)])
        self.write()

    def add_tasks(self):
        self.count += 7
        for texts in self.texts.values():
            texts += [self.dice.choice(TEXTS)] * 7
        self.write(*SYSTEMS)

    def change_settings(self):
        self.settings = self.dice.choice([[], ["--max-tokens", 99], ["--prompt-style", "strict"]])

    def label(self):
        if run("review", self.log, "--size", 200) == 0:
            fill_truthfully()

    def lose_responses(self):
        system = self.dice.choice(SYSTEMS)
        Path(f"{system}.jsonl").unlink(missing_ok=True)
        judged = self.judged[system]
        self.texts[system] = judged + self.texts[system][len(judged) :]

    def move_folder(self):
        self.moves += 1
        os.chdir(shutil.copytree(".", Path("..", f"moved{self.moves}")))

    def concatenate(self):
        lines = Path(self.log).read_bytes().splitlines(keepends=True)
        cut = self.dice.randrange(len(lines))
        self.log = self.dice.choice([self.log, f"joined{len(self.done)}.jsonl"])
        Path(self.log).write_bytes(b"".join(lines[cut:] + lines[:cut]))

    def gates(self):
        """Each gate, and whether the truth lets it pass."""
        old, new = map(self.score, SYSTEMS)
        allowed = {
            ("score", "--run", "v2", "--min-score", MIN_SCORE): new >= MIN_SCORE - 1e-9,
            ("score", "--min-score", MIN_SCORE): min(old, new) >= MIN_SCORE - 1e-9,
            ("compare", "--max-drop", MAX_DROP): new - old >= -MAX_DROP - 1e-9,
            ("compare", "--run", "v2", "--run", "v1", "--fail-on-regression"): new - old
            >= -MAX_DROP - 1e-9,
        }
        labelled = {(*gate, "--labels", "labels.csv"): ok for gate, ok in allowed.items()}
        # Only labels can see through a judge that passes everything.
        return ({} if self.is_lenient else allowed) | (
            labelled if Path("labels.csv").exists() else {}
        )


ACTIONS = [
    *["judge", "edit_and_judge", "label"] * 2,
    *("judge_with_failures", "edit_responses", "edit_points", "add_tasks", "change_settings"),
    *("lose_responses", "move_folder", "concatenate"),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("RUVERBENCH_TEST_HISTORIES", "6"))))
def test_no_gate_passes_that_the_truth_fails(server, seed, monkeypatch):
    # Building a command's options anew for each of hundreds of calls is slow, and not under test.
    monkeypatch.setattr("ruverbench_cli.cli.main.load_command", cache(load_command))
    Path("team").mkdir()
    monkeypatch.chdir("team")
    dice = random.Random(seed)
    team = Team(dice, server)
    team.is_lenient = seed % 3 == 2
    for _ in range(STEPS):
        team.done.append(dice.choice(ACTIONS))
        getattr(team, team.done[-1])()
        for gate, may_pass in team.gates().items():
            if not may_pass:
                assert run(*gate, team.log) != 0, (team.done, gate)

    # Whatever happened, good work that is judged and labelled passes again.
    team.texts = {system: [TEXTS[0]] * team.count for system in SYSTEMS}
    team.judge(list(SYSTEMS))
    team.label()
    assert {gate: run(*gate, team.log) for gate in team.gates()} == dict.fromkeys(team.gates(), 0)
