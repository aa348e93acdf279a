"""How chat messages, Responses items, Codex and Gemini logs are read, and what is no log."""

import json

import pytest

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.identities import digest, output_hash
from ruverbench_cli.core.work import Work
from ruverbench_cli.inputs.logs.reading import read_file, read_value
from tests.support.conversations import HIDDEN, conversation, plain_lines, saved, written
from tests.support.files import write, write_jsonl
from tests.support.log_writers import WRITERS, anthropic, claude_code, claude_stream, openai_chat

ASK = {"role": "user", "content": "Go"}
USE = {"type": "tool_use", "id": "c", "name": "run", "input": {}}
TEXT = {"type": "text", "text": "Hi"}


def story(value):
    (transcript,) = read_value(value).transcripts
    return plain_lines(transcript)


def reply(*blocks, **fields):
    return [{"role": "assistant", "content": list(blocks), **fields}]


@pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: writer.write.__name__)
def test_a_log_reaches_the_judge_as_an_output_a_file_or_in_a_folder(cli, writer):
    talk = conversation(3)
    value = writer.write(talk)
    write_jsonl("t.jsonl", [{"id": "log", "input": "q", "output": value, "criteria": ["x"]}])
    (in_field,) = cli("show", "t.jsonl", "--json").json["files"][0]["cases"]
    path = saved(value, f"logs/{writer.file}")
    (in_file,) = cli("show", path, "--json").json["files"][0]["cases"]
    assert in_field["output"] == in_file["output"]
    assert HIDDEN not in in_file["output"]
    assert in_file["tool_calls"] == sum(place == "assistant call" for place, *_ in written(talk))
    for source in (path, "logs"):
        rules = write("rules.md", "- Says done\n")
        run = cli(
            "judge", "--checklist", rules, "--responses", source, "--model", "lexical", "--json"
        )
        assert run.run["coverage"] == 1


@pytest.mark.parametrize(
    ("name", "log_format", "calls"),
    [
        ("claude-code/pomodoro.jsonl", "Claude Code", 37),
        ("codex/pomodoro.jsonl", "Codex", 18),
        ("gemini-cli/pomodoro.json", "Gemini CLI", 11),
    ],
)
def test_three_agents_real_logs_of_one_task(shared, name, log_format, calls):
    reading = read_file(shared / "agent-logs" / name)
    (transcript,) = reading.transcripts
    called = [call.id for turn in transcript.messages for call in turn.tool_calls]
    answered = [turn.tool_call_id for turn in transcript.messages if turn.role == "tool"]
    assert (reading.format, len(called), reading.warnings) == (log_format, calls, [])
    assert sorted(called) == sorted(answered)
    assert transcript.first_user_turn.startswith("Build a simple Pomodoro timer")


def test_what_version_1_read_rightly_keeps_its_hash():
    """The digest is of the hashes that version 1 gives for these values."""
    talks = list(map(conversation, range(20)))
    values = [each(talk) for talk in talks for each in (openai_chat, claude_code, claude_stream)]
    values += [anthropic(talk)["messages"] for talk in talks]
    values += [
        reply({"type": "image"}, {"type": "image", "path": "a.png"}, TEXT),
        reply({"kind": "text", "text": "Hi"}, {"text": "Hi", "index": 0, "thought": False}),
        reply(TEXT, USE, tool_calls=[{"id": "d", "function": {"name": "n", "arguments": "{}"}}]),
        [{"role": "user", "parts": [{"text": "Go"}]}, {"role": "model", "parts": ["a", "b"]}],
        [{"sessionId": name, "message": ASK} for name in ("before", "after")],
        [TEXT | {"providerOptions": {"a": 1}}],
        ASK | {"metadata": {"a": 1}},
    ]
    turns = [read_value(value).transcripts[0].messages for value in values]
    assert digest([output_hash(Work("q", each)) for each in turns]) == "eccaf6a7fcd63bfb"


