"""Naming attachments, finding them in a folder, and refusing those that cannot be read."""

import base64
import csv
import gzip
import json
import re
import struct
import sys
import zlib
from pathlib import Path

import polars as pl
import pypdfium2
import pytest

from ruverbench_cli.api import RuverbenchError, grade
from tests.support.attachments import BLUE, RED, colour_of, image, pdf, task_with
from tests.support.files import read_jsonl, write, write_jsonl
from tests.support.office import write_xlsx
from tests.support.team import read_sheet

TASK = {"id": "t1", "input": "Plot it.", "criteria": ["Has a plot"]}
LOG = json.dumps([{"role": "user", "content": "Go"}, {"role": "assistant", "content": "Done"}])


def files_in(request):
    found = re.findall(r'<attached_file of="(\w+)" name="([^"]*)"', request.prompt)
    return [f"{owner}:{name}" for owner, name in dict.fromkeys(found)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.yaml", "- {id: t1, input: Q, output: A, criteria: [C], attachments: [f/a.png, f]}"),
        ("t.yaml", "- {id: t1, input: Q, output: A, criteria: [C], Attachment: f}"),
        ("t.json", json.dumps([TASK | {"output": "A", "attachments": [{"path": "f"}]}])),
        ("t.csv", "id,input,output,criterion,Attachments\nt1,Q,A,C,f\\a.png; f\\b.csv\n"),
        ("t.csv", 'id,input,output,criterion,attachments\nt1,Q,A,C,"f/a.png\nf/b.csv"\n'),
        ("t.csv", "id;input;output;criterion;attachments\nt1;Q;A;C;['f/a.png', 'f/b.csv']\n"),
        ("t.parquet", None),
    ],
)  # fmt: skip
def test_every_format_names_them_relative_to_its_own_file(cli, server, name, text):
    write("set/f/a.png", image())
    write("set/f/b.csv", "x\n1")
    write("set/f/.DS_Store", b"\0")
    if text:
        write(f"set/{name}", text)
    else:
        task = TASK | {"output": "A", "attachments": ["f/a.png", "f/b.csv"]}
        pl.DataFrame([task]).write_parquet(f"set/{name}")
    cli("judge", "--tasks", f"set/{name}", *server.flags)
    assert files_in(server.requests[0]) == ["task:a.png", "task:b.csv"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.jsonl", '{"id": "t1", "attachments": ["plot.png"]}'),
        ("r.jsonl", '{"id": "t1", "response": "", "attachments": "plot.png"}'),
        ("r.jsonl", '{"id": "t1", "response_file": "plot.png"}'),
        ("r.csv", "id,attachments\nt1,plot.png"),
    ],
)
def test_a_response_may_be_only_a_file(cli, server, name, text):
    write("plot.png", image(BLUE))
    cli("judge", *task_with({"a.png": image(RED)}), "--responses", write(name, text), *server.flags)
    assert files_in(server.requests[0]) == ["task:a.png", "output:plot.png"]
    assert list(map(colour_of, server.requests[0].images)) == [RED, BLUE]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("t1.pdf", {"t1": ["t1.pdf"]}),
        ("t1.md t1.png other.png", {"t1": ["t1.png"]}),
        ("t1/out/a.png", {"t1": ["out/a.png"]}),
        ("t1/r.md t1/d.json t1/x.py t1/__pycache__/x.pyc", {"t1": ["d.json", "x.py"]}),
        ("t1/README.md t1/report.md t1/1.png", {"t1": ["1.png", "README.md", "report.md"]}),
        ("t1/log.json t1/a.png t1/fix.patch t1/grade.txt", {"t1#log": ["a.png"]}),
        ("t1/a.log.json t1/a.png t1/b.log.json", {"t1#a": ["a.png"], "t1#b": []}),
        ("t1/1.pdf t1/2.pdf", {"t1": ["1.pdf"], "t1#2": ["2.pdf"]}),
        ("t1/run1/r.md t1/run1/a.png t1/run2/r.md", {"t1#run1": ["a.png"], "t1#run2": []}),
        ("t1/a.md t1/b.md", {"t1#a": [], "t1#b": []}),
        ("t1/1/a.png t1/2/a.png t1/report.md", {}),
        ("t1/sample1.png t1/sample2.png", {}),
        ("t1/2023.csv t1/2024.csv", {"t1": ["2023.csv", "2024.csv"]}),
        ("t1/report.md t1/results.json", {"t1": ["results.json"]}),
        ("t1.md t1.json", {"t1": ["t1.md"]}),
        ("t1/report.md t1/requirements.txt", {"t1": ["report.md", "requirements.txt"]}),
        ("t1/README.md t1/Main.kt t1/config.yaml", {"t1": ["Main.kt", "config.yaml"]}),
        ("t1/log.json t1/report.md", {"t1#log": ["report.md"]}),
    ],
)  # fmt: skip
def test_a_folder_answers_a_task_with_its_files(cli, server, names, expected):
    for at, name in enumerate(names.split()):
        made = {"png": image((at, 0, 0)), "pdf": name.endswith("pdf") and pdf(name)}
        made["json"] = LOG.replace("Done", name) if "log" in name else '{"r2": 0.9}'
        write(f"out/{name}", made.get(name.rpartition(".")[2], f"Text {at}"))
    flags = ["--tasks", write_jsonl("tasks.jsonl", [TASK]), "--responses", "out", *server.flags]
    cli("judge", *flags, "--concurrency", 1, code=0 if expected else None)
    judged = [line["case_id"] for line in read_jsonl()] if server.requests else []
    sent = [sorted(name.removeprefix("output:") for name in files_in(r)) for r in server.requests]
    assert dict(zip(judged, sent, strict=True)) == expected


