"""A case's attachments: read, and written out as a prompt holds them."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ruverbench_cli.core.attachments.content import Page, Picture, UnreadableError, picture_tag
from ruverbench_cli.core.attachments.reading import read_pages
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.passages import defang
from ruverbench_cli.core.work import Attachment
from ruverbench_cli.judges.turns import Block, Tagged, attributes, continued, mask_legend

_BLIND_WORD = "IMAGES_NOT_RECEIVED"
TEXT_ALONE = "--no-images judges the text alone"
_NOT_SHOWN = "[image not shown]"
_SHOWN_LEGEND = (
    "[An image follows each attached_image tag. To cite one, quote its id. If the images "
    f"themselves have not reached you, write {_BLIND_WORD} in your answer.]"
)
_NOT_SHOWN_LEGEND = "[Images are left out. What only an image could show is not proven.]"


@dataclass(frozen=True, slots=True)
class Document:
    """An attachment as it was read."""

    pages: Sequence[Page] = ()
    failure: str = ""
    lacks_library: bool = False

    @property
    def pictures(self) -> list[Picture]:
        return [picture for page in self.pages for picture in page.pictures]

    def rewritten(self, change: Callable[[str], str]) -> "Document":
        pages = [replace(p, place=change(p.place), text=change(p.text)) for p in self.pages]
        return replace(self, pages=pages)


def read_document(attachment: Attachment) -> Document:
    try:
        return Document(read_pages(attachment))
    except UnreadableError as error:
        return Document(failure=str(error))
    except UsageError as error:
        return Document(failure=str(error), lacks_library=True)


def unseen_among(
    documents: Mapping[Attachment, Document], files: Container[Attachment], shows_images: bool
) -> Iterator[str]:
    """Why a reader would not see it all. Raises `UsageError` for a library that is not installed.

    Whoever chooses text alone does without all that a message holds and that cannot be read.
    """
    for attachment, document in documents.items():
        if document.lacks_library:
            raise UsageError(document.failure)
        is_file = attachment in files
        name = attachment.name if is_file else f"a message's {attachment.name}"
        if document.failure and is_file:
            yield f"{name} {document.failure}"
        elif shows_images:
            causes = (document.failure, *(page.unshown for page in document.pages))
            yield from (f"{name} {cause} ({TEXT_ALONE})" for cause in causes if cause)


def section_of(blocks: str) -> str:
    """A section's files are blocks of their own, so that parts can repeat one without the other."""
    return blocks.removesuffix("_files")


def file_blocks(
    section: str, name: str, document: Document, turn: int, shows_images: bool
) -> Iterator[Block]:
    """One for each page, so that a quote can be traced to it."""
    for page in document.pages:
        yield Block(
            f"{section}_files",
            (Tagged("", defang(page.text), ""), *_pictures(page, shows_images)),
            file_opening(name, page.place, is_tasks=section == "input"),
            "</attached_file>",
            turn,
            _legends(page, shows_images),
            source=(name, page.place),
        )


def file_opening(name: str, place: str, is_tasks: bool) -> str:
    names = {"of": "task" if is_tasks else "output", "name": name, "at": place}
    return f"<attached_file{attributes(names)}>"


def says_it_is_blind(reply: str, texts: Iterable[str]) -> bool:
    """Some servers drop the images for a model that cannot see, and let it answer."""
    return _BLIND_WORD in reply and any(_SHOWN_LEGEND in text for text in texts)


def without_picture_legend(legends: Sequence[str]) -> list[str]:
    """For a prompt that has only what was found in the pictures."""
    return [legend for legend in legends if legend != _SHOWN_LEGEND]


def with_documents(turn: Block, documents: Sequence[Document], shows_images: bool) -> Block:
    """A message's attachments follow its text, where a note marks the place of each."""
    contents, legends = list(turn.contents), list(turn.legends)
    for page in (page for document in documents for page in document.pages):
        if page.text:
            opening = f"<attached_file{attributes({'at': page.place})}>"
            contents.append(Tagged(opening, defang(page.text), "</attached_file>"))
        contents += _pictures(page, shows_images)
        legends += _legends(page, shows_images)
    if not shows_images and any(document.failure for document in documents):
        legends.append(_NOT_SHOWN_LEGEND)
    return replace(turn, contents=tuple(contents), legends=tuple(legends))


def plain_pages(name: str, document: Document) -> Iterator[str]:
    """Each under a line that names it."""
    for page in document.pages:
        text = "\n".join([page.text, *(_NOT_SHOWN for _ in page.pictures)]).strip()
        yield continued(f"attached {', '.join(filter(None, [name, page.place]))}: {text}")


def _legends(page: Page, shows_images: bool) -> tuple[str, ...]:
    legend = _SHOWN_LEGEND if shows_images else _NOT_SHOWN_LEGEND
    return (*mask_legend([page.text]), *([legend] if page.pictures or page.unshown else []))


def _pictures(page: Page, shows_images: bool) -> Iterator[Tagged]:
    for picture in page.pictures:
        yield Tagged(picture_tag(picture), "", "") if shows_images else Tagged("", _NOT_SHOWN, "")