def test_blocks_keep_their_order():
    found = {"type": "web_search_result", "title": "Fees", "encrypted_content": HIDDEN}
    result = {"type": "web_search_tool_result", "tool_use_id": "c", "content": [found]}
    assert story(reply(USE | {"type": "server_tool_use"}, result, TEXT, USE, TEXT)) == [
        "assistant calls run: {}",
        'tool: {"type":"web_search_result","title":"Fees"}',
        "assistant: Hi",
        "assistant calls run: {}",
        "assistant: Hi",
    ]


@pytest.mark.parametrize("system", ["Hi", [TEXT]])
def test_a_system_prompt_beside_the_messages_is_a_turn(system):
    assert story({"system": system, "messages": [ASK]}) == ["system: Hi", "user: Go"]


def test_a_custom_tool_call_is_a_call():
    call = {"type": "custom", "custom": {"name": "shell", "input": "ls"}}
    assert story(reply(tool_calls=[call])) == ["assistant calls shell: ls"]


@pytest.mark.parametrize(
    "value",
    [
        {"name": "Ada", "role": "user"},
        {"fee": 3, "messages": []},
        {"messages": ["Saved", "Sent"]},
        {"role": "admin", "title": "x"},
        [{"type": "date", "text": "May 3", "start": 4}],
        [{"type": "file", "path": "a.txt"}],
        [{"type": "phone_call", "id": 1, "status": "missed"}],
        [{"id": 1, "timestamp": "May 3", "instructions": "Twice a day"}],
        {"input": [1], "output": [2]},
        {"contents": [{"parts": ["wheel"]}]},
        ["red", "green"],
        [],
        False,
    ],
    ids=json.dumps,
)
def test_structured_output_is_shown_whole(value):
    reading = read_value(value)
    assert (json.loads(reading.text), reading.warnings) == (value, [])


def test_one_unknown_turn_is_refused_as_a_file_and_warned_of_as_a_value():
    value = {"steps": [{"speaker": "agent", "text": "Hi"}], "grade": 1}
    assert "looks like a conversation" in read_value(value).warnings[0]
    with pytest.raises(InputError, match=r"log\.json: is not a log of a known format.* convert it"):
        read_file(saved(value))


def test_an_unknown_block_is_kept_and_an_unknown_item_is_named():
    call = {"type": "function_call", "call_id": "c", "name": "run", "arguments": "{}"}
    value = [*reply({"type": "poll", "votes": 3}), call, {"type": "poll", "votes": 4}]
    assert read_value(value).warnings == ["unknown blocks are shown as JSON: poll (1)"]
    assert read_value(value).unknown_records[1] == ["poll"]
    assert story(value) == [
        'assistant: {"type":"poll","votes":3}',
        "assistant calls run: {}",
    ]


def test_a_damaged_entry_is_named_by_its_line():
    lines = [{"type": "session_meta", "payload": {"id": "s"}}]
    lines.append({"type": "response_item", "payload": {"type": "function_call", "call_id": "c"}})
    with pytest.raises(InputError, match=r"log\.jsonl:2: read as Codex: .*no field 'name'"):
        read_file(saved(lines, "log.jsonl"))


def test_tools_that_the_provider_runs_have_their_results():
    screen = {"type": "computer_screenshot", "image_url": HIDDEN}
    remote = {"server_label": "wiki", "name": "ask", "arguments": "{}", "error": "down"}
    items = [
        {"type": "web_search_call", "id": "a", "status": "completed", "action": {"query": "fee"}},
        {"type": "code_interpreter_call", "id": "b", "code": "1+1", "outputs": [{"logs": "2"}]},
        {"type": "mcp_call", "id": "c", **remote},
        {"type": "image_generation_call", "id": "d", "result": HIDDEN, "revised_prompt": "cat"},
        {"type": "computer_call_output", "call_id": "e", "output": screen},
        {"type": "compaction", "id": "f", "encrypted_content": HIDDEN},
    ]
    value = {"object": "response", "instructions": "Be kind", "output": items, "tools": [{"a": 1}]}
    assert read_value(value).transcripts[0].tools == '[{"a":1}]'
    assert story(value) == [
        "system: Be kind",
        'assistant calls web_search: {"action":{"query":"fee"}}',
        'assistant calls code_interpreter: {"code":"1+1"}',
        'tool: {"logs":"2"}',
        "assistant calls wiki.ask: {}",
        "tool: [error] down",
        'assistant calls image_generation: {"revised_prompt":"cat"}',
        "tool: [image 3b6086832fb043a4]",
        "tool: [image 3b6086832fb043a4]",
    ]


