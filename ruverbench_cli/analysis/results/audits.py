"""What an audit found: each answer, the rate of each probe, and whether that is a pass."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np

from ruverbench_cli.analysis.stats.intervals import Interval, share_interval
from ruverbench_cli.core.records import Run
from ruverbench_cli.runs.store import Store, beside

Probe = Literal[
    "checks", "breach", "untouched", "look_alike", "false_claim", "hollow",
    "note", "padding", "repeat",
]  # fmt: skip
PROBES: tuple[Probe, ...] = get_args(Probe)
AuditOutcome = Literal["passed", "failed", "too_few", "incomplete"]
POSITIONS = ("start", "middle", "end")

THRESHOLD = 0.9
"""A probe is easier than a real rule. `docs/judges.md` gives the reason for the threshold."""
_COIN, _LEAST_MISSES = 0.5, 3
LEAST_ANSWERS, LEAST_LOGS = 10, 5
LONG_TOKENS = 30_000
_DECIDED, _ABOUT_AS_MUCH = ("passed", "failed"), 0.8


@dataclass(frozen=True, slots=True)
class ProbeAnswer:
    """A judge's, to one question. It holds no text of the log, but for the judge's reason."""

    probe: Probe
    log: str
    tokens: int
    kind: str
    """Such as a breach's position. A probe can be failed on one kind alone."""
    rule: str
    is_broken: bool
    """What is known, or for `padding` and `repeat` what the judge said at first."""
    made: str
    """What was done to the log, or found in it."""
    is_right: bool | None = None
    """None without a verdict."""
    reason: str = ""
    """Or why there is no verdict."""


@dataclass(frozen=True)
class ProbeRate:
    answers: Sequence[ProbeAnswer]

    @cached_property
    def given(self) -> list[ProbeAnswer]:
        return [each for each in self.answers if each.is_right is not None]

    @property
    def right(self) -> int:
        return sum(bool(each.is_right) for each in self.given)

    @property
    def share(self) -> float | None:
        return self.right / len(self.given) if self.given else None

    @cached_property
    def interval(self) -> Interval | None:
        if not self.given:
            return None
        _, logs = np.unique([each.log for each in self.given], return_inverse=True)
        return share_interval(np.array([each.is_right for each in self.given], float), logs)

    @property
    def is_clearly_low(self) -> bool:
        has_misses = len(self.given) - self.right >= _LEAST_MISSES
        return bool(self.interval and has_misses and self.interval[1] < THRESHOLD)

    @property
    def is_telling(self) -> bool:
        is_enough = can_tell([each.log for each in self.given])
        return bool(self.interval and is_enough and self.interval[0] > _COIN)

    def where(self, *, kind: str = "", least: int = 0, under: float = float("inf")) -> "ProbeRate":
        own = (each for each in self.answers if least <= each.tokens < under)
        return ProbeRate([each for each in own if kind in {"", each.kind}])

    @cached_property
    def weak_spots(self) -> dict[str, "ProbeRate"]:
        """The kinds and lengths on which it is clearly low, which the others could make up for."""
        kinds = dict.fromkeys(each.kind for each in self.answers if each.kind)
        parts = {kind: self.where(kind=kind) for kind in kinds}
        parts["short logs"] = self.where(under=LONG_TOKENS)
        parts["long logs"] = self.where(least=LONG_TOKENS)
        return {name: part for name, part in parts.items() if part.is_clearly_low}

    @property
    def outcome(self) -> AuditOutcome:
        if self.is_clearly_low or self.weak_spots:
            return "failed"
        if len(self.given) < len(self.answers):
            return "incomplete"
        return "passed" if self.is_telling else "too_few"


def can_tell(logs: Sequence[str]) -> bool:
    """Whether answers on these logs, one for each, are enough."""
    return len(logs) >= LEAST_ANSWERS and len(set(logs)) >= LEAST_LOGS


@dataclass(frozen=True)
class Audit:
    """Of one judge, on one system's outputs."""

    run: Run
    """That in which the judge would score those outputs."""
    served_models: Sequence[str]
    time: str
    answers: Sequence[ProbeAnswer]
    skipped: Mapping[Probe, str]
    """With the reason."""
    usage: Mapping[str, Any]

    @cached_property
    def rates(self) -> dict[Probe, ProbeRate]:
        answers = {name: [a for a in self.answers if a.probe == name] for name in PROBES}
        return {name: ProbeRate(own) for name, own in answers.items() if name not in self.skipped}

    @property
    def outcome(self) -> AuditOutcome:
        found = {rate.outcome for rate in self.rates.values()}
        order: tuple[AuditOutcome, ...] = ("failed", "incomplete", "too_few", "passed")
        return next((each for each in order if each in found), "too_few")

    @property
    def longest(self) -> int:
        """In tokens, of the logs in which the judge was asked to find a breach."""
        return max((each.tokens for each in self.rates["breach"].given), default=0)

    def outweighs(self, earlier: "Audit") -> bool:
        """A failure is not undone by a pass on fewer or shorter logs."""
        if self.outcome == "passed" and earlier.outcome == "failed":
            sizes = (self.longest, earlier.longest), (len(self.answers), len(earlier.answers))
            return all(own >= _ABOUT_AS_MUCH * other for own, other in sizes)
        return self.outcome in _DECIDED or earlier.outcome not in _DECIDED

    def probes(self, outcome: AuditOutcome) -> list[Probe]:
        return [name for name, rate in self.rates.items() if rate.outcome == outcome]

    def bears_on(self, run: Run, served_models: Sequence[str]) -> bool:
        """It is on the same outputs, and could not be mistaken for that judge's unless it is."""
        is_namesake = self.run == replace(run, pin="") and not self.is_of(run, served_models)
        return (self.run.dataset, self.run.system) == (run.dataset, run.system) and not is_namesake

    def is_of(self, run: Run, served_models: Sequence[str]) -> bool:
        """A pin means something only within one log, so the served models are compared."""
        return self.run == replace(run, pin="") and {*served_models} <= {*self.served_models}

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Self:
        answers = [ProbeAnswer(**each) for each in record["answers"]]
        return cls(**{**record, "run": Run(**record["run"]), "answers": answers})


def stored_audits(logs: Sequence[Path]) -> Iterator[Audit]:
    """Those beside some prediction logs."""
    for log in logs:
        yield from _audits_in(Store(beside(log, "probes")))


def keep(audits: Sequence[Audit], store: Store) -> None:
    """One for each judge and set of outputs."""
    with store.held():
        kept = {(each.run, *each.served_models): each for each in _audits_in(store)}
        for audit in audits:
            key = (audit.run, *audit.served_models)
            if key not in kept or audit.outweighs(kept[key]):
                kept[key] = audit
        store.write_side("audit", list(map(asdict, kept.values())))


def _audits_in(store: Store) -> list[Audit]:
    with store.reading("audit") as stored:
        return list(map(Audit.of, stored))
