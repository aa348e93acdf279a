"""Task, response and label files as people really save them."""

import csv
import io
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ruverbench_cli import api
from ruverbench_cli.core.cases import work_of
from ruverbench_cli.core.files.sheets import guard_id, unguard_id
from tests.support.files import write, write_jsonl

TASKS = [
    {
        "id": "1",
        "input": "Où est\u2028ma commande; s'il vous plaît?",
        "output": 'It ships "today",\nby courier.',
        "criteria": [
            {"desc": "Says that it ships today", "points": 1.5},
            {"desc": "Offers a voucher", "points": 2.5},
        ],
    },
    {
        "id": "007",
        "input": "退款",
        "output": "We promise a refund.",
        "criteria": [
            {"desc": "Mentions a refund", "points": 4},
            {"desc": "Promise a refund", "points": -1},
        ],
    },
]
SCORE = (1.5 / 4 + 3 / 4) / 2
HEADER = ["id", "input", "output", "desc", "points"]
ROWS = [
    [t["id"], t["input"], t["output"], c["desc"], c["points"]] for t in TASKS for c in t["criteria"]
]
JSONL = "".join(json.dumps(task, ensure_ascii=False) + "\n" for task in TASKS)
MERGED = [row if at % 2 == 0 else ["", "", "", *row[3:]] for at, row in enumerate(ROWS)]


def sheet(rows, delimiter=","):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


FORMS = {
    "lines.jsonl": JSONL,
    "windows.jsonl": windows("\n" + JSONL + "\n\n"),
    "lines.json": JSONL,
    "array.jsonl": json.dumps(TASKS, indent=2),
    "windows.JSON": windows(json.dumps(TASKS, indent=2)),
    "wrapped.json": json.dumps({"tasks": TASKS}),
    "number.json": json.dumps([TASKS[0] | {"id": 1.0}, TASKS[1]]),
    "capitals.json": json.dumps([{key.title(): value for key, value in t.items()} for t in TASKS]),
    "plain.yaml": yaml.safe_dump(TASKS).replace("'007'", "007"),
    "wrapped.yml": windows(yaml.safe_dump({"tasks": TASKS})),
    "plain.csv": sheet([HEADER, *ROWS]),
    "windows.csv": windows(sheet([HEADER, *ROWS])),
    "tabs.tsv": sheet([HEADER, *ROWS], "\t"),
    "german.csv": sheet(
        [HEADER, *([*row[:4], str(row[4]).replace(".", ",")] for row in ROWS)], ";"
    ),
    "hinted.csv": "sep=;\n" + sheet([HEADER, *ROWS], ";"),
    "titled.csv": sheet([["Our eval, v2"], [], HEADER, ROWS[0], [""] * 5, [], *ROWS[1:]]),
    "headers.csv": sheet([["Task ID", " Prompt", "OUTPUT", "Criterion ", "Points", ""], *ROWS]),
    "merged.csv": sheet([HEADER, *MERGED]),
    "sorted.csv": sheet([HEADER, ROWS[0], ROWS[2], HEADER, ROWS[1], ROWS[3]]),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_is_the_same_dataset(cli, name):
    clean = api.load(write_jsonl("clean.jsonl", TASKS))
    assert api.load(write(name, FORMS[name])).cases == clean.cases
    judged = cli("judge", "--tasks", name, "--model", "lexical", "--json")
    assert judged.run["rubric"]["score"] == pytest.approx(SCORE)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.jsonl",
            windows(
                "\n".join(
                    json.dumps({"id": i, "response": t["output"]})
                    for i, t in zip([1, "007"], TASKS, strict=True)
                )
            ),
        ),
        ("a.json", json.dumps([{"ID": t["id"], "Response": t["output"]} for t in TASKS])),
        (
            "a.csv",
            windows(
                sheet(
                    [["Run 3"], ["Id", "Response"], *([t["id"], t["output"]] for t in TASKS)], ";"
                )
            ),
        ),
    ],
)
def test_responses_take_the_place_of_outputs(cli, name, text):
    tasks = write_jsonl("t.jsonl", [task | {"output": "old"} for task in TASKS])
    run = cli(
        "judge", "--tasks", tasks, "--responses", write(name, text), "--model", "lexical", "--json"
    ).run
    assert (run["system"], run["rubric"]["score"]) == ("a", pytest.approx(SCORE))


