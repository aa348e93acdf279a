"""A label is one person's, whatever others save in the same sheet."""

import json
import shutil
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.support import labelling
from tests.support.labelling import ask, open_in_calc, put, saved, shown, votes
from tests.support.team import read_sheet, save_sheet

serve = labelling.serve
ITEMS = range(12)
YES, NO_FIRST = ["yes"] * 12, ["no"] * 2 + ["yes"] * 10


@pytest.fixture
def url(cli, serve, server, tasks):
    cli("judge", *tasks, *server.flags)
    return serve()[1]


def label_all(url, name, items=ITEMS, met=True):
    for item in items:
        assert put(f"{url}&annotator={name}", item, met=met).status_code == 200


def save(url, rows, **columns):
    """As a spreadsheet that holds `rows`. A column is given one text, or one for each row."""
    for name, texts in columns.items():
        texts = [texts] * len(rows) if isinstance(texts, str) else texts
        rows = [row | {name: text} for row, text in zip(rows, texts, strict=True)]
    save_sheet(rows)
    state = ask(url, "state").json()
    assert not state["problem"]
    return state["remarks"]


def without(rows, column):
    return [{name: cell for name, cell in row.items() if name != column} for row in rows]


def column(name, texts):
    return {(row, name): text for row, text in enumerate(texts)}


def disputes(cli):
    (people,) = cli("score", "--labels", "labels.csv", "--json").json["people"]
    return [dispute["labels"] for dispute in people["disputes"]]


def test_calc_types_another_name_and_answers_over_the_pages_rows(cli, url):
    label_all(url, "ann")
    with open_in_calc("labels.csv") as type_and_save:
        type_and_save(column("annotator", ["Bo"] * 12) | column("label", NO_FIRST))
        assert disputes(cli) == [{"ann": True, "bo": False}] * 2
        assert shown(f"{url}&annotator=ann") == [True] * 12
        type_and_save({(0, "label"): "n/a"})
        assert shown(f"{url}&annotator=bo")[:3] == ["not_applicable", False, True]
        type_and_save(column("annotator", [""] * 12))
        assert shown(url) == [None] * 12
    assert votes() == {"ann": YES, "bo": ["n/a", *NO_FIRST[1:]]}
    assert len(read_sheet()) == 24


def test_calc_fills_rows_corrects_one_and_then_adds_a_name(url):
    save(url, read_sheet(), annotator="")
    with open_in_calc("labels.csv") as type_and_save:
        label_all(url, "ann")
        type_and_save(column("label", ["no"] * 3 + YES[3:]))
        assert shown(url)[2] is False
        type_and_save({(2, "label"): "yes"})
        assert shown(url)[2] is True
        assert votes() == {"ann": YES, "labels": NO_FIRST}
        type_and_save(column("annotator", ["Bo"] * 12))
        assert shown(url) == [None] * 12
    assert votes() == {"ann": YES, "bo": NO_FIRST}
    assert len(read_sheet()) == 24


@pytest.mark.parametrize("reopens", [False, True])
@pytest.mark.parametrize("first", [None, NO_FIRST, [""] * 12], ids=["at once", "answers", "clears"])
def test_nameless_labels_from_the_page_outlast_another_persons_typing(url, first, reopens):
    label_all(url, "")
    rows = read_sheet()
    if first:
        save(url, rows, label=first)
    remarks = save(url, read_sheet() if reopens else rows, label=NO_FIRST, annotator="Bo")
    assert votes() == {"labels": YES, "bo": NO_FIRST}
    assert "without a name" in remarks


def test_a_name_typed_beside_ones_own_nameless_labels(url):
    label_all(url, "")
    save(url, read_sheet(), annotator="Ann")
    ask(f"{url}&annotator=ann", "claim", "POST")
    assert votes() == {"ann": YES}


def test_the_name_of_the_file_is_no_other_person(serve, tasks):
    _, url = serve(*tasks)
    label_all(url, "")
    save(url, read_sheet(), annotator="Labels", label=NO_FIRST)
    assert (votes(), saved()) == ({"labels": NO_FIRST}, NO_FIRST)


@pytest.mark.parametrize("reopens", [False, True])
def test_a_name_that_is_added_later_takes_the_typed_labels(url, reopens):
    rows = read_sheet()
    save(url, rows, label=YES, note="sure")
    save(url, read_sheet() if reopens else rows, label=NO_FIRST, note="sure", annotator="Bo")
    assert (votes(), saved("note")) == ({"bo": NO_FIRST}, ["sure"] * 12)
    save(url, rows, label=YES, note="sure")
    assert votes() == {"bo": NO_FIRST}


@pytest.mark.parametrize("name", ["", "bo"])
def test_typed_labels_outlast_an_older_copy_and_deleted_rows(url, name):
    rows = read_sheet()
    save(url, rows, label=NO_FIRST, annotator=name, note="why")
    for older in (rows, rows[:1], [row | {"annotator": "cy"} for row in rows]):
        save(url, older)
        assert votes() == {name or "labels": NO_FIRST}
        assert shown(f"{url}&annotator={name}", "note") == ["why"] * 12


def test_a_deleted_column_of_names_adds_no_vote(cli, url):
    label_all(url, "ann")
    label_all(url, "bo", met=False)
    rows = [row | {"mine": row["annotator"]} for row in reversed(read_sheet())]
    rows[0]["note"] = "typed meanwhile"
    save_sheet(without(rows, "annotator"))
    assert disputes(cli) == [{"ann": True, "bo": False}] * 12
    assert "23 " in ask(url, "state").json()["remarks"]
    assert votes() == {"ann": YES, "bo": ["no"] * 12}
    assert saved("annotator")[1:24] == saved("mine")[1:24]
    assert shown(url, "note")[-1] == "typed meanwhile"


