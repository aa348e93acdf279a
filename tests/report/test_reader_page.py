"""The transcript reader that both pages share, tried in the report."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from ruverbench_cli.report.pages.transcript import laid_out
from tests.support import browser as web
from tests.support import report as support
from tests.support.files import write_jsonl

browser, cli, page = web.browser, web.cli, web.page

BOOKING = {"passengers": [{"name": f"Person {n}", "cabin": "economy"} for n in range(9)]}
ANSWER = "# Your trip\nThe fee is **not** refundable,\nas the `policy` did say.\n退款\n政策 id"


def call(name, call_id="", **arguments):
    return {"id": call_id, "function": {"name": name, "arguments": json.dumps(arguments)}}


def calling(*calls):
    return {"role": "assistant", "content": "", "tool_calls": list(calls)}


def result(text, call_id=""):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


@pytest.fixture
def read(cli, page):
    def show(*output):
        task = {"id": "t", "input": "q", "output": output, "criteria": ["ok"]}
        cli("judge", "--tasks", write_jsonl("tasks.jsonl", [task]), "--model", "lexical")
        cli("report")
        web.visit(page, Path("report.html").resolve().as_uri())

    return show


def test_a_trajectory_is_readable_folded_and_searchable(read, page):
    first = calling(call("Bash", "k", command="cd app\nls")) | {"content": "One Needle (a)"}
    read(first, result("line\n" * 2000 + "needle (a)", "k"))

    assert page.locator(".call pre").text_content() == "cd app\nls"
    expect(page.locator(".turn.tool .role")).to_contain_text("Bash")
    expect(page.locator(".turn.tool pre")).to_be_hidden()
    page.keyboard.type("/needle (a\n")
    expect(page.locator("#found")).to_have_text("2 of 2")
    expect(page.locator(".turn.tool mark.current")).to_be_in_viewport()


def test_search_finds_text_however_it_is_laid_out(read, page):
    read(
        calling(call("book", "k", cabin="economy", seats=2)),
        result(json.dumps(BOOKING, separators=(",", ":")), "k"),
        {"role": "assistant", "content": ANSWER},
    )
    before = page.locator("#work").text_content()
    for query, count in {
        '"cabin":"economy"': 10,
        '{"cabin": "economy", "seats": 2}': 1,
        "your trip the fee": 1,
        "is not refundable, as the policy": 1,
        "退款政策": 1,
        '"id"': 1,
        "**": 2,
        "fee is refundable": 0,
        "thefee": 0,
        "(.*": 0,
    }.items():
        page.fill("#find", query)
        expect(page.locator("#found")).to_have_text(f"1 of {count}" if count else "0 found")
    page.fill("#find", "trip the fee")
    expect(page.locator("#work mark.current")).to_have_text(["trip", "The fee"])
    assert page.locator("#work").text_content() == before


def test_a_search_leaves_the_folds_and_the_place_as_they_were(read, page):
    results = [result(f"word{n}\n" + "line\n" * 40) for n in range(40)]
    read(*results, {"role": "assistant", "content": "Done."})
    place = f"[{web.READING}, [...work.querySelectorAll('[open] pre')].map(e => e.textContent)]"
    page.locator("#work summary").nth(20).click()
    before = page.evaluate(place)
    assert int(before[0][0]) > 1

    page.keyboard.type("/word3\n\n")
    expect(page.locator("#found")).to_have_text("3 of 11")
    expect(page.locator("#work details[open]")).to_have_count(2)
    page.fill("#find", "")
    assert page.evaluate(place) == [pytest.approx(before[0], abs=3), before[1]]

    page.fill("#find", "word30")
    page.evaluate("work.scrollTop += 50")
    read_on = page.evaluate(place)
    page.fill("#find", "")
    assert page.evaluate(place) == read_on


@pytest.mark.parametrize("size", [web.WIDE, web.NARROW], ids=["wide", "narrow"])
def test_the_outline_leads_to_prompts_calls_and_citations(cli, page, server, size):
    support.judge_logs(cli, server, count=1)
    cli("report")
    page.set_viewport_size(size)
    support.open_report(page, "#case=log0&criterion=r2&show=broken")
    entries = page.locator("#outline .entries button")
    page.keyboard.press("o")
    expect(page.locator("#outline .chips button")).to_have_text(
        ["Cited 1", "Prompts 3", "Calls 60"]
    )
    expect(entries.filter(has_text="Cited")).to_be_focused()
    for key in "End", "ArrowUp", "Enter":
        page.keyboard.press(key)
    expect(page.locator(".call", has_text="echo step 59")).to_be_in_viewport(ratio=0.99)

    page.keyboard.press("o")
    page.locator("#outline .chips").get_by_text("Prompts").click()
    expect(entries).to_contain_text(["Request 1", "Request 2", "Request 3"])
    entries.nth(1).click()
    expect(page.locator(".turn", has_text="Request 2")).to_be_in_viewport(ratio=0.99)
    page.keyboard.type("rr")
    expect(page.locator(".cited mark")).to_be_in_viewport()


def test_results_name_their_calls(read, page):
    read(
        calling(call("cat", "a", path="one.txt"), call("cat", "b", path="two.txt")),
        result("second", "b"),
        result("first", "a"),
        calling(call("ls", "a")),
        result("an id used again", "a"),
        calling(call("pwd"), call("date")),
        result("could be either's"),
        calling(call("whoami")),
        result("the only one that it can be"),
    )
    expect(page.locator(".call > p")).to_contain_text(["Call 1 cat", "Call 2 cat", "Call 3 ls"])
    expect(page.locator(".origin")).to_have_text(
        [
            'Result of call 2 {"path": "two.txt"}',
            'Result of call 1 {"path": "one.txt"}',
            "Result of call 3",
            "Result of call 6",
        ]
    )


def test_long_json_is_laid_out_as_it_was_written():
    padding = "x" * 80
    text = f'{{"fee":1.10,"fee":[],"log":"a, b\\n\\u4e2d","more":[1e999,{{"p":"{padding}"}}]}}'
    assert laid_out(text).splitlines() == [
        *("{", '  "fee": 1.10,', '  "fee": [],', '  "log": "a, b', '中",', '  "more": ['),
        *("    1e999,", "    {", f'      "p": "{padding}"', "    }", "  ]", "}"),
    ]
    for other in ('{"short": 1}', text[:-1], f"[INFO] {padding}", "[" * 100_000):
        assert laid_out(other) == other


_WORDS = st.text("ab {}[],:", max_size=30)
_VALUES = st.recursive(
    st.none() | st.integers() | _WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(_WORDS, inner),
)


@given(st.lists(_VALUES, min_size=4))
def test_laying_out_changes_only_the_spacing(value):
    assert json.loads(laid_out(json.dumps(value))) == value
