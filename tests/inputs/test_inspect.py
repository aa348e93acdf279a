"""Inspect's logs. Every sample here is written for the test."""

import json
import zipfile
from pathlib import Path

import pytest

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.inputs.logs.reading import read_file
from tests.support.framework_logs import (
    inspect_log,
    read,
    sample,
    say,
    shown,
    text_blocks,
)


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
