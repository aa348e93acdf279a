"""The options of every command that reads stored verdicts."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

from ruverbench_cli.analysis.results.latest import latest, of_meant_judge
from ruverbench_cli.analysis.results.loading import load_history, load_results
from ruverbench_cli.analysis.results.naming import named
from ruverbench_cli.analysis.results.result import Missing, RunResult
from ruverbench_cli.analysis.results.sources import Selection
from ruverbench_cli.analysis.stats.rubric import Clip
from ruverbench_cli.benchmark.release import name_of_rubric
from ruverbench_cli.cli import options
from ruverbench_cli.cli.options import DEFAULT_LOG, option
from ruverbench_cli.cli.output import say
from ruverbench_cli.core.config import load_settings
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.core.window import Window, window_of
from ruverbench_cli.report.history import evaluations_text
from ruverbench_cli.report.screen import Steps
from ruverbench_cli.runs.store import is_own_log

ByField = Annotated[
    str | None,
    option(
        "Data",
        "A row for each criterion, task, value of a task's field, or log's agent, model, project, "
        "day or week.",
        metavar="FIELD",
    ),
]


@dataclass(frozen=True)
class Reading:
    files: options.Files = None
    domain: options.Domain = None
    subset: options.Subset = False
    tasks: options.Tasks = None
    responses: options.Responses = None
    checklist: options.Checklist = None
    labels: options.Labels = None
    limit: options.Limit = None
    data_dir: options.DataDir = None
    run: Annotated[
        list[str] | None,
        option("Data", "Only this run, system, judge or evaluation; repeatable.", metavar="NAME"),
    ] = None
    clip: Annotated[
        Clip,
        option(
            "Data", "Clip each task's score, or only the mean (HealthBench).", metavar="task|mean"
        ),
    ] = "task"
    since: options.Since = None
    until: options.Until = None

    @cached_property
    def window(self) -> Window | None:
        return window_of(self.since, self.until)

    @property
    def paths(self) -> list[Path]:
        return self.files or [DEFAULT_LOG]

    @property
    def own_logs(self) -> list[Path]:
        """Those that can be added to. Beside other tools' files, the default log stands in."""
        return list(filter(is_own_log, self.paths)) or [DEFAULT_LOG]

    @property
    def steps(self) -> Steps:
        named: dict[str, Sequence[object] | None] = {
            "--domain": [self.domain],
            "--tasks": [self.tasks],
            "--responses": self.responses,
            "--checklist": [self.checklist and name_of_rubric(self.checklist)],
            "--labels": self.labels,
            "--limit": [self.limit],
            "--data-dir": [self.data_dir],
            "--run": self.run,
            "--clip": [self.clip] * (self.clip != "task"),
            "--since": [self.since],
            "--until": [self.until],
        }
        words = [w for name, values in named.items() for v in values or () if v for w in (name, v)]
        logs = [] if self.paths == [DEFAULT_LOG] else self.paths
        return Steps([*map(str, [*logs, *words]), *["--subset"] * self.subset])

    def inputs(self, results: Sequence[RunResult]) -> list[Path | None]:
        """Every file that was read, those that the log pointed to included."""
        found = [path for result in results for path in result.dataset.files]
        return [*self.paths, *(self.labels or ()), *found]

    @property
    def settings(self) -> Settings:
        return load_settings({"limit": self.limit, "data_dir": self.data_dir})

    def selection(
        self, missing: Missing = "exclude", with_outdated: bool = False, baseline: str | None = None
    ) -> Selection:
        return Selection(
            *(self.domain, self.subset, self.tasks, self.responses or (), self.labels or ()),
            only=self.run or (),
            missing=missing,
            clip=self.clip,
            checklist=self.checklist,
            with_outdated=with_outdated,
            baseline=baseline,
            window=self.window,
        )

    def results(
        self,
        *,
        text: bool = False,
        missing: Missing = "exclude",
        with_outdated: bool = False,
        mask: bool = True,
        baseline: str | None = None,
    ) -> list[RunResult]:
        selection = self.selection(missing, with_outdated, baseline)
        return announced(
            load_results(self.paths, selection, self.settings.but(mask=mask), text=text)
        )

    def history(self) -> list[RunResult]:
        return load_history(self.paths, self.selection(), self.settings)

    def gated(
        self,
        *,
        text: bool = False,
        missing: Missing = "exclude",
        of_each_judge: bool = False,
        at_least: int = 1,
        baseline: str | None = None,
    ) -> list[RunResult]:
        """Each system's latest run by the judge that is meant; more, if those are too few."""
        # A LIMIT left in the environment must not quietly narrow what a gate checks.
        settings = self.settings.but(limit=self.limit or 0)
        results = load_results(
            self.paths, self.selection(missing, True, baseline), settings, text=text
        )
        of_each_judge = of_each_judge or all(result.dataset.is_release for result in results)
        subjects = {result.run.system for result in results}
        subjects |= {result.recorded.name for result in results if result.recorded}
        meant = every = results
        # A name that is no system's or evaluation's chooses the judge.
        if subjects.issuperset(self.run or ()):
            every = of_meant_judge(results, settings, keeps_others=True)
            meant = (
                every if of_each_judge else of_meant_judge(results, settings, keeps_others=False)
            )
        choices = (latest(meant, of_each_judge=of_each_judge), meant, every)
        checked = next((each for each in choices if len(each) >= at_least), every)
        names = {(result.name, result.dataset.name) for result in checked}
        if left := ", ".join(r.name for r in results if (r.name, r.dataset.name) not in names):
            say(f"Not checked, as they are earlier or another judge's: {left}. --run can name one.")
            checked = named(checked)
        return announced(checked)


def announced(results: list[RunResult]) -> list[RunResult]:
    """Say which evaluations these are."""
    if text := evaluations_text(results):
        say(text)
    for window in {
        r.dataset.window for r in results if r.recorded and r.recorded.window != r.dataset.window
    }:
        say(f"These are the logs {window}, each as it was last judged.")
    for gone in dict.fromkeys(str(r.dataset.responses_path) for r in results if r.dataset.is_gone):
        say(
            f"{gone} is not there, so it is scored as it was last judged. "
            f"`ruverbench retire {shlex.quote(gone)}` leaves it out.",
            "warning",
        )
    return results
