"""The criteria that judges get wrong, and whether they get the same ones wrong."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import polars as pl

from ruverbench_cli.analysis.ranking import by_outputs
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.stats.agreement import error_overlap
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.judges.citations import explanation


@dataclass(frozen=True, slots=True)
class Mistake:
    run: str
    kind: str
    """`false_positive` or `false_negative`."""
    category: str
    case_id: str
    criterion_id: str
    criterion: str
    judge_reason: str
    label_reason: str
    alone: bool
    """There are other judges, and every one of them is right."""


@dataclass(frozen=True)
class ErrorAnalysis:
    dataset: Dataset
    results: list[RunResult]
    mistakes: list[Mistake]
    overlaps: dict[tuple[str, str], float | None]
    """By pair of run names."""

    @property
    def mean_overlap(self) -> float | None:
        values = [value for value in self.overlaps.values() if value is not None]
        return fmean(values) if values else None


@dataclass(frozen=True, slots=True)
class Disagreement:
    criterion: str
    disagreements: int
    labelled: int


def error_analyses(results: Sequence[RunResult]) -> list[ErrorAnalysis]:
    """One for each set of labelled outputs."""
    return [_analyse(group) for group in by_outputs([r for r in results if r.agreement])]


def _analyse(results: list[RunResult]) -> ErrorAnalysis:
    dataset = results[0].dataset
    others_right = sum(
        (r.against_labels["met"] == r.items["gold"]).fill_null(False).cast(int) for r in results
    )
    order = {name: at for at, name in enumerate(dataset.categories)}
    mistakes = []
    for result in results:
        is_alone = pl.lit(others_right) == max(1, len(results) - 1)
        items = result.against_labels.with_columns(alone=is_alone)
        wrong = items.filter(pl.col("met") != pl.col("gold")).to_dicts()
        for item in sorted(wrong, key=lambda item: (order[item["category"]], not item["met"])):
            key = (item["case_id"], item["criterion_id"])
            mistakes.append(
                Mistake(
                    result.name,
                    "false_positive" if item["met"] else "false_negative",
                    item["category"],
                    *key,
                    dataset.criterion(*key).text,
                    explanation(item),
                    dataset.gold[key].reason,
                    item["alone"],
                )
            )
    overlaps = {
        (first.name, second.name): error_overlap(first.paired_with(second))
        for first, second in combinations(results, 2)
    }
    return ErrorAnalysis(dataset, results, mistakes, overlaps)


def disputed_criteria(results: Sequence[RunResult]) -> list[Disagreement]:
    """Where judge and person differ, most often first. Tasks share a criterion by its text."""
    labelled: Counter[str] = Counter()
    disputed: Counter[str] = Counter()
    for result in results:
        both = result.against_labels.drop_nulls(["met", "gold"])
        for case_id, name, met, gold in both["case_id", "criterion_id", "met", "gold"].iter_rows():
            text = result.dataset.criterion(case_id, name).text
            labelled[text] += 1
            disputed[text] += met != gold
    disputes = [
        Disagreement(text, count, labelled[text]) for text, count in disputed.items() if count
    ]
    return sorted(disputes, key=lambda dispute: (-dispute.disagreements, dispute.labelled))
