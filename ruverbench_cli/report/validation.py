"""The output of `validate` and `show`: how files are read, before a judge is paid."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ruverbench_cli.analysis.validation import FileCheck
from ruverbench_cli.benchmark.checks import DomainCheck
from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.records import Case, Criterion, Dataset
from ruverbench_cli.inputs.previews import Preview
from ruverbench_cli.judges.chat import criterion_block
from ruverbench_cli.judges.view import SECTIONS, Policy, View
from ruverbench_cli.report.document import (
    Block,
    Document,
    Note,
    Table,
    counted,
    coverage,
    one_line,
    rule_text,
    size_of,
    visible,
)
from ruverbench_cli.report.screen import screen, top

_RULE_CHARS = 60


def validation_document(check: FileCheck, domains: Sequence[DomainCheck]) -> Document:
    problems = list(dict.fromkeys(check.problems))
    blocks: list[Block] = [
        Note(f"{'error' if p.fatal else 'warning'}: {p}", "bad" if p.fatal else "warning")
        for p in problems
    ]
    if domains:
        rows = [
            [d.domain, d.scope, f"{d.cases:,}", f"{d.criteria:,}"]
            + ["yes" if able else "no" for able in (d.can_score, d.can_judge)]
            for d in domains
        ]
        columns = ["Domain", "Scope", "Cases", "Criteria", "Can be scored", "Can be judged"]
        blocks.append(Table("The release", columns, rows, (0, 1)))
    datasets = list(map(_describe, check.datasets))
    shown = list(blocks)
    if datasets:
        columns = ["File", "System", "Tasks", "Criteria", "Negative", "With output", "Labels"]
        rows = [["-" if value is None else str(value) for value in d.values()] for d in datasets]
        blocks.append(Table("Task files", columns, rows, (0, 1)))
        shown += [Note(f"{each.system or each.name}: {size_of(each)}.") for each in check.datasets]
    checklists = [
        {"file": str(path), "criteria": criteria} for path, criteria in check.checklists.items()
    ]
    lists = [each for each in check.checklists.items() if each[1]]
    shown += [top(_rules_table(*each)) for each in lists]
    blocks += [_checklist_table(*each) for each in lists]
    start = len(blocks)
    runs = [
        {"run": r.name, "dataset": r.dataset.name, "verdicts": r.judged, "coverage": r.coverage}
        for r in check.results
    ]
    if runs:
        rows = [
            [r.name, r.dataset.name, f"{r.judged:,}", coverage(r.coverage)] for r in check.results
        ]
        blocks.append(Table("Runs", ["Run", "Dataset", "Verdicts", "Coverage"], rows, (0, 1)))
    errors = sum(problem.fatal for problem in problems)
    summary = f"{counted(errors, 'error')}, {counted(len(problems) - errors, 'warning')}."
    blocks.append(
        Note(f"{'Not valid' if errors else 'Valid'}: {summary}", "bad" if errors else "good")
    )
    data = {"valid": not errors, "problems": problems, "domains": domains, "tasks": datasets}
    records = [{"where": p.where, "message": p.message, "fatal": p.fatal} for p in problems]
    data |= {"runs": runs, "checklists": checklists}
    return Document(blocks, data, records, screen([*shown, *blocks[start:]]) if lists else None)


def _rules_table(path: Path, criteria: Sequence[Criterion]) -> Table:
    rows = [
        [c.id, str(c.line or "-"), rule_text(c, _RULE_CHARS), "code" if c.check else "a model"]
        for c in criteria
    ]
    title = f"Checklist {path.name}: {counted(len(rows), 'rule')}"
    return Table(title, ["Id", "Line", "Rule", "Decided by"], rows, (0, 2, 3))


def _checklist_table(path: Path, criteria: Sequence[Criterion]) -> Table:
    rows = [
        [c.id, f"{c.file}:{c.line}".lstrip(":"), c.place, c.text, ", ".join(_settings(c))]
        for c in criteria
    ]
    columns = ["Id", "Line", "Read under", "Rule", "Fields"]
    return Table(f"Checklist {path.name}", columns, rows, (0, 2, 3, 4))


def _settings(criterion: Criterion) -> Iterator[str]:
    """Those that are not the default, as a checklist has them."""
    texts = {name: getattr(criterion, name) for name in ("check", "when", "guidance")}
    yield from (f"{name}: {text}" for name, text in texts.items() if text)
    if criterion.points != 1:
        yield f"points: {criterion.points:g}"
    if criterion.required:
        yield "required: yes"
    if criterion.negative is not None:
        yield f"negative: {'yes' if criterion.negative else 'no'}"


def checklist_data(path: Path, criteria: Sequence[Criterion], policy: Policy) -> dict[str, Any]:
    """For `show`: each rule as a judge's prompt has it."""
    view = View(Case("", tuple(criteria)), policy)
    rules = [
        {"id": c.id, "line": c.line, "check": check or None, "text": _as_asked(view.criterion(c))}
        for c, check in zip(criteria, view.masked([c.check for c in criteria]), strict=True)
    ]
    return {"path": str(path), "format": "checklist", "rules": rules}


def _as_asked(criterion: Criterion) -> str:
    return criterion.text if criterion.check else criterion_block(criterion)


