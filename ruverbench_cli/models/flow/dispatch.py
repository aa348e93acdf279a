"""Getting a final reply to a request: a slot, the budget, bounded retries, and when to stop."""

import asyncio
import contextlib
import copy
import itertools
import logging
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

from ruverbench_cli.core.attachments.content import Picture
from ruverbench_cli.core.errors import BudgetError, EndpointError, RuverbenchError, TooDearError
from ruverbench_cli.models.calls import Reply, Request, Retry, Usage, reply_of
from ruverbench_cli.models.flow.budget import Budget, Meter, Quote
from ruverbench_cli.models.flow.throttle import Slot, Throttle
from ruverbench_cli.models.model import Model
from ruverbench_cli.models.prices import billed_cost, find_pricing

log = logging.getLogger(__name__)

_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 8.0
_CAPACITY_BACKOFF_FACTOR = 16
"""Spare capacity comes back in minutes, however slowly we send."""
_LONGEST_WAIT = 300.0
_DEADLINE_RETRIES = 2
_RATE_LIMIT_PATIENCE = 3
_Job = TypeVar("_Job")
_Made = TypeVar("_Made")


class Dispatcher:
    """Calls one backend. Once something stops it, calls in flight finish and no other starts."""

    def __init__(
        self, model: Model, budget: Budget | None = None, *, is_resuming: bool = False
    ) -> None:
        settings = model.settings
        self.budget = budget or Budget.of([settings])
        self.settings = settings
        self.pricing = find_pricing(model)
        self.retries = 0
        self._priorities = itertools.count()
        self._meter = Meter(settings, self.pricing, self.budget)
        self.model = model
        self._backend = model.connect()
        # A judge in this process remembers one case, and would read it again after another.
        self._turn = contextlib.nullcontext() if model.endpoint else asyncio.Lock()
        self._aside = asyncio.Lock()
        self._start(is_resuming)

    def _start(self, has_worked: bool) -> None:
        settings = self.settings
        self._throttle = Throttle(self.model.concurrency, settings.rpm, settings.timeout)
        self._health = Health(has_worked)
        self._stopped = asyncio.Event()
        self.stop_cause: RuverbenchError | None = None

    def restarted(self) -> Self:
        """A dispatcher that tries the same backend afresh, while this one's last calls end."""
        fresh = copy.copy(self)
        fresh._start(has_worked=False)  # noqa: SLF001
        return fresh

    async def close(self) -> None:
        await self._backend.close()

    async def for_each(
        self, jobs: Collection[_Job], work: Callable[[_Job, int], Awaitable[None]]
    ) -> RuverbenchError | None:
        """Run `work(job, priority)`, keeping only enough jobs alive to fill every slot.

        A job with a call that is too dear is passed over. Returns why any work was left undone.
        """
        queue = zip(jobs, self._priorities, strict=False)
        passed_over: list[TooDearError] = []

        async def worker() -> None:
            for job, priority in queue:
                try:
                    async with self._turn:
                        await self._guarded(work(job, priority))
                except TooDearError as error:
                    passed_over.append(error.with_traceback(None))
                if self.stop_cause:
                    return

        await together([worker() for _ in range(min(len(jobs), 2 * self._throttle.ceiling))])
        return self.stop_cause or max(passed_over, key=lambda error: error.most, default=None)

    async def all_of(self, works: Iterable[Awaitable[None]]) -> None:
        """One job's calls. Raises `TooDearError` once those that fit have ended."""
        outcomes = await asyncio.gather(*map(self._guarded, works), return_exceptions=True)
        errors = [outcome for outcome in outcomes if outcome]
        if errors:
            raise min(errors, key=lambda error: isinstance(error, TooDearError))

    async def _guarded(self, work: Awaitable[None]) -> None:
        """Turn an error into a stop, so that it does not cancel calls that are being paid for."""
        try:
            await work
        except TooDearError:
            raise
        except RuverbenchError as error:
            self._stop(error)

    async def aside(self, make: Callable[[], _Made]) -> _Made:
        """For work so slow that open calls would time out behind it. One at a time, for memory."""
        async with self._aside:
            return await asyncio.to_thread(make)

    async def call(
        self,
        build: Callable[[], Request],
        priority: int,
        draw: Callable[[Collection[Picture]], None] | None = None,
    ) -> Reply:
        """What `build` gives is kept only within a slot, so waiting calls hold no prompt."""
        failures: Counter[str] = Counter()
        billed = Usage()
        cost: float | None = None
        paid_for: Reply | None = None
        due = [each for each in build().pictures if not each.is_drawn] if draw else []
        slot = await self._first_slot(priority, partial(draw, due) if draw and due else None)
        while True:
            try:
                if self.stop_cause:
                    raise self.stop_cause
                outcome, reply = await self._attempt(build(), slot)
            except RuverbenchError as error:
                if not isinstance(error, TooDearError):
                    self._stop(error)
                # The earlier attempts' bill is still to be stored.
                if paid_for:
                    return paid_for
                raise
            finally:
                self._throttle.release()
            billed += reply.usage
            if reply.cost is not None:
                cost = (cost or 0.0) + reply.cost
            reply = replace(reply, usage=billed, cost=cost)
            if isinstance(outcome, Reply) or not await self._wait_to_retry(outcome, failures):
                return reply
            paid_for = reply if billed != Usage() else None
            slot = await self._throttle.acquire(priority)

    async def _first_slot(self, priority: int, draw: Callable[[], None] | None) -> Slot:
        """Only one call at a time waits with new pictures, so open cases end before others load."""
        if not draw:
            return await self._throttle.acquire(priority)
        async with self._aside:
            if not self.stop_cause:
                await asyncio.to_thread(draw)
            return await self._throttle.acquire(priority)

    def _stop(self, cause: RuverbenchError) -> None:
        self.stop_cause = self.stop_cause or cause
        self._stopped.set()
        self._throttle.open()

    async def _attempt(self, request: Request, slot: Slot) -> tuple[Reply | Retry, Reply]:
        """The outcome, and its reply with the cost and the time that it took."""
        quote = await self._reserve(request)
        if quote.reply_cap:
            request = replace(request, reply_cap=quote.reply_cap)
        started = time.monotonic()
        try:
            outcome = await self._backend.send(request)
        except BaseException as error:
            # A call that its caller gave up on may be billed all the same.
            may_be_billed = isinstance(error, asyncio.CancelledError) and self.model.endpoint
            self.budget.settle(quote, None if may_be_billed else 0.0)
            raise
        reply = reply_of(outcome)
        reply = replace(
            reply,
            cost=billed_cost(self.pricing, reply),
            seconds=time.monotonic() - started,
            endpoint=self.model.endpoint or "",
        )
        self.budget.usage += reply.usage
        self._meter.settle(quote, reply)
        self._health.observe(request.id, outcome, started)
        self._throttle.observe(slot, outcome)
        if cut_short := self._meter.cut_short((request.id, request.sample), quote.reply_cap, reply):
            return cut_short, cut_short.reply
        return outcome, reply

    async def _reserve(self, request: Request) -> Quote:
        """Fewer calls fit at once as the budget runs down. The last ones go alone, capped lower."""
        budget, meter = self.budget, self._meter
        async with budget.queue if self.model.endpoint else contextlib.nullcontext():
            while meter.must_wait(quote := meter.quote(request)):
                await budget.next_bill()
            if self.stop_cause:
                raise self.stop_cause
            budget.reserve(quote := meter.within(quote, budget.room))
        return quote

    async def _wait_to_retry(self, retry: Retry, failures: Counter[str]) -> bool:
        """False when this request has had its tries."""
        if retry.kind == "adapted":
            return True
        failures[retry.kind] += 1
        # Waiting one's turn is cheaper than a fault, so a rate limit counts for less.
        turned_away = failures["rate_limit"] + failures["capacity"]
        tries = failures.total() - turned_away * (1 - 1 / _RATE_LIMIT_PATIENCE)
        if tries > self.settings.retries or failures["deadline"] > _DEADLINE_RETRIES:
            return False
        if retry.wait is not None and retry.wait > _LONGEST_WAIT:
            raise EndpointError(
                f"The endpoint asks for a wait of {retry.wait / 60:,.0f} minutes "
                f"({retry.reply.error})."
            )
        self.retries += 1
        backoff = min(_LONGEST_BACKOFF, _FIRST_BACKOFF * 2 ** (failures.total() - 1))
        if retry.kind == "capacity":
            backoff *= _CAPACITY_BACKOFF_FACTOR
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(max(retry.wait or 0, backoff * random.uniform(0.5, 1))):
                await self._stopped.wait()
        return True


