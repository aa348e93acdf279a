"""OpenTelemetry's traces. Every sample here is written for the test."""

import json

import pytest

from ruverbench_cli.core.errors import InputError
from tests.support.framework_logs import (
    as_otlp,
    chat_span,
    lines,
    parts,
    read,
    say,
    shown,
    span,
)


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
