"""The thread that makes every grader's calls, and the state that lives on it.

Callers on any thread or event loop hand their work to this one loop, so none of it needs a lock.
"""

import asyncio
import os
import threading
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ruverbench_cli.api.scoring import CriterionVerdict, Grade, case_score
from ruverbench_cli.core.errors import BudgetError
from ruverbench_cli.core.records import Case, Dataset, Verdict
from ruverbench_cli.judges.judge import Judge
from ruverbench_cli.models.context import ContextLimit
from ruverbench_cli.models.flow.throttle import DEFAULT_CEILING
from ruverbench_cli.runs.plan import Assignment, Plan
from ruverbench_cli.runs.runner import Runner, budget_of
from ruverbench_cli.runs.store import Store
from ruverbench_cli.runs.tally import Tally

_IDLE_SESSIONS = 16
_Locks = WeakValueDictionary[object, asyncio.Lock]
_Result = TypeVar("_Result")


class Session:
    """One judge's connections, pace and budget."""

    def __init__(self, judge: Judge, store: Store | None, same_text: _Locks) -> None:
        """Without `store`, no answer is remembered from one grading to the next."""
        self.judge, self.tally, self.budget = judge, Tally(), budget_of([judge])
        self.gradings, self._is_idle = 0, asyncio.Event()
        self._is_idle.set()
        self._store, self._runner = store, Runner(self.budget, self.tally)
        slots = max((each.model.concurrency or DEFAULT_CEILING for each in judge.askers), default=1)
        # Enough to fill every slot; the rest wait without a plan or a prompt in memory.
        self._turns = asyncio.Semaphore(2 * slots)
        self._same_text = same_text
        self._limits: dict[str, ContextLimit] = {}

    async def grade(self, dataset: Dataset) -> Grade:
        (case,) = dataset.cases
        if case.output_hash is None:
            return _grade(case, [None] * len(case.criteria), "the output is blank")
        self.gradings += 1
        self._is_idle.clear()
        try:
            async with self._alone_with(case), self._turns:
                with (self._store or Store(limits=self._limits)).held() as store:
                    plan = Plan(Assignment(self.judge, dataset), store, self.tally)
                    await self._runner.run([plan])
        finally:
            self.gradings -= 1
            if not self.gradings:
                self._is_idle.set()
        plan.warn()
        verdicts = plan.verdicts(case)
        if plan.stop_cause and None in verdicts and not isinstance(plan.stop_cause, BudgetError):
            raise plan.stop_cause
        return _grade(case, verdicts, str(plan.stop_cause))

    async def close(self) -> None:
        while self.gradings:
            await self._is_idle.wait()
        await self._runner.close()

    def _alone_with(self, case: Case) -> AbstractAsyncContextManager[None]:
        """With a log, a second grading of one text waits, and finds the first one's verdicts."""
        if self._store is None:
            return nullcontext()
        return self._same_text.setdefault((self._store, self.judge.key, case.id), asyncio.Lock())


def _grade(case: Case, verdicts: Sequence[Verdict | None], why_missing: str) -> Grade:
    missing = Verdict(None, "error", error=why_missing)
    found = [
        CriterionVerdict(**vars(verdict or missing), criterion=criterion)
        for criterion, verdict in zip(case.criteria, verdicts, strict=True)
    ]
    return Grade(case_score(found), found)


class Worker:
    """There is one in a process. Apart from `submit`, use it only from its own loop."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._stores: WeakValueDictionary[Path, Store] = WeakValueDictionary()
        self._same_text: _Locks = WeakValueDictionary()
        self._shared: dict[object, Session] = {}
        threading.Thread(target=self._loop.run_forever, name="ruverbench", daemon=True).start()

    def submit(self, work: Coroutine[Any, Any, _Result]) -> Future[_Result]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def new_session(self, judge: Judge, out: Path | None) -> Session:
        return Session(
            judge, self._stores.setdefault(out, Store(out)) if out else None, self._same_text
        )

    def shared_session(self, judge: Judge, out: Path | None) -> Session:
        """One for the same settings. One that is long unused is closed, unless it has a limit."""
        members = [(m.settings.model_dump_json(), m.settings.api_key) for m in judge.family]
        key = (*members, judge.identity, out)
        session = self._shared.pop(key, None) or self.new_session(judge, out)
        for old, other in list(self._shared.items())[:-_IDLE_SESSIONS]:
            is_limited = other.budget.max_calls is not None or other.budget.max_cost is not None
            if not other.gradings and not is_limited:
                self.submit(self._shared.pop(old).close())
        self._shared[key] = session
        return session


_workers: dict[int, Worker] = {}
_starting = threading.Lock()


def worker() -> Worker:
    """By process, since a forked one has none of its parent's threads."""
    process = os.getpid()
    if process not in _workers:
        with _starting:
            if process not in _workers:
                _workers[process] = Worker()
    return _workers[process]
