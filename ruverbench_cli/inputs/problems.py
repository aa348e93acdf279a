"""What loading finds, with what repeats said once and what matters most said first."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ruverbench_cli.core.errors import Problem, raise_fatal, report

log = logging.getLogger(__name__)

_SHOWN = 20
_NAMES_SHOWN = 12


@dataclass
class Findings:
    strict: bool = False
    """For `validate`: what a run would work around is an error, and wording is checked."""
    problems: list[Problem] = field(default_factory=list)
    _bad_files: list[Problem] = field(default_factory=list)
    _first: dict[str, Problem] = field(default_factory=dict)
    _counts: Counter[str] = field(default_factory=Counter)
    _lists: dict[tuple[Path, str], dict[str, None]] = field(default_factory=dict)

    def warn(self, where: str, message: str) -> None:
        self.problems.append(Problem(where, message, False))

    def bad_file(self, problem: Problem) -> None:
        """A file whose task goes ungraded."""
        self._bad_files.append(Problem(problem.where, problem.message, self.strict))

    def count(self, where: Callable[[], str], message: str) -> None:
        """A warning that many records may share, give or take its numbers."""
        kind = re.sub(r"\d[\d,]*", "#", message)
        if kind not in self._first:
            self._first[kind] = Problem(where(), message, False)
        self._counts[kind] += 1

    def note(self, where: str, message: str) -> None:
        """A warning about a whole file."""
        self._first[f"{where}: {message}"] = Problem(where, message, False)

    def name(self, path: Path, what: str, names: Iterable[str]) -> None:
        """Adds to one warning that lists names."""
        for name in names:
            self._lists.setdefault((path, what), {})[name] = None

    def unused(self, path: Path, names: Iterable[str]) -> None:
        self.name(path, "fields or columns that are not used", names)

    def all(self) -> list[Problem]:
        return [*self._bad_files, *self.problems, *self._summaries()]

    def report(self) -> None:
        """Raise the errors, or warn. Lesser warnings never crowd out a bad file."""
        raise_fatal(self.problems)
        _warn(self._bad_files, "files cannot be used")
        _warn(self._summaries(), "warnings")
        report(self.problems)

    def _summaries(self) -> list[Problem]:
        summaries = []
        for kind, first in self._first.items():
            count = self._counts[kind]
            more = f" ({count:,} like this in all)" if count > 1 else ""
            summaries.append(Problem(first.where, first.message + more, False))
        for (path, what), names in self._lists.items():
            shown = list(names) if self.strict else list(names)[:_NAMES_SHOWN]
            more = f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else ""
            summaries.append(Problem(str(path), f"{what}: {', '.join(shown)}{more}", False))
        return summaries


def _warn(problems: list[Problem], what: str) -> None:
    for problem in problems[:_SHOWN]:
        log.warning("%s", problem)
    if len(problems) > _SHOWN:
        log.warning("%d more %s; `ruverbench validate` lists them", len(problems) - _SHOWN, what)
