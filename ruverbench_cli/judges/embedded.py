"""The judges that run in this process, behind the same seam as an endpoint."""

import asyncio
import random
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Protocol

from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import NOT_APPLICABLE, Criterion, Verdict
from ruverbench_cli.models.calls import Briefing, CannotReadError, Reply, Request, Usage

LOCAL, LEXICAL = "local", "lexical"
_ENGINE_PACKAGES = ("xllamacpp", "gguf", "huggingface_hub", "tqdm")
_ASSESSMENTS_KEPT = 256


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


def is_embedded(model: str) -> bool:
    return model in {LOCAL, LEXICAL} or model.startswith(f"{LOCAL}:")


def require_engine() -> None:
    if not all(map(find_spec, _ENGINE_PACKAGES)):
        raise UsageError(
            "The local judge is not installed. Either name an endpoint's model with --model or "
            "JUDGE_MODEL, or install the local judge: pip install 'ruverbench[local]'"
        )


def assessor(model: str) -> Assessor:
    """Cheap: it loads no weights yet."""
    if model == LEXICAL:
        from ruverbench_cli.judges.lexical import LexicalJudge

        return LexicalJudge()
    require_engine()
    from ruverbench_cli.judges.local.language_model import local_judge  # slow to import

    return local_judge(model.partition(":")[2])


class EmbeddedBackend:
    def __init__(self, model: str) -> None:
        self._model = model
        self._judge = assessor(model)
        # The votes on one criterion are draws from one probability, which is kept here.
        self._assessed: dict[tuple[Criterion | str, str, Briefing], Assessment] = {}
        try:
            # Loading here fails early, and not in a thread that Ctrl-C would have to wait for.
            with _interruptible():
                self._judge.load()
        except BaseException:
            self._judge.close()
            raise

    async def send(self, request: Request) -> Reply:
        read: list[Assessment] = []
        verdicts = {c.id: await self._verdict(c, request, read) for c in request.criteria}
        usage = Usage(
            prompt_tokens=sum(found.tokens_read for found in read),
            cached_tokens=sum(found.tokens_cached for found in read),
        )
        shortened = any(found.shortened for found in read)
        reply = Reply(usage=usage, served_model=self._model, shortened=shortened)
        if all(verdict.answer is None for verdict in verdicts.values()):
            failure = verdicts[request.criteria[0].id]
            return replace(reply, status=failure.status, error=failure.error)
        return replace(reply, verdicts=verdicts)

    async def close(self) -> None:
        self._judge.close()

    async def _verdict(
        self, criterion: Criterion, request: Request, read: list[Assessment]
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

    async def _assess(self, asked: Criterion | str, request: Request) -> Assessment:
        """`asked` is a criterion or a condition."""
        case = request.judged_text, request.briefing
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

    def _decide(self, assessment: Assessment, criterion_id: str, request: Request) -> bool:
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
