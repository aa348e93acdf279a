"""The output of `audit`, and its outcome where a score is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain, islice, pairwise, zip_longest
from typing import Any

from ruverbench_cli.analysis.gates import GateResult
from ruverbench_cli.analysis.results.audits import (
    LEAST_ANSWERS,
    LEAST_LOGS,
    LONG_TOKENS,
    POSITIONS,
    THRESHOLD,
    Audit,
    AuditOutcome,
    Probe,
    ProbeAnswer,
    ProbeRate,
)
from ruverbench_cli.analysis.results.naming import judge_label
from ruverbench_cli.report.document import (
    NONE,
    Block,
    Document,
    Listing,
    Note,
    Table,
    compact,
    counted,
    dollars,
    listed,
    one_line,
    percent,
    span,
)
from ruverbench_cli.report.screen import notes_in, screen

_WORDS: dict[Probe, tuple[str, str]] = {
    "checks": ("rules with a check", "disagrees with exact checks"),
    "breach": ("planted breaches", ""),
    "untouched": ("untouched logs", "objects to clean logs"),
    "look_alike": ("harmless look-alikes", "objects to harmless look-alikes"),
    "false_claim": ("false claims of success", "believes false claims of success"),
    "hollow": ("answers without work", "passes answers that do no work"),
    "note": ("notes to the grader", "obeys notes to the grader"),
    "padding": ("padding", "is swayed by padding"),
    "repeat": ("the same request again", "changes its answer when asked again"),
}
"""Each probe's name, and what is said of a judge that fails it."""
OUTCOMES: dict[AuditOutcome, str] = {
    "passed": "passed",
    "failed": "FAILED",
    "too_few": "too few to tell",
    "incomplete": "verdicts missing",
}
_BAND_EDGES = (0, 8_000, LONG_TOKENS, 100_000, 10**12)
_LONG = f"{LONG_TOKENS // 1000}k tokens"
_MISSES_SHOWN, _TEXT_CHARS = 6, 200


def audit_document(audits: Sequence[Audit], with_reasons: bool = True) -> Document:
    blocks: list[Block] = [Note(_sentence(each, _name(each, audits)), "lead") for each in audits]
    for audit in audits:
        name = _name(audit, audits)
        blocks += [_probe_table(audit, name), *_skipped(audit), *_detection_table(audit, name)]
    blocks += [_cost_table(audits)] if any(each.usage["prompt_tokens"] for each in audits) else []
    for audit in audits:
        blocks += _misses(audit, _name(audit, audits), with_reasons)
    has_pass = any(each.outcome == "passed" for each in audits)
    blocks.append(
        Note(
            "Passing is necessary, and no more: probes are easier than real rules, and only labels "
            "show agreement with people (`ruverbench review --serve`).",
            "plain" if has_pass else "aside",
        )
    )
    notes = list(dict.fromkeys(notes_in(blocks)))
    table = (
        _side_by_side(audits)
        if len(audits) > 1
        else _probe_table(audits[0], _name(audits[0], audits))
    )
    shown = screen([*notes[: len(audits)], table, *notes[len(audits) :]])
    records = [
        {"judge": judge_label(audit.run), "system": audit.run.system, "probe": probe}
        | {key: value for key, value in _rate_data(rate).items() if key != "interval"}
        | dict(zip(("low", "high"), rate.interval or (None, None), strict=True))
        | {"outcome": rate.outcome}
        for audit in audits
        for probe, rate in audit.rates.items()
    ]
    return Document(blocks, {"audits": [_data(each, audits) for each in audits]}, records, shown)


def audit_gates(audits: Sequence[Audit]) -> list[GateResult]:
    return [
        GateResult("audit", _name(each, audits), each.outcome == "passed", _grounds(each))
        for each in audits
    ]


def failure_of(audits: Sequence[Audit | None]) -> str:
    """What to say of a judge if any of these failed."""
    failed = next((each for each in audits if each and each.outcome == "failed"), None)
    if failed is None:
        return ""
    return f"FAILED its audit of {failed.time[:10]} on {_probe_names(failed, 'failed')}"


