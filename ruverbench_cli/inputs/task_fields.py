"""A task's further fields, kept in brief to slice its scores by. No judge sees them."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from ruverbench_cli.core.files.text import field_name, printable
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.masking.masker import masked
from ruverbench_cli.core.records import TaskFields
from ruverbench_cli.inputs.fields import is_blank

_LONGEST = 120
_MOST_VALUES = 100
_MOST_NESTED = 50
_DEEPEST = 3
_LONG = "(long value "


def task_fields(fields: Mapping[str, Any]) -> TaskFields:
    """An object's own fields are named as `metadata.level`."""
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
    return tuple(dict.fromkeys(_brief(name, text) for item in items if (text := _text(item))))


def _text(value: object) -> str:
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
