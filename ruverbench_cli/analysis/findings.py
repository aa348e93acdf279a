"""Which rules were broken, and where. A person's label overrules any verdict, a check's too."""

import difflib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import polars as pl

from ruverbench_cli.analysis.gates import refusal
from ruverbench_cli.analysis.people import labels_of
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.series import is_series, repeated_logs
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import (
    NOT_APPLICABLE,
    Answer,
    Case,
    Citation,
    Criterion,
    as_citations,
)
from ruverbench_cli.labels.labelling import notes_of

Outcome = Literal["broken", "kept", "not_applicable", "missing"]
_READ = (
    *("case", "criterion_id", "criterion_hash", "met", "met_na", "exact", "status"),
    *("reason", "evidence", "evidence_found", "error", "citations"),
)


@dataclass(frozen=True, slots=True)
class Finding:
    """One rule on one case that broke it, by the verdict or by a label."""

    result: RunResult
    case: Case
    criterion: Criterion
    decided_by: Literal["check", "model", "label"]
    reason: str
    citations: Sequence[Citation] = ()
    overruled: Outcome | None = None
    """What the judge had said, where a label says otherwise."""

    @property
    def breaches(self) -> int:
        """A check cites each. A model's quotes may all be of one."""
        return max(1, len(self.citations)) if self.decided_by == "check" else 1


@dataclass
class RuleRecord:
    """How one rule fared over all cases."""

    key: object
    """The same for this rule in another run."""
    criterion: Criterion
    file: Path | None
    findings: list[Finding] = field(default_factory=list)
    """The latest log first."""
    dismissed: list[Finding] = field(default_factory=list)
    """Those of the judge that a label overrules."""
    applied: int = 0
    not_applicable: int = 0
    missing: list[str] = field(default_factory=list)
    """The cause of each verdict that is."""
    open_labels: int = 0
    unlabelled: list[int] = field(default_factory=list)
    """The items that rest on their verdicts."""

    @property
    def breaches(self) -> int:
        return sum(finding.breaches for finding in self.findings)

    @property
    def never_applied(self) -> bool:
        return not (self.applied or self.missing)


@dataclass(frozen=True)
class RunFindings:
    results: Sequence[RunResult]
    """One, unless it is `pooled`."""
    rules: list[RuleRecord]
    """The most broken first, and otherwise as they are written."""
    size: int
    """How many cases they were checked on."""

    @property
    def result(self) -> RunResult:
        return self.results[-1]

    @property
    def by_case(self) -> list[list[tuple[RuleRecord, Finding]]]:
        """For each case that broke any rule, those rules. The worst case comes first."""
        cases: dict[object, list[tuple[RuleRecord, Finding]]] = {}
        for rule in self.rules:
            for each in rule.findings:
                cases.setdefault((each.result, each.case.id), []).append((rule, each))
        return sorted(cases.values(), key=lambda own: (-len(own), _age(own[0][1])))

    @property
    def broken(self) -> list[RuleRecord]:
        return [rule for rule in self.rules if rule.findings]

    @cached_property
    def own_files(self) -> set[str]:
        """Those that hold a single log, and so name it."""
        files = Counter(case.file for each in self.results for case in each.dataset.cases)
        return {file for file, count in files.items() if file and count == 1}

    def obstacle(self, rules: Sequence[RuleRecord]) -> str:
        """Why these rules cannot pass a gate even without a finding; empty if they can."""
        items = self.result.items[[item for rule in rules for item in rule.unlabelled]]
        if reason := refusal(replace(self.result, items=items)):
            return reason
        count = sum(rule.open_labels for rule in rules)
        return f"people are undecided or split on {count:,} of the labels" if count else ""


def findings_of(
    results: Sequence[RunResult], ids: Collection[str] = (), only_required: bool = False
) -> list[RunFindings]:
    """Of the rules that have one of the `ids`, or are required; with neither, of all.

    Results that were loaded without their text give no reasons or citations.
    """
    if not (results := [result for result in results if not result.dataset.is_release]):
        raise UsageError("findings are for your own rules; on the benchmark, use `errors`")
    _check_choice(results, ids, only_required)
    is_chosen = pl.col("criterion_id").is_in(list(ids)) | (pl.col("required") & only_required)
    found = (_of_run(each, is_chosen | (not ids and not only_required)) for each in results)
    return [each for each in found if each.rules]


def _check_choice(results: Sequence[RunResult], ids: Collection[str], only_required: bool) -> None:
    known = {
        name: None for r in results for name in r.items["criterion_id"].unique(maintain_order=True)
    }
    for name in ids:
        if name not in known:
            nearest = max(
                known, key=lambda k: difflib.SequenceMatcher(a=k.lower(), b=name.lower()).ratio()
            )
            raise UsageError(f"no criterion has the id {name!r}; the nearest is {nearest!r}")
    if only_required and not any(result.items["required"].any() for result in results):
        raise UsageError(
            "--required: no rule is required, so nothing could be found; mark some `required: yes`"
        )


