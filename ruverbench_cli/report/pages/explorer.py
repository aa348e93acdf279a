"""The report's explorer: its data, a row for each criterion on each output, and links into it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from ruverbench_cli.analysis.comparison import Comparison
from ruverbench_cli.analysis.flips import Flip
from ruverbench_cli.analysis.people import disputes_in, labels_of
from ruverbench_cli.analysis.ranking import by_dataset, by_outputs, dataset_label
from ruverbench_cli.analysis.results.judged_text import JudgedText
from ruverbench_cli.analysis.results.naming import judge_label
from ruverbench_cli.analysis.results.result import IS_MISSING, TAUGHT, RunResult
from ruverbench_cli.core.identities import criterion_hash, digest
from ruverbench_cli.core.records import NOT_APPLICABLE, Case, Criterion, Dataset, ItemKey
from ruverbench_cli.core.work import LogFacts
from ruverbench_cli.labels.rows import as_word
from ruverbench_cli.report.comparisons import titles
from ruverbench_cli.report.document import counted, one_line
from ruverbench_cli.report.pages.shell import readable
from ruverbench_cli.runs.tally import kind_of

_CAUSE_CHARS = 160
_VERDICT = (
    *("item", "met", "status", "reason", "evidence", "evidence_found", "error"),
    *("citations", "dropped_citations", "parts"),
    *("probability", "yes", "no", "na", "shortened", "held_out", "exact"),
)
_HELD_OUT = {
    "yes": "tuned without this task, it says {met}",
    "no": "tuned without this task, it says {unmet}",
    NOT_APPLICABLE: "tuned without this task, it says not applicable",
    TAUGHT: "this task's labels wrote its guidance",
}


@dataclass(frozen=True)
class Address:
    """One system's outputs for one set of tasks."""

    system: str
    dataset: str

    @property
    def id(self) -> str:
        return f"{self.system}@{self.dataset}" if self.system else self.dataset


class Addresses:
    def __init__(self, results: Sequence[RunResult]) -> None:
        self.source: dict[RunResult, Address] = {}
        self.judge: dict[RunResult, str] = {}
        suites = by_dataset(results)
        suite_names = _distinct([_suite_names(suite[0].dataset) for suite in suites])
        for suite, dataset in zip(suites, suite_names, strict=True):
            groups = by_outputs(suite)
            systems = _distinct([_system_names(group[0].dataset) for group in groups])
            for group, system in zip(groups, systems, strict=True):
                judges = _distinct([(judge_label(run.run), run.name) for run in group])
                self.source |= dict.fromkeys(group, Address(system, dataset))
                self.judge |= zip(group, judges, strict=True)

    def pair(self, pair: Comparison) -> str:
        candidate, baseline = self.source[pair.candidate], self.source[pair.baseline]
        return f"{candidate.id} against {baseline.id} by {self.judge[pair.candidate]}"

    def link(self, result: RunResult, **filters: str) -> str:
        """To the explorer, showing this run alone. `static/address.js` reads it."""
        return link(**{"only": self.source[result].id, "judge": self.judge[result]} | filters)

    def item(self, result: RunResult, case_id: str, criterion_id: str, **filters: str) -> str:
        """Opens one item, at the first turn that this run cites."""
        key = _key(result.dataset.criterion(case_id, criterion_id))
        item = {"of": self.source[result].id, "case": case_id, "criterion": criterion_id}
        return self.link(result, **filters, **item, key=key)

    def rule(
        self, result: RunResult, case_id: str, criterion_id: str, is_alone: bool = True
    ) -> str:
        """As `item`, in a list of the cases that broke its rule: this run's alone, or any."""
        key = _key(result.dataset.criterion(case_id, criterion_id))
        only = {} if is_alone else {"only": ""}
        return self.item(result, case_id, criterion_id, rule=key, show="broken", **only)


def _key(criterion: Criterion) -> str:
    """Names it by its words. Its id may be its position, which another rule can take."""
    return digest(criterion_hash(criterion), criterion.points < 0)[:8]


def link(**parameters: str) -> str:
    return "#" + urlencode({name: readable(text) for name, text in parameters.items()}, safe="@")


