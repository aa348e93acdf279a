"""What a request says about its prefix, for the server's cache."""

from collections import Counter

import pytest

from tests.support import endpoints
from tests.support.files import labelled_tasks, write_jsonl
from tests.support.server import error, verdicts

pytestmark = pytest.mark.usefixtures("no_backoff")
long_tasks = endpoints.long_tasks


def test_one_cache_key_per_prefix(cli, server, long_tasks):
    cli("judge", *long_tasks, *server.flags)
    assert list(Counter(r.body["prompt_cache_key"] for r in server.requests).values()) == [3, 3]
    cli("judge", *long_tasks, *server.flags, "--cache-hints", "off", "--out", "off.jsonl")
    assert "prompt_cache_key" not in server.requests[-1].body


def test_a_server_that_bills_cache_writes_is_told_where_the_prefix_ends(cli, server, long_tasks):
    details = {"cached_tokens": 6000, "cache_write_tokens": 100}
    usage = {"prompt_tokens": 12_000, "completion_tokens": 5, "prompt_tokens_details": details}
    server.respond = lambda request: verdicts(request, usage=usage)
    run = cli("judge", *long_tasks, *server.flags, "--concurrency", 1, "--json").run
    shared, rest = server.requests[-1].body["messages"][0]["content"]
    assert shared["prompt_cache_breakpoint"] == {"mode": "explicit"}
    assert (shared["text"].endswith("</output>\n\n"), "<criterion" in rest["text"]) == (True, True)
    assert run["usage"]["cached_share"] == 0.5


@pytest.mark.parametrize(
    ("flags", "criteria", "marked", "explicit"),
    [
        (["--model", "anthropic/claude-sonnet-5"], 3, [True] * 3, False),
        (["--model", "anthropic/claude-sonnet-5"], 1, [False], False),
        (["--model", "alias"], 3, [False, True, True], False),
        (["--model", "gpt", "--cache-hints", "breakpoint"], 3, [True] * 3, True),
        (["--model", "gpt", "--cache-hints", "breakpoint"], 1, [False], True),
    ],
)
def test_a_prefix_is_marked_when_it_will_be_reused(cli, server, flags, criteria, marked, explicit):
    server.respond = lambda r: verdicts(r, model=r.body["model"].replace("alias", "claude-opus-5"))
    path = write_jsonl("t.jsonl", labelled_tasks(1, criteria, output_size=40_000))
    cli("judge", "--tasks", path, "--base-url", server.url, *flags)
    assert [b"prompt_cache_breakpoint" in request.raw for request in server.requests] == marked
    assert {"prompt_cache_options" in request.body for request in server.requests} == {explicit}


def test_explicit_caching_is_not_asked_for_without_a_way_to_mark(cli, server, long_tasks):
    refusal = error(400, "prompt_cache_breakpoint is not supported on this model")
    server.respond = lambda r: refusal if b"_breakpoint" in r.raw else verdicts(r)
    cli("judge", *long_tasks, *server.flags, "--cache-hints", "breakpoint")
    assert "prompt_cache_options" not in server.requests[-1].body
