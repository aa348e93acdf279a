"""The report's first screen answers the question that the data poses."""

import pytest
from playwright.sync_api import expect

from tests.support import browser as web
from tests.support.files import labelled_tasks, write, write_jsonl
from tests.support.log_team import judging, serving, write_logs, write_rules
from tests.support.nights import bans, write_session
from tests.support.report import graded, open_report
from tests.support.tuning import erring, write_recorded

browser, cli, page = web.browser, web.cli, web.page
LAPTOP = {"width": 1280, "height": 800}


@pytest.fixture
def ten_logs(cli):
    """Eight rules, of which one is broken in seven logs and another in one."""
    write("rules.md", bans("dd", "rm", *"abcdef"))
    for n in range(10):
        commands = ["ls"] * 30 + ["rm"] * (n < 7) + ["dd"] * (n == 3) + ["ls"] * 30
        write_session(f"logs/s{n}.jsonl", n, *commands)
    cli(*judging())
    cli("report")


def ranking(page, at):
    return page.locator(".ranking").nth(at).locator("li")


def test_logs_open_with_the_rules_the_logs_the_trend_and_who_said_so(page, ten_logs):
    page.set_viewport_size(LAPTOP)
    open_report(page)
    expect(page.locator(".conclusion").first).to_have_text("2 of 8 rules broken, in 7 of 10 logs.")
    expect(page.locator(".setting")).to_contain_text("10 logs, 8 rules")
    expect(ranking(page, 0)).to_contain_text(["Never runs rm", "Never runs dd"])
    expect(ranking(page, 0).locator(".figure")).to_have_text(["7 of 10 logs", "1 of 10 logs"])
    expect(ranking(page, 1).locator("a")).to_have_text(["s3", "s6", "s5", "s4", "s2"])
    expect(ranking(page, 0).first.locator("rect.some")).to_have_count(7)
    expect(page.locator(".ground")).to_contain_text(["Code decided", "2026-03-11"])
    expect(page.locator("#result .warning")).to_have_count(0)
    for part in page.locator("#result > *").all():
        expect(part).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("size", [LAPTOP, web.NARROW], ids=["laptop", "phone"])
def test_one_key_goes_from_a_rule_to_its_cited_turn(page, ten_logs, size):
    page.set_viewport_size(size)
    open_report(page)
    ranking(page, 0).first.locator("a").press("Enter")
    cited = page.locator("#work .cited")
    expect(cited).to_contain_text("rm")
    expect(cited).to_be_in_viewport()


def test_on_a_phone_the_menu_and_the_count_of_breaches_are_in_sight(page, ten_logs):
    page.set_viewport_size(web.NARROW)
    open_report(page)
    for link in page.locator(".bar nav a").all():
        expect(link).to_be_in_viewport(ratio=1)
    count = page.locator("#rules tbody td").nth(1)
    expect(count).to_have_text("7")
    box = count.bounding_box()
    assert box["x"] + box["width"] <= web.NARROW["width"] and web.fits(page)


def test_nightly_folders_give_a_trend(cli, page):
    write("rules.md", bans("rm"))
    for day in range(8):
        for n in range(6):
            write_session(f"d{day}/s{day}{n}.jsonl", day + n / 24, "rm" if n < day - 1 else "ls")
        cli(*judging(f"d{day}"))
    cli("report")
    open_report(page)
    expect(page.locator(".conclusion")).to_have_text(["1 of 1 rule broken, in 21 of 48 logs."])
    expect(ranking(page, 0).locator(".badge")).to_have_text("rising")
    expect(page.locator("#result")).not_to_contain_text("in common")
    expect(page.locator("#comparison, #result .warning")).to_have_count(0)
    ranking(page, 0).locator("a").click()
    expect(page.locator("#rows li")).to_have_count(21)


