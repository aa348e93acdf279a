"""What tuning found: each candidate's figures, the weak criteria, and the judge file."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ruverbench_cli.analysis.stats.intervals import Interval, around, t_quantile
from ruverbench_cli.analysis.tuning.candidates import Candidate, Cost, Kind
from ruverbench_cli.analysis.tuning.gathering import Labelled, Material, StoredJudge
from ruverbench_cli.analysis.tuning.search import Choice, Tested, choose
from ruverbench_cli.benchmark.release import DOMAINS
from ruverbench_cli.core.config import is_from_file, unagreed_key
from ruverbench_cli.core.errors import RuverbenchError
from ruverbench_cli.core.identities import guidance_hash, tuned_key
from ruverbench_cli.core.records import Run
from ruverbench_cli.core.settings import OF_ENDPOINT, VERDICT_SETTINGS, Settings, without_secrets
from ruverbench_cli.judges import combining
from ruverbench_cli.judges.combining import MISSING
from ruverbench_cli.judges.embedded import LOCAL
from ruverbench_cli.judges.judge import Judge, default_temperature
from ruverbench_cli.judges.judge_file import (
    HeldOutTable,
    JudgeFile,
    MemberTable,
    StageTable,
    read_judge_file,
)
from ruverbench_cli.judges.registry import is_chat_model, plain_judge, under_protocol
from ruverbench_cli.judges.tuned import TunedJudge, member_settings


@dataclass(frozen=True)
class Members:
    """A log has no key's name, and only a digest of a template or guidance. This supplies them."""

    path: Path
    """Of the judge file."""
    general: Settings
    """From the options, the environment and the config."""
    tried: Sequence[Judge] = ()
    """Those that this command has run."""

    def table(self, stored: StoredJudge) -> MemberTable:
        run = stored.run
        own: dict[str, Any] = {"confidence": True} if stored.reads == "probability" else {}
        own = own if run.source_file else self._settings(run)
        if own.keys().isdisjoint(OF_ENDPOINT):
            own = self._kept_endpoint(stored) | own
        return MemberTable(
            model=run.judge_name,
            reads=stored.reads,
            all_votes=stored.draws_all,
            **own,
        )

    def judge(self, run: Run) -> Judge | None:
        """None where today's settings and prompts cannot make that run again."""
        if run.source_file:
            return None
        try:
            judge = self._open(run, self._settings(run))
        except RuverbenchError:
            return None
        return judge if judge.makes(run) else None

    def _open(self, run: Run, own: Mapping[str, Any]) -> Judge:
        fixed = {*VERDICT_SETTINGS, "extra_body"}
        flags = {name: value for name, value in self.general.flags.items() if name not in fixed}
        table = MemberTable(model=run.judge_name, **own)
        settings = member_settings(table, table.model, self.path, flags)
        return plain_judge(settings.but(as_paper=run.dataset in DOMAINS))

    def _settings(self, run: Run) -> dict[str, Any]:
        """Those that differ from the default, or from the judge's table in the config."""
        named, default = self._open(run, {}).settings, Settings()
        judges = (under_protocol(judge, run.dataset in DOMAINS) for judge in self.tried)
        tried = next((judge.settings for judge in judges if judge.makes(run)), None)
        known = [each for each in (tried, named, self.general) if each]
        values = {name: getattr(default, name) for name in VERDICT_SETTINGS} | run.parameters
        values |= {"batch_size": run.batch_size, "votes": run.votes}
        is_default = run.temperature == default_temperature(run.judge, run.votes)
        if named.temperature is not None or not is_default:
            values["temperature"] = run.temperature
        if run.prompt_style != "template":
            values["prompt_style"] = run.prompt_style
        elif template := next((each.template for each in known if each.template), None):
            values["template"] = Path(os.path.relpath(template, self.path.parent)).as_posix()
        texts = {guidance_hash(each.guidance): each.guidance for each in known if each.guidance}
        values["guidance"] = texts.get(values["guidance"])
        own = {
            name: value
            for name in VERDICT_SETTINGS
            if (value := values[name]) is not None
            if value != getattr(default, name) or value != getattr(named, name)
        }
        # Left to the config where that agrees, since the config's may hold a key as well.
        if (body := values.get("extra_body", {})) != without_secrets(named.extra_body):
            own["extra_body"] = body
        return (_endpoint(tried) if tried else {}) | own

    def _kept_endpoint(self, stored: StoredJudge) -> dict[str, Any]:
        """Of a judge that this command did not run."""
        earlier = self._earlier_endpoint(stored.run)
        if "api_key_env" in earlier and not self._may_send_key(stored.run, earlier):
            del earlier["api_key_env"]
        if not stored.endpoint:
            return earlier
        today = self._open(stored.run, {}).settings
        if today.shown_endpoint == stored.endpoint:
            return _endpoint(today) or earlier
        if earlier or today.file_say.was_named:
            return earlier
        # With no key: the log may be someone else's, and does not say which was used.
        is_anthropic = today.but(base_url=stored.endpoint).is_anthropic
        return {"base_url": stored.endpoint} | ({"provider": "anthropic"} if is_anthropic else {})

    def _may_send_key(self, run: Run, endpoint: Mapping[str, Any]) -> bool:
        """The file that is replaced may have come with a clone, and `tune` vouches for the new."""
        table = MemberTable(model=run.judge_name, **endpoint)
        settings = member_settings(table, table.model, self.path, self.general.flags, is_found=True)
        return bool(settings.api_key) and not unagreed_key(settings)

    def _earlier_endpoint(self, run: Run) -> dict[str, Any]:
        """From the file that is being replaced, which may be the only record of it."""
        tables = read_judge_file(self.path).members.values() if self.path.exists() else ()
        own = next((t.model_dump() for t in tables if t.model == run.judge_name), {})
        return {name: own[name] for name in OF_ENDPOINT if name in own}


def _endpoint(settings: Settings) -> dict[str, Any]:
    """Unless the config will give it again. A query may hold a key, so it is never written."""
    origins = {name: settings.origins[name] for name in OF_ENDPOINT if name in settings.origins}
    if not is_chat_model(settings.model or LOCAL) or all(map(is_from_file, origins.values())):
        return {}
    if "?" in settings.endpoint:
        return {}
    own = {name: getattr(settings, name) for name in origins if name != "api_key_env"}
    # Once named, the judge file is the user's say, so it must not pass on what they never said.
    if settings.api_key and not unagreed_key(settings):
        own["api_key_env"] = settings.origins["api_key"]
    return own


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
    judge = TunedJudge(members.path, file, {}, plain_judge)
    held_out = HeldOutTable(
        of=f"{judge.digest} {judge.twin.digest}",
        **{kind: " ".join(own) for kind, own in keys.items()},
    )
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
