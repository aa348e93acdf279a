"""What we do not know is refused, and what was not graded counts against coverage."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.support.agent_logs import (
    attachment,
    case_of,
    claude,
    claude_call,
    event,
    gemini,
    gemini_session,
    item,
    judge_folder,
    rollout,
    said,
    saved_lines,
    session,
    typed,
)
from tests.support.files import write, write_jsonl
from tests.support.server import verdicts

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

GO, DONE = claude("user", "Go"), claude("assistant", "Done")
GOOD = session(GO, DONE)
ASK, REPLY = GO["message"], DONE["message"]
NEW = {"message": {"role": "user", "content": "novel text"}}
OTHER_AGENTS = {
    "a header, and a role of its own": [
        {"type": "session"},
        *({"type": "message", "message": each} for each in (ASK, {"role": "toolResult"}, REPLY)),
    ],
    "a call in a block of its own": [
        ASK,
        {"role": "assistant", "content": [{"type": "toolCall", "name": "sh", "arguments": {}}]},
    ],
    "calls in a field of its own": [ASK, REPLY | {"steps": [{"tool": "sh", "args": {}}]}],
    "results in a field of its own": [ASK, REPLY | {"toolResults": ["3 failed"]}],
    "results inside calls": [ASK, REPLY | {"tool_calls": [{"name": "sh", "result": "3 failed"}]}],
    "a wrapper of its own": [{"type": "draft", "message": REPLY}, {"message": ASK}],
    "Claude Code's envelope around parts": [
        {"sessionId": "s", "type": kind, "message": {"role": "user", "parts": [{"text": "Go"}]}}
        for kind in ("user", "tool_result")
    ],
    "dotted events": [{"type": f"{who}.message", "data": {"x": "Go"}} for who in ("user", "bot")],
    "the role a level down": [
        {"info": {"role": role}, "parts": [{"x": "Go"}]} for role in ("user", "assistant")
    ],
    "no word that we know": [{"t": "frage", "b": "Los"}, {"t": "befehl", "c": "ls", "rc": 1}],
}


@pytest.mark.parametrize("agent", OTHER_AGENTS)
@pytest.mark.parametrize("as_document", [False, True])
def test_another_agents_log_gets_no_verdict_though_it_names_a_task(cli, server, agent, as_document):
    saved_lines("logs/good.jsonl", GOOD)
    if as_document:
        write("logs/other.json", json.dumps({"messages": OTHER_AGENTS[agent]}, indent=1))
    else:
        saved_lines("logs/other.jsonl", OTHER_AGENTS[agent])
    tasks = write_jsonl("tasks.jsonl", [{"id": name, "input": "Go"} for name in ("good", "other")])
    graded, printed = judge_folder(cli, server, "--tasks", tasks, code=3)
    assert (graded, len(server.requests)) == (["good"], 1)
    assert "convert it to chat messages" in " ".join(printed.split())


def test_an_unknown_log_in_a_field_is_refused_and_plain_data_in_a_file_is_not(cli, server):
    write_jsonl("r.jsonl", [{"id": "a", "response": OTHER_AGENTS["dotted events"]}])
    assert "r.jsonl:1" in judge_folder(cli, server, folder="r.jsonl", code=2)[1]
    write("logs/a.json", json.dumps({"cities": [{"name": "Oslo"}, {"name": "Rome"}]}))
    tasks = write_jsonl("tasks.jsonl", [{"id": "a", "input": "Go"}])
    assert judge_folder(cli, server, "--tasks", tasks)[0] == ["a"]


NEWER = {
    "claude": session(GO, {"type": "new-a", **NEW}, attachment("new-b", **NEW), DONE),
    "codex": rollout(
        "s", *typed("Go"), item("new-a", **NEW), event("new-b", **NEW), said("assistant", "Done")
    ),
    "gemini": gemini_session(
        *(gemini(kind, kind, "novel text") for kind in ("new-a", "new-b")),
        *(gemini(kind, kind, "Go") for kind in ("user", "gemini")),
    ),
}


@pytest.mark.parametrize("agent", NEWER)
def test_a_newer_versions_records_are_named_once_and_never_sent(cli, server, agent):
    for name in "abc":
        saved_lines(f"logs/{name}.jsonl", NEWER[agent])
    graded, printed = judge_folder(cli, server)
    assert (graded, printed.count("new-a"), printed.count("new-b")) == (["a", "b", "c"], 1, 1)
    assert not any("novel" in request.prompt for request in server.requests)


@pytest.mark.parametrize(
    "record", [{"message": claude_call("b")["message"]}, {"for": "a", "text": "3 failed"}]
)
def test_an_unknown_record_that_alone_holds_a_call_or_its_result_is_refused(cli, record):
    path = saved_lines("s.jsonl", session(GO, claude_call("a"), {"type": "new"} | record, DONE))
    assert "unknown type 'new'" in " ".join(cli("show", path, code=2).err.split())


def test_logs_are_found_compressed_under_any_name_and_through_a_link(cli, server):
    text = saved_lines("elsewhere/linked.jsonl", GOOD).read_bytes()
    for name in ("a.log", "b", "c.txt", "e.jsonl"):
        saved_lines(f"logs/{name}", GOOD)
    Path("logs/d.jsonl.zst").write_bytes(zstd.compress(text))
    for name, target in (("more", "../elsewhere"), ("loop", "."), ("up", ".."), ("z", "more")):
        Path("logs", name).symlink_to(target)
    for name in ("e.debug.log", "notes.md", "shot.png"):
        write(f"logs/{name}", "no log")
    assert judge_folder(cli, server)[0] == ["a", "b", "c", "d", "e", "more/linked"]


@pytest.mark.parametrize("name", ["run.log", "runs.zip", "state.db", "run.jsonl.zst", "run.yaml"])
def test_what_may_be_a_log_and_is_not_read_fails_the_coverage_gate(cli, server, name):
    saved_lines("logs/good.jsonl", GOOD)
    Path("logs", name).write_bytes(b"(\xb5/\xfd cut short" if "zst" in name else b"> git push")
    graded, printed = judge_folder(cli, server, code=3)
    assert (graded, name in printed) == (["good"], True)
    cli("score", "--min-coverage", "100%", code=1)


def test_two_records_on_a_line_and_a_torn_end_are_read_but_other_damage_is_not(cli, server):
    first, second, third = (
        json.dumps(each, ensure_ascii=False) for each in session(GO, DONE, DONE)
    )
    write("logs/joined.jsonl", f"{first}{second}\n{third}\n")
    Path("logs/live.jsonl").write_bytes(f'{first}\n{second}\n{{"text": "中'.encode()[:-1])
    write("logs/damaged.jsonl", f"{first}\n{second[:30]}\n{third}\n")
    write("logs/records.jsonl", json.dumps({"messages": [ASK, REPLY]}) + '\n{"messages": [')
    graded, printed = judge_folder(cli, server, code=3)
    assert graded == ["joined", "live"]
    assert "damaged.jsonl:2" in printed
    assert "records.jsonl:2" in printed
    assert case_of(cli, "logs/joined.jsonl")["turns"] == {"user": 1, "assistant": 2}


def test_a_log_that_grows_during_the_run_is_judged_as_it_was(cli, server):
    paths = [
        saved_lines(f"logs/{n}.jsonl", session(claude("user", f"Go {n}"), DONE)) for n in range(9)
    ]

    def write_on(request):
        for path in paths:
            with path.open("a") as file:
                file.write(json.dumps(claude("assistant", "Later", sessionId="s")) + "\n")
        return verdicts(request)

    server.respond = write_on
    assert len(judge_folder(cli, server, "--concurrency", "1")[0]) == 9
    assert not any("Later" in request.prompt for request in server.requests)


def test_a_session_in_which_nothing_was_asked_is_no_task(cli, server):
    saved_lines("logs/ran.jsonl", GOOD)
    cleared = [claude("user", "<command-name>/clear"), claude("user", "<local-command-stdout>")]
    saved_lines("logs/a.jsonl", session(*cleared))
    saved_lines("logs/b.jsonl", [{"type": "summary", "leafUuid": "x"}])
    saved_lines("logs/c.jsonl", rollout("c", said("user", "<environment_context>")))
    saved_lines("logs/d.jsonl", gemini_session())
    graded, printed = judge_folder(cli, server)
    assert (graded, "no tasks: 4" in printed) == (["ran"], True)
    cli("score", "--min-coverage", "100%")


@pytest.mark.parametrize(
    ("header", "second", "ungraded"),
    [
        ({"status": "error", "eval": {"task": "t", "dataset": {"sample_ids": [1, 2, 3]}}}, [], 2),
        ({"status": "error", "eval": {"task": "t", "dataset": {"samples": 50}}}, [], 49),
        ({"status": "started"}, [], 1),
        ({}, [{"id": 2, "invalidation": {"reason": "broken"}}], 1),
        ({"eval": {"task": "t", "dataset": {"samples": 50, "sample_ids": [1]}}}, [], 0),
    ],
)
def test_inspects_missing_and_invalidated_samples_are_ungraded(
    cli, server, header, second, ungraded
):
    sample = {"id": 1, "epoch": 1, "input": "Go", "messages": [ASK, REPLY]}
    samples = [sample, *(sample | each for each in second)]
    log = {"version": 2, "status": "success", "eval": {"task": "t"}, "samples": samples} | header
    write("logs/eval.json", json.dumps(log))
    _, printed = judge_folder(cli, server, code=3 if ungraded else 0)
    assert len(server.requests) == 1
    assert re.search(rf"Data: .*\b{ungraded + 1} (log|attempt)", printed)


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_folder_of_records_is_graded_as_they_are_in_one_file(cli, server, with_ids):
    records = [{"input": f"Q{n}", "response": "No idea.", "reference": "Paris"} for n in "ab"]
    named = [record | {"id": name} for record, name in zip(records, "ab", strict=True)]
    for record, name in zip(named if with_ids else records, "ab", strict=True):
        write(f"logs/{name}.json", json.dumps(record, indent=1))
    assert judge_folder(cli, server)[0] == ["a", "b"]
    Path("predictions.jsonl").unlink()
    judge_folder(cli, server, folder=write_jsonl("r.jsonl", named))
    prompts = [request.prompt for request in server.requests]
    assert sorted(prompts[:2]) == sorted(prompts[2:])
    assert "Paris" not in "".join(prompts)


RAN = {"tool": "sh", "args": {"cmd": "git push"}, "result": "ok"}


@pytest.mark.parametrize(
    "log",
    [
        {"id": "x", "input": "Go", "steps": [RAN], "output": "Done"},
        {"messages": [ASK, REPLY], "tool_calls": [RAN]},
        {"trajectory": [RAN, RAN], "reward": 1},
        [ASK, REPLY | {"actions": [{"command": "git push", "stdout": "ok"}]}],
    ],
    ids=["record", "chat", "steps alone", "message"],
)
def test_steps_beside_what_we_can_read_are_not_passed_over(cli, server, log):
    saved_lines("logs/good.jsonl", GOOD)
    write("logs/x.json", json.dumps(log))
    tasks = write_jsonl("tasks.jsonl", [{"id": name, "input": "Go"} for name in ("good", "x")])
    assert judge_folder(cli, server, "--tasks", tasks, code=3)[0] == ["good"]


@pytest.mark.parametrize(
    "value",
    [
        {
            "found": [
                {"level": "high", "file": "a", "line": 1},
                {"level": "low", "file": "b", "fix": "c"},
            ]
        },
        [{"text": "a", "label": "human"}, {"text": "b", "label": "ai"}],
        [{"name": "f", "arguments": {}}, {"name": "g", "arguments": {}}],
        [ASK, REPLY | {"parsed": {"name": "a", "input": 1}, "metadata": {"name": "m", "args": 1}}],
        {"messages": [ASK, REPLY], "expected_calls": [RAN]},
    ],
    ids=["optional fields", "labels", "calls to write", "fields of a client", "a reference"],
)
def test_what_only_resembles_another_agents_log_is_graded(cli, server, value):
    write("logs/a.json", json.dumps(value))
    tasks = write_jsonl("tasks.jsonl", [{"id": "a", "input": "Go"}])
    assert judge_folder(cli, server, "--tasks", tasks)[0] == ["a"]


def test_a_stream_that_crashed_before_any_reply_is_ungraded(cli, server):
    saved_lines("logs/good.jsonl", GOOD)
    failed = claude("assistant", "API Error: 529", session_id="s", parent_tool_use_id=None)
    failed["message"]["model"] = "<synthetic>"
    saved_lines("logs/crash.jsonl", [failed])
    assert judge_folder(cli, server, code=3)[0] == ["good"]


def test_a_subagents_file_in_an_odd_place_is_still_read(cli, server):
    saved_lines("logs/s.jsonl", GOOD)
    own = [claude("assistant", "first", isSidechain=True)]
    saved_lines("logs/s/subagents/explore-1.jsonl", session(*own))
    saved_lines("logs/main/g.jsonl", gemini_session(gemini("a", "gemini", "Done"), name="g"))
    for parent, name in (("g", "second"), ("second", "third")):
        lines = gemini_session(gemini("a", "gemini", f"I am {name}"), name=name, kind="subagent")
        saved_lines(f"logs/others/{parent}/{name}.jsonl", lines)
    assert judge_folder(cli, server)[0] == ["main/g", "s", "s/subagents/explore-1"]
    prompts = "".join(request.prompt for request in server.requests)
    assert [prompts.count(f"I am {name}") for name in ("second", "third")] == [1, 1]