def explorer_data(
    results: Sequence[RunResult],
    pairs: Sequence[Comparison],
    addresses: Addresses,
    text: JudgedText,
    *,
    reasons: bool,
    labelled_only: bool,
) -> dict[str, Any]:
    """A `run` indexes `runs`; a row's `work` is the hash of its output, if that is included."""
    numbers = {result: number for number, result in enumerate(results)}
    sources = dict.fromkeys(addresses.source[result] for result in results)
    rows = [
        {"source": addresses.source[group[0]].id} | row
        for group in by_outputs(results)
        for row in _rows(group, numbers, text, reasons)
        if row["label"] is not None or row["people"] or not labelled_only
    ]
    return {
        "sources": [{"id": s.id, "system": s.system, "dataset": s.dataset} for s in sources],
        "runs": [{"judge": addresses.judge[result]} for result in results],
        "pairs": [_pair(pair, addresses.pair(pair), numbers) for pair in pairs],
        "rows": rows,
        "areLogs": all(result.dataset.is_checklist_alone for result in results),
    }


def flipped_id(pair: Comparison, flip: Flip) -> str:
    """The flipped criterion's id in the candidate's tasks, which may number it otherwise."""
    before = criterion_hash(pair.baseline.dataset.criterion(flip.case_id, flip.criterion_id))
    criteria = pair.candidate.dataset.by_id[flip.case_id].criteria
    same = [criterion.id for criterion in criteria if criterion_hash(criterion) == before]
    return flip.criterion_id if flip.criterion_id in same else same[0]


def causes_of(result: RunResult, with_messages: bool) -> dict[int, str]:
    """By item. Failures that differ only in a count or an id share the first one's wording."""
    wordings: dict[tuple[str, str], str] = {}
    causes = {}
    for item, status, error in result.items.filter(IS_MISSING)["item", "status", "error"].rows():
        message = one_line(error, _CAUSE_CHARS) if error and with_messages else ""
        wording = ": ".join(filter(None, [status.replace("_", " "), message]))
        causes[item] = wordings.setdefault((status, kind_of(message)), wording)
    return causes


def _pair(pair: Comparison, name: str, numbers: Mapping[RunResult, int]) -> dict[str, Any]:
    baseline, candidate = titles(pair)
    return {
        "id": name,
        "title": readable(f"{candidate} against {baseline}"),
        "baseline": numbers[pair.baseline],
        "candidate": numbers[pair.candidate],
        "flips": [
            {
                "case": readable(flip.case_id),
                "before": readable(flip.criterion_id),
                "after": readable(flipped_id(pair, flip)),
                "isGain": flip.is_gain,
            }
            for flip in pair.flips
        ],
    }


def _rows(
    group: Sequence[RunResult], numbers: Mapping[RunResult, int], text: JudgedText, reasons: bool
) -> Iterator[dict[str, Any]]:
    first = group[0]
    criteria = [(case, criterion) for case in first.dataset.cases for criterion in case.criteria]
    disputes = disputes_in(first.labelling, first.dataset) if first.labelling else []
    disputed = {(dispute.case_id, dispute.criterion_id) for dispute in disputes}
    answers = labels_of(first)
    verdicts = zip(
        *(_verdicts(each, numbers[each], reasons, bool(text)) for each in group), strict=True
    )
    for (case, criterion), own in zip(criteria, verdicts, strict=True):
        key = case.id, criterion.id
        # Runs that judged different text get different rows, so none stands beside the wrong one.
        rows: dict[str | None, dict[str, Any]] = {}
        for result, verdict in zip(group, own, strict=True):
            judged = text.get(result, {}).get(case.id)
            work = judged.output_hash if judged else None
            if work not in rows:
                rows[work] = _item(case, criterion) | _labels(result, key, reasons)
                rows[work] |= {"isDisputed": key in disputed, "settled": answers.get(key)}
                rows[work] |= {"work": work, "verdicts": []}
            rows[work]["verdicts"].append(verdict)
        yield from rows.values()


def _item(case: Case, criterion: Criterion) -> dict[str, Any]:
    return {
        "task": readable(case.task_id),
        "case": readable(case.id),
        "about": _about(case.facts),
        "started": case.facts.started.timestamp() if case.facts.started else 0,
        "id": readable(criterion.id),
        "key": _key(criterion),
        "text": readable(criterion.text),
        "category": readable(criterion.category),
        "from": readable(criterion.source),
        "under": readable(criterion.place),
        "isRule": criterion.is_rule,
        "when": readable(criterion.when),
        "guidance": readable(criterion.guidance),
        "points": criterion.points,
        "isRequired": criterion.required,
        "violatedWhen": criterion.violated_when,
    }


def _about(facts: LogFacts) -> str:
    day = facts.started.date().isoformat() if facts.started else ""
    return readable(" · ".join(filter(None, [day, facts.agent])))


