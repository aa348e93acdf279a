"""What the categories hold, and how well judges do on each."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ruverbench_cli.analysis.ranking import Entry, Leaderboard
from ruverbench_cli.analysis.stats.intervals import Interval
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.report.figures import canvas
from ruverbench_cli.report.figures.canvas import Chart, Marker, Plot

_BARS: dict[bool | None, tuple[str, dict[str, Any]]] = {
    True: ("Labelled met", {"facecolor": canvas.BLUE, "edgecolor": canvas.BLUE}),
    False: (
        "Labelled not met",
        {"facecolor": "white", "edgecolor": canvas.ORANGE, "hatch": "////"},
    ),
    None: ("No label", {"facecolor": "#d9d9d9", "edgecolor": canvas.GREY}),
}
_FEWEST_FOR_A_BOX = 4
_MOST_NAMED = len(canvas.COLOURS)
_Counts = Counter[tuple[str, bool | None]]


def distribution(boards: Sequence[Leaderboard]) -> Chart:
    datasets = [board.dataset for board in boards]
    counts = [_count(dataset) for dataset in datasets]
    present = [met for met in _BARS if any(key[1] is met for found in counts for key in found)]
    panels = []
    for dataset, found in zip(datasets, counts, strict=True):
        names = dataset.categories[: canvas.MAX_ROWS]
        title = canvas.outputs_title(dataset) if dataset.gold else canvas.dataset_title(dataset)
        size = (2.6, 0.3 * len(names) + 0.1)
        panels.append(Plot(title, size, partial(_draw_counts, names, found, present)))
    parts = " + ".join(_BARS[met][0].lower() for met in present)
    notes = [f"Counts are {parts}."] if len(present) > 1 else []
    if any(dataset.is_release for dataset in datasets):
        notes.append(f"Labels {canvas.CREDIT}")
    notes += canvas.cut_note((dataset.categories for dataset in datasets), "categories")
    key = [(_BARS[met][0], partial(Patch, **_BARS[met][1])) for met in present]
    return Chart("category_distribution", "Criteria by category", panels, notes, key)


def _count(dataset: Dataset) -> _Counts:
    return Counter(
        (
            criterion.category,
            gold.met if (gold := dataset.gold.get((case.id, criterion.id))) else None,
        )
        for case in dataset.cases
        for criterion in case.criteria
    )


def _draw_counts(
    names: Sequence[str], counts: _Counts, present: Sequence[bool | None], axes: Axes
) -> None:
    for row, name in enumerate(names):
        left = 0
        for met in present:
            if count := counts[name, met]:
                axes.barh(row, count, 0.62, left, linewidth=0.6, **_BARS[met][1])
                left += count
    canvas.name_rows(axes, list(map(canvas.label, names)), "Criteria")
    canvas.write_values(axes, [" + ".join(f"{counts[n, met]:,}" for met in present) for n in names])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))


def boxplot(boards: Sequence[Leaderboard]) -> Chart | None:
    scored = [(board, [entry for entry in board.entries if _scores(entry)]) for board in boards]
    scored = [(board, entries) for board, entries in scored if entries]
    if not scored:
        return None
    every = [entry for _, entries in scored for entry in entries]
    own = list(dict.fromkeys(entry.name for entry in every if entry.result))
    named = {name: canvas.nth_mark(at) for at, name in enumerate(own) if len(own) <= _MOST_NAMED}
    has_published = any(entry.result is None for entry in every)
    ends = [
        end
        for entry in every
        for score, interval in _scores(entry).values()
        for end in (interval if interval and entry.result and named else [score])
    ]
    panels = []
    for board, entries in scored:
        names = [n for n in board.dataset.categories if any(n in _scores(e) for e in entries)]
        names = names[: canvas.MAX_ROWS]
        lanes = sum(entry.result is not None for entry in entries) if named else 0
        size = (2.9, len(names) * max(0.42, 0.2 + 0.08 * lanes) + 0.1)
        draw = partial(_draw_boxes, names, entries, named, canvas.percent_limits(ends))
        panels.append(Plot(canvas.dataset_title(board.dataset), size, draw))
    notes = ["Each mark is one judge."]
    if named:
        notes.append("Coloured bars are 95% intervals.")
    if any(_boxed(entries) for _, entries in scored):
        whose = "the published judges" if has_published else "the judges"
        notes.append(f"Boxes show the median, quartiles and range of {whose}.")
    if any(entry.agreement and entry.agreement.excluded_categories for entry in every):
        notes.append("A category whose labels are all alike has no balanced accuracy.")
    notes += canvas.credit(has_published, bool(own))
    notes += canvas.cut_note((board.dataset.categories for board, _ in scored), "categories")
    shown = {entry.name: canvas.judge_entry_label(entry) for entry in every if entry.result}
    key = [(shown[name], mark.handle) for name, mark in named.items()]
    if has_published and own:
        if not named:
            key.append(("Measured here", Marker().handle))
        key.append(("Published†", canvas.PUBLISHED.handle))
    return Chart("category_bacc_boxplot", "Balanced accuracy by category", panels, notes, key)


def _scores(entry: Entry) -> dict[str, tuple[float, Interval | None]]:
    return {
        name: (found.balanced_accuracy, found.interval)
        for name, found in (entry.agreement.categories if entry.agreement else {}).items()
        if found.balanced_accuracy is not None
    }


def _boxed(entries: Sequence[Entry]) -> Sequence[Entry]:
    """A user's runs are set against the published spread, and do not move it."""
    chosen = [entry for entry in entries if entry.result is None] or entries
    return chosen if len(chosen) >= _FEWEST_FOR_A_BOX else []


def _draw_boxes(
    names: Sequence[str],
    entries: Sequence[Entry],
    named: Mapping[str, Marker],
    limits: tuple[float, float],
    axes: Axes,
) -> None:
    rows = {name: row for row, name in enumerate(names)}
    for is_own in (False, True):
        group = [entry for entry in entries if (entry.result is not None) == is_own]
        for entry, offset in zip(group, canvas.offsets(len(group), 0.64), strict=True):
            mark = named.get(entry.name, Marker()) if is_own else canvas.PUBLISHED
            for name, (score, interval) in _scores(entry).items():
                if name in rows:
                    mark.dot(
                        axes, score, interval if is_own and named else None, rows[name] + offset
                    )
    boxed = [_scores(entry) for entry in _boxed(entries)]
    for name, row in rows.items():
        if values := [100 * scores[name][0] for scores in boxed if name in scores]:
            _box(axes, values, row)
    canvas.name_rows(axes, list(map(canvas.label, names)), "Balanced accuracy (%)")
    axes.set_xlim(limits)


def _box(axes: Axes, values: Sequence[float], row: int) -> None:
    low, first, median, third, high = np.percentile(values, [0, 25, 50, 75, 100])
    axes.barh(row, third - first, 0.76, first, color="#e3edf5", edgecolor="#9aa7b1", linewidth=0.6)
    axes.hlines([row, row], [low, third], [first, high], "#9aa7b1", linewidth=0.8, zorder=1)
    axes.vlines([low, high], row - 0.15, row + 0.15, "#9aa7b1", linewidth=0.8, zorder=1)
    axes.vlines(median, row - 0.38, row + 0.38, "black", linewidth=1.2, zorder=3.5)
