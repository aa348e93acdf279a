"""The options of `judge` and `audit`: what is to be judged, and how."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from ruverbench_cli.benchmark.catalog import load_judgeable
from ruverbench_cli.benchmark.release import Release
from ruverbench_cli.cli import options
from ruverbench_cli.cli.options import Prompting, SeveralModels
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.core.window import window_of
from ruverbench_cli.judges.checks import Checker


@dataclass(frozen=True)
class Judging:
    domain: options.Domain = None
    subset: options.Subset = False
    tasks: options.Tasks = None
    responses: options.Responses = None
    checklist: options.Checklist = None
    context: options.Context = None
    since: options.Since = None
    until: options.Until = None
    limit: options.Limit = None
    data_dir: options.DataDir = None
    prompt_style: options.PromptStyle = None
    template: options.Template = None
    batch_size: options.BatchSize = None
    votes: Annotated[int | None, options.setting("votes")] = None

    @property
    def inputs(self) -> list[Path | None]:
        return [self.tasks, self.checklist, self.template, *(self.responses or ())]

    def each_settings(self, model: SeveralModels, prompting: Prompting) -> list[Settings]:
        names = ("prompt_style", "template", "batch_size", "votes", "limit", "data_dir")
        found = model.each_settings(**prompting.flags, **{n: getattr(self, n) for n in names})
        if len({(each.limit, each.data_dir) for each in found}) > 1:
            raise UsageError("these judges differ in limit or data_dir; give --limit or --data-dir")
        return found

    def datasets(self, settings: Settings, checker: Checker | None = None) -> list[Dataset]:
        files = (self.tasks, self.responses or (), self.subset, self.checklist, self.context or ())
        release, window = Release(settings.data_dir), window_of(self.since, self.until)
        return load_judgeable(release, self.domain, *files, None, window, checker)
