"""Label files with their journals, and changes that were made on a copy: a tab or a spreadsheet.

A label is one person's: only a row under their name changes it, and a row that goes missing is put
back. A label that was typed without a name is nobody's yet, and goes when its row gets one.

A copy names the entry that it was showing, which tells what was typed from what is only old.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ruverbench_cli.core.errors import Problem
from ruverbench_cli.labels.journal import Journal, JournalEntry, journal_path
from ruverbench_cli.labels.rows import (
    RULING,
    LabelMark,
    LabelRow,
    LabelSlot,
    Opinion,
    as_annotator,
    contradictions,
    read_rows,
)


def read_label_files(paths: Sequence[Path], problems: list[Problem]) -> list[LabelRow]:
    rows = [
        row for path, owner in owners_of(paths).items() for row in rows_of(path, owner, problems)
    ]
    problems.extend(contradictions(rows))
    for row in rows:
        if row.mark.is_conflict:
            message = "it counts as `cannot decide` until you choose, in `review` or in its sheet"
            problems.append(Problem(row.where, f"{row.mark.label_cell}; {message}", False))
    return rows


def owners_of(paths: Sequence[Path]) -> dict[Path, str]:
    """Labels that name no annotator are one person's, who goes by the name of their file."""
    paths = list({path.resolve(): path for path in paths}.values())
    stems = [path.stem for path in paths]
    return {p: as_annotator(p.stem if stems.count(p.stem) == 1 else str(p)) for p in paths}


def rows_of(path: Path, owner: str, problems: list[Problem]) -> list[LabelRow]:
    """Neither the file nor its journal is changed."""
    rows = read_rows(path, problems)
    if journal_path(path).exists():
        merge = merge_sheet(rows, Journal(path))
        rows = [*merge.rows, *merge.lost_rows]
        problems.extend(Problem(str(path), remark, False) for remark in merge.remarks)
    return [replace(row, slot=row.slot._replace(annotator=row.annotator or owner)) for row in rows]


@dataclass(frozen=True, slots=True)
class Edit:
    """None for what was left alone."""

    labels: tuple[Opinion, ...] | None = None
    note: str | None = None
    ruled_by: str | None = None


@dataclass(frozen=True)
class SheetMerge:
    rows: list[LabelRow]
    """The sheet's rows, as they should be."""
    lost_rows: list[LabelRow]
    """Those that only the journal has."""
    remarks: list[str]


def merged(base: LabelMark, held: LabelMark, edit: Edit) -> LabelMark:
    """`edit` was made in a tab that showed `base`, and the journal now has `held`."""
    labels = held.labels
    if edit.labels is not None:
        labels = edit.labels if labels == base.labels else _each_once(labels, edit.labels)
    note = held.note if edit.note is None else _merged_note(base.note, held.note, edit.note)
    return LabelMark(labels, note, held.ruled_by if edit.ruled_by is None else edit.ruled_by)


def merge_sheet(rows: Sequence[LabelRow], journal: Journal) -> SheetMerge:
    """Adds to the journal what has been typed in the sheet."""
    before = {slot: journal.row(slot) for slot in journal.slots}
    saved = _with_fingerprints(rows, journal)
    rows = list(_with_deleted_names(saved, journal))
    by_slot: dict[LabelSlot, list[LabelRow]] = {}
    for row, as_saved in zip(rows, saved, strict=True):
        if row.slot == as_saved.slot:
            by_slot.setdefault(row.slot, []).append(row)
    for own in by_slot.values():
        _take_typed(own, journal)
    present = {row.slot for row in rows}
    for row in rows:
        for slot in journal.slots_beside(row.slot):
            if row.mark.labels and not slot.annotator and slot not in present:
                _give_up_nameless(slot, row, journal)
    now = [_as_held(row, journal) for row in rows]
    lost = [journal.row(slot) for slot in before if slot not in present]
    lost = [row for row in lost if not row.mark.is_blank]
    return SheetMerge(now, lost, list(_remarks(saved, now, lost, before, journal)))


def _with_fingerprints(rows: Sequence[LabelRow], journal: Journal) -> list[LabelRow]:
    """A copy that lacks the column is still about the text that the page labelled."""
    known = {slot._replace(fingerprint=""): slot for slot in journal.slots}
    return [
        row if journal.history(row.slot) else replace(row, slot=known.get(row.slot, row.slot))
        for row in rows
    ]


def _with_deleted_names(rows: Sequence[LabelRow], journal: Journal) -> Iterator[LabelRow]:
    """A nameless row that still shows what somebody saved in it is their row, and no new vote."""
    found = {row.slot for row in rows if row.annotator}
    for row in rows:
        if row.annotator or row.mark.is_blank:
            yield row
            continue
        is_own = row.slot not in found and row.mark.labels == _last_saved(row, journal).labels
        same = [
            (slot, mark)
            for slot in journal.slots_beside(row.slot)
            # It was written for them, or else it stands in place of a row that they typed in.
            if journal.position(slot, row.journal_id) >= 0 or not (slot in found or is_own)
            for mark in journal.shown_under(slot, row.journal_id)
            if slot.annotator and mark.labels == row.mark.labels
        ]
        slot = next((slot for slot, mark in same if mark == row.mark), row.slot)
        found.add(slot)
        has_new_note = same and slot == row.slot
        yield replace(row, slot=slot, mark=LabelMark(note=row.note) if has_new_note else row.mark)


