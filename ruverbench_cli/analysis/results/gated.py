"""Which of a system's judges a gate checks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.core.config import is_judge_file
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges.registry import is_chat_model


def of_meant_judge(results: Sequence[RunResult], settings: Settings) -> list[RunResult]:
    """Of each system, the configured judge's runs. With none configured, any but a built-in's.

    So a judge that was only tried out cannot take over the gate by running last.
    """
    systems: dict[object, list[RunResult]] = {}
    for result in results:
        systems.setdefault((result.run.dataset, result.run.system), []).append(result)
    meant = {run for runs in systems.values() for run in _meant(runs, settings) or runs}
    return [result for result in results if result in meant or result.is_earlier]


def with_judge_doubted(results: Sequence[RunResult], settings: Settings) -> list[RunResult]:
    """Where the configured judge has not run on a system, no other one passes it."""
    name = _configured(settings)
    judged = {(r.run.dataset, r.run.system) for r in results if r.judge == name}

    def doubted(result: RunResult) -> RunResult:
        run = result.run
        if not name or run.source_file or result.is_earlier or (run.dataset, run.system) in judged:
            return result
        doubt = (
            f"the configured judge, {name}, has not judged it; run `judge`, or name this judge "
            f"with --run {result.judge}"
        )
        return replace(result, doubt=doubt)

    return list(map(doubted, results))


def _meant(runs: Sequence[RunResult], settings: Settings) -> list[RunResult]:
    if not (name := _configured(settings)):
        trials = [run for run in runs if not is_chat_model(run.run.judge)]
        others = [run for run in runs if run not in trials and not _is_study(run)]
        return [run for run in runs if run not in trials] if others else []
    own = [run for run in runs if run.judge == name]
    # Another endpoint may have served another model under its name.
    pins = {run.run.pin for run in own if settings.shown_endpoint in run.provenance.endpoints}
    return [run for run in own if run.run.pin in pins or not pins]


def _is_study(result: RunResult) -> bool:
    return bool(result.evaluation and result.evaluation.is_study)


def _configured(settings: Settings) -> str:
    name = settings.alias or settings.model or ""
    return Path(name).name if is_judge_file(name) else name
