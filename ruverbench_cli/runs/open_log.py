"""The log while a command writes to it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.files.read import is_sheet, is_yaml
from ruverbench_cli.core.files.write import Appender, locked
from ruverbench_cli.core.records import ANSWERED, Case
from ruverbench_cli.judges.judge import Assignment, Call
from ruverbench_cli.runs.evaluations import record_evaluation
from ruverbench_cli.runs.lines import LINE_START, Line
from ruverbench_cli.runs.plan import Plan, Stored
from ruverbench_cli.runs.stored import StoredVerdicts
from ruverbench_cli.runs.tally import Tally

_Stored = TypeVar("_Stored", bound=Stored, covariant=True)


@dataclass(frozen=True)
class OpenLog(Generic[_Stored]):
    """The log, held for writing, with what it already says. Without `appender`, it has no file."""

    stored: _Stored
    appender: Appender | None
    tally: Tally
    evaluation: str = ""

    def plan(self, assignment: Assignment) -> Plan:
        path = self.appender.path if self.appender else None
        return Plan(assignment, self.stored, path, self.evaluation)

    def check_writable(self) -> None:
        """To find out before anything is paid for."""
        if self.appender:
            self.appender.open()

    def append(self, lines: Sequence[Line]) -> None:
        if lines:
            if self.appender:
                self.appender.append(lines)
            self.stored.add(lines)

    def unpaid_calls(self, plan: Plan, case: Case) -> list[Call]:
        """A case's next calls, after copying in the answers that other runs have paid for."""
        reused: list[Line] = []
        calls = plan.unpaid_calls(case, reused)
        if reused:
            self.append(reused)
            self.tally.reused += len(reused)
            names = {line.criterion_id for line in reused}
            advanced = [criterion for criterion in case.criteria if criterion.id in names]
            self.tally.done += len(advanced) - plan.open_criteria(case, advanced)
        return calls

    def conclude(self, plan: Plan, call: Call, lines: Sequence[Line]) -> None:
        """Take stored lines as the call's last word for this command."""
        before = plan.open_criteria(call.case, call.criteria)
        plan.note(lines)
        self.tally.done += before - plan.open_criteria(call.case, call.criteria)
        for line in lines:
            if line.status not in ANSWERED:
                self.tally.fail(line.status, line.error)


def log_appender(path: Path) -> Appender:
    if is_sheet(path) or is_yaml(path):
        raise UsageError(
            f"{path}: the log is JSONL; name a .jsonl file, and use --save for a table"
        )
    return Appender(path, LINE_START)


@contextmanager
def open_log(
    path: Path | None, assignments: Sequence[Assignment], tally: Tally
) -> Iterator[OpenLog[StoredVerdicts]]:
    with ExitStack() as stack:
        appender = log_appender(path) if path else None
        if appender:
            stack.enter_context(locked(appender.path))
            stack.callback(appender.close)
        stored, evaluation = StoredVerdicts(path, assignments), ""
        if path:
            runs, first = [(each.run, each.dataset) for each in assignments], assignments[0]
            evaluation = record_evaluation(path, runs, first.name, first.is_study)
        log = OpenLog(stored, appender, tally, evaluation)
        for plan in map(log.plan, assignments):
            tally.total += sum(map(plan.open_criteria, plan.cases))
        yield log


def ledger_path(log_path: Path) -> Path:
    """Where batch jobs are remembered until their results are in the log."""
    return log_path.with_name(f"{log_path.name}.batches")
