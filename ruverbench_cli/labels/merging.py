"""Merging a change that was made on a copy, which is a tab or a spreadsheet, into the journal.

The copy names the entry that it was showing. If the journal still says the same, the change is
taken. Otherwise nothing is replaced: a blank is ignored, and two labels become a conflict.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ruverbench_cli.labels.journal import Entry, Journal
from ruverbench_cli.labels.rows import RULING, LabelRow, Mark, Opinion, Slot


@dataclass(frozen=True, slots=True)
class Edit:
    """None for what was left alone."""

    labels: tuple[Opinion, ...] | None = None
    note: str | None = None
    ruled_by: str | None = None


def merged(base: Mark, held: Mark, edit: Edit) -> Mark:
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
    return Mark(labels, note, held.ruled_by if edit.ruled_by is None else edit.ruled_by)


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
            journal.add(Entry(row.slot, mark, row.draw, row.journal_id, in_sheet=row.mark))
    present, shown = {row.slot for row in rows}, {(row.journal_id, row.mark) for row in rows}
    lost = []
    for slot, row in before.items():
        if slot in present or row.mark.is_blank:
            continue
        if (row.journal_id, row.mark) in shown:
            # The row is still there, but has been given another annotator or id.
            journal.add(Entry(slot, Mark(), row.draw))
        else:
            lost.append(row)
    now = [replace(journal.row(row.slot), where=row.where, draw=row.draw) for row in rows]
    behind = {row.slot for row in lost if row.mark.labels}
    behind |= {new.slot for row, new in zip(rows, now, strict=True) if _is_behind(row, new)}
    cleared = {row.slot for row in now if row.slot in before and _is_cleared(before[row.slot], row)}
    return SheetMerge(now, lost, list(_remarks(len(behind), len(cleared), journal)))


def _with_fingerprints(rows: Sequence[LabelRow], journal: Journal) -> list[LabelRow]:
    """A copy that lacks the column is still about the text that the page labelled."""
    known = {slot._replace(fingerprint=""): slot for slot in journal.slots}
    return [
        row if journal.history(row.slot) else replace(row, slot=known.get(row.slot, row.slot))
        for row in rows
    ]


def _edits(rows: Sequence[LabelRow], journal: Journal) -> Iterator[tuple[LabelRow, Mark, Edit]]:
    rulings: dict[Slot, Mark] = {}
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


def _remarks(behind: int, cleared: int, journal: Journal) -> Iterator[str]:
    if behind:
        yield f"lacked {behind:,} of the saved labels, which were taken from {journal.path.name}"
    if cleared:
        yield f"{cleared:,} of the saved labels or notes have been cleared in it"
