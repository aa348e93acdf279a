"""The report's first screen and sections, and what it leaves out."""

import json
import re
from pathlib import Path

from playwright.sync_api import expect

from tests.support import browser as web
from tests.support import report as support
from tests.support import tuning
from tests.support.browser import HOSTILE, HOSTILE_SHOWN, MARKUP
from tests.support.files import gold_answer, read_jsonl, write, write_jsonl
from tests.support.filler import BENCHMARK, with_filler_outputs
from tests.support.report import graded, open_report, unpacked, verdict
from tests.support.server import Server, verdicts
from tests.support.team import has_word, write_responses, write_tasks

browser, cli, page = web.browser, web.cli, web.page
two_judges = support.two_judges


def test_leads_with_the_conclusion_and_loads_nothing(cli, page, two_judges):
    cli("report", *two_judges)
    scored = cli("score", *two_judges, "--json").json
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    open_report(page)

    assert scored["conclusions"][0].startswith(page.inner_text(".conclusion"))
    expect(page.locator("#warnings")).to_contain_text("11 of 12")
    expect(page.locator("#warnings")).to_be_in_viewport()
    card, common = page.locator(".card", has_text="sloppy"), scored["on_common_items"][1]
    expect(card.locator(".score")).to_have_text(f"{100 * common['score']:.2f}%")
    expect(card).to_contain_text("–".join(f"{100 * end:.1f}" for end in common["interval"]))
    expect(card).to_contain_text("11 of 12")
    expect(page.locator("#comparison")).to_contain_text("sloppy against right")
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert "default-src 'none'" in page.locator("meta[http-equiv]").get_attribute("content")


def test_with_labels_the_corrected_scores_set_the_order(cli, page):
    """The judge has the two the wrong way round."""
    log = graded(flattered="yy " * 20, slighted="yn " * 20)
    rows = [
        f"{system},t{task},c{at},{label}"
        for system, label in (("flattered", "no"), ("slighted", "yes"))
        for task in range(20)
        for at in (1, 2)
    ]
    write("labels.csv", "\n".join(["system,case_id,criterion_id,label", *rows]))
    cli("report", *log, "--labels", "labels.csv")
    page.set_viewport_size(web.NARROW)
    open_report(page)

    expect(page.locator(".conclusion")).to_contain_text("slighted is ahead of flattered")
    expect(page.locator(".card h3")).to_have_text(["slighted", "flattered"])
    for part in page.locator(".card :is(h3, .score, circle)").all():
        expect(part).to_be_in_viewport()
    assert web.fits(page)


def test_a_real_lead_within_overlapping_intervals_is_explained(cli):
    cli("report", *graded(old="nn yn " * 5 + "yy " * 2, new="yn yy " * 4 + "nn yn yy yy"))
    text = Path("report.html").read_text()
    assert "the lead is real" in text
    assert "The intervals overlap" in text


def test_failed_calls_give_a_range_and_each_cause_leads_to_its_items(cli, page):
    log = graded(only="yy " * 2 + "n- " * 6)
    lines = read_jsonl(log[0])
    errors = [f"HTTP 429: wait {n}s" for n in range(4)] + ["HTTP 500: down", "timed out"]
    for line, error in zip((each for each in lines if each["met"] is None), errors, strict=True):
        line["error"] = error
    write_jsonl(log[0], lines)
    cli("report", *log)
    open_report(page)

    expect(page.locator(".card .score")).to_have_text("25.0–62.5%")
    causes = page.locator("#missing tbody tr")
    expect(causes).to_contain_text(["HTTP 429", "HTTP 500", "timed out"])
    expect(causes.first.locator("td").last).to_have_text("4")
    causes.first.locator("a").click()
    expect(page.locator("#rows .place")).to_contain_text(["t2", "t3", "t4", "t5"])
    expect(page.locator("#rows li")).to_have_count(4)
    page.fill("#search", "timed")
    expect(page.locator("#rows .place")).to_have_text(["only · t7 / c2"])


