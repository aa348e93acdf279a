"""Word, Excel and PowerPoint files are read whole, or say what of them cannot be."""

import base64
import io
import struct
import zipfile
from datetime import date, timedelta

import pytest
import xlsxwriter
from lxml import etree
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from ruverbench_cli.core.attachments import office, office_parts
from ruverbench_cli.core.attachments.content import UnreadableError, file_attachment
from ruverbench_cli.core.attachments.reading import read_pages
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.files import text as limits
from ruverbench_cli.core.files.workbooks import read_workbook
from tests.support.office import (
    NAMESPACES,
    image_bytes,
    paragraph,
    picture,
    rewrite,
    run,
    table,
    word_part,
    write_docx,
    write_pptx,
    write_xlsx,
    write_zip,
)

SHEET = "xl/worksheets/sheet1.xml"
BOX = (0, 0, 900_000, 900_000)
HALF = (
    f"<m:oMath {NAMESPACES}><m:f><m:num><m:r><m:t>1</m:t></m:r></m:num>"
    "<m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath>"
)


@pytest.fixture
def path(tmp_path):
    """Its name tells nothing of its kind."""
    return tmp_path / "file.bin"


def read(path):
    return read_pages(file_attachment(path, path.name))


def refusal(path):
    with pytest.raises(UnreadableError) as caught:
        read(path)
    return str(caught.value)


def colour(picture):
    return Image.open(io.BytesIO(base64.b64decode(picture.encoded[1]))).getpixel((5, 5))


def test_word_tables_keep_their_place_and_shape(path):
    wide = '<w:tcPr><w:gridSpan w:val="2"/></w:tcPr>' + paragraph("wide")
    rows = table(["a", "b|c", "d"], [wide, "e"], [table(["x", "y"]) + "<w:p/>", "f", "g"])
    (page,) = read(write_docx(path, paragraph("Before") + rows + paragraph("After")))
    assert page.place == ""
    assert page.text == (
        "Before\n\n| a | b\\|c | d |\n| wide | | e |\n| \\| x \\| y \\| | f | g |\nAfter"
    )


def test_word_has_its_headers_notes_and_comments(path):
    body = run("Claim") + '<w:r><w:footnoteReference w:id="2"/><w:commentReference w:id="7"/></w:r>'
    note = f'<w:footnote w:id="2">{paragraph("Source")}</w:footnote>'
    comment = f'<w:comment w:id="7" w:author="Ann">{paragraph("Sure?")}</w:comment>'
    links = {
        "h": ("header", "header1.xml", word_part("hdr", paragraph("Top"))),
        "f": ("footer", "footer1.xml", word_part("ftr", paragraph("Bottom"))),
        "n": ("footnotes", "footnotes.xml", word_part("footnotes", note)),
        "c": ("comments", "comments.xml", word_part("comments", comment)),
    }
    text = read(write_docx(path, paragraph(body), links))[0].text
    assert text.startswith("Claim----footnote2----[comment 7]")
    for part in ("[Header]\nTop", "[Footer]\nBottom", "footnote2)\tSource", "7 Ann: Sure?"):
        assert part in text


def test_tracked_deletions_are_gone(path):
    body = paragraph(
        f"{run('Kept ')}<w:del><w:r><w:delText>cut</w:delText></w:r>{picture('p')}</w:del>"
        f"<w:moveFrom>{run('moved')}</w:moveFrom><w:ins>{run('new')}</w:ins>"
    )
    body += table(["row"]).replace("<w:tr>", "<w:tr><w:trPr><w:del/></w:trPr>")
    (page,) = read(write_docx(path, body, {"p": ("image", "media/a.png", image_bytes())}))
    assert (page.text, page.pictures) == ("Kept new", ())


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        (HALF, "[equation: (1)/(2)]"),
        (run("10") + run("3", '<w:vertAlign w:val="superscript"/>'), "10^(3)"),
        (run("1") + "<w:r><w:noBreakHyphen/></w:r>" + run("2"), "1-2"),
        (run("old", "<w:strike/>") + run("!", '<w:strike w:val="0"/>'), "[struck out: old]!"),
        (run("psst", "<w:vanish/>"), "[hidden: psst]"),
    ],
)
def test_word_keeps_what_changes_the_meaning(path, markup, text):
    assert read(write_docx(path, paragraph(markup)))[0].text == text


