"""Ranks, ties and other tools' failed calls."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruverbench_cli.analysis.stats.paired import Difference, adjusted
from tests.support.files import write, write_jsonl


def scored(cli, data, *flags):
    files = sorted((data / "verdicts").iterdir())
    return cli("score", *files, "--tasks", data / "tasks.jsonl", *flags)


def test_incomplete_judges_are_ranked_on_the_items_that_all_have(cli, shared):
    data = scored(cli, shared / "appraisal", "--json").json
    runs, first = data["runs"], data["on_common_items"][0]
    (best,) = (run for run in runs if run["name"] == first["name"])
    (complete,) = (run for run in runs if run["complete"])
    assert best["agreement"]["macro_bal_acc"] > complete["agreement"]["macro_bal_acc"]
    assert first["worst_case"] == best["agreement"]["worst_case"]
    assert "that every judge has a verdict on" in scored(cli, shared / "appraisal").out


def test_on_ten_cases_each_judge_is_tested_against_the_leader(cli, shared):
    ranked = [run for run in scored(cli, shared / "prisma", "--json").json["runs"] if run["rank"]]
    assert max(ranked, key=lambda run: run["rank"])["tied_with"] == []
    assert all(set(run["tied_with"]) <= {1} for run in ranked if run["rank"] > 1)


def test_too_few_tasks_to_tell_is_said(cli, tasks):
    for name, met in (("x", True), ("y", False)):
        lines = [
            {
                "case_id": f"t{task}",
                "criterion_id": f"c{at + 1}",
                "met": ((task + at) % 2 == 0) == met,
            }
            for task in range(4)
            for at in range(3)
        ]
        write_jsonl(f"{name}.jsonl", lines)
    assert "cannot tell any two" in cli("score", "x.jsonl", "y.jsonl", *tasks).out


@given(
    st.lists(st.tuples(st.floats(-0.5, 0.5), st.floats(0.001, 0.5), st.floats(0, 0.2)), max_size=5)
)
def test_an_interval_and_its_star_agree(tests):
    family = [
        Difference(at, (at - half, at + half), p, p, 9) for at, half, p in tests if abs(at) > 1e-6
    ]
    for found in adjusted(family):
        assert found.is_significant == (not found.interval[0] <= 0 <= found.interval[1])


@pytest.mark.parametrize(
    "reason",
    [
        "异常: timeout",
        "LLM调用失败",
        "LLM 响应为空",
        "JSON Parse Error",
        "Unknown Error",
        "Batch parse error",
    ],
)
def test_the_references_failed_calls_are_missing(cli, release, reason):
    labels = json.loads((release / "data/benchmark/agenticcoding_labels.json").read_bytes())
    task = labels["results"][0]
    check = next(
        group["checks"][0]
        for group in task.values()
        if isinstance(group, dict) and group.get("checks")
    )
    group = {"checks": [{"check_id": check["check_id"], "result": "fail", "reasoning": reason}]}
    write("p.json", json.dumps({"results": [{"instance_id": task["instance_id"], "SP": group}]}))
    assert cli("score", "p.json", "--data-dir", release, "--json").run["missing"]["error"] == 1


@pytest.mark.parametrize(
    ("fields", "is_failure"),
    [
        ({"error": "timed out"}, True),
        ({"error": {"code": 500}}, True),
        ({"status": "failed"}, True),
        ({"status": "API_ERROR"}, True),
        ({"reason": "异常: no reply"}, True),
        ({"error": None}, False),
        ({"error": False, "status": "done"}, False),
        ({"reason": "The log shows an Unknown Error"}, False),
    ],
)
def test_another_tools_line_that_says_it_failed_is_missing(cli, tasks, fields, is_failure):
    write_jsonl("p.jsonl", [{"case_id": "t0", "criterion_id": "c1", "met": False, **fields}])
    assert ("error" in cli("score", "p.jsonl", *tasks, "--json").run["missing"]) == is_failure


def test_a_panel_on_the_subset_takes_in_a_run_on_the_whole_domain(cli, filled_release, server):
    flags = ["--domain", "agenticcoding", "--data-dir", filled_release, "--batch-size", 50]
    for model, scope in (("whole", []), ("a", ["--subset"]), ("b", ["--subset"])):
        cli("judge", *flags, *scope, "--model", model, "--base-url", server.url)
    (panel,) = cli("strategy", "panel", "--data-dir", filled_release, "--json").json["panels"]
    assert [member["judge"] for member in panel["members"]] == ["a", "b", "whole"]
