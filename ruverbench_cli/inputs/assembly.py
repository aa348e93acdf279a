"""Tasks, a checklist and one system's responses, joined into a `Dataset`."""

import difflib
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from ruverbench_cli.core import identities
from ruverbench_cli.core.cases import Outline, new_case
from ruverbench_cli.core.checks import KINDS, SPEAKERS, parse_check
from ruverbench_cli.core.errors import FieldError, InputError, Problem
from ruverbench_cli.core.files.json_records import Held
from ruverbench_cli.core.files.text import in_any_spelling, printable, suffix_of, unpacked_name
from ruverbench_cli.core.records import Case, Criterion, Dataset, Examine, ItemKey, Label
from ruverbench_cli.core.window import Window
from ruverbench_cli.core.work import LogFacts, Work
from ruverbench_cli.inputs.attachments import is_figure_or_document
from ruverbench_cli.inputs.checklist import read_checklist
from ruverbench_cli.inputs.context import TaskContext
from ruverbench_cli.inputs.log_folder import (
    LogOptions,
    of_files,
    read_folder,
    responses_in,
    survey_of,
)
from ruverbench_cli.inputs.log_listing import LogFile, file_id
from ruverbench_cli.inputs.logs import former
from ruverbench_cli.inputs.logs.source import Source
from ruverbench_cli.inputs.outputs import (
    BLANK,
    TEXT_SUFFIXES,
    Response,
    read_response_file,
)
from ruverbench_cli.inputs.problems import Problems
from ruverbench_cli.inputs.responses import holds_response_records, read_responses
from ruverbench_cli.inputs.tasks import Task, TaskFile

_NO_INPUT = identities.input_hash(Work(""))


@dataclass(frozen=True, slots=True)
class _Attempt:
    case: Case
    where: Callable[[], str]
    is_own_output: bool | None
    """Whether this is the output that the task file has; None if it has none."""


class Cases:
    def __init__(
        self, problems: Problems, checklist: tuple[Criterion, ...], window: Window | None = None
    ) -> None:
        self._window = window
        self.tasks: dict[str, Task] = {}
        self.blank = 0
        self._problems = problems
        self._checklist = checklist
        self._attempts: dict[str, dict[str, _Attempt]] = {}
        self._spellings: dict[str, str] = {}

    def add_task(self, task: Task, work: Work | None) -> None:
        """With `work`, the task's own output is the one to grade."""
        task = replace(task, criteria=self.spelt_alike(task.criteria))
        self.tasks[task.id], self._attempts[task.id] = task, {}
        if work:
            self._attempts[task.id]["1"] = _Attempt(_case(task, task.load, work), task.where, True)

    def add_responses(self, responses: Iterable[Response], are_tasks: bool) -> None:
        for response in responses:
            if are_tasks and response.task_id not in self.tasks:
                self.add_task(
                    Task(response.task_id, response.where, self._checklist, {}, _no_task), None
                )
            if response.task_id in self.tasks:
                self._add(self.tasks[response.task_id], response, are_tasks)
            else:
                # It changes no score, so only `validate` refuses it.
                message = f"response {response.task_id!r} has no task"
                self._problems.append(Problem(response.where(), message, self._problems.strict))
        for task in self.tasks.values():
            if not self._attempts[task.id]:
                self._problems.warn(task.where(), f"task {task.id!r} has no response")
                is_own = None if task.load().output is None else False
                self._attempts[task.id]["1"] = _Attempt(_ungraded(task), task.where, is_own)

    def spelt_alike(self, criteria: Iterable[Criterion]) -> tuple[Criterion, ...]:
        return tuple(map(self._with_first_spelling, criteria))

    def in_order(self) -> tuple[Case, ...]:
        cases: dict[str, Case] = {}
        for attempts in self._attempts.values():
            for name in sorted(attempts, key=_naturally):
                case = attempts[name].case
                if cases.setdefault(case.id, case) is not case:
                    message = f"{case.id!r} is both a task and an attempt at one; change an id"
                    self._problems.refuse(attempts[name].where(), message)
        return tuple(cases.values())

    def gold(self) -> dict[ItemKey, Label]:
        """A label describes the task's own output or, if it has none, its only response."""
        return {
            (attempt.case.id, criterion_id): label
            for task_id, attempts in self._attempts.items()
            for attempt in attempts.values()
            if attempt.is_own_output or (attempt.is_own_output is None and len(attempts) == 1)
            for criterion_id, label in self.tasks[task_id].labels.items()
        }

    def _add(self, task: Task, response: Response, is_task: bool) -> None:
        attempts, own = self._attempts[task.id], task.load()
        work, failure = response.outline or response.work, response.failure
        facts = work.facts if work else response.facts
        if first := attempts.get(response.attempt):
            message = f"has the id {first.case.id!r}, as {first.where()} does, so neither is graded"
            self._problems.bad_file(Problem(response.where(), message))
            work, failure, facts = None, None, LogFacts()
        elif not is_task and response.input_hash not in {None, identities.input_hash(own)}:
            work, failure = None, "its input changed after the response was generated"
        if failure and facts.is_in(self._window):
            self.blank += failure == BLANK
            self._problems.warn(response.where(), f"task {task.id!r} is ungraded: {failure}")
        if work is None:
            case = replace(_ungraded(task, response.attempt), facts=facts)
        else:
            case = _graded(task, response, None if is_task else own)
            if is_task and case.input_hash == _NO_INPUT:
                message = "has no input or user's turn, so the judge is not told the task"
                self._problems.about(facts, self._window).tally(response.where, message)
        case = replace(case, fields=response.fields) if response.fields else case
        is_own = (
            None
            if own.output is None
            else bool(work and response.work and _answer(own) == _answer(response.work))
        )
        attempts[response.attempt] = _Attempt(case, response.where, is_own)

    def _with_first_spelling(self, criterion: Criterion) -> Criterion:
        """`Billing` and `billing.` as two categories would change a macro average unnoticed."""
        category = self._spellings.setdefault(
            in_any_spelling(criterion.category), criterion.category
        )
        return (
            criterion if category == criterion.category else replace(criterion, category=category)
        )


