"""The server behind `review --serve`: one sheet, on this computer only."""

import re
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from urllib.parse import urlencode

import pydantic
import typer
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from ruverbench_cli.cli.output import say
from ruverbench_cli.core.errors import RuverbenchError, UsageError
from ruverbench_cli.judges.view import View
from ruverbench_cli.labels.merging import Edit
from ruverbench_cli.labels.rows import RULING, Opinion, as_annotator
from ruverbench_cli.labels.sample import ReviewItem
from ruverbench_cli.labels.session import ReviewSession
from ruverbench_cli.report.pages.review import review_page, state_data
from ruverbench_cli.report.pages.transcript import picture_data, work_data

_HOST = "127.0.0.1"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_NOTE_CHARS = 5_000
_NAME_CHARS = 80
ResultsPage = Callable[[str, str], str]
"""Makes the page that ends a review, given the link back to the labels and whose it is."""


def serve(
    session: ReviewSession, results_page: ResultsPage, annotator: str, port: int, opens: bool
) -> None:
    """Until Ctrl-C. Nobody is sent a verdict, or another's label, before they have finished."""
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise UsageError(f"port {port} cannot be used: {error.strerror}") from None
    site = _Site(session, results_page)
    config = uvicorn.Config(site.app(), log_level="error", lifespan="off", ws="none")
    query = {"token": site.token} | ({"annotator": annotator} if annotator else {})
    url = f"http://{_HOST}:{listener.getsockname()[1]}/?{urlencode(query)}"
    with listener, suppress(KeyboardInterrupt):
        say(f"Each label is saved to {session.path} at once. Press Ctrl-C to stop.")
        typer.echo(url)
        if opens:
            # Some launchers return only when the browser is closed.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        uvicorn.Server(config).run([listener])
    session.sync()
    if session.problem:
        say(session.problem, "warning")


class _Site:
    """No handler awaits while it uses the session, so two requests never change it at once."""

    def __init__(self, session: ReviewSession, results_page: ResultsPage) -> None:
        self._session, self._results_page = session, results_page
        self.token = secrets.token_urlsafe(24)
        self._view = lru_cache(maxsize=2)(View)
        """So that a PDF is not read again for each of its pages."""

    def app(self) -> Starlette:
        routes = [
            Route("/", self._page),
            Route("/state", self._state),
            Route("/items/{index:int}/output", self._output),
            Route("/items/{index:int}/pictures/{id}", self._picture),
            Route("/labels/{index:int}", self._label, methods=["PUT"]),
            Route("/undo/{entry}", self._undo, methods=["POST"]),
            Route("/claim", self._claim, methods=["POST"]),
            Route("/results", self._results),
        ]
        middleware = [
            # Against a site that points its own name at this address.
            Middleware(TrustedHostMiddleware, allowed_hosts=[_HOST, "localhost"]),
            Middleware(BaseHTTPMiddleware, dispatch=self._guard),
        ]
        return Starlette(routes=routes, middleware=middleware)

    async def _guard(self, request: Request, proceed: RequestResponseEndpoint) -> Response:
        token = request.query_params.get("token", "")
        if not secrets.compare_digest(token.encode(), self.token.encode()):
            return PlainTextResponse("Open the link that `ruverbench review` printed last.", 403)
        try:
            response = await proceed(request)
        except RuverbenchError as error:
            response = PlainTextResponse(str(error), 500)
        response.headers.update(_HEADERS)
        return response

    async def _page(self, request: Request) -> Response:
        return HTMLResponse(review_page(self._session))

    async def _state(self, request: Request) -> Response:
        self._session.sync()
        if request.query_params.get("since") == str(self._session.version):
            return Response(status_code=204)
        return JSONResponse(state_data(self._session, self._person(request), self._ruler(request)))

    async def _output(self, request: Request) -> Response:
        self._view.cache_clear()  # a file may have been moved or put back
        return JSONResponse(work_data(self._view(self._item(request).case, self._session.policy)))

    async def _picture(self, request: Request) -> Response:
        view = self._view(self._item(request).case, self._session.policy)
        if not (picture := view.pictures.get(request.path_params["id"])):
            raise HTTPException(404, "Not shown: its file has changed on disk.")
        side = max(picture.width, picture.height)
        return JSONResponse(await run_in_threadpool(picture_data, picture, side))

    async def _label(self, request: Request) -> Response:
        edit, seen = _edit_in(await request.body())
        person = self._person(request)
        if person == RULING and edit.labels is not None:
            ruler = _name(request.query_params.get("by", ""))
            edit = replace(edit, ruled_by=ruler if edit.labels else "")
        row = self._session.record(self._item(request), person, edit, seen)
        return JSONResponse({"met": row.mark.label}, headers={"Journal-Id": row.journal_id})

    async def _undo(self, request: Request) -> Response:
        self._session.sync()
        if not self._session.undo(request.path_params["entry"]):
            raise HTTPException(409, "It has been labelled elsewhere since, so it stays as it is.")
        return Response(status_code=204)

    async def _claim(self, request: Request) -> Response:
        self._session.sync()
        self._session.claim(self._person(request))
        return Response(status_code=204)

    async def _results(self, request: Request) -> Response:
        self._session.sync()
        if not self._session.may_see_verdicts(self._person(request), self._ruler(request)):
            raise HTTPException(409, "The verdicts stay hidden until you have finished labelling.")
        return HTMLResponse(self._results_page(f"/?{request.url.query}", self._person(request)))

    def _person(self, request: Request) -> str:
        return _name(request.query_params.get("annotator", "")) or self._session.owner

    def _ruler(self, request: Request) -> str:
        """Who is making the rulings, or "" if that is not known."""
        name = request.query_params.get("by")
        ruler = "" if name is None else _name(name) or self._session.owner
        return "" if ruler == RULING else ruler

    def _item(self, request: Request) -> ReviewItem:
        self._session.sync()
        number = request.path_params["index"]
        if item := self._session.item(number):
            return item
        if self._session.has_had(number):
            raise HTTPException(409, "The criterion or the output has just changed on disk.")
        raise HTTPException(404)


def _name(typed: str) -> str:
    name = as_annotator(typed)
    if len(name) > _NAME_CHARS or not name.isprintable():
        raise HTTPException(400, f"A name is plain text of at most {_NAME_CHARS} characters.")
    return name


class _Change(pydantic.BaseModel, strict=True):
    met: Opinion | None = None
    note: str | None = pydantic.Field(None, max_length=_NOTE_CHARS)
    seen: str | None = None
    """The `journal_id` that the sender was showing. Without it, the change replaces any other."""


def _edit_in(body: bytes) -> tuple[Edit, str | None]:
    with suppress(pydantic.ValidationError):
        change = _Change.model_validate_json(body)
        labels = None
        if "met" in change.model_fields_set:
            labels = () if change.met is None else (change.met,)
        # As it will be read back from the sheet.
        note = change.note and re.sub(r"\r\n?", "\n", change.note).strip()
        if labels is not None or note is not None:
            return Edit(labels, note), change.seen
    raise HTTPException(
        400,
        'Send {"met": true}, false, null, "not_applicable" or "cannot_decide"; '
        f'or a "note" of at most {_NOTE_CHARS:,} characters.',
    )
