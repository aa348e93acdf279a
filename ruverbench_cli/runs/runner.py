"""Making a plan's calls live, each verdict stored as it arrives."""

import asyncio
import logging
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from ruverbench_cli.core.errors import EndpointError, UsageError
from ruverbench_cli.core.identities import run_hash
from ruverbench_cli.core.records import Case, Criterion
from ruverbench_cli.core.work import Work
from ruverbench_cli.core.workers import in_workers
from ruverbench_cli.judges.checks import Checker
from ruverbench_cli.judges.judge import Call, Judge, ModelJudge, RequestKey
from ruverbench_cli.judges.view import Excerpt, NoRoomError, UnsentError, View
from ruverbench_cli.models.calls import Request
from ruverbench_cli.models.flow.budget import Budget
from ruverbench_cli.models.flow.dispatch import Dispatcher, together
from ruverbench_cli.models.model import Model
from ruverbench_cli.models.wire.failures import blindness
from ruverbench_cli.runs.answering import BLIND, build, is_unreadable, unsent
from ruverbench_cli.runs.hearing import Hearing
from ruverbench_cli.runs.plan import Assignment, Plan, ask_limits, evaluating, store_for
from ruverbench_cli.runs.store import Store
from ruverbench_cli.runs.tally import Tally

log = logging.getLogger(__name__)


_GREETING = Case(
    "greeting", (Criterion("c1", "Says hello"),), partial(Work, "Say hello.", "Hello."), "greeting"
)
"""Costs next to nothing, and shows an unknown server none of the user's text."""


class _WithdrawnError(Exception):
    """A call was still waiting for its slot when its plan stopped."""


@dataclass(frozen=True)
class _Errand:
    """The cases of one plan that have calls for one model."""

    plan: Plan
    model: Model
    hearings: list[Hearing]


async def run_assignments(
    assignments: Sequence[Assignment], path: Path | None, tally: Tally, budget: Budget | None = None
) -> Store:
    """`tally.stop_cause` says if a judge ended early."""
    store = store_for(assignments, path)
    judges = [each.judge for each in assignments]
    runner = Runner(budget or budget_of(judges), tally)
    try:
        with store.held():
            await runner.identify(judges, store)
            with evaluating(assignments, store, tally) as plans:
                if tally.total and path:
                    _refuse_paying_twice(plans, store)
                await runner.run(plans)
    finally:
        await runner.close()
    return store


def _refuse_paying_twice(plans: Sequence[Plan], store: Store) -> None:
    waiting, ledger = store.awaited_runs(), store.side_path("batches")
    if waiting & {run_hash(run) for plan in plans if plan.hearings for run in plan.runs.values()}:
        raise UsageError(
            f"Batch jobs are already asking this; --batch-api collects them. To abandon them and "
            f"pay again, delete {ledger}."
        )
    if waiting:
        log.warning("Batch jobs for %s are outstanding; --batch-api collects them.", store.path)


def budget_of(judges: Iterable[Judge]) -> Budget:
    return Budget.of([each.settings for judge in judges for each in judge.family])


