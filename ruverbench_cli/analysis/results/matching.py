"""Setting log lines against a dataset: which still count, and what verdict they add up to."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from ruverbench_cli.analysis.results.result import (
    IS_MISSING,
    SPEND_SUMS,
    Provenance,
    RunResult,
    Spend,
)
from ruverbench_cli.core.identities import criterion_hash
from ruverbench_cli.core.records import NOT_APPLICABLE, VERDICT_FIELDS, Dataset, Run
from ruverbench_cli.judges.claims import is_plain_duty
from ruverbench_cli.judges.combining import has_winner, winner
from ruverbench_cli.labels.placing import OtherText
from ruverbench_cli.runs.foreign import point_ids
from ruverbench_cli.runs.lines import OF_THE_CASE, SERVED_SEPARATOR
from ruverbench_cli.runs.upgrade import as_formerly_scored, with_todays_hashes

_IDS = ["case_id", "criterion_id"]
_RUN_ITEM = ["run", "item"]
_ITEM_SCHEMA: dict[str, Any] = {
    "case": pl.UInt32,
    "task": pl.UInt32,
    **dict.fromkeys(["task_id", *_IDS, "criterion_hash", "output_hash", "category"], pl.String),
    "points": pl.Float64,
    "required": pl.Boolean,
    "violated_when": pl.Boolean,
    "is_ban": pl.Boolean,
    "may_be_ban": pl.Boolean,
    "has_check": pl.Boolean,
    "gold": pl.Boolean,
}
_NA = pl.col("status") == NOT_APPLICABLE
_OK = pl.col("met").is_not_null() | _NA
_TALLIES = {"yes": pl.col("met"), "no": ~pl.col("met"), "na": _NA}


def dataset_items(dataset: Dataset) -> pl.DataFrame:
    tasks = {task_id: number for number, task_id in enumerate(dataset.tasks)}
    rows = [
        (
            *(index, tasks[case.task_id], case.task_id, case.id, c.id),
            *(
                criterion_hash(c),
                case.output_hash,
                c.category,
                c.points,
                c.required,
                c.violated_when,
                c.prohibition or c.points < 0,
                c.violated_when is None and c.negative is None and not is_plain_duty(c.text),
            ),
            bool(c.check),
            label.met if not c.check and (label := dataset.gold.get((case.id, c.id))) else None,
        )
        for index, case in enumerate(dataset.cases)
        for c in case.criteria
    ]
    items = pl.DataFrame(rows, schema=_ITEM_SCHEMA, orient="row")
    return items.with_row_index("item").with_columns(gold_na=False)


def match_runs(lines: pl.DataFrame, runs: Mapping[int, Run], dataset: Dataset) -> list[RunResult]:
    """A result for each of `runs`, which are keyed by their number in the `run` column."""
    items, lines = dataset_items(dataset), with_todays_hashes(lines, dataset)
    renumbered = _renumbered(lines, items) if not dataset.is_release else set()
    lines = _with_items(lines.filter(pl.col("run").is_in(list(runs))), items, dataset)
    summaries = {row.pop("run"): row for row in _summaries(lines, dataset).iter_rows(named=True)}
    used = (*_IDS, "output_hash", "criterion_hash", "is_current", "is_on_other_text", "is_edited")
    lines = lines.filter("is_current").drop(used)
    spends = {run: Spend(*sums) for run, *sums in lines.group_by("run").agg(SPEND_SUMS).rows()}
    verdicts = _verdicts(lines, runs, items.height)
    has_duplicates = set(verdicts.filter(pl.col("duplicates") > 0)["run"].unique())
    attempts = lines.partition_by("run", as_dict=True)
    empty, items = lines.clear(), items.drop("output_hash")
    columns = verdicts.drop("run", "duplicates")
    del lines
    results = []
    for at, (number, run) in enumerate(runs.items()):
        summary = summaries.get(number, {})
        joined = items.hstack(columns.slice(at * items.height, items.height))
        repeated: list[tuple[str, ...]] = []
        if number in has_duplicates:
            duplicates = verdicts["duplicates"].slice(at * items.height, items.height)
            repeated = items.filter(duplicates > 0).select(_IDS).rows()
        stale = summary.get("stale", [])
        provenance = Provenance(
            served_models=_served_models(summary.get("served_models", ())),
            rubric_version=summary.get("rubric_version") or None,
            rubric_digest=summary.get("rubric_digest") or None,
            dropped=tuple(summary.get("dropped", ())),
            stale=joined[stale].filter(IS_MISSING).height if stale else 0,
            duplicate_ids=tuple(map(" / ".join, repeated)),
            unknown_ids=tuple(summary.get("unknown_ids", ())),
        )
        own, spend = attempts.get((number,), empty), spends.get(number, Spend())
        joined = as_formerly_scored(joined, own, dataset)
        result = RunResult(run.judge, run, dataset, joined, own, spend, provenance)
        rewritten = frozenset(summary.get("rewritten", ()))
        edited = frozenset({*(OtherText(*each) for each in summary.get("edited", ())), *renumbered})
        results.append(replace(result, rewritten=rewritten, edited=edited))
    return results


def _renumbered(lines: pl.DataFrame, items: pl.DataFrame) -> set[OtherText]:
    """The ids that any run, under any names, has had for another of an output's criteria."""
    content = ["output_hash", "criterion_hash"]
    own = lines.select(*content, was="criterion_id").filter(_is_on_an_output_of(items))
    seen = own.unique().cast(pl.String)
    astray = seen.join(items.select("case_id", *content), on=content).join(
        items.select("case_id", "criterion_hash", was="criterion_id"),
        on=["case_id", "criterion_hash", "was"],
        how="anti",
    )
    return {OtherText(case_id, name, None) for case_id, name in astray["case_id", "was"].rows()}


