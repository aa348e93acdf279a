"""Scores for programs: the JSON of `score --json`, and flat records for CSV."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from ruverbench_cli.analysis.mistakes import disputed_criteria
from ruverbench_cli.analysis.people import people_of
from ruverbench_cli.analysis.ranking import Entry, Leaderboard, on_common_items
from ruverbench_cli.analysis.results.result import Rubric, RunResult, Spend
from ruverbench_cli.analysis.stats.agreement import Agreement, CategoryAgreement
from ruverbench_cli.analysis.stats.correction import DEFAULT_WIDTH, labels_for_width
from ruverbench_cli.analysis.stats.intervals import Interval
from ruverbench_cli.analysis.stats.rubric import MeanScore


def score_data(
    boards: Sequence[Leaderboard], order: Sequence[RunResult] = (), width: float = DEFAULT_WIDTH
) -> dict[str, Any]:
    entries = {entry.result: entry for board in boards for entry in board.entries if entry.result}
    data: dict[str, Any] = {
        "runs": [
            run_data(result) | _place(entries[result]) | {"labels": _labels(result, width)}
            for result in order or entries
        ]
    }
    if common := [
        {"dataset": board.dataset.name} | asdict(score)
        for board in boards
        for score in on_common_items(board)
    ]:
        data["on_common_items"] = common
    if people := people_of(list(entries)):
        data["people"] = people
    if published := [
        {"judge": entry.name, "dataset": board.dataset.name, "agreement": entry.agreement}
        | _place(entry)
        for board in boards
        for entry in board.entries
        if not entry.result
    ]:
        data["published"] = published
    return data


def run_data(result: RunResult) -> dict[str, Any]:
    run = result.run
    names = ("alias", "prompt_style", "prompt_hash", "batch_size", "votes", "temperature")
    return {
        "name": result.name,
        "judge": run.judge,
        "dataset": result.dataset.name,
        "scope": result.dataset.scope,
        "cases": len(result.dataset.cases),
        "cases_left_out": result.dataset.left_out,
        "system": result.dataset.system,
        "settings": None
        if run.source_file
        else {n: getattr(run, n) for n in names} | run.parameters,
        "complete": result.is_complete,
        "coverage": result.coverage,
        "missing": result.missing_by_cause,
        "not_applicable": int(result.items["met_na"].sum()),
        "shortened": result.shortened,
        "clipped_turns": sum(result.by_case("clipped_turns")),
        "cases_in_parts": len(result.by_case("parts")),
        "masked": sum(result.by_case("masked")),
        "dropped_citations": int(result.items["dropped_citations"].sum()),
        "split_votes": result.split_votes if run.votes > 1 else None,
        "audit": result.audit and result.audit.outcome,
        "agreement": result.agreement,
        "confidence": result.confidence,
        "rubric": result.rubric,
        "disputed": disputed_criteria([result]) if result.has_label_file else None,
        "usage": spend_data(result.spend),
        **asdict(result.provenance),
    }


def spend_data(spend: Spend) -> dict[str, Any]:
    return asdict(spend) | {"cached_share": spend.cached_share}


def score_records(boards: Sequence[Leaderboard]) -> list[dict[str, Any]]:
    """A row for each run, with an empty `category`, and one for each of its categories."""
    return [row for board in boards for entry in board.entries for row in _records(board, entry)]


def _labels(result: RunResult, width: float) -> dict[str, Any] | None:
    if (labelling := result.labelling) is None:
        return None
    sample = result.label_sample if result.rubric else None
    return {
        "draw": labelling.sample.draw,
        "open": labelling.open,
        "not_applicable": int(result.items["gold_na"].sum()),
        "target_width": width,
        "more_tasks_for_width": labels_for_width(sample, width) if sample else None,
    }


def _place(entry: Entry) -> dict[str, Any]:
    return {"rank": entry.rank, "tied_with": entry.tied_with}


def _records(board: Leaderboard, entry: Entry) -> Iterator[dict[str, Any]]:
    result, found = entry.result, entry.agreement
    rubric = result.rubric if result else None
    names = {
        "dataset": board.dataset.name,
        "scope": result.dataset.scope if result else "full",
        "run": entry.name,
        "judge": result.run.judge if result else entry.name,
        "system": result.dataset.system if result else None,
        "published": result is None,
    }
    row = names | {"category": None, "rank": entry.rank} | _agreement(found) | _rubric(rubric)
    if rubric and (fixed := rubric.corrected):
        row |= _scored("corrected_score", fixed.score, fixed.interval)
    if rubric and (violated := rubric.violations.get("all")):
        row |= _scored("violation_rate", violated.rate, violated.interval)
    if rubric and (passes := rubric.passes):
        row |= _scored("any_attempt_passes", passes.any, passes.any_interval)
        row |= _scored("all_attempts_pass", passes.all, passes.all_interval)
    if result and (sure := result.confidence):
        row |= _scored("auc", sure.auc, sure.auc_interval)
        row |= {"brier": sure.brier, "calibration_error": sure.calibration_error}
    if result:
        row = {**row, "complete": result.is_complete, **spend_data(result.spend)}
        row.setdefault("coverage", result.coverage)
    yield row
    for name in board.dataset.categories:
        yield (
            (names | {"category": name})
            | _agreement(found.categories.get(name) if found else None)
            | _rubric(rubric.categories.get(name) if rubric else None)
        )


def _scored(name: str, value: float | None, interval: Interval | None) -> dict[str, Any]:
    low, high = interval or (None, None)
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def _agreement(of: Agreement | CategoryAgreement | None) -> dict[str, Any]:
    if of is None:
        return {}
    score, positive, negative = (
        (of.macro_bal_acc, of.macro_positive_recall, of.macro_negative_recall)
        if isinstance(of, Agreement)
        else (of.balanced_accuracy, of.positive_recall, of.negative_recall)
    )
    return {
        **_scored("balanced_accuracy", score, of.interval),
        "positive_recall": positive,
        "negative_recall": negative,
        **{name: getattr(of, name) for name in ("accuracy", "kappa", "bias", "coverage", "total")},
        **{name: getattr(of.confusion, name) for name in ("tp", "fn", "tn", "fp", "f1")},
    }


def _rubric(of: Rubric | MeanScore | None) -> dict[str, Any]:
    return _scored("rubric_score", of.score, of.interval) if of else {}