class Runner:
    """One budget, and for each model a connection with its own pace.

    `run` can be called again, or by several tasks at once, and all of that is shared.
    """

    def __init__(self, budget: Budget, tally: Tally) -> None:
        self._budget, self._tally = budget, tally
        self._dispatchers: dict[str, Dispatcher] = {}
        self._parts: WeakValueDictionary[RequestKey, asyncio.Lock] = WeakValueDictionary()
        self._asked_limits: set[str] = set()
        self._identifying = asyncio.Lock()

    async def identify(self, judges: Iterable[Judge], store: Store) -> None:
        """One call to each address that the log has not seen, before any verdict is reused."""
        for judge in (asker for each in judges for asker in each.askers):
            async with self._identifying:
                if store.served.must_ask(judge):
                    with suppress(NoRoomError):  # then it can have given no verdict to reuse
                        store.learn_served(judge, await self._served_model(judge))

    async def _served_model(self, judge: ModelJudge) -> str:
        request, _ = build(Call(judge, _GREETING, _GREETING.criteria), View(_GREETING))
        dispatcher = self._dispatcher(judge.model)
        try:
            reply = await dispatcher.call(lambda: request, 0)
        finally:
            self._sync()
        if reply.status != "ok" and not reply.served_model:
            raise EndpointError(
                f"Cannot tell which model {judge.model.endpoint} serves, so no stored verdict is "
                f"reused: {reply.error}"
            )
        return reply.served_model

    async def run(self, plans: Sequence[Plan], *, with_endpoints: bool = True) -> None:
        """In rounds, since one model's answers decide what the next is asked.

        A model that stops leaves the others running, and is tried again by the next `run`.
        """
        if with_endpoints:
            await ask_limits(plans, self._asked_limits)
        for plan in plans:
            await _check_ahead(plan)
        while due := _due(plans, with_endpoints):
            # Every key is checked, and the log too, before anything is paid for.
            turns = [
                [(self._dispatcher(work.model, _is_resuming(queue)), work) for work in queue]
                for queue in due
            ]
            for plan in plans if with_endpoints else ():
                for model in (asker.model for asker in plan.judge.askers if plan.hearings):
                    if model.endpoint and model.key not in self._dispatchers:
                        self._dispatchers[model.key] = Dispatcher(model, self._budget)
            plans[0].store.check_writable()
            try:
                await together(list(map(self._in_turn, turns)))
            finally:
                self._sync()
            for plan in plans:
                plan.catch_up()

    async def close(self) -> None:
        dispatchers, self._dispatchers = self._dispatchers, {}
        for dispatcher in dispatchers.values():
            await dispatcher.close()

    def _dispatcher(self, model: Model, is_resuming: bool = False) -> Dispatcher:
        key = model.key
        dispatcher = self._dispatchers.get(key)
        if dispatcher is None:
            dispatcher = Dispatcher(model, self._budget, is_resuming=is_resuming)
            if not self._budget.calls:
                # Loading a model is no part of the rate.
                self._tally.started = time.monotonic()
        elif dispatcher.stop_cause:
            dispatcher = dispatcher.restarted()
        self._dispatchers[key] = dispatcher
        return dispatcher

    async def _in_turn(self, turns: Sequence[tuple[Dispatcher, _Errand]]) -> None:
        """One plan after another, so that each can reuse the calls of those before it."""
        for number, (dispatcher, work) in enumerate(turns):
            if not (cause := dispatcher.stop_cause):
                if number:
                    work.plan.catch_up()
                cause = await dispatcher.for_each(work.hearings, partial(self._hear, dispatcher))
            work.plan.stop_cause = work.plan.stop_cause or cause

    async def _hear(self, dispatcher: Dispatcher, hearing: Hearing, priority: int) -> None:
        """The first call on a prefix goes alone to fill the cache; the rest jump the queue."""
        view = View(hearing.case)
        if view.case.has_attachments:
            await dispatcher.aside(lambda: view.documents)
        ask = partial(self._ask, dispatcher, hearing, view, priority)

        def due() -> list[Call]:
            calls = () if hearing.plan.has_met_another_model else hearing.calls(view)
            return [c for c in calls if c.judge.model.key == dispatcher.model.key]

        cached: set[object] = set()
        for call in due():
            if not cached or (call.is_prefix_reused and call.prefix not in cached):
                cached.add(call.prefix)
                await ask(call)
                # It was too long, and so are the others.
                if hearing.lacks(call):
                    break
        while not dispatcher.stop_cause and (calls := due()):
            await dispatcher.all_of(map(ask, calls))

    async def _ask(
        self, dispatcher: Dispatcher, hearing: Hearing, view: View, priority: int, call: Call
    ) -> None:
        if not call.part_key:
            await self._send(dispatcher, hearing, view, priority, call)
            return
        # Logs can share a part. The second waits, and finds the first one's answer.
        async with self._parts.setdefault(call.request_key, asyncio.Lock()):
            if hearing.lacks(call):
                await self._send(dispatcher, hearing, view, priority, call)

    async def _send(
        self, dispatcher: Dispatcher, hearing: Hearing, view: View, priority: int, call: Call
    ) -> None:
        sent: Excerpt | None = None
        draw = view.under(call.judge.policy).draw if view.case.has_attachments else None

        def request() -> Request:
            nonlocal sent
            if hearing.plan.has_met_another_model:
                raise _WithdrawnError
            built, sent = build(call, view)
            return built

        for _ in range(2):
            try:
                reply = await dispatcher.call(request, priority, draw)
            except UnsentError as error:
                reply, sent = unsent(error), None
            except _WithdrawnError:
                return
            lines = hearing.store_reply(call, reply, sent)
            self._sync()
            if not is_unreadable(call, reply, lines):
                break
        hearing.conclude(lines)
        if any(line.error.endswith(BLIND) for line in lines):
            raise blindness(BLIND)

    def _sync(self) -> None:
        self._tally.sync(*self._dispatchers.values())


async def _check_ahead(plan: Plan) -> None:
    """On other cores, where many logs are known from the index and lack a check's verdict."""
    due = [h for h in plan.hearings if not h.case.decided and any(c.check for c in h.open)]
    if len(due) < 2:
        return
    cases, size = [each.case.to_send() for each in due], sum(each.case.chars for each in due)
    with closing(in_workers(Checker(plan.judge.settings.mask), cases, size)) as results:
        for hearing, decided in zip(due, results, strict=True):
            hearing.case = replace(hearing.case, decided=decided or {})
            await asyncio.sleep(0)  # for Ctrl-C


def _is_resuming(queue: Sequence[_Errand]) -> bool:
    return any(work.plan.is_resuming for work in queue)


def _due(plans: Sequence[Plan], with_endpoints: bool) -> list[list[_Errand]]:
    """A queue for each model's name, since judges that share one may want the same calls."""
    queues: dict[str, dict[tuple[Plan, str], _Errand]] = {}
    for plan in plans:
        found = [(hearing, _models_due(hearing)) for hearing in plan.hearings]
        # Cases with the most calls go first, so that a run does not end on one long case.
        found.sort(key=lambda pair: (pair[0].was_cut_off, -len(pair[1])))
        for hearing, models in () if plan.stop_cause else found:
            for key, model in {model.key: model for model in models}.items():
                if with_endpoints or not model.endpoint:
                    queue = queues.setdefault(model.name, {})
                    queue.setdefault((plan, key), _Errand(plan, model, [])).hearings.append(hearing)
    return [list(queue.values()) for queue in queues.values()]


def _models_due(hearing: Hearing) -> list[Model]:
    """One for each call. The calls are let go, since a part holds its text."""
    return [call.judge.model for call in hearing.calls(View(hearing.case))]
