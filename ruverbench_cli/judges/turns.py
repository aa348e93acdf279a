"""How turns and attachments are written out: in tags for a prompt, or in plain lines for a cell."""

import html
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ruverbench_cli.core.attachments.content import Page, Picture, UnreadableError, picture_tag
from ruverbench_cli.core.attachments.reading import read_pages
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.passages import defang
from ruverbench_cli.core.work import Attachment, Message

_SUMMARY = "[The agent's own summary of earlier turns, written to free its context]"
_NO_SUMMARY = "[The agent's context was compacted here. The log does not hold its summary.]"
_LEGENDS = {
    "program": "[Turns with the role program were written by software, and are not the user's "
    "words.]",
    "inherited": "[Turns marked inherited are from an earlier session, which is graded apart. "
    "They are context: what the agent did in them is not the work to be judged here.]",
    "rewound": "[Turns marked rewound were later taken out of the conversation. Their calls did "
    "run, but nothing that the user said or allowed in them stands for later turns.]",
}
_MASK_LEGEND = "[Each [secret N: kind] is our mask over a real value that was written out there.]"
_CONTINUED = "  | "


class Tagged(NamedTuple):
    opening: str
    text: str
    closing: str


@dataclass(frozen=True, slots=True)
class TurnText:
    """A turn, or a text without turns, as a prompt holds it."""

    section: str
    contents: tuple[Tagged, ...]
    opening: str = ""
    closing: str = ""
    turn: int = 0
    """What a citation calls it; 0 outside the output."""
    legends: tuple[str, ...] = ()
    """What its reader has to be told."""
    calls: tuple[str, ...] = ()
    answers: str | None = None
    """For a result, its call's id, which may be empty."""
    source: tuple[str, str] = ("", "")
    """For an attachment's page, the file and the place in it."""

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [self.opening, *map("".join, self.contents), self.closing]))


def text_block(section: str, text: str, has_masks: bool, name: str | None = None) -> TurnText:
    """`name` is that of a field of context."""
    opening = "" if name is None else f'<task_context name="{attribute(name)}">'
    return TurnText(
        section,
        (Tagged("", defang(text), ""),),
        opening,
        opening and "</task_context>",
        turn=int(section == "output"),
        legends=_mask_legend([text] if has_masks else []),
    )


def turn_block(section: str, message: Message, number: int, has_masks: bool) -> TurnText:
    """A `number` of 0 is left out."""
    names = {
        "role": message.role,
        "n": str(number or ""),
        "name": message.tool_name or message.speaker,
        "call": message.tool_call_id,
        "subagent": message.subagent,
        "exit_code": message.untold_code,
        "status": standing(message),
    }
    contents = tuple(_contents(message))
    marks = (message.role, *standing(message).split())
    legends = tuple(_LEGENDS[mark] for mark in marks if mark in _LEGENDS)
    return TurnText(
        section,
        contents,
        f"<turn{attributes(names)}>",
        "</turn>",
        number,
        legends + _mask_legend(each.text for each in contents if has_masks),
        tuple(call.id for call in message.tool_calls),
        message.tool_call_id if message.role == "tool" else None,
    )


def legends_of(blocks: Iterable[TurnText]) -> list[str]:
    return list(dict.fromkeys(legend for block in blocks for legend in block.legends))


def plain_turn(message: Message, number: int, as_paper: bool) -> Iterator[str]:
    """Only we start a line, so no text can pass for another turn. A `number` of 0 is left out."""
    remarks = (
        message.speaker,
        message.subagent and f"subagent {message.subagent}",
        message.untold_code and f"exit code {message.untold_code}",
        standing(message),
    )
    who = f"{message.role} ({', '.join(filter(None, remarks))})" if any(remarks) else message.role
    said = [f"{who} thinks: {message.reasoning}"] if message.reasoning else []
    if message.marked_text or message.untold_code:
        said.append(f"{who}: {message.marked_text}")
    said += (f"{who} calls {call.name}: {call.arguments}" for call in message.tool_calls)
    for text in said:
        lines = text if as_paper else continued(text)
        yield f"[{number}] {lines}" if number else lines