def test_typed_rows_lose_their_names_in_a_spreadsheet_that_stays_open(url):
    people = {"ann": YES, "bo": NO_FIRST, "": YES}
    rows = [
        row | {"annotator": name, "label": label}
        for name, labels in people.items()
        for row, label in zip(read_sheet(), labels, strict=True)
    ]
    for copy in (rows, without(rows, "annotator")):
        save(url, copy)
        assert votes() == {"ann": YES, "bo": NO_FIRST, "labels": YES}


def test_a_later_typed_answer_replaces_only_what_was_typed(url):
    rows = read_sheet()[:1]
    bo = f"{url}&annotator=bo"
    save(url, rows, annotator="bo", label="no", note="first")
    save(url, rows, annotator="bo", label="yes", note="second")
    assert (saved()[0], saved("note")[0]) == ("yes", "second")
    put(bo, 0, note="second, and more")
    save(url, rows, annotator="bo", label="no", note="second")
    assert (saved()[0], saved("note")[0]) == ("no", "second, and more")
    put(bo, 0, met=True, seen="")
    assert saved()[0] == "conflict: no or yes"
    for typed, held in [("n/a", "conflict: yes or n/a"), ("yes", "yes")]:
        save(url, rows, annotator="bo", label=typed)
        assert saved()[0] == held


def test_an_older_copy_does_not_silently_take_back_a_correction(url):
    label_all(url, "ann", [0])
    rows = read_sheet()[:1]
    save(url, rows, label="no")
    save(url, rows)
    assert saved()[0] == "conflict: no or yes"


@pytest.mark.parametrize(("name", "held"), [("bo", "conflict: yes or no"), ("ruling", "no")])
@pytest.mark.parametrize("first_in_page", [False, True])
def test_two_rows_under_one_name(url, name, held, first_in_page):
    blank = read_sheet()[0] | {"annotator": name}
    if first_in_page:
        label_all(url, name, [0])
    first = read_sheet()[0] if first_in_page else blank | {"label": "yes"}
    for _ in range(2):
        save(url, [first, blank | {"label": "no"}])
        assert votes() == {name: [held]}


def test_an_earlier_journal_opens_whole_and_is_typed_over(cli, serve):
    shutil.copytree(ROOT / "tests" / "stored_v1_side_files" / "tuned", ".", dirs_exist_ok=True)
    lines = map(json.loads, Path("labels.csv.journal").read_text().splitlines())
    given = {(line["case_id"], line["criterion_id"]): line["label"] for line in lines}
    _, url = serve()
    assert {(row["case_id"], row["criterion_id"]): row["label"] for row in read_sheet()} == given
    before = votes()["labels"]
    save(url, read_sheet(), annotator="bo")
    assert votes() == {"labels": before, "bo": before}


def test_nothing_is_shown_to_a_person_who_has_not_finished(serve, cli, server, tasks):
    cli("judge", *tasks, *server.flags)
    cli("review")
    save_sheet(
        [row | {"annotator": "ann", "label": "yes", "note": "by Ann"} for row in read_sheet()]
    )
    _, url = serve()

    def sees(query):
        state, results = ask(url + query, "state"), ask(url + query, "results")
        is_open = results.status_code == 200
        assert state.json()["has_results"] == is_open
        assert is_open or not ("by Ann" in state.text + results.text or state.json()["disputes"])
        return is_open

    assert not sees("") and not sees("&annotator=bo")
    label_all(url, "bo", range(8), met=False)
    bo = ["&annotator=bo", "&annotator=ruling&by=Bo", "&annotator=ruling"]
    assert not any(map(sees, bo))
    assert all(map(sees, ["&annotator=ann", *(f"&annotator=ruling&by={x}" for x in ("ann", "cy"))]))
    label_all(url, "bo", range(8, 12))
    assert all(map(sees, bo)) and not sees("&annotator=cy")


def test_an_error_names_the_spreadsheets_row_its_task_and_its_criterion(cli, url):
    rows = [row | {"output": "three\nlines\nlong"} for row in read_sheet()]
    rows[7]["label"] = "maybe"
    save_sheet(rows)
    sheet = Path("labels.csv")
    sheet.write_text('"A title\nof two lines"\n\n' + sheet.read_text("utf-8-sig"))
    place = f"row 11 (task '{rows[7]['case_id']}', criterion '{rows[7]['criterion_id']}')"
    assert place in cli("score", "--labels", sheet, code=2).err
    assert place in ask(url, "state").json()["problem"]
    sheet.write_text(sheet.read_text().replace("maybe", "no"))
    put(url, 7, met=True)
    assert sheet.read_text().count(",yes,") == 1 and ",no," not in sheet.read_text()


def test_the_readmes_example_can_be_labelled(cli, serve):
    cli("data", "example", ".")
    cli("judge", "--checklist", "rules.md", "--responses", "logs", "--model", "lexical")
    _, url = serve()
    label_all(url, "", shown(url, "item"))
    assert cli("score", "--labels", "labels.csv", "--json").run["agreement"]["total"]


def test_a_journal_that_spells_a_name_otherwise_is_of_the_same_person(cli, url):
    label_all(url, "zoë")
    label_all(url, "bo", items=[0], met=False)
    journal = Path("labels.csv.journal")
    journal.write_bytes(journal.read_bytes().replace("zoë".encode(), "zoe\u0308".encode()))
    assert disputes(cli) == [{"zoë": True, "bo": False}]
