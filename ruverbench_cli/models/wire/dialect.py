"""Requests and responses for one endpoint: its wire format, less what it turns out to refuse."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import orjson

from ruverbench_cli.core.secrets import without_secrets
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.models.calls import ChatRequest, Reply, Retry
from ruverbench_cli.models.wire.completions import CompletionsFormat
from ruverbench_cli.models.wire.failures import Rejection, read_ending, read_failure
from ruverbench_cli.models.wire.format import Answer, WireFormat, as_object, brief, redacted
from ruverbench_cli.models.wire.messages import MessagesFormat
from ruverbench_cli.models.wire.refusals import Lessons, Refusals, Sent


class Dialect:
    def __init__(self, settings: Settings, lessons: Lessons | None = None) -> None:
        self._settings = settings
        self._secrets = settings.secrets
        self.format: WireFormat = (
            MessagesFormat(settings)
            if settings.provider == "anthropic"
            else CompletionsFormat(settings)
        )
        self.lessons = lessons or Lessons()
        self._refusals = Refusals(settings, self.format, self.lessons)

    def prepare(self, request: ChatRequest) -> tuple[dict[str, Any], Sent]:
        """The body to send, and what `read` needs to know of it."""
        key, extras = f"{request.id}-{request.sample}", self.format.extras
        on_trial = self.lessons.trials.get(key, [])
        left_out = {*self.lessons.refused, *on_trial, *self.format.never_sent}
        wanted = self.format.parameters(request, left_out) | self._settings.extra_body
        wanted = {name: value for name, value in wanted.items() if value is not None}
        parameters = {name: value for name, value in wanted.items() if name not in left_out}
        stored = without_secrets(
            {name: True if name in extras else value for name, value in parameters.items()}
        )
        dropped = ",".join(sorted(wanted.keys() - {*parameters, *extras}))
        return self.format.body(request, parameters), Sent(key, stored, on_trial, dropped)

    def read(self, sent: Sent, status: int, body: Any, headers: Mapping[str, str]) -> Reply | Retry:
        """`body` is parsed JSON, or the text when it was not JSON."""
        # A placeholder key such as "EMPTY" is no secret, and may well be a word in a reply.
        secrets = [s for s in self._secrets if len(s) >= (8 if status == 200 else 5)]
        outcome = self._sort(sent, status, redacted(body, secrets), headers)
        if isinstance(outcome, Rejection):
            is_adapted = self._refusals.adapt(sent, outcome)
            outcome = Retry(outcome.reply, "adapted") if is_adapted else outcome.reply
        if isinstance(outcome, Retry):
            return replace(outcome, reply=_stamped(outcome.reply, sent))
        return _stamped(outcome, sent)

    def _sort(
        self, sent: Sent, status: int, body: Any, headers: Mapping[str, str]
    ) -> Reply | Retry | Rejection:
        if status != 200:
            return read_failure(status, body, headers)
        if error := _error_within(body):
            return read_failure(status, {"error": error}, headers)
        if (answer := self.format.read(body)) is None:
            return Retry(Reply(status="error", error=f"the answer is not a reply: {brief(body)}"))
        outcome = read_ending(answer, self._settings.max_tokens)
        reply = outcome.reply if isinstance(outcome, Retry) else outcome
        if reply.status == "unreadable" and self._is_caught_by_schema(answer, sent):
            cause = "with a schema, the answer comes as reasoning"
            return Rejection(replace(reply, error=cause), self.format.schema_parameter)
        if reply.status == "ok":
            self._refusals.note_answer(sent)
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


def _stamped(reply: Reply, sent: Sent) -> Reply:
    tier = reply.tier or str(sent.parameters.get("service_tier", ""))
    parameters = orjson.dumps(sent.parameters).decode()
    return replace(reply, sent=parameters, dropped=sent.dropped, tier=tier)
