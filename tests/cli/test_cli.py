"""The command line as a whole: help, terminals, and a newcomer's slips."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ruverbench_cli import __version__
from tests.support.command_reference import command_paths, help_text

READERS = ["score", "compare", "errors", "report", "plot", "review", "strategy panel"]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "ruverbench_cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"openai", "polars", "matplotlib", "numpy", "pydantic"}


@pytest.mark.parametrize("path", list(command_paths()), ids=" ".join)
def test_every_command_has_an_example_and_fits_80_columns(path):
    text = help_text(path)
    assert f"Examples:\n  ruverbench {' '.join(path)}" in text
    assert max(map(len, text.splitlines())) <= 80


def test_version(cli):
    assert cli("--version").out == f"ruverbench {__version__}\n"


@pytest.mark.parametrize(
    ("typed", "offer"),
    [
        ("sc", "score"),
        ("strategy v", "vote"),
        ("judge --dry", "--dry-run"),
        ("judge --domain s", "sample"),
    ],
)
def test_shell_completion(spawn, typed, offer):
    words = {"COMP_WORDS": f"ruverbench {typed}", "COMP_CWORD": str(len(typed.split()))}
    process = spawn(env=os.environ | words | {"_RUVERBENCH_COMPLETE": "complete_bash"})
    assert process.communicate(timeout=60)[0].split() == [offer]


def test_colour_only_in_a_terminal_and_no_number_cut_at_80_columns(cli, monkeypatch):
    piped = cli("judge", "--domain", "sample", "--model", "lexical").out
    assert "\x1b" not in piped
    monkeypatch.setenv("COLUMNS", "80")
    table = cli("score").out.split("\n\n")[1]
    assert max(map(len, table.splitlines())) <= 80
    assert table.splitlines()[-1].split() == piped.split("\n\n")[1].splitlines()[-1].split()
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[31m" in cli("score", "absent", code=2).err.replace("1;", "")
    monkeypatch.setenv("NO_COLOR", "1")
    assert "31m" not in cli("score", "absent", code=2).err


def test_a_closed_pipe_is_no_traceback(cli, spawn):
    cli("judge", "--domain", "sample", "--model", "lexical")
    process = spawn("errors", "--format", "csv")
    process.stdout.close()
    assert "Error" not in process.stderr.read()


@pytest.mark.parametrize("command", READERS)
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.jsonl", "No such file"),
        ("empty.jsonl", "is empty"),
        ("folder", "is a folder"),
        ("image.png", "UTF-8"),
    ],
)
def test_a_wrong_file_is_named(cli, command, name, message):
    Path("empty.jsonl").touch()
    Path("folder").mkdir()
    Path("image.png").write_bytes(b"\x89PNG\r\n\x1a\n\xff")
    err = cli(*command.split(), name, code=2).err
    assert (f"Error: {name}" in err, message in err) == (True, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("scor", "Did you mean 'score'"),
        ("judge --modle x", "--model"),
        ("judge", "--domain sample"),
        ("judge --domain coding", "agenticcoding"),
        ("judge --domain sample --tasks t.json", "either --domain or --tasks"),
        ("judge --domain sample --model lexical --out .", "not a regular file"),
        ("judge --domain sample --model lexical --save table.xlsx", ".csv"),
        ("judge --domain sample --model lexical --batch-api", "needs an endpoint's model"),
        ("judge --domain deepresearch --data-dir nowhere", "data fetch --data-dir nowhere"),
        ("judge --domain sample --model lexical --out log.csv", "the log is JSONL"),
        ("strategy batch --sizes two", "whole numbers"),
        ("generate --domain sample", "needs a chat model"),
        ("data fetch --from nowhere", "neither a folder nor"),
    ],
)
def test_a_slip_gets_a_hint(cli, line, message):
    assert message in cli(*line.split(), code=2).err
