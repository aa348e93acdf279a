"""What one run still has to ask, and the lines that record each answer."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

from ruverbench_cli.core.errors import RuverbenchError
from ruverbench_cli.core.identities import criterion_hash
from ruverbench_cli.core.records import (
    RUN_FIELDS,
    VERDICT_FIELDS,
    Case,
    Criterion,
    ItemKey,
    Run,
    Verdict,
)
from ruverbench_cli.judges.confidence import probability_of_met
from ruverbench_cli.judges.evidence import is_found
from ruverbench_cli.judges.judge import Assignment, Call, in_batches
from ruverbench_cli.judges.replies import read_verdicts
from ruverbench_cli.judges.votes import combined, next_samples
from ruverbench_cli.models.calls import Reply, Request
from ruverbench_cli.runs.evaluations import origin_fields
from ruverbench_cli.runs.lines import Line

_RAW_CHARS = 4_000
_NO_ROOM = "--max-prompt-chars leaves no room for the judged text"
NO_ROOM_REPLY = Reply(status="too_long", error=_NO_ROOM)

ContentKey = tuple[str, str, str]
"""A case id, its output hash, and a criterion's content hash."""
Drawn = dict[int, Verdict]
"""An item's samples, by index."""
Answers = dict[tuple[str, int], dict[str, dict[str, Any]]]
"""Stored lines by request hash and sample, then by criterion id."""


class Stored(Protocol):
    """The verdicts that need not be asked for again."""

    def add(self, lines: Iterable[Line]) -> None: ...

    def samples(self, run: Run) -> Mapping[ContentKey, Mapping[str, Drawn]]:
        """By content, and then by the criterion ids that it was asked under."""

    def answers(self, outputs: Collection[str]) -> Answers:
        """Verdicts on these outputs from any run, for requests that turn out to be the same."""

    def rows(self, run: Run, outputs: Collection[str]) -> Iterable[Mapping[str, Any]]:
        """A run's lines on these outputs, failures included, with their text and usage."""


class Plan:
    def __init__(
        self, assignment: Assignment, stored: Stored, log_path: Path | None, evaluation: str = ""
    ) -> None:
        self.assignment, self.judge = assignment, assignment.judge
        dataset = assignment.dataset
        self.run = assignment.run
        samples = stored.samples(self.run)
        judgeable = [case for case in dataset.cases if case.output_hash]
        self._drawn = {key: drawn for case in judgeable for key, drawn in _drawn(case, samples)}
        self._reused_prefixes: set[object] = set()
        self.is_resuming = any(self._drawn.values())
        self.stop_cause: RuverbenchError | None = None
        """Why the runner left calls unmade."""
        # Cases with the most calls go first, so that the run does not end on one long case.
        sizes = {case.id: len(self.calls(case)) for case in judgeable}
        self.cases = sorted((c for c in judgeable if sizes[c.id]), key=lambda c: -sizes[c.id])
        self.refresh(stored)
        self._shared: dict[str, Any] = {name: getattr(self.run, name) for name in RUN_FIELDS}
        if log_path:
            self._shared |= origin_fields(dataset, log_path) | {"evaluation": evaluation}
            self._shared["part_of"] = assignment.part_of

    def refresh(self, stored: Stored) -> None:
        """Look again for answers that other runs have paid for."""
        self._answers = stored.answers([case.output_hash or "" for case in self.cases])

    def reload(self, stored: Stored) -> None:
        """Take in this run's verdicts that were stored without `note`."""
        samples = stored.samples(self.run)
        for case in self.cases:
            for key, drawn in _drawn(case, samples):
                self._drawn[key] |= drawn

    def verdict(self, case: Case, criterion: Criterion) -> Verdict | None:
        """The run's last word on an item, or None while there are calls to make for it."""
        return combined(self._drawn.get((case.id, criterion.id), {}), self.run.votes)

    def samples(self, case: Case, criterion: Criterion) -> list[Verdict]:
        return list(self._drawn[case.id, criterion.id].values())

    def lacks(self, call: Call) -> bool:
        return any(call.sample not in self._drawn[call.case.id, c.id] for c in call.criteria)

    def open_criteria(self, case: Case, criteria: Sequence[Criterion] | None = None) -> int:
        criteria = criteria or self.assignment.criteria(case)
        return sum(bool(self._next_samples(case, criterion)) for criterion in criteria)

    def calls(self, case: Case) -> list[Call]:
        """The calls that are needed now. Their answers decide whether a vote needs more."""
        wanted: defaultdict[int, list[Criterion]] = defaultdict(list)
        for criterion in self.assignment.criteria(case):
            for sample in self._next_samples(case, criterion):
                wanted[sample].append(criterion)
        return [
            Call(case, batch, sample)
            for sample, criteria in sorted(wanted.items())
            for batch in in_batches(criteria, self.run.batch_size)
        ]

    def note(self, lines: Sequence[Line]) -> None:
        """Count a call's final lines as drawn, so that `calls` moves on."""
        for line in lines:
            verdict = Verdict(*(getattr(line, name) for name in VERDICT_FIELDS))
            self._drawn[line.case_id, line.criterion_id][line.sample] = verdict

    def reused_lines(self, call: Call) -> list[Line] | None:
        """The answer that another run already paid for, if it made this very request."""
        if not self._answers:
            return None
        stored = self._answers.get((self.judge.request_hash(call), call.sample), {})
        if len(stored) < len(call.criteria):
            return None
        return [
            self.line(call, criterion, reused=True, **stored[criterion.id])
            for criterion in call.criteria
        ]

    def reply_lines(self, call: Call, reply: Reply, request: Request | None = None) -> list[Line]:
        """`request` is what was sent, if anything was."""
        blanks, quotable = self.blank_lines(call, request), request.quotable if request else ()
        return answered_lines(blanks, reply, call.is_conditional, quotable)

    def blank_lines(self, call: Call, request: Request | None) -> list[Line]:
        """All that is known of a call's lines before it is answered."""
        clipped_turns = request.clipped_turns if request else 0
        shortened = clipped_turns > 0 or bool(request and request.shortened)
        fields = {"met": None, "shortened": shortened, "clipped_turns": clipped_turns}
        return [self.line(call, criterion, status="error", **fields) for criterion in call.criteria]

    def unpaid_calls(self, case: Case, reused: list[Line]) -> list[Call]:
        """The next calls that no stored answer covers. Those that one does go to `reused`."""
        while True:
            calls = self.calls(case)
            found = [line for call in calls for line in self.reused_lines(call) or ()]
            if not found:
                return self._marked(calls)
            self.note(found)
            reused += found

    def _marked(self, calls: Sequence[Call]) -> list[Call]:
        """Once a prefix is shared it stays so, for the last call on it has to read the cache."""
        uses = Counter(call.prefix for call in calls)
        self._reused_prefixes.update(prefix for prefix, count in uses.items() if count > 1)
        reused = self._reused_prefixes
        return [replace(c, is_prefix_reused=True) if c.prefix in reused else c for c in calls]

    def _next_samples(self, case: Case, criterion: Criterion) -> list[int]:
        samples = self._drawn[case.id, criterion.id]
        drawn = {index: verdict.answer for index, verdict in samples.items()}
        return next_samples(drawn, self.run.votes, draw_all=self.assignment.draw_all)

    def line(self, call: Call, criterion: Criterion, **fields: Any) -> Line:
        return Line(
            case_id=call.case.id,
            criterion_id=criterion.id,
            sample=call.sample,
            output_hash=call.case.output_hash or "",
            criterion_hash=criterion_hash(criterion),
            request_hash=self.judge.request_hash(call),
            call_size=len(call.criteria),
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            **self._shared,
            **fields,
        )


