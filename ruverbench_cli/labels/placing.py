"""Which item a label is about."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ruverbench_cli.core.identities import label_fingerprint
from ruverbench_cli.core.records import Case, Criterion, Dataset
from ruverbench_cli.labels.rows import LabelRow


def is_about(row: LabelRow, dataset: Dataset) -> bool:
    return row.system in {None, dataset.system} or not dataset.system


def criterion_in(row: LabelRow, case: Case) -> Criterion | None:
    """A label stays with its text, though the criterion's id has changed."""
    named = next((c for c in case.criteria if c.id == row.slot.criterion_id), None)
    if not row.fingerprint or not case.label_hash:
        return named
    candidates = [named, *case.criteria] if named else case.criteria

    def found(hashes: Sequence[str]) -> Criterion | None:
        prints = ((c, label_fingerprint(each, c)) for each in hashes for c in candidates)
        return next((c for c, fingerprint in prints if fingerprint == row.fingerprint), None)

    return found([case.label_hash]) or found(case.former_hashes())


class OtherText(NamedTuple):
    """Verdicts were given under a case's id on another output, or on another criterion."""

    case_id: str
    output_hash: str | None
    """None where it was the criterion that differed."""


def edited_among(others: Iterable[OtherText]) -> Callable[[Case], bool]:
    """Tells whether a case has had several texts. Two readings of one file are one text."""
    hashes: dict[str, set[str | None]] = {}
    for other in others:
        hashes.setdefault(other.case_id, set()).add(other.output_hash)
    return lambda case: case.id in hashes and not hashes[case.id] <= set(case.former_hashes())