def test_criteria_come_worst_first_and_lead_to_their_failures(cli, page):
    cli("report", *graded(only="yn " * 5 + "ny " + "yy " * 2))
    open_report(page)
    expect(page.locator("#criteria a")).to_have_text(["Has beta", "Has alpha"])
    page.click("#criteria a")
    expect(page.locator("#count")).to_have_text("5 of 16 criteria")
    expect(page.locator("#count")).to_be_in_viewport()


def test_history_and_the_evaluation_that_is_shown(cli, page, server):
    server.respond = has_word
    for name, text in (("first", "alpha"), ("second", "alpha beta")):
        assert (
            not Path("report.html").exists()
            or 'id="history"' not in Path("report.html").read_text()
        )
        responses = write_responses("mine.jsonl", [text] * 8)
        cli(
            "judge",
            "--tasks",
            write_tasks(),
            "--responses",
            responses,
            *server.flags,
            "--name",
            name,
        )
        cli("report")
    page.set_viewport_size(web.NARROW)
    open_report(page)

    expect(page.locator("#evaluation")).to_contain_text("second")
    expect(page.locator("#history tbody tr")).to_contain_text(
        [re.compile(r"first.*50\.00", re.S), "100.00"]
    )
    chart = page.locator("#history img")
    assert chart.evaluate("image => image.naturalWidth")
    assert chart.bounding_box()["width"] < web.NARROW["width"]


def test_people_and_their_disputes(cli, page):
    log = graded(only="yn " * 3)
    for name, label in (("ana", "yes,"), ("ben", "no,too vague")):
        rows = ["case_id,criterion_id,label,note", "t0,c1,yes,", "t0,c2,no,", f"t1,c1,{label}"]
        write(f"{name}.csv", "\n".join(rows))
    labels = ["--labels", "ana.csv", "--labels", "ben.csv"]
    cli("report", *log, *labels)
    open_report(page)

    expect(page.locator("#people tbody tr").first).to_contain_text(re.compile(r"ana\s+ben\s+3\s+1"))
    page.click("#people a")
    expect(page.locator("#rows li")).to_have_count(1)
    expect(page.locator("#verdicts .opinion")).to_contain_text(["anayes", "bennotoo vague", "jmet"])
    cli("report", *log, *labels, "--no-reasons")
    assert "too vague" not in held()


def test_a_tuned_judge_shows_its_members_and_its_held_out_answers(cli, page):
    with Server() as cheap, Server() as dear:
        cheap.respond, dear.respond = tuning.unsure_on_a_quarter, tuning.Caching()
        tuning.write_config(cheap, dear)
        tasks = tuning.write_tasks()
        cli("tune", *tasks, "--try", "cheap", "--try", "dear", "--baseline", "dear")
        dear.requests.clear()
        cli("judge", *tasks, "--model", "judge.toml", "--out", "live.jsonl")
    lines = read_jsonl("live.jsonl")
    first, *_ = (line for line in lines if line["judge"] == "judge.toml")
    first["held_out"] = "no" if first["met"] else "yes"
    cli("report", write_jsonl("live.jsonl", lines))
    open_report(page, f"#of=tasks.jsonl&case={first['case_id']}&criterion={first['criterion_id']}")

    members = page.locator("#tuning tbody tr")
    expect(members.locator("td:nth-child(1)")).to_have_text(["cheap", "dear"])
    expect(members.locator("td:nth-child(2)")).to_have_text(["180", str(len(dear.requests))])
    expect(page.locator("#verdicts")).to_contain_text("tuned without this task, it says")
    expect(page.locator(".caution")).to_have_count(0)


