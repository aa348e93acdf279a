"""The labelling page, in real browsers."""

import signal
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support import browser as web
from tests.support import firefox as gecko
from tests.support import labelling
from tests.support.browser import HOSTILE, HOSTILE_SHOWN, visit
from tests.support.files import labelled_tasks, write_jsonl
from tests.support.labelling import ask, open_in_calc, put, saved
from tests.support.report import judge_logs
from tests.support.team import read_sheet

browser, cli, page = web.browser, web.cli, web.page
firefox, serve = gecko.firefox, labelling.serve


def card(page, at):
    return page.locator("#criteria > li").nth(at)


def expect_tally(page, text):
    expect(page.locator("#tally")).to_have_text(text)


def reword(page, at):
    text, file = card(page, at).locator(".text").inner_text(), Path("tasks.jsonl")
    file.write_text(file.read_text().replace(text, "Is polite"))
    expect(card(page, at)).to_contain_text("Is polite")


def read():
    """Takes as long as the page insists on, once it has turned."""
    time.sleep(0.6)


def type_by_output(page, *keys):
    for each in keys[:-1]:
        position = page.inner_text("#position")
        page.keyboard.type(each)
        expect(page.locator("#position")).not_to_have_text(position)
        read()
    page.keyboard.type(keys[-1])


def test_labels_are_saved_at_once_and_survive_a_kill(page, serve, tasks):
    process, url = serve(*tasks)
    visit(page, url)
    type_by_output(page, "yny", "n")
    expect(page.locator("#tally")).to_have_text("4 of 12 labelled")
    expect(page.locator("#position")).to_have_text("Output 2 of 4")
    page.keyboard.type("uu")
    expect(page.locator("#position")).to_have_text("Output 1 of 4")
    expect_tally(page, "2 of 12 labelled")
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
    type_by_output(page, "yy", "yy", "yyy", "yyy")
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
    page.on("requestfinished", lambda request: received.append(request.response()))
    visit(page, url)
    type_by_output(page, "ny", *["yy"] * 4, "y")
    expect(page.locator("#tally")).to_have_text("11 of 12 labelled")
    expect(page.locator("#results")).to_be_hidden()
    assert ask(url, "results").status_code == 409
    everything = "".join(response.text() for response in received if response.status == 200)
    assert not [word for word in (*names, "scripted", "because of") if word in everything]

    page.keyboard.press("y")
    page.click("#results")
    expect(page.locator("#rows li")).to_have_count(1)
    expect(page.locator("#item")).to_contain_text("overruled")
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


def test_the_other_answers_a_note_and_the_list(cli, page, serve, server, tasks):
    cli("judge", *tasks, *server.flags)
    visit(page, serve()[1])
    page.keyboard.type("ad")
    expect_tally(page, "2 of 12 labelled")
    type_by_output(page, "m=any day, or never\ny", *["yyy"] * 3)
    expect_tally(page, "12 of 12 labelled")
    assert saved()[:3] == ["n/a", "cannot decide", "yes"]
    assert saved("note")[:4] == ["", "'=any day, or never", "", ""]

    page.keyboard.press("g")
    page.select_option("#list-kind", "Cannot decide")
    expect(page.locator("#list-rows li")).to_have_count(1)
    page.select_option("#list-kind", "All")
    page.fill("#list-search", "NEVER day")
    page.press("#list-search", "Enter")
    expect(page.locator("#position")).to_have_text("Output 1 of 4")
    expect(page.locator("li[aria-current=true] textarea")).to_have_value("=any day, or never")
    page.click("#results")
    tune = "ruverbench tune predictions.jsonl --labels labels.csv --out judge.toml"
    expect(page.locator("code", has_text="tune")).to_have_text(tune)


def test_a_remark_after_cannot_decide_is_on_that_criterion(page, serve, tasks):
    visit(page, serve(*tasks)[1])
    page.keyboard.type("dmno date\n")
    expect(card(page, 0).locator("textarea")).to_have_value("no date")
    page.keyboard.type("mon the second\nydmthe last of its output")
    expect(page.locator("#position")).to_have_text("Output 2 of 4")
    expect(page.locator("#remarked")).to_contain_text(".2 is")
    page.keyboard.press("Escape")
    read()
    card(page, 0).locator(".undecided").click()
    page.keyboard.type("mclicked, ")
    expect_tally(page, "4 of 12 labelled")
    reword(page, 0)
    page.keyboard.type("then reworded\ny")
    expect(card(page, 1).locator("[aria-pressed=true]")).to_have_text("Yes")
    assert saved()[:5] == ["cannot decide", "yes", "cannot decide", "cannot decide", "yes"]
    assert saved("note")[:5] == ["no date", "on the second", "the last of its output", "", ""]
    assert saved("note")[12:] == ["clicked, then reworded"]


