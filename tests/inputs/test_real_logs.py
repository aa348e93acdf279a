"""Logs as real agents wrote them, in every format at hand."""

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
