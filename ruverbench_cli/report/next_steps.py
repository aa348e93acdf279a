"""The commands that follow a review."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class NextSteps:
    score: str
    tune: str
    stand_in: str
    """The name that the commands give to a log that is not known; else empty."""