@pytest.mark.parametrize(("noted", "reworded"), [(0, 0), (2, 2), (2, 0), (0, 1)])
def test_a_note_is_kept_while_a_criterion_is_reworded(page, serve, tasks, noted, reworded):
    visit(page, serve(*tasks)[1])
    card(page, noted).locator(".add-note").click()
    page.keyboard.type("the first half, ")
    reword(page, reworded)
    with page.expect_response(lambda reply: "the second" in (reply.request.post_data or "")):
        page.keyboard.type("and the second\n")
    notes = {row["criterion"]: row["note"] for row in read_sheet() if row["note"]}
    criterion = card(page, noted).locator(".text").inner_text()
    assert notes == {criterion: "the first half, and the second"}


def test_a_stray_click_or_space_changes_nothing(page, serve):
    tasks = write_jsonl("tasks.jsonl", labelled_tasks(2, 3, output_size=40_000))
    visit(page, serve("--tasks", tasks)[1])
    card(page, 0).locator(".yes").click()
    page.keyboard.press("Space")
    expect(page.locator("#work")).not_to_have_js_property("scrollTop", 0)
    card(page, 1).locator(".no").dblclick()
    box = card(page, 2).locator(".yes").bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + 5, box["y"] + 5)
        expect(page.locator("#go-on")).to_be_visible()
    page.click("#next-blank")
    expect(page.locator("#position")).to_have_text("Output 2 of 2")
    assert saved() == ["yes", "no", "yes", "", "", ""]


def test_a_doubled_or_held_key_labels_nothing_unread(page, serve, tasks):
    visit(page, serve(*tasks)[1])
    for _ in range(3):
        page.keyboard.down("n")
    page.keyboard.up("n")
    page.keyboard.type("yyy")
    expect(page.locator("#problem")).to_contain_text("only just turned")
    expect(page.locator("#position")).to_have_text("Output 2 of 4")
    read()
    page.keyboard.press("a")
    expect_tally(page, "4 of 12 labelled")
    expect(page.locator("#problem")).to_be_hidden()
    assert saved()[:5] == ["no", "yes", "yes", "n/a", ""]


def test_undo_returns_to_the_place_in_the_transcript(page, serve):
    tasks = write_jsonl("tasks.jsonl", labelled_tasks(2, 1, output_size=40_000))
    visit(page, serve("--tasks", tasks)[1])
    page.evaluate("document.getElementById('work').scrollTop = 900")
    page.keyboard.press("y")
    expect(page.locator("#position")).to_have_text("Output 2 of 2")
    expect(page.locator("#work")).to_have_js_property("scrollTop", 0)
    page.keyboard.press("u")
    expect_tally(page, "0 of 2 labelled")
    expect(page.locator("#work")).to_have_js_property("scrollTop", 900)


@pytest.mark.parametrize("size", [web.WIDE, web.NARROW], ids=["wide", "narrow"])
def test_a_long_log_has_an_outline_and_a_way_back(cli, page, serve, server, size):
    judge_logs(cli, server, count=1)
    page.set_viewport_size(size)
    visit(page, serve()[1])
    expect(page.locator("#position")).to_have_text("Log 1 of 1")
    expect(page.locator("#work").get_by_text("Request 1 of")).to_have_count(1)
    expect(card(page, 0).locator(".yes, .no")).to_have_text(["Kept", "Broken"])
    expect(page.locator("footer kbd")).to_contain_text(list("ynad"))
    if size == web.NARROW:
        page.click("#open-outline")
    expect(page.locator("#outline .chips button")).to_have_text(["Prompts 3", "Calls 60"])
    page.locator("#outline").get_by_text("Call 45 ").click()
    expect(page.locator(".call", has_text="echo step 45")).to_be_in_viewport()
    place = pytest.approx(page.evaluate(web.READING), abs=3)

    page.keyboard.type("/call 20")
    page.keyboard.press("Escape")
    expect(page.locator(".call:has(mark.current)")).to_contain_text("echo step 20")
    expect(page.locator("mark.current")).to_be_in_viewport()
    page.click("#return")
    assert page.evaluate(web.READING) == place

    page.keyboard.press("e")
    expect(page.locator("#work details[open]")).to_have_count(60)
    assert page.evaluate(web.READING) == place
    page.evaluate("work.scrollTop -= 3000")
    page.keyboard.press("r")
    expect(page.locator("#work details[open]")).to_have_count(0)
    assert page.evaluate(web.READING) == place


