"""Turning what assignments still need into request lines, and result lines into verdicts."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import orjson

from ruverbench_cli.core.errors import (
    BudgetError,
    EndpointError,
    InputError,
    Problem,
    UsageError,
    report,
)
from ruverbench_cli.core.files.json_records import read_json_records
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.records import ANSWERED
from ruverbench_cli.judges.judge import Call, CaseRequests
from ruverbench_cli.judges.view import NoRoomError
from ruverbench_cli.models.calls import Reply, Request, Retry, Usage
from ruverbench_cli.models.flow.budget import Budget, Forecast
from ruverbench_cli.models.prices import billed_cost, find_pricing
from ruverbench_cli.models.wire.dialect import Dialect
from ruverbench_cli.models.wire.refusals import Lessons, Sent
from ruverbench_cli.runs.batch_ledger import LessonFile, Ticket
from ruverbench_cli.runs.open_log import OpenLog
from ruverbench_cli.runs.plan import NO_ROOM_REPLY, Plan, answered_lines
from ruverbench_cli.runs.stored import StoredVerdicts

MAX_REQUESTS = 50_000
MAX_BYTES = 200_000_000
_SUBMISSIONS = 3
_ID_CHARS = 64
_CUSTOM_ID = re.compile(r"([0-9a-f]{16})-([0-9a-f]{16})-(\d{1,3})-([0-9a-f]+)")


@dataclass
class RequestFile:
    lines: list[bytes] = field(default_factory=list)
    tickets: dict[str, Ticket] = field(default_factory=dict)
    size: int = 0


class BatchExchange:
    def __init__(
        self, plans: Sequence[Plan], opened: OpenLog[StoredVerdicts], log_path: Path, budget: Budget
    ) -> None:
        judge = plans[0].judge
        if judge.backend.endpoint is None:
            raise UsageError("a batch needs an endpoint's model; give --model")
        self._settings = settings = judge.settings.but(service_tier=None)
        self._log, self._pricing = opened, find_pricing(settings, batch=True)
        opened.tally.price_source = self._pricing.source if self._pricing else ""
        self.plans = plans
        self._lesson_file = LessonFile(log_path, judge)
        self.lessons = self._lesson_file.lessons
        self._dialect = Dialect(settings, self.lessons)
        self._budget, self._forecast = budget, Forecast(settings, self._pricing)
        self._cases = [{digest(c.id): c for c in plan.assignment.dataset.cases} for plan in plans]
        self._submissions: Counter[str] = Counter()
        self._expected_costs: dict[str, float] = {}
        self._unreadable: set[str] = set()

    def request_files(self, max_requests: int | None = None) -> Iterator[RequestFile]:
        """The calls that are needed now, within a provider's limits on a file and the budget."""
        max_requests = max_requests or MAX_REQUESTS
        file = RequestFile()
        for name, plan, call, request in self._requests():
            body, sent = self._dialect.prepare(request)
            line = self._dialect.format.batch_request(name, body)
            data = orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)
            is_full = len(file.lines) >= max_requests or file.size + len(data) > MAX_BYTES
            if file.lines and is_full:
                yield file
                file = RequestFile()
            if not self._afford(name, request):
                break
            file.lines.append(data)
            file.tickets[name] = Ticket(plan.blank_lines(call, request), call.is_conditional, sent)
            file.size += len(data)
        if file.lines:
            yield file

    def wants_any(self, names: Iterable[str]) -> bool:
        found = (pair for name in names for pair in self._resolve(name))
        return any(plan.lacks(call) for plan, call in found)

    def refund(self, names: Iterable[str]) -> None:
        """Requests that the provider turned away unread count as never sent."""
        for name in names:
            if self._submissions[name]:
                self._submissions[name] -= 1
                self._budget.calls -= 1
                self._budget.spent -= self._expected_costs.pop(name, 0.0)

    def collect(self, path: Path, tickets: Mapping[str, Ticket], known_then: Lessons) -> set[str]:
        """Store a result file's verdicts, in any order. Reading one twice stores none twice.

        A request without a ticket is taken to have been made from today's files and `known_then`.
        Returns the names of the results that leaves without a place.
        """
        skipped: set[str] = set()
        dialect_then = Dialect(self._settings, known_then)
        stored = self._log.stored.answers({each.blanks[0].output_hash for each in tickets.values()})
        problems: list[Problem] = []
        for record in read_json_records(path, problems):
            result = record.value if isinstance(record.value, dict) else {}
            name, response = str(result.get("custom_id")), self._dialect.format.batch_result(result)
            if response is None or not _CUSTOM_ID.fullmatch(name):
                raise InputError(f"{record.where}: is not a result of a ruverbench batch request")
            found, ticket = list(self._resolve(name)), tickets.get(name)
            if not found and not ticket:
                skipped.add(name)
                continue
            # Any other run that wants this answer then reuses it from the log.
            if wanted := next(((plan, call) for plan, call in found if plan.lacks(call)), None):
                plan, call = wanted
                request = plan.judge.requests(call.case).build(call)
                sent = ticket.sent if ticket else dialect_then.prepare(request)[1]
                if outcome := self._read(name, sent, response, request):
                    self._store(plan, call, request, name, outcome)
            elif ticket and ticket.request not in stored:
                self._store_for_later(name, ticket, response)
        report([replace(problem, fatal=False) for problem in problems])
        self._lesson_file.save()
        self._catch_up()
        return skipped

    def _catch_up(self) -> None:
        """An answer stored under a criterion's earlier id counts for it too."""
        for plan in self.plans:
            before = sum(map(plan.open_criteria, plan.cases))
            plan.reload(self._log.stored)
            self._log.tally.done += before - sum(map(plan.open_criteria, plan.cases))

    def _requests(self) -> Iterator[tuple[str, Plan, Call, Request]]:
        seen: set[str] = set()
        for plan in self.plans:
            plan.refresh(self._log.stored)
            for case in plan.cases:
                requests = plan.judge.requests(case)
                for call in self._log.unpaid_calls(plan, case):
                    name = _custom_id(plan, call)
                    if name not in seen and (request := self._build(plan, call, requests, name)):
                        seen.add(name)
                        yield name, plan, call, request

    def _build(self, plan: Plan, call: Call, requests: CaseRequests, name: str) -> Request | None:
        try:
            if self._submissions[name] < _SUBMISSIONS:
                return requests.build(call)
            reply = Reply(status="error", error=f"no answer in {_SUBMISSIONS} batch jobs")
        except NoRoomError:
            reply = NO_ROOM_REPLY
        lines = plan.reply_lines(call, reply)
        self._log.append(lines)
        self._log.conclude(plan, call, lines)
        return None

    def _afford(self, name: str, request: Request) -> bool:
        expected = self._forecast.expected_cost(request)
        if limit := self._budget.exhausted_by(expected):
            self._log.tally.stop_cause = BudgetError(f"Stopped at {limit}.")
            return False
        self._submissions[name] += 1
        self._expected_costs[name] = expected
        self._budget.calls += 1
        self._budget.spent += expected
        return True

    def _resolve(self, name: str) -> Iterator[tuple[Plan, Call]]:
        """The calls of this command that would send this very request."""
        request_hash, case_digest, sample, mask = name.split("-")
        chosen = int(mask, 16)
        for plan, cases in zip(self.plans, self._cases, strict=True):
            case = cases.get(case_digest)
            if not case or not case.output_hash or int(sample) >= plan.run.votes:
                continue
            criteria = tuple(c for at, c in enumerate(case.criteria) if chosen >> at & 1)
            for call in [Call(case, criteria, int(sample))] if chosen else plan.calls(case):
                if (plan.judge.request_hash(call), call.sample) == (request_hash, int(sample)):
                    yield plan, call

    def _read(
        self, name: str, sent: Sent, response: tuple[int, object], request: Request | None = None
    ) -> Reply | Retry | None:
        """The result with its cost, entered in the accounts. None if it stops the run."""
        tally = self._log.tally
        try:
            outcome = self._dialect.read(sent, *response, {})
        except EndpointError as error:
            # The lines after this one may still hold answers that were paid for.
            tally.stop_cause = error
            return None
        reply = _reply_of(outcome)
        reply = replace(reply, cost=billed_cost(self._pricing, reply))
        tally.calls += 1
        tally.usage += reply.usage
        if reply.cost is not None:
            tally.cost = (tally.cost or 0) + reply.cost
        if isinstance(outcome, Retry) and outcome.kind == "adapted":
            self.refund([name])
        if request and reply.usage != Usage() and self._submissions[name]:
            self._budget.spent += (reply.cost or 0.0) - self._expected_costs.pop(name, 0.0)
            self._forecast.learn(request, reply.usage)
        return replace(outcome, reply=reply) if isinstance(outcome, Retry) else reply

    def _store_for_later(self, name: str, ticket: Ticket, response: tuple[int, object]) -> None:
        """An answer that this command has no use for, under the run and the text that it is to."""
        if outcome := self._read(name, ticket.sent, response):
            reply = _reply_of(outcome)
            self._log.append(answered_lines(ticket.blanks, reply, ticket.is_conditional))

    def _store(
        self, plan: Plan, call: Call, request: Request, name: str, outcome: Reply | Retry
    ) -> None:
        reply = _reply_of(outcome)
        lines = plan.reply_lines(call, reply, request)
        self._log.append(lines)
        is_unreadable = reply.status == "ok" and not any(line.status in ANSWERED for line in lines)
        if is_unreadable and name not in self._unreadable:
            self._unreadable.add(name)
        elif not isinstance(outcome, Retry) or self._submissions[name] >= _SUBMISSIONS:
            self._log.conclude(plan, call, lines)


def _reply_of(outcome: Reply | Retry) -> Reply:
    return outcome.reply if isinstance(outcome, Retry) else outcome


def _custom_id(plan: Plan, call: Call) -> str:
    """Says which criteria were asked, if it has the room, so that an import needs no ticket."""
    mask = sum(1 << at for at, c in enumerate(call.case.criteria) if c in call.criteria)
    start = f"{plan.judge.request_hash(call)}-{digest(call.case.id)}-{call.sample}"
    name = f"{start}-{mask:x}"
    return name if len(name) <= _ID_CHARS else f"{start}-0"
