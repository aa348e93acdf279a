"""Telling an endpoint that is down or misconfigured from one that has a bad moment."""

import time

from ruverbench_cli.core.errors import EndpointError
from ruverbench_cli.models.calls import Reply, Retry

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
        reply = outcome.reply if isinstance(outcome, Retry) else outcome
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
