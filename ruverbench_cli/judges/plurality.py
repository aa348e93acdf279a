"""The commonest answer, from columns that count each: `yes`, `no` and `na` (not applicable)."""

import polars as pl

_COUNTS = ("yes", "no", "na")
_MOST = pl.max_horizontal(_COUNTS)
LEAD = 2 * _MOST + pl.min_horizontal(_COUNTS) - pl.sum_horizontal(_COUNTS)
"""The highest count less the middle one."""


def winner(is_decided: pl.Expr) -> dict[str, pl.Expr]:
    """The columns `met` and `met_na`. Only an answer with a lead may be decided."""
    is_na = (is_decided & (pl.col("na") == _MOST)).fill_null(False)
    return {"met": pl.when(is_decided & ~is_na).then(pl.col("yes") == _MOST), "met_na": is_na}
