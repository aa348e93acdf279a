"""Which item a label is about. With a fingerprint it follows its text; without, its ids."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from ruverbench_cli.core.identities import label_fingerprint
from ruverbench_cli.core.records import Case, Criterion, Dataset
from ruverbench_cli.labels.rows import LabelRow

Place = tuple[Case, Criterion]


def is_about(row: LabelRow, dataset: Dataset) -> bool:
    """Whether it names that system."""
    return row.system in {None, dataset.system} or not dataset.system


class Places:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def named(self, row: LabelRow) -> Place | None:
        """In the system and case that the row names, though the criterion's id has changed."""
        case = self.dataset.by_id.get(row.key[0]) if is_about(row, self.dataset) else None
        if case is None:
            return None
        if row.fingerprint and case.label_hash:
            return _with_text(row, case, [case.label_hash]) or _as_formerly_read(row, case)
        return next(((case, c) for c in case.criteria if c.id == row.slot.criterion_id), None)

    def moved(self, row: LabelRow) -> Sequence[Place]:
        """Wherever else its text is, as after a log or its folder has been renamed."""
        if not row.fingerprint or self.dataset.is_release:
            return ()
        if found := self._by_fingerprint.get(row.fingerprint):
            return found
        # That takes reading each file again, so only namesakes are tried.
        namesakes = self._by_file_name.get(PurePosixPath(row.key[0]).name, [])
        # A report was an attempt of its own name, before the files beside it were read.
        namesakes = namesakes or self.dataset.tasks.get(row.key[0].rpartition("#")[0], [])
        return [place for case in namesakes if (place := _as_formerly_read(row, case))]

    @cached_property
    def _by_fingerprint(self) -> dict[str, list[Place]]:
        found: dict[str, list[Place]] = {}
        for case in self.dataset.cases:
            for criterion in case.criteria if case.label_hash else ():
                fingerprint = label_fingerprint(case.label_hash, criterion)
                found.setdefault(fingerprint, []).append((case, criterion))
        return found

    @cached_property
    def _by_file_name(self) -> dict[str, list[Case]]:
        found: dict[str, list[Case]] = {}
        for case in self.dataset.cases:
            found.setdefault(PurePosixPath(case.id).name, []).append(case)
        return found


def _as_formerly_read(row: LabelRow, case: Case) -> Place | None:
    return _with_text(row, case, case.former_hashes())


def _with_text(row: LabelRow, case: Case, hashes: Sequence[str]) -> Place | None:
    """Of two criteria with one text, the one that has the row's id."""
    criteria = sorted(case.criteria, key=lambda c: c.id != row.slot.criterion_id)
    prints = ((c, label_fingerprint(each, c)) for each in hashes for c in criteria)
    return next(((case, c) for c, fingerprint in prints if fingerprint == row.fingerprint), None)


class OtherText(NamedTuple):
    """Verdicts were given under an item's ids on another output, or on another criterion."""

    case_id: str
    criterion_id: str
    output_hash: str | None
    """None where it was the criterion that differed."""


def edited_among(others: Iterable[OtherText]) -> Callable[[Case, Criterion], bool]:
    """Tells whether ids have named several texts. Two readings of one file are one text."""
    outputs: dict[str, set[str]] = {}
    criteria = set()
    for case_id, criterion_id, output_hash in others:
        if output_hash is None:
            criteria.add((case_id, criterion_id))
        else:
            outputs.setdefault(case_id, set()).add(output_hash)

    def is_edited(case: Case, criterion: Criterion) -> bool:
        is_rewritten = case.id in outputs and not outputs[case.id] <= set(case.former_hashes())
        return is_rewritten or (case.id, criterion.id) in criteria

    return is_edited
