"""Task files: a team's own tasks, with their criteria and perhaps their outputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ruverbench_cli.core.errors import FieldError
from ruverbench_cli.core.files.json_records import Record
from ruverbench_cli.core.files.read import is_sheet, read_values
from ruverbench_cli.core.files.text import field_name, printable
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.masking.masker import masked
from ruverbench_cli.core.records import Criterion, Label, TaskFields
from ruverbench_cli.core.work import Work
from ruverbench_cli.inputs.attachments import named_attachments, warn_of_unattached
from ruverbench_cli.inputs.context import TaskContext
from ruverbench_cli.inputs.criteria import (
    WrittenCriterion,
    lint,
    read_criteria,
    resembles_criterion_field,
)
from ruverbench_cli.inputs.criterion_sheets import listed_in, read_task_sheet
from ruverbench_cli.inputs.fields import (
    NamedRecords,
    Names,
    Vocabulary,
    as_text,
    is_blank,
    optional_text,
    refuse_misspelt,
    reporting,
    required,
    resembles,
)
from ruverbench_cli.inputs.outputs import (
    BadFileError,
    Warn,
    named_file,
    no_warning,
    read_input,
    read_output,
    report_lost_files,
    unchanged,
)
from ruverbench_cli.inputs.problems import Problems

ALIASES: dict[str, Sequence[str]] = {
    "id": ("task_id", "case_id", "prompt_id", "instance_id", "sample_id"),
    "input": ("prompt|question", "user_query|query|task"),
    "output": ("response",),
    "output_file": ("response_file",),
    "attachments": ("attachment|(task|input)_attachments?",),
    "output_files": ("response_files|(output|response)_attachments?",),
    "criteria": ("rubrics?", "checklist"),
    "category": (),
    "version": (),
    "tools": (),
    "tags": ("example_tags",),
}
_VOCABULARY = Vocabulary(ALIASES)
_OFTEN_MISSPELT = (
    "id",
    "input",
    "output",
    "criteria",
    "category",
    "version",
    "tools",
    "attachments",
)
_WEIGHTS = {"points", "weight"}
_SLICED_BY = ("category", "version")
_LONGEST = 120
_MOST_VALUES = 100
_MOST_NESTED = 50
_DEEPEST = 3
_LONG = "(long value "


@dataclass(frozen=True, slots=True)
class Task:
    id: str
    where: Callable[[], str]
    criteria: tuple[Criterion, ...]
    labels: dict[str, Label]
    load: Callable[[], Work]
    version: str = ""
    tags: tuple[str, ...] = ()
    fields: TaskFields = ()


@dataclass
class TaskFile:
    path: Path
    checklist: Sequence[WrittenCriterion] | None
    context: TaskContext
    problems: Problems
    has_responses: bool
    """Responses take the place of the file's own outputs."""
    held: list[Record] | None = None
    """Records in memory, in place of the file's."""
    _columns: dict[str, dict[str, str]] = field(default_factory=dict)
    """Of a sheet: each task's cells that are not read as one of its usual fields."""

    def read(self) -> Iterator[tuple[Task, Work]]:
        """Each usable task, with what its `load` gives."""
        problems = self.problems
        known = len(problems)
        records = NamedRecords(self._records(), _VOCABULARY)
        seen: dict[str, Callable[[], str]] = {}
        for record in records:
            with reporting(record, problems):
                fields = records.names.fields(record.value)
                self.context.note(record.value, record.locator(), self.problems)
                refuse_misspelt(records.names.renamed(record.value), _OFTEN_MISSPELT, {})
                task_id = as_text(required(fields, "id"), "id")
                if task_id in seen:
                    raise FieldError(f"duplicate id {task_id!r}, first at {seen[task_id]()}")
                seen[task_id] = record.locator()
                with reporting(record, problems, f"task {task_id!r}: "):
                    yield self._task(task_id, record, fields, records.names)
        if not seen and len(problems) == known:
            problems.refuse(str(self.path), "holds no tasks")

    def _records(self) -> Iterator[Record]:
        if is_sheet(self.path):
            needs_criteria = self.checklist is None
            rows, self._columns = read_task_sheet(
                self.path, ALIASES, self.context, needs_criteria, self.problems
            )
            yield from rows
            return
        records = read_values(self.path, self.problems) if self.held is None else self.held
        for record in records:
            wrapped = record.value.get("tasks") if isinstance(record.value, dict) else None
            if isinstance(wrapped, list) and "id" not in record.value:
                yield from (record.holding(_unnested(task)) for task in wrapped)
            else:
                reread = record.reread and partial(_reread_unnested, record.reread)
                yield record.holding(_unnested(record.value), reread)

    def _task(
        self, task_id: str, record: Record, fields: dict[str, Any], names: Names
    ) -> tuple[Task, Work]:
        entries = self._entries(task_id, record, fields)
        if weights := fields.keys() & _WEIGHTS:
            message = f"{min(weights)!r} on a task is ignored: every task counts the same"
            self.problems.tally(record.locator(), message)
        further = {n: v for n, v in fields.items() if n not in ALIASES or n in _SLICED_BY}
        further |= self._columns.get(task_id, {})
        warn_of_unattached(further, partial(self.problems.tally, record.locator()))
        tags = tags_in(further.pop("tags", fields.get("tags")))
        kept = task_fields(further | {"tags": tags})
        said = {*_WEIGHTS, *self.context.names}
        unused = unused_among(further, kept, looks_known)
        self.problems.unused(self.path, (name for name in unused if name not in said))
        labels = {entry.criterion.id: entry.label for entry in entries if entry.label}
        load, work = self._work(
            record, fields, names, opens_file=bool(labels) or not self.has_responses
        )
        criteria = tuple(entry.criterion for entry in entries)
        version = optional_text(fields, "version")
        return Task(task_id, record.locator(), criteria, labels, load, version, tags, kept), work

    def _entries(
        self, task_id: str, record: Record, fields: dict[str, Any]
    ) -> list[WrittenCriterion]:
        value, shared = fields.get("criteria"), self.checklist or []
        if isinstance(value, str):
            value = listed_in(value.strip()) or value.strip()
        known, subject = len(self.problems), f"task {task_id!r}, "
        category = optional_text(fields, "category") or "all"
        own = read_criteria(record.holding(value or []), self.problems, subject, category)
        if not own and self.checklist is None and len(self.problems) == known:
            raise FieldError("has no criteria; add some, or give --checklist")
        if shared and (taken := {e.criterion.id for e in own} & {e.criterion.id for e in shared}):
            raise FieldError(f"the checklist has a criterion {min(taken)!r} too; change one id")
        entries = [*own, *shared]
        if entries and not any(entry.criterion.points for entry in entries):
            raise FieldError("every criterion has 0 points, so it has no score")
        if self.problems.strict:
            self.problems += lint(own, subject, shared)
        return entries

    def _work(
        self, record: Record, fields: dict[str, Any], names: Names, opens_file: bool
    ) -> tuple[Callable[[], Work], Work]:
        raw, where = record.getter(), record.locator()
        read = partial(_work, names, self.path, self.context)
        try:
            work = read(record.value, opens_file, partial(self.problems.tally, where))
        except BadFileError as error:
            self.problems.bad_file(error.problem)
            opens_file, work = False, read(record.value, False, no_warning)

        def load() -> Work:
            return read(raw(), opens_file, no_warning)

        report_lost_files(as_text(fields["id"], "id"), where, work, self.problems)
        file = opens_file and named_file(fields, "output")
        return unchanged(self.path, file, work, load), work


