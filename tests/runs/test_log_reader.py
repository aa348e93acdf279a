"""Reading a log a block at a time gives what reading it whole would."""

from pathlib import Path

import orjson
import pytest

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.runs.lines import Line
from ruverbench_cli.runs.predictions import read_predictions


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("ruverbench_cli.runs.log_reader._BLOCK_BYTES", 2000)


def line(number, judge="a", **fields):
    ids = {"case_id": f"t{number}", "criterion_id": "c1"}
    return orjson.dumps(Line(**ids, met=True, status="ok", judge=judge, **fields)) + b"\n"


def read(*lines):
    path, problems = Path("log.jsonl"), []
    path.write_bytes(b"".join(lines))
    return read_predictions([path], problems), problems


def test_interleaved_runs_keep_their_lines_in_order():
    judges = "aabacccab" * 5
    found, _ = read(*(line(at, judge) for at, judge in enumerate(judges)))
    assert "".join(list(found.runs)[run].judge for run in found.lines["run"]) == judges
    assert found.lines["case_id"].to_list() == [f"t{at}" for at in range(len(judges))]


def test_a_long_leaderboard_lines_up(cli, tasks):
    read(*(line(0, f"judge-{number}") for number in range(201)))
    rows = cli("score", "log.jsonl", *tasks, "--verbose").out.split("\n\n")[1].splitlines()[1:]
    assert "judge-200" in rows[-1]
    assert len(set(map(len, rows))) == 1


def test_a_last_line_torn_anywhere_is_skipped():
    for cut in range(1, len(line(1)) - 1, 7):
        found, (problem,) = read(line(0), line(1)[:cut])
        assert (found.lines.height, problem.where, problem.fatal) == (1, "log.jsonl:2", False)


def test_deep_nesting_is_refused_at_its_line_but_brackets_in_text_are_not():
    deep = line(1).replace(b"{", b'{"x":%s%s,' % (b"[" * 100, b"]" * 100), 1)
    _, (problem,) = read(*map(line, range(20)), line(20, reason="[{" * 200), deep)
    assert problem.where == "log.jsonl:22"
    assert "nested deeper" in problem.message


def test_a_record_just_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("ruverbench_cli.core.files.text.MAX_RECORD_BYTES", 3000)
    with pytest.raises(InputError, match=r"log\.jsonl:10: the record is over"):
        read(*map(line, range(9)), line(9, reason="x" * 2500))
