"""The criteria that one system meets and another does not. A label overrules the judge."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from ruverbench_cli.analysis.people import with_labels
from ruverbench_cli.analysis.results.result import IS_MISSING, RunResult

SAME_ITEM = ["task_id", "criterion_hash", "points", "required", "copy"]
_OVERRULED = "A person's label overrules the judge."
_IS_FLIPPED = pl.col("met") != pl.col("met_after")


@dataclass(frozen=True, slots=True)
class Flip:
    case_id: str
    criterion_id: str
    criterion: str
    points: float
    now_met: bool
    baseline_reason: str
    candidate_reason: str
    by_label: bool = False
    """People's labels confirm it, or overrule the judge on one side."""

    @property
    def is_gain(self) -> bool:
        return self.now_met == (self.points >= 0)

    @property
    def kind(self) -> str:
        return "gained" if self.is_gain else "lost"


class Flips(NamedTuple):
    flips: list[Flip]
    """The losses first."""
    dismissed: int
    """Those of the judge that labels overrule."""
    compared: int
    """The items that the judge answered for both."""


def flips_between(
    base: RunResult, other: RunResult, ours: pl.DataFrame, theirs: pl.DataFrame
) -> Flips:
    """Among their aligned items."""
    judged = _side_by_side(ours, theirs)
    flipped = _side_by_side(_overruled(ours, base), _overruled(theirs, other)).filter(_IS_FLIPPED)
    columns = ("points", "met_after", "reason", "reason_after")
    is_by_label = pl.any_horizontal(
        "is_overruled", "is_overruled_after", pl.all_horizontal("is_labelled", "is_labelled_after")
    )
    flips = [
        Flip(case_id, name, base.dataset.criterion(case_id, name).text, *rest)
        for case_id, name, *rest in flipped.select(
            "case_id", "criterion_id", *columns, is_by_label
        ).iter_rows()
    ]
    flips.sort(key=lambda flip: (flip.is_gain, not flip.by_label, -abs(flip.points)))
    dismissed = judged.filter(_IS_FLIPPED).join(flipped, on=["item", "met"], how="anti")
    return Flips(flips, dismissed.height, judged.height)


def _overruled(items: pl.DataFrame, result: RunResult) -> pl.DataFrame:
    reason = pl.col("reason") if "reason" in items.columns else pl.lit("")
    return with_labels(items, result).with_columns(
        reason=pl.when("is_overruled").then(pl.lit(_OVERRULED)).otherwise(reason)
    )


def _side_by_side(ours: pl.DataFrame, theirs: pl.DataFrame) -> pl.DataFrame:
    """The items that both have an answer to."""
    ours, theirs = ours.filter(~IS_MISSING), theirs.filter(~IS_MISSING)
    return ours.join(theirs, on=["case_id", *SAME_ITEM], suffix="_after", maintain_order="left")
