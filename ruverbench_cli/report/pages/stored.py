"""The outputs, files and pictures that the report holds: each once, under an id of its content."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from markupsafe import Markup

from ruverbench_cli.core.attachments.content import Picture
from ruverbench_cli.core.files.text import MB
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.records import Case
from ruverbench_cli.judges.view import Policy, View
from ruverbench_cli.report.pages.shell import packed, readable
from ruverbench_cli.report.pages.transcript import FIRST_PAGES, picture_data, work_data

_PICTURE_BYTES = 60 * MB
_SIDE = 1_600


def stored_works(
    rows: Sequence[Mapping[str, Any]], cases: Mapping[str | None, Case], policy: Policy
) -> Iterator[tuple[str, Markup]]:
    """For `static/items.js`. Outputs that fail a criterion get the room for pictures first."""
    citations = [each for row in rows for v in row["verdicts"] for each in v["citations"]]
    cited = {(each["file"], each["place"]) for each in citations if each["file"]}
    stored: dict[str, str] = {}
    later: dict[str, Picture] = {}
    room = _PICTURE_BYTES

    def store(pictures: Iterable[Picture]) -> None:
        nonlocal room
        for picture in pictures:
            if room > 0 and (name := f"picture-{picture.id}") not in stored:
                stored[name] = packed(picture_data(picture, _SIDE))
                room -= len(stored[name])

    for key in dict.fromkeys(row["work"] for row in sorted(rows, key=_passes) if row["work"]):
        view = View(cases[key], policy)
        work = work_data(view)
        for files in (work["inputFiles"], work["outputFiles"]):
            for at, file in enumerate(files):
                files[at] = name = f"file-{digest(file)}"
                stored[name] = stored.get(name) or packed(file)
        stored[f"work-{key}"] = packed(work)
        for attachment, document in view.documents.items():
            for at, page in enumerate(document.pages):
                is_cited = (readable(attachment.name), readable(page.place)) in cited
                if at < FIRST_PAGES or is_cited or attachment not in view.work.files:
                    store(page.pictures)
                else:
                    # Or one long PDF would take all the room. What waits is on disk.
                    later |= {picture.id: picture for picture in page.pictures}
    store(later.values())
    return ((name, Markup(text)) for name, text in stored.items())


def _passes(row: Mapping[str, Any]) -> bool:
    failing = row["points"] < 0
    return all(verdict["met"] is not failing for verdict in row["verdicts"])
