"""Requests and responses for one endpoint: its wire format, less what it turns out to refuse."""

import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from ruverbench_cli.core.errors import EndpointError, UsageError
from ruverbench_cli.core.settings import CAP_NAMES, Settings, without_secrets
from ruverbench_cli.models.calls import ChatRequest, Reply, Retry, reply_of, with_reply
from ruverbench_cli.models.context import reply_room
from ruverbench_cli.models.traits import traits_of
from ruverbench_cli.models.wire import failures
from ruverbench_cli.models.wire.completions import CompletionsFormat, first_choice
from ruverbench_cli.models.wire.failures import ROUTE, Rejection, read_ending, read_failure
from ruverbench_cli.models.wire.format import Completion, WireFormat, as_object, brief, redacted
from ruverbench_cli.models.wire.messages import MessagesFormat
from ruverbench_cli.models.wire.responses import ResponsesFormat

log = logging.getLogger(__name__)

_LEAST_CAP = 256
_OPTIONS = {
    **dict.fromkeys(CAP_NAMES, "--max-tokens"),
    **dict.fromkeys(
        ("reasoning_effort", "reasoning.effort", "output_config.effort", "thinking"),
        "--reasoning-effort",
    ),
    "logprobs": "--confidence",
    "seed": "--seed",
    "service_tier": "--service-tier",
    "temperature": "--temperature",
}
"""By the parameters that they become."""


def _option_behind(name: str, settings: Settings) -> str | None:
    """None for a parameter that is sent by our own default, and can be done without."""
    if name in settings.extra_body:
        return f"{name} in --extra-body"
    if name == "temperature" and settings.temperature is None:
        return None
    if name in CAP_NAMES and not settings.max_tokens:
        return "a cap on its replies"
    return _OPTIONS.get(name)


@dataclass
class Lessons:
    """What is known of one endpoint and model."""

    refused: set[str] = field(default_factory=set)
    accepted: set[str] = field(default_factory=set)
    trials: dict[str, list[str]] = field(default_factory=dict)
    """By request, the suspects that it alone leaves out, to see if that helps."""
    highest_cap: int | None = None
    """On a reply, where ours was too high."""

    @property
    def has_changes(self) -> bool:
        return bool(self.refused or self.trials or self.highest_cap)


@dataclass(frozen=True, slots=True)
class Sent:
    """What reading a response needs to know of its request."""

    key: str
    parameters: Mapping[str, Any]
    """As they may be stored."""
    on_trial: list[str]
    dropped: str
    path: str = ""

    @property
    def reply_cap(self) -> int:
        caps = map(self.parameters.get, CAP_NAMES)
        return next((cap for cap in caps if isinstance(cap, int)), 0)


