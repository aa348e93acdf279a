"""The text that is shown with a run's verdicts: the outputs that it judged, and its reasons."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.benchmark.catalog import load_domain
from ruverbench_cli.benchmark.release import Release
from ruverbench_cli.core.errors import DownloadError, InputError
from ruverbench_cli.core.masking.masker import Masker
from ruverbench_cli.core.records import Case, Run
from ruverbench_cli.judges.view import View
from ruverbench_cli.runs.predictions import read_predictions

log = logging.getLogger(__name__)

JudgedText = Mapping[RunResult, Mapping[str, Case]]
"""For each run, by id, the cases whose output is at hand and is the one that it judged."""

_TEXTS = ("reason", "evidence", "error", "condition")


def judged_text(results: Sequence[RunResult], logs: Sequence[Path], release: Release) -> JudgedText:
    """Warns of whatever is left out."""

    @cache
    def domain_cases(domain: str, subset: bool) -> Sequence[Case]:
        try:
            return load_domain(domain, release, subset=subset, outputs=True).cases
        except (InputError, DownloadError) as error:
            log.warning("the outputs of %s are left out: %s", domain, error)
            return ()

    # Scoring a domain does not read its outputs, so nothing has compared them with the log yet.
    unchecked = any(r.dataset.is_release and not r.dataset.outputs_loaded for r in results)
    hashes = _last_hashes(logs) if unchecked else {}
    found = {}
    for result in results:
        dataset = result.dataset
        cases: Sequence[Case] = ()
        if dataset.outputs_loaded:
            cases = dataset.cases
        elif dataset.is_release:
            loaded = domain_cases(dataset.name, dataset.scope == "subset")
            cases = _unchanged(result, loaded, hashes.get(result.run, {}))
        else:
            log.warning("the outputs of %s are left out: give --responses", dataset.system)
        found[result] = {case.id: case for case in cases if case.output_hash}
    return found


def _last_hashes(logs: Sequence[Path]) -> dict[Run, dict[str, str]]:
    """Of each case, the output that a run judged last. Those are the verdicts that count."""
    stored = read_predictions(logs, [])
    runs = list(stored.runs)
    last = stored.lines.group_by("run", "case_id").agg(pl.col("output_hash").last())
    hashes: dict[Run, dict[str, str]] = {}
    for number, case_id, output_hash in last.iter_rows():
        hashes.setdefault(runs[number], {})[case_id] = output_hash
    return hashes


def _unchanged(result: RunResult, cases: Sequence[Case], hashes: Mapping[str, str]) -> list[Case]:
    own = [case for case in cases if case.id in result.dataset.by_id]
    # Another tool's lines carry no hash, and are taken to be about the text as it stands.
    same = [case for case in own if hashes.get(case.id, "") in {"", case.output_hash}]
    if changed := len(own) - len(same):
        log.warning(
            "%s judged other text than is there now in %d of the cases of %s; it is left out",
            *(result.name, changed, result.dataset.name),
        )
    return same


def with_masked_reasons(result: RunResult) -> RunResult:
    """For a judge that was shown secrets: with `--no-mask`, or by another tool.

    With the case at hand, it also masks a password that only its place in the log gives away.
    """
    was_masked = (
        result.run.parameters.get("mask", True) and not result.attempts["masked"].has_nulls()
    )
    if was_masked or result.dataset.is_release:
        return result
    items, names = result.items, [*_TEXTS, "citations"]
    rows = items.select(names).to_dicts()
    for number, places in items.group_by("case").agg("item").iter_rows():
        own, case = [rows[at] for at in places], result.dataset.cases[number]
        fields: list[tuple[dict[str, Any], str]] = [(r, n) for r in own for n in _TEXTS if r[n]]
        fields += [(citation, "quote") for row in own for citation in row["citations"] or ()]
        if fields:
            is_at_hand = result.dataset.outputs_loaded and case.output_hash
            mask = View(case).masked if is_at_hand else Masker().mask
            for (holder, name), text in zip(fields, mask([h[n] for h, n in fields]), strict=True):
                holder[name] = text
    return replace(result, items=items.with_columns(pl.DataFrame(rows, items.select(names).schema)))
