"""Producing a candidate's responses. The responses file is its own resume state."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

from ruverbench_cli.core import identities
from ruverbench_cli.core.errors import EndpointError, InputError, Problem, UsageError, raise_fatal
from ruverbench_cli.core.files.json_records import read_json_records
from ruverbench_cli.core.files.write import Appender, has_torn_end, locked
from ruverbench_cli.core.records import Case, Dataset
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.core.work import Message, Work
from ruverbench_cli.inputs.responses import GENERATED_LINE_START
from ruverbench_cli.judges.reasoning import without_reasoning
from ruverbench_cli.judges.registry import is_chat_model
from ruverbench_cli.judges.turns import TurnText, with_documents
from ruverbench_cli.judges.view import UNMASKED, Policy, UnsentError, View
from ruverbench_cli.models.calls import ChatRequest, Reply
from ruverbench_cli.models.flow.dispatch import Dispatcher
from ruverbench_cli.models.model import chat_model
from ruverbench_cli.models.prices import find_pricing
from ruverbench_cli.runs.answering import unsent
from ruverbench_cli.runs.estimate import Estimate
from ruverbench_cli.runs.lines import usage_fields
from ruverbench_cli.runs.tally import Tally

log = logging.getLogger(__name__)

_TYPICAL_RESPONSE_TOKENS = 500
_ONE_SYSTEM = "One file is one system; choose another --out."


class Generation:
    def __init__(self, dataset: Dataset, settings: Settings, path: Path, attempts: int = 1) -> None:
        if not settings.model or not is_chat_model(settings.model):
            raise UsageError(
                "generate needs a chat model: give --model, and --base-url unless it is OpenAI's"
            )
        if path.suffix.lower() != ".jsonl":
            raise UsageError(f"{path}: responses are written as JSONL; name a .jsonl file")
        if attempts > 1 and (settings.temperature == 0 or settings.seed is not None):
            log.warning("With a seed, or a temperature of 0, the attempts may all be the same.")
        self._settings, self._path = settings, path
        self.cases = [
            task.as_attempt(str(attempt))
            for task in dataset.cases
            for attempt in range(1, attempts + 1)
        ]
        self._settings_hash = identities.generator_hash(settings)
        self._served_model = ""
        """What the endpoint has called the model in the file's responses, if anything."""

    def estimate(self) -> Estimate:
        estimate = Estimate(self._settings.model or "", find_pricing(chat_model(self._settings)))
        for case in self._unanswered():
            answer_tokens = self._settings.reply_cap or _TYPICAL_RESPONSE_TOKENS
            try:
                estimate.add(self._request(self._view(case)), answer_tokens, self._settings)
            except UnsentError as error:
                estimate.unseen[str(error)] += 1
        estimate.max_calls = estimate.calls
        return estimate

    async def run(self, tally: Tally) -> None:
        with locked(self._path), closing(Appender(self._path, GENERATED_LINE_START)) as file:
            cases = self._unanswered()
            tally.total = len(cases)
            if not cases:
                return
            dispatcher = Dispatcher(
                chat_model(self._settings), is_resuming=len(cases) < len(self.cases)
            )

            async def answer(case: Case, priority: int) -> None:
                reply = await self._reply(dispatcher, case, priority)
                change = self._change_of_model(reply.served_model) if reply.status == "ok" else ""
                if change:
                    reply = replace(reply, status="error", error=change)
                file.append([self._line(case, reply)])
                tally.done += 1
                if reply.status != "ok":
                    tally.fail(reply.status, reply.error)
                tally.sync(dispatcher)
                if change:
                    raise EndpointError(f"{self._path}: {change}. {_ONE_SYSTEM}")

            try:
                file.open()
                cause = await dispatcher.for_each(cases, answer)
            finally:
                tally.sync(dispatcher)
                await dispatcher.close()
            tally.stop_cause = cause

    def _unanswered(self) -> list[Case]:
        latest = {(line["id"], str(line["attempt"] or "")): line for line in self._stored_lines()}
        unanswered = [
            case
            for case in self.cases
            if (line := latest.get((case.task_id, case.attempt))) is None
            or (line.get("status"), line["request_hash"]) != ("ok", self._request_hash(case))
        ]
        # Or one endless reply could use up every command's budget.
        cut = {key for key, line in latest.items() if line["status"] == "cut_off"}
        return sorted(unanswered, key=lambda case: (case.task_id, case.attempt) in cut)

    def _stored_lines(self) -> Iterator[dict[str, Any]]:
        path = self._path
        if not path.exists() or not path.stat().st_size:
            return
        problems: list[Problem] = []
        for record in read_json_records(path, problems):
            line = record.value
            if not isinstance(line, dict) or not {"id", "request_hash"} <= line.keys():
                raise InputError(f"{record.where}: was not written by `generate`; change --out")
            if line.get("status") == "ok" and (difference := self._difference(line)):
                raise InputError(f"{record.where}: {difference}. {_ONE_SYSTEM}")
            kept = ("id", "attempt", "status", "request_hash")
            yield {name: line.get(name) for name in kept}
        raise_fatal(problems[: -1 if has_torn_end(path, GENERATED_LINE_START) else None])

    def _difference(self, line: dict[str, Any]) -> str:
        """How a stored response is another system's. Empty if it is this one's."""
        holds, endpoint = f"holds responses of {line.get('model')}", self._settings.shown_endpoint
        if line.get("settings_hash") != self._settings_hash:
            return f"{holds} under another model, system prompt or settings"
        if line.get("endpoint") not in (None, endpoint):
            return f"{holds} from {line['endpoint']}, not from {endpoint}"
        return self._change_of_model(str(line.get("served_model") or ""))

    def _change_of_model(self, served: str) -> str:
        """The first response that names its model sets the file's. Empty unless this is another."""
        self._served_model = self._served_model or served
        if served in {"", self._served_model}:
            return ""
        return f"the served model changed from {self._served_model} to {served}"

    def _request_hash(self, case: Case) -> str:
        work = View(case, UNMASKED).work
        return identities.generation_hash(self._settings_hash, work, _tools(case, work))

    def _request(self, view: View) -> ChatRequest:
        """Raises `UnsentError` if the model could not be shown all of the task."""
        work, system_prompt = view.work, self._settings.system_prompt
        if cause := next(view.unseen(), ""):
            raise UnsentError(cause)
        messages = [{"role": "system", "content": system_prompt}] if system_prompt else []
        messages += _wire_messages(view)
        return ChatRequest(
            self._request_hash(view.case),
            messages,
            tools=_tools(view.case, work),
            temperature=self._settings.temperature,
            pictures=view.pictures_in("".join(each["content"] for each in messages)),
        )

    def _view(self, case: Case) -> View:
        return View(case, Policy(mask=False, images=self._settings.images))

    async def _reply(self, dispatcher: Dispatcher, case: Case, priority: int) -> Reply:
        view = self._view(case)
        if has_files := bool(view.work.attachments):
            await dispatcher.aside(lambda: view.documents)
        texts: list[str] = []

        def request() -> ChatRequest:
            built = self._request(view)
            texts[:] = built.texts
            return built

        try:
            reply = await dispatcher.call(request, priority, view.draw if has_files else None)
            return _answer_alone(reply, "".join(texts))
        except UnsentError as error:
            return unsent(error)

    def _line(self, case: Case, reply: Reply) -> dict[str, Any]:
        work = View(case, UNMASKED).work
        response: object = reply.text
        if reply.tool_calls:
            response = [{"role": "assistant", "content": response, "tool_calls": reply.tool_calls}]
        return {
            "id": case.task_id,
            **({"attempt": int(case.attempt)} if case.attempt else {}),
            "response": response if reply.status == "ok" else None,
            "status": reply.status,
            "error": reply.error,
            "partial": "" if reply.status == "ok" else reply.text,
            "model": self._settings.model,
            "endpoint": self._settings.shown_endpoint,
            "served_model": reply.served_model,
            "sent": reply.sent,
            "settings_hash": self._settings_hash,
            "input_hash": identities.input_hash(work),
            "request_hash": self._request_hash(case),
            **usage_fields(reply),
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
        }


