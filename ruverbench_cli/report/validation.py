"""The output of `validate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruverbench_cli.analysis.validation import FileCheck
from ruverbench_cli.benchmark.checks import DomainCheck
from ruverbench_cli.core.records import Criterion, Dataset
from ruverbench_cli.report.document import Block, Document, Note, Table, counted, coverage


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
    if datasets:
        columns = ["File", "System", "Tasks", "Criteria", "Negative", "With output", "Labels"]
        rows = [["-" if value is None else str(value) for value in d.values()] for d in datasets]
        blocks.append(Table("Task files", columns, rows, (0, 1)))
    checklists = [
        {"file": str(path), "criteria": criteria} for path, criteria in check.checklists.items()
    ]
    blocks += [_checklist_table(*each) for each in check.checklists.items() if each[1]]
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
    return Document(blocks, data | {"runs": runs, "checklists": checklists}, records)


def _checklist_table(path: Path, criteria: Sequence[Criterion]) -> Table:
    rows = [
        [c.id, c.category, c.text, c.when, f"{c.points:g}", "yes" if c.required else ""]
        for c in criteria
    ]
    columns = ["Id", "Category", "Criterion", "When", "Points", "Required"]
    return Table(f"Checklist {path.name}", columns, rows, (0, 1, 2, 3))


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
