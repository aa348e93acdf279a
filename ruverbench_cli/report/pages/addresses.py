"""The names by which a link finds a verdict. They outlast a rebuild, as row numbers would not."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from ruverbench_cli.analysis.comparison import Comparison
from ruverbench_cli.analysis.ranking import by_dataset, by_outputs, dataset_label
from ruverbench_cli.analysis.results.naming import judge_label
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.report.pages.shell import readable


@dataclass(frozen=True)
class Source:
    """One system's outputs for one set of tasks."""

    system: str
    dataset: str

    @property
    def id(self) -> str:
        return f"{self.system}@{self.dataset}" if self.system else self.dataset


class Addresses:
    def __init__(self, results: Sequence[RunResult]) -> None:
        self.source: dict[RunResult, Source] = {}
        self.judge: dict[RunResult, str] = {}
        suites = by_dataset(results)
        suite_names = _distinct([_suite_names(suite[0].dataset) for suite in suites])
        for suite, dataset in zip(suites, suite_names, strict=True):
            groups = by_outputs(suite)
            systems = _distinct([_system_names(group[0].dataset) for group in groups])
            for group, system in zip(groups, systems, strict=True):
                judges = _distinct([(judge_label(run.run), run.name) for run in group])
                self.source |= dict.fromkeys(group, Source(system, dataset))
                self.judge |= zip(group, judges, strict=True)

    def pair(self, pair: Comparison) -> str:
        candidate, baseline = self.source[pair.candidate], self.source[pair.baseline]
        return f"{candidate.id} against {baseline.id} by {self.judge[pair.candidate]}"

    def link(self, result: RunResult, **filters: str) -> str:
        """To the explorer, showing this run alone. `static/address.js` reads it."""
        return link(only=self.source[result].id, judge=self.judge[result], **filters)


def link(**parameters: str) -> str:
    return "#" + urlencode({name: readable(text) for name, text in parameters.items()}, safe="@")


def _suite_names(dataset: Dataset) -> tuple[str, ...]:
    name = f"{dataset.name} (subset)" if dataset.scope == "subset" else dataset.name
    paths = " and ".join(str(path) for path in (dataset.tasks_path, dataset.checklist_path) if path)
    return name, dataset_label(dataset), paths


def _system_names(dataset: Dataset) -> tuple[str, ...]:
    return dataset.system or "", str(dataset.responses_path or "")


def _distinct(candidates: Sequence[tuple[str, ...]]) -> list[str]:
    """For each, the first of its names that none of the others has in that place."""
    columns = list(zip(*candidates, strict=True))
    chosen = []
    for number, names in enumerate(candidates, 1):
        own = (name for name, column in zip(names, columns, strict=True) if column.count(name) == 1)
        chosen.append(readable(next(own, f"{names[0]} ({number})")))
    return chosen
