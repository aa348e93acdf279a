"""The protocol against a real server, llama.cpp's. Its tiny model's verdicts mean nothing."""

import json
import os
import subprocess
import time
from contextlib import suppress
from urllib.parse import urlsplit

import httpx2
import pytest

from ruverbench_cli.judges.local.conversion import convert
from tests.conftest import need
from tests.support.checkpoints import smol_folder
from tests.support.files import labelled_tasks, read_jsonl, write_jsonl
from tests.support.server import closed_port_url

KEY = "llama-test-key"


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    program = os.environ.get("LLAMA_SERVER")
    need(program, "needs llama.cpp and a model download; set LLAMA_SERVER to its llama-server")
    model, url = tmp_path_factory.mktemp("llama") / "tiny.gguf", closed_port_url()
    convert(smol_folder(), model)
    address = ["--host", "127.0.0.1", "--port", str(urlsplit(url).port), "--api-key", KEY]
    sizes = ["--ctx-size", "2048", "--parallel", "1", "--threads", "1"]
    with subprocess.Popen([program, "--model", model, *address, *sizes]) as process:
        try:
            for _ in range(600):
                assert process.poll() is None
                with suppress(httpx2.TransportError):
                    if httpx2.get(url.replace("/v1", "/health")).is_success:
                        break
                time.sleep(0.2)
            yield ["--model", "tiny", "--base-url", url]
        finally:
            process.kill()


def test_generate_judge_overflow_and_a_bad_key(as_paper, cli, llama, monkeypatch):
    tasks = labelled_tasks(2, 2)
    tasks[1]["output"] = "many different words here, " * 1000
    flags = ["--tasks", write_jsonl("t.jsonl", tasks), *llama]
    assert "refused the API key" in cli("judge", *flags, code=2).err

    monkeypatch.setenv("JUDGE_API_KEY", KEY)
    run = cli("judge", *flags, "--max-tokens", 300, "--json", code=3).run
    assert run["missing"] == {"too_long": 2}
    assert run["usage"]["cached_tokens"] > 100
    assert all('"response_format"' in line["sent"] for line in read_jsonl())

    monkeypatch.setenv("GENERATE_API_KEY", KEY)
    cli("generate", *flags, "--max-tokens", 1, "--temperature", 0, code=3)
    assert [line["status"] for line in read_jsonl("tiny.jsonl")] == ["cut_off"] * 2


def test_confidence_comes_from_its_log_probabilities(as_paper, cli, llama, monkeypatch):
    monkeypatch.setenv("JUDGE_API_KEY", KEY)
    tasks = write_jsonl("t.jsonl", labelled_tasks(1, 2))
    cli("judge", "--tasks", tasks, *llama, "--confidence", "--max-tokens", 300)
    for line in read_jsonl():
        assert 0 < line["probability"] < 1
        assert (line["probability"] > 0.5) == line["met"]


def test_the_messages_route(as_paper, cli, llama, monkeypatch):
    tasks = labelled_tasks(2, 2)
    tasks[1]["output"] = "many different words here, " * 1000
    flags = ["--tasks", write_jsonl("t.jsonl", tasks), *llama, "--provider", "anthropic"]
    assert "refused the API key" in cli("judge", *flags, code=2).err

    monkeypatch.setenv("JUDGE_API_KEY", KEY)
    run = cli("judge", *flags, "--max-tokens", 300, "--json", code=3).run
    # This route ignores the schema, without which the tiny model seldom gives a verdict.
    assert run["missing"]["too_long"] == 2
    assert "error" not in run["missing"]
    assert run["usage"]["prompt_tokens"] > run["usage"]["cached_tokens"] > 100
    assert all('"cache_control"' in line["sent"] for line in read_jsonl())

    monkeypatch.setenv("GENERATE_API_KEY", KEY)
    cli("generate", *flags, "--max-tokens", 1, "--temperature", 0, code=3)
    assert [line["status"] for line in read_jsonl("tiny.jsonl")] == ["cut_off"] * 2


def test_a_log_over_the_context_is_read_in_parts(cli, llama, monkeypatch):
    monkeypatch.setenv("JUDGE_API_KEY", KEY)
    results = [{"role": "tool", "content": f"test_{at} passed\n" * 6} for at in range(48)]
    output = [{"role": "assistant", "content": "I run the tests."}, *results]
    task = {"id": "t", "input": "Run the tests.", "output": output, "criteria": ["Tests pass"]}
    flags = ["--tasks", write_jsonl("t.jsonl", [task]), *llama, "--max-tokens", 300]
    # Left to itself the tiny model loops, so it gets one form that serves for both kinds of call.
    form = '{"evidence": [{"id": "c1", "citations": []}], "applies": true, "met": '
    body = json.dumps({"grammar": f'root ::= {json.dumps(form)} ("true" | "false") "}}"'})
    run = cli("judge", *flags, "--no-structured", "--extra-body", body, "--json").run
    assert (run["complete"], run["cases_in_parts"], run["shortened"]) == (True, 1, 0)
    (limit,) = read_jsonl("predictions.jsonl.limits")[0].values()
    assert limit["tokens"] == 2048
