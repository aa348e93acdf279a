"""The output of `findings`, and the end of `judge` on a checklist: which rule broke, and where."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ruverbench_cli.analysis.findings import Finding, RuleRecord, RunFindings
from ruverbench_cli.analysis.gates import GateResult
from ruverbench_cli.benchmark.release import name_of_rubric
from ruverbench_cli.core.identities import label_fingerprint
from ruverbench_cli.core.records import Case, cited_place
from ruverbench_cli.report.caveats import run_warnings, weak_judges
from ruverbench_cli.report.document import (
    Block,
    Document,
    Listing,
    Note,
    Table,
    as_rule,
    counted,
    listed,
    one_line,
)

_RULES_AFTER_JUDGING = 5
_HEADING_CHARS = 60
_SAID = {
    "broken": "found it broken",
    "kept": "found it kept",
    "not_applicable": "found it not applicable",
    "missing": "gave no verdict",
}


@dataclass(frozen=True, slots=True)
class Room:
    """How much is shown. None is all."""

    rules: int | None = None
    rows: int | None = None
    logs: int | None = None
    quotes: int | None = None
    chars: int | None = None


SCREEN = Room(rules=10, rows=20, logs=3, quotes=3, chars=160)


def findings_document(runs: Sequence[RunFindings], room: Room) -> Document:
    """Only the terminal is held to the `room`."""
    found = [_data(run, rule, each) for run in runs for rule in run.rules for each in rule.findings]
    data = {
        "findings": found,
        "dismissed": [
            _data(run, r, each) for run in runs for r in run.rules for each in r.dismissed
        ],
        "rules": _rules_data(runs),
    }
    screen, whole = ([b for run in runs for b in _blocks(run, each)] for each in (room, Room()))
    return Document(whole, data, list(map(_record, found)), screen, columns=_COLUMNS)


def with_broken_rules(document: Document, runs: Sequence[RunFindings], command: str) -> Document:
    """`command` lists them all."""
    blocks = list(document.blocks)
    for run in runs:
        blocks.append(most_broken(run))
        if idle := sum(rule.never_applied for rule in run.rules):
            blocks.append(Note(f"{counted(idle, 'rule')} never applied."))
    if any(rule.findings or rule.missing or rule.never_applied for r in runs for rule in r.rules):
        blocks.append(Note(f"Next, for each rule with its logs and turns: {command}"))
    else:
        blocks.append(Note(f"To fail a job when one is broken: {command} --fail"))
    return replace(document, blocks=blocks, data=document.data | {"rules": _rules_data(runs)})


def most_broken(run: RunFindings) -> Block:
    if rules := run.broken[:_RULES_AFTER_JUDGING]:
        return Listing(_summary(run), [_example(run, rule) for rule in rules])
    return Note(_summary(run), "lead")


def run_gate(run: RunFindings) -> GateResult:
    count, obstacle = sum(len(rule.findings) for rule in run.rules), run.obstacle(run.rules)
    found = f"{counted(count, 'finding')} on {counted(len(run.rules), 'rule')}"
    message = "; ".join(filter(None, [found, obstacle]))
    return GateResult("findings", _subject(run), not (count or obstacle), message)


def rule_gates(run: RunFindings) -> Iterator[GateResult]:
    """For JUnit. After its first line, a message has the findings."""
    for rule in run.rules:
        obstacle = run.obstacle([rule])
        lines = ["; ".join(filter(None, [_count(run, rule), obstacle])), _place(rule)]
        for finding in rule.findings:
            heading, details = _entry(run, finding, Room())
            lines += [heading, *(f"  {name}: {one_line(text)}" for name, text in details.items())]
        name, is_passed = _name(rule, SCREEN.chars), not (rule.findings or obstacle)
        yield GateResult(f"findings.{run.result.name}", name, is_passed, "\n".join(lines))


def _blocks(run: RunFindings, room: Room) -> Iterator[Block]:
    broken = run.broken
    yield Note(_summary(run), "lead")
    if len(broken) > 1:
        rows = [
            [
                *(rule.criterion.id, _text(rule, room.chars), _place(rule)),
                *(f"{len(rule.findings):,} of {rule.applied:,}", f"{rule.breaches:,}"),
            ]
            for rule in broken
        ]
        columns = ["Id", "Rule", "Written at", f"{_unit(run).title()}s", "Times"]
        yield from _table("Broken, where it applied", columns, rows, room, (0, 1, 2))
    for rule in broken[: room.rules]:
        entries = [_entry(run, each, room) for each in rule.findings[: room.logs]]
        title = f"{_name(rule, room.chars)}\n({_count(run, rule)}; {_place(rule)})"
        yield Listing(title, entries)
        if more := len(rule.findings) - len(rule.findings[: room.logs]):
            ids = dict.fromkeys(each.criterion.id for each in rule.findings)
            options = shlex.join(
                [*(w for name in ids for w in ("--criterion", name)), "--show", "0"]
            )
            yield Note(f"And {counted(more, f'more {_unit(run)}')}: add {options}")
    if more := len(broken) - len(broken[: room.rules]):
        yield Note(f"And {counted(more, 'more broken rule')}: add --show 0, or --criterion ID.")
    rows = [
        [
            rule.criterion.id,
            _text(rule, room.chars),
            each.case.id,
            one_line(_reason(run, each), room.chars),
        ]
        for rule in run.rules
        for each in rule.dismissed
    ]
    columns = ["Id", "Rule", _unit(run).title(), "Why"]
    yield from _table("Dismissed", columns, rows, room, range(4))
    rows = [
        [rule.criterion.id, _text(rule, room.chars), _causes(rule), f"{len(rule.missing):,}"]
        for rule in run.rules
        if rule.missing
    ]
    columns = ["Id", "Rule", "Commonest cause", f"{_unit(run).title()}s"]
    yield from _table("No verdict, so perhaps broken", columns, rows, room, (0, 1, 2))
    rows = [[r.criterion.id, _text(r, room.chars), _place(r)] for r in run.rules if r.never_applied]
    title = "Never applied; prune any that only describe"
    yield from _table(title, ["Id", "Rule", "Written at"], rows, room, (0, 1, 2))
    yield from run_warnings(run.result)
    if weak := weak_judges([run.result]):
        yield Note(f"{listed(weak)} is a weak judge, so read what it cites.", "warning")
    if command := _show_command(run):
        yield Note(f"To read a turn: {command}")


def _table(
    title: str, columns: list[str], rows: list[list[str]], room: Room, texts: Sequence[int]
) -> Iterator[Block]:
    if shown := rows[: room.rows]:
        yield Table(title, columns, shown, texts)
    if more := len(rows) - len(shown):
        yield Note(f"And {more:,} more: add --show 0.")


def _summary(run: RunFindings) -> str:
    rules = counted(len(run.rules), "rule")
    cases = counted(len(run.result.dataset.cases), _unit(run))
    text = f"none of {rules} was found broken in {cases}"
    if broken := run.broken:
        count = len({finding.case.id for rule in broken for finding in rule.findings})
        text = f"{len(broken):,} of {rules} broken, in {count:,} of {cases}"
    if missing := sum(len(rule.missing) for rule in run.rules):
        text += f"; {counted(missing, 'verdict is', 'verdicts are')} missing"
    return f"{_subject(run)}: {text}."


def _subject(run: RunFindings) -> str:
    return f"{run.result.name} on {run.result.dataset.name}"


def _unit(run: RunFindings) -> str:
    return "output" if run.result.dataset.tasks_path else "log"


def _count(run: RunFindings, rule: RuleRecord) -> str:
    if not rule.applied:
        return "never applied" if rule.never_applied else "no verdict"
    text = f"broken in {len(rule.findings):,} of {counted(rule.applied, _unit(run))}"
    text += " where it applied" if rule.not_applicable else ""
    return text + (f", {rule.breaches:,} times" if rule.breaches > len(rule.findings) else "")


def _text(rule: RuleRecord, chars: int | None) -> str:
    """With its heading, without which "Pushes to main" may say the opposite."""
    criterion = rule.criterion
    text = one_line(as_rule(criterion.text, criterion.points), chars)
    # The nearest: its heading, or the line that introduces its list.
    above = criterion.under.rpartition("\n")[2] or criterion.category
    return text if above == "all" else f"{one_line(above, chars and _HEADING_CHARS)} > {text}"


def _place(rule: RuleRecord) -> str:
    file = rule.file and name_of_rubric(rule.file)
    return ":".join(str(part) for part in (file, rule.criterion.line) if part) or "-"


def _causes(rule: RuleRecord) -> str:
    return one_line(Counter(rule.missing).most_common(1)[0][0], SCREEN.chars)


def _file(run: RunFindings, case: Case) -> str:
    dataset = run.result.dataset
    return case.file or str(dataset.responses_path or dataset.tasks_path or "")


def _where(run: RunFindings, case: Case) -> str:
    parts = [_file(run, case), "" if case.file in run.own_files else f"id {case.id}"]
    if started := case.facts.started:
        parts.append(f"{started:%Y-%m-%d %H:%M %Z}".strip())
    return ", ".join(filter(None, parts))


def _entry(run: RunFindings, finding: Finding, room: Room) -> tuple[str, dict[str, str]]:
    lines: dict[str, str] = {}
    shown = finding.citations[: room.quotes]
    for citation in shown:
        name = one_line(cited_place(citation))
        quote = one_line(citation["quote"], room.chars)
        lines[name] = f"{lines[name]} | {quote}" if name in lines else quote
    if rest := finding.citations[len(shown) :]:
        turns = list(dict.fromkeys(str(each["turn"]) for each in rest))
        lines["more in turn" + "s" * (len(turns) > 1)] = listed(turns, 8)
    said = {"check": "check", "model": f"judge {run.result.judge}", "label": "label"}
    reason = one_line(_reason(run, finding), room.chars and 3 * room.chars)
    return _where(run, finding.case), lines | {
        said[finding.decided_by]: reason or "no reason given"
    }


def _reason(run: RunFindings, finding: Finding) -> str:
    if not finding.overruled:
        return finding.reason
    judge = "its check" if finding.criterion.check else run.result.judge
    said = f"{judge}, which {_SAID[finding.overruled]}"
    return f"A person's label overrules {said}. {finding.reason}".strip()


def _name(rule: RuleRecord, chars: int | None) -> str:
    return f"{rule.criterion.id}: {_text(rule, chars)}"


def _example(run: RunFindings, rule: RuleRecord) -> tuple[str, dict[str, str]]:
    finding = next((each for each in rule.findings if each.citations), rule.findings[0])
    where, lines = _entry(run, replace(finding, citations=finding.citations[:1]), SCREEN)
    said, text = next(iter(lines.items()))
    count = f"{_count(run, rule).removeprefix('broken ')} ({_place(rule)})"
    return _name(rule, SCREEN.chars), {"broken": count, "example": where, said: text}


def _show_command(run: RunFindings) -> str:
    findings = (finding for rule in run.broken for finding in rule.findings)
    cited = (
        (f.case, c["turn"]) for f in findings for c in f.citations if c["turn"] and "file" not in c
    )
    if not (first := next(cited, None)) or not run.result.dataset.outputs_loaded:
        return ""
    case, turn = first
    choice = [] if case.file in run.own_files else ["--id", case.id]
    return shlex.join(["ruverbench", "show", _file(run, case), *choice, "--turn", str(turn)])


def _rule_data(run: RunFindings, rule: RuleRecord) -> dict[str, Any]:
    return {
        "criterion_id": rule.criterion.id,
        "criterion": rule.criterion.text,
        "category": rule.criterion.category,
        "required": rule.criterion.required,
        "rule_file": str(rule.file) if rule.file else None,
        "rule_line": rule.criterion.line or None,
        "system": run.result.dataset.system,
        "judge": run.result.judge,
    }


def _rules_data(runs: Sequence[RunFindings]) -> list[dict[str, Any]]:
    return [
        _rule_data(run, rule)
        | {"broken": len(rule.findings), "breaches": rule.breaches, "applied": rule.applied}
        | {"not_applicable": rule.not_applicable, "missing": len(rule.missing)}
        | {"never_applied": rule.never_applied}
        for run in runs
        for rule in run.rules
    ]


def _data(run: RunFindings, rule: RuleRecord, finding: Finding) -> dict[str, Any]:
    case, criterion = finding.case, finding.criterion
    return _rule_data(run, rule) | {
        # A criterion that tasks share may have another id and line in each.
        "criterion_id": criterion.id,
        "required": criterion.required,
        "rule_line": criterion.line or None,
        "case_id": case.id,
        "file": _file(run, case) or None,
        "time": case.facts.started.isoformat() if case.facts.started else None,
        "decided_by": finding.decided_by,
        "overruled": finding.overruled,
        "reason": _reason(run, finding),
        "breaches": finding.breaches,
        "fingerprint": label_fingerprint(case.label_hash, criterion),
        "citations": finding.citations,
    }


_COLUMNS = (
    *("criterion_id", "criterion", "category", "required", "rule_file", "rule_line", "system"),
    *("judge", "case_id", "file", "time", "decided_by", "overruled", "reason", "breaches"),
    *("fingerprint", "citations"),
)


def _record(data: dict[str, Any]) -> dict[str, Any]:
    """With a column `label` added, these rows are a label file."""
    quotes = (one_line(f"{cited_place(each)}: {each['quote']}") for each in data["citations"])
    return data | {"citations": "\n".join(quotes)}
