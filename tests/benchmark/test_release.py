"""Fetching and validating the release."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from ruverbench_cli import api
from ruverbench_cli.core.cases import work_of
from tests.support.files import write_jsonl
from tests.support.filler import BENCHMARK, with_filler_outputs
from tests.support.server import Response

LABELS = BENCHMARK / "agenticcoding_labels.json"
LINE = {
    "dataset": "agenticcoding",
    "case_id": "agents-inkline-type-guard",
    "criterion_id": "SP_language_english_default",
    "met": True,
}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("ruverbench_cli.benchmark.download._WAITS", (0, 0))


@pytest.fixture
def mirror(server, release):
    def respond(request):
        path = release / request.path.lstrip("/")
        return Response(path.read_bytes()) if path.is_file() else Response("Not found", 404)

    server.respond = respond
    return server


def cached_files():
    return [path.name for path in Path("cache").rglob("*") if path.is_file()]


def test_fetch_retries_verifies_and_does_not_repeat(cli, mirror):
    serve, tries = mirror.respond, Counter()

    def flaky(request):
        tries[request.path] += 1
        faults = {1: Response("Busy", 503), 2: Response(b"half", headers={"content-length": 99})}
        return faults.get(tries[request.path]) or serve(request)

    mirror.respond = flaky
    assert "CC BY-NC 4.0" in cli("data", "fetch", "--from", mirror.root, "--labels-only").out
    cli("data", "fetch", "--from", mirror.root, "--labels-only")
    assert (len(cached_files()), set(tries.values())) == (29, {3})
    assert cli("validate", "--json").json["valid"]


def test_a_file_that_fails_its_checksum_is_not_kept(cli, mirror):
    serve = mirror.respond
    mirror.respond = lambda r: Response("{}") if r.path.endswith(LABELS.name) else serve(r)
    err = cli("data", "fetch", "--from", mirror.root, code=2).err
    assert f"{LABELS.name}: its checksum differs" in err
    assert "agenticcoding_trajectories.jsonl: HTTP 404" in err
    assert (len(cached_files()), LABELS.name in cached_files()) == (28, False)


def test_fetch_from_a_folder_mends_a_damaged_copy(cli, release):
    command = ["data", "fetch", "--from", release, "--labels-only", "--data-dir", "copy"]
    cli(*command)
    ("copy" / LABELS).write_text("damaged")
    assert "(1 fetched)" in cli(*command).out
    assert ("copy" / LABELS).read_bytes() == (release / LABELS).read_bytes()


def test_scoring_fetches_only_the_label_files_on_first_use(cli, mirror, monkeypatch):
    monkeypatch.setenv("RUVERBENCH_DATA_URL", mirror.root)
    assert "CC BY-NC" in cli("score", write_jsonl("p.jsonl", [LINE])).err
    cli("score", "p.jsonl")
    assert len(mirror.requests) == 3


def test_without_a_network_it_says_what_to_do(cli):
    err = cli("judge", "--domain", "agenticcoding", "--model", "lexical", code=2).err
    assert "data fetch --from" in err
    assert "--domain sample" in err
    assert cached_files() == []


def test_a_data_dir_that_differs_gets_a_warning(cli, filled_release):
    flags = ["--domain", "deepresearch", "--limit", 1, "--model", "lexical"]
    err = cli("judge", *flags, "--data-dir", filled_release).err
    assert "deepresearch_responses.json differs from the pinned release" in err


def abilities(found):
    return [(d["cases"], d["criteria"], d["can_score"], d["can_judge"]) for d in found["domains"]]


def test_validate_says_what_can_be_scored_and_judged(cli, release, filled_release):
    sizes = [(284, 1615), (56, 303), (210, 843), (42, 177)]
    assert abilities(cli("validate", release, "--json").json) == [(*s, True, False) for s in sizes]
    found = cli("validate", "--data-dir", filled_release, "--json").json
    assert abilities(found) == [(*size, True, True) for size in sizes]


def test_validate_lists_every_problem_of_a_broken_release(cli, release):
    root = with_filler_outputs(release, Path("broken"))

    def edit(name, change):
        document = json.loads((root / name).read_bytes())
        change(document)
        (root / name).write_text(json.dumps(document))

    edit(LABELS, lambda d: d["results"][0]["SP"]["checks"].pop())
    edit(BENCHMARK / "deepresearch_responses.json", lambda d: d.pop(0))
    edit(
        "data/strategy_fixed20_subset/deepresearch_subset_labels.json",
        lambda d: d[0]["result"]["coverage_results"][0].update(covered=False),
    )
    edit(
        "results/main_leaderboard/main_leaderboard.json",
        lambda d: d["DeepResearch"][0].update(macro_bal_acc=1),
    )
    shutil.copyfile(root / LABELS, root / "results/strategies/voting/self_voting_gain.json")
    found = cli("validate", root, "--json", code=1).json
    said = " ".join(problem["message"] for problem in found["problems"])
    expected = [
        "has no label",
        "842 criteria",
        "has no output",
        "other labels",
        "contradicts the labels",
    ]
    for part in [
        *expected,
        "not the mean of its recalls",
        "not shaped like",
        "differs from the manifest",
    ]:
        assert part in said
    assert [able[2:] for able in abilities(found)[::2]] == [(True, False), (False, False)]


def test_the_sample_has_both_labels_in_all_eight_categories():
    sample = api.load(domain="sample")
    pairs = {
        (c.category, sample.gold[case.id, c.id].met) for case in sample.cases for c in case.criteria
    }
    assert (len(pairs), len(sample.cases) >= 12, sample.size >= 48) == (16, True, True)
    assert (
        sum(isinstance(work_of(case).output, str) for case in sample.cases) == len(sample.cases) / 2
    )
