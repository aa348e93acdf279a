"""The judges that run on this computer. Each words its own questions, and gives probabilities."""

import asyncio
import random
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Protocol

from ruverbench_cli.core import identities
from ruverbench_cli.core.records import NOT_APPLICABLE, Criterion, Status, Verdict
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges.judge import Call, ModelJudge
from ruverbench_cli.judges.turns import TEXT_ALONE
from ruverbench_cli.judges.view import Excerpt, View
from ruverbench_cli.models.calls import Reply, Request, Usage
from ruverbench_cli.models.model import Model

LOCAL, LEXICAL = "local", "lexical"
_ASSESSMENTS_KEPT = 256
_OWN_LAYOUT = "whole and masked, with further lines marked"
_HEEDED = {"seed", "max_turn_chars", "guidance", "mask", "images"}
"""The other parameters are about a prompt or an endpoint."""


class CannotReadError(Exception):
    """An embedded judge could only guess at this text."""

    def __init__(self, message: str, status: Status) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True)
class Briefing:
    """What an embedded judge may read besides the output, as plain text."""

    task: str = ""
    tools: str = ""
    context: tuple[tuple[str, str], ...] = ()
    may_shorten: bool = False
    """Whether a case that is too long for the model may lose its middle."""


NO_BRIEFING = Briefing()


@dataclass(frozen=True, slots=True)
class Assessment:
    """An embedded judge's answer: how likely the criterion holds, with 0.5 as the threshold."""

    probability: float
    reason: str
    tokens_read: int = 0
    shortened: bool = False
    tokens_cached: int = 0
    """Those of `tokens_read` that it had read for an earlier question."""


class Assessor(Protocol):
    @property
    def revision(self) -> str:
        """Of all that can change a verdict: weights, wording and threshold."""

    def load(self) -> None: ...

    def assess(self, criterion: Criterion, text: str, briefing: Briefing) -> Assessment: ...

    def assess_condition(self, condition: str, text: str, briefing: Briefing) -> Assessment: ...

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class _Questions(Request):
    criteria: Sequence[Criterion]
    output: str
    briefing: Briefing

    @property
    def texts(self) -> list[str]:
        return [self.output]


@dataclass(frozen=True, slots=True)
class _Assessed(Reply):
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)


class EmbeddedJudge(ModelJudge):
    def __init__(self, settings: Settings, new_assessor: Callable[[], Assessor]) -> None:
        """`new_assessor` loads no weights yet."""
        self._new_assessor = new_assessor
        connect = partial(_EmbeddedBackend, settings.model or "", new_assessor)
        super().__init__(settings, Model(settings, connect))

    @cached_property
    def prompt_hash(self) -> str:
        revision = self._new_assessor().revision
        return identities.digest(revision, *([] if self.settings.as_paper else [_OWN_LAYOUT]))

    def parameters(self) -> dict[str, object]:
        heeded = _HEEDED if self.settings.as_paper else {*_HEEDED, "shorten"}
        return {name: value for name, value in super().parameters().items() if name in heeded}

    def blind_spot(self, view: View) -> str:
        cause = f"{self.model.name} cannot see images or pages; use a model that can ({TEXT_ALONE})"
        return super().blind_spot(view) or (cause if view.pictures else "")

    def request(self, view: View, call: Call) -> tuple[Request, Excerpt]:
        context, guidance = view.work.context, self.settings.guidance
        if guidance:
            context = (*context, ("guidance for the judge", guidance))
        task = view.under(replace(self.policy, max_turn_chars=0)).plain("input")
        questions = _Questions(
            call.request_hash,
            list(map(view.criterion, call.criteria)),
            view.plain("output"),
            Briefing(task, view.plain("tools"), context, self.policy.may_shorten),
            temperature=self.identity.temperature,
            sample=call.sample,
        )
        clipped = view.clipped_turns(["output"])
        return questions, Excerpt({"output": questions.output}, clipped, secrets=view.secrets)

    def read(self, reply: Reply, ids: Sequence[str], is_conditional: bool) -> Mapping[str, Verdict]:
        assert isinstance(reply, _Assessed), "only its own backend answers it"
        return reply.verdicts


class _EmbeddedBackend:
    def __init__(self, model: str, new_assessor: Callable[[], Assessor]) -> None:
        self._model = model
        self._judge = new_assessor()
        # The votes on one criterion are draws from one probability, which is kept here.
        self._assessed: dict[tuple[Criterion | str, str, Briefing], Assessment] = {}
        try:
            # Loading here fails early, and not in a thread that Ctrl-C would have to wait for.
            with _interruptible():
                self._judge.load()
        except BaseException:
            self._judge.close()
            raise

    async def send(self, request: _Questions) -> Reply:
        read: list[Assessment] = []
        verdicts = {c.id: await self._verdict(c, request, read) for c in request.criteria}
        usage = Usage(
            prompt_tokens=sum(found.tokens_read for found in read),
            cached_tokens=sum(found.tokens_cached for found in read),
        )
        shortened = any(found.shortened for found in read)
        reply = _Assessed(usage=usage, served_model=self._model, shortened=shortened)
        if all(verdict.answer is None for verdict in verdicts.values()):
            failure = verdicts[request.criteria[0].id]
            return replace(reply, status=failure.status, error=failure.error)
        return replace(reply, verdicts=verdicts)

    async def close(self) -> None:
        self._judge.close()

    async def _verdict(
        self, criterion: Criterion, request: _Questions, read: list[Assessment]
    ) -> Verdict:
        """Adds to `read` each assessment that the verdict rests on."""
        try:
            if criterion.when:
                read.append(await self._assess(criterion.when, request))
                if read[-1].probability < 0.5:
                    reason = f"The condition does not hold. {read[-1].reason}"
                    return Verdict(None, NOT_APPLICABLE, reason)
            read.append(found := await self._assess(criterion, request))
        except CannotReadError as error:
            return Verdict(None, error.status, error=str(error))
        met = self._decide(found, criterion.id, request)
        return Verdict(met, reason=found.reason, probability=found.probability)

    async def _assess(self, asked: Criterion | str, request: _Questions) -> Assessment:
        """`asked` is a criterion or a condition."""
        case = request.output, request.briefing
        question = (asked, *case)
        if known := self._assessed.get(question):
            return replace(known, tokens_cached=known.tokens_read)
        if isinstance(asked, str):
            found = await asyncio.to_thread(self._judge.assess_condition, asked, *case)
        else:
            found = await asyncio.to_thread(self._judge.assess, asked, *case)
        self._assessed[question] = found
        if len(self._assessed) > _ASSESSMENTS_KEPT:
            del self._assessed[next(iter(self._assessed))]
        return found

    def _decide(self, assessment: Assessment, criterion_id: str, request: _Questions) -> bool:
        probability = assessment.probability
        # Word overlap is no probability, so drawing from it would only add noise.
        if not request.temperature or self._model == LEXICAL:
            return probability >= 0.5
        likelier = max(probability, 1 - probability)
        odds_against: float = ((1 - likelier) / likelier) ** (1 / request.temperature)
        draw = random.Random(f"{request.id} {criterion_id} {request.sample}").random()
        return (probability >= 0.5) == (draw < 1 / (1 + odds_against))


@contextmanager
def _interruptible() -> Iterator[None]:
    """asyncio holds Ctrl-C until the next `await`, which a download puts minutes away."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
