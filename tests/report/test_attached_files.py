"""Pictures and pages in the report, the labelling page and the sheet."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support import browser as web
from tests.support import labelling
from tests.support.files import write_jsonl
from tests.support.report import open_report, unpacked
from tests.support.server import completion
from tests.support.team import read_sheet

browser, cli, page, serve = web.browser, web.cli, web.page, labelling.serve
NAME = "<img src=x onerror=hacked=1>.png"


def png(name, colour, size=(900, 600)):
    Image.new("RGB", size, colour).save(name)
    return name


def pdf(name, texts):
    parts = ["%PDF-1.4", "1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj"]
    kids = " ".join(f"{3 + 2 * at} 0 R" for at in range(len(texts)))
    parts.append(f"2 0 obj<</Type/Pages/Count {len(texts)}/Kids[{kids}]>>endobj")
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    for at, text in enumerate(texts):
        own, drawn = 3 + 2 * at, f"BT /F 12 Tf 20 300 Td ({text}) Tj ET"
        box = f"/MediaBox[0 0 300 400]/Contents {own + 1} 0 R"
        parts.append(f"{own} 0 obj<</Type/Page/Parent 2 0 R{box}{font}>>endobj")
        parts.append(f"{own + 1} 0 obj<</Length {len(drawn)}>>stream\n{drawn}\nendstream endobj")
    Path(name).write_text("\n".join([*parts, "trailer<</Root 1 0 R>>"]))
    return name


def screenshot_turns():
    url = (
        "data:image/png;base64,"
        + base64.b64encode(Path(png("s.png", "blue")).read_bytes()).decode()
    )
    shot = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
    return [
        {"role": "assistant", "content": "Show me."},
        shot,
        {"role": "assistant", "content": "Ok"},
    ]


def picture_ids(request):
    return re.findall(r'<attached_image id="([\w-]+)"', request.prompt)


def colour_of(image):
    expect(image).to_have_attribute("src", re.compile("^data:"))
    data = base64.b64decode(image.get_attribute("src").partition(",")[2])
    return Image.open(io.BytesIO(data)).getpixel((5, 5))


@pytest.fixture
def files():
    """A long task with a figure and a paper, answered with files alone."""
    paper = pdf("paper.pdf", [f"Finding number {n}." for n in range(1, 13)])
    Path("doses.csv").write_text("".join(f"dose {n},{n * n}\n" for n in range(60_000)))
    task = {"id": "t", "input": "Plot it.\n" * 200, "criteria": ["one"]}
    write_jsonl("tasks.jsonl", [task | {"attachments": [paper, png(NAME, "red")]}])
    answer = {"id": "t", "attachments": [png("plot.png", "lime"), "doses.csv"]}
    return ["--tasks", "tasks.jsonl", "--responses", write_jsonl("a.jsonl", [answer])]


def cite(server, quotes):
    def respond(request):
        cited = [{"turn": 1, "quote": quote} for quote in quotes(request)]
        return completion(json.dumps({"reason": "r", "citations": cited, "met": False}))

    server.respond = respond


def test_a_citation_goes_to_its_page_or_its_picture(cli, page, server, files):
    cite(server, lambda r: ["Finding number 11.", "dose 41000,1681000000", picture_ids(r)[-1]])
    cli("judge", *files, *server.flags)
    cli("report")
    open_report(page)
    links = page.locator(".cited-turn")
    expect(links).to_have_text(["paper.pdf, page 11", "doses.csv", "plot.png"])
    for at, quote in enumerate(["Finding number 11.", "dose 41000,1681000000"]):
        links.nth(at).click()
        expect(page.locator("#work .cited mark")).to_have_text(quote)
        expect(page.locator("#work mark")).to_be_in_viewport()
    links.nth(2).click()
    open_report(page, "#" + page.url.partition("#")[2])
    expect(page.locator(".cited img")).to_be_in_viewport()
    assert colour_of(page.locator(".cited img")) == (0, 255, 0)
    page.fill("#find", "number 12")
    expect(page.locator("#work mark")).to_be_in_viewport()
    assert web.is_inert(page)

    cli("report", "--no-outputs")
    assert not re.search(r"data:image|Finding|dose 4|paper\.pdf|page 11", "".join(unpacked()))
    open_report(page)
    expect(links).to_have_text(["Attached file"] * 3)


def test_a_screenshot_stands_in_its_turn(cli, page, server):
    cite(server, picture_ids)
    task = {"id": "t", "input": "q", "output": screenshot_turns(), "criteria": ["one"]}
    tasks = ["--tasks", write_jsonl("tasks.jsonl", [task])]
    cli("judge", *tasks, *server.flags)
    cli("report")
    open_report(page)
    page.get_by_role("link", name="Turn 2").click()
    assert colour_of(page.locator('[data-turn="2"] .cited img')) == (0, 0, 255)
    cli("review", *tasks)
    (path,) = re.findall(r"To see turn 2's image, open (.+)\]", read_sheet()[0]["output"])
    assert Image.open(path).getpixel((5, 5)) == (0, 0, 255)


def test_what_is_shared_is_stored_once_and_failures_get_the_room(cli, page, server, monkeypatch):
    tasks = [
        {"id": colour, "input": "q", "output": colour, "criteria": [colour]}
        | {"attachments": [png(f"{colour}.png", colour), png("shared.png", "white")]}
        for colour in ("lime", "red")
    ]
    server.respond = lambda r: completion(json.dumps({"met": "red" not in r.criteria.values()}))
    cli("judge", "--tasks", write_jsonl("tasks.jsonl", tasks), *server.flags)
    cli("report")
    assert (len(unpacked("picture-")), len(unpacked("file-"))) == (3, 3)
    monkeypatch.setattr("ruverbench_cli.report.pages.stored._PICTURE_BYTES", 1)
    cli("report")
    open_report(page)
    page.locator("#rows button", has_text="lime").click()
    expect(page.locator('[data-file="lime.png"]')).to_contain_text("Left out")
    page.locator("#rows button", has_text="red").click()
    assert colour_of(page.get_by_alt_text("red.png", exact=True)) == (255, 0, 0)


@pytest.mark.parametrize("size", [web.WIDE, web.NARROW])
def test_the_labeller_sees_the_figure_at_once_and_can_enlarge_it(page, serve, files, size):
    _, url = serve(*files)
    page.set_viewport_size(size)
    asked = []
    page.on("request", lambda request: "/pictures/" in request.url and asked.append(request.url))
    web.visit(page, url)
    figure = page.locator("#work").get_by_alt_text(NAME)
    expect(figure).to_be_in_viewport(ratio=0.9)
    assert colour_of(figure) == (255, 0, 0)
    assert web.fits(page)
    assert web.is_inert(page)
    expect(page.locator("#work")).not_to_contain_text("Empty.")
    for enlarge in figure.click, lambda: page.get_by_role("button", name=NAME).press("Enter"):
        enlarge()
        page.get_by_label("Full size").check()
        assert page.locator("#enlarged img").bounding_box()["width"] == 900
        page.keyboard.press("Escape")
        expect(page.locator("#enlarged")).to_be_hidden()
    assert len(asked) <= 4, "only what has been in view is loaded"
    assert page.request.get(asked[0].partition("?")[0]).status == 403
    assert labelling.ask(url, "items/0/pictures/other").status_code == 404


def test_what_cannot_be_read_is_said_in_its_place(page, serve):
    Path("bad.pdf").write_text("no")
    Path("cut.png").write_bytes(Path(png("cut.png", "red")).read_bytes()[:200])
    task = {"id": "t", "input": "q", "output": "a", "criteria": ["one"]}
    tasks = write_jsonl("tasks.jsonl", [task | {"attachments": ["bad.pdf", "cut.png"]}])
    web.visit(page, serve("--tasks", tasks)[1])
    expect(page.locator("#work")).to_contain_text("bad.pdf is damaged")
    expect(page.locator('[data-file="cut.png"]')).to_contain_text("is damaged")
    cell = read_sheet()[0]["input"]
    assert re.findall(r"Not shown: (\S+) is damaged", cell) == ["bad.pdf", "cut.png"]


def test_the_sheet_points_to_every_picture_that_the_judge_saw(cli, server, files):
    cli("judge", *files, *server.flags)
    seen = {image.tobytes() for request in server.requests for image in request.images}
    for _ in range(2):
        cli("review", *files)
        (row,) = read_sheet()
        paths = re.findall(r"\[To see .+, open (.+)\]", row["input"] + row["output"])
        assert len(paths) == 14
        assert {Image.open(path).tobytes() for path in paths} == seen
        shutil.rmtree("labels.csv.texts")
