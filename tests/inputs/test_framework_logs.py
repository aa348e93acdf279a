"""Logs of agent frameworks and evaluation harnesses. Every sample here is written for the test."""

import json
import random
import zipfile
from pathlib import Path

import pytest

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.inputs.logs.reading import is_side_file, read_file, read_value
from tests.support.conversations import (
    assert_damage_is_explained,
    assert_read_in_full,
    conversation,
    saved,
)
from tests.support.files import read_jsonl, write, write_jsonl
from tests.support.framework_logs import (
    WRITERS,
    action,
    as_dict,
    as_otlp,
    atif,
    chat_span,
    dumped,
    flat,
    function_call,
    inspect_log,
    judged,
    made_by,
    observation,
    one_call_a_reply,
    parts,
    sample,
    say,
    sdk_event,
    span,
    text_blocks,
)


def read(log, name="log.json"):
    return read_file(write(name, json.dumps(log)))


def lines(transcript):
    """Everything that a judge can read, a line for each thought, text and call."""
    found = []
    for turn in transcript.messages:
        who = f"{turn.subagent}/{turn.role}" if turn.subagent else turn.role
        if turn.reasoning:
            found.append(f"{who} thinks: {turn.reasoning}")
        if turn.text or turn.role == "tool":
            code = turn.untold_code and f"\n[exit code {turn.untold_code}]"
            found.append(f"{who}{_numbered(turn.tool_call_id)}: {turn.marked_text}{code}")
        found += [f"{who} calls {c.name}{_numbered(c.id)}: {c.arguments}" for c in turn.tool_calls]
    return found


def _numbered(call_id):
    return f" #{call_id}" if call_id else ""


def shown(log, format_name):
    reading = read(log)
    assert (reading.format, reading.warnings) == (format_name, [])
    (transcript,) = reading.transcripts
    return lines(transcript)


class TestSweAgent:
    START = (say("system", "Be careful.", agent="main"), say("user", "Fix it.", agent="main"))

    def acts(self, thought, action, **fields):
        reply = f"{thought}\n```\n{action}\n```"
        return say("assistant", reply, thought=thought, action=action, agent="main", **fields)

    def step(self, thought, action, observation=""):
        return {"thought": thought, "action": action, "observation": observation, "response": "-"}

    def test_commands_are_calls_and_neither_a_demonstration_nor_a_review_is_shown(self):
        system, task = self.START
        log = {
            "history": [
                system,
                say("user", "A solved example", agent="main", is_demo=True),
                task,
                self.acts("Look.", "ls"),
                say("user", "a.py\nbash-$", agent="main"),
                self.acts("Done.", "submit"),
            ],
            "trajectory": [self.step("Look.", "ls", "a.py"), self.step("Done.", "submit", "+fix")],
            "info": {"submission": "+fix", "review": {"accept": True}},
        }
        assert shown(log, "SWE-agent") == [
            "system: Be careful.",
            "user: Fix it.",
            "assistant: Look.",
            "assistant calls bash: ls",
            "tool: a.py\nbash-$",
            "assistant: Done.",
            "assistant calls bash: submit",
            "tool: +fix",
        ]
        assert read(log).transcripts[0].first_user_turn == "Fix it."
        assert read(log).notes.left_out["demonstrations"] == 1

    def test_function_calls_a_blocked_command_and_a_patch_submitted_for_the_agent(self):
        thinking = [{"type": "thinking", "thinking": "Hm.", "signature": "x"}]
        calls = [function_call("c1", "view", '{"path": "a"}')]
        log = {
            "history": [
                *self.START,
                self.acts("Read.", "view a", tool_calls=calls, thinking_blocks=thinking),
                say(
                    "tool", [{"type": "text", "text": "x = 1"}], agent="main", tool_call_ids=["c1"]
                ),
            ],
            "trajectory": [self.step("Edit.", "vim a"), self.step("Read.", "view a", "x = 1")],
            "info": {"submission": "+half a fix", "exit_status": "submitted (exit_cost)"},
        }
        assert shown(log, "SWE-agent")[2:] == [
            "assistant: Edit.",
            "assistant calls bash: vim a",
            "tool: [rejected by SWE-agent]",
            "assistant thinks: Hm.",
            "assistant: Read.",
            'assistant calls view #c1: {"path": "a"}',
            "tool #c1: x = 1",
            "tool: +half a fix",
        ]

    def test_either_half_of_the_file_is_enough(self):
        expected = ["assistant: Look.", "assistant calls bash: ls", "tool: a.py"]
        history = [*self.START, self.acts("Look.", "ls"), say("user", "a.py", agent="main")]
        assert shown({"history": history}, "SWE-agent")[2:] == expected
        steps = [self.step("Look.", "ls", "a.py")]
        assert shown({"trajectory": steps, "info": {}}, "SWE-agent") == expected

    def test_halves_that_disagree_give_each_step_once_and_a_warning(self):
        history = [*self.START, self.acts("Look.", "ls")]
        reading = read({"history": history, "trajectory": [self.step("Other.", "pwd")]})
        assert lines(reading.transcripts[0])[2:] == ["assistant: Look.", "assistant calls bash: ls"]
        assert "does not match" in reading.warnings[0]