def _labels(result: RunResult, key: ItemKey, reasons: bool) -> dict[str, Any]:
    """Each person's answer is given where one yes or no does not tell the whole story."""
    label = result.dataset.gold.get(key)
    opinions = result.labelling.opinions.get(key, {}) if result.labelling else {}
    if label and result.dataset.criterion(*key).check:
        # It is shown, but makes no false positive or negative of an exact verdict.
        if not opinions:
            note = _words(label.reason, reasons)
            own = {"name": "Label", "answer": as_word(label.met), "note": note}
            return {"label": None, "labelReason": "", "people": [own]}
        label = None
    if label and len(opinions) < 2:
        return {"label": label.met, "labelReason": _words(label.reason, reasons), "people": []}
    people = [
        {
            "name": readable(f"{name} by {row.mark.ruled_by}" if row.mark.ruled_by else name),
            "answer": as_word(row.opinion),
            "note": _words(row.note, reasons),
        }
        for name, row in sorted(opinions.items())
    ]
    return {"label": label.met if label else None, "labelReason": "", "people": people}


def _verdicts(result: RunResult, run: int, reasons: bool, text: bool) -> Iterator[dict[str, Any]]:
    causes = causes_of(result, reasons)
    criteria = [criterion for case in result.dataset.cases for criterion in case.criteria]
    for item in result.items.select(_VERDICT).iter_rows(named=True):
        votes = item["yes"], item["no"], item["na"]
        yield {
            "run": run,
            "met": item["met"],
            "na": item["status"] == NOT_APPLICABLE,
            "split": max(votes) < sum(votes),
            "cause": readable(causes.get(item["item"], "")),
            "remarks": list(_remarks(item, criteria[item["item"]].is_rule)),
            "reason": _words(item["reason"] or item["error"], reasons),
            "evidence": _words(item["evidence"], reasons),
            "isMisquoted": item["evidence_found"] is False,
            "citations": [_citation(each, reasons, text) for each in item["citations"] or ()],
            "dropped": item["dropped_citations"],
        }


def _citation(citation: Mapping[str, Any], reasons: bool, text: bool) -> dict[str, Any]:
    """Its quote and its file's and sheet's names are the judged text itself, and go with that."""
    file = citation.get("file")
    return {
        "turn": citation["turn"],
        "quote": _words(citation["quote"], reasons and text),
        "file": "Attached file" if file and not text else _words(file, text),
        "place": _words(citation.get("place"), text),
    }


def _remarks(item: Mapping[str, Any], is_rule: bool) -> Iterator[str]:
    met, unmet = ("kept", "broken") if is_rule else ("met", "not met")
    if item["met"] is None and item["status"] != NOT_APPLICABLE:
        yield readable(item["status"].replace("_", " "))
    if item["probability"] is not None:
        yield f"{item['probability']:.0%} likely to be {met}"
    yes, no, na = item["yes"], item["no"], item["na"]
    if item["exact"]:
        yield "by its check, with no model"
    elif yes + no + na > 1:
        yield f"votes: {yes} {met}, {no} {unmet}" + (f", {na} not applicable" if na else "")
    if item["parts"]:
        yield f"read in {counted(item['parts'], 'part')}"
    if item["dropped_citations"]:
        yield f"{counted(item['dropped_citations'], 'quote')} not found, and dropped"
    if item["shortened"]:
        yield "judged on shortened text"
    if remark := _HELD_OUT.get(item["held_out"]):
        yield remark.format(met=met, unmet=unmet)


def _words(text: str | None, is_included: bool) -> str:
    """What a judge or a person wrote. Any of it may quote the judged text."""
    return readable(text) if text and is_included else ""


def _suite_names(dataset: Dataset) -> tuple[str, ...]:
    name = f"{dataset.name} (subset)" if dataset.scope == "subset" else dataset.name
    paths = " and ".join(str(path) for path in (dataset.tasks_path, dataset.checklist_path) if path)
    return name, dataset_label(dataset), paths


def _system_names(dataset: Dataset) -> tuple[str, ...]:
    return dataset.system or "", str(dataset.responses_path or "")


def _distinct(candidates: Sequence[tuple[str, ...]]) -> list[str]:
    """For each, the first of its names that none of the others has in that place."""
    columns = list(zip(*candidates, strict=True))
    chosen = []
    for number, names in enumerate(candidates, 1):
        own = (name for name, column in zip(names, columns, strict=True) if column.count(name) == 1)
        chosen.append(readable(next(own, f"{names[0]} ({number})")))
    return chosen
