"""What a sheet shows of an item. Pictures and texts too long for a cell are in files beside it."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ruverbench_cli.core.attachments.content import UnreadableError
from ruverbench_cli.core.attachments.pages import Picture
from ruverbench_cli.core.files.write import keep_private, write_file
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.masking.masker import masked
from ruverbench_cli.core.passages import head_and_tail
from ruverbench_cli.core.records import Case, Criterion
from ruverbench_cli.judges.view import Policy, Section, View
from ruverbench_cli.labels.sample import ReviewItem

SHOWN: tuple[Section, ...] = ("input", "output")
_CELL_CHARS = 30_000
"""Under Excel's limit of 32,767, past which it spills a cell into the next rows."""
_POINTER = re.compile(r"\[Too long for a cell\. Read all of it in (.+)\]")
_PICTURE = re.compile(r"^\[To see .+, open .+/([\w-]{1,30}\.(?:png|jpeg))\]\r?$", re.MULTILINE)
_CUT = re.compile(r"^\[\.\.\. shortened from [\d,]+ characters \.\.\.\]\r?$", re.MULTILINE)


class SheetTexts:
    def __init__(self, sheet: Path, policy: Policy) -> None:
        self._folder, self._policy = sheet.with_name(f"{sheet.name}.texts"), policy
        self._sheet = sheet

    def of_item(self, item: ReviewItem) -> dict[str, str]:
        """By column. A case's text stands on its first row only."""
        first = next((each for each in item.case.criteria if not each.check), None)
        texts = self.of_case(item.case) if item.criterion is first else {}
        return texts | {"criterion": head_and_tail(_described(item.criterion), _CELL_CHARS)}

    def of_case(self, case: Case) -> dict[str, str]:
        view = View(case, self._policy)
        stem = f"{case.id[-60:]}-{digest(case.id, case.label_hash)[:8]}"
        cells: dict[str, str] = {}
        for name in SHOWN:
            lines = [*self._picture_lines(view, name), view.plain(name, name == "output")]
            cells[name] = self._cell("\n".join(lines), f"{stem}-{name}")
        return cells

    def is_outdated(self, cell: str) -> bool:
        """Whether it shows a secret, or hides text or a picture that is in no file."""
        if pointer := _POINTER.match(cell):
            is_cut = not (self._folder / Path(pointer[1]).name).exists()
        else:
            is_cut = bool(_CUT.search(cell))
        is_lost = not all((self._folder / name).exists() for name in _PICTURE.findall(cell))
        return is_cut or is_lost or (self._policy.mask and masked(cell) != cell)

    def _picture_lines(self, view: View, section: Section) -> Iterator[str]:
        """Where each picture is, and what cannot be shown."""
        content = view.work.output if section == "output" else view.work.input
        turns = enumerate(content if isinstance(content, tuple) else (), 1)
        named = [(f"turn {n}'s {each.name}", each) for n, t in turns for each in t.attachments]
        for name, file in named + [(each.name, each) for each in view.work.files_of(section)]:
            document = view.documents[file]
            if document.failure:
                yield f"[Not shown: {name} {document.failure}]"
            for page in document.pages:
                place = ", ".join(filter(None, [name, page.place]))
                if page.unshown:
                    yield f"[Not shown: {place} {page.unshown}]"
                for picture in page.pictures:
                    try:
                        yield f"[To see {place}, open {self._picture_file(picture)}]"
                    except UnreadableError as error:
                        yield f"[Not shown: {place} {error}]"

    def _picture_file(self, picture: Picture) -> str:
        """As the judge saw it. It is named by its content, and so is written once."""
        for name in (f"{picture.id}.png", f"{picture.id}.jpeg"):
            if (self._folder / name).exists():
                return f"{self._folder.name}/{name}"
        kind, data = picture.encode(max(picture.width, picture.height))
        return self._write(f"{picture.id}.{kind.removeprefix('image/')}", base64.b64decode(data))

    def _cell(self, text: str, name: str) -> str:
        if len(text) <= _CELL_CHARS:
            return text
        path = self._write(f"{re.sub(r'[^A-Za-z0-9-]+', '_', name)}.txt", text)
        pointer = f"[Too long for a cell. Read all of it in {path}]\n"
        return pointer + head_and_tail(text, _CELL_CHARS - len(pointer))

    def _write(self, name: str, content: str | bytes) -> str:
        """Gives its path from the sheet."""
        # If this fails, so does the writing, which says why.
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
        keep_private(self._folder, self._sheet)
        write_file(self._folder / name, content, self._sheet)
        return f"{self._folder.name}/{name}"


def _described(criterion: Criterion) -> str:
    title = "Yes if kept, as a rule under" if criterion.is_rule else "Under"
    notes = {title: criterion.place}
    notes |= {"Only when (else n/a)": criterion.when, "Guidance": criterion.guidance}
    return "\n".join([criterion.text, *(f"{name}: {text}" for name, text in notes.items() if text)])
