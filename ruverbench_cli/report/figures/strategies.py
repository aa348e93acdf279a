"""The change in balanced accuracy that a prompt style, a batch size or a vote count brings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ruverbench_cli.analysis.stats.intervals import Interval
from ruverbench_cli.analysis.strategies import STYLES, Study
from ruverbench_cli.benchmark.published import PublishedPoint
from ruverbench_cli.benchmark.release import DOMAIN_TITLES
from ruverbench_cli.report.figures import canvas
from ruverbench_cli.report.figures.canvas import Chart, Marker, Plot

_CHANGE = "Change in balanced accuracy (points)"
_LINES_PER_PANEL = 6
_MOST_TICKS = 12


@dataclass(frozen=True, slots=True)
class _Series:
    judge: str
    is_published: bool
    changes: dict[str, tuple[float, Interval | None]]
    """By setting, without the baseline."""


_Groups = Mapping[str, Sequence[_Series]]


def batch_trend(studies: Sequence[Study], published: Sequence[PublishedPoint]) -> Chart | None:
    groups = _groups([replace(study, arms=study.by_call_size) for study in studies], published)
    note = "By the number of criteria that a call really held, against the same criteria singly."
    title = "Several criteria in one call"
    return _trend("batch_size_trend", title, "Criteria in the call", groups, note)


def voting_gain(studies: Sequence[Study], published: Sequence[PublishedPoint]) -> Chart | None:
    note = "The majority of a judge's own samples, against one sample."
    return _trend("self_voting_gain", "Self-voting", "Votes", _groups(studies, published), note)


def prompt_sensitivity(
    studies: Sequence[Study], published: Sequence[PublishedPoint]
) -> Chart | None:
    if not (groups := _groups(studies, published)):
        return None
    used = [style for group in groups.values() for series in group for style in series.changes]
    # A style keeps its mark from one figure to the next.
    order = dict.fromkeys([*STYLES[1:], *used])
    styles = {style: canvas.nth_mark(at) for at, style in enumerate(order) if style in used}
    panels = []
    for title, group in groups.items():
        shown = group[: canvas.MAX_ROWS]
        size = (2.6, len(shown) * (0.14 + 0.08 * len(styles)) + 0.2)
        panels.append(Plot(title, size, partial(_draw_styles, shown, styles, bool(studies))))
    notes = _notes("Each style against the standard prompt.", groups)
    if published:
        notes.append("The paper calls the semantic style Flexible.")
    notes += canvas.cut_note(groups.values(), "judges")
    key = [
        (canvas.label(style), replace(mark, is_hollow=not studies).handle)
        for style, mark in styles.items()
    ]
    return Chart("prompt_sensitivity", "Sensitivity to the prompt", panels, notes, key)


def _groups(studies: Sequence[Study], published: Sequence[PublishedPoint]) -> _Groups:
    """By panel title. The paper studied the subsets, so only runs on those share its panels."""
    groups: defaultdict[str, list[_Series]] = defaultdict(list)
    for study in studies:
        changes: dict[str, tuple[float, Interval | None]] = {
            arm.setting: (arm.change.estimate, arm.change.interval)
            for arm in study.arms
            if arm.change
        }
        if changes:
            groups[canvas.outputs_title(study.dataset)].append(_Series(study.judge, False, changes))
    pairs = dict.fromkeys((point.dataset, point.judge) for point in published)
    judges = [judge for _, judge in pairs]
    for domain, judge in sorted(pairs, key=lambda pair: judges.index(pair[1])):
        changes = {
            point.setting: (point.value, None)
            for point in published
            if (point.dataset, point.judge) == (domain, judge) and point.setting != "1"
        }
        groups[f"{DOMAIN_TITLES[domain]} (subset)"].append(_Series(judge, True, changes))
    return groups


def _notes(first: str, groups: _Groups) -> list[str]:
    origins = {series.is_published for group in groups.values() for series in group}
    has_published, has_own = True in origins, False in origins
    notes = [first]
    if len(groups) > 1:
        notes.append("Each panel has its own scale.")
    if has_own:
        notes.append("Bars are paired 95% intervals.")
    if has_published:
        notes += [*canvas.credit(has_published, has_own), "They come without intervals."]
    return notes


def _name(series: _Series, has_own: bool) -> str:
    return canvas.published_label(series.judge, series.is_published and has_own)


def _draw_styles(
    group: Sequence[_Series], styles: Mapping[str, Marker], has_own: bool, axes: Axes
) -> None:
    for row, series in enumerate(group):
        if row % 2 == 0:
            axes.axhspan(row - 0.5, row + 0.5, color="#f5f5f5", linewidth=0, zorder=0)
        for (style, mark), offset in zip(
            styles.items(), canvas.offsets(len(styles), 0.7), strict=True
        ):
            if change := series.changes.get(style):
                replace(mark, is_hollow=series.is_published).dot(axes, *change, row + offset)
    axes.axvline(0, color="black", linewidth=0.7)
    is_mixed = any(series.is_published for series in group)
    bold = [is_mixed and not series.is_published for series in group]
    canvas.name_rows(axes, [_name(series, has_own) for series in group], _CHANGE, bold)


def _trend(name: str, title: str, x_label: str, groups: _Groups, note: str) -> Chart | None:
    judges = {(s.judge, s.is_published): s for group in groups.values() for s in group}
    if not judges:
        return None
    has_own = not all(is_published for _, is_published in judges)
    lines = {}
    for at, (judge, is_published) in enumerate(judges):
        mark = replace(canvas.nth_mark(at), is_hollow=is_published, line="-")
        recedes = is_published and has_own
        lines[judge, is_published] = (
            replace(mark, colour=canvas.GREY, line="--") if recedes else mark
        )
    panels = []
    for heading, group in groups.items():
        own = [series for series in group if not series.is_published]
        paper = [series for series in group if series.is_published]
        for start in range(0, len(own) or 1, _LINES_PER_PANEL):
            draw = partial(
                _draw_lines, own[start : start + _LINES_PER_PANEL], paper, lines, x_label
            )
            panels.append(Plot(heading, (3.0 if len(groups) > 1 else 3.8, 2.3), draw))
    key = [(_name(series, has_own), lines[who].handle) for who, series in judges.items()]
    return Chart(name, title, panels, _notes(note, groups), key)


def _draw_lines(
    own: Sequence[_Series],
    paper: Sequence[_Series],
    lines: Mapping[tuple[str, bool], Marker],
    x_label: str,
    axes: Axes,
) -> None:
    settings = sorted({1, *(int(at) for series in (*own, *paper) for at in series.changes)})
    shifts = canvas.offsets(len(own), 0.02 * len(own) * (settings[-1] - 1)) + [0.0] * len(paper)
    for series, shift in zip((*own, *paper), shifts, strict=True):
        mark = lines[series.judge, series.is_published]
        changes = sorted((int(at) + shift, *change) for at, change in series.changes.items())
        xs, values, intervals = zip((1, 0.0, None), *changes, strict=True)
        axes.plot(xs, [100 * value for value in values], **mark.style)
        for x, interval in zip(xs, intervals, strict=True):
            if interval:
                mark.whisker(axes, x, interval)
    axes.axhline(0, color="black", linewidth=0.7)
    if len(settings) <= _MOST_TICKS and settings[-1] <= 2 * _MOST_TICKS:
        axes.set_xticks(settings)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel=x_label, ylabel=_CHANGE)
    axes.grid(axis="y")
