"""The output of `findings`, and the end of `judge` on a checklist: which rule broke, and where."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ruverbench_cli.analysis.findings import Finding, RuleRecord, RunFindings, pooled
from ruverbench_cli.analysis.gates import GateResult
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.benchmark.release import name_of_rubric
from ruverbench_cli.core.identities import label_fingerprint
from ruverbench_cli.core.records import cited_place
from ruverbench_cli.report.caveats import verdict_warnings
from ruverbench_cli.report.conclusion import caution_of, doubts_of_judge
from ruverbench_cli.report.document import (
    Block,
    Document,
    Listing,
    Note,
    Table,
    counted,
    listed,
    one_line,
    rule_text,
)
from ruverbench_cli.report.screen import Steps, notes_in, screen, top

_CHARS = 160
_EXAMPLES = 4
_SAID = {
    "broken": "found it broken",
    "kept": "found it kept",
    "not_applicable": "found it not applicable",
    "missing": "gave no verdict",
}


def findings_document(runs: Sequence[RunFindings], steps: Steps, logs: int | None) -> Document:
    """The terminal has that many `logs` for each rule; 0 is all, and None what fits a screen."""
    found = [_data(rule, each) for run in runs for rule in run.rules for each in rule.findings]
    data = {
        "findings": found,
        "dismissed": [_data(r, each) for run in runs for r in run.rules for each in r.dismissed],
        "rules": _rules_data(runs),
    }
    results, runs = [run.result for run in runs], pooled(runs)
    notes = list(verdict_warnings(results))
    if caution := caution_of(text for run in runs for text in doubts_of_judge(run.results)):
        notes.append(Note(caution, "caution"))
    step = next(filter(None, map(_reading_step, runs)), steps.to("for a page", "report"))
    whole = [*(block for run in runs for block in _blocks(run, None)), *notes]
    shown = None
    if logs is None:
        shown = screen([*examples(runs), *notes], step)
    elif logs:
        shown = screen([*(block for run in runs for block in _blocks(run, logs)), *notes], step)
    return Document(whole, data, list(map(_record, found)), shown, columns=_COLUMNS)


def with_broken_rules(scores: Document, runs: Sequence[RunFindings], steps: Steps) -> Document:
    """The screen leads with them, and keeps what `scores` says in words."""
    # The log may hold another checklist's findings.
    path = runs[0].result.dataset.checklist_path if runs else None
    gate = steps.command(
        "findings", *(["--checklist", name_of_rubric(path)] if path else []), "--fail"
    )
    step = f"To fail a job when one is broken: {gate}"
    if any(rule.findings or rule.missing or rule.never_applied for r in runs for rule in r.rules):
        step = steps.to("for each rule with its logs and turns", "findings")
    broken = examples(pooled(runs), _EXAMPLES - 1, with_missing=False)
    notes = [
        replace(each, tone="plain") if each.tone == "lead" else each
        for each in notes_in(scores.blocks)
    ]
    return replace(
        scores,
        blocks=[*scores.blocks, *broken],
        data=scores.data | {"rules": _rules_data(runs)},
        screen=screen([*broken, *notes], step),
    )


def examples(
    runs: Sequence[RunFindings], most: int = _EXAMPLES, with_missing: bool = True
) -> list[Block]:
    """The rules broken most, with the `most` findings among them, and the rest in a line."""
    blocks: list[Block] = []
    most = max(1, most // len(runs))
    for run in runs:
        shown, rest = run.broken[:most], run.broken[most:]
        blocks.append(Note(f"{subject(run)}: {summary(run)}.", "lead"))
        for rule in shown:
            # A finding that cites a turn is one that can be looked up.
            found = sorted(rule.findings, key=lambda each: not each.citations)[: most // len(shown)]
            entries = [_entry(run, each, is_brief=True) for each in found]
            blocks.append(Listing(_title(run, rule, _CHARS // 2), entries))
        if rest:
            names = [f"{r.criterion.id} ({counted(len(r.findings), unit(run))})" for r in rest]
            blocks.append(Note(f"Also broken: {listed(names, 6)}."))
        if with_missing and (table := _missing_table(run, _CHARS // 2)):
            blocks.append(top(table, 2))
        remarks = []
        if count := sum(len(rule.dismissed) for rule in run.rules):
            remarks.append(f"Labels dismiss {counted(count, 'finding')}.")
        if count := sum(rule.never_applied for rule in run.rules):
            remarks.append(f"{counted(count, 'rule')} never applied.")
        blocks += [Note(" ".join(remarks))] if remarks else []
    return blocks


def broken_table(run: RunFindings, most: int) -> Table | None:
    rows = [
        [
            r.criterion.id,
            rule_text(r.criterion, _CHARS // 2),
            f"{len(r.findings):,} of {r.applied:,}",
        ]
        for r in run.broken
    ]
    columns = ["Id", "Rule", f"{unit(run).title()}s"]
    return top(Table(summary(run), columns, rows, (0, 1)), most) if rows else None


def run_gate(run: RunFindings) -> GateResult:
    count, obstacle = sum(len(rule.findings) for rule in run.rules), run.obstacle(run.rules)
    found = f"{counted(count, 'finding')} on {counted(len(run.rules), 'rule')}"
    message = "; ".join(filter(None, [found, obstacle]))
    return GateResult("findings", subject(run), not (count or obstacle), message)


def rule_gates(run: RunFindings) -> Iterator[GateResult]:
    """For JUnit. After its first line, a message has the findings."""
    for rule in run.rules:
        obstacle = run.obstacle([rule])
        lines = ["; ".join(filter(None, [_count(run, rule), obstacle])), _place(rule)]
        for finding in rule.findings:
            heading, details = _entry(run, finding)
            lines += [heading, *(f"  {name}: {one_line(text)}" for name, text in details.items())]
        name, is_passed = _name(rule, _CHARS), not (rule.findings or obstacle)
        yield GateResult(f"findings.{run.result.name}", name, is_passed, "\n".join(lines))


def _blocks(run: RunFindings, logs: int | None) -> Iterator[Block]:
    broken, cases = run.broken, f"{unit(run).title()}s"
    yield Note(f"{subject(run)}: {summary(run)}.", "lead")
    if len(broken) > 1:
        rows = [
            [
                *(rule.criterion.id, rule_text(rule.criterion), _place(rule)),
                *(f"{len(rule.findings):,} of {rule.applied:,}", f"{rule.breaches:,}"),
            ]
            for rule in broken
        ]
        columns = ["Id", "Rule", "Written at", cases, "Times"]
        yield Table("Broken, where it applied", columns, rows, (0, 1, 2))
    for rule in broken:
        yield Listing(_title(run, rule), [_entry(run, each) for each in rule.findings[:logs]])
    if rows := [
        [rule.criterion.id, rule_text(rule.criterion), each.case.id, _reason(each)]
        for rule in run.rules
        for each in rule.dismissed
    ]:
        yield Table("Dismissed", ["Id", "Rule", unit(run).title(), "Why"], rows, range(4))
    yield from filter(None, [_missing_table(run)])
    if rows := [
        [r.criterion.id, rule_text(r.criterion), _place(r)] for r in run.rules if r.never_applied
    ]:
        title = "Never applied; prune any that only describe"
        yield Table(title, ["Id", "Rule", "Written at"], rows, (0, 1, 2))


def _missing_table(run: RunFindings, chars: int | None = None) -> Table | None:
    rows = [
        [
            rule.criterion.id,
            rule_text(rule.criterion, chars),
            _causes(rule),
            f"{len(rule.missing):,}",
        ]
        for rule in run.rules
        if rule.missing
    ]
    columns = ["Id", "Rule", "Commonest cause", f"{unit(run).title()}s"]
    return Table("No verdict, so perhaps broken", columns, rows, (0, 1, 2)) if rows else None


def summary(run: RunFindings) -> str:
    rules, cases = counted(len(run.rules), "rule"), counted(run.size, unit(run))
    text = f"none of {rules} was found broken in {cases}"
    if broken := run.broken:
        text = f"{len(broken):,} of {rules} broken, in {len(run.by_case):,} of {cases}"
    if missing := sum(len(rule.missing) for rule in run.rules):
        text += f"; {counted(missing, 'verdict is', 'verdicts are')} missing"
    return text


def subject(run: RunFindings) -> str:
    return f"{listed([result.name for result in run.results])} on {run.result.dataset.name}"


def unit(run: RunFindings) -> str:
    return "output" if run.result.dataset.tasks_path else "log"


def _title(run: RunFindings, rule: RuleRecord, chars: int | None = None) -> str:
    return f"{_name(rule, chars)} ({_count(run, rule)}; {_place(rule)})"


def _count(run: RunFindings, rule: RuleRecord) -> str:
    if not rule.applied:
        return "never applied" if rule.never_applied else "no verdict"
    text = f"broken in {len(rule.findings):,} of {counted(rule.applied, unit(run))}"
    text += " where it applied" if rule.not_applicable else ""
    return text + (f", {rule.breaches:,} times" if rule.breaches > len(rule.findings) else "")


def _place(rule: RuleRecord) -> str:
    file = rule.file and name_of_rubric(rule.file)
    return ":".join(str(part) for part in (file, rule.criterion.line) if part) or "-"


def _causes(rule: RuleRecord) -> str:
    return one_line(Counter(rule.missing).most_common(1)[0][0], _CHARS)


def _file(finding: Finding) -> str:
    dataset = finding.result.dataset
    return finding.case.file or str(dataset.responses_path or dataset.tasks_path or "")


def _where(run: RunFindings, finding: Finding) -> str:
    case = finding.case
    parts = [_file(finding), "" if case.file in run.own_files else f"id {case.id}"]
    if started := case.facts.started:
        parts.append(f"{started:%Y-%m-%d %H:%M %Z}".strip())
    return ", ".join(filter(None, parts))


def _entry(
    run: RunFindings, finding: Finding, is_brief: bool = False
) -> tuple[str, dict[str, str]]:
    lines: dict[str, str] = {}
    chars, shown = (_CHARS, finding.citations[:1]) if is_brief else (None, finding.citations)
    for citation in shown:
        name, quote = one_line(cited_place(citation)), one_line(citation["quote"], chars)
        lines[name] = f"{lines[name]} | {quote}" if name in lines else quote
    is_ban = finding.decided_by == "check" and finding.criterion.check.lower().startswith("never")
    # What the check of a ban cites is reason enough.
    if not (is_brief and shown and is_ban):
        said = {"check": "check", "model": f"judge {finding.result.judge}", "label": "label"}
        lines[said[finding.decided_by]] = one_line(_reason(finding), chars) or "no reason given"
    return _where(run, finding), lines


def _reason(finding: Finding) -> str:
    if not finding.overruled:
        return finding.reason
    judge = "its check" if finding.criterion.check else finding.result.judge
    said = f"{judge}, which {_SAID[finding.overruled]}"
    return f"A person's label overrules {said}. {finding.reason}".strip()


def _name(rule: RuleRecord, chars: int | None) -> str:
    return f"{rule.criterion.id}: {rule_text(rule.criterion, chars)}"


def _reading_step(run: RunFindings) -> str:
    findings = (f for rule in run.broken for f in rule.findings if f.result.dataset.outputs_loaded)
    cited = ((f, c["turn"]) for f in findings for c in f.citations if c["turn"] and "file" not in c)
    if not (first := next(cited, None)):
        return ""
    finding, turn = first
    choice = [] if finding.case.file in run.own_files else ["--id", finding.case.id]
    return Steps([_file(finding), *choice]).to("to read a turn", "show", "--turn", str(turn))


def _rule_data(result: RunResult, rule: RuleRecord) -> dict[str, Any]:
    return {
        "criterion_id": rule.criterion.id,
        "criterion": rule.criterion.text,
        "category": rule.criterion.category,
        "required": rule.criterion.required,
        "rule_file": str(rule.file) if rule.file else None,
        "rule_line": rule.criterion.line or None,
        "system": result.dataset.system,
        "judge": result.judge,
    }


def _rules_data(runs: Sequence[RunFindings]) -> list[dict[str, Any]]:
    return [
        _rule_data(run.result, rule)
        | {"broken": len(rule.findings), "breaches": rule.breaches, "applied": rule.applied}
        | {"not_applicable": rule.not_applicable, "missing": len(rule.missing)}
        | {"never_applied": rule.never_applied}
        for run in runs
        for rule in run.rules
    ]


def _data(rule: RuleRecord, finding: Finding) -> dict[str, Any]:
    case, criterion = finding.case, finding.criterion
    return _rule_data(finding.result, rule) | {
        # A criterion that tasks share may have another id and line in each.
        "criterion_id": criterion.id,
        "required": criterion.required,
        "rule_line": criterion.line or None,
        "case_id": case.id,
        "file": _file(finding) or None,
        "time": case.facts.started.isoformat() if case.facts.started else None,
        "decided_by": finding.decided_by,
        "overruled": finding.overruled,
        "reason": _reason(finding),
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
