"""The habits of real servers, each acted out on loopback."""

import itertools
import json

import pytest

from tests.support import endpoints
from tests.support.endpoints import in_turn
from tests.support.files import labelled_tasks, read_jsonl, write_jsonl
from tests.support.server import Response, closed_port_url, completion, error, verdicts

one, long_tasks = endpoints.one, endpoints.long_tasks

pytestmark = pytest.mark.usefixtures("no_backoff")
GOOD = '{"reason": "Stated.", "met": true}'


def relayed(status, message):
    raw = json.dumps({"error": {"message": message}})
    return error(status, "Provider returned error", code=status, metadata={"raw": raw})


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
    monkeypatch.setattr("ruverbench_cli.models.flow.health._PATIENCE_AT_START", 0.01)
    err = cli("judge", *tasks, "--model", "m", "--base-url", closed_port_url(), code=2).err
    assert "cannot connect to http://127.0.0.1" in err


@pytest.mark.parametrize("response", [error(500, "No workers"), error(400, "No workers")])
def test_an_endpoint_that_fails_everything_stops_the_run(cli, server, monkeypatch, response):
    monkeypatch.setattr("ruverbench_cli.models.flow.health._PATIENCE_AT_START", 0.01)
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


def test_only_what_is_set_is_sent(cli, server, one):
    cli("judge", *one, *server.flags, "--no-structured")
    assert set(server.requests[0].body) == {"model", "messages", "temperature"}
    flags = [
        "--max-tokens",
        50,
        "--seed",
        7,
        "--reasoning-effort",
        "low",
        "--extra-body",
        '{"top_k": 3}',
    ]
    cli("judge", *one, *server.flags, *flags)
    sent = {"temperature": 0, "max_tokens": 50, "seed": 7, "reasoning_effort": "low", "top_k": 3}
    assert server.requests[1].body.items() >= sent.items()
    assert json.loads(read_jsonl()[1]["sent"]) == sent | {"response_format": True}


