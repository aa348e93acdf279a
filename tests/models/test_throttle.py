"""Adaptive concurrency: the real dispatcher against simulated endpoints, on a virtual clock."""

import asyncio
import math
import random
import selectors
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock

import pytest

from ruverbench_cli.core.settings import Settings
from ruverbench_cli.models.calls import Reply, Request, Retry
from ruverbench_cli.models.flow import dispatch
from ruverbench_cli.models.flow.throttle import DEFAULT_CEILING
from ruverbench_cli.models.model import chat_model
from tests.support.limiters import LIMITERS, fixed_window

FAILED = Reply(status="error")
NETWORK_SECONDS = 0.005


class VirtualLoop(asyncio.SelectorEventLoop):
    """Jumps to its next timer instead of sleeping."""

    now = 1000.37

    def __init__(self):
        selector = selectors.SelectSelector()
        selector.select = self._skip
        super().__init__(selector)

    def _skip(self, seconds):
        assert seconds is not None, "deadlock"
        self.now += seconds + 1e-6
        return []

    def time(self):
        return self.now


@dataclass
class Endpoint:
    latency: object = 0.5
    """Seconds, or a function from the number of calls so far."""
    limiter: object = lambda now: 0
    retry_after: bool = False
    noise: float = 0.0
    slots: int = 10_000
    deadline: float = 600.0
    seed: int = 0
    starts: list = field(default_factory=list)
    loads: list = field(default_factory=list)
    in_flight: int = 0
    refused: int = 0
    timed_out: int = 0
    failed: int = 0
    seconds: float = 0.0

    async def send(self, request):
        await asyncio.sleep(random.uniform(0.8, 1.2) * NETWORK_SECONDS)
        now = asyncio.get_running_loop().time()
        self.starts.append(now)
        if wait := 0.005 if random.random() < self.noise else self.limiter(now):
            self.refused += 1
            # The header holds whole seconds.
            return Retry(FAILED, "rate_limit", math.ceil(wait) if self.retry_after else None)
        self.in_flight += 1
        self.loads.append(self.in_flight)
        seconds = self.latency(len(self.loads)) if callable(self.latency) else self.latency
        try:
            async with asyncio.timeout(self.deadline), self.capacity:
                await asyncio.sleep(seconds)
        except TimeoutError:
            self.timed_out += 1
            return Retry(FAILED, "deadline")
        finally:
            self.in_flight -= 1
        return Reply("yes")

    def serve(self, calls, **flags):
        async def run():
            self.capacity = asyncio.Semaphore(self.slots)
            dispatcher = dispatch.Dispatcher(
                chat_model(Settings(model="m", timeout=self.deadline, **flags))
            )

            async def ask(number, priority):
                reply = await dispatcher.call(lambda: Request(str(number)), priority)
                self.failed += reply.status != "ok"

            await dispatcher.for_each(range(calls), ask)
            self.stop_cause = dispatcher.stop_cause

        random.seed(self.seed)
        loop = VirtualLoop()
        with (
            mock.patch("ruverbench_cli.models.model._open_endpoint", lambda settings: self),
            mock.patch.object(dispatch, "time", SimpleNamespace(monotonic=lambda: loop.now)),
            asyncio.Runner(loop_factory=lambda: loop) as runner,
        ):
            runner.run(run())
            self.seconds = loop.now - VirtualLoop.now
        self.rate, self.refused_share = calls / self.seconds, self.refused / len(self.starts)
        return self


@pytest.mark.parametrize("retry_after", [False, True])
@pytest.mark.parametrize("latency", [0.01, 0.3, 2])
@pytest.mark.parametrize("kind", LIMITERS)
def test_most_of_twenty_a_second_is_reached_with_few_refusals(kind, latency, retry_after):
    served = Endpoint(latency, LIMITERS[kind](20), retry_after).serve(1615)
    assert served.rate >= 0.85 * 20
    assert served.refused_share < 0.1
    assert not served.failed


@pytest.mark.parametrize(("limit", "calls"), [(1, 200), (200, 4000)])
@pytest.mark.parametrize("kind", LIMITERS)
def test_low_and_high_limits(kind, limit, calls):
    served = Endpoint(0.2, LIMITERS[kind](limit), retry_after=True).serve(calls)
    assert served.rate >= 0.8 * limit
    assert served.refused_share < 0.15
    assert not served.failed


@pytest.mark.parametrize("retry_after", [False, True])
def test_a_limit_by_the_minute(retry_after):
    served = Endpoint(2, fixed_window(300, 60), retry_after).serve(1500)
    assert served.seconds < 6 * 60
    assert served.refused_share < 0.2
    assert not served.failed


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("noise", [0.03, 0.1, 0.2])
def test_refusals_that_have_nothing_to_do_with_load_do_not_make_it_collapse(noise, seed):
    unhindered = Endpoint(2).serve(1615)
    assert Endpoint(2, noise=noise, seed=seed).serve(1615).seconds < 2.5 * unhindered.seconds


def test_everyone_waits_out_an_outage():
    began = VirtualLoop.now + 5
    outage = Endpoint(
        limiter=lambda now: (now > began) * max(0, began + 30 - now), retry_after=True
    )
    served = outage.serve(600, concurrency=16)
    assert not [at for at in served.starts if began + 1 < at < began + 30]
    assert served.seconds < 60


def test_an_endpoint_that_refuses_for_ever_stops_the_run():
    served = Endpoint(limiter=lambda now: 1).serve(1000)
    assert "refused every call" in str(served.stop_cause)
    assert served.refused < 400


@pytest.mark.parametrize("latency", [0.5, lambda n: random.lognormvariate(2, 1)])
def test_it_climbs_to_the_ceiling_while_the_endpoint_keeps_up(latency):
    assert Endpoint(latency).serve(500).loads.index(DEFAULT_CEILING) < 400


def test_it_climbs_again_when_the_calls_become_longer():
    served = Endpoint(lambda n: 1 if n < 500 else 20).serve(1500)
    assert max(served.loads[-200:]) == DEFAULT_CEILING


@pytest.mark.parametrize("latency", [0.1, 5, 30, 100])
def test_a_single_slot_gets_a_short_queue_and_no_timeouts(latency):
    served = Endpoint(latency, slots=1).serve(200)
    assert max(served.loads) <= 20
    assert not served.timed_out


def test_a_slot_so_slow_that_any_queue_times_out_still_finishes():
    served = Endpoint(400, slots=1).serve(50)
    assert served.timed_out <= 4
    assert not served.failed


def test_an_explicit_concurrency_is_the_start_and_the_ceiling():
    loads = Endpoint().serve(300, concurrency=32).loads
    assert loads[31] == max(loads) == 32


def test_rpm_is_a_ceiling_that_is_reached():
    served = Endpoint().serve(300, rpm=600)
    assert 9.5 < served.rate <= 10
