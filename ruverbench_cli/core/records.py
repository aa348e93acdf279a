"""The frozen records that the layers pass to each other.

Gold labels live on `Dataset`, never on `Case` or `Criterion`, so code that builds a prompt from a
case has no way to reach them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Final, Literal, NotRequired, Self, TypedDict, cast

import orjson

from ruverbench_cli.core.window import Window, with_zone
from ruverbench_cli.core.work import LogFacts, Work

Status = Literal[
    "ok",
    "not_applicable",
    "unreadable",
    "cut_off",
    "refused",
    "too_long",
    "undecidable",
    "unseen",
    "error",
]
NOT_APPLICABLE: Final = "not_applicable"
ANSWERED = ("ok", NOT_APPLICABLE)
"""The statuses of a verdict. Every other one is a failure."""
Answer = bool | Literal["not_applicable"]
ItemKey = tuple[str, str]
"""A case id and a criterion id."""
TaskFields = tuple[tuple[str, tuple[str, ...]], ...]
"""Each field's name and values, short and masked."""


@dataclass(frozen=True, slots=True)
class Criterion:
    """A statement about an output, which is met when it holds; or a rule, met when it is kept."""

    id: str
    text: str
    category: str = "all"
    points: float = 1.0
    prohibition: bool = False
    """Whether it is known to be a ban, which an agent keeps by doing nothing."""
    source: str = ""
    """Where the requirement comes from, such as `Tool schema`. The judge sees it."""
    when: str = ""
    """A condition. Where it does not hold, the answer is "not applicable"."""
    guidance: str = ""
    """Notes for the judge."""
    required: bool = False
    """A task scores 0 without it."""
    check: str = ""
    """In the language of `core.checks`. With one, code decides the criterion, and no model."""
    negative: bool | None = None
    """The field of that name, if its author gave it."""
    written_as: Literal["", "item", "prose"] = ""
    """How it stands in a checklist. Empty for a task's own criterion."""
    under: str = ""
    """In a checklist, its headings and what introduces its list, a line each."""
    line: int = field(default=0, compare=False)
    """Where it is written, in the dataset's checklist or task file. 0 if unknown."""
    file: str = field(default="", compare=False)
    """Where that is another file, which the checklist imports."""

    @property
    def place(self) -> str:
        """`under` on one line."""
        return self.under.replace("\n", " > ")

    @property
    def is_rule(self) -> bool:
        """A penalty is a statement, even in a checklist."""
        return bool(self.written_as) and self.points >= 0

    @property
    def violated_when(self) -> bool | None:
        """The verdict that is a violation; None if neither is known to be."""
        if self.points < 0:
            return True
        return False if self.prohibition or (self.is_rule and self.negative is None) else None