def _answer(work: Work) -> object:
    return work.output, work.output_files


def _graded(task: Task, response: Response, own: Work | None) -> Case:
    """`own` is the task's text, unless the response is its own task."""
    load, work = response.load, response.outline or response.work
    if own:
        assert response.work
        load, work = partial(load_answered, task.load, load), answered(own, response.work)
    case = _case(task, load, work, response.attempt)
    if not response.up_to:
        return case
    up_to = partial(_up_to, task, response.up_to, own is None)
    return replace(
        case, file=response.where(), extent=response.extent, decided=response.decided, _up_to=up_to
    )


def _up_to(
    task: Task,
    read: Callable[[Mapping[str, int]], Response],
    is_task: bool,
    extent: Mapping[str, int],
) -> Case | None:
    try:
        return _graded(task, read(extent), None if is_task else task.load())
    except InputError:
        return None


def _case(
    task: Task, load: Callable[[], Work], work: Work | Outline | None, attempt: str = ""
) -> Case:
    case = new_case(task.id, task.criteria, load, work, attempt)
    return replace(
        case, tags=task.tags, fields=task.fields, _former=_FormerHashes(load, case.label_hash)
    )


@dataclass(slots=True)
class _FormerHashes:
    """A case's hashes under the former reading of its files, found when they are first needed."""

    load: Callable[[], Work]
    label_hash: str | None
    found: tuple[str, ...] | None = None

    def __call__(self, label_hash: str) -> tuple[str, ...]:
        if label_hash != self.label_hash:
            return ()  # the case now stands for another output, which is no longer at hand
        if self.found is None:
            self.found = ()
            with suppress(InputError, FieldError), former.reading():
                # It did not read attachments.
                work = replace(self.load(), input_files=(), output_files=())
                case = new_case("", (), self.load, work)
                self.found = tuple(filter(None, {case.output_hash, case.label_hash}))
        return self.found


def _ungraded(task: Task, attempt: str = "") -> Case:
    return _case(task, partial(load_answered, task.load, _no_task), None, attempt)


def _no_task() -> Work:
    return Work("")


def answered(task: Work, response: Work) -> Work:
    own = replace(response, input=task.input, input_files=task.input_files, context=task.context)
    return own if response.tools else replace(own, tools=task.tools)


def load_answered(task: Callable[[], Work], response: Callable[[], Work]) -> Work:
    return answered(task(), response())


