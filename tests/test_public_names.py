"""What a release's manual showed keeps working. Every other name is free to change.

`support/released_names.json` lists the names in the README and in docs/, and the arguments that
they leave to `help()`. A release adds what it documents, and takes nothing away.
"""

import inspect
import json
import operator
import re

import pytest

from ruverbench_cli import api
from tests.conftest import ROOT
from tests.support.files import labelled_tasks, write

RELEASED = json.loads((ROOT / "tests" / "support" / "released_names.json").read_text())


def grade():
    return api.grade("It is free.", ["Is free"], model="lexical")


EXAMPLES = {
    "api": lambda: api,
    "a grade": grade,
    "a verdict": lambda: grade().verdicts[0],
    "a Grader": lambda: api.Grader(model="lexical"),
    "a RunResult": lambda: api.judge(api.load(labelled_tasks()), model="lexical", out=None),
}


def has(value, dotted_name):
    try:
        operator.attrgetter(dotted_name)(value)
    except AttributeError:
        return False
    return True


@pytest.mark.parametrize("owner", RELEASED["attributes"])
def test_documented_attributes_stay(owner):
    example = EXAMPLES[owner]()
    assert [name for name in RELEASED["attributes"][owner] if not has(example, name)] == []


@pytest.mark.parametrize("function", RELEASED["arguments"])
def test_documented_arguments_stay(function):
    released = RELEASED["arguments"][function]
    today = inspect.signature(operator.attrgetter(function)(api)).parameters.values()
    in_order = [p.name for p in today if p.kind != p.KEYWORD_ONLY and p.name != "self"]
    assert in_order[: len(released["positional"])] == released["positional"]
    assert set(released["keywords"]) <= {p.name for p in today}


@pytest.mark.parametrize("keyword", RELEASED["settings"])
def test_documented_settings_stay(keyword, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "key")
    write("instructions.txt", "Be fair.")
    write("ruverbench.toml", "[prices.scripted]\ninput = 1\noutput = 1\n")
    settings = {keyword: RELEASED["settings"][keyword]} | {
        "model": "scripted",
        "base_url": server.url,
    }
    with api.Grader(**settings) as grader:
        assert grader.grade("It is free.", ["Is free"]).score == 1


def test_a_setting_that_is_gone_would_be_noticed():
    with pytest.raises(api.RuverbenchError, match="no_such_setting"):
        api.Grader(model="lexical", no_such_setting=1)


@pytest.mark.parametrize("command", RELEASED["options"])
def test_documented_options_stay(cli, command):
    shown = cli(*command.split()[1:], "--help").out
    listed = re.findall(r"^  ((?:--?[a-z-]+(?:, | / )?)+)", shown, re.MULTILINE)
    today = set(re.findall(r"--?[a-z-]+", " ".join(listed)))
    assert set(RELEASED["options"][command].split()) - today == set()
