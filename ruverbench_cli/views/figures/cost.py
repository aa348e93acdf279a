"""Accuracy against cost."""

from collections.abc import Sequence
from functools import partial
from math import floor, log10

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy import format_float_positional

from ruverbench_cli.studies.cost import CostPoint, cost_points
from ruverbench_cli.studies.leaderboard import by_outputs
from ruverbench_cli.studies.results import RunResult
from ruverbench_cli.views.document import counted, percent
from ruverbench_cli.views.figures import labels, marks
from ruverbench_cli.views.figures.canvas import Chart, Panel
from ruverbench_cli.views.figures.marks import Mark

_MARKS = {True: Mark(marks.BLUE, "D"), False: Mark(marks.GREY, is_hollow=True)}
_LOG_SCALE_FROM = 20
"""The ratio of the dearest run to the cheapest."""


def accuracy_vs_cost(results: Sequence[RunResult]) -> Chart | None:
    panels, plotted = [], []
    for group in by_outputs(results):
        points = sorted(cost_points(group), key=lambda point: (point.cost, -point.score))
        if any(point.cost for point in points):
            shown = points[: labels.MAX_ROWS]
            size = (3.6, max(2.6, 0.16 * len(shown)))
            panels.append(
                Panel(labels.outputs_title(group[0].dataset), size, partial(_draw, shown))
            )
            plotted.append(points)
    if not panels:
        return None
    notes = ["Bars are 95% intervals. Which run beats which goes by the estimates alone."]
    if left_out := len(results) - sum(map(len, plotted)):
        notes.append(f"Not shown: {counted(left_out, 'run')} lacking a price, labels or verdicts.")
    notes += labels.cut_note(plotted, "runs")
    key = [
        ("No other run beats it on both", _MARKS[True].handle),
        ("Another is at least as cheap and as accurate", _MARKS[False].handle),
    ]
    return Chart("accuracy_vs_cost", "Accuracy against cost", panels, notes, key)


def _draw(points: Sequence[CostPoint], axes: Axes) -> None:
    best = [(point.cost, 100 * point.score) for point in points if point.is_efficient]
    axes.step(
        *zip(*best, strict=True), where="post", color=marks.BLUE, linewidth=0.8, linestyle="--"
    )
    numbers: dict[tuple[float, float], list[str]] = {}
    for number, point in enumerate(points, 1):
        mark, place = _MARKS[point.is_efficient], (point.cost, 100 * point.score)
        mark.whisker(axes, point.cost, point.interval)
        axes.plot(*place, **mark.style)
        numbers.setdefault(place, []).append(str(number))
    for place, here in numbers.items():
        axes.annotate(",".join(here), place, (3, 3), textcoords="offset points", size=7, zorder=5)
    _cost_axis(axes, [point.cost for point in points])
    axes.set_ylabel("Balanced accuracy (%)")
    axes.grid(axis="y")
    # Names go in a list, because beside the points they would run into each other.
    names = [
        f"{number}  {labels.label(point.name)}: {percent(point.score, 1)}%, {_dollars(point.cost)}"
        for number, point in enumerate(points, 1)
    ]
    handles = [_MARKS[point.is_efficient].handle() for point in points]
    axes.legend(
        handles, names, loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0, labelspacing=0.35
    )


def _cost_axis(axes: Axes, costs: Sequence[float]) -> None:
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
        axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda cost, _: _dollars(cost)))
    axes.set_xlabel(f"Cost of the run (US dollars{', log scale' * is_log})")


def _dollars(cost: float) -> str:
    """To three significant digits, which tells apart runs that cost a fraction of a cent."""
    return "$" + format_float_positional(cost, 3, fractional=False, trim="-")
