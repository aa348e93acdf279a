"""The manual says what the product does."""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import fields
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from ruverbench_cli.cli.main import app
from ruverbench_cli.runs.lines import Line
from tests.conftest import ROOT, need
from tests.support.command_reference import reference
from tests.support.files import read_jsonl, write
from tests.support.server import completion
from tests.support.team import has_word, write_responses, write_tasks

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


def workflow():
    (text,) = re.findall(
        r"```yaml\n(name: eval\n.*?)```", (ROOT / "docs/evals.md").read_text(), re.DOTALL
    )
    return text


def test_the_workflow_passes_actionlint():
    need(shutil.which("actionlint"), "needs actionlint on the path")
    subprocess.run(["actionlint", write("eval.yml", workflow())], check=True)


def test_the_workflow_keeps_its_verdicts_through_a_failed_gate_and_new_settings(
    cli, server, monkeypatch, tmp_path
):
    steps, cache = yaml.safe_load(workflow())["jobs"]["eval"]["steps"], {}
    for role in ("JUDGE", "GENERATE"):
        monkeypatch.setenv(f"{role}_BASE_URL", server.url)
        monkeypatch.setenv(f"{role}_MODEL", "scripted")

    def job(answer, config=""):
        """On a fresh checkout. Returns whether it passed, and the judge's calls."""
        monkeypatch.chdir(tempfile.mkdtemp(dir=tmp_path))
        write("tasks.yaml", yaml.safe_dump(read_jsonl(write_tasks())))
        write("ruverbench.toml", config)
        write_responses("baseline.jsonl", ["alpha beta"] * 8)
        server.respond = lambda r: has_word(r) if r.criteria else completion(answer)
        server.requests.clear()
        passed = True
        for step in steps:
            action, command = step.get("uses", ""), step.get("run", "")
            if not passed and step.get("if") != "always()":
                continue
            if "cache/restore" in action:
                for name, content in cache.items():
                    write(name, content)
            elif "cache/save" in action:
                cache.update({p.name: p.read_bytes() for p in Path().glob(step["with"]["path"])})
            elif command.startswith("ruverbench"):
                words = shlex.split(command.partition(">>")[0])[1:]
                passed = CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
        return passed, sum(bool(request.criteria) for request in server.requests)

    prices = "[prices.scripted]\ninput = 1\noutput = 1\n"
    assert job("nothing", prices) == (False, 32)
    assert job("nothing", prices) == (False, 0)
    assert job("beta alpha", prices) == (True, 16)
    assert job("beta, alpha", f"max_tokens = 500\n{prices}") == (True, 32)
    monkeypatch.setenv("JUDGE_MODEL", "other")
    assert job("alpha, beta", prices + prices.replace("scripted", "other")) == (True, 32)
