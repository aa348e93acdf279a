"""The arguments of `grade`, read by the rules of a task file."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict

from ruverbench_cli.benchmark.release import STARTER_PATH, checklist_named
from ruverbench_cli.core import identities
from ruverbench_cli.core.config import load_settings
from ruverbench_cli.core.errors import FieldError, InputError, Problem, UsageError, raise_fatal
from ruverbench_cli.core.files.json_records import Record, as_json, as_record, parse
from ruverbench_cli.core.files.text import excerpt
from ruverbench_cli.core.records import Case, Criterion, Dataset
from ruverbench_cli.core.settings import PromptStyle, Settings
from ruverbench_cli.core.work import Content
from ruverbench_cli.inputs.assembly import _report_unknown_tools
from ruverbench_cli.inputs.attachments import failures, named_attachments
from ruverbench_cli.inputs.checklist import read_checklist
from ruverbench_cli.inputs.context import TaskContext
from ruverbench_cli.inputs.criteria import WrittenCriterion, is_criterion, read_criteria
from ruverbench_cli.inputs.fields import is_blank
from ruverbench_cli.inputs.outputs import read_input, read_output, with_files
from ruverbench_cli.inputs.problems import Problems
from ruverbench_cli.judges.reasoning import without_reasoning

File = str | PathLike[str]
_NOT_FOR_A_JUDGE = {
    "system_prompt": "it is a candidate's; a judge's own wording goes in `template`",
    "limit": "give it to `load`",
    "data_dir": "give it to `load`",
}


class JudgeSettings(TypedDict, total=False):
    """The options of `ruverbench judge`. Those left out come from the environment or the config."""

    model: File
    provider: Literal["openai", "openai-responses", "anthropic"]
    base_url: str
    api_key_env: str
    concurrency: int
    rpm: float
    timeout: float
    retries: int
    service_tier: Literal["auto", "default", "flex", "priority"]
    max_cost: float
    max_calls: int
    temperature: float
    max_tokens: int
    reasoning_effort: str
    seed: int
    extra_body: dict[str, Any]
    structured: bool
    cache_hints: Literal["auto", "breakpoint", "off"]
    prompt_style: PromptStyle
    template: File
    guidance: str
    confidence: bool
    batch_size: int
    votes: int
    max_turn_chars: int
    max_prompt_chars: int
    shorten: Literal["head-tail", "relevant"]
    mask: bool
    images: bool


def judge_settings(given: Mapping[str, Any]) -> Settings:
    for name, advice in _NOT_FOR_A_JUDGE.items():
        if given.get(name) is not None:
            raise UsageError(f"{name} is not a setting of a judge: {advice}")
    if isinstance(model := given.get("model"), PathLike):
        given = {**given, "model": str(model)}
    return load_settings(given)


def as_path(name: str, file: object) -> Path:
    if not isinstance(file, str | PathLike):
        raise UsageError(f"{name} must be a path, not {type(file).__name__}")
    return Path(file)


def optional_path(name: str, file: object) -> Path | None:
    return None if file is None else as_path(name, file)


NAME = "grade"
_ARGUMENTS, _CRITERIA = Path("<grade>"), Path("<criteria>")
_SERIALISED = re.compile(r"""\s*["']?(?:[\w"]+\s*[:=]\s*)?[\[{(]\s*\\?["'\[{]""")
"""How JSON or a Python repr begins."""
_STRUCTURED = re.compile(r"[\r\n]|^(?:\w+:\s*)?(?:\[.*\]|\{.*\})$|^(?:- |```|desc:)")
"""Several lines, or YAML on one."""
_FILE_NAME = re.compile(r"\S+\.(md|txt|csv|tsv|ya?ml|jsonl?)", re.IGNORECASE)


def read_case(
    output: object,
    criteria: object,
    task: object,
    tools: object,
    context: Mapping[str, object] | None,
    files: tuple[object, object],
    problems: Problems,
) -> Dataset:
    """One case, named by its text so that a log finds it again. A blank output has no hash.

    `files` are the task's attachments and the output's.
    """
    if not isinstance(context, Mapping | None):
        raise InputError("context: must map each name to its text")
    if any(isinstance(text, PathLike) for text in [task, tools, *(context or {}).values()]):
        raise InputError("input, tools and context cannot be a path; read them, or attach them")
    if isinstance(output, str):
        # As in `generate`: whoever uses the model does not see its reasoning.
        output = without_reasoning(output)
    shown = (
        {"output_file": os.fspath(output)} if isinstance(output, PathLike) else {"output": output}
    )
    given = shown | {"input": task, "tools": tools, "context": context or {}}
    given |= dict(zip(("attachments", "output_files"), map(_as_names, files), strict=True))
    fields = as_record(given, _ARGUMENTS).value
    warn, more = partial(problems.note, NAME), TaskContext(list(fields["context"]))
    try:
        checked = _criteria(criteria, problems)
        work = read_output(fields, "output", _ARGUMENTS, warn, is_argument=True)
        asked = work.input if is_blank(fields["input"]) else read_input(fields["input"], warn)
        attached = named_attachments(fields["attachments"], Path(), is_argument=True)
    except FieldError as error:
        raise InputError(str(error)) from None
    work = replace(work, input=asked, input_files=attached, context=more.of(fields["context"]))
    work = with_files(
        replace(work, output=_without_thoughts(work.output), output_files=()), work.output_files
    )
    for failure in failures(work.files):
        raise InputError(failure)
    digest = None if work.output is None else identities.output_hash(work)
    case = Case(
        digest or "",
        checked,
        lambda: work,
        digest,
        chars=work.chars,
        has_attachments=bool(work.attachments),
    )
    if any(criterion.check for criterion in checked):
        # One output need not use every tool, so that is no cause for a warning.
        _report_unknown_tools(
            [replace(case, tool_names=work.tool_names)], NAME, found := Problems()
        )
        raise_fatal(found)
    return Dataset(NAME, (case,), context=more.names)


def _as_names(files: object) -> object:
    listed = files if isinstance(files, list | tuple) else [files]
    return [os.fspath(each) if isinstance(each, PathLike) else each for each in listed]


def _without_thoughts(output: Content | None) -> Content | None:
    """Of a rollout that is given as messages. None if that leaves nothing."""
    if not isinstance(output, tuple):
        return output or None
    turns = tuple(
        replace(turn, text=without_reasoning(turn.text) or "") if turn.role == "assistant" else turn
        for turn in output
    )
    own = (turn for turn in turns if turn.role == "assistant")
    return turns if any(turn.tool_calls or turn.text.strip() for turn in own) else None


def _criteria(given: object, problems: Problems) -> tuple[Criterion, ...]:
    if isinstance(given, PathLike) or (isinstance(given, str) and given == STARTER_PATH.stem):
        path = checklist_named(Path(given)) or Path(given)
        return _checked(read_checklist(path, problems), problems)
    if isinstance(given, str) and _FILE_NAME.fullmatch(given):
        raise FieldError(f"criteria: to read the file, give Path({given!r})")
    if isinstance(given, str) and (_SERIALISED.match(given) or _STRUCTURED.search(given.strip())):
        raise FieldError(
            "criteria: this text would be judged as one criterion; give a list, as from json.loads "
            "(a list of one, if you mean that), or the Path of a checklist"
        )
    criteria, warnings = _listed_criteria(as_json(given, _CRITERIA))
    problems += warnings
    return criteria


@lru_cache(maxsize=256)
def _listed_criteria(text: str) -> tuple[tuple[Criterion, ...], list[Problem]]:
    """Most callers give the same criteria with every output."""
    value, problems = parse(text, _CRITERIA, 1), Problems()
    for item in value if isinstance(value, list) else ():
        if isinstance(item, str) and _SERIALISED.match(item):
            raise FieldError(
                f"criteria: {excerpt(item)} would be judged as one criterion; parse it first, or "
                'give it as {"desc": ...}'
            )
    record = Record([value] if is_criterion(value) else value, _CRITERIA, 1)
    return _checked(read_criteria(record, problems), problems), problems.all()


def _checked(entries: Sequence[WrittenCriterion], problems: Problems) -> tuple[Criterion, ...]:
    raise_fatal(problems)
    if not any(entry.criterion.points for entry in entries):
        raise FieldError("criteria: there is none with points, and so no score")
    return tuple(entry.criterion for entry in entries)
