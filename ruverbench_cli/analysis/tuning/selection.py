"""Which stored runs take part in tuning, and which of them is today's judge."""

import logging
from collections.abc import Sequence

from ruverbench_cli.analysis.results.naming import judge_label
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.tuning.gathering import Material, Stored
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import PANEL, TUNED
from ruverbench_cli.core.settings import Settings

log = logging.getLogger(__name__)

NO_LABELS = "tuning needs labels on these outputs: give --labels, or run `review` to make some"


def taking_part(results: Sequence[RunResult], context: tuple[str, ...] = ()) -> list[RunResult]:
    """The plain judges' runs on one labelled set of tasks, all shown the same `context`."""
    labelled = [result for result in results if result.dataset.gold]
    if not labelled:
        raise UsageError(NO_LABELS)
    suites = {(r.dataset.name, r.dataset.tasks_path, r.dataset.checklist_path) for r in labelled}
    if len(suites) > 1:
        names = ", ".join(sorted(str(tasks or name) for name, tasks, _ in suites))
        raise UsageError(f"there are labels on {names}; choose one with --tasks or --domain")
    plain = [r for r in labelled if r.run.prompt_style != TUNED and r.run.prompt_hash != PANEL]
    contexts = {result.run.context for result in plain}
    if len(contexts) == 1 and not context:
        return plain
    if others := dict.fromkeys(r.name for r in plain if r.run.context != context):
        log.warning("left out, as they were judged with another --context: %s", ", ".join(others))
    if not (kept := [result for result in plain if result.run.context == context]):
        raise UsageError("no plain judge has been run on these outputs; give --try MODEL")
    return kept


def todays_judge(material: Material, baseline: str | None, configured: Settings) -> int | None:
    """The one that is named, or configured, or the only one that was not merely tried."""
    judges = [*material.judges, *material.left_out]
    today = _todays(judges, baseline, configured)
    if today is not None and today >= len(material.judges):
        raise UsageError(
            f"today's judge, {judges[today].name}, has verdicts on only "
            f"{judges[today].coverage:.0%} of the labelled criteria; fill them in with `judge` or "
            "--try, or name another --baseline"
        )
    return today


def _todays(judges: Sequence[Stored], baseline: str | None, configured: Settings) -> int | None:
    if baseline is not None:
        if len(found := _called(judges, baseline)) != 1:
            names = ", ".join(repr(judge.name) for judge in judges)
            raise UsageError(f"--baseline {baseline}: name one of the judges {names}")
        return found[0]
    if (model := configured.alias or configured.model) and len(
        found := _called(judges, model)
    ) == 1:
        return found[0]
    used = [at for at, judge in enumerate(judges) if not all(map(_is_study, judge.results))]
    return used[0] if len(used) == 1 else None


def _called(judges: Sequence[Stored], name: str) -> list[int]:
    exact = [at for at, judge in enumerate(judges) if name in {judge.name, judge_label(judge.run)}]
    return exact or [at for at, j in enumerate(judges) if name in {j.run.alias, j.run.judge}]


def _is_study(result: RunResult) -> bool:
    return bool(result.evaluation and result.evaluation.is_study)
