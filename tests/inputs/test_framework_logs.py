"""What holds for the logs of every agent framework and evaluation harness."""

import json
import random

import pytest

from ruverbench_cli.inputs.logs.reading import read_file, read_value
from tests.support.conversations import (
    assert_damage_is_explained,
    assert_read_in_full,
    conversation,
    saved,
)
from tests.support.files import read_jsonl, write
from tests.support.framework_logs import (
    PLAIN_ACTIONS,
    WRITERS,
    inspect_log,
    judged,
    one_call_a_reply,
    sample,
    say,
)


@pytest.mark.parametrize(
    "log",
    [
        inspect_log(
            sample(say("assistant", "Done."), id="ran"),
            sample(say("user", "Go."), id="failed", error={"message": "429"}),
        ),
        [
            {"instance_id": "ran", "history": PLAIN_ACTIONS},
            {"instance_id": "failed", "history": None, "error": "no sandbox"},
        ],
    ],
    ids=["Inspect", "OpenHands"],
)
def test_a_run_that_failed_to_start_gets_no_verdict_and_leaves_the_score_incomplete(cli, log):
    outcome = judged(cli, write("log.json", json.dumps(log)), code=3)
    assert "task 'failed' is ungraded" in outcome.err
    assert [line["case_id"] for line in read_jsonl()] == ["ran"]


@pytest.mark.parametrize(
    ("log", "name"),
    [
        (sample(say("assistant", "Done."), output={"completion": "Done."}), "Inspect"),
        (
            {
                "trajectory_format": "mini-swe-agent-1.1",
                "instance_id": "a",
                "messages": [say("user", "Go."), say("exit", "")],
            },
            "mini-swe-agent",
        ),
    ],
)
def test_a_log_with_an_id_and_messages_is_not_taken_for_a_response_record(cli, log, name):
    (file,) = cli("show", write("log.json", json.dumps(log)), "--json").json["files"]
    assert file["format"] == name


each_writer = pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: writer.write.__name__)


@each_writer
def test_no_text_is_lost_repeated_or_moved_to_another_role(writer):
    for seed in range(30):
        talk = conversation(seed)
        if writer.format == "SWE-agent":
            talk = one_call_a_reply(talk)
        value = writer.write(talk)
        for reading in (read_value(value), read_file(saved(value, writer.file))):
            assert reading.format == writer.format
            assert_read_in_full(reading, talk)


@each_writer
def test_damage_never_gives_a_traceback(writer):
    for seed in range(60):
        value = writer.write(conversation(seed))
        assert_damage_is_explained(value, writer.file, random.Random(seed))
