"""The judge that `tune` wrote: weighted members, asked in stages."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ruverbench_cli.core import identities
from ruverbench_cli.core.config import MemberSource, load_settings
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import (
    EDITED,
    NOT_APPLICABLE,
    TUNED,
    Answer,
    Case,
    Criterion,
    Dataset,
    Run,
    Verdict,
)
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges import combining
from ruverbench_cli.judges.combining import Reads
from ruverbench_cli.judges.judge import Answers, Judge, Ruling, Step, as_params
from ruverbench_cli.judges.judge_file import JudgeFile, MemberTable
from ruverbench_cli.judges.view import View

log = logging.getLogger(__name__)

_ANSWERS: dict[int, Answer] = {
    combining.YES: True,
    combining.NO: False,
    combining.NOT_APPLICABLE: NOT_APPLICABLE,
}
_MemberOpener = Callable[[Settings, bool], Judge]
"""Makes a member from its settings, and whether it draws all of its votes."""


@dataclass(frozen=True)
class Member:
    name: str
    judge: Judge
    reads: Reads


class TunedJudge(Judge):
    def __init__(
        self,
        path: Path,
        file: JudgeFile,
        flags: Mapping[str, Any],
        open_member: _MemberOpener,
        as_paper: bool = False,
        *,
        is_found: bool = False,
    ) -> None:
        """`is_found` is for a file that only `ruverbench.toml` named."""
        self._reopen = partial(TunedJudge, path, file, flags, open_member, is_found=is_found)
        self.path, self._file, self._rule = path, file, file.rule
        self._members = [
            Member(
                name,
                open_member(
                    member_settings(table, name, path, flags, is_found).but(as_paper=as_paper),
                    table.all_votes,
                ),
                table.reads,
            )
            for name, table in file.members.items()
        ]
        self.members = [member.judge for member in self._members]
        super().__init__(self.members[0].settings)

    @cached_property
    def twin(self) -> "TunedJudge":
        """Under the other protocol."""
        return self._reopen(not self.settings.as_paper)

    @cached_property
    def digest(self) -> str:
        """Of all that decides a verdict."""
        tables = zip(self.members, self._file.members.values(), strict=True)
        members = [(judge.key, table.reads, table.all_votes) for judge, table in tables]
        return identities.digest(members, list(map(asdict, self._rule)), self._file.context)

    @property
    def is_edited(self) -> bool:
        """A file that was written by hand from the start is neither as tuned nor edited."""
        return self.digest not in (self._file.held_out.of.split() or [self.digest])

    @cached_property
    def prompt_hash(self) -> str:
        return identities.digest(self.digest, sorted(self._held_out.items()))

    @cached_property
    def identity(self) -> Run:
        params = as_params({EDITED: True} if self.is_edited else {})
        return Run(
            judge=self.path.name, prompt_style=TUNED, prompt_hash=self.prompt_hash, params=params
        )

    def run(self, dataset: Dataset) -> Run:
        if list(dataset.context) != self._file.context:
            wanted = " ".join(f"--context {name}" for name in self._file.context) or "no --context"
            raise UsageError(f"{self.path}: was tuned with {wanted}; give it the same")
        if self.is_edited and dataset.is_release == self.settings.as_paper:
            _warn_of_change(self.path, self.digest)
        return super().run(dataset)

    def steps(self, view: View, criteria: Sequence[Criterion], answers: Answers) -> Iterator[Step]:
        asked: list[int] = []
        for number, stage in enumerate(self._rule):
            added = sorted(set(stage.members).difference(asked))
            asked += added
            due = [s for at in added for s in self.members[at].next_steps(view, criteria, answers)]
            yield from due
            heard = {c: all_of for c in criteria if (all_of := self._heard(asked, c, answers))}
            criteria = []
            for (criterion, said), ended, code, total in self._decided(heard):
                # Asking again can mend a failed call, so nothing is decided without it.
                has_failed = any(each.has_failed for each in said.values())
                if ended > number and not has_failed:
                    criteria.append(criterion)
                else:
                    answer = None if has_failed else _ANSWERS.get(code)
                    yield self._ruling(view.case, criterion, answer, total, list(said.values()))
            # The next stage waits for the whole of this one, so that its batches are full.
            if due or not criteria:
                return

    def warnings(self, judged: Sequence[tuple[Criterion, Answers]]) -> Iterator[str]:
        for member in self._members:
            said = [v for each in judged if (v := member.judge.verdict(*each)) and not v.exact]
            lacking = sum(v.met is not None and v.probability is None for v in said)
            if member.reads == "probability" and 2 * lacking > len(said):
                yield (
                    f"{member.name} gave no probability with {lacking} of {len(said)} verdicts. "
                    "Those go on to any later stage, or are missing, so the tuned cost and "
                    "accuracy do not hold. It needs `confidence = true` and a server that gives "
                    "log-probabilities."
                )

    def _heard(
        self, asked: Sequence[int], criterion: Criterion, answers: Answers
    ) -> dict[int, "_Heard"]:
        """By member. Empty until all of those that were asked have had their last word."""
        heard = {}
        for at in asked:
            member = self._members[at]
            if (verdict := member.judge.verdict(criterion, answers)) is None:
                return {}
            samples = list(answers.samples(member.judge, criterion).values())
            heard[at] = _Heard(member, verdict, samples)
        return heard

    def _decided(
        self, heard: Mapping[Criterion, Mapping[int, "_Heard"]]
    ) -> Iterator[tuple[tuple[Criterion, Mapping[int, "_Heard"]], int, int, float]]:
        """For each item: the stage at which it ends, its answer's code, and its sum."""
        if not heard:
            return
        signals = np.full((len(heard), len(self._members)), np.nan)
        not_applicable = np.zeros(signals.shape, bool)
        for at in next(iter(heard.values())):
            own = [said[at] for said in heard.values()]
            numbers = np.array([each.numbers for each in own], float).T
            signals[:, at] = combining.signal(self._members[at].reads, *numbers)
            not_applicable[:, at] = [each.verdict.status == NOT_APPLICABLE for each in own]
        outcome = combining.decide(self._rule, signals, not_applicable)
        columns = (each.tolist() for each in (outcome.stages, outcome.answers, outcome.sums))
        yield from zip(heard.items(), *columns, strict=True)

    def _ruling(
        self,
        case: Case,
        criterion: Criterion,
        answer: Answer | None,
        total: float,
        heard: Sequence["_Heard"],
    ) -> Ruling:
        account = "; ".join(each.text for each in heard)
        if answer is None:
            causes = [each.verdict.status for each in heard if each.verdict.answer is None]
            error = account if causes else f"the answers decide nothing: {account}"
            return Ruling(self, criterion, Verdict(None, (causes or ["error"])[-1], error=error))
        met = answer if isinstance(answer, bool) else None
        if met is not None and (len(heard) > 1 or heard[0].member.reads != "verdict"):
            account += f"; sum {total:+.2f}"
        agreeing = [each for each in heard if each.verdict.answer == answer]
        grounds = (agreeing or heard)[-1].grounds
        verdict = Verdict(
            met,
            NOT_APPLICABLE if met is None else "ok",
            f"[{account}] {grounds.reason}".strip(),
            shortened=any(each.grounds.shortened for each in heard),
            evidence=grounds.evidence,
            evidence_found=grounds.evidence_found,
            citations=grounds.citations,
            condition=grounds.condition,
            dropped_citations=grounds.dropped_citations,
        )
        keys = _keys(case, criterion) if self._held_out else ()
        held_out = next((self._held_out[key] for key in keys if key in self._held_out), "")
        members = {each.member.name: each.member.judge for each in heard}
        return Ruling(self, criterion, verdict, heard=members, held_out=held_out)

    @cached_property
    def _held_out(self) -> dict[str, str]:
        table = self._file.held_out
        is_as_tuned = self.digest in table.of.split()
        kinds = ("yes", "no", "not_applicable", "taught") if is_as_tuned else ["taught"]
        return {key: kind for kind in kinds for key in getattr(table, kind).split()}


