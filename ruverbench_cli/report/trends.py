"""Each rule's rate over time, as `history` opens with it."""

from collections.abc import Iterator, Sequence
from datetime import date
from math import ceil
from typing import Any

from ruverbench_cli.analysis.slices import period_name
from ruverbench_cli.analysis.stats.trend import LEAST_LOGS, LEAST_OF_EACH
from ruverbench_cli.analysis.trends import DAYS_UP_TO, ChecklistTrend, Rate, RuleTrend
from ruverbench_cli.core.records import CHECKS
from ruverbench_cli.report.document import (
    NONE,
    Block,
    Document,
    Note,
    Table,
    as_rule,
    counted,
    listed,
    one_line,
    percent,
)

_BARS = "▁▂▃▄▅▆▇█"
_NO_LOGS = "·"
_SHORT = {"no clear trend": "unclear", "too few to tell": "too few"}
_MOST_NAMED = 5
_RULE_CHARS = 100
_LEAST_RULE_CHARS = 16
_ROOM_BESIDE_BARS = 75


def trends_document(found: Sequence[ChecklistTrend], width: int = 160) -> Document:
    """A rule's row fits in `width` columns."""
    blocks = [block for each in found for block in _blocks(each, width)]
    records = [
        {"checklist": each.checklist, **_names(rule), "by": each.unit, **_flat(period)}
        | {"trend": rule.trend.direction, "trend_p_adjusted": rule.trend.p_adjusted}
        for each in found
        for rule in each.rules
        for period in _periods(each, rule)
    ]
    return Document(blocks, {"trends": list(map(_data, found))}, records)


def rule_title(rule: RuleTrend, found: ChecklistTrend, limit: int = _RULE_CHARS) -> str:
    """With its judge, where the checklist has had several."""
    text = as_rule(rule.criterion.text, rule.criterion.points)
    judge = f" [{rule.judge}]" if rule.judge != CHECKS and len(_judges(found)) > 1 else ""
    return one_line(text, max(_LEAST_RULE_CHARS, limit - len(judge))) + judge


def _judges(found: ChecklistTrend) -> set[str]:
    return {rule.judge for rule in found.rules if rule.is_current} - {CHECKS}


def _blocks(found: ChecklistTrend, width: int) -> Iterator[Block]:
    rules = [rule for rule in found.rules if rule.is_current]
    broken = [rule for rule in rules if rule.total.broken]
    yield from _opening(found, broken)
    if broken:
        yield from _table(found, broken, width)
    rest = [rule for rule in rules if not rule.total.broken]
    groups = {
        "Never broken": [rule for rule in rest if rule.total.logs],
        "Never applied": [r for r in rest if not (r.total.logs or r.total.missing)],
        "Without a verdict": [r for r in rest if not r.total.logs and r.total.missing],
    }
    if counts := [f"{name}: {counted(len(own), 'rule')}." for name, own in groups.items() if own]:
        yield Note(" ".join(counts))
    if former := len(found.rules) - len(rules):
        yield Note(f"Rules that have since been reworded or removed, in JSON and CSV: {former:,}.")
    if len(found.systems) > 1:
        yield Note(f"The logs of {listed(found.systems)} are taken together; --run picks some.")
    if missing := sum(rule.total.missing for rule in rules):
        yield Note(f"Missing verdicts, which are in no rate: {missing:,}.", "warning")
    if found.untimed:
        yield Note(f"Logs without a time, which are in no rate: {found.untimed:,}.", "warning")


def trend_sentence(found: ChecklistTrend) -> str:
    broken = [rule for rule in found.rules if rule.is_current and rule.total.broken]
    first, *_, last = 2 * list(found.periods.values())
    when = f"in {first}" if first == last else f"from {first} to {last}"
    if rising := sum(rule.trend.direction == "rising" for rule in broken):
        answer = f"{counted(rising, 'rule is', 'rules are')} being broken more often"
    elif not broken:
        answer = "no verdict finds a rule broken"
    elif all(rule.trend.direction == "too few to tell" for rule in broken):
        answer = "too few to tell whether any rule is being broken more often"
    else:
        answer = "no rule is clearly being broken more often"
    return f"{counted(found.logs, 'log')} {when}: {answer}."


