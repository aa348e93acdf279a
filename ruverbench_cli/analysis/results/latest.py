"""Which of a log's runs still speak for their system, which came first, and which a gate checks."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ruverbench_cli.analysis.results.result import RunResult, have_same_outputs
from ruverbench_cli.core.config import is_judge_file
from ruverbench_cli.core.errors import RuverbenchError
from ruverbench_cli.core.identities import wording_hash
from ruverbench_cli.core.records import CHECKS, TUNED, Case, Dataset
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges.judge import Judge
from ruverbench_cli.judges.registry import is_chat_model, open_judge, under_protocol
from ruverbench_cli.judges.view import UNMASKED, View
from ruverbench_cli.runs.evaluations import Evaluation


def same_path(first: Path | None, second: Path | None) -> bool:
    return first == second or bool(first and second and first.resolve() == second.resolve())


def has_same_files(first: Dataset, second: Dataset) -> bool:
    """One task file, checklist or domain."""
    return (
        same_path(first.tasks_path, second.tasks_path)
        and same_path(first.checklist_path, second.checklist_path)
        and bool(first.files or first.name == second.name)
    )


def is_same_suite(first: Dataset, second: Dataset) -> bool:
    """Some task has the same id, input and at least one criterion in both."""
    for task_id in same_tasks(first, second):
        ours, theirs = (each.tasks[task_id][0].criteria for each in (first, second))
        if {wording_hash(c) for c in ours} & {wording_hash(c) for c in theirs}:
            return True
    return False


def same_tasks(first: Dataset, second: Dataset) -> Iterator[str]:
    """The ids that name one task in both. Inputs are read only where the files differ."""
    is_one_list = first.name == second.name if first.is_release else first.tasks_path is not None
    is_one_list = is_one_list and same_path(first.tasks_path, second.tasks_path)
    for task_id, (ours, *_) in first.tasks.items():
        theirs = second.tasks.get(task_id)
        if theirs and (is_one_list or _have_one_input(ours, theirs[0])):
            yield task_id


def _have_one_input(first: Case, second: Case) -> bool:
    if first.input_hash and second.input_hash:
        return first.input_hash == second.input_hash
    inputs = [View(case, UNMASKED).work.input for case in (first, second)]
    # The record of an evaluation holds no text.
    return inputs[0] == inputs[1] or not all(inputs)


def misaligned_tasks(first: Dataset, second: Dataset) -> list[str]:
    """The ids that name two prompts, of which one is in both under other ids."""
    ours, theirs = (
        {task_id: case.input_hash for task_id, (case, *_) in each.tasks.items() if case.input_hash}
        for each in (first, second)
    )
    differing = [task_id for task_id in ours if theirs.get(task_id, ours[task_id]) != ours[task_id]]
    in_both = set(ours.values()) & set(theirs.values())
    return [task_id for task_id in differing if in_both & {ours[task_id], theirs[task_id]}]


_BASELINE_NAMES = ("baseline", "base", "old", "before")


def with_overtaken(results: Sequence[RunResult]) -> list[RunResult]:
    """An earlier night's run is complete on its own logs, but must not pass for a later night."""

    def is_overtaken(result: RunResult) -> bool:
        later = _successors(result, results) if result.dataset.window else []
        return any(each.dataset.output_hashes - result.dataset.output_hashes for each in later)

    doubt = "a later `judge` has read other logs; run it again with this judge"
    return [replace(r, doubt=r.doubt or doubt) if is_overtaken(r) else r for r in results]


def latest(results: Sequence[RunResult], *, of_each_judge: bool = False) -> list[RunResult]:
    """Of each system, the runs of its last evaluation."""
    return [
        result
        for result in results
        if not any(
            not of_each_judge or not result.attempts.height or later.judge == result.judge
            for later in _successors(result, results)
        )
    ]


def without_outdated(results: Sequence[RunResult]) -> list[RunResult]:
    """An earlier judge's run stays while most of its verdicts are about today's text."""

    def is_outdated(result: RunResult) -> bool:
        is_left_behind = not result.is_complete and (
            result.is_study or result.provenance.stale > result.judged or not result.attempts.height
        )
        successors = _successors(result, results)
        # A tuned judge may have completed this run, in asking it as a member.
        if (result.is_study or result.doubt) and any(
            r.run.prompt_style == TUNED for r in successors
        ):
            return True
        return any(
            is_left_behind
            or later.run == result.run
            or _is_renamed(result, later)
            or _is_stray(result, later)
            for later in successors
        )

    return [result for result in results if not is_outdated(result)]


