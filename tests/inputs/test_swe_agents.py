"""SWE-agent's and mini-swe-agent's logs. Every sample here is written for the test."""

import pytest

from tests.support.framework_logs import (
    function_call,
    lines,
    read,
    say,
    shown,
)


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
