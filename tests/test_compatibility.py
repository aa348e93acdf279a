"""Files in format version 1 must open, whole, in every later release. Never regenerate them."""

import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def stored(isolated):
    shutil.copytree(Path(__file__).parent / "stored_v1", ".", dirs_exist_ok=True)


def test_a_stored_log_and_its_labels_still_count(cli):
    run = cli("score", "log.jsonl", "--labels", "labels.csv", "--json").run
    assert (run["complete"], run["rubric_version"], run["rubric"]["score"]) == (True, "v1", 0.875)
    assert (run["agreement"]["total"], run["rubric"]["corrected"]["score"]) == (3, 0.875)


def test_stored_responses_are_not_generated_again(cli, server):
    cli("generate", "--tasks", "tasks.jsonl", "--out", "responses.jsonl", *server.flags)
    assert server.requests == []