def _opening(found: ChecklistTrend, broken: Sequence[RuleTrend]) -> Iterator[Note]:
    rising = [rule for rule in broken if rule.trend.direction == "rising"]
    yield Note(f"{found.checklist}, {trend_sentence(found)}", "lead")
    for rule in rising[:_MOST_NAMED]:
        before, after = (percent(half, 0) for half in rule.halves or (None, None))
        yield Note(
            f"Rising: {rule_title(rule, found)} ({before}% of the earlier half of its logs, "
            f"{after}% of the later)",
            "bad",
        )


def _table(found: ChecklistTrend, rules: Sequence[RuleTrend], width: int) -> Iterator[Block]:
    days = _calendar(found, max(DAYS_UP_TO, width - _ROOM_BESIDE_BARS))
    columns = ["Broken", "Rate (95%)", f"By {found.unit}", "Trend"]
    cells = [
        [
            f"{rule.total.broken:,}/{rule.total.logs:,}",
            _rate_text(rule.total),
            _bars(recent_rates(rule, found, len(days))),
            _SHORT.get(rule.trend.direction, rule.trend.direction),
        ]
        for rule in rules
    ]
    room = width - sum(2 + max(map(len, column)) for column in zip(columns, *cells, strict=True))
    titles = (rule_title(rule, found, min(room, _RULE_CHARS)) for rule in rules)
    rows = [[title, *row] for title, row in zip(titles, cells, strict=True)]
    title = "Logs that broke each rule, of those where it applied (%)"
    yield Table(title, ["Rule", *columns], rows)
    first, last = (period_name(day, found.unit) for day in (days[0], days[-1]))
    text = (
        f"Bars run from {first} to {last}, up to each rule's highest rate: {_BARS[0]} is 0, and "
        f"{_NO_LOGS} has no verdict."
    )
    if days[0] > min(found.periods):
        text += " JSON and CSV have the earlier ones, which count too."
    if any(rule.trend.direction == "too few to tell" for rule in rules):
        text += (
            f" Too few to tell: a trend needs {LEAST_LOGS} logs from more than a sitting, of which "
            f"{LEAST_OF_EACH} broke the rule and {LEAST_OF_EACH} kept it."
        )
    yield Note(text)


def _calendar(found: ChecklistTrend, most: int) -> list[date]:
    """The first days of the last periods, also of those without logs."""
    first, last = min(found.periods).toordinal(), max(found.periods).toordinal()
    step = 7 if found.unit == "week" else 1
    return list(map(date.fromordinal, range(first, last + 1, step)[-most:]))


def recent_rates(rule: RuleTrend, found: ChecklistTrend, most: int) -> list[float | None]:
    """As shares of the highest of them. None where there is no verdict."""
    shares = [rule.periods.get(day, Rate()).share for day in _calendar(found, most)]
    highest = max(filter(None, shares), default=1)
    return [share and share / highest for share in shares]


def _bars(rates: Sequence[float | None]) -> str:
    return "".join(_NO_LOGS if r is None else _BARS[ceil((len(_BARS) - 1) * r)] for r in rates)


def _rate_text(rate: Rate) -> str:
    if rate.share is None or rate.interval is None:
        return NONE
    low, high = (percent(end, 0) for end in rate.interval)
    return f"{percent(rate.share, 0) if rate.share >= 0.01 else '<1'} ({low}-{high})"


def _data(found: ChecklistTrend) -> dict[str, Any]:
    rules = [
        _names(rule)
        | _figures(rule.total)
        | {"trend": rule.trend.direction, "p_value": rule.trend.p_value}
        | {"p_adjusted": rule.trend.p_adjusted, "periods": _periods(found, rule)}
        for rule in found.rules
    ]
    names = {"checklist": found.checklist, "systems": found.systems, "by": found.unit}
    return names | {"logs": found.logs, "logs_without_time": found.untimed, "rules": rules}


def _names(rule: RuleTrend) -> dict[str, Any]:
    names = {"criterion_id": rule.criterion.id, "criterion": rule.criterion.text}
    return names | {"judge": rule.judge, "current": rule.is_current}


def _periods(found: ChecklistTrend, rule: RuleTrend) -> list[dict[str, Any]]:
    return [
        {"period": name, "start": day.isoformat()} | _figures(rule.periods.get(day, Rate()))
        for day, name in found.periods.items()
    ]


def _figures(rate: Rate) -> dict[str, Any]:
    counts = {name: getattr(rate, name) for name in ("broken", "logs", "not_applicable", "missing")}
    return counts | {"rate": rate.share, "interval": rate.interval}


def _flat(period: dict[str, Any]) -> dict[str, Any]:
    low, high = period.pop("interval") or (None, None)
    return period | {"rate_low": low, "rate_high": high}
