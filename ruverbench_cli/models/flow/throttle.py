"""Whose turn it is to call: how many calls may be in flight, and how fast they may start."""

import asyncio
import heapq
import itertools
import math
from collections import deque
from dataclasses import dataclass, field
from statistics import fmean

from ruverbench_cli.models.calls import Reply, Retry

DEFAULT_CEILING = 128
_FIRST_WINDOW = 4

_HORIZON_IN_LATENCIES = 3.0
_SAMPLED_ANSWERS = 4
_RECOVERY_PER_ANSWER = 0.01


class InFlight:
    """A floor, plus as many calls as the endpoint has answered in three unloaded latencies.

    An endpoint with room answers more when it is sent more, so the window doubles each round trip.
    One that only queues answers no faster, so the window stops while the queue is short.
    """

    def __init__(self, first: int, ceiling: int, deadline: float) -> None:
        self._first, self._ceiling = first, ceiling
        self._longest_horizon = deadline / 3
        self._floor = float(first)
        self._last_stall = -math.inf
        self._start_over(-math.inf)

    def _start_over(self, now: float) -> None:
        self.size = int(self._floor)
        self._since = now
        self._sampled_until = math.inf
        self._unloaded: list[float] = []
        self._answers: deque[float] = deque()
        self._peak = 0

    def answered(self, started: float, now: float) -> None:
        self._floor = min(self._first, self._floor + _RECOVERY_PER_ANSWER)
        if started < self._since:
            return
        # Sampled by when they started: the first calls to end are the quickest, not typical.
        if started <= self._sampled_until:
            self._unloaded.append(now - started)
            if len(self._unloaded) == _SAMPLED_ANSWERS:
                self._sampled_until = now
        horizon = min(_HORIZON_IN_LATENCIES * fmean(self._unloaded), self._longest_horizon)
        is_slow = now - started > horizon
        self._answers.append(now)
        while self._answers[0] < now - horizon:
            self._answers.popleft()
        self._peak = max(self._peak, len(self._answers))
        if is_slow and len(self._answers) < self._peak / 2:
            # A queue never lowers throughput, so the calls themselves have become slower.
            self._start_over(now)
        else:
            # Shrinking by steps rides out a pause, in which nothing is answered.
            wanted = int(self._floor) + len(self._answers) - is_slow
            self.size = min(self._ceiling, max(self.size - 1, wanted))

    def stalled(self, started: float, now: float) -> None:
        """One call in many that hangs changes little, since the other answers still count."""
        if started >= self._last_stall:
            self._last_stall = now
            self._floor = max(1.0, self._floor / 2)
        recent = sum(at > now - self._longest_horizon for at in self._answers)
        self.size = max(1, min(self.size - 1, int(self._floor) + recent))


# How fast calls may start, learnt from the endpoint's 429s.

_ROUND_SECONDS = 1.0
_ROUND_CALLS = 20
_STREAK = 6
_CUT = 0.95
_CAREFUL_GROWTH = 0.005
_BOLD_GROWTH = 0.08
_REBOUND = 0.5
_RISE = 1.2
_MOST_NOISE = 0.35
_LONGEST_PAUSE = 16.0
_TIMER_SLACK = 0.01


@dataclass
class _Round:
    """Calls started at one pace. A 429 comes quickly, so any other call counts as accepted."""

    first: int
    began: float
    cuts: int = 0
    """How many rounds in a row before this one ended in a cut."""
    starts: list[float] = field(default_factory=list)
    refused: set[int] = field(default_factory=set)

    def accepted_rate(self, last: int, now: float) -> float:
        """Up to call number `last`. A burst shows the limit better than the average does."""
        starts = enumerate(self.starts[: max(0, last + 1 - self.first)], self.first)
        accepted = [at for number, at in starts if number not in self.refused]
        burst = sum(at > now - _ROUND_SECONDS for at in accepted) / _ROUND_SECONDS
        average = len(accepted) / max(now - self.began, _ROUND_SECONDS)
        return max(average, burst) if burst >= _STREAK else average


