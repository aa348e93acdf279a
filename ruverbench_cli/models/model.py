"""The one place that knows which backend serves a model, and what follows from that."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges.embedded import EmbeddedBackend, assessor, is_embedded
from ruverbench_cli.models.calls import Backend


@dataclass(frozen=True)
class BackendKind:
    """What is known of a backend without connecting to it or loading its weights."""

    open: Callable[[], Backend]
    concurrency: int | None
    """The most calls at once; None adapts."""
    endpoint: str | None = None
    """As it may be shown. None for a judge that runs in this process, and so costs nothing."""
    revision: Callable[[], str] | None = None
    """For a judge that words its own questions: what stands for the prompt in a run's identity."""

    @property
    def reads_prompts(self) -> bool:
        return self.revision is None


def backend_kind(settings: Settings) -> BackendKind:
    model = settings.model or ""
    if is_embedded(model):
        return BackendKind(
            partial(EmbeddedBackend, model), 1, revision=lambda: assessor(model).revision
        )
    return BackendKind(
        partial(_open_endpoint, settings), settings.concurrency, settings.shown_endpoint
    )


def _open_endpoint(settings: Settings) -> Backend:
    from ruverbench_cli.models.wire.chat import ChatBackend  # slow to import

    return ChatBackend(settings)
