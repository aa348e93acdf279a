"""The output of `compare`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ruverbench_cli.analysis.comparison import Comparison, Comparisons
from ruverbench_cli.analysis.flips import Flip
from ruverbench_cli.analysis.ranking import dataset_label
from ruverbench_cli.analysis.slices import SlicedPair
from ruverbench_cli.analysis.stats.paired import adjusted
from ruverbench_cli.report.breakdown import slice_name
from ruverbench_cli.report.conclusion import MEASURES, Opening, opening_notes
from ruverbench_cli.report.document import (
    Block,
    Document,
    Listing,
    Note,
    Table,
    as_rule,
    change_cells,
    change_record,
    counted,
    one_line,
    percent,
    task_word,
)
from ruverbench_cli.report.screen import Steps, screen, top
from ruverbench_cli.report.strategies import SIGNIFICANCE

DETAILED_PAIRS = 3
_REASON_CHARS = 300
_FLIPS_IN_BRIEF, _FLIPS_IN_FULL = 8, 10
_MOST_GROWTH = 4
"""Advice to collect more than this many times the tasks is of no use."""


def comparison_document(
    comparisons: Comparisons,
    opening: Sequence[Opening],
    steps: Steps,
    flips_shown: int | None = None,
    sliced: Sequence[SlicedPair] = (),
) -> Document:
    """`flips_shown` are listed with their reasons; 0 is all. `sliced` is for each pair, or none."""
    pairs, warnings = comparisons.pairs, comparisons.warnings
    lead = opening_notes(opening, ("missing", "served"), warnings)
    notes = [Note(warning, "warning") for warning in warnings]
    most = _FLIPS_IN_FULL if flips_shown is None else flips_shown or None
    blocks: list[Block] = []
    if sliced:
        parts = [b for each in zip(pairs, sliced, strict=True) for b in _slice_blocks(*each)]
        blocks, shown = [*overview(pairs), *parts], parts
    elif len(pairs) > DETAILED_PAIRS:
        advice = Note("For categories and flips, pick two runs with --run, or use --json.")
        blocks, shown = [*overview(pairs), advice], [*map(top, overview(pairs)), advice]
    else:
        blocks = [b for pair in pairs for b in (*pair_blocks(pair), *_flip_blocks(pair, most))]
        shown = blocks if flips_shown is not None else _in_brief(pairs)
    # What makes two runs less than comparable comes before any table.
    shown, blocks = ([*notes, *each, *_legend(each)] for each in (shown, blocks))
    data = [
        _names(pair)
        | {
            "compared": pair.compared,
            "baseline_score": pair.baseline_score,
            "candidate_score": pair.candidate_score,
            "difference": pair.overall,
            "corrected": pair.as_judged is not None,
            "difference_as_judged": pair.as_judged or pair.overall,
            "split": _split(pair),
            "categories": pair.categories,
            "tasks_to_settle": _tasks_to_settle(pair),
            "flips": pair.flips,
        }
        for pair in pairs
    ]
    records = [
        _names(pair) | {"category": category} | change_record(change)
        for pair in pairs
        for category, change in [(None, pair.overall), *pair.categories.items()]
    ]
    for pair, own, slices in zip(pairs, data, sliced, strict=False):
        own[f"by_{slices.field.name}"] = slices.changes
        records += [
            _names(pair)
            | {"field": slices.field.name, "value": each.value}
            | change_record(each.difference)
            for each in slices.changes
        ]
    conclusions = [each.text for each in opening]
    whole = {"conclusions": conclusions, "warnings": comparisons.warnings, "comparisons": data}
    step = steps.to("to read them side by side", "report")
    return Document([*lead, *blocks], whole, records, screen([*lead, *shown], step))


def _in_brief(pairs: list[Comparison]) -> list[Block]:
    if len(pairs) != 1:
        return list(overview(pairs))
    table, *notes = pair_blocks(pairs[0])
    return [top(flips_table(pairs[0]), _FLIPS_IN_BRIEF) if pairs[0].flips else table, *notes]


def _legend(blocks: Sequence[Block]) -> list[Note]:
    has_p = any(isinstance(each, Table) and "p" in each.columns for each in blocks)
    return [SIGNIFICANCE] if has_p else []


def _names(pair: Comparison) -> dict[str, Any]:
    baseline, candidate = titles(pair)
    names = {"baseline": baseline, "candidate": candidate}
    return {"dataset": pair.baseline.dataset.name, "metric": pair.metric} | names


def titles(pair: Comparison) -> tuple[str, str]:
    first, second = pair.baseline, pair.candidate
    if first.dataset.name == second.dataset.name:
        return first.name, second.name
    return f"{first.name} on {first.dataset.name}", f"{second.name} on {second.dataset.name}"


def _tasks_to_settle(pair: Comparison) -> int | None:
    return None if pair.overall and pair.overall.is_significant else pair.tasks_to_settle


def overview(pairs: list[Comparison]) -> Iterator[Table]:
    groups: dict[str, list[Comparison]] = {}
    for pair in pairs:
        metric = ("corrected " if pair.as_judged else "") + MEASURES[pair.metric]
        title = f"{dataset_label(pair.baseline.dataset)}: change in {metric} (points)"
        groups.setdefault(title, []).append(pair)
    for title, group in groups.items():
        rows = [[*titles(pair), *change_cells(pair.overall)] for pair in group]
        yield Table(title, ["Baseline", "Candidate", "Change", "95% interval", "p"], rows, (0, 1))


def pair_blocks(pair: Comparison) -> Iterator[Block]:
    baseline, candidate = titles(pair)
    changes = list(pair.categories.items()) if len(pair.categories) > 1 else []
    if pair.as_judged:
        changes.append(("overall", adjusted([pair.as_judged])[0]))
        changes = [(f"{name}, as judged", change) for name, change in changes]
    changes.append(("overall, corrected" if pair.as_judged else "overall", pair.overall))
    yield Table(
        f"{candidate} against {baseline}: change in {MEASURES[pair.metric]} (points)",
        ["Category", "Change", "95% interval", "p"],
        [[name, *change_cells(change)] for name, change in changes],
        has_total=True,
    )
    if (change := pair.overall) is None:
        yield Note("These two runs have nothing comparable.", "warning")
        return
    tasks = counted(change.cases, "task" if pair.metric == "rubric" else "case")
    scores = f"{percent(pair.candidate_score)} against {percent(pair.baseline_score)}"
    yield Note(f"{'Corrected, ' if pair.as_judged else ''}{scores}, on {tasks}.", "aside")
    if (needed := _tasks_to_settle(pair)) and needed <= _MOST_GROWTH * change.cases:
        yield Note(f"About {needed:,} tasks in all would settle a difference of this size.")
    if count := pair.dismissed_flips:
        yield Note(f"Labels overrule {counted(count, 'flip')} that the judge saw.")
    if split := _split(pair):
        whole, outputs, rubric = (f"{100 * part:+.2f}" for part in split.values())
        yield Note(
            f"Did the outputs change, or the rubric? Each on its own rubric, the change is {whole} "
            f"points: {outputs} on the criteria that they share, and {rubric} from the rest."
        )


def _slice_blocks(pair: Comparison, sliced: SlicedPair) -> Iterator[Block]:
    (baseline, candidate), by = titles(pair), sliced.field.name
    rows = [
        [
            slice_name(each.value),
            *(percent(each.baseline_score, 1), percent(each.candidate_score, 1)),
            *change_cells(each.difference),
            f"{each.difference.cases if each.difference else 0:,}",
        ]
        for each in sliced.changes
    ]
    measure = MEASURES[pair.metric] + (", as judged" if pair.as_judged else "")
    yield Table(
        f"{candidate} against {baseline}: {measure}, by {by} (%)",
        [by.capitalize(), "Baseline", "Candidate", "Change", "95% interval", "p", "Tasks"],
        rows,
    )
    if sliced.moved:
        yield Note(
            f"The {by} is that of {candidate}; {baseline} has another in "
            f"{counted(sliced.moved, 'task')}."
        )


def _split(pair: Comparison) -> dict[str, float] | None:
    if pair.whole_change is None or pair.overall is None:
        return None
    whole, shared = pair.whole_change, pair.overall.estimate
    return {"whole": whole, "shared_criteria": shared, "rubric": whole - shared}


def flips_title(pair: Comparison, *kinds: str) -> str:
    counts = Counter(flip.kind for flip in pair.flips)
    baseline, candidate = titles(pair)
    sums = ", ".join(f"{counts[kind]:,} {kind}" for kind in kinds or ("lost", "gained"))
    return f"From {baseline} to {candidate}: {sums}"


def flips_table(pair: Comparison, chars: int = 60) -> Table:
    rows = [
        [
            one_line(as_rule(flip.criterion, flip.points), chars),
            _change(flip),
            flip.case_id,
            f"{abs(flip.points):g}",
        ]
        for flip in pair.flips
    ]
    dataset = pair.candidate.dataset
    columns = ["Rule" if dataset.is_checklist_alone else "Criterion", "Change"]
    return Table(
        flips_title(pair), [*columns, task_word(dataset).title(), "Points"], rows, (0, 1, 2)
    )


def _change(flip: Flip) -> str:
    return flip.kind + (", by your labels" if flip.by_label else "")


def _flip_blocks(pair: Comparison, flips_shown: int | None) -> Iterator[Block]:
    baseline, candidate = titles(pair)
    entries = [
        (
            f"{_change(flip)}  {flip.case_id} / {flip.criterion_id}  "
            f"({flip.points:+g} points, now {'met' if flip.now_met else 'not met'})",
            {
                "criterion": one_line(flip.criterion, _REASON_CHARS),
                baseline: one_line(flip.baseline_reason, _REASON_CHARS),
                candidate: one_line(flip.candidate_reason, _REASON_CHARS),
            },
        )
        for flip in pair.flips[:flips_shown]
    ]
    if entries:
        yield Listing(flips_title(pair), entries)
    if len(entries) < len(pair.flips):
        yield Note(f"{len(pair.flips) - len(entries):,} more; --show 0 lists them all.")
