"""Files in format version 1 must open, whole, in every later release. Never regenerate them.

Commit 8982b95 wrote both folders. In `stored_v1_endpoint`, a scripted server gave the verdicts, and
`runs.jsonl` has each run's options, its score then, and a checksum of each request that it sent.
"""

import json
import shutil
import zlib
from pathlib import Path

import pytest

from ruverbench_cli.judges.registry import under_protocol
from tests.support.batch_server import BatchProvider, answer
from tests.support.files import read_jsonl, write_jsonl

HERE = Path(__file__).parent
RUNS = read_jsonl(HERE / "stored_v1_endpoint" / "runs.jsonl")
EXPECTED = json.loads((HERE / "stored_v1_endpoint" / "expected.json").read_text())
each_run = pytest.mark.parametrize("stored", RUNS, ids=lambda run: " ".join(run["args"][1:7]))


@pytest.fixture
def lexical_files():
    shutil.copytree(HERE / "stored_v1", ".", dirs_exist_ok=True)


@pytest.fixture
def endpoint_files():
    shutil.copytree(HERE / "stored_v1_endpoint", ".", dirs_exist_ok=True)


def test_a_stored_log_and_its_labels_still_count(cli, lexical_files):
    run = cli("score", "log.jsonl", "--labels", "labels.csv", "--json").run
    assert (run["complete"], run["rubric_version"], run["rubric"]["score"]) == (True, "v1", 0.875)
    assert (run["agreement"]["total"], run["rubric"]["corrected"]["score"]) == (3, 0.875)


def as_if_from(server, path):
    """The server that wrote the copied file had another port."""
    write_jsonl(path, [line | {"endpoint": server.url} for line in read_jsonl(path)])


def test_stored_responses_are_not_generated_again(cli, server, lexical_files):
    as_if_from(server, "responses.jsonl")
    cli("generate", "--tasks", "tasks.jsonl", "--out", "responses.jsonl", *server.flags)
    assert server.requests == []


def test_nor_are_those_made_with_settings(cli, server, endpoint_files):
    as_if_from(server, "generated.jsonl")
    cli("generate", *EXPECTED["generate"], *server.flags)
    assert server.requests == []


@each_run
def test_a_stored_run_scores_the_same_after_one_call(cli, server, endpoint_files, stored, as_paper):
    run = cli("judge", *stored["args"], *server.flags, "--json").run
    assert [list(request.criteria.values()) for request in server.requests] == [["Says hello"]]
    assert run["rubric"]["score"] == pytest.approx(stored["score"])
    assert run["rubric"]["interval"] == pytest.approx(stored["interval"])
    assert run["rubric_digest"] == stored["rubric_digest"]


def test_the_whole_log_opens_with_no_options(cli, endpoint_files):
    runs = cli("score", "--json").json["runs"]
    assert all(run["complete"] for run in runs)
    scores = sorted(run["rubric"]["score"] for run in runs)
    assert scores == pytest.approx(sorted(stored["score"] for stored in RUNS))


@each_run
def test_the_same_hashes_still_stand_for_the_same_requests(
    cli, server, endpoint_files, stored, as_paper
):
    """A prompt that changed under an unchanged hash would mix two judges in one run."""
    cli("judge", *stored["args"], *server.flags, "--out", "new.jsonl", "--json")
    assert {zlib.crc32(request.raw) for request in server.requests} >= set(stored["prompts"])


def test_own_tasks_are_judged_once_more_and_the_earlier_run_stays(cli, server, endpoint_files):
    stored = RUNS[0]
    cli("judge", *stored["args"], *server.flags, "--no-images")  # two logs only point to theirs
    calls = len(server.requests)
    cli("judge", *stored["args"], *server.flags, "--no-images")
    assert len(server.requests) == calls > 0
    flags = [*stored["args"][:2], "--json"]
    runs = cli("score", *flags, "--labels", "labels.csv").json["runs"]
    assert [run["complete"] for run in runs] == [True, True]
    assert pytest.approx(stored["score"]) in [run["rubric"]["score"] for run in runs]
    assert {run["agreement"]["total"] for run in runs} == {EXPECTED["labelled"]["total"]}


def test_results_of_an_earlier_export_are_imported(cli, server, tasks, as_paper, monkeypatch):
    flags = [*tasks, *server.flags]
    cli("judge", *flags, "--export-batch", "requests.jsonl")
    write_jsonl("results.jsonl", map(answer, read_jsonl("requests.jsonl")))
    monkeypatch.setattr("ruverbench_cli.runs.plan.under_protocol", under_protocol)
    assert cli("judge", *flags, "--import-batch", "results.jsonl", "--json").run["complete"]
    assert {line["prompt_hash"] for line in read_jsonl()} == {"7c18c0efcd8c94ca"}


def test_a_stored_label_sheet_counts_and_needs_no_new_row(cli, endpoint_files):
    flags = ["--tasks", "shapes.jsonl", "--labels", "labels.csv"]
    assert "(0 new, 0 blank)" in cli("review", *flags).out
    run, expected = cli("score", *flags, "--json").run, EXPECTED["labelled"]
    assert run["agreement"]["total"] == expected["total"]
    assert run["agreement"]["macro_bal_acc"] == pytest.approx(expected["macro_bal_acc"])
    assert run["rubric"]["corrected"]["score"] == pytest.approx(expected["corrected"])


def test_an_outstanding_batch_job_is_collected_and_not_sent_again(cli, server, endpoint_files):
    provider = server.respond = BatchProvider()
    stored = json.loads(Path("expected.json").read_text())["provider"]
    provider.files, provider.jobs = stored["files"], stored["jobs"]
    assert cli("judge", *EXPECTED["batch"], *server.flags, "--json").run["complete"]
    assert {request.method for request in server.requests} == {"GET"}
    assert not Path("waiting.jsonl.batches").exists()
