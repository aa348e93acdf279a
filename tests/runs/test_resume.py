"""Never pay twice, and never lose or invent a verdict."""

import itertools
import json
import signal
import threading
from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.files import gold_answer, labelled_tasks, read_jsonl, write_jsonl
from tests.support.server import completion, verdicts

LOG = Path("predictions.jsonl")


def test_a_finished_run_sends_nothing(cli, server, tasks):
    first = cli("judge", *tasks, *server.flags)
    stored = LOG.read_bytes()
    again = cli("judge", "--tasks", "./tasks.jsonl", *server.flags, "--concurrency", 2)
    assert (len(server.requests), LOG.read_bytes(), again.out) == (12, stored, first.out)
    assert "nothing was sent" in again.err


def test_every_line_has_the_same_flat_fields(cli, server):
    calls = itertools.count()
    server.respond = lambda r: verdicts(r) if next(calls) < 110 else completion("Hmm.")
    cli("judge", "--tasks", write_jsonl("t.jsonl", labelled_tasks(56, 2)), *server.flags, code=3)
    lines = read_jsonl()
    assert len({tuple(line) for line in lines}) == 1
    assert [name for name, v in lines[0].items() if isinstance(v, dict | list)] == ["citations"]
    assert [lines[-1][name] for name in ("met", "status", "raw")] == [None, "unreadable", "Hmm."]
    assert pl.read_ndjson(LOG).height == len(lines)


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_run_repeats_only_the_calls_in_flight(cli, spawn, server, tasks, how, code):
    calls, stuck, release = itertools.count(), threading.Semaphore(0), threading.Event()

    def respond(request):
        if next(calls) >= 5 and not release.is_set():
            stuck.release()
            release.wait(60)
        return verdicts(request)

    server.respond = respond
    process = spawn("judge", *tasks, *server.flags, "--concurrency", 2)
    assert stuck.acquire(timeout=60)
    assert stuck.acquire(timeout=60)
    assert "another ruverbench process" in cli("judge", *tasks, *server.flags, code=2).err
    process.send_signal(how)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert (process.returncode, len(read_jsonl())) == (code, 5)
    release.set()
    cli("judge", *tasks, *server.flags)
    assert (len(server.requests), len(read_jsonl())) == (14, 12)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0, 1))
def test_a_log_cut_anywhere_resumes_to_the_same_verdicts(cli, tasks, share):
    LOG.unlink(missing_ok=True)
    cli("judge", *tasks, "--model", "lexical")
    whole = LOG.read_bytes()
    kept = whole[: int(share * len(whole))]
    LOG.write_bytes(kept)
    cli("judge", *tasks, "--model", "lexical")
    assert LOG.read_bytes().startswith(kept[: kept.rfind(b"\n") + 1])
    assert len({(line["case_id"], line["criterion_id"]) for line in read_jsonl()}) == 12
    assert len(read_jsonl()) == 12


def test_score_skips_a_torn_last_line_and_says_so(cli, tasks):
    cli("judge", *tasks, "--model", "lexical")
    LOG.write_bytes(LOG.read_bytes()[:-40])
    scored = cli("score", "--json")
    assert scored.run["missing"] == {"not_judged": 1}
    assert "predictions.jsonl:12: skipped" in scored.err


def test_a_full_disk_stops_clearly_and_resumes(cli, spawn, server, tasks):
    resource = pytest.importorskip("resource")

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    process = spawn("judge", *tasks, *server.flags, "--concurrency", 2, preexec_fn=small_disk)
    err = process.communicate(timeout=60)[1]
    assert (process.returncode, "cannot be written" in err, "Traceback" in err) == (2, True, False)
    cli("judge", *tasks, *server.flags)
    assert len(read_jsonl()) == 12
    assert len(server.requests) <= 12 + 3


@pytest.mark.parametrize("content", ["my notes", '{"id": "t", "input": "q"}', "[1, 2]\n"])
def test_a_file_that_is_no_log_is_left_alone(cli, server, tasks, content):
    Path("other.jsonl").write_text(content)
    assert (
        "other.jsonl:1" in cli("judge", *tasks, *server.flags, "--out", "other.jsonl", code=2).err
    )
    assert (Path("other.jsonl").read_text(), server.requests) == (content, [])


