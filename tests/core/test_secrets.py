"""A key is neither shown nor stored, wherever it was given."""

import json
import re
from pathlib import Path

import pytest

from tests.support import endpoints
from tests.support.endpoints import in_turn
from tests.support.files import read_jsonl, write_jsonl
from tests.support.server import completion, error

pytestmark = pytest.mark.usefixtures("no_backoff")
one = endpoints.one


def test_a_key_that_the_server_echoes_appears_nowhere(cli, server, tasks, monkeypatch):
    monkeypatch.setenv("JUDGE_API_KEY", key := "sk-very-secret-123")
    server.respond = in_turn(
        completion(f"Your key is {key}"), error(400, f"flagged {key}"), error(401, f"Bad {key}")
    )
    outcome = cli("judge", *tasks, *server.flags, "--concurrency", 1, code=2)
    assert server.requests[0].headers["authorization"] == f"Bearer {key}"
    said = outcome.out + outcome.err + Path("predictions.jsonl").read_text()
    assert (key in said, "Bad [key]" in said) == (False, True)


def test_a_key_in_the_url_or_the_extra_body_appears_nowhere(cli, server, one):
    server.respond = lambda request: error(400, f"flagged {request.path} {request.body['api_key']}")
    flags = [
        "--base-url",
        f"{server.url}?key=url-secret-123",
        "--extra-body",
        '{"api_key": "body-secret"}',
    ]
    outcome = cli("judge", *one, "--model", "m", *flags, code=3)
    assert server.requests[0].path == "/v1/chat/completions?key=url-secret-123"
    assert "secret" not in outcome.out + outcome.err + Path("predictions.jsonl").read_text()


NESTED = {"extra_headers": {"Authorization": "Bearer nested-hidden", "X-Portal-Key": "hidden-too"}}


def test_a_key_deep_in_the_extra_body_appears_nowhere(cli, server, tasks):
    server.respond = in_turn(error(400, "flagged nested-hidden and hidden-too"))
    said = cli("judge", *tasks, *server.flags, "--extra-body", json.dumps(NESTED), code=3)
    cli("report", "--out", "report.html")
    assert server.requests[0].body.items() >= NESTED.items()
    files = Path("predictions.jsonl").read_text() + Path("report.html").read_text()
    assert not re.search("nested-hidden|hidden-too", said.out + said.err + files)


def test_a_run_that_stored_such_a_key_still_counts_and_does_not_show_it(cli, server, tasks):
    command = ["judge", *tasks, *server.flags, "--extra-body", json.dumps(NESTED), "--json"]
    cli(*command)
    as_stored = {"params": json.dumps({"extra_body": NESTED}), "request_hash": "another"}
    write_jsonl("predictions.jsonl", [line | as_stored for line in read_jsonl()])
    assert "nested-hidden" not in cli(*command).out + cli("score", "--json").out
    assert len(server.requests) == 12
