"""A model that can be asked: what is known of it without connecting, and how to connect."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from ruverbench_cli.core import identities
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.models.calls import Backend, ChatRequest
from ruverbench_cli.models.wire.format import BatchClient

_WHAT_IS_ASKED = {"prompt_style", "template", "guidance", "batch_size", "votes", "temperature"}


@dataclass(frozen=True)
class Model:
    settings: Settings
    connect: Callable[[], Backend[Any]]
    """May load gigabytes of weights."""
    endpoint: str | None = None
    """As it may be shown. None for a model that runs on this computer, and so costs nothing."""
    concurrency: int | None = 1
    """The most calls at once; None adapts."""

    @property
    def name(self) -> str:
        return self.settings.alias or self.settings.model or ""

    @cached_property
    def key(self) -> str:
        """Equal where only the questions differ, so that they share a connection and a pace."""
        return self.settings.model_dump_json(exclude={*_WHAT_IS_ASKED, "origins"})

    @cached_property
    def limit_key(self) -> str:
        return identities.limit_key(self.settings)


def chat_model(settings: Settings) -> Model:
    connect = partial(_open_endpoint, settings)
    return Model(settings, connect, settings.shown_endpoint, settings.concurrency)


def _open_endpoint(settings: Settings) -> Backend[ChatRequest]:
    from ruverbench_cli.models.wire.transport import ChatBackend  # slow to import

    return ChatBackend(settings)


def open_batch_client(settings: Settings) -> BatchClient:
    """Both are slow to import."""
    if settings.provider == "anthropic":
        from ruverbench_cli.models.wire.messages_batches import MessageBatches

        return MessageBatches(settings)
    from ruverbench_cli.models.wire.completions_batches import CompletionBatches

    return CompletionBatches(settings)
