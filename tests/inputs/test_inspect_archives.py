"""Zipped input is held to the limits of input that is not zipped."""

import struct
import tracemalloc

import pytest

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files import text as limits
from ruverbench_cli.inputs.logs.inspect_ai import read_json_members, zipfile

METHODS = [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD]


def pack(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def read_all(path):
    return read_json_members(path, lambda name: True)


def refusal_and_peak_memory(path):
    tracemalloc.start()
    try:
        with pytest.raises(InputError) as caught:
            read_all(path)
        return str(caught.value), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, *METHODS])
def test_only_wanted_members_are_read(tmp_path, method):
    path = pack(tmp_path / "a.zip", {"a.json": '{"é": 1}', "b.bin": b"\xff"}, method)
    assert read_json_members(path, lambda name: name.endswith(".json")) == {"a.json": {"é": 1}}


def test_a_bomb_of_many_members_is_refused_before_it_is_unpacked(tmp_path):
    blank = b" " * (60 * limits.MB)
    members = {f"{n}.json": blank for n in range(9)}
    message, peak = refusal_and_peak_memory(
        pack(tmp_path / "a.zip", members, zipfile.ZIP_ZSTANDARD)
    )
    assert "a.zip: unpacks to 540 MB, over the limit of 512 MB" in message
    assert peak < limits.MB


@pytest.mark.parametrize("method", METHODS)
def test_a_huge_member_is_refused_even_when_it_understates_its_size(tmp_path, method):
    path = pack(tmp_path / "a.zip", {"a.json": b" " * (65 * limits.MB)}, method)
    assert "a.json: the record is over the limit of 64 MB" in refusal_and_peak_memory(path)[0]
    path.write_bytes(
        path.read_bytes().replace(struct.pack("<I", 65 * limits.MB), struct.pack("<I", 100))
    )
    message, peak = refusal_and_peak_memory(path)
    assert "Bad CRC" in message
    assert peak < limits.MB


@pytest.mark.parametrize(
    ("data", "method", "cause"),
    [
        ("{", zipfile.ZIP_DEFLATED, "a.json:1: is not valid JSON"),
        ("[" * 200 + "]" * 200, zipfile.ZIP_DEFLATED, "nested deeper"),
        ("{}", zipfile.ZIP_BZIP2, "neither deflate nor zstd"),
    ],
)
def test_a_bad_member_is_named(tmp_path, data, method, cause):
    with pytest.raises(InputError, match=cause):
        read_all(pack(tmp_path / "a.zip", {"a.json": data}, method))


@pytest.mark.parametrize("method", METHODS)
def test_damage_to_any_byte_is_an_input_error_or_changes_no_value(tmp_path, method):
    whole = pack(tmp_path / "a.zip", {"a.json": str(list(range(30)))}, method).read_bytes()
    refused = 0
    for at in range(len(whole)):
        path = tmp_path / "damaged.zip"
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        try:
            assert list(read_all(path).values()) == [list(range(30))]
        except InputError:
            refused += 1
    assert refused > len(whole) / 3
