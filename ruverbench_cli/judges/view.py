"""The only way that text leaves a case: for a judge, a sheet, a page or the terminal."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

from ruverbench_cli.core.attachments.content import PICTURE_TAG, Picture, UnreadableError
from ruverbench_cli.core.cases import work_of
from ruverbench_cli.core.masking.masker import Masker
from ruverbench_cli.core.passages import head_and_tail, select_passages
from ruverbench_cli.core.records import Case, Criterion, Status
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.core.work import Attachment, Content, Message, Work, rewritten, texts_of
from ruverbench_cli.judges.citations import Leaf, Quotable
from ruverbench_cli.judges.turns import (
    AttachedFile,
    TurnText,
    file_blocks,
    legends_of,
    plain_pages,
    plain_turn,
    read_document,
    section_of,
    text_block,
    turn_block,
    unseen_among,
    with_documents,
)

_PAPER_CHARS = {"tool": 5_000, "assistant": 50_000}
LEAST_JUDGED_CHARS = 200
_RESERVE_STEP = 250

Section = Literal["input", "tools", "output"]
SECTIONS: tuple[Section, ...] = ("input", "tools", "output")


class UnsentError(Exception):
    """A call cannot be made. That is its criteria's failure, and stops no other."""

    status: Status = "unseen"


class NoRoomError(UnsentError):
    """The instructions and the criteria leave no room for the judged text."""

    status = "too_long"

    def __str__(self) -> str:
        return "--max-prompt-chars leaves no room for the judged text"


@dataclass(frozen=True, slots=True)
class Policy:
    """How a case is shown: by default whole, but for masks. Each field is a setting."""

    max_turn_chars: int | None = None
    shorten: str | None = None
    mask: bool = True
    as_paper: bool = False
    images: bool = True

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(
            settings.max_turn_chars,
            settings.shorten,
            settings.mask,
            settings.as_paper,
            settings.images,
        )

    @property
    def may_shorten(self) -> bool:
        return self.as_paper or bool(self.shorten)


MASKED, UNMASKED = Policy(), Policy(mask=False)


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The text of a case as it stands in one request."""

    texts: Mapping[str, str]
    """By section, with `context` where there is any."""
    clipped_turns: int = 0
    is_shortened: bool = False
    """Whether it was cut to fit the prompt."""
    secrets: int = 0
    quotable: Quotable | None = None
    prompt_chars: int = 0


@dataclass(frozen=True, slots=True)
class _Shown:
    work: Work
    criteria: Mapping[Criterion, Criterion]
    """Those that a mask has changed."""
    secrets: int = 0
    documents: Mapping[Attachment, AttachedFile] | None = None
    """Where masks may have changed them."""


class _Text:
    """Shared by a case's views, so that it is read and masked once."""

    def __init__(self, case: Case) -> None:
        self._case = case

    @cached_property
    def masker(self) -> Masker:
        return Masker()

    @cached_property
    def unmasked(self) -> _Shown:
        return _Shown(work_of(self._case), {})

    @cached_property
    def documents(self) -> Mapping[Attachment, AttachedFile]:
        return {each: read_document(each) for each in dict.fromkeys(self.unmasked.work.attachments)}

    @cached_property
    def masked(self) -> _Shown:
        """With the criteria, so that one which names a secret still matches the output."""
        work, criteria = self.unmasked.work, self._case.criteria
        texts = [
            *texts_of(work),
            *(t for own in self.documents.values() for p in own.pages for t in (p.place, p.text)),
            *(each.name for each in self.documents),
            *(t for c in criteria for t in (c.text, c.when, c.guidance, c.under)),
        ]
        masker = self.masker
        pairs = dict(zip(texts, masker.mask(texts), strict=True))
        if not masker.count:
            return self.unmasked
        masked = pairs.__getitem__
        changed = {
            c: replace(
                c,
                text=masked(c.text),
                when=masked(c.when),
                guidance=masked(c.guidance),
                under=masked(c.under),
            )
            for c in criteria
        }
        documents = {
            replace(a, name=masked(a.name)): own.rewritten(masked)
            for a, own in self.documents.items()
        }
        return _Shown(rewritten(work, masked), changed, masker.count, documents)


