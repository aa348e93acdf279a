"""How often each rule of a checklist is broken, by the logs' own time, over all evaluations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import PurePosixPath

import numpy as np
import polars as pl

from ruverbench_cli.analysis.results.naming import judge_label
from ruverbench_cli.analysis.results.result import IS_MISSING, RunResult
from ruverbench_cli.analysis.slices import Unit, first_day, local_time, period_name
from ruverbench_cli.analysis.stats.intervals import Interval, wilson
from ruverbench_cli.analysis.stats.trend import Trend, trends
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.identities import criterion_hash
from ruverbench_cli.core.records import CHECKS, Case, Criterion, Run

DAYS_UP_TO = 21
_BROKEN = pl.col("met") == (pl.col("points") < 0)
_COUNTS = (
    pl.col("broken").sum(),
    pl.col("broken").count().alias("logs"),
    pl.col("met_na").sum(),
    pl.col("missing").sum(),
)


@dataclass(frozen=True, slots=True)
class Rate:
    broken: int = 0
    logs: int = 0
    """Those where the rule applied and has a verdict."""
    not_applicable: int = 0
    missing: int = 0

    @property
    def share(self) -> float | None:
        return self.broken / self.logs if self.logs else None

    @property
    def interval(self) -> Interval | None:
        return wilson(self.broken / self.logs, self.logs) if self.logs else None


@dataclass(frozen=True, slots=True)
class RuleTrend:
    """One rule under one judge."""

    criterion: Criterion
    judge: str
    is_current: bool
    """Whether the checklist had the rule when it was last judged."""
    total: Rate
    periods: dict[date, Rate]
    """By their first days."""
    halves: tuple[float, float] | None
    """The rate in the earlier half of its logs, and in the later."""
    trend: Trend


@dataclass(frozen=True, slots=True)
class ChecklistTrend:
    checklist: str
    unit: Unit
    periods: dict[date, str]
    """The first day and the name of each that has logs, in order."""
    rules: list[RuleTrend]
    """The rising ones, and then the most broken."""
    systems: list[str]
    logs: int
    untimed: int


def rule_trends(history: Sequence[RunResult], unit: Unit | None = None) -> list[ChecklistTrend]:
    """For each checklist that was judged on timed logs. `history` is oldest first."""
    lists: dict[str, list[RunResult]] = {}
    for result in history:
        if result.dataset.is_checklist_alone:
            lists.setdefault(result.dataset.name, []).append(result)
    found = [each for name, own in lists.items() if (each := _of_checklist(name, own, unit))]
    if unit and not found:
        raise UsageError(
            f"--by {unit} needs a checklist that was judged on logs which record their time"
        )
    return found


@dataclass
class _Logs:
    """Numbers the sessions, so that one which has grown, moved or been copied is still one."""

    times: list[datetime] = field(default_factory=list)
    _known: dict[tuple[object, ...], set[int]] = field(default_factory=dict)

    def numbers(self, cases: Sequence[Case]) -> list[int | None]:
        """Of one evaluation's cases, which are all different logs. None for one without a time."""
        times = {at: time for at, case in enumerate(cases) if (time := local_time(case))}
        keys = {at: [(time, *key) for key in _names(cases[at])] for at, time in times.items()}
        found: dict[int, int] = {}
        taken: set[int] = set()
        for of_one_kind in zip(*keys.values(), strict=True):
            for at, key in zip(keys, of_one_kind, strict=True):
                if at not in found and (free := self._known.get(key, set()) - taken):
                    found[at] = min(free)
                    taken.add(found[at])
        for at, time in times.items():
            if at not in found:
                found[at] = len(self.times)
                self.times.append(time)
            for key in keys[at]:
                self._known.setdefault(key, set()).add(found[at])
        return [found.get(at) for at in range(len(cases))]


def _names(case: Case) -> Iterator[tuple[object, ...]]:
    """What tells apart the logs that began at one time, the surest first."""
    yield "id", case.id
    yield "text", case.output_hash
    yield "moved", PurePosixPath(case.id).name, case.input_hash


