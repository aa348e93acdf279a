"""Plain help, grouped by job. It starts faster than rich's boxes, and reads the same when piped."""

import re
from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand, TyperGroup

_TYPE = re.compile(r" <.*>$")


def _write_sections(formatter: Any, rows: Iterable[tuple[str, tuple[str, str]]]) -> None:
    sections: dict[str, list[tuple[str, str]]] = {}
    for title, row in rows:
        sections.setdefault(title, []).append(row)
    for title, section in sections.items():
        with formatter.section(title):
            formatter.write_dl(section)


def _write_options(command: Any, ctx: Any, formatter: Any) -> None:
    rows = [
        (
            p.rich_help_panel or f"{p.param_type_name.title()}s",
            (_TYPE.sub("", record[0]), record[1]),
        )
        for p in command.get_params(ctx)
        if (record := p.get_help_record(ctx))
    ]
    _write_sections(formatter, rows)


def _write_examples(epilog: str | None, formatter: Any) -> None:
    if epilog:
        formatter.write("\nExamples:\n")
        for example in epilog.splitlines():
            formatter.write(f"  ruverbench {example}\n")


class HelpCommand(TyperCommand):
    """Its epilog holds one example a line."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_options(self, ctx, formatter)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _write_examples(self.epilog, formatter)


class HelpGroup(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows = [
            (
                vars(command)["rich_help_panel"] or "Commands",
                (name, command.get_short_help_str(200)),
            )
            for name, command in self.commands.items()
        ]
        _write_sections(formatter, rows)
        _write_options(self, ctx, formatter)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _write_examples(self.epilog, formatter)
