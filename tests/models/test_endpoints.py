"""The habits of real servers, each acted out on loopback."""

import itertools
import json

import pytest

from tests.support import endpoints
from tests.support.endpoints import in_turn, relayed
from tests.support.files import labelled_tasks, read_jsonl, write_jsonl
from tests.support.server import Response, closed_port_url, completion, error, verdicts

one, long_tasks = endpoints.one, endpoints.long_tasks

pytestmark = pytest.mark.usefixtures("no_backoff")
GOOD = '{"reason": "Stated.", "met": true}'


def gemini_quota(period, delay):
    details = [{"violations": [{"quotaId": f"GenerateRequestsPer{period}"}]}, {"retryDelay": delay}]
    return Response([error(429, "You exceeded your current quota", details=details).body], 429)


TRANSIENT = {
    "rate limit": error(
        429, "Rate limit reached", {"retry-after-ms": "20"}, code="rate_limit_exceeded"
    ),
    "gemini minute quota": Response(
        [
            {
                "error": {
                    "code": 429,
                    "message": "You exceeded your current quota",
                    "status": "RESOURCE_EXHAUSTED",
                }
            }
        ],
        429,
    ),
    "quoted prompt": error(500, "Failed on billing_lookup: insufficient_quota"),
    "overloaded": error(529, "Overloaded"),
    "gateway page": Response("<html>Bad gateway</html>", 502),
    "html in a 200": Response("<html>Sign in</html>"),
    "cut json": Response('{"choices": [{"mess'),
    "cut body": Response('{"choices"', headers={"content-length": 500}),
    "no choices": Response({"choices": None}),
    "error in a 200": error(200, "Provider returned error", code=502),
    "error in a choice": Response(
        {"choices": [{"message": {"content": GOOD}, "error": {"code": 500}}]}
    ),
    "dropped": Response(drop=True),
    "empty": completion(None),
    "reasoning only": completion("", reasoning="It seems to be met."),
    "dashscope token limit": error(
        429,
        "You exceeded your current quota, see https://example.com/error-code#token-limit",
        type="insufficient_quota",
    ),
    "openrouter in flight": error(
        402, "Insufficient credits", metadata={"reason": "in_flight_budget_exhausted"}
    ),
    "402 with a wait": error(402, "Payment required", {"retry-after": "0"}),
    "groq flex": error(498, "Flex tier is busy", code="capacity_exceeded"),
    "zhipu network error": completion(GOOD, finish="network_error"),
}


@pytest.mark.parametrize("fault", TRANSIENT.values(), ids=TRANSIENT)
def test_a_passing_fault_is_retried(cli, server, one, fault):
    server.respond = in_turn(fault)
    cli("judge", *one, *server.flags)
    assert (len(server.requests), [line["met"] for line in read_jsonl()]) == (2, [True])


SPENT = {"prompt_tokens": 300, "completion_tokens": 4096}
THIS_ITEM_ONLY = {
    "openai overflow": (error(400, "Too many tokens", code="context_length_exceeded"), "too_long"),
    "vllm overflow": (
        Response(
            {"object": "error", "message": "This model's maximum context length is 4096 tokens"},
            400,
        ),
        "too_long",
    ),
    "llama.cpp overflow": (
        error(400, "request exceeds", type="exceed_context_size_error"),
        "too_long",
    ),
    "never fits": (
        error(429, "Request too large for gpt on tokens per min", code="rate_limit_exceeded"),
        "too_long",
    ),
    "azure prompt filter": (
        error(400, "The response was filtered", code="content_filter"),
        "refused",
    ),
    "azure reply filter": (completion(GOOD, finish="content_filter"), "refused"),
    "gemini filter": (
        Response({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}),
        "refused",
    ),
    "openrouter moderation": (
        error(403, "Your input was flagged", code=403, metadata={"flagged_input": "billing_id"}),
        "refused",
    ),
    "refusal": (completion(None, refusal="I can't help with that."), "refused"),
    "cap spent on reasoning": (completion("", finish="length", usage=SPENT), "cut_off"),
    "cut, with no usage": (completion("word " * 5000, finish="length"), "cut_off"),
    "cut after a draft": (completion(GOOD, finish="length", usage=SPENT), "cut_off"),
    "dashscope overflow": (error(400, "Range of input length should be [1, 30720]"), "too_long"),
    "moonshot overflow": (error(400, "Your request exceeded model token limit: 8192"), "too_long"),
    "xai overflow": (
        Response({"code": "invalid", "error": "This model's maximum prompt length is 131072"}, 400),
        "too_long",
    ),
    "groq overflow": (error(400, "Please reduce the length of the messages."), "too_long"),
    "relayed overflow": (relayed(400, "prompt is too long: 201000 tokens"), "too_long"),
    "mistral context": (completion(GOOD, finish="model_length"), "cut_off"),
    "zhipu context": (completion(GOOD, finish="model_context_window_exceeded"), "cut_off"),
    "vllm repetition": (completion(GOOD, finish="repetition"), "cut_off"),
    "zhipu filter": (completion(GOOD, finish="sensitive"), "refused"),
    "unknown ending": (completion(GOOD, finish="preempted"), "error"),
}


