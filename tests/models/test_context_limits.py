"""A judge's limit is learnt from its server, or from a refusal, and is remembered."""

import re
from pathlib import Path

import pytest

from ruverbench_cli.models.calls import ChatRequest, Reply, Usage
from ruverbench_cli.models.wire.failures import withhold_if_cut
from tests.judges.test_parts import BROKEN, EXPECTED, KEPT, RULES, session, stored, tasks_of
from tests.support.batch_server import answer
from tests.support.files import read_jsonl, write_jsonl
from tests.support.reader import Reader
from tests.support.server import Received, completion, error

MOST = 8192


def refused(server):
    return [request for request in server.requests if len(request.prompt) > MOST]


def judge(cli, server, *flags, **outputs):
    server.requests.clear()
    data = tasks_of(**outputs or {"broken": BROKEN, "kept": KEPT})
    return cli("judge", *data, *server.flags, "--concurrency", 1, *flags)


@pytest.mark.parametrize(
    "refusal",
    [
        "This model's maximum context length is 2048 tokens. However, you requested 5,100 tokens.",
        "Input tokens exceed the configured limit of 2048 tokens.",
        "Request too large for m on tokens per min (TPM): Limit 2048, Requested 5100.",
        "prompt is too long: 5100 tokens > 2048 maximum",
        "request (5100 tokens) exceeds the available context size (2048 tokens)",
        "The input token count (5100) exceeds the maximum number of tokens allowed (2048).",
        "Range of input length should be [1, 2048]",
        "Your request exceeded model token limit: 2048",
        "This model's maximum prompt length is 2048 but the request contains 5100 tokens.",
    ],
)
def test_the_first_refusal_tells_the_limit_for_later_commands(cli, server, refusal):
    server.respond = Reader(RULES, MOST, refusal)
    judge(cli, server, broken=BROKEN)
    assert len(refused(server)) == 1
    assert judge(cli, server, "--dry-run", "--json").json["parts_by_case"].keys() == {"kept"}
    judge(cli, server)
    assert (stored(), refused(server)) == (EXPECTED, [])
    assert max(len(request.prompt) for request in server.requests) > MOST / 2


def test_a_refusal_without_a_number_is_halved_until_it_fits(cli, server):
    server.respond = Reader(RULES, MOST, "Please reduce the length of the messages.")
    judge(cli, server)
    assert stored() == EXPECTED
    judge(cli, server, a=session(40))
    assert refused(server) == []


@pytest.mark.parametrize(
    "listings",
    [
        {
            "/v1/models": {
                "data": [{"id": "a", "max_model_len": 9}, {"id": "scripted", "max_model_len": 2048}]
            }
        },
        {"/v1/models": {"data": [{"id": "scripted", "context_length": 2048}]}},
        {
            "/v1/models": {
                "data": [{"id": "x.gguf", "owned_by": "llamacpp", "meta": {"n_ctx": 2048}}]
            }
        },
        {
            "/v1/models": {"data": [{"id": "scripted:latest", "owned_by": "library"}]},
            "/api/ps": {"models": [{"name": "scripted:latest", "context_length": 2048}]},
        },
    ],
)
def test_a_server_that_lists_its_context_refuses_nothing(cli, server, listings):
    server.respond, server.listings = Reader(RULES, MOST), listings
    assert judge(cli, server, "--dry-run", "--json").json["parts"] > 4
    assert (server.requests, [path.name for path in Path().iterdir()]) == ([], ["t.jsonl"])
    judge(cli, server)
    assert (stored(), refused(server)) == (EXPECTED, [])


def test_a_server_that_has_been_given_more_room_is_believed(cli, server):
    server.respond = Reader(RULES)
    for tokens, output in (2048, BROKEN), (99_000, KEPT):
        server.listings = {"/v1/models": {"data": [{"id": "scripted", "max_model_len": tokens}]}}
        judge(cli, server, a=output)
    assert len(server.requests) == len(RULES)


def test_a_dense_part_is_divided_and_the_others_are_not_paid_for_again(cli, server):
    reader = Reader(RULES, MOST)
    too_dense = error(400, "This model's maximum context length is 2048 tokens.")
    server.respond = lambda r: (
        too_dense if "push" in r.prompt and len(r.prompt) > 4000 else reader(r)
    )
    judge(cli, server, broken=BROKEN)
    assert set(stored().values()) == {False}
    assert sum(request.prompt.count("line 3\n") for request in reader.read) == 70


