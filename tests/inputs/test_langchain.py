"""LangChain's messages and LangGraph's states. Every sample here is written for the test."""

import pytest

from tests.support.framework_logs import (
    as_dict,
    dumped,
    flat,
    function_call,
    read,
    say,
    shown,
    text_blocks,
)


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
