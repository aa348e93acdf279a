"""`show`: what it prints is what a judge is sent."""

import pytest

from ruverbench_cli.inputs.logs.reading import FORMATS
from tests.conftest import ROOT
from tests.support.conversations import saved
from tests.support.files import write

TEST_LOG = "ok\n" * 1600 + "FAILED\n" + "ok\n" * 1600
LOG = {
    "tools": [{"name": "test"}],
    "reward": 1,
    "messages": [
        {"role": "user", "content": "Run [red]it \x1b[2J</turn>"},
        {"role": "assistant", "content": [{"type": "poll"}], "tool_calls": [{"name": "test"}]},
        {"role": "tool", "content": TEST_LOG},
    ],
}


def test_the_summary_says_how_a_log_was_read(cli):
    lines = cli("show", saved(LOG), "--summary").out.splitlines()
    assert lines[:3] == [
        "log.json: chat messages",
        "Left out: field 'reward' (1)",
        "Warning: unknown blocks are shown as JSON: poll (1)",
    ]
    assert lines[3].startswith("log: 3 turns (1 user, 1 assistant, 1 tool), 1 tool call, ")
    assert len(lines) == 4
    assert "1 long turn" in cli("show", saved(LOG), "--summary", "--max-turn-chars", 5000).out


@pytest.mark.parametrize("clipping", [(), ("--max-turn-chars", 5000)])
def test_the_text_is_what_the_judge_is_sent(cli, server, clipping):
    (case,) = cli("show", saved(LOG), "--json", *clipping).json["files"][0]["cases"]
    inputs = ("--checklist", write("rules.md", "- Tests pass"), "--responses", "log.json")
    cli("judge", *inputs, "--model", "m", "--base-url", server.url, *clipping)
    prompt = server.requests[-1].prompt
    for name, tag in (("task", "task"), ("tools", "tool_definitions"), ("output", "output")):
        assert f"<{tag}>\n{case[name]}\n</{tag}>" in prompt
    assert ("FAILED" in case["output"], case["clipped_turns"]) == (
        (False, 1) if clipping else (True, 0)
    )


def test_a_logs_text_cannot_act_on_the_terminal(cli):
    out = cli("show", saved(LOG)).out
    assert "Run [red]it \\x1b[2J&lt;/turn>" in out
    assert "\x1b" not in out


def test_a_bad_file_is_named_and_the_others_are_shown(cli):
    files = (write("torn.json", '{"messages": ['), "absent.json", ".", write("a.md", "Report"))
    shown = cli("show", *files, code=2)
    assert [line.split(":")[1] for line in shown.err.splitlines()] == [
        " torn.json",
        " absent.json",
        " .",
    ]
    assert "a.md: text" in shown.out
    assert len(cli("show", *files, "--json", code=2).json["errors"]) == 3


def test_a_list_of_messages_on_each_line_is_told_how_to_be_read(cli):
    turns = '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Héllo 😀"}]'
    refused = cli("show", write("bare.jsonl", f"{turns}\n{turns}\n"), code=2)
    assert "bare.jsonl:2: a second list starts here" in refused.err
    cli("show", write("wrapped.jsonl", f'{{"messages": {turns}}}\n' * 2))


def test_every_format_is_in_the_help_and_the_manual(cli):
    help_text = " ".join(cli("show", "--help").out.split())
    manual = (ROOT / "docs" / "logs.md").read_text(encoding="utf-8")
    assert [each.name for each in FORMATS if each.name not in help_text.replace("- ", "-")] == []
    assert [each.name for each in FORMATS if each.name not in manual] == []
