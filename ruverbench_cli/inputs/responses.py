"""Responses files: one system's outputs, a record for each task or attempt."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ruverbench_cli.core.errors import FieldError, InputError, Problem
from ruverbench_cli.core.files.json_records import Record, read_json_records
from ruverbench_cli.core.files.read import is_parquet, is_sheet, is_yaml, read_values
from ruverbench_cli.core.files.sheets import read_table, unguard_id
from ruverbench_cli.core.files.text import field_name
from ruverbench_cli.core.files.write import has_torn_end
from ruverbench_cli.core.records import TaskFields
from ruverbench_cli.core.work import Work
from ruverbench_cli.inputs.attachments import named_attachments, warn_of_unattached
from ruverbench_cli.inputs.context import TaskContext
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
from ruverbench_cli.inputs.logs.chat import REFERENCE
from ruverbench_cli.inputs.logs.reading import is_framework_record
from ruverbench_cli.inputs.logs.unknown import lists_calls, may_be_log
from ruverbench_cli.inputs.outputs import (
    BLANK,
    BadFileError,
    Response,
    Warn,
    named_file,
    no_warning,
    read_input,
    read_output,
    unchanged,
    without_its_files,
)
from ruverbench_cli.inputs.problems import Problems
from ruverbench_cli.inputs.tasks import ALIASES as TASK_ALIASES
from ruverbench_cli.inputs.tasks import looks_known, tags_in, task_fields, unused_among

GENERATED_LINE_START = b'{"id":'
_ALIASES = {
    "id": TASK_ALIASES["id"],
    "response": ("output|completion|answer|messages|traj",),
    "response_file": ("output_file",),
    "response_files": ("output_files|((response|output)_)?attachments?",),
    "task_attachments": ("input_attachments?",),
    "attempt": ("trial",),
    "tools": (),
}
_BESIDE_TASKS = Vocabulary(_ALIASES)
_AS_TASKS = Vocabulary(_ALIASES | {"input": TASK_ALIASES["input"]})
_RESPONSES = {"response", "response_file", "response_files"}
_ALSO_READ = {"meta", "finish_reason", "input_hash"}
_PARTS_OF_A_LOG = ("system", "system_prompt", "structured_response")


@dataclass(frozen=True, slots=True)
class _Chosen:
    """The record that stands for one attempt."""

    place: Record
    raw: Callable[[], Any]
    is_generated: bool
    rank: tuple[bool, int]
    fields: TaskFields


def holds_response_records(path: Path, anywhere: bool = False) -> bool:
    """Whether the first record, or any, has an id and a response. A log's do not."""
    if is_sheet(path) or is_yaml(path) or is_parquet(path):
        return True
    try:
        records = islice(read_values(path, []), None if anywhere else 1)
        return any(_is_response(record.value) for record in records)
    except InputError:
        return False


def lone_record(
    path: Path, task_id: str, attempt: str, tasks: Container[str] | None
) -> Record | None:
    """Of a file that is one response record. The file's name stands in where that names no task."""
    damage: list[Problem] = []
    try:
        values = [record.value for record in islice(read_json_records(path, damage), 2)]
    except InputError:
        return None
    if damage or len(values) != 1 or not isinstance(value := values[0], dict):
        return None
    keys = {_AS_TASKS.meaning(field_name(key)) or key: key for key in value}
    references = set(filter(REFERENCE.search, keys))
    if not (references or keys.keys() & {"id", "input"}) or not keys.keys() & _RESPONSES:
        return None
    # Another agent's log may have an input and an output too, and its steps beside them.
    others = {key: value[keys[key]] for key in keys.keys() - references - _AS_TASKS.aliases.keys()}
    if lists_calls(others) or may_be_log(others):
        return None
    named = {keys.get("id", "id"): task_id, keys.get("attempt", "attempt"): attempt}
    if "id" in keys and (task_id not in (tasks or ()) or str(value[keys["id"]]) in (tasks or ())):
        named = {}
    return Record(None, path, 1, lambda: next(read_json_records(path, [])).value | named)


def _is_response(value: object) -> bool:
    if not isinstance(value, dict) or is_framework_record(value):
        return False
    meanings = {_BESIDE_TASKS.meaning(field_name(key)) for key in value}
    has_id = "id" in meanings or _session_id(value) is not None
    return has_id and bool(meanings & _RESPONSES)


def read_responses(
    path: Path,
    problems: Problems,
    tasks: Container[str] | None,
    context: TaskContext,
    held: Iterable[Record] | None = None,
) -> Iterator[Response]:
    """Without `tasks`, each record is a task too, with its own input and `context`."""
    vocabulary = _AS_TASKS if tasks is None else _BESIDE_TASKS
    unnamed = _records(path, vocabulary, problems) if held is None else held
    records = NamedRecords(unnamed, vocabulary)
    used = {*vocabulary.aliases, *_ALSO_READ, *context.names}
    chosen = _choose(records, path, problems, used, are_tasks=tasks is None)
    has_attempts = max(Counter(task_id for task_id, _ in chosen).values(), default=0) > 1
    for (task_id, attempt), choice in chosen.items():
        # Where no task has two responses, the field tells nothing apart: it may count retries.
        attempt = attempt if has_attempts or choice.is_generated else "1"
        response = Response(task_id, attempt, choice.place.locator(), fields=choice.fields)
        if tasks is None or task_id in tasks:
            with reporting(choice.place, problems, f"response {task_id!r}: "):
                response = _filled(
                    response, choice, records.names, tasks is None, context, problems
                )
        yield response