@dataclass(frozen=True, slots=True)
class Case:
    """One attempt at a task. Its text can be megabytes, and stays on disk until a `View` asks."""

    id: str
    criteria: tuple[Criterion, ...]
    _load: Callable[[], Work] = field(default=partial(Work, ""), compare=False, repr=False)
    output_hash: str | None = None
    """The digest of the `Work`; None when no output is at hand."""
    attempt: str = ""
    """Empty for a task's first or only attempt; otherwise `id` ends in `#` and this."""
    label_hash: str | None = None
    """`output_hash` without the context, which helps the judge but changes no label."""
    tags: tuple[str, ...] = ()
    fields: TaskFields = field(default=(), compare=False, repr=False)
    """What its scores can be sliced by. They are in no hash."""
    is_release: bool = False
    """True in a RuVerBench domain, whose outputs never change."""
    input_hash: str = field(default="", compare=False)
    """Of the task alone. Empty if unknown."""
    facts: LogFacts = field(default=LogFacts(), compare=False)
    file: str = field(default="", compare=False)
    """Where its output was read, as a path with perhaps a line. Empty if unknown."""
    tool_names: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    chars: int = field(default=0, compare=False)
    """That of its `Work`, or 0 if unknown."""
    has_attachments: bool = field(default=False, compare=False)
    _former: Callable[[str], tuple[str, ...]] | None = field(
        default=None, compare=False, repr=False
    )

    extent: Mapping[str, int] = field(default_factory=dict, compare=False, repr=False)
    """How many records were read of each of a log's files, by its path from the log's folder."""
    _up_to: "Callable[[Mapping[str, int]], Case | None] | None" = field(
        default=None, compare=False, repr=False
    )

    decided: "Decided" = field(default_factory=dict, compare=False, repr=False)

    def to_send(self) -> Self:
        """To another process, which has only to read its text."""
        return replace(self, _former=None, _up_to=None)

    def rewound_to(self, was: "Case") -> "Case | None":
        """This log as it stood then, if later turns are all that has changed. It reads the file."""
        then, now = was.facts.ended, self.facts.ended
        if not (self._up_to and was.extent and then and now and with_zone(now) > with_zone(then)):
            return None
        earlier = self._up_to(was.extent)
        return earlier if earlier and earlier.output_hash == was.output_hash else None

    def former_hashes(self) -> tuple[str, ...]:
        """What an earlier version made of the same file. It reads the file, so ask last."""
        return self._former(self.label_hash) if self._former and self.label_hash else ()

    @property
    def task_id(self) -> str:
        return self.id.removesuffix(f"#{self.attempt}") if self.attempt else self.id

    def as_attempt(self, attempt: str) -> Self:
        """Another attempt at the same task. The first has the task's own id."""
        attempt = "" if attempt == "1" else attempt
        if attempt == self.attempt:
            return self
        name = f"{self.task_id}#{attempt}" if attempt else self.task_id
        return replace(self, id=name, attempt=attempt)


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
    checklist_path: Path | None = None
    context: tuple[str, ...] = ()
    """The task fields that the judge is shown."""
    as_of: str = ""
    """Set for an earlier state of files that have changed since."""
    window: Window | None = None
    """By which its logs were chosen. They are then the whole of it."""
    outside: tuple[Case, ...] = field(default=(), repr=False)
    """The other logs of its files."""
    unjudged: int = 0
    """Logs of its window that have begun or gone on since it was judged."""

    @cached_property
    def by_id(self) -> Mapping[str, Case]:
        return {case.id: case for case in self.cases}

    @cached_property
    def tasks(self) -> Mapping[str, list[Case]]:
        """Each task's attempts, by task id."""
        tasks: dict[str, list[Case]] = {}
        for case in self.cases:
            tasks.setdefault(case.task_id, []).append(case)
        return tasks

    @cached_property
    def outside_ids(self) -> frozenset[str]:
        return frozenset(case.id for case in self.outside)

    @property
    def size(self) -> int:
        return sum(len(case.criteria) for case in self.cases)

    @cached_property
    def needs_model(self) -> bool:
        cases = self.cases or self.outside
        return not cases or any(not c.check for case in cases for c in case.criteria)

    @property
    def is_checklist_alone(self) -> bool:
        """Then every case has the same criteria."""
        return bool(self.checklist_path and not self.tasks_path)

    @property
    def is_partial(self) -> bool:
        return self.left_out > 0

    @property
    def files(self) -> list[Path]:
        paths = self.tasks_path, self.checklist_path, self.responses_path
        return [path for path in paths if path]

    @cached_property
    def outputs_key(self) -> tuple[object, ...]:
        """Equal for datasets that hold the same outputs."""
        paths = self.tasks_path, self.checklist_path, self.responses_path
        chosen = self.window and frozenset((case.id, case.output_hash) for case in self.cases)
        return self.name, self.system, *paths, self.as_of, chosen

    @cached_property
    def output_hashes(self) -> frozenset[str]:
        return frozenset(case.output_hash for case in self.cases if case.output_hash)

    @property
    def is_gone(self) -> bool:
        """Its responses are no longer there, and the record of them stands in."""
        return bool(self.responses_path and not self.outputs_loaded and not self.as_of)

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

    def within(self, window: Window | None) -> Self:
        if window is None:
            return self
        chosen = self.with_cases([case for case in self.cases if case.facts.is_in(window)])
        return replace(chosen, window=window)

    def with_cases(self, cases: Sequence[Case]) -> Self:
        """Unlike `only`, this gives a whole dataset and not a part of one."""
        ids = {case.id for case in cases}
        outside = (*self.outside, *(case for case in self.cases if case.id not in ids))
        gold = {key: label for key, label in self.gold.items() if key[0] in ids}
        return replace(self, cases=tuple(cases), gold=gold, outside=outside)


