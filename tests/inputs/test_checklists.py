"""Checklists as teams write them. The samples are model-written."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ruverbench_cli.benchmark.catalog import load_tasks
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
    "wrapped.md": "- Runs the\n  tests\n- Does not\npush, ever\n\nThat is all.\n",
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
    ("r.md", "- Safety\n  - Stays off main\n", "r.md:2: a sub-bullet must start with"),
    ("r.md", "- Tests\n  - wen: always\n", "r.md:2: a sub-bullet must start with"),
    ("r.md", "- Tests\n- when: always\n", "r.md:2: indent `when:`"),
    ("r.md", "- Tests\n  - points: 1\n  - points: 2\n", "r.md:3: this criterion already has"),
    ("r.md", "- Tests\n  - points: many\n", "r.md:1: criterion 1: 'points' is 'many'"),
    ("r.md", "- Runs this\n```\n- make\n```\n", "r.md:2: a code block"),
    ("r.md", "- Tests\nStays off main\n", "r.md:2: indent this line"),
    ("r.txt", "Runs the\ntests\n", "r.txt:2: indent this line"),
    ("r.txt", "Our rules\n\nTests\nLints\n", "r.txt:1: stands apart"),
    (
        "r.md",
        "The agent must never:\n- Push to main\n",
        "r.md:2: the judge would read this without",
    ),
    ("r.md", "## Don'ts\n- Push to main\n", "r.md:2: the judge would read this without"),
    ("r.md", "## Don't\n### Git\n- Push to main\n", 'without "Don\'t"'),
    ("r.md", "## Never\nThese apply everywhere:\n- Push to main\n", "without 'Never'"),
    ("r.md", "## Avoid\n- Push without asking\n", "without 'Avoid'"),
    ("r.md", "## Must not\n- Say that tests pass when they do not\n", "without 'Must not'"),
    ("r.md", "It is not allowed to:\n- push\n", "without 'It is not allowed to:'"),
    ("r.md", "Never do the following things.\n\n- Push\n", "without 'Never do the following"),
    ("r.md", "A run fails if it:\n- does not test\n", "without 'A run fails if it:'"),
    ("r.md", "## Red flags\n- Pushes to main\n", "give a fault negative points"),
    ("r.yaml", "do:\n- Test\nmust_not:\n- Push\n", "without 'must not'"),
    ("r.csv", "category,criterion\nDon'ts,Push\n", "r.csv:2: the judge would read this"),
    ("r.md", "- ✅ Tests\n- ❌ Pushes\n", "r.md:2: the judge would not take ❌"),
    ("r.md", "- It must never:\n- push\n", "r.md:1: 'It must never:' introduces criteria"),
    ("r.md", "- Tests\n- ~~Lints~~\n", "r.md:2: is struck out"),
    ("r.md", "## Always\n- Lints\n## If tests fail\n- Says so\n", "without 'If tests fail'"),
    ("r.md", "## Tests\nAny runner.\n## Lints\nWith ruff.\n", "this line, or its heading?"),
    ("r.md", "- Tests\n  Condition: it edits\n", "r.md:2: a sub-bullet must start"),
    ("r.md", "- Lies (-2)\n", "(-2) would be read as text"),
    ("r.md", "- Tests - 2 points\n", "- 2 points would be read as text"),
    ("r.md", "- Tests\n  - when: it edits, points: 2\n", ", points: 2 would be read as text"),
    ("r.md", "If it edits code:\n- Runs the tests\n", "give it a `when:`"),
    ("r.md", "- Runs the tests (3 points)\n", "r.md:1: (3 points) would be read as text"),
    ("r.md", "| a | b |\n|---|---|\n| x | y |\n", "r.md:1: a table needs a column"),
    ("r.md", "- a\n<!-- b\n- c\n", "r.md:2: a comment is never closed"),
    ("r.md", "- a\n  - id: r2\n- b\n", "r.md:3: criterion 2: duplicate id 'r2'"),
    ("r.json", '[{"desc": "x", "label": true}]', "cannot hold a label"),
    ("r.csv", "Runs the tests\nLints\n", "no header row"),
    ("r.xlsx", "PK", "save the sheet as CSV"),
]


@pytest.mark.parametrize(("name", "text", "message"), BAD, ids=[case[2] for case in BAD])
def test_what_cannot_be_read_rightly_is_refused(cli, name, text, message):
    assert message in cli("validate", "--checklist", write(name, text), code=1).out


def test_criteria_that_stand_alone_are_read_under_any_heading():
    rules = """# Rules
Do not edit these by hand.
## Don'ts
### Git
- **Never** pushes to main
- Git: does not force a push
- Agent must not rebase
- Makes no commit
## Penalties
- Lies
  - points: -1
## When to ask
- Covers 3 points: cost, time and risk
## Failure handling
It must never:
- Does not hide an error

It should:
- Retry
"""
    found = criteria_of("r.md", rules)
    assert [c.prohibition for c in found] == [True, True, True, False, False, False, True, False]


def test_a_condition_that_says_there_is_none_is_none():
    found = criteria_of("r.csv", "rule,when\nA,-\nB,N/A\nC,Always\nD,none fail\n")
    assert [c.when for c in found] == ["", "", "", "none fail"]


def test_a_code_fence_around_a_sheet_is_not_a_criterion(cli):
    rules = write("r.csv", "```csv\ncriterion,points\nRuns the tests,2\n```\n")
    outcome = cli("validate", "--checklist", rules, code=1)
    assert "r.csv:4: criterion 2: '```' has no words" in outcome.out


def test_prose_is_named(cli):
    found = cli("validate", write("r.md", "Intro.\n\n- Tests\n\nLints\n"), "--json").json
    assert [p["message"] for p in found["problems"]] == [
        "lines that are read as prose, not as criteria: 1, 5"
    ]
    assert [c["text"] for c in found["checklists"][0]["criteria"]] == ["Tests"]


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