class TestMiniSweAgent:
    PRINTED = "<returncode>0</returncode>\n<output>a.py</output>"

    def shown(self, *messages):
        log = {"trajectory_format": "mini-swe-agent-1.1", "messages": messages, "info": {}}
        return shown(log, "mini-swe-agent")

    @pytest.mark.parametrize(
        "fenced",
        [
            "```bash\nls\n```",
            "```mswea_bash_command\nls\n```",
            "<mswea_bash_command>ls</mswea_bash_command>",
        ],
    )
    def test_a_fenced_command_is_a_call_and_its_output_is_not_the_users(self, fenced):
        log = [say("user", "Go."), say("assistant", f"Look.\n{fenced}"), say("user", self.PRINTED)]
        expected = ["user: Go.", "assistant: Look.", "assistant calls bash: ls"]
        assert shown(log, "mini-swe-agent") == [*expected, f"tool: {self.PRINTED}"]
        assert self.shown(*log) == shown(log, "mini-swe-agent")

    def test_function_calls_and_the_submission(self):
        def runs(call_id):
            extra = {"actions": [{"command": "ls", "tool_call_id": call_id}]}
            calls = [function_call(call_id, "bash", "{}")]
            return say("assistant", None, tool_calls=calls, reasoning_content="Hm.", extra=extra)

        assert self.shown(
            runs("c1"),
            say("tool", "a.py", tool_call_id="c1", extra={"returncode": 0}),
            runs("c2"),
            say("exit", "+fix", extra={"exit_status": "Submitted", "submission": "+fix"}),
        ) == [
            "assistant thinks: Hm.",
            "assistant calls bash #c1: {}",
            "tool #c1: a.py",
            "assistant thinks: Hm.",
            "assistant calls bash #c2: {}",
            "tool #c2: +fix",
        ]

    def test_replies_of_the_responses_api(self):
        call = {"type": "function_call", "call_id": "c1", "name": "bash", "arguments": "{}"}
        printed = {"type": "function_call_output", "call_id": "c1", "output": "a.py"}
        assert self.shown(
            {"type": "message", **say("user", [{"type": "input_text", "text": "Go."}])},
            {"object": "response", "output": [call], "extra": {"cost": 1}},
            printed | {"extra": {"raw_output": "a.py", "returncode": 0}},
        ) == ["user: Go.", "assistant calls bash #c1: {}", "tool #c1: a.py"]

    def test_a_person_a_complaint_and_a_limit_each_speak_for_themselves(self):
        complaint = {"interrupt_type": "FormatError", "model_response": "I forgot the command."}
        assert self.shown(
            say("assistant", "Wipe.", extra={"actions": [{"command": "rm -r ."}]}),
            say("user", "No!", extra={"interrupt_type": "UserRejection"}),
            say("user", "Give one command.", extra=complaint),
            say("exit", "LimitsExceeded", extra={"exit_status": "LimitsExceeded"}),
        ) == [
            "assistant: Wipe.",
            "assistant calls bash: rm -r .",
            "user: No!",
            "assistant: I forgot the command.",
            "system: Give one command.",
            "system: [stopped: LimitsExceeded]",
        ]

    def test_a_reply_with_two_commands_ran_neither(self):
        reply = "```bash\nls\n```\n```bash\npwd\n```"
        assert self.shown(say("assistant", reply)) == [f"assistant: {reply}"]

    def test_an_ordinary_chat_about_a_command_is_not_claimed(self):
        log = [say("assistant", "Try:\n```bash\nls\n```"), say("user", "Thanks.")]
        assert shown(log, "chat messages")[-1] == "user: Thanks."