def test_editing_one_criterion_judges_only_that_one_again(cli, server, tasks):
    server.respond = lambda request: verdicts(request, gold_answer)
    cli("judge", *tasks, *server.flags)
    edited = labelled_tasks()
    edited[0]["criteria"][0] = {"desc": "now it is False", "label": False}
    edited[1]["criteria"][0] |= {"points": 5, "category": "other"}
    write_jsonl("tasks.jsonl", edited)

    stale = cli("score", "--json").run
    assert (stale["stale"], stale["missing"], stale["agreement"]["accuracy"]) == (
        1,
        {"not_judged": 1},
        1,
    )

    assert cli("judge", *tasks, *server.flags, "--json").run["agreement"]["accuracy"] == 1
    assert [r.criteria for r in server.requests[12:]] == [{"c1": "now it is False"}]

    write_jsonl("tasks.jsonl", labelled_tasks())
    assert cli("judge", *tasks, *server.flags, "--json").run["agreement"]["accuracy"] == 1
    assert len(server.requests) == 13


def test_an_edited_output_is_judged_again(cli, server, tasks):
    cli("judge", *tasks, *server.flags)
    edited = labelled_tasks()
    edited[2]["output"] = "something else"
    write_jsonl("tasks.jsonl", edited)
    assert cli("score", "--json").run["stale"] == 3
    cli("judge", *tasks, *server.flags)
    assert len(server.requests) == 15


@pytest.mark.parametrize(
    "change", [["--temperature", 0.5], ["--seed", 1], ["--model", "other"], ["--max-tokens", 99]]
)
def test_a_setting_that_can_change_a_verdict_makes_another_run(cli, server, tasks, change):
    cli("judge", *tasks, *server.flags)
    cli("judge", *tasks, *server.flags, *change)
    assert len(server.requests) == 24
    assert len({run["name"] for run in cli("score", "--json").json["runs"]}) == 2


def test_shards_concatenate_into_one_run(cli, server, tasks):
    for shard in (1, 2, 3):
        cli("judge", *tasks, *server.flags, "--shard", f"{shard}/3", "--out", f"{shard}.jsonl")
    parts = [Path(f"{shard}.jsonl") for shard in (1, 2, 3)]
    LOG.write_bytes(b"".join(part.read_bytes() for part in parts))
    assert cli("score", "--json").run["complete"]
    assert cli("score", *parts, "--json").run["complete"]
    cli("judge", *tasks, *server.flags)
    assert len(server.requests) == 12
    assert "from 1 to n" in cli("judge", *tasks, *server.flags, "--shard", "0/3", code=2).err


def test_a_project_folder_can_be_moved(cli, tasks, tmp_path):
    cli("judge", *tasks, "--model", "lexical", "--out", "old/logs/p.jsonl")
    Path("project").mkdir()
    for name in ("old", "tasks.jsonl"):
        Path(name).rename(Path("project", name))
    assert cli("score", "project/old/logs/p.jsonl", "--json").run["complete"]
    assert str(tmp_path) not in Path("project/old/logs/p.jsonl").read_text()


def test_a_newer_format_is_refused_by_name(cli, tasks):
    LOG.write_text(json.dumps({"v": 2, "case_id": "t0", "criterion_id": "c1", "met": True}) + "\n")
    assert "predictions.jsonl:1: has format version 2" in cli("score", *tasks, code=2).err


def test_judge_prints_the_score_that_the_log_gives(cli, server):
    """With another run's answers reused, an edited output, a failure and a limit."""
    cases = labelled_tasks()
    tasks = ["--tasks", write_jsonl("tasks.jsonl", cases)]
    sampling = [*server.flags, "--temperature", 1]
    cli("judge", *tasks, *sampling)
    cli("judge", *tasks, *sampling, "--votes", 3, "--limit", 2)
    cases[0]["output"] += " Edited."
    write_jsonl("tasks.jsonl", cases)
    server.respond = lambda r: completion("Hmm.") if "Edited." in r.prompt else verdicts(r)
    printed = cli("judge", *tasks, *sampling, "--votes", 3, "--limit", 3, "--json", code=3).run
    stored = cli("score", LOG, "--limit", 3, "--json").json["runs"][1]
    assert printed["agreement"]["coverage"] == pytest.approx(2 / 3)
    assert printed == stored | {"name": printed["name"]}
