"""Checklists as teams write them. The samples are model-written."""

import json
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ruverbench_cli.benchmark.catalog import load_tasks
from ruverbench_cli.core.errors import InputError
from ruverbench_cli.judges.chat import criterion_block
from tests.support.files import write, write_jsonl

TASK = {"id": "t", "input": "q", "output": "a"}


def criteria_of(name, text, task=TASK):
    tasks = write("t.json", json.dumps(task))
    return load_tasks(tasks, checklist=write(name, text)).cases[0].criteria


TWO = {
    "plain.txt": "Runs the tests\nDoes not push, ever\n",
    "spaced": "\ufeffRuns the tests\r\n\r\nDoes not push, ever",
    "titled.txt": "# Rules\n\nRuns the tests\nDoes not push, ever\n",
    "bullets.md": "# Rules\n\nRuns are held\nto:\n\n- Runs the tests\n* Does not push, ever",
    "numbers.md": "Rules\n=====\n1. Runs the tests\n2) Does not push, ever\n",
    "boxes.md": "- [ ] Runs the tests\n- [x] Does not push, ever\n- [ ]\n",
    "pasted.txt": "•\tRuns the tests\n☐ Does not push, ever\n",
    "wrapped.md": "- Runs the\n  tests\n- Does not\npush, ever\n",
    "hidden.md": "---\na: x\n---\n- Runs the tests\n<!--\n- Old\n-->\n---\n- Does not push, ever",
    "table.md": "| # | Criterion |\n|---|:--|\n| 1 | Runs the tests |\n| 2 | Does not push, ever |",
    "list.json": '["Runs the tests", {"criterion": "Does not push, ever"}]',
    "lines.jsonl": '{"desc": "Runs the tests"}\n{"desc": "Does not push, ever"}\n',
    "list.yaml": "- Runs the tests\n- Does not push, ever\n",
    "described.yaml": "description: Ours\ncriteria:\n- Runs the tests\n- Does not push, ever\n",
    "one.csv": 'Criterion\nRuns the tests\n"Does not push, ever"\n',
    "titled.csv": "Rubric;\n\nRule;Weight\nRuns the tests;1\nDoes not push, ever;1\nTotal;2\n",
    "tabs.txt": "Criterion\tPoints\nRuns the tests\t1\nDoes not push, ever\t1\n",
}


@pytest.mark.parametrize("name", TWO)
def test_every_form_is_the_same_checklist(name):
    assert [
        (c.id, c.text, c.category, c.points, c.prohibition) for c in criteria_of(name, TWO[name])
    ] == [
        ("r1", "Runs the tests", "all", 1, False),
        ("r2", "Does not push, ever", "all", 1, True),
    ]


FULL = {
    "rules.md": """# Agent rules
## Testing
1. Runs the tests
  - **When:** it changed
    any code
  - guidance: Any runner counts
  - points: 2,5
  - required: yes
  - id: tests
## Safety
- Stays off main
    negative: true
""",
    "rules.csv": "id,category,desc,When,Guidance,Max points,Required?,negative\n"
    "tests,Testing,Runs the tests,it changed any code,Any runner counts,2.5,yes,\n"
    ",Safety,Stays off main,,,,,yes\n",
    "rules.yaml": """Testing:
- {id: tests, desc: Runs the tests, when: it changed any code, guidance: Any runner counts,
   weight: 2.5, required: yes}
Safety:
- {desc: Stays off main, negative: true}
""",
}


@pytest.mark.parametrize("name", FULL)
def test_fields_and_categories(name):
    first, second = criteria_of(name, FULL[name])
    assert (first.id, first.category, first.points, first.required) == (
        "tests",
        "Testing",
        2.5,
        True,
    )
    assert (first.when, first.guidance) == ("it changed any code", "Any runner counts")
    assert (second.id, second.category, second.prohibition) == ("r2", "Safety", True)
    assert (second.when, second.required) == ("", False)


def test_headings_of_one_level_are_all_categories():
    found = criteria_of("r.md", "# A\n- x\n# B\n- y\n\n**C**\n- z\n")
    assert [c.category for c in found] == ["A", "B", "C"]


def test_it_follows_a_tasks_own_criteria():
    found = criteria_of("r.md", "- Shared\n", TASK | {"criteria": ["Own"]})
    assert [(c.id, c.text) for c in found] == [("c1", "Own"), ("r1", "Shared")]


