from pathlib import Path

import pytest

from tests.support.files import labelled_tasks, read_jsonl, write_jsonl
from tests.support.server import Server, completion, error, verdicts

OUT = Path("scripted.jsonl")


def echo(request):
    return completion(f"re: {request.body['messages'][-1]['content']}")


@pytest.fixture
def generate(cli, server, tasks):
    server.respond = echo
    return lambda *flags, code=0: cli("generate", *tasks, *server.flags, *flags, code=code)


def test_the_candidate_sees_its_system_prompt_and_no_criterion_or_judge_key(
    generate, server, monkeypatch
):
    monkeypatch.setenv("JUDGE_API_KEY", "the-judges-key")
    generate("--system-prompt", "Be brief.", "--limit", 1)
    (request,) = server.requests
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "question 0"},
    ]
    assert request.body == {"model": "scripted", "messages": messages}
    assert "judges" not in request.headers["authorization"]
    assert [(line["id"], line["response"]) for line in read_jsonl(OUT)] == [
        ("t0", "re: question 0")
    ]


def test_a_cut_off_response_is_never_graded_and_is_tried_again(cli, generate, server, tasks):
    cut = completion(
        "half an ans", finish="length", usage={"prompt_tokens": 5, "completion_tokens": 8}
    )
    server.respond = lambda r: cut if "question 1" in r.prompt else echo(r)
    assert "3 of 4" in generate("--max-tokens", 8, code=3).out

    server.respond = verdicts
    judged = cli("judge", *tasks, "--responses", OUT, *server.flags, "--json", code=3)
    assert (
        judged.run["rubric"]["incomplete_tasks"],
        "generation failed (cut_off)" in judged.err,
    ) == (1, True)
    assert not any("half an ans" in request.prompt for request in server.requests)

    server.respond, server.requests = echo, []
    assert generate("--dry-run", "--json").json["calls"] == 1
    generate("--max-tokens", 800)
    generate()
    assert len(server.requests) == 1
    cli("judge", *tasks, "--responses", OUT, "--model", "lexical")


def test_a_torn_line_and_an_edited_input_are_generated_again(
    cli, generate, server, tasks, no_backoff
):
    faults = iter([error(500, "Oops")])
    server.respond = lambda request: next(faults, None) or echo(request)
    generate("--concurrency", 1)
    OUT.write_bytes(OUT.read_bytes()[:-30])
    edited = labelled_tasks()
    next(t for t in edited if f'"{t["id"]}"' in OUT.read_text().partition("\n")[0])["input"] = "new"
    write_jsonl("tasks.jsonl", edited)
    judged = cli("judge", *tasks, "--responses", OUT, "--model", "lexical", "--json", code=3)
    assert judged.run["rubric"]["incomplete_tasks"] == 2
    generate()
    assert len(server.requests) == 5 + 2


def test_reasoning_is_no_part_of_a_response_and_an_image_is_not_quietly_dropped(generate, server):
    server.respond = lambda request: completion("<think>Hmm.</think>\nHello")
    generate()
    assert {line["response"] for line in read_jsonl(OUT)} == {"Hello"}
    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}]
    write_jsonl("tasks.jsonl", [{"id": "p", "input": picture, "criteria": ["x"]}])
    server.requests.clear()
    assert "not in the log" in generate(code=3).err
    assert not server.requests


def test_reasoning_is_no_part_of_a_response_that_calls_a_tool(generate, server):
    call = {"id": "1", "type": "function", "function": {"name": "read_file", "arguments": "{}"}}
    text = "<think>Hmm.</think>\nLooking."
    server.respond = lambda request: completion(text, finish="tool_calls", tool_calls=[call])
    generate()
    assert {line["response"][0]["content"] for line in read_jsonl(OUT)} == {"Looking."}


def test_reasoning_tags_that_the_task_asks_for_are_kept(generate, server):
    text = "<reasoning>It rose.</reasoning> Yes"
    server.respond = lambda request: completion(text)
    generate("--system-prompt", "Explain in <reasoning> tags first.")
    assert {line["response"] for line in read_jsonl(OUT)} == {text}