def test_the_last_screen_has_the_agreement_and_leads_to_what_was_left(cli, page, serve, server):
    judge_logs(cli, server, count=2)
    _, url = serve()
    # The judge finds the second of each three broken.
    for item, met in enumerate([True, False, False, False, True, "cannot_decide"]):
        put(url, item, met=met)
    put(url, 0, note="a close call")
    put(f"{url}&annotator=bo", 1, note="not mine")
    visit(page, f"{url}&annotator=")
    page.keyboard.press("f")
    expect(page.locator("#result p").first).to_contain_text("2 of 5 labels")
    expect(page.locator("#ending")).to_contain_text("3 failures. It caught 1, and raised 1 false")
    expect(page.locator("#rows li")).to_have_count(3)
    ends = page.locator("#loose-ends li")
    expect(ends).to_contain_text(["cannot decide", "a close call"])
    ends.first.locator("a").click()
    expect(page.locator("#position")).to_have_text("Log 2 of 2")
    expect(page.locator("li[aria-current=true] [aria-pressed=true]")).to_have_text("Cannot decide")


def test_two_tabs_see_each_other_and_replace_nothing(browser, page, serve, tasks):
    _, url = serve(*tasks)
    with web.watched_page(browser) as other:
        visit(page, url)
        visit(other, url)
        page.keyboard.type("yy")
        expect_tally(other, "2 of 12 labelled")
        other.keyboard.type("nn")
        for tab in (page, other):
            expect(card(tab, 0)).to_contain_text("Conflict: Yes or No?")
        other.keyboard.press("u")
        expect_tally(other, "2 of 12 labelled")
        assert saved()[:3] == ["yes", "yes", ""]

        with other.expect_response("**/labels/1?*"):
            card(other, 1).locator(".yes").click()
        page.keyboard.press("u")
        expect(page.locator("#problem")).to_contain_text("Not undone")
        assert saved()[:3] == ["yes", "yes", ""]


def test_two_people_label_blind_and_settle_their_dispute(browser, cli, page, serve, server):
    tasks = write_jsonl("tasks.jsonl", labelled_tasks(1, 3))
    cli("judge", "--tasks", tasks, *server.flags)
    _, url = serve()
    visit(page, url)
    page.keyboard.type("mit says so\nyy")
    expect_tally(page, "2 of 3 labelled")
    page.click("#person")
    page.keyboard.type("Ann\n")
    expect(page.locator("#person")).to_have_text("ann")
    page.keyboard.press("y")
    expect_tally(page, "3 of 3 labelled")
    with web.watched_page(browser) as other:
        visit(other, url)
        other.keyboard.type("Bo\n")
        expect_tally(other, "0 of 3 labelled")
        assert "says so" not in ask(other.url, "state").text
        other.keyboard.type("ny")
        expect_tally(other, "2 of 3 labelled")
        expect(other.locator("#disputes")).to_be_hidden()
        expect(other.locator("#results")).to_be_hidden()
        own = other.url
        visit(other, f"{url}&annotator=ruling")
        other.click("#people >> text=bo")
        expect(other.locator("#person")).to_have_text("bo")
        expect(other.locator("#blind")).to_be_visible()
        expect(other.locator(".opinions li")).to_have_count(0)
        visit(other, own)
        other.keyboard.press("y")
        expect_tally(other, "3 of 3 labelled")

    page.get_by_text("Disputes: 1 open").click()
    expect(page.locator(".opinions li")).to_have_text(["ann Yes it says so", "bo No"])
    page.keyboard.press("n")
    expect_tally(page, "1 of 1 settled")
    expect(page.locator(".ruler")).to_have_text("Ruled by ann")
    page.click("#person")
    page.fill("#name", "Cy")
    page.press("#name", "Enter")
    expect(page.locator("#person")).to_have_text("Cy")
    page.keyboard.press("y")
    expect(page.locator(".ruler")).to_have_text("Ruled by cy")
    page.keyboard.press("u")
    expect(page.locator(".ruler")).to_have_text("Ruled by ann")
    page.click("#person")
    page.click("#people >> text=ann")
    expect(page.locator("#person")).to_have_text("ann")
    page.reload()
    page.click("#disputes")
    expect_tally(page, "3 of 3 labelled")
    assert saved("ruled_by") == [""] * 6 + ["ann"]
    (people,) = cli("score", "--labels", "labels.csv", "--json").json["people"]
    (dispute,) = people["disputes"]
    assert dispute["labels"] == {"ann": True, "bo": False, "ruling": False}
    assert len(read_sheet()) == 7
    page.click("#results")
    expect(page.locator("#item")).to_contain_text("ruling by ann")


