"""Declaring a command: its options in shared groups, and its plain help.

Plain help starts faster than rich's boxes, and reads the same when piped.
"""

import copy
import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any, get_type_hints

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

MOST_USED = "Most used"
_TYPE = re.compile(r" <.*>$")


def _write_sections(formatter: Any, rows: Iterable[tuple[str, tuple[str, str]]]) -> None:
    sections: dict[str, list[tuple[str, str]]] = {}
    for title, row in rows:
        sections.setdefault(title, []).append(row)
    for title, section in sections.items():
        with formatter.section(title):
            formatter.write_dl(section)


def _write_options(command: Any, ctx: Any, formatter: Any) -> None:
    """Those that the examples show are what most users need, and so come first."""
    used = (command.epilog or "").split()
    rows = [
        (MOST_USED if {*p.opts} & {*used} else panel_of(p), row)
        for p in command.get_params(ctx)
        if (row := help_row(p, ctx))
    ]
    _write_sections(formatter, sorted(rows, key=lambda row: row[0] not in {"Arguments", MOST_USED}))


def panel_of(parameter: Any) -> str:
    return str(parameter.rich_help_panel or f"{parameter.param_type_name.title()}s")


def help_row(parameter: Any, ctx: Any) -> tuple[str, str] | None:
    record = parameter.get_help_record(ctx)
    return record and (_TYPE.sub("", record[0]), record[1])


def _write_examples(epilog: str | None, formatter: Any) -> None:
    if epilog:
        formatter.write("\nExamples:\n")
        for example in epilog.splitlines():
            formatter.write(f"  ruverbench {example}\n")


class HelpCommand(TyperCommand):
    """Its epilog holds one example a line."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_examples(self.epilog, formatter)
        _write_options(self, ctx, formatter)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        """It is above the options, which can take several screens."""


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


Command = Callable[..., None]


class _Command(HelpCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            self._refuse_second_values(ctx, args)
        return super().parse_args(ctx, args)

    def _refuse_second_values(self, ctx: Any, args: list[str]) -> None:
        """Left to itself, the parser keeps the last value of an option and drops the others."""
        parser = self.make_parser(ctx)
        single = [
            option
            for option in self.params
            if isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
        ]
        for option in map(copy.copy, single):
            option.multiple = True
            option.add_to_parser(parser, ctx)
        values, _, _ = parser.parse_args(list(args))
        for option in single:
            # The values are not shown: one could hold a key.
            if len(set(values.get(option.name or "", ()))) > 1:
                ctx.fail(f"{option.opts[0]} is given more than once, and takes one value here.")


def new_app(help_text: str | None = None, example: str | None = None) -> typer.Typer:
    """With one command it is that command; with several, the help and example are the group's."""
    return typer.Typer(
        cls=HelpGroup,
        add_completion=False,
        no_args_is_help=bool(help_text),
        rich_markup_mode=None,
        help=help_text,
        epilog=example,
    )


def command(app: typer.Typer, *examples: str) -> Callable[[Command], Command]:
    """Register a command. A parameter that is a dataclass stands for one option per field."""

    def register(function: Command) -> Command:
        parameters = []
        groups: dict[str, Any] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if not dataclasses.is_dataclass(group := parameter.annotation):
                parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
                continue
            groups[name], hints = group, get_type_hints(group, include_extras=True)
            parameters += [
                inspect.Parameter(
                    f.name, parameter.KEYWORD_ONLY, default=f.default, annotation=hints[f.name]
                )
                for f in dataclasses.fields(group)
            ]

        @functools.wraps(function)
        def run(**values: Any) -> None:
            for name, group in groups.items():
                values[name] = group(
                    **{f.name: values.pop(f.name) for f in dataclasses.fields(group)}
                )
            function(**values)

        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(cls=_Command, epilog="\n".join(examples))(run)
        return function

    return register