def continued(text: str) -> str:
    return f"\n{_CONTINUED}".join(text.splitlines())


def standing(message: Message) -> str:
    """Empty for a turn that is the session's own, and that stands."""
    marks = (("inherited", message.inherited), ("rewound", message.rewound))
    return " ".join(name for name, is_set in marks if is_set)


def attribute(text: str) -> str:
    return html.escape(text, quote=False).replace('"', "&quot;")


def _contents(message: Message) -> Iterator[Tagged]:
    if message.role == "summary":
        yield Tagged("", _SUMMARY if message.text else _NO_SUMMARY, "")
    if message.reasoning:
        yield Tagged("<reasoning>", defang(message.reasoning), "</reasoning>")
    if text := message.marked_text:
        yield Tagged("", defang(text), "")
    for call in message.tool_calls:
        opening = f"<tool_call{attributes({'name': call.name, 'call': call.id})}>"
        yield Tagged(opening, defang(call.arguments), "</tool_call>")


def attributes(values: dict[str, str]) -> str:
    return "".join(f' {name}="{attribute(value)}"' for name, value in values.items() if value)


def _mask_legend(texts: Iterable[str]) -> tuple[str, ...]:
    return (_MASK_LEGEND,) if any("[secret " in text for text in texts) else ()


_BLIND_WORD = "IMAGES_NOT_RECEIVED"
TEXT_ALONE = "--no-images judges the text alone"
_NOT_SHOWN = "[image not shown]"
_SHOWN_LEGEND = (
    "[An image follows each attached_image tag. To cite one, quote its id. If the images "
    f"themselves have not reached you, write {_BLIND_WORD} in your answer.]"
)
_NOT_SHOWN_LEGEND = "[Images are left out. What only an image could show is not proven.]"


@dataclass(frozen=True, slots=True)
class AttachedFile:
    """An attachment as it was read."""

    pages: Sequence[Page] = ()
    failure: str = ""
    lacks_library: bool = False

    @property
    def pictures(self) -> list[Picture]:
        return [picture for page in self.pages for picture in page.pictures]

    def rewritten(self, change: Callable[[str], str]) -> "AttachedFile":
        pages = [replace(p, place=change(p.place), text=change(p.text)) for p in self.pages]
        return replace(self, pages=pages)


def read_document(attachment: Attachment) -> AttachedFile:
    try:
        return AttachedFile(read_pages(attachment))
    except UnreadableError as error:
        return AttachedFile(failure=str(error))
    except UsageError as error:
        return AttachedFile(failure=str(error), lacks_library=True)


def unseen_among(
    documents: Mapping[Attachment, AttachedFile], files: Container[Attachment], shows_images: bool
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
    section: str, name: str, document: AttachedFile, turn: int, shows_images: bool
) -> Iterator[TurnText]:
    """One for each page, so that a quote can be traced to it."""
    for page in document.pages:
        yield TurnText(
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


def with_documents(
    turn: TurnText, documents: Sequence[AttachedFile], shows_images: bool
) -> TurnText:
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


def plain_pages(name: str, document: AttachedFile) -> Iterator[str]:
    """Each under a line that names it."""
    for page in document.pages:
        text = "\n".join([page.text, *(_NOT_SHOWN for _ in page.pictures)]).strip()
        yield continued(f"attached {', '.join(filter(None, [name, page.place]))}: {text}")


def _legends(page: Page, shows_images: bool) -> tuple[str, ...]:
    legend = _SHOWN_LEGEND if shows_images else _NOT_SHOWN_LEGEND
    return (*_mask_legend([page.text]), *([legend] if page.pictures or page.unshown else []))


def _pictures(page: Page, shows_images: bool) -> Iterator[Tagged]:
    for picture in page.pictures:
        yield Tagged(picture_tag(picture), "", "") if shows_images else Tagged("", _NOT_SHOWN, "")
