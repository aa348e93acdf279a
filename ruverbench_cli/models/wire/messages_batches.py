"""Anthropic's Message Batches: the requests go in the call that creates the job."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from ruverbench_cli.core.proxies import HTTP_ERRORS
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.models.calls import Reply, Retry
from ruverbench_cli.models.wire.failures import read_failure
from ruverbench_cli.models.wire.format import (
    JOBS_SEARCHED,
    JobState,
    as_count,
    as_object,
    batch_error,
    brief,
    parse_body,
    redacted,
)
from ruverbench_cli.models.wire.transport import anthropic_client

_PATH = "/messages/batches"
_PAGE = 100
_FIRST_BACKOFF = 0.5


class MessageBatches:
    def __init__(self, settings: Settings) -> None:
        self._secrets, self._retries = settings.secrets, min(settings.retries, 4)
        self._client = anthropic_client(settings)

    async def close(self) -> None:
        await self._client.aclose()

    async def stage(self, lines: Sequence[bytes]) -> str:
        """A job cannot be given a name, so all that identifies it is which job came before it."""
        return next((str(job.get("id")) for job in await self._newest(1)), "")

    async def create(self, staged: str, lines: Sequence[bytes]) -> str | None:
        action = "create the batch job"
        outcome = await self._attempt(
            "POST", _PATH, content=b'{"requests":[%s]}' % b",".join(lines)
        )
        if isinstance(outcome, bytes):
            return self._state(action, parse_body(outcome)).id
        if outcome.kind == "rate_limit":
            return None
        raise batch_error(action, outcome.reply.error)

    async def candidates(self, staged: str, requests: int) -> list[JobState]:
        found: list[JobState] = []
        after = None
        for _ in range(JOBS_SEARCHED // _PAGE):
            page = await self._newest(_PAGE, after)
            for job in page:
                if (after := job.get("id")) == staged:
                    return found
                if sum(map(as_count, as_object(job.get("request_counts")).values())) == requests:
                    found.append(replace(self._state("list the batch jobs", job), is_certain=False))
            if len(page) < _PAGE:
                break
        return found

    async def state(self, job_id: str) -> JobState:
        action = f"read batch job {job_id}"
        return self._state(action, parse_body(await self._get(action, _job_path(job_id))))

    async def download(self, results: str) -> bytes:
        # Not from the job's `results_url`, which behind a gateway is another host than the key's.
        return await self._get(f"download job {results}", f"{_job_path(results)}/results")

    async def _newest(self, limit: int, after: str | None = None) -> list[dict[str, Any]]:
        action = "list the batch jobs"
        query = {"limit": limit} | ({"after_id": after} if after else {})
        jobs = as_object(parse_body(await self._get(action, _PATH, params=query))).get("data")
        if not isinstance(jobs, list):
            raise batch_error(action, "the answer is not a list of jobs")
        return list(map(as_object, jobs))

    async def _get(self, action: str, path: str, **options: Any) -> bytes:
        retries = 0
        while not isinstance(outcome := await self._attempt("GET", path, **options), bytes):
            if retries == self._retries or outcome.kind == "final":
                raise batch_error(action, outcome.reply.error)
            await asyncio.sleep(min(60, outcome.wait or _FIRST_BACKOFF * 2**retries))
            retries += 1
        return outcome

    async def _attempt(self, method: str, path: str, **options: Any) -> bytes | Retry:
        try:
            response = await self._client.request(method, path, **options)
        except HTTP_ERRORS as error:
            return Retry(Reply(status="error", error=str(error) or type(error).__name__))
        if response.is_success:
            return response.content
        status, body = response.status_code, redacted(parse_body(response.content), self._secrets)
        # Raises the usual message for a bad key or a spent quota.
        outcome = None if status == 404 else read_failure(status, body, response.headers)
        if isinstance(outcome, Retry):
            return outcome
        return Retry(Reply(status="error", error=f"HTTP {status}: {brief(body)}"), "final")

    def _state(self, action: str, body: Any) -> JobState:
        job = as_object(body)
        if not job.get("id") or not job.get("processing_status"):
            raise batch_error(action, f"not a job: {brief(redacted(body, self._secrets))}")
        counts = as_object(job.get("request_counts"))
        return JobState(
            str(job["id"]),
            str(job["processing_status"]),
            answered=as_count(counts.get("succeeded")) + as_count(counts.get("errored")),
            has_ended=job["processing_status"] == "ended",
            results=(str(job["id"]),),
            was_cancelled=bool(job.get("cancel_initiated_at")),
        )


def _job_path(job_id: str) -> str:
    return f"{_PATH}/{quote(job_id, safe='')}"