def _naturally(name: str) -> list[str]:
    """Attempt 2 comes before attempt 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def system_name(path: Path) -> str:
    """A folder's name, or a file's stem."""
    if path.is_dir():
        return printable(path.resolve().name if path.name in {"", ".."} else path.name)
    return unpacked_name(path).stem


def read_dataset(
    path: Path | None,
    responses: Path | None,
    checklist: Path | None,
    context_names: Sequence[str],
    problems: Problems,
    held: Held | None = None,
    window: Window | None = None,
    examine: Examine | None = None,
) -> Dataset:
    """Everything usable in the files; `problems` has the rest. Give `path`, `responses` or both."""
    context, held = TaskContext(context_names), held or {}
    entries = read_checklist(checklist, problems, held.get(checklist)) if checklist else None
    criteria = tuple(entry.criterion for entry in entries or ())
    cases = Cases(problems, criteria, window)
    if path:
        tasks = TaskFile(path, entries, context, problems, bool(responses), held.get(path))
        for task, work in tasks.read():
            cases.add_task(task, None if responses else work)
    elif entries and not any(entry.criterion.points for entry in entries):
        problems.refuse(str(checklist), "every criterion has 0 points")
    if responses:
        inputs = [other for other in (path, checklist) if other]
        known = cases.tasks if path else None
        if responses in held:
            found = read_responses(responses, problems, known, context, held[responses])
        else:
            options = LogOptions(window, examine, () if path else criteria)
            found = _responses(responses, known, inputs, context, problems, options)
        cases.add_responses(found, are_tasks=path is None)
    if cases.tasks:
        context.require_found()
    elif not path and not any(problem.fatal for problem in problems):
        problems.refuse(str(responses), "holds no logs or responses")
    if cases.blank:
        problems.note(
            str(responses or path), f"blank responses, which are not graded: {cases.blank:,}"
        )
    joined = cases.in_order()
    _report_unknown_tools(joined, str(checklist or path), problems)
    versions = {task.version for task in cases.tasks.values()}
    dataset = Dataset(
        name=(path or checklist or responses or Path()).name,
        cases=joined,
        gold=cases.gold(),
        categories=tuple(dict.fromkeys(c.category for case in joined for c in case.criteria)),
        system=system_name(responses) if responses else None,
        rubric_version=", ".join(sorted(filter(None, versions))) or None,
        tasks_path=path,
        responses_path=responses,
        checklist_path=checklist,
        context=context.names,
    ).within(window)
    if window and (timeless := sum(bool(c.output_hash) and not c.facts.ended for c in joined)):
        what = "logs with no time of their own, which count as part of every window"
        problems.note(str(responses or path), f"{what}: {timeless:,}")
    return replace(dataset, rubric_digest=identities.rubric_digest(dataset.cases))


def _responses(
    path: Path,
    tasks: Container[str] | None,
    inputs: Sequence[Path],
    context: TaskContext,
    problems: Problems,
    options: LogOptions,
) -> Iterator[Response]:
    if path.is_dir():
        return read_folder(path, tasks, inputs, context, problems, options)
    if holds_response_records(path):
        return read_responses(path, problems, tasks, context)
    if is_figure_or_document(path):
        return iter([of_files(LogFile(path, printable(path.stem), attachments=(path,)), problems)])
    source = Source(path)
    try:
        parsed = read_response_file(source)
    except InputError:
        if not holds_response_records(path, anywhere=True):
            raise
        return read_responses(path, problems, tasks, context)
    if not parsed.is_log and suffix_of(path) not in TEXT_SUFFIXES:
        return read_responses(path, problems, tasks, context)
    file = LogFile(path, file_id(path.name))
    survey, window = survey_of(source, parsed, options), options.window
    return responses_in(file, source.again(), survey, tasks, problems, window, prefers_own_id=True)


def _report_unknown_tools(cases: Sequence[Case], where: str, problems: Problems) -> None:
    """A check that names a tool which no log has would never find anything.

    A banned tool may rightly be absent, so only a name in the wrong case is refused.
    """
    known = sorted(frozenset().union(*(case.tool_names for case in cases)))
    rubrics = {id(case.criteria): case.criteria for case in cases if case.output_hash}
    checks = dict.fromkeys(c.check for own in rubrics.values() for c in own if c.check)
    for name in dict.fromkeys(name for text in checks for name in parse_check(text).tool_names):
        if name != "*" and not any(fnmatchcase(tool, name) for tool in known):
            names = {each.lower(): each for each in (*KINDS, *SPEAKERS, *known)}
            (nearest,) = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0)
            message = f"no log uses or defines a tool {name}; the nearest is {names[nearest]}"
            # `Read` and `Edit` are also tools of Claude Code, which these logs may not have used.
            is_slip = nearest == name.lower() and name not in {"Read", "Edit"}
            report = problems.refuse if is_slip else problems.note
            report(where, f"a check finds nothing, as {message}")