@pytest.mark.parametrize(("response", "status"), THIS_ITEM_ONLY.values(), ids=THIS_ITEM_ONLY)
def test_a_failure_of_one_item_is_stored_and_the_run_goes_on(
    as_paper, cli, server, tasks, response, status
):
    server.respond = lambda r: response if "claim 1.1" in r.prompt else verdicts(r)
    judged = cli("judge", *tasks, *server.flags, "--json", code=3)
    assert (judged.run["missing"], len(server.requests)) == ({status: 1}, 12)
    assert f"1 {status} (" in judged.err
    assert [line["met"] for line in read_jsonl() if line["status"] != "ok"] == [None]


FATAL = {
    "bad key": (error(401, "Incorrect API key provided"), "refused the API key"),
    "forbidden": (error(403, "Permission denied"), "refused the API key"),
    "gemini key": (
        Response([{"error": {"code": 400, "message": "API key not valid."}}], 400),
        "API key",
    ),
    "unknown model": (
        error(404, "The model `x` does not exist", code="model_not_found"),
        "--model",
    ),
    "deepseek model": (error(400, "Model Not Exist"), "--model"),
    "wrong path": (Response("Not Found", 404), "/v1"),
    "quota": (
        error(
            429,
            "You exceeded your quota",
            type="insufficient_quota",
            code="billing_hard_limit_reached",
        ),
        "out of quota",
    ),
    "deepseek balance": (error(402, "Insufficient Balance"), "out of quota"),
    "credit in a 200": (error(200, "Add credits", code=402), "out of quota"),
    "litellm budget": (error(422, "Over budget", type="budget_exceeded"), "out of quota"),
    "anthropic limit": (
        error(400, "You have reached your specified API usage limits."),
        "out of quota",
    ),
    "zhipu balance": (error(429, "余额不足", code="1113"), "out of quota"),
    "openai spend limit": (
        error(429, "Limit", code="project_spend_limit_exceeded"),
        "out of quota",
    ),
    "gemini daily quota": (gemini_quota("Day", "20s"), "out of quota for today"),
    "gemini long wait": (gemini_quota("Hour", "3600s"), "60 minutes"),
    "daily limit": (error(429, "Requests per day", {"retry-after": "7200"}), "120 minutes"),
}


@pytest.mark.parametrize(("response", "message"), FATAL.values(), ids=FATAL)
def test_a_failure_of_every_call_stops_the_run(cli, server, tasks, response, message):
    server.respond = lambda request: response
    assert message in cli("judge", *tasks, *server.flags, "--concurrency", 2, code=2).err
    assert (len(server.requests) <= 2, read_jsonl()) == (True, [])


def test_a_spent_quota_keeps_what_was_answered(cli, server, tasks):
    calls = itertools.count()
    server.respond = lambda r: verdicts(r) if next(calls) < 5 else FATAL["quota"][0]
    cli("judge", *tasks, *server.flags, "--concurrency", 3, code=2)
    assert (len(read_jsonl()), len(server.requests) <= 8) == (5, True)


def test_a_dead_endpoint_stops_the_run(cli, tasks, monkeypatch):
    monkeypatch.setattr("ruverbench_cli.models.flow.dispatch._PATIENCE_AT_START", 0.01)
    err = cli("judge", *tasks, "--model", "m", "--base-url", closed_port_url(), code=2).err
    assert "cannot connect to http://127.0.0.1" in err


@pytest.mark.parametrize("response", [error(500, "No workers"), error(400, "No workers")])
def test_an_endpoint_that_fails_everything_stops_the_run(cli, server, monkeypatch, response):
    monkeypatch.setattr("ruverbench_cli.models.flow.dispatch._PATIENCE_AT_START", 0.01)
    server.respond = lambda request: response
    path = write_jsonl("t.jsonl", labelled_tasks(100))
    assert "No workers" in cli("judge", "--tasks", path, *server.flags, code=2).err
    assert len(server.requests) < 100


def test_requests_that_are_always_rejected_do_not_block_a_resumed_run(cli, server):
    flags = [
        "--tasks",
        write_jsonl("t.jsonl", labelled_tasks(8, 1)),
        *server.flags,
        "--concurrency",
        1,
    ]
    cli("judge", *flags, "--limit", 1)
    server.respond = lambda r: verdicts(r) if "claim 7" in r.prompt else error(400, "Odd")
    assert cli("judge", *flags, "--json", code=3).run["missing"] == {"error": 6}


