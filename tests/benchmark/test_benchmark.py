"""RuVerBench and SummHay from end to end, on their real criteria and labels."""

import json
import random
import threading
from pathlib import Path

import pytest

from ruverbench_cli import api
from ruverbench_cli.analysis.strategies import batch_studies
from tests.support import filler
from tests.support.files import read_jsonl, write_jsonl
from tests.support.filler import MARKER, gold_labels
from tests.support.server import Response, completion, error, verdicts

DOMAINS = {"deepresearch": "DeepResearch", "agenticcoding": "AgenticCoding"}
KEYS = ["macro_bal_acc", "accuracy", "macro_positive_recall", "macro_negative_recall", "bias"]
FAULTS = [
    error(429, "Rate limit reached", {"retry-after-ms": "5"}, code="rate_limit_exceeded"),
    error(500, "The server had an error"),
    Response(drop=True),
    error(200, "Provider returned error", code=502),
    completion(""),
    completion('{"reason": "It is true that', finish="length"),
]


def oracle(release, **more):
    gold = gold_labels(release)

    def respond(request):
        case = MARKER.search(request.prompt)[1]
        return verdicts(request, lambda name, text: gold[case, name][0], **more)

    return respond


def categories(release, domain):
    taxonomy = json.loads((release / f"data/benchmark/{domain}_taxonomy.json").read_bytes())
    if domain == "deepresearch":
        return {
            (p["question_id"], str(p["point_index"])): p["category"] for p in taxonomy["points"]
        }
    return {
        (a["instance_id"], a["check_id"]): a["semantic_category"] for a in taxonomy["assignments"]
    }


@pytest.mark.parametrize("domain", DOMAINS)
def test_rebuilt_predictions_reproduce_the_published_leaderboard(cli, release, domain):
    path = release / "results/main_leaderboard/main_leaderboard.json"
    published = json.loads(path.read_bytes())[DOMAINS[domain]]
    gold, strata = gold_labels(release), {}
    for key, category in categories(release, domain).items():
        strata.setdefault((category, gold[key][0]), []).append(key)
    for row in published:
        lines = []
        for (category, met), keys in strata.items():
            recall = row["categories"][category]["positive_recall" if met else "negative_recall"]
            right = round(recall * len(keys))
            lines += [
                {"case_id": case, "criterion_id": name, "met": met == (at < right)}
                for at, (case, name) in enumerate(keys)
            ]
        write_jsonl(f"{row['model_id']}.jsonl", lines)

    files = [f"{row['model_id']}.jsonl" for row in published]
    runs = cli("score", *files, "--data-dir", release, "--json").json["runs"]

    assert len(runs) == 18
    for run, row in zip(runs, published, strict=True):
        assert (run["judge"], run["dataset"], run["rank"]) == (row["model_id"], domain, row["rank"])
        for key in [*KEYS, "coverage", "total"]:
            assert run["agreement"][key] == pytest.approx(row[key], abs=1e-12)
        for name, scores in row["categories"].items():
            ours = run["agreement"]["categories"][name]
            assert {key: ours[key] for key in scores} == pytest.approx(scores, abs=1e-12)


def test_recorded_summhay_judges(cli, shared):
    files = sorted((shared / "summhay/verdicts").iterdir())
    runs = cli("score", *files, "--tasks", shared / "summhay/tasks.jsonl", "--json").json["runs"]
    scores = {
        run["judge"]: (
            round(100 * run["agreement"]["macro_bal_acc"], 2),
            round(100 * run["rubric"]["score"], 2),
        )
        for run in runs
    }
    assert scores == {
        "gemini-1.5-pro": (81.69, 69.45),
        "gpt-4o-few-shot": (76.83, 71.22),
        "gpt-4o": (75.52, 74.99),
        "claude3-opus": (72.79, 78.47),
        "gpt3.5": (68.14, 72.49),
        "claude3-haiku": (51.88, 97.86),
    }


def test_summhay_panel_is_worse_than_its_best_member(cli, shared):
    folder, tasks = shared / "summhay/verdicts", ["--tasks", shared / "summhay/tasks.jsonl"]
    files = [folder / f"{name}.jsonl" for name in ("gemini-1.5-pro", "gpt-4o", "claude3-opus")]
    out = cli("strategy", "panel", *files, *tasks).out
    assert "77.19" in out
    assert "worse than its best member, gemini-1.5-pro: -4.50" in out
    saved = cli("score", "panel.jsonl", "--json").run
    assert saved["agreement"]["macro_bal_acc"] == pytest.approx(0.7719, abs=5e-5)


