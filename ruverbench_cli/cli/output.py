"""Where a command's words go: results to stdout or a file, everything else to stderr."""

import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from ruverbench_cli.analysis.gates import GateResult
from ruverbench_cli.cli.options import option
from ruverbench_cli.core.errors import NoLogsError, UsageError
from ruverbench_cli.core.files.text import first_line
from ruverbench_cli.core.files.write import write_file
from ruverbench_cli.report.document import Document, Note
from ruverbench_cli.report.exports import FORMATS, SUFFIXES, as_junit
from ruverbench_cli.report.terminal import open_console, print_document, print_note

_MOST_GATES = 6
_STARTED = time.monotonic()
_HOLDS_WORK = re.compile(rb"(?=.*criterion.id).*\b(met|label)\b", re.IGNORECASE)

Out = Annotated[Path | None, option("Output", "The same as --save.", metavar="FILE")]
Junit = Annotated[Path | None, option("Gates", "Write the gates as JUnit XML.", metavar="FILE")]


def say(text: str, tone: str = "plain") -> None:
    print_note(Note(text, tone), open_console(stderr=True))


def refuse_overwriting(targets: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    read = {path.resolve() for path in inputs if path}
    for target in targets:
        if target and target.resolve() in read:
            raise UsageError(f"{target}: is one of this command's inputs; write somewhere else")


@dataclass(frozen=True)
class Output:
    format: Annotated[
        Literal["table", "json", "csv", "markdown", "latex"],
        option(
            "Output", "table, json, csv, markdown or latex.", metavar="NAME", case_sensitive=False
        ),
    ] = "table"
    json: Annotated[bool, option("Output", "Short for --format json.", "--json")] = False
    save: Annotated[
        list[Path] | None,
        option("Output", "Also write a .json, .csv, .md or .tex file.", metavar="FILE"),
    ] = None
    verbose: Annotated[
        bool, option("Output", "Print every table, and not just one screen.", "--verbose", "-v")
    ] = False

    @property
    def chosen(self) -> str:
        return "json" if self.json else self.format

    def check(self, inputs: Iterable[Path | None], *more: Path | None) -> None:
        """Call this before any long work, so that a wrong name does not waste it."""
        targets = [*(self.save or ()), *more]
        refuse_overwriting(targets, inputs)
        for path in filter(None, targets):
            if _HOLDS_WORK.match(first_line(path)):
                raise UsageError(f"{path}: holds verdicts or labels; write somewhere else")
        for path in self.save or ():
            self._format_of(path)

    @contextmanager
    def even_without_logs(
        self, listing: str, inputs: Iterable[Path | None], out: Path | None, junit: Path | None
    ) -> Iterator[None]:
        """Or the files of the night before would stand for a night without logs."""
        try:
            yield
        except NoLogsError as news:
            self.check(inputs, out, junit)
            if junit:
                write_junit(junit, [])
            empty = Document([Note(str(news))], {listing: []})
            # On a terminal the news is all that there is to say.
            (self._save if self.chosen == "table" else self.emit)(empty, out)
            raise

    def emit(self, document: Document, out: Path | None = None) -> None:
        self._save(document, out)
        if self.chosen == "table":
            print_document(document, open_console(), self.verbose)
        else:
            sys.stdout.flush()
            sys.stdout.buffer.write(FORMATS[self.chosen](document).encode())
            sys.stdout.buffer.flush()
            for block in document.blocks:
                if isinstance(block, Note) and block.tone == "warning":
                    say(block.text, block.tone)

    def emit_gated(
        self, document: Document, gates: Sequence[GateResult], out: Path | None, junit: Path | None
    ) -> None:
        if junit and not gates:
            raise UsageError("--junit reports gates, and none is set; see the Gates in --help")
        if junit:
            write_junit(junit, gates)
        self.emit(with_gates(document, gates), out)
        if failed := [gate for gate in gates if not gate.passed]:
            for gate in failed if self.chosen != "table" else ():
                say(gate_note(gate).text, "bad")
            raise typer.Exit(1)

    def _save(self, document: Document, out: Path | None) -> None:
        for path in filter(None, [*(self.save or ()), out]):
            write_file(path, FORMATS[self._format_of(path)](document))

    def _format_of(self, path: Path) -> str:
        name = SUFFIXES.get(path.suffix.lower(), self.chosen)
        if name not in FORMATS:
            raise UsageError(f"{path}: end the name in {', '.join(SUFFIXES)}, or give --format")
        return name


def write_junit(path: Path, gates: Sequence[GateResult]) -> None:
    write_file(path, as_junit(gates, time.monotonic() - _STARTED))


def with_gates(document: Document, gates: Sequence[GateResult]) -> Document:
    if not gates:
        return document
    notes = list(map(gate_note, gates))
    return replace(
        document,
        blocks=[*document.blocks, *notes],
        screen=document.screen and [*document.screen, *_in_brief(gates)],
        data=document.data | {"gates": gates},
    )


def _in_brief(gates: Sequence[GateResult]) -> list[Note]:
    if len(gates) <= _MOST_GATES:
        return list(map(gate_note, gates))
    failed = [gate for gate in gates if not gate.passed]
    if not failed:
        return [Note(f"PASS: all {len(gates):,} gates.", "good")]
    total = Note(f"FAIL: {len(failed):,} of {len(gates):,} gates.", "bad")
    return [*map(gate_note, failed[:_MOST_GATES]), total]


def gate_note(gate: GateResult) -> Note:
    word, tone = ("PASS", "good") if gate.passed else ("FAIL", "bad")
    return Note(f"{word} {gate.gate}, {gate.subject}: {gate.message}", tone)
