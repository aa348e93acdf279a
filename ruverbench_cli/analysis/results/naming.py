"""Short names that tell the runs of one table apart, and the runs that a user means by one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import TUNED, Run
from ruverbench_cli.judges.judge import default_temperature


def judge_label(run: Run) -> str:
    """The judge, with the settings that are not the default."""
    usual = default_temperature(run.judge, run.votes)
    settings = [
        run.prompt_style if run.prompt_style != "standard" else "",
        f"batch {run.batch_size}" if run.batch_size != 1 else "",
        f"{run.votes} votes" if run.votes != 1 else "",
        f"T={run.temperature:g}" if run.temperature != usual else "",
        *(f"{name}={value}" for name, value in run.parameters.items()),
        run.pin if run.prompt_style == TUNED else run.pin and f"served as {run.pin}",
    ]
    shown = ", ".join(filter(None, settings))
    return run.judge_name + (f" ({shown})" if shown else "")


def own_names(result: RunResult) -> set[str]:
    """All that it goes by, apart from its evaluation's name."""
    return {result.name, result.run.system, result.judge, result.run.judge}


def called(results: Sequence[RunResult], name: str) -> list[RunResult]:
    """By the first kind of name that any of them has."""
    current = [result for result in results if not result.is_earlier]
    return (
        [result for result in results if result.name == name]
        or [r for r in current if name in own_names(r)]
        or [r for r in results if r.recorded and r.recorded.name == name]
    )


def find_run(results: Sequence[RunResult], name: str) -> list[RunResult]:
    """The runs that a user means by a name from a table, a system, a judge or an evaluation."""
    if not (found := called(results, name)):
        names = ", ".join(dict.fromkeys(repr(result.name) for result in results))
        raise UsageError(f"no run is called {name!r}" + (f"; there are {names}" if names else ""))
    return found


def picked(results: list[RunResult], names: Sequence[str]) -> list[RunResult]:
    found = dict.fromkeys(result for name in names for result in find_run(results, name))
    return list(found) if names else results


def named(results: Sequence[RunResult]) -> list[RunResult]:
    one_judge = len({judge_label(result.run) for result in results}) == 1

    def name(run: Run) -> str:
        if not run.system:
            return judge_label(run)
        return run.system if one_judge else f"{run.system} / {judge_label(run)}"

    names = [(result.dataset.name, name(result.run)) for result in results]
    namesakes: defaultdict[tuple[str, str], list[RunResult]] = defaultdict(list)
    for key, result in zip(names, results, strict=True):
        namesakes[key] += [] if result.is_earlier else [result]
    return [
        result
        if result.is_earlier
        else replace(result, name=key[1] + _suffix(result, namesakes[key]))
        for result, key in zip(results, names, strict=True)
    ]


def _suffix(result: RunResult, namesakes: Sequence[RunResult]) -> str:
    """The first detail that tells this run from all the others of its name."""
    if len(namesakes) == 1:
        return ""
    others = [_details(other) for other in namesakes if other is not result]
    own = _details(result)
    telling = (d for at, d in enumerate(own) if d and all(other[at] != d for other in others))
    return f" [{next(telling, ' '.join(filter(None, own[1:])))}]"


def _details(result: RunResult) -> list[str]:
    run, dataset = result.run, result.dataset
    paths = [
        str(path or "")
        for path in (dataset.responses_path, dataset.tasks_path, dataset.checklist_path)
    ]
    prompt = "" if run.source_file else run.prompt_hash[:6]
    return [Path(run.source_file).stem, run.source_file, *paths, prompt]
