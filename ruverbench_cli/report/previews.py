"""A file's format and counts, and its text as a judge would read it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ruverbench_cli.inputs.previews import Preview
from ruverbench_cli.judges.view import PARTS, Policy, View
from ruverbench_cli.report.document import counted, one_line, visible

_TEXTS = {"task": "task", "tools": "tool_definitions", "output": "output"}


def preview_data(preview: Preview, max_turn_chars: int | None, with_text: bool) -> dict[str, Any]:
    return {
        "path": preview.path,
        "format": preview.format,
        "left_out": preview.left_out,
        "warnings": preview.warnings,
        "cases": [
            _case_data(View(case, Policy(max_turn_chars)), with_text) for case in preview.cases
        ],
    }


def preview_text(data: dict[str, Any]) -> str:
    """Of what `preview_data` gives. Nothing in it can act on a terminal."""
    return visible("\n".join(_lines(data)))


def _case_data(view: View, with_text: bool) -> dict[str, Any]:
    output, shown = view.work.output or "", view.tagged()
    turns = () if isinstance(output, str) else output
    texts = {name: shown.texts[part] for name, part in zip(_TEXTS, PARTS, strict=True)}
    return {
        "id": view.case.task_id,
        "attempt": view.case.attempt or "1",
        "turns": dict(Counter(turn.role for turn in turns)),
        "tool_calls": sum(len(turn.tool_calls) for turn in turns),
        "subagents": len({turn.subagent for turn in turns if turn.subagent}),
        "clipped_turns": shown.clipped_turns,
        "characters": sum(map(len, texts.values())),
        **(texts if with_text else {}),
    }


def _lines(data: dict[str, Any]) -> Iterator[str]:
    yield f"{data['path']}: {data['format']}"
    if data["left_out"]:
        names = ", ".join(f"{name} ({count:,})" for name, count in data["left_out"].items())
        yield f"Left out: {one_line(names)}"
    yield from (f"Warning: {one_line(warning)}" for warning in data["warnings"])
    for case in data["cases"]:
        attempt = "" if case["attempt"] == "1" else f", attempt {case['attempt']}"
        yield one_line(f"{case['id']}{attempt}: {', '.join(_counts(case))}")
        if clipped := case["clipped_turns"]:
            yield (
                f"Clipped: the judge sees only the start and end of {counted(clipped, 'long turn')}"
                "; --max-turn-chars 0 shows it everything."
            )
        for name, tag in _TEXTS.items():
            if case.get(name):
                yield f"\n<{tag}>\n{case[name]}\n</{tag}>"
        if "output" in case:
            yield ""


def _counts(case: dict[str, Any]) -> Iterator[str]:
    if turns := case["turns"]:
        roles = ", ".join(f"{count:,} {role}" for role, count in turns.items())
        yield f"{counted(sum(turns.values()), 'turn')} ({roles})"
        yield counted(case["tool_calls"], "tool call")
    if case["subagents"]:
        yield counted(case["subagents"], "subagent")
    yield counted(case["characters"], "character")
