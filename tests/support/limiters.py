"""The three common rate limiters. Each gives 0 for a call it accepts, or the seconds to wait."""

from collections import deque
from collections.abc import Callable

Limiter = Callable[[float], float]


def token_bucket(calls: int, seconds: float = 1.0) -> Limiter:
    full_at, gap = 0.0, seconds / calls

    def wait(now: float) -> float:
        nonlocal full_at
        if (short := full_at - now - (seconds - gap)) > 1e-9:
            return short
        full_at = max(full_at, now) + gap
        return 0.0

    return wait


def fixed_window(calls: int, seconds: float = 1.0) -> Limiter:
    ends, taken = 0.0, 0

    def wait(now: float) -> float:
        nonlocal ends, taken
        if now >= ends:
            ends, taken = (now // seconds + 1) * seconds, 0
        taken += 1
        return ends - now if taken > calls else 0.0

    return wait


def sliding_window(calls: int, seconds: float = 1.0) -> Limiter:
    accepted: deque[float] = deque(maxlen=calls)

    def wait(now: float) -> float:
        if len(accepted) == calls and (left := accepted[0] + seconds - now) > 0:
            return left
        accepted.append(now)
        return 0.0

    return wait


LIMITERS = {limiter.__name__: limiter for limiter in (token_bucket, fixed_window, sliding_window)}
