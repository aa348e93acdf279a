"""Batches, run through a provider's Batch API or as files. No answer is lost or paid for twice."""

import asyncio
import logging
import re
import tempfile
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from ruverbench_cli.core.errors import EndpointError, UsageError
from ruverbench_cli.core.files.text import first_line
from ruverbench_cli.core.files.write import write_file
from ruverbench_cli.core.identities import run_hash
from ruverbench_cli.models.model import open_batch_client
from ruverbench_cli.models.wire.dialect import Lessons
from ruverbench_cli.models.wire.format import JobState
from ruverbench_cli.runs.batch_account import Job, Ledger
from ruverbench_cli.runs.batch_exchange import Batch, BatchExchange
from ruverbench_cli.runs.plan import Assignment, ask_limits, evaluating, foreseen_plan, store_for
from ruverbench_cli.runs.runner import Runner, budget_of
from ruverbench_cli.runs.store import Store
from ruverbench_cli.runs.tally import Tally

log = logging.getLogger(__name__)

_FIRST_POLL, _SLOWEST_POLL = 0.1, 60.0


def as_submitted(
    assignments: Sequence[Assignment], path: Path, results: Sequence[Path]
) -> Sequence[Assignment]:
    """Answers that were paid for under 0.1.0's prompt are collected first, as that run's."""
    earlier = [replace(each, is_earlier=True) for each in assignments]
    if assignments[0].dataset.is_release:
        return assignments
    store = store_for(earlier, path)
    if results:
        exchanges = Batch([foreseen_plan(each, store) for each in earlier], Tally()).exchanges
        is_theirs = any(exchange.has_asked(results[0]) for exchange in exchanges)
    else:
        waiting = store.awaited_runs()
        runs = (asker.run(each.dataset) for each in earlier for asker in each.judge.askers)
        is_theirs = not waiting.isdisjoint(map(run_hash, runs))
    if is_theirs:
        log.warning("These answers are to an earlier prompt. The next `judge` asks again.")
    return earlier if is_theirs else assignments


async def run_batch_jobs(
    assignments: Sequence[Assignment], path: Path, tally: Tally, wait: bool = True
) -> Store:
    """Collect what is outstanding, submit what is missing, and repeat until nothing is."""
    store = store_for(assignments, path)
    await _identify_if_idle(assignments, store, tally)
    with evaluating(assignments, store, tally) as plans:
        ledger = Ledger(store)
        if not tally.total and not ledger.jobs:
            return store
        batch = Batch(plans, tally)
        store.check_writable()
        await ask_limits(plans, set())
        unclaimed = list(ledger.jobs)
        each_rounds = [_Rounds(exchange, ledger, unclaimed, tally) for exchange in batch.exchanges]
        # One model's answers can give another more to do.
        await batch.advance()
        while not tally.stop_cause and (due := [each for each in each_rounds if each.is_due]):
            await asyncio.gather(*(each.run(wait) for each in due))
            await batch.advance()
        if others := len(unclaimed):
            log.info("%d batch jobs of other runs wait for the commands that began them.", others)
    return store


async def _identify_if_idle(assignments: Sequence[Assignment], store: Store, tally: Tally) -> None:
    """Some deployments take no live call, and a job's own answers name the served model."""
    judges = [each.judge for each in assignments]
    with store.held():
        is_new = any(store.served.must_ask(asker) for each in judges for asker in each.askers)
        plans = (foreseen_plan(each, store) for each in assignments)
        if is_new and not Ledger(store).jobs and not any(plan.hearings for plan in plans):
            runner = Runner(budget_of(judges), tally)
            try:
                await runner.identify(judges, store)
            finally:
                await runner.close()


