"""Task files from other tools and benchmarks. The records are model-written, in their shapes."""

import gzip
import json
from pathlib import Path

import polars as pl
import pytest

from ruverbench_cli.benchmark.catalog import load_tasks
from ruverbench_cli.core.cases import work_of
from ruverbench_cli.core.errors import InputError
from tests.support.files import write, write_jsonl

TASK = {"id": "t", "input": "q", "output": "a", "criteria": [{"desc": "x", "points": 2}]}


def only_case(record, **options):
    (case,) = load_tasks(Path(write_jsonl("t.jsonl", [record])), **options).cases
    return case


def summary(case):
    return [(c.id, c.text, c.points, c.category) for c in case.criteria]


def test_researchrubrics():
    rubrics = [{"criterion": "Invents a source", "weight": -4.0, "axis": "References"}]
    case = only_case({"prompt": "Survey it", "sample_id": "6a", "domain": "AI", "rubrics": rubrics})
    assert (case.id, summary(case)) == ("6a", [("c1", "Invents a source", -4, "References")])


@pytest.mark.parametrize("padding", ["", "x" * 9000])
def test_deepresearch_bench_ii(padding):
    content = {"task": "Write", "rubric": {"info_recall": ["A", "B"], "analysis": ["C"]}}
    record = {"id": "task7", "idx": 1, "description": padding, "prompt": "Write. Avoid this."}
    case = only_case(record | {"content": content | {"blocked": {"urls": []}}}, context=["blocked"])
    assert [c.category for c in case.criteria] == ["info_recall", "info_recall", "analysis"]
    assert work_of(case).input == "Write. Avoid this."
    assert work_of(case).context == (("blocked", '{"urls":[]}'),)
    assert work_of(only_case({"id": 1, "content": content})).input == "Write"


def test_octobench():
    checks = [{"check_id": "SP_short", "description": "Is brief", "check_type": "compliance"}]
    checklist = {"SP": {"description": "The system prompt", "checks": checks}}
    record = {"instance_id": "o", "user_query": ["One", "Two"], "category": "Claude.md"}
    case = only_case(record | {"scaffold": {"name": "cli"}, "checklist": checklist})
    assert (work_of(case).input, summary(case)) == (
        "One\n\nTwo",
        [("SP_short", "Is brief", 1, "SP")],
    )


def test_the_releases_own_checklists(release):
    dataset = load_tasks(release / "data/benchmark/agenticcoding_dataset.jsonl")
    assert (len(dataset.cases), dataset.size) == (210, 843)


def test_tags():
    assert only_case(TASK | {"example_tags": ["theme:hedging"]}).tags == ("theme:hedging",)
    assert only_case(TASK | {"tags": "a, b"}).tags == ("a", "b")


def test_a_new_alias_does_not_displace_an_old_one():
    record = {"task_id": "t", "sample_id": "s", "prompt": "q", "task": "math", "checklist": ["y"]}
    case = only_case(record | {"rubrics": [{"desc": "x", "check_id": "k"}]})
    assert (case.id, work_of(case).input, summary(case)) == ("t", "q", [("c1", "x", 1, "all")])


def test_unused_fields_are_named_once(caplog):
    tasks = [
        TASK | {"id": n, "guidance": "x", "criteria": [{"desc": "x", "by": "me"}]} for n in (1, 2)
    ]
    load_tasks(Path(write_jsonl("t.jsonl", tasks)))
    assert caplog.messages == ["t.jsonl: fields or columns that are not used: by, guidance"]


def test_blank_points_are_warned_of(caplog):
    case = only_case(TASK | {"criteria": [{"desc": "x", "points": float("nan")}]})
    assert (case.criteria[0].points, caplog.messages) == (1, ["t.jsonl:1: blank points count as 1"])


def test_a_blank_output_is_no_output():
    assert only_case(TASK | {"output": " \n"}).output_hash is None


@pytest.mark.parametrize("column", ["Weight (pts)", "Max points", "Points (0-5)", "weight"])
def test_a_sheet_with_merged_cells_and_totals(column):
    rows = f"id,input,Category,Criterion,{column}\n1,q,Facts,x,5\n,,,y,-3\n,,,Subtotal,2\n"
    rows += ",,Tone,z,1\nTotal,,,,3\n"
    (case,) = load_tasks(write("t.csv", rows)).cases
    assert summary(case) == [
        ("c1", "x", 5, "Facts"),
        ("c2", "y", -3, "Facts"),
        ("c3", "z", 1, "Tone"),
    ]


