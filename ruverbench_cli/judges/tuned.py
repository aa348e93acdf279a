"""A judge file with its members' settings worked out."""

import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import orjson

from ruverbench_cli.core import identities
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import EDITED, TUNED, Case, Criterion, Dataset, Run
from ruverbench_cli.core.settings import VERDICT_SETTINGS, Settings, is_judge_file, load_settings
from ruverbench_cli.judges.judge import Assignment, Judge
from ruverbench_cli.judges.judge_file import JudgeFile, MemberTable, read_judge_file
from ruverbench_cli.judges.rule import Reads

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Member:
    name: str
    judge: Judge
    reads: Reads
    draws_all: bool


class ComposedJudge(Judge):
    """It makes no request of its own. Its run holds the verdicts that its members' add up to."""

    def __init__(self, path: Path, file: JudgeFile, flags: Mapping[str, Any]) -> None:
        self.path, self.file, self.rule = path, file, file.rule
        self.members = [
            Member(name, member_judge(table, name, path, flags), table.reads, table.all_votes)
            for name, table in file.members.items()
        ]
        super().__init__(self.members[0].judge.settings)
        self.model = path.name

    @cached_property
    def digest(self) -> str:
        """Of all that decides a verdict."""
        members = [
            (identities.run_hash(m.judge.grader), m.reads, m.draws_all) for m in self.members
        ]
        return identities.digest(members, list(map(asdict, self.rule)), self.file.context)

    @property
    def is_as_tuned(self) -> bool:
        return self.file.held_out.of == self.digest

    @property
    def is_edited(self) -> bool:
        """A file that was written by hand from the start is neither as tuned nor edited."""
        return bool(self.file.held_out.of) and not self.is_as_tuned

    @cached_property
    def grader(self) -> Run:
        prompt_hash = identities.digest(self.digest, sorted(self._held_out.items()))
        params = orjson.dumps({EDITED: True}).decode() if self.is_edited else ""
        return Run(judge=self.model, prompt_style=TUNED, prompt_hash=prompt_hash, params=params)

    def run(self, dataset: Dataset) -> Run:
        if list(dataset.context) != self.file.context:
            wanted = " ".join(f"--context {name}" for name in self.file.context) or "no --context"
            raise UsageError(f"{self.path}: was tuned with {wanted}; give it the same")
        params = super().run(dataset).params
        return replace(
            self.grader, dataset=dataset.name, system=dataset.system or "", params=params
        )

    def held_out(self, dataset: Dataset, case: Case, criterion: Criterion) -> str:
        """The log's field of that name."""
        keys = (identities.tuned_key(case, each) for each in (None, criterion))
        return next((self._held_out[key] for key in keys if key in self._held_out), "")

    @cached_property
    def _held_out(self) -> dict[str, str]:
        kinds = ("yes", "no", "not_applicable", "taught") if self.is_as_tuned else ("taught",)
        return {key: kind for kind in kinds for key in getattr(self.file.held_out, kind).split()}

    def assignment_of(self, member: Member, whole: Assignment, **changes: Any) -> Assignment:
        part_of = self.grader.prompt_hash
        return replace(
            whole, judge=member.judge, draw_all=member.draws_all, part_of=part_of, **changes
        )


def member_judge(table: MemberTable, name: str, path: Path, flags: Mapping[str, Any]) -> Judge:
    own = dict(table.model_extra or {})
    if isinstance(own.get("template"), str):
        own["template"] = os.path.normpath(path.parent / own["template"])
    settings = load_settings({**flags, "model": table.model}, member=(own, f"{path} [{name}]"))
    return Judge(settings)


def open_judge(settings: Settings) -> Judge:
    """The judge that `model` names: a model, or a file that `tune` wrote."""
    if not is_judge_file(settings.model):
        return Judge(settings)
    path = Path(settings.model or "")
    if fixed := sorted(settings.flags.keys() & VERDICT_SETTINGS):
        raise UsageError(f"{path} sets {fixed[0]} for each of its members; edit the file instead")
    judge = ComposedJudge(path, read_judge_file(path), settings.flags)
    if judge.is_edited:
        _warn_of_change(path, judge.digest)
    return judge


def members_of(judge: Judge) -> list[Judge]:
    """The judges that make its calls."""
    return [each.judge for each in judge.members] if isinstance(judge, ComposedJudge) else [judge]


@cache
def _warn_of_change(path: Path, digest: str) -> None:
    log.warning(
        "%s, or a judge that it names, has changed since `tune` wrote it. Its held-out verdicts "
        "no longer apply, so its agreement with the labels that tuned it may be flattered.",
        path,
    )