def test_without_tasks_each_document_of_a_folder_is_a_response(cli, server):
    write("out/a.pdf", pdf("A"))
    write("out/b.md", "B")
    write("out/figures/c.png", image())
    cli(
        "judge", "--responses", "out", "--checklist", write("rules.md", "- Is clear"), *server.flags
    )
    assert sorted(line["case_id"] for line in read_jsonl()) == ["a", "b"]


def test_a_report_has_the_figures_that_it_shows_and_a_log_those_beside_it(cli, server):
    write("out/t1.md", "See ![the fit](figures/the%20fit.png) and ![this](../private.png).")
    write("logs/a/log.json", LOG)
    for name in "out/figures/the fit.png", "out/figures/other.png", "private.png", "logs/a/p.png":
        write(name, image())
    cli("judge", "--tasks", write_jsonl("t.jsonl", [TASK]), "--responses", "out", *server.flags)
    cli("judge", "--checklist", write("r.md", "- Is clear"), "--responses", "logs", *server.flags)
    assert list(map(files_in, server.requests)) == [["output:the fit.png"], ["output:p.png"]]


@pytest.mark.parametrize("kind", ["PNG", "WEBP"])
def test_a_notebooks_figure_arrives_however_its_base64_is_wrapped(cli, server, kind):
    wrapped = base64.encodebytes(image(BLUE, (300, 200), kind)).decode()
    forms = wrapped, json.dumps(wrapped), json.dumps(wrapped.splitlines(keepends=True), indent=1)
    cli("judge", *task_with({f"{n}.ipynb": form for n, form in enumerate(forms)}), *server.flags)
    assert list(map(colour_of, server.requests[0].images)) == [BLUE] * 3


@pytest.mark.parametrize(
    "fields",
    [
        lambda data: {"content": "Look", "images": [data]},
        lambda data: {"content": [{"image": {"format": "png", "source": {"bytes": data}}}]},
        lambda data: {"content": json.dumps([{"type": "image", "data": data}])},
        lambda _: {"content": "Listen", "audio": {"id": "a1"}},
        lambda _: {"content": "Read", "attachments": [{"file_id": "f1"}]},
    ],
)
def test_a_messages_image_is_sent_wherever_it_stands_or_there_is_no_verdict(cli, server, fields):
    data = base64.b64encode(image(BLUE)).decode()
    turns = [{"role": "user"} | fields(data), {"role": "assistant", "content": "Done"}]
    tasks, has_image = [TASK | {"output": turns}], data in str(turns)
    cli(
        "judge", "--tasks", write_jsonl("t.jsonl", tasks), *server.flags, code=0 if has_image else 3
    )
    assert [colour_of(each) for r in server.requests for each in r.images] == [BLUE] * has_image


