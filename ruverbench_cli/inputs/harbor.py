"""A Harbor job's folder: a folder for each trial, which is one attempt at a task."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files.json_records import read_json

_TRAJECTORY = Path("agent", "trajectory.json")
_JOB_RECORDS = ("config.json", "result.json", "lock.json", "job.log")


def trials_among(files: Sequence[Path]) -> list[Path]:
    configs = (path for path in files if path.name == "config.json")
    return [path.parent for path in configs if {"trial_name", "task"} <= _fields(path).keys()]


def outside_jobs(files: Sequence[Path], trials: Sequence[Path]) -> list[Path]:
    """Those that are neither in a trial nor a job's own records."""
    folders = set(trials)
    records = {trial.parent / name for trial in trials for name in _JOB_RECORDS}
    return [path for path in files if path not in records and folders.isdisjoint(path.parents)]


def attempts_of(
    trials: Sequence[Path], tasks: Container[str] | None
) -> Iterator[tuple[Path, str, str]]:
    """Each trial's log, task and attempt. The log of a trial that crashed is not there."""
    tried: Counter[str] = Counter()
    first_agent = _agent(trials[0]) if trials else None
    for trial in sorted(trials, key=_finish):
        if _agent(trial) != first_agent:
            raise InputError(
                f"{trial}: was run by another agent or model than {trials[0]}; "
                "give each one's trials as a folder of its own"
            )
        # The folder's name is the task's, cut short, and a random ending.
        short = trial.name.rpartition("__")[0] or trial.name
        names = [str(_fields(trial / "result.json").get("task_name") or short), short, trial.name]
        task_id = next((name for name in names if name in (tasks or ())), names[0])
        tried[task_id] += 1
        yield trial / _TRAJECTORY, task_id, str(tried[task_id])


def _finish(trial: Path) -> tuple[bool, str]:
    """In this order a job that grows keeps its attempts' numbers, and so their verdicts."""
    time = _fields(trial / "result.json").get("finished_at")
    return not time, str(time)


def _agent(trial: Path) -> list[object]:
    agent = _fields(trial / "config.json").get("agent")
    keys = ("name", "import_path", "model_name")
    return [agent.get(key) for key in keys] if isinstance(agent, dict) else []


def _fields(path: Path) -> dict[str, Any]:
    try:
        value = read_json(path)
    except InputError:
        return {}
    return value if isinstance(value, dict) else {}