def test_a_criterion_that_is_reworded_is_asked_again(page, serve, tasks):
    _, url = serve(*tasks)
    for item in range(12):
        put(url, item, met=True)
    visit(page, url)
    expect(page.locator("#results")).to_be_visible()
    reword(page, 0)
    expect_tally(page, "11 of 12 labelled")
    expect(page.locator("li[aria-current=true] .text")).to_have_text("Is polite")
    expect(page.locator("#problem")).to_contain_text("changed on disk")
    expect(page.locator("#results")).to_be_hidden()
    assert ask(url, "results").status_code == put(url, 0, met=False).status_code == 409
    read()
    page.keyboard.press("n")
    expect_tally(page, "12 of 12 labelled")
    assert saved() == ["yes"] * 12 + ["no"]


def test_libreoffice_saves_an_older_copy_while_the_page_is_open(page, serve):
    ids = ["007", "1-2", "=A1", "任务"]
    tasks = [task | {"id": name} for task, name in zip(labelled_tasks(), ids, strict=True)]
    visit(page, serve("--tasks", write_jsonl("tasks.jsonl", tasks))[1])
    page.keyboard.type("m1/2\ny")
    expect_tally(page, "1 of 12 labelled")
    with open_in_calc("labels.csv") as type_and_save:
        type_by_output(page, "yy", "yy")
        expect_tally(page, "5 of 12 labelled")
        type_and_save({(3, "label"): "no", (4, "note"): 'Said "größer"', (11, "label"): "true"})
        expect_tally(page, "5 of 12 labelled, 1 in conflict")
        expect(page.locator("#remarks")).to_contain_text("lacked 3 of the saved labels")
        expect(card(page, 1).locator("textarea")).to_have_value('Said "größer"')
        card(page, 0).locator(".yes").click()
        expect_tally(page, "6 of 12 labelled")
        type_and_save({(10, "label"): "n/a"})
        expect_tally(page, "7 of 12 labelled")
    assert saved() == ["yes"] * 5 + [""] * 5 + ["n/a", "TRUE"]
    assert saved("note")[:5] == ["'1/2", "", "", "", 'Said "größer"']


def test_the_main_path_in_firefox(cli, firefox, serve, server, tasks):
    cli("judge", *tasks, *server.flags)
    firefox.visit(serve()[1])
    firefox.click(".no")
    firefox.expect("#tally", "1 of 12")
    firefox.type(f"/answer{gecko.ESCAPE}mhard to say{gecko.ENTER}dy")
    firefox.expect("#position", "Output 2 of 4")
    firefox.expect("#tally", "3 of 12")
    firefox.type("u")
    firefox.expect("#tally", "2 of 12")
    firefox.expect("mark", "answer")
    for position, keys in enumerate(["y", "yyy", "yyy", "yyy"], 1):
        firefox.expect("#position", f"Output {position} of 4")
        read()
        firefox.type(keys)
    firefox.expect("#tally", "12 of 12")
    firefox.type(f"ghard{gecko.ENTER}")
    firefox.expect("#position", "Output 1 of 4")
    assert (saved()[:3], saved("note")[1]) == (["no", "cannot decide", "yes"], "hard to say")
    firefox.click("#results")
    firefox.expect("#item", "overruled")
