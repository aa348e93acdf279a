"""Builders of small Word, Excel and PowerPoint files. Each returns the path that it wrote."""

import io
import zipfile

import openpyxl
import pptx
from PIL import Image

_SCHEMAS = "http://schemas.openxmlformats.org"
_LINKS = f"{_SCHEMAS}/officeDocument/2006/relationships"
NAMESPACES = (
    f'xmlns:w="{_SCHEMAS}/wordprocessingml/2006/main" xmlns:r="{_LINKS}" '
    f'xmlns:a="{_SCHEMAS}/drawingml/2006/main" xmlns:m="{_SCHEMAS}/officeDocument/2006/math" '
    f'xmlns:mc="{_SCHEMAS}/markup-compatibility/2006" xmlns:v="urn:schemas-microsoft-com:vml" '
    'xmlns:o="urn:schemas-microsoft-com:office:office"'
)


def image_bytes(kind="PNG", size=(60, 40), colour="red"):
    Image.new("RGB", size, colour).save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


def write_zip(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def rewrite(path, member, change):
    """`change` takes the member's bytes and gives new ones, or None to remove it."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = change(members.get(member))
    return write_zip(path, {name: data for name, data in members.items() if data is not None})


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(text):
    """Of plain text, or of runs."""
    return f"<w:p>{text if text.startswith('<') else run(text)}</w:p>"


def table(*rows):
    """Each cell is plain text, or its markup."""
    cells = [[cell if cell.startswith("<") else paragraph(cell) for cell in row] for row in rows]
    lines = ("".join(f"<w:tc>{cell}</w:tc>" for cell in row) for row in cells)
    return "<w:tbl>" + "".join(f"<w:tr>{line}</w:tr>" for line in lines) + "</w:tbl>"


def picture(key):
    return f'<w:r><w:drawing><a:blip r:embed="{key}"/></w:drawing></w:r>'


def word_part(tag, content):
    return f"<w:{tag} {NAMESPACES}>{content}</w:{tag}>"


def write_docx(path, body, links=None):
    """`links` maps an id to (kind, target, content). With no content, the link is external."""
    links = links or {}
    main = {"main": ("officeDocument", "word/document.xml", "")}
    members = {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types"/>',
        "_rels/.rels": _listing(main),
        "word/document.xml": word_part("document", f"<w:body>{body}</w:body>"),
        "word/_rels/document.xml.rels": _listing(links),
    }
    parts = {f"word/{target}": data for _, target, data in links.values() if data is not None}
    return write_zip(path, members | parts)


def write_xlsx(path, sheets, change=lambda book: None):
    """`sheets` maps a name to its rows. `change` is given the openpyxl workbook."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(path)
    return path


def write_pptx(path, titles, change=lambda slides: None):
    """A slide for each title. `change` is given the python-pptx slides."""
    deck = pptx.Presentation()
    for title in titles:
        deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = title
    change(deck.slides)
    deck.save(path)
    return path


def _listing(links):
    lines = "".join(
        f'<Relationship Id="{key}" Type="{_LINKS}/{kind}" Target="{target}" '
        f'TargetMode="{"External" if data is None else "Internal"}"/>'
        for key, (kind, target, data) in links.items()
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{lines}</Relationships>'
