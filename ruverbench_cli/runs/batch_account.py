"""The books of batch work: what each request was, which job holds it, and what it may cost."""

import logging
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ruverbench_cli.core.errors import BudgetError, TooDearError
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.records import RUN_FIELDS, Run
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges.judge import Call, RequestKey
from ruverbench_cli.models.calls import ChatRequest, Reply, Retry, reply_of, with_reply
from ruverbench_cli.models.flow.budget import Budget, Meter, Quote
from ruverbench_cli.models.model import chat_model
from ruverbench_cli.models.prices import billed_cost, find_pricing
from ruverbench_cli.models.wire.dialect import Sent
from ruverbench_cli.runs.lines import Line
from ruverbench_cli.runs.store import Store
from ruverbench_cli.runs.tally import Tally

log = logging.getLogger(__name__)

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
    """By custom id. The earliest jobs have none."""
    was_collected: bool = False
    """Such a job stays listed while some of its answers match no command so far."""


class Ledger:
    """The jobs whose results are not yet in the log."""

    def __init__(self, store: Store) -> None:
        self._store, self.path = store, store.side_path("batches")
        with store.reading("batches") as stored:
            self.jobs = list(map(_unpacked, stored))

    def save(self) -> None:
        self._store.write_side("batches", list(map(_packed, self.jobs)))

    def remove(self, job: Job) -> None:
        self.jobs.remove(job)
        self.save()


def _packed(job: Job) -> dict[str, Any]:
    """Lines have most of their fields in common, and those are written once."""
    common = next((vars(ticket.blanks[0]) for ticket in job.tickets.values()), {})

    def own_fields(line: Line) -> dict[str, Any]:
        return {name: value for name, value in vars(line).items() if value != common[name]}

    tickets = {
        name: [
            list(map(own_fields, ticket.blanks)),
            ticket.is_conditional,
            ticket.sent,
            ticket.part,
        ]
        for name, ticket in job.tickets.items()
    }
    return asdict(replace(job, tickets={})) | {"common": common, "tickets": tickets}


def _unpacked(stored: dict[str, Any]) -> Job:
    common = stored.pop("common", {})
    tickets = {
        name: Ticket([Line(**common | own) for own in blanks], is_conditional, Sent(**sent), *part)
        for name, (blanks, is_conditional, sent, *part) in stored.pop("tickets", {}).items()
    }
    return Job(**stored, tickets=tickets)


class BatchAccount:
    """A job that an earlier command submitted was under that command's limit."""

    def __init__(self, settings: Settings, budget: Budget, tally: Tally) -> None:
        self._budget, self._tally = budget, tally
        self._pricing = find_pricing(chat_model(settings), batch=True)
        tally.price_source = self._pricing.source if self._pricing else ""
        self._meter = Meter(settings, self._pricing, budget)
        self._quotes: dict[str, Quote] = {}
        self.submissions: Counter[str] = Counter()
        self.is_held_back = False
        """Whether the last request had to wait for running jobs' bills."""
        self.passed_over: TooDearError | None = None

    @property
    def is_limited(self) -> bool:
        return self._budget.max_cost is not None

    def admit(self, name: str, request: ChatRequest, due: int) -> ChatRequest | None:
        """With its cap; None if it does not fit now. `due` counts it and the requests after it.

        A round can take hours. So once replies have shown their length, a round is made larger by
        a lower cap, where a live run would send fewer calls.
        """
        budget, meter = self._budget, self._meter
        quote = meter.quote(request)
        if meter.has_seen_replies:
            quote = meter.within(quote, budget.room / max(1, due))
        try:
            self.is_held_back = meter.must_wait(quote)
            if self.is_held_back:
                log.info(
                    "--max-cost has no room yet for %d requests; they go in later rounds.", due
                )
                return None
            budget.reserve(quote := meter.within(quote, budget.room))
        except TooDearError as error:
            self.passed_over = max(self.passed_over or error, error, key=lambda each: each.most)
            return None
        except BudgetError as error:
            self._tally.stop_cause = error
            return None
        self.submissions[name] += 1
        self._quotes[name] = quote
        return replace(request, reply_cap=quote.reply_cap)

    def enter(self, name: str, sent: Sent, outcome: Reply | Retry) -> Reply | Retry:
        """A result, with its cost."""
        tally, quote = self._tally, self._quotes.pop(name, None)
        reply = reply_of(outcome)
        reply = replace(reply, cost=billed_cost(self._pricing, reply))
        tally.calls += 1
        tally.usage += reply.usage
        if reply.cost is not None:
            tally.cost = (tally.cost or 0) + reply.cost
        if reply.lacks_bill:
            tally.unbilled_calls += 1
            tally.unbilled_most += quote.most if quote else 0.0
        if quote:
            self._meter.settle(quote, reply)
        else:
            self._meter.note(reply)
        cap = quote.reply_cap if quote else sent.reply_cap
        if cut_short := self._meter.cut_short(request_key(name), cap, reply):
            self.submissions[name] -= bool(quote)
            return cut_short
        if isinstance(outcome, Retry) and outcome.kind == "adapted":
            self.refund([name])
        return with_reply(outcome, reply)

    def refund(self, names: Iterable[str]) -> None:
        """Requests that the provider turned away unread count as never sent."""
        for name in names:
            self.release([name])
            if self.submissions[name]:
                self.submissions[name] -= 1
                self._budget.calls -= 1

    def release(self, names: Iterable[str], *, were_answered: bool = False) -> None:
        """For requests whose results are not entered. Those that got no answer are not billed."""
        for name in names:
            if quote := self._quotes.pop(name, None):
                self._budget.settle(quote, None if were_answered else 0.0)
