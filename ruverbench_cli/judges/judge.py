"""What a judge is. Given a view, criteria and the answers so far, it gives calls or verdicts.

A judge does no I/O, so live runs, batch jobs, dry runs and `Grader` can all drive the same one.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import orjson

from ruverbench_cli.core import identities
from ruverbench_cli.core.records import CHECKS, Case, Citation, Criterion, Dataset, Run, Verdict
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges.checks import check_verdicts
from ruverbench_cli.judges.view import Excerpt, Policy, View
from ruverbench_cli.models.calls import Reply, Request
from ruverbench_cli.models.context import ContextLimit
from ruverbench_cli.models.model import Model
from ruverbench_cli.models.traits import traits_of

RequestKey = tuple[str, int]
"""A request's hash and its sample. Equal where one answer serves both."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """What the reader of a part has found for one criterion. It is no verdict."""

    citations: Sequence[Citation]
    note: str
    bill: Mapping[str, Any] = field(default_factory=dict)
    """The usage of its call, as in the log, for the call's first criterion."""
    paid_for: str = ""
    """The hash of the output whose verdict takes that bill. Others that share the part do not."""
    unfound: int = 0
    """Once the quotes have been checked."""


@dataclass(frozen=True, slots=True)
class Part:
    """Some of a long case. A call that reads it gives `Evidence`."""

    key: str
    text: str
    turns: range


@dataclass(frozen=True, slots=True)
class Dossier:
    """The evidence from all of a case's parts. A call that reads it gives verdicts."""

    key: str
    texts: Mapping[str, str]
    parts: int
    evidence: Mapping[str, Sequence[Evidence]]
    """By criterion id."""


@dataclass(frozen=True, slots=True)
class Call:
    """Some criteria of one case, to be put to a model together."""

    judge: "ModelJudge"
    case: Case
    criteria: tuple[Criterion, ...]
    sample: int = 0
    is_prefix_reused: bool = False
    portion: Part | Dossier | None = None
    """What it reads in place of the whole case."""
    max_chars: int | None = None
    """What to shorten the prompt to, where the server takes less than the settings allow."""

    @property
    def is_conditional(self) -> bool:
        return any(map(self.judge.may_not_apply, self.criteria))

    @property
    def prefix(self) -> object:
        """Equal for a case's calls that can share a cache entry. The schema is part of that."""
        if self.portion:
            return self.request_key
        return self.judge.key, len(self.criteria) > 1, self.is_conditional

    @property
    def part_key(self) -> str:
        """Empty unless its answer is evidence."""
        return self.portion.key if isinstance(self.portion, Part) else ""

    @property
    def text_key(self) -> str:
        if self.portion:
            return self.portion.key
        return identities.part_key(self.judge.identity, self.case.output_hash)

    @property
    def request_hash(self) -> str:
        identity = self.judge.identity
        if self.portion:
            # Logs can share a part, as a fork does with its origin. A decision is one case's.
            case = None if self.part_key else self.case
            return identities.portion_hash(identity, self.portion.key, case, self.criteria)
        return identities.request_hash(identity, self.case, self.criteria)

    @property
    def request_key(self) -> RequestKey:
        return self.request_hash, self.sample


@dataclass(frozen=True, slots=True)
class Ruling:
    """A verdict that a judge reaches with no call of its own: by code, or from other judges."""

    judge: "Judge"
    criterion: Criterion
    verdict: Verdict
    sample: int = 0
    heard: Mapping[str, "Judge"] = field(default_factory=dict)
    """By name, the members that it rests on. Their answers and cost are stored with it."""
    held_out: str = ""
    """The log's field of that name."""


Step = Call | Ruling


