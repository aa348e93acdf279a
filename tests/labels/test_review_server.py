"""No label is lost or replaced, whatever else saves the sheet."""

import re
import shlex
import shutil
import signal
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.conftest import ROOT
from tests.support import labelling
from tests.support.files import labelled_tasks, read_jsonl, write_jsonl
from tests.support.labelling import ask, put, saved, shown
from tests.support.team import has_word, read_sheet, save_sheet, write_responses, write_tasks

serve = labelling.serve
SHEET, JOURNAL = Path("labels.csv"), Path("labels.csv.journal")
SCORE = ("score", "--labels", SHEET, "--json")


def stop(process):
    process.send_signal(signal.SIGINT)
    return process.communicate()[0]


def edited(rows, changes):
    return [row | changes.get(at, {}) for at, row in enumerate(rows)]


def test_an_older_copy_saved_after_the_server_has_stopped(cli, serve, server, tasks):
    cli("judge", *tasks, *server.flags)
    cli("review")
    older = read_sheet()
    process, url = serve()
    for item in range(10):
        assert put(url, item, met=True).json() == {"met": True}
    process.kill()
    process.wait()
    save_sheet(edited(older, {0: {"label": "no"}, 11: {"label": "no"}}))
    with JOURNAL.open("ab") as journal:
        journal.write(b'{"v":1,"id":"j')
    files = SHEET.read_bytes(), JOURNAL.read_bytes()
    scored = cli(*SCORE)
    assert scored.run["agreement"]["total"] == 10
    assert "lacked 9 of the saved labels" in scored.err
    assert re.search(r"labels.csv row 2 .*: conflict: yes or no", scored.err)
    assert (SHEET.read_bytes(), JOURNAL.read_bytes()) == files

    assert "1 conflict" in cli("review").out
    assert saved() == ["conflict: yes or no"] + ["yes"] * 9 + ["", "no"]
    save_sheet(edited(read_sheet(), {0: {"label": "no"}, 1: {"label": "no"}, 2: {"label": ""}}))
    scored = cli(*SCORE)
    assert (scored.run["agreement"]["total"], scored.run["agreement"]["accuracy"]) == (10, 0.7)
    assert "1 of the saved labels or notes have been cleared" in scored.err

    cli("review")
    for loss in (lambda: save_sheet(older[:3]), SHEET.unlink):
        loss()
        cli("review")
        assert saved() == ["no", "no", ""] + ["yes"] * 7 + ["", "no"]


def test_the_sheet_keeps_its_layout_and_its_repeated_rows(serve):
    tasks = [{"id": f"t{n}", "input": "q", "output": "a", "criteria": ["x"]} for n in range(20)]
    title = "Labels for May;;;;\n\nID;Criterion ID;Label;My Remark;Notes"
    rows = "t0;c1;TRUE;-3;\nt0;c1;yes;=B2;\n;;;;\n" + "".join(f"t{n};c1;;;\n" for n in range(1, 20))
    SHEET.write_text(f"{title}\n{rows}")
    _, url = serve("--tasks", write_jsonl("t.jsonl", tasks))
    put(url, 0, met=False, note="a; b")
    put(url, 1, met=True)
    text = SHEET.read_text("utf-8-sig")
    assert text.startswith(f'{title};journal_id;fingerprint\nt0;c1;no;-3;"a; b";j')
    assert '\nt0;c1;no;=B2;"a; b";j' in text and "\n;;;;;;\nt1;c1;yes;;;j" in text

    SHEET.write_text(text.replace("no;=B2", "n/a;=B2"))
    assert shown(url)[0] == "not_applicable"
    assert SHEET.read_text().count("t0;c1;n/a") == 2
    SHEET.write_text(f"{title}\n{rows}".replace("t1;c1;", "t1;c1;no"))
    assert (shown(url)[0], shown(url, "conflict")[1]) == ("not_applicable", [True, False])


def test_a_sheet_or_task_file_that_cannot_be_read_stops_nobody(serve, tasks):
    _, url = serve(*tasks)
    rows = read_sheet()
    save_sheet(edited(rows, {5: {"label": "maybe"}}))
    assert put(url, 0, met=True).status_code == 200
    assert re.search(r"labels.csv row 7 .*'maybe'", ask(url, "state").json()["problem"])
    assert saved()[:6] == [""] * 5 + ["maybe"]
    save_sheet(edited(rows, {5: {"label": "no"}}))
    assert ask(url, "state").json()["problem"] == ""
    assert saved()[:6] == ["yes", "", "", "", "", "no"]

    Path("tasks.jsonl").write_text("{")
    assert put(url, 1, met=False).status_code == 200
    assert "tasks.jsonl:1" in ask(url, "state").json()["problem"]
    assert saved()[1] == "no"

    JOURNAL.unlink()
    JOURNAL.mkdir()
    assert "cannot be written" in put(url, 2, met=True).text
    assert shown(url)[:3] == [True, False, None]


def test_a_released_sheet_is_labelled_and_scored(cli, serve):
    shutil.copytree(ROOT / "tests" / "stored_v1", ".", dirs_exist_ok=True)
    save_sheet(released := [row | {"annotator": "me"} for row in read_sheet()])
    flags = ["log.jsonl", "--tasks", "tasks.jsonl", "--responses", "responses.jsonl"]
    before = cli(*SCORE, *flags).run["agreement"]
    process, url = serve(*flags, "--annotator", "me")
    labels = shown(url)
    assert None not in labels
    put(url, 0, met=not labels[0])
    save_sheet(released)
    assert shown(url) == [not labels[0], *labels[1:]]
    stop(process)
    after = cli(*SCORE, *flags).run["agreement"]
    assert after["total"] == before["total"] and after["accuracy"] != before["accuracy"]


