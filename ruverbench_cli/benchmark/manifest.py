"""The files that ship with the package: the release's manifest, and the sample."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import orjson

_PACKAGE = Path(__file__).parent.parent
# A wheel carries `data/` inside the package; a checkout has it beside the package.
PACKAGED_DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent / "data"


@dataclass(frozen=True)
class Manifest:
    repository: str
    commit: str
    licence: str
    blobs: Mapping[str, str]
    """Each file's git blob id, by its path in the release."""
    counts: Mapping[str, Mapping[str, Mapping[str, int]]]
    """Scored cases and criteria, by domain and scope."""

    @property
    def url(self) -> str:
        return f"https://raw.githubusercontent.com/{self.repository}/{self.commit}"


@cache
def manifest() -> Manifest:
    return Manifest(**orjson.loads((PACKAGED_DATA / "manifest.json").read_bytes()))


def blob_id(path: Path) -> str:
    header = b"blob %d\0" % path.stat().st_size
    with path.open("rb") as file:
        hasher = hashlib.file_digest(file, lambda: hashlib.sha1(header, usedforsecurity=False))
    return hasher.hexdigest()
