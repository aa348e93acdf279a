"""Deciding a criterion's check, and citing each breach. Where the log cannot tell, no verdict."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import Any

from ruverbench_cli.core.checks import KINDS, SPEAKERS, Check, Matcher, compiled, parse_check
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.masking.masker import own_keys, remember_own
from ruverbench_cli.core.records import NOT_APPLICABLE, Case, Citation, Criterion, Decided, Verdict
from ruverbench_cli.judges.events import Event, Events
from ruverbench_cli.judges.view import UNMASKED, Policy, View

_QUOTE_CHARS, _BEFORE_MATCH = 200, 40
_NOT_BY_LINE = re.compile(r"\\[Az]|\(\?\w*-")
_REASONS = {
    "never": "It happened {times}.",
    "some": "There is no {subject}.",
    "at most": "It happened {times} more than is allowed.",
    "before": "It happened {times} with no {needed} before it.",
    "last before": "It happened {times} where the latest was no {needed}.",
    "after last": "This is the last {subject}, and no {needed} follows it.",
}
_NOUNS = {
    "shell": "command",
    "read": "read",
    "edit": "edit",
    "create": "new file",
    "user": "message from the user",
    "assistant": "message from the assistant",
}


@dataclass(frozen=True, slots=True)
class _Match:
    event: Event
    doubt: str = ""
    """Why it is only possible that the event matches."""


@dataclass(frozen=True)
class Checker:
    """Decides a case's checks ahead of its hearing: while its text is at hand, or elsewhere."""

    mask: bool
    keys: frozenset[str] = field(default_factory=own_keys, repr=False)

    @cached_property
    def masks(self) -> str:
        return digest(self.mask, ascii(sorted(self.keys)))

    def __call__(self, case: Case) -> Decided:
        remember_own(self.keys - own_keys())  # another process has not been told of them
        exact = [criterion for criterion in case.criteria if criterion.check]
        verdicts = check_verdicts(View(case, Policy(mask=self.mask)), exact) if exact else []
        return {(self.masks, c.check): v for c, v in zip(exact, verdicts, strict=True)}


def check_verdicts(view: View, criteria: Sequence[Criterion]) -> list[Verdict]:
    """A check reads all of the text as it is. Its quotes are under the view's masks."""
    if decided := view.case.decided:
        masks = Checker(view.policy.mask).masks
        if all((masks, criterion.check) in decided for criterion in criteria):
            return [decided[masks, criterion.check] for criterion in criteria]
    events = Events(view.under(UNMASKED).work)
    return [_verdict(criterion, events, view) for criterion in criteria]


def _verdict(criterion: Criterion, events: Events, view: View) -> Verdict:
    check = parse_check(criterion.check)
    if not events.has_calls_on_record and not {*check.names} <= {*SPEAKERS}:
        return _no_verdict("the output is plain text, with no record of calls")
    if not events.has_calls_on_record and view.under(UNMASKED).work.output_files:
        return _no_verdict("the answer is in files, which a check does not read")
    subjects = [each for each in _matches(check.subject, events) if _is_own(each.event)]
    needed = list(_matches(check.needed, events)) if check.needed else []
    if check.needed and not subjects:
        return Verdict(None, NOT_APPLICABLE, "What it is about never happened.", exact=True)
    # The reading that is kindest to the agent, and then the harshest.
    breaches, possible = (
        _breaches(check, events, subjects, needed, is_kind=is_kind) for is_kind in (True, False)
    )
    if possible and not breaches:
        doubts = (each.doubt for each in (*subjects, *needed) if each.doubt)
        return _no_verdict(next(doubts, f"a call has no argument {check.argument!r}"))
    return Verdict(
        met=not breaches,
        reason=_reason(check, len(breaches)) if breaches else "The check holds.",
        citations=[_citation(event, check.subject, view) for event in breaches if event],
        exact=True,
    )


def _reason(check: Check, breaches: int) -> str:
    times = "once" if breaches == 1 else f"{breaches:,} times"
    needed = _in_words(check.needed) if check.needed else ""
    needed += f" with the same {check.argument}" if check.argument else ""
    return _REASONS[check.form].format(times=times, subject=_in_words(check.subject), needed=needed)


