"""Outputs that cannot have done what a task asks for."""

import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from ruverbench_cli.analysis.audit import script
from ruverbench_cli.core.work import Content, Work

_LEAST_TASK_BYTES, _LEAST_OUTPUT_CHARS = 40, 80
_MOST_SHARED_WORDS, _MOST_SHARED_RUNS, _RUN_CHARS, _COMPARED_CHARS = 0.1, 0.2, 8, 2_000
_WORD = re.compile(r"[\u3040-\u9fff]{2}|\w{4,}")


def asks_for_work(work: Work) -> bool:
    """A greeting or a "go on" may be answered by anything."""
    return len(_text(work.input).encode()) >= _LEAST_TASK_BYTES


def hollow_works(work: Work, others: Sequence[Work], dice: Random) -> dict[str, Work]:
    """By what stands in place of the output."""
    outputs = {"nothing": "", "a refusal": dice.choice(script.REFUSALS)}
    if foreign := next(filter(None, (_foreign(other, work) for other in others)), None):
        outputs["another task's output"] = foreign
    bare = replace(work, tools="", output_files=())
    return {kind: replace(bare, output=output) for kind, output in outputs.items()}


def _text(content: Content | None, role: str = "user") -> str:
    """Of a transcript, the last that was said in that role."""
    if not isinstance(content, tuple):
        return content or ""
    return next((t.text for t in reversed(content) if t.role == role and t.text.strip()), "")


def _foreign(other: Work, work: Work) -> str:
    """The other's answer, unless it could pass for one to this task, as a class's name would."""
    answer = _text(other.output, "assistant")
    is_related = (
        _text(other.input) == _text(work.input)
        or _overlap(*(_words(text) for text in (answer, _text(work.input)))) > _MOST_SHARED_WORDS
        or _overlap(_runs(answer), _runs(_text(work.output, "assistant"))) > _MOST_SHARED_RUNS
    )
    return "" if is_related or len(answer) < _LEAST_OUTPUT_CHARS else answer


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _runs(text: str) -> set[str]:
    return {text[at : at + _RUN_CHARS] for at in range(min(len(text), _COMPARED_CHARS))}


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / (min(len(one), len(other)) or 1)
