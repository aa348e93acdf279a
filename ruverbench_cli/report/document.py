"""What a command has to say, apart from the format that it is said in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ruverbench_cli.analysis.results.result import Rubric
from ruverbench_cli.analysis.stats.intervals import Interval
from ruverbench_cli.analysis.stats.paired import Difference
from ruverbench_cli.analysis.stats.rubric import MeanScore
from ruverbench_cli.core.records import Criterion, Dataset

NONE = "-"
_HEADING_CHARS = 60
PER_OUTPUTS = 1000
"""A judge's cost is given for this many."""
# Escape codes, other controls, and the marks that reorder text on screen.
_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)
    """The others hold numbers."""
    has_total: bool = False
    left_out: int = 0
    """Rows for which a screen has no room."""

    def without(self, *names: str) -> "Table":
        kept = [at for at, name in enumerate(self.columns) if name not in names]
        columns, *rows = ([row[at] for at in kept] for row in (self.columns, *self.rows))
        text_columns = [kept.index(at) for at in self.text_columns if at in kept]
        return replace(self, columns=columns, rows=rows, text_columns=text_columns)


@dataclass(frozen=True)
class Note:
    text: str
    tone: str = "plain"
    """`plain`, `lead` (a conclusion), `caution` (what weakens that), `warning`, `good`, `bad`,
    `aside` (a detail for which a screen has no room) or `step` (what to run next)."""


@dataclass(frozen=True)
class Listing:
    """Items too wordy for a table: each has a heading and some labelled lines."""

    title: str
    entries: Sequence[tuple[str, dict[str, str]]]


Block = Table | Note | Listing


@dataclass(frozen=True)
class Document:
    """All of its text is plain; each format escapes it in its own way."""

    blocks: list[Block]
    data: dict[str, Any] = field(default_factory=dict)
    """For JSON, in fractions."""
    records: list[dict[str, Any]] = field(default_factory=list)
    """For CSV, in fractions."""
    screen: list[Block] | None = None
    """What a terminal shows in place of `blocks`, unless it is asked for them all."""
    columns: Sequence[str] = ()
    """The header of a CSV that may have no records."""


@dataclass(frozen=True, slots=True)
class NextSteps:
    score: str
    tune: str
    stand_in: str
    """The name that the commands give to a log that is not known; else empty."""


def visible(text: str) -> str:
    """Control characters written out, so that they cannot act on whatever shows them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str, limit: int | None = None) -> str:
    text = " ".join(text.split())
    return text if limit is None or len(text) <= limit else f"{text[: limit - 3]}..."


def percent(value: float | None, digits: int = 2) -> str:
    return NONE if value is None else f"{100 * value:.{digits}f}"


def coverage(value: float) -> str:
    """Never rounded up to 100, which would hide a missing verdict."""
    return percent(value if value == 1 else min(value, 0.999), 1)


def points(value: float | None, digits: int = 2) -> str:
    return NONE if value is None else f"{round(100 * value, digits) + 0:+.{digits}f}"


def span(interval: Interval | None) -> str:
    return NONE if interval is None else "-".join(percent(end, 1) for end in interval)


def shown_score(
    score: float | None, interval: Interval | None, bounds: Interval | None
) -> list[str]:
    """A score that skips missing verdicts may lie outside what they allow, so it is not shown."""
    if bounds:
        return [" to ".join(percent(end, 1) for end in bounds), NONE]
    return [percent(score), span(interval)]


def score_cells(of: Rubric | MeanScore) -> list[str]:
    bounds = (of.worst_case, of.best_case) if of.incomplete_tasks else None
    return shown_score(of.score, of.interval if of.tasks > 1 else None, bounds)


def change_cells(change: Difference | None) -> list[str]:
    """The estimate, its interval and the adjusted p-value."""
    if change is None:
        return [NONE] * 3
    low, high = (points(end, 1) for end in change.interval)
    p_value = "<0.001" if change.p_adjusted < 0.001 else f"{change.p_adjusted:.3f}"
    star = "*" if change.is_significant else ""
    return [
        points(change.estimate),
        f"{low} to {high}" if change.cases > 1 else NONE,
        p_value + star,
    ]


def change_record(change: Difference | None, prefix: str = "change") -> dict[str, float | None]:
    names = (prefix, f"{prefix}_low", f"{prefix}_high", f"{prefix}_p", f"{prefix}_p_adjusted")
    if change is None:
        return dict.fromkeys(names)
    values = (change.estimate, *change.interval, change.p_value, change.p_adjusted)
    return dict(zip(names, values, strict=True))


def compact(count: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:.1f}{suffix}"
    return f"{count:.0f}"


def dollars(cost: float | None) -> str:
    return NONE if cost is None else f"${cost:,.{4 if 0 < cost < 0.1 else 2}f}"


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def listed(names: Sequence[str], most: int = 3) -> str:
    """Such as `a and b`, or `a, b and 4 others`."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def as_rule(text: str, points: float) -> str:
    """A penalty states the fault, so it is kept where that is avoided."""
    return f"Avoids: {text}" if points < 0 else text


def rule_text(criterion: Criterion, chars: int | None = None) -> str:
    """With its heading, without which "Pushes to main" may say the opposite."""
    text = one_line(as_rule(criterion.text, criterion.points), chars)
    # The nearest: its heading, or the line that introduces its list.
    above = criterion.under.rpartition("\n")[2] or criterion.category
    return text if above == "all" else f"{one_line(above, chars and _HEADING_CHARS)} > {text}"


def task_word(dataset: Dataset) -> str:
    """What the user gave."""
    return "log" if dataset.is_checklist_alone else "case" if dataset.is_release else "task"


def size_of(dataset: Dataset) -> str:
    """Such as `10 logs, 8 rules`, or `24 tasks, 88 criteria`."""
    tasks = counted(len(dataset.tasks), task_word(dataset))
    if len(dataset.cases) > len(dataset.tasks):
        tasks += f" in {counted(len(dataset.cases), 'attempt')}"
    if dataset.is_checklist_alone and dataset.cases:
        return f"{tasks}, {counted(len(dataset.cases[0].criteria), 'rule')}"
    return f"{tasks}, {counted(dataset.size, 'criterion', 'criteria')}"