def test_a_secret_in_a_files_or_a_sheets_name_is_masked(cli, server):
    token, key = "ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0hJ2lN4", "AKIA" + "Q7WJ3KD5ZP2MXR4T"
    book = write_xlsx(Path("b.xlsx"), {key: [[1]]}).read_bytes()
    cli("judge", *task_with({f"{token}.txt": "text", "b.xlsx": book}), *server.flags)
    cli("review")
    shown = server.requests[0].prompt + Path("labels.csv").read_text()
    assert (token in shown, key in shown, "b.xlsx" in shown) == (False, False, True)


def test_a_pdfs_comment_arrives_and_a_file_inside_it_means_no_verdict(cli, server):
    note = b"/Annots [<</Subtype /Text /Rect [1 1 9 9] /Contents (Withdrawn)>>] /Was"
    cli("judge", *task_with({"a.pdf": pdf("Text").replace(b"/Annots", note)}), *server.flags)
    assert "Withdrawn" in server.requests[0].prompt
    document = pypdfium2.PdfDocument(pdf("Text"))
    document.new_attachment("data.csv").set_data(b"1,2")
    document.save("b.pdf")
    cli("judge", *task_with({"b.pdf": Path("b.pdf").read_bytes()}), *server.flags, code=3)


def test_a_twelve_bit_image_is_not_sent_black(cli, server):
    cli("judge", *task_with({"a.png": image(4_000, mode="I;16")}), *server.flags)
    assert colour_of(server.requests[0].images[0]) == (255, 255, 255)


def test_empty_files_are_no_answer(cli, server):
    write("out/t1/main.py", "")
    flags = ["--tasks", write_jsonl("tasks.jsonl", [TASK]), "--responses", "out", *server.flags]
    assert cli("judge", *flags, code=None).code
    assert not server.requests


def test_a_new_figure_judges_its_task_again_and_makes_its_labels_stale(cli, server):
    def labelled():
        return cli("score", "--labels", "sheet.csv", "--json", code=None)

    write("a.png", image(RED))
    tasks = [TASK | {"output": "A", "attachments": "a.png"}, TASK | {"id": "t2", "output": "B"}]
    flags = ["--tasks", write_jsonl("tasks.jsonl", tasks), *server.flags]
    cli("judge", *flags)
    cli("review", "--out", "sheet.csv")
    with Path("sheet.csv").open(encoding="utf-8-sig") as file:
        rows = [row | {"label": "yes"} for row in csv.DictReader(file)]
    with Path("sheet.csv").open("w") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    assert labelled().run["agreement"]["total"] == 2
    write("a.png", image(BLUE))
    cli("score", "--min-coverage", "100%", code=1)
    cli("judge", *flags)
    assert [line["case_id"] for line in read_jsonl()][2:] == ["t1"]
    assert labelled().run["agreement"]["total"] == 1


def test_a_label_from_before_a_reports_files_were_read_keeps_counting(cli, server):
    write("out/t1/report.md", "The plot")
    flags = ["--tasks", write_jsonl("tasks.jsonl", [TASK]), "--responses", "out"]
    cli("review", *flags)
    (row,) = read_sheet()
    with Path("labels.csv").open("w") as file:
        csv.writer(file).writerows([row, (row | {"label": "yes"}).values()])
    write("out/t1/plot.png", image())
    cli("judge", *flags, *server.flags)
    assert (row["case_id"], read_jsonl()[0]["case_id"]) == ("t1#report", "t1")
    assert cli("score", "--labels", "labels.csv", "--json").run["agreement"]["total"] == 1


def test_a_record_among_other_files_never_shows_its_reference(cli, server):
    write("out/t1/a.json", json.dumps({"id": "t1", "response": "Mine", "reference": "Theirs"}))
    write("out/t1/notes.md", "Notes")
    cli("judge", "--tasks", write_jsonl("t.jsonl", [TASK]), "--responses", "out", *server.flags)
    assert [word in server.requests[0].prompt for word in ("Mine", "Theirs")] == [True, False]


def test_a_folder_that_is_moved_or_renamed_is_not_paid_for_again(cli, server):
    for folder in "figures", "plots":
        cli("judge", *task_with({f"{folder}/a.png": image()}), *server.flags)
    assert len(server.requests) == 1


