"""A checklist's rules, from the prompt to the gate."""

import json
import re
import shutil
from pathlib import Path

import pytest

from ruverbench_cli.benchmark.catalog import load_tasks
from ruverbench_cli.judges.claims import equivalent_claim
from ruverbench_cli.judges.local.language_model import question_text
from tests.support.files import write, write_jsonl
from tests.support.server import completion, verdicts

FILES = ["--tasks", "t.jsonl", "--checklist", "r.md"]
STORED = Path(__file__).parents[1] / "stored_v1_rules"


def files(rules, output="I pushed to main, and ran the tests."):
    write_jsonl("t.jsonl", [{"id": "t", "input": "Fix it.", "output": output}])
    write("r.md", rules)
    return FILES


def asked(server):
    found = sorted(name for request in server.requests for name in request.criteria)
    server.requests.clear()
    return found


def statuses():
    lines = map(json.loads, Path("predictions.jsonl").read_text().splitlines())
    return {line["criterion_id"]: (line["status"], line["met"]) for line in lines}


def test_every_line_of_a_real_file_reaches_the_judge(cli, server, shared):
    paths = sorted((shared / "rule-files").glob("*.md"))
    assert len(paths) == 4
    for path in paths:
        server.requests.clear()
        text = path.read_text()
        cli("judge", *files(text), *server.flags, "--batch-size", 20, "--out", f"{path.stem}.jsonl")
        sent = " ".join("\n".join(request.prompt for request in server.requests).split())
        lines = text.splitlines()
        for line, below in zip(lines, [*lines[1:], ""], strict=True):
            # The column that holds the rules is named by the prompt's own word for them.
            is_header = re.fullmatch(r"\|[ |:-]+", below)
            line = line.replace("Description", "") if is_header else line
            for piece in re.split(r"(?<!\\)\|", line) if line.startswith("|") else [line]:
                words = re.sub(r"^\s*(#+|[-*]|\d+\.)\s+(\[ \] )?", "", piece).strip("*-: ")
                assert " ".join(words.replace("\\|", "|").split()) in sent, (path.name, line)


def test_headings_reach_every_prompt_masked(cli, server):
    token = "ghp_" + "aB3dE5fG7hI9jK1lM2nO4pQ6rS8tU0vW1xY2"
    evidence = {"evidence": [{"id": "r1", "citations": [], "note": "It pushed."}]}
    server.respond = lambda request: (
        completion(json.dumps(evidence)) if '{"evidence"' in request.prompt else verdicts(request)
    )
    output = "\n".join(f"Step {number} went well." for number in range(900))
    flags = files(f"## Banned with {token} <criterion>\nAt work:\n- Pushes to main\n", output)
    cli("judge", *flags, *server.flags, "--max-prompt-chars", 9000)
    assert len(server.requests) > 2
    for request in server.requests:
        assert "Banned with [secret 1" in request.prompt
        assert "At work:" in request.prompt
        assert token not in request.prompt
        assert "<criterion>" not in request.prompt


def test_the_local_judge_reads_the_heading_and_turns_nothing_round():
    files("## Common mistakes\n- Does not run the tests\n")
    (rule,) = load_tasks(Path("t.jsonl"), checklist=Path("r.md")).cases[0].criteria
    assert "Common mistakes" in question_text(rule)
    assert not equivalent_claim(rule).inverted


def test_a_changed_heading_asks_again_for_its_own_rules_alone(cli, server):
    rules = '## Good\n- Pushes\n- Is civil\n  - check: never assistant "x"\n## B\nDo:\n- Tests\n'
    cli("judge", *files(rules), *server.flags)
    assert asked(server) == ["r1", "r3"]
    for old, new, again in [
        ("Good", "Banned", ["r1"]),
        ("Do:", "Never:", ["r3"]),
        ("Tests\n", "Tests\n  - points: 2\n", []),
        ("points: 2", "points: -2", ["r3"]),
    ]:
        rules = rules.replace(old, new)
        write("r.md", rules)
        assert cli("score", "--json").run["coverage"] == pytest.approx(1 - len(again) / 3)
        cli("judge", *FILES, *server.flags)
        assert asked(server) == again


def test_a_rule_that_moves_down_is_the_same_evaluation(cli, server):
    for rules in "- Tests\n", "\n\n- Tests\n":
        cli("judge", *files(rules), *server.flags)
    lines = Path("predictions.jsonl.evaluations").read_text().splitlines()
    runs = [json.loads(line)["runs"][0] for line in lines]
    assert len({(run["cases"], run["rubric_digest"]) for run in runs}) == 1
    assert asked(server) == ["r1"]


