"""What the tests of an endpoint share: task files, and scripted replies in order."""

import json

import pytest

from tests.support.files import labelled_tasks, write_jsonl
from tests.support.server import error, verdicts


@pytest.fixture
def one():
    return ["--tasks", write_jsonl("one.jsonl", labelled_tasks(1, 1))]


@pytest.fixture
def long_tasks():
    return ["--tasks", write_jsonl("long.jsonl", labelled_tasks(2, 3, output_size=40_000))]


def in_turn(*responses):
    queue = iter(responses)
    return lambda request: next(queue, None) or verdicts(request)


def relayed(status, message):
    raw = json.dumps({"error": {"message": message}})
    return error(status, "Provider returned error", code=status, metadata={"raw": raw})
