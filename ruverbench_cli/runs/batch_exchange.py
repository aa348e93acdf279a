"""Turning what assignments still need into request lines, and result lines into verdicts."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path

import orjson

from ruverbench_cli.core.errors import EndpointError, InputError, Problem, UsageError, report
from ruverbench_cli.core.files.json_records import read_json_records
from ruverbench_cli.core.identities import digest, run_hash
from ruverbench_cli.core.records import ANSWERED
from ruverbench_cli.judges.judge import Call, ModelJudge, RequestKey
from ruverbench_cli.judges.view import Excerpt, UnsentError, View
from ruverbench_cli.models.calls import (
    ChatRequest,
    Reply,
    Request,
    Retry,
    Usage,
    reply_of,
    with_reply,
)
from ruverbench_cli.models.flow.budget import Budget
from ruverbench_cli.models.wire.dialect import Dialect, Lessons, Sent
from ruverbench_cli.models.wire.failures import NEEDS_RESPONSES, ROUTE
from ruverbench_cli.runs.answering import build, is_unreadable, sendable, store_answer, unsent
from ruverbench_cli.runs.batch_account import (
    CUSTOM_ID,
    BatchAccount,
    Ticket,
    custom_id,
    request_key,
)
from ruverbench_cli.runs.hearing import Hearing
from ruverbench_cli.runs.plan import Plan
from ruverbench_cli.runs.runner import Runner, budget_of
from ruverbench_cli.runs.tally import Tally

log = logging.getLogger(__name__)

MAX_REQUESTS = 50_000
MAX_BYTES = 200_000_000
_CAP_BYTES = 50
_SUBMISSIONS = 3
_VIEWS_KEPT = 8
_Due = Callable[[Hearing], Mapping[RequestKey, Call]]


@dataclass
class RequestFile:
    lines: list[bytes] = field(default_factory=list)
    tickets: dict[str, Ticket] = field(default_factory=dict)
    size: int = 0


class Batch:
    """Plans whose endpoints are asked in files. Models on this computer are asked here and now."""

    def __init__(self, plans: Sequence[Plan], tally: Tally) -> None:
        self._plans, self._tally = plans, tally
        self._budget = budget_of(plan.judge for plan in plans)
        groups: dict[str, dict[Plan, ModelJudge]] = {}
        for plan in plans:
            asked = [asker for asker in plan.judge.askers if asker.model.endpoint]
            if plan.judge.askers and not asked and not plan.judge.is_composite:
                raise UsageError("a batch needs an endpoint's model; give --model")
            for asker in asked:
                groups.setdefault(asker.key, {}).setdefault(plan, asker)
        self.exchanges = [BatchExchange(askers, self._budget) for askers in groups.values()]

    async def advance(self) -> None:
        """Does all that needs no endpoint."""
        own, calls_before = Tally(), self._budget.calls
        runner = Runner(self._budget, own)
        for plan in self._plans:
            plan.stop_cause = plan.stop_cause or self._tally.stop_cause
            plan.catch_up()
        try:
            await runner.run(self._plans, with_endpoints=False)
        finally:
            await runner.close()
        self._tally.stop_cause = self._tally.stop_cause or own.stop_cause
        self._tally.calls += self._budget.calls - calls_before
        self._tally.usage += self._budget.usage
        self._budget.usage = Usage()


class BatchExchange:
    """For one model and one way of asking it, in any number of plans."""

    def __init__(self, askers: Mapping[Plan, ModelJudge], budget: Budget) -> None:
        plan, judge = next(iter(askers.items()))
        self._askers, self._judge, self._store, self._tally = askers, judge, plan.store, plan.tally
        self.settings = settings = judge.settings.but(service_tier=None)
        self.runs = [run_hash(each.runs[judge.key]) for each in askers]
        self._pin = plan.runs[judge.key].pin
        self.account = BatchAccount(settings, budget, plan.tally)
        self._lessons_key = digest(
            settings.provider, judge.model.endpoint, settings.model, judge.identity.params
        )
        self.lessons = self._read_lessons()
        self._dialect = Dialect(settings, self.lessons)
        self._cases = {plan: {digest(c.id): c for c in plan.dataset.cases} for plan in askers}
        self._unreadable: set[str] = set()

    def request_files(self, max_requests: int | None = None) -> Iterator[RequestFile]:
        """The calls that are needed now, within a provider's limits on a file and the budget."""
        max_requests = max_requests or MAX_REQUESTS
        file, account = RequestFile(), self.account
        account.is_held_back, account.passed_over = False, None
        due = len(self.due_requests()) if account.is_limited else 0
        for number, (name, hearing, call, wanted, excerpt) in enumerate(self._requests()):
            data, sent = self._line(name, wanted)
            size = file.size + len(data) + (_CAP_BYTES if due else 0)
            if file.lines and (len(file.lines) >= max_requests or size > MAX_BYTES):
                yield file
                file = RequestFile()
            if not (request := account.admit(name, wanted, due - number)):
                if account.is_held_back or self._tally.stop_cause:
                    break
                continue
            if request.reply_cap:
                data, sent = self._line(name, request)
            file.lines.append(data)
            blanks = hearing.blank_lines(call, excerpt)
            file.tickets[name] = Ticket(blanks, call.is_conditional, sent, call.part_key)
            file.size += len(data)
        if file.lines:
            yield file
        elif not account.is_held_back:
            self._tally.stop_cause = self._tally.stop_cause or account.passed_over

    def due_requests(self) -> set[RequestKey]:
        return {call.request_key for _, _, call in self._calls()}

    def adapt_to(self, error: str) -> bool:
        """Whether a job that failed as a whole is worth sending by the other route."""
        is_news = ROUTE not in self.lessons.refused and NEEDS_RESPONSES.search(error)
        if not (is_news and self._dialect.leave_chat_route()):
            return False
        self._save_lessons()
        return True

    def collect(self, path: Path, tickets: Mapping[str, Ticket], known_then: Lessons) -> set[str]:
        """Store a result file's verdicts, in any order. Reading one twice stores none twice.

        A request without a ticket is taken to have been made from today's files and `known_then`.
        Returns the names of the results that leaves without a place.
        """
        skipped: set[str] = set()
        dialect_then = Dialect(self.settings, known_then)
        answered, due = cache(self._answered), cache(_due_calls)
        view_of = lru_cache(_VIEWS_KEPT)(lambda hearing: View(hearing.case))
        problems: list[Problem] = []
        for name, response in self._results(path, problems):
            ticket = tickets.get(name)
            if (*request_key(name), self._pin) in self._store.notebook.requests:
                continue
            found = list(self._resolve(name, due))
            lacking = [(hearing, call) for hearing, call in found if hearing.lacks(call)]
            if wanted := next((p for p in lacking if self._is_own(*p, ticket, due)), None):
                hearing, call = wanted
                # Another run may have stored this very answer. This one then reuses it.
                stored = answered(call.case.id, call.case.output_hash or "")
                if stored[call.request_key] < len(call.criteria):
                    request, excerpt = build(call, view_of(hearing))
                    if ticket:
                        sent = ticket.sent
                    else:
                        # A refusal may be of a marker, which depended on what else was due then.
                        is_reused = due(hearing).get(call.request_key, call).is_prefix_reused
                        is_reused = is_reused or response[0] != 200
                        request = replace(request, is_prefix_reused=is_reused)
                        sent = dialect_then.as_sent(_as_chat(request))
                    if outcome := self._read(name, sent, response, ticket):
                        self._take(hearing, call, excerpt, name, outcome)
            elif ticket:
                first = ticket.blanks[0]
                if not answered(first.case_id, first.output_hash)[ticket.request]:
                    self._store_for_later(name, ticket, response)
            elif lacking or not (found or self._is_decided(name, answered)):
                skipped.add(name)
        report([replace(problem, fatal=False) for problem in problems])
        self._save_lessons()
        for plan in self._askers:
            # An answer stored under a criterion's earlier id counts for it too.
            plan.catch_up()
        return skipped

    def has_asked(self, path: Path) -> bool:
        """Whether a result file's first line answers this judge."""
        first = next(iter(read_json_records(path, [])), None)
        name = str(first.value.get("custom_id")) if first and isinstance(first.value, dict) else ""
        return bool(CUSTOM_ID.fullmatch(name)) and any(self._resolve(name, _due_calls))

    def _results(
        self, path: Path, problems: list[Problem]
    ) -> Iterator[tuple[str, tuple[int, object]]]:
        """Refusals come last, since they can change how a log is cut into parts."""
        refusals = []
        for record in read_json_records(path, problems):
            result = record.value if isinstance(record.value, dict) else {}
            name, response = str(result.get("custom_id")), self._dialect.format.batch_result(result)
            if response is None or not CUSTOM_ID.fullmatch(name):
                raise InputError(f"{record.where}: is not a result of a ruverbench batch request")
            if response[0] == 200:
                yield name, response
                self.account.release([name], were_answered=True)
            else:
                refusals.append((name, response))
        yield from refusals

    def _is_decided(self, name: str, answered: Callable[[str, str], Counter[RequestKey]]) -> bool:
        cases = filter(None, (own.get(name.split("-")[1]) for own in self._cases.values()))
        return any(answered(c.id, c.output_hash or "")[request_key(name)] for c in cases)

    def _answered(self, case_id: str, output_hash: str) -> Counter[RequestKey]:
        """For each request on that text, how many of its criteria have a verdict in the log."""
        rows = self._store.lines_about([output_hash])[output_hash]
        items = {
            (row["request_hash"], row["sample"], row["criterion_id"])
            for row in rows
            if row["status"] in ANSWERED and (row["case_id"], row["pin"]) == (case_id, self._pin)
        }
        return Counter(item[:2] for item in items)

    def _is_own(
        self,
        hearing: Hearing,
        call: Call,
        ticket: Ticket | None,
        due_at_first: _Due,
    ) -> bool:
        """A request's hash leaves out the batch size, so it may be one that another run asked."""
        key = call.request_key
        if ticket:
            return ticket.run == hearing.plan.runs[call.judge.key] or key in due_at_first(hearing)
        is_full = len(call.criteria) == self.settings.batch_size
        return key in due_at_first(hearing) or is_full or key in _due_calls(hearing)

    def _calls(self) -> Iterator[tuple[Hearing, View, Call]]:
        for plan in (
            each for each in self._askers if not (each.is_earlier or each.has_met_another_model)
        ):
            plan.catch_up()
            for hearing in sorted(plan.hearings, key=lambda each: each.was_cut_off):
                view = View(hearing.case)
                due = (call for call in hearing.calls(view) if call.judge.key == self._judge.key)
                yield from ((hearing, view, call) for call in due)

    def _requests(self) -> Iterator[tuple[str, Hearing, Call, ChatRequest, Excerpt]]:
        seen: set[RequestKey] = set()
        for hearing, view, call in self._calls():
            if call.request_key in seen:
                continue
            name = custom_id(call)
            if self.account.submissions[name] >= _SUBMISSIONS:
                failure = Reply(status="error", error=f"no answer in {_SUBMISSIONS} batch jobs")
                hearing.conclude(hearing.store_reply(call, failure))
                continue
            try:
                request, excerpt = sendable(call, view)
            except UnsentError as error:
                hearing.conclude(hearing.store_reply(call, unsent(error)))
                continue
            seen.add(call.request_key)
            yield name, hearing, call, _as_chat(request), excerpt

    def _line(self, name: str, request: ChatRequest) -> tuple[bytes, Sent]:
        body, sent = self._dialect.prepare(request)
        line = self._dialect.format.batch_request(name, body)
        return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE), sent

    def _resolve(self, name: str, due: _Due) -> Iterator[tuple[Hearing, Call]]:
        """The calls of this command that could send this very request."""
        _, case_digest, sample, mask = name.split("-")
        key, chosen = request_key(name), int(mask, 16)
        for plan, judge in self._askers.items():
            case = self._cases[plan].get(case_digest)
            if not case or not case.output_hash or int(sample) >= judge.identity.votes:
                continue
            hearing = plan.hearing(case)
            criteria = tuple(c for at, c in enumerate(case.criteria) if chosen >> at & 1)
            if not chosen:
                call = due(hearing).get(key) or _due_calls(hearing).get(key)
            elif len(criteria) <= self.settings.batch_size:
                call = Call(judge, case, criteria, int(sample))
            else:
                continue
            if call and call.judge.key == judge.key and call.request_key == key:
                yield hearing, call

    def _read(
        self, name: str, sent: Sent, response: tuple[int, object], ticket: Ticket | None
    ) -> Reply | Retry | None:
        """The result with its cost, entered in the accounts. None if it stops the run."""
        try:
            outcome = self._dialect.read(sent, *response, {})
        except EndpointError as error:
            # The lines after this one may still hold answers that were paid for.
            self._tally.stop_cause = error
            return None
        outcome = self.account.enter(name, sent, outcome)
        reply = replace(reply_of(outcome), endpoint=self.settings.shown_endpoint if ticket else "")
        return with_reply(outcome, reply)

    def _store_for_later(self, name: str, ticket: Ticket, response: tuple[int, object]) -> None:
        """An answer that this command has no use for, under the run and the text that it is to."""
        if outcome := self._read(name, ticket.sent, response, ticket):
            asked = (self._store, self._judge, ticket.blanks, reply_of(outcome))
            first = ticket.blanks[0]
            cases = [c for plan in self._askers if (c := plan.dataset.by_id.get(first.case_id))]
            same = next((case for case in cases if case.output_hash == first.output_hash), None)
            lines = store_answer(
                *asked,
                is_conditional=ticket.is_conditional,
                part=ticket.part,
                excerpt=View(same, self._judge.policy).tagged() if same else None,
                criteria=[criterion for case in cases for criterion in case.criteria],
            )
            self._store.append(lines)

    def _take(
        self, hearing: Hearing, call: Call, excerpt: Excerpt, name: str, outcome: Reply | Retry
    ) -> None:
        reply = reply_of(outcome)
        lines = hearing.store_reply(call, reply, excerpt)
        if is_unreadable(call, reply, lines) and name not in self._unreadable:
            self._unreadable.add(name)
        elif not isinstance(outcome, Retry) or self.account.submissions[name] >= _SUBMISSIONS:
            hearing.conclude(lines)

    def _read_lessons(self) -> Lessons:
        """A round can take a day, so what a command learns of an endpoint is kept for the next."""
        path = self._store.side_path("refusals")
        with self._store.reading("refusals") as by_judge:
            own = by_judge.get(self._lessons_key, {})
            refused, accepted = (set(own.get(name, ())) for name in ("refused", "accepted"))
            lessons = Lessons(
                refused, accepted, dict(own.get("trials", {})), own.get("highest_cap")
            )
        if names := ", ".join(sorted(refused)):
            log.info("The endpoint refused %s before; to try again, delete %s.", names, path)
        return lessons

    def _save_lessons(self) -> None:
        with self._store.reading("refusals") as stored:
            by_judge = dict(stored)
        if self.lessons.has_changes or self._lessons_key in by_judge:
            self._store.write_side("refusals", by_judge | {self._lessons_key: self.lessons})


def _due_calls(hearing: Hearing) -> dict[RequestKey, Call]:
    return {call.request_key: call for call in hearing.calls(View(hearing.case))}


def _as_chat(request: Request) -> ChatRequest:
    assert isinstance(request, ChatRequest), "an endpoint takes no other kind"
    return request