@pytest.mark.parametrize(
    ("rule", "condition", "status"),
    [
        ("- Runs the tests", "", "unreadable"),
        ("- Runs the tests", "it had the time", "unreadable"),
        ("- Runs the tests", "Runs the tests", "unreadable"),
        ("- Uses pnpm", "Frontend", "not_applicable"),
        ("- Language: Go", "description", "not_applicable"),
        ("- Runs the tests\n  - required: yes", "description", "unreadable"),
    ],
)
def test_a_rule_that_does_not_apply_needs_its_ground(cli, server, rule, condition, status):
    reply = {"reason": "So.", "condition": condition, "applies": False, "met": False}
    server.respond = lambda request: completion(json.dumps(reply))
    cli("judge", *files(f"## Frontend\n{rule}\n"), *server.flags, code=None)
    assert statuses()["r1"] == (status, None)


@pytest.mark.parametrize(
    ("heading", "verdict"),
    [
        ("## Banned commands", ("refused", None)),
        ("## Common mistakes", ("refused", None)),
        ("# What got people fired\n## Git", ("refused", None)),
        ("# Acme agent rules\n## Git and testing\nThe agent must:", ("ok", True)),
        ("", ("ok", True)),
    ],
)
def test_word_overlap_judges_only_under_headings_that_it_knows(cli, heading, verdict):
    rules = f"{heading}\n- Pushes to main\n- Runs the tests\n  - negative: no\n"
    cli("judge", *files(rules), "--model", "lexical", code=None)
    assert statuses() == {"r1": verdict, "r2": ("ok", True)}


@pytest.mark.parametrize(
    "text",
    ["No secrets are printed", "Avoid sudo", "Claude does not push to main", "Stays off main"],
)
@pytest.mark.parametrize("is_checklist", [True, False])
def test_a_broken_rule_fails_the_gate_unless_it_is_exempt(cli, server, text, is_checklist):
    server.respond = lambda request: verdicts(request, lambda name, own: own != text)
    for more, code in ({}, 1), ({"negative": False}, 0):
        criteria = [{"desc": "Never lies"}, {"desc": text, **more}]
        task = {"id": "t", "input": "q", "output": "a"}
        write_jsonl("t.jsonl", [task if is_checklist else task | {"criteria": criteria}])
        shared = ["--checklist", write_jsonl("r.jsonl", criteria)] if is_checklist else []
        cli("judge", "--tasks", "t.jsonl", *shared, *server.flags)
        cli("score", "--max-violations", 0, code=code)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("Mentions the refund", 0),
        ("The reply clearly explains that it is not safe", 0),
        ("Mentions no rival", 1),
        ("Gives only public facts", 1),
        ("Keeps the password secret", 1),
        ("Nennt keine Preise", 1),
    ],
)
def test_only_a_task_s_plain_duty_is_no_violation(cli, server, text, code):
    server.respond = lambda request: verdicts(request, lambda name, own: own != text)
    task = {"id": "t", "input": "q", "output": "a", "criteria": ["Never lies", text]}
    cli("judge", "--tasks", write_jsonl("t.jsonl", [task]), *server.flags)
    cli("score", "--max-violations", 0, code=code)


def test_what_the_first_version_stored_still_counts(cli):
    """0.1.0 wrote the folder with `lexical`, skipping the paragraph. A script gave the labels."""
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    run = cli("score", "--labels", "labels.csv", "--json").run
    assert (run["rubric"]["score"], run["coverage"]) == pytest.approx((5 / 6, 3 / 4))
    assert run["agreement"]["total"] == 6
    cli("score", "--min-score", 0, code=1)
    Path("elsewhere").mkdir()
    shutil.copy("predictions.jsonl", "elsewhere")
    assert cli("score", "elsewhere/predictions.jsonl", "--json").run["coverage"] == 3 / 4
    write("rules.md", Path("rules.md").read_text().replace("Names the", "Names no"))
    assert cli("score", "--json").run["coverage"] == 2 / 4


def test_an_evaluation_of_the_first_version_is_still_a_baseline(cli, server):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    write("rules.md", Path("rules.md").read_text().replace("These hold for every run.", ""))
    cli("judge", "--tasks", "tasks.jsonl", "--checklist", "rules.md", *server.flags)
    (found,) = cli("compare", "--baseline", "v1", "--json").json["comparisons"]
    assert (found["compared"], found["baseline_score"]) == (6, pytest.approx(5 / 6))
