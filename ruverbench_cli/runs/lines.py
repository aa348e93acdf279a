"""The format of the prediction log. `docs/formats.md` describes each field.

Absent text is `""` rather than null, so that tools which infer a column's type from the first
lines can read the whole file.
"""

from dataclasses import dataclass

from ruverbench_cli.core.records import Verdict

FORMAT_VERSION = 1
LINE_START = b'{"v":%d,"dataset":' % FORMAT_VERSION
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

    evaluation: str = ""
    part_of: str = ""
    held_out: str = ""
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
    reused: bool = False
    dropped: str = ""
    sent: str = ""
    served_model: str = ""
    calls: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = None
    seconds: float = 0.0
    time: str = ""