@dataclass(frozen=True, slots=True)
class Notebook:
    """What is kept for long logs, whichever case they are in."""

    limits: dict[str, ContextLimit] = field(default_factory=dict)
    evidence: dict[tuple[str, int, str, str], Evidence] = field(default_factory=dict)
    """By a part's key, the sample, the criterion's hash and the run's `pin`."""
    requests: set[tuple[str, int, str]] = field(default_factory=set)
    """Those that gave the evidence, each with that pin."""
    pins: Mapping[str, str] = field(default_factory=dict)
    """By their keys, those of the judges that read it."""

    def limit(self, model: Model) -> ContextLimit:
        return self.limits.setdefault(model.limit_key, ContextLimit())

    def evidence_on(
        self, judge: "Judge", part_key: str, sample: int, criterion: Criterion
    ) -> Evidence | None:
        pin = self.pins.get(judge.key, "")
        return self.evidence.get((part_key, sample, identities.criterion_hash(criterion), pin))


@dataclass(frozen=True, slots=True)
class Answers:
    """What has been said on one case so far: stored verdicts, and this command's failures."""

    said: dict[tuple[str, str], dict[int, Verdict]] = field(default_factory=dict)
    """By a judge's key and a criterion's id, and then by sample."""
    sample: int = 0
    """Which of a vote's draws is being made."""
    notebook: Notebook = field(default_factory=Notebook)

    def samples(self, judge: "Judge", criterion: Criterion) -> Mapping[int, Verdict]:
        return self.said.get((judge.key, criterion.id), {})

    def at(self, sample: int) -> "Answers":
        return Answers(self.said, sample, self.notebook)


class Judge(ABC):
    """A new kind defines `prompt_hash` and `steps`, and is listed in `registry.KINDS`."""

    members: Sequence["Judge"] = ()
    """The judges that it may ask."""
    draws_all = False
    """Whether it wants every sample of a vote, even once the majority is settled."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    @abstractmethod
    def prompt_hash(self) -> str:
        """Changes with anything but the settings that could change a verdict."""

    @abstractmethod
    def steps(self, view: View, criteria: Sequence[Criterion], answers: Answers) -> Iterable[Step]:
        """What can be done now for criteria that lack its verdict. It is asked again after that."""

    def verdict(self, criterion: Criterion, answers: Answers) -> Verdict | None:
        """Its last word, which may be a failure. None while there are steps to take."""
        return answers.samples(self, criterion).get(answers.sample)

    def next_steps(
        self, view: View, criteria: Sequence[Criterion], answers: Answers
    ) -> Iterable[Step]:
        """How a judge is asked, by a run or by another judge. No model sees what has a check."""
        due = self.undecided(criteria, answers)
        if exact := [criterion for criterion in due if criterion.check]:
            verdicts = check_verdicts(view.under(Policy(mask=self.settings.mask)), exact)
            return [
                Ruling(self, criterion, verdict, sample)
                for criterion, verdict in zip(exact, verdicts, strict=True)
                for sample in range(self.identity.votes)
            ]
        return self.steps(view, due, answers) if due else ()

    def undecided(self, criteria: Sequence[Criterion], answers: Answers) -> list[Criterion]:
        return [criterion for criterion in criteria if self.verdict(criterion, answers) is None]

    def foreseen(
        self, view: View, criteria: Sequence[Criterion], answers: Answers, at_worst: bool
    ) -> Iterator[Call]:
        """For a dry run, which gets no answers: every member is taken to be asked everything."""
        due = self.undecided(criteria, answers)
        if not self.members:
            yield from (s for s in self.next_steps(view, due, answers) if isinstance(s, Call))
        for member in self.members:
            yield from member.foreseen(view, due, answers, at_worst)

    def warnings(self, judged: Sequence[tuple[Criterion, Answers]]) -> Iterable[str]:
        """What the user should know, once a command has ended."""
        return ()

    @cached_property
    def identity(self) -> Run:
        """What every run of this judge has in common."""
        settings = self.settings
        default = default_temperature(settings.model, settings.votes)
        is_set = settings.temperature is not None
        return Run(
            judge=settings.model or "",
            alias=settings.alias or "",
            prompt_style="template" if settings.template else settings.prompt_style,
            prompt_hash=self.prompt_hash,
            batch_size=settings.batch_size,
            votes=settings.votes,
            temperature=(settings.temperature or 0.0) if is_set else default,
            params=as_params(self.parameters()),
        )

    @cached_property
    def key(self) -> str:
        return identities.run_hash(self.identity)

    def parameters(self) -> dict[str, object]:
        """The other settings that change its verdicts."""
        return identities.parameters(self.settings)

    def run(self, dataset: Dataset) -> Run:
        """Raises `UsageError` for data that this judge cannot take."""
        run = replace(self.identity, dataset=dataset.name, system=dataset.system or "")
        if not dataset.context:
            return run
        return replace(run, params=as_params(run.parameters | {"context": dataset.context}))

    def makes(self, run: Run) -> bool:
        """Whether that is this judge's run, on whatever data and with whatever context."""
        own = {name: value for name, value in run.parameters.items() if name != "context"}
        return replace(run.grader, params=as_params(own), pin="") == self.identity

    @cached_property
    def family(self) -> list["Judge"]:
        """Itself, its members, and theirs."""
        return [self, *(judge for member in self.members for judge in member.family)]

    @cached_property
    def askers(self) -> list["ModelJudge"]:
        """Those of its family that make the calls."""
        return [judge for judge in self.family if isinstance(judge, ModelJudge)]

    @cached_property
    def is_composite(self) -> bool:
        """Whether its members' verdicts are stored as runs of their own."""
        return any(judge.key != self.key for judge in self.family)


