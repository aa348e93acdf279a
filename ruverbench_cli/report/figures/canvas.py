"""Laying panels out on a page, and turning the page into bytes.

Plot areas have fixed sizes and the page grows around them, so no label can squeeze a plot.
Matplotlib's constrained layout would also make the bytes differ from one run to the next.
"""

import io
import logging
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import ceil
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.transforms import Bbox

log = logging.getLogger(__name__)

# Without dates, the same data gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {
    "png": {},
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
}
FORMATS = tuple(_METADATA)
DPI = 200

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
class Panel:
    title: str
    size: tuple[float, float]
    """Of the plot area alone, in inches."""
    draw: Callable[[Axes], None]


@dataclass(frozen=True)
class Chart:
    name: str
    """The stem of its file."""
    title: str
    panels: Sequence[Panel] = field(repr=False)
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


def _place(figure: Figure, panels: Sequence[Panel]) -> Bbox:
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
