"""A table of runs, with their ranks and ties."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from ruverbench_cli.analysis.ranking import Entry
from ruverbench_cli.report.document import NONE, Table


def with_ranks(table: Table, entries: Sequence[Entry]) -> Table:
    rows = [
        [str(entry.rank or NONE), *row, _ranges(entry.tied_with)]
        for entry, row in zip(entries, table.rows, strict=True)
    ]
    columns = ["#", *table.columns, "Tied with"]
    return replace(table, columns=columns, rows=rows, text_columns=(1, len(columns) - 1))


def _ranges(ranks: Sequence[int]) -> str:
    runs = [
        [rank for _, rank in run] for _, run in groupby(enumerate(ranks), lambda p: p[1] - p[0])
    ]
    return ", ".join(f"{r[0]}-{r[-1]}" if len(r) > 1 else str(r[0]) for r in runs) or NONE
