"""A log that is too long for one prompt: evidence from each part, and then one decision.

No rule could join verdicts on the parts: a ban needs all of them, a duty any one, and a rule about
order two at once.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from ruverbench_cli.core import identities
from ruverbench_cli.core.attachments.content import weight
from ruverbench_cli.core.passages import defang
from ruverbench_cli.core.records import Citation, Criterion, Verdict
from ruverbench_cli.judges import wording
from ruverbench_cli.judges.chat import ChatJudge, criterion_block
from ruverbench_cli.judges.citations import Quotable
from ruverbench_cli.judges.judge import Answers, Call, Dossier, Evidence, Part, Ruling, Step
from ruverbench_cli.judges.splitting import joined, split
from ruverbench_cli.judges.turns import (
    Tagged,
    TurnText,
    attribute,
    file_opening,
    legends_of,
    section_of,
    without_picture_legend,
)
from ruverbench_cli.judges.view import LEAST_JUDGED_CHARS, Excerpt, NoRoomError, View
from ruverbench_cli.models.calls import ChatRequest

_MOST_GROWTH = 3
"""How many times longer tags and masks can make a case's text."""
_MOST_DIVISION = 6
"""No text is that much denser than the rest, so such a refusal has another cause."""
_LEAST_REDUCTION = 0.95
_EXPECTED_EVIDENCE_CHARS = 200
"""For each part and criterion, in a dry run."""
_MOST_PICTURE_CHARS = 300_000
"""By `weight`: at most 75 images, or some 40 pages. Providers take 100 in a request, and 20 MB."""
_CALL_ID = re.compile(r' call="[^"]*"')
_Item = TypeVar("_Item")


class PartsJudge(ChatJudge):
    """The chat judge of a user's own tasks. A case that fits is judged whole."""

    divides = True

    @cached_property
    def prompt_hash(self) -> str:
        return identities.digest(self.wording.hash, wording.PARTS_REVISION)

    def asking(self, view: View, criteria: Sequence[Criterion], answers: Answers) -> Iterator[Step]:
        calls = list(self.calls(view, criteria, answers))
        view, most = view.under(self.policy), self.most_chars(calls[0].text_key, answers)
        if view.case.has_attachments and _picture_chars(view) > _MOST_PICTURE_CHARS:
            most = min(most or _MOST_PICTURE_CHARS, _MOST_PICTURE_CHARS)
        was_refused = calls[0].text_key in answers.notebook.limit(self.model).overflowed
        if most is None or self._fit(view, calls, most, was_refused):
            yield from calls
        elif self.policy.shorten:
            is_learnt = most != self.settings.max_prompt_chars
            yield from (replace(call, max_chars=most if is_learnt else None) for call in calls)
        else:
            yield from _LongCase(self, view, answers, most, was_refused).steps(criteria)

    def foreseen(
        self, view: View, criteria: Sequence[Criterion], answers: Answers, at_worst: bool
    ) -> Iterator[Call]:
        calls = list(super().foreseen(view, criteria, answers, at_worst))
        yield from calls
        if parts := [call for call in calls if call.part_key]:
            waiting = tuple(dict.fromkeys(c for call in parts for c in call.criteria))
            filler = "." * _EXPECTED_EVIDENCE_CHARS * sum(len(call.criteria) for call in parts)
            dossier = Dossier("", {"input": "", "tools": "", "output": filler}, len(parts), {})
            yield replace(parts[0], criteria=waiting, portion=dossier)

    def request(self, view: View, call: Call) -> tuple[ChatRequest, Excerpt]:
        if call.portion is None:
            return super().request(view, call)
        excerpt = view.tagged(self.sections)
        if isinstance(call.portion, Dossier):
            pieces = self.filled(view, call.portion.texts, call)
            return self.request_for(view, call, pieces, excerpt)
        prompt = self.part_prompt(view, call.portion.text, call.criteria)
        request = ChatRequest(
            call.request_hash,
            messages=[{"role": "user", "content": prompt}],
            temperature=self.identity.temperature,
            sample=call.sample,
            schema=wording.evidence_schema([each.id for each in call.criteria]),
            can_be_divided=True,
            pictures=view.pictures_in(prompt),
        )
        return request, replace(excerpt, prompt_chars=weight(prompt))

    def layout(self, call: Call) -> Sequence[str]:
        return self._deciding_layout if call.portion else super().layout(call)

    @cached_property
    def _deciding_layout(self) -> Sequence[str]:
        """A template serves for both kinds of call."""
        if self.settings.template:
            return self.wording.pieces
        return self.as_set(wording.deciding_wording(self.settings.prompt_style)).pieces

    def part_prompt(self, view: View, text: str, criteria: Sequence[Criterion]) -> str:
        guidance = self.settings.guidance and wording.guidance_text(self.settings.guidance)
        asked = "\n".join(criterion_block(view.criterion(each)) for each in criteria)
        return f"{text}\n\n{guidance or ''}{wording.EVIDENCE_FORMAT}\n\n{asked}"

    def most_chars(self, text_key: str, answers: Answers) -> int | None:
        """Of a prompt that holds this text."""
        return answers.notebook.limit(self.model).allowed(text_key, self.settings.max_prompt_chars)

    def _fit(self, view: View, calls: Sequence[Call], most: int, was_refused: bool) -> bool:
        """A case that is far below the limit is not read to find that out."""
        blank = dict.fromkeys(["input", "context", "tools", "output"], " ")
        rest = max(sum(map(len, self.filled(None, blank, call))) for call in calls)
        is_short = 0 < _MOST_GROWTH * view.case.chars <= most - rest
        if is_short and not (was_refused or view.case.has_attachments):
            return True
        texts = view.tagged(self.sections).texts
        return all(sum(map(weight, self.filled(view, texts, call))) <= most for call in calls)