def _records(path: Path, vocabulary: Vocabulary, problems: list[Problem]) -> Iterator[Record]:
    if is_sheet(path):

        def meaning(name: str) -> str | None:
            return (vocabulary.meaning(name) or "").partition("_file")[0] or None

        yield from read_table(path, ("id", "response"), meaning)
        return
    found: list[Problem] = []
    yield from read_values(path, found)
    if found and has_torn_end(path, GENERATED_LINE_START):
        found[-1] = Problem(found[-1].where, "the last line is incomplete and was skipped", False)
    problems += found


def _choose(
    records: NamedRecords, path: Path, problems: Problems, used: Container[str], are_tasks: bool
) -> dict[tuple[str, str], _Chosen]:
    chosen: dict[tuple[str, str], _Chosen] = {}
    as_id = unguard_id if is_sheet(path) else str
    for record in records:
        with reporting(record, problems):
            fields = records.names.fields(record.value)
            turns = fields.get("response")
            rank = (bool(fields.get("tools")), len(turns) if isinstance(turns, list) else 0)
            further = _further(fields, record.value)
            kept = task_fields(further | {"input": None}) if are_tasks else ()
            warn_of_unattached(further, partial(problems.tally, record.locator()))
            is_generated = "request_hash" in fields
            choice = _Chosen(record.holding(None), record.getter(), is_generated, rank, kept)
            if "id" not in fields and (session := _session_id(fields)) is not None:
                # One agent session has several records; the main one has the tools.
                key = (as_text(session, "session_id"), "1")
                if rank >= chosen.get(key, choice).rank:
                    chosen[key] = choice
                continue
            refuse_misspelt(records.names.renamed(record.value), ("id", "response"), {})
            task_id = as_id(as_text(required(fields, "id"), "id"))
            # A data frame saves a column of whole numbers as 1.0, 2.0 if it has a blank.
            attempt = re.sub(r"^(\d+)[.,]0+$", r"\1", as_id(optional_text(fields, "attempt")))
            key = (task_id, attempt or "1")
            # `generate` appends a line for each try, and the last one stands.
            if key in chosen and not choice.is_generated:
                raise FieldError(
                    f"duplicate id {task_id!r}, first at {chosen[key].place.where}; "
                    "several responses to one task each need their own 'attempt'"
                )
            if not choice.is_generated:
                others = unused_among(further, kept, _looks_known) if are_tasks else further
                problems.unused(path, (name for name in others if name not in used))
            chosen[key] = choice
    return chosen


def _further(fields: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    """Those that are no part of what is judged."""
    judged = {*_RESPONSES, "id", "tools", "task_attachments", *_beside_messages(record)}
    further = {name: value for name, value in fields.items() if name not in judged}
    return further | {"tags": tags_in(further["tags"])} if "tags" in further else further


def _looks_known(name: str) -> bool:
    return looks_known(name) or resembles(name, _ALIASES, {})


def _beside_messages(record: dict[str, Any]) -> dict[str, Any]:
    """What belongs to a record's transcript, as it would if the record were a log of its own."""
    turns = record.get("messages") or record.get("traj")
    beside = {name: record[name] for name in _PARTS_OF_A_LOG if record.get(name)}
    if isinstance(name := beside.get("system"), str) and len(name.split()) < 2:
        del beside["system"]  # a system's name, not a prompt
    is_response = record.keys().isdisjoint({"response", "output", "completion"})
    return beside if is_response and isinstance(turns, list) else {}


def _session_id(fields: dict[str, Any]) -> object:
    meta = fields.get("meta")
    return meta.get("session_id") if isinstance(meta, dict) else None


def _filled(
    response: Response,
    choice: _Chosen,
    names: Names,
    is_task: bool,
    context: TaskContext,
    problems: Problems,
) -> Response:
    value, path = choice.raw(), choice.place.path
    fields = names.fields(value)
    if is_task:
        context.note(value, response.where, problems)
    if choice.is_generated and fields.get("status") != "ok":
        return replace(response, failure=f"its generation failed ({fields.get('status')})")
    if fields.get("finish_reason") == "length":
        return replace(response, failure="its generation was cut off")
    read = partial(_work, names, path, context if is_task else None)
    try:
        work = read(value, partial(problems.tally, response.where))
    except BadFileError as error:
        problems.bad_file(error.problem)
        return response
    if work.output is None:
        return replace(response, failure=BLANK)
    if not work.can_be_graded:
        return without_its_files(response, work, problems)

    def load() -> Work:
        return read(choice.raw(), no_warning)

    checked = unchanged(path, named_file(fields, "response"), work, load)
    return replace(response, work=work, load=checked, input_hash=fields.get("input_hash"))


def _work(names: Names, path: Path, context: TaskContext | None, value: Any, warn: Warn) -> Work:
    fields = names.fields(value)
    if "response" in fields and (beside := _beside_messages(value)):
        fields["response"] = {"messages": fields["response"], **beside}
    work = read_output(fields, "response", path, warn)
    if context is None:
        return work
    task = work.input if is_blank(fields.get("input")) else read_input(fields["input"], warn)
    files = named_attachments(fields.get("task_attachments"), path.parent, is_argument=False)
    return replace(work, input=task, input_files=files, context=context.of(value))
