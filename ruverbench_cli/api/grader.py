"""`Grader`, `grade` and `agrade`."""

import asyncio
import logging
import uuid
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self, Unpack
from urllib.parse import parse_qs, urlsplit

from ruverbench_cli.api.arguments import (
    File,
    JudgeSettings,
    judge_settings,
    optional_path,
    read_case,
)
from ruverbench_cli.api.scoring import Grade
from ruverbench_cli.api.session import Session, Worker, worker
from ruverbench_cli.core import identities
from ruverbench_cli.core.config import is_judge_file, load_settings
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.core.settings import Settings, secrets_in_headers
from ruverbench_cli.inputs.problems import Problems
from ruverbench_cli.judges.judge import Judge
from ruverbench_cli.judges.registry import open_judge

log = logging.getLogger(__name__)

Fields = Mapping[str, Any]
Attachments = File | Sequence[File]


def grade(
    output: Any,
    criteria: Any,
    input: Any = None,
    *,
    tools: Any = None,
    context: Fields | None = None,
    attachments: Attachments = (),
    output_attachments: Attachments = (),
    out: File | None = None,
    **settings: Unpack[JudgeSettings],
) -> Grade:
    """Grade one output. Calls with the same settings share connections, a pace and a budget.

    Args:
        output: Text, a list of messages, any other JSON value, or the `Path` of a log or file.
        criteria: A statement, a list of statements or of dicts as in a task file, or the `Path`
            of a checklist.
        input: The task, as text or messages. For a transcript it defaults to the first user turn.
        tools: The definitions of the tools that the agent had.
        context: More for the judge to read, by name, such as `{"reference": "..."}`.
        attachments: The task's figures, tables and documents.
        output_attachments: The files that are part of the output, or all of it.
        out: A log that stores each verdict, so that none is paid for twice. By default nothing
            is written.
        **settings: The judge, as in `JudgeSettings`.

    Returns:
        The score and the verdicts. After a failed call or a spent budget the score is None, and
        `error` says why.

    Raises:
        RuverbenchError: For a bad argument, or an endpoint at which no call can succeed.
    """
    dataset = _read(output, criteria, input, tools, context, attachments, output_attachments)
    return _wait(_submit(dataset, _shared(out, settings)))


async def agrade(
    output: Any,
    criteria: Any,
    input: Any = None,
    *,
    tools: Any = None,
    context: Fields | None = None,
    attachments: Attachments = (),
    output_attachments: Attachments = (),
    out: File | None = None,
    **settings: Unpack[JudgeSettings],
) -> Grade:
    """`grade`, to be awaited. Gather as many as you like: the judge's pace holds for them all.

    Args:
        output: Text, messages, another JSON value, or the `Path` of a log or file.
        criteria: A statement, a list of statements or dicts, or the `Path` of a checklist.
        input: The task, as text or messages.
        tools: The definitions of the tools that the agent had.
        context: More for the judge to read, by name.
        attachments: The task's figures, tables and documents.
        output_attachments: The files that are part of the output, or all of it.
        out: A log that stores each verdict. By default nothing is written.
        **settings: The judge, as in `JudgeSettings`.
    """
    dataset = _read(output, criteria, input, tools, context, attachments, output_attachments)
    return await asyncio.wrap_future(_submit(dataset, _shared(out, settings)))


@dataclass(frozen=True)
class _Recipe:
    """What a pickled `Grader` holds: enough to open the same judge elsewhere, and no key."""

    settings: Settings
    """As they were resolved, so that another environment or config does not change them."""
    fingerprint: str
    """Of the judge, since a template, a judge file and its members are read again."""

    @classmethod
    def of(cls, judge: Judge, settings: Settings, folder: Path) -> Self:
        """`folder` is where `judge` was opened from `settings`."""
        settings = settings.but(api_key=None)
        # Azure's version is long enough to be taken for a key.
        versions = parse_qs(urlsplit(settings.endpoint).query).get("api-version", [])
        # Headers are read from the environment where they are sent, and so are not pickled.
        if set(settings.secrets).difference(
            versions, secrets_in_headers(settings.anthropic_headers)
        ):
            raise UsageError(
                "this Grader cannot be pickled, since its base_url or extra_body may hold a key; "
                "use api_key_env, or make a Grader in each process"
            )
        if settings.template:
            settings = settings.but(template=folder / settings.template)
        if settings.model and is_judge_file(settings.model):
            settings = settings.but(model=str(folder / settings.model))
        return cls(settings, _fingerprint(judge))

    def open(self) -> Judge:
        settings = self.settings
        if variable := settings.origins.get("api_key"):
            # The loader knows which endpoints a maker's key may go to.
            endpoint = {"provider": settings.provider, "base_url": settings.endpoint}
            key = load_settings({**endpoint, "api_key_env": variable}).api_key
            settings = settings.but(api_key=key)
        judge = open_judge(settings)
        if _fingerprint(judge) != self.fingerprint:
            raise UsageError(
                f"{settings.model}: is not the judge here that it was where this Grader was made; "
                "give this process the same files, ruverbench.toml and environment"
            )
        return judge


def _fingerprint(judge: Judge) -> str:
    return identities.digest(judge.key, [each.model.endpoint for each in judge.askers])


