"""The rows of a label file: each is one person's answer on one criterion of one output."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Literal, NamedTuple, Self

from ruverbench_cli.core.errors import FieldError, Problem
from ruverbench_cli.core.files.read import is_sheet, read_records
from ruverbench_cli.core.files.sheets import unguard_id
from ruverbench_cli.core.files.text import excerpt
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.records import NOT_APPLICABLE, Answer, ItemKey
from ruverbench_cli.inputs.fields import (
    as_flag,
    as_text,
    fields_of,
    optional_text,
    refuse_misspelt,
    required,
)

COLUMNS = ("case_id", "criterion_id", "label")
_TEXT_COLUMNS = ("system", "fingerprint", "annotator", "note", "ruled_by", "draw", "journal_id")
ALIASES = {
    **dict.fromkeys(["task_id", "id"], "case_id"),
    **dict.fromkeys(["labeller", "labeler", "rater"], "annotator"),
    "notes": "note",
}
UNDECIDED: Final = "cannot_decide"
RULING = "ruling"
"""The annotator whose label settles what others dispute."""
Opinion = Answer | Literal["cannot_decide"]
_WORDS: dict[str, Opinion] = {
    **dict.fromkeys(["n/a", "na", "n.a.", "#n/a", "not applicable"], NOT_APPLICABLE),
    **dict.fromkeys(["?", "cannot decide", "can't decide", "undecided", "unsure"], UNDECIDED),
}
_CONFLICT, _OR = "conflict: ", " or "


class LabelSlot(NamedTuple):
    """The place for one person's label on one text."""

    system: str
    case_id: str
    criterion_id: str
    fingerprint: str
    annotator: str

    @property
    def in_words(self) -> str:
        return f"(task {excerpt(self.case_id)}, criterion {excerpt(self.criterion_id)})"


@dataclass(frozen=True, slots=True)
class LabelMark:
    """What a person entered. It has several labels when two copies were changed differently."""

    labels: tuple[Opinion, ...] = ()
    note: str = ""
    ruled_by: str = ""
    """Who made a ruling, since all rulings have one annotator."""

    @property
    def is_blank(self) -> bool:
        return not (self.labels or self.note)

    @property
    def is_conflict(self) -> bool:
        return len(self.labels) > 1

    @property
    def label(self) -> Opinion | None:
        """None until there is exactly one."""
        return self.labels[0] if len(self.labels) == 1 else None

    @property
    def label_cell(self) -> str:
        words = _OR.join(map(as_word, self.labels))
        return _CONFLICT + words if self.is_conflict else words


@dataclass(frozen=True, order=True, slots=True)
class Draw:
    """The random sample that a row is part of: the first tasks, by a hash of the seed and their id.

    So it is a random sample of any set of tasks, and most of it stays when tasks are added or the
    size grows.
    """

    seed: int
    size: int

    def __str__(self) -> str:
        return f"seed {self.seed} size {self.size}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        match = re.fullmatch(r"seed (-?\d{1,18}) size (\d{1,9})", text, re.IGNORECASE)
        return cls(int(match[1]), int(match[2])) if match else None

    def of(self, tasks: Iterable[str]) -> list[str]:
        return sorted(tasks, key=lambda task_id: digest(self.seed, task_id))[: self.size]


@dataclass(frozen=True, slots=True)
class LabelRow:
    where: str
    slot: LabelSlot
    mark: LabelMark
    draw: Draw | None
    journal_id: str = ""
    """The journal's entry that the row showed when it was written."""
    file: Path | None = None
    number: int = 0
    """Of its row in a spreadsheet, if it was read from a sheet."""

    @property
    def system(self) -> str | None:
        return self.slot.system or None

    @property
    def key(self) -> ItemKey:
        return self.slot.case_id, self.slot.criterion_id

    @property
    def fingerprint(self) -> str:
        return self.slot.fingerprint

    @property
    def annotator(self) -> str:
        return self.slot.annotator

    @property
    def opinion(self) -> Opinion | None:
        return UNDECIDED if self.mark.is_conflict else self.mark.label

    @property
    def note(self) -> str:
        return self.mark.note


def read_rows(path: Path, problems: list[Problem]) -> list[LabelRow]:
    """Every row as it is written, blank labels included."""
    rows: list[LabelRow] = []
    in_sheet = is_sheet(path)
    unguard = unguard_id if in_sheet else str
    for record in read_records(path, problems, COLUMNS, ALIASES):
        number = record.line if in_sheet and isinstance(record.line, int) else 0
        where = f"{path} row {number}" if in_sheet else record.where
        try:
            fields = fields_of(record.value, ALIASES)
            refuse_misspelt(fields, (*COLUMNS, "system", "annotator"), {"met": "label"})
            text = {name: unguard(optional_text(fields, name)) for name in _TEXT_COLUMNS}
            case_id, criterion_id = (as_text(required(fields, name), name) for name in COLUMNS[:2])
            slot = LabelSlot(
                text["system"],
                unguard(case_id),
                unguard(criterion_id),
                text["fingerprint"],
                as_annotator(text["annotator"]),
            )
            where += f" {slot.in_words}"
            mark = LabelMark(as_labels(fields.get("label")), text["note"], text["ruled_by"])
        except FieldError as error:
            problems.append(Problem(where, str(error)))
        else:
            draw = Draw.parse(text["draw"])
            rows.append(LabelRow(where, slot, mark, draw, text["journal_id"], path, number))
    return rows


def contradictions(rows: Sequence[LabelRow]) -> Iterator[Problem]:
    labelled: dict[LabelSlot, LabelRow] = {}
    for row in rows:
        if row.opinion is not None:
            first = labelled.setdefault(row.slot, row)
            # Within a file, a later ruling replaces an earlier; the order of files must not matter.
            is_overruled = row.annotator == RULING and first.file == row.file
            if first.opinion != row.opinion and not is_overruled:
                yield Problem(row.where, f"contradicts the label at {first.where}")


def as_word(opinion: Opinion | None) -> str:
    words = {True: "yes", False: "no", NOT_APPLICABLE: "n/a", UNDECIDED: "cannot decide", None: ""}
    return words[opinion]


def as_annotator(name: str) -> str:
    """One person, however the name was typed, or a file system has spelt its accents."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


def as_labels(cell: object) -> tuple[Opinion, ...]:
    words = [cell]
    if isinstance(cell, str) and cell.casefold().startswith(_CONFLICT):
        words = [*cell[len(_CONFLICT) :].split(_OR)]
    return tuple(dict.fromkeys(label for label in map(_as_opinion, words) if label is not None))


def _as_opinion(value: object) -> Opinion | None:
    word = str(value).strip().casefold().replace("_", " ").replace("’", "'")
    try:
        return _WORDS[word] if word in _WORDS else as_flag(value, "label")
    except FieldError as error:
        raise FieldError(f"{error}; or n/a, or cannot decide") from None
