"""Whether judges err on the same criteria."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle

from ruverbench_cli.analysis.mistakes import ErrorAnalysis
from ruverbench_cli.benchmark.published import PublishedPoint
from ruverbench_cli.benchmark.release import DOMAIN_TITLES
from ruverbench_cli.report.document import percent
from ruverbench_cli.report.figures import canvas
from ruverbench_cli.report.figures.canvas import Chart, Plot

_MEASURE = "Overlap of errors (%)"
_MOST_JUDGES = 40
_MOST_WITH_NUMBERS = 16


def overlap(analyses: Sequence[ErrorAnalysis], published: Sequence[PublishedPoint]) -> Chart | None:
    analyses = [analysis for analysis in analyses if analysis.mean_overlap is not None]
    panels = [_matrix(analysis) for analysis in analyses]
    for domain in dict.fromkeys(point.dataset for point in published):
        own = [
            (f"{len(found.results)} runs on {canvas.dataset_title(found.dataset)}", mean)
            for found in analyses
            if found.dataset.name == domain and (mean := found.mean_overlap) is not None
        ]
        groups = [
            (canvas.published_label(point.judge, bool(analyses)), point.value)
            for point in published
            if point.dataset == domain
        ]
        size = (2.3, 0.32 * (len(own) + len(groups)) + 0.1)
        panels.append(Plot(DOMAIN_TITLES[domain], size, partial(_draw_groups, own, groups)))
    notes = [
        "Of the criteria that either of two judges gets wrong, the share that both do "
        "(the Jaccard index), averaged over categories.",
        *(["A bar is the mean over the pairs in a group."] if published else []),
        *canvas.credit(bool(published), bool(analyses)),
        *canvas.cut_note((analysis.results for analysis in analyses), "judges", _MOST_JUDGES),
    ]
    title = "Do judges make the same errors?"
    return Chart("error_overlap", title, panels, notes) if panels else None


def _draw_groups(
    own: Sequence[tuple[str, float]], published: Sequence[tuple[str, float]], axes: Axes
) -> None:
    names, values = zip(*own, *published, strict=True)
    colours = [canvas.BLUE] * len(own) + ["#d9d9d9" if own else canvas.BLUE] * len(published)
    axes.barh(range(len(names)), 100 * np.array(values), 0.62, color=colours)
    canvas.name_rows(axes, names, _MEASURE, [True] * len(own))
    canvas.write_values(axes, [percent(value, 1) for value in values])
    axes.set_xlim(0, 100)


def _matrix(analysis: ErrorAnalysis) -> Plot:
    names = [result.name for result in analysis.results[:_MOST_JUDGES]]
    has_numbers = len(names) <= _MOST_WITH_NUMBERS
    side = max(1.4, len(names) * (0.32 if has_numbers else canvas.ROW_HEIGHT))

    def draw(axes: Axes) -> None:
        shades = ScalarMappable(Normalize(0, 100), "Blues")
        for (column, first), (row, second) in combinations(enumerate(names), 2):
            value = analysis.overlaps[first, second]
            if value is not None:
                colour = shades.cmap(value)
                corner = (column - 0.5, row - 0.5)
                axes.add_artist(Rectangle(corner, 1, 1, facecolor=colour, edgecolor="white"))
            if has_numbers:
                ink = "white" if (value or 0) > 0.6 else "black"
                axes.text(column, row, percent(value, 0), ha="center", va="center", color=ink)
        numbers = [str(at + 1) for at in range(len(names))]
        rows = [f"{canvas.label(name)} · {at}" for name, at in zip(names, numbers, strict=True)]
        axes.set_yticks(range(len(names)), rows)
        axes.set_xticks(range(len(names) - 1), numbers[:-1])
        axes.set(xlim=(-0.5, len(names) - 0.5), ylim=(len(names) - 0.5, -0.5))
        axes.set_xlabel(f"Mean over pairs: {percent(analysis.mean_overlap, 1)}%")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        scale = axes.inset_axes((1, 0, 0.1 / side, min(1, 2 / side)))
        axes.figure.colorbar(shades, cax=scale, label=_MEASURE)

    return Plot(canvas.outputs_title(analysis.dataset), (side, side), draw)
