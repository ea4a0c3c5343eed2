"""The viewer's web app: the report's page, and the JSON calls that take the place of its sample."""

from collections.abc import Awaitable, Callable
from functools import cache
from typing import Annotated

import msgspec
from fastapi import FastAPI, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, PlainTextResponse
from msgspec import Struct
from pydantic import Field

from simgap._util.plain_text import safe
from simgap.errors import InputError, SimgapError
from simgap.report.view.guard import HEADERS, refusal, token_refusal
from simgap.report.view.viewer import Replaced, Viewer

BODY_BYTES = 32 * 1024


class Label(Struct, forbid_unknown_fields=True):
    episode_id: str
    # What is None stays as it was, and what is empty is taken back.
    source: str | None = None
    note: str | None = None


def create_app(viewer: Viewer, token: str) -> FastAPI:
    app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None)
    page = cache(viewer.page)

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        refused = refusal(request.method, request.scope["path"], request.headers)
        refused = refused or token_refusal(request.query_params.get("token", ""), token)
        response = PlainTextResponse(refused, 403) if refused else await answer(request)
        response.headers.update(HEADERS)
        return response

    @app.exception_handler(SimgapError)
    async def explain(request: Request, error: SimgapError) -> Response:
        return PlainTextResponse(
            safe(str(error)), 400 if isinstance(error, InputError) else 409 if isinstance(error, Replaced) else 503
        )

    @app.get("/")
    def start() -> Response:
        return HTMLResponse(page())

    @app.get("/api/data")
    def data() -> Response:
        return _as_json(viewer.data())

    @app.get("/api/search")
    def search(snapshot: str, word: str) -> Response:
        return _as_json(viewer.search(snapshot, word))

    @app.get("/api/excerpts")
    def excerpts(
        snapshot: str, row: Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], Query()], word: str = ""
    ) -> Response:
        return _as_json(viewer.excerpts(snapshot, row, word))

    @app.get("/api/episodes")
    def episodes(id: Annotated[list[str], Query()]) -> Response:
        return _as_json(viewer.episodes(id))

    @app.post("/api/label")
    async def label(request: Request) -> Response:
        given = await _read(request)
        return _as_json(await run_in_threadpool(viewer.label, given.episode_id, given.source, given.note))

    return app


def _as_json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


async def _read(request: Request) -> Label:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > BODY_BYTES:
            raise InputError("that note is too long.")
    try:
        return msgspec.json.decode(body, type=Label)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"that label cannot be read: {error}") from None
