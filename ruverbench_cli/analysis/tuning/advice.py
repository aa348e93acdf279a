"""What `tune` last advised, kept beside the log for the report."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.records import Case, Dataset
from ruverbench_cli.runs.store import Store


@dataclass(frozen=True)
class Advice:
    time: str
    outputs: list[str]
    """A digest of each labelled one."""
    labels: list[str]
    """A digest of each system's."""
    judge_file: str
    sentence: str
    saving: str
    notes: list[str]
    warnings: list[str]

    def bears_on(self, result: RunResult) -> bool:
        dataset = result.dataset
        return not {*self.outputs}.isdisjoint(output_key(dataset, case) for case in dataset.cases)

    def is_stale(self, results: Sequence[RunResult]) -> bool:
        """Whether these have other labels than it was found on."""
        own = (each.dataset for each in results if each.dataset.gold and self.bears_on(each))
        return any(labels_key(dataset) not in self.labels for dataset in own)


def output_key(dataset: Dataset, case: Case) -> str:
    return digest(dataset.name, case.id, case.output_hash or "")[:12]


def labels_key(dataset: Dataset) -> str:
    labels = sorted((*key, label.met) for key, label in dataset.gold.items())
    return digest(dataset.rubric_digest, labels)[:12]


def keep_advice(advice: Advice, log: Path) -> None:
    """In place of any on the same outputs."""
    others = [each for each in stored_advice([log]) if {*each.outputs}.isdisjoint(advice.outputs)]
    Store(log).write_side("advice", list(map(asdict, [*others, advice])))


def stored_advice(logs: Sequence[Path]) -> list[Advice]:
    found = []
    for store in map(Store, logs):
        with store.reading("advice") as stored:
            found += [Advice(**each) for each in stored]
    return found
