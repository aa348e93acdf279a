"""The paper's result tables, as the release publishes them."""

from dataclasses import dataclass

import polars as pl

from ruverbench_cli.benchmark.release import DOMAIN_TITLES, Release
from ruverbench_cli.core.errors import InputError, expecting_shape
from ruverbench_cli.core.files.json_records import read_json
from ruverbench_cli.core.files.sheets import read_sheet
from ruverbench_cli.core.records import Dataset

LEADERBOARD = "results/main_leaderboard/main_leaderboard.json"
TABLES = {
    "prompt": "results/strategies/prompt/prompt_sensitivity_table.json",
    "batch": "results/strategies/batch/batch_size_trend.json",
    "vote": "results/strategies/voting/self_voting_gain.json",
    "overlap": "results/error_analysis/error_overlap_groups.csv",
}
_COLUMNS = {
    "prompt": ("model", "setting", "delta_overall"),
    "batch": ("model", "actual_rubrics_per_call", "delta_bacc_vs_single_rubric"),
    "vote": ("model", "votes", "delta_bacc_vs_one_vote"),
    "overlap": ("model_group", "model_group", "avg_within_category_error_overlap_pct"),
}


@dataclass(frozen=True)
class PublishedJudge:
    name: str
    macro_bal_acc: float
    counts: pl.DataFrame
    """`category`, `tp`, `fn`, `tn`, `fp`."""


@dataclass(frozen=True, slots=True)
class PublishedPoint:
    dataset: str
    judge: str
    setting: str
    value: float
    """A fraction: the change in balanced accuracy, or the overlap of errors."""


def published_judges(release: Release, dataset: Dataset) -> list[PublishedJudge]:
    """Their predictions are unpublished, but each recall times its class size is a whole number."""
    (path,) = release.require(LEADERBOARD)
    sizes = {(category, met): 0 for category in dataset.categories for met in (True, False)}
    for case in dataset.cases:
        for criterion in case.criteria:
            sizes[criterion.category, dataset.gold[case.id, criterion.id].met] += 1
    judges = []
    with expecting_shape(path):
        for row in read_json(path)[DOMAIN_TITLES[dataset.name]]:
            counts = []
            for category, scores in row["categories"].items():
                positives, negatives = sizes[category, True], sizes[category, False]
                tp, tn = (
                    scores["positive_recall"] * positives,
                    scores["negative_recall"] * negatives,
                )
                if max(abs(tp - round(tp)), abs(tn - round(tn))) > 1e-6:
                    raise InputError(
                        f"{path}: the {category} recalls of {row['display_name']} do not fit "
                        f"the labels of {dataset.name}"
                    )
                tp, tn = round(tp), round(tn)
                counts.append((category, tp, positives - tp, tn, negatives - tn))
            frame = pl.DataFrame(counts, schema=["category", "tp", "fn", "tn", "fp"], orient="row")
            judges.append(PublishedJudge(row["display_name"], row["macro_bal_acc"], frame))
    return judges


def published_points(release: Release, table: str) -> list[PublishedPoint]:
    (path,) = release.require(TABLES[table])
    judge, setting, value = _COLUMNS[table]
    is_csv = path.suffix == ".csv"
    rows = [row.value for row in read_sheet(path, [value], {})] if is_csv else read_json(path)
    with expecting_shape(path):
        return [
            PublishedPoint(
                row["domain"].lower(), row[judge], str(row[setting]), float(row[value]) / 100
            )
            for row in rows
        ]
