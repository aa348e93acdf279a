"""The marks that figures share. Shape or fill always repeats what colour says."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ruverbench_cli.analysis.stats.intervals import Interval

# Okabe and Ito's palette, less the yellow that is too faint on white.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BLUE, ORANGE, GREY = COLOURS[0], COLOURS[1], "#777777"
_SHAPES = "os^DvPX<"
ROW_HEIGHT = 0.19


@dataclass(frozen=True, slots=True)
class Mark:
    colour: str = BLUE
    shape: str = "o"
    is_hollow: bool = False
    line: str = "none"

    @property
    def style(self) -> dict[str, Any]:
        return {
            "color": self.colour,
            "marker": self.shape,
            "markersize": 4.5,
            "markerfacecolor": "white" if self.is_hollow else self.colour,
            "linestyle": self.line,
            "linewidth": 0.9 if self.is_hollow else 1.5,
            "zorder": 3 if self.is_hollow else 4,
            "clip_on": False,
        }

    def handle(self) -> Line2D:
        return Line2D([], [], **self.style)

    def dot(self, axes: Axes, value: float, interval: Interval | None, row: float) -> None:
        """A fraction and its interval, in percent along a row."""
        if interval:
            axes.plot([100 * end for end in interval], [row, row], color=self.colour, linewidth=1.1)
        axes.plot(100 * value, row, **self.style)

    def whisker(self, axes: Axes, x: float, interval: Interval) -> None:
        axes.plot([x, x], [100 * end for end in interval], color=self.colour, linewidth=0.8)


PUBLISHED = Mark(GREY, is_hollow=True)


def nth_mark(index: int) -> Mark:
    """Seven colours against eight shapes give 56 marks before one repeats."""
    return Mark(COLOURS[index % len(COLOURS)], _SHAPES[index % len(_SHAPES)])


def offsets(count: int, spread: float) -> list[float]:
    """Even steps around zero, to keep marks at one position off each other."""
    return [spread * ((at + 0.5) / count - 0.5) for at in range(count)]


def name_rows(axes: Axes, names: Sequence[str], x_label: str, bold: Sequence[bool] = ()) -> None:
    """Rows 0, 1, 2... from the top."""
    axes.set_yticks(range(len(names)), names)
    for text, is_bold in zip(axes.get_yticklabels(), bold, strict=False):
        text.set_fontweight("bold" if is_bold else "normal")
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    axes.set_xlabel(x_label)


def write_values(axes: Axes, values: Sequence[str]) -> None:
    """A column of text to the right of the rows."""
    for row, value in enumerate(values):
        axes.text(1.04, row, value, transform=axes.get_yaxis_transform(), va="center_baseline")


def percent_limits(fractions: Sequence[float]) -> tuple[float, float]:
    """The nearest multiples of five around the values."""
    low, high = (5 * ((100 * end) // 5) for end in (min(fractions), max(fractions)))
    return max(0, min(low, 90)), min(100, high + 5)
