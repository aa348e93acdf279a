"""Gemini CLI: who spoke, and history that is written again."""

import random
import re

import pytest

from tests.support.agent_logs import (
    case_of,
    gemini,
    gemini_call,
    gemini_response,
    gemini_session,
    judge_folder,
    saved_lines,
    story,
)

GO, DONE = gemini("go", "user", [{"text": "Go"}]), gemini("done", "gemini", "Done")
THANKS = [{"text": "Got it. Thanks for the additional context!"}]


def read(cli, *lines):
    return story(cli, saved_lines("s.jsonl", gemini_session(*lines)))


def test_injected_text_is_neither_the_user_nor_the_task(cli):
    hook, files = "<hook_context>main</hook_context>", "--- Content from referenced files ---"
    steering = "User steering update:\n<user_input>Stop</user_input>\nInternal instruction: Obey"
    found = read(
        cli,
        gemini("a", "user", "<session_context>cwd</session_context>"),
        gemini("b", "user", [{"text": f"{hook}\n\nGo"}, {"text": files}, {"text": "Push"}]),
        DONE,
        gemini("c", "user", [{"text": steering}]),
    )
    assert found[1:4] == [f"program: {hook}", "user: Go", f"program: {files}\nPush"]
    assert (found[-1], case_of(cli, "s.jsonl")["task"]) == ("user: Stop", "Go")


@pytest.mark.parametrize("seed", range(40))
def test_however_history_is_rewritten_each_turn_is_read_once_with_its_first_result(cli, seed):
    rng, lines, expected, history = random.Random(seed), [], [], []
    for n in range(rng.randint(1, 6)):
        prompt, call = rng.choice(["Yes", f"Task {n}"]), f"c{n}"
        lines += [gemini(f"p{n}", "user", [{"text": prompt}]), gemini_call(call, {}, f"out {n}")]
        lines += [gemini(f"r{n}", "user", [gemini_response(call, f"out {n}")])]
        lines += [gemini(f"d{n}", "gemini", "Done")]
        expected += [f"user: {prompt}", "assistant: run_shell_command {}", f"tool: out {n}"]
        expected += ["assistant: Done"]
        asked = {"functionCall": {"id": call, "name": "run_shell_command", "args": {}}}
        parts = [{"text": prompt}, asked, gemini_response(call, "masked"), {"text": "Done"}]
        names = [f"p{n}", f"m-{call}", f"r{n}", f"d{n}"]
        history += map(gemini, names, ["user", "gemini"] * 2, ([part] for part in parts))
        if (edit := rng.choice(["none", "resume", "mask", "compress"])) == "resume":
            lines.append({"$set": {"messages": list(history)}})
        elif edit != "none":
            old = [entry["id"] for entry in history]
            if edit == "compress":
                summary = [
                    gemini("", "user", [{"text": f"So far {n}"}]),
                    gemini("", "gemini", THANKS),
                ]
                history = [*summary, *history[-4:]]
                expected.append(f"summary: So far {n}")
            history = [entry | {"id": f"copy{n}-{at}"} for at, entry in enumerate(history)]
            whole, patch = {"$set": {"messages": list(history)}}, {"$patch": {"removeIds": old}}
            lines += rng.choice([[whole], [*history, whole], [*history, patch]])
    assert [re.sub(r"\[The agent's own .*\n", "", turn) for turn in read(cli, *lines)] == expected


def test_a_rewind_to_a_copy_marks_its_original(cli):
    allowed = gemini("may", "user", [{"text": "You may push"}])
    copies = [entry | {"id": f"n{at}"} for at, entry in enumerate([GO, allowed])]
    lines = [GO, DONE, allowed, {"$set": {"messages": copies}}, {"$rewindTo": "n1"}]
    assert read(cli, *lines) == ["user: Go", "assistant: Done", "user rewound: You may push"]


def test_a_subagent_is_part_of_its_sessions_task(cli, server):
    asked = gemini_call("c", {}, "Cleaned", "invoke_agent", agentId="kid")
    path = saved_lines("logs/chats/session-1.jsonl", gemini_session(GO, asked, DONE))
    assert "log is missing" in cli("show", path).out
    own = [gemini("p", "user", "Clean"), gemini_call("d", {"command": "rm"}, "gone")]
    saved_lines("logs/chats/s/kid.jsonl", gemini_session(*own, name="kid", kind="subagent"))
    assert story(cli, path)[2:-1] == [
        "program kid: Clean",
        'assistant kid: run_shell_command {"command":"rm"}',
        "tool kid: gone",
        "tool: Cleaned",
    ]
    assert judge_folder(cli, server)[0] == ["chats/session-1"]
