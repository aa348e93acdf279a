"""What all figures share: the page and its layout, the marks, and the words.

Plot areas have fixed sizes and the page grows around them, so no label can squeeze a plot.
Matplotlib's constrained layout would also make the bytes differ from one run to the next.
"""

import io
import logging
import textwrap
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from math import ceil
from typing import Any
from unicodedata import east_asian_width

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from ruverbench_cli.analysis.ranking import Entry
from ruverbench_cli.analysis.stats.intervals import Interval
from ruverbench_cli.benchmark.release import DOMAIN_TITLES
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.report.document import counted, one_line, visible

log = logging.getLogger(__name__)

_MAKER = "Drawn by ruverbench with Matplotlib"
FIGURE_MARK = _MAKER.encode()
"""Tells our figures from a user's files of the same name."""
# Without dates, the same data gives the same bytes.
_METADATA: dict[str, dict[str, str | None]] = {
    "png": {"Software": _MAKER},
    "pdf": {"Creator": _MAKER, "CreationDate": None},
    "svg": {"Creator": _MAKER, "Date": None},
}
FORMATS = tuple(_METADATA)
DPI = 200

CREDIT = "from the RuVerBench release (Peng et al., arXiv:2606.29920; CC BY-NC 4.0)."
MAX_ROWS = 60
ROW_HEIGHT = 0.19
# Okabe and Ito's palette, less the yellow that is too faint on white.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BLUE, ORANGE, GREY = COLOURS[0], COLOURS[1], "#777777"

_SHAPES = "os^DvPX<"
_WIDEST = 44
_GAP = 0.15
_WIDEST_COLUMN = 5.2
_NOTE_CHARACTERS_PER_INCH = 18
_CJK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC"),
    *("WenQuanYi Micro Hei", "WenQuanYi Zen Hei", "Microsoft YaHei", "PingFang SC"),
    *("Hiragino Sans GB", "Arial Unicode MS"),
)
_STYLE: dict[str, Any] = {
    "font.size": 8,
    "text.parse_math": False,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.6,
    "hatch.linewidth": 0.6,
    "legend.frameon": False,
    # Text stays text: searchable in SVG, and not in the Type 3 fonts that publishers refuse.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "svg.hashsalt": "ruverbench",
}


@dataclass(frozen=True)
class Plot:
    title: str
    size: tuple[float, float]
    """Of the plot area alone, in inches."""
    draw: Callable[[Axes], None]


@dataclass(frozen=True)
class Chart:
    name: str
    """The stem of its file."""
    title: str
    panels: Sequence[Plot] = field(repr=False)
    notes: Sequence[str] = ()
    key: Sequence[tuple[str, Callable[[], Artist]]] = field(default=(), repr=False)
    """The legend that the panels share."""

    def render(self, format: str, dpi: int = DPI) -> bytes:
        """Draw it as `png`, `pdf` or `svg`."""
        fonts = ["DejaVu Sans", *(n for n in _CJK_FONTS if n in get_font_names()), "sans-serif"]
        # "default" sets aside the user's matplotlibrc, which could hand names to TeX.
        styles: list[Any] = ["default", _STYLE, {"font.family": fonts}]
        output = io.BytesIO()
        with matplotlib.style.context(styles), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            figure, page = self._compose(dpi if format == "png" else DPI)
            figure.savefig(
                output, format=format, dpi=figure.dpi, bbox_inches=page, metadata=_METADATA[format]
            )
        if format != "svg" and any("missing from" in str(w.message) for w in caught):
            _warn_once_of_fonts()
        return output.getvalue()

    def _compose(self, dpi: int) -> tuple[Figure, Bbox]:
        # On a figure of one inch, figure coordinates are inches. Saving crops to the content.
        figure = Figure(figsize=(1, 1), dpi=dpi)
        FigureCanvasAgg(figure)
        heading = figure.text(0, _GAP, self.title, size=11, weight="bold", va="bottom")
        page = Bbox.union([_extent(figure, heading), _place(figure, self.panels)])
        if self.key:
            page = Bbox.union([page, self._add_key(figure, page)])
        if self.notes:
            lines = textwrap.fill(" ".join(self.notes), int(page.width * _NOTE_CHARACTERS_PER_INCH))
            note = figure.text(0, page.y0 - _GAP / 2, lines, size=7, color="#444444", va="top")
            page = Bbox.union([page, _extent(figure, note)])
        return figure, page.padded(_GAP)

    def _add_key(self, figure: Figure, page: Bbox) -> Bbox:
        """In as few rows as the width of the page allows."""
        # A legend leaves out a label that starts with an underscore.
        labels = [f" {label}" for label, _ in self.key]
        handles, rows = [handle() for _, handle in self.key], ceil(len(labels) / 6)
        while True:
            legend = figure.legend(
                handles,
                labels,
                loc="upper left",
                bbox_to_anchor=(0, page.y0),
                ncols=ceil(len(labels) / rows),
                handletextpad=0.3,
            )
            extent = _extent(figure, legend)
            if rows == len(labels) or extent.x1 <= page.x1:
                return extent
            legend.remove()
            rows += 1


