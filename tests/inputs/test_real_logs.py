"""Logs as real agents wrote them, in every format at hand."""

import json
import re

from ruverbench_cli.inputs.logs.reading import read_file
from tests.support import raw_counts
from tests.support.files import read_jsonl
from tests.support.framework_logs import judged

# Tool calls as counted in the raw files. A session's include its subagent's.
REAL_LOGS = {
    "atif/hello-world.trajectory.json": ("ATIF", 2),
    "claude-code/agent-atest01.jsonl": ("Claude Code", 1),
    "claude-code/agent_session.jsonl": ("Claude Code", 2),
    "claude-code/compaction_session.jsonl": ("Claude Code", 0),
    "claude-code/pomodoro.jsonl": ("Claude Code", 37),
    "codex/pomodoro.jsonl": ("Codex", 18),
    "gemini-cli/pomodoro.json": ("Gemini CLI", 11),
    "inspect/browser.json": ("Inspect", 4),
    "inspect/websearch.eval": ("Inspect", 0),
    "langchain/dumpd.json": ("LangChain", 1),
    "langchain/messages_to_dict.json": ("LangChain", 1),
    "mini-swe-agent/github_issue.traj.json": ("mini-swe-agent", 10),
    "mini-swe-agent/scripted.traj.json": ("mini-swe-agent", 2),
    "openhands/basic.json": ("OpenHands", 2),
    "otel/any-agent.json": ("OpenTelemetry", 2),
    "responses-api/to_input_list.json": ("OpenAI Responses items", 1),
    "swe-agent/pydicom__pydicom-1458.traj": ("SWE-agent", 12),
}


def test_every_real_log_loads_with_its_tool_calls(cli, shared):
    folder = shared / "agent-logs"
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    files = cli("show", *paths, "--summary", "--json").json["files"]
    found = {
        path.relative_to(folder).as_posix(): (file["format"], case["tool_calls"])
        for path, file in zip(paths, files, strict=True)
        for case in file["cases"]
    }
    assert found == REAL_LOGS


def test_the_folder_of_real_logs_is_judged_as_it_is(cli, shared):
    judged(cli, shared / "agent-logs")
    graded = {line["case_id"] for line in read_jsonl()}
    # The subagent's file is read with its session.
    names = {name.partition(".")[0] for name in REAL_LOGS} - {"claude-code/agent-atest01"}
    assert graded == names


def as_typed(text):
    """Claude Code stores a command in tags."""
    tags = dict(re.findall(r"<(command-name|command-args|bash-input)>(.*?)</\1>", text, re.DOTALL))
    if "bash-input" in tags:
        return f"!{tags['bash-input']}"
    return " ".join(tags.values()).strip() if text.startswith("<command-") else text.strip()


def test_real_sessions_agree_with_a_count_by_separate_code(shared, tmp_path):
    paths = sorted((shared / "sessions").glob("*.gz"))
    assert len(paths) == 23
    for path in paths:
        # Alone, so that a subagent's file is not read with its parent's.
        alone = tmp_path / path.stem / path.name
        alone.parent.mkdir()
        alone.write_bytes(path.read_bytes())
        reading, raw = read_file(alone), raw_counts.count(path)
        turns = reading.transcripts[0].messages
        results = [turn for turn in turns if turn.role == "tool"]
        prompts = [as_typed(turn.text) for turn in turns if turn.role == "user"]
        assert prompts == [text.strip() for text in raw.prompts]
        assert sorted(call.id for turn in turns for call in turn.tool_calls) == sorted(raw.calls)
        assert sorted(turn.tool_call_id for turn in results) == sorted(raw.results)
        assert raw.exit_codes.items() <= {t.tool_call_id: t.exit_code for t in results}.items()
        assert not reading.notes.unknown_records


def test_a_real_adk_trace_has_the_calls_that_its_authors_counted(shared):
    (truth,) = json.loads((shared / "adk" / "adk_py_S2.truth.json").read_text())["turns"]
    turns = read_file(shared / "adk" / "adk_py_S2.json").transcripts[0].messages
    results = {turn.tool_call_id: json.loads(turn.text) for turn in turns if turn.role == "tool"}
    calls = [(call.name, results.pop(call.id)) for turn in turns for call in turn.tool_calls]
    assert (calls, results) == ([(c["name"], c["result"]) for c in truth["tool_calls"]], {})