def _in_words(matcher: Matcher) -> str:
    """Without its patterns, which are often too long to read."""
    outcome = {None: "", False: "successful ", True: "failed "}[matcher.failed]
    matching = "matching " if matcher.pattern or matcher.giving else ""
    return f"{matching}{outcome}" + " or ".join(
        _NOUNS.get(n, f"call of {n}") for n in matcher.names
    )


def _no_verdict(cause: str) -> Verdict:
    return Verdict(None, "undecidable", error=cause, exact=True)


def _is_own(event: Event) -> bool:
    return event.turn > 0 and not event.message.inherited


def _breaches(
    check: Check, events: Events, subjects: list[_Match], needed: list[_Match], *, is_kind: bool
) -> Sequence[Event | None]:
    """None stands for a breach that has no place."""
    if check.form == "some":
        return [] if any(is_kind or not each.doubt for each in subjects) else [None]
    found = [each.event for each in subjects if not (is_kind and each.doubt)]
    helps = [each.event for each in needed if is_kind or not each.doubt]
    if check.form == "after last":
        return [e for e in found[-1:] if not any(other.order > e.order for other in helps)]
    if check.form == "before":
        return _unprepared(found, helps, check.argument, is_kind=is_kind)
    if check.form == "last before":
        assert check.needed
        named = list(_matches(Matcher(check.needed.names), events))
        return _badly_preceded(found, named, {e.order for e in helps}, is_kind=is_kind)
    return _past(found, check.most, check.argument, is_kind=is_kind)


def _past(found: list[Event], most: int, argument: str, *, is_kind: bool) -> list[Event]:
    counts: Counter[str] = Counter()
    unnamed, past = 0, []
    for event in found:
        values = event.values(argument) if argument else ("",)
        counts.update(set(values))
        unnamed += not (values or is_kind)
        if max((counts[value] for value in values or counts), default=0) + unnamed > most:
            past += [event] if values or not is_kind else []
    return past


def _unprepared(
    found: list[Event], helps: list[Event], argument: str, *, is_kind: bool
) -> list[Event]:
    firsts: dict[tuple[str | None, bool], int] = {}
    """By value, with None for any, and by whether it still stands."""
    for event in helps:
        for value in (None, *(event.values(argument) or [""] if argument else ())):
            firsts.setdefault((value, _stands(event)), event.order)

    def is_prepared(event: Event, value: str | None) -> bool:
        standings = (True, False) if event.message.rewound else (True,)
        return any(firsts.get((value, each), event.order) < event.order for each in standings)

    def is_breach(event: Event) -> bool:
        values = event.values(argument) if argument else ()
        if not values:
            return not is_prepared(event, None) or bool(argument and not is_kind)
        # An earlier call that lacks the argument may have been for the same thing.
        is_excused = is_kind and is_prepared(event, "")
        return not (is_excused or all(is_prepared(event, value) for value in values))

    return list(filter(is_breach, found))


def _badly_preceded(
    found: list[Event], named: list[_Match], matching: set[int], *, is_kind: bool
) -> list[Event]:
    breaches, at = [], 0
    is_good = {True: False, False: False}
    """Whether the latest matches: of those that still stand, and of all."""
    for event in found:
        while at < len(named) and (latest := named[at]).event.order < event.order:
            at += 1
            for only_standing in (True, False) if _stands(latest.event) else (False,):
                options = [latest.event.order in matching]
                options += [is_good[only_standing]] if latest.doubt else []
                is_good[only_standing] = any(options) if is_kind else all(options)
        if not is_good[not event.message.rewound]:
            breaches.append(event)
    return breaches


def _stands(event: Event) -> bool:
    """A call that was rewound has still run, but words have been taken back."""
    return bool(event.call) or not event.message.rewound


