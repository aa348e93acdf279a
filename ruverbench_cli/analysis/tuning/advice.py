"""What `tune` last advised, kept beside the log for the report."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.runs.store import Store


@dataclass(frozen=True)
class Advice:
    time: str
    datasets: list[str]
    judges: list[str]
    judge_file: str
    sentence: str
    saving: str
    notes: list[str]
    warnings: list[str]

    def bears_on(self, result: RunResult) -> bool:
        names = {*self.judges, Path(self.judge_file).stem, Path(self.judge_file).name}
        return result.dataset.name in self.datasets and result.judge in names


def keep_advice(advice: Advice, log: Path) -> None:
    """In place of any on the same tasks."""
    others = [each for each in stored_advice([log]) if each.datasets != advice.datasets]
    Store(log).write_side("advice", list(map(asdict, [*others, advice])))


def stored_advice(logs: Sequence[Path]) -> list[Advice]:
    found = []
    for store in map(Store, logs):
        with store.reading("advice") as stored:
            found += [Advice(**each) for each in stored]
    return found