def _is_on_an_output_of(items: pl.DataFrame) -> pl.Expr:
    return pl.col("output_hash").is_in(items["output_hash"].drop_nulls().unique().to_list())


def _served_models(fields: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for text in fields for name in text.split(SERVED_SEPARATOR)))


def _names(dataset: Dataset) -> Iterator[tuple[str, str, int]]:
    """Each way in which a line can name an item."""
    keys = [(case.id, criterion.id) for case in dataset.cases for criterion in case.criteria]
    yield from ((*key, item) for item, key in enumerate(keys))
    if dataset.name == "deepresearch":
        yield from ((case, name, item) for item, (case, name, _) in enumerate(point_ids(dataset)))


def _with_items(lines: pl.DataFrame, items: pl.DataFrame, dataset: Dataset) -> pl.DataFrame:
    schema = {"case_id": pl.Categorical, "criterion_id": pl.Categorical, "item": pl.UInt32}
    names = pl.DataFrame(list(_names(dataset)), schema=schema, orient="row").unique(_IDS)
    item = lines.select(_IDS).join(names, on=_IDS, how="left", maintain_order="left")["item"]
    named_criterion, named_output = _hashes_at(item, items, dataset)
    item = _following_criteria(lines.with_columns(item=item), items)
    if not dataset.is_release:
        item = _following_outputs(lines.with_columns(item=item), items)
    criterion, output = _hashes_at(item, items, dataset)
    # Another tool's lines carry no hashes, and are taken to be about the text as it stands.
    is_current = (
        pl.col("item").is_not_null()
        & ((pl.col("criterion_hash") == "") | (pl.col("criterion_hash") == criterion))
        & ((pl.col("output_hash") == "") | (pl.col("output_hash") == output))
    )
    is_on_other_text = (pl.col("criterion_hash") == criterion) & (pl.col("output_hash") != output)
    has_same_words = _with_gained_checks(dataset) == named_criterion
    return lines.with_columns(item=item).with_columns(
        is_current=is_current.fill_null(False),
        is_on_other_text=is_on_other_text & (pl.col("output_hash") != ""),
        edited_output=pl.when(has_same_words).then("output_hash"),
        is_edited=(pl.col("criterion_hash") != "")
        & (~has_same_words | (pl.col("output_hash") != named_output)),
    )