class Citation(TypedDict):
    turn: int
    """From 1. A text without turns is turn 1. The output's files go with its last turn, and the
    task's have 0."""
    quote: str
    file: NotRequired[str]
    place: NotRequired[str]
    """In that file, such as `page 3` or `sheet Doses`."""


def as_citations(rows: Iterable[Mapping[str, Any]] | None) -> list[Citation]:
    """A table gives every field, with nulls."""
    kept = ({name: v for name, v in row.items() if v is not None} for row in rows or ())
    return cast("list[Citation]", list(kept))


def cited_place(citation: Citation) -> str:
    if file := citation.get("file"):
        return ", ".join(filter(None, [file, citation.get("place")]))
    return f"turn {citation['turn']}" if citation["turn"] else "in the task"


@dataclass(frozen=True)
class Verdict:
    """A judge's answer on one criterion, or why there is none.

    A field added here is stored in the log, reused with its verdict, and in `RunResult.items`.
    """

    met: bool | None
    status: Status = "ok"
    reason: str = ""
    error: str = ""
    probability: float | None = None
    """That the criterion is met, where the judge gives one."""
    shortened: bool = False
    """Whether the judge was shown less than the whole text."""
    evidence: str = ""
    """What the judge quoted, where it was asked to."""
    evidence_found: bool | None = None
    """Whether every quote is in the text that it was sent. None when it quoted nothing."""
    citations: Sequence[Citation] = field(default=(), hash=False)
    """The judge's quotes that were found in the output, each with its turn."""
    dropped_citations: int = 0
    """How many were found nowhere."""
    condition: str = ""
    """For "not applicable": the criterion's words that the judge says never came true."""
    exact: bool = False
    """Whether it is a check's, and so says nothing of a model."""

    @property
    def answer(self) -> Answer | None:
        return NOT_APPLICABLE if self.status == NOT_APPLICABLE else self.met


Decided = Mapping[tuple[str, str], Verdict]
"""Checks that were decided ahead of time: by the masks on their quotes, and the check."""
Examine = Callable[[Case], Decided]
VERDICT_FIELDS = tuple(each.name for each in fields(Verdict))
VERDICT_TEXTS = (*(each.name for each in fields(Verdict) if each.type is str), "citations")
"""The long fields, which are read from a log only where they are shown."""


FOREIGN = "file:"
CHECKS = "checks"
"""The judge where every criterion has a check."""
TUNED = "tuned"
"""The `prompt_style` of a judge that is made of others."""
EDITED = "edited"
"""In the `params` of such a judge whose held-out answers no longer apply."""
PANEL = "panel"
"""The `prompt_hash` of a stored majority."""


@dataclass(frozen=True, slots=True)
class Run:
    """A dataset, a system, a judge, and the settings that can change a verdict."""

    dataset: str = ""
    system: str = ""
    judge: str = ""
    alias: str = ""
    prompt_style: str = ""
    prompt_hash: str = ""
    batch_size: int = 1
    votes: int = 1
    temperature: float = 0.0
    params: str = ""
    pin: str = ""
    """The model that was served, unless it is the first that the log has for this judge."""

    @property
    def judge_name(self) -> str:
        """As the user gave it, which may be a name from the config."""
        return self.alias or self.judge

    @property
    def source_file(self) -> str:
        """For another tool's predictions, the file: nothing else says which lines are one run."""
        is_foreign = self.prompt_hash.startswith(FOREIGN)
        return self.prompt_hash.removeprefix(FOREIGN) if is_foreign else ""

    @property
    def grader(self) -> "Run":
        """The judge and its settings, whatever was judged."""
        prompt_hash = "" if self.source_file else self.prompt_hash
        return replace(self, dataset="", system="", prompt_hash=prompt_hash)

    @property
    def context(self) -> tuple[str, ...]:
        """The task fields that the judge was shown."""
        names = self.parameters.get("context")
        return tuple(map(str, names)) if isinstance(names, list) else ()

    @property
    def parameters(self) -> dict[str, Any]:
        try:
            parameters = orjson.loads(self.params)
        except orjson.JSONDecodeError:
            return {}
        return parameters if isinstance(parameters, dict) else {}


RUN_FIELDS = tuple(field.name for field in fields(Run))
