"""Requests and responses for one endpoint: its wire format, less what it turns out to refuse."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import orjson

from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.settings import CAP_NAMES, Settings, without_secrets
from ruverbench_cli.models.calls import ChatRequest, Reply, Retry
from ruverbench_cli.models.traits import traits_of
from ruverbench_cli.models.wire.completions import CompletionsFormat
from ruverbench_cli.models.wire.failures import ROUTE, Rejection, read_ending, read_failure
from ruverbench_cli.models.wire.format import Answer, WireFormat, as_object, brief, redacted
from ruverbench_cli.models.wire.messages import MessagesFormat
from ruverbench_cli.models.wire.refusals import Lessons, Refusals, Sent, option_behind
from ruverbench_cli.models.wire.responses import ResponsesFormat


class Dialect:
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

    @property
    def refusals(self) -> Refusals:
        return Refusals(self._settings, self.format, self.lessons)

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
            if name not in left_out or option_behind(name, settings)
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
            is_adapted = self.refusals.adapt(sent, outcome)
            outcome = Retry(outcome.reply, "adapted") if is_adapted else outcome.reply
        elif isinstance(outcome, Reply) and outcome.status == "too_long":
            outcome = replace(outcome, overflow=replace(outcome.overflow, reply_cap=sent.reply_cap))
            if self.refusals.make_room(sent, outcome):
                outcome = Retry(replace(outcome, status="error"), "adapted")
        if isinstance(outcome, Retry):
            return replace(outcome, reply=_stamped(outcome.reply, sent))
        return _stamped(outcome, sent)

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
        reply = outcome.reply if isinstance(outcome, Retry) else outcome
        if reply.status == "unreadable" and self._is_caught_by_schema(answer, sent):
            cause = "with a schema, the answer comes as reasoning"
            return Rejection(replace(reply, error=cause), self.format.schema_parameter)
        if reply.status == "ok":
            self.refusals.note_answer(sent)
        return outcome

    def _is_caught_by_schema(self, answer: Answer, sent: Sent) -> bool:
        """A server that enforces the schema from the first token never lets reasoning end."""
        schema = self.format.schema_parameter
        is_unproven = schema in sent.parameters and schema not in self.lessons.accepted
        return is_unproven and answer.reasoning.lstrip().startswith("{")


def _error_within(body: Any) -> Any:
    """A gateway that has begun its response can no longer change the status."""
    body = as_object(body[0] if isinstance(body, list) and body else body)
    choices = body.get("choices")
    choice = as_object(choices[0]) if isinstance(choices, list) and choices else {}
    return choice.get("error") or body.get("error")


def _with_bill(failure: Reply | Retry | Rejection, begun: Reply) -> Reply | Retry | Rejection:
    """A reply that failed on the way is paid for as far as it got."""
    reply = failure if isinstance(failure, Reply) else failure.reply
    reply = replace(reply, usage=begun.usage, cost=begun.cost, tier=begun.tier)
    return reply if isinstance(failure, Reply) else replace(failure, reply=reply)


def _stamped(reply: Reply, sent: Sent) -> Reply:
    tier = reply.tier or str(sent.parameters.get("service_tier", ""))
    parameters = orjson.dumps(sent.parameters).decode()
    return replace(reply, sent=parameters, dropped=sent.dropped, tier=tier)
