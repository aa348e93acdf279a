"""Accuracy against cost."""

from collections.abc import Sequence
from dataclasses import dataclass

from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.stats.intervals import Interval


@dataclass(frozen=True, slots=True)
class CostPoint:
    name: str
    cost: float
    score: float
    interval: Interval
    is_efficient: bool
    """No other run is as cheap and as accurate while better on one of the two."""


def cost_points(results: Sequence[RunResult]) -> list[CostPoint]:
    """For the complete runs of one dataset that have labels and a known cost."""
    found = [
        (result.name, result.spend.cost, agreement.macro_bal_acc, agreement.interval)
        for result in results
        if result.is_complete
        and result.spend.cost is not None
        and (agreement := result.agreement)
        and agreement.macro_bal_acc is not None
        and agreement.interval
    ]

    def is_beaten(cost: float, score: float) -> bool:
        return any(c <= cost and s >= score and (c, s) != (cost, score) for _, c, s, _ in found)

    return [CostPoint(n, cost, score, i, not is_beaten(cost, score)) for n, cost, score, i in found]
