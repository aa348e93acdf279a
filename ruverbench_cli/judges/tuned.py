"""The judge that `tune` wrote: weighted members, asked in stages. `docs/judges.md` has its file."""

import logging
import os
import textwrap
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ruverbench_cli.core import identities
from ruverbench_cli.core.config import MemberSource, load_settings
from ruverbench_cli.core.errors import InputError, UsageError
from ruverbench_cli.core.files.text import MB, read_text
from ruverbench_cli.core.identities import digest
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
from ruverbench_cli.judges.combining import Reads, Stage
from ruverbench_cli.judges.judge import Answers, Judge, Ruling, Step, as_params
from ruverbench_cli.judges.view import View

log = logging.getLogger(__name__)

_ANSWERS: dict[int, Answer] = {
    combining.YES: True,
    combining.NO: False,
    combining.NOT_APPLICABLE: NOT_APPLICABLE,
}
_MemberOpener = Callable[[Settings, bool], Judge]
"""Makes a member from its settings, and whether it draws all of its votes."""

_Number = Annotated[float, Field(allow_inf_nan=False, strict=True)]
_SEAL = "# `tune` replaces this file only while it matches: "


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class MemberTable(BaseModel):
    """Its other keys are a judge's settings."""

    model_config = ConfigDict(frozen=True, extra="allow")

    model: str
    reads: Reads = "verdict"
    all_votes: bool = False


class StageTable(_Table):
    weights: Annotated[dict[str, Annotated[_Number, Field(gt=0)]], Field(min_length=1)]
    bias: _Number = 0.0
    margin: Annotated[_Number, Field(ge=0)] = 0.0


class HeldOutTable(_Table):
    """Digests with spaces between them: the items, or for `taught` the outputs, of each kind."""

    of: str = ""
    """The digests of the judge that these were worked out for, under each protocol."""
    yes: str = ""
    no: str = ""
    not_applicable: str = ""
    taught: str = ""


class JudgeFile(_Table):
    context: list[str] = []
    members: Annotated[dict[str, MemberTable], Field(min_length=1)]
    stages: Annotated[list[StageTable], Field(min_length=1)]
    held_out: HeldOutTable = HeldOutTable()

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        asked: set[str] = set()
        for number, stage in enumerate(self.stages, 1):
            if unknown := stage.weights.keys() - self.members.keys():
                raise ValueError(f"stage {number} weighs {min(unknown)!r}, which is no member")
            if stage.weights.keys() <= asked:
                raise ValueError(f"stage {number} asks no further member")
            if sum(stage.weights.values()) <= abs(stage.bias):
                raise ValueError(f"in stage {number}, no answers could outweigh the bias")
            asked.update(stage.weights)
        if unused := self.members.keys() - asked:
            raise ValueError(f"no stage weighs the member {min(unused)!r}")
        if self.stages[-1].margin:
            raise ValueError("the last stage has a margin, and no stage to pass on to")
        return self

    @property
    def rule(self) -> tuple[Stage, ...]:
        names = list(self.members)
        return tuple(
            Stage(tuple(map(names.index, s.weights)), tuple(s.weights.values()), s.bias, s.margin)
            for s in self.stages
        )


def read_judge_file(path: Path) -> JudgeFile:
    try:
        return JudgeFile.model_validate(tomllib.loads(read_text(path, 10 * MB)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: is not valid TOML: {error}") from None
    except ValidationError as error:
        # The value is left out of the message: it could be a key typed in the wrong place.
        first = error.errors()[0]
        where = ".".join(str(at + 1 if isinstance(at, int) else at) for at in first["loc"])
        cause = ": ".join(filter(None, [where, first["msg"].removeprefix("Value error, ")]))
        raise InputError(f"{path}: is not a judge file as `tune` writes it: {cause}") from None


def judge_file_text(file: JudgeFile, remarks: Sequence[str]) -> str:
    tables = file.model_dump(exclude_defaults=True)
    held_out = {kind: textwrap.fill(text, 96) for kind, text in tables.pop("held_out", {}).items()}
    stages = tables.pop("stages")
    parts = [
        "\n#\n".join(map(_comment, remarks)) + "\n",
        _toml(tables),
        _comment(
            "A member's signal runs from -1 (not met) to 1 (met). A criterion is met when the "
            "bias and the weighted signals add up to more than 0. A sum that is nearer to 0 than "
            "the margin goes on to the next stage."
        ),
        *(_stage_text(stage) for stage in stages),
        _comment(
            "Not for editing. Where a judge tuned without a task answers it otherwise, `score` "
            "sets that answer against your label."
        ),
        _toml({"held_out": held_out}),
    ]
    text = "\n".join(parts)
    return f"{text}\n{_SEAL}{digest(text)}\n"


def is_unedited(path: Path) -> bool:
    """By its text, since an endpoint or a comment is a person's work too."""
    text, _, seal = read_text(path, 10 * MB).rpartition(f"\n{_SEAL}")
    return seal.strip() == digest(text)


def _stage_text(stage: dict[str, Any]) -> str:
    weights = (f"weights.{_toml({name: weight})}" for name, weight in stage.pop("weights").items())
    return f"[[stages]]\n{''.join(weights)}{_toml(stage)}"


def _toml(table: dict[str, Any]) -> str:
    return tomli_w.dumps(table, multiline_strings=True)


def _comment(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(printable, 100, initial_indent="# ", subsequent_indent="# ")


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
