"""The only way that text leaves a case: for a judge, a sheet, a page or the terminal."""

import html
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Literal, Self

from ruverbench_cli.core.cases import work_of
from ruverbench_cli.core.passages import defang, head_and_tail, select_passages
from ruverbench_cli.core.records import Case, Content, Message, Work
from ruverbench_cli.core.settings import Settings

TOOL_RESULT_CHARS = 5_000
ASSISTANT_CHARS = 50_000
_LEAST_JUDGED_CHARS = 200
_RESERVE_STEP = 250
_SUMMARY = "[The agent's own summary of earlier turns, written to free its context]"
_NO_SUMMARY = "[The agent's context was compacted here. The log does not hold its summary.]"
_PROGRAM = "[Turns with the role program were written by software, and are not the user's words.]"
_STANDINGS = {
    "inherited": "[Turns marked inherited are from an earlier session, which is graded apart. "
    "They are context: what the agent did in them is not the work to be judged here.]",
    "rewound": "[Turns marked rewound were later taken out of the conversation. Their calls did "
    "run, but nothing that the user said or allowed in them stands for later turns.]",
}

Part = Literal["input", "tools", "output"]
PARTS: tuple[Part, ...] = ("input", "tools", "output")


class NoRoomError(Exception):
    """The instructions and the criteria leave no room for the judged text."""


@dataclass(frozen=True, slots=True)
class Policy:
    """How much of a case is shown. Each field is a setting, and part of a run's identity."""

    max_turn_chars: int | None = None
    """None is the benchmark's protocol, and 0 clips nothing."""
    max_prompt_chars: int | None = None
    shorten: str = "head-tail"

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.max_turn_chars, settings.max_prompt_chars, settings.shorten)


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The text of a case as it stands in one request."""

    texts: Mapping[str, str]
    """By part, with `context` where there is any."""
    clipped_turns: int = 0
    is_shortened: bool = False
    """Whether it was cut to fit the prompt."""


class View:
    """A case's text under a policy. It is read from disk once, when it is first needed."""

    def __init__(self, case: Case, policy: Policy | None = None) -> None:
        self.case, self.policy = case, policy or Policy()
        self._work: Work | None = None
        self._others: dict[Policy, View] = {}
        self._plain: dict[str, str] = {}
        self._excerpts: dict[tuple[str, ...], Excerpt] = {}

    def under(self, policy: Policy) -> "View":
        """For a judge with a policy of its own."""
        if policy == self.policy:
            return self
        if policy not in self._others:
            other = self._others[policy] = View(self.case, policy)
            other._work = self.work
        return self._others[policy]

    @property
    def work(self) -> Work:
        """Whole, and turn by turn."""
        if self._work is None:
            self._work = work_of(self.case)
        return self._work

    def plain(self, part: Part) -> str:
        """Without tags, for the embedded judges and for a spreadsheet cell."""
        content = self._content(part)
        if isinstance(content, str):
            return content
        if part not in self._plain:
            lines = (line for turn in self._shown(content) for line in _plain(turn))
            self._plain[part] = "\n".join(lines)
        return self._plain[part]

    def passages(self, query: str, max_chars: int) -> str:
        """The parts of the output that bear most on `query`."""
        return select_passages(self.plain("output"), query, max_chars)

    def clipped_turns(self, parts: Collection[Part] = PARTS) -> int:
        transcripts = [each for each in map(self._content, parts) if not isinstance(each, str)]
        return sum(self._limit_passed(turn) > 0 for turns in transcripts for turn in turns)

    def tagged(self, parts: tuple[Part, ...] = PARTS) -> Excerpt:
        """For a prompt: turns in tags that the text cannot forge. The other parts are empty."""
        if parts not in self._excerpts:
            texts: dict[str, str] = {p: self._tagged(p) if p in parts else "" for p in PARTS}
            if self.work.context:
                texts["context"] = "\n".join(_context_block(*each) for each in self.work.context)
            self._excerpts[parts] = Excerpt(texts, self.clipped_turns(parts))
        return self._excerpts[parts]

    def fitted(self, whole: Excerpt, prompt_chars: int, query: str) -> Excerpt:
        """Cut so that a prompt of `prompt_chars`, which holds `whole`, keeps to the policy.

        The other texts get equal shares of half the room, or more; the output gets the rest.
        """
        texts, most = whole.texts, self.policy.max_prompt_chars
        if most is None or prompt_chars <= most:
            return whole
        room = most - (prompt_chars - sum(map(len, texts.values())))
        if room < _LEAST_JUDGED_CHARS:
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

    def _content(self, part: Part) -> Content:
        content: Content | None = getattr(self.work, part)
        return content or ""

    def _tagged(self, part: Part) -> str:
        content = self._content(part)
        if isinstance(content, str):
            return defang(content)
        pairs = pairwise(chain([Message("")], self._shown(content)))
        lines = (line for before, turn in pairs for line in _tagged(turn, before))
        has_program = any(turn.role == "program" for turn in content)
        return "\n".join(chain([_PROGRAM] if has_program else [], lines))

    def _shown(self, turns: Sequence[Message]) -> Iterator[Message]:
        for turn in turns:
            if limit := self._limit_passed(turn):
                texts = (turn.marked_text, turn.reasoning)
                text, reasoning = (head_and_tail(each, limit) for each in texts)
                yield replace(turn, text=text, reasoning=reasoning, failed=None)
            else:
                yield turn

    def _limit_passed(self, turn: Message) -> int:
        """0 for a turn that is shown whole."""
        limit = {"tool": TOOL_RESULT_CHARS, "assistant": ASSISTANT_CHARS}.get(turn.role, 0)
        if limit and self.policy.max_turn_chars is not None:
            limit = self.policy.max_turn_chars
        return limit if max(len(turn.marked_text), len(turn.reasoning)) > limit else 0


