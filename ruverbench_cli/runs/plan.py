"""A judge at work on a dataset: what the store already says, and which calls are left to make.

Live runs, batch jobs, dry runs and `Grader` differ only in how they carry those calls out.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ruverbench_cli.core.identities import criterion_hash
from ruverbench_cli.core.records import Case, Dataset, Run, Verdict
from ruverbench_cli.judges.judge import CheckJudge, Judge
from ruverbench_cli.judges.registry import is_default, under_protocol
from ruverbench_cli.runs.evaluations import Occasion
from ruverbench_cli.runs.hearing import Docket, Hearing
from ruverbench_cli.runs.store import Store
from ruverbench_cli.runs.tally import Tally

log = logging.getLogger(__name__)

_FITS_ANY_CONTEXT = 10_000
"""In characters. Ollama's default, of 4,096 tokens, is the smallest in common use."""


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
        judge = judge if self.dataset.needs_model else CheckJudge(judge.settings)
        object.__setattr__(self, "judge", judge)

    @cached_property
    def run(self) -> Run:
        """Whatever model is served."""
        return self.judge.run(self.dataset)

    def run_in(self, store: Store) -> Run:
        return store.served.run(self.judge, self.dataset)


def store_for(assignments: Sequence[Assignment], path: Path | None) -> Store:
    runs = [(j.run(each.dataset), each.dataset) for each in assignments for j in each.judge.family]
    return Store(path, runs)


@contextmanager
def evaluating(
    assignments: Sequence[Assignment], store: Store, tally: Tally
) -> Iterator[list["Plan"]]:
    """Holds the log, and records in it that these are evaluated."""
    with store.held():
        first, runs = assignments[0], [(each.run_in(store), each.dataset) for each in assignments]
        occasion = Occasion(first.name, first.is_study, is_default(first.judge))
        evaluation = store.record(runs, occasion)
        if not all(each.dataset.cases for each in assignments):
            store.check_writable()  # the record of an empty window needs a log to be read with
        plans = [
            Plan(each, store, tally, evaluation, _unsettled(each, store)) for each in assignments
        ]
        yield plans
        for plan in plans:
            plan.warn()
            tally.stop_cause = tally.stop_cause or plan.stop_cause


def foreseen_plan(assignment: Assignment, store: Store) -> "Plan":
    """For a dry run. The store is not held, so nothing is written."""
    return Plan(assignment, store, Tally(), cases=_unsettled(assignment, store))


def _unsettled(assignment: Assignment, store: Store) -> list[Case]:
    settled = store.settled(assignment.run_in(store), assignment.judge.draws_all)
    return [
        case
        for case in assignment.dataset.cases
        if not settled
        or not all(
            (case.id, case.output_hash, criterion_hash(c), c.id) in settled for c in case.criteria
        )
    ]


class Plan(Docket):
    """A hearing for each case."""

    def __init__(
        self,
        assignment: Assignment,
        store: Store,
        tally: Tally,
        evaluation: str = "",
        cases: Sequence[Case] | None = None,
    ) -> None:
        """`cases` may leave out those that are known to be done."""
        super().__init__(assignment.judge, assignment.dataset, store, tally, evaluation)
        self.is_earlier = assignment.is_earlier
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
            output = case.output_hash or ""
            hearing.recall(self.store.lines_about([output])[output])
        return self._hearings[case.id]

    def _refresh(self) -> int:
        """Takes in what others have stored since. Returns how many criteria that has decided."""
        hearings = self.hearings
        rows = self.store.lines_about([each.case.output_hash or "" for each in hearings])
        return sum(each.recall(rows[each.case.output_hash or ""]) for each in hearings)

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


async def ask_limits(plans: Sequence[Plan], asked: set[str]) -> None:
    """`asked` are the keys of the limits that need no asking. It is added to."""
    for plan in plans:
        for judge in plan.judge.askers:
            key, settings = judge.model.limit_key, judge.settings
            if not judge.divides or settings.max_prompt_chars or key in asked:
                continue
            if any(hearing.case.chars > _FITS_ANY_CONTEXT for hearing in plan.hearings):
                from ruverbench_cli.models.wire.transport import listed_context  # slow to import

                asked.add(key)
                if tokens := await listed_context(settings):
                    plan.store.notebook.limit(judge.model).note_listed(tokens, settings)
                    plan.store.save_limits()