def _describe(dataset: Dataset) -> dict[str, Any]:
    criteria = [criterion for first, *_ in dataset.tasks.values() for criterion in first.criteria]
    return {
        "file": dataset.name,
        "system": dataset.system,
        "tasks": len(dataset.tasks),
        "criteria": len(criteria),
        "negative_criteria": sum(criterion.violated_when is not None for criterion in criteria),
        "outputs": sum(case.output_hash is not None for case in dataset.cases),
        "labels": len(dataset.gold),
    }


_FACTS = ("agent", "model", "project", "started")
_COUNTED_IF_ANY = {
    "failed_calls": "failed call",
    "rewound_turns": "rewound turn",
    "inherited_turns": "inherited turn",
}
_TEXTS = {"task": "task", "tools": "tool_definitions", "output": "output"}


def preview_data(
    preview: Preview, policy: Policy, with_text: bool, turn: range | None
) -> dict[str, Any]:
    """With a `turn`, it has those turns of each case that is so long, and no other text."""
    views = [View(case, policy) for case in preview.cases]
    if turn:
        most = max((len(view.blocks["output"]) for view in views), default=0)
        if not (views := [view for view in views if len(view.blocks["output"]) >= turn.start]):
            raise InputError(f"{preview.path}: has no turn {turn.start:,}; its last is {most:,}")
    unseen = (f"a judge gives no verdict: {cause}" for view in views for cause in view.unseen())
    return {
        "path": preview.path,
        "format": preview.format,
        "left_out": preview.left_out,
        "warnings": [*preview.warnings, *dict.fromkeys(unseen)],
        "cases": [_case_data(view, with_text, turn) for view in views],
    }


def preview_text(data: dict[str, Any]) -> str:
    """Of what `preview_data` gives. Nothing in it can act on a terminal."""
    return visible("\n".join(_lines(data)))


def _case_data(view: View, with_text: bool, cited: range | None) -> dict[str, Any]:
    output, shown = view.work.output or "", view.tagged()
    every_turn = () if isinstance(output, str) else output
    turns, facts = [turn for turn in every_turn if not turn.inherited], view.work.facts
    calls = [call for turn in turns for call in turn.tool_calls]
    texts = {name: shown.texts[part] for name, part in zip(_TEXTS, SECTIONS, strict=True)}
    blocks = view.blocks["output"][cited.start - 1 : cited.stop - 1] if cited else ()
    chosen = {"turn": "\n".join(block.text for block in blocks)} if cited else texts
    return {
        "id": view.case.task_id,
        "attempt": view.case.attempt or "1",
        "turns": dict(Counter(turn.role for turn in turns)),
        "tool_calls": len(calls),
        "failed_calls": sum(bool(turn.failed) for turn in turns if turn.role == "tool"),
        "actions": dict(Counter(action.kind for call in calls for action in call.actions)),
        "images": len(view.pictures),
        "rewound_turns": sum(turn.rewound for turn in turns),
        "inherited_turns": len(every_turn) - len(turns),
        "agent": facts.agent or None,
        "model": facts.model or None,
        "project": facts.project or None,
        "started": facts.started.isoformat() if facts.started else None,
        "subagents": len({turn.subagent for turn in turns if turn.subagent}),
        "clipped_turns": shown.clipped_turns,
        "masked": shown.secrets,
        "characters": sum(map(len, texts.values())),
        **(chosen if with_text else {}),
    }


def _lines(data: dict[str, Any]) -> Iterator[str]:
    yield f"{data['path']}: {data['format']}"
    if "rules" in data:
        for rule in data["rules"]:
            by = (
                f"decided by the check {rule['check']}"
                if rule["check"]
                else "as the judge reads it"
            )
            yield f"\n{rule['id']}, line {rule['line']}, {by}:\n{rule['text']}"
        return
    if data["left_out"]:
        names = ", ".join(f"{name} ({count:,})" for name, count in data["left_out"].items())
        yield f"Left out: {one_line(names)}"
    yield from (f"Warning: {one_line(warning)}" for warning in data["warnings"])
    for case in data["cases"]:
        attempt = "" if case["attempt"] == "1" else f", attempt {case['attempt']}"
        yield one_line(f"{case['id']}{attempt}: {', '.join(_counts(case))}")
        if facts := [f"{name} {case[name]}" for name in _FACTS if case[name]]:
            yield one_line(f"Run: {', '.join(facts)}")
        if actions := [f"{count:,} {kind}" for kind, count in case["actions"].items()]:
            yield f"Actions: {', '.join(actions)}"
        if clipped := case["clipped_turns"]:
            yield (
                f"Clipped: the judge sees only the start and end of {counted(clipped, 'long turn')}"
                ", as --max-turn-chars says."
            )
        if "turn" in case:
            yield f"\n{case['turn']}\n"
        for name, tag in _TEXTS.items():
            if case.get(name):
                yield f"\n<{tag}>\n{case[name]}\n</{tag}>"
        if "output" in case:
            yield ""


def _counts(case: dict[str, Any]) -> Iterator[str]:
    if turns := case["turns"]:
        roles = ", ".join(f"{count:,} {role}" for role, count in turns.items())
        yield f"{counted(sum(turns.values()), 'turn')} ({roles})"
        yield counted(case["tool_calls"], "tool call")
        for key, name in _COUNTED_IF_ANY.items():
            if case[key]:
                yield counted(case[key], name)
    if case["images"]:
        yield counted(case["images"], "image")
    if case["subagents"]:
        yield counted(case["subagents"], "subagent")
    if case["masked"]:
        yield counted(case["masked"], "masked secret")
    yield counted(case["characters"], "character")
