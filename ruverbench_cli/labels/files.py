"""Reading people's label files, each with its journal, and telling whose each label is."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ruverbench_cli.core.errors import Problem
from ruverbench_cli.labels.journal import Journal, journal_path
from ruverbench_cli.labels.merging import merge_sheet
from ruverbench_cli.labels.rows import LabelRow, contradictions, read_rows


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
    return {p: (p.stem if stems.count(p.stem) == 1 else str(p)).casefold() for p in paths}


def rows_of(path: Path, owner: str, problems: list[Problem]) -> list[LabelRow]:
    """Neither the file nor its journal is changed."""
    rows = read_rows(path, problems)
    if journal_path(path).exists():
        merge = merge_sheet(rows, Journal(path))
        rows = [*merge.rows, *merge.lost_rows]
        problems.extend(Problem(str(path), remark, False) for remark in merge.remarks)
    return [replace(row, slot=row.slot._replace(annotator=row.annotator or owner)) for row in rows]