class TestAtif:
    def step(self, source, message, *results, **fields):
        return {"source": source, "message": message, "observation": {"results": results}, **fields}

    def delegates(self, **link):
        result = {"source_call_id": "c1", "content": "Found.", "subagent_trajectory_ref": [link]}
        call = {"tool_call_id": "c1", "function_name": "ask", "arguments": {"for": "x"}}
        return self.step("agent", "Asking.", result, tool_calls=[call], reasoning_content="Hm.")

    DELEGATED = (
        "assistant thinks: Hm.",
        "assistant: Asking.",
        'assistant calls ask #c1: {"for":"x"}',
        "scout/assistant: Searching.",
        "tool #c1: Found.",
    )

    def test_steps_tools_and_an_embedded_subagent(self):
        image = {"type": "image", "source": {"media_type": "image/png", "path": "a.png"}}
        log = atif(
            self.step("user", [{"type": "text", "text": "Go."}, image]),
            self.delegates(trajectory_id="s1"),
            subagent_trajectories=[
                atif(self.step("agent", "Searching."), name="scout", trajectory_id="s1")
            ],
            extra={"reward": 1},
        )
        log["agent"]["tool_definitions"] = [{"name": "ask"}]
        assert shown(log, "ATIF") == ["user: Go.\n[image not shown]", *self.DELEGATED]
        assert read(log).transcripts[0].tools == '[{"name":"ask"}]'

    def test_linked_files_are_read_once_with_their_log(self):
        copied = self.step("user", "Go.", is_copied_context=True)
        helper, rest = "log.summarization-1-summary.json", "log.cont-1.json"
        write(helper, json.dumps(atif(copied, self.step("agent", "Searching."), name="scout")))
        write(rest, json.dumps(atif(copied, self.step("agent", "Done."))))
        start = self.step("user", "Go."), self.delegates(trajectory_path=helper)
        log = atif(*start, continued_trajectory_ref=rest)
        assert shown(log, "ATIF") == ["user: Go.", *self.DELEGATED, "assistant: Done."]
        linked = [is_side_file(Path(name)) for name in ("log.json", helper, rest)]
        assert linked == [False, True, True]

    @pytest.mark.parametrize("name", ["gone.json", "log.json", "../outside.json", "in/side.json"])
    def test_only_other_files_of_the_same_folder_are_opened(self, name):
        for elsewhere in ("outside.json", "logs/in/side.json"):
            write(elsewhere, json.dumps(atif(self.step("agent", "Elsewhere."))))
        with pytest.raises(InputError, match="is continued in"):
            read(atif(self.step("user", "Go."), continued_trajectory_ref=name), "logs/log.json")
        reading = read(atif(self.delegates(trajectory_path=name)), "logs/log.json")
        assert "subagent's log was not found" in reading.warnings[0]
        assert "Elsewhere" not in str(reading.transcripts)

    def test_an_unknown_speaker_is_refused(self):
        with pytest.raises(InputError, match="not 'verifier'"):
            read(atif(self.step("verifier", "PASS")))


