"""What a run would cost, and what the same verdicts would cost by a cheaper route."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import orjson

from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges.judge import Call, RequestKey
from ruverbench_cli.judges.registry import plain_judge
from ruverbench_cli.judges.view import NoRoomError, View
from ruverbench_cli.models.calls import Request, Usage, estimate_tokens
from ruverbench_cli.models.flow.budget import Budget, Meter
from ruverbench_cli.models.prices import BATCH, Pricing, find_pricing
from ruverbench_cli.models.traits import (
    TYPICAL_REPLY_TOKENS,
    picture_tokens,
    traits_of,
    typical_thinking,
)
from ruverbench_cli.models.wire.dialect import Dialect
from ruverbench_cli.runs.answering import build
from ruverbench_cli.runs.plan import Assignment, ask_limits, foreseen_plan
from ruverbench_cli.runs.store import Store

_MIN_CACHED_TOKENS = 1024


@dataclass
class Estimate:
    model: str
    pricing: Pricing | None
    max_calls: int = 0
    """More than `calls` when a vote may need further samples."""
    shortened: int = 0
    pictures: int = 0
    """Counted once for each call that sends them."""
    unseen: Counter[str] = field(default_factory=Counter)
    """The criteria that will get no verdict, by what cannot be shown."""
    parts: dict[str, set[RequestKey]] = field(default_factory=dict)
    """The parts that are still to be read, by the name of their case."""
    limit: int | None = None
    """The longest prompt, in characters, if it is known."""
    longest_prompt: int = 0
    usages: list[Usage] = field(default_factory=list)
    """For each call, since a long prompt can have a price of its own."""
    thinking_tokens: int = 0
    """What is allowed for in each call."""

    dearest: float = 0.0
    """The least `--max-cost` under which every call can be sent, where that is set and too low."""

    @property
    def bytes_a_token(self) -> float:
        return traits_of(self.model).bytes_a_token

    @property
    def calls(self) -> int:
        return len(self.usages)

    @property
    def usage(self) -> Usage:
        return sum(self.usages, Usage())

    @cached_property
    def cost(self) -> float:
        return sum(map(self.pricing.cost, self.usages)) if self.pricing else 0.0

    @cached_property
    def uncached_cost(self) -> float:
        uncached = (replace(each, cached_tokens=0, cache_write_tokens=0) for each in self.usages)
        return sum(map(self.pricing.cost, uncached)) if self.pricing else 0.0

    def add(
        self, request: Request, answer_tokens: int, settings: Settings, *, is_first: bool = True
    ) -> None:
        """The first call on a shared prefix writes it to the cache, and the others read it."""
        texts, size = request.texts, self.bytes_a_token
        self.thinking_tokens = typical_thinking(settings) if answer_tokens else 0
        reply = answer_tokens + self.thinking_tokens
        extra = orjson.dumps(settings.extra_body).decode() if settings.extra_body else ""
        if settings.max_cost is not None:
            meter = Meter(settings, self.pricing, Budget(max_cost=settings.max_cost))
            if (most := meter.within(meter.quote(request), 0).most) > settings.max_cost:
                self.dearest = max(self.dearest, most)
        prompt = sum(estimate_tokens(text, size) for text in (*texts, request.tools_text, extra))
        pictures = sum(picture_tokens(each, self.model) for each in request.pictures)
        self.pictures += len(request.pictures)
        prompt += pictures
        shared = estimate_tokens(texts[-1][: request.shared_chars], size)
        shared += pictures if "<attached_image" not in texts[-1][request.shared_chars :] else 0
        caches = settings.provider != "anthropic" or settings.cache_hints != "off"
        if shared < _MIN_CACHED_TOKENS or not (caches and request.is_prefix_reused):
            shared = 0
        read, written = (0, shared) if is_first else (shared, 0)
        self.usages.append(Usage(prompt, read, written, min(reply, settings.reply_cap or reply)))


async def find_limits(assignments: Sequence[Assignment], store: Store) -> None:
    """From the server, or else from the price list, which is too loose to cut real parts by."""
    await ask_limits([foreseen_plan(each, store) for each in assignments], set())
    for judge in (judge for each in assignments for judge in each.judge.askers if judge.divides):
        limit, pricing = store.notebook.limit(judge.model), find_pricing(judge.model)
        if limit.chars is None and pricing and pricing.context:
            limit.note_listed(pricing.context, judge.settings)


def estimate_costs(
    assignments: Sequence[Assignment], store: Store, *, batch: bool = False
) -> dict[str, Estimate]:
    """By the name of the model. A judge that asks none has an empty estimate under its own."""
    estimates: dict[str, Estimate] = {}
    counted: set[RequestKey] = set()
    possible: defaultdict[str, set[RequestKey]] = defaultdict(set)
    has_several_systems = len({each.dataset.system for each in assignments}) > 1
    for assignment in assignments:
        plan = foreseen_plan(assignment, store)
        if not plan.judge.askers:
            estimates.setdefault(assignment.run.judge, Estimate(assignment.run.judge, None))
        for model in (asker.model for asker in plan.judge.askers):
            if model.endpoint:
                Dialect(model.settings).check_settings()
            if model.name not in estimates:
                pricing = find_pricing(model, batch=batch)
                estimates[model.name] = Estimate(model.settings.model or "", pricing)
        may_draw_more = any(run.votes > 1 for run in plan.runs.values())
        for hearing in plan.hearings:
            view, prefixes = View(hearing.case), set[object]()
            for call in hearing.foreseen(view, at_worst=False):
                if (name := call.request_key) not in counted:
                    counted.add(name)
                    estimate = estimates[call.judge.model.name]
                    _add(estimate, call, view, call.prefix not in prefixes)
                    prefixes.add(call.prefix)
                    if call.judge.divides:
                        limit = store.notebook.limit(call.judge.model)
                        estimate.limit = limit.allowed("", call.judge.settings.max_prompt_chars)
                    if call.part_key:
                        system = plan.dataset.system if has_several_systems else None
                        case = "/".join(filter(None, [system, call.case.id]))
                        estimate.parts.setdefault(case, set()).add((call.part_key, call.sample))
            for call in hearing.foreseen(view, at_worst=True) if may_draw_more else ():
                possible[call.judge.model.name].add(call.request_key)
        for asker in plan.judge.askers[:1]:
            causes = plan.tally.causes.items()
            unseen = {cause: count for (status, cause), count in causes if status == "unseen"}
            estimates[asker.model.name].unseen.update(unseen)
    for model_name, estimate in estimates.items():
        estimate.max_calls = max(estimate.calls, len(possible[model_name]))
    return estimates


def _add(estimate: Estimate, call: Call, view: View, is_first: bool) -> None:
    try:
        request, excerpt = build(call, view)
    except NoRoomError:
        return
    typical = TYPICAL_REPLY_TOKENS * len(call.criteria) if call.judge.model.endpoint else 0
    estimate.add(request, typical, call.judge.settings, is_first=is_first)
    estimate.shortened += excerpt.is_shortened
    if call.judge.divides:
        estimate.longest_prompt = max(estimate.longest_prompt, excerpt.prompt_chars)


_BATCH_SIZE = 4


@dataclass(frozen=True, slots=True)
class Alternative:
    name: str
    option: str
    cost: float | None
    """None where the provider is not known to offer it for less."""
    uncached_cost: float | None


def alternatives(
    assignments: Sequence[Assignment], store: Store, estimate: Estimate
) -> list[Alternative]:
    """Each option on its own, for one judge."""
    pricing, settings = estimate.pricing, assignments[0].judge.settings
    if pricing is None or not estimate.cost:
        return []
    tiers = {"flex": ("flex", "--service-tier flex"), BATCH: ("batch_api", "--batch-api")}
    found = []
    for tier, (name, option) in tiers.items():
        if pricing.tier not in {tier, BATCH} and (
            tier == BATCH or settings.provider != "anthropic"
        ):
            at_tier = replace(estimate, pricing=replace(pricing, tier=tier))
            is_cheaper = at_tier.uncached_cost < estimate.uncached_cost
            is_cheaper = is_cheaper and (tier != BATCH or pricing.takes_batches)
            costs = (at_tier.cost, at_tier.uncached_cost) if is_cheaper else (None, None)
            found.append(Alternative(name, option, *costs))
    size = _BATCH_SIZE if settings.batch_size < _BATCH_SIZE else 2 * settings.batch_size
    judge = plain_judge(settings.but(batch_size=size), assignments[0].judge.draws_all)
    larger = [replace(each, judge=judge) for each in assignments]
    (batched,) = estimate_costs(larger, store, batch=pricing.tier == BATCH).values()
    option = f"--batch-size {size}"
    return [*found, Alternative("batch_size", option, batched.cost, batched.uncached_cost)]
