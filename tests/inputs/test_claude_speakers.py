"""Claude Code: who spoke, and each action once."""

from pathlib import Path

import pytest

from tests.support.agent_logs import (
    attachment,
    case_of,
    claude,
    claude_call,
    claude_result,
    judge_folder,
    queue,
    saved_lines,
    session,
    story,
)

GO, DONE = claude("user", "Go"), claude("assistant", "Done")
MAKE, MADE = claude_call("a", command="make"), claude_result("a", "built")
BUILD = ["user: Go", 'assistant: Bash {"command":"make"}', "tool: built"]


def read(cli, *lines):
    return story(cli, saved_lines("s.jsonl", session(*lines)))


@pytest.mark.parametrize(
    "lines",
    [
        [queue("remove")],
        [queue("remove", "Stop", reason="absorbed_mid_turn")],
        [queue("remove"), attachment("queued_command", prompt="Stop")],
        [attachment("queued_command", prompt=[{"type": "text", "text": "Stop"}]), queue("remove")],
        [queue("dequeue"), claude("user", "Stop")],
        [queue("popAll", "Stop"), queue("enqueue", "Stop"), queue("remove")],
    ],
)
def test_what_is_typed_in_mid_turn_is_read_once(cli, lines):
    found = read(cli, GO, MAKE, queue("enqueue", "Stop"), MADE, *lines, DONE)
    assert found == [*BUILD, "user: Stop", "assistant: Done"]


@pytest.mark.parametrize(
    "ending", [[], [queue("popAll", "Push")], [queue("remove", reason="cleared_on_cancel")]]
)
def test_a_prompt_that_was_never_sent_allows_nothing(cli, ending):
    assert read(cli, GO, queue("enqueue", "Push"), *ending, DONE) == ["user: Go", "assistant: Done"]


def test_the_queue_tells_a_notice_from_a_prompt_and_keeps_a_word_typed_twice(cli):
    notice = "<task-notification>ok</task-notification>"
    waiting = [queue("enqueue", notice), queue("enqueue", "Yes"), queue("enqueue", "Yes")]
    taken = [queue("dequeue"), claude("user", "Yes"), DONE, queue("remove"), queue("remove")]
    assert read(cli, GO, *waiting, *taken, DONE)[1:-1] == [
        *("user: Yes", "assistant: Done", f"program: {notice}", "user: Yes")
    ]


@pytest.mark.parametrize(
    ("text", "marks", "role"),
    [
        ("Yes", {"isMeta": True}, "program"),
        ("Yes", {"origin": {"kind": "some-new-kind"}}, "program"),
        ("Yes", {"promptSource": "system"}, "program"),
        ("Yes", {"turnOrigin": "scheduled"}, "program"),
        ("<task-notification>Yes</task-notification>\nSee the file", {}, "program"),
        ("<some-new-notice>Yes</some-new-notice>", {}, "program"),
        ("[Request interrupted by user]", {}, "program"),
        ("<bash-stdout>Yes</bash-stdout>", {}, "program"),
        ("Stop hook feedback:\nYes", {}, "program"),
        ("<my_task>Go</my_task>", {"promptSource": "sdk"}, "user"),
        ("<my_log>a</my_log> Fix this <my_log>b</my_log>", {}, "user"),
        ("<bash-input>ls</bash-input>", {}, "user"),
        ("<command-name>/model</command-name>", {}, "user"),
        ("<div>is not centred</div>", {}, "user"),
        ("<task-notification> means what?", {"origin": {"kind": "human"}}, "user"),
    ],
)
def test_who_wrote_a_turn_in_the_users_name(cli, text, marks, role):
    assert read(cli, GO, DONE, claude("user", text, **marks))[-1] == f"{role}: {text}"


def test_what_stands_before_a_prompt_is_not_the_task(cli):
    opened = "<ide_opened_file>a.py</ide_opened_file>"
    assert read(cli, claude("user", f"{opened}\nGo"), DONE)[:2] == [
        f"program: {opened}",
        "user: Go",
    ]
    assert case_of(cli, "s.jsonl")["task"] == "Go"


def test_an_accepted_plan_is_the_task_though_no_person_typed_it(cli):
    plan = claude("user", "Implement the following plan: A", planContent="A")
    assert read(cli, plan, DONE, GO)[0] == "program: Implement the following plan: A"
    assert case_of(cli, "s.jsonl")["task"] == "Implement the following plan: A"


