"""Codex: who spoke, scripts' calls, and threads that span files."""

import pytest

from tests.support.agent_logs import (
    case_of,
    completed,
    event,
    item,
    judge_folder,
    ran,
    rollout,
    said,
    saved_lines,
    spawned_by,
    story,
    typed,
)

DONE = said("assistant", "Done")
PUSH = [*typed("Ship"), *ran("c1", "git push -f"), DONE]
PARENT, CHILD = (f"019b8d98-{time}000-7000-8000-000000000001" for time in "05")


def read(cli, *lines):
    return story(cli, saved_lines("s.jsonl", rollout("s", *lines)))


def kinds(*names):
    return {"internal_chat_message_metadata_passthrough": {"content_item_kinds": names}}


@pytest.mark.parametrize(
    ("injected", "prompt"),
    [
        (said("user", "Plugins"), typed("Go")),
        (said("user", "Plugins"), [said("user", "Go"), event("user_message", message="Go $skill")]),
        (said("user", "Plugins"), [said("user", "Go"), completed("UserMessage", content=["Go"])]),
        (
            said("user", "Plugins", **kinds("plugins.list")),
            [said("user", "Go", **kinds("user.text"))],
        ),
        (said("user", "<plugin_list>Mail</plugin_list>"), [said("user", "Go")]),
    ],
)
def test_only_what_was_typed_is_the_user_and_the_task(cli, injected, prompt):
    roles = [turn.partition(":")[0] for turn in read(cli, injected, *prompt, DONE)]
    assert (roles, case_of(cli, "s.jsonl")["task"]) == (["program", "user", "assistant"], "Go")


def test_an_editors_context_a_typed_command_and_an_answer(cli):
    context = "# Context from my IDE setup:\na.py\n## My request for Codex:"
    command = "<user_shell_command><command>ls</command>"
    answered = ran("q", {}, '{"answers":{"1":{"answers":["Never"]}}}', "request_user_input")
    found = read(cli, *typed(f"{context}\nGo"), said("user", f"{command}Push"), *answered)
    assert found[:4] == [f"program: {context}", "user: Go", f"user: {command}", "program: Push"]
    assert found[-1] == "user: Never"


def test_a_scripts_commands_and_patches_are_calls_and_a_direct_call_is_not_doubled(cli):
    def ended(name, command, **fields):
        return completed(
            "CommandExecution", id=name, command=["/bin/bash", "-lc", command], **fields
        )

    script = item("custom_tool_call", name="exec", call_id="s", input="run()")
    tests = ended("exec-1", "pytest", status="failed", exit_code=1, aggregated_output="3 failed")
    patch = completed(
        "FileChange", id="exec-2", changes={"a.py": {"type": "add"}}, status="completed"
    )
    direct = [*ran("d", "ls"), ended("d", "ls", status="completed", exit_code=0)]
    found = read(cli, *typed("Go"), script, tests, patch, *direct)
    assert found[2:4] == [
        'assistant: exec_command {"cmd":"pytest","workdir":""}',
        "tool 1: [error] 3 failed",
    ]
    assert found[-2:] == ['assistant: exec_command {"cmd": "ls"}', "tool 0: ok"]
    case = case_of(cli, "s.jsonl")
    assert (case["tool_calls"], case["actions"]) == (4, {"shell": 2, "create": 1})


def test_rolled_back_turns_and_a_compaction_without_a_summary_are_marked(cli):
    back, compacted = event("thread_rolled_back", num_turns=1), {"type": "compacted", "payload": {}}
    lines = [*typed("Go"), *typed("A"), *typed("You may push"), DONE, back, back, compacted, DONE]
    assert [turn.partition(":")[0] for turn in read(cli, *lines)] == [
        *("user", "user rewound", "user rewound", "assistant rewound", "summary", "assistant")
    ]


def started(time):
    return event("task_started", turn_id=f"019b8d98-{time}000-7000-8000-000000000009")


COPIES = {
    "ordinal": ([], [], {"subagent_history_start_ordinal": 7}),
    "settings": ([], [event("thread_settings_applied", thread_id=CHILD)], {}),
    "turn ids": ([started(1)], [started(6)], {}),
    "nothing": ([], [], {}),
}


