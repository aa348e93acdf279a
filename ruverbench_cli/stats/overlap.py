"""Whether two judges err on the same criteria."""

import polars as pl


def error_overlap(pairs: pl.DataFrame) -> float | None:
    """The Jaccard index of the errors of `met` and `other`, averaged over categories.

    A category in which neither errs has no index; None if that is so of all.
    """
    first, second = pl.col("met") != pl.col("gold"), pl.col("other") != pl.col("gold")
    indexes = (
        pairs.drop_nulls(["gold", "met", "other"])
        .filter(first | second)
        .group_by("category", maintain_order=True)
        .agg(index=(first & second).mean())["index"]
    )
    return float(indexes.to_numpy().mean()) if len(indexes) else None