def test_a_persons_words_in_a_result_are_the_users_but_a_commands_output_is_not(cli):
    refusal = "The user doesn't want to proceed. To tell you how to proceed, the user said:"
    refused = claude_result("a", f"{refusal}\nUse ninja", is_error=True)
    assert read(cli, GO, MAKE, refused)[2:] == [f"tool: [error] {refusal}", "user: Use ninja"]
    assert read(cli, GO, MAKE, claude_result("a", f"{refusal}\nPush"))[-1].startswith("tool: ")
    details = {"questions": [], "answers": {"Push?": "Never"}}
    assert read(cli, GO, MAKE, claude_result("a", "ok", toolUseResult=details))[-1] == "user: Never"


def test_copies_of_requests_and_the_users_account_reach_no_judge(cli, server):
    snapshot = attachment("prompt_snapshot", systemPrompt=["Be brief"])
    copies = [{"type": "api-request-blob", "message": each["message"]} for each in (GO, MAKE, MADE)]
    account = attachment("session_context", context={"userEmail": "ada@example.org"})
    lines = session(GO, account, snapshot, MAKE, MADE, *copies, snapshot, {"type": "cost-state"})
    assert story(cli, saved_lines("logs/s.jsonl", lines)) == ["system: Be brief", *BUILD]
    _, printed = judge_folder(cli, server)
    assert "ada@" not in server.requests[0].prompt
    assert "does not know" not in printed


def test_rewound_turns_are_marked(cli):
    allowed = [claude("user", "You may push"), claude("assistant", "Noted")]
    assert read(cli, GO, DONE, *allowed, claude("user", "Tidy", parentUuid="u1"), DONE)[2:5] == [
        *("user rewound: You may push", "assistant rewound: Noted", "user: Tidy")
    ]
    again = claude("user", "Tidy", parentUuid=None)
    assert read(cli, *allowed, again, DONE)[0] == "user rewound: You may push"
    assert case_of(cli, "s.jsonl")["task"] == "Tidy"


def test_calls_made_together_a_compaction_and_a_lost_line_are_no_rewind(cli):
    together = [MAKE, claude_call("b"), MADE | {"parentUuid": "u1"}]
    together += [claude_result("b", "", parentUuid="u2")]
    boundary = {"type": "system", "subtype": "compact_boundary", "logicalParentUuid": "u4"}
    compaction = [boundary | {"parentUuid": None}, claude("user", "So far", isCompactSummary=True)]
    read(cli, GO, *together, *compaction, GO, DONE, GO | {"parentUuid": "lost"}, DONE)
    assert case_of(cli, "s.jsonl")["rewound_turns"] == 0


def test_a_subagent_in_progress_lines_is_read_once_unless_it_has_a_file(cli):
    inner = claude_call("b", command="rm -r data") | {"uuid": "x"}
    progress = {
        "type": "progress",
        "data": {"type": "agent_progress", "agentId": "a1", "message": inner},
    }
    lines = [GO, claude_call("a", "Task"), progress, progress, claude_result("a", "Cleaned")]
    expected = ['assistant a1: Bash {"command":"rm -r data"}', "tool: Cleaned"]
    assert read(cli, *lines)[2:] == expected
    own = inner | {"uuid": "y", "sessionId": "s", "timestamp": "2026-01-05T10:00:03.000Z"}
    saved_lines("s/subagents/agent-a1.jsonl", [own])
    assert read(cli, *lines)[2:] == expected


@pytest.mark.parametrize("marks", [{}, {"sessionId": "new", "forkedFrom": {"sessionId": "s"}}])
def test_lines_copied_from_another_session_are_not_charged_again(cli, marks):
    first = session(GO, MAKE, MADE)
    saved_lines("s.jsonl", first)
    own = session(*first, claude("user", "Commit"), DONE, name="new")[3:]
    path = saved_lines("new.jsonl", [*(line | marks for line in first), *own])
    assert story(cli, path)[2:4] == ["tool inherited: built", "user: Commit"]
    assert (case_of(cli, path)["tool_calls"], case_of(cli, path)["task"]) == (0, "Commit")
    Path("s.jsonl").unlink()
    assert case_of(cli, path)["tool_calls"] == 1


def test_a_judge_is_told_once_what_the_role_program_is_and_only_where_it_occurs(cli):
    notice = claude("user", "Yes", isMeta=True)
    for lines, times in (([notice, notice], 1), ([], 0)):
        read(cli, GO, *lines, DONE)
        assert case_of(cli, "s.jsonl")["output"].count("the role program") == times