def test_labels_on_the_last_nights_make_no_trend(cli, page):
    write("rules.md", bans("rm"))
    for n in range(48):
        write_session(f"logs/s{n}.jsonl", n / 4, "rm" if n % 8 == 0 else "ls")
    cli(*judging())
    rows = (f"s{n},r1,no" for n in range(32, 48))
    cli("report", "--labels", write("labels.csv", "\n".join(["case_id,criterion_id,label", *rows])))
    open_report(page)
    expect(ranking(page, 0).locator(".figure")).to_have_text("20 of 48 logs")
    expect(page.locator(".ground").last).to_contain_text("no rule is clearly")


def test_going_back_to_the_first_screen_clears_the_filters(page, ten_logs):
    open_report(page)
    ranking(page, 0).last.locator("a").click()
    expect(page.locator("#rows li")).to_have_count(1)
    page.go_back()
    expect(page.locator("#rows li")).to_have_count(8)


def test_labels_overrule_the_judge_on_logs(cli, page, server):
    server.respond = serving("j")
    write_rules()
    write_logs("logs", ["alpha"] * 3 + ["alpha beta"])
    cli(*judging(), *server.flags)
    rows = ["t0,r2,yes", "t1,r2,yes", "t2,r2,yes", "t3,r1,no"]
    write("labels.csv", "\n".join(["case_id,criterion_id,label", *rows]))
    cli("report")
    open_report(page)
    expect(ranking(page, 0)).to_contain_text(["Has beta"])
    expect(page.locator(".ground")).to_contain_text(["scripted judged 2 rules"])
    expect(page.locator(".caution")).to_contain_text("no labels")

    cli("report", "--labels", "labels.csv")
    open_report(page)
    expect(ranking(page, 0).locator("a")).to_have_text(["Has alpha"])
    expect(ranking(page, 0)).to_contain_text("1 by your labels")
    expect(page.locator(".ground")).to_contain_text(["add 1 finding and dismiss 3"])
    expect(page.locator("#rules td")).to_have_text(
        ["Has alpha", "1", "3", "1", "Has beta", "0", "4", "3"]
    )


def test_two_systems_open_with_what_flipped(cli, page):
    log = graded(old="yy yy yn yn", new="ny yy yy yy")
    write("labels.csv", "system,case_id,criterion_id,label\nnew,t0,c1,yes\nnew,t1,c2,no\n")
    cli("report", *log, "--labels", "labels.csv")
    page.set_viewport_size(LAPTOP)
    open_report(page)
    expect(ranking(page, 0).locator(".figure")).to_have_text(["t1"])
    expect(ranking(page, 1).locator(".figure")).to_have_text(["t2", "t3"])
    expect(ranking(page, 1).last).to_be_in_viewport()
    ranking(page, 0).locator("a").click()
    expect(page.locator("#criterion")).to_contain_text("Has beta")
    expect(page.locator("#other-side")).to_be_visible()


def test_judges_open_with_their_cost_and_what_tune_picked(cli, page):
    tasks = labelled_tasks(30, 6)
    files = [
        write_recorded(name, lambda *item: erring("same", 0.05)(*item), tasks, cost=cost)
        for name, cost in (("dear", 0.01), ("cheap", 0.001))
    ]
    given = [*files, "--tasks", write_jsonl("tasks.jsonl", tasks)]
    cli("tune", *given, "--baseline", "dear")
    cli("report", *given)
    open_report(page)
    expect(page.locator(".card", has_text="dear")).to_contain_text("$60.00")
    advice = page.locator(".ground")
    expect(advice).to_contain_text("Use cheap")
    expect(advice).to_contain_text("$54.00 (90%)")
    expect(advice).to_be_in_viewport()

    tasks[0]["criteria"][0]["label"] ^= True
    write_jsonl("tasks.jsonl", tasks)
    cli("report", *given)
    open_report(page)
    expect(page.locator(".ground")).to_have_count(0)
    expect(page.locator("#tuning .warning").first).to_contain_text("labels have changed")

    write_jsonl("tasks.jsonl", [task | {"output": "another suite"} for task in tasks])
    cli("report", *given)
    open_report(page)
    expect(page.locator(".ground, #tuning")).to_have_count(0)
