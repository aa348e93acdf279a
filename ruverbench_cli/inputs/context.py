"""`--context`: further fields of a task, shown to the judge."""

from collections.abc import Callable, Sequence
from typing import Any

from ruverbench_cli.core.errors import FieldError, UsageError
from ruverbench_cli.core.files.text import field_name
from ruverbench_cli.inputs.fields import as_flag, is_blank
from ruverbench_cli.inputs.logs.base import as_text
from ruverbench_cli.inputs.problems import Problems

_LABELS = {"label", "labels", "label_reason", "gold", "met"}
_CRITERIA = {"criteria", "rubric", "rubrics", "checklist"}


class TaskContext:
    """The chosen fields, and what the tasks that have been read have of them."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = tuple(dict.fromkeys(map(field_name, names)))
        self._found: set[str] = set()
        self._offered: dict[str, None] = {}
        for name in self.names:
            if name in _LABELS | _CRITERIA:
                raise _holds_labels(name)

    def of(self, record: dict[str, Any]) -> tuple[tuple[str, str], ...]:
        if not self.names:
            return ()
        fields = {field_name(key): value for key, value in record.items()}
        values = [(name, fields[name]) for name in self.names if not is_blank(fields.get(name))]
        for name, value in values:
            if _has_label(value):
                raise _holds_labels(name)
        return tuple((name, as_text(value)) for name, value in values)

    def note(self, record: dict[str, Any], where: Callable[[], str], problems: Problems) -> None:
        """Call this once for each task."""
        if not self.names:
            return
        present = [field_name(key) for key, value in record.items() if not is_blank(value)]
        self.offer(present)
        self._found.update(present)
        for name in self.names:
            if name not in present:
                problems.tally(where, f"a task has no {name!r} to show the judge")

    def offer(self, names: Sequence[str]) -> None:
        """Names to list if a chosen one is not found."""
        self._offered |= dict.fromkeys(n for n in names if n not in _LABELS | _CRITERIA)

    def require_found(self) -> None:
        for name in self.names:
            if name not in self._found:
                offer = f"the fields are {', '.join(self._offered)}"
                if not self._offered:
                    offer = "a log has no fields, so put it in a task file"
                raise UsageError(f"--context {name}: no task has this field; {offer}")


def _holds_labels(name: str) -> UsageError:
    return UsageError(
        f"--context {name}: holds criteria or labels, and a judge must never see a label; "
        "if it is a reference answer, rename it"
    )


def _has_label(value: object) -> bool:
    if isinstance(value, list):
        return any(map(_has_label, value))
    if not isinstance(value, dict):
        return False
    return any(
        (field_name(key) in _LABELS and _is_verdict(item)) or _has_label(item)
        for key, item in value.items()
    )


def _is_verdict(value: object) -> bool:
    if isinstance(value, list | dict):
        return any(map(_is_verdict, value.values() if isinstance(value, dict) else value))
    try:
        return as_flag(value, "label") is not None
    except FieldError:
        return False