class _Rounds:
    """The jobs of one exchange."""

    def __init__(
        self, exchange: BatchExchange, ledger: Ledger, unclaimed: list[Job], tally: Tally
    ) -> None:
        """`unclaimed` are the jobs of earlier commands. Each is collected by one exchange alone."""
        self._exchange, self._ledger, self._tally = exchange, ledger, tally
        self._unclaimed = unclaimed
        self._inherited = self._claim(lambda job: not set(job.runs).isdisjoint(exchange.runs))
        self._queue_cap: int | None = None
        self._was_cancelled = self._is_left_running = False

    @property
    def is_due(self) -> bool:
        if self._was_cancelled or self._is_left_running:
            return False
        return bool(self._inherited or self._exchange.due_requests())

    def _claim(self, is_ours: Callable[[Job], bool]) -> list[Job]:
        ours = list(filter(is_ours, self._unclaimed))
        for job in ours:
            self._unclaimed.remove(job)
        return ours

    async def run(self, wait: bool) -> None:
        # Another run's job may already be asking what this one is about to.
        due = self._exchange.due_requests() if self._unclaimed else set()
        wanted = self._claim(lambda job: any(t.request in due for t in job.tickets.values()))
        jobs: list[Job] | None = self._inherited + wanted
        self._inherited, self._client = [], open_batch_client(self._exchange.settings)
        try:
            while jobs is not None:
                self._is_left_running = not await self._await_all(jobs, wait)
                if self._is_left_running or self._was_cancelled or self._tally.stop_cause:
                    return
                jobs = await self._submit()
            # Another model's jobs hold the budget, and this command will not see their bills.
            self._is_left_running = not wait and self._exchange.account.is_held_back
        except EndpointError as error:
            self._tally.stop_cause = error
        finally:
            await self._client.close()

    async def _submit(self) -> list[Job] | None:
        """The jobs that were created; None if there was nothing to submit."""
        jobs, is_needed = [], False
        for file in self._exchange.request_files(self._queue_cap):
            is_needed = True
            staged = await self._client.stage(file.lines)
            job = Job(self._exchange.runs, staged, len(file.lines), tickets=file.tickets)
            self._ledger.jobs.append(job)
            self._ledger.save()
            job.job_id = await self._client.create(staged, file.lines)
            if job.job_id is None:
                self._ledger.remove(job)
                self._send_less(job)
                break
            self._ledger.save()
            jobs.append(job)
            log.info("Submitted batch job %s with %d requests.", job.job_id, job.requests)
            if self._queue_cap:
                break
        return jobs if is_needed else None

    async def _await_all(self, jobs: list[Job], wait: bool) -> bool:
        """False if a job is still running and the user does not want to wait."""
        pause = _FIRST_POLL
        while True:
            running = [job for job in jobs if await self._is_running(job)]
            if not running:
                return True
            if not wait:
                log.info("%d batch jobs are running; the same command collects them.", len(running))
                return False
            await asyncio.sleep(pause)
            jobs, pause = running, min(_SLOWEST_POLL, pause * 1.5)

    async def _is_running(self, job: Job) -> bool:
        if job.job_id is None:
            return await self._is_unconfirmed_running(job)
        state = await self._client.state(job.job_id)
        self._show(job, state)
        if state.has_ended:
            self._conclude(job, state, await self._collect(job, state))
        return not state.has_ended

    async def _is_unconfirmed_running(self, job: Job) -> bool:
        """The client never heard if it was created. A lookalike's results show whose it is."""
        listed = {each.job_id for each in self._ledger.jobs}
        candidates = await self._client.candidates(job.file_id, job.requests)
        candidates = [state for state in candidates if state.id not in listed]
        if certain := next((state for state in candidates if state.is_certain), None):
            job.job_id = certain.id
            return await self._is_running(job)
        names = [name.encode() for name in job.tickets]
        for state in candidates:
            self._show(job, state)
            for results in state.results if state.has_ended else ():
                content = await self._client.download(results)
                if names[0] in content and names[-1] in content:
                    job.job_id = state.id
                    return await self._is_running(job)
        if all(state.has_ended for state in candidates):
            self._ledger.remove(job)
            return False
        return True

    def _show(self, job: Job, state: JobState) -> None:
        self._tally.waiting_on = f"{state.id} {state.status} {state.answered}/{job.requests}"

    async def _collect(self, job: Job, state: JobState) -> int:
        """How many answers could not be placed."""
        self._exchange.lessons.refused.update(job.refused)
        skipped = 0
        for results in state.results:
            if content := await self._client.download(results):
                with tempfile.TemporaryDirectory() as folder:
                    (path := Path(folder, "results.jsonl")).write_bytes(content)
                    known_then = Lessons(set(job.refused))
                    skipped += len(self._exchange.collect(path, job.tickets, known_then))
        return skipped

    def _conclude(self, job: Job, state: JobState, skipped: int) -> None:
        is_news = not job.was_collected
        if skipped and not job.tickets:
            job.was_collected = True
            self._ledger.save()
            log.warning(
                "Batch job %s has %d answers on other cases or text. It stays in %s for them.",
                *(state.id, skipped, self._ledger.path),
            )
        else:
            self._ledger.remove(job)
        self._exchange.account.release(job.tickets)
        if not is_news:
            return
        log.info("Batch job %s ended: %s.", state.id, state.status)
        if state.was_cancelled:
            self._was_cancelled = True
            log.warning("It was cancelled, so nothing more is submitted until you run this again.")
        elif state.is_queue_full:
            self._send_less(job)
        elif state.error and self._exchange.adapt_to(state.error):
            self._exchange.account.refund(job.tickets)
        elif state.error:
            self._tally.stop_cause = EndpointError(f"Batch job {state.id} failed: {state.error}")

    def _send_less(self, job: Job) -> None:
        self._exchange.account.refund(job.tickets)
        if job.requests == 1:
            self._tally.stop_cause = EndpointError("The provider's batch queue is full; try later.")
        else:
            self._queue_cap = (job.requests + 1) // 2
            log.warning("The queue is full; sending %d requests at a time.", self._queue_cap)


