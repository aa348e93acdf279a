"""A judge with its settings worked out: which run it makes, and the request for each call."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import orjson

from ruverbench_cli.core import identities
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import Case, Criterion, Dataset, ItemKey, Run
from ruverbench_cli.core.secrets import without_secrets
from ruverbench_cli.core.settings import Settings, is_judge_file
from ruverbench_cli.judges.embedded import LOCAL
from ruverbench_cli.judges.prompts import CasePrompts
from ruverbench_cli.judges.view import Policy, View
from ruverbench_cli.judges.wording import Wording, style_wording, template_wording
from ruverbench_cli.models.calls import Briefing, Request
from ruverbench_cli.models.model import backend_kind

_PARAMS_WITHOUT_PROMPT = {"seed", "max_turn_chars", "guidance"}
_PROMPT_SETTINGS = {"prompt_style", "template", "guidance", "batch_size", "votes", "temperature"}


@dataclass(frozen=True, slots=True)
class Call:
    """Some criteria of one case, asked together."""

    case: Case
    criteria: tuple[Criterion, ...]
    sample: int = 0
    is_prefix_reused: bool = False

    @property
    def is_conditional(self) -> bool:
        return bool(self.criteria[0].when)

    @property
    def prefix(self) -> tuple[str, bool, bool]:
        """Equal for calls that can share a cache entry. The schema is part of that entry."""
        return self.case.id, len(self.criteria) > 1, self.is_conditional


class Judge:
    def __init__(self, settings: Settings) -> None:
        has_url = settings.origins.get("base_url", "OPENAI_BASE_URL") != "OPENAI_BASE_URL"
        if settings.model is None and (has_url or settings.provider != "openai"):
            raise UsageError("An endpoint is set but no model; give --model or set JUDGE_MODEL.")
        if is_judge_file(settings.model):
            raise UsageError(f"{settings.model}: is a tuned judge; only a model can be used here")
        self.model = settings.model or LOCAL
        self.settings = settings.but(model=self.model)
        self.backend = backend_kind(self.settings)
        default_temperature = 1.0 if settings.votes > 1 else 0.0
        is_set = settings.temperature is not None
        self.temperature = (settings.temperature or 0.0) if is_set else default_temperature
        self.wording: Wording = (
            template_wording(settings.template)
            if settings.template
            else style_wording(settings.prompt_style)
        )
        if settings.guidance:
            self.wording = self.wording.with_guidance(settings.guidance)
        if settings.confidence:
            if self.wording.quotes_first:
                raise UsageError("--confidence puts the verdict first; evidence_first puts it last")
            self.wording = replace(self.wording, verdict_first=True)

    @cached_property
    def prompt_hash(self) -> str:
        revision = self.backend.revision
        return identities.digest(revision()) if revision else self.wording.hash

    @cached_property
    def backend_key(self) -> str:
        """Equal for judges that differ only in what they ask, and so share a backend and a pace."""
        return self.settings.model_dump_json(exclude=_PROMPT_SETTINGS)

    @cached_property
    def params(self) -> str:
        """The other settings that can change a verdict, where they are not the default."""
        settings = self.settings
        params = {
            "max_tokens": settings.max_tokens,
            "reasoning_effort": settings.reasoning_effort,
            "seed": settings.seed,
            "extra_body": without_secrets(settings.extra_body) or None,
            "structured": None if settings.structured else False,
            "guidance": identities.guidance_hash(settings.guidance) if settings.guidance else None,
            "confidence": settings.confidence or None,
            "max_turn_chars": settings.max_turn_chars,
            "max_prompt_chars": settings.max_prompt_chars,
            "shorten": settings.shorten if settings.max_prompt_chars else None,
        }
        chosen: dict[str, object] = {
            name: value for name, value in params.items() if value is not None
        }
        if not self.backend.reads_prompts:
            chosen = {name: chosen[name] for name in chosen.keys() & _PARAMS_WITHOUT_PROMPT}
        return _as_json(chosen)

    @cached_property
    def grader(self) -> Run:
        """What every run of this judge has in common."""
        settings = self.settings
        return Run(
            judge=self.model,
            alias=settings.alias or "",
            prompt_style="template" if settings.template else settings.prompt_style,
            prompt_hash=self.prompt_hash,
            batch_size=settings.batch_size,
            votes=settings.votes,
            temperature=self.temperature,
            params=self.params,
        )

    def run(self, dataset: Dataset) -> Run:
        run = replace(self.grader, dataset=dataset.name, system=dataset.system or "")
        if not dataset.context:
            return run
        if "input" not in self.wording.pieces[1::2]:
            raise UsageError("--context is shown with the task, and the template has no {input}")
        return replace(run, params=_as_json(run.parameters | {"context": dataset.context}))

    def makes(self, run: Run) -> bool:
        """Whether that is this judge's run, on whatever data and with whatever context."""
        own = {name: value for name, value in run.parameters.items() if name != "context"}
        return replace(run.grader, params=_as_json(own)) == self.grader

    def request_hash(self, call: Call) -> str:
        return identities.request_hash(self.grader, call.case, call.criteria)

    def requests(self, case: Case) -> "CaseRequests":
        return _Prompted(self, case) if self.backend.reads_prompts else _Direct(self, case)


