"""The demo's lines: what the checks found, each case, each verdict, and how the judges did."""

from collections import Counter
from collections.abc import Mapping

from ruverbench_cli.analysis.findings import RunFindings
from ruverbench_cli.core.records import Case, Criterion, Dataset, ItemKey, Label, Verdict
from ruverbench_cli.judges.view import View
from ruverbench_cli.report.document import Document, Note, Table, one_line
from ruverbench_cli.report.findings import examples

_NAMES = {"local": "the local model", "lexical": "word matching"}


def findings_opening(found: RunFindings, program: str) -> Document:
    yours = f"{program} judge --checklist starter --responses ~/.claude/projects --since 7d"
    return Document(
        [
            Note("First, exact checks on the example logs, which are made up. They need no model."),
            *examples([found], 3),
            Note(f"The same on your own logs: {yours}"),
            Note("Other rules need a model, which can be wrong. Here is one at work.", "lead"),
        ]
    )


def case_note(case: Case) -> Note:
    view = View(case)
    kind = "A report" if isinstance(view.work.output, str) else "An agent's session"
    return Note(f"{kind}, for the task: {one_line(view.plain('input'), 160)}")


def verdict_note(criterion: Criterion, verdict: Verdict, label: Label) -> Note:
    if verdict.met is None:
        return Note(f"  no verdict      {criterion.text} ({verdict.error})", "warning")
    said = "met" if verdict.met else "not met"
    outcome, tone = ("right", "good") if verdict.met == label.met else ("WRONG", "bad")
    return Note(f"  {said:7}  {outcome}  {criterion.text}", tone)


def closing_document(
    sample: Dataset, verdicts: Mapping[str, Mapping[ItemKey, Verdict]]
) -> Document:
    """`verdicts` is by judge, on the same items, with the judge that was shown first."""
    rows = []
    claims: list[str] = []
    for judge, found in verdicts.items():
        pairs = Counter((verdict.met, sample.gold[key].met) for key, verdict in found.items())
        right = f"{pairs[True, True] + pairs[False, False]} of {len(found)}"
        rows.append([judge, right, str(pairs[True, False]), str(pairs[False, True])])
        name = _NAMES.get(judge, judge)
        claims.append(f"{name} {right}" if claims else f"{name} got {right} criteria right")
    judged, cases = len({case_id for case_id, _ in found}), len(sample.cases)
    scope = f"all {cases}" if judged == cases else f"the first {judged} of the {cases}"
    sentence = Note(f"On {scope} sample cases, {', and '.join(claims)}.")
    title = "Against the sample's labels (model-written, and too few to rank judges)"
    columns = ["Judge", "Right", "Wrongly met", "Wrongly not met"]
    return Document([sentence, Table(title, columns, rows)])
