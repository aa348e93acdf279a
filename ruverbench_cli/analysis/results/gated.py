"""Which of a system's judges a gate checks."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.core.config import is_judge_file
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges.registry import is_chat_model


def of_meant_judge(
    results: Sequence[RunResult], settings: Settings, keeps_others: bool
) -> list[RunResult]:
    """Of each system, the configured judge's runs. With none configured, any but a built-in's.

    So a judge that was only tried out cannot take over the gate by running last. A system that the
    configured one has not judged is in doubt.
    """
    name = _configured(settings)
    meant = _configured_runs(results, settings) if name else list(filter(_is_endpoints, results))
    covered = {_system(result) for result in meant if name or not _is_study(result)}
    checked = []
    for result in results:
        if result in meant or result.is_earlier or result.run.source_file:
            checked.append(result)
        elif _system(result) not in covered:
            doubt = (
                f"the configured judge, {name}, has not judged it; run `judge`, or name this one "
                f"with --run {shlex.quote(result.judge)}"
            )
            checked.append(replace(result, doubt=doubt) if name else result)
        elif keeps_others:
            checked.append(result)
    return checked


def _configured_runs(results: Sequence[RunResult], settings: Settings) -> list[RunResult]:
    own = [result for result in results if result.judge == _configured(settings)]
    # Another endpoint may have served another model under its name.
    here = [r.run for r in own if settings.shown_endpoint in r.provenance.endpoints]
    return [
        result
        for result in own
        if result.run.pin in {r.pin for r in here if r.prompt_hash == result.run.prompt_hash}
        or all(r.prompt_hash != result.run.prompt_hash for r in here)
    ]


def _system(result: RunResult) -> tuple[str, str]:
    return result.run.dataset, result.run.system


def _is_endpoints(result: RunResult) -> bool:
    return is_chat_model(result.run.judge)


def _is_study(result: RunResult) -> bool:
    return bool(result.evaluation and result.evaluation.is_study)


def _configured(settings: Settings) -> str:
    name = settings.alias or settings.model or ""
    return Path(name).name if is_judge_file(name) else name
