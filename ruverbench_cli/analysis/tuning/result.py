"""What tuning found: each candidate's figures, the weak criteria, and the judge file."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ruverbench_cli.analysis.stats.intervals import Interval, around, t_quantile
from ruverbench_cli.analysis.tuning.candidates import Candidate, Kind
from ruverbench_cli.analysis.tuning.costs import Cost
from ruverbench_cli.analysis.tuning.gathering import Labelled, Material, StoredJudge
from ruverbench_cli.analysis.tuning.members import Members
from ruverbench_cli.analysis.tuning.search import Choice, Tested, choose
from ruverbench_cli.core.identities import tuned_key
from ruverbench_cli.judges import combining
from ruverbench_cli.judges.combining import MISSING
from ruverbench_cli.judges.judge_file import HeldOutTable, JudgeFile, StageTable
from ruverbench_cli.judges.registry import plain_judge
from ruverbench_cli.judges.tuned import TunedJudge

_SHORT_LIST = 8
_LEAST_TO_VARY = 5
_KINDS = {combining.YES: "yes", combining.NOT_APPLICABLE: "not_applicable"}


@dataclass(frozen=True)
class Lesson:
    """What became of `--learn`."""

    outcome: Literal["kept", "not_chosen", "no_gain", "no_disagreements", "too_few_labels"]
    judge: str
    taught: list[Labelled]
    """The items whose labels the teacher could read."""
    guidance: str = ""
    tested_tasks: int = 0
    gain: float | None = None
    error: float | None = None


@dataclass(frozen=True)
class Rating:
    candidate: Candidate
    name: str
    members: list[str]
    score: float | None
    interval: Interval | None
    cost: Cost
    escalated: float | None
    coverage: float

    @property
    def kind(self) -> Kind:
        return self.candidate.kind


@dataclass(frozen=True, slots=True)
class Weak:
    criterion: str
    kind: Literal["no_judge_right", "never_varies"]
    labelled: int
    met: int
    best_right: int
    """The most labels that one judge agrees with."""


@dataclass(frozen=True)
class Tuning:
    material: Material
    choice: Choice
    today: int | None
    target: float | None
    lesson: Lesson | None = None

    def members(self, candidate: Candidate) -> list[StoredJudge]:
        return [self.material.judges[member] for member in candidate.members]

    @cached_property
    def chosen(self) -> Rating:
        return self._row(self.choice.chosen)

    @cached_property
    def plain(self) -> Rating:
        return self._row(self.choice.plain)

    @cached_property
    def rows(self) -> list[Rating]:
        """Cheapest first."""
        rows = map(self._row, self.choice.tested)
        return sorted(rows, key=lambda row: (row.cost, -(row.score or 0)))

    @property
    def singles(self) -> list[Rating]:
        return [row for row in self.rows if row.kind == "alone"]

    @cached_property
    def tasks(self) -> int:
        return len(np.unique(self.material.table.task))

    @cached_property
    def change(self) -> tuple[float, Interval] | None:
        """The chosen judge less the plain one."""
        choice = self.choice
        if choice.keeps_plain:
            return None
        gain, error = self.material.table.gain(choice.chosen.held_out, choice.plain.held_out)
        return gain, around(gain, t_quantile(self.tasks - 1) * error, -1)

    @cached_property
    def frontier(self) -> list[Rating]:
        """Those that are more accurate than every cheaper one."""
        found: list[Rating] = []
        for row in self.rows:
            if not found or (row.score or 0) > (found[-1].score or 0):
                found.append(row)
        return found

    @cached_property
    def short_list(self) -> list[Rating]:
        """The chosen and the plain judge, the best of each kind, and then the frontier."""
        best_first = sorted(self.rows, key=lambda row: -(row.score or 0))
        of_each_kind = {row.kind: row for row in reversed(best_first)}.values()
        singles = [row for row in best_first if row.kind == "alone"]
        wanted = [self.chosen, self.plain, *of_each_kind, *self.frontier[::-1], *singles]
        kept = list(dict.fromkeys(row.candidate for row in wanted))[:_SHORT_LIST]
        return [row for row in self.rows if row.candidate in kept]

    def remark(self, row: Rating) -> str:
        if row.candidate == self.chosen.candidate:
            return " (chosen)"
        is_todays = self.today is not None and row.candidate == self.plain.candidate
        return " (today)" if is_todays else ""

    def _row(self, tested: Tested) -> Rating:
        table, candidate = self.material.table, tested.candidate
        names = [member.name for member in self.members(candidate)]
        first = len(candidate.stages[0].members)
        name = " → ".join(filter(None, [" + ".join(names[:first]), " + ".join(names[first:])]))
        interval, outcome = tested.interval(table), candidate.outcome(table)
        return Rating(
            candidate,
            f"{name} with a fitted threshold" if candidate.kind == "threshold" else name,
            names,
            table.accuracy(tested.held_out) if interval else None,
            interval,
            tested.cost,
            float(outcome.stages.mean()) if candidate.kind == "cascade" else None,
            float((outcome.answers != MISSING).mean()),
        )


def tune(material: Material, today: int | None, target: float | None) -> Tuning:
    return Tuning(material, choose(material.table, material.tariff, today, target), today, target)


def weak_criteria(material: Material) -> list[Weak]:
    """Most labels first. Tasks share a criterion by its text."""
    return sorted(_weak(material), key=lambda weak: -weak.labelled)


def _weak(material: Material) -> Iterator[Weak]:
    table = material.table
    is_right = table.verdicts == np.where(table.gold, 1, -1)[:, None]
    rows: dict[str, list[int]] = {}
    for row, item in enumerate(material.items):
        rows.setdefault(item.criterion.text, []).append(row)
    for text, own in rows.items():
        count, met, best = len(own), int(table.gold[own].sum()), int(is_right[own].sum(0).max())
        if 2 * best < count:
            yield Weak(text, "no_judge_right", count, met, best)
        if count >= _LEAST_TO_VARY and met in {0, count}:
            yield Weak(text, "never_varies", count, met, best)


def judge_file(tuning: Tuning, members: Members) -> JudgeFile:
    candidate, judges = tuning.choice.chosen.candidate, tuning.material.judges
    chosen = tuning.members(candidate)
    tables = {stored.name: members.table(stored) for stored in chosen}
    if candidate.kind == "alone":
        tables = {name: t.model_copy(update={"reads": "verdict"}) for name, t in tables.items()}
    stages = [
        StageTable(
            weights={judges[m].name: w for m, w in zip(stage.members, stage.weights, strict=True)},
            bias=stage.bias,
            margin=stage.margin,
        )
        for stage in candidate.stages
    ]
    file = JudgeFile(context=list(chosen[0].run.context), members=tables, stages=stages)
    # Verdicts that cannot be made again say nothing about those that this file will give.
    is_same = all(members.judge(stored.run) for stored in chosen)
    keys = _held_out_keys(tuning) if is_same else {}
    digest = TunedJudge(members.path, file, {}, plain_judge).digest
    held_out = HeldOutTable(of=digest, **{kind: " ".join(own) for kind, own in keys.items()})
    return file.model_copy(update={"held_out": held_out})


def _held_out_keys(tuning: Tuning) -> dict[str, list[str]]:
    chosen, keys = tuning.choice.chosen, dict[str, list[str]]()
    final = chosen.candidate.outcome(tuning.material.table).answers
    for item, own, held_out in zip(tuning.material.items, final, chosen.held_out, strict=True):
        if own != held_out:
            kind = _KINDS.get(int(held_out), "no")
            keys.setdefault(kind, []).append(tuned_key(item.case, item.criterion))
    if tuning.lesson and tuning.lesson.outcome == "kept":
        outputs = (tuned_key(item.case) for item in tuning.lesson.taught)
        keys["taught"] = list(dict.fromkeys(outputs))
    return keys
