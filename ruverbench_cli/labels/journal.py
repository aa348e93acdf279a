"""Every change to a sheet's labels, in a file beside it that no spreadsheet has open.

A change is made on a copy, which is a tab or a spreadsheet, and the copy names the entry that it
was showing. If the journal still says the same, the change is taken. Otherwise nothing is replaced:
a blank is ignored, and two labels become a conflict.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ruverbench_cli.core.errors import InputError, expecting_shape
from ruverbench_cli.core.files.json_records import parse
from ruverbench_cli.core.files.text import MAX_STREAMED_BYTES, decode, opened
from ruverbench_cli.core.files.write import Appender, is_torn
from ruverbench_cli.labels.rows import (
    RULING,
    Draw,
    LabelMark,
    LabelRow,
    LabelSlot,
    Opinion,
    as_labels,
)

_FORMAT_VERSION = 1
_LINE_START = b'{"v":'


@dataclass(frozen=True, slots=True)
class JournalEntry:
    slot: LabelSlot
    mark: LabelMark
    """What the slot holds from now on."""
    draw: Draw | None
    base: str = ""
    """The entry that the page or the sheet was showing when it was changed."""
    in_sheet: LabelMark | None = None
    """For a change that came from the sheet: what its row said."""
    undoes: str = ""
    # The letter keeps it text in a spreadsheet.
    id: str = field(default_factory=lambda: f"j{secrets.token_hex(5)}")
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))


@dataclass(frozen=True, slots=True)
class Edit:
    """None for what was left alone."""

    labels: tuple[Opinion, ...] | None = None
    note: str | None = None
    ruled_by: str | None = None


def journal_path(sheet: Path) -> Path:
    target = sheet.resolve() if sheet.is_symlink() else sheet
    return target.with_name(f"{target.name}.journal")


class Journal:
    """What is added stays in memory, unless it is added while `saving`."""

    def __init__(self, sheet: Path) -> None:
        self.path = journal_path(sheet)
        self._entries: list[JournalEntry] = []
        self._histories: dict[LabelSlot, list[JournalEntry]] = {}
        for entry in _read(self.path):
            self.add(entry)

    def add(self, entry: JournalEntry) -> None:
        self._entries.append(entry)
        self._histories.setdefault(entry.slot, []).append(entry)

    @contextmanager
    def saving(self) -> Iterator[None]:
        """What the block adds is on disk when it ends, or else is forgotten."""
        count = len(self._entries)
        try:
            yield
            if added := self._entries[count:]:
                with closing(Appender(self.path, _LINE_START)) as file:
                    file.append(map(_line, added))
        except BaseException:
            while len(self._entries) > count:
                self._histories[self._entries.pop().slot].pop()
            raise

    @property
    def slots(self) -> list[LabelSlot]:
        return [slot for slot, entries in self._histories.items() if entries]

    def history(self, slot: LabelSlot) -> list[JournalEntry]:
        return self._histories.get(slot, [])

    def row(self, slot: LabelSlot) -> LabelRow:
        """As a sheet should show it now."""
        where = f"{self.path}:{slot.case_id} / {slot.criterion_id}"
        if not (entries := self.history(slot)):
            return LabelRow(where, slot, LabelMark(), None)
        return LabelRow(where, slot, entries[-1].mark, entries[-1].draw, entries[-1].id)

    def mark_at(self, slot: LabelSlot, entry_id: str) -> LabelMark:
        return next(
            (entry.mark for entry in self.history(slot) if entry.id == entry_id), LabelMark()
        )

    def undo(self, entry_id: str) -> LabelSlot | None:
        """Take back an entry. None if its slot has been changed since, which then stays."""
        entry = next((each for each in reversed(self._entries) if each.id == entry_id), None)
        if entry is None:
            return None
        history = self.history(entry.slot)
        undone = {each.undoes for each in history}
        *earlier, last = [None, *(e for e in history if not (e.undoes or e.id in undone))]
        if last is not entry:
            return None
        before = earlier[-1].mark if earlier[-1] else LabelMark()
        self.add(JournalEntry(entry.slot, before, entry.draw, undoes=entry_id))
        return entry.slot


def merged(base: LabelMark, held: LabelMark, edit: Edit) -> LabelMark:
    """`edit` was made on a copy that showed `base`, and the journal now has `held`."""
    labels, note = held.labels, held.note
    if edit.labels is not None:
        is_current = labels == base.labels
        labels = edit.labels if is_current else tuple(dict.fromkeys(labels + edit.labels))
    if edit.note is not None:
        if note == base.note or note in edit.note:
            note = edit.note
        elif edit.note not in note:
            note = f"{note}\n{edit.note}"
    return LabelMark(labels, note, held.ruled_by if edit.ruled_by is None else edit.ruled_by)


@dataclass(frozen=True)
class SheetMerge:
    rows: list[LabelRow]
    """The sheet's rows, as they should be."""
    lost_rows: list[LabelRow]
    """Those that only the journal has."""
    remarks: list[str]