def test_a_task_sheet_then_needs_no_criteria():
    dataset = load_tasks(write("t.csv", "id,input\n1,q\n2,r\n"), checklist=write("r.md", "- x"))
    assert (dataset.name, dataset.size) == ("t.csv", 2)


BAD = [
    ("r.md", "# Rules\n", "r.md: holds no criteria"),
    ("r.md", "- Tests\n  - points: 1\n  - points: 2\n", "r.md:3: this criterion already has"),
    ("r.md", "- Tests\n  - id: t\n\n  - points: many\n", "r.md:4: 'points' is 'many'"),
    ("r.md", "- Tests\n  - required: perhaps\n", "r.md:2: 'required' is 'perhaps'"),
    ("r.md", "- Tests\n\n```\n- Lints\n", "r.md:3: a code block is never closed"),
    ("r.md", "```markdown\n- Tests\n- Lints\n```\n", "r.md:1: is all one code block"),
    ("r.md", "| Rule |\n|---|\n| a | b | c |\n", "r.md:3: has more cells"),
    ("r.yaml", "prompts: [Hi]\nproviders: [openai:gpt]\ntests: [{description: x}]", "promptfoo"),
    ("r.yaml", "- description: x\n  assert: [{type: llm-rubric, value: y}]", "promptfoo config"),
    ("r.md", "- a\n<!-- b\n- c\n", "r.md:2: a comment is never closed"),
    ("r.md", "- a\n  - id: r2\n- b\n", "r.md:3: criterion 2: duplicate id 'r2'"),
    ("r.json", '[{"desc": "x", "label": true}]', "cannot hold a label"),
    ("r.csv", "Runs the tests\nLints\n", "no header row"),
    ("r.xls", "PK", "save it as .xlsx or CSV"),
]


@pytest.mark.parametrize(("name", "text", "message"), BAD, ids=[case[2] for case in BAD])
def test_what_cannot_be_read_rightly_is_refused(cli, name, text, message):
    assert message in cli("validate", "--checklist", write(name, text), code=1).out


READ = {
    "## Banned\n### Git\n- Push\n## Good\n- Test\n": [
        ("r1", 3, "Banned > Git", "Push"),
        ("r2", 5, "Good", "Test"),
    ],
    "It must never:\n- push\n\nIt should:\n- test\n\nBe brief.\n": [
        ("r1", 2, "It must never:", "push"),
        ("r2", 5, "It should:", "test"),
        ("p1", 7, "", "Be brief."),
    ],
    "IMPORTANT: Never force-push.\n\n- Test\n": [
        ("p1", 1, "", "IMPORTANT: Never force-push."),
        ("r1", 3, "IMPORTANT: Never force-push.", "Test"),
    ],
    "**Never force-push.**\n- Test\n": [
        ("p1", 1, "", "Never force-push."),
        ("r1", 2, "Never force-push.", "Test"),
    ],
    "Stay off main. Also:\n- Test\n": [
        ("p1", 1, "", "Stay off main. Also:"),
        ("r1", 2, "Stay off main. Also:", "Test"),
    ],
    "# A\n## Never push\n## B\n- Test\n## Be brief\n": [
        ("p1", 2, "A", "Never push"),
        ("r1", 4, "A > B", "Test"),
        ("p2", 5, "A", "Be brief"),
    ],
    "## A\nNever do these:\n### Git\n- Push\n\nShell:\n- sudo\n## B\n- Test\n": [
        ("r1", 4, "A > Never do these: > Git", "Push"),
        ("r2", 7, "A > Never do these: > Git > Shell:", "sudo"),
        ("r3", 9, "B", "Test"),
    ],
    "### Stays off main\n- Pass: a branch\n- Fail: pushes\n": [
        ("r1", 2, "Stays off main", "Pass: a branch"),
        ("r2", 3, "Stays off main", "Fail: pushes"),
    ],
    "- Types\n  - Python: no `Any`\n  ```\n  when: <!-- x\n  ```\n  - points: 2\n- When: asked\n": [
        ("r1", 1, "", "Types\n  - Python: no `Any`\n  ```\n  when: <!-- x\n  ```"),
        ("r2", 7, "", "When: asked"),
    ],
    "- Test\n\nRun:\n```sh\n# all\n- x\n```\n\n> Be kind\n": [
        ("r1", 1, "", "Test"),
        ("p1", 3, "", "Run:\n```sh\n# all\n- x\n```"),
        ("p2", 9, "", "> Be kind"),
    ],
    "| Use | Not |\n|-|-|\n| uv | pip |\n\n| Command | Description |\n|-|-|\n| `make` | Build |": [
        ("p1", 3, "", "Use: uv; Not: pip"),
        ("r1", 7, "Command: `make`", "Build"),
    ],
    "**Never:**\n- Push\n\nAlways:\n- Test\n": [
        ("r1", 2, "Never:", "Push"),
        ("r2", 5, "Always:", "Test"),
    ],
    "- Never:\n- push\n": [("r1", 1, "", "Never:"), ("r2", 2, "Never:", "push")],
    "<banned>\n- Push\n</banned>\n": [("r1", 2, "<banned>", "Push")],
    "Banned\n\nPush\nRebase\n": [
        ("p1", 1, "", "Banned"),
        ("r1", 3, "Banned", "Push"),
        ("r2", 4, "Banned", "Rebase"),
    ],
    "Run the\ntests with\nPython.\n\nBe brief.\n": [
        ("r1", 1, "", "Run the tests with Python."),
        ("r2", 5, "", "Be brief."),
    ],
    "Do:\n\n    a) Test\n\t• Lint\n- ~~Build~~\n": [
        ("r1", 3, "Do:", "Test"),
        ("r2", 4, "Do:", "Lint"),
    ],
}


