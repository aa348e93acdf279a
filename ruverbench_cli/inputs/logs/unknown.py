"""Signs that JSON of no known shape holds an agent's work, and so must not be passed over."""

import re
from collections.abc import Container, Iterator
from typing import Any

HOW_TO_CONVERT = (
    'convert it to chat messages, as {"messages": [{"role": "user", "content": "..."}, ...]} '
    "with OpenAI's `tool_calls` and the role `tool`"
)
_NAME_KEYS = {"name", "tool", "toolname", "function", "functionname"}
_ARGUMENT_KEYS = {"arguments", "args", "input", "toolinput", "rawinput"}
_RESULT_KEYS = {"result", "output", "stdout", "observation", "exitcode", "returncode"}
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


def lists_calls(value: object) -> bool:
    """Surer than `holds_call`, which any object with a name and an input is enough for."""
    lists = (node for node in _containers(value) if isinstance(node, list))
    return any(isinstance(item, dict) and _is_call(item) for items in lists for item in items)


def mentions(value: object, ids: Container[str]) -> bool:
    return any(text in ids for node in _objects(value) for text in _texts(node))


def looks_like_conversation(value: object) -> bool:
    return any(map(_looks_like_turn, _objects(value)))


def holds_turns(value: object) -> bool:
    """Surer than `may_be_log`: a person and a model take turns, or a tool was run."""
    for rows in _tables(value):
        labels = {label for row in rows for label in _labels(row)}
        words = {word for label in labels for word in re.split(r"[\W_]", label)}
        if (words & _PEOPLE and words & _MODELS) or any(map(_STEP.match, labels)) or _has_run(rows):
            return True
    return False


def may_be_log(value: object) -> bool:
    """For a file. Whatever its words, a log is a sequence of records of several kinds."""
    if looks_like_conversation(value) or holds_turns(value) or _has_run(value):
        return True
    return any(map(_are_events, _tables(value)))


def _are_events(rows: list[dict[str, Any]]) -> bool:
    """They differ in most of their fields, or have times, and a field may name the kind."""
    shapes = [{key for node in _objects(row) for key in node} for row in rows]
    common, every = set.intersection(*shapes), set.union(*shapes)
    have_times = all(any(map(_TIME.match, _texts(row))) for row in rows)
    are_unlike = every not in shapes and len(common) < len(every) / 2
    if common == every or not (have_times or are_unlike):
        return False
    shared = set(rows[0]).intersection(*rows)
    return not shared or any(all(_is_tag(row[key]) for row in rows) for key in shared)


def _has_run(value: object) -> bool:
    """A call alone may be what a model was asked to write. With its result, it was made."""
    return any(_is_call(node) and _keys(node) & _RESULT_KEYS for node in _objects(value))


def _is_tag(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[\w.:/+-]{1,60}", value))


def _is_call(node: dict[str, Any]) -> bool:
    keys = _keys(node)
    is_command = not keys.isdisjoint({"command", "cmd"}) and not keys.isdisjoint(_RESULT_KEYS)
    return is_command or bool(keys & _NAME_KEYS and keys & _ARGUMENT_KEYS)


def _keys(node: dict[str, Any]) -> set[str]:
    return {key.replace("_", "").lower() for key in node}


def _looks_like_turn(node: dict[str, Any]) -> bool:
    if any(keys <= node.keys() for keys in _TELLING_KEYS):
        return True
    labels = _labels(node)
    return any(map(_STEP.match, labels)) or bool(labels & _SPEAKERS and _SAID & node.keys())


def _labels(node: dict[str, Any]) -> set[str]:
    """What may name its speaker or its kind. Some programs keep that a level down."""
    holders = [node, *(value for value in node.values() if isinstance(value, dict))]
    return {each[key].lower() for each in holders for key in _LABEL_KEYS if _is_tag(each.get(key))}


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
