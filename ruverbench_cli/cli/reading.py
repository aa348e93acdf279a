"""The options of every command that reads stored verdicts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from ruverbench_cli.cli import options
from ruverbench_cli.cli.options import DEFAULT_LOG, option
from ruverbench_cli.config import Settings, load_settings
from ruverbench_cli.studies.loading import Selection, load_results
from ruverbench_cli.studies.results import RunResult


@dataclass(frozen=True)
class Reading:
    files: options.Files = None
    domain: options.Domain = None
    subset: options.Subset = False
    tasks: options.Tasks = None
    responses: options.Responses = None
    labels: options.Labels = None
    limit: options.Limit = None
    data_dir: options.DataDir = None
    run: Annotated[
        list[str] | None,
        option("Data", "Only this run, system or judge; repeatable.", metavar="NAME"),
    ] = None
    clip: Annotated[
        Literal["task", "mean"],
        option(
            "Data", "Clip each task's score, or only the mean (HealthBench).", metavar="task|mean"
        ),
    ] = "task"

    @property
    def paths(self) -> list[Path]:
        return self.files or [DEFAULT_LOG]

    @property
    def inputs(self) -> list[Path | None]:
        return [*self.paths, self.tasks, self.labels, *(self.responses or ())]

    @property
    def settings(self) -> Settings:
        return load_settings({"limit": self.limit, "data_dir": self.data_dir})

    def results(
        self, *, text: bool = False, missing: Literal["exclude", "not-met"] = "exclude"
    ) -> list[RunResult]:
        selection = Selection(
            *(self.domain, self.subset, self.tasks, self.responses or (), self.labels),
            *(self.run or (), missing, self.clip),
        )
        return load_results(self.paths, selection, self.settings, text=text)