class Dialect:
    """Only our own defaults are given up.

    An error that names one of ours settles it. Any other suspect is first left out of the request
    that failed, and out of the others only if that request then succeeds.
    """

    def __init__(self, settings: Settings, lessons: Lessons | None = None) -> None:
        self._settings = settings
        self._secrets = settings.secrets
        self.lessons = lessons or Lessons()
        self._formats: list[WireFormat] = (
            [MessagesFormat(settings)]
            if settings.provider == "anthropic"
            else [CompletionsFormat(settings), ResponsesFormat(settings)]
        )

    @property
    def format(self) -> WireFormat:
        is_chat = self._settings.provider == "openai" and ROUTE not in self.lessons.refused
        return self._formats[0 if is_chat else -1]

    def check_settings(self) -> None:
        for name in sorted(self.format.never_sent):
            if getattr(self._settings, name) != Settings.model_fields[name].default:
                api = self.format.path.strip("/").title()
                raise UsageError(f"The {api} API has no place for --{name}; leave it out.")

    def prepare(self, request: ChatRequest) -> tuple[dict[str, Any], Sent]:
        """The body to send, and what `read` needs to know of it."""
        self.check_settings()
        parameters, sent = self._parameters(request)
        if request.reply_cap and sent.reply_cap <= 0:
            raise UsageError("--max-cost needs a cap on replies, which --extra-body takes away.")
        return self.format.body(request, parameters), sent

    def as_sent(self, request: ChatRequest) -> Sent:
        return self._parameters(request)[1]

    def _parameters(self, request: ChatRequest) -> tuple[dict[str, Any], Sent]:
        settings, wire, key = self._settings, self.format, f"{request.id}-{request.sample}"
        if settings.temperature is None and traits_of(settings.model).wants_own_temperature:
            request = replace(request, temperature=None)
        on_trial = self.lessons.trials.get(key, [])
        left_out = {*self.lessons.refused, *on_trial}
        wanted = wire.parameters(request, left_out)
        if highest := self.lessons.highest_cap:
            wanted |= {name: min(highest, wanted[name]) for name in CAP_NAMES if wanted.get(name)}
        wanted = {name: v for name, v in (wanted | settings.extra_body).items() if v is not None}
        parameters = {
            name: value
            for name, value in wanted.items()
            if name not in left_out or _option_behind(name, settings)
        }
        stored = without_secrets(
            {name: True if name in wire.extras else value for name, value in parameters.items()}
        )
        dropped = ",".join(sorted(wanted.keys() - {*parameters, *wire.extras}))
        return parameters, Sent(key, stored, on_trial, dropped, wire.path)

    def read(self, sent: Sent, status: int, body: Any, headers: Mapping[str, str]) -> Reply | Retry:
        """`body` is parsed JSON, or the text when it was not JSON."""
        # A placeholder key such as "EMPTY" is no secret, and may well be a word in a reply.
        secrets = [s for s in self._secrets if len(s) >= (8 if status == 200 else 5)]
        outcome = self._sort(sent, status, redacted(body, secrets), headers)
        if isinstance(outcome, Rejection):
            is_adapted = self._adapt(sent, outcome)
            outcome = Retry(outcome.reply, "adapted") if is_adapted else outcome.reply
        elif isinstance(outcome, Reply) and outcome.status == "too_long":
            outcome = replace(outcome, overflow=replace(outcome.overflow, reply_cap=sent.reply_cap))
            if self._make_room(sent, outcome):
                outcome = Retry(replace(outcome, status="error"), "adapted")
        return with_reply(outcome, _stamped(reply_of(outcome), sent))

    def _sort(
        self, sent: Sent, status: int, body: Any, headers: Mapping[str, str]
    ) -> Reply | Retry | Rejection:
        if status != 200:
            return read_failure(status, body, headers)
        # By its shape, since the route may have changed since it was sent.
        answer = next(filter(None, (each.read(body) for each in self._formats)), None)
        if error := _error_within(body):
            failure = read_failure(status, {"error": error}, headers)
            return _with_bill(failure, answer.reply) if answer else failure
        if answer is None:
            cause = f"the answer is not a reply: {brief(body)}"
            return Retry(Reply(status="error", error=cause, may_be_billed=True))
        answer = replace(answer, reply=replace(answer.reply, may_be_billed=True))
        outcome = read_ending(answer, sent.reply_cap)
        reply = reply_of(outcome)
        if reply.status == "unreadable" and self._is_caught_by_schema(answer, sent):
            cause = "with a schema, the answer comes as reasoning"
            return Rejection(replace(reply, error=cause), self.format.schema_parameter)
        if reply.status == "ok":
            self._note_answer(sent)
        return outcome

    def _is_caught_by_schema(self, answer: Completion, sent: Sent) -> bool:
        """A server that enforces the schema from the first token never lets reasoning end."""
        schema = self.format.schema_parameter
        is_unproven = schema in sent.parameters and schema not in self.lessons.accepted
        return is_unproven and answer.reasoning.lstrip().startswith("{")

    def _note_answer(self, sent: Sent) -> None:
        self.lessons.accepted.update(sent.parameters)
        self.lessons.trials.pop(sent.key, None)
        if sent.on_trial:
            self._give_up(sent.on_trial[-1], "the request worked without it")

    def _adapt(self, sent: Sent, rejection: Rejection) -> bool:
        """False if no change is left to try. Raises `EndpointError` over a user's own setting."""
        lessons, cause = self.lessons, rejection.reply.error
        if rejection.param == ROUTE:
            return sent.path in {ROUTE, ""} and self.leave_chat_route()
        absent = {*sent.on_trial, *lessons.refused}.difference(CAP_NAMES)
        named = self._named(rejection, {*sent.parameters, *absent})
        unproven = [name for name in self.format.extras if name not in lessons.accepted]
        untried = [name for name in named or unproven if name not in sent.on_trial]
        suspects = [name for name in untried if name in sent.parameters]
        # A result file that is imported late can name what has since been left out.
        if not suspects or (named and suspects[0] != untried[0]):
            lessons.trials.pop(sent.key, None)
            return False
        if option := _option_behind(suspects[0], self._settings):
            return bool(named) and self._say_otherwise(suspects[0], option, sent, rejection)
        if len(named) == 1:
            self._give_up(suspects[0], cause)
        else:
            lessons.trials[sent.key] = [*sent.on_trial, suspects[0]]
        return True

    def leave_chat_route(self) -> bool:
        if self._settings.provider != "openai":
            return False
        if ROUTE not in self.lessons.refused:
            self.lessons.refused.add(ROUTE)
            log.info("The endpoint asks for the Responses API, so that is used.")
        return True

    def _make_room(self, sent: Sent, reply: Reply) -> bool:
        """Whether a prompt that was too long may fit beside a lower cap than our own."""
        overflow = reply.overflow
        if sent.reply_cap not in overflow.numbers and not failures.COUNTS_THE_CAP.search(
            reply.error
        ):
            return False
        if not overflow.context:
            return self._lower_cap(sent, _stated_cap(sent, reply.error))
        return self._lower_cap(sent, reply_room(overflow.context))

    def _say_otherwise(self, name: str, option: str, sent: Sent, rejection: Rejection) -> bool:
        """False if only this request is at fault, as others have shown."""
        cause = rejection.reply.error
        if name in CAP_NAMES and not failures.UNSUPPORTED.search(f"{rejection.code} {cause}"):
            if self._lower_cap(sent, _stated_cap(sent, cause) or sent.reply_cap // 2):
                return True
        elif (form := self.format.form_of(name, sent.parameters)) and not (
            name in self._settings.extra_body
            or (name.endswith("effort") and failures.LISTS_VALUES.search(cause))
        ):
            if name not in self.lessons.accepted:
                self.lessons.refused.add(form)
            return form in self.lessons.refused
        if name in self.lessons.accepted:
            return False
        raise EndpointError(f"The endpoint refused {option} ({cause}). Change it or leave it out.")

    def _lower_cap(self, sent: Sent, cap: int) -> bool:
        if self._settings.reply_cap or not _LEAST_CAP <= cap < sent.reply_cap:
            return False
        self.lessons.highest_cap = min(cap, self.lessons.highest_cap or cap)
        return True

    def _named(self, rejection: Rejection, names: Collection[str]) -> list[str]:
        """Our own defaults first, and then in the order of mention."""
        if rejection.param in names:
            return [rejection.param]
        text = f"{rejection.param} {rejection.reply.error}"
        found = {name: at for name in names if (at := self._mention(name, text)) is not None}
        is_asked = {name: bool(_option_behind(name, self._settings)) for name in found}
        return sorted(found, key=lambda name: (is_asked[name], found[name], name))

    def _mention(self, name: str, text: str) -> int | None:
        # A name as short as `n` is only a name when it is quoted.
        word = rf"\b{re.escape(name)}\b" if len(name) > 3 else rf"['\"`]{re.escape(name)}['\"`]"
        word = "|".join(CAP_NAMES) if name in CAP_NAMES else word
        pattern = "|".join(filter(None, [word, self.format.also_called.get(name)]))
        match = re.search(pattern, text, re.IGNORECASE)
        return match.start() if match else None

    def _give_up(self, name: str, cause: str) -> None:
        if name not in self.lessons.refused:
            self.lessons.refused.add(name)
            log.warning("The endpoint refused %s; leaving it out. (%s)", name, cause)


def _stated_cap(sent: Sent, cause: str) -> int:
    """A message about a cap that is too high has the highest that would do. 0 if it has none."""
    numbers = map(int, re.findall(r"\b\d{4,9}\b", failures.without_separators(cause)))
    return max((number for number in numbers if number < sent.reply_cap), default=0)


def _error_within(body: Any) -> Any:
    """A gateway that has begun its response can no longer change the status."""
    body = as_object(body[0] if isinstance(body, list) and body else body)
    return first_choice(body).get("error") or body.get("error")


def _with_bill(failure: Reply | Retry | Rejection, begun: Reply) -> Reply | Retry | Rejection:
    """A reply that failed on the way is paid for as far as it got."""
    reply = failure if isinstance(failure, Reply) else failure.reply
    reply = replace(reply, usage=begun.usage, cost=begun.cost, tier=begun.tier)
    return reply if isinstance(failure, Reply) else replace(failure, reply=reply)


def _stamped(reply: Reply, sent: Sent) -> Reply:
    tier = reply.tier or str(sent.parameters.get("service_tier", ""))
    parameters = orjson.dumps(sent.parameters).decode()
    return replace(reply, sent=parameters, dropped=sent.dropped, tier=tier)
