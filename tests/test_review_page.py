import csv
import signal
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support import browser as web
from tests.support.browser import HOSTILE, HOSTILE_SHOWN, visit
from tests.support.files import labelled_tasks, read_jsonl, write_jsonl

browser, cli, page = web.browser, web.cli, web.page
CLIENT = httpx2.Client(trust_env=False, timeout=60, headers={"Connection": "close"})


@pytest.fixture
def serve(spawn):
    def start(*args):
        process = spawn("review", "--serve", "--no-open", *args)
        url = process.stdout.readline().strip()
        assert url, process.stderr.read()
        return process, url

    return start


def saved():
    with Path("labels.csv").open(encoding="utf-8-sig", newline="") as file:
        return [row["label"] for row in csv.DictReader(file)]


def ask(url, path, method="GET", **options):
    return CLIENT.request(method, url.replace("/?", f"/{path}?"), **options)


def test_labels_are_saved_at_once_and_survive_a_kill(page, serve, tasks):
    process, url = serve(*tasks)
    visit(page, url)
    page.keyboard.type("ynyn")
    expect(page.locator("#tally")).to_have_text("4 of 12 labelled")
    expect(page.locator("#position")).to_have_text("Output 2 of 4")
    page.keyboard.type("uu")
    expect(page.locator("#position")).to_have_text("Output 1 of 4")
    assert saved() == ["yes", "no"] + [""] * 10

    page.keyboard.type("/any")
    expect(page.locator("#found")).to_have_text("0 found")
    page.fill("#find", "ANSWER")
    expect(page.locator("mark")).to_have_text("answer")
    page.keyboard.press("Escape")
    page.keyboard.type("kkxlb")
    page.locator("#criteria li[aria-current=true]", has_text=".1 is").locator(".no").click()
    expect(page.locator("#criteria [aria-pressed=true]")).to_have_text("No")

    process.kill()
    process.wait()
    page.keyboard.press("y")
    expect(page.locator("#problem")).to_contain_text("Not saved")
    expect(page.locator("#tally")).to_have_text("2 of 12 labelled")
    assert saved() == ["", "no", "", "", "no"] + [""] * 7

    process, url = serve(*tasks, "--port", urlsplit(url).port)
    visit(page, url)
    expect(page.locator("#tally")).to_have_text("2 of 12 labelled")
    page.keyboard.type("y" * 10)
    page.click("#results")
    expect(page.locator("main")).to_contain_text("no verdicts to set your labels against")
    process.send_signal(signal.SIGINT)
    assert "0 blank" in process.communicate()[0]
    assert process.returncode == 0


def test_blind_until_finished_and_then_the_results(cli, page, serve, server):
    names = ("alpha-system", "beta-system")
    options = ["--tasks", write_jsonl("tasks.jsonl", labelled_tasks(3, 2))]
    for at, name in enumerate(names):
        responses = [{"id": f"t{n}", "response": f"reply {at} {n}"} for n in range(3)]
        options += ["--responses", write_jsonl(f"{name}.jsonl", responses)]
    cli("judge", *options, *server.flags)
    _, url = serve()
    received = []
    page.on("response", lambda response: received.append(response))
    visit(page, url)
    page.keyboard.type("n" + "y" * 10)
    expect(page.locator("#tally")).to_have_text("11 of 12 labelled")
    expect(page.locator("#results")).to_be_hidden()
    assert ask(url, "results").status_code == 409
    everything = "".join(response.text() for response in received)
    assert not [word for word in (*names, "scripted", "because of") if word in everything]

    page.keyboard.press("y")
    page.click("#results")
    expect(page.locator("#rows li")).to_have_count(1)
    expect(page.locator("#item")).to_contain_text("false positive")
    expect(page.locator("#item")).to_contain_text("because of c1")
    for run in cli("score", "--labels", "labels.csv", "--json").json["runs"]:
        score = page.locator(".card", has_text=run["system"]).locator(".score")
        expect(score).to_have_text(f"{100 * run['rubric']['corrected']['score']:.2f}%")


def test_hostile_text_stays_text(page, serve):
    criteria = [{"id": HOSTILE, "desc": HOSTILE}]
    task = {"id": HOSTILE, "input": HOSTILE, "output": HOSTILE, "criteria": criteria}
    line = {"judge": HOSTILE, "case_id": HOSTILE, "criterion_id": HOSTILE, "reason": HOSTILE}
    write_jsonl("predictions.jsonl", [line | {"met": False}])
    _, url = serve("--tasks", write_jsonl("tasks.jsonl", [task]))
    page.set_viewport_size(web.NARROW)
    visit(page, url)
    expect(page.locator("#task, #work .text, #criteria .text")).to_have_text([HOSTILE_SHOWN] * 4)
    assert web.is_inert(page) and web.fits(page)

    page.click(".yes")
    page.click("#results")
    expect(page.locator(".opinion .text")).to_have_text(HOSTILE_SHOWN)
    expect(page.locator(".card h3")).to_have_text(HOSTILE_SHOWN)
    assert web.is_inert(page) and web.fits(page)


def test_the_server_guards_the_sheet(cli, serve, tasks):
    _, url = serve(*tasks)
    assert urlsplit(url).hostname == "127.0.0.1"
    yes = {"method": "PUT", "json": {"met": True}}
    for wrong in (url[:-1], url.partition("token")[0], url + "é"):
        assert {ask(wrong, path).status_code for path in ("", "sample", "outputs/0")} == {403}
        assert ask(wrong, "labels/0", **yes).status_code == 403
    assert ask(url, "labels/0", **yes, headers={"Host": "other.invalid"}).status_code == 400
    assert ask(url, "labels/12", **yes).status_code == 404
    for body in ("", "[]", '{"met": 1}', '{"met": "no"}'):
        assert ask(url, "labels/0", "PUT", content=body).status_code == 400
    assert "another ruverbench process" in cli("review", *tasks, code=2).err
    assert not any(saved())

    sheet = Path("labels.csv")
    sheet.write_bytes(edited := sheet.read_bytes().replace(b"True,", b"True,no", 1))
    assert "another program has changed it" in ask(url, "labels/1", **yes).text
    assert sheet.read_bytes() == edited
    assert ask(url, "sample").json()[0]["criteria"][1]["label"] is None


def test_the_sample_domain_in_the_users_browser(cli, spawn, monkeypatch):
    cli("judge", "--domain", "sample", "--model", "lexical")
    monkeypatch.setenv("BROWSER", f"{sys.executable} -c \"print('opened', '%s')\"")
    process = spawn("review", "--domain", "sample", "--serve")
    url = process.stdout.readline().strip()
    assert process.stdout.readline().split() == ["opened", url]
    criteria = [c for output in ask(url, "sample").json() for c in output["criteria"]]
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