def test_retries_are_bounded_and_the_next_run_repeats_only_the_failure(cli, server, tasks):
    server.respond = lambda r: error(500, "Oops") if "claim 1.1" in r.prompt else verdicts(r)
    assert (
        "1 error (HTTP 500: Oops)"
        in cli("judge", *tasks, *server.flags, "--retries", 2, code=3).err
    )
    server.respond = verdicts
    cli("judge", *tasks, *server.flags)
    assert len(server.requests) == 11 + 3 + 1


@pytest.mark.parametrize("header", [{"retry-after": "0.3"}, {"retry-after-ms": "300"}])
def test_retry_after_is_honoured(cli, server, one, header):
    server.respond = in_turn(error(429, "Slow down", header))
    cli("judge", *one, *server.flags)
    assert server.requests[1].started - server.requests[0].ended >= 0.3


def test_an_unreadable_reply_is_asked_again_once(cli, server, one):
    server.respond = in_turn(*[completion("It depends.")] * 3)
    cli("judge", *one, *server.flags, code=3)
    assert len(server.requests) == 2
    cli("judge", *one, *server.flags)
    assert [line["status"] for line in read_jsonl()] == ["unreadable"] * 3 + ["ok"]


def test_dripping_whitespace_meets_the_deadline(cli, server, one):
    server.respond = lambda request: Response(completion(GOOD).body, drip_seconds=30)
    err = cli("judge", *one, *server.flags, "--timeout", 0.3, "--retries", 0, code=3).err
    assert "no answer within 0.3 s" in err


@pytest.mark.parametrize(
    "response",
    [
        Response(completion(GOOD).body, drip_seconds=0.1),
        Response("\n\n" + json.dumps(completion(GOOD).body)),
        completion(GOOD, reasoning='{"met": false}'),
        completion(GOOD, reasoning_content='{"met": false}'),
        completion('{"met": false}?</think>' + GOOD),
        completion([{"type": "thinking", "thinking": "No."}, {"type": "text", "text": GOOD}]),
        completion('{"reason": "half \ud83d", "met": true}'),
        completion('{"reason": "half \\ud83d", "met": true}'),
    ],
)
def test_padding_and_reasoning_do_not_change_the_verdict(cli, server, one, response):
    server.respond = lambda request: response
    cli("judge", *one, *server.flags)
    assert [line["met"] for line in read_jsonl()] == [True]


def test_each_cause_of_failure_is_counted(cli, server, tasks):
    def respond(request):
        if "claim 0." in request.prompt:
            return error(429, f"Slow down, request {len(server.requests)}", {"retry-after": "0"})
        return error(500, "Oops") if "claim 1.1" in request.prompt else verdicts(request)

    server.respond = respond
    said = cli("judge", *tasks, *server.flags, "--retries", 0, code=3).err
    assert ("3 error (HTTP 429: Slow" in said, "1 error (HTTP 500: Oops)" in said) == (True, True)


@pytest.mark.parametrize(("counted", "code"), [(4096, 3), (4300, 0)])
def test_a_count_that_is_a_context_size_needs_less_evidence(as_paper, cli, server, counted, code):
    path = write_jsonl("t.jsonl", labelled_tasks(1, 1, output_size=26_400))
    server.respond = lambda r: verdicts(r, usage={"prompt_tokens": counted})
    cli("judge", "--tasks", path, *server.flags, code=code)
    assert read_jsonl()[0]["status"] == ("too_long" if code else "ok")


def test_a_prompt_that_the_server_cut_gives_no_verdict(as_paper, cli, server, long_tasks):
    server.respond = lambda r: verdicts(r, usage={"prompt_tokens": 2050, "completion_tokens": 9})
    judged = cli("judge", *long_tasks, *server.flags, "--json", code=3)
    assert judged.run["missing"] == {"too_long": 6}
    assert "OLLAMA_CONTEXT_LENGTH" in judged.err


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0}, {"prompt_tokens": 900}])
def test_text_that_tokenises_well_or_goes_uncounted_is_not_taken_for_cut(cli, server, usage):
    task = {"id": "t", "input": "q", "output": ("-" * 400 + "\n") * 100, "criteria": ["one"]}
    server.respond = lambda request: verdicts(request, usage=usage)
    assert cli("judge", "--tasks", write_jsonl("t.jsonl", [task]), *server.flags, "--json").run[
        "complete"
    ]


@pytest.mark.parametrize("mark", [{"type": "reasoning"}, {"type": "text", "thought": True}])
def test_a_draft_in_a_part_of_the_content_is_not_the_answer(cli, server, tasks, mark):
    parts = [mark | {"text": '{"met": true}'}, {"type": "text", "text": '{"met": false}'}]
    server.respond = lambda request: completion(parts)
    cli("judge", *tasks, *server.flags, "--limit", 1)
    assert {line["met"] for line in read_jsonl()} == {False}
