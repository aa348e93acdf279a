"""A workbook is read as the same table in CSV is."""

import csv
import shutil
import subprocess
import sys
import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pytest
from openpyxl import Workbook

from ruverbench_cli.core.files.sheets import to_csv
from tests.conftest import need
from tests.support.files import read_jsonl, write

SHEET = "xl/worksheets/sheet1.xml"
HEADER = ["id", "input", "output", "desc"]
TABLE = [HEADER, ["a", "q", "the fee is 5", "Names the fee"], ["b", "r", "no", "Gives a date"]]


def book(name="t.xlsx", change=None, **sheets):
    workbook = Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if change:
        change(workbook.worksheets[0])
    workbook.save(name)
    return name


def edited(name, old, new, part=SHEET):
    with zipfile.ZipFile(name) as archive:
        parts = {each: archive.read(each) for each in archive.namelist()}
    assert old.encode() in parts[part]
    parts[part] = parts[part].replace(old.encode(), new.encode())
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for each, data in parts.items():
            archive.writestr(each, data)
    return name


def saved_by_calc(*names):
    need(program := shutil.which("soffice"), "needs LibreOffice Calc")
    profile = f"-env:UserInstallation={Path('calc-profile').resolve().as_uri()}"
    options = ["--headless", "--convert-to", "xlsx", "--outdir", "calc"]
    if names[0].endswith(".csv"):
        options.append("--infilter=CSV:44,34,76")
    subprocess.run([program, profile, *options, *names], check=True, capture_output=True)
    return [Path("calc", name).with_suffix(".xlsx") for name in names]