def test_one_file_is_one_system(generate):
    generate()
    before = OUT.read_bytes()
    assert "One file is one system" in generate("--system-prompt", "New", code=2).err
    write_jsonl("mine.jsonl", [{"id": "t0", "response": "by other means"}])
    assert "not written by `generate`" in generate("--out", "mine.jsonl", code=2).err
    assert OUT.read_bytes() == before


@pytest.mark.parametrize("flags", [[], ["--limit", 1], ["--dry-run"]])
def test_another_endpoint_is_another_system(cli, generate, tasks, flags):
    generate("--limit", 1)
    before = OUT.read_bytes()
    with Server() as other:
        assert "One file is one system" in cli("generate", *tasks, *other.flags, *flags, code=2).err
    assert (OUT.read_bytes(), other.requests) == (before, [])


def test_an_endpoint_that_gave_no_response_can_be_corrected(cli, generate, tasks):
    with Server() as wrong:
        wrong.respond = lambda request: error(400, "Bad request")
        cli("generate", *tasks, *wrong.flags, "--limit", 1, code=3)
    assert "4 of 4" in generate().out


@pytest.mark.parametrize("is_resumed", [False, True])
def test_another_served_model_never_joins_the_file(generate, server, is_resumed):
    served = iter(["old", "", "new"])
    server.respond = lambda request: completion("Hello", model=next(served, "old"))
    if is_resumed:
        generate("--limit", 2, "--concurrency", 1)
    stopped = generate("--concurrency", 1, code=None)
    assert stopped.code
    assert "changed from old to new" in " ".join(stopped.err.split())
    assert {line["served_model"] for line in read_jsonl(OUT) if line["response"]} == {"old", ""}
    assert "4 of 4" in generate().out


def test_a_file_of_two_served_models_is_not_taken_for_one_system(generate):
    generate()
    first, *others = read_jsonl(OUT)
    write_jsonl(OUT, [first | {"served_model": "old"}, *others])
    assert "One file is one system" in generate(code=2).err


def test_a_tool_call_is_kept_as_a_transcript(cli, server):
    call = {"id": "1", "type": "function", "function": {"name": "read_file", "arguments": "{}"}}
    server.respond = lambda r: (
        completion(None, finish="tool_calls", tool_calls=[call]) if "tools" in r.body else echo(r)
    )
    cli("generate", "--domain", "sample", "--limit", 2, *server.flags)
    server.respond = verdicts
    cli("judge", "--domain", "sample", "--responses", OUT, "--limit", 2, *server.flags)
    assert any(
        '<tool_call name="read_file" call="1">' in request.prompt for request in server.requests
    )
    assert cli("score", "--limit", 2, "--json").run["complete"]


@pytest.mark.parametrize(
    ("text", "response"),
    [
        ("Let me think.\n</think>\n\nHello", "Hello"),
        ("[THINK]Hmm.[/THINK]Hello", "Hello"),
        ("<|channel|>analysis<|message|>Hmm.<|channel|>final<|message|>Hello<|return|>", "Hello"),
        ("<reasoning>Hmm.</reasoning>Hello", "Hello"),
        ("<reasoning>Hmm, and then", None),
        ("<think>Hmm, and then", None),
        ("<think>Hmm.</think>\n", None),
    ],
)
def test_only_the_answer_is_a_response(generate, server, text, response):
    server.respond = lambda request: completion(text)
    generate("--limit", 1, code=0 if response else 3)
    (line,) = read_jsonl(OUT)
    assert (line["response"], line["status"]) == (response, "ok" if response else "cut_off")


@pytest.mark.parametrize(
    "text",
    [
        "Strip everything up to `</think>` first.",
        "Qwen wraps it in <think> and </think> tags.",
        "Like so:\n```\n<think>\nHmm.\n</think>\n```",
        "<report>\n<reasoning>\nIt rose.\n</reasoning>\n</report>",
        "analysis of the data shows a rise.",
    ],
)
def test_an_answer_about_reasoning_is_kept_whole(generate, server, text):
    server.respond = lambda request: completion(text)
    generate("--limit", 1)
    assert read_jsonl(OUT)[0]["response"] == text