def test_a_few_missing_verdicts_do_not_hide_a_panels_best_member(cli, shared):
    data = shared / "appraisal"
    files = sorted((data / "verdicts").iterdir())
    out = cli("strategy", "panel", *files, "--tasks", data / "tasks.jsonl").out
    assert "its best member, gpt-4:" in out


@pytest.mark.parametrize("fault_rate", [0, 0.2])
@pytest.mark.parametrize(("domain", "total"), [("deepresearch", 1615), ("agenticcoding", 843)])
@pytest.mark.usefixtures("no_backoff")
def test_gold_answers_score_100(cli, server, filled_release, release, domain, total, fault_rate):
    answer, dice, lock = oracle(release), random.Random(0), threading.Lock()

    def respond(request):
        with lock:
            fault = dice.choice(FAULTS) if dice.random() < fault_rate else None
        return fault or answer(request)

    server.respond = respond
    cli("judge", "--domain", domain, "--data-dir", filled_release, *server.flags)

    # Scoring needs only the label files.
    found = cli("score", "predictions.jsonl", "--data-dir", release, "--json").run["agreement"]
    assert (found["macro_bal_acc"], found["coverage"], found["total"]) == (1, 1, total)
    assert len(server.requests) > 1.15 * total if fault_rate else len(server.requests) == total
    reasons = {}
    for (case, _), (_, reason) in gold_labels(release).items():
        reasons.setdefault(case, []).extend([reason] * bool(reason))
    for prompt in (request.prompt for request in server.requests):
        assert not any(reason in prompt for reason in reasons[MARKER.search(prompt)[1]])


def test_a_coding_prompt_has_the_tools_and_the_source_group(cli, server, filled_release):
    cli(
        "judge",
        "--domain",
        "agenticcoding",
        "--data-dir",
        filled_release,
        "--limit",
        1,
        *server.flags,
    )
    (prompt,) = [
        r.prompt for r in server.requests if "ToolSchema_read_before_edit_write" in r.criteria
    ]
    assert "Reads a file." in prompt
    assert "Source of this requirement: Tool schema\n<criterion" in prompt


def test_a_perfect_judge_scores_100_at_every_batch_size(cli, server, filled_release, release):
    server.respond = oracle(release, reverse=True)
    data = ["--domain", "agenticcoding", "--data-dir", filled_release]
    (study,) = cli("strategy", "batch", "--sizes", "1,2,4,16", *data, *server.flags, "--json").json[
        "studies"
    ]
    assert [(arm["score"], arm["coverage"], arm["criteria"]) for arm in study["arms"]] == [
        (1, 1, 177)
    ] * 4
    assert {arm["score"] for arm in study["by_call_size"]} <= {1, None}
    scored = cli("score", "--data-dir", release, "--run", "scripted")
    assert "agenticcoding (subset)" in scored.out
    assert "one class: planning" in scored.out


def test_studies_default_to_both_subsets_and_share_calls_with_judge(
    cli, server, filled_release, release
):
    server.respond = oracle(release)
    flags = ["--data-dir", filled_release, *server.flags, "--json"]
    studies = cli("strategy", "batch", "--sizes", "2", *flags).json["studies"]
    assert [(s["dataset"], s["arms"][0]["criteria"]) for s in studies] == [
        ("deepresearch", 303),
        ("agenticcoding", 177),
    ]
    assert cli("judge", "--domain", "agenticcoding", *flags, "--dry-run").json["calls"] == 843 - 177


def test_a_study_is_still_found_once_its_baseline_covers_the_whole_domain(
    cli, server, filled_release, release
):
    server.respond = oracle(release)
    flags = ["--domain", "agenticcoding", "--data-dir", filled_release, *server.flags]
    cli("strategy", "batch", "--sizes", "4", *flags)
    cli("judge", *flags)
    (study,) = batch_studies(api.score(data_dir=release))
    assert [(arm.setting, arm.criteria, arm.score) for arm in study.arms] == [
        ("1", 177, 1),
        ("4", 177, 1),
    ]
    assert study.arms[0].spend.calls == 177


def test_reference_examples_are_read_and_their_domain_detected(cli, release):
    files = sorted((release / "data/predictions/examples").rglob("*.json"))
    runs = cli("score", *files, "--data-dir", release, "--json").json["runs"]
    found = [
        (r["dataset"], r["judge"], round(r["coverage"] * r["agreement"]["total"])) for r in runs
    ]
    assert found == [("agenticcoding", "example-judge", 7), ("deepresearch", "example-judge", 9)]
    assert [run["rank"] for run in runs] == [None, None]


def noisy_log(release, domain, path, seed, error_rate=0.2):
    gold, dice = gold_labels(release), random.Random(seed)
    lines = [
        {
            "case_id": key[0],
            "criterion_id": key[1],
            "met": gold[key][0] ^ (dice.random() < error_rate),
        }
        for key in categories(release, domain)
    ]
    return write_jsonl(path, lines)