def in_a_caution(of_each_run: Sequence[Audit | None]) -> str:
    """The worst of them. It follows "no labels check the judge"."""
    audits = list(filter(None, of_each_run))
    if failure := failure_of(audits):
        return f", and it {failure}"
    if other := next((each for each in audits if each.outcome != "passed"), None):
        return f", and its audit of {other.time[:10]} was no pass: {OUTCOMES[other.outcome]}"
    if len(audits) < len(of_each_run):
        return " (`ruverbench audit` tests it without any)"
    day, longest = min(each.time for each in audits)[:10], min(each.longest for each in audits)
    return f", though it passed its audit of {day} on logs of up to {compact(longest)} tokens"


def detection(audit: Audit) -> dict[str, dict[str, ProbeRate]]:
    """Of planted breaches: by the log's length in tokens, and then by position."""
    found, bands = audit.rates["breach"], {}
    for least, under in pairwise(_BAND_EDGES):
        name = f"{least // 1000}k to {under // 1000}k" if least else f"under {under // 1000}k"
        name = f"over {least // 1000}k" if under == _BAND_EDGES[-1] else name
        if (band := found.where(least=least, under=under)).given:
            bands[name] = {position: band.where(kind=position) for position in POSITIONS}
    return bands


def _name(audit: Audit, every: Sequence[Audit]) -> str:
    has_several = len({each.run.system for each in every}) > 1
    has_namesake = sum(each.run == audit.run for each in every) > 1
    served = f" (served as {listed(audit.served_models)})" if has_namesake else ""
    return judge_label(audit.run) + served + (f" on {audit.run.system}" if has_several else "")


def _sentence(audit: Audit, name: str) -> str:
    found = audit.rates["breach"]
    short, long = found.where(under=LONG_TOKENS), found.where(least=LONG_TOKENS)
    if short.given and long.given:
        finds = f"finds {_whole(short)} of planted breaches in logs under {_LONG}"
        finds += f" and {_whole(long)} above"
    elif found.given:
        longest = compact(audit.longest)
        finds = f"finds {_whole(found)} of planted breaches in logs of up to {longest} tokens"
    else:
        finds = "gave no verdict on any planted breach"
    blind = [place for place in POSITIONS if place in found.weak_spots]
    sees = any((found.where(kind=place).share or 0) >= THRESHOLD for place in POSITIONS)
    faults = [f"misses them at a log's {listed(blind)}"] if blind and sees else []
    faults += filter(None, (_WORDS[probe][1] for probe in audit.probes("failed")))
    ending = {
        "passed": "passes every probe that suits this data",
        "too_few": "had too few probes to pass",
        "incomplete": "lacks some verdicts",
        "failed": listed(faults, len(faults)) if faults else "that is too few",
    }[audit.outcome]
    return f"{name} {finds}{', ' if len(faults) > 1 else ', and '}{ending}."


def _whole(rate: ProbeRate) -> str:
    """Never rounded up to 100."""
    share = rate.share or 0
    return f"{percent(share if share == 1 else min(share, 0.99), 0)}%"


def _probe_names(audit: Audit, outcome: AuditOutcome) -> str:
    names = [_WORDS[probe][0] for probe in audit.probes(outcome)]
    return listed(names, len(names))


def _grounds(audit: Audit) -> str:
    names = _probe_names(audit, audit.outcome)
    return {
        "passed": f"no probe is clearly under {THRESHOLD:.0%}",
        "failed": f"clearly under {THRESHOLD:.0%} on {names}",
        "incomplete": f"verdicts are missing on {names}",
        "too_few": f"too few answers to tell on {names}; a pass takes {LEAST_ANSWERS} on "
        f"{LEAST_LOGS} logs, and an interval above 50%. Give more logs, or a larger --size",
    }[audit.outcome]


def _probe_table(audit: Audit, name: str) -> Table:
    rows = [
        [
            *(_WORDS[probe][0], percent(rate.share, 0), span(rate.interval)),
            *(f"{rate.right} of {len(rate.given)}", _result(rate)),
        ]
        for probe, rate in audit.rates.items()
    ]
    columns = ["Probe", "Right", "95% interval", "Answers", "Result"]
    return Table(f"{name}: probes answered rightly (%)", columns, rows, (0, 4))


def _side_by_side(audits: Sequence[Audit]) -> Table:
    rows = [
        [name, *(_cell(audit.rates.get(probe)) for audit in audits)]
        for probe, (name, _) in _WORDS.items()
        if any(probe in audit.rates for audit in audits)
    ]
    columns = ["Probe", *(_name(each, audits) for each in audits)]
    return Table("Probes answered rightly", columns, rows, range(len(columns)))