@dataclass(frozen=True, slots=True)
class _Entry:
    """A quote or a note, as the deciding call reads it."""

    text: str
    turns: range


@dataclass
class _Gathered:
    """On one criterion."""

    entries: list[_Entry] = field(default_factory=list)
    used: list[Evidence] = field(default_factory=list)

    @property
    def chars(self) -> int:
        return sum(len(entry.text) + 1 for entry in self.entries)


class _LongCase:
    def __init__(
        self, judge: PartsJudge, view: View, answers: Answers, most: int, was_refused: bool
    ) -> None:
        self._judge, self._view, self._answers, self._most = judge, view, answers, most
        shown = {*judge.sections, "context"}
        self._blocks = {
            name: own if section_of(name) in shown else [] for name, own in view.blocks.items()
        }
        self._parts, self._was_refused = 0, was_refused
        self._limit = answers.notebook.limit(judge.model)

    def steps(self, criteria: Sequence[Criterion]) -> Iterator[Step]:
        try:
            groups, parts = self._divided()
        except NoRoomError:
            self._limit.has_failed |= self._was_refused
            yield from (self._failure(each, "leaves no room for the text") for each in criteria)
            return
        self._parts, due = len(parts), set(criteria)
        calls = [
            call
            for part in parts
            for group in groups
            for call in self._unread(part, [each for each in group if each in due])
        ]
        yield from calls
        # The decision waits for all, so that it is one call.
        if not calls:
            yield from self._decisions({c: self._gathered(c, parts) for c in criteria}, self._most)

    @cached_property
    def _callers(self) -> dict[str, int]:
        """The turn of each call, by its id."""
        return {name: each.turn for each in self._blocks["output"] for name in each.calls if name}

    def _divided(self) -> tuple[list[list[Criterion]], list[Part]]:
        """By all of the case's criteria, due or not, so that a resumed run cuts the same parts."""
        judge, view = self._judge, self._view
        bare = len(judge.part_prompt(view, wording.OF_A_PART, []))

        def size(criterion: Criterion) -> int:
            return len(criterion_block(view.criterion(criterion))) + 1

        # Past two thirds of a prompt, it is cheaper to send the log once for each half of them.
        groups = _packed(view.case.criteria, size, (self._most - bare) * 2 // 3)
        rest = bare + max(sum(map(size, group)) for group in groups)
        return groups, list(self._parts_of(None, self._most, rest))

    def _parts_of(self, blocks: Sequence[TurnText] | None, most: int, rest: int) -> Iterator[Part]:
        """A part that the server has turned away is divided again. None stands for all."""
        repeated, divided = self._briefing((self._most - rest) // 4)
        opening = f"{joined(repeated)}\n" if repeated else ""
        for own in split(divided if blocks is None else blocks, most - rest - weight(opening)):
            turns = range(own[0].turn, max(each.turn for each in (*repeated, *own)) + 1)
            part = self._part(f"{wording.OF_A_PART}{opening}{joined(own)}", turns)
            allowed = self._judge.most_chars(part.key, self._answers)
            if weight(part.text) > most and part.key in self._limit.overflowed:
                raise NoRoomError  # a single picture
            if allowed is None or allowed >= most:
                yield part
                continue
            self._was_refused = True
            if allowed < self._most // _MOST_DIVISION:
                raise NoRoomError
            yield from self._parts_of(own, allowed, rest)

    def _briefing(self, room: int) -> tuple[list[TurnText], list[TurnText]]:
        """The sections that are short enough for every part to repeat, and all the other text.

        A short output is among them where it is the task or a reference that is long.
        """
        repeated: list[TurnText] = []
        divided: list[TurnText] = []
        for name, blocks in self._blocks.items():
            own_room = room if section_of(name) != "output" else 2 * room if divided else 0
            is_short = weight(joined([*repeated, *blocks])) <= own_room
            (repeated if is_short else divided).extend(blocks)
        return repeated, divided

    def _part(self, text: str, turns: range) -> Part:
        return Part(identities.part_key(self._judge.identity, text), text, turns)

    def _unread(self, part: Part, criteria: Sequence[Criterion]) -> Iterator[Call]:
        if lacking := tuple(each for each in criteria if not self._evidence(part, each)):
            yield self._call(lacking, part)

    def _evidence(self, part: Part, criterion: Criterion) -> Evidence | None:
        return self._answers.notebook.evidence_on(
            self._judge, part.key, self._answers.sample, criterion
        )

    def _gathered(self, criterion: Criterion, parts: Sequence[Part]) -> _Gathered:
        gathered, output = _Gathered(), self._blocks["output"]
        for part in parts:
            evidence = self._evidence(part, criterion)
            assert evidence, "every part has been read"
            found, unfound = self._view.quotable.checked(evidence.citations, part.turns)
            gathered.used.append(replace(evidence, unfound=unfound))
            # A quote that was copied wrongly may still be about something that happened.
            if evidence.note or unfound:
                note = wording.reader_note(_turns_name(part.turns), evidence.note, unfound)
                gathered.entries.append(_Entry(note, part.turns))
            for citation in sorted(found, key=lambda each: each["turn"]):
                number, quote = citation["turn"], citation["quote"]
                if file := citation.get("file"):
                    opening = file_opening(file, citation.get("place", ""), is_tasks=not number)
                    text = f"{opening}{defang(quote)}</attached_file>"
                elif number:
                    text = _in_its_tags(quote, output[number - 1], self._callers)
                else:
                    text = f"<task>{defang(quote)}</task>"
                gathered.entries.append(_Entry(text, range(number, number + 1)))
        return gathered

    def _decisions(self, gathered: dict[Criterion, _Gathered], most: int) -> Iterator[Step]:
        """One call, unless the evidence on all of the criteria is too long for it."""
        for group in self._deciding_groups(gathered, most):
            call = self._deciding_call(group, most)
            allowed = min(most, self._judge.most_chars(call.text_key, self._answers) or most)
            if self._size(call) <= allowed:
                yield call
            elif allowed < most:
                yield from self._decisions(group, allowed)
            else:
                (only,) = group.items()
                yield from self._reduction(*only, most)

    def _deciding_groups(
        self, gathered: dict[Criterion, _Gathered], most: int
    ) -> Iterator[dict[Criterion, _Gathered]]:
        """Halved until each fits, or is a single criterion."""
        if len(gathered) == 1 or self._size(self._deciding_call(gathered, most)) <= most:
            yield gathered
            return
        items, middle = list(gathered.items()), len(gathered) // 2
        for half in items[:middle], items[middle:]:
            yield from self._deciding_groups(dict(half), most)

    def _reduction(self, criterion: Criterion, gathered: _Gathered, most: int) -> Iterator[Step]:
        """The evidence is read in parts, as the log was."""
        try:
            parts = list(self._evidence_parts(criterion, gathered.entries, most))
        except NoRoomError:
            parts = []
        if calls := [call for part in parts for call in self._unread(part, [criterion])]:
            yield from calls
            return
        reduced = self._gathered(criterion, parts)
        if not parts or reduced.chars > _LEAST_REDUCTION * gathered.chars:
            yield self._failure(criterion, "cannot hold the evidence from its parts")
        else:
            reduced.used[:0] = gathered.used
            yield from self._decisions({criterion: reduced}, most)

    def _evidence_parts(
        self, criterion: Criterion, entries: Sequence[_Entry], most: int
    ) -> Iterator[Part]:
        room = most - len(self._judge.part_prompt(self._view, wording.OF_EVIDENCE, [criterion]))
        if room < LEAST_JUDGED_CHARS or any(len(entry.text) >= room for entry in entries):
            raise NoRoomError
        for own in _packed(entries, lambda entry: len(entry.text) + 1, room):
            turns = range(min(e.turns.start for e in own), max(e.turns.stop for e in own))
            part = self._part(wording.OF_EVIDENCE + "\n".join(e.text for e in own), turns)
            allowed = self._judge.most_chars(part.key, self._answers)
            if allowed is not None and allowed < most:
                yield from self._evidence_parts(criterion, own, allowed)
            else:
                yield part

    def _deciding_call(self, gathered: dict[Criterion, _Gathered], most: int) -> Call:
        """A task that would take over a quarter of it is known from the parts' quotes alone."""
        shown = self._briefing(most // 4)[0]
        whole = self._view.tagged(self._judge.sections).texts
        texts = {name: text and wording.READ_IN_PARTS for name, text in whole.items()}
        for name in texts:
            own = [block for block in shown if section_of(block.section) == name]
            if len(own) == sum(len(b) for n, b in self._blocks.items() if section_of(n) == name):
                texts[name] = whole[name]
            elif own:
                texts[name] = "\n".join([*legends_of(own), *(b.text for b in own), texts[name]])
        is_shown = texts["output"] != wording.READ_IN_PARTS
        legends = without_picture_legend(legends_of(self._blocks["output"]))
        lines = [texts["output"]] if is_shown else legends
        lines.append(wording.OF_ALL_PARTS)
        for criterion, found in gathered.items():
            lines.append(f'\nEvidence on the criterion "{attribute(criterion.id)}":')
            lines += [entry.text for entry in found.entries] or [wording.NO_EVIDENCE]
        texts["output"] = "\n".join(lines)
        used = {criterion.id: own.used for criterion, own in gathered.items()}
        key = identities.part_key(self._judge.identity, texts)
        return self._call(tuple(gathered), Dossier(key, texts, self._parts, used))

    def _size(self, call: Call) -> int:
        assert isinstance(call.portion, Dossier)
        return sum(map(weight, self._judge.filled(self._view, call.portion.texts, call)))

    def _call(self, criteria: tuple[Criterion, ...], portion: Part | Dossier) -> Call:
        return Call(self._judge, self._view.case, criteria, self._answers.sample, portion=portion)

    def _failure(self, criterion: Criterion, problem: str) -> Ruling:
        cause = self._limit.cause
        is_set = self._most == self._judge.settings.max_prompt_chars
        limit = "--max-prompt-chars" if is_set else "the judge's context"
        error = f"{limit} {problem}" + (f" ({cause})" if cause and not is_set else "")
        return Ruling(
            self._judge, criterion, Verdict(None, "too_long", error=error), self._answers.sample
        )


def _picture_chars(view: View) -> int:
    texts = view.tagged().texts.values()
    return sum(weight(text) - len(text) for text in texts)


def _packed(items: Sequence[_Item], size: Callable[[_Item], int], room: int) -> list[list[_Item]]:
    """In order. An item that is larger than the room stands alone."""
    groups: list[list[_Item]] = []
    used = 0
    for item in items:
        if not groups or used + size(item) > room:
            groups.append([])
            used = 0
        groups[-1].append(item)
        used += size(item)
    return groups


def _in_its_tags(quote: str, block: TurnText, callers: Mapping[str, int]) -> str:
    """So that the judge knows who said it, and a command that ran from one that was spoken of."""
    # A quote may start with a call's own tag. Calls come last, and are looked in first.
    texts = ["".join(each) for each in block.contents]
    found, _ = Quotable(texts, []).checked([Citation(turn=len(texts), quote=quote)])
    opening, _, closing = block.contents[found[0]["turn"] - 1] if found else Tagged("", "", "")
    quote = quote.removeprefix(opening).removesuffix(closing)
    tags = _CALL_ID.sub("", (block.opening or '<turn n="1">') + opening)
    if caller := callers.get(block.answers or ""):
        tags = tags.replace(">", f' result_of="{caller}">', 1)
    return f"{tags}{defang(quote)}{closing}</turn>"


def _turns_name(turns: range) -> str:
    first, last = max(1, turns.start), turns.stop - 1
    if not last:
        return "the task or its context"
    return f"turn {first}" if first == last else f"turns {first} to {last}"
