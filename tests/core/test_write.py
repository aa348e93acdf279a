"""Writing never opens a private file to others, nor replaces a file that the user did not name."""

import os
import stat
from contextlib import closing
from pathlib import Path

import pytest

from ruverbench_cli.core.files.write import Appender, keep_private, replacing, write_file
from tests.support.files import write

posix = pytest.mark.skipif(os.name != "posix", reason="this system has no file modes")


@pytest.fixture(autouse=True)
def usual_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


@pytest.fixture
def judged(cli):
    cli("judge", "--domain", "sample", "--model", "lexical")


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def file_with(mode, name="private.csv"):
    (path := write(name, "old")).chmod(mode)
    return path


@posix
def test_review_keeps_a_sheet_private(cli, judged):
    cli("review", "--out", "labels.csv", "--limit", 2)
    sheet = Path("labels.csv")
    sheet.chmod(0o600)
    before = sheet.read_bytes()
    cli("review", "--out", "labels.csv")
    assert sheet.read_bytes() != before
    assert mode_of(sheet) == 0o600


@posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o400])
def test_a_replaced_file_has_its_mode_from_the_first_byte(mode):
    path = file_with(mode)
    file_with(0o666, f".{path.name}.{os.getpid()}.part")
    with replacing(path) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == mode
        file.write(b"new")
    assert (path.read_text(), mode_of(path)) == ("new", mode)


@posix
def test_a_linked_file_is_written_within_its_own_folder():
    Path("closed").mkdir(0o700)
    target, link = file_with(0o640, "closed/a.csv"), Path("link.csv")
    link.symlink_to(target)
    with replacing(link) as file:
        assert not list(Path().glob(".*.part"))
        file.write(b"new")
    assert (link.is_symlink(), target.read_text(), mode_of(target)) == (True, "new", 0o640)


@posix
@pytest.mark.parametrize(
    ("mode", "of_files", "of_folder"),
    [(0o600, 0o600, 0o700), (0o440, 0o640, 0o750), (0o666, 0o644, 0o755)],
)
def test_what_holds_a_files_content_is_as_private(mode, of_files, of_folder):
    source, folder = file_with(mode), Path("texts")
    written, appended = ([Path(f"new.{end}"), file_with(0o644, f"old.{end}")] for end in "ab")
    for path in written:
        write_file(path, "text", private_as=source)
    for path in appended:
        with closing(Appender(path, b"{", private_as=source)) as file:
            file.append([{}])
    folder.mkdir()
    keep_private(folder, source)
    assert ({*map(mode_of, written + appended)}, mode_of(folder)) == ({of_files}, of_folder)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["report"], "report.html"),
        (["tune"], "judge.png"),
        *(
            (["plot", "predictions.jsonl", "--out", ".", "--format", end], f"leaderboard.{end}")
            for end in ("png", "pdf", "svg")
        ),
    ],
)
def test_a_default_name_replaces_only_our_own_file(cli, judged, command, name):
    mine = write(name, "mine")
    for _ in range(2):
        assert name in cli(*command).err
    assert mine.read_text() == "mine"
    assert [path.stem for path in Path().glob(f"{mine.stem}-*")] == [f"{mine.stem}-2"]


@pytest.mark.parametrize(
    ("command", "name"), [(["report", "--out"], "report.html"), (["tune", "--figure"], "judge.png")]
)
def test_a_name_that_is_given_is_used(cli, judged, command, name):
    named = write(name, "mine")
    cli(*command, name)
    assert named.read_bytes() != b"mine"


def test_the_demo_leaves_another_file_of_its_name(cli):
    mine = write("demo.jsonl", '{"mine": 1}\n')
    cli("demo", "--model", "lexical", code=2)
    assert mine.read_text() == '{"mine": 1}\n'
