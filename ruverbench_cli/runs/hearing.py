"""One case of a plan: its stored answers, the calls that are due, and what their replies leave."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from ruverbench_cli.core import identities
from ruverbench_cli.core.errors import RuverbenchError, ServedModelError
from ruverbench_cli.core.identities import criterion_hash
from ruverbench_cli.core.records import (
    ANSWERED,
    RUN_FIELDS,
    VERDICT_FIELDS,
    Case,
    Criterion,
    Dataset,
    Verdict,
)
from ruverbench_cli.judges.judge import (
    Answers,
    Call,
    Dossier,
    Judge,
    ModelJudge,
    RequestKey,
    Ruling,
)
from ruverbench_cli.judges.view import Excerpt, View
from ruverbench_cli.models.calls import Reply, Usage
from ruverbench_cli.models.context import ContextLimit
from ruverbench_cli.runs.answering import store_answer
from ruverbench_cli.runs.evaluations import dataset_fields
from ruverbench_cli.runs.lines import REUSED_FIELDS, Line, Row, members_fields, total_bill
from ruverbench_cli.runs.store import Store
from ruverbench_cli.runs.tally import Tally

_STRAYS_IN_A_ROW = 3
_run_of = itemgetter(*RUN_FIELDS)
_grader_of = itemgetter(*(name for name in RUN_FIELDS if name not in {"dataset", "system"}))
_INHERITED = (*REUSED_FIELDS, "sample", "call_size", "members", "held_out")
_verdict_of = itemgetter(*VERDICT_FIELDS)


class Docket:
    """What the hearings of one judge on one dataset share: where their lines go, and as whose."""

    def __init__(
        self, judge: Judge, dataset: Dataset, store: Store, tally: Tally, evaluation: str
    ) -> None:
        self.judge, self.dataset, self.store, self.tally = judge, dataset, store, tally
        self.runs = {each.key: store.served.run(each, dataset) for each in judge.family}
        self.notebook = replace(store.notebook, pins={k: run.pin for k, run in self.runs.items()})
        self._strays: Counter[str] = Counter()
        self.stop_cause: RuverbenchError | None = None
        """Why calls were left unmade."""
        shared = dataset_fields(dataset, store.path) if store.path else {}
        self._fields: dict[str, dict[str, Any]] = {
            key: {
                **{name: getattr(run, name) for name in RUN_FIELDS},
                **shared,
                "evaluation": evaluation,
                "part_of": "" if key == judge.key else judge.prompt_hash,
            }
            for key, run in self.runs.items()
        }
        self._judges = {_run_of(fields): key for key, fields in self._fields.items()}
        self._graders = {_grader_of(fields): key for key, fields in self._fields.items()}

    @property
    def has_met_another_model(self) -> bool:
        return isinstance(self.stop_cause, ServedModelError)

    def owns(self, row: Row) -> bool:
        return _run_of(row) in self._judges

    def judge_of(self, row: Row) -> str:
        """For a line that it owns, the key of the judge whose run that is."""
        return self._judges[_run_of(row)]

    def grader_of(self, row: Row) -> str | None:
        """The same for its judges' runs on other data, or under other names."""
        return self._graders.get(_grader_of(row))

    def is_answer_of(self, judge: ModelJudge, blank: Line, reply: Reply) -> bool:
        """Another model's is asked for again. After a few in a row, no more calls are made."""
        served = vars(blank) | {"served_model": reply.served_model}
        if reply.status != "ok":
            return True
        if self.store.served.pin_of(served) == blank.pin:
            self._strays[judge.key] = 0
            return True
        self.tally.strays += 1
        self._strays[judge.key] += 1
        if self._strays[judge.key] >= _STRAYS_IN_A_ROW and not self.has_met_another_model:
            self.store.learn_served(judge, None)
            self.stop_cause = ServedModelError(
                f"Stopped: {judge.model.name} is now served as {reply.served_model or 'unnamed'}. "
                "That is another model than gave the stored verdicts, so it has a run of its own, "
                "in which everything is judged again."
            )
        return False

    def line(self, judge: Judge, case: Case, criterion: Criterion, **fields: Any) -> Line:
        return Line(
            case_id=case.id,
            criterion_id=criterion.id,
            output_hash=case.output_hash or "",
            criterion_hash=criterion_hash(criterion),
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            **self._fields[judge.key],
            **fields,
        )


