"""Whose turn it is to call, within the window and the pace."""

import asyncio
import heapq
import itertools
import math
from dataclasses import dataclass

from ruverbench_cli.models.calls import Reply, Retry
from ruverbench_cli.models.flow.pace import Pace
from ruverbench_cli.models.flow.window import Window

DEFAULT_CEILING = 128
_FIRST_WINDOW = 4


@dataclass(frozen=True, slots=True)
class Slot:
    number: int
    started: float


class Throttle:
    """Hands out slots, lowest priority number first.

    A queue at the server is met with a smaller window. A rate limit is met with a pace instead,
    since against a fast server even one call at a time can be too many.
    """

    def __init__(self, concurrency: int | None, rpm: float | None, deadline: float) -> None:
        self.ceiling = concurrency or DEFAULT_CEILING
        self._window = Window(concurrency or _FIRST_WINDOW, self.ceiling, deadline)
        self._pace = Pace(rpm / 60 if rpm else math.inf)
        self._in_flight = 0
        self._waiting: list[tuple[int, int, asyncio.Future[Slot]]] = []
        self._order = itertools.count()
        self._timer: asyncio.TimerHandle | None = None
        self._is_open = False

    async def acquire(self, priority: int) -> Slot:
        turn: asyncio.Future[Slot] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (priority, next(self._order), turn))
        self._admit()
        try:
            return await turn
        except asyncio.CancelledError:
            # The slot may have been granted just before.
            if turn.done() and not turn.cancelled():
                self.release()
            raise

    def observe(self, slot: Slot, outcome: Reply | Retry) -> None:
        now = asyncio.get_running_loop().time()
        if isinstance(outcome, Reply):
            self._window.answered(slot.started, now)
        elif outcome.kind == "rate_limit":
            self._pace.refused(slot.number, outcome.wait, now)
        elif outcome.kind == "deadline":
            self._window.stalled(slot.started, now)

    def release(self) -> None:
        self._in_flight -= 1
        self._admit()

    def open(self) -> None:
        """Let every waiter through, so that each can see that the run has stopped."""
        self._is_open = True
        self._admit()

    def _admit(self) -> None:
        loop = asyncio.get_running_loop()
        if self._timer:
            self._timer.cancel()
        while self._waiting and (self._is_open or self._in_flight < self._window.size):
            now = loop.time()
            if now < self._pace.next_start and not self._is_open:
                self._timer = loop.call_at(self._pace.next_start, self._admit)
                return
            _, _, turn = heapq.heappop(self._waiting)
            if not turn.done():
                self._in_flight += 1
                turn.set_result(Slot(self._pace.start(now), now))
