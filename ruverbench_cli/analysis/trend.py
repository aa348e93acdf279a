"""An evaluation's headline, as one point of a history."""

from dataclasses import dataclass

from ruverbench_cli.analysis.results.naming import judge_label
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.stats.intervals import Interval


@dataclass(frozen=True, slots=True)
class Point:
    time: str
    name: str
    commit: str
    dataset: str
    system: str | None
    judge: str
    rubric: str
    metric: str
    score: float | None
    interval: Interval | None
    tasks: int
    coverage: float


def point_of(result: RunResult) -> Point:
    dataset, evaluation = result.dataset, result.evaluation
    # With labels on its own outputs, a task file measures the judge, as a domain does.
    if dataset.is_release or (result.agreement and not dataset.system):
        metric, found = "balanced accuracy", result.agreement
        score, interval = (found.macro_bal_acc, found.interval) if found else (None, None)
    else:
        metric, rubric = "rubric score, as judged", result.rubric
        score, interval = (rubric.score, rubric.interval) if rubric else (None, None)
    suite = dataset.tasks_path or dataset.checklist_path or dataset.name
    return Point(
        time=result.sighting.last if result.sighting else "",
        name=evaluation.name if evaluation else "",
        commit=evaluation.commit if evaluation else "",
        dataset=f"{suite} (subset)" if dataset.scope == "subset" else str(suite),
        system=dataset.system,
        judge=judge_label(result.run),
        rubric=" ".join(filter(None, [dataset.rubric_version, dataset.rubric_digest[:6]])),
        metric=metric,
        score=score,
        interval=interval,
        tasks=len(dataset.tasks),
        coverage=result.coverage,
    )
