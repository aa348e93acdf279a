"""JSON files inside a zip, within the limits that hold for a file that is not packed."""

import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files import text as limits
from ruverbench_cli.core.files.json_records import parse
from ruverbench_cli.core.files.text import MB, decode, opened, record_too_large

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD}
_DAMAGE = (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, RuntimeError, ValueError)
_CHUNK_BYTES = 4096


def read_json_members(path: Path, is_wanted: Callable[[str], bool]) -> dict[str, Any]:
    """The wanted members by name. Of two with one name, the later replaces the earlier."""
    with opened(path, limits.MAX_DOCUMENT_BYTES) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = {m.filename: m for m in archive.infolist() if is_wanted(m.filename)}
                _check(path, list(members.values()))
                return {name: _json(archive, member, path) for name, member in members.items()}
        except _DAMAGE as error:
            raise InputError(f"{path}: is not a zip archive that can be read: {error}") from None


def _check(path: Path, members: list[zipfile.ZipInfo]) -> None:
    """Declared sizes can be trusted: no more is ever read, and a false one fails the checksum."""
    size = sum(member.file_size for member in members)
    if size > limits.MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{path}: unpacks to {size / MB:,.0f} MB, over the limit of "
            f"{limits.MAX_DOCUMENT_BYTES / MB:,.0f} MB for this kind of file; split it"
        )
    for member in members:
        if member.file_size > limits.MAX_RECORD_BYTES:
            raise record_too_large(str(_place(path, member)))
        if member.compress_type not in _METHODS:
            raise InputError(f"{_place(path, member)}: is packed by neither deflate nor zstd")


def _json(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> Any:
    with archive.open(member) as file:
        # One read of the whole would unpack everything before it looks at the declared size.
        data = b"".join(iter(lambda: file.read(_CHUNK_BYTES), b""))
    place = _place(path, member)
    return parse(decode(data, place), place, 1)


def _place(path: Path, member: zipfile.ZipInfo) -> Path:
    return Path(f"{path}/{member.filename}")
