"""How many planted breaches a judge finds, by the log's length and the breach's place in it."""

from collections.abc import Mapping, Sequence
from functools import partial

from matplotlib.axes import Axes

from ruverbench_cli.analysis.results.audits import POSITIONS, Audit, ProbeRate
from ruverbench_cli.analysis.results.naming import judge_label
from ruverbench_cli.report.audit import detection
from ruverbench_cli.report.figures.canvas import Chart, Plot, label, nth_mark, offsets


def breaches_found(audits: Sequence[Audit]) -> Chart | None:
    panels = [
        Plot(label(f"{judge_label(a.run)} on {a.run.system or a.run.dataset}"), (3.4, 1.6), draw)
        for a in audits
        if (bands := detection(a)) and (draw := partial(_draw, bands))
    ]
    key = [(f"at the {name}", nth_mark(at).handle) for at, name in enumerate(POSITIONS)]
    notes = ["Breaches that the audit planted in your logs. Lines are 95% intervals."]
    return (
        Chart("audit_detection", "Planted breaches found", panels, notes, key) if panels else None
    )


def _draw(bands: Mapping[str, Mapping[str, ProbeRate]], axes: Axes) -> None:
    shifts = offsets(len(POSITIONS), 0.5)
    for column, rates in enumerate(bands.values()):
        for at, rate in enumerate(rates.values()):
            if rate.share is not None and rate.interval:
                nth_mark(at).whisker(axes, column + shifts[at], rate.interval)
                axes.plot(column + shifts[at], 100 * rate.share, **nth_mark(at).style)
    axes.set_xticks(range(len(bands)), list(bands))
    axes.set_xlim(-0.5, len(bands) - 0.5)
    axes.set_ylim(-4, 104)
    axes.set_xlabel("The log's length in tokens")
    axes.set_ylabel("Found (%)")
    axes.grid(axis="y")