@dataclass(frozen=True, slots=True)
class _Heard:
    """One member on one item."""

    member: Member
    verdict: Verdict
    samples: Sequence[Verdict]

    @property
    def numbers(self) -> tuple[bool | None, float | None, int, int]:
        """What `signal` takes."""
        votes = [sample.met for sample in self.samples if self.verdict.status != NOT_APPLICABLE]
        return self.verdict.met, self.verdict.probability, votes.count(True), votes.count(False)

    @property
    def has_failed(self) -> bool:
        return all(sample.status == "error" for sample in self.samples)

    @property
    def text(self) -> str:
        verdict, name = self.verdict, self.member.name
        if verdict.answer is None:
            return f"{name} has no verdict ({verdict.error or verdict.status})"
        said = {True: "met", False: "not met", None: "not applicable"}[verdict.met]
        if self.member.reads == "probability" and verdict.met is not None:
            known = verdict.probability is not None
            said += f" (p {verdict.probability:.2f})" if known else " without a probability"
        return f"{name} says {said}"

    @property
    def grounds(self) -> Verdict:
        """The last sample that bears its verdict out."""
        own = self.verdict.met, self.verdict.status
        return next((s for s in reversed(self.samples) if (s.met, s.status) == own), self.verdict)


def member_settings(
    table: MemberTable, name: str, path: Path, flags: Mapping[str, Any], is_found: bool = False
) -> Settings:
    own = dict(table.model_extra or {})
    if isinstance(own.get("template"), str):
        own["template"] = os.path.normpath(path.parent / own["template"])
    member = MemberSource(own, path, name, is_found)
    return load_settings({**flags, "model": table.model}, member=member)


def _keys(case: Case, criterion: Criterion) -> Iterator[str]:
    """Each name that a judge file may have for the item, or for its output."""
    yield from (identities.tuned_key(case, each) for each in (None, criterion))
    for former in case.former_hashes():
        yield from (identities.tuned_key(case, each, former) for each in (None, criterion))


@cache
def _warn_of_change(path: Path, digest: str) -> None:
    log.warning(
        "%s, or a judge that it names, has changed since `tune` wrote it. Its held-out verdicts "
        "no longer apply, so its agreement with the labels that tuned it may be flattered.",
        path,
    )
