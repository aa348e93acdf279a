"""Every change to a sheet's labels, in a file beside it that no spreadsheet has open."""

import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ruverbench_cli.core.errors import InputError, expecting_shape
from ruverbench_cli.core.files.json_records import parse
from ruverbench_cli.core.files.text import MAX_STREAMED_BYTES, decode, opened
from ruverbench_cli.core.files.write import Appender, is_torn
from ruverbench_cli.labels.rows import (
    Draw,
    LabelMark,
    LabelRow,
    LabelSlot,
    Opinion,
    as_annotator,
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


def journal_path(sheet: Path) -> Path:
    target = sheet.resolve() if sheet.is_symlink() else sheet
    return target.with_name(f"{target.name}.journal")


class Journal:
    """What is added stays in memory, unless it is added while `saving`."""

    def __init__(self, sheet: Path) -> None:
        self.path = journal_path(sheet)
        self.owner = as_annotator(sheet.stem)
        """The name that nameless labels go by."""
        self._sheet = sheet
        self._entries: list[JournalEntry] = []
        self._histories: dict[LabelSlot, list[JournalEntry]] = {}
        self._by_ids: dict[tuple[str, ...], list[LabelSlot]] = {}
        for entry in _read(self.path):
            self.add(entry)

    def add(self, entry: JournalEntry) -> None:
        self._entries.append(entry)
        if entry.slot not in self._histories:
            self._by_ids.setdefault(entry.slot[:3], []).append(entry.slot)
        self._histories.setdefault(entry.slot, []).append(entry)

    @contextmanager
    def saving(self) -> Iterator[None]:
        """What the block adds is on disk when it ends, or else is forgotten."""
        count = len(self._entries)
        try:
            yield
            if added := self._entries[count:]:
                with closing(Appender(self.path, _LINE_START, self._sheet)) as file:
                    file.append(map(_line, added))
        except BaseException:
            while len(self._entries) > count:
                self._histories[self._entries.pop().slot].pop()
            raise

    @property
    def slots(self) -> list[LabelSlot]:
        return [slot for slot, entries in self._histories.items() if entries]

    def slots_beside(self, slot: LabelSlot) -> list[LabelSlot]:
        """Everybody's on the same text. Without a fingerprint, the ids decide."""
        return [
            other
            for other in self._by_ids.get(slot[:3], ())
            if other.fingerprint == slot.fingerprint or not (other.fingerprint and slot.fingerprint)
        ]

    def history(self, slot: LabelSlot) -> list[JournalEntry]:
        return self._histories.get(slot, [])

    def row(self, slot: LabelSlot) -> LabelRow:
        """As a sheet should show it now."""
        where = f"{self.path} {slot.in_words}"
        if not (entries := self.history(slot)):
            return LabelRow(where, slot, LabelMark(), None)
        last = entries[-1]
        return LabelRow(where, slot, last.mark, last.draw, last.id, self.path)

    def position(self, slot: LabelSlot, entry_id: str) -> int:
        """In the slot's history; -1 for an entry that is not there."""
        return next((at for at, e in enumerate(self.history(slot)) if e.id == entry_id), -1)

    def mark_at(self, slot: LabelSlot, entry_id: str) -> LabelMark:
        at = self.position(slot, entry_id)
        return self.history(slot)[at].mark if at >= 0 else LabelMark()

    def shown_under(self, slot: LabelSlot, entry_id: str) -> Iterator[LabelMark]:
        """All that the slot's row has said, in turn, in copies where it names that entry."""
        for entry in self.history(slot):
            if entry.id == entry_id:
                yield entry.mark
            elif entry.in_sheet and entry.base == entry_id:
                yield entry.in_sheet

    def page_labels(self, slot: LabelSlot, since: str = "") -> tuple[Opinion, ...]:
        """The page's last answer, if it came after that entry, whatever has been typed over it."""
        labels, last = self._page_answer(slot)
        return labels if self.position(slot, last) > self.position(slot, since) else ()

    def page_note(self, slot: LabelSlot) -> str:
        return next((e.mark.note for e in reversed(self._standing(slot)) if not e.in_sheet), "")

    def typed_since_page(self, slot: LabelSlot) -> list[JournalEntry]:
        _, last = self._page_answer(slot)
        later = self.history(slot)[self.position(slot, last) + 1 :]
        return [entry for entry in later if entry.in_sheet]

    def undo(self, entry_id: str) -> LabelSlot | None:
        """Take back an entry. None if its slot has been changed since, which then stays."""
        entry = next((each for each in reversed(self._entries) if each.id == entry_id), None)
        if entry is None:
            return None
        *earlier, last = [None, *self._standing(entry.slot)]
        if last is not entry:
            return None
        before = earlier[-1].mark if earlier[-1] else LabelMark()
        self.add(JournalEntry(entry.slot, before, entry.draw, undoes=entry_id))
        return entry.slot

    def _standing(self, slot: LabelSlot) -> list[JournalEntry]:
        """The history, as if what was undone had not happened."""
        undone = {entry.undoes for entry in self.history(slot)}
        return [entry for entry in self.history(slot) if not (entry.undoes or entry.id in undone)]

    def _page_answer(self, slot: LabelSlot) -> tuple[tuple[Opinion, ...], str]:
        """With the id of the entry that gave it."""
        labels: tuple[Opinion, ...] = ()
        last, before = "", LabelMark()
        for entry in self._standing(slot):
            mark = entry.mark
            is_only_a_note = mark.labels == before.labels and mark.note != before.note
            if not (entry.in_sheet or is_only_a_note):
                # A conflict may hold what was typed too.
                typed = set(before.labels) - set(labels) if mark.is_conflict else set()
                labels, last = tuple(each for each in mark.labels if each not in typed), entry.id
            before = mark
        return labels, last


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
    slot = LabelSlot(*(str(line[name]) for name in LabelSlot._fields))
    return JournalEntry(
        slot._replace(annotator=as_annotator(slot.annotator)),
        _mark(line),
        Draw.parse(line["draw"]),
        in_sheet=_mark(line["in_sheet"]) if line["in_sheet"] else None,
        **{name: str(line[name]) for name in ("base", "undoes", "id", "time")},
    )


def _mark(cells: dict[str, Any]) -> LabelMark:
    return LabelMark(as_labels(cells["label"]), str(cells["note"]), str(cells.get("ruled_by", "")))
