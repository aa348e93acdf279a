"""What earlier versions' lines and records need as they are read. No file is ever rewritten."""

import re
from collections.abc import Sequence
from dataclasses import replace

import orjson
import polars as pl

from ruverbench_cli.core.identities import criterion_hash, former_rubric_digest, wording_hash
from ruverbench_cli.core.records import ANSWERED, NOT_APPLICABLE, TUNED, Answer, Criterion, Dataset
from ruverbench_cli.core.settings import json_without_secrets

_SAID: dict[str, Answer] = {"met": True, "not met": False, "not applicable": NOT_APPLICABLE}
_MEMBER_SAYS = re.compile(rf"(?:^\[|; )([^;]+?) says ({'|'.join(_SAID)})")


def upgraded(frame: pl.DataFrame) -> pl.DataFrame:
    """Each step applies where the frame has the columns for it."""
    return _with_members(_without_stored_keys(_with_t5_named(frame)))


def _with_t5_named(frame: pl.DataFrame) -> pl.DataFrame:
    """`local` was once FLAN-T5. Its lines must not be taken for those of today's `local`."""
    if not {"judge", "prompt_hash"} <= set(frame.columns):
        return frame
    is_t5 = (pl.col("judge") == "local") & (pl.col("prompt_hash") == "ad48a5b163545acc")
    named = pl.when(is_t5).then(pl.lit("local:google/flan-t5-base")).otherwise("judge")
    return frame.with_columns(judge=named) if frame.select(is_t5.any()).item() else frame


def _without_stored_keys(frame: pl.DataFrame) -> pl.DataFrame:
    """A key that was nested in `--extra-body` was once stored. The run is the same without it."""
    for name in {"params", "sent"}.intersection(frame.columns):
        cleaned = {text: json_without_secrets(text) for text in frame[name].unique()}
        if changed := {text: clean for text, clean in cleaned.items() if clean != text}:
            frame = frame.with_columns(pl.col(name).replace(changed))
    return frame


def _with_members(frame: pl.DataFrame) -> pl.DataFrame:
    """Before `members`, their answers stood only in the account that opens the reason."""
    if not {"members", "reason", "prompt_style"} <= set(frame.columns):
        return frame
    lacks = (pl.col("prompt_style") == TUNED) & (pl.col("members") == "")
    reasons = frame.filter(lacks)["reason"].unique()
    if reasons.is_empty():
        return frame
    members = pl.col("reason").replace({reason: _members(reason) for reason in reasons})
    return frame.with_columns(members=pl.when(lacks).then(members).otherwise("members"))


def _members(reason: str) -> str:
    found = _MEMBER_SAYS.findall(reason.partition("] ")[0])
    return orjson.dumps({name: _SAID[said] for name, said in found}).decode()


# 0.1.0 judged a checklist's items without their headings, and skipped its prose. These three need
# the dataset, and so are applied where lines are matched to one.


def with_todays_hashes(lines: pl.DataFrame, dataset: Dataset) -> pl.DataFrame:
    """Its lines count for the rule with the same words, unless their run has judged that since."""
    if not dataset.checklist_path or not lines.height:
        return lines
    criteria = {c for own in {case.criteria for case in dataset.cases} for c in own}
    pairs = sorted((c.written_as == "", c.id, wording_hash(c), criterion_hash(c)) for c in criteria)
    stored = pl.col("criterion_hash").cast(pl.String)
    changed = [old for *_, old, new in pairs if old != new]
    if not lines.select(pl.col("criterion_hash").is_in(changed).any()).item():
        return lines
    # Of two rules with the same words, the id tells which.
    by_id = {name + old: new for _, name, old, new in pairs}
    by_words = stored.replace({old: new for *_, old, new in pairs})
    todays = (pl.col("criterion_id").cast(pl.String) + stored).replace_strict(
        by_id, default=by_words
    )
    # Its lines have no `masked`, except those of a batch job that was collected since.
    is_unchanged = pl.col("rubric_digest") == former_rubric_digest(dataset.cases)
    is_former = (pl.col("masked").is_null() | is_unchanged) & (todays != stored)
    new = pl.when(is_former).then(todays).otherwise(stored).cast(lines.schema["criterion_hash"])
    is_answer = pl.col("status").is_in(ANSWERED) & ~pl.col("is_former")
    is_replaced = is_answer.any().over("run", "output_hash", "criterion_hash")
    lines = lines.with_columns(is_former=is_former, criterion_hash=new)
    return lines.filter(~(pl.col("is_former") & is_replaced)).drop("is_former")


def as_formerly_scored(items: pl.DataFrame, lines: pl.DataFrame, dataset: Dataset) -> pl.DataFrame:
    """Its run keeps its figures. Gates still see unjudged prose, and every broken rule."""
    if not (dataset.checklist_path and lines.height and lines["masked"].is_null().all()):
        return items
    prose = [c.written_as == "prose" for case in dataset.cases for c in case.criteria]
    is_skipped = pl.lit(pl.Series(prose)) & (pl.col("status") == "not_judged")
    return items.with_columns(
        points=pl.when(is_skipped).then(0.0).otherwise("points"),
        violated_when=pl.when("is_ban").then("violated_when"),
        may_be_ban=pl.col("may_be_ban")
        | (pl.col("violated_when").is_not_null() & ~pl.col("is_ban")),
    )


def as_read_today(recorded: Dataset, current: Sequence[Dataset]) -> Dataset:
    """An evaluation that it recorded, with each rule where today's checklist has it."""
    rubrics = {case.criteria for each in current for case in each.cases if each.checklist_path}
    rules = {(c.id, wording_hash(c)): c for own in rubrics for c in own if c.written_as}
    rubrics = {case.criteria for case in recorded.cases}
    if not (rules and recorded.checklist_path) or any(c.written_as for r in rubrics for c in r):
        return recorded

    def placed(old: Criterion) -> Criterion:
        new = rules.get((old.id, wording_hash(old)), old)
        return replace(old, written_as=new.written_as, under=new.under, negative=new.negative)

    read = {rubric: tuple(map(placed, rubric)) for rubric in rubrics}
    cases = (replace(case, criteria=read[case.criteria]) for case in recorded.cases)
    return replace(recorded, cases=tuple(cases))