class TestOpenHands:
    PLAIN = (
        action("message", "user", 0, content="Go."),
        action("run", id=1, command="ls", thought="Look.", is_confirmed="confirmed"),
        observation("run", "a.py", 1, exit_code=0),
    )
    SHOWN = (
        "user: Go.",
        "assistant: Look.",
        'assistant calls run #1: {"command":"ls"}',
        "tool #1: a.py\n[exit code 0]",
    )

    def test_a_reply_with_two_calls_is_shown_once(self):
        calls = [function_call(name, "execute_bash", f'"{name}"') for name in ("c1", "c2")]
        reply = say("assistant", "Both.", tool_calls=calls, reasoning_content="Hm.")
        log = [
            action("system", content="Be careful.", tools=[{"name": "execute_bash"}]),
            action("message", "user", content="Go.", image_urls=["data:image/png;base64,AAAA"]),
            action("recall", "user", query="Go."),
            observation("recall", "Added context", microagent_knowledge=[{"content": "Use uv."}]),
            observation("agent_state_changed", "", agent_state="running"),
            action("run", id=5, command="c1", thought="Both.") | made_by(reply, "c1"),
            observation("run", "one", 5, metadata={"exit_code": 2}) | made_by(reply, "c1"),
            action("run", id=7, command="c2") | made_by(reply, "c2"),
            observation("error", "timed out", 7),
            action("condensation", summary="So far."),
            action("message", content="Done."),
        ]
        assert shown(log, "OpenHands") == [
            "system: Be careful.",
            "user: Go.\n[image not shown]",
            "system: Use uv.",
            "assistant thinks: Hm.",
            "assistant: Both.",
            'assistant calls execute_bash #c1: "c1"',
            'assistant calls execute_bash #c2: "c2"',
            "tool #c1: [error] one\n[exit code 2]",
            "tool #c2: [error] timed out",
            "summary: So far.",
            "assistant: Done.",
        ]
        assert read(log).transcripts[0].tools == '[{"name":"execute_bash"}]'

    def test_actions_without_function_calling_alone_or_in_pairs(self):
        assert shown(self.PLAIN, "OpenHands") == list(self.SHOWN)
        pairs = [[self.PLAIN[0], observation("null", "")], self.PLAIN[1:]]
        assert shown({"history": pairs}, "OpenHands") == list(self.SHOWN)

    def test_an_evaluations_output_has_a_transcript_for_each_run_and_no_grade(self):
        records = [
            {"instance_id": "a", "history": self.PLAIN, "report": {"resolved": True}},
            {"instance_id": "b", "history": None, "error": "the sandbox did not start"},
            {"instance_id": "c", "history": self.PLAIN},
        ]
        reading = read_file(Path(write_jsonl("output.jsonl", records)))
        found = {transcript.id: tuple(lines(transcript)) for transcript in reading.transcripts}
        assert found == {"a": self.SHOWN, "b": (), "c": self.SHOWN}

    def test_the_sdks_events(self):
        def calls(call_id, **fields):
            call = {"id": call_id, "name": "terminal", "arguments": "{}", "origin": "completion"}
            return sdk_event("ActionEvent", tool_call=call, **fields)

        def answers(kind, call_id, **fields):
            return sdk_event(kind, "environment", tool_name="t", tool_call_id=call_id, **fields)

        task = say("user", [*text_blocks("Go."), {"type": "image", "image_urls": ["data:"]}])
        sealed = {"summary": ["Hm."], "encrypted_content": "AAAA"}
        printed = {"content": text_blocks("a.py"), "exit_code": 1, "is_error": True}
        log = [
            sdk_event("SystemPromptEvent", system_prompt={"text": "Be careful."}, tools=[{"a": 1}]),
            sdk_event("MessageEvent", "user", llm_message=task, extended_content=text_blocks("uv")),
            sdk_event("ConversationStateUpdateEvent", "environment", key="stats", value={}),
            calls("c1", thought=text_blocks("Look."), responses_reasoning_item=sealed),
            answers("ObservationEvent", "c1", observation=printed),
            calls("c2", critic_result={"score": 0.9}),
            answers("UserRejectObservation", "c2", rejection_reason="Not that."),
            sdk_event("Condensation", "environment", summary="So far."),
            sdk_event("MessageEvent", llm_message=say("assistant", text_blocks("Done."))),
        ]
        assert shown(log, "OpenHands") == [
            "system: Be careful.",
            "user: Go.\n[image not shown]",
            "system: uv",
            "assistant thinks: Hm.",
            "assistant: Look.",
            "assistant calls terminal #c1: {}",
            "tool #c1: [error] a.py\n[exit code 1]",
            "assistant calls terminal #c2: {}",
            "tool #c2: [error] Not that.",
            "summary: So far.",
            "assistant: Done.",
        ]
        reading = read([*log, sdk_event("NewEvent", note="new")])
        assert reading.transcripts[0].tools == '[{"a":1}]'
        assert reading.transcripts[0].messages[-1].text == "Done."
        assert reading.unknown_records[1] == ["NewEvent"]

    def test_the_file_of_one_event_is_not_taken_for_a_conversation(self):
        with pytest.raises(InputError, match="is not a log of a known format"):
            read(sdk_event("MessageEvent", llm_message=say("assistant", "Done.")))


