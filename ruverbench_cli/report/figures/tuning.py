"""`tune`'s candidates: accuracy against cost."""

from functools import partial

from ruverbench_cli.analysis.cost import CostPoint
from ruverbench_cli.analysis.tuning.summary import Row, Summary
from ruverbench_cli.report.document import counted
from ruverbench_cli.report.figures.canvas import Chart, Panel
from ruverbench_cli.report.figures.cost import KEY, Unit, dollar_text, draw_points
from ruverbench_cli.report.tuning import PER_OUTPUTS

_DOLLARS = Unit(f"Cost of {PER_OUTPUTS:,} outputs", "US dollars", dollar_text)
_VERDICTS = Unit("Work", "verdicts for each criterion", "{:.3g}".format)


def tuning_chart(summary: Summary) -> Chart | None:
    """In dollars, unless no candidate costs any or the chosen one's price is unknown."""
    rows = [row for row in summary.short_list if row.interval]
    notes = ["Cross-validated by task. Bars are 95% intervals."]
    if not rows:
        return None
    if summary.chosen.cost.dollars is not None and any(row.cost.dollars for row in rows):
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
        _point(summary, row, cost, [other for _, other in placed[:at]])
        for at, (cost, row) in enumerate(placed)
    ]
    panel = Panel(
        counted(summary.tasks, "labelled task"), (3.6, 2.6), partial(draw_points, points, unit)
    )
    return Chart("tuning", "Accuracy against cost", [panel], notes, KEY)


def _point(summary: Summary, row: Row, cost: float, cheaper: list[Row]) -> CostPoint:
    score = row.score or 0
    is_efficient = all((other.score or 0) < score for other in cheaper)
    return CostPoint(
        row.name + summary.remark(row), cost, score, row.interval or (0, 1), is_efficient
    )
