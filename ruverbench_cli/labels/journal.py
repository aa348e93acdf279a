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
from ruverbench_cli.labels.rows import LabelRow, Mark, Slot, as_labels
from ruverbench_cli.labels.sample import Draw

_FORMAT_VERSION = 1
_LINE_START = b'{"v":'


def _new_id() -> str:
    # The letter keeps it text in a spreadsheet.
    return f"j{secrets.token_hex(5)}"


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True, slots=True)
class Entry:
    slot: Slot
    mark: Mark
    """What the slot holds from now on."""
    draw: Draw | None
    base: str = ""
    """The entry that the page or the sheet was showing when it was changed."""
    in_sheet: Mark | None = None
    """For a change that came from the sheet: what its row said."""
    undoes: str = ""
    id: str = field(default_factory=_new_id)
    time: str = field(default_factory=_now)


def journal_path(sheet: Path) -> Path:
    target = sheet.resolve() if sheet.is_symlink() else sheet
    return target.with_name(f"{target.name}.journal")


class Journal:
    """What is added stays in memory, unless it is added while `saving`."""

    def __init__(self, sheet: Path) -> None:
        self.path = journal_path(sheet)
        self._entries: list[Entry] = []
        self._histories: dict[Slot, list[Entry]] = {}
        for entry in _read(self.path):
            self.add(entry)

    def add(self, entry: Entry) -> None:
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
    def slots(self) -> list[Slot]:
        return [slot for slot, entries in self._histories.items() if entries]

    def history(self, slot: Slot) -> list[Entry]:
        return self._histories.get(slot, [])

    def row(self, slot: Slot) -> LabelRow:
        """As a sheet should show it now."""
        where = f"{self.path}:{slot.case_id} / {slot.criterion_id}"
        if not (entries := self.history(slot)):
            return LabelRow(where, slot, Mark(), None)
        return LabelRow(where, slot, entries[-1].mark, entries[-1].draw, entries[-1].id)

    def mark_at(self, slot: Slot, entry_id: str) -> Mark:
        return next((entry.mark for entry in self.history(slot) if entry.id == entry_id), Mark())

    def undo(self, entry_id: str) -> Slot | None:
        """Take back an entry. None if its slot has been changed since, which then stays."""
        entry = next((each for each in reversed(self._entries) if each.id == entry_id), None)
        if entry is None:
            return None
        history = self.history(entry.slot)
        undone = {each.undoes for each in history}
        *earlier, last = [None, *(e for e in history if not (e.undoes or e.id in undone))]
        if last is not entry:
            return None
        before = earlier[-1].mark if earlier[-1] else Mark()
        self.add(Entry(entry.slot, before, entry.draw, undoes=entry_id))
        return entry.slot


def _line(entry: Entry) -> dict[str, Any]:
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


def _cells(mark: Mark) -> dict[str, str]:
    return {"label": mark.label_cell, "note": mark.note, "ruled_by": mark.ruled_by}


def _read(path: Path) -> Iterator[Entry]:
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


def _entry(line: dict[str, Any]) -> Entry:
    return Entry(
        Slot(*(str(line[name]) for name in Slot._fields)),
        _mark(line),
        Draw.parse(line["draw"]),
        in_sheet=_mark(line["in_sheet"]) if line["in_sheet"] else None,
        **{name: str(line[name]) for name in ("base", "undoes", "id", "time")},
    )


def _mark(cells: dict[str, Any]) -> Mark:
    return Mark(as_labels(cells["label"]), str(cells["note"]), str(cells.get("ruled_by", "")))