def test_the_javascript_agents_sdk_in_a_record():
    items = [
        {"type": "reasoning", "content": [], "rawContent": [TEXT]},
        {"type": "function_call", "callId": "c", "name": "run", "arguments": "{}"},
        {"type": "function_call_result", "callId": "c", "name": "run", "output": TEXT},
    ]
    (transcript,) = read_value({"id": "t1", "messages": [ASK, *items]}).transcripts
    assert (transcript.id, transcript.messages[-1].tool_call_id) == ("t1", "c")
    assert story(items) == ["assistant thinks: Hi", "assistant calls run: {}", "tool: Hi"]


def rollout(name, *lines, **meta):
    asked = {"type": "response_item", "payload": {"type": "message", **ASK}}
    return [{"type": "session_meta", "payload": {"id": name, **meta}}, asked, *lines]


def test_codex_has_its_instructions_and_summaries():
    compacted = {
        "type": "compacted",
        "payload": {"message": "So far", "replacement_history": [ASK]},
    }
    lines = rollout("s", compacted, base_instructions={"text": "Be kind"})
    assert story(lines) == ["system: Be kind", "user: Go", "summary: So far"]


def test_codex_sessions_are_told_apart_but_a_fork_is_one():
    def names(lines):
        return [transcript.id for transcript in read_value(lines).transcripts]

    assert names(rollout("a") + rollout("b")) == ["a", "b"]
    assert names(rollout("fork")[:1] + rollout("parent")) == ["fork"]
    assert "subagent" in read_value(rollout("a", source={"subagent": "review"})).warnings[0]


def test_an_early_codex_rollout():
    header = {"id": "s", "timestamp": "t", "instructions": None}
    assert story([header, {"record_type": "state"}, {"type": "message", **ASK}]) == ["user: Go"]


def test_gemini_results_are_not_the_user_speaking():
    image = {"inline_data": {"mime_type": "image/png", "data": HIDDEN}}
    ran = [{"executableCode": {"code": "1/0"}}, {"codeExecutionResult": {"outcome": "FAILED"}}]
    contents = [
        {"parts": [image]},
        {"role": "model", "parts": [*ran, {"functionCall": {"name": "fee", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "fee", "response": {"usd": 3}}}]},
    ]
    for value in (contents, {"history": contents}, {"messages": contents}):
        assert story(value) == [
            "user: [image 3b6086832fb043a4]",
            "assistant calls code_execution: 1/0",
            "tool: [error] FAILED",
            "assistant calls fee: {}",
            'tool: {"usd":3}',
        ]


def test_gemini_cli_keeps_what_was_rewound_or_compressed():
    call = {"id": "c", "name": "rm", "args": {}, "status": "cancelled"}
    summary = {"id": "3", "type": "user", "content": "<state_snapshot>So far"}
    lines = [
        {"sessionId": "s", "projectHash": "p"},
        {"id": "1", "type": "user", "content": [{"text": "Go"}]},
        {"id": "2", "type": "gemini", "content": "", "toolCalls": [call]},
        {"$rewindTo": "2"},
        {"$set": {"messages": [summary]}},
    ]
    assert story(lines) == [
        "user: Go",
        "assistant (rewound) calls rm: {}",
        "tool (rewound): [error] cancelled",
        "summary: <state_snapshot>So far",
    ]
