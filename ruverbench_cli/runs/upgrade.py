"""What lines from earlier versions need as they are read. No stored file is ever rewritten."""

import re

import orjson
import polars as pl

from ruverbench_cli.core.records import NOT_APPLICABLE, TUNED, Answer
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
