"""Evaluations over time: the table of `history`, and which ones another command means."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache

from ruverbench_cli.analysis.results.naming import judge_label
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.stats.intervals import Interval
from ruverbench_cli.benchmark.release import name_of_rubric
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.report.document import (
    NONE,
    Block,
    Document,
    Note,
    Table,
    coverage,
    one_line,
    percent,
    score_cells,
    span,
)
from ruverbench_cli.report.screen import ROWS, screen, top

_NAMED_UP_TO = 3
_NAME_CHARS = 60
_RUBRIC_CHANGED = Note("The rubric changed, so not all of these scores are comparable.")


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


@dataclass(frozen=True, slots=True)
class _Rubric:
    suite: object
    name: str
    asked: dict[str, object]

    def fits(self, asked: Mapping[str, object]) -> bool:
        return all(self.asked.get(task, criteria) == criteria for task, criteria in asked.items())


def points_of(results: Sequence[RunResult]) -> list[Point]:
    """Evaluations have one rubric while no task's criteria change, whatever tasks come and go."""
    rubrics: list[_Rubric] = []
    points = []
    for result in results:
        dataset, asked = result.dataset, _asked(result.dataset)
        suite = dataset.name, dataset.scope, dataset.rubric_version
        alike = (each for each in reversed(rubrics) if each.suite == suite and each.fits(asked))
        if (rubric := next(alike, None)) is None:
            name = " ".join(filter(None, [dataset.rubric_version, dataset.rubric_digest[:6]]))
            rubrics.append(rubric := _Rubric(suite, name, {}))
        rubric.asked.update(asked)
        points.append(_point(result, rubric.name))
    return points


def _asked(dataset: Dataset) -> dict[str, object]:
    """By task, its criteria in any order. A checklist asks the same of every task."""
    cases = {"" if dataset.is_checklist_alone else case.task_id: case for case in dataset.cases}
    unnamed = cache(lambda criteria: Counter(replace(each, id="") for each in criteria))
    return {task: unnamed(case.criteria) for task, case in cases.items()}


def _point(result: RunResult, rubric_name: str) -> Point:
    dataset, evaluation = result.dataset, result.evaluation
    # With labels on its own outputs, a task file measures the judge, as a domain does.
    if dataset.is_release or (result.agreement and not dataset.system):
        metric, found = "balanced accuracy", result.agreement
        score, interval = (found.macro_bal_acc, found.interval) if found else (None, None)
    else:
        metric, rubric = "rubric score, as judged", result.rubric
        score, interval = (rubric.score, rubric.interval) if rubric else (None, None)
    file = dataset.tasks_path or dataset.checklist_path
    suite = name_of_rubric(file) if file else dataset.name
    return Point(
        time=evaluation.time if evaluation else "",
        name=evaluation.name if evaluation else "",
        commit=evaluation.commit if evaluation else "",
        dataset=f"{suite} (subset)" if dataset.scope == "subset" else suite,
        system=dataset.system,
        judge=judge_label(result.run),
        rubric=rubric_name,
        metric=metric,
        score=score,
        interval=interval,
        tasks=len(dataset.tasks),
        coverage=result.coverage,
    )


def history_document(results: Sequence[RunResult], trends: Document | None = None) -> Document:
    """`trends` lead, and on a screen they stand for the evaluations of their checklists."""
    points = points_of(results)
    blocks: list[Block] = []
    shown: list[Block] = []
    cells_of = dict(zip(map(id, points), map(_figures, points, results), strict=True))
    led = {each["checklist"] for each in trends.data["trends"]} if trends else set()
    brief = {p.dataset for p, r in zip(points, results, strict=True) if r.dataset.name in led}
    for dataset, metric in dict.fromkeys((point.dataset, point.metric) for point in points):
        own = [point for point in points if (point.dataset, point.metric) == (dataset, metric)]
        texts = {
            "Time (UTC)": [point.time[:16].replace("T", " ") for point in own],
            "Name": [one_line(point.name, _NAME_CHARS) for point in own],
            "Commit": [point.commit[:7] for point in own],
            "System": [point.system or "" for point in own],
            "Judge": [point.judge for point in own],
            "Rubric": [point.rubric for point in own] if len({p.rubric for p in own}) > 1 else [],
        }
        texts = {name: cells for name, cells in texts.items() if any(cells)}
        rows = [
            [
                *(cells[at] or NONE for cells in texts.values()),
                *cells_of[id(point)],
                f"{point.tasks:,}",
                coverage(point.coverage),
            ]
            for at, point in enumerate(own)
        ]
        columns = [*texts, "Score", "95% interval", "Tasks", "Coverage"]
        table = Table(f"{dataset}: {metric} (%)", columns, rows, range(len(texts)))
        changed = [_RUBRIC_CHANGED] if "Rubric" in texts else []
        blocks += [table, *changed]
        if dataset not in brief:
            shown += [_latest(table), *changed]
    notes = list(_notes(results))
    if not trends:
        data = {"evaluations": points, "trends": []}
        return Document([*blocks, *notes], data, list(map(_flat, points)), screen([*shown, *notes]))
    lead = [top(each) if isinstance(each, Table) else each for each in trends.blocks]
    data, shown = {"evaluations": points} | trends.data, screen([*lead, *shown, *notes])
    return Document([*trends.blocks, *blocks, *notes], data, trends.records, shown)


def _figures(point: Point, result: RunResult) -> list[str]:
    if result.rubric and point.metric != "balanced accuracy":
        return score_cells(result.rubric)
    return [percent(point.score), span(point.interval)]


def _latest(table: Table) -> Table:
    if len(table.rows) <= ROWS:
        return table
    title = f"{table.title}, the last {ROWS} of {len(table.rows):,}"
    return replace(table, title=title, rows=table.rows[-ROWS:])


def _notes(results: Sequence[RunResult]) -> Iterator[Note]:
    if cut := sum(result.is_on_cut_text for result in results):
        yield Note(f"In {cut:,} of these, the judge did not see all of the text.", "warning")
    if not all(result.is_complete for result in results):
        yield Note(
            "An incomplete evaluation has the range that its missing verdicts allow.", "aside"
        )
    if any(result.recorded is None for result in results):
        yield Note("A run that no evaluation records is listed once, as it now stands.")


def evaluations_text(results: Sequence[RunResult]) -> str:
    """Empty for a log that records none."""
    current = [result for result in results if not result.is_earlier]
    by_time = {result.recorded.time: result.recorded for result in current if result.recorded}
    found = [by_time[time] for time in sorted(by_time)]
    if len(found) > _NAMED_UP_TO:
        return f"The latest evaluation of each run, up to {found[-1].title}."
    if len(found) > 1:
        titles = dict.fromkeys(each.title for each in found)
        return f"The latest evaluation of each run: {'; '.join(titles)}."
    return f"The latest evaluation: {found[0].title}." if found else ""


def _flat(point: Point) -> dict[str, object]:
    low, high = point.interval or (None, None)
    fields = {name: value for name, value in asdict(point).items() if name != "interval"}
    return fields | {"score_low": low, "score_high": high}
