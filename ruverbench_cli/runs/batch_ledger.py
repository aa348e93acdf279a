"""What batch commands keep beside the log: uncollected jobs, and what the endpoint refuses."""

import logging
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import orjson

from ruverbench_cli.core.errors import expecting_shape
from ruverbench_cli.core.files.text import MAX_STREAMED_BYTES, opened
from ruverbench_cli.core.files.write import write_file
from ruverbench_cli.core.identities import digest
from ruverbench_cli.judges.judge import Judge
from ruverbench_cli.models.wire.refusals import Lessons, Sent
from ruverbench_cli.runs.lines import Line
from ruverbench_cli.runs.open_log import ledger_path

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Ticket:
    """Enough of a request to store its answer, whatever has become of the files since."""

    blanks: list[Line]
    """A line for each criterion, still without a verdict."""
    is_conditional: bool
    sent: Sent

    @property
    def request(self) -> tuple[str, int]:
        return self.blanks[0].request_hash, self.blanks[0].sample


@dataclass(eq=False)
class Job:
    """Written before the job is created, so that a crash in between leaves a trace."""

    runs: list[str]
    file_id: str
    """What `BatchClient.stage` gave."""
    requests: int
    refused: list[str] = field(default_factory=list)
    job_id: str | None = None
    tickets: dict[str, Ticket] = field(default_factory=dict)
    """By custom id. A job of version 1 has none."""
    was_collected: bool = False
    """Such a job stays listed while some of its answers match no command so far."""


class Ledger:
    """The jobs whose results are not yet in the log. The file exists only while there are any."""

    def __init__(self, log_path: Path) -> None:
        self.path = ledger_path(log_path)
        with expecting_shape(self.path, "a list of batch jobs"):
            self.jobs = list(map(_unpacked, _read(self.path, [])))

    def save(self) -> None:
        if self.jobs:
            write_file(self.path, orjson.dumps(list(map(_packed, self.jobs))))
        else:
            self.path.unlink(missing_ok=True)

    def remove(self, job: Job) -> None:
        self.jobs.remove(job)
        self.save()


class LessonFile:
    """A batch round can take a day, so what one command learns of a judge is kept for the next."""

    def __init__(self, log_path: Path, judge: Judge) -> None:
        self._path = log_path.with_name(f"{log_path.name}.refusals")
        self._key = digest(
            judge.settings.provider, judge.backend.endpoint, judge.model, judge.params
        )
        with expecting_shape(self._path, "a list of refused parameters"):
            self._by_judge = _read(self._path, {})
            own = self._by_judge.get(self._key, {})
            self.lessons = Lessons(
                set(own.get("refused", ())),
                set(own.get("accepted", ())),
                dict(own.get("trials", {})),
            )
        if refused := ", ".join(sorted(self.lessons.refused)):
            log.info(
                "The endpoint refused %s before; to try again, delete %s.", refused, self._path
            )

    def save(self) -> None:
        if self.lessons.refused or self.lessons.trials or self._key in self._by_judge:
            # Another member of a tuned judge may have saved its own since.
            self._by_judge = _read(self._path, {}) | {self._key: self.lessons}
            write_file(self._path, orjson.dumps(self._by_judge, default=sorted))


def _read(path: Path, absent: Any) -> Any:
    if not path.exists():
        return absent
    with opened(path, MAX_STREAMED_BYTES) as file:
        return orjson.loads(file.read())


def _packed(job: Job) -> dict[str, Any]:
    """Lines have most of their fields in common, and those are written once."""
    common = next((vars(ticket.blanks[0]) for ticket in job.tickets.values()), {})

    def own_fields(line: Line) -> dict[str, Any]:
        return {name: value for name, value in vars(line).items() if value != common[name]}

    tickets = {
        name: [list(map(own_fields, ticket.blanks)), ticket.is_conditional, ticket.sent]
        for name, ticket in job.tickets.items()
    }
    return asdict(replace(job, tickets={})) | {"common": common, "tickets": tickets}


def _unpacked(stored: dict[str, Any]) -> Job:
    common = stored.pop("common", {})
    tickets = {
        name: Ticket([Line(**common | own) for own in blanks], is_conditional, Sent(**sent))
        for name, (blanks, is_conditional, sent) in stored.pop("tickets", {}).items()
    }
    return Job(**stored, tickets=tickets)
