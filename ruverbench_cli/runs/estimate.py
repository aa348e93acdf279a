"""What the same verdicts would cost by a cheaper route."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ruverbench_cli.judges.judge import Assignment, Judge
from ruverbench_cli.judges.view import NoRoomError
from ruverbench_cli.models.calls import Request, Usage, estimate_tokens
from ruverbench_cli.models.flow.budget import TYPICAL_REPLY_TOKENS
from ruverbench_cli.models.prices import BATCH, Pricing
from ruverbench_cli.runs.plan import Plan
from ruverbench_cli.runs.stored import StoredVerdicts

_MIN_CACHED_TOKENS = 1024


@dataclass
class Estimate:
    pricing: Pricing | None
    max_calls: int = 0
    """More than `calls` when a vote may need further samples."""
    shortened: int = 0
    usages: list[Usage] = field(default_factory=list)
    """For each call, since a long prompt can have a price of its own."""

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

    def add(self, request: Request, reply_tokens: int, *, is_first: bool, caches: bool) -> None:
        """The first call on a shared prefix writes it to the cache, and the others read it."""
        texts = request.texts or [request.judged_text]
        shared = estimate_tokens(texts[-1][: request.shared_chars])
        if shared < _MIN_CACHED_TOKENS or not (caches and request.is_prefix_reused):
            shared = 0
        read, written = (0, shared) if is_first else (shared, 0)
        self.usages.append(Usage(sum(map(estimate_tokens, texts)), read, written, reply_tokens))
        self.shortened += request.shortened


def estimate_cost(
    assignments: Sequence[Assignment], path: Path, pricing: Pricing | None
) -> Estimate:
    stored = StoredVerdicts(path, assignments)
    estimate = Estimate(pricing)
    counted: set[tuple[str, int]] = set()
    possible: set[tuple[str, int]] = set()
    for assignment in assignments:
        plan, judge = Plan(assignment, stored, path), assignment.judge
        settings = judge.settings
        caches = settings.provider != "anthropic" or settings.cache_hints != "off"
        worst = Plan(replace(assignment, draw_all=True), stored, path)
        for case in plan.cases:
            requests = judge.requests(case)
            prefixes: set[object] = set()
            for call in plan.unpaid_calls(case, []):
                try:
                    request = requests.build(call)
                except NoRoomError:
                    continue
                if (request.id, call.sample) not in counted:
                    counted.add((request.id, call.sample))
                    typical = TYPICAL_REPLY_TOKENS * len(call.criteria) if request.messages else 0
                    reply_tokens = min(typical, settings.max_tokens or typical)
                    is_first = call.prefix not in prefixes
                    estimate.add(request, reply_tokens, is_first=is_first, caches=caches)
                    prefixes.add(call.prefix)
            if plan.run.votes > 1:
                possible |= {
                    (judge.request_hash(call), call.sample)
                    for call in worst.unpaid_calls(case, [])
                    if plan.open_criteria(case, call.criteria)
                }
    estimate.max_calls = max(estimate.calls, len(possible))
    return estimate


_BATCH_SIZE = 4


@dataclass(frozen=True, slots=True)
class Alternative:
    name: str
    option: str
    cost: float | None
    """None where no lower price is known."""
    uncached_cost: float | None


def alternatives(
    assignments: Sequence[Assignment], path: Path, estimate: Estimate
) -> list[Alternative]:
    """Each option on its own, for one judge."""
    pricing, settings = estimate.pricing, assignments[0].judge.settings
    if pricing is None or not estimate.cost:
        return []
    tiers = {"flex": ("flex", "--service-tier flex"), BATCH: ("batch_api", "--batch-api")}
    found = []
    for tier, (name, option) in tiers.items():
        if pricing.tier not in {tier, BATCH} and (tier == BATCH or settings.provider == "openai"):
            at_tier = replace(estimate, pricing=replace(pricing, tier=tier))
            is_cheaper = at_tier.uncached_cost < estimate.uncached_cost
            costs = (at_tier.cost, at_tier.uncached_cost) if is_cheaper else (None, None)
            found.append(Alternative(name, option, *costs))
    size = _BATCH_SIZE if settings.batch_size < _BATCH_SIZE else 2 * settings.batch_size
    judge = Judge(settings.but(batch_size=size))
    batched = estimate_cost([replace(each, judge=judge) for each in assignments], path, pricing)
    option = f"--batch-size {size}"
    return [*found, Alternative("batch_size", option, batched.cost, batched.uncached_cost)]
