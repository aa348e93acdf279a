import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ruverbench_cli.cli import options
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.output import Output, say
from ruverbench_cli.core.config import load_settings
from ruverbench_cli.core.errors import InputError, UsageError
from ruverbench_cli.core.files.text import printable
from ruverbench_cli.inputs.checklist import read_checklist
from ruverbench_cli.inputs.logs.reading import format_names
from ruverbench_cli.inputs.previews import Preview, preview
from ruverbench_cli.inputs.problems import Problems
from ruverbench_cli.judges.view import Policy
from ruverbench_cli.report.document import Document
from ruverbench_cli.report.validation import checklist_data, preview_data, preview_text

app = new_app()


def _turns(text: str) -> range:
    match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
        raise typer.BadParameter("give a turn from 1, such as 12, or several, such as 12-20")
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def _only(read: Preview, case_id: str | None) -> Preview:
    """`judge` names a log that has no id of its own by its file and its number there."""
    if case_id is None:
        return read
    number = case_id.rpartition("/")[2] if "/" in case_id else None
    cases = [case for case in read.cases if case.id == case_id]
    if not (cases := cases or [case for at, case in enumerate(read.cases, 1) if str(at) == number]):
        raise InputError(f"{read.path}: has nothing with the id {case_id!r}")
    return replace(read, cases=cases)


def show(
    *,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="Agents' logs, or files of responses."),
    ] = None,
    checklist: options.Checklist = None,
    summary: Annotated[
        bool, options.option("Output", "Only the format, counts and warnings.", "--summary")
    ] = False,
    json: Annotated[bool, options.option("Output", "Print JSON.", "--json")] = False,
    turn: Annotated[
        range | None,
        options.option("Output", "Only this turn, or some, as 12-20.", parser=_turns, metavar="N"),
    ] = None,
    case_id: Annotated[
        str | None, options.option("Output", "Only this of a file's logs.", "--id", metavar="ID")
    ] = None,
    max_turn_chars: options.MaxTurnChars = None,
    no_mask: options.NoMask = False,
) -> None:
    if turn and summary:
        raise UsageError("give only one of --turn and --summary")
    if not (files or checklist):
        raise UsageError("name a log, or give --checklist")
    limit = load_settings({"max_turn_chars": max_turn_chars}).max_turn_chars
    policy = Policy(limit, mask=not no_mask)
    shown, errors = [], []
    if checklist:
        problems = Problems()
        criteria = [entry.criterion for entry in read_checklist(checklist, problems)]
        problems.report()
        shown.append(checklist_data(checklist, criteria, policy))
        if not json:
            typer.echo(preview_text(shown[0]))
    for path in files or ():
        try:
            data = preview_data(
                _only(preview(path), case_id), policy, with_text=not summary, turn=turn
            )
        except InputError as error:
            errors.append(printable(str(error)))
            say(f"Error: {error}", "bad")
            continue
        if json:
            shown.append(data)
        else:
            typer.echo(preview_text(data))
    if json:
        Output(json=True).emit(Document([], {"files": shown, "errors": errors}))
    if errors:
        raise typer.Exit(2)


show.__doc__ = f"""Show how a log is read: its format, its counts, and the text as a judge reads it.

With --checklist, it shows how the judge reads each rule. The formats of logs are {format_names()}.
"""
command(
    app,
    "show logs/run1.jsonl",
    "show logs/run1.jsonl --turn 12",
    "show --summary logs/*",
    "show --checklist AGENTS.md",
)(show)
