"""Running a provider's Batch API jobs, so that no answer is lost and none is paid for twice."""

import asyncio
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ruverbench_cli.core.errors import EndpointError
from ruverbench_cli.core.identities import run_hash
from ruverbench_cli.judges.judge import Assignment
from ruverbench_cli.models.wire.batches import BatchClient, JobState, open_batch_client
from ruverbench_cli.models.wire.refusals import Lessons
from ruverbench_cli.runs.batch_exchange import BatchExchange
from ruverbench_cli.runs.batch_ledger import Job, Ledger
from ruverbench_cli.runs.batch_rounds import exchanges
from ruverbench_cli.runs.open_log import open_log
from ruverbench_cli.runs.stored import StoredVerdicts
from ruverbench_cli.runs.tally import Tally

log = logging.getLogger(__name__)

_FIRST_POLL, _SLOWEST_POLL = 0.1, 60.0


async def run_batch_jobs(
    assignments: Sequence[Assignment], path: Path, tally: Tally, wait: bool = True
) -> StoredVerdicts:
    """Collect what is outstanding, submit what is missing, and repeat until nothing is."""
    with open_log(path, assignments, tally) as opened:
        ledger = Ledger(path)
        if not tally.total and not ledger.jobs:
            return opened.stored
        async for due in exchanges(assignments, opened, path):
            opened.check_writable()
            await asyncio.gather(*(_run(exchange, ledger, tally, wait) for exchange in due))
    return opened.stored


async def _run(exchange: BatchExchange, ledger: Ledger, tally: Tally, wait: bool) -> None:
    if not ledger.jobs and not any(plan.cases for plan in exchange.plans):
        return
    client = open_batch_client(exchange.plans[0].judge.settings)
    try:
        await _Rounds(exchange, client, ledger, tally).run(wait)
    except EndpointError as error:
        tally.stop_cause = error
    finally:
        await client.close()


class _Rounds:
    def __init__(
        self, exchange: BatchExchange, client: BatchClient, ledger: Ledger, tally: Tally
    ) -> None:
        self._exchange, self._client, self._ledger, self._tally = exchange, client, ledger, tally
        self._runs = [run_hash(plan.run) for plan in exchange.plans]
        self._queue_cap: int | None = None
        self._was_cancelled = False

    async def run(self, wait: bool) -> None:
        ours = list(filter(self._is_ours, self._ledger.jobs))
        is_member = bool(self._exchange.plans[0].assignment.part_of)
        if not is_member and (others := len(self._ledger.jobs) - len(ours)):
            log.info("%d batch jobs of other runs wait for the commands that began them.", others)
        while await self._await_all(ours, wait):
            if self._tally.stop_cause or self._was_cancelled:
                return
            if (submitted := await self._submit()) is None:
                return
            ours = submitted

    def _is_ours(self, job: Job) -> bool:
        return bool(set(job.runs) & set(self._runs)) or self._exchange.wants_any(job.tickets)

    async def _submit(self) -> list[Job] | None:
        """The jobs that were created; None if there was nothing to submit."""
        jobs, is_needed = [], False
        for file in self._exchange.request_files(self._queue_cap):
            is_needed = True
            staged = await self._client.stage(file.lines)
            job = Job(self._runs, staged, len(file.lines), tickets=file.tickets)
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
        if not is_news:
            return
        log.info("Batch job %s ended: %s.", state.id, state.status)
        if state.was_cancelled:
            self._was_cancelled = True
            log.warning("It was cancelled, so nothing more is submitted until you run this again.")
        elif state.is_queue_full:
            self._send_less(job)
        elif state.error:
            self._tally.stop_cause = EndpointError(f"Batch job {state.id} failed: {state.error}")

    def _send_less(self, job: Job) -> None:
        self._exchange.refund(job.tickets)
        if job.requests == 1:
            self._tally.stop_cause = EndpointError("The provider's batch queue is full; try later.")
        else:
            self._queue_cap = (job.requests + 1) // 2
            log.warning("The queue is full; sending %d requests at a time.", self._queue_cap)
