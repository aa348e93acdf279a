"""The manual says what the product does."""

import csv
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import fields
from pathlib import Path

import httpx2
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
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# Generated; run after the README; and about scripts that take minutes on third-party data.
NOT_RUN_ALONE = {"commands.md", "tutorial.md", "performance.md"}


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name):
    return BLOCK.findall(read(name))


def test_the_command_reference_is_current():
    assert read("docs/commands.md") == reference(), "run `make docs`"


class Reader:
    """Types a page's commands as they are written, and compares what it shows with their output.

    A `text` block is the output of the code block before it. The manual may wrap a long line, and
    `...` stands for lines that it leaves out.
    """

    def __init__(self, cli, spawn, monkeypatch):
        self.cli, self.spawn, self.monkeypatch = cli, spawn, monkeypatch

    def follow(self, page_blocks):
        printed = ""
        for language, text in page_blocks:
            if language == "sh":
                commands = re.split(r"\n| && ", text.replace("\\\n", "").strip())
                printed = "".join(self.run(*shlex.split(c, comments=True)) for c in commands)
            elif language == "python":
                printed = run_python(text)
            elif language == "text":
                shown = [" ".join(line.split()) for line in text.splitlines() if line != "..."]
                real = " ".join(printed.split())
                assert [line for line in shown if line not in real] == [], printed

    def run(self, program, *args):
        if program == "cd":
            self.monkeypatch.chdir(*args)
        elif program == "export":
            for setting in args:
                self.monkeypatch.setenv(*setting.split("="))
        elif program != "pip":
            assert program == "ruverbench"
            args = [re.sub("^~", os.environ["HOME"], arg) for arg in args]
            if "--serve" in args:
                return self.label(args)
            # Neither word overlap nor a server that passes everything gets through an audit.
            outcome = self.cli(*args, code=1 if args[0] == "audit" else 0)
            return outcome.err + outcome.out
        return ""

    def label(self, args):
        """Opens the page, and then answers as a person would in the sheet."""
        process = self.spawn(*args, stderr=subprocess.STDOUT)
        printed = ""
        while not (link := re.search(r"http://127\.0\.0\.1\S+", printed)):
            line = process.stdout.readline()
            assert line, printed
            printed += line
        assert httpx2.get(link[0], trust_env=False).is_success
        process.send_signal(signal.SIGINT)
        process.wait()
        with Path("labels.csv").open(encoding="utf-8-sig", newline="") as sheet:
            rows = list(csv.DictReader(sheet))
        with Path("labels.csv").open("w", encoding="utf-8", newline="") as sheet:
            writer = csv.DictWriter(sheet, list(rows[0]))
            writer.writeheader()
            writer.writerows(
                row | {"label": "yes" if n % 2 else "no"} for n, row in enumerate(rows)
            )
        return printed


def run_python(code):
    runner = ["-m", "pytest", "-q"] if "def test_" in code else []
    command = [sys.executable, *runner, write("test_page.py", code)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture
def reader(cli, spawn, server, monkeypatch, zone):
    """OpenAI's models are the scripted server, and no browser opens."""
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("BROWSER", "true")
    return Reader(cli, spawn, monkeypatch)


def test_the_readme_and_then_the_tutorial_run_in_one_folder(reader, server, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    shutil.copytree(ROOT / "data/example/logs", tmp_path / "home/.claude/projects/shop")
    write("AGENTS.md", "- Does what was asked\n- Explains each change\n- Never guesses\n")
    reader.follow(blocks("README.md"))
    assert {request.body["model"] for request in server.requests} == {"gpt-5.4", "gpt-5.4-mini"}
    assert Path("report.html").exists()
    assert Path("judge.toml").exists()
    reader.follow(blocks("docs/tutorial.md"))
    assert Path("gates.xml").exists()


@pytest.mark.parametrize("name", sorted({p.name for p in ROOT.glob("docs/*.md")} - NOT_RUN_ALONE))
def test_a_page_opens_with_a_command_and_shows_what_it_prints(name, reader):
    found = blocks(f"docs/{name}")
    languages = [language for language, _ in found]
    assert languages[:2] in (["sh", "text"], ["python", "text"])
    reader.run("ruverbench", "data", "example")
    reader.run("cd", "example")
    last_output = max(n for n, language in enumerate(languages) if language == "text")
    reader.follow(found[: last_output + 1])


def test_output_that_has_gone_stale_would_be_noticed(reader):
    with pytest.raises(AssertionError, match="no such line"):
        reader.follow([("sh", "ruverbench --version"), ("text", "no such line")])


def anchors(page):
    """As GitHub makes them of the headings."""
    prose = BLOCK.sub("", read(page))
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_and_options_exist(page):
    text = read(page)
    for path, anchor in re.findall(r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    known = set(re.findall(r"--[a-z-]+", read("docs/commands.md")))
    for command in re.findall(r"\bruverbench ([a-z][^`\n|]*)", text):
        assert set(re.findall(r"--[a-z-]+", command)) <= known, command


def test_the_pages_that_the_code_points_to_exist():
    sources = [*ROOT.glob("ruverbench_cli/**/*.py"), *ROOT.glob("benchmarks/**/*.py")]
    pointer = re.compile(r"(?<![\"/])\b(?:docs|results)/\w+\.md")
    named = {name for source in sources for name in pointer.findall(read(source))}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_modules_that_a_page_names_exist(page):
    sources = [
        f"/{path.relative_to(ROOT)}"
        for folder in ("ruverbench_cli", "tests", "benchmarks")
        for path in (ROOT / folder).rglob("*.py")
    ]
    ours = "|".join(path.name for path in (ROOT / "ruverbench_cli").iterdir() if path.is_dir())
    named = re.findall(rf"`(?:python )?((?:{ours}|tests|benchmarks)/[\w/]+\.py)", read(page))
    assert [name for name in named if not any(s.endswith(f"/{name}") for s in sources)] == []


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
