"""Claude Code's sessions: subagents, compaction, bookkeeping, and the files beside them."""

from pathlib import Path

import pytest

from ruverbench_cli.benchmark.catalog import load_tasks
from ruverbench_cli.core.errors import InputError
from ruverbench_cli.inputs.logs.reading import read_file, read_value
from tests.support.conversations import plain_lines, saved
from tests.support.files import write


def line(role, content, **fields):
    return {"type": role, "sessionId": "s", "message": {"role": role, "content": content}} | fields


def attachment(kind, **fields):
    return {"type": "attachment", "sessionId": "s", "attachment": {"type": kind, **fields}}


def story(reading):
    (transcript,) = reading.transcripts
    return plain_lines(transcript)


def cases_in(folder):
    return list(load_tasks(None, Path(folder), write("rules.md", "- Says done\n")).by_id)


RESULT = [{"type": "tool_result", "tool_use_id": "c", "content": "Found"}]
MAIN = [
    line("user", "Go"),
    line("assistant", [{"type": "tool_use", "id": "c", "name": "Task", "input": {}}]),
    line("user", RESULT, toolUseResult={"agentId": "x1"}),
    line("assistant", "Done"),
]
SIDE = [line("user", "Look", isSidechain=True), line("assistant", "Seen", isSidechain=True)]


@pytest.mark.parametrize("folder", ["", "run/subagents/", "s/subagents/", "s/subagents/deeper/"])
def test_a_subagents_file_is_read_with_its_session(folder):
    saved(SIDE, f"logs/{folder}agent-x1.jsonl")
    saved([line("user", "Warmup", isSidechain=True)], f"logs/{folder}agent-x2.jsonl")
    write("logs/s/subagents/agent-x1.meta.json", '{"agentType": "Explore"}')
    write("logs/sessions-index.json", '{"entries": []}')
    reading = read_file(saved(MAIN, "logs/run.jsonl"))
    assert story(reading) == [
        "user: Go",
        "assistant calls Task: {}",
        "program (subagent x1): Look",
        "assistant (subagent x1): Seen",
        "tool: Found",
        "assistant: Done",
    ]
    assert reading.notes.left_out == {"the program's own subagents": 1}
    assert cases_in("logs") == ["run"]


def test_no_file_goes_unseen_for_its_name_alone():
    saved(MAIN, "logs/agent-1.jsonl")
    saved([each | {"sessionId": "gone"} for each in SIDE], "logs/agent-2.jsonl")
    saved(MAIN, "logs/subagents/a.jsonl")
    assert sorted(cases_in("logs")) == ["agent-1", "agent-2", "subagents/a"]


def test_a_missing_subagent_is_said_and_a_damaged_one_is_an_error():
    path = saved(MAIN, "run.jsonl")
    assert "subagent's own log is missing" in read_file(path).warnings[0]
    saved([*SIDE, {"type": "user"}], "run/subagents/agent-x1.jsonl")
    with pytest.raises(InputError, match=r"agent-x1\.jsonl:3: .*no field 'message'"):
        read_file(path)


def test_a_subagent_in_the_background_keeps_its_time():
    main = [each | {"timestamp": time} for each, time in zip(MAIN, "1236", strict=True)]
    side = [each | {"agentId": "x1", "timestamp": "5"} for each in SIDE]
    assert story(read_value(main + side))[2:] == [
        "tool: Found",
        "program (subagent x1): Look",
        "assistant (subagent x1): Seen",
        "assistant: Done",
    ]


def test_subagents_without_names_are_told_apart():
    starts = [SIDE[0] | {"uuid": name} for name in "ab"]
    ends = [SIDE[1] | {"parentUuid": name} for name in "ab"]
    (transcript,) = read_value([MAIN[0], *starts, *ends, MAIN[3]]).transcripts
    assert [turn.subagent for turn in transcript.messages] == ["", "1", "1", "2", "2", ""]


def test_a_summary_is_not_the_user_speaking():
    boundary = {"type": "system", "subtype": "compact_boundary", "content": "Compacted"}
    for mark in ("isCompactSummary", "isSynthetic"):
        reading = read_value([boundary, line("user", "So far", **{mark: True}), MAIN[0]])
        assert story(reading) == ["summary: So far", "user: Go"]
        assert reading.transcripts[0].first_user_turn == "Go"


def test_what_is_added_between_turns():
    reading = read_value(
        [
            MAIN[0],
            attachment("queued_command", prompt="Stop"),
            attachment("queued_command", prompt="Built", commandMode="task-notification"),
            attachment("nested_memory", content="Use tabs"),
            attachment("todo_reminder", content=[]),
            {"type": "novelty", "text": "New"},
        ]
    )
    assert story(reading)[1:] == [
        "user: Stop",
        "program: Built",
        'program: {"type":"nested_memory","content":"Use tabs"}',
    ]
    assert (reading.notes.left_out, reading.notes.unknown_records) == (
        {"todo_reminder attachments": 1},
        {"novelty": 1},
    )


def test_the_task_is_not_a_local_command():
    def task(*lines):
        return read_value(list(lines)).transcripts[0].first_user_turn

    cleared = [
        line("user", "Caveat: local commands", isMeta=True),
        line("user", "<command-name>/clear</command-name>"),
        line("user", "<local-command-stdout></local-command-stdout>"),
    ]
    init = [line("user", "<command-name>/init"), line("user", "Write notes", isMeta=True)]
    assert task(*cleared, MAIN[0]) == "Go"
    assert task(*cleared, *init) == "<command-name>/init\nWrite notes"


def test_a_resumed_session_is_one_transcript():
    earlier = [MAIN[0] | {"uuid": "a"}, MAIN[3] | {"uuid": "b", "parentUuid": "a"}]
    later = line("user", "More", sessionId="s2", uuid="c", parentUuid="b")
    reading = read_file(saved([*earlier, *earlier, later], "log.jsonl"))
    assert story(reading) == ["user: Go", "assistant: Done", "user: More"]
    assert reading.transcripts[0].id == "s2"


def test_the_real_folder(shared):
    folder = shared / "agent-logs" / "claude-code"
    assert cases_in(folder) == ["agent_session", "compaction_session", "pomodoro"]
    assert 'assistant (subagent atest01) calls Bash: {"command":"ls -la"}' in story(
        read_file(folder / "agent_session.jsonl")
    )
    assert story(read_file(folder / "compaction_session.jsonl"))[2].startswith("summary: ")


def test_a_session_in_which_the_agent_never_replied_earns_nothing(cli, server):
    failed = line("assistant", "Invalid API key", isApiErrorMessage=True)
    saved(MAIN[:1] + MAIN[3:], "logs/ran.jsonl")
    saved([line("user", "<command-name>/clear</command-name>")], "logs/cleared.jsonl")
    saved([MAIN[0], failed], "logs/failed.jsonl")
    rules = write("rules.md", "- Does not push\n")
    judged = cli("judge", "--checklist", rules, "--responses", "logs", *server.flags, code=3)
    assert len(server.requests) == 1
    assert judged.err.count("a transcript with no reply") == 1
    assert story(read_file(Path("logs/failed.jsonl"))) == ["user: Go", "system: Invalid API key"]
    assert "never replied" in cli("show", "logs/failed.jsonl").out