_REQUEST_LINE = re.compile(rb'{"custom_id":"[^"]*","(method|params)"')


async def export_requests(
    assignments: Sequence[Assignment], log_path: Path, path: Path
) -> dict[Path, int]:
    """The number of requests in each file. `name-2.jsonl` follows for another judge, or past a
    provider's limits."""
    askers = assignments[0].judge.askers
    if len({each.settings.provider for each in askers if each.model.endpoint}) > 1:
        raise UsageError("this judge's members use two formats of batch file; give --batch-api")
    written: dict[Path, int] = {}
    tally = Tally()
    with evaluating(assignments, store_for(assignments, log_path), tally) as plans:
        batch = Batch(plans, tally)
        await batch.advance()
        for file in (file for exchange in batch.exchanges for file in exchange.request_files()):
            target = path.with_stem(f"{path.stem}-{len(written) + 1}") if written else path
            _write_requests(target, file.lines)
            written[target] = len(file.lines)
        causes = [tally.stop_cause, *(each.account.passed_over for each in batch.exchanges)]
    if cause := next(filter(None, causes), None):
        log.warning("%s", cause)
    if not written:
        _write_requests(path, [])
    return written or {path: 0}


def _write_requests(path: Path, lines: list[bytes]) -> None:
    if (line := first_line(path)) and not _REQUEST_LINE.match(line):
        raise UsageError(f"{path}: exists and is not a file of requests; choose another name")
    write_file(path, b"".join(lines))


async def import_results(
    assignments: Sequence[Assignment], log_path: Path, tally: Tally, paths: Sequence[Path]
) -> Store:
    skipped: dict[Path, set[str]] = {}
    store = store_for(assignments, log_path)
    with evaluating(assignments, store, tally) as plans:
        batch = Batch(plans, tally)
        for exchange in batch.exchanges:
            await batch.advance()
            for path, names in _import(exchange, paths).items():
                skipped[path] = names & skipped.get(path, names)
        await batch.advance()
    for path, names in skipped.items():
        if names:
            log.warning(
                "%s: skipped %d results on other cases, text or settings; "
                "import with the options of the export.",
                *(path, len(names)),
            )
    return store


def _import(exchange: BatchExchange, paths: Sequence[Path]) -> dict[Path, set[str]]:
    """The results in each file that are not this judge's."""
    at_export = deepcopy(exchange.lessons)
    skipped = {path: exchange.collect(path, {}, at_export) for path in paths}
    lessons = exchange.lessons
    if replace(lessons, accepted=at_export.accepted) != at_export or lessons.trials:
        log.warning("Some requests were refused; the next export changes their parameters.")
    return skipped
