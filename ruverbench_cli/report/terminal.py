"""A document in the terminal. Nothing here is ever parsed as rich markup."""

import os
from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from ruverbench_cli.report.document import Document, Listing, Note, Table, one_line, visible
from ruverbench_cli.report.screen import explained

_TONES = {
    **{"plain": "", "lead": "bold", "aside": "dim", "step": "cyan"},
    **{"caution": "yellow", "warning": "yellow", "good": "green", "bad": "bold red"},
}
_PIPED_WIDTH = 200
_LONG_TABLE_ROWS = 200


def open_console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = _PIPED_WIDTH
    return console


def print_document(document: Document, console: Console, is_verbose: bool = False) -> None:
    blocks = list(explained((not is_verbose and document.screen) or document.blocks))
    for at, block in enumerate(blocks):
        previous = blocks[at - 1] if at else None
        if previous and not (isinstance(block, Note) and isinstance(previous, Note)):
            console.print()
        if isinstance(block, Note):
            print_note(block, console)
            continue
        console.print(_text(block.title, "bold"), soft_wrap=True)
        if isinstance(block, Table):
            _print_table(block, console)
            if block.left_out:
                console.print(_text(f"... and {block.left_out:,} more", "dim"))
        else:
            _print_listing(block, console)


def print_note(note: Note, console: Console) -> None:
    console.print(_text(note.text, _TONES[note.tone]), soft_wrap=not console.is_terminal)


def _text(text: str, style: str = "") -> Text:
    return Text(visible(text), style=style)


def _print_table(table: Table, console: Console) -> None:
    columns = list(zip(table.columns, *table.rows, strict=True))
    widths = [max(map(cell_len, column)) for column in columns]
    width = sum(widths) + 2 * len(widths) - 2
    if len(table.rows) <= _LONG_TABLE_ROWS or width > console.width:
        console.print(_table(table, columns, fits=width <= console.width))
        return
    # Rich takes a second to lay out a thousand rows, and where nothing wraps, padding will do.
    header, *rows = (_padded(row, widths, table) for row in (table.columns, *table.rows))
    console.print(_text(header, "bold"), soft_wrap=True)
    console.print(
        _text("\n".join([("-" if console.options.ascii_only else "─") * width, *rows])),
        soft_wrap=True,
    )


def _padded(row: Sequence[str], widths: list[int], table: Table) -> str:
    cells = []
    for at, cell in enumerate(map(one_line, row)):
        gap = " " * (widths[at] - cell_len(cell))
        cells.append(cell + gap if at in table.text_columns else gap + cell)
    return "  ".join(cells)


def _table(table: Table, columns: list[tuple[str, ...]], fits: bool) -> RichTable:
    drawn = RichTable(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), highlight=False
    )
    for at, (name, *cells) in enumerate(columns):
        # Headers and names wrap when space is short; a number is never cut.
        is_text = at in table.text_columns
        drawn.add_column(
            _text(name),
            justify="left" if is_text else "right",
            overflow="fold",
            width=None if is_text or fits else max(map(len, [*name.split(), "", *cells])),
        )
    for at, row in enumerate(table.rows, 1):
        is_total = table.has_total and at == len(table.rows)
        drawn.add_row(*(_text(one_line(cell)) for cell in row), style="bold" if is_total else "")
    return drawn


def _print_listing(listing: Listing, console: Console) -> None:
    for heading, lines in listing.entries:
        console.print(_text(one_line(heading), "cyan"), soft_wrap=True)
        for label, value in lines.items():
            line = Text.assemble(_text(f"{label}: ", "dim"), _text(one_line(value)))
            console.print(Padding(line, (0, 0, 0, 2), expand=False))
