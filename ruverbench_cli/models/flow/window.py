"""How many calls may be in flight."""

import math
from collections import deque
from statistics import fmean

_HORIZON_IN_LATENCIES = 3.0
_SAMPLED_ANSWERS = 4
_RECOVERY_PER_ANSWER = 0.01


class Window:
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