class Hearing:
    def __init__(self, plan: Docket, case: Case) -> None:
        self.plan, self.case = plan, case
        self.answers, self.open = Answers(notebook=plan.notebook), set(case.criteria)
        self._rows: dict[tuple[str, str], list[Row]] = {}
        """By a judge's key and a criterion's id, failures included."""
        self._paid: dict[tuple[str, int, str], dict[str, Row]] = {}
        """Any run's verdicts, by request, sample and pin, and then by criterion id."""
        self._elsewhere: dict[tuple[str, str], dict[int, Row]] = {}
        """Verdicts on this text under other names: by judge and criterion's hash, and by sample."""
        self._reused_prefixes: set[object] = set()
        self._strayed: set[RequestKey] = set()

    def recall(self, rows: Sequence[Row]) -> int:
        """From all stored lines on the case's text. Returns how many criteria that decides.

        A stored failure is no answer, so each command asks again, unless it is a check's.
        """
        if not rows:
            return 0
        self._rows, self._paid, self._elsewhere = {}, {}, {}
        by_content: defaultdict[str, list[tuple[str, Row]]] = defaultdict(list)
        for row in rows:
            if is_own_case := row["case_id"] == self.case.id:
                self._note_paid(row)
            if is_own_case and self.plan.owns(row):
                by_content[row["criterion_hash"]].append((self.plan.judge_of(row), row))
            elif row["status"] in ANSWERED and (key := self.plan.grader_of(row)):
                self._elsewhere.setdefault((key, row["criterion_hash"]), {})[row["sample"]] = row
        hashes = [criterion_hash(criterion) for criterion in self.case.criteria]
        uses = Counter(hashes)
        for criterion, content in zip(self.case.criteria, hashes, strict=True):
            name, found = criterion.id, by_content.get(content, ())
            own = [(key, row) for key, row in found if row["criterion_id"] == name]
            # A criterion keeps its verdicts under a new id, as when a rule is inserted above it.
            renamed = [(k, r) for k, r in found if r["criterion_id"] != name and uses[content] == 1]
            keys_with_own = {key for key, _ in own}
            for key, row in [*renamed, *own]:
                if row["criterion_id"] == name or key not in keys_with_own:
                    self._rows.setdefault((key, name), []).append(row)
                is_final = row["exact"] and row["status"] == "undecidable"
                if is_final and not self.answers.said.get((key, name)):
                    self.plan.tally.fail(row["status"], row["error"])
                if is_final or row["status"] in ANSWERED:
                    self._say(key, name, row)
        return self._close(self.case.criteria)

    def calls(self, view: View) -> list[Call]:
        """Those to pay for now. What needs no payment is stored first: rulings, and reuse."""
        if self._elsewhere:
            self._inherit()
        while self.open:
            calls: list[Call] = []
            free: list[Line] = []
            for step in self.plan.judge.next_steps(view, self.case.criteria, self.answers):
                if isinstance(step, Ruling):
                    free.append(self._ruling_line(step))
                    # Where a judge has members, the failure was counted as theirs.
                    is_own = not step.sample if step.verdict.exact else not step.judge.members
                    if step.verdict.answer is None and is_own:
                        self._fail(step)
                elif self._is_reusable(step):
                    self.plan.tally.reused += len(step.criteria)
                    free += self._reused_lines(step)
                elif self.lacks(step):
                    calls.append(step)
            if not free:
                # Only members can want the same request, and telling costs a hash for each call.
                return self._marked(_distinct(calls) if self.plan.judge.is_composite else calls)
            self.store(free)
            self._hear(free)
        return []

    def foreseen(self, view: View, at_worst: bool) -> list[Call]:
        """The calls of a whole run, as far as they can be told without any answer."""
        self.calls(view)
        calls = self.plan.judge.foreseen(view, self.case.criteria, self.answers, at_worst)
        return self._marked([call for call in calls if not self._is_reusable(call)])

    @property
    def was_cut_off(self) -> bool:
        """Such a case is asked last, or one endless reply could use up every command's budget."""
        return any(rows[-1]["status"] == "cut_off" for rows in self._rows.values())

    def lacks(self, call: Call) -> bool:
        undecided = self._undecided(call)
        if not (part := call.part_key):
            return bool(undecided)
        notebook = self.answers.notebook
        return not all(notebook.evidence_on(call.judge, part, call.sample, c) for c in undecided)

    def blank_lines(self, call: Call, excerpt: Excerpt | None) -> list[Line]:
        """All that is known of a call's lines before it is answered."""
        excerpt = excerpt or Excerpt({})
        shared = {
            "met": None,
            "status": "error",
            "shortened": excerpt.clipped_turns > 0 or excerpt.is_shortened,
            "clipped_turns": excerpt.clipped_turns,
            "masked": excerpt.secrets,
        }
        return self._call_lines(call, [shared | _of_parts(call, c) for c in call.criteria])

    def store_reply(self, call: Call, reply: Reply, excerpt: Excerpt | None = None) -> list[Line]:
        """The lines to `conclude` with; until then the call stays due. `excerpt` is what was sent.

        There are none for another model's answer, or a prompt that can be tried with less.
        """
        limit = self.answers.notebook.limit(call.judge.model) if call.judge.divides else None
        reply = limit.checked(reply) if limit else reply
        blanks = self.blank_lines(call, excerpt)
        lines = store_answer(
            self.plan.store,
            call.judge,
            blanks,
            reply,
            is_conditional=call.is_conditional,
            part=call.part_key,
            excerpt=excerpt,
            criteria=call.criteria,
        )
        if not self.plan.is_answer_of(call.judge, blanks[0], reply):
            # A second answer from that model is paid for, but is no second verdict.
            is_new = call.request_key not in self._strayed
            self._strayed.add(call.request_key)
            self.plan.store.append(lines if is_new else list(map(_as_bill, lines)))
            return []
        if excerpt and limit and self._has_overflowed(limit, call, reply, excerpt):
            self.plan.tally.overflows += 1
            self.store(lines if reply.usage != Usage() else [])
            return []
        self.store(lines)
        # Several parts may fail, and a criterion is one failure.
        undecided = {criterion.id for criterion in self._undecided(call)}
        return [line for line in lines if line.criterion_id in undecided or not call.portion]

    def store(self, lines: Sequence[Line]) -> None:
        self.plan.store.append(lines)
        for row in map(vars, lines):
            self._note_paid(row)
            key = self.plan.judge_of(row)
            self._rows.setdefault((key, row["criterion_id"]), []).append(row)

    def conclude(self, lines: Sequence[Line]) -> None:
        """Takes stored lines, failures too, as a call's last word for this command."""
        for line in lines:
            if line.status not in ANSWERED:
                self.plan.tally.fail(line.status, line.error)
        self._hear(lines)

    def _inherit(self) -> None:
        """Copies the verdicts of a log that has been renamed or moved."""
        judges = {judge.key: judge for judge in self.plan.judge.family}
        lines = [
            self.plan.line(
                judge, self.case, criterion, reused=True, **{name: row[name] for name in _INHERITED}
            )
            for criterion in self.case.criteria
            for key, judge in judges.items()
            if criterion in self.open
            for sample, row in self._elsewhere.get((key, criterion_hash(criterion)), {}).items()
            if sample not in self.answers.samples(judge, criterion)
        ]
        self._elsewhere = {}
        self.plan.tally.reused += len({line.criterion_id for line in lines})
        self.store(lines)
        self._hear(lines)

    def _fail(self, ruling: Ruling) -> None:
        self.plan.tally.fail(ruling.verdict.status, ruling.verdict.error)
        if ruling.verdict.status == "too_long":
            self.plan.store.save_limits()

    def _undecided(self, call: Call) -> list[Criterion]:
        return [c for c in call.criteria if call.sample not in self.answers.samples(call.judge, c)]

    def _has_overflowed(
        self, limit: ContextLimit, call: Call, reply: Reply, excerpt: Excerpt
    ) -> bool:
        """Learns what the reply tells of the judge's limit."""
        size = excerpt.prompt_chars
        if was_passed := reply.status == "too_long":
            limit.note_overflow(call.text_key, size, reply.overflow, call.judge.settings)
            limit.cause = reply.error
        if was_passed or (reply.status == "ok" and limit.note_answer(size)):
            self.plan.store.save_limits()
        return was_passed

    def _hear(self, lines: Sequence[Line]) -> None:
        for row in map(vars, lines):
            self._say(self.plan.judge_of(row), row["criterion_id"], row)
        names = {line.criterion_id for line in lines}
        self.plan.tally.done += self._close([c for c in self.case.criteria if c.id in names])

    def _say(self, key: str, criterion_id: str, row: Row) -> None:
        samples = self.answers.said.setdefault((key, criterion_id), {})
        samples[row["sample"]] = Verdict(*_verdict_of(row))

    def _note_paid(self, row: Row) -> None:
        if row["status"] in ANSWERED:
            answered = self._paid.setdefault((row["request_hash"], row["sample"], row["pin"]), {})
            answered.setdefault(row["criterion_id"], row)

    def _close(self, criteria: Sequence[Criterion]) -> int:
        """How many of these have just had their last word."""
        before = len(self.open)
        self.open.difference_update(c for c in criteria if self.plan.judge.verdict(c, self.answers))
        if not self.open:
            self._rows, self._paid = {}, {}
        return before - len(self.open)

    def _is_reusable(self, call: Call) -> bool:
        """Whether another run has already paid for this very request."""
        return len(self._paid_for(call)) >= len(call.criteria) and self.lacks(call)

    def _paid_for(self, call: Call) -> dict[str, Row]:
        pin = self.plan.runs[call.judge.key].pin
        return self._paid.get((*call.request_key, pin), {}) if self._paid else {}

    def _reused_lines(self, call: Call) -> list[Line]:
        paid = self._paid_for(call)
        copies = [{name: paid[c.id][name] for name in REUSED_FIELDS} for c in call.criteria]
        return self._call_lines(call, [{"reused": True, **copy} for copy in copies])

    def _call_lines(self, call: Call, fields: Sequence[Mapping[str, Any]]) -> list[Line]:
        shared = {"sample": call.sample, "request_hash": call.request_hash}
        return [
            self.plan.line(call.judge, self.case, criterion, call_size=len(fields), **shared, **own)
            for criterion, own in zip(call.criteria, fields, strict=True)
        ]

    def _ruling_line(self, ruling: Ruling) -> Line:
        judge, criterion = ruling.judge, ruling.criterion
        fields = {
            **vars(ruling.verdict),
            "sample": ruling.sample,
            "held_out": ruling.held_out,
            "request_hash": identities.request_hash(judge.identity, self.case, [criterion]),
        }
        if heard := ruling.heard:
            said = {name: member.verdict(criterion, self.answers) for name, member in heard.items()}
            # Two members that are one run have one bill.
            names = {member.key: name for name, member in heard.items()}
            fields |= members_fields(
                {name: v.answer for name, v in said.items() if v and v.answer is not None},
                {name: self._rows.get((key, criterion.id), []) for key, name in names.items()},
            )
        return self.plan.line(judge, self.case, criterion, **fields)

    def _marked(self, calls: Sequence[Call]) -> list[Call]:
        """Once a prefix is shared it stays so, for the last call on it has to read the cache."""
        uses = Counter(call.prefix for call in calls)
        reused = self._reused_prefixes
        reused.update(prefix for prefix, count in uses.items() if count > 1)
        return [replace(c, is_prefix_reused=True) if c.prefix in reused else c for c in calls]


def _as_bill(line: Line) -> Line:
    return replace(line, met=None, status="error", error="another model answered again")


def _of_parts(call: Call, criterion: Criterion) -> dict[str, Any]:
    """What a deciding call's line takes over from the parts that it rests on."""
    if not isinstance(call.portion, Dossier):
        return {}
    used = call.portion.evidence[criterion.id]
    return total_bill([each.bill for each in used if each.paid_for == call.case.output_hash]) | {
        "parts": call.portion.parts,
        "dropped_citations": sum(each.unfound for each in used),
    }


def _distinct(calls: Sequence[Call]) -> list[Call]:
    """The first call for each request. The others reuse its answer."""
    firsts: dict[RequestKey, Call] = {}
    for call in calls:
        firsts.setdefault(call.request_key, call)
    return list(firsts.values())
