"""Figures and PDFs that tests make for themselves."""

import base64
import io

from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from PIL import Image

from tests.support.files import write, write_jsonl

RED, BLUE = (255, 0, 0), (0, 0, 255)


def image(colour=RED, size=(64, 48), kind="PNG", mode="RGB", **options):
    Image.new(mode, size, colour).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def data_url(data, kind="image/png"):
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def pdf(*pages):
    with rc_context({"pdf.fonttype": 42}), PdfPages(buffer := io.BytesIO()) as document:
        for text in pages:
            figure = Figure((8.5, 11))
            figure.text(0.1, 0.5, text)
            document.savefig(figure)
    return buffer.getvalue()


def colour_of(picture):
    """Rounded, since JPEG is not exact."""
    pixel = picture.convert("RGB").getpixel((picture.width // 2, picture.height // 2))
    return tuple(255 if value > 127 else 0 for value in pixel)


def task_with(files, criteria=("Reads the figure",), **fields):
    """Writes the files, and a task `t1` that has them. Gives its flags."""
    for name, content in files.items():
        write(name, content)
    task = {"id": "t1", "input": "What is the IC50?", "output": "12 nM", "criteria": criteria}
    return ["--tasks", write_jsonl("tasks.jsonl", [task | {"attachments": list(files)} | fields])]
