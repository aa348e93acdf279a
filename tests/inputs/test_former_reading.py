"""Labels count while their log's file is unchanged, though we now read it otherwise.

Commit bf34d69 judged `stored_v1_logs` with `lexical`, and wrote its two sheets. The logs and the
labels are made up. Never regenerate the folder.
"""

import csv
import shutil
from pathlib import Path

import pytest

from tests.support.files import read_jsonl

DATA = ("--checklist", "rules.md", "--responses", "logs")
LABELLED = 13


@pytest.fixture(autouse=True)
def folder():
    # Without the files' times, as after a `git clone`.
    stored = Path(__file__).parents[1] / "stored_v1_logs"
    shutil.copytree(stored, ".", copy_function=shutil.copyfile, dirs_exist_ok=True)


def counted(cli, *flags, sheet="labels.csv"):
    cli("judge", *DATA, *flags, "--model", "lexical", "--no-images")
    return cli("score", "--labels", sheet, *flags, "--json").run["agreement"]["total"]


def test_a_log_is_judged_again_and_keeps_its_label(cli):
    before = {line["output_hash"] for line in read_jsonl()}
    assert counted(cli) == LABELLED
    assert len({line["output_hash"] for line in read_jsonl()} - before) > LABELLED / 2


def test_with_a_task_file_no_row_is_asked_for_again(cli):
    flags = ("--tasks", "tasks.jsonl", "--labels", "with-tasks.csv")
    assert "(0 new, 0 blank)" in cli("review", *DATA, *flags).out
    assert counted(cli, "--tasks", "tasks.jsonl", sheet="with-tasks.csv") == LABELLED + 1


def test_labels_without_a_fingerprint_do_not_take_a_new_reading_for_an_edit(cli):
    Path("logs/record.json").unlink()  # it was not graded then, and has no label
    with Path("labels.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [
            [row[key] for key in ("case_id", "criterion_id", "label")]
            for row in csv.DictReader(file)
        ]
    with Path("bare.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["case_id", "criterion_id", "label"], *rows])
    assert counted(cli, sheet="bare.csv") == LABELLED
    assert cli("score", "--labels", "bare.csv", "--json").run["rubric"]["corrected"]
    edit("logs/image.json")
    counted(cli, sheet="bare.csv")
    assert not cli("score", "--labels", "bare.csv", "--json").run["rubric"]["corrected"]


def test_a_label_on_a_log_that_was_edited_does_not_count(cli):
    edit("logs/image.json")
    assert counted(cli) == LABELLED - 1


def edit(name):
    Path(name).write_text(Path(name).read_text().replace("Done", "Not done"))
