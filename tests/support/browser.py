"""Headless Chromium, and text that would act on a page that failed to keep it text."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import need

_NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = next(filter(None, map(shutil.which, _NAMES)), None)
_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
WIDE = {"width": 1360, "height": 850}
NARROW = {"width": 390, "height": 800}

READING = """[...work.querySelectorAll(".turn")]
    .map((turn) => [turn.dataset.turn, turn.getBoundingClientRect().top])
    .map(([turn, top]) => [turn, Math.round(top - work.getBoundingClientRect().top)])
    .find(([, top]) => top >= 0)"""
"""The first turn that begins in the reader's pane, and how far down."""

MARKUP = """</script><script>hacked=1</script><!--<img src=x onerror=hacked=1>"'&amp;{{7*7}}"""
HOSTILE = f"{MARKUP}\x1b[31m\u202e"
HOSTILE_SHOWN = MARKUP + r"\x1b[31m\u202e"


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        yield browser
        browser.close()


@contextmanager
def watched_page(browser):
    """A page that fails the test on a script error, or on anything that its policy blocks."""
    problems = []
    with browser.new_context(viewport=WIDE) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error.stack or str(error)))
        page.on(
            "console", lambda m: "Content Security Policy" in m.text and problems.append(m.text)
        )
        yield page
    assert not problems, problems


@pytest.fixture(scope="module")
def browser():
    need(CHROMIUM, "needs chromium on PATH")
    expect.set_options(timeout=20_000)
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened


@pytest.fixture
def cli(cli):
    """On a thread of its own: Playwright holds this one's event loop, and `judge` starts one."""
    with ThreadPoolExecutor(1) as thread:
        yield lambda *args, **options: thread.submit(cli, *args, **options).result()


def visit(page, url):
    page.goto(url)
    page.locator("[aria-busy=false]").wait_for()


def is_inert(page):
    """Nothing in `MARKUP` became an element or ran."""
    return page.evaluate("!window.hacked && !document.querySelector('img[src=x], [onerror]')")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
