"""Fully labelled sets of verdicts, from which a few tasks at a time are given to `tune`."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ruverbench_cli import api
from ruverbench_cli.analysis.tuning.candidates import Matrix, Tariff
from ruverbench_cli.analysis.tuning.gathering import gather


@dataclass(frozen=True)
class Pool:
    names: list[str]
    table: Matrix
    tariff: Tariff

    def split(self, generator: np.random.Generator, tasks: int) -> tuple[Matrix, Matrix]:
        """So many random tasks, and all the others."""
        drawn = generator.choice(np.unique(self.table.task), tasks, replace=False)
        is_drawn = np.isin(self.table.task, drawn)
        return self.table.rows(is_drawn), self.table.rows(~is_drawn)


def recorded(folder: Path, judges: Sequence[str] = ()) -> Pool:
    """`folder` has `tasks.jsonl` and `verdicts/`. `lexical` is run here."""
    tasks, verdicts = folder / "tasks.jsonl", folder / "verdicts"
    files = [verdicts / f"{name}.jsonl" for name in judges if name != "lexical"]
    with tempfile.TemporaryDirectory() as scratch:
        if "lexical" in judges:
            files.insert(0, Path(scratch, "lexical.jsonl"))
            api.judge(api.load(tasks), out=files[0], model="lexical")
        material = gather(api.score(*files or sorted(verdicts.iterdir()), tasks=tasks), {})
    return Pool([judge.name for judge in material.judges], material.table, material.tariff)


def simulated(
    generator: np.random.Generator,
    skills: Sequence[float],
    leniencies: Sequence[float],
    tasks: int = 3000,
    criteria: int = 8,
) -> Pool:
    """Made-up judges, each dearer than the one before. Skill 0 is a coin flip.

    Tasks differ in quality, and judges with any skill err together on an item and on a task.
    """
    task = np.repeat(np.arange(tasks), criteria)
    gold = generator.random(len(task)) < generator.beta(3, 1.5, tasks)[task]
    misleading = generator.normal(0, 0.5, len(task)) + generator.normal(0, 0.3, tasks)[task]
    noise = generator.normal(0, 1, (len(task), len(skills)))
    verdicts = np.sign(np.outer(2.0 * gold - 1 + misleading, skills) + leniencies + noise)
    table = Matrix(verdicts, verdicts, np.zeros(verdicts.shape, bool), gold, 0 * task, task, task)
    each_call = np.tile(np.geomspace(1e-4, 1e-2, len(skills)), (tasks, 1))
    tariff = Tariff(0 * each_call, each_call, np.ones(each_call.shape), np.full(tasks, criteria))
    return Pool([f"judge {number}" for number in range(len(skills))], table, tariff)
