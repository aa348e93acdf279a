"""Judges by balanced accuracy, and systems by rubric score."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from matplotlib.axes import Axes

from ruverbench_cli.analysis.ranking import Entry, Leaderboard
from ruverbench_cli.analysis.stats.intervals import Interval
from ruverbench_cli.report.document import percent
from ruverbench_cli.report.figures import canvas
from ruverbench_cli.report.figures.canvas import Chart, Marker, Plot

_CHANCE = 0.5
_KINDS = {
    "Published†": canvas.PUBLISHED,
    "Measured here": Marker(),
    "Not ranked": Marker(canvas.ORANGE, "X"),
    "As judged": Marker(),
    "Corrected with labels": Marker(canvas.ORANGE, "D"),
}


@dataclass(frozen=True, slots=True)
class _Dot:
    name: str
    score: float
    interval: Interval | None
    kind: str
    is_bold: bool = False


def leaderboard(boards: Sequence[Leaderboard]) -> Chart | None:
    has_published = any(board.has_published for board in boards)
    has_own = any(entry.result for board in boards for entry in board.entries)
    notes = ["Mean over categories, with 95% intervals."]
    if has_own:
        notes.append("Intervals of measured runs allow for clustering by case.")
    notes += canvas.credit(has_published, has_own)
    if has_published:
        notes.append(
            "Their intervals are ours, rebuilt from the published recalls; they ignore clustering "
            "by case, and so may be too narrow."
        )
    tables = [(board, _judge_rows(board, has_own)) for board in boards]
    title = "Agreement of judges with the labels"
    return _chart("leaderboard", title, "Balanced accuracy (%)", tables, notes, _CHANCE)


def rubric_scores(boards: Sequence[Leaderboard]) -> Chart | None:
    tables = [(b, [row for entry in b.entries for row in _system_rows(b, entry)]) for b in boards]
    notes = [
        "Mean over tasks, with 95% intervals.",
        "A score as judged includes the judge's errors.",
    ]
    return _chart("leaderboard_rubric", "Rubric scores", "Rubric score (%)", tables, notes)


def _judge_rows(board: Leaderboard, has_own: bool) -> list[_Dot]:
    rows = []
    for entry in board.entries:
        if not entry.agreement or entry.agreement.macro_bal_acc is None:
            continue
        is_own = entry.result is not None
        kind = ("Measured here" if entry.rank else "Not ranked") if is_own else "Published†"
        rows.append(
            _Dot(
                canvas.judge_entry_label(entry, has_own),
                entry.agreement.macro_bal_acc,
                entry.agreement.interval,
                kind,
                is_own and board.has_published,
            )
        )
    return rows


def _system_rows(board: Leaderboard, entry: Entry) -> list[_Dot]:
    result = entry.result
    # On a benchmark, rubric scores would rank judges by how lenient they are.
    if not result or not (board.metric == "rubric" or result.has_label_file):
        return []
    if not (rubric := result.rubric) or rubric.score is None:
        return []
    name = canvas.entry_label(entry)
    rows = [_Dot(name, rubric.score, rubric.interval, "As judged" if entry.rank else "Not ranked")]
    if fixed := rubric.corrected:
        rows.append(
            _Dot(f"{name}, corrected", fixed.score, fixed.interval, "Corrected with labels")
        )
    return rows


def _chart(
    name: str,
    title: str,
    x_label: str,
    tables: Sequence[tuple[Leaderboard, list[_Dot]]],
    notes: list[str],
    chance: float | None = None,
) -> Chart | None:
    notes = notes + canvas.cut_note((rows for _, rows in tables), "rows")
    tables = [(board, rows[: canvas.MAX_ROWS]) for board, rows in tables if rows]
    every = [row for _, rows in tables for row in rows]
    if not every:
        return None
    limits = canvas.percent_limits([x for row in every for x in (row.score, *(row.interval or ()))])
    kinds = {kind: mark for kind, mark in _KINDS.items() if any(r.kind == kind for r in every)}
    key = [(kind, mark.handle) for kind, mark in kinds.items() if len(kinds) > 1]
    if chance and limits[0] <= 100 * chance <= limits[1]:
        notes.insert(1, "Chance is 50.")

    def draw(rows: list[_Dot], axes: Axes) -> None:
        for at, row in enumerate(rows):
            (kinds[row.kind] if key else Marker()).dot(axes, row.score, row.interval, at)
        canvas.name_rows(axes, [row.name for row in rows], x_label, [row.is_bold for row in rows])
        canvas.write_values(axes, [percent(row.score, 1) for row in rows])
        if chance:
            axes.axvline(100 * chance, color=canvas.GREY, linestyle=":", linewidth=0.9)
        axes.set_xlim(limits)
        axes.grid(axis="y", linestyle=":")

    width = 3.2 if len(tables) == 1 else 2.1
    panels = [
        Plot(
            canvas.dataset_title(board.dataset),
            (width, canvas.ROW_HEIGHT * (len(rows) + 1)),
            partial(draw, rows),
        )
        for board, rows in tables
    ]
    return Chart(name, title, panels, notes, key)
