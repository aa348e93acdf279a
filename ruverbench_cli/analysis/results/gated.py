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
    meant = [result for result in results if _is_meant(result, name)]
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


def _system(result: RunResult) -> tuple[str, str]:
    return result.run.dataset, result.run.system


def _is_meant(result: RunResult, configured: str) -> bool:
    if configured:
        return result.judge == configured and not result.is_served_elsewhere
    return is_chat_model(result.run.judge)


def _is_study(result: RunResult) -> bool:
    return bool(result.evaluation and result.evaluation.is_study)


def _configured(settings: Settings) -> str:
    name = settings.alias or settings.model or ""
    return Path(name).name if is_judge_file(name) else name