class TestLangChain:
    SHOWN = (
        "user: Go.",
        "assistant thinks: Hm.",
        "assistant: Look.",
        'assistant calls ls #c1: {"in":"."}',
        "assistant calls ls #c2: {broken",
        "tool #c1: [error] denied",
    )

    def messages(self, stored):
        return [
            stored("human", content="Go."),
            stored(
                "ai",
                content="Look.",
                additional_kwargs={"reasoning_content": "Hm."},
                tool_calls=[{"name": "ls", "args": {"in": "."}, "id": "c1"}],
                invalid_tool_calls=[{"name": "ls", "args": "{broken", "id": "c2"}],
            ),
            stored("tool", content="denied", tool_call_id="c1", status="error", artifact="unseen"),
        ]

    @pytest.mark.parametrize("stored", [dumped, as_dict, flat])
    @pytest.mark.parametrize("holder", ["list", "state", "values", "channel_values"])
    def test_each_way_of_saving_gives_the_same_turns(self, stored, holder):
        state = {"messages": self.messages(stored)}
        log = {"list": state["messages"], "state": state}.get(holder, {holder: state, "next": []})
        assert shown(log, "LangChain") == list(self.SHOWN)

    @pytest.mark.parametrize(
        "block",
        [
            {"type": "tool_use", "id": "c1", "name": "ls", "input": {}, "partial_json": "{"},
            {"type": "tool_call", "id": "c1", "name": "ls", "args": {"a": 1}},
            {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "ls", "arguments": ""},
        ],
    )
    def test_a_call_that_is_also_a_block_is_shown_once_in_its_place(self, block):
        calls = [{"name": "ls", "args": {"a": 1}, "id": "c1"}]
        log = [flat("ai", content=["Before.", block, *text_blocks("After.")], tool_calls=calls)]
        expected = ["assistant: Before.", 'assistant calls ls #c1: {"a":1}', "assistant: After."]
        assert shown(log, "LangChain") == expected

    def test_standard_blocks_streamed_messages_and_calls_from_before_they_were_parsed(self):
        blocks = [
            {"type": "reasoning", "reasoning": "Hm.", "extras": {"signature": "AAAA"}},
            {"type": "server_tool_call", "id": "s1", "name": "search", "args": {}},
            {"type": "server_tool_result", "tool_call_id": "s1", "output": "Hit."},
            {"type": "image", "base64": "AAAA", "mime_type": "image/png"},
        ]
        old = {"tool_calls": [function_call("c1", "ls", "{}")]}
        log = [
            say("user", "Go."),
            flat("AIMessageChunk", content=blocks),
            flat("ai", content="", additional_kwargs=old),
        ]
        assert shown(log, "LangChain") == [
            "user: Go.",
            "assistant thinks: Hm.",
            "assistant calls search #s1: {}",
            "tool #s1: Hit.",
            "assistant: [image not shown]",
            "assistant calls ls #c1: {}",
        ]

    def test_a_threads_history_is_one_transcript_and_separate_runs_are_several(self):
        messages = self.messages(flat)
        growing = [{"values": {"messages": messages[:count]}} for count in range(4)]
        assert shown(growing, "LangChain") == shown(growing[::-1], "LangChain") == list(self.SHOWN)
        runs = [{"id": "a", "messages": messages[:2]}, {"id": "b", "messages": messages}]
        assert [transcript.id for transcript in read(runs).transcripts] == ["a", "b"]

    def test_a_structured_response_is_shown_and_other_fields_are_warned_of(self):
        state = {"messages": self.messages(flat), "structured_response": {"fee": 3}}
        assert shown(state, "LangChain")[-1] == 'assistant: {"fee":3}'
        reading = read(state | {"grade": "excellent"})
        assert "excellent" not in str(reading.transcripts)
        assert "fields other than its messages" in reading.warnings[0]

    def test_data_with_such_types_is_not_claimed(self):
        assert read([{"type": "human", "name": "Ada"}]).format == "structured output"