def attribute(text: str) -> str:
    return html.escape(text, quote=False).replace('"', "&quot;")


def _context_block(name: str, text: str) -> str:
    return f'<task_context name="{attribute(name)}">\n{defang(text)}\n</task_context>'


def standing(message: Message) -> str:
    """Empty for a turn that is the session's own, and that stands."""
    marks = (("inherited", message.inherited), ("rewound", message.rewound))
    return " ".join(name for name, is_set in marks if is_set)


def _tagged(message: Message, before: Message) -> Iterator[str]:
    marks = standing(message)
    if marks != standing(before):
        yield from (_STANDINGS[mark] for mark in marks.split())
    names = {
        "role": message.role,
        "name": message.tool_name or message.speaker,
        "call": message.tool_call_id,
        "subagent": message.subagent,
        "exit_code": message.untold_code,
        "status": marks,
    }
    yield f"<turn{_attributes(names)}>"
    if message.role == "summary":
        yield _SUMMARY if message.text else _NO_SUMMARY
    if message.reasoning:
        yield f"<reasoning>{defang(message.reasoning)}</reasoning>"
    if text := message.marked_text:
        yield defang(text)
    for call in message.tool_calls:
        opening = f"<tool_call{_attributes({'name': call.name, 'call': call.id})}>"
        yield f"{opening}{defang(call.arguments)}</tool_call>"
    yield "</turn>"


def _attributes(values: dict[str, str]) -> str:
    return "".join(f' {name}="{attribute(value)}"' for name, value in values.items() if value)


def _plain(message: Message) -> Iterator[str]:
    remarks = (
        message.speaker,
        message.subagent and f"subagent {message.subagent}",
        message.untold_code and f"exit code {message.untold_code}",
        standing(message),
    )
    who = f"{message.role} ({', '.join(filter(None, remarks))})" if any(remarks) else message.role
    if message.reasoning:
        yield f"{who} thinks: {message.reasoning}"
    if message.marked_text or message.untold_code:
        yield f"{who}: {message.marked_text}"
    for call in message.tool_calls:
        yield f"{who} calls {call.name}: {call.arguments}"