# Telling an endpoint that is down or misconfigured from one that has a bad moment.

_PATIENCE_AT_START = 3.0
_PATIENCE_LATER = 20.0
_PATIENCE_WITH_RATE_LIMITS = 600.0
_PATIENCE_FOR_CAPACITY = 1800.0
_REJECTED_REQUESTS = 5
_FAILING_REQUESTS = 3


class Health:
    """Watches the failures since the last good answer. One bad request never stops a run."""

    def __init__(self, has_worked: bool) -> None:
        """After a run that `has_worked`, what is left may be just the requests that never will."""
        self._has_worked = has_worked
        self._has_answered = False
        self._failing_since: float | None = None
        self._failing: set[str] = set()
        self._refused_since: float | None = None

    def observe(self, request_id: str, outcome: Reply | Retry, started: float) -> None:
        reply = reply_of(outcome)
        kind = outcome.kind if isinstance(outcome, Retry) else "rejected"
        is_turned_away = kind in {"rate_limit", "capacity"}
        self._refused_since = (self._refused_since or started) if is_turned_away else None
        longest = _PATIENCE_FOR_CAPACITY if kind == "capacity" else _PATIENCE_WITH_RATE_LIMITS
        if self._refused_since and started - self._refused_since > longest:
            raise EndpointError(
                f"The endpoint has refused every call for {longest / 60:.0f} minutes "
                f"({reply.error})."
            )
        if is_turned_away or kind == "adapted":
            return
        if reply.status != "error":
            self._has_answered, self._failing_since = True, None
            self._failing.clear()
            return
        self._failing.add(request_id)
        self._failing_since = self._failing_since or started
        if kind == "rejected":
            is_untried = not (self._has_answered or self._has_worked)
            if is_untried and len(self._failing) >= _REJECTED_REQUESTS:
                raise EndpointError(f"The endpoint rejects every request ({reply.error}).")
            return
        patience = _PATIENCE_LATER if self._has_answered else _PATIENCE_AT_START
        is_general = kind == "unreachable" or len(self._failing) >= _FAILING_REQUESTS
        # Measured to this attempt's start, so one slow failure is not taken for a long outage.
        is_lasting = started - self._failing_since >= patience or (
            kind == "unreachable" and time.monotonic() - self._failing_since >= patience
        )
        if is_general and is_lasting:
            raise EndpointError(
                f"The endpoint keeps failing ({reply.error}). Check --base-url and the server."
            )


async def together(works: Sequence[Coroutine[Any, Any, None]]) -> None:
    """One alone gets no task of its own, which counts when a grader runs thousands."""
    if len(works) == 1:
        await works[0]
        return
    async with asyncio.TaskGroup() as group:
        for work in works:
            group.create_task(work)


def worst_stop(dispatchers: Collection[Dispatcher]) -> RuverbenchError | None:
    """A fault comes before a spent budget. Among several judges, it names its own."""
    stops = [(each.settings, each.stop_cause) for each in dispatchers if each.stop_cause]
    if not stops:
        return None
    settings, cause = min(stops, key=lambda stop: isinstance(stop[1], BudgetError))
    if len(dispatchers) > 1 and isinstance(cause, EndpointError):
        return EndpointError(f"{settings.alias or settings.model}: {cause}")
    return cause
