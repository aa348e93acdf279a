"""The tables of the strategy studies."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from ruverbench_cli.analysis.panel import Panel
from ruverbench_cli.analysis.ranking import dataset_label
from ruverbench_cli.analysis.strategies import Arm, Study
from ruverbench_cli.report.caveats import caveats_of
from ruverbench_cli.report.document import (
    NONE,
    Block,
    Document,
    Note,
    Table,
    change_cells,
    change_record,
    compact,
    coverage,
    dollars,
    listed,
    percent,
    points,
    span,
)
from ruverbench_cli.report.score_data import run_data
from ruverbench_cli.report.screen import notes_in, screen

SIGNIFICANCE = Note(
    "* Unlikely to be chance: p is under 0.05 by a paired test over tasks, Holm-adjusted."
)
_SETTING = {"prompt": "Style", "batch": "Batch size", "vote": "Votes"}
_TITLE = {"prompt": "prompt styles", "batch": "criteria per call", "vote": "self-voting"}
_CHANGE = ["Change", "95% interval", "p"]


def studies_document(studies: Sequence[Study], notes: Sequence[Note] = ()) -> Document:
    blocks = [block for study in studies for block in study_blocks(study)]
    data = [
        _names(study)
        | {
            "arms": study.arms,
            "by_call_size": study.by_call_size,
            "self_disagreement": study.self_disagreement,
            "samples_per_criterion": study.samples_per_criterion,
        }
        for study in studies
    ]
    records = [
        _names(study) | {"grouping": grouping} | _arm_record(arm)
        for study in studies
        for grouping, arms in (("setting", study.arms), ("call_size", study.by_call_size))
        for arm in arms
    ]
    lead, notes = [Note(_finding(each), "lead") for each in studies], [SIGNIFICANCE, *notes]
    tables = [next(study_blocks(each)) for each in studies]
    shown = screen([*lead, *tables, *notes_in(blocks), *notes])
    return Document([*lead, *blocks, *notes], {"studies": data}, records, shown)


def _finding(study: Study) -> str:
    changes = {a.setting: a.change for a in study.arms if a.change and a.change.is_significant}
    setting, baseline = _SETTING[study.kind].lower(), study.arms[0].setting
    where = f"For {study.judge} on {dataset_label(study.dataset)}"
    if not changes:
        return f"{where}, nothing is clearly better or worse than {setting} {baseline}."
    moves = [f"{name} by {points(change.estimate, 1)}" for name, change in changes.items()]
    return (
        f"{where}, against {setting} {baseline}, these clearly move the balanced accuracy: "
        f"{listed(moves, len(moves))} points."
    )


def study_blocks(study: Study) -> Iterator[Block]:
    setting = _SETTING[study.kind]
    yield Table(
        f"{study.judge} on {dataset_label(study.dataset)}: {_TITLE[study.kind]} (%)",
        [setting, "Bal. acc.", "95% interval", *_CHANGE, "Coverage"],
        [
            [
                *(arm.setting, percent(arm.score), span(arm.interval)),
                *(*change_cells(arm.change), coverage(arm.coverage)),
            ]
            for arm in study.arms
        ],
    )
    columns = [setting, "Pos. recall", "Neg. recall", "Calls", "Tokens", "Cost"]
    rows = [_details(arm) for arm in study.arms]
    if study.kind == "batch":
        columns.append("Ids lost %")
        rows = [
            [*row, percent(arm.lost_share, 1)] for row, arm in zip(rows, study.arms, strict=True)
        ]
    yield Table("Change in each recall, and spending", columns, rows)
    if study.by_call_size:
        yield Table(
            "By the number of criteria really in the call, against single verdicts on the same (%)",
            ["In call", "Criteria", "Bal. acc.", *_CHANGE],
            [
                [arm.setting, f"{arm.criteria:,}", percent(arm.score), *change_cells(arm.change)]
                for arm in study.by_call_size
            ],
        )
    if study.kind == "vote":
        yield from _vote_notes(study)


def _details(arm: Arm) -> list[str]:
    changes = [
        points(change.estimate, 1) + ("*" if change.is_significant else "") if change else NONE
        for change in (arm.positive_change, arm.negative_change)
    ]
    spend = arm.spend
    spent = (
        [f"{spend.calls:,}", compact(spend.tokens), dollars(spend.cost)] if spend else [NONE] * 3
    )
    return [arm.setting, *changes, *spent]


def _vote_notes(study: Study) -> Iterator[Note]:
    method = "averaged over all subsets" if study.averages_subsets else "the first samples drawn"
    yield Note(
        f"Samples per criterion: {study.samples_per_criterion:.2f}. Two samples disagree "
        f"{percent(study.self_disagreement, 1)}% of the time. Majorities are {method}."
    )
    if study.self_disagreement == 0:
        yield Note("This judge does not vary between samples, so voting cannot help it.", "warning")


def _names(study: Study) -> dict[str, Any]:
    dataset = study.dataset
    return {
        "study": study.kind,
        "dataset": dataset.name,
        "scope": dataset.scope,
        "judge": study.judge,
    }


def _arm_record(arm: Arm) -> dict[str, Any]:
    low, high = arm.interval or (None, None)
    return {
        "setting": arm.setting,
        "criteria": arm.criteria,
        "balanced_accuracy": arm.score,
        "low": low,
        "high": high,
        "coverage": arm.coverage,
        **change_record(arm.change),
        **change_record(arm.positive_change, "positive_change"),
        **change_record(arm.negative_change, "negative_change"),
        "lost_share": arm.lost_share,
        **(asdict(arm.spend) if arm.spend else {}),
    }


def panel_document(panels: Sequence[Panel]) -> Document:
    blocks: list[Block] = []
    records: list[dict[str, Any]] = []
    for panel in panels:
        rows = []
        for result in (*panel.members, panel.result):
            found, rubric = result.agreement, result.rubric
            scored = (found.macro_bal_acc, found.interval) if found else None
            score, interval = scored or (
                (rubric.score, rubric.interval) if rubric else (None, None)
            )
            name = f"{result.name} (best member)" if result is panel.best else result.name
            rows.append([name, percent(score), span(interval), coverage(result.coverage)])
            low, high = interval or (None, None)
            records.append(
                {"dataset": result.dataset.name, "run": result.name, "score": score}
                | {"low": low, "high": high, "coverage": result.coverage}
                | change_record(panel.change if result is panel.result else None)
            )
        if fitted := panel.fitted:
            score, (low, high) = fitted.held_out_bacc, fitted.interval or (None, None)
            cells = [percent(score), span(fitted.interval), coverage(fitted.coverage)]
            rows.append(["fitted panel", *cells])
            records.append(
                {"dataset": panel.result.dataset.name, "run": "fitted panel", "score": score}
                | {"low": low, "high": high, "coverage": fitted.coverage}
                | change_record(None)
            )
        title = (
            f"{dataset_label(panel.result.dataset)}: majority of {len(panel.members)} judges (%)"
        )
        measure = "Bal. acc." if panel.best else "Rubric score"
        blocks.append(
            Table(title, ["Judge", measure, "95% interval", "Coverage"], rows, (0,), not fitted)
        )
        blocks += [*_panel_verdict(panel), *caveats_of([panel.result])]
    data = [
        {
            "panel": run_data(panel.result),
            "members": list(map(run_data, panel.members)),
            "best_member": panel.best.name if panel.best else None,
            "change": panel.change,
            "fitted": panel.fitted,
        }
        for panel in panels
    ]
    return Document(blocks, {"panels": data}, records)


def _panel_verdict(panel: Panel) -> Iterator[Note]:
    if not panel.best or not (change := panel.change):
        return
    estimate, interval, p_value = change_cells(change)
    word, tone = ("better than", "good") if change.estimate > 0 else ("worse than", "bad")
    word, tone = (word, tone) if abs(change.estimate) > 1e-12 else ("level with", "plain")
    yield Note(
        f"The panel is {word} its best member, {panel.best.name}: {estimate} points "
        f"(95% interval {interval}; p {p_value.rstrip('*')}, "
        f"{'significant' if change.is_significant else 'not significant'}).",
        tone,
    )
    yield Note("The best member is chosen on these same labels, which flatters it a little.")
    if panel.fitted:
        weights = ", ".join(f"{name} {weight:.2f}" for name, weight in panel.fitted.weights.items())
        yield Note(
            f"The fitted panel weighs its members ({weights}), and is cross-validated by task. "
            "`tune` finds one that you can run."
        )
