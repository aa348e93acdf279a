"""The labelling page's server, its clients, and a real spreadsheet."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

from tests.conftest import need
from tests.support.team import read_sheet

_CLIENT = httpx2.Client(trust_env=False, timeout=120, headers={"Connection": "close"})
_SYSTEM_PYTHON = "/usr/bin/python3"


@pytest.fixture
def serve(spawn):
    def start(*args):
        process = spawn("review", "--serve", "--no-open", *args)
        url = process.stdout.readline().strip()
        assert url, process.stderr.read()
        return process, url

    return start


def ask(url, path, method="GET", **options):
    return _CLIENT.request(method, url.replace("/?", f"/{path}?"), **options)


def put(url, item, **change):
    return ask(url, f"labels/{item}", "PUT", json=change)


def shown(url, field="label"):
    return [c[field] for output in ask(url, "state").json()["outputs"] for c in output["criteria"]]


def saved(column="label"):
    return [row[column] for row in read_sheet()]


def votes():
    """The sheet's labels by person, in the order in which the sheet first lists their items."""
    rows = read_sheet()
    items = list(dict.fromkeys((row["case_id"], row["criterion_id"]) for row in rows))
    given = {}
    for row in rows:
        if row["label"]:
            own = given.setdefault(row.get("annotator", "").casefold() or "labels", {})
            item = items.index((row["case_id"], row["criterion_id"]))
            assert own.setdefault(item, row["label"]) == row["label"]
    return {name: [own[item] for item in sorted(own)] for name, own in given.items()}


@contextmanager
def open_in_calc(path):
    """Gives a function that types `{(row, column name): text}` and saves. Rows count from 0."""
    program = shutil.which("soffice")
    has_uno = program and not subprocess.run([_SYSTEM_PYTHON, "-c", "import uno"]).returncode
    need(has_uno, "needs LibreOffice Calc and python3-uno")
    columns = list(read_sheet(path)[0])
    command = [_SYSTEM_PYTHON, "-I", Path(__file__).with_name("calc_driver.py"), program, path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "calc-profile"], **pipes) as calc:

        def type_and_save(cells):
            typed = [(row + 1, columns.index(name), text) for (row, name), text in cells.items()]
            print(json.dumps(typed), file=calc.stdin, flush=True)
            assert calc.stdout.readline() == "saved\n"

        assert calc.stdout.readline() == "open\n"
        yield type_and_save
