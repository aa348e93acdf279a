"""The format of the prediction log. `docs/formats.md` describes each field.

Absent text is `""` rather than null, so that tools which infer a column's type from the first
lines can read the whole file.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from ruverbench_cli.core.records import VERDICT_FIELDS, Answer, Verdict
from ruverbench_cli.models.calls import Reply

FORMAT_VERSION = 1
LINE_START = b'{"v":%d,"dataset":' % FORMAT_VERSION
_RAW_CHARS = 4_000
_COUNTS = ("calls", "prompt_tokens", "cached_tokens", "cache_write_tokens", "completion_tokens")
OF_THE_CASE = ("clipped_turns", "parts", "masked")
"""Counts that are about a case's text, and so stand on each of its lines."""
REUSED_FIELDS = (
    *VERDICT_FIELDS,
    *_COUNTS,
    "cost",
    *OF_THE_CASE,
    "dropped",
    "sent",
    "served_model",
    "endpoint",
)
"""What a line copies from the one that paid for its answer."""
Row = Mapping[str, Any]
"""A line as it is read back."""
SERVED_AS, SERVED_SEPARATOR = " as ", "; "
"""A tuned judge's `served_model` reads `member as model; member as model`."""


@dataclass(frozen=True, kw_only=True)
class _Subject:
    """What a verdict is about. It is a class of its own so that it opens each line."""

    v: int = FORMAT_VERSION
    dataset: str = ""
    system: str = ""
    judge: str = ""
    case_id: str
    criterion_id: str
    sample: int = 0


@dataclass(frozen=True, kw_only=True)
class Line(Verdict, _Subject):
    """One attempt at one verdict. A call's usage stands on its first line only."""

    raw: str = ""

    alias: str = ""
    prompt_style: str = ""
    prompt_hash: str = ""
    batch_size: int = 1
    votes: int = 1
    temperature: float = 0.0
    params: str = ""
    pin: str = ""

    evaluation: str = ""
    part_of: str = ""
    held_out: str = ""
    members: str = ""
    scope: str = ""
    tasks_path: str = ""
    responses_path: str = ""
    checklist_path: str = ""
    rubric_version: str = ""
    rubric_digest: str = ""
    output_hash: str = ""
    criterion_hash: str = ""
    request_hash: str = ""

    call_size: int = 1
    clipped_turns: int = 0
    parts: int = 0
    masked: int = 0
    reused: bool = False
    dropped: str = ""
    sent: str = ""
    served_model: str = ""
    endpoint: str = ""
    calls: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = None
    seconds: float = 0.0
    time: str = ""


def answered_lines(blanks: Sequence[Line], reply: Reply, verdicts: Sequence[Verdict]) -> list[Line]:
    """`blanks` hold all that was known of a call's lines before it was answered.

    That may be the bill of a log's parts, which only a verdict takes, so that it counts once.
    """
    lines: list[Line] = []
    for blank, verdict in zip(blanks, verdicts, strict=True):
        is_verdict = verdict.answer is not None
        bills = [vars(blank)] if is_verdict and blank.calls else []
        if not lines and not reply.is_unsent:
            bills.append(usage_fields(reply))
        fields: dict[str, Any] = {
            **vars(verdict),
            **total_bill(bills),
            "raw": "" if is_verdict else reply.text[:_RAW_CHARS],
            "shortened": blank.shortened or reply.shortened,
            "dropped_citations": blank.dropped_citations + verdict.dropped_citations,
            "dropped": reply.dropped,
            "sent": reply.sent,
            "served_model": reply.served_model,
            "endpoint": reply.endpoint,
        }
        if reply.cost is None:
            fields["cost"] = None
        lines.append(Line(**vars(blank) | fields))
    return lines


def total_bill(bills: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    costs = [bill["cost"] for bill in bills]
    return {name: sum(bill[name] for bill in bills) for name in _COUNTS} | {
        "cost": None if None in costs else sum(costs, 0.0),
        "seconds": round(sum((bill["seconds"] for bill in bills), 0.0), 3),
    }


def usage_fields(reply: Reply) -> dict[str, Any]:
    return {
        "calls": 1,
        "prompt_tokens": reply.usage.prompt_tokens,
        "cached_tokens": reply.usage.cached_tokens,
        "cache_write_tokens": reply.usage.cache_write_tokens,
        "completion_tokens": reply.usage.completion_tokens,
        "cost": reply.cost,
        "seconds": round(reply.seconds, 3),
    }


def members_fields(
    answers: Mapping[str, Answer], rows: Mapping[str, Sequence[Row]]
) -> dict[str, Any]:
    """For a verdict that rests on other judges, from the answer and the lines of each, by name.

    Their own lines have the bill; this is a copy, as on any line that is `reused`.
    """
    lines = [line for own in rows.values() for line in own]
    costs = [line["cost"] for line in lines if line["calls"] and line["status"] != "error"]
    served = (
        f"{name}{SERVED_AS}{line['served_model']}"
        for name, own in rows.items()
        for line in own
        if line["served_model"] and line["met"] is not None
    )
    return {
        "members": orjson.dumps(answers).decode(),
        "reused": True,
        **{name: sum(line[name] for line in lines) for name in _COUNTS},
        "cost": None if None in costs or not lines else sum(line["cost"] or 0.0 for line in lines),
        **{name: max((line[name] for line in lines), default=0) for name in OF_THE_CASE},
        "dropped": ", ".join(dict.fromkeys(line["dropped"] for line in lines if line["dropped"])),
        "served_model": SERVED_SEPARATOR.join(dict.fromkeys(served)),
    }
