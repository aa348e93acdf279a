"""People labelling one sample, while its sheet and its tasks may change on disk."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from ruverbench_cli.core.errors import InputError, Problem, RuverbenchError, raise_fatal
from ruverbench_cli.core.files.text import stamp
from ruverbench_cli.judges.view import MASKED, Policy
from ruverbench_cli.labels.journal import Journal, JournalEntry, journal_path
from ruverbench_cli.labels.labelling import Opinions, is_disputed
from ruverbench_cli.labels.merging import Edit, merged, owners_of, rows_of
from ruverbench_cli.labels.rows import RULING, Draw, LabelMark, LabelRow, LabelSlot
from ruverbench_cli.labels.sample import ReviewItem, Sampling
from ruverbench_cli.labels.sheet import LabelSheet


@dataclass(frozen=True)
class _Inputs:
    sampling: Sampling
    others: Mapping[LabelSlot | None, Sequence[LabelRow]]
    """The rows of other people's files, by item."""
    paths: Sequence[Path]
    stamps: Mapping[Path, object]


class ReviewSession:
    """A change is safe once it is in the journal. The sheet follows as soon as it can."""

    def __init__(
        self,
        path: Path,
        others: Sequence[Path],
        load: Callable[[], Sampling],
        is_served: bool,
        policy: Policy = MASKED,
    ) -> None:
        """`others` are other people's label files, which are only read."""
        self.path, self._load, self.policy = path, load, policy
        self._other_files = owners_of([*others, path])
        self.owner = self._other_files.pop(path)
        """Whose the labels without an annotator are."""
        self.journal = Journal(path)
        # A sheet that is only ever filled in a spreadsheet has no second copy to merge with.
        self._keeps_journal = is_served or self.journal.path.exists()
        self.version = 0
        """Rises with every change."""
        self.problem = ""
        """Why the sheet or the tasks cannot be kept up with at the moment."""
        self._numbers: dict[LabelSlot, int] = {}
        self._read(_read_inputs(load, self._other_files))
        self.added = self._sheet.added
        self._sheet.save()

    @property
    def remarks(self) -> list[str]:
        return self._sheet.remarks

    @property
    def draw(self) -> Draw | None:
        return self._sheet.draw

    @property
    def items(self) -> list[ReviewItem]:
        return self._sheet.items

    @property
    def outputs(self) -> list[list[ReviewItem]]:
        """The items, grouped by the output that they are about."""
        by_output = groupby(self.items, lambda item: (item.slot.system, item.case.id))
        return [list(items) for _, items in by_output]

    def number_of(self, item: ReviewItem) -> int:
        """Never reused, so that a page which shows old text cannot label the new."""
        return self._numbers[item.slot]

    def has_had(self, number: int) -> bool:
        return number < len(self._numbers)

    def item(self, number: int) -> ReviewItem | None:
        return next((item for item in self.items if self.number_of(item) == number), None)

    def row(self, item: ReviewItem, person: str) -> LabelRow | None:
        """Of a person's rows in this sheet, the one that scoring would use."""
        rows = [row for row in self._sheet.rows_about(item) if self._person(row) == person]
        rows.sort(key=lambda row: (bool(row.mark.labels), bool(row.note)))
        return rows[-1] if rows else None

    def mark(self, item: ReviewItem, person: str) -> LabelMark:
        row = self.row(item, person)
        return row.mark if row else LabelMark()

    def opinions(self, item: ReviewItem) -> Opinions:
        rows = [*self._inputs.others.get(item.slot, ()), *self._sheet.rows_about(item)]
        return {self._person(row): row for row in rows if row.mark.labels}

    @property
    def people(self) -> list[str]:
        """Those who have a label in this sheet, or rows with their name."""
        rows = (row for item in self.items for row in self._sheet.rows_about(item))
        return sorted({self._person(row) for row in rows if row.annotator or row.mark.labels})

    @property
    def blank(self) -> int:
        """The items that nobody has given a clear label."""
        opinions = (self.opinions(item).values() for item in self.items)
        return sum(all(row.mark.label is None for row in rows) for rows in opinions)

    @property
    def conflicts(self) -> int:
        rows = (row for item in self.items for row in self._sheet.rows_about(item))
        return len({row.slot for row in rows if row.mark.is_conflict})

    def has_finished(self, person: str) -> bool:
        rows = (self.opinions(item).get(person) for item in self.items)
        return all(row and not row.mark.is_conflict for row in rows)

    def may_rule(self, ruler: str) -> bool:
        """Disputes show people's labels. A ruler without a name may be anyone in this sheet."""
        labellers = set(self.people) - {RULING}
        if not ruler:
            return all(map(self.has_finished, labellers))
        labellers.update(name for item in self.items for name in self.opinions(item))
        return ruler not in labellers or self.has_finished(ruler)

    def may_see_verdicts(self, person: str, ruler: str) -> bool:
        if person == RULING:
            return self.may_rule(ruler) and not self.blank
        return self.has_finished(person)

    def needs_ruling(self, item: ReviewItem) -> bool:
        """Whether or not it has had one."""
        opinions = self.opinions(item)
        return RULING in opinions or is_disputed(opinions)

    def sync(self) -> None:
        """Take in what has changed on disk, and write the sheet if it is behind."""
        problem = ""
        try:
            if self._inputs.stamps != _stamps(self._inputs.paths):
                self._read(_read_inputs(self._load, self._other_files))
        except RuverbenchError as error:
            problem = f"The page still shows the earlier text. {error}"
        try:
            if self._sheet.is_outdated:
                self._read(self._inputs)
            self._sheet.save()
        except RuverbenchError as error:
            problem = f"Labels are safe in {self.journal.path}, and the sheet will follow. {error}"
        if problem != self.problem:
            self.problem = problem
            self.version += 1

    def record(self, item: ReviewItem, person: str, edit: Edit, seen: str | None) -> LabelRow:
        """`seen` is the entry that the person was looking at; None stands for the latest."""
        with self.journal.saving():
            slot = self._enter(item, person, edit, seen)
        self._show([slot])
        return self.journal.row(slot)

    def undo(self, entry_id: str) -> bool:
        with self.journal.saving():
            slot = self.journal.undo(entry_id)
        self._show([slot] if slot else [])
        return slot is not None

    def claim(self, person: str) -> None:
        """Put a person's name to the labels that have none."""
        slots = []
        with self.journal.saving():
            for item in self.items:
                mark = self.mark(item, self.owner)
                if person != self.owner and not mark.is_blank:
                    edit = Edit(mark.labels or None, mark.note or None)
                    slots.append(self._enter(item, self.owner, Edit((), ""), None))
                    slots.append(self._enter(item, person, edit, ""))
        self._show(slots)

    def _enter(self, item: ReviewItem, person: str, edit: Edit, seen: str | None) -> LabelSlot:
        row = self.row(item, person)
        if row is None:
            slot = item.slot._replace(annotator="" if person == self.owner else person)
        elif row.fingerprint or self.journal.history(row.slot):
            slot = row.slot
        else:
            slot = row.slot._replace(fingerprint=item.slot.fingerprint)
        held = self.journal.row(slot)
        base = held.journal_id if seen is None else seen
        mark = merged(self.journal.mark_at(slot, base), held.mark, edit)
        self.journal.add(JournalEntry(slot, mark, self._sheet.draw, base))
        return slot

    def _show(self, slots: Sequence[LabelSlot]) -> None:
        for slot in slots:
            self._sheet.put(self.journal.row(slot))
        self.version += 1
        self.sync()

    def _person(self, row: LabelRow) -> str:
        return row.annotator or self.owner

    def _read(self, inputs: _Inputs) -> None:
        journal = self.journal if self._keeps_journal else None
        others = [row for rows in inputs.others.values() for row in rows]
        self._sheet = LabelSheet(self.path, journal, inputs.sampling, others, self.policy)
        self._inputs = inputs
        for item in self.items:
            self._numbers.setdefault(item.slot, len(self._numbers))
        self.version += 1


def _read_inputs(load: Callable[[], Sampling], owners: Mapping[Path, str]) -> _Inputs:
    sampling = load()
    paths = [*owners, *map(journal_path, owners)]
    paths += [path for dataset in sampling.datasets for path in dataset.files]
    stamps = _stamps(paths)
    problems: list[Problem] = []
    others: dict[LabelSlot | None, list[LabelRow]] = {}
    for path, owner in owners.items():
        for row in rows_of(path, owner, problems):
            item = sampling.item_of(row)
            others.setdefault(item.slot if item else None, []).append(row)
    raise_fatal(problems)
    return _Inputs(sampling, others, paths, stamps)


def _stamps(paths: Sequence[Path]) -> dict[Path, object]:
    stamps: dict[Path, object] = {}
    for path in paths:
        for file in path.rglob("*") if path.is_dir() else [path]:
            with suppress(InputError):
                stamps[file] = stamp(file)
    return stamps