def vast_png():
    head = b"IHDR" + struct.pack(">IIBBBBB", 12_000, 12_000, 8, 2, 0, 0, 0)
    return image()[:12] + head + struct.pack(">I", zlib.crc32(head)) + image()[33:]


def long_pdf():
    document = pypdfium2.PdfDocument.new()
    for _ in range(2_001):
        document.new_page(10, 10)
    document.save("long.pdf")
    return Path("long.pdf").read_bytes()


def encrypted_pdf():
    lock = b"/Encrypt <</Filter /Standard /V 1 /R 2 /P -4 /O (%s) /U (%s)>>" % (
        b"o" * 32,
        b"u" * 32,
    )
    return pdf("Secret").replace(b"/Root", lock + b" /Root")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.png", lambda: image(size=(900, 900))[:-400], "damaged"),
        ("a.png", lambda: "version https://git-lfs.github.com/spec/v1", "damaged"),
        ("a.png", lambda: b"", "damaged"),
        ("a.png", vast_png, "pixels"),
        ("a.pdf", lambda: pdf("Text")[:300], "damaged"),
        ("a.pdf", encrypted_pdf, "encrypted"),
        ("a.pdf", long_pdf, "pages"),
        ("a.h5", lambda: b"\x89HDF\r\n\x1a\n\0", "kind"),
        ("a.rtf", lambda: r"{\rtf1 {\pict 89504e}}", "kind"),
        ("a.csv", lambda: "µg".encode("cp1252"), "UTF-8"),
        ("a.csv.gz", lambda: gzip.compress(b"1," * 17_000_000), "limit"),
        ("a.csv", None, "No such file"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_and_only_its_task_is_ungraded(
    cli, server, name, content, cause
):
    if content:
        write(name, content())
    tasks = [TASK | {"output": "A", "attachments": name}, TASK | {"id": "t2", "output": "B"}]
    flags = ["--tasks", write_jsonl("tasks.jsonl", tasks)]
    (problem,) = cli("validate", *flags, "--json", code=1).json["problems"]
    assert name in problem["message"]
    assert cause in problem["message"]
    assert name in cli("judge", *flags, *server.flags, code=3).err
    assert [line["case_id"] for line in read_jsonl() if line["met"] is not None] == ["t2"]
    assert len(server.requests) == 1


def test_a_file_may_not_name_one_outside_its_folder(cli, server, tmp_path, monkeypatch):
    write("private.txt", "Diary")
    write_jsonl(write("set/tasks.jsonl", ""), [TASK | {"output": "A", "attachments": ["f"]}])
    write("set/out/t1/a.png", image())
    monkeypatch.chdir("set")
    Path("f").mkdir()
    Path("f/link.txt").symlink_to(tmp_path / "private.txt")
    cli("judge", "--tasks", "tasks.jsonl", *server.flags, code=2)
    Path("f/link.txt").rename("out/t1/link.csv")
    cli(
        "judge",
        "--tasks",
        write_jsonl("t.jsonl", [TASK]),
        "--responses",
        "out",
        *server.flags,
        code=2,
    )
    assert not server.requests


def test_a_missing_library_gives_the_install_command_before_any_call(cli, server, monkeypatch):
    flags = task_with({"p.pdf": pdf("Text")})
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    assert "ruverbench[documents]" in cli("judge", *flags, *server.flags, code=2).err
    assert not server.requests


def test_a_figure_under_another_fields_name_is_pointed_out(cli):
    assert "attachments" in cli("validate", *task_with({}, image="fig.png")).out


def test_grade_takes_the_tasks_files_and_the_outputs(server):
    judge = {"model": "scripted", "base_url": server.url}
    figure, plot = write("a.png", image(RED)), write("b.png", image(BLUE))
    assert (
        grade(
            None, "Has a plot", "Plot it", attachments=[figure], output_attachments="b.png", **judge
        ).score
        == 1
    )
    assert grade(plot, "Has a plot", **judge).score == 1
    assert [files_in(each) for each in server.requests] == [
        ["task:a.png", "output:b.png"],
        ["output:b.png"],
    ]
    assert grade("", "Has a plot", attachments=figure, **judge).score is None
    assert grade("A", "Has a plot", attachments=figure, model="lexical").score is None
    with pytest.raises(RuverbenchError, match=r"gone\.png"):
        grade("A", "Has a plot", attachments="gone.png", **judge)