class ModelJudge(Judge):
    """A judge that asks a model. A new kind defines `prompt_hash`, `request` and `read`."""

    divides = False
    """Whether it can do with less room when a prompt turns out too long."""

    def __init__(self, settings: Settings, model: Model) -> None:
        super().__init__(settings)
        self.model, self.policy = model, Policy.of(settings)

    @abstractmethod
    def request(self, view: View, call: Call) -> tuple[Request, Excerpt]:
        """What to send, and the case's text in it. `view` is under this judge's policy."""

    @abstractmethod
    def read(self, reply: Reply, ids: Sequence[str], is_conditional: bool) -> Mapping[str, Verdict]:
        """By criterion id. A batch job's reply may come after the case's text has changed."""

    def may_not_apply(self, criterion: Criterion) -> bool:
        """Whether it is asked if the criterion's condition arose."""
        return bool(criterion.when)

    def steps(self, view: View, criteria: Sequence[Criterion], answers: Answers) -> Iterator[Step]:
        if view.case.has_attachments and (cause := self.blind_spot(view.under(self.policy))):
            verdict = Verdict(None, "unseen", error=cause)
            return (Ruling(self, criterion, verdict, answers.sample) for criterion in criteria)
        return self.asking(view, criteria, answers)

    def blind_spot(self, view: View) -> str:
        """Why it cannot be shown all of a case. Empty if it can."""
        return next(view.unseen(), "")

    def asking(self, view: View, criteria: Sequence[Criterion], answers: Answers) -> Iterator[Step]:
        """The steps on a case that it can be shown."""
        return self.calls(view, criteria, answers)

    def calls(self, view: View, criteria: Sequence[Criterion], answers: Answers) -> Iterator[Call]:
        """Criteria that may not apply are asked in other words, and so in calls of their own."""
        size = self.settings.batch_size
        for is_conditional in False, True:
            kind = [c for c in criteria if self.may_not_apply(c) == is_conditional]
            for at in range(0, len(kind), size):
                yield Call(self, view.case, tuple(kind[at : at + size]), answers.sample)


class CheckJudge(Judge):
    """For criteria that all have checks, whichever model is set."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(Settings(model=CHECKS, mask=settings.mask, as_paper=settings.as_paper))

    @property
    def prompt_hash(self) -> str:
        return identities.digest(CHECKS)

    def steps(self, view: View, criteria: Sequence[Criterion], answers: Answers) -> Iterator[Step]:
        verdict = Verdict(None, "undecidable", error="it has no check, so it needs a model")
        return (Ruling(self, criterion, verdict) for criterion in criteria)


def default_temperature(model: str | None, votes: int) -> float:
    return 1.0 if votes > 1 or traits_of(model).wants_own_temperature else 0.0


def as_params(parameters: Mapping[str, object]) -> str:
    return orjson.dumps(parameters, option=orjson.OPT_SORT_KEYS).decode() if parameters else ""