def _work(
    names: Names, path: Path, context: TaskContext, value: Any, opens_file: bool, warn: Warn
) -> Work:
    fields = names.fields(value)
    task = read_input(required(fields, "input"), warn)
    if not opens_file:
        fields |= {"output_file": None, "output_files": None}
    files = named_attachments(fields.get("attachments"), path.parent, is_argument=False)
    work = read_output(fields, "output", path, warn)
    return replace(work, input=task, input_files=files, context=context.of(value))


def _unnested(value: Any) -> Any:
    """A task that lacks its input or criteria, with the one field that holds them opened up."""
    if not isinstance(value, dict):
        return value
    objects = [key for key, item in value.items() if isinstance(item, dict)]
    if not objects:
        return value
    holders = [
        key
        for key in objects
        if _parts(value[key]) - _parts({k: v for k, v in value.items() if k != key})
        and (_VOCABULARY.meaning(field_name(key)) is None or field_name(key) == "task")
    ]
    if len(holders) != 1:
        return value
    return value[holders[0]] | {key: item for key, item in value.items() if key != holders[0]}


def _parts(fields: dict[str, Any]) -> set[str | None]:
    """Which of a task's input and criteria are among these fields."""
    kinds = {"input": (str, list, dict), "criteria": (list, dict)}
    meanings = ((_VOCABULARY.meaning(field_name(key)), item) for key, item in fields.items())
    return {name for name, item in meanings if isinstance(item, kinds.get(name or "", ()))}