class _Past(NamedTuple):
    since: tuple[str, int]
    paths: frozenset[Path | None]
    """Its own, and those whose outputs all went on under the next name."""


def with_lineage(results: Sequence[RunResult], recorded: Sequence[Evaluation]) -> list[RunResult]:
    """When each system was first evaluated, which tells which is the baseline.

    By system, so that neither a new order of judging nor a new name can swap two of them.
    """
    pasts = _pasts(recorded, {r.dataset.responses_path: r.dataset for r in results})
    firsts: dict[object, tuple[str, int]] = {}
    for result in results:
        key, since = result.dataset.outputs_key, _first_seen(result)
        if past := pasts.get(result.dataset.responses_path):
            since = min(since, past.since)
        firsts[key] = min(since, firsts.get(key, since))
    paths = {path: past.paths for path, past in pasts.items()}
    return [
        replace(
            result,
            since=firsts[result.dataset.outputs_key],
            former_paths=paths.get(result.dataset.responses_path, frozenset()),
        )
        for result in results
    ]


def _pasts(
    recorded: Sequence[Evaluation], today: Mapping[Path | None, Dataset]
) -> dict[Path | None, _Past]:
    """By the path of responses. Each builds on those that were evaluated before it."""
    firsts: dict[Path | None, Evaluation] = {}
    for each in recorded:
        if each.files.responses:
            firsts.setdefault(each.files.responses, each)
    pasts: dict[Path | None, _Past] = {}
    for path, first in sorted(firsts.items(), key=lambda pair: pair[1].time):
        since, paths = first.since, {path}
        earlier = {each.files.responses: each for each in recorded if each.time < first.time}
        for other, last in earlier.items():
            if other in pasts and (kept := _carried_on(last, first, today.get(other))):
                since = min(since, pasts[other].since)
                paths |= pasts[other].paths if kept == 1 else set()
        pasts[path] = _Past(since, frozenset(paths))
    return pasts


def _carried_on(last: Evaluation, first: Evaluation, now: Dataset | None) -> float:
    """The share of one name's outputs that a new name began with; 0 if that was no renaming."""
    if not (last.dataset and first.dataset and (outputs := last.dataset.output_hashes)):
        return 0
    kept = len(outputs & first.dataset.output_hashes) / len(outputs)
    is_still_there = now and now.outputs_loaded and outputs <= now.output_hashes
    # A name that is still scored may be a rival, which happens to answer much the same.
    return kept if (kept == 1 and not is_still_there) or (kept >= 0.5 and not now) else 0


def in_baseline_order(results: Sequence[RunResult]) -> list[RunResult]:
    """A system that is called the baseline, and then by when each was first evaluated."""
    if any(result.is_earlier for result in results):
        results = sorted(results, key=_rank)
        return sorted(results, key=_evaluated_at)
    return sorted(results, key=lambda result: (_rank(result), result.since, _first_seen(result)))


def is_in_known_order(baseline: RunResult, candidate: RunResult) -> bool:
    """False where only the order of options or lines puts one before the other."""
    if baseline.is_earlier or candidate.is_earlier:
        return _evaluated_at(baseline) < _evaluated_at(candidate)
    if have_same_outputs(baseline, candidate):
        return _first_seen(baseline)[0] < _first_seen(candidate)[0]
    return (_rank(baseline), baseline.since[0]) < (_rank(candidate), candidate.since[0])


def named_baseline_first(results: Sequence[RunResult]) -> list[RunResult]:
    return sorted(results, key=_rank)


def _rank(result: RunResult) -> int:
    name = (result.dataset.system or "").lower()
    return _BASELINE_NAMES.index(name) if name in _BASELINE_NAMES else len(_BASELINE_NAMES)


def _evaluated_at(result: RunResult) -> str:
    return result.evaluation.time if result.evaluation else ""


def _first_seen(result: RunResult) -> tuple[str, int]:
    return result.evaluation.since if result.evaluation else ("", 0)


def _successors(result: RunResult, results: Sequence[RunResult]) -> list[RunResult]:
    """Only a recorded evaluation replaces a run: without one, a later, cached one is unseen."""
    if not (own := result.evaluation) or not own.time or result.is_earlier:
        return []
    return [
        other
        for other in results
        if (later := other.recorded) and not (later.is_study or other.is_earlier)
        if later.log == own.log
        and (own.is_study or own.time < later.time or _is_stray(result, other))
        if _is_same_system(result, other)
    ]