class Pace:
    """Unlimited until calls are refused; then just under the rate that was accepted, and rising.

    A limit stops refusing once the pace is under it. Refusals that go on after a cut have nothing
    to do with load, so their share is learnt as noise, and only refusals beyond it cut again.
    """

    def __init__(self, ceiling: float) -> None:
        self._ceiling = self._rate = ceiling
        self.next_start = -math.inf
        self._round = _Round(0, math.inf)
        self._first_since_cut = 0
        self._last_accepted = self._limit = 0.0
        self._growth = _BOLD_GROWTH
        self._pause = _ROUND_SECONDS
        # Until cuts show otherwise, a few refusals are put down to chance.
        self._noise_refused, self._noise_calls = 1.0, 30.0

    def start(self, now: float) -> int:
        """Note that a call starts, and give it a number."""
        current = self._round
        current.began = min(current.began, now)
        is_telling = len(current.starts) >= _ROUND_CALLS or len(current.refused) >= _STREAK
        if is_telling and now - current.began >= _ROUND_SECONDS:
            self._review(now)
        self._round.starts.append(now)
        # A timer that fires a little late must not lower the rate.
        is_on_time = now - self.next_start < _TIMER_SLACK
        self.next_start = (self.next_start if is_on_time else now) + 1 / self._rate
        return self._next_number - 1

    def refused(self, number: int, wait: float | None, now: float) -> None:
        if number < self._first_since_cut:
            return
        refused = self._round.refused
        refused.add(number)
        # A little over a limit, the end of each of its windows is refused: that is no outage.
        streak = _STREAK if self._rate == self._ceiling else max(_STREAK, int(self._rate / 4))
        if all(number - back in refused for back in range(streak)):
            accepted = self._round.accepted_rate(number, now)
            self._pause = min(_LONGEST_PAUSE, 2 * self._pause) if not accepted else _ROUND_SECONDS
            self.next_start = max(self.next_start, now + (self._pause if wait is None else wait))
            self._cut(accepted, self.next_start)

    @property
    def _next_number(self) -> int:
        return self._round.first + len(self._round.starts)

    def _review(self, now: float) -> None:
        ended = self._round
        calls, refused = len(ended.starts), len(ended.refused)
        accepted = ended.accepted_rate(self._next_number, now)
        # A bucket's saved tokens can leave the first cut too high, so only a second one tells.
        is_noise = ended.cuts > 1 and 0 < refused <= _MOST_NOISE * calls
        if is_noise:
            self._growth, self._limit = _REBOUND, 0.0
        if is_noise or (ended.cuts and not refused):
            self._noise_refused = self._noise_refused / 2 + refused
            self._noise_calls = self._noise_calls / 2 + calls
        noise = calls * self._noise_refused / self._noise_calls
        # While the endpoint takes more and more, a limit has not been met.
        is_rising = not ended.cuts and accepted > _RISE * self._last_accepted
        if refused > (_MOST_NOISE * calls if is_rising else noise + 2 * math.sqrt(noise) + 1):
            self._cut(accepted, now)
            return
        self._rate = min(self._ceiling, self._rate * (1 + self._growth))
        if self._rate > 4 * calls / (now - ended.began):
            self._rate = self._ceiling
        self._growth = min(1.0, 1.6 * self._growth)
        self._last_accepted = accepted
        self._round = _Round(self._next_number, now)

    def _cut(self, accepted: float, resume: float) -> None:
        # A strict limiter refuses half of a pace just over its own, so the round before counts too.
        best = max(accepted, self._last_accepted)
        self._rate = min(self._rate, _CUT * best if accepted else max(best, _STREAK))
        # One cut may be chance; two at about the same rate have found a limit.
        is_limit = math.isclose(best, self._limit, rel_tol=0.15)
        self._growth = _CAREFUL_GROWTH if is_limit else _BOLD_GROWTH
        self._limit, self._last_accepted = best, best / 2
        self._first_since_cut = self._next_number
        self._round = _Round(self._next_number, resume, self._round.cuts + 1)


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
        self._window = InFlight(concurrency or _FIRST_WINDOW, self.ceiling, deadline)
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
