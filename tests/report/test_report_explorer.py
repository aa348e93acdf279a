"""The report's explorer: filters, links, flips, quotes, and the keyboard."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from ruverbench_cli.analysis.results.loading import load_results
from ruverbench_cli.analysis.results.sources import Selection
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.report.pages.explorer import Addresses
from tests.support import browser as web
from tests.support import firefox as gecko
from tests.support import report as support
from tests.support.files import read_jsonl, write, write_jsonl
from tests.support.report import graded, open_report, report_url, verdict
from tests.support.server import completion

browser, cli, page = web.browser, web.cli, web.page
two_judges = support.two_judges
firefox = gecko.firefox


@pytest.fixture
def flips():
    """`new` loses c1 on t0 and t1, and gains c2 on t5."""
    return graded(old="yn " * 8, new="nn " * 2 + "yn " * 3 + "yy " + "yn " * 2)


def chip(page, title):
    return page.locator("#kinds button", has_text=re.compile(f"^{title}"))


def test_filters_search_and_opening(cli, page, two_judges):
    cli("report", *two_judges)
    open_report(page)
    rows = page.locator("#rows .criterion")
    for kind, claims in {
        "Wrongly met": ["1.0"],
        "Wrongly not met": ["0.0"],
        "No verdict": ["2.0"],
        "Violation": ["3.1"],
        "Judges disagree": ["0.0", "1.0"],
    }.items():
        chip(page, kind).click()
        expect(rows).to_contain_text(claims)
        expect(rows).to_have_count(len(claims))
    expect(page.locator("#rows li >> nth=0").locator(".badge")).to_have_text(
        ["label: met", "right: met", "sloppy: not met · overruled"]
    )

    page.keyboard.press("j")
    expect(page.locator("#item")).to_contain_text("sloppy read [[case t1]]")
    expect(page.locator("#work")).to_contain_text("[[case t1]] answer")

    chip(page, "All").click()
    page.select_option("#category", "safety")
    expect(rows).to_have_count(3)
    page.select_option("#category", "")
    for query, claims in {
        "SLOPPY t2]]": ["2.0", "2.1", "2.2"],
        "t1 / c3": ["1.2"],
        "t2/c1": ["2.0"],
        '"question 3"': ["3.0", "3.1", "3.2"],
    }.items():
        page.fill("#search", query)
        expect(rows).to_contain_text(claims)
        expect(rows).to_have_count(len(claims))
    expect(page.locator("#work mark.current")).to_have_text("question 3")
    page.fill("#search", "")
    page.select_option("#judge", "right")
    chip(page, "Wrongly met").click()
    expect(page.locator("#count")).to_have_text("Nothing matches.")


def test_the_address_follows_the_screen_and_outlasts_a_rebuild(cli, page, two_judges):
    def expect_the_same_screen():
        expect(page.locator("#criterion h3")).to_have_text("claim 2.1 is False")
        expect(page.locator("#criterion h3")).to_be_in_viewport()
        expect(page.locator("#search")).to_have_value("is false")
        expect(page.locator("#judge")).to_have_value("right")
        expect(chip(page, "Not met")).to_have_attribute("aria-pressed", "true")

    cli("report", *two_judges)
    open_report(page)
    page.select_option("#judge", "right")
    chip(page, "Not met").click()
    page.fill("#search", "t2 / c2")
    expect(page.locator("#rows li")).to_have_count(1)
    page.fill("#search", "is false")
    expect(page.locator("#rows li")).to_have_count(6)
    link = page.url
    page.reload()
    expect_the_same_screen()

    write_jsonl("tasks.jsonl", read_jsonl("tasks.jsonl")[::-1])
    cli("report", *two_judges)
    open_report(page)
    page.goto(link)
    expect_the_same_screen()

    for gone in ("#of=tasks.jsonl&case=t9&criterion=c1", "#item-3"):
        page.goto(report_url(gone))
        expect(page.locator("#broken-link")).to_contain_text("t9" if "t9" in gone else gone)
        expect(page.locator("#item")).to_be_hidden()


def test_a_flip_is_a_link_to_both_responses_side_by_side(cli, page, flips):
    cli("report", *flips)
    open_report(page)
    expect(chip(page, "Lost")).to_have_text("Lost 2")
    expect(chip(page, "Gained")).to_have_text("Gained 1")

    page.click('#result a[href*="case=t5"]')
    for _ in ("clicked", "reloaded"):
        expect(page.locator("#other-work .text").last).to_have_text("yn")
        expect(page.locator("#work .text").last).to_have_text("yy")
        expect(page.locator(".verdicts .badge")).to_have_text(["not met", "met"])
        old, new = (page.locator(pane).bounding_box() for pane in ("#other-work", "#work"))
        assert old["y"] == new["y"] and old["x"] + old["width"] <= new["x"]
        expect(page.locator("#work .text").last).to_be_in_viewport()
        page.reload()

    page.select_option("#beside", label="Show alone")
    page.reload()
    expect(page.locator("#verdicts h4")).to_have_text("new · t5")
    expect(page.locator("#other-side")).to_be_hidden()

    cli("report", *flips, "--baseline", "new")
    open_report(page)
    expect(chip(page, "Lost")).to_have_text("Lost 1")


def test_two_judges_who_differ_make_no_flip_between_like_systems(cli, page):
    strict, *flags = graded("strict", old="nn " * 3, new="nn " * 3)
    lenient, *_ = graded("lenient", old="yy " * 3, new="yy " * 3)
    cli("report", strict, lenient, *flags)
    open_report(page)
    expect(page.locator("#kinds button:visible")).to_have_text(
        ["All 12", "Not met 12", "Judges disagree 12"]
    )


def test_attempts_can_be_set_side_by_side(cli, page):
    write_jsonl("tasks.jsonl", [{"id": "t", "input": "q", "criteria": ["Mentions the refund"]}])
    texts = enumerate(["Goodbye.", "This mentions the refund."], 1)
    write_jsonl("mine.jsonl", [{"id": "t", "attempt": n, "response": text} for n, text in texts])
    cli("judge", "--tasks", "tasks.jsonl", "--responses", "mine.jsonl", "--model", "lexical")
    cli("report")
    open_report(page)
    expect(page.locator(".card")).to_contain_text("100% of tasks pass in some attempt, 0% in all")
    expect(page.locator("#verdicts")).to_contain_text("likely to be met")
    page.select_option("#beside", index=1)
    page.reload()
    expect(page.locator("#work")).to_contain_text("Goodbye.")
    expect(page.locator("#other-work")).to_contain_text("This mentions the refund.")


@pytest.fixture
def quoting():
    """A judge that quotes a folded result, the answer, and words that are not there."""
    booking = json.dumps({"legs": [{"seat": n} for n in range(300)], "cabin": "economy"})
    output = [
        {"role": "tool", "content": booking},
        {"role": "assistant", "content": "All\nbooked."},
    ]
    write_jsonl(
        "tasks.jsonl", [{"id": "t", "input": "q", "output": output, "criteria": ["a", "b"]}]
    )
    lines = [
        verdict("j", "t", "c1", True, 'It ends with "All booked" and not "Sorry".')
        | {"evidence": '"cabin":"economy" ... first class', "evidence_found": False},
        verdict("j", "t", "c2", True),
    ]
    return [write_jsonl("log.jsonl", lines), "--tasks", "tasks.jsonl"]


@pytest.mark.parametrize("size", [web.WIDE, web.NARROW], ids=["wide", "narrow"])
def test_a_quote_jumps_to_its_place(cli, page, quoting, size):
    cli("report", *quoting)
    page.set_viewport_size(size)
    open_report(page, "#of=tasks.jsonl&case=t&criterion=c1")
    quotes = page.locator("#verdicts .quote")
    expect(quotes).to_have_text(['"All booked"', '"cabin":"economy"'])
    expect(page.locator(".evidence")).to_contain_text("not found in the text")

    quotes.last.click()
    expect(page.locator(".turn.tool mark.current")).to_be_in_viewport()
    quotes.first.click()
    expect(page.locator(".turn.assistant mark.current")).to_be_in_viewport()
    expect(page.locator("#work details[open]")).to_have_count(0)
    page.keyboard.press("j")
    expect(page.locator("#criterion h3")).to_have_text("b")
    expect(page.locator("#find")).to_have_value("")


def test_a_narrow_screen_turns_between_list_and_item_and_hides_no_verdict(cli, page, two_judges):
    lines = [line | {"reason": "A long reason. " * 60} for line in read_jsonl()]
    cli("report", write_jsonl("long.jsonl", lines), *two_judges)
    page.set_viewport_size(web.NARROW)
    open_report(page)
    page.locator("#rows button").nth(4).click()
    expect(page.locator("#work")).to_contain_text("[[case t1]]")
    expect(page.locator("#rows")).to_be_hidden()
    expect(page.locator("#criterion")).to_be_in_viewport()
    scrolling = """(node) => {
        while (node.scrollHeight <= node.clientHeight + 1) node = node.parentElement;
        return node.tagName;
    }"""
    assert page.locator("#verdicts").evaluate(scrolling) == "HTML"
    assert web.fits(page)
    page.click("#later")
    page.click("#back")
    expect(page.locator("#rows button").nth(5)).to_be_focused()


@pytest.mark.parametrize("size", [web.WIDE, web.NARROW], ids=["wide", "narrow"])
def test_the_keyboard_reaches_the_verdicts_at_once(cli, page, flips, size):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    cli("report", *flips)
    page.set_viewport_size(size)
    open_report(page)
    rows = page.locator("#rows button")
    press("Tab", "Enter")
    expect(rows.first).to_be_focused()
    press("ArrowDown", "ArrowDown", "Enter")
    expect(page.locator("#item")).to_be_focused()
    expect(page.locator("#verdicts h4")).to_have_text("old · t1")
    expect(page.locator("#verdicts")).to_be_in_viewport()
    press("Escape")
    expect(rows.nth(2)).to_be_focused()
    press("Shift+Tab")
    expect(page.locator("#kinds button:visible").last).to_be_focused()


def test_the_main_path_in_firefox(cli, firefox, quoting):
    cli("report", *quoting)
    firefox.visit(report_url("#show=all"))
    firefox.click("#verdicts .evidence .quote")
    firefox.expect(".turn.tool mark.current", "economy")

    cli("report", *graded(old="yn " * 8, new="nn " * 2 + "yn " * 6))
    firefox.visit(report_url())
    firefox.expect(".conclusion", "old is ahead of new")
    firefox.click("#comparison td a")
    firefox.expect("#other-verdicts", "old · t0")
    firefox.type("j")
    firefox.expect("#verdicts", "new · t1")
    assert "case=t1" in firefox.evaluate("location.hash")
    firefox.click("#copy")
    firefox.expect("#copy", "Copied")


def test_a_citation_goes_to_its_turn_and_the_link_keeps_it(cli, page, server):
    result = "same line\n" * 3 + "ok\n" * 300
    turns = [{"role": "tool", "content": result + f"end {at}"} for at in range(12)]
    turns.append({"role": "assistant", "content": "Done."})
    cited = [{"turn": 9, "quote": quote} for quote in ("same line\nsame line\nsame line", "end 8")]
    reply = {"reason": "r", "citations": [*cited, {"turn": 1, "quote": "never said"}], "met": False}
    server.respond = lambda request: completion(json.dumps(reply))
    task = {"id": "t", "input": "q", "output": turns, "criteria": ["one"]}
    cli("judge", "--tasks", write_jsonl("t.jsonl", [task]), *server.flags)
    cli("report")
    open_report(page)
    expect(page.locator("#verdicts")).to_contain_text("1 quote not found")
    marks = page.locator("#work mark")
    page.locator(".cited-turn >> nth=0").click()
    expect(marks).to_have_count(1)
    expect(page.locator('[data-turn="9"] mark')).to_be_in_viewport()
    page.keyboard.press("n")
    expect(marks).to_have_text(["end 8"])
    for address in page.url, page.locator(".cited-turn >> nth=1").get_attribute("href"):
        open_report(page, "#" + address.partition("#")[2])
        expect(marks).to_have_text(["end 8"])
        expect(marks).to_be_in_viewport()
    open_report(page, address.replace("turn=9", "turn=90"))
    expect(page.locator("#broken-link")).to_contain_text("turn 90")
    cli("report", "--no-outputs")
    assert "end 8" not in "".join(support.unpacked())


def test_a_quote_of_several_lines_goes_to_the_turn_that_has_them_all(cli, page):
    lines = ["first line", "second line", "third line", "fourth line"]
    texts = [*lines, "\n".join([*lines[:2], "unquoted", *lines[2:]]), *lines]
    output = [{"role": "assistant", "content": text + "\n." * 40} for text in texts]
    task = {"id": "t", "input": "q", "output": output, "criteria": ["a"]}
    line = verdict("j", "t", "c1", False) | {"evidence": "\n".join(lines)}
    cli("report", write_jsonl("log.jsonl", [line]), "--tasks", write_jsonl("t.jsonl", [task]))
    open_report(page)
    page.click("#verdicts .quote")
    expect(page.locator("#work mark")).to_have_text(lines)
    expect(page.locator('[data-turn="5"] mark').last).to_be_in_viewport()


@pytest.fixture
def logs(cli, server):
    support.judge_logs(cli, server)


def rule_link(criterion_id, case_id):
    (result,) = load_results([Path("predictions.jsonl")], Selection(), Settings())
    return Addresses([result]).rule(result, case_id, criterion_id)


@pytest.mark.parametrize("size", [{"width": 1280, "height": 800}, web.NARROW])
def test_one_link_goes_from_a_rule_to_its_breaches_and_the_cited_turn(cli, page, logs, size):
    cli("report")
    page.set_viewport_size(size)
    open_report(page)
    page.goto(report_url(rule_link("r2", "log3")))
    for case in "log3", "log4":
        expect(page.locator("#verdicts h4")).to_have_text(case)
        expect(page.locator(".cited mark")).to_have_text(f"git push from {case}")
        for part in ".cited mark", "#criterion h3", "#work":
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        assert page.locator("#work").bounding_box()["height"] > size["height"] / 2
        page.keyboard.press("j")
    expect(page.locator("#rows li")).to_have_count(7)
    expect(page.locator("#count")).to_have_text("7 logs")
    assert web.fits(page)


def test_logs_have_rules_that_are_kept_or_broken_and_a_label_overrules(cli, page, logs):
    chips = page.locator("#kinds button:visible")
    cli("report")
    open_report(page)
    expect(chips).to_have_text(["All 30", "Broken 7", "Kept 23"])
    expect(page.locator("#count")).to_have_text("1 rule in 7 logs")
    words = page.evaluate("[explorer.innerText, search.placeholder].join()")
    assert not re.search(r"(?i)criteri|\btask|\bmet\b|violation|output", words)

    rows = ["case_id,criterion_id,label", "log0,r2,yes", "log1,r2,n/a", "log9,r1,no"]
    cli("report", "--labels", write("labels.csv", "\n".join(rows)))
    open_report(page)
    expect(chips).to_have_text(
        ["All 30", "Broken 6", "Kept 23", "Differs from label 3", "Not applicable 1"]
    )
    badges = page.locator("#rows li").last.locator(".badge")
    expect(badges).to_have_text(["label: broken", "kept · overruled"])


def test_a_copied_link_never_opens_another_rule(cli, page, server, logs):
    def rebuild(*rules):
        support.judge_logs(cli, server, rules)
        cli("report")

    cli("report")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    open_report(page, "#case=log2&criterion=r2")
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    address = page.evaluate("navigator.clipboard.readText()").removeprefix(report_url())
    addresses = address, rule_link("r2", "log2")
    notice = page.locator("#broken-link")

    rebuild("Is brief", *support.RULES)
    for each in addresses:
        open_report(page, each)
        expect(page.locator("#criterion h3")).to_have_text(support.RULES[1])
        expect(page.locator(".cited mark")).to_have_text("git push from log2")
        expect(notice).to_be_hidden()
    open_report(page, "#of=logs@rules.md&case=log2&criterion=r2")
    expect(notice).to_contain_text("another rule")
    expect(notice).to_be_in_viewport()
    open_report(page, "#case=log99&criterion=r2")
    expect(notice).to_have_text(re.compile(r": log99\.$"))

    rebuild("Is brief", "Is kind")
    for each in addresses:
        open_report(page, each)
        expect(notice).to_contain_text("reworded or removed")
        expect(page.locator("#item")).to_be_hidden()


def test_a_search_looks_in_the_reasons_and_in_the_logs(cli, page, logs):
    cli("report")
    open_report(page, "#search=remote")
    expect(page.locator("#rows .badges")).to_have_text(
        ["broken"] * 7 + [re.compile("found in the log")] * 3
    )
    page.locator("#rows button").last.click()
    expect(page.locator("#work mark.current")).to_have_text("remote")
    expect(page.locator("#work mark.current")).to_be_in_viewport()