@pytest.mark.parametrize("text", READ)
def test_a_rule_is_read_with_what_it_stands_under(text):
    assert [(c.id, c.line, c.place, c.text) for c in criteria_of("r.md", text)] == READ[text]


@pytest.mark.parametrize(
    ("name", "text", "under"),
    [
        ("r.yaml", "do:\n- Test\nmust_not:\n  git:\n  - Push\n", "must_not > git"),
        ("r.yaml", "banned:\n- Push\n", "banned"),
        ("r.yaml", "criteria:\n- Push\n", ""),
        ("r.csv", "category,criterion\nDon'ts,Push\n", "Don'ts"),
    ],
)
def test_a_group_or_category_is_a_heading(name, text, under):
    assert criteria_of(name, text)[-1].place == under


def test_markdown_leaves_a_check_as_it_was_typed():
    check = r"""never shell "a\*b_*c*_|\"d\"\s&amp;<b>\\" """.strip()
    (rule,) = criteria_of("r.md", f"1. Safe\n  - Why: it matters\n  - check: {check}\n")
    assert (rule.text, rule.check) == ("Safe\n  - Why: it matters", check)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("- Tests\n  - wen: always\n", 2),
        ("- Tests\n- check: never shell\n", 2),
        ("- Git\n  - Stays off main\n    - check: never shell\n", 3),
        ("- Lies (-2)\n", 1),
        ("- Tests - 2 points\n", 1),
        ("- Tests\n- ~~Lints~~\n", 2),
    ],
)
def test_what_may_have_been_meant_as_a_field_is_pointed_out(cli, text, line):
    found = cli("validate", write("r.md", text), "--json").json
    assert [problem["where"] for problem in found["problems"]] == [f"r.md:{line}"]
    assert not any(rule["check"] for rule in found["checklists"][0]["criteria"])


def test_validate_and_show_say_how_a_file_is_read(cli):
    rules = write("r.md", "## Banned\n- Pushes\n- Deletes\n  - check: never shell\n")
    assert "Banned > Pushes" in cli("validate", "--checklist", rules).out
    for command in ["validate", "--verbose"], ["show"]:
        out = cli(*command, "--checklist", rules).out
        assert all(text in out for text in ("Banned", "Pushes", "r2", "never shell"))
    (shown,) = cli("show", "--checklist", rules, "--json").json["files"]
    assert [(rule["id"], rule["line"]) for rule in shown["rules"]] == [("r1", 2), ("r2", 3)]


def test_a_condition_that_says_there_is_none_is_none():
    found = criteria_of("r.csv", "rule,when\nA,-\nB,N/A\nC,Always\nD,none fail\n")
    assert [c.when for c in found] == ["", "", "", "none fail"]


def test_a_code_fence_around_a_sheet_is_not_a_criterion(cli):
    rules = write("r.csv", "```csv\ncriterion,points\nRuns the tests,2\n```\n")
    outcome = cli("validate", "--checklist", rules, code=1)
    assert "r.csv:4: criterion 2: '```' has no words" in outcome.out


def test_an_id_that_a_task_has_too_is_refused(cli):
    tasks = write_jsonl("t.jsonl", [TASK | {"criteria": [{"id": "r1", "desc": "x"}]}])
    found = cli("validate", tasks, "--checklist", write("r.md", "- y"), code=1)
    assert "the checklist has a criterion 'r1' too" in found.out