def archive(members):
    with zipfile.ZipFile("log.eval", "w", zipfile.ZIP_DEFLATED) as file:
        for name, value in members.items():
            file.writestr(name, json.dumps(value))
    return Path("log.eval")


class TestInspect:
    def calls(self, call_id, name, content=""):
        call = {"id": call_id, "function": name, "arguments": {}}
        return say("assistant", content, tool_calls=[call])

    def span(self, name, kind, parent=None):
        return {"event": "span_begin", "id": name, "name": name, "type": kind, "parent_id": parent}

    def model(self, span, message, *tools):
        output = {"choices": [{"message": message}]}
        return {"event": "model", "span_id": span, "output": output, "tools": tools}

    def tool(self, span, call_id, result):
        return {"event": "tool", "span_id": span, "id": call_id, "function": "t", "result": result}

    def test_a_sample_is_read_without_its_target_or_grade(self):
        searched = {"id": "s1", "name": "web", "arguments": "q", "result": "Hit."}
        blocks = [
            {"type": "reasoning", "reasoning": "AAAA", "summary": "Hm.", "redacted": True},
            {"type": "tool_use", "tool_type": "web_search", **searched},
            *text_blocks("attachment://h1"),
        ]
        reply = self.calls("c1", "ls", blocks)
        graded = sample(
            say("user", [*text_blocks("Go."), {"type": "image", "image": "attachment://h2"}]),
            reply,
            say("tool", "", tool_call_id="c1", function="ls", error={"message": "denied"}),
            say("user", "So far.", metadata={"summary": True}),
            attachments={"h1": "A long text.", "h2": "data:image/png;base64,AAAA"},
            events=[
                self.model(None, reply, {"name": "ls", "description": "attachment://h1"}),
                self.span("scorers", "scorers"),
                self.model("scorers", self.calls("g", "grade", "SECRET"), {"name": "SECRET"}),
            ],
        )
        assert shown(inspect_log(graded), "Inspect") == [
            "user: Go.\n[image not shown]",
            "assistant thinks: Hm.",
            "assistant calls web #s1: q",
            "tool #s1: Hit.",
            "assistant: A long text.",
            "assistant calls ls #c1: {}",
            "tool #c1: [error] denied",
            "summary: So far.",
        ]
        assert read(graded).transcripts[0].tools == '[{"name":"ls","description":"A long text."}]'

    @pytest.mark.parametrize("is_handoff", [False, True])
    def test_a_subagents_turns_come_from_the_events_once(self, is_handoff):
        retold = [say("assistant", "[scout] push()"), say("user", "pushed")] if is_handoff else []
        events = [
            self.model(None, self.calls("c1", "ask")),
            self.span("ask", "tool"),
            self.tool(None, "c1", "Asked."),
            self.span("scout", "agent", "ask"),
            self.model("scout", self.calls("c2", "push")),
            self.span("push", "tool", "scout"),
            self.tool("scout", "c2", "pushed"),
        ]
        main = self.calls("c1", "ask"), say("tool", "Asked.", tool_call_id="c1")
        log = inspect_log(sample(*main, *retold, say("assistant", "Done."), events=events))
        assert shown(log, "Inspect") == [
            "assistant calls ask #c1: {}",
            "scout/assistant calls push #c2: {}",
            "scout/tool #c2: pushed",
            "tool #c1: Asked.",
            "assistant: Done.",
        ]

    def test_the_scored_output_is_shown_once_and_a_limit_is_said(self):
        output = {"completion": "It is 2."}
        answered = sample(say("user", "Go."), say("assistant", "It is 2."), output=output)
        assert shown(answered, "Inspect") == ["user: Go.", "assistant: It is 2."]
        assert shown(sample(output=output, limit={"type": "token"}), "Inspect") == [
            "user: Go.",
            "assistant: It is 2.",
            "system: [stopped: token limit]",
        ]

    def test_a_failed_run_and_calls_that_the_messages_lack_are_warned_of(self):
        lost = [self.model(None, self.calls("c1", "rm"))]
        failed = sample(say("assistant", "So"), error={"message": "429"}, events=lost)
        warnings = "\n".join(read(inspect_log(failed, status="error")).warnings)
        for words in ("did not finish", "ended in an error", "in the events but not the messages"):
            assert words in warnings

    @pytest.mark.parametrize("header", ["header.json", "_journal/start.json"])
    def test_an_archive_has_a_transcript_for_each_sample_and_epoch(self, header):
        keys = [("a", 1), ("a", 2), ("b", 1)]
        samples = [sample(say("user", f"{id}{epoch}"), id=id, epoch=epoch) for id, epoch in keys]
        members = {f"samples/{each['id']}_epoch_{each['epoch']}.json": each for each in samples}
        reading = read_file(archive({header: inspect_log(), "reductions.json": [], **members}))
        assert reading.transcripts == read(inspect_log(*samples)).transcripts
        assert [(t.id, int(t.attempt)) for t in reading.transcripts] == keys

    @pytest.mark.parametrize(
        ("members", "cause"),
        [
            ({"notes.json": {}}, "has no header"),
            ({"header.json": inspect_log()}, "holds no turns"),
            ({"header.json": inspect_log(), "samples/1_epoch_1/events/0.json": []}, "in several"),
        ],
    )
    def test_an_archive_that_cannot_be_read_in_full_is_refused(self, members, cause):
        with pytest.raises(InputError, match=f"log.eval: .*{cause}"):
            read_file(archive(members))


