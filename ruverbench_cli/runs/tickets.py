"""What ties an answer in a batch's results to its request: a custom id, and a ticket."""

import re
from dataclasses import dataclass

from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.records import RUN_FIELDS, Run
from ruverbench_cli.judges.judge import Call, RequestKey
from ruverbench_cli.models.wire.refusals import Sent
from ruverbench_cli.runs.lines import Line

CUSTOM_ID = re.compile(r"([0-9a-f]{16})-([0-9a-f]{16})-(\d{1,3})-([0-9a-f]+)")
_ID_CHARS = 64


@dataclass(frozen=True, slots=True)
class Ticket:
    """Enough of a request to store its answer, whatever has become of the files since."""

    blanks: list[Line]
    """A line for each criterion, still without a verdict."""
    is_conditional: bool
    sent: Sent
    part: str = ""
    """The key of the part that it reads, if its answer is evidence."""

    @property
    def request(self) -> RequestKey:
        return self.blanks[0].request_hash, self.blanks[0].sample

    @property
    def run(self) -> Run:
        return Run(*(getattr(self.blanks[0], name) for name in RUN_FIELDS))


def custom_id(call: Call) -> str:
    """Names the criteria, where they alone tell the call, so that an import needs no ticket."""
    mask = sum(1 << at for at, c in enumerate(call.case.criteria) if c in call.criteria)
    start = f"{call.request_hash}-{digest(call.case.id)}-{call.sample}"
    name = f"{start}-{mask:x}"
    is_told = len(name) <= _ID_CHARS and not (call.portion or call.max_chars)
    return name if is_told else f"{start}-0"


def request_key(name: str) -> RequestKey:
    request_hash, _, sample, _ = name.split("-")
    return request_hash, int(sample)
