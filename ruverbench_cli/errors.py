"""The one exception tree. Every message is written for the user, and names the fix if it can."""

from collections.abc import Sequence
from dataclasses import dataclass


class RuverbenchError(Exception):
    """A problem that the user can act on."""


class UsageError(RuverbenchError):
    """Options or settings that are wrong, or that do not go together."""


class InputError(RuverbenchError):
    """A file that cannot be used. The message names the file, and the line where there is one."""

    def as_problem(self) -> "Problem":
        where, _, message = str(self).partition(": ")
        return Problem(where, message)


class StorageError(RuverbenchError):
    """A file that cannot be written: locked, read-only, or on a full disk."""


class DownloadError(RuverbenchError):
    """The release or a model could not be fetched."""


class EndpointError(RuverbenchError):
    """A failure that every further call would meet too: credentials, quota, model or host."""


class BudgetError(RuverbenchError):
    """`--max-cost` or `--max-calls` was reached. The same command goes on from there."""


@dataclass(frozen=True, slots=True)
class Problem:
    """One finding of a check. Loaders collect these so that a user sees all of them at once."""

    where: str
    message: str
    fatal: bool = True

    def __str__(self) -> str:
        return f"{self.where}: {self.message}"


def raise_fatal(problems: Sequence[Problem], shown: int = 10) -> None:
    fatal = [str(problem) for problem in problems if problem.fatal]
    if len(fatal) > shown:
        fatal[shown:] = [f"... and {len(fatal) - shown} more; `ruverbench validate` lists them all"]
    if fatal:
        raise InputError("\n".join(fatal))