@dataclass(frozen=True)
class Assignment:
    """One judge, with one set of settings, on one dataset."""

    judge: Judge
    dataset: Dataset
    draw_all: bool = False
    only: Container[ItemKey] | None = None
    """The items to ask about, where that is not all of them, as in a later stage of a cascade."""
    name: str = ""
    """Of the evaluation that it is part of."""
    is_study: bool = False
    """A study tries judges out. It does not replace a system's latest evaluation."""
    part_of: str = ""
    """The `prompt_hash` of the tuned judge that asks this one as a member."""

    @cached_property
    def run(self) -> Run:
        return self.judge.run(self.dataset)

    def criteria(self, case: Case) -> Sequence[Criterion]:
        if self.only is None:
            return case.criteria
        return [criterion for criterion in case.criteria if (case.id, criterion.id) in self.only]


class CaseRequests(Protocol):
    """Builds the requests for one case, reading and rendering its text once."""

    def build(self, call: Call) -> Request: ...


@dataclass
class _Prompted:
    """For a chat model."""

    judge: Judge
    case: Case

    @cached_property
    def _prompts(self) -> CasePrompts:
        return CasePrompts(self.judge.wording, View(self.case, Policy.of(self.judge.settings)))

    def build(self, call: Call) -> Request:
        judge, prompt = self.judge, self._prompts.build(call.criteria)
        return Request(
            judge.request_hash(call),
            messages=[{"role": "user", "content": prompt.text}],
            temperature=judge.temperature,
            sample=call.sample,
            schema=judge.wording.schema(len(call.criteria), call.is_conditional),
            wants_logprobs=judge.settings.confidence,
            quotable=tuple(prompt.excerpt.texts.values()),
            shared_chars=prompt.shared_chars,
            is_prefix_reused=call.is_prefix_reused,
            cache_key=identities.digest(judge.prompt_hash, self.case.output_hash),
            shortened=prompt.excerpt.is_shortened,
            clipped_turns=prompt.excerpt.clipped_turns,
        )


@dataclass
class _Direct:
    """For a judge that words its own questions."""

    judge: Judge
    case: Case

    @cached_property
    def _plain(self) -> tuple[str, Briefing, int]:
        view = View(self.case, Policy.of(self.judge.settings))
        work = view.work
        guidance = self.judge.settings.guidance
        context = (
            (*work.context, ("guidance for the judge", guidance)) if guidance else work.context
        )
        briefing = Briefing(view.under(Policy(0)).plain("input"), work.tools, context)
        return view.plain("output"), briefing, view.clipped_turns(["output"])

    def build(self, call: Call) -> Request:
        text, briefing, clipped = self._plain
        return Request(
            self.judge.request_hash(call),
            temperature=self.judge.temperature,
            sample=call.sample,
            criteria=call.criteria,
            judged_text=text,
            briefing=briefing,
            clipped_turns=clipped,
        )


def in_batches(criteria: Sequence[Criterion], size: int) -> list[tuple[Criterion, ...]]:
    """Criteria with a condition are asked in other words, and so in calls of their own."""
    kinds = [c for c in criteria if not c.when], [c for c in criteria if c.when]
    return [tuple(kind[at : at + size]) for kind in kinds for at in range(0, len(kind), size)]


def _as_json(parameters: dict[str, object]) -> str:
    return orjson.dumps(parameters, option=orjson.OPT_SORT_KEYS).decode() if parameters else ""