def test_disputes_between_files_are_settled_in_a_third(cli, serve, server):
    cli("judge", "--tasks", write_jsonl("t.jsonl", labelled_tasks(40, 1)), *server.flags)
    cli("review", "--seed", 5)
    rows = [row | {"label": "yes"} for row in read_sheet()]
    save_sheet(rows, "ann.csv")
    save_sheet(edited(rows, {7: {"label": "no"}}), "bo.csv")
    process, url = serve("--out", "ruling.csv", "--others", "ann.csv", "--others", "bo.csv")
    (item,) = shown(url, "item")
    older = read_sheet("ruling.csv")
    put(f"{url}&by=Cy", item, met=False)
    save_sheet(older, "ruling.csv")
    command = stop(process).splitlines()[1].partition("ruverbench ")[2]
    assert [row["ruled_by"] for row in read_sheet("ruling.csv") if row["label"]] == ["cy"]
    (people,) = cli(*shlex.split(command), "--json").json["people"]
    assert [(d["case_id"], d["counted_as"]) for d in people["disputes"]] == [
        (rows[7]["case_id"], False)
    ]


@pytest.mark.parametrize("source", [["my log.jsonl"], ["--tasks", "tasks.jsonl"]])
def test_the_advised_command_finds_verdicts_in_another_log(cli, server, tasks, source):
    cli("judge", *tasks, *server.flags, "--out", "my log.jsonl")
    cli("review", *source)
    save_sheet([row | {"label": "yes"} for row in read_sheet()])
    said = cli("review", *source).out
    assert ("VERDICTS.jsonl stands for" in said) == ("--tasks" in source)
    command = said.splitlines()[1].partition("ruverbench ")[2]
    words = shlex.split(command.replace("VERDICTS.jsonl", "'my log.jsonl'"))
    assert cli(*words, "--json").run["agreement"]["total"] == 12


@pytest.mark.parametrize(
    ("line", "message"),
    [("oops", "journal:1"), ('{"v":1}', "journal:1: is not shaped"), ('{"v":2}', "newer format")],
)
def test_a_damaged_journal_is_named(cli, tasks, line, message):
    JOURNAL.write_text(f"{line}\n")
    assert message in cli("review", *tasks, code=2).err


def test_the_server_guards_the_sheet(cli, serve, tasks):
    _, url = serve(*tasks)
    assert urlsplit(url).hostname == "127.0.0.1"
    yes = {"method": "PUT", "json": {"met": True}}
    for wrong in (url[:-1], url.partition("token")[0], url + "é"):
        assert {ask(wrong, path).status_code for path in ("", "state", "items/0/output")} == {403}
        assert ask(wrong, "labels/0", **yes).status_code == 403
    assert ask(url, "labels/0", **yes, headers={"Host": "other.invalid"}).status_code == 400
    assert ask(url, "labels/12", **yes).status_code == 404
    for body in ("", "[]", '{"met": 1}', '{"met": "no"}', "{}", f'{{"note": "{"x" * 5001}"}}'):
        assert ask(url, "labels/0", "PUT", content=body).status_code == 400
    assert "another ruverbench process" in cli("review", *tasks, code=2).err
    assert not any(saved())


def test_the_sample_domain_in_the_users_browser(cli, spawn, monkeypatch):
    cli("judge", "--domain", "sample", "--model", "lexical")
    monkeypatch.setenv("BROWSER", f"{sys.executable} -c \"print('opened', '%s')\"")
    process = spawn("review", "--domain", "sample", "--serve")
    url = process.stdout.readline().strip()
    assert process.stdout.readline().split() == ["opened", url]
    criteria = [c for output in ask(url, "state").json()["outputs"] for c in output["criteria"]]
    assert {c["label"] for c in criteria} == {None}, "the sample's own labels stay hidden"
    assert len(criteria) == len(read_jsonl())
    for item in range(len(criteria)):
        ask(url, f"labels/{item}", "PUT", json={"met": item % 2 == 0})
    assert "Corrected rubric score" in ask(url, "results").text


def test_wrong_ports(cli, tasks):
    assert "go with --serve" in cli("review", *tasks, "--port", 8000, code=2).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "cannot be used" in cli("review", *tasks, "--serve", "--port", port, code=2).err


@pytest.mark.parametrize("edit", ["before", "while serving", "unjudged"])
def test_labels_without_fingerprints_are_asked_for_again_on_new_text(cli, serve, server, edit):
    server.respond = has_word
    texts = ["alpha beta"] * 20
    files = ["--tasks", write_tasks(count=20), "--responses", write_responses("a.jsonl", texts)]
    cli("judge", *files, *server.flags)
    items = [(f"t{n}", name) for n in range(20) for name in ("c1", "c2")]
    save_sheet([{"case_id": case, "criterion_id": name, "label": "yes"} for case, name in items])
    started = None if edit == "before" else serve()
    write_responses("a.jsonl", ["nothing"] * 5 + texts[5:])
    if edit == "unjudged":
        assert shown(started[1]).count(None) == 10
    cli("judge", *files, *server.flags)
    if edit == "before":
        assert "(10 new, 10 blank)" in cli("review").out
    process, url = started or serve()
    for item, label in zip(shown(url, "item"), shown(url), strict=True):
        if label is None:
            put(url, item, met=False, seen="")
    stop(process)
    assert saved() == ["yes"] * 40 + ["no"] * 10
    assert cli(*SCORE).run["rubric"]["corrected"]["score"] == pytest.approx(0.75)
    assert "(0 new, 0 blank)" in cli("review").out