class TestOpenTelemetry:
    GO, DONE = parts("user", "Go."), parts("assistant", "Done.")
    CALL = parts("assistant", {"type": "tool_call", "id": "c1", "name": "ls", "arguments": {}})
    RESULT = parts("tool", {"type": "tool_call_response", "id": "c1", "response": "a.py"})
    SHOWN = ("user: Go.", "assistant calls ls #c1: {}", "tool #c1: a.py", "assistant: Done.")

    def calls(self, first=(), second=()):
        return [
            chat_span(10, [self.GO], self.CALL, **dict(first)),
            chat_span(90, [self.GO, self.CALL, self.RESULT], self.DONE, **dict(second)),
        ]

    @pytest.mark.parametrize("stored", [list, as_otlp])
    @pytest.mark.parametrize(
        "tool",
        [None, {}, {"tool.call.id": "c1"}, {"tool.call.result": "a.py"}],
        ids=["no tool span", "bare", "id only", "result only"],
    )
    def test_what_spans_repeat_is_shown_once_whatever_their_order(self, stored, tool):
        settings = {
            "system_instructions": json.dumps(parts("system", "Be careful.")["parts"]),
            "tool.definitions": [{"name": "ls"}],
        }
        inside = {"parent": "agent", "extra": settings}
        whole = {"input.messages": [self.GO], "output.messages": [self.DONE]}
        spans = [*self.calls(inside, inside), span("agent", 0, 99, "invoke_agent", whole)]
        if tool is not None:
            spans.append(span("ls", 20, 30, "execute_tool", {"tool.name": "ls", **tool}, "agent"))
        assert shown(stored(spans[::-1]), "OpenTelemetry") == ["system: Be careful.", *self.SHOWN]
        assert read(stored(spans)).transcripts[0].tools == '[{"name":"ls"}]'

    @pytest.mark.parametrize("stored", [list, as_otlp])
    def test_a_subagent_inside_a_tool_that_fails(self, stored):
        thought = parts("assistant", {"type": "reasoning", "content": "Hm."}, "Lost.")
        spans = [
            *self.calls(),
            span("ls", 20, 80, "execute_tool", {"tool.name": "ls"}, error="denied"),
            span("sub", 21, 79, "invoke_agent", {"agent.name": "scout"}, "ls"),
            chat_span(30, [self.GO], thought, parent="sub"),
        ]
        assert shown(stored(spans), "OpenTelemetry") == [
            *self.SHOWN[:2],
            "scout/program: Go.",
            "scout/assistant thinks: Hm.",
            "scout/assistant: Lost.",
            "tool #c1: [error] denied",
            "assistant: Done.",
        ]

    def test_a_word_said_twice_is_kept_twice_but_a_retried_request_is_not(self):
        yes = parts("user", "Yes.")
        failed = span("failed", 1, 2, "chat", {"input.messages": [yes]}, error="429")
        spans = [failed, chat_span(3, [yes], self.DONE), chat_span(5, [self.DONE, yes], self.DONE)]
        assert shown(spans, "OpenTelemetry") == ["user: Yes.", "assistant: Done."] * 2

    def test_traces_are_joined_by_their_conversation_or_by_repeating_it(self):
        assert shown(self.calls(second={"trace": "t2"}), "OpenTelemetry") == list(self.SHOWN)
        spans = [
            chat_span(at, [parts("user", f"{at}")], self.DONE, {"conversation.id": name}, trace=at)
            for at, name in [(1, "a"), (3, "b"), (5, "a")]
        ]
        found = {t.id: lines(t)[::2] for t in read(spans).transcripts}
        assert found == {"a": ["user: 1", "user: 5"], "b": ["user: 3"]}

    def test_any_agents_trace(self):
        asked = {"input.messages": json.dumps([say("user", "Go.")])}
        call = {"tool.name": "ls", "tool.args": "{}"}
        spans = [
            span("1", 1, 2, "call_llm", asked | {"output": json.dumps([call])}),
            span("2", 3, 4, "execute_tool", call | {"output": "a.py"}),
            span("3", 5, 6, "call_llm", {"output": "Done."}),
        ]
        expected = [line.replace(" #c1", "") for line in self.SHOWN]
        assert shown({"spans": spans, "final_output": "Done."}, "OpenTelemetry") == expected

    def test_missing_and_cut_messages_are_said(self):
        silent = span("silent", 1, 2, "chat", {"request.model": "m"})
        tool = span("ls", 3, 4, "execute_tool", {"tool.name": "ls", "tool.call.result": "a.py"})
        with pytest.raises(InputError, match="record messages on spans"):
            read([silent, tool])
        assert "without their messages" in read([silent, *self.calls()]).warnings[0]
        with pytest.raises(InputError, match="may have cut it"):
            read([chat_span(1, '[{"role": "us', self.DONE)])

    def test_a_span_that_is_its_own_parent_is_refused(self):
        with pytest.raises(InputError, match="nested more than"):
            read([chat_span(1, [self.GO], self.DONE, parent="chat1")])