def _of_run(result: RunResult, is_chosen: pl.Expr) -> RunFindings:
    dataset = result.dataset
    criteria = [criterion for case in dataset.cases for criterion in case.criteria]
    labels = labels_of(result)
    read = [name if name in result.items else pl.lit(None).alias(name) for name in _READ]
    rules: dict[object, RuleRecord] = {}
    for item in result.items.filter(is_chosen).select("item", *read).iter_rows(named=True):
        case, criterion = dataset.cases[item["case"]], criteria[item["item"]]
        is_shared = bool(criterion.written_as) or not dataset.tasks_path
        # Tasks number their own criteria, and so share one by its text.
        name = criterion.id if is_shared else None, item["criterion_hash"], criterion.points < 0
        if name not in rules:
            file = dataset.checklist_path if is_shared else dataset.tasks_path
            rules[name] = RuleRecord(
                name, criterion, Path(criterion.file) if criterion.file else file
            )
        rule, key = rules[name], (case.id, criterion.id)
        said = _outcome(NOT_APPLICABLE if item["met_na"] else item["met"], criterion)
        outcome = said
        if labels.get(key) is None:
            rule.unlabelled.append(item["item"])
            rule.open_labels += key in labels
        else:
            outcome = _outcome(labels[key], criterion)
        if said == outcome == "broken":
            rule.findings.append(_as_judged(result, case, criterion, item))
        elif outcome == "broken":
            rule.findings.append(_by_label(result, case, criterion, said))
        elif said == "broken":
            rule.dismissed.append(_by_label(result, case, criterion, said, item["citations"]))
        if outcome == "missing":
            cause = item["status"].replace("_", " "), item["error"]
            rule.missing.append(": ".join(filter(None, cause)))
        rule.applied += outcome in {"broken", "kept"}
        rule.not_applicable += outcome == NOT_APPLICABLE
    return RunFindings([result], _in_order(rules.values()), len(dataset.cases))


def pooled(runs: Sequence[RunFindings]) -> list[RunFindings]:
    """Folders of different logs, such as one a night, are taken together. To read, not to gate."""
    groups: dict[object, list[RunFindings]] = {}
    for run in runs:
        groups.setdefault((run.result.dataset.name, run.result.run.grader), []).append(run)
    return [
        each
        for group in groups.values()
        for each in ([_joined(group)] if is_series([run.result for run in group]) else group)
    ]


def _joined(runs: Sequence[RunFindings]) -> RunFindings:
    rules: dict[object, RuleRecord] = {}
    chosen = {rule.key for run in runs for rule in run.rules}
    repeated = repeated_logs([run.result for run in runs])
    runs = [
        _of_run(run.result, ~pl.col("case_id").is_in(list(ids))) if ids else run
        for run in runs
        for ids in [repeated[run.result]]
    ]
    for own in (rule for run in runs for rule in run.rules if rule.key in chosen):
        rule = rules.setdefault(own.key, RuleRecord(own.key, own.criterion, own.file))
        rule.findings += own.findings
        rule.dismissed += own.dismissed
        rule.missing += own.missing
        rule.applied += own.applied
        rule.not_applicable += own.not_applicable
    size = sum(run.size for run in runs) - sum(map(len, repeated.values()))
    return RunFindings([run.result for run in runs], _in_order(rules.values()), size)


def _in_order(rules: Collection[RuleRecord]) -> list[RuleRecord]:
    for rule in rules:
        rule.findings.sort(key=_age)
    return sorted(rules, key=lambda rule: (-len(rule.findings), -rule.breaches))


def _outcome(answer: Answer | None, criterion: Criterion) -> Outcome:
    if isinstance(answer, bool):
        return "broken" if answer == (criterion.points < 0) else "kept"
    return answer or "missing"


def _as_judged(
    result: RunResult, case: Case, criterion: Criterion, item: dict[str, Any]
) -> Finding:
    reason = item["reason"] or ""
    if item["evidence"] and item["evidence_found"] is not False:
        reason += f" Evidence: {item['evidence']}"
    decided_by: Literal["check", "model"] = "check" if item["exact"] else "model"
    citations = as_citations(item["citations"])
    return Finding(result, case, criterion, decided_by, reason.strip(), citations)


def _by_label(
    result: RunResult, case: Case, criterion: Criterion, said: Outcome, cited: Any = None
) -> Finding:
    key, labelling = (case.id, criterion.id), result.labelling
    note = notes_of(labelling.opinions[key]) if labelling else result.dataset.gold[key].reason
    return Finding(result, case, criterion, "label", note, as_citations(cited), said)


def _age(finding: Finding) -> tuple[bool, float]:
    started = finding.case.facts.started
    return started is None, -started.timestamp() if started else 0.0
