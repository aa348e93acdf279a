"""The result of grading one output."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from ruverbench_cli.analysis.stats.rubric import full_marks, unclipped_score
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import NOT_APPLICABLE, Criterion, Verdict


@dataclass(frozen=True)
class CriterionVerdict(Verdict):
    criterion: Criterion = field(kw_only=True)

    def __bool__(self) -> NoReturn:
        raise UsageError("a verdict is neither true nor false; write `verdict.met is True`")


@dataclass(frozen=True)
class Grade:
    score: float | None
    """From 0 to 1. None when a verdict is missing, or when no criterion applies."""
    verdicts: list[CriterionVerdict]
    """One for each criterion, in their order."""
    raw_score: float | None = field(kw_only=True)
    """`score` before it is held at 0, so that every penalty counts."""
    is_blank: bool = field(default=False, kw_only=True)
    """Whether the output was empty, or only reasoning. No judge is asked about such a one."""

    @property
    def is_complete(self) -> bool:
        return all(verdict.answer is not None for verdict in self.verdicts)

    @property
    def error(self) -> str:
        """Why verdicts are missing. Empty when the grade is complete."""
        causes = (each.error or each.status for each in self.verdicts if each.answer is None)
        return "; ".join(dict.fromkeys(causes))

    def __bool__(self) -> NoReturn:
        raise UsageError(
            "a grade is neither true nor false; write `grade.score == 1`, or `grade.is_complete`"
        )


def grade_of(verdicts: list[CriterionVerdict], is_blank: bool = False) -> Grade:
    raw = _raw_score(verdicts)
    return Grade(None if raw is None else max(0.0, raw), verdicts, raw_score=raw, is_blank=is_blank)


def _raw_score(verdicts: Sequence[CriterionVerdict]) -> float | None:
    """Without a frame, which for one case costs more than its call."""
    counted = [
        (verdict.criterion, verdict.met)
        for verdict in verdicts
        if verdict.status != NOT_APPLICABLE
        and (verdict.criterion.points or verdict.criterion.required)
    ]
    if not counted or any(met is None for _, met in counted):
        return None
    earned = [criterion.points for criterion, met in counted if met]
    positive = sum(criterion.points for criterion, _ in counted if criterion.points > 0)
    penalties = -sum(criterion.points for criterion, _ in counted if criterion.points < 0)
    if any(criterion.required and met == (criterion.points < 0) for criterion, met in counted):
        # Its gains are forfeit. Its penalties stand, or further faults would be free.
        return float(sum(each for each in earned if each < 0) / full_marks(positive, penalties))
    return float(unclipped_score(sum(earned), positive, penalties))