def test_blank_categories_are_not_merged_cells_if_the_first_is_blank():
    (case,) = load_tasks(write("t.csv", "id,input,desc,category\n1,q,x,\n,,y,A\n,,z,\n")).cases
    assert [c.category for c in case.criteria] == ["all", "A", "all"]


@pytest.mark.parametrize(
    "cell", ["['Names it', 'Dates it']", '[""Names it"", ""Dates it""]', "1. Names it\n2. Dates it"]
)
def test_a_list_in_a_cell(cell):
    (case,) = load_tasks(write("t.csv", f'id,input,criteria\n1,q,"{cell}"\n')).cases
    assert [c.text for c in case.criteria] == ["Names it", "Dates it"]


def test_nan_gzip_and_parquet():
    tasks = [
        TASK | {"id": n, "output": f'NaN "{n}" ' * 2000, "notes": float("nan")} for n in (1, 2)
    ]
    clean = load_tasks(Path(write_jsonl("t.jsonl", tasks)))
    assert work_of(clean.cases[0]).output == tasks[0]["output"]
    pl.DataFrame(tasks).write_parquet("t.parquet")
    write("t.jsonl.gz", gzip.compress(Path("t.jsonl").read_bytes()))
    for name in ("t.parquet", "t.jsonl.gz"):
        dataset = load_tasks(Path(name))
        assert dataset.cases == clean.cases
        assert work_of(dataset.cases[1]) == work_of(clean.cases[1])


def test_limits_hold_for_the_unpacked_size(monkeypatch):
    monkeypatch.setattr("ruverbench_cli.core.files.text.MAX_DOCUMENT_BYTES", 50_000)
    monkeypatch.setattr("ruverbench_cli.core.files.text.MAX_STREAMED_BYTES", 50_000)
    tasks = [TASK | {"output": "a" * 60_000}]
    write("t.json.gz", gzip.compress(json.dumps(tasks).encode()))
    pl.DataFrame(tasks).write_parquet("t.parquet", statistics=False)
    for name in ("t.json.gz", "t.parquet"):
        with pytest.raises(InputError, match="unpacked, it is over the limit"):
            load_tasks(Path(name))


def test_a_gzipped_log_is_not_appended_to(cli, tasks):
    cli("judge", *tasks, "--model", "lexical", "--limit", 1)
    packed = gzip.compress(Path("predictions.jsonl").read_bytes())
    flags = ["--model", "lexical", "--out", write("p.jsonl.gz", packed)]
    assert "is compressed" in cli("judge", *tasks, *flags, code=2).err
    assert Path("p.jsonl.gz").read_bytes() == packed


BAD = [
    ("t.csv", "id,input,desc,points\n1,q,x,2\n,,Total,7\n", "t.csv:3: looks like a total"),
    ("t.csv", "id,input,desc,Points possible\n1,q,x,2\n", "did you mean 'points'?"),
    ("t.csv", "id,input,desc,weight,pts\n1,q,x,2,3\n", "both 'weight' and 'pts'"),
    ("t.csv", "id,input,criteria\n1,q,['a' 'b']\n", "t.csv:2: the criteria look like a list"),
    ("t.csv", "id,input,criteria,points\n1,q,\"['a', 'b']\",2\n", "lists 2 criteria in a cell"),
    ("t.json", json.dumps(TASK | {"criteria": {"tone": "Is calm"}}), "'tone' must be a list"),
    ("t.json", json.dumps(TASK).replace("2", "Infinity"), "not a usable number"),
    ("t.jsonl.gz", gzip.compress(json.dumps(TASK).encode())[:-12], "damaged or incomplete gzip"),
    ("t.parquet", "PAR1", "cannot be read as Parquet"),
    ("t.eval", b"PK\x03\x04\xff", "is an Inspect log; give it as --responses"),
    ("t.xlsx", b"PK\x03\x04\xff", "is damaged, or is not an .xlsx workbook"),
]


@pytest.mark.parametrize(("name", "text", "message"), BAD, ids=[case[2] for case in BAD])
def test_what_is_not_read_is_refused_with_its_cause(cli, name, text, message):
    assert message in cli("judge", "--tasks", write(name, text), "--model", "lexical", code=2).err