def test_a_tasks_labels_do_not_describe_another_response(cli):
    task = {"id": 1, "input": "q", "output": "old", "criteria": [{"desc": "x", "label": True}]}
    flags = ["--tasks", write_jsonl("t.jsonl", [task]), "--model", "lexical", "--json"]
    for response, has_gold in (("old", True), ("new", False)):
        path = write_jsonl("r.jsonl", [{"id": 1, "response": response}])
        assert bool(cli("judge", *flags, "--responses", path).run["agreement"]) == has_gold


def test_a_category_typed_in_another_case_is_the_same_category():
    rows = [["id", "input", "output", "desc", "category"]]
    rows += [
        [n, "q", "a", "x", name] for n, name in enumerate(["Café", "CAFE\u0301", "café.", "b"])
    ]
    assert api.load(write("t.csv", sheet(rows))).categories == ("Café", "b")


def test_healthbench_shape():
    rubrics = [
        {"criterion": "Is calm", "points": 5, "tags": ["level:example", "axis:communication"]}
    ]
    task = {"prompt_id": "h", "prompt": [{"role": "user", "content": "Help"}], "rubrics": rubrics}
    responses = write_jsonl("r.jsonl", [{"id": "h", "response": "Breathe."}])
    (case,) = api.load(write_jsonl("h.jsonl", [task]), responses).cases
    assert [(c.id, c.text, c.points, c.category) for c in case.criteria] == [
        ("c1", "Is calm", 5, "communication")
    ]
    assert work_of(case).input[0].text == "Help"


def task(**changes):
    return json.dumps({"id": "t", "input": "q", "output": "a", "criteria": ["x"]} | changes)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
BAD = [
    ("t.jsonl", task() + "\n{oops\n", "t.jsonl:2: is not valid JSON"),
    ("t.json", f"[\n{task()},\n\n{task()}]", "t.json:4: duplicate id 't', first at t.json:2"),
    ("t.json", f"[\n{task()},\n]", "t.json:"),
    ("t.jsonl", task(criteria=[]), "t.jsonl:1: task 't': has no criteria"),
    ("t.jsonl", task(input=None), "'input' is missing"),
    ("t.jsonl", task(criteria=[{"desc": "x", "pionts": 3}]), "'pionts'; did you mean 'points'?"),
    ("t.jsonl", task(criteria=[{"desc": "x", "score": 3}]), "'score'; did you mean 'points'?"),
    ("t.jsonl", task(criteria=[{"desc": "x", "negativ": True}]), "did you mean 'negative'?"),
    ("t.jsonl", task(criteria=[{"desc": "x", "label": "maybe"}]), "'label' is 'maybe'"),
    ("t.jsonl", task(criteria=[{"desc": "x", "points": "nan"}]), "not a usable number"),
    ("t.jsonl", task(criteria=[{"desc": "x", "points": 0}]), "0 points"),
    ("t.jsonl", task(criteria=["x", {"id": "c1", "desc": "y"}]), "criterion 2: duplicate id 'c1'"),
    ("t.jsonl", task(output=[{"role": "user", "content": "x"}, "y"]), "needs a role"),
    ("t.jsonl", task(catagory="a"), "did you mean 'category'?"),
    ("t.jsonl", "", "t.jsonl: is empty"),
    ("t.json", "[]", "holds no tasks"),
    ("t.json", "[1]", "t.json:1: expected an object"),
    ("t.json", "[" * 101 + "]" * 101, "limit of 100 levels"),
    ("t.json", "[" * 100_000, "limit of 100 levels"),
    ("t.yaml", "[" * 100_000, "limit of 100 levels"),
    ("t.yaml", "&a [*a]", "limit of 100 levels"),
    ("t.yaml", BOMB, "aliases expanded"),
    ("t.yaml", "- id: a\n  input: b: c\n", "t.yaml:2: is not valid YAML"),
    (
        "t.yaml",
        "- id: a\n  criteria:\n  - desc: x\n    desc: y\n",
        "t.yaml:4: this key is repeated",
    ),
    (
        "t.csv",
        'id,input,desc,points\n1,q,x,"1,000"\n',
        "t.csv:2: task '1', criterion 1: 'points' is '1,000'",
    ),
    ("t.csv", "id,input,desc,points\n1,q,x,1,5\n", "t.csv:2: has more cells"),
    ("t.csv", 'id,input,desc\n1,q,x\n2,"q,x\n3,q,x\n', "t.csv:3: a quote"),
    ("t.csv", "id,input,desc\n1,q,x\n1,other,y\n", "t.csv:3: task '1' has another input"),
    ("t.csv", "id,input,note\n1,q,x\n", "missing: desc"),
    ("t.csv", "id,input,desc\n1,café,x\n".encode("cp1252"), "t.csv:2: is not UTF-8"),
    ("t.csv", "id,input,desc\n1,q,x\n".encode("utf-16"), "is not UTF-8"),
    ("t.ods", "PK", "save it as .xlsx or CSV"),
]


