"""Signs that JSON of no known shape holds an agent's work, and so must not be passed over."""

import re
from collections.abc import Container, Iterator
from itertools import pairwise
from typing import Any

HOW_TO_CONVERT = (
    'convert it to chat messages, as {"messages": [{"role": "user", "content": "..."}, ...]} '
    "with OpenAI's `tool_calls` and the role `tool`"
)
_NAME_KEYS = {"name", "tool", "toolname", "function", "functionname"}
_ARGUMENT_KEYS = {"arguments", "args", "input", "toolinput", "rawinput", "params"}
_LABEL_KEYS = {"role", "speaker", "from", "author", "sender", "source", "actor", "who", "type"}
_LABEL_KEYS |= {"kind", "event"}
_PEOPLE = {"user", "human", "customer"}
_MODELS = {"assistant", "ai", "agent", "bot", "chatbot", "llm", "gpt", "gemini", "claude"}
_SPEAKERS = {*_PEOPLE, *_MODELS, "tool", "developer"}
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_SAID = {"content", "text", "value", "message", "msg", "parts", "body", "utterance", "data", "said"}
_STEP = re.compile(
    r"(tool|function)\W?_?(call|use|result|exec)|(user|assistant|agent)\W?_?(message|msg)"
)
_TELLING_KEYS = (
    {"tool_calls"},
    {"toolCalls"},
    {"role", "content"},
    {"role", "parts"},
    {"action", "observation"},
    {"user", "assistant"},
    {"human", "ai"},
)


def holds_call(value: object, known_ids: Container[str] = ()) -> bool:
    """Whether a tool is called anywhere in it, other than in a copy of a known call."""
    return any(
        _is_call(node) and not any(text in known_ids for text in _texts(node))
        for node in _objects(value)
    )


def mentions(value: object, ids: Container[str]) -> bool:
    return any(text in ids for node in _objects(value) for text in _texts(node))


def looks_like_conversation(value: object) -> bool:
    return any(map(_looks_like_turn, _objects(value)))


def holds_turns(value: object) -> bool:
    """Surer than `looks_like_conversation`, which one object with a `role` is enough for."""
    for rows in _tables(value):
        turns = sum(looks_like_conversation(row) for row in rows)
        if (
            turns > 1
            or _has_both_sides(rows)
            or ((turns or holds_call(rows)) and _are_events(rows))
        ):
            return True
    return False


def may_be_log(value: object) -> bool:
    """For a file. Whatever its words, a log is a sequence of records of several kinds."""
    tables = (_has_both_sides(rows) or _are_events(rows) for rows in _tables(value))
    return looks_like_conversation(value) or any(tables)


def _has_both_sides(rows: list[dict[str, Any]]) -> bool:
    """Whether one field says that some records are a person's, and others a model's."""
    for key in set(rows[0]).intersection(*rows):
        tags = {row[key].lower() for row in rows if _is_tag(row[key])}
        words = {word for tag in tags for word in re.split(r"[\W_]", tag)}
        if words & _PEOPLE and words & _MODELS and len(tags) > 1:
            return True
    return False


def _are_events(rows: list[dict[str, Any]]) -> bool:
    """They differ in more than an optional field, or have times, and a field may name the kind."""
    shapes = sorted({frozenset(key for o in _objects(row) for key in o) for row in rows}, key=len)
    have_times = all(any(map(_TIME.match, _texts(row))) for row in rows)
    if len(shapes) == 1 or (not have_times and all(a < b for a, b in pairwise(shapes))):
        return False
    shared = set(rows[0]).intersection(*rows)
    return not shared or any(all(_is_tag(row[key]) for row in rows) for key in shared)


def _is_tag(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[\w.:/+-]{1,60}", value))


def _is_call(node: dict[str, Any]) -> bool:
    keys = {key.replace("_", "").lower() for key in node}
    is_command = {"command", "exitcode"} <= keys
    return is_command or bool(keys & _NAME_KEYS and keys & _ARGUMENT_KEYS)


def _looks_like_turn(node: dict[str, Any]) -> bool:
    if any(keys <= node.keys() for keys in _TELLING_KEYS):
        return True
    # Some programs keep the speaker one level down, beside the turn's id.
    holders = [node, *(value for value in node.values() if isinstance(value, dict))]
    labels = {
        each[key].lower() for each in holders for key in _LABEL_KEYS if _is_tag(each.get(key))
    }
    return any(map(_STEP.match, labels)) or bool(labels & _SPEAKERS and _SAID & node.keys())


def _texts(node: dict[str, Any]) -> Iterator[str]:
    return (value for value in node.values() if isinstance(value, str) and value)


def _tables(value: object) -> Iterator[list[dict[str, Any]]]:
    """Each list of two or more objects."""
    for node in _containers(value):
        if isinstance(node, list) and len(rows := [x for x in node if isinstance(x, dict)]) > 1:
            yield rows


def _objects(value: object) -> Iterator[dict[str, Any]]:
    return (node for node in _containers(value) if isinstance(node, dict))


def _containers(value: object) -> Iterator[list[Any] | dict[str, Any]]:
    pending = [value]
    while pending:
        node = pending.pop()
        if isinstance(node, list | dict):
            yield node
            pending += node.values() if isinstance(node, dict) else node
