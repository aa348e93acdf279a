"""`--max-calls` and `--max-cost`. A call is sent only once the most it can cost is set aside."""

import asyncio
import logging
import math
from bisect import bisect_right, insort
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

import orjson

from ruverbench_cli.core.errors import BudgetError, TooDearError, UsageError
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.models.calls import Reply, Request, Retry, Usage
from ruverbench_cli.models.prices import Pricing
from ruverbench_cli.models.traits import (
    REPLY_CAP,
    TYPICAL_REPLY_TOKENS,
    most_picture_tokens,
    thinking_room,
)

log = logging.getLogger(__name__)

_HIGHEST_CAP = 4 * REPLY_CAP
_PRICES_KEPT = 1024


@dataclass(frozen=True, slots=True)
class Quote:
    most: float = 0.0
    """What a call can cost."""
    reply_cap: int | None = None
    """The cap that makes this so, unless the user has set one."""
    prompt_tokens: int = 0
    """At most."""
    least_cap: int = 0
    """A lower one would probably cut the reply off."""


@dataclass
class Budget:
    """Shared by every judge of a command."""

    max_calls: int | None = None
    max_cost: float | None = None
    calls: int = 0
    spent: float = 0.0
    unbilled_calls: int = 0
    """Those that a model may have worked on, and whose token counts never came."""
    unbilled_most: float = 0.0
    usage: Usage = field(default_factory=Usage)
    queue: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Calls wait for room in turn, so that cheap ones do not keep a dear one out."""
    _reserved: list[float] = field(default_factory=list)
    _call_ended: asyncio.Event = field(default_factory=asyncio.Event)

    @classmethod
    def of(cls, judges: Sequence[Settings]) -> Self:
        """Where the judges' settings name different limits, the lowest holds for all."""
        return cls(
            min((s.max_calls for s in judges if s.max_calls is not None), default=None),
            min((s.max_cost for s in judges if s.max_cost is not None), default=None),
        )

    @property
    def left(self) -> float:
        """If the calls in flight cost nothing."""
        return (
            math.inf if self.max_cost is None else self.max_cost - self.spent - self.unbilled_most
        )

    @property
    def room(self) -> float:
        """If each of them costs its most."""
        return self.left - sum(self._reserved)

    def must_wait(self, quote: Quote) -> bool:
        """Whether only the bills of the calls in flight can tell if there is room."""
        return bool(quote.most and self._reserved) and quote.most > self.room

    async def next_bill(self) -> None:
        self._call_ended.clear()
        await self._call_ended.wait()

    def reserve(self, quote: Quote) -> None:
        """Raises `BudgetError` if that call could pass a limit."""
        if self.max_calls is not None and self.calls >= self.max_calls:
            raise BudgetError(f"Stopped at --max-calls {self.max_calls}.")
        if quote.most and quote.most > self.room:
            raise self.refusal(quote)
        self.calls += 1
        if quote.most:
            self._reserved.append(quote.most)

    def refusal(self, quote: Quote) -> TooDearError:
        is_hopeless = quote.most > (self.max_cost or 0)
        cause = "so it needs a higher limit" if is_hopeless else "which is more than is left"
        message = f"Stopped at --max-cost {self.max_cost:g}: a call could cost ${quote.most:.4f}"
        return TooDearError(f"{message}, {cause}.", quote.most)

    def settle(self, quote: Quote, cost: float | None) -> None:
        """`cost` is None where no bill came."""
        if quote.most:
            self._reserved.remove(quote.most)
        if cost is None:
            self.unbilled_calls += 1
            self.unbilled_most += quote.most
        self.spent += cost or 0.0
        self._call_ended.set()


