"""Accuracy against cost: of stored runs, and of the candidates that `tune` made of them."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import dist, floor, log10

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy import format_float_positional

from ruverbench_cli.analysis.ranking import by_outputs
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.stats.intervals import Interval
from ruverbench_cli.analysis.tuning.result import Rating, Tuning
from ruverbench_cli.report.document import PER_OUTPUTS, counted, percent
from ruverbench_cli.report.figures import canvas
from ruverbench_cli.report.figures.canvas import Chart, Marker, Plot

_MARKS = {True: Marker(canvas.BLUE, "D"), False: Marker(canvas.GREY, is_hollow=True)}
_CROWDED_INCHES = 0.13
_LOG_SCALE_FROM = 20
"""The ratio of the dearest run to the cheapest."""
KEY = [
    ("No other run beats it on both", _MARKS[True].handle),
    ("Another is at least as cheap and as accurate", _MARKS[False].handle),
]


@dataclass(frozen=True, slots=True)
class CostPoint:
    name: str
    cost: float
    score: float
    interval: Interval
    is_efficient: bool
    """No other run is as cheap and as accurate while better on one of the two."""


@dataclass(frozen=True)
class CostUnit:
    title: str
    name: str
    text: Callable[[float], str]


def accuracy_vs_cost(results: Sequence[RunResult]) -> Chart | None:
    panels, plotted = [], []
    unit = CostUnit("Cost of the run", "US dollars", dollar_text)
    for group in by_outputs(results):
        points = sorted(cost_points(group), key=lambda point: (point.cost, -point.score))
        if any(point.cost for point in points):
            shown = points[: canvas.MAX_ROWS]
            size = (3.6, max(2.6, 0.16 * len(shown)))
            panels.append(
                Plot(
                    canvas.outputs_title(group[0].dataset), size, partial(draw_points, shown, unit)
                )
            )
            plotted.append(points)
    if not panels:
        return None
    notes = ["Bars are 95% intervals. Which run beats which goes by the estimates alone."]
    if left_out := len(results) - sum(map(len, plotted)):
        notes.append(f"Not shown: {counted(left_out, 'run')} lacking a price, labels or verdicts.")
    notes += canvas.cut_note(plotted, "runs")
    return Chart("accuracy_vs_cost", "Accuracy against cost", panels, notes, KEY)


def cost_points(results: Sequence[RunResult]) -> list[CostPoint]:
    """For the complete runs of one dataset that have labels and a known cost."""
    found = [
        (result.name, result.spend.cost, agreement.macro_bal_acc, agreement.interval)
        for result in results
        if result.is_complete
        and result.spend.cost is not None
        and (agreement := result.agreement)
        and agreement.macro_bal_acc is not None
        and agreement.interval
    ]

    def is_beaten(cost: float, score: float) -> bool:
        return any(c <= cost and s >= score and (c, s) != (cost, score) for _, c, s, _ in found)

    return [CostPoint(n, cost, score, i, not is_beaten(cost, score)) for n, cost, score, i in found]


def tuning_chart(tuning: Tuning) -> Chart | None:
    """In dollars, unless no candidate costs any or the chosen one's price is unknown."""
    rows = [row for row in tuning.short_list if row.interval]
    notes = ["Cross-validated by task. Bars are 95% intervals."]
    if not rows:
        return None
    if tuning.chosen.cost.dollars is not None and any(row.cost.dollars for row in rows):
        unit = _DOLLARS
        placed = [(PER_OUTPUTS * r.cost.priced, r) for r in rows if r.cost.dollars is not None]
        if unknown := len(rows) - len(placed):
            notes.append(f"Not shown: {counted(unknown, 'candidate')} without a price.")
    elif any(row.cost.unpriced for row in rows) and not any(row.cost.priced for row in rows):
        unit, placed = _VERDICTS, [(row.cost.unpriced, row) for row in rows]
        notes.append("For want of prices, cost is counted in verdicts; a free judge's are not.")
    else:
        unit, placed = _VERDICTS, [(row.cost.verdicts, row) for row in rows]
        notes.append("For want of prices, cost is counted in verdicts.")
    placed.sort(key=lambda pair: (pair[0], -(pair[1].score or 0)))
    points = [
        _point(tuning, row, cost, [other for _, other in placed[:at]])
        for at, (cost, row) in enumerate(placed)
    ]
    panel = Plot(
        counted(tuning.tasks, "labelled task"), (3.6, 2.6), partial(draw_points, points, unit)
    )
    return Chart("tuning", "Accuracy against cost", [panel], notes, KEY)