class Grader:
    """A judge with a budget of its own, for any number of threads and event loops.

    It can be pickled, without its key. Within one process, it and its copies are one grader.

    Args:
        out: A log that stores each verdict, so that none is paid for twice. By default nothing
            is written.
        **settings: The judge, as in `JudgeSettings`. `max_cost` and `max_calls` cover all that
            this grader does in one process.
    """

    def __init__(self, *, out: File | None = None, **settings: Unpack[JudgeSettings]) -> None:
        resolved = judge_settings(settings)
        judge = open_judge(resolved)
        recipe = partial(_Recipe.of, judge, resolved, Path.cwd())
        self._set_up(uuid.uuid4(), _log_path(out), lambda: judge, recipe)

    def _set_up(
        self,
        name: uuid.UUID,
        out: Path | None,
        judge: Callable[[], Judge],
        recipe: Callable[[], _Recipe],
    ) -> None:
        self._name, self._out, self._judge, self._recipe = name, out, judge, recipe
        self._sessions: dict[Worker, Session] = {}
        weakref.finalize(self, _close, self._sessions).atexit = False
        _graders[name] = self

    def __reduce__(self) -> tuple[Callable[..., "Grader"], tuple[object, ...]]:
        return _unpickled, (self._name, self._out, self._recipe())

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def grade(
        self,
        output: Any,
        criteria: Any,
        input: Any = None,
        *,
        tools: Any = None,
        context: Fields | None = None,
        attachments: Attachments = (),
        output_attachments: Attachments = (),
    ) -> Grade:
        """Grade one output, as the function `grade` does.

        Args:
            output: Text, messages, another JSON value, or the `Path` of a log or file.
            criteria: A statement, a list of statements or dicts, or the `Path` of a checklist.
            input: The task, as text or messages.
            tools: The definitions of the tools that the agent had.
            context: More for the judge to read, by name.
            attachments: The task's figures, tables and documents.
            output_attachments: The files that are part of the output, or all of it.
        """
        dataset = _read(output, criteria, input, tools, context, attachments, output_attachments)
        return _wait(_submit(dataset, self._session))

    async def agrade(
        self,
        output: Any,
        criteria: Any,
        input: Any = None,
        *,
        tools: Any = None,
        context: Fields | None = None,
        attachments: Attachments = (),
        output_attachments: Attachments = (),
    ) -> Grade:
        """`grade`, to be awaited.

        Args:
            output: Text, messages, another JSON value, or the `Path` of a log or file.
            criteria: A statement, a list of statements or dicts, or the `Path` of a checklist.
            input: The task, as text or messages.
            tools: The definitions of the tools that the agent had.
            context: More for the judge to read, by name.
            attachments: The task's figures, tables and documents.
            output_attachments: The files that are part of the output, or all of it.
        """
        dataset = _read(output, criteria, input, tools, context, attachments, output_attachments)
        return await asyncio.wrap_future(_submit(dataset, self._session))

    @property
    def calls(self) -> int:
        """The calls made so far, retries included."""
        session = self._sessions.get(worker())
        return session.budget.calls if session else 0

    @property
    def cost(self) -> float | None:
        """US dollars spent so far. None without a known price, or if a call's bill never came."""
        session = self._sessions.get(worker())
        if not (session and session.budget.calls):
            return 0.0
        return None if session.budget.unbilled_calls else session.tally.cost

    def close(self) -> None:
        """Close the connections, or unload the model, once gradings have ended.

        A later grading opens them again, under the same budget.
        """
        for closing in _close(self._sessions):
            closing.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        await asyncio.to_thread(self.close)

    def _session(self, on: Worker) -> Session:
        if on not in self._sessions:
            self._sessions[on] = on.new_session(self._judge(), self._out)
        return self._sessions[on]


_graders: weakref.WeakValueDictionary[uuid.UUID, Grader] = weakref.WeakValueDictionary()
_received: list[Grader] = []
"""A pool unpickles its function for every task, and the budget has to outlast each."""


def _unpickled(name: uuid.UUID, out: Path | None, recipe: _Recipe) -> Grader:
    if (grader := _graders.get(name)) is None:
        grader = Grader.__new__(Grader)
        # The judge is opened on first use: an error while unpickling would hang a pool.
        grader._set_up(name, out, recipe.open, lambda: recipe)  # noqa: SLF001
        _received.append(grader)
    return grader


def _shared(out: File | None, settings: Fields) -> Callable[[Worker], Session]:
    judge, path = open_judge(judge_settings(settings)), _log_path(out)
    return lambda on: on.shared_session(judge, path)


def _log_path(out: File | None) -> Path | None:
    path = optional_path("out", out)
    return path.resolve() if path else None


def _read(
    output: Any,
    criteria: Any,
    task: Any,
    tools: Any,
    context: Fields | None,
    attachments: Attachments,
    output_attachments: Attachments,
) -> Dataset:
    problems = Problems()
    dataset = read_case(
        output, criteria, task, tools, context, (attachments, output_attachments), problems
    )
    for problem in problems.all():
        _warn_once(str(problem))
    return dataset


@lru_cache(maxsize=1024)
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _submit(dataset: Dataset, find_session: Callable[[Worker], Session]) -> Future[Grade]:
    on = worker()

    async def work() -> Grade:
        return await find_session(on).grade(dataset)

    return on.submit(work())


def _wait(future: Future[Grade]) -> Grade:
    try:
        return future.result()
    finally:
        # After an interrupt, this stops the calls rather than leaving them to run unseen.
        future.cancel()


def _close(sessions: Mapping[Worker, Session]) -> list[Future[None]]:
    return [on.submit(session.close()) for on, session in list(sessions.items()) if on is worker()]
