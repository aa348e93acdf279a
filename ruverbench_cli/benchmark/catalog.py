"""The one place that turns a user's choice of domain or files into a `Dataset`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ruverbench_cli.benchmark.domains import read_domain
from ruverbench_cli.benchmark.release import (
    DOMAINS,
    OUTPUT_FILES,
    PACKAGED_DATA,
    Release,
    label_files,
)
from ruverbench_cli.core.errors import InputError, UsageError, report
from ruverbench_cli.core.files.json_records import Held
from ruverbench_cli.core.records import Dataset, Examine
from ruverbench_cli.core.window import Window
from ruverbench_cli.inputs.assembly import read_dataset, system_name
from ruverbench_cli.inputs.problems import Problems

log = logging.getLogger(__name__)

SAMPLE = "sample"
SAMPLE_PATH = PACKAGED_DATA / "sample.jsonl"
BUILT_IN = (*DOMAINS, SAMPLE)


def load_domain(
    domain: str, release: Release, *, subset: bool = False, outputs: bool = False
) -> Dataset:
    """Without `outputs`, only the small label files are read or fetched."""
    if domain == SAMPLE:
        return load_tasks(SAMPLE_PATH)
    if domain not in DOMAINS:
        raise UsageError(f"unknown domain {domain!r}; choose from {', '.join(BUILT_IN)}")
    output_files = [OUTPUT_FILES[domain]] if outputs else []
    paths = release.require(*label_files(domain, subset), *output_files)
    problems = Problems()
    dataset = read_domain(domain, paths[:3], paths[3] if outputs else None, subset, problems)
    report(problems)
    return dataset


def load_tasks(
    path: Path | None,
    responses: Path | None = None,
    checklist: Path | None = None,
    context: Sequence[str] = (),
    held: Held | None = None,
    window: Window | None = None,
    examine: Examine | None = None,
) -> Dataset:
    """Without a task file, the responses are the tasks, and `checklist` has their criteria."""
    if path is None and (responses is None or checklist is None):
        raise UsageError("give --tasks, or --checklist with --responses")
    problems = Problems()
    dataset = read_dataset(path, responses, checklist, context, problems, held, window, examine)
    problems.report()
    return replace(dataset, name=SAMPLE, tasks_path=None) if path == SAMPLE_PATH else dataset


def narrow(dataset: Dataset, limit: int = 0, shard: tuple[int, int] = (1, 1)) -> Dataset:
    """The first `limit` tasks (0 is all), and of those every nth for shard i of n."""
    index, count = shard
    tasks = list(dataset.tasks.values())[: limit or None][index - 1 :: count]
    return dataset.only(case for attempts in tasks for case in attempts)


def load_judgeable(
    release: Release,
    domain: str | None,
    tasks: Path | None,
    responses: Sequence[Path] = (),
    subset: bool = False,
    checklist: Path | None = None,
    context: Sequence[str] = (),
    held: Held | None = None,
    window: Window | None = None,
    examine: Examine | None = None,
) -> list[Dataset]:
    """With their outputs: a domain, or a team's own files once for each system."""
    if domain and checklist:
        raise UsageError("--checklist goes with --tasks or --responses; a domain has its criteria")
    if (domain is None) == (tasks is None and checklist is None):
        if responses and not domain:
            raise UsageError("--responses needs criteria: give --checklist or --tasks")
        raise UsageError("give either --domain or --tasks; `--domain sample` needs no download")
    if domain is not None and domain != SAMPLE:
        if responses:
            raise UsageError("--responses goes with --tasks; a domain has its own outputs")
        if context:
            raise UsageError("--context goes with --tasks; a domain has no further fields")
        if window:
            raise UsageError("--since and --until go with your own logs; a domain has no times")
        return [load_domain(domain, release, subset=subset, outputs=True)]
    if subset and domain is None:
        raise UsageError("--subset is for a RuVerBench domain; for your own files, use --limit")
    if len(set(map(system_name, responses))) < len(responses):
        raise UsageError(
            "a system is named by its file's stem or its folder, and two --responses share one"
        )
    path = SAMPLE_PATH if domain else tasks
    datasets = [
        load_tasks(path, system, checklist, context, held, window, examine)
        for system in responses or (None,)
    ]
    for dataset in datasets:
        _check_outputs(dataset)
    return datasets


def no_logs(datasets: Sequence[Dataset]) -> str:
    """What to say of those whose window is empty."""
    places = (f"{each.responses_path or each.name} has no logs {each.window}." for each in datasets)
    return " ".join(dict.fromkeys(places))


def _check_outputs(dataset: Dataset) -> None:
    lacking = sum(case.output_hash is None for case in dataset.cases)
    where = dataset.responses_path or dataset.tasks_path
    if lacking == len(dataset.cases) and (dataset.cases or not dataset.window):
        if dataset.responses_path is None:
            fix = "give --responses, or `generate` some"
        elif dataset.tasks_path is None and dataset.checklist_path:
            fix = "`ruverbench show FILE` tells how a log is read"
        else:
            fix = "are its responses blank, or its ids not the tasks'?"
        raise InputError(f"{where}: no task has an output; {fix}")
    if lacking and dataset.responses_path is None:
        log.warning("%s: %d tasks have no output and cannot be judged", where, lacking)