def test_a_text_box_is_read_once(path):
    box = f"<w:txbxContent>{paragraph('Aside')}</w:txbxContent>"
    both = f"<mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>"
    body = paragraph(f"{run('Main')}<w:r><mc:AlternateContent>{both}</mc:AlternateContent></w:r>")
    assert read(write_docx(path, body))[0].text == "Main\n[text box: Aside]"


def test_pictures_come_in_order_and_are_read_when_sent(path):
    links = {
        "a": ("image", "media/a.png", image_bytes()),
        "b": ("image", "media/b.tiff", image_bytes("TIFF", colour="white")),
        "s": ("image", "media/a.svg", "<svg/>"),
    }
    with_svg = '<w:r><a:blip r:embed="a"><a:svgBlip r:embed="s"/></a:blip></w:r>'
    (page,) = read(write_docx(path, paragraph(picture("b") + with_svg), links))
    assert page.text.startswith("----media/b.tiff----") and "[Picture 1 is b.tiff]" in page.text
    assert (len(page.pictures), page.unshown) == (2, "")
    assert colour(page.pictures[0]) == (255, 255, 255)
    path.write_bytes(b"other")
    with pytest.raises(UnreadableError, match="changed"):
        colour(page.pictures[1])


@pytest.mark.parametrize(
    ("markup", "what"),
    [
        (picture("emf"), "an EMF picture"),
        ('<a:blip r:link="far"/>', "a linked picture"),
        ('<w:object><o:OLEObject r:id="ole"/></w:object>', "an embedded object"),
        ('<w:object><v:imagedata r:id="png"/><o:OLEObject r:id="ole"/></w:object>', ""),
        (
            '<w:object><v:imagedata r:id="png"/>'
            '<o:OLEObject DrawAspect="Icon" r:id="ole"/></w:object>',
            "an embedded object",
        ),
    ],
)
def test_what_cannot_be_shown_is_said(path, markup, what):
    (beside := path.with_name("beside.png")).write_bytes(image_bytes())
    links = {
        "emf": ("image", "media/a.emf", b"\1\0\0\0"),
        "png": ("image", "media/a.png", image_bytes()),
        "far": ("image", beside.as_uri(), None),
        "ole": ("oleObject", "embeddings/a.bin", b"data"),
    }
    (page,) = read(write_docx(path, paragraph(markup), links))
    assert page.unshown == (what and f"has {what}, which cannot be shown; save it as PDF")


def test_smartart_gives_its_text(path):
    data = word_part("dataModel", "<a:p><a:r><a:t>Plan</a:t></a:r></a:p>")
    links = {"d": ("diagramData", "diagrams/data1.xml", data)}
    (page,) = read(write_docx(path, paragraph('<a:relIds r:dm="d"/>'), links))
    assert page.text == "[SmartArt]\nPlan"


@pytest.mark.parametrize(
    ("value", "form", "text"),
    [
        (0.256, "0%", "25.6%"),
        (25, '0"%"', '25 (format 0"%")'),
        (date(2024, 3, 1), "d/m/yy", "2024-03-01"),
        (timedelta(hours=26), "[h]:mm", "1 day, 2:00:00"),
        (10**9, "d/m/yy", "1000000000 (format d/m/yy)"),
        (0, "General", "0"),
        (1.5, r"0.000_);[Red]\(0.000\)", "1.5"),
        (False, "General", "FALSE"),
        ("a | B1: b\nc", "General", '"a | B1: b\\nc"'),
        ("=1+1", "General", "(no stored result) {=1+1}"),
    ],
)
def test_a_cell_does_not_mislead(path, value, form, text):
    def change(book):
        book["S"]["A1"].number_format = form

    assert read(write_xlsx(path, {"S": [[value]]}, change))[0].text == f"A1: {text}"