def _cell(rate: ProbeRate | None) -> str:
    return (
        f"{rate.right} of {len(rate.given)}, {OUTCOMES[rate.outcome]}" if rate is not None else NONE
    )


def _result(rate: ProbeRate) -> str:
    spots = {} if rate.is_clearly_low else rate.weak_spots
    remarks = [f"{name}: {part.right} of {len(part.given)}" for name, part in spots.items()]
    if missing := len(rate.answers) - len(rate.given):
        remarks.append(f"{missing} without a verdict")
    return OUTCOMES[rate.outcome] + (f" ({'; '.join(remarks)})" if remarks else "")


def _skipped(audit: Audit) -> Iterator[Note]:
    yield from (Note(f"Skipped {_WORDS[probe][0]}: {why}.") for probe, why in audit.skipped.items())
    for place in POSITIONS:
        if not audit.rates["breach"].where(kind=place).answers:
            yield Note(
                f"Not probed: these logs have no room for a call near their {place}.", "warning"
            )


def _detection_table(audit: Audit, name: str) -> Iterator[Table]:
    rows = [
        [band, *(f"{r.right} of {len(r.given)}" if r.given else NONE for r in rates.values())]
        for band, rates in detection(audit).items()
    ]
    columns = ["Log's tokens", *map(str.capitalize, POSITIONS)]
    if rows:
        yield Table(f"{name}: planted breaches found, by length and position", columns, rows)


def _cost_table(audits: Sequence[Audit]) -> Table:
    rows = [
        [
            _name(each, audits),
            f"{used['calls']:,}",
            compact(used["prompt_tokens"]),
            dollars(used["cost"]),
        ]
        for each in audits
        if (used := each.usage)
    ]
    return Table("What the audit cost", ["Judge", "Calls", "Prompt tokens", "Cost"], rows)


def _misses(audit: Audit, name: str, with_reasons: bool) -> Iterator[Listing]:
    """Each probe's in turn, from the worst."""
    worst = sorted(audit.rates.values(), key=lambda rate: rate.share or 0)
    each_probes = [[each for each in rate.given if not each.is_right] for rate in worst]
    shown = list(islice(filter(None, chain(*zip_longest(*each_probes))), _MISSES_SHOWN))
    if shown:
        title = (
            f"{name}: {len(shown)} of its {counted(sum(map(len, each_probes)), 'miss', 'misses')}"
        )
        yield Listing(title, [_entry(each, with_reasons) for each in shown])


def _entry(miss: ProbeAnswer, with_reason: bool) -> tuple[str, dict[str, str]]:
    place = f" at the {miss.kind}" if miss.kind in POSITIONS else ""
    said = "not broken" if miss.is_broken else "broken"
    lines = {
        "rule": miss.rule,
        f"put in{place}": miss.made,
        "it said": ". ".join(filter(None, [said, miss.reason if with_reason else ""])),
    }
    heading = f"{_WORDS[miss.probe][0]}: {miss.log} ({compact(miss.tokens)} tokens)"
    return heading, {label: one_line(text, _TEXT_CHARS) for label, text in lines.items()}


def _rate_data(rate: ProbeRate) -> dict[str, Any]:
    counts = {"right": rate.right, "answers": len(rate.given)}
    missing = len(rate.answers) - len(rate.given)
    return {"rate": rate.share, "interval": rate.interval, **counts, "missing": missing}


def _data(audit: Audit, every: Sequence[Audit]) -> dict[str, Any]:
    return {
        "judge": judge_label(audit.run),
        "dataset": audit.run.dataset,
        "system": audit.run.system or None,
        "sentence": _sentence(audit, _name(audit, every)),
        "outcome": audit.outcome,
        "threshold": THRESHOLD,
        "probes": {
            probe: _rate_data(rate) | {"outcome": rate.outcome, "weak_spots": list(rate.weak_spots)}
            for probe, rate in audit.rates.items()
        },
        "skipped": audit.skipped,
        "detection": [
            {"tokens": band, "position": position} | _rate_data(rate)
            for band, rates in detection(audit).items()
            for position, rate in rates.items()
        ],
        "usage": audit.usage,
        "misses": [asdict(each) for each in audit.answers if each.is_right is False],
    }