class Meter:
    """Quotes one model's calls, and enters their bills. With no limit, a quote is empty."""

    def __init__(self, settings: Settings, pricing: Pricing | None, budget: Budget) -> None:
        if budget.max_cost is not None and pricing is None:
            raise UsageError(
                f"--max-cost needs a price, and none is known for {settings.model!r}. Set "
                f'input and output under [prices."{settings.model}"] in ruverbench.toml, '
                "or use --max-calls."
            )
        self._settings, self._budget = settings, budget
        is_limited = budget.max_cost is not None and pricing and pricing.most(1, 1)
        self._pricing = pricing if is_limited else None
        self._most = lru_cache(_PRICES_KEPT)(pricing.most) if pricing else None
        self._extra_tokens = len(orjson.dumps(settings.extra_body))
        self._lengths: list[int] = []
        """Of the finished replies, in order of length."""
        self._cut_at: dict[tuple[str, int], int] = {}
        """By request, the cap of ours that its reply has reached."""
        self._markup = 1.0
        """How far a bill has exceeded what seemed possible."""

    @property
    def has_seen_replies(self) -> bool:
        return bool(self._lengths)

    def quote(self, request: Request) -> Quote:
        """With room for almost any reply. One long reply changes nothing for the others."""
        if self._pricing is None:
            return Quote()
        tokens = request.most_tokens + self._extra_tokens
        tokens += sum(most_picture_tokens(each, self._settings.model) for each in request.pictures)
        # Rounded up by 3% at most, since a price takes longer to work out than a call to send.
        quote = Quote(prompt_tokens=tokens + -tokens % (1 << max(0, tokens.bit_length() - 6)))
        if self._settings.reply_cap:
            return self._priced(quote, None)
        cut_at = self._cut_at.get((request.id, request.sample), 0)
        usual = max(REPLY_CAP, 2 * self._length(0.5))
        asked_for = thinking_room(self._settings.reasoning_effort) + TYPICAL_REPLY_TOKENS
        least = max(2 * cut_at, min(usual, max(asked_for, 2 * self._length(0.95))))
        cap = min(max(usual, 4 * cut_at), _HIGHEST_CAP)
        return self._priced(replace(quote, least_cap=min(least, cap)), cap)

    def within(self, quote: Quote, amount: float) -> Quote:
        """With its cap lowered toward that cost, as far as it may be."""
        if quote.reply_cap is None or quote.most <= amount:
            return quote
        caps = range(quote.least_cap, quote.reply_cap + 1)
        fitting = bisect_right(caps, amount, key=lambda cap: self._priced(quote, cap).most)
        return self._priced(quote, caps[max(0, fitting - 1)])

    def must_wait(self, quote: Quote) -> bool:
        """Raises `TooDearError` if no bill of a call in flight could make room for it."""
        budget = self._budget
        if not budget.must_wait(quote):
            return False
        if (least := self.within(quote, 0)).most > budget.left:
            raise budget.refusal(least)
        return True

    def settle(self, quote: Quote, reply: Reply) -> None:
        """`reply` has its cost."""
        self.note(reply)
        if quote.most and (cost := reply.cost or 0.0) > quote.most * (1 + 1e-9):
            self._markup = max(self._markup, cost / self._listed(quote, quote.reply_cap))
            log.warning(
                "A call cost $%.4f, where its prices and its cap allow $%.4f. Check the prices.",
                *(cost, quote.most),
            )
        self._budget.settle(quote, None if reply.lacks_bill else reply.cost or 0.0)

    def note(self, reply: Reply) -> None:
        if self._pricing and reply.status == "ok" and reply.usage.completion_tokens:
            insort(self._lengths, reply.usage.completion_tokens)

    def cut_short(self, request: tuple[str, int], cap: int | None, reply: Reply) -> Retry | None:
        """For a reply that only our own cap ended. That request's next quote has more room."""
        if not (self._pricing and cap) or self._settings.reply_cap or reply.status != "cut_off":
            return None
        if cap >= _HIGHEST_CAP or reply.usage.completion_tokens < cap:
            return None
        self._cut_at[request] = cap
        cause = f"the reply needs more than the {cap:,} tokens that --max-cost had room for"
        return Retry(replace(reply, error=cause), "adapted")

    def _length(self, share: float) -> int:
        """That which this share of the replies have kept within."""
        return self._lengths[int(share * len(self._lengths))] if self._lengths else 0

    def _priced(self, quote: Quote, cap: int | None) -> Quote:
        return replace(quote, most=self._listed(quote, cap) * self._markup, reply_cap=cap)

    def _listed(self, quote: Quote, cap: int | None) -> float:
        assert self._most
        choices = self._settings.extra_body.get("n")
        reply = cap or self._settings.reply_cap or 0
        return self._most(quote.prompt_tokens, reply * (choices if isinstance(choices, int) else 1))
