"""The frozen records that the layers pass to each other.

Gold labels live on `Dataset`, never on `Case` or `Criterion`, so code that builds a prompt from a
case has no way to reach them.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import orjson

Status = Literal["ok", "unreadable", "cut_off", "refused", "too_long", "error"]
ItemKey = tuple[str, str]
"""A case id and a criterion id."""


def digest(*parts: object) -> str:
    """A short, stable fingerprint of JSON values and dataclasses."""
    return hashlib.sha256(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: str
    id: str = ""


@dataclass(frozen=True, slots=True)
class Message:
    """One turn of a transcript. `role` is system, user, assistant or tool."""

    role: str
    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_name: str = ""
    tool_call_id: str = ""


Content = str | tuple[Message, ...]


@dataclass(frozen=True, slots=True)
class Work:
    """What a judge reads: the task, what was produced for it, and the tool definitions as JSON."""

    input: Content
    output: Content | None = None
    tools: str = ""


@dataclass(frozen=True, slots=True)
class Criterion:
    """A statement about an output. It is met when the statement holds, whatever its points."""

    id: str
    text: str
    category: str = "all"
    points: float = 1.0
    prohibition: bool = False
    source: str = ""
    """Where the requirement comes from, such as `Tool schema`. The judge sees it."""

    @property
    def content_hash(self) -> str:
        """Covers what the judge sees, so a change of points or category needs no new verdict."""
        return digest(self.text, self.source)

    @property
    def violated_when(self) -> bool | None:
        """The verdict that is a violation; None unless this is a negative criterion."""
        if self.points < 0:
            return True
        return False if self.prohibition else None


@dataclass(frozen=True, slots=True)
class Case:
    """One task with its criteria. Its text is loaded on demand, since it can be megabytes."""

    id: str
    criteria: tuple[Criterion, ...]
    load: Callable[[], Work] = field(compare=False, repr=False)
    output_hash: str | None = None
    """The digest of the `Work`; None when no output is at hand."""


@dataclass(frozen=True, slots=True)
class Label:
    met: bool
    reason: str = ""


@dataclass(frozen=True)
class Dataset:
    """A set of cases with the outputs of one system. With gold labels it is a benchmark."""

    name: str
    cases: tuple[Case, ...]
    gold: Mapping[ItemKey, Label] = field(default_factory=dict, repr=False)
    categories: tuple[str, ...] = ()
    system: str | None = None
    scope: Literal["full", "subset"] = "full"
    is_release: bool = False
    """True for a RuVerBench domain, whose weights are not meant for a rubric score."""
    left_out: int = 0
    """Cases that `--limit` or `--shard` has left out."""
    outputs_loaded: bool = True
    rubric_version: str | None = None
    rubric_digest: str = ""
    tasks_path: Path | None = None
    responses_path: Path | None = None

    @cached_property
    def by_id(self) -> Mapping[str, Case]:
        return {case.id: case for case in self.cases}

    @property
    def size(self) -> int:
        return sum(len(case.criteria) for case in self.cases)

    @property
    def is_partial(self) -> bool:
        return self.left_out > 0

    @property
    def outputs_key(self) -> tuple[object, ...]:
        """Equal for datasets that hold the same outputs."""
        return self.name, self.system, self.tasks_path, self.responses_path

    def criterion(self, case_id: str, criterion_id: str) -> Criterion:
        return next(c for c in self.by_id[case_id].criteria if c.id == criterion_id)

    def only(self, cases: Iterable[Case]) -> Self:
        kept = tuple(cases)
        if len(kept) == len(self.cases):
            return self
        ids = {case.id for case in kept}
        gold = {key: label for key, label in self.gold.items() if key[0] in ids}
        return replace(
            self, cases=kept, gold=gold, left_out=self.left_out + len(self.cases) - len(kept)
        )


def rubric_digest(cases: Iterable[Case]) -> str:
    """A fingerprint of every criterion, with its points and category, in any task order."""
    return digest(sorted((case.id, digest(case.criteria)) for case in cases))


@dataclass(frozen=True, slots=True)
class Verdict:
    """A judge's answer on one criterion, or why there is none."""

    met: bool | None
    status: Status = "ok"
    reason: str | None = None
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Assessment:
    """An embedded judge's answer: how likely the criterion holds, with 0.5 as the threshold."""

    probability: float
    reason: str
    tokens_read: int = 0
    shortened: bool = False