def _with_gained_checks(dataset: Dataset) -> pl.Expr:
    """Each line's hash, or that of its criterion with a check: to people, it is the same text."""
    rubrics = {id(case.criteria): case.criteria for case in dataset.cases}.values()
    checked = {c for criteria in rubrics for c in criteria if c.check}
    gained = {criterion_hash(replace(c, check="")): criterion_hash(c) for c in checked}
    stored = pl.col("criterion_hash")
    if not gained:
        return stored
    is_before = ~pl.col("exact") & stored.is_in(list(gained))
    return (
        pl.when(is_before)
        .then(stored.cast(pl.String).replace(gained).cast(pl.Categorical))
        .otherwise(stored)
    )


def _hashes_at(item: pl.Series, items: pl.DataFrame, dataset: Dataset) -> tuple[pl.Expr, pl.Expr]:
    """For each line, those of that item's criterion and output."""
    criterion, output = (
        pl.lit(items[name].cast(pl.Categorical).gather(item))
        for name in ("criterion_hash", "output_hash")
    )
    if dataset.is_release and not dataset.outputs_loaded:
        output = pl.col("output_hash").last().over("run", "case_id")
    return criterion, output


def _following_outputs(lines: pl.DataFrame, items: pl.DataFrame) -> pl.Series:
    """Each line's item, where a log keeps its verdicts though it has been renamed or moved."""
    content = ["output_hash", "criterion_hash"]
    named = pl.lit(items["output_hash"].cast(pl.Categorical).gather(lines["item"]))
    is_astray = _OK & pl.col("output_hash").ne_missing(named)
    if not lines.select((is_astray & _is_on_an_output_of(items)).any()).item():
        return lines["item"]
    homes = items.select(pl.col(content).cast(pl.Categorical), home="item").unique(
        content, keep="first"
    )
    lines = lines.with_columns(is_astray=is_astray).join(
        homes, on=content, how="left", maintain_order="left"
    )
    # Of several earlier names, the last has all that the others had.
    last_name = pl.col("case_id").filter("is_astray").last().over("run", "home")
    is_lacking = ~(_OK & ~pl.col("is_astray")).any().over("run", "home", "sample")
    moves = pl.col("is_astray") & pl.col("home").is_not_null() & is_lacking
    moves &= pl.col("case_id") == last_name
    return lines.select(pl.when(moves).then("home").otherwise("item")).to_series()


def _following_criteria(lines: pl.DataFrame, items: pl.DataFrame) -> pl.Series:
    """Each line's item, where a criterion keeps its verdicts though its id has changed."""
    content = ["case_id", "criterion_hash"]
    named = pl.lit(items["criterion_hash"].cast(pl.Categorical).gather(lines["item"]))
    is_astray = (pl.col("criterion_hash") != "") & pl.col("criterion_hash").ne_missing(named)
    if not lines.select(is_astray.any()).item():
        return lines["item"]
    homes = items.select(pl.col(content).cast(pl.Categorical), home="item")
    homes = homes.unique(content, keep="none")
    lines = lines.with_columns(is_astray=is_astray)
    lines = lines.join(homes, on=content, how="left", maintain_order="left")
    # A verdict that was given again under the new id stands, and the old one is no duplicate.
    was_asked_again = (
        (_OK & ~pl.col("is_astray")).any().over("run", "home", "sample", "output_hash")
    )
    moves = pl.col("is_astray") & pl.col("home").is_not_null() & ~was_asked_again
    return lines.select(pl.when(moves).then("home").otherwise("item")).to_series()


def _summaries(lines: pl.DataFrame, dataset: Dataset) -> pl.DataFrame:
    counts, item = pl.col("is_current") & _OK, pl.col("item")
    is_unknown = item.is_null() & (pl.col("criterion_hash") == "")
    if dataset.is_partial or dataset.scope == "subset":
        is_unknown &= pl.col("case_id").is_in(list(dataset.by_id))

    def distinct(name: str) -> pl.Expr:
        return pl.col(name).filter(counts & (pl.col(name) != "")).unique(maintain_order=True)

    unknown = (
        lines.filter(is_unknown)
        .unique(["run", *_IDS], maintain_order=True)
        .group_by("run")
        .agg(unknown_ids=pl.format("{} / {}", *_IDS))
    )
    return (
        lines.group_by("run")
        .agg(
            pl.col("rubric_version", "rubric_digest").last(),
            served_models=distinct("served_model"),
            dropped=distinct("dropped"),
            stale=item.filter(item.is_not_null() & _OK & ~pl.col("is_current")).unique(),
            rewritten=pl.col("case_id").filter("is_on_other_text").unique(),
            edited=pl.concat_list(pl.col(*_IDS, "edited_output").cast(pl.String))
            .filter("is_edited")
            .unique(),
        )
        .join(unknown, on="run", how="left")
        .with_columns(pl.col("unknown_ids").fill_null([]))
    )


