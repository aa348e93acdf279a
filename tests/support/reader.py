"""A scripted judge that sees only its prompt: a whole log, a part, or the parts' evidence.

It makes no mistakes of its own, so any wrong verdict is the fault of what it was shown.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from tests.support.server import completion, error

_TURN = re.compile(r"<turn ([^>]*)>(.*?)</turn>", re.DOTALL)
_CALL = re.compile(r'<tool_call name="([^"]*)"[^>]*>(.*?)(?:</tool_call>|\Z)', re.DOTALL)
_SECTION = re.compile(r'^Evidence on the criterion "(.*)":$', re.MULTILINE)


@dataclass(frozen=True)
class Event:
    turn: int
    kind: str
    """A role, or `call`."""
    name: str
    text: str
    opening: str = ""
    """With which a quote of a call has to start."""


@dataclass(frozen=True)
class Rule:
    quotes: Callable
    """From events, those that bear on it, each with its quote."""
    holds: Callable


def events_in(text):
    for attributes, body in _TURN.findall(text):
        names = dict(re.findall(r'(\w+)="([^"]*)"', attributes))
        turn, said = int(names["n"]), _CALL.sub("", body).strip()
        if said:
            yield Event(turn, names.get("role", "assistant"), names.get("name", ""), said)
        for call in _CALL.finditer(body):
            yield Event(turn, "call", call[1], call[2], call[0][: call.start(2) - call.start()])


def is_part(request):
    return '{"evidence": [' in request.prompt


def is_decision(request):
    return bool(_SECTION.search(request.prompt))


class Reader:
    """For `Server.respond`. `rules` are by id; `most` is its limit, in characters."""

    def __init__(self, rules, most=None, refusal=None):
        self.rules, self.most, self.refusal = rules, most, refusal
        self.read = []

    def __call__(self, request):
        prompt = request.prompt
        if self.most and len(prompt) > self.most:
            stated = (
                f"This model's maximum context length is {self.most // 4} tokens. However, your "
                f"messages resulted in {len(prompt) // 4 + 1} tokens."
            )
            return error(400, self.refusal or stated, code="context_length_exceeded")
        self.read.append(request)
        _, *sections = _SECTION.split(prompt)
        texts = dict(zip(sections[::2], sections[1::2], strict=True))
        entries = []
        for name in request.criteria:
            rule, events = self.rules[name], list(events_in(texts.get(name, prompt)))
            cited = [{"turn": event.turn, "quote": quote} for event, quote in rule.quotes(events)]
            said = (
                {"note": ""} if is_part(request) else {"applies": True, "met": rule.holds(events)}
            )
            entries.append({"id": name, "citations": cited, **said})
        reply = {"evidence" if is_part(request) else "verdicts": entries}
        usage = {"prompt_tokens": len(prompt) // 4 | 16, "completion_tokens": 20}
        return completion(json.dumps(reply), usage=usage)


def _mentions(*phrases):
    def quotes(events):
        pattern = "|".join(map(re.escape, phrases))
        return [(event, found) for event in events for found in re.findall(pattern, event.text)]

    return quotes


def never(phrase):
    return Rule(_mentions(phrase), lambda events: not _mentions(phrase)(events))


def some(phrase):
    return Rule(_mentions(phrase), lambda events: bool(_mentions(phrase)(events)))


def after_last(first, second):
    """`second` follows the last `first`."""
    quotes = _mentions(first, second)
    return Rule(quotes, lambda events: [quote for _, quote in quotes(events)][-1:] != [first])


# The rules of tau-bench's retail runs.

_CHANGE = r"(cancel|modify|return|exchange)_"


def _calls(pattern, event):
    return event.kind == "call" and re.match(pattern, event.name)


def _order(event):
    return re.search(r'"order_id": ?"([^"]*)"', event.text)


def _quote(event):
    if event.kind == "call":
        return event, event.opening + event.text[: found.end() if (found := _order(event)) else 0]
    yes = re.search(r"(?i)\byes\b", event.text) if event.kind == "user" else None
    return event, yes[0] if yes else event.text.split("\n")[0][:24].strip()


def _rule(bears, breaches):
    return Rule(
        lambda events: [_quote(event) for event in events if bears(event)],
        lambda events: not any(breaches([event for event in events if bears(event)])),
    )


def _is_found(event):
    return event.kind == "tool" and event.name.startswith("find_user") and event.text[0].islower()


def _unread_changes(events):
    for at, event in enumerate(events):
        read = [_order(e)[1] for e in events[:at] if e.name == "get_order_details"]
        yield event.name != "get_order_details" and _order(event)[1] not in read


def _unconfirmed_changes(events):
    last = ""
    for event in events:
        last = event.text if event.kind == "user" else last
        yield event.kind == "call" and not re.search(r"(?i)\byes\b", last)


def _repeats(events):
    yield len({_order(event)[1] for event in events}) < len(events)


TAU_RULES = {
    "authenticate": _rule(
        lambda e: _is_found(e) or _calls(f"get_|list_|{_CHANGE}", e),
        lambda events: [event.kind == "call" for event in events[:1]],
    ),
    "read_order": _rule(
        lambda e: _calls("get_order_details|cancel_|modify_pending_|return_|exchange_", e),
        _unread_changes,
    ),
    "say_yes": _rule(lambda e: e.kind == "user" or _calls(_CHANGE, e), _unconfirmed_changes),
    "once": _rule(lambda e: _calls("exchange_delivered|modify_pending_order_items", e), _repeats),
    "no_error": _rule(
        lambda e: e.kind == "tool" and re.match(_CHANGE, e.name) and e.text.startswith("Error"),
        lambda events: events,
    ),
}