def answered_lines(
    blanks: Sequence[Line], reply: Reply, is_conditional: bool, quotable: Sequence[str] = ()
) -> list[Line]:
    """Without `quotable`, the text that was sent, quotes are stored unchecked."""
    verdicts = _verdicts([blank.criterion_id for blank in blanks], reply, is_conditional, quotable)
    lines: list[Line] = []
    for blank, verdict in zip(blanks, verdicts, strict=True):
        fields: dict[str, Any] = {
            **vars(verdict),
            "raw": reply.text[:_RAW_CHARS] if verdict.answer is None else "",
            "shortened": blank.shortened or reply.shortened,
            "dropped": reply.dropped,
            "sent": reply.sent,
            "served_model": reply.served_model,
            "cost": None if reply.cost is None else 0.0,
        }
        if not lines and reply is not NO_ROOM_REPLY:
            fields |= usage_fields(reply)
        lines.append(Line(**vars(blank) | fields))
    return lines


def _verdicts(
    ids: Sequence[str], reply: Reply, is_conditional: bool, quotable: Sequence[str]
) -> Iterator[Verdict]:
    if reply.status != "ok":
        yield from [Verdict(None, reply.status, error=reply.error)] * len(ids)
        return
    found = reply.verdicts or read_verdicts(reply.text, ids, is_conditional)
    for name in ids:
        verdict = found[name]
        if reply.tokens and verdict.met is not None:
            probability = probability_of_met(reply.tokens, name, verdict.met, len(ids) == 1)
            verdict = replace(verdict, probability=probability)
        if verdict.evidence and quotable:
            verdict = replace(verdict, evidence_found=is_found(verdict.evidence, quotable))
        yield verdict


def _drawn(
    case: Case, samples: Mapping[ContentKey, Mapping[str, Drawn]]
) -> Iterator[tuple[ItemKey, Drawn]]:
    """A criterion keeps its verdicts under a new id, as when a rule is inserted above it."""
    hashes = [criterion_hash(criterion) for criterion in case.criteria]
    uses = Counter(hashes)
    for criterion, content in zip(case.criteria, hashes, strict=True):
        by_id = samples.get((case.id, case.output_hash or "", content), {})
        drawn: Drawn = {}
        for earlier in by_id.values() if uses[content] == 1 else ():
            drawn |= earlier
        yield (case.id, criterion.id), drawn | by_id.get(criterion.id, {})


def usage_fields(reply: Reply) -> dict[str, Any]:
    return {
        "calls": 1,
        "prompt_tokens": reply.usage.prompt_tokens,
        "cached_tokens": reply.usage.cached_tokens,
        "cache_write_tokens": reply.usage.cache_write_tokens,
        "completion_tokens": reply.usage.completion_tokens,
        "cost": reply.cost,
        "seconds": round(reply.seconds, 3),
    }