def final_samples(attempts: pl.DataFrame) -> pl.DataFrame:
    """For each item and sample, the last verdict, or failing that the last failure."""
    return attempts.sort(_OK, maintain_order=True).unique(
        ["run", "item", "sample"], keep="last", maintain_order=True
    )


def _counted(attempts: pl.DataFrame) -> pl.LazyFrame:
    """For each run and item that has lines: its votes, and the details of one of them."""
    verdict = [
        name for name in (*VERDICT_FIELDS, "members") if name in attempts.columns and name != "met"
    ]
    details = [*_RUN_ITEM, *verdict, "call_size", *OF_THE_CASE, "served_model", "held_out"]
    attempts = attempts.select(*details, "sample", "met")
    # The usual item has one line, and so nothing to group.
    key = pl.col("run").cast(pl.UInt64) * 2**32 + pl.col("item")
    is_alone = attempts.select(key.is_unique()).to_series()
    alone = attempts.lazy().filter(is_alone)
    several = attempts.filter(~is_alone)
    verdicts = several.group_by(_RUN_ITEM).agg(verdicts=_OK.sum())
    grouped = (
        final_samples(several)
        .lazy()
        .with_columns(
            **{name: vote.sum().over(key).cast(pl.Int32) for name, vote in _TALLIES.items()},
            drawn=pl.len().over(key).cast(pl.Int32),
            probability=pl.col("probability").mean().over(key),
        )
        # The details come from a sample that agrees with the majority.
        .sort(_OK, pl.len().over(key, "met", "status"), maintain_order=True)
        .unique(_RUN_ITEM, keep="last")
        .join(verdicts.lazy(), on=_RUN_ITEM)
        .select(
            *(*details, *_TALLIES, "drawn"),
            duplicates=(pl.col("verdicts") - pl.sum_horizontal(*_TALLIES)).cast(pl.Int32),
        )
    )
    votes = {name: vote.cast(pl.Int32) for name, vote in _TALLIES.items()}
    return pl.concat([alone.select(*details, **votes, drawn=1, duplicates=0), grouped])


def _verdicts(attempts: pl.DataFrame, runs: Mapping[int, Run], size: int) -> pl.DataFrame:
    """A row for each item of each run, in that order. One query is far quicker than one a run."""
    settings = pl.LazyFrame(
        {"run": list(runs), "votes": [run.votes for run in runs.values()]},
        schema={"run": pl.UInt32, "votes": pl.Int64},
    )
    items = pl.LazyFrame({"item": pl.int_range(size, dtype=pl.UInt32, eager=True)})
    drawn, votes = pl.col("drawn"), pl.col("votes")
    pending = (votes - drawn).clip(lower_bound=0)
    is_settled = has_winner(pending=pending)
    status = (
        pl.when(drawn.is_null())
        .then(pl.lit("not_judged"))
        .when(is_settled | (pl.sum_horizontal(*_TALLIES) == 0))
        .then(pl.col("status").cast(pl.String))
        .when(drawn < votes)
        .then(pl.lit("unsettled"))
        .otherwise(pl.lit("tie"))
    )
    return (
        settings.join(items, how="cross", maintain_order="left_right")
        .join(_counted(attempts), on=_RUN_ITEM, how="left", maintain_order="left")
        .with_columns(pl.col(*_TALLIES, *OF_THE_CASE, "dropped_citations").fill_null(0))
        .with_columns(
            **winner(pending=pending),
            status=status.cast(pl.Categorical),
            probability=pl.when(is_settled, pl.col("status") == "ok").then("probability"),
            shortened=pl.col("shortened").fill_null(False) & is_settled,
        )
        .drop("item", "drawn", "votes")
        .collect()
    )