@pytest.mark.parametrize(
    "log",
    [
        inspect_log(
            sample(say("assistant", "Done."), id="ran"),
            sample(say("user", "Go."), id="failed", error={"message": "429"}),
        ),
        [
            {"instance_id": "ran", "history": TestOpenHands.PLAIN},
            {"instance_id": "failed", "history": None, "error": "no sandbox"},
        ],
    ],
    ids=["Inspect", "OpenHands"],
)
def test_a_run_that_failed_to_start_gets_no_verdict_and_leaves_the_score_incomplete(cli, log):
    outcome = judged(cli, write("log.json", json.dumps(log)), code=3)
    assert "task 'failed' is ungraded" in outcome.err
    assert [line["case_id"] for line in read_jsonl()] == ["ran"]


@pytest.mark.parametrize(
    ("log", "name"),
    [
        (sample(say("assistant", "Done."), output={"completion": "Done."}), "Inspect"),
        (
            {
                "trajectory_format": "mini-swe-agent-1.1",
                "instance_id": "a",
                "messages": [say("user", "Go."), say("exit", "")],
            },
            "mini-swe-agent",
        ),
    ],
)
def test_a_log_with_an_id_and_messages_is_not_taken_for_a_response_record(cli, log, name):
    (file,) = cli("show", write("log.json", json.dumps(log)), "--json").json["files"]
    assert file["format"] == name


each_writer = pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: writer.write.__name__)


@each_writer
def test_no_text_is_lost_repeated_or_moved_to_another_role(writer):
    for seed in range(30):
        talk = conversation(seed)
        if writer.format == "SWE-agent":
            talk = one_call_a_reply(talk)
        value = writer.write(talk)
        for reading in (read_value(value), read_file(saved(value, writer.file))):
            assert reading.format == writer.format
            assert_read_in_full(reading, talk)


@each_writer
def test_damage_never_gives_a_traceback(writer):
    for seed in range(60):
        value = writer.write(conversation(seed))
        assert_damage_is_explained(value, writer.file, random.Random(seed))
