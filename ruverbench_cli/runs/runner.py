"""The runner: assignments against live judges, each verdict stored as it arrives."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ruverbench_cli.core.records import ANSWERED, Case
from ruverbench_cli.judges.judge import Assignment, Call, CaseRequests, Judge
from ruverbench_cli.judges.tuned import members_of
from ruverbench_cli.judges.view import NoRoomError
from ruverbench_cli.models.calls import Request
from ruverbench_cli.models.flow.budget import Budget
from ruverbench_cli.models.flow.dispatch import Dispatcher
from ruverbench_cli.runs.open_log import OpenLog, ledger_path, open_log
from ruverbench_cli.runs.plan import NO_ROOM_REPLY, Plan, Stored
from ruverbench_cli.runs.stages import rounds
from ruverbench_cli.runs.stored import StoredVerdicts
from ruverbench_cli.runs.tally import Tally

log = logging.getLogger(__name__)


async def run_assignments(
    assignments: Sequence[Assignment], path: Path | None, tally: Tally, budget: Budget | None = None
) -> StoredVerdicts:
    """`tally.stop_cause` says if a judge ended early."""
    with open_log(path, assignments, tally) as opened:
        if not tally.total:
            return opened.stored
        if path and ledger_path(path).exists():
            log.warning("Batch jobs for %s are outstanding; --batch-api collects them.", path)
        runner = Runner(opened, budget or budget_of(assignments))
        try:
            await runner.run(assignments)
        finally:
            await runner.close()
    return opened.stored


def budget_of(assignments: Sequence[Assignment]) -> Budget:
    return Budget.of([judge.settings for each in assignments for judge in members_of(each.judge)])


class Runner:
    """One budget, one log, and for each judge a backend with its own pace.

    `run` can be called again, or by several tasks at once, and all of it is shared.
    """

    def __init__(self, opened: OpenLog[Stored], budget: Budget) -> None:
        self._log, self._budget = opened, budget
        self._dispatchers: dict[str, Dispatcher] = {}

    async def run(self, assignments: Sequence[Assignment]) -> list[Plan]:
        """A judge that stops leaves the others running, and is tried again by the next `run`."""
        plans = list(map(self._log.plan, assignments))
        judges = [judge for plan in plans if plan.cases for judge in members_of(plan.judge)]
        for due in rounds(plans, self._log):
            await self.carry_out(due, judges)
        return plans

    async def carry_out(self, plans: Sequence[Plan], later: Sequence[Judge] = ()) -> None:
        """The plans of plain judges. `later` are the judges that may be asked after them."""
        queues: dict[str, list[Plan]] = {}
        for plan in plans:
            if plan.cases:
                queues.setdefault(plan.judge.backend_key, []).append(plan)
        if not queues:
            return
        # Every key is checked, and the log too, before anything is paid for.
        dispatchers = [self._dispatcher(queue) for queue in queues.values()]
        for judge in later:
            if judge.backend.endpoint and judge.backend_key not in self._dispatchers:
                self._dispatchers[judge.backend_key] = Dispatcher(judge.settings, self._budget)
        self._log.check_writable()
        try:
            async with asyncio.TaskGroup() as group:
                for dispatcher, queue in zip(dispatchers, queues.values(), strict=True):
                    group.create_task(self._in_turn(dispatcher, queue))
        finally:
            self._sync()

    async def close(self) -> None:
        dispatchers, self._dispatchers = self._dispatchers, {}
        for dispatcher in dispatchers.values():
            await dispatcher.close()

    def _dispatcher(self, plans: Sequence[Plan]) -> Dispatcher:
        judge = plans[0].judge
        dispatcher = self._dispatchers.get(judge.backend_key)
        if dispatcher is None:
            is_resuming = any(plan.is_resuming for plan in plans)
            dispatcher = Dispatcher(judge.settings, self._budget, is_resuming=is_resuming)
            if not self._budget.calls:
                # Loading a model is no part of the rate.
                self._log.tally.started = time.monotonic()
        elif dispatcher.stop_cause:
            dispatcher = dispatcher.restarted()
        self._dispatchers[judge.backend_key] = dispatcher
        return dispatcher

    async def _in_turn(self, dispatcher: Dispatcher, plans: Sequence[Plan]) -> None:
        """One plan after another, so that each can reuse the calls of those before it."""
        for number, plan in enumerate(plans):
            if not dispatcher.stop_cause:
                if number:
                    plan.refresh(self._log.stored)
                asker = _Asker(plan, self._log, dispatcher, self._sync)
                await dispatcher.for_each(plan.cases, asker.judge_case)
            plan.stop_cause = dispatcher.stop_cause

    def _sync(self) -> None:
        self._log.tally.sync(*self._dispatchers.values())


@dataclass(frozen=True)
class _Asker:
    plan: Plan
    log: OpenLog[Stored]
    dispatcher: Dispatcher
    on_reply: Callable[[], None]

    async def judge_case(self, case: Case, priority: int) -> None:
        """The first call on a prefix goes alone to fill the cache; the rest jump the queue."""
        ask = partial(self._ask, self.plan.judge.requests(case), priority)
        cached: set[object] = set()
        for call in self.log.unpaid_calls(self.plan, case):
            if not cached or (call.is_prefix_reused and call.prefix not in cached):
                cached.add(call.prefix)
                await ask(call)
        while not self.dispatcher.stop_cause and (calls := self.log.unpaid_calls(self.plan, case)):
            await asyncio.gather(*(self.dispatcher.guarded(ask(call)) for call in calls))

    async def _ask(self, requests: CaseRequests, priority: int, call: Call) -> None:
        sent: Request | None = None

        def build() -> Request:
            nonlocal sent
            sent = requests.build(call)
            return sent

        for _ in range(2):
            try:
                reply = await self.dispatcher.call(build, priority)
            except NoRoomError:
                reply = NO_ROOM_REPLY
            lines = self.plan.reply_lines(call, reply, sent)
            self.log.append(lines)
            self.on_reply()
            # One re-ask, and only when the reply as a whole could not be read.
            if reply.status != "ok" or any(line.status in ANSWERED for line in lines):
                break
        self.log.conclude(self.plan, call, lines)