def _take_typed(rows: Sequence[LabelRow], journal: Journal) -> None:
    """`rows` are all that the sheet has for one slot."""
    slot = rows[0].slot
    newest = max(rows, key=lambda row: journal.position(slot, row.journal_id))
    opened = journal.mark_at(slot, newest.journal_id)
    last_saved = _last_saved(newest, journal)
    typed, held = _said_by(rows, opened, journal), journal.row(slot).mark
    mark = held
    # What is as it was opened may come from an older copy, so it replaces nothing.
    if typed.labels != last_saved.labels:
        kept = held.labels
        if typed.labels != opened.labels:
            unseen = journal.page_labels(slot, since=newest.journal_id)
            kept = tuple(label for label in kept if label in unseen)
        mark = replace(mark, labels=_each_once(kept, typed.labels))
    if typed.note != last_saved.note:
        base = opened if typed.note == opened.note else last_saved
        mark = replace(mark, note=_merged_note(base.note, held.note, typed.note))
    if typed.ruled_by != last_saved.ruled_by:
        mark = replace(mark, ruled_by=typed.ruled_by)
    if mark != held or (typed != last_saved and not typed.is_blank):
        journal.add(JournalEntry(slot, mark, newest.draw, newest.journal_id, in_sheet=typed))


def _last_saved(row: LabelRow, journal: Journal) -> LabelMark:
    """A spreadsheet that stays open saves again what has already been taken."""
    return [LabelMark(), *journal.shown_under(row.slot, row.journal_id)][-1]


def _said_by(rows: Sequence[LabelRow], opened: LabelMark, journal: Journal) -> LabelMark:
    """One person's rows as one. Of copies of a row, those that were edited speak for the rest."""
    edited = [row for row in rows if row.mark != journal.mark_at(row.slot, row.journal_id)]
    if not edited:
        return opened
    copied = {row.journal_id for row in edited}
    marks = [row.mark for row in [*(r for r in rows if r.journal_id not in copied), *edited]]
    if rows[0].annotator == RULING:
        # A ruling that is added below another replaces it.
        marks = [mark for mark in marks if mark.labels][-1:] or marks
    labels = _each_once(*(mark.labels for mark in marks))
    notes = dict.fromkeys(mark.note for mark in marks if mark.note)
    return LabelMark(labels, "\n".join(notes), marks[-1].ruled_by)


def _give_up_nameless(slot: LabelSlot, named: LabelRow, journal: Journal) -> None:
    """If `named` is the row that `slot` was typed in, only what the page gave stays nameless."""
    held = journal.row(slot)
    if named.annotator == journal.owner and named.journal_id == held.journal_id:
        mark = LabelMark()
    elif any(named.journal_id in {e.id, e.base} for e in journal.typed_since_page(slot)):
        mark = LabelMark(journal.page_labels(slot), journal.page_note(slot))
    else:
        return
    if mark != held.mark:
        journal.add(JournalEntry(slot, mark, held.draw))


def _as_held(row: LabelRow, journal: Journal) -> LabelRow:
    held = journal.row(row.slot)
    return replace(row, mark=held.mark, journal_id=held.journal_id)


def _each_once(*groups: Iterable[Opinion]) -> tuple[Opinion, ...]:
    return tuple(dict.fromkeys(label for labels in groups for label in labels))


def _merged_note(base: str, held: str, typed: str) -> str:
    if held == base or held in typed:
        return typed
    return held if typed in held else f"{held}\n{typed}"


def _remarks(
    saved: Sequence[LabelRow],
    now: Sequence[LabelRow],
    lost: Sequence[LabelRow],
    before: dict[LabelSlot, LabelRow],
    journal: Journal,
) -> Iterator[str]:
    pairs = list(zip(saved, now, strict=True))
    behind = {row.slot for row in lost if row.mark.labels}
    behind |= {new.slot for old, new in pairs if _is_behind(old, new)}
    if behind:
        source = journal.path.name
        yield f"lacked {len(behind):,} of the saved labels, which were taken from {source}"
    if restored := sum(old.slot != new.slot for old, new in pairs):
        yield (
            f"{restored:,} of its rows show somebody's saved answer without their name, and count "
            "as theirs; to give the same answer yourself, type your name in the row"
        )
    named = {row.journal_id for row in saved if row.annotator}
    if typed_over := sum(
        any(entry.id in named for entry in journal.history(row.slot))
        for row in lost
        if row.mark.labels and not row.annotator
    ):
        yield (
            f"{typed_over:,} of the labels given in the page without a name count as another "
            'person\'s; if they are yours, say so under "Add your name" in the page'
        )
    cleared = {row.slot for row in now if row.slot in before and _is_cleared(before[row.slot], row)}
    if cleared:
        yield f"{len(cleared):,} of the saved labels or notes have been cleared in it"


def _is_behind(row: LabelRow, new: LabelRow) -> bool:
    return not set(new.mark.labels) <= set(row.mark.labels) and not new.mark.is_conflict


def _is_cleared(old: LabelRow, new: LabelRow) -> bool:
    return bool((old.mark.labels and not new.mark.labels) or (old.note and not new.note))