def _is_stray(result: RunResult, other: RunResult) -> bool:
    """A few answers that another model gave during a run, which has since had its own."""
    is_twin = replace(result.run, pin=other.run.pin) == other.run and result is not other
    return is_twin and not result.recorded and not result.is_complete and other.is_complete


def _is_same_system(first: RunResult, second: RunResult) -> bool:
    ours, theirs = first.dataset, second.dataset
    if _is_renamed(first, second):
        return True
    if (ours.name, ours.system, ours.scope) != (theirs.name, theirs.system, theirs.scope):
        return False
    # Another checklist asks other questions of the system; it does not replace the first.
    lists = [each.checklist_path for each in (ours, theirs) if each.checklist_path]
    if len({path.resolve() for path in lists}) > 1:
        return False
    is_one_file = same_path(ours.responses_path, theirs.responses_path)
    if is_one_file and same_path(ours.tasks_path, theirs.tasks_path):
        return True
    outputs = [{case.output_hash for case in each.cases} for each in (ours, theirs)]
    is_same_text = (is_one_file and ours.responses_path) or outputs[0] == outputs[1]
    return bool(is_same_text) and is_same_suite(ours, theirs)


def without_former_names(results: Sequence[RunResult]) -> list[RunResult]:
    return [old for old in results if not any(_is_renamed(old, new) for new in results)]


def _is_renamed(old: RunResult, new: RunResult) -> bool:
    """Responses that are gone, and all of which went on under the other's name."""
    ours, theirs = old.dataset, new.dataset
    if not (ours.is_gone and theirs.outputs_loaded and ours.output_hashes):
        return False
    if not has_same_files(ours, theirs) or ours.scope != theirs.scope:
        return False
    # A candidate may begin as a copy of its baseline, whose file CI does not keep.
    was_copied = ours.responses_path in new.former_paths and _rank(old) == len(_BASELINE_NAMES)
    return was_copied or ours.output_hashes <= theirs.output_hashes


def of_meant_judge(
    results: Sequence[RunResult], settings: Settings, keeps_others: bool
) -> list[RunResult]:
    """Those that a gate checks. A judge that was only tried out cannot take it over.

    A system that the configured judge has not judged is in doubt.
    """
    systems: dict[object, list[RunResult]] = {}
    for result in results:
        evaluation = result.is_earlier and result.evaluation and result.evaluation.name
        systems.setdefault((result.run.dataset, result.run.system, evaluation), []).append(result)
    checked: dict[RunResult, RunResult] = {}
    judge = _opened(settings) if settings.model else None
    for runs in systems.values():
        meant = _of_configured(runs, settings, judge) if settings.model else [*_of_endpoints(runs)]
        meant += [run for run in runs if run.run.judge == CHECKS and not run.dataset.needs_model]
        for run in runs:
            if run in meant or run.run.source_file or (meant and keeps_others):
                checked[run] = run
            elif not meant:
                checked[run] = replace(run, doubt=_doubt(run, settings))
    return [checked[result] for result in results if result in checked]


def _of_endpoints(runs: list[RunResult]) -> list[RunResult]:
    """With no judge configured, a built-in one counts only where no other has run."""
    own = [run for run in runs if is_chat_model(run.run.judge)]
    return own if any(not run.is_study for run in own) else runs


def _of_configured(
    runs: Sequence[RunResult], settings: Settings, judge: Judge | None
) -> list[RunResult]:
    """With just its settings, if that run is up to date. Else with any options given to `judge`."""
    own = [run for run in runs if not run.is_served_elsewhere]
    exact = [run for run in own if judge and _is_made_by(run, judge)]
    if is_judge_file(settings.model) or any(run.is_complete and not run.doubt for run in exact):
        return exact
    return [r for r in own if (r.run.judge, r.run.alias) == (settings.model, settings.alias or "")]


def _opened(settings: Settings) -> Judge | None:
    try:
        return open_judge(settings)
    except RuverbenchError:
        return None


def _is_made_by(result: RunResult, judge: Judge) -> bool:
    try:
        return under_protocol(judge, result.dataset.is_release).makes(result.run)
    except RuverbenchError:
        return False


def _doubt(result: RunResult, settings: Settings) -> str:
    name = settings.alias or settings.model or ""
    name = Path(name).name if is_judge_file(name) else name
    return (
        f"the configured judge, {name}, has not judged it as it is now set; run `judge`, or name "
        f"this one with --run {shlex.quote(result.judge)}"
    )
