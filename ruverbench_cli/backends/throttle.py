"""How many calls may be in flight, and how fast they may start."""

import asyncio
import heapq
import itertools
import math
import time
from collections import deque

DEFAULT_CEILING = 128
_FIRST_WINDOW = 8
_MEMORY_SECONDS = 2.0
_CUT = 0.9
_GROWTH_PER_SECOND = 0.05


class Throttle:
    """Hands out slots, lowest priority number first.

    The window doubles each round trip until the ceiling, and halves when calls stall. A rate limit
    is met with a pace instead, since against a fast server even one call at a time can be too many.
    """

    def __init__(self, concurrency: int | None, rpm: float | None) -> None:
        self.ceiling = concurrency or DEFAULT_CEILING
        self._window = float(concurrency or _FIRST_WINDOW)
        self._max_rate = rpm / 60 if rpm else math.inf
        self._rate = self._max_rate
        self._in_flight = 0
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._order = itertools.count()
        self._timer: asyncio.TimerHandle | None = None
        self._next_start = self._last_cut = -math.inf
        self._accepted: deque[float] = deque()
        self._is_open = False

    async def acquire(self, priority: int) -> None:
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (priority, next(self._order), turn))
        self._admit()
        await turn

    def release(self) -> None:
        self._in_flight -= 1
        self._admit()

    def open(self) -> None:
        """Let every waiter through, so that each can see that the run has stopped."""
        self._is_open = True
        self._admit()

    def succeeded(self, started: float, seconds: float) -> None:
        self._accepted.append(started)
        while self._accepted[0] < started - _MEMORY_SECONDS:
            self._accepted.popleft()
        self._window = min(self.ceiling, self._window + 1)
        self._rate = min(self._max_rate, self._rate + _GROWTH_PER_SECOND)

    def rate_limited(self, started: float, wait: float | None) -> None:
        now = time.monotonic()
        if started < self._last_cut + 1:
            return
        self._last_cut = now
        taken = max(len(self._accepted), self._in_flight, 1) / _MEMORY_SECONDS
        self._rate = _CUT * (taken if math.isinf(self._rate) else self._rate)

    def stalled(self, started: float) -> None:
        if started > self._last_cut:
            self._last_cut = time.monotonic()
            self._window = max(1.0, self._window / 2)

    def _admit(self) -> None:
        if self._timer:
            self._timer.cancel()
        while self._waiting and (self._is_open or self._in_flight < int(self._window)):
            now = time.monotonic()
            if now < self._next_start and not self._is_open:
                loop = asyncio.get_running_loop()
                self._timer = loop.call_later(self._next_start - now, self._admit)
                return
            _, _, turn = heapq.heappop(self._waiting)
            if not turn.done():
                self._in_flight += 1
                self._next_start = now + 1 / self._rate
                turn.set_result(None)