_Line = tuple[str, bool, Run | None]
"""A rule's content, whether it is a penalty, and its judge unless code decides it."""


def _line(criterion: Criterion, run: Run) -> _Line:
    return criterion_hash(criterion), criterion.points < 0, None if criterion.check else run.grader


def _of_checklist(
    name: str, history: Sequence[RunResult], unit: Unit | None
) -> ChecklistTrend | None:
    logs, frames = _Logs(), []
    lines: dict[_Line, int] = {}
    criteria: dict[int, Criterion] = {}
    is_timed: dict[tuple[str, str], bool] = {}
    for result in history:
        cases, own = result.dataset.cases, {}
        numbers = logs.numbers(cases)
        for case, number in zip(cases, numbers, strict=True):
            key = result.run.system, case.id
            is_timed[key] = is_timed.get(key, False) or number is not None
        for criterion in _rules(result):
            own[criterion.id] = lines.setdefault(_line(criterion, result.run), len(lines))
            criteria[own[criterion.id]] = criterion
        frames.append(
            result.items.select(
                "met_na",
                line=pl.col("criterion_id").replace_strict(own, return_dtype=pl.UInt32),
                log=pl.lit(pl.Series(numbers, dtype=pl.UInt32).gather(result.items["case"])),
                broken=_BROKEN,
                missing=IS_MISSING,
            )
        )
    if not logs.times:
        return None
    days = [time.date() for time in logs.times]
    unit = unit or ("day" if (max(days) - min(days)).days < DAYS_UP_TO else "week")
    starts = [first_day(day, unit) for day in days]
    when = pl.DataFrame({"time": [time.timestamp() for time in logs.times], "start": starts})
    verdicts = pl.concat(frames).unique(["line", "log"], keep="last", maintain_order=True)
    verdicts = verdicts.join(when.with_row_index("log"), on="log").sort("time", "log")
    # Two folders may each have a checklist of this name.
    latest = {result.dataset.checklist_path: result for result in history}.values()
    current = {criterion_hash(criterion) for result in latest for criterion in _rules(result)}
    judges = _judge_names([run for *_, run in lines])
    parts = {n: p for (n,), p in sorted(verdicts.partition_by("line", as_dict=True).items())}
    judged = [part.drop_nulls("broken") for part in parts.values()]
    series = [(part["time"].to_numpy(), part["broken"].to_numpy()) for part in judged]
    rules = [
        RuleTrend(
            *(criteria[line], judges[line], criterion_hash(criteria[line]) in current),
            Rate(*part.select(_COUNTS).row(0)),
            {day: Rate(*counts) for day, *counts in part.group_by("start").agg(_COUNTS).rows()},
            _halves(broken.tolist()),
            trend,
        )
        for (line, part), (_, broken), trend in zip(
            parts.items(), series, trends(series), strict=True
        )
    ]
    rules.sort(key=lambda rule: (rule.trend.direction != "rising", -rule.total.broken))
    periods = {start: period_name(start, unit) for start in sorted(set(starts))}
    systems = list(dict.fromkeys(system for (system, _), has in is_timed.items() if has))
    untimed = list(is_timed.values()).count(False)
    return ChecklistTrend(name, unit, periods, rules, systems, len(days), untimed)


def _rules(result: RunResult) -> tuple[Criterion, ...]:
    """A checklist asks the same of every log."""
    return result.dataset.cases[0].criteria if result.dataset.cases else ()


def _judge_names(runs: Sequence[Run | None]) -> list[str]:
    """With the prompt, where nothing else tells two apart."""
    labels = {run: judge_label(run) if run else CHECKS for run in runs}
    shared = {label for label in labels.values() if list(labels.values()).count(label) > 1}
    return [
        labels[run] + (f" [{run.prompt_hash[:6]}]" if run and labels[run] in shared else "")
        for run in runs
    ]


def _halves(broken: Sequence[bool]) -> tuple[float, float] | None:
    half = len(broken) // 2
    return (float(np.mean(broken[:half])), float(np.mean(broken[half:]))) if half else None