def _place(figure: Figure, panels: Sequence[Plot]) -> Bbox:
    """Downwards from the origin, two to a row if they fit, with a column's plot areas in line."""
    drawn = []
    for panel in panels:
        width, height = panel.size
        axes = figure.add_axes((0, -height, width, height))
        panel.draw(axes)
        axes.set_title(panel.title)
        drawn.append((axes, panel.size, _extent(figure, axes)))
    extents = [extent for *_, extent in drawn]
    count = 2 if len(drawn) > 1 and Bbox.union(extents).width <= _WIDEST_COLUMN else 1
    first, last = Bbox.union(extents[::count]), Bbox.union(extents[count - 1 :: count])
    lefts, top = (-first.x0, first.width + 2 * _GAP - last.x0), 0.0
    placed = []
    for start in range(0, len(drawn), count):
        row = slice(start, start + count)
        bounds = Bbox.union(extents[row])
        for left, (axes, (width, height), extent) in zip(lefts, drawn[row], strict=False):
            axes.set_position((left, top - bounds.y1 - height, width, height))
            placed.append(extent.translated(left, top - bounds.y1))
        top -= bounds.height + 2 * _GAP
    return Bbox.union(placed)


def _extent(figure: Figure, artist: Artist) -> Bbox:
    return (artist.get_tightbbox() or Bbox.null()).transformed(figure.dpi_scale_trans.inverted())


@cache
def _warn_once_of_fonts() -> None:
    log.warning(
        "no installed font has some characters of these names, so PNG and PDF show boxes for "
        "them. The SVG keeps them; or install a font such as Noto Sans CJK and delete "
        "matplotlib's font list in %s",
        matplotlib.get_cachedir(),
    )


@dataclass(frozen=True, slots=True)
class Marker:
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


PUBLISHED = Marker(GREY, is_hollow=True)


def nth_mark(index: int) -> Marker:
    """Seven colours against eight shapes give 56 marks before one repeats."""
    return Marker(COLOURS[index % len(COLOURS)], _SHAPES[index % len(_SHAPES)])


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


def label(name: str) -> str:
    """One harmless line. It loses its middle if too wide, since settings come at the end."""
    text = visible(one_line(name))
    widths = [1 + (east_asian_width(character) in "WF") for character in text]
    if sum(widths) <= _WIDEST:
        return text
    head, tail = (
        sum(total < _WIDEST / 2 for total in accumulate(side)) for side in (widths, widths[::-1])
    )
    return f"{text[:head]}…{text[-tail:]}"


def published_label(name: str, is_marked: bool) -> str:
    return f"{label(name)}†" if is_marked else label(name)


def entry_label(entry: Entry, marks_published: bool = False) -> str:
    if entry.result is None:
        return published_label(entry.name, marks_published)
    # What the leaderboard adds to a name must not crowd the name out.
    name = entry.result.name
    remark = entry.name.removeprefix(name) + ("" if entry.result.is_complete else " (incomplete)")
    return label(name) + remark


def judge_entry_label(entry: Entry, marks_published: bool = False) -> str:
    """A run named by its system alone would make the judge's accuracy look like the system's."""
    result, text = entry.result, entry_label(entry, marks_published)
    return (
        f"{label(result.judge)} on {text}" if result and result.name == result.run.system else text
    )


def dataset_title(dataset: Dataset) -> str:
    title = DOMAIN_TITLES[dataset.name] if dataset.is_release else label(dataset.name)
    parts = ["subset"] if dataset.scope == "subset" else []
    if dataset.is_partial:
        parts.append(counted(len(dataset.cases), "case"))
    return f"{title} ({', '.join(parts)})" if parts else title


def outputs_title(dataset: Dataset) -> str:
    """For a panel about the outputs of one system."""
    return dataset_title(dataset) + (f": {label(dataset.system)}" if dataset.system else "")


def credit(has_published: bool, has_own: bool) -> list[str]:
    mark = "†" if has_own else ""
    return [f"{mark}Published results, {CREDIT}"] if has_published else []


def cut_note(lists: Iterable[Sequence[object]], things: str, limit: int = MAX_ROWS) -> list[str]:
    longest = max(map(len, lists), default=0)
    return [f"Only the first {limit} of {longest:,} {things} are shown."] if longest > limit else []
