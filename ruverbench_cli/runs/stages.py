"""Taking a composed judge through its stages, whatever makes the members' calls."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ruverbench_cli.core.records import NOT_APPLICABLE, Case, Criterion
from ruverbench_cli.judges.judge import Assignment, Call
from ruverbench_cli.judges.rule import MISSING, decide, signal
from ruverbench_cli.judges.tuned import ComposedJudge
from ruverbench_cli.runs.lines import Line
from ruverbench_cli.runs.open_log import OpenLog
from ruverbench_cli.runs.plan import Plan, Stored
from ruverbench_cli.runs.tuned_lines import Heard, composed_fields, stored_lines

_logger = logging.getLogger(__name__)


@dataclass
class _Item:
    case: Case
    criterion: Criterion
    heard: dict[int, Heard] = field(default_factory=dict)


def rounds(plans: Sequence[Plan], log: OpenLog[Stored]) -> Iterator[list[Plan]]:
    """Plans of plain judges. Carry out one round before taking the next, which depends on it."""
    composed: dict[ComposedJudge, list[Plan]] = {}
    for plan in plans:
        if isinstance(plan.judge, ComposedJudge):
            composed.setdefault(plan.judge, []).append(plan)
    if plain := [plan for plan in plans if plan.judge not in composed]:
        yield plain
    for judge, own in composed.items():
        progresses = [_Progress(judge, plan, log) for plan in own]
        for stage in range(len(judge.rule)):
            asked = [plan for each in progresses for plan in each.ask(stage)]
            yield asked
            for each in progresses:
                each.settle(stage)
            if stop_cause := next((plan.stop_cause for plan in asked if plan.stop_cause), None):
                for plan in own:
                    plan.stop_cause = stop_cause
                break


def at_most(assignment: Assignment, stored: Stored) -> list[Assignment]:
    """What an assignment would ask of plain judges if every open item went through every stage."""
    judge = assignment.judge
    if not isinstance(judge, ComposedJudge):
        return [assignment]
    keys = {(item.case.id, item.criterion.id) for item in _open(Plan(assignment, stored, None))}
    return [judge.assignment_of(member, assignment, only=keys) for member in judge.members]


def _open(plan: Plan) -> list[_Item]:
    return [
        _Item(case, c) for case in plan.cases for call in plan.calls(case) for c in call.criteria
    ]


def _check_probabilities(name: str, heard: Sequence[Heard]) -> None:
    lacking = sum(h.verdict.met is not None and h.verdict.probability is None for h in heard)
    if 2 * lacking > len(heard):
        _logger.warning(
            "%s gave no probability with %d of %d verdicts. Those go on to any later stage, or "
            "are missing, so the tuned cost and accuracy do not hold. It needs `confidence = true` "
            "and a server that gives log-probabilities.",
            *(name, lacking, len(heard)),
        )


class _Progress:
    """One composed run: the items that are still undecided, and what has been heard of them."""

    def __init__(self, judge: ComposedJudge, plan: Plan, log: OpenLog[Stored]) -> None:
        self._judge, self._plan, self._log = judge, plan, log
        self._items = _open(plan)
        self._asked: dict[int, Plan] = {}
        # The tally counts what members are asked, and that is only known stage by stage.
        log.tally.total -= len(self._items)

    def ask(self, stage: int) -> list[Plan]:
        judge = self._judge
        earlier = {member for each in judge.rule[:stage] for member in each.members}
        keys = {(item.case.id, item.criterion.id) for item in self._items}
        self._asked = {
            at: self._log.plan(judge.assignment_of(member, self._plan.assignment, only=keys))
            for at, member in enumerate(judge.members)
            if at in judge.rule[stage].members and at not in earlier
        }
        for plan in self._asked.values():
            self._log.tally.total += sum(map(plan.open_criteria, plan.cases))
        return list(self._asked.values())

    def settle(self, stage: int) -> None:
        """Store what this stage decides. An item that a member has yet to answer is left open."""
        items = self._hear()
        members, rule = self._judge.members, self._judge.rule
        signals = np.full((len(items), len(members)), np.nan)
        not_applicable = np.zeros(signals.shape, bool)
        for at, member in enumerate(members):
            if heard := [item.heard[at] for item in items if at in item.heard]:
                signals[:, at] = signal(
                    member.reads, *np.array([h.numbers for h in heard], float).T
                )
                not_applicable[:, at] = [h.verdict.status == NOT_APPLICABLE for h in heard]
                if at in self._asked and member.reads == "probability":
                    _check_probabilities(member.name, heard)
        outcome = decide(rule, signals, not_applicable)
        lines, self._items = [], []
        for item, answer, ended, total in zip(
            items, outcome.answers.tolist(), outcome.stages, outcome.sums, strict=True
        ):
            # Asking again can mend a failed call, so nothing is decided without it.
            if any(heard.has_failed for heard in item.heard.values()):
                lines.append(self._line(item, MISSING, total))
            elif ended > stage:
                self._items.append(item)
            else:
                lines.append(self._line(item, answer, total))
        self._log.append(lines)
        self._plan.note(lines)

    def _hear(self) -> list[_Item]:
        for at, plan in self._asked.items():
            lines_of = stored_lines(self._log.stored, plan.run, [item.case for item in self._items])
            for item in self._items:
                if verdict := plan.verdict(item.case, item.criterion):
                    item.heard[at] = Heard(
                        self._judge.members[at],
                        verdict,
                        plan.samples(item.case, item.criterion),
                        lines_of(item.case, item.criterion),
                    )
        return [item for item in self._items if self._asked.keys() <= item.heard.keys()]

    def _line(self, item: _Item, answer: int, total: float) -> Line:
        fields = composed_fields(answer, total, list(item.heard.values()))
        if answer != MISSING:
            dataset = self._plan.assignment.dataset
            fields["held_out"] = self._judge.held_out(dataset, item.case, item.criterion)
        return self._plan.line(Call(item.case, (item.criterion,)), item.criterion, **fields)
