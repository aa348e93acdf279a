"""The arguments of `grade`, read by the rules of a task file."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path

from ruverbench_cli import identities
from ruverbench_cli.datasets.checklist import read_checklist
from ruverbench_cli.datasets.context import Context
from ruverbench_cli.datasets.criteria import Entry, is_criterion, read_criteria
from ruverbench_cli.datasets.fields import is_blank
from ruverbench_cli.datasets.findings import Findings
from ruverbench_cli.datasets.outputs import read_input, read_output
from ruverbench_cli.errors import FieldError, InputError, Problem, raise_fatal
from ruverbench_cli.files.in_memory import as_json, as_record
from ruverbench_cli.files.json_records import Record, parse
from ruverbench_cli.records import Case, Criterion, Dataset, Work

NAME = "grade"
_ARGUMENTS, _CRITERIA = Path("<grade>"), Path("<criteria>")
_BULLET = re.compile(r"^[ \t]*(?:[-*•]|\d+[.)])\s", re.MULTILINE)
_FILE_NAME = re.compile(r"\S+\.(md|txt|csv|tsv|ya?ml|jsonl?)", re.IGNORECASE)


def read_case(
    output: object,
    criteria: object,
    task: object,
    tools: object,
    context: Mapping[str, object] | None,
    findings: Findings,
) -> Dataset:
    """One case, named by its text so that a log finds it again. A blank output has no hash."""
    if not isinstance(context, Mapping | None):
        raise InputError("context: must map each name to its text")
    if any(isinstance(text, PathLike) for text in [task, tools, *(context or {}).values()]):
        raise InputError("only output and criteria can be a path; read the other files first")
    shown = (
        {"output_file": os.fspath(output)} if isinstance(output, PathLike) else {"output": output}
    )
    given = shown | {"input": task, "tools": tools, "context": context or {}}
    fields = as_record(given, _ARGUMENTS).value
    warn, more = partial(findings.note, NAME), Context(list(fields["context"]))
    try:
        checked = _criteria(criteria, findings)
        work = read_output(fields, "output", _ARGUMENTS, warn)
        asked = work.input if is_blank(fields["input"]) else read_input(fields["input"], warn)
    except FieldError as error:
        raise InputError(str(error)) from None
    work = Work(asked, work.output, work.tools, more.of(fields["context"]))
    digest = None if work.output is None else identities.output_hash(work)
    return Dataset(NAME, (Case(digest or "", checked, lambda: work, digest),), context=more.names)


def _criteria(given: object, findings: Findings) -> tuple[Criterion, ...]:
    if isinstance(given, PathLike):
        return _checked(read_checklist(Path(given), findings), findings)
    if isinstance(given, str) and _FILE_NAME.fullmatch(given):
        raise FieldError(f"criteria: to read the file, give Path({given!r})")
    if isinstance(given, str) and len(_BULLET.findall(given)) > 1:
        raise FieldError(
            "criteria: this text would be judged as one criterion; give a list (of one, if you "
            "mean that), or the Path of a checklist"
        )
    criteria, warnings = _listed_criteria(as_json(given, _CRITERIA))
    findings.problems += warnings
    return criteria


@lru_cache(maxsize=256)
def _listed_criteria(text: str) -> tuple[tuple[Criterion, ...], list[Problem]]:
    """Most callers give the same criteria with every output."""
    value, findings = parse(text, _CRITERIA, 1), Findings()
    record = Record([value] if is_criterion(value) else value, _CRITERIA, 1)
    return _checked(read_criteria(record, findings), findings), findings.all()


def _checked(entries: Sequence[Entry], findings: Findings) -> tuple[Criterion, ...]:
    raise_fatal(findings.problems)
    if not any(entry.criterion.points for entry in entries):
        raise FieldError("criteria: there is none with points, and so no score")
    return tuple(entry.criterion for entry in entries)