def rows_in(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture
def read(cli):
    """What was read: the log's ids and hashes, and the label sheet's texts and fingerprints."""

    def run(*data):
        for old in Path().glob("out.*"):
            old.unlink()
        cli("judge", *data, "--model", "lexical", "--out", "out.jsonl")
        cli("review", "out.jsonl", *data, "--out", "out.csv")
        lines = [
            {name: line[name] for name in line if name.endswith(("_hash", "case_id"))}
            for line in read_jsonl("out.jsonl")
        ]
        assert lines
        return sorted(lines, key=str), rows_in("out.csv")

    return run


@pytest.fixture
def as_csv(read):
    return lambda rows: read("--tasks", write("t.csv", to_csv(rows)))


CELLS = [
    (1.0, "General", "1"),
    (0.1 + 0.2, "General", "0.3"),
    (1e-5, "General", "0.00001"),
    (123456789012345, "General", "123456789012345"),
    (-2.25, "0.0", "-2.25"),
    (0, "General", "0"),
    (7, "000", "007"),
    (0.07, "0%", "7%"),
    (1, "0%", "100%"),
    (0.125, "0.00%", "12.5%"),
    (5, '0"%"', "5"),
    (True, "General", "TRUE"),
    (False, "General", "FALSE"),
    (date(2026, 3, 1), "d/m/yy", "2026-03-01"),
    (datetime(2026, 3, 1, 9, 30), "yyyy-mm-dd hh:mm", "2026-03-01 09:30:00"),
    (time(9, 30), "hh:mm", "09:30:00"),
    (timedelta(hours=26), "[h]:mm:ss", "26:00:00"),
    ("'008", "@", "'008"),
    ("'=1+1", "@", "'=1+1"),
    (" é_xD83D__xDE00_ ", "@", "é😀"),
    ("a_x005F_x000D_b", "@", "a_x000D_b"),
]


def test_cells_are_read_as_their_text(read, as_csv):
    def formatted(sheet):
        for row, (_, style, _) in enumerate(CELLS, 2):
            sheet.cell(row, 1).number_format = sheet.cell(row, 3).number_format = style

    name = book(change=formatted, Tasks=[HEADER, *([v, "q", v, "x"] for v, _, _ in CELLS)])
    assert read("--tasks", name) == as_csv([HEADER, *([t, "q", t, "x"] for _, _, t in CELLS)])


def test_a_sheet_as_its_owner_laid_it_out(read, as_csv):
    rows = [
        ["Rubric"],
        [],
        [None, "ID", "Input", "Output", "Desc", "Points"],
        [None, 1, "q", "one_x000D_\ntwo_x000D_three", "Names the fee", 2],
        [None, None, None, None, "Gives a date", 0.5],
        [],
        [None, "ID", "Input", "Output", "Desc", "Points"],
        [None, 2, "r", "no", "Is hidden", 1],
        [None, None, None, None, "Total", 3.5],
    ]

    def laid_out(sheet):
        for cells in ("A1:F1", "B4:B5", "C4:C5", "D4:D5"):
            sheet.merge_cells(cells)
        sheet.row_dimensions[8].hidden = True

    found = read("--tasks", book(change=laid_out, Tasks=rows))
    rows[3][3] = "one\r\ntwo\nthree"
    assert found == as_csv(rows)
    assert len(found[0]) == 3


def test_each_file_takes_the_sheet_that_has_its_columns(read):
    tables = {
        "tasks": [["id", "input"], [1, "q"]],
        "responses": [["id", "response"], [1, "the fee"]],
        "checklist": [["criterion", "points"], ["Names the fee", 2]],
    }
    name = book("responses.xlsx", Notes=[["Read me", "=1/0", "#REF!"]], Empty=[], **tables)
    files = [(f"--{kind}", write(f"{kind}.csv", to_csv(rows))) for kind, rows in tables.items()]
    found = read(*(word for flag, _ in files for word in (flag, name)))
    assert found == read(*(word for pair in files for word in pair))


@pytest.mark.parametrize("dimension", ["A1", "A1:B2", "A1:XFD1048576"])
def test_a_false_dimension_loses_nothing(read, as_csv, dimension):
    name = edited(book(Tasks=TABLE), 'ref="A1:D3"', f'ref="{dimension}"')
    assert read("--tasks", name) == as_csv(TABLE)


def test_far_cells_are_read(read, as_csv):
    def far(sheet):
        sheet["XFD1"], sheet["D1048576"], sheet["XFD1048576"] = "points", "Is last", 3

    expected = as_csv([[*HEADER, "points"], *TABLE[1:], ["", "", "", "Is last", 3]])
    assert read("--tasks", book(change=far, Tasks=TABLE)) == expected


def with_output(value):
    return book(Tasks=[*TABLE, ["c", "q", value, "x"]])


def with_one_text_everywhere():
    rows = [HEADER, *([at, "q", "LONG", "x"] for at in range(600))]
    name = edited(book(Tasks=rows), 't="inlineStr"><is><t>LONG</t></is>', 't="s"><v>0</v>')
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    entry = f'<Override PartName="/s.xml" ContentType="{kind}"/></Types>'
    edited(name, "</Types>", entry, "[Content_Types].xml")
    space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    with zipfile.ZipFile(name, "a") as archive:
        archive.writestr("s.xml", f'<sst xmlns="{space}"><si><t>{"x" * 10**6}</t></si></sst>')
    return name


NO_RESULT = "t.xlsx:4: in the sheet 'Tasks', C4 holds a formula with no stored result"
BAD = [
    (lambda: with_output("=1+1"), NO_RESULT),
    (lambda: edited(with_output("=1+1"), "<v></v>", "<v>0</v>"), NO_RESULT),
    (lambda: with_output("#REF!"), "t.xlsx:4: in the sheet 'Tasks', C4 holds #REF!"),
    (lambda: book(Old=TABLE, Notes=[["x"]], New=TABLE), "the sheets 'Old', 'New' each have"),
    (lambda: book(Tasks=[["id", "input"]], Notes=[["x"]]), "(missing: desc)"),
    (lambda: book(Tasks=[["id,input,desc"], ["a,q,x"]]), "no header row"),
    (lambda: book(Tasks=[[*HEADER, "Desc"]]), "t.xlsx:1: the header has two 'desc'"),
    (lambda: book(Tasks=[*TABLE, [], ["a", "z", None, "x"]]), "t.xlsx:5: task 'a' has another"),
    (lambda: edited(book(Tasks=TABLE), "</sheetData>", ""), "is damaged"),
    (
        lambda: edited(book(A=TABLE, B=TABLE), "sheet2", "gone", "xl/_rels/workbook.xml.rels"),
        "is damaged",
    ),
    (lambda: write("t.xlsx", Path(book(Tasks=TABLE)).read_bytes()[:-99]), "is damaged"),
    (lambda: write("t.xlsx", to_csv(TABLE)), "is not an .xlsx workbook"),
    (lambda: write("t.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(512)), "is encrypted"),
    (lambda: edited(book(Tasks=TABLE), "</sheetData>", "<row/>" * 17_000_000), "limit of 100 MB"),
]


@pytest.mark.parametrize(("make", "message"), BAD, ids=[case[1] for case in BAD])
def test_what_cannot_be_read_rightly_is_refused(cli, make, message):
    assert message in cli("judge", "--tasks", make(), "--model", "lexical", code=2).err
    assert message in cli("validate", "t.xlsx", code=1).out


def test_a_text_counts_for_every_cell_that_shows_it(cli, monkeypatch):
    monkeypatch.setattr("ruverbench_cli.core.files.text.MAX_DOCUMENT_BYTES", 5_000_000)
    assert "limit of 5 MB" in cli("validate", with_one_text_everywhere(), code=1).out


def test_without_the_library_the_error_says_how_to_install_it(cli, monkeypatch):
    name = book(Tasks=TABLE)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    error = cli("judge", "--tasks", name, "--model", "lexical", code=2).err
    assert "pip install 'ruverbench[documents]'" in error


def test_formulas_are_read_as_calc_stored_them(read, as_csv):
    rows = [[*HEADER, "points"], ["=1+1", '="a"&"b"', "=1=1", "x", '=""'], [3, "q", "=1-1", "y"]]
    (name,) = saved_by_calc(book(Tasks=rows))
    assert read("--tasks", name) == as_csv([HEADER, [2, "ab", "TRUE", "x"], [3, "q", 0, "y"]])


def test_tasks_and_labels_saved_by_calc(cli, read):
    ids = ["'007", "1", "'1-2", "'=x", "'true", "é"]
    rows = [[name, "q\n\nr", f'the fee, "{name}" _x000D_ 😀', "Names the fee"] for name in ids]
    data = ["--tasks", write("t.csv", to_csv([HEADER, *rows]))]
    expected = read(*data)
    header, *rows = rows_in("out.csv")
    for row, label in zip(rows, ["yes", "TRUE", "0", "1", "n/a", "FALSE"], strict=True):
        row[header.index("label")] = label
    write("out.csv", to_csv([header, *rows]))
    tasks, labels = saved_by_calc("t.csv", "out.csv")
    from_csv = cli("score", "out.jsonl", *data, "--labels", "out.csv", "--json")
    from_book = cli("score", "out.jsonl", *data, "--labels", shutil.copy(labels, "."), "--json")
    assert from_book.out.replace("out.xlsx", "out.csv") == from_csv.out
    assert from_csv.out != cli("score", "out.jsonl", *data, "--json").out
    assert read("--tasks", tasks) == expected


def test_a_sheet_saved_as_a_workbook_keeps_its_sample(cli, read):
    read("--tasks", book(Tasks=TABLE))
    book("out.xlsx", Labels=rows_in("out.csv"))
    write("out.csv.sample", "{}")
    error = cli("score", "out.jsonl", "--tasks", "t.xlsx", "--labels", "out.xlsx", code=2).err
    assert "out.csv.sample" in error


def test_nothing_is_written_over_a_workbook(cli, read):
    data = ["--tasks", book(Tasks=TABLE)]
    read(*data)
    before = Path(book("mine.xlsx", Labels=rows_in("out.csv"))).read_bytes()
    for name in ("mine.xlsx", "new.xlsx"):
        for page in ([], ["--serve", "--no-open"]):
            error = cli("review", "out.jsonl", *data, "--out", name, *page, code=2).err
            assert "never changes a workbook" in error
        cli("judge", *data, "--model", "lexical", "--out", name, code=2)
        cli("score", "out.jsonl", *data, "--save", name, code=2)
    cli("review", "out.jsonl", *data, "--out", "ruling.csv", "--others", "mine.xlsx")
    assert Path("mine.xlsx").read_bytes() == before
    assert not Path("new.xlsx").exists()