def test_a_sheet_has_results_formulas_shapes_and_pictures(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("Doses")
        sheet.write_row("A1", [2, 3])
        sheet.write_formula("C1", "=A1*B1", None, 6)
        sheet.write_array_formula("A2:B2", "{=A1:B1}", None, 2)
        sheet.insert_textbox("E1", "Check this")
        sheet.insert_image("E9", "a.png", {"image_data": io.BytesIO(image_bytes())})
        sheet.embed_image("A5", "b.png", {"image_data": io.BytesIO(image_bytes(colour="blue"))})
    page, rest = read(path)
    assert page.place == "sheet Doses"
    assert page.text.startswith("A1: 2 | B1: 3 | C1: 6 {=A1*B1}\nA2: 2 {=A1:B1 over A2:B2}")
    assert "Check this" in page.text and "placeholder" in page.text
    assert [colour(each) for each in page.pictures + rest.pictures] == [(255, 0, 0), (0, 0, 255)]


def test_hidden_sheets_comments_and_chart_sheets_are_read(path):
    def change(book):
        book["Old"].sheet_state = "veryHidden"
        book["Old"]["A1"].comment = Comment("Too low", "Ann")
        book["New"].row_dimensions[1].hidden = True
        chart = BarChart()
        chart.title = "Yield"
        chart.add_data(Reference(book["New"], 1, 1, 1, 2))
        book.create_chartsheet("Plot").add_chart(chart)

    new, old, plot = read(write_xlsx(path, {"New": [[1], [2]], "Old": [[3]]}, change))
    assert new.text == "A1: 1\nA2: 2\n[Hidden rows]\n1"
    assert old.text == "[This sheet is hidden]\nA1: 3\n[Comments]\nA1: Too low"
    assert all(part in plot.text for part in ("barChart", "Yield", "'New'!$A$1:$A$2"))


@pytest.mark.parametrize("size", [b"A1:XFD1048576", b"A1:A1"])
def test_a_sparse_sheet_is_whole_whatever_size_it_states(path, size):
    write_xlsx(path, {"S": [["near"]]}, lambda book: book["S"].cell(1_048_576, 16_384, "far"))
    rewrite(path, SHEET, lambda xml: xml.replace(b"A1:XFD1048576", size))
    assert read(path)[0].text == "A1: near\nXFD1048576: far"


def test_slides_have_groups_tables_charts_notes_and_equations(path):
    def change(slides):
        first, second = slides
        group = first.shapes.add_group_shape().shapes
        group.add_textbox(*BOX).text = "Grouped"
        group.add_picture(io.BytesIO(image_bytes()), 0, 0)
        first.shapes.add_table(1, 2, *BOX).table.cell(0, 1).text = "cell"
        first.notes_slide.notes_text_frame.text = "Say this"
        data = CategoryChartData()
        data.categories = ["Q1", "Q2", "Q3"]
        data.add_series("Sales", [4, None, 6])
        chart = second.shapes.add_chart(XL_CHART_TYPE.LINE, *BOX, data).chart
        chart.chart_title.text_frame.text = "Growth"
        second.element.set("show", "0")
        both = f"<mc:AlternateContent {NAMESPACES}><mc:Choice>{HALF}</mc:Choice>"
        second.shapes.element.append(etree.fromstring(f"{both}</mc:AlternateContent>"))

    first, second = read(write_pptx(path, ["One", "Two"], change))
    assert (first.place, len(first.pictures), second.place) == ("slide 1", 1, "slide 2")
    assert all(part in first.text for part in ("Grouped", "|  | cell |", "[Notes]\nSay this"))
    assert second.text.startswith("[This slide is hidden]\nTwo") and not second.unshown
    for part in ("lineChart", "Growth", "Sales", "#2 Q2", "#1 4 | #3 6", "(1)/(2)"):
        assert part in second.text


def test_moved_slides_keep_their_own_pictures(path):
    def change(slides):
        slides[0].shapes.add_picture(io.BytesIO(image_bytes()), 0, 0)

    def swapped(xml):
        order = (root := etree.fromstring(xml)).find("{*}sldIdLst")
        order.append(order[0])
        return etree.tostring(root)

    pages = read(rewrite(write_pptx(path, ["A", "B"], change), "ppt/presentation.xml", swapped))
    assert [(page.text[0], len(page.pictures)) for page in pages] == [("B", 0), ("A", 1)]


def test_other_and_damaged_files_are_refused(path):
    (old := path.with_name("old.docx")).write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99))
    assert "encrypted, or is an old .doc" in refusal(old)
    assert "docx, xlsx or pptx" in refusal(write_zip(path, {"a.txt": "a"}))
    assert "not one that is read" in refusal(write_zip(path, {"a": "a"}, zipfile.ZIP_BZIP2))
    assert "damaged" in refusal(rewrite(write_xlsx(path, {"S": [[1]]}), SHEET, lambda _: None))
    assert "damaged" in refusal(write_docx(path, paragraph("a") + "<w:p>"))
    path.write_bytes(write_docx(path, paragraph("a")).read_bytes()[:-40])
    assert "damaged" in refusal(path)


