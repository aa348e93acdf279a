"""A run's calls in the log, turned into a tariff for each of its outputs."""

import numpy as np
import polars as pl

from ruverbench_cli.backends.base import Usage, estimate_tokens
from ruverbench_cli.backends.flow.budget import TYPICAL_REPLY_TOKENS
from ruverbench_cli.backends.prices import own_cost
from ruverbench_cli.config import Price
from ruverbench_cli.judging.rendering import plain
from ruverbench_cli.records import ANSWERED, Case
from ruverbench_cli.results.run_result import RunResult

Bill = tuple[float, float, float]
"""The `opening`, `each_call` and `call_size` of a `Tariff`."""
UNKNOWN: Bill = (np.nan, np.nan, 1.0)

_TOKENS = ("prompt_tokens", "cached_tokens", "cache_write_tokens", "completion_tokens")


def has_usage(result: RunResult) -> bool:
    """Another tool's lines may say nothing of their calls."""
    return not _calls(result).is_empty()


def bills(result: RunResult, cases: set[str], price: Price | None) -> dict[str, Bill]:
    """By case id. Empty where the price of a call that was answered is unknown."""
    if not has_usage(result):
        return {name: _from_text(result.dataset.by_id[name], price) for name in cases if price}
    calls = _calls(result).join(result.items["item", "case_id"], on="item")
    # Another tool's line without a verdict may share a call that was billed.
    unpaid = ["not_judged"] if result.run.source_file else ["not_judged", "error"]
    judged = result.items.filter(~pl.col("status").is_in(unpaid))["case_id"].value_counts()
    sizes = dict(judged.iter_rows())
    calls = calls.filter(pl.col("case_id").is_in(cases & sizes.keys()))
    by_case = calls.group_by("case_id").agg("cost", *_TOKENS)
    found = {}
    for name, costs, *tokens in by_case.iter_rows():
        usages = list(map(Usage, *tokens))
        if price and None in costs:
            costs = [own_cost(price, "", each) for each in usages]
        if None in costs:
            return {}
        found[name] = _bill(costs, [each.cached_tokens for each in usages], sizes[name], result)
    return found


def _calls(result: RunResult) -> pl.DataFrame:
    """The lines that carry a call's usage. A failure that was not billed is no call."""
    is_billed = (pl.sum_horizontal(_TOKENS) > 0) | (pl.col("cost").fill_null(0) > 0)
    is_free = pl.col("met").is_not_null() & (
        pl.col("cost").is_not_null() & (pl.col("cost").sum() == 0)
    )
    is_unreported = pl.col("met").is_not_null() & (pl.col("calls") > 0)
    # Two logs may both hold an answer, and a run needs it once.
    is_answer = pl.col("status").cast(pl.String).is_in(ANSWERED)
    is_needed = ~is_answer | pl.struct("item", "sample", is_answer).is_last_distinct()
    return result.attempts.filter(is_needed, is_billed | is_free | is_unreported)


def _bill(costs: list[float], cached: list[int], criteria: int, result: RunResult) -> Bill:
    opening = 0.0
    if any(cached) and len(costs) > 1:
        coldest = costs[int(np.argmin(cached))]
        opening = max(0.0, coldest - (sum(costs) - coldest) / (len(costs) - 1))
    # Votes make several calls of one, and another tool may not say how many criteria share one.
    size = max(result.run.batch_size, -(-criteria // len(costs)))
    return opening, (sum(costs) - opening) / -(-criteria // size), size


def _from_text(case: Case, price: Price) -> Bill:
    """A call for each criterion, with nothing cached."""
    work = case.load()
    if not work.output:
        return UNKNOWN
    texts = (plain(work.input), plain(work.output), work.tools, case.criteria[0].text)
    usage = Usage(sum(map(estimate_tokens, texts)), completion_tokens=TYPICAL_REPLY_TOKENS)
    return 0.0, own_cost(price, "", usage), 1.0