REFUSALS = {
    "max_tokens": error(
        400,
        "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        param="max_tokens",
    ),
    "temperature": error(
        400, "Unsupported value: only the default (1) is supported.", param="temperature"
    ),
    "n": error(400, "Unsupported parameter: 'n' is not supported with this model."),
    "seed": Response(
        {"detail": [{"loc": ["body", "seed"], "msg": "Extra inputs are not permitted"}]}, 422
    ),
    "response_format": error(400, "This response_format type is unavailable now"),
    "prompt_cache_key": Response(
        [{"error": {"code": 400, "message": 'Unknown name "prompt_cache_key"'}}], 400
    ),
    "reasoning_effort": error(400, "Unrecognized request argument supplied: reasoning_effort"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refused_parameter_is_adapted_once_and_recorded(cli, server, long_tasks, name):
    server.respond = lambda r: REFUSALS[name] if name in r.body else verdicts(r)
    flags = [
        "--max-tokens",
        50,
        "--seed",
        1,
        "--reasoning-effort",
        "low",
        "--extra-body",
        '{"n": 1}',
    ]
    command = ["judge", *long_tasks, *server.flags, *flags, "--concurrency", 1]
    assert cli(*command).err.count(f"refused {name}") == 1
    assert len(server.requests) == 7
    sent = json.loads(read_jsonl()[0]["sent"])
    assert set(REFUSALS) - set(sent) == {name}
    assert sent.get("max_completion_tokens") == (50 if name == "max_tokens" else None)
    assert ("refused temperature" in cli(*command).out) == (name == "temperature")
    assert len(server.requests) == 7


def test_a_layer_that_takes_only_strict_schemas_and_no_low_temperature(cli, server, one):
    refusal = error(
        400, "`temperature` is deprecated for this model.", type="invalid_request_error"
    )
    server.respond = lambda r: refusal if r.body.get("temperature", 1) < 1 else verdicts(r)
    assert cli("judge", *one, *server.flags, "--json").run["dropped"] == ["temperature"]
    body = server.requests[-1].body
    assert (body["response_format"]["json_schema"]["strict"], "n" in body) == (True, False)


def test_a_refusal_that_names_nothing_drops_only_what_was_not_asked_for(cli, server, one):
    server.respond = lambda r: (
        error(400, "Bad request") if "response_format" in r.body else verdicts(r)
    )
    cli("judge", *one, *server.flags)
    assert json.loads(read_jsonl()[0]["sent"]) == {"temperature": 0}


@pytest.mark.parametrize("asked", [[], ["--temperature", 0]])
def test_a_refusal_that_mentions_two_parameters_costs_only_one(cli, server, tasks, asked):
    refusal = error(
        400,
        "gpt doesn't support temperature=0.0 while reasoning is active. Only one of these values "
        "works, unless reasoning_effort resolves to 'none'",
    )
    server.respond = lambda r: refusal if "temperature" in r.body else verdicts(r)
    judged = cli("judge", *tasks, *server.flags, *asked, "--reasoning-effort", "high", "--json")
    assert judged.run["dropped"] == ["temperature"]
    assert {request.body["reasoning_effort"] for request in server.requests} == {"high"}


def test_our_own_default_is_restored_if_it_was_not_the_cause(cli, server, tasks):
    refusal = error(400, "Unknown field top_k; this route takes temperature and response_format")
    server.respond = lambda r: refusal if "top_k" in r.body else verdicts(r)
    flags = ["--extra-body", '{"top_k": 3}', "--limit", 1]
    cli("judge", *tasks, *server.flags, *flags)
    assert json.loads(read_jsonl()[-1]["sent"]) == {"temperature": 0, "response_format": True}


def test_one_odd_error_at_the_start_takes_nothing_from_other_requests(cli, server, long_tasks):
    server.respond = lambda r: error(400, "Too big") if "claim 0." in r.prompt else verdicts(r)
    judged = cli("judge", *long_tasks, *server.flags, "--concurrency", 1, code=3)
    others = [request.body for request in server.requests if "claim 1." in request.prompt]
    assert all({"response_format", "prompt_cache_key"} <= body.keys() for body in others)
    assert (len(others), "refused" in judged.err) == (3, False)


def test_a_refusal_that_openrouter_relays_is_read(cli, server, one):
    refusal = relayed(400, "temperature is deprecated for this model")
    server.respond = lambda r: refusal if "temperature" in r.body else verdicts(r)
    said = cli("judge", *one, *server.flags).err
    assert "Provider returned error: temperature is deprecated" in said


def test_a_schema_that_traps_the_answer_in_reasoning_is_dropped(cli, server, tasks):
    trapped = completion("", reasoning_content=GOOD)
    server.respond = lambda r: trapped if "response_format" in r.body else verdicts(r)
    cli("judge", *tasks, *server.flags, "--limit", 1)
    assert len(server.requests) == 1 + 3


def test_each_cause_of_failure_is_counted(cli, server, tasks):
    def respond(request):
        if "claim 0." in request.prompt:
            return error(429, f"Slow down, request {len(server.requests)}", {"retry-after": "0"})
        return error(500, "Oops") if "claim 1.1" in request.prompt else verdicts(request)

    server.respond = respond
    said = cli("judge", *tasks, *server.flags, "--retries", 0, code=3).err
    assert ("3 error (HTTP 429: Slow" in said, "1 error (HTTP 500: Oops)" in said) == (True, True)


def test_a_mistyped_value_is_not_quietly_dropped(cli, server, one):
    message = "Invalid value: 'hihg'. Supported values are: 'low' and 'high'."
    server.respond = lambda request: error(400, message, param="reasoning_effort")
    assert message in cli("judge", *one, *server.flags, "--reasoning-effort", "hihg", code=2).err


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
