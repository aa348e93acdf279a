"""The manual says what the product does."""

import re
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from ruverbench_cli.predictions.lines import Line
from tests.conftest import ROOT
from tests.support.command_reference import reference

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("results/*.md")]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_command_reference_is_current():
    assert read("docs/commands.md") == reference(), "run `make docs`"


def test_the_tutorial_runs(cli, server, monkeypatch):
    """The candidate is the scripted server; the judge is the real word-overlap one."""
    monkeypatch.setenv("GENERATE_MODEL", "scripted")
    monkeypatch.setenv("GENERATE_BASE_URL", server.url)
    text = read("docs/tutorial.md")
    for line in "".join(blocks(text, "sh")).replace("\\\n", "").splitlines():
        program, *args = shlex.split(line, comments=True)
        if program == "cd":
            monkeypatch.chdir(*args)
        elif program == "export":
            monkeypatch.setenv(*args[0].split("="))
        else:
            assert program == "ruverbench"
            cli(*args)
    assert Path("gates.xml").exists()
    (test,) = blocks(text, "python")
    Path("test_eval.py").write_text(test)
    subprocess.run([sys.executable, "-m", "pytest", "-q", "test_eval.py"], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_and_options_exist(page):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    known = set(re.findall(r"--[a-z-]+", read("docs/commands.md")))
    for command in re.findall(r"\bruverbench ([a-z][^`\n|]*)", text):
        assert set(re.findall(r"--[a-z-]+", command)) <= known, command


def test_every_field_of_the_log_is_documented():
    text = read("docs/formats.md")
    assert [field.name for field in fields(Line) if f"`{field.name}`" not in text] == []
