"""`--max-calls` and `--max-cost`: what one command may spend, counting calls still in flight."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.models.calls import Request, Usage, estimate_tokens
from ruverbench_cli.models.prices import Pricing

TYPICAL_REPLY_TOKENS = 150


@dataclass
class Budget:
    """Shared by every judge of a command."""

    max_calls: int | None = None
    max_cost: float | None = None
    calls: int = 0
    spent: float = 0.0
    is_spent_known: bool = True
    usage: Usage = field(default_factory=Usage)
    _in_flight: int = 0
    _reserved: float = 0.0
    _call_ended: asyncio.Event = field(default_factory=asyncio.Event)

    @classmethod
    def of(cls, judges: Sequence[Settings]) -> Self:
        """Where the judges' settings name different limits, the lowest holds for all."""
        return cls(
            min((s.max_calls for s in judges if s.max_calls is not None), default=None),
            min((s.max_cost for s in judges if s.max_cost is not None), default=None),
        )

    def exhausted_by(self, expected: float) -> str | None:
        """Which limit one more call would pass, however the calls in flight turn out."""
        if self.max_calls is not None and self.calls >= self.max_calls:
            return f"--max-calls {self.max_calls}"
        if self.max_cost is not None and self.spent + expected > self.max_cost:
            return f"--max-cost {self.max_cost:g}"
        return None

    def must_wait(self, expected: float) -> bool:
        """Whether only the bills of the calls in flight can tell if there is room."""
        if self.max_cost is None or not self._in_flight:
            return False
        return self.spent + self._reserved + expected > self.max_cost

    async def next_bill(self) -> None:
        self._call_ended.clear()
        await self._call_ended.wait()

    def reserve(self, expected: float) -> None:
        self.calls += 1
        self._in_flight += 1
        self._reserved += expected

    def settle(self, expected: float, usage: Usage, cost: float) -> None:
        self._in_flight -= 1
        self._reserved -= expected
        self.usage += usage
        self.spent += cost
        self._call_ended.set()


@dataclass
class Forecast:
    """What one judge's next call may cost, learnt from its bills. It is 0 with no `--max-cost`."""

    settings: Settings
    pricing: Pricing | None
    in_flight: int = 0
    _longest_reply: int | None = None
    _tokens_per_estimate: float = 1.0

    def __post_init__(self) -> None:
        if self.settings.max_cost is not None and self.pricing is None:
            raise UsageError(
                f"--max-cost needs a price, and none is known for {self.settings.model!r}. Set "
                f'input and output under [prices."{self.settings.model}"] in ruverbench.toml, '
                "or use --max-calls."
            )

    @property
    def is_blind(self) -> bool:
        """Before its first answer, a judge's replies could be of any length."""
        return self.settings.max_cost is not None and self._longest_reply is None

    def expected_cost(self, request: Request) -> float:
        """On the high side: no cache hit, and the longest reply so far."""
        if self.settings.max_cost is None or self.pricing is None:
            return 0.0
        prompt = round(sum(map(estimate_tokens, request.texts)) * self._tokens_per_estimate)
        reply = self.settings.max_tokens or self._longest_reply or TYPICAL_REPLY_TOKENS
        written = prompt if request.is_prefix_reused else 0
        return self.pricing.cost(Usage(prompt, 0, written, reply))

    def learn(self, request: Request, usage: Usage) -> None:
        if self.settings.max_cost is not None:
            self._longest_reply = max(self._longest_reply or 0, usage.completion_tokens)
            estimate = max(1, sum(map(estimate_tokens, request.texts)))
            ratio = usage.prompt_tokens / estimate
            self._tokens_per_estimate = max(self._tokens_per_estimate, ratio)