def _reread_unnested(reread: Callable[[], Any]) -> Any:
    return _unnested(reread())


def looks_known(name: str) -> bool:
    """Whether it may have been meant to change the grading."""
    is_meant = resembles(name, ALIASES, {}) or resembles_criterion_field(name)
    return is_meant and name not in {*_SLICED_BY, "tags"}


def tags_in(value: object) -> tuple[str, ...]:
    tags = value.split(",") if isinstance(value, str) else value
    names = (str(tag).strip() for tag in tags) if isinstance(tags, list) else ()
    return tuple(dict.fromkeys(map(masked, filter(None, names))))


def task_fields(fields: Mapping[str, Any]) -> TaskFields:
    """Further fields, kept in brief to slice scores by. No judge sees them.

    An object's own fields are named as `metadata.level`.
    """
    return tuple(
        (_brief("", name), values)
        for name, value in _flattened(fields, "", _DEEPEST)
        if (values := _values(name, value))
    )


def unused_among(
    fields: Mapping[str, Any], kept: TaskFields, looks_known: Callable[[str], bool]
) -> Iterator[str]:
    """Those that were hardly meant for slicing, such as a reference answer, or a misspelling."""
    long = {name for name, values in kept if values[0].startswith(_LONG)}
    return (name for name in fields if name in long or looks_known(name))


def _flattened(fields: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, object]]:
    for key, value in fields.items():
        name = prefix + field_name(key)
        if isinstance(value, dict) and depth > 1:
            inner = list(islice(_flattened(value, f"{name}.", depth - 1), _MOST_NESTED + 1))
            yield from inner if len(inner) <= _MOST_NESTED else [(name, value)]
        else:
            yield name, value


def _values(name: str, value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    if len(items) > _MOST_VALUES or any(isinstance(item, dict | list | tuple) for item in items):
        return (_stand_in(value),)
    return tuple(dict.fromkeys(_brief(name, text) for item in items if (text := _as_typed(item))))


def _as_typed(value: object) -> str:
    """So that 2, 2.0 and "2" are one value. A data frame saves a blank as NaN."""
    if is_blank(value) or value != value:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _brief(name: str, text: str) -> str:
    if len(text) > _LONGEST:
        return _stand_in(text)
    # Only its field's name gives a password away.
    start, text = f'"{printable(name[-_LONGEST:])}": "', printable(text)
    whole = masked(f'{start}{text}"')
    return whole[len(start) :].removesuffix('"') if whole.startswith(start) else masked(text)


def _stand_in(value: object) -> str:
    """Equal values stay one slice, and no text is kept."""
    return f"{_LONG}{digest(ascii(value))[:8]})"
