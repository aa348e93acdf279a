"""Finding out which parameter an endpoint refuses, without giving up any that it takes."""

import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from ruverbench_cli.core.errors import EndpointError
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.models.wire import failures
from ruverbench_cli.models.wire.failures import Rejection
from ruverbench_cli.models.wire.format import WireFormat

log = logging.getLogger(__name__)


@dataclass
class Lessons:
    """What is known of one endpoint and model."""

    refused: set[str] = field(default_factory=set)
    accepted: set[str] = field(default_factory=set)
    trials: dict[str, list[str]] = field(default_factory=dict)
    """By request, the suspects that it alone leaves out, to see if that helps."""


@dataclass(frozen=True, slots=True)
class Sent:
    """What reading a response needs to know of its request."""

    key: str
    parameters: Mapping[str, Any]
    """As they may be stored."""
    on_trial: list[str]
    dropped: str


@dataclass
class Refusals:
    """An error that names one parameter settles it. Any other suspect is first left out of the
    request that failed, and out of the others only if that request then succeeds."""

    settings: Settings
    format: WireFormat
    lessons: Lessons

    def note_answer(self, sent: Sent) -> None:
        self.lessons.accepted.update(sent.parameters)
        self.lessons.trials.pop(sent.key, None)
        if sent.on_trial:
            self._give_up(sent.on_trial[-1], "the request worked without it")

    def adapt(self, sent: Sent, rejection: Rejection) -> bool:
        """False if no change of parameters is left to try."""
        lessons = self.lessons
        named = self._named(rejection, {*sent.parameters, *sent.on_trial, *lessons.refused})
        unproven = [name for name in self.format.extras if name not in lessons.accepted]
        untried = [name for name in named or unproven if name not in sent.on_trial]
        suspects = [name for name in untried if name in sent.parameters]
        # A result file that is imported late can name what has since been left out.
        if not suspects or (named and suspects[0] != untried[0]):
            lessons.trials.pop(sent.key, None)
            return False
        self._stop_if_needed(suspects[0], rejection)
        if len(named) == 1:
            self._give_up(suspects[0], rejection.reply.error)
        else:
            lessons.trials[sent.key] = [*sent.on_trial, suspects[0]]
        return True

    def _named(self, rejection: Rejection, names: Collection[str]) -> list[str]:
        """Our own defaults first, and then in the order of mention."""
        if rejection.param in names:
            return [rejection.param]
        text = f"{rejection.param} {rejection.reply.error}"
        found = {name: at for name in names if (at := self._mention(name, text)) is not None}
        defaults = set(self.format.extras)
        if self.settings.temperature is None:
            defaults.add("temperature")
        return sorted(found, key=lambda name: (name not in defaults, found[name], name))

    def _mention(self, name: str, text: str) -> int | None:
        # A name as short as `n` is only a name when it is quoted.
        word = rf"\b{re.escape(name)}\b" if len(name) > 3 else rf"['\"`]{re.escape(name)}['\"`]"
        pattern = "|".join(filter(None, [word, self.format.also_called.get(name)]))
        match = re.search(pattern, text, re.IGNORECASE)
        return match.start() if match else None

    def _stop_if_needed(self, name: str, rejection: Rejection) -> None:
        """Where going on without it would hide a typing error, or raise the bill."""
        message = rejection.reply.error
        is_unsupported = failures.UNSUPPORTED.search(f"{rejection.code} {message}")
        has_other_name = self.settings.provider == "openai" and (
            is_unsupported or "max_completion" in message
        )
        if name.startswith("max_") and not has_other_name:
            raise EndpointError(f"The endpoint refused --max-tokens ({message}).")
        if name.endswith("effort") and failures.LISTS_VALUES.search(message):
            raise EndpointError(f"The endpoint refused this --reasoning-effort ({message}).")
        if name == "service_tier":
            raise EndpointError(f"The endpoint refused this --service-tier ({message}).")

    def _give_up(self, name: str, cause: str) -> None:
        if name not in self.lessons.refused:
            self.lessons.refused.add(name)
            instead = "sending max_completion_tokens" if name == "max_tokens" else "leaving it out"
            log.warning("The endpoint refused %s; %s. (%s)", name, instead, cause)