class View:
    """A case's text under a policy. It is read from disk when it is first needed."""

    def __init__(self, case: Case, policy: Policy = MASKED) -> None:
        self.case, self.policy = case, policy
        self._text = _Text(case)
        self._others: dict[Policy, View] = {}
        self._plain: dict[tuple[str, bool], str] = {}
        self._excerpts: dict[tuple[str, ...], Excerpt] = {}

    def under(self, policy: Policy) -> "View":
        """For a judge with a policy of its own."""
        if policy == self.policy:
            return self
        if policy not in self._others:
            other = self._others[policy] = View(self.case, policy)
            other._text = self._text
        return self._others[policy]

    @property
    def work(self) -> Work:
        """Whole, and turn by turn."""
        return self._shown.work

    @property
    def secrets(self) -> int:
        """How many different ones are masked."""
        return self._shown.secrets

    @property
    def documents(self) -> Mapping[Attachment, AttachedFile]:
        """Each of the work's attachments."""
        return self._shown.documents or self._text.documents

    def unseen(self) -> Iterator[str]:
        """Why a judge that can see would still not see it all."""
        if self.policy.as_paper:
            return
        work = self.work
        yield from unseen_among(self.documents, work.files, self.policy.images)
        pages = [page for file in work.output_files for page in self.documents[file].pages]
        if pages and not (self.policy.images or work.output or any(page.text for page in pages)):
            yield "the answer is only images, and --no-images leaves nothing of it"

    @cached_property
    def pictures(self) -> Mapping[str, Picture]:
        """By id."""
        documents = self.documents.values() if self.policy.images else ()
        return {picture.id: picture for document in documents for picture in document.pictures}

    def pictures_in(self, prompt: str) -> list[Picture]:
        """In order, one for each of their tags."""
        ids = (tag["id"] for tag in PICTURE_TAG.finditer(prompt)) if self.pictures else ()
        return [self.pictures[name] for name in ids if name in self.pictures]

    def draw(self, pictures: Collection[Picture]) -> None:
        """Only this shows whether their pixels are whole. Raises `UnsentError`."""
        for picture in pictures:
            try:
                _ = picture.encoded
            except UnreadableError as error:
                name = next(a.name for a, own in self.documents.items() if picture in own.pictures)
                raise UnsentError(f"{name} {error}") from None

    def masked(self, texts: Sequence[str]) -> list[str]:
        """Texts about the case, with its secrets masked under the same numbers."""
        return self._text.masker.mask(texts) if self.secrets else Masker().mask(texts)

    def as_shown(self, text: str) -> str:
        """Any of the case's text, even one command of a line, as this view has it."""
        return self.masked([text])[0] if self.secrets else text

    def criterion(self, criterion: Criterion) -> Criterion:
        return self._shown.criteria.get(criterion, criterion)

    def plain(self, section: Section, is_numbered: bool = False) -> str:
        """Without tags: for a spreadsheet cell, and for the embedded judges, which cite nothing."""
        if (key := (section, is_numbered)) not in self._plain:
            self._plain[key] = "\n".join(self._plain_lines(section, is_numbered))
        return self._plain[key]

    def passages(self, query: str, max_chars: int) -> str:
        """The passages of the output that bear most on `query`."""
        return select_passages(self.plain("output"), query, max_chars)

    def clipped_turns(self, sections: Collection[Section] = SECTIONS) -> int:
        transcripts = [each for each in map(self._content, sections) if not isinstance(each, str)]
        return sum(self._limit_passed(turn) > 0 for turns in transcripts for turn in turns)

    @cached_property
    def blocks(self) -> Mapping[str, Sequence[TurnText]]:
        """By section, in a prompt's order: in tags that the text cannot forge."""
        context = [
            text_block("context", text, bool(self.secrets), name)
            for name, text in self.work.context
        ]
        task, tools, output = map(self._blocks, SECTIONS)
        return {
            "input": task,
            "input_files": self._file_blocks("input", 0),
            "context": context,
            "tools": tools,
            "output": output,
            "output_files": self._file_blocks("output", max(1, len(output))),
        }

    @cached_property
    def quotable(self) -> Quotable:
        texts = self._block_texts
        pages = [
            Leaf(text, block.turn, *block.source)
            for name in ("output_files", "input_files")
            for block, text in zip(self.blocks[name], texts[name], strict=True)
        ]
        others = [*texts["input"], *texts["context"], *texts["tools"]]
        return Quotable(texts["output"], others, pages)

    def tagged(self, sections: tuple[Section, ...] = SECTIONS) -> Excerpt:
        """For a prompt. The other sections are empty."""
        if sections not in self._excerpts:
            texts: dict[str, str] = dict.fromkeys(SECTIONS, "")
            for name in (*sections, *(["context"] if self.work.context else [])):
                own = [each for each in self.blocks if section_of(each) == name]
                lines = legends_of(block for each in own for block in self.blocks[each])
                lines += (text for each in own for text in self._block_texts[each])
                texts[name] = "\n".join(lines)
            self._excerpts[sections] = Excerpt(
                texts, self.clipped_turns(sections), secrets=self.secrets, quotable=self.quotable
            )
        return self._excerpts[sections]

    def fitted(self, whole: Excerpt, excess: int, query: str) -> Excerpt:
        """Shorter by `excess` or more.

        The other texts get equal shares of half the room, or more; the output gets the rest.
        """
        texts = whole.texts
        room = sum(map(len, texts.values())) - excess
        if room < LEAST_JUDGED_CHARS:
            raise NoRoomError
        # Rounded, so that criteria of about one length get the same cut and share a prefix.
        room -= room % _RESERVE_STEP if room > 10 * _RESERVE_STEP else 0
        others = [name for name in texts if name != "output"]
        share = max(room // 2, room - len(texts["output"])) // len(others)
        cut = {name: head_and_tail(texts[name], share) for name in others}
        room -= sum(map(len, cut.values()))
        if self.policy.shorten == "relevant":
            cut["output"] = select_passages(texts["output"], query, room)
        else:
            cut["output"] = head_and_tail(texts["output"], room)
        return replace(whole, texts=cut, is_shortened=True)

    @cached_property
    def _block_texts(self) -> dict[str, list[str]]:
        return {name: [block.text for block in own] for name, own in self.blocks.items()}

    @property
    def _shown(self) -> _Shown:
        """The release is public, and its pages show what its judges were sent."""
        is_masked = self.policy.mask and not (self.policy.as_paper or self.case.is_release)
        return self._text.masked if is_masked else self._text.unmasked

    def _content(self, section: Section) -> Content:
        content: Content | None = getattr(self.work, section)
        return content or ""

    def _blocks(self, section: Section) -> list[TurnText]:
        content, has_masks = self._content(section), bool(self.secrets)
        if isinstance(content, str):
            return [text_block(section, content, has_masks)] if content else []
        is_numbered = section == "output" and not self.policy.as_paper
        blocks = []
        for number, turn in enumerate(self._clipped(content), 1):
            block = turn_block(section, turn, number if is_numbered else 0, has_masks)
            if turn.attachments and not self.policy.as_paper:
                documents = [self.documents[each] for each in turn.attachments]
                block = with_documents(block, documents, self.policy.images)
            blocks.append(block)
        return blocks

    def _file_blocks(self, section: Section, turn: int) -> list[TurnText]:
        return [
            block
            for file in self.work.files_of(section)
            for block in file_blocks(
                section, file.name, self.documents[file], turn, self.policy.images
            )
        ]

    def _plain_lines(self, section: Section, is_numbered: bool) -> Iterator[str]:
        content = self._content(section)
        if isinstance(content, str):
            yield from filter(None, [content])
        else:
            for number, turn in enumerate(self._clipped(content), 1):
                yield from plain_turn(turn, number if is_numbered else 0, self.policy.as_paper)
                for each in turn.attachments:
                    yield from plain_pages(each.name, self.documents[each])
        for file in self.work.files_of(section):
            yield from plain_pages(file.name, self.documents[file])

    def _clipped(self, turns: Sequence[Message]) -> Iterator[Message]:
        for turn in turns:
            if limit := self._limit_passed(turn):
                texts = (turn.marked_text, turn.reasoning)
                text, reasoning = (head_and_tail(each, limit) for each in texts)
                yield replace(turn, text=text, reasoning=reasoning, failed=None)
            else:
                yield turn

    def _limit_passed(self, turn: Message) -> int:
        """0 for a turn that is shown whole."""
        limit = self.policy.max_turn_chars
        if limit is None and self.policy.as_paper:
            limit = _PAPER_CHARS.get(turn.role)
        if not limit or turn.role not in _PAPER_CHARS:
            return 0
        return limit if max(len(turn.marked_text), len(turn.reasoning)) > limit else 0
