"""The result of grading one output."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ruverbench_cli.core.records import NOT_APPLICABLE, Criterion, Verdict


@dataclass(frozen=True)
class CriterionVerdict(Verdict):
    criterion: Criterion = field(kw_only=True)


@dataclass(frozen=True)
class Grade:
    score: float | None
    """From 0 to 1. None when a verdict is missing, or when no criterion applies."""
    verdicts: list[CriterionVerdict]
    """One for each criterion, in their order."""

    @property
    def is_complete(self) -> bool:
        return all(verdict.answer is not None for verdict in self.verdicts)


def case_score(verdicts: Sequence[CriterionVerdict]) -> float | None:
    """The formula of `stats.rubric.case_scores`. A frame for one case costs more than its call."""
    counted = [
        (verdict.criterion, verdict.met)
        for verdict in verdicts
        if verdict.status != NOT_APPLICABLE
        and (verdict.criterion.points or verdict.criterion.required)
    ]
    if not counted or any(met is None for _, met in counted):
        return None
    if any(criterion.required and met == (criterion.points < 0) for criterion, met in counted):
        return 0.0
    earned = sum(criterion.points for criterion, met in counted if met)
    positive = sum(criterion.points for criterion, _ in counted if criterion.points > 0)
    penalties = -sum(criterion.points for criterion, _ in counted if criterion.points < 0)
    if positive:
        return max(0.0, earned / positive)
    return 1 + earned / penalties if penalties else 1.0