def test_hostile_text_stays_text(cli, page):
    call = {"name": HOSTILE, "arguments": {HOSTILE: HOSTILE}}
    output = [{"role": "assistant", "content": HOSTILE, "tool_calls": [call]}]
    criteria = [
        {"id": f"{met}{HOSTILE}", "desc": HOSTILE, "label": met, "label_reason": HOSTILE}
        for met in (True, False)
    ]
    task = {"id": HOSTILE, "input": HOSTILE, "output": output, "category": HOSTILE}
    write_jsonl("tasks.jsonl", [task | {"criteria": criteria}])
    lines = [
        verdict(f"{met}{HOSTILE}", HOSTILE, criterion["id"], met, HOSTILE)
        for met in (True, False)
        for criterion in criteria
    ]
    cli("report", write_jsonl("log.jsonl", lines), "--tasks", "tasks.jsonl")
    open_report(page)

    for place in (
        ".conclusion",
        ".card h3",
        "#scores td.words",
        "#criterion h3",
        ".opinion .text",
        ".place",
        ".task",
    ):
        expect(page.locator(place).first).to_contain_text(HOSTILE_SHOWN)
    expect(page.locator(".call :is(code, dt, pre)")).to_have_text([HOSTILE_SHOWN] * 3)
    page.click("#rows button >> nth=1")
    page.reload()
    expect(page.locator("#criterion")).to_contain_text(f"False{HOSTILE_SHOWN}")
    page.fill("#find", MARKUP)
    expect(page.locator("#work mark")).to_have_count(5)
    assert web.is_inert(page)
    assert not re.search("[\x1b\u202e]", page.content())


def test_strategies_and_cost(cli, server, tasks):
    server.respond = lambda request: verdicts(request, gold_answer)
    cli("strategy", "prompt", *tasks, *server.flags)
    cli("report")
    html = Path("report.html").read_text()
    assert re.findall(r'<a href="#(\w+)">', html) == ["scores", "strategies", "cost"]
    assert 'alt="Sensitivity to the prompt' in html
    assert len(unpacked("work-")) == 4, "each output is stored once for the four runs"


def held():
    return "".join([Path("report.html").read_text(), *unpacked()])


def test_leaving_out_outputs_and_reasons(cli, two_judges):
    lines = read_jsonl()
    lines[0]["evidence"] = "[[case t0]] answer"
    lines[-1] |= {"met": None, "error": "refused [[case t3]]"}
    write_jsonl("predictions.jsonl", lines)
    cli("report", *two_judges, "--no-outputs")
    assert not unpacked("work-")
    assert "question 0" not in held()
    assert "may quote them" in held()
    assert "[[case" in held()
    cli("report", *two_judges, "--no-outputs", "--no-reasons")
    assert "[[case" not in held()


def test_a_missing_responses_file_does_not_show_the_tasks_own_output(cli, tasks):
    write_jsonl("mine.jsonl", [{"id": f"t{n}", "response": "other"} for n in range(4)])
    cli("judge", *tasks, "--responses", "mine.jsonl", "--model", "lexical")
    Path("mine.jsonl").unlink()
    assert "the outputs of mine are left out" in cli("report").err
    assert not unpacked("work-")


def test_a_domain_shows_only_the_text_that_was_judged(cli, release, tmp_path):
    filled = with_filler_outputs(release, tmp_path / "release")
    options = ["--limit", 2, "--data-dir", filled]
    cli("judge", "--domain", "deepresearch", "--model", "lexical", *options)
    changed = read_jsonl()[0]["case_id"]
    path = filled / BENCHMARK / "deepresearch_responses.json"
    path.write_text(path.read_text().replace(f"[[case {changed}]]", "rewritten"))

    assert "judged other text" in cli("report", *options).err
    rows = json.loads(unpacked("explorer")[0])["rows"]
    assert all((row["work"] is None) == (row["case"] == changed) for row in rows)
    (work,) = unpacked("work-")
    assert "rewritten" not in work

    assert "are left out" in cli("report", "--limit", 2, "--data-dir", release).err
    assert not unpacked("work-")


def test_refuses_a_name_that_is_not_a_page(cli, two_judges):
    assert ".html" in cli("report", *two_judges, "--out", "labels.csv", code=2).err
