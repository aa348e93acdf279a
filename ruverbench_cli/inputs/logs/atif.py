"""Harbor's Agent Trajectory Interchange Format (ATIF)."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruverbench_cli.core.files.json_records import read_json
from ruverbench_cli.core.files.text import excerpt
from ruverbench_cli.core.work import LogFacts, Message, ToolCall
from ruverbench_cli.inputs.logs.base import (
    Format,
    JsonObject,
    LogError,
    Notes,
    Transcript,
    as_list,
    as_text,
    timed,
    type_of,
)
from ruverbench_cli.inputs.logs.blocks import Turn, result_text
from ruverbench_cli.inputs.logs.source import Source, finder
from ruverbench_cli.inputs.logs.subagents import of_subagent

_ROLES = {"system": "system", "user": "user", "agent": "assistant"}
_LINKED_FILE = re.compile(r"(.+)\.(cont-\d+|summarization-\d+-[\w-]+)\.json")
_FILE_NAME = re.compile(r"\w[\w. -]{0,200}\.json")
_MAX_LINKED_FILES = 200


def detect(value: object) -> bool:
    logs = as_list(value)
    return bool(logs) and all(type_of(log, "schema_version").startswith("ATIF-v") for log in logs)


def read(value: Any, notes: Notes) -> list[Transcript]:
    if notes.source:
        _embed_linked_files(value, notes.source)
    return [
        Transcript(
            tuple(_turns(log, log["steps"], notes)),
            as_text(log["agent"].get("tool_definitions") or ""),
            as_text(log.get("session_id")),
            facts=LogFacts(type_of(log["agent"], "name"), type_of(log["agent"], "model_name")),
        )
        for log in as_list(value)
    ]


def is_linked_file(path: Path) -> bool:
    """Harbor writes a continuation, or a summarising subagent, beside the main file."""
    match = _LINKED_FILE.fullmatch(path.name)
    return match is not None and path.with_name(f"{match[1]}.json").is_file()


@finder
def _beside(source: Source, name: str) -> list[Path]:
    return list(filter(Path.is_file, [source.path.with_name(name)]))


def _embed_linked_files(value: Any, source: Source) -> None:
    """Put the files that a log names into it. Only files in its own folder are opened."""
    pending, opened = list(as_list(value)), {source.path.name}

    def load(name: object) -> JsonObject | None:
        name = as_text(name).removeprefix("./")
        if not _FILE_NAME.fullmatch(name) or name in opened or not source.find(_beside, name):
            return None
        opened.add(name)
        if len(opened) > _MAX_LINKED_FILES:
            raise LogError(f"links to more than {_MAX_LINKED_FILES} files")
        linked = read_json(source.path.with_name(name))
        return linked if isinstance(linked, dict) and detect(linked) else None

    while pending:
        each = pending.pop()
        while following := load(each.get("continued_trajectory_ref")):
            each["steps"] += _own_steps(following)
            each["continued_trajectory_ref"] = following.get("continued_trajectory_ref")
            each["subagent_trajectories"] = _embedded(each) + _embedded(following)
        known = {child["trajectory_id"] for child in _embedded(each)}
        children = []
        for link in (link for step in each["steps"] for link in _links(step)):
            name = link.get("trajectory_path")
            if link.get("trajectory_id") not in known and (child := load(name)):
                child["trajectory_id"] = link["trajectory_id"] = name
                children.append(child)
        each["subagent_trajectories"] = _embedded(each) + children
        pending += _embedded(each)


def _turns(log: JsonObject, steps: list[JsonObject], notes: Notes) -> Iterator[Message]:
    if rest := log.get("continued_trajectory_ref"):
        raise LogError(f"is continued in {excerpt(rest)}, which is not a log beside it")
    children = {child["trajectory_id"]: child for child in _embedded(log)}
    for step in notes.each(steps):
        yield from timed(_spoken(step, notes), step.get("timestamp"))
        for link in _links(step):
            if child := children.pop(link.get("trajectory_id"), None):
                yield from _subagent(child, notes)
            else:
                notes.warn("a subagent's log was not found beside it, so its turns are not shown")
        for result in _results(step):
            if result.get("content") is not None:
                text = result_text(result["content"], notes)
                yield Message(
                    "tool",
                    text,
                    tool_call_id=as_text(result.get("source_call_id")),
                    failed=_has_failed(result),
                )
    for child in children.values():
        yield from _subagent(child, notes)


def _spoken(step: JsonObject, notes: Notes) -> list[Message]:
    if step["source"] not in _ROLES:
        raise LogError(f"a step's source is system, user or agent, not {excerpt(step['source'])}")
    turn = Turn(_ROLES[step["source"]], notes)
    turn.think(as_text(step.get("reasoning_content")))
    turn.add(step["message"])
    for call in as_list(step.get("tool_calls")):
        name, call_id = as_text(call["function_name"]), as_text(call.get("tool_call_id"))
        turn.call(ToolCall(name, as_text(call.get("arguments")), call_id))
    return turn.messages()


def _has_failed(result: JsonObject) -> bool | None:
    """The format has no field for it. Harbor adds one when it converts Claude Code's logs."""
    flag = (result.get("extra") or {}).get("tool_result_is_error")
    return None if flag is None else bool(flag)


def _subagent(log: JsonObject, notes: Notes) -> list[Message]:
    return of_subagent(_turns(log, _own_steps(log), notes), as_text(log["agent"]["name"]))


def _own_steps(log: JsonObject) -> list[JsonObject]:
    """Copied steps repeat the log that this one continues or helps."""
    return [step for step in log["steps"] if not step.get("is_copied_context")]


def _embedded(log: JsonObject) -> list[JsonObject]:
    return as_list(log.get("subagent_trajectories"))


def _results(step: JsonObject) -> list[JsonObject]:
    return as_list((step.get("observation") or {}).get("results"))


def _links(step: JsonObject) -> list[JsonObject]:
    return [link for r in _results(step) for link in as_list(r.get("subagent_trajectory_ref"))]


FORMAT = Format("ATIF", detect, read)
