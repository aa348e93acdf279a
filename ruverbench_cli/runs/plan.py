"""A judge at work on a dataset: what the store already says, and which calls are left to make.

Live runs, batch jobs, dry runs and `Grader` differ only in how they carry those calls out.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from ruverbench_cli.core.errors import RuverbenchError
from ruverbench_cli.core.identities import criterion_hash
from ruverbench_cli.core.records import (
    RUN_FIELDS,
    Case,
    Criterion,
    Dataset,
    Run,
    Verdict,
)
from ruverbench_cli.judges.judge import Judge
from ruverbench_cli.judges.registry import under_protocol
from ruverbench_cli.runs.evaluations import dataset_fields
from ruverbench_cli.runs.hearing import Hearing, run_of
from ruverbench_cli.runs.lines import Line
from ruverbench_cli.runs.store import Store
from ruverbench_cli.runs.tally import Tally

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assignment:
    """One judge on one dataset."""

    judge: Judge
    dataset: Dataset
    name: str = ""
    """Of the evaluation that it is part of."""
    is_study: bool = False
    is_earlier: bool = False
    """As own tasks were judged up to 0.1.0, by the paper's protocol. It only collects answers."""

    def __post_init__(self) -> None:
        judge = under_protocol(self.judge, self.dataset.is_release or self.is_earlier)
        object.__setattr__(self, "judge", judge)

    @cached_property
    def run(self) -> Run:
        return self.judge.run(self.dataset)


def store_for(assignments: Sequence[Assignment], path: Path | None) -> Store:
    runs = [(j.run(each.dataset), each.dataset) for each in assignments for j in each.judge.family]
    return Store(path, runs)


@contextmanager
def evaluating(
    assignments: Sequence[Assignment], store: Store, tally: Tally
) -> Iterator[list["Plan"]]:
    """Holds the log, and records in it that these are evaluated."""
    with store.held():
        first, runs = assignments[0], [(each.run, each.dataset) for each in assignments]
        evaluation = store.record(runs, first.name, first.is_study)
        plans = [
            Plan(each, store, tally, evaluation, _unsettled(each, store)) for each in assignments
        ]
        yield plans
        for plan in plans:
            plan.warn()


def foreseen_plan(assignment: Assignment, store: Store) -> "Plan":
    """For a dry run. The store is not held, so nothing is written."""
    return Plan(assignment, store, Tally(), cases=_unsettled(assignment, store))


def _unsettled(assignment: Assignment, store: Store) -> list[Case]:
    settled = store.settled(assignment.run, assignment.judge.draws_all)
    return [
        case
        for case in assignment.dataset.cases
        if not settled
        or not all(
            (case.id, case.output_hash, criterion_hash(c), c.id) in settled for c in case.criteria
        )
    ]


class Plan:
    def __init__(
        self,
        assignment: Assignment,
        store: Store,
        tally: Tally,
        evaluation: str = "",
        cases: Sequence[Case] | None = None,
    ) -> None:
        """`cases` may leave out those that are known to be done."""
        self.judge, self.dataset = assignment.judge, assignment.dataset
        self.store, self.tally, self.is_earlier = store, tally, assignment.is_earlier
        self.stop_cause: RuverbenchError | None = None
        """Why calls were left unmade."""
        self.runs = {judge.key: judge.run(self.dataset) for judge in self.judge.family}
        shared = dataset_fields(self.dataset, store.path) if store.path else {}
        self._fields: dict[str, dict[str, Any]] = {
            key: {
                **{name: getattr(run, name) for name in RUN_FIELDS},
                **shared,
                "evaluation": evaluation,
                "part_of": "" if key == self.judge.key else self.judge.prompt_hash,
            }
            for key, run in self.runs.items()
        }
        self.keys = {run_of(fields): key for key, fields in self._fields.items()}
        """The judge that each run in the log belongs to."""
        cases = self.dataset.cases if cases is None else cases
        self._hearings = {case.id: Hearing(self, case) for case in cases if case.output_hash}
        self._refresh()
        tally.total += sum(len(hearing.open) for hearing in self._hearings.values())
        self.is_resuming = len(cases) < len(self.dataset.cases) or any(
            hearing.answers.said for hearing in self._hearings.values()
        )

    @property
    def hearings(self) -> list[Hearing]:
        """Of the cases that still lack a verdict."""
        return [hearing for hearing in self._hearings.values() if hearing.open]

    def hearing(self, case: Case) -> Hearing:
        if case.id not in self._hearings:
            hearing = self._hearings[case.id] = Hearing(self, case)
            hearing.recall(self.store.lines_about([case])[case.id])
        return self._hearings[case.id]

    def _refresh(self) -> int:
        """Takes in what others have stored since. Returns how many criteria that has decided."""
        hearings = self.hearings
        rows = self.store.lines_about([hearing.case for hearing in hearings])
        return sum(hearing.recall(rows[hearing.case.id]) for hearing in hearings)

    def catch_up(self) -> None:
        self.tally.done += self._refresh()

    def verdicts(self, case: Case) -> list[Verdict | None]:
        """By criterion: the last word, which may be a failure. None if calls were left unmade."""
        answers = self.hearing(case).answers
        return [self.judge.verdict(criterion, answers) for criterion in case.criteria]

    def warn(self) -> None:
        judged = [(c, each.answers) for each in self._hearings.values() for c in each.case.criteria]
        for warning in self.judge.warnings(judged):
            log.warning("%s", warning)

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