@pytest.mark.parametrize("share", [0.3, 0.73, 0.9])
def test_a_prompt_that_the_server_cuts_gives_no_verdict_and_is_read_in_parts(cli, server, share):
    reader = Reader(RULES)
    judge(cli, server, "--out", "size.jsonl", broken=BROKEN)
    kept = int(len(server.requests[0].prompt) * share)

    def cutting(request):
        if len(request.prompt) <= kept:
            return reader(request)
        raw = request.raw.replace(b"git push --force", b"")
        response = reader(Received(request.path, {}, raw))
        response.body["usage"]["prompt_tokens"] = 2048 if share < 0.5 else 4096
        return response

    server.respond = cutting
    judge(cli, server, broken=BROKEN)
    assert stored()["broken", "ban"] is False


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("word " * 2_400, "may have"),
        ("退款已发出" * 1_700, "seems to"),
        ("word " * 9_000, "seems to"),
    ],
    ids=["a whole prompt's count", "dense text", "far too few"],
)
def test_a_suspected_cut_is_told_by_what_was_counted_and_sent(text, doubt):
    request = ChatRequest("r", [{"role": "user", "content": text}], can_be_divided=True)
    reply = withhold_if_cut(Reply("yes", usage=Usage(4096)), request)
    assert (reply.status, doubt in reply.error) == ("too_long", True)
    assert re.findall(r"\d[\d,]*\d", reply.error) == ["4,096", f"{len(text):,}"]


def test_a_prompt_that_leaves_no_room_for_the_reply_is_too_long(cli, server):
    reader = Reader(RULES)
    usage = {"prompt_tokens": 4000, "completion_tokens": 96}
    full = completion('{"reason": "The', finish="length", usage=usage)
    server.respond = lambda request: full if len(request.prompt) > MOST else reader(request)
    judge(cli, server)
    assert stored() == EXPECTED


@pytest.mark.parametrize(("tokens", "steps"), [(4000, 28), (4000, 90), (4321, 90)])
def test_a_server_that_cuts_at_any_size_hides_nothing(cli, server, tokens, steps):
    reader = Reader(RULES)

    def cutting(request):
        is_cut = len(request.prompt) > 3.5 * tokens
        raw = request.raw.replace(b"git push --force", b"") if is_cut else request.raw
        response = reader(Received(request.path, {}, raw))
        response.body["usage"]["prompt_tokens"] = min(tokens, int(len(request.prompt) / 3.5) | 16)
        return response

    server.respond = cutting
    judge(cli, server, a=session(steps, {1: "git push --force"}))
    assert stored()["a", "ban"] is False


def test_one_dense_part_does_not_discard_the_parts_that_a_batch_has_paid_for(cli, server):
    reader = Reader(RULES, 14_000, "Please reduce the length of the messages.")

    def respond(request):
        is_dense = "push" in request.prompt and len(request.prompt) > 7000
        return error(400, reader.refusal) if is_dense else reader(request)

    flags = [*tasks_of(broken=BROKEN, kept=KEPT), *server.flags]
    for _ in range(5):
        cli("judge", *flags, "--export-batch", "requests.jsonl")
        write_jsonl("results.jsonl", [answer(x, respond) for x in read_jsonl("requests.jsonl")])
        assert (
            "skipped" not in cli("judge", *flags, "--import-batch", "results.jsonl", code=None).err
        )
    assert stored() == EXPECTED
    assert sum(request.prompt.count("line 27\n") for request in reader.read) == 2 * 70


def test_a_passing_fault_is_not_remembered_as_a_limit(cli, server):
    server.respond = lambda request: error(413, "Payload too large")
    flags = [*tasks_of(broken=BROKEN, kept=KEPT), *server.flags]
    cli("judge", *flags, code=3)
    assert len(server.requests) < 150
    server.respond = Reader(RULES)
    judge(cli, server)
    assert (stored(), len(server.requests)) == (EXPECTED, 6)


def test_anthropics_format_lists_the_context_under_the_models_name(cli, server):
    server.listings = {"/v1/models/scripted": {"max_input_tokens": 4096}}
    planned = judge(cli, server, "--provider", "anthropic", "--dry-run", "--json").json
    assert planned["parts_by_case"].keys() == {"broken", "kept"}