@pytest.mark.parametrize(("name", "text", "message"), BAD, ids=[case[2] for case in BAD])
def test_bad_input_is_named_with_its_line(cli, name, text, message):
    assert message in cli("judge", "--tasks", write(name, text), "--model", "lexical", code=2).err
    assert message in cli("validate", name, code=1).out
    assert not Path("predictions.jsonl").exists()


def test_validate_lists_every_problem(cli):
    lines = [task(id=n, criteria=[]) for n in range(15)] + [task(id="ok"), task(id="lone")]
    responses = write_jsonl(
        "r.jsonl", [{"id": "ok", "response": "a"}, {"id": "zz", "response": "a"}]
    )
    found = cli(
        "validate", write("t.jsonl", "\n".join(lines)), "--responses", responses, "--json", code=1
    )
    problems = [(problem["message"], problem["fatal"]) for problem in found.json["problems"]]
    assert problems[15:] == [
        ("response 'zz' has no task", True),
        ("task 'lone' has no response", False),
    ]


@pytest.mark.parametrize(
    ("limit", "name", "message"),
    [
        ("MAX_STREAMED_BYTES", "t.jsonl", "t.jsonl: is 0 MB, over the limit"),
        ("MAX_RECORD_BYTES", "t.jsonl", "t.jsonl:1: the record is over the limit"),
        ("MAX_YAML_BYTES", "t.yaml", "over the limit"),
    ],
)
def test_size_limits(cli, monkeypatch, limit, name, message):
    monkeypatch.setattr(f"ruverbench_cli.core.files.text.{limit}", 100)
    assert message in cli("judge", "--tasks", write(name, task(output="x" * 200)), code=2).err


CELL = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\0"), min_size=1)
TRIMMED = CELL.map(str.strip).filter(bool)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(TRIMMED, TRIMMED, TRIMMED, st.sampled_from(",;\t"))
def test_any_text_survives_every_format(task_id, output, desc, delimiter):
    tasks = [{"id": task_id, "input": "q", "output": output, "criteria": [desc]}]
    expected = api.load(write_jsonl("t.jsonl", tasks)).cases
    rows = [HEADER[:4], [guard_id(task_id), "q", output, desc]]
    assert api.load(write("t.csv", sheet(rows, delimiter))).cases == expected
    assert api.load(write("t.yaml", yaml.safe_dump(tasks, default_style='"'))).cases == expected


@given(st.text(alphabet="'=-+@0123.eE a"))
def test_a_guarded_id_comes_back(task_id):
    assert unguard_id(guard_id(task_id)) == task_id
    assert not guard_id(task_id).startswith(tuple("=+-@"))
