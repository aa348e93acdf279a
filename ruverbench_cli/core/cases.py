"""Putting text into a case, and taking it out.

Only the readers of inputs and `View` may import this, so that no text leaves a case another way.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ruverbench_cli.core import identities
from ruverbench_cli.core.records import Case, Criterion
from ruverbench_cli.core.work import LogFacts, Work


@dataclass(frozen=True)
class Outline:
    """What a `Case` keeps of its text, under the same names."""

    output_hash: str
    label_hash: str
    input_hash: str
    facts: LogFacts
    tool_names: frozenset[str]
    chars: int
    has_attachments: bool


def outline_of(work: Work, with_tools: bool = True) -> Outline:
    judged = identities.output_hash(work)
    labelled = identities.output_hash(replace(work, context=())) if work.context else judged
    asked = identities.input_hash(Work(work.input, input_files=work.input_files))
    tools = work.tool_names if with_tools else frozenset()
    return Outline(judged, labelled, asked, work.facts, tools, work.chars, bool(work.attachments))


def new_case(
    task_id: str,
    criteria: tuple[Criterion, ...],
    load: Callable[[], Work],
    work: Work | Outline | None,
    attempt: str = "",
) -> Case:
    """`work` is what `load` gives."""
    if isinstance(work, Work):
        has_checks = any(each.check for each in criteria)
        work = outline_of(work, has_checks) if work.can_be_graded else None
    return Case(task_id, criteria, load, **(vars(work) if work else {})).as_attempt(attempt)


def work_of(case: Case) -> Work:
    return case._load()  # noqa: SLF001