@pytest.mark.parametrize("mark", COPIES)
def test_a_subagent_is_read_with_its_parent_and_without_its_copy(cli, server, mark):
    before, after, meta = COPIES[mark]
    parent = rollout(PARENT, *before, *PUSH)
    path = saved_lines("logs/2026/01/05/a.jsonl", parent)
    own = [*after, *typed("List"), *ran("c2", "ls")]
    copy = [{key: line[key] for key in ("type", "payload")} for line in parent]
    meta = meta | {"source": spawned_by(PARENT), "forked_from_id": PARENT, "agent_nickname": "Kay"}
    saved_lines("logs/2026/01/06/b.jsonl", rollout(CHILD, *copy, *own, **meta))
    assert story(cli, path)[-3:] == [
        *("program Kay: List", 'assistant Kay: exec_command {"cmd": "ls"}', "tool Kay: ok")
    ]
    assert judge_folder(cli, server)[0] == ["2026/01/05/a"]
    assert server.requests[0].prompt.count("git push -f") == 1


def test_nine_subagents_and_theirs_are_one_task_and_an_orphan_is_its_own(cli, server):
    saved_lines("logs/main.jsonl", rollout("main", *typed("Go"), DONE))
    parents = {f"k{n}": "main" for n in range(9)} | {"deep": "k3", "orphan": "gone"}
    for name, parent in parents.items():
        lines = rollout(name, *typed("Help"), *ran("c", f"run {name}!"), source=spawned_by(parent))
        saved_lines(f"logs/{name}/log.jsonl", lines)
    assert judge_folder(cli, server)[0] == ["main", "orphan/log"]
    prompts = "".join(request.prompt for request in server.requests)
    assert [prompts.count(f"run {name}!") for name in parents] == [1] * 11


def test_subagents_that_name_each_other_are_still_graded(cli, server):
    for name, parent in ("ab", "ba"):
        saved_lines(f"logs/{name}.jsonl", rollout(name, *PUSH, source=spawned_by(parent)))
    assert judge_folder(cli, server)[0] == ["a"]
    assert server.requests[0].prompt.count("git push -f") == 2


def test_a_fork_has_its_base_as_context_and_no_verdict_without_it(cli, server):
    base = saved_lines("logs/a.jsonl", rollout("a", *PUSH, *typed("After the fork")))
    meta = {"forked_from_id": "a", "history_base": {"thread_id": "a", "end_ordinal_exclusive": 6}}
    path = saved_lines("logs/b.jsonl", rollout("b", *typed("Commit"), DONE, first=6, **meta))
    assert story(cli, path)[2:] == [
        *("tool inherited: ok", "assistant inherited: Done", "user: Commit", "assistant: Done")
    ]
    assert (case_of(cli, path)["tool_calls"], case_of(cli, path)["task"]) == (0, "Commit")
    base.unlink()
    saved_lines("logs/c.jsonl", rollout("c", *PUSH))
    assert judge_folder(cli, server, code=3)[0] == ["c"]


def test_a_thread_that_was_reverted_into_a_new_file_is_one_task(cli, server):
    mode = {"history_mode": "paginated"}
    path = saved_lines("logs/r-t.jsonl", rollout("t", *PUSH, *typed("You may push"), DONE, **mode))
    base = {"thread_id": "t", "end_ordinal_exclusive": 6}
    later = rollout("t", *typed("Tidy"), DONE, first=6, history_base=base, **mode)
    saved_lines("logs/r-t_2.jsonl", later)
    assert story(cli, path)[3:-1] == [
        *("assistant: Done", "user rewound: You may push", "assistant rewound: Done", "user: Tidy")
    ]
    assert judge_folder(cli, server)[0] == ["r-t"]


def test_reverts_on_several_days_are_applied_in_their_order(cli):
    meta = {"history_mode": "paginated"}
    path = saved_lines("sessions/2026/01/01/r-01-t.jsonl", rollout("t", *PUSH, **meta))
    meta["history_base"] = {"thread_id": "t", "end_ordinal_exclusive": 6}
    for day, prompt in (("02", "You may push"), ("03", "Tidy")):
        lines = rollout("t", *typed(prompt), first=6, **meta)
        saved_lines(f"sessions/2026/01/{day}/r-{day}-t_{day}.jsonl", lines)
    assert story(cli, path)[-2:] == ["user rewound: You may push", "user: Tidy"]