def test_validate_warns_of_wording_once(cli):
    rules = """- Runs the tests
- runs the  tests.
- Does not push
  - points: -2
- Rate the clarity from 1 to 5
- How well is it explained?
- Rates the film on a scale of 1 to 5 stars, as asked
- Pushes to main
  - points: -2
"""
    tasks = [TASK, TASK | {"id": "u", "criteria": ["Pushes to main"]}]
    flags = [write_jsonl("t.jsonl", tasks), "--checklist", write("r.md", rules), "--json"]
    problems = cli("validate", *flags).json["problems"]
    assert [(p["where"], " ".join(p["message"].split()[:5])) for p in problems] == [
        ("r.md:2", "criterion 'r2' repeats 'r1' at"),
        ("r.md:3", "criterion 'r3' is a prohibition"),
        ("r.md:5", "criterion 'r4' asks for a"),
        ("r.md:6", "criterion 'r5' asks for a"),
        ("t.jsonl:2", "task 'u', criterion 'c1' repeats"),
    ]


WORDS = st.lists(st.text("bcé退`*#|,.", min_size=1).map("w{}".format), min_size=1, max_size=6)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(WORDS, min_size=1), st.sampled_from(["- ", "12. ", "* [x] "]), st.booleans())
def test_no_word_of_a_list_is_lost(items, marker, wraps):
    text = "".join(marker + ("\n  " if wraps else " ").join(words) + "\n" for words in items)
    assert [c.text for c in criteria_of("r.md", text)] == list(map(" ".join, items))


SHAPES = [
    *("{}", "{}.", "{}:", "- {}", "- {}:", "  - {}", "    1. {}", "\t• {}", "  {}", "> {}"),
    *("## {}", "### {}", "**{}**", "{}\n---", "```\n# {}\n```", "  ```\n  - {}\n  ```", "\n{}"),
    *("| A | B |\n|-|-|\n| {} | x |", "| Rule | B |\n|-|-|\n| x | {} |\n", "  - guidance: {}\n- x"),
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.lists(st.sampled_from(SHAPES), max_size=8), st.sampled_from(["", "- x\n"]))
def test_no_line_of_any_file_is_lost(shapes, start):
    text = "\n".join(shape.format(f"W{at}w") for at, shape in enumerate(shapes))
    try:
        rules = criteria_of("r.md", f"{start}First\n\n{text}")
    except InputError as error:
        assert re.match(r"r\.md:\d+: (a code block is never|has more cells)", str(error))
        return
    read = "\n".join(map(criterion_block, rules))
    assert [at for at in range(len(shapes)) if f"W{at}w" not in read] == []


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("**NEVER force-push**\n\nWe use Go.\n\n- Tests\n", "NEVER force-push"),
        ("NEVER edit vendor/, and before each commit do this:\n\n- Tests\n", "NEVER edit vendor/"),
        ("- Tests\n  - Check: `git status` is clean\n", "is clean"),
        ("- Tests\n  - Required: Python 3.12\n", "Python 3.12"),
        ("- Tests\n  - ID: the ticket must be in the title\n", "the ticket"),
    ],
)
def test_prose_is_judged_and_is_no_label_or_field(text, wanted):
    assert any(wanted in each.text for each in criteria_of("rules.md", text))


@pytest.mark.parametrize("column", ["Check", "Required"])
def test_a_column_of_prose_is_read_with_its_rule(column):
    (rule,) = criteria_of("rules.md", f"| Rule | {column} |\n|-|-|\n| Tests | Only in prod |\n")
    assert (rule.check, rule.required) == ("", False) and "Only in prod" in rule.under


def test_front_matter_may_hold_a_list():
    (rule,) = criteria_of("a.mdc", "---\nglobs:\n- a.py\n\nalwaysApply: false\n---\n- Tests\n")
    assert (rule.text, rule.under) == ("Tests", "")


def test_an_imported_file_s_rules_come_last_and_know_their_file():
    write("AGENTS.md", "@CLAUDE.md\n\n- Never pushes\n")
    rules = criteria_of("CLAUDE.md", "@AGENTS.md\n@missing.md\n\n- Tests\n")
    found = [(rule.id, rule.text, rule.file, rule.line) for rule in rules]
    assert found == [("r1", "Tests", "", 4), ("r2", "Never pushes", "AGENTS.md", 3)]
