"""Scores over a log's evaluations."""

from collections.abc import Sequence
from functools import partial

from matplotlib.axes import Axes

from ruverbench_cli.report.figures.canvas import (
    Chart,
    Marker,
    Plot,
    label,
    nth_mark,
    offsets,
    percent_limits,
)
from ruverbench_cli.report.history import Point

_MOST_EVALUATIONS = 40
_MOST_SERIES = 8


def trend(history: Sequence[Point]) -> Chart | None:
    """None until some system has been evaluated twice by one judge."""
    suites: dict[tuple[str, str], list[Point]] = {}
    for point in history:
        if point.score is not None and point.coverage == 1:
            suites.setdefault((point.dataset, point.metric), []).append(point)
    suites = {
        key: points
        for key, points in suites.items()
        if len(set(map(_series, points))) < len(points)
    }
    if not suites:
        return None
    drawn = sorted((point for own in suites.values() for point in own), key=lambda p: p.time)
    names = list(dict.fromkeys(map(_series, reversed(drawn))))
    marks = {name: nth_mark(at) for at, name in enumerate(sorted(names[:_MOST_SERIES]))}
    panels = [
        Plot(label(dataset), (5.6, 2.2), partial(_draw, points, metric, marks))
        for (dataset, metric), points in suites.items()
    ]
    notes = [
        f"Whiskers are 95% intervals. Up to the last {_MOST_EVALUATIONS} complete evaluations of "
        f"{_MOST_SERIES} runs are shown. A line is broken where the rubric changed."
    ]
    key = [(label(name), mark.handle) for name, mark in marks.items()]
    return Chart("trend", "Scores over time", panels, notes, key)


def _series(point: Point) -> str:
    return " / ".join(filter(None, [point.system, point.judge]))


def _draw(points: Sequence[Point], metric: str, marks: dict[str, Marker], axes: Axes) -> None:
    titles = {p.time: p.name or p.commit[:7] or p.time[5:16].replace("T", " ") for p in points}
    places = {time: at for at, time in enumerate(list(titles)[-_MOST_EVALUATIONS:])}
    ends = []
    for (name, mark), shift in zip(marks.items(), offsets(len(marks), 0.2), strict=True):
        last: tuple[float, float, object] | None = None
        for point in (p for p in points if _series(p) == name and p.time in places):
            x, y = places[point.time] + shift, 100 * (point.score or 0)
            basis = point.rubric
            if last and last[2] == basis:
                axes.plot([last[0], x], [last[1], y], color=mark.colour, linewidth=1.2)
            if point.interval:
                mark.whisker(axes, x, point.interval)
            axes.plot(x, y, **mark.style)
            ends += [y / 100, *(point.interval or ())]
            last = x, y, basis
    axes.set_xticks(range(len(places)), [label(titles[t]) for t in places], rotation=40, ha="right")
    axes.set_xlim(-0.5, len(places) - 0.5)
    axes.set_ylim(*percent_limits(ends or [0, 1]))
    axes.set_ylabel(f"{metric.capitalize()} (%)")
    axes.grid(axis="y")