def _answer_alone(reply: Reply, task: str) -> Reply:
    """A user of the model would not see its reasoning, so a judge must not either."""
    if reply.status != "ok":
        return reply
    answer = without_reasoning(reply.text, task)
    if answer is None or not (answer or reply.tool_calls):
        return replace(reply, status="cut_off", error="the reply has reasoning but no answer")
    return replace(reply, text=answer)


def _tools(case: Case, work: Work) -> Any:
    try:
        return orjson.loads(work.tools or "[]")
    except orjson.JSONDecodeError:
        raise InputError(f"task {case.id!r}: 'tools' must be a list of definitions") from None


def _wire_messages(view: View) -> list[dict[str, Any]]:
    """Only a user's message can hold an image, and none may come between calls and results."""
    task = view.work.input
    turns = (Message("user", task),) if isinstance(task, str) else task
    messages: list[dict[str, Any]] = []
    waiting: list[str] = []
    for at, turn in enumerate(turns, 1):
        messages.append(_wire_message(turn))
        documents = [view.documents[each] for each in turn.attachments]
        waiting += [with_documents(TurnText("input", ()), documents, view.policy.images).text]
        if at == len(turns):
            waiting += (block.text for block in view.blocks["input_files"])
        elif turns[at].role == "tool" or turn.role == "system":
            continue
        if text := "\n".join(filter(None, waiting)):
            opening = f"{messages.pop()['content']}\n\n" if turn.role == "user" else ""
            messages.append({"role": "user", "content": opening + text})
        waiting = []
    return messages


def _wire_message(message: Message) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.role, "content": message.marked_text}
    if message.tool_calls:
        wire["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in message.tool_calls
        ]
    return wire | ({"tool_call_id": message.tool_call_id} if message.tool_call_id else {})
