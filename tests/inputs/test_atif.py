"""Harbor's ATIF logs. Every sample here is written for the test."""

import json
from pathlib import Path

import pytest

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.inputs.logs.reading import is_side_file
from tests.support.files import write
from tests.support.framework_logs import (
    atif,
    read,
    shown,
)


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