def test_a_member_larger_than_it_says_is_refused(path):
    data = bytearray(write_zip(path, {"a.xml": bytes(100_000)}).read_bytes())
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, 10)
    path.write_bytes(data)
    assert refusal(path) == "is damaged in 'a.xml'"


@pytest.mark.parametrize(
    ("write", "member"),
    [
        (lambda path: write_docx(path, paragraph("WORD")), "word/document.xml"),
        (lambda path: write_xlsx(path, {"S": [["WORD"]]}), SHEET),
        (lambda path: write_pptx(path, ["WORD"]), "ppt/slides/slide1.xml"),
    ],
)
def test_an_external_entity_is_refused(path, write, member):
    (beside := path.with_name("beside.txt")).write_text("private")
    start = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{beside.as_uri()}">]>'.encode()

    def change(xml):
        return start + etree.tostring(etree.fromstring(xml)).replace(b"WORD", b"&e;")

    assert "damaged" in refusal(rewrite(write(path), member, change))


@pytest.mark.parametrize(
    ("module", "limit", "unit"),
    [
        (office, "_MAX_UNPACKED", "bytes unpacked"),
        (office, "_MAX_XML", "bytes of XML"),
        (office, "_MAX_MEMBERS", "members of a zip"),
        (office, "MAX_PAGES", "slides"),
        (office_parts, "MAX_TEXT_CHARS", "characters of text"),
    ],
)
def test_limits(path, monkeypatch, module, limit, unit):
    monkeypatch.setattr(module, limit, 1)
    assert refusal(write_pptx(path, ["One", "Two"])) == f"is over the limit of 1 {unit}"


def test_a_missing_library_names_the_extra(path, monkeypatch):
    monkeypatch.setattr(limits, "find_spec", lambda module: None)
    with pytest.raises(UsageError, match=r"Word files.*ruverbench\[documents]"):
        read(write_docx(path, paragraph("a")))


@pytest.mark.parametrize("is_inline", [False, True])
def test_a_cells_raised_and_struck_text_is_marked_in_an_attachment_and_a_table(path, is_inline):
    with xlsxwriter.Workbook(path, {"constant_memory": is_inline}) as book:
        sheet, style = book.add_worksheet(), book.add_format
        sheet.write_rich_string("A1", "5 x 10", style({"font_script": 1}), "6", " cells")
        sheet.write_rich_string("B1", style({"font_strikeout": True}), "10", "25 mg")
        sheet.write("C1", "Old", style({"font_strikeout": True}))
        sheet.write("D1", 7, style({"num_format": "00000"}))
    texts = ["5 x 10^(6) cells", "[struck out: 10]25 mg", "[struck out: Old]", "00007"]
    assert read(path)[0].text == " | ".join(map("{}1: {}".format, "ABCD", texts))
    assert list(read_workbook(path)["Sheet1"][0].cells.values()) == texts


def test_the_symbol_font_and_a_raised_digit_keep_their_meaning(path):
    runs = run("10 ") + run("m", '<w:rFonts w:ascii="Symbol"/>') + run("M, 5 ")
    runs += '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g, 10")
    runs += run("3", '<w:position w:val="6"/>')
    assert read(write_docx(path, paragraph(runs)))[0].text == "10 μM, 5 μg, 10^(3)"


def test_a_chart_tells_of_its_error_bars_trend_line_and_scale(path):
    with xlsxwriter.Workbook(path) as book:
        (sheet := book.add_worksheet()).write_column("A1", [1, 2])
        chart = book.add_chart({"type": "line"})
        extras = {"trendline": {"type": "linear"}, "y_error_bars": {"type": "fixed", "value": 0.25}}
        chart.add_series({"values": "=Sheet1!A1:A2"} | extras)
        chart.set_y_axis({"log_base": 10})
        sheet.insert_chart("C1", chart)
    assert all(each in read(path)[0].text for each in ("0.25", "linear", "logarithmic"))


@pytest.mark.parametrize(("cell", "code"), [("E1", 0), ("E3", 1)])
def test_a_picture_on_a_tasks_row_is_refused_and_a_logo_is_not(cli, cell, code):
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["Lab"], ["id", "input", "desc"], ["t1", "Read it", "Is right"]]):
            sheet.write_row(at, 0, row)
        sheet.insert_image(cell, "p.png", {"image_data": io.BytesIO(image_bytes())})
    assert bool(cli("validate", "t.xlsx", code=None if code else 0).code) == bool(code)