@pytest.mark.parametrize("domain", DOMAINS)
def test_export_round_trip_and_a_panel_of_reference_files(cli, release, domain):
    data = ["--data-dir", release]
    for seed in range(3):
        cli(
            "export", noisy_log(release, domain, "mine.jsonl", seed), *data, "--out", f"{seed}.json"
        )
    ours, theirs = cli("score", "mine.jsonl", "2.json", *data, "--json").json["runs"]
    assert ours["agreement"] == theirs["agreement"]
    Path("2.json").write_text(json.dumps(json.loads(Path("2.json").read_bytes())))
    (panel,) = cli("strategy", "panel", "0.json", "1.json", "2.json", *data, "--json").json[
        "panels"
    ]
    assert len(panel["members"]) == 3
    assert panel["change"]["estimate"] > 0.03


def test_a_reference_file_is_matched_by_text_and_its_failed_calls_are_no_verdicts(cli, release):
    data = ["--data-dir", release]
    cli("export", noisy_log(release, "deepresearch", "a.jsonl", 0, 0), *data, "--out", "a.json")
    cases = json.loads(Path("a.json").read_bytes())
    points = cases[0]["result"]["coverage_results"]
    points.reverse()
    points[0] |= {"covered": False, "justification": "Error evaluating rubric coverage: timeout"}
    points += [points[1], {"point": "not in the rubric", "covered": True}]
    Path("a.json").write_text(json.dumps(cases))
    run = cli("score", "a.json", *data, "--json").run
    assert (run["agreement"]["macro_bal_acc"], run["missing"]) == (1, {"error": 1})
    assert (len(run["duplicate_ids"]), len(run["unknown_ids"])) == (1, 1)


def test_one_file_with_both_domains_is_two_runs(cli, release):
    lines = [line for d in DOMAINS for line in read_jsonl(noisy_log(release, d, "x.jsonl", 0, 0))]
    runs = cli("score", write_jsonl("both.jsonl", lines), "--data-dir", release, "--json").json[
        "runs"
    ]
    assert [(r["dataset"], r["complete"], r["unknown_ids"]) for r in runs] == [
        (d, True, []) for d in DOMAINS
    ]


def test_only_a_complete_run_on_the_full_domain_ranks_among_the_published(cli, release):
    flags = ["--published", "--data-dir", release, "--json"]
    assert len(cli("score", *flags).json["published"]) == 36
    whole = noisy_log(release, "agenticcoding", "whole.jsonl", 0, 0)
    part = write_jsonl("part.jsonl", read_jsonl(whole)[1:])
    board = cli("score", whole, part, *flags).json
    assert [run["rank"] for run in board["runs"]] == [1, None]
    assert (board["published"][0]["judge"], board["published"][0]["rank"]) == ("GPT-5.4", 2)
    for narrower in (["--subset"], ["--limit", 100]):
        assert cli("score", whole, *flags, *narrower).run["rank"] is None
    assert "ignore clustering" in cli("score", whole, *flags[:-1]).out


def test_the_default_log_s_run_is_among_the_published(cli, release):
    """It is the worst, and so would be cut from the screen."""
    noisy_log(release, "agenticcoding", "predictions.jsonl", 0, 0.6)
    flags = ["--published", "--data-dir", release]
    board = cli("score", *flags, "--json")
    assert (board.run["rank"], len(board.json["published"])) == (19, 36)
    assert f"19  {board.run['name']}" in cli("score", *flags).out


def test_errors_show_the_annotators_reason(cli, release):
    log = noisy_log(release, "agenticcoding", "a.jsonl", 0)
    (found,) = cli("errors", log, "--data-dir", release, "--json").json["datasets"]
    gold = gold_labels(release)
    assert len(found["errors"]) > 100
    for mistake in found["errors"]:
        met, reason = gold[mistake["case_id"], mistake["criterion_id"]]
        assert (mistake["kind"] == "false_negative", mistake["label_reason"]) == (met, reason)


def test_the_releases_outputs_keep_their_reading(cli, server, release, monkeypatch):
    image = "data:image/png;base64," + "A" * 100
    reply = {"role": "assistant", "name": "coder", "content": image}

    def trajectory(case_id, _size):
        return {"meta": {"session_id": case_id}, "messages": [reply]}

    monkeypatch.setattr(filler, "trajectory", trajectory)
    folder = filler.with_filler_outputs(release, Path("release"))
    cli("judge", "--domain", "agenticcoding", "--limit", 1, "--data-dir", folder, *server.flags)
    assert f'<turn role="assistant">\n{image}\n' in server.requests[0].prompt
