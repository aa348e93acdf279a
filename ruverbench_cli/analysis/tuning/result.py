"""What tuning found, and the judge file that holds it."""

from dataclasses import dataclass
from typing import Literal

from ruverbench_cli.analysis.tuning.candidates import Candidate
from ruverbench_cli.analysis.tuning.gathering import Labelled, Material, Stored
from ruverbench_cli.analysis.tuning.members import Members
from ruverbench_cli.analysis.tuning.search import Choice, choose
from ruverbench_cli.core.identities import tuned_key
from ruverbench_cli.judges import rule
from ruverbench_cli.judges.judge_file import HeldOutTable, JudgeFile, StageTable
from ruverbench_cli.judges.tuned import ComposedJudge

_KINDS = {rule.YES: "yes", rule.NOT_APPLICABLE: "not_applicable"}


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
class Tuning:
    material: Material
    choice: Choice
    today: int | None
    target: float | None
    lesson: Lesson | None = None

    def members(self, candidate: Candidate) -> list[Stored]:
        return [self.material.judges[member] for member in candidate.members]


def tune(material: Material, today: int | None, target: float | None) -> Tuning:
    return Tuning(material, choose(material.table, material.tariff, today, target), today, target)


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
    digest = ComposedJudge(members.path, file, {}).digest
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