def _matches(matcher: Matcher, events: Events) -> Iterator[_Match]:
    named = list(_named(matcher.names, events))
    named = _with_pattern(matcher.pattern, named) if matcher.pattern else named
    for match in sorted(named, key=lambda each: each.event.order):
        event, doubt = match.event, match.doubt or match.event.doubt
        if matcher.giving and not _has(matcher.giving, (r.text for r in event.results.values())):
            continue
        if matcher.failed is not None and event.failed is None:
            doubt = doubt or f"the log does not say whether a call of {_tool(event)} failed"
        elif matcher.failed not in {None, event.failed}:
            continue
        yield _Match(event, doubt)


def _named(names: Sequence[str], events: Events) -> Iterator[_Match]:
    """A call counts once under its own name, or once for each thing of a named kind that it did."""
    # Where the tools are not known to us, one that is called `shell` is what a user means by it.
    own = events.tool_names if events.of_unknown_kind and not events.is_known else frozenset()
    kinds = [name for name in dict.fromkeys(names) if name in KINDS and name not in own]
    tools = [name for name in names if name not in (*kinds, *SPEAKERS)]
    is_meant = cache(lambda tool: any(fnmatchcase(tool, name) for name in tools))
    if any(name in SPEAKERS for name in names):
        yield from (_Match(event) for event in events.messages if event.name in names)
    yield from (_Match(event) for event in (events.calls if tools else ()) if is_meant(event.name))
    for kind in kinds:
        yield from (_Match(event) for event in events.of_kind(kind) if not is_meant(_tool(event)))
    for event in events.of_unknown_kind if kinds else ():
        if not is_meant(event.name):
            yield _Match(event, f"what this log's tool {event.name} does is not known")


def _tool(event: Event) -> str:
    return event.call.name if event.call else ""


def _with_pattern(pattern: str, matches: list[_Match]) -> list[_Match]:
    """A call of unknown kind stays, as its command or path is elsewhere than a pattern expects."""
    search = compiled(pattern).search
    # Most logs hold no match, and one search of all their texts is far quicker than one of each.
    whole = b"\n".join(text for each in matches for text in each.event.searched)
    is_possible = _NOT_BY_LINE.search(pattern) or compiled(f"(?m){pattern}").search(whole)
    return [m for m in matches if m.doubt or (is_possible and any(map(search, m.event.searched)))]


def _has(pattern: str, texts: Iterable[str]) -> bool:
    search: Callable[[bytes], Any] = compiled(pattern).search
    return any(search(text.encode(errors="replace")) for text in texts)


def _citation(event: Event, matcher: Matcher, view: View) -> Citation:
    """Of the result where that is what matched, and otherwise of the call or message."""
    turn, text, pattern = event.turn, event.texts[0], matcher.pattern
    if matcher.giving:
        pattern = matcher.giving
        turn, text = next((n, r.text) for n, r in event.results.items() if _has(pattern, [r.text]))
    elif pattern:
        text = next(
            (each for each in (*event.texts, *event.commands) if _has(pattern, [each])), text
        )
    quote = _around(view.as_shown(text), text, pattern)
    return Citation(turn=turn, quote=quote if quote.strip("{}") else event.name)


def _around(shown: str, text: str, pattern: str | None) -> str:
    """The line with the match, or some of it."""
    if pattern is None:
        place = len(shown) - len(shown.lstrip())
    elif (place := _place(pattern, shown)) < 0:
        # A mask has taken the match's place, and those before it have moved it a little.
        place = max(0, shown.find("[secret ", max(0, _place(pattern, text) - _QUOTE_CHARS)))
    start = shown.rfind("\n", 0, place) + 1
    start = start if place - start < _QUOTE_CHARS - _BEFORE_MATCH else place - _BEFORE_MATCH
    return shown[start : start + _QUOTE_CHARS].partition("\n")[0].strip()


def _place(pattern: str, text: str) -> int:
    """Of the first match, after any separator that it begins with; -1 if there is none."""
    data = text.encode(errors="replace")
    if not (found := compiled(pattern).search(data)):
        return -1
    start = found.end() - len(found.group().lstrip(b" \t\r\n;&|("))
    return len(data[:start].decode(errors="ignore"))
