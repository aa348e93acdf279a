"""Where the RuVerBench release is on this computer, and which of its files a domain needs."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from ruverbench_cli.benchmark.manifest import blob_id, manifest
from ruverbench_cli.core.errors import InputError

log = logging.getLogger(__name__)

DOMAINS = ("deepresearch", "agenticcoding")
DOMAIN_TITLES = {"deepresearch": "DeepResearch", "agenticcoding": "AgenticCoding"}
_FULL, _SUBSET = "data/benchmark", "data/strategy_fixed20_subset"
OUTPUT_FILES = {
    "deepresearch": f"{_FULL}/deepresearch_responses.json",
    "agenticcoding": f"{_FULL}/agenticcoding_trajectories.jsonl",
}


def label_files(domain: str, subset: bool) -> tuple[str, str, str]:
    """The criteria, labels and taxonomy: all that scoring needs."""
    stem = f"{_SUBSET}/{domain}_subset" if subset else f"{_FULL}/{domain}"
    if domain == "deepresearch":
        return f"{stem}_dataset.json", f"{stem}_labels.json", f"{stem}_taxonomy.json"
    taxonomy = f"{_SUBSET if subset else _FULL}/{domain}_taxonomy.json"
    return f"{stem}_dataset.jsonl", f"{stem}_labels.json", taxonomy


@dataclass
class Release:
    """The user's `--data-dir`, taken as it is; or the cache, filled on first use."""

    data_dir: Path | None = None
    checked: set[str] = field(default_factory=set)

    @property
    def root(self) -> Path:
        return self.data_dir or platformdirs.user_cache_path("ruverbench") / manifest().commit[:12]

    def require(self, *names: str) -> list[Path]:
        absent = [name for name in names if not (self.root / name).is_file()]
        if absent and self.data_dir:
            raise InputError(
                f"{self.root / absent[0]}: not found. `ruverbench data fetch --data-dir "
                f"{self.root}` downloads the release; `--domain sample` needs no download."
            )
        if absent:
            from ruverbench_cli.benchmark.download import fetch  # slow to import

            fetch(absent, self.root, manifest())
        for name in names:
            if name not in self.checked and self.differs(name):
                log.warning("%s differs from the pinned release", self.root / name)
            self.checked.add(name)
        return [self.root / name for name in names]

    def differs(self, name: str) -> bool:
        return blob_id(self.root / name) != manifest().blobs[name]
