"""What a provider's Batch API has to supply."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ruverbench_cli.core.errors import EndpointError

JOBS_SEARCHED = 1000


@dataclass(frozen=True, slots=True)
class JobState:
    id: str
    status: str
    """In the provider's words."""
    answered: int
    has_ended: bool
    results: tuple[str, ...] = ()
    """What there is to download. Even a job that has completed may have nothing."""
    is_certain: bool = True
    """False for one of the `candidates` that only looks like the job that is sought."""
    was_cancelled: bool = False
    is_queue_full: bool = False
    error: str = ""
    """Why the job as a whole failed."""


class BatchClient(Protocol):
    async def stage(self, lines: Sequence[bytes]) -> str:
        """Prepare a job at no cost. With the result, `candidates` finds it after a crash."""

    async def create(self, staged: str, lines: Sequence[bytes]) -> str | None:
        """The job's id; None if the account's queue has no room for it."""

    async def candidates(self, staged: str, requests: int) -> list[JobState]:
        """The jobs that may be this one, if the request to create it got through."""

    async def state(self, job_id: str) -> JobState: ...

    async def download(self, results: str) -> bytes: ...

    async def close(self) -> None: ...


def batch_error(action: str, cause: str) -> EndpointError:
    return EndpointError(
        f"Could not {action} ({cause[:300]}). Does this endpoint have a Batch API? "
        "Jobs already submitted are remembered; the same command collects them."
    )
