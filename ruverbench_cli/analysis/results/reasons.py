"""Masking what a judge wrote after it was shown secrets: with `--no-mask`, or by another tool."""

from dataclasses import replace
from typing import Any

import polars as pl

from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.core.masking.masker import Masker
from ruverbench_cli.judges.view import View

_TEXTS = ("reason", "evidence", "error", "condition")


def with_masked_reasons(result: RunResult) -> RunResult:
    """With the case at hand, also a password that only its place in the log gives away."""
    was_masked = (
        result.run.parameters.get("mask", True) and not result.attempts["masked"].has_nulls()
    )
    if was_masked or result.dataset.is_release:
        return result
    items, names = result.items, [*_TEXTS, "citations"]
    rows = items.select(names).to_dicts()
    for number, places in items.group_by("case").agg("item").iter_rows():
        own, case = [rows[at] for at in places], result.dataset.cases[number]
        fields: list[tuple[dict[str, Any], str]] = [(r, n) for r in own for n in _TEXTS if r[n]]
        fields += [(citation, "quote") for row in own for citation in row["citations"] or ()]
        if fields:
            is_at_hand = result.dataset.outputs_loaded and case.output_hash
            mask = View(case).masked if is_at_hand else Masker().mask
            for (holder, name), text in zip(fields, mask([h[n] for h, n in fields]), strict=True):
                holder[name] = text
    return replace(result, items=items.with_columns(pl.DataFrame(rows, items.select(names).schema)))
