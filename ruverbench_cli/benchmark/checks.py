"""Checking a copy of the release from end to end."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ruverbench_cli.benchmark import published
from ruverbench_cli.benchmark.domains import read_domain
from ruverbench_cli.benchmark.release import DOMAINS, OUTPUT_FILES, Release, label_files, manifest
from ruverbench_cli.core.errors import InputError, Problem
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.inputs.problems import Problems


@dataclass(frozen=True, slots=True)
class DomainCheck:
    domain: str
    scope: str
    cases: int
    criteria: int
    can_score: bool
    can_judge: bool


@dataclass
class ReleaseCheck:
    domains: list[DomainCheck] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def check_release(root: Path) -> ReleaseCheck:
    """Reads what is there and downloads nothing."""
    check = ReleaseCheck()
    release = Release(root, set(manifest().blobs))
    needed = {name for d in DOMAINS for subset in (False, True) for name in label_files(d, subset)}
    for name in manifest().blobs:
        if not (root / name).is_file():
            check.problems.append(Problem(str(root / name), "not found", name in needed))
        elif release.differs(name):
            check.problems.append(Problem(str(root / name), "differs from the manifest", False))
    for domain in DOMAINS:
        full, subset = (_check_domain(root, domain, scope, check) for scope in ("full", "subset"))
        if full and subset:
            check.problems += _subset_problems(full, subset)
        if full and (root / published.LEADERBOARD).is_file():
            with _collecting(check.problems):
                check.problems += _leaderboard_problems(release, full)
    for table, name in published.TABLES.items():
        if (root / name).is_file():
            with _collecting(check.problems):
                published.published_points(release, table)
    check.problems = list(dict.fromkeys(check.problems))
    return check


@contextmanager
def _collecting(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems.append(error.as_problem())


def _check_domain(root: Path, domain: str, scope: str, check: ReleaseCheck) -> Dataset | None:
    subset = scope == "subset"
    paths = [root / name for name in label_files(domain, subset)]
    problems = Problems()
    dataset, can_judge = None, False
    if all(path.is_file() for path in paths):
        with _collecting(problems):
            dataset = read_domain(domain, paths, None, subset, problems)
    can_score = dataset is not None and not problems
    cases, criteria = (len(dataset.cases), dataset.size) if dataset else (0, 0)
    if dataset and (outputs := root / OUTPUT_FILES[domain]).is_file():
        with _collecting(problems):
            read_domain(domain, paths, outputs, subset, problems)
        can_judge = not problems
    expected = manifest().counts[domain][scope]
    if dataset and (cases, criteria) != (expected["cases"], expected["criteria"]):
        message = (
            f"has {cases} usable cases and {criteria} criteria; "
            f"the release has {expected['cases']} and {expected['criteria']}"
        )
        problems.append(Problem(f"{domain} ({scope})", message))
    check.problems += [Problem(problem.where, problem.message) for problem in problems]
    check.domains.append(DomainCheck(domain, scope, cases, criteria, can_score, can_judge))
    return dataset


def _subset_problems(full: Dataset, subset: Dataset) -> Iterator[Problem]:
    for case in subset.cases:
        keys = [(case.id, criterion.id) for criterion in case.criteria]
        if full.by_id.get(case.id) != case:
            yield Problem(f"{full.name} (subset)", f"{case.id} has other criteria than in full")
        elif any(subset.gold[key].met != full.gold[key].met for key in keys):
            yield Problem(f"{full.name} (subset)", f"{case.id} has other labels than in full")


def _leaderboard_problems(release: Release, dataset: Dataset) -> Iterator[Problem]:
    for judge in published.published_judges(release, dataset):
        rows = judge.counts.rows()
        recalls = [hit / max(hit + miss, 1) for row in rows for hit, miss in (row[1:3], row[3:5])]
        if abs(sum(recalls) / len(recalls) - judge.macro_bal_acc) > 1e-9:
            message = f"{judge.name}'s {dataset.name} score is not the mean of its recalls"
            yield Problem(str(release.root / published.LEADERBOARD), message)