def merge_sheet(rows: Sequence[LabelRow], journal: Journal) -> SheetMerge:
    """Adds to the journal what has been changed in the sheet."""
    rows = _with_fingerprints(rows, journal)
    before = {slot: journal.row(slot) for slot in journal.slots}
    for row, base, edit in list(_edits(rows, journal)):
        held = journal.row(row.slot).mark
        mark = merged(base, held, edit)
        if mark != held or edit.labels or edit.note:
            journal.add(JournalEntry(row.slot, mark, row.draw, row.journal_id, in_sheet=row.mark))
    present, shown = {row.slot for row in rows}, {(row.journal_id, row.mark) for row in rows}
    lost = []
    for slot, row in before.items():
        if slot in present or row.mark.is_blank:
            continue
        if (row.journal_id, row.mark) in shown:
            # The row is still there, but has been given another annotator or id.
            journal.add(JournalEntry(slot, LabelMark(), row.draw))
        else:
            lost.append(row)
    now = [replace(journal.row(row.slot), where=row.where, draw=row.draw) for row in rows]
    behind = {row.slot for row in lost if row.mark.labels}
    behind |= {new.slot for row, new in zip(rows, now, strict=True) if _is_behind(row, new)}
    cleared = {row.slot for row in now if row.slot in before and _is_cleared(before[row.slot], row)}
    remarks = []
    if behind:
        source = journal.path.name
        remarks.append(
            f"lacked {len(behind):,} of the saved labels, which were taken from {source}"
        )
    if cleared:
        remarks.append(f"{len(cleared):,} of the saved labels or notes have been cleared in it")
    return SheetMerge(now, lost, remarks)


def _with_fingerprints(rows: Sequence[LabelRow], journal: Journal) -> list[LabelRow]:
    """A copy that lacks the column is still about the text that the page labelled."""
    known = {slot._replace(fingerprint=""): slot for slot in journal.slots}
    return [
        row if journal.history(row.slot) else replace(row, slot=known.get(row.slot, row.slot))
        for row in rows
    ]


def _edits(
    rows: Sequence[LabelRow], journal: Journal
) -> Iterator[tuple[LabelRow, LabelMark, Edit]]:
    rulings: dict[LabelSlot, LabelMark] = {}
    for row in rows:
        base = seen = journal.mark_at(row.slot, row.journal_id)
        # A spreadsheet that stays open saves again what has already been merged.
        for entry in journal.history(row.slot):
            if entry.in_sheet and entry.base == row.journal_id:
                seen = entry.in_sheet
        if row.annotator == RULING and row.mark.labels:
            # A ruling that is added below another replaces it.
            base = base if row.journal_id else rulings.get(row.slot, base)
            rulings[row.slot] = row.mark
        if row.mark != seen:
            labels = None if row.mark.labels == seen.labels else row.mark.labels
            ruled_by = None if row.mark.ruled_by == seen.ruled_by else row.mark.ruled_by
            yield row, base, Edit(labels, None if row.note == seen.note else row.note, ruled_by)


def _is_behind(row: LabelRow, new: LabelRow) -> bool:
    return not set(new.mark.labels) <= set(row.mark.labels) and not new.mark.is_conflict


def _is_cleared(old: LabelRow, new: LabelRow) -> bool:
    return bool((old.mark.labels and not new.mark.labels) or (old.note and not new.note))


def _line(entry: JournalEntry) -> dict[str, Any]:
    return {
        "v": _FORMAT_VERSION,
        "id": entry.id,
        "time": entry.time,
        **entry.slot._asdict(),
        **_cells(entry.mark),
        "draw": str(entry.draw or ""),
        "base": entry.base,
        "in_sheet": entry.in_sheet and _cells(entry.in_sheet),
        "undoes": entry.undoes,
    }


def _cells(mark: LabelMark) -> dict[str, str]:
    return {"label": mark.label_cell, "note": mark.note, "ruled_by": mark.ruled_by}


def _read(path: Path) -> Iterator[JournalEntry]:
    if not path.exists():
        return
    with opened(path, MAX_STREAMED_BYTES) as file:
        for number, data in enumerate(file, 1):
            if data.strip() and (data.endswith(b"\n") or not is_torn(data, _LINE_START)):
                line = parse(decode(data, path, number), path, number)
                with expecting_shape(Path(f"{path}:{number}"), "a journal of labels"):
                    if line["v"] != _FORMAT_VERSION:
                        raise InputError(f"{path}: has a newer format; upgrade ruverbench")
                    entry = _entry(line)
                yield entry


def _entry(line: dict[str, Any]) -> JournalEntry:
    return JournalEntry(
        LabelSlot(*(str(line[name]) for name in LabelSlot._fields)),
        _mark(line),
        Draw.parse(line["draw"]),
        in_sheet=_mark(line["in_sheet"]) if line["in_sheet"] else None,
        **{name: str(line[name]) for name in ("base", "undoes", "id", "time")},
    )


def _mark(cells: dict[str, Any]) -> LabelMark:
    return LabelMark(as_labels(cells["label"]), str(cells["note"]), str(cells.get("ruled_by", "")))