def _point(tuning: Tuning, row: Rating, cost: float, cheaper: list[Rating]) -> CostPoint:
    score = row.score or 0
    is_efficient = all((other.score or 0) < score for other in cheaper)
    return CostPoint(
        row.name + tuning.remark(row), cost, score, row.interval or (0, 1), is_efficient
    )


def draw_points(points: Sequence[CostPoint], unit: CostUnit, axes: Axes) -> None:
    best = [(point.cost, 100 * point.score) for point in points if point.is_efficient]
    axes.step(
        *zip(*best, strict=True), where="post", color=canvas.BLUE, linewidth=0.8, linestyle="--"
    )
    for point in points:
        mark = _MARKS[point.is_efficient]
        mark.whisker(axes, point.cost, point.interval)
        axes.plot(point.cost, 100 * point.score, **mark.style)
    _cost_axis(axes, [point.cost for point in points], unit)
    _number(axes, points)
    axes.set_ylabel("Balanced accuracy (%)")
    axes.grid(axis="y")
    # Names go in a list, because beside the points they would run into each other.
    names = [
        f"{number}  {canvas.label(point.name)}: {percent(point.score, 1)}%, "
        + unit.text(point.cost)
        for number, point in enumerate(points, 1)
    ]
    handles = [_MARKS[point.is_efficient].handle() for point in points]
    axes.legend(
        handles,
        names,
        loc="upper left",
        bbox_to_anchor=(1.04, 1),
        handletextpad=0,
        labelspacing=0.35,
    )


def _number(axes: Axes, points: Sequence[CostPoint]) -> None:
    """Points too close for a number each share one label."""
    axes.autoscale_view()
    places = [(point.cost, 100 * point.score) for point in points]
    inches = axes.transData.transform(places) / axes.figure.dpi
    crowds: dict[int, list[int]] = {}
    for at, here in enumerate(inches):
        near = (first for first in crowds if dist(inches[first], here) < _CROWDED_INCHES)
        crowds.setdefault(next(near, at), []).append(at)
    for crowd in crowds.values():
        corner = (max(places[at][0] for at in crowd), max(places[at][1] for at in crowd))
        text = textwrap.fill(", ".join(str(at + 1) for at in crowd), 16)
        axes.annotate(text, corner, (3, 3), textcoords="offset points", size=7, zorder=5)


def _cost_axis(axes: Axes, costs: Sequence[float], unit: CostUnit) -> None:
    cheapest = min(filter(None, costs))
    is_log = max(costs) / cheapest >= _LOG_SCALE_FROM
    if is_log and min(costs) == 0:
        # A logarithmic axis has no place for a free run; this one is linear near zero.
        axes.set_xscale("symlog", linthresh=10 ** floor(log10(cheapest)), linscale=0.7)
    elif is_log:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(
            LogLocator(subs=(1, 3) if max(costs) < 300 * cheapest else (1,))
        )
    else:
        axes.set_xlim(0, 1.1 * max(costs))
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda cost, _: unit.text(cost)))
    axes.set_xlabel(f"{unit.title} ({unit.name}{', log scale' if is_log else ''})")


def dollar_text(cost: float) -> str:
    """To three significant digits, which tells apart runs that cost a fraction of a cent."""
    return "$" + format_float_positional(cost, 3, fractional=False, trim="-")


_DOLLARS = CostUnit(f"Cost of {PER_OUTPUTS:,} outputs", "US dollars", dollar_text)
_VERDICTS = CostUnit("Work", "verdicts for each criterion", "{:.3g}".format)
