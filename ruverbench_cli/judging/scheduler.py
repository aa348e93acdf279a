"""Running jobs against a live judge, storing each verdict as it arrives."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ruverbench_cli.backends.base import Request
from ruverbench_cli.backends.dispatch import Dispatcher
from ruverbench_cli.files.write import Appender, locked
from ruverbench_cli.judging.history import History
from ruverbench_cli.judging.judge import Call, CaseRequests
from ruverbench_cli.judging.plan import NO_ROOM_REPLY, Job, Plan
from ruverbench_cli.judging.prompts import NoRoomError
from ruverbench_cli.judging.tally import Tally
from ruverbench_cli.predictions.lines import LINE_START, Line
from ruverbench_cli.records import Case


@dataclass(frozen=True)
class OpenLog:
    """The log, held for writing, with what it already says."""

    history: History
    appender: Appender
    tally: Tally

    def plan(self, job: Job) -> Plan:
        return Plan(job, self.history, self.appender.path)

    def append(self, lines: Sequence[Line]) -> None:
        if lines:
            self.appender.append(lines)
            self.history.add(lines)

    def unpaid_calls(self, plan: Plan, case: Case) -> list[Call]:
        """A case's next calls, after copying in the answers that other runs have paid for."""
        reused: list[Line] = []
        before = plan.open_criteria(case)
        calls = plan.unpaid_calls(case, reused)
        self.append(reused)
        self.tally.reused += len(reused)
        self.tally.done += before - plan.open_criteria(case)
        return calls

    def conclude(self, plan: Plan, call: Call, lines: Sequence[Line]) -> None:
        """Take stored lines as the call's last word for this command."""
        before = plan.open_criteria(call.case, call.criteria)
        plan.note(lines)
        self.tally.done += before - plan.open_criteria(call.case, call.criteria)
        for line in lines:
            if line.status != "ok":
                self.tally.fail(line.status, line.error)


@contextmanager
def open_log(path: Path, jobs: Sequence[Job], tally: Tally) -> Iterator[OpenLog]:
    with locked(path), closing(Appender(path, LINE_START)) as appender:
        history = History(path, [job.judge for job in jobs], [job.dataset for job in jobs])
        log = OpenLog(history, appender, tally)
        for plan in map(log.plan, jobs):
            tally.total += sum(map(plan.open_criteria, plan.cases))
        yield log


async def run_jobs(jobs: Sequence[Job], path: Path, tally: Tally) -> None:
    """The jobs share one endpoint and one budget. `tally.stop_cause` says if it ended early."""
    with open_log(path, jobs, tally) as log:
        if not tally.total:
            return
        dispatcher = Dispatcher(jobs[0].judge.settings)
        try:
            # Find out that the log cannot be written before anything is paid for.
            log.appender.open()
            # One job after another, so that each can reuse the calls of those before it.
            for job in jobs:
                if not dispatcher.stop_cause:
                    plan = log.plan(job)
                    await dispatcher.for_each(plan.cases, _Runner(plan, log, dispatcher).judge_case)
        finally:
            tally.sync(dispatcher)
            await dispatcher.close()


@dataclass(frozen=True)
class _Runner:
    plan: Plan
    log: OpenLog
    dispatcher: Dispatcher

    async def judge_case(self, case: Case, priority: int) -> None:
        """The first call goes alone to fill the provider's cache; the rest jump the queue."""
        requests = CaseRequests(self.plan.judge, case)
        ask = partial(self._ask, requests, priority)
        if calls := self.log.unpaid_calls(self.plan, case):
            await ask(calls[0])
        while not self.dispatcher.stop_cause and (calls := self.log.unpaid_calls(self.plan, case)):
            await asyncio.gather(*(self.dispatcher.guarded(ask(call)) for call in calls))

    async def _ask(self, requests: CaseRequests, priority: int, call: Call) -> None:
        shortened = False

        def build() -> Request:
            nonlocal shortened
            request = requests.build(call)
            shortened = request.shortened
            return request

        for _ in range(2):
            try:
                reply = await self.dispatcher.call(build, priority)
            except NoRoomError:
                reply = NO_ROOM_REPLY
            lines = self.plan.reply_lines(call, reply, shortened)
            self.log.append(lines)
            self.log.tally.sync(self.dispatcher)
            # One re-ask, and only when the reply as a whole could not be read.
            if reply.status != "ok" or any(line.status == "ok" for line in lines):
                break
        self.log.conclude(self.plan, call, lines)
