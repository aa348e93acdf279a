"""The one place that turns a user's choice of domain or files into a `Dataset`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ruverbench_cli.datasets.domains import read_domain
from ruverbench_cli.datasets.manifest import PACKAGED_DATA
from ruverbench_cli.datasets.release import DOMAINS, OUTPUT_FILES, Release, label_files
from ruverbench_cli.datasets.tasks import read_tasks
from ruverbench_cli.errors import InputError, Problem, UsageError, report
from ruverbench_cli.records import Dataset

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
    paths = release.require(*label_files(domain, subset), *[OUTPUT_FILES[domain]] * outputs)
    problems: list[Problem] = []
    dataset = read_domain(domain, paths[:3], paths[3] if outputs else None, subset, problems)
    report(problems)
    return dataset


def load_tasks(path: Path, responses: Path | None = None) -> Dataset:
    problems: list[Problem] = []
    dataset = read_tasks(path, problems, responses)
    report(problems)
    return replace(dataset, name=SAMPLE, tasks_path=None) if path == SAMPLE_PATH else dataset


def narrow(dataset: Dataset, limit: int = 0, shard: tuple[int, int] = (1, 1)) -> Dataset:
    """The first `limit` cases (0 is all), and of those every nth for shard i of n."""
    index, count = shard
    return dataset.only(dataset.cases[: limit or None][index - 1 :: count])


def load_judgeable(
    release: Release,
    domain: str | None,
    tasks: Path | None,
    responses: Sequence[Path] = (),
    subset: bool = False,
) -> list[Dataset]:
    """With their outputs: a domain, or a task file once for each system."""
    if (domain is None) == (tasks is None):
        raise UsageError("give either --domain or --tasks; `--domain sample` needs no download")
    if tasks is None and domain != SAMPLE:
        if responses:
            raise UsageError("--responses goes with --tasks; a domain has its own outputs")
        return [load_domain(domain or "", release, subset=subset, outputs=True)]
    if subset and tasks:
        raise UsageError("--subset is for a RuVerBench domain; for a task file, use --limit")
    if len({path.stem for path in responses}) < len(responses):
        raise UsageError("a system is named by its file's stem, and two --responses share one")
    datasets = [load_tasks(tasks or SAMPLE_PATH, path) for path in responses or (None,)]
    for dataset in datasets:
        lacking = sum(case.output_hash is None for case in dataset.cases)
        if lacking == len(dataset.cases):
            fix = (
                "do its ids match the tasks'?"
                if responses
                else "give --responses, or `generate` some"
            )
            raise InputError(f"{dataset.responses_path or tasks}: no task has an output; {fix}")
        if lacking and not responses:
            log.warning("%s: %d tasks have no output and cannot be judged", tasks, lacking)
    return datasets
