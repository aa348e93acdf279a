"""OpenHands' logs. Every sample here is written for the test."""

from pathlib import Path

import pytest

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.inputs.logs.reading import read_file
from tests.support.files import write_jsonl
from tests.support.framework_logs import (
    PLAIN_ACTIONS,
    action,
    function_call,
    lines,
    made_by,
    observation,
    read,
    say,
    sdk_event,
    shown,
    text_blocks,
)


class TestOpenHands:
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
        assert shown(PLAIN_ACTIONS, "OpenHands") == list(self.SHOWN)
        pairs = [[PLAIN_ACTIONS[0], observation("null", "")], PLAIN_ACTIONS[1:]]
        assert shown({"history": pairs}, "OpenHands") == list(self.SHOWN)

    def test_an_evaluations_output_has_a_transcript_for_each_run_and_no_grade(self):
        records = [
            {"instance_id": "a", "history": PLAIN_ACTIONS, "report": {"resolved": True}},
            {"instance_id": "b", "history": None, "error": "the sandbox did not start"},
            {"instance_id": "c", "history": PLAIN_ACTIONS},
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
