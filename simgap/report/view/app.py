"""The viewer's web app: one page, and a JSON call to list, to read and to label."""

from collections.abc import Awaitable, Callable

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, PlainTextResponse
from msgspec import Struct

from simgap._util.plain_text import safe
from simgap.errors import InputError, SimgapError
from simgap.report import sources
from simgap.report.view.guard import HEADERS, refusal, token_refusal
from simgap.report.view.viewer import Viewer

BODY_BYTES = 32 * 1024
SCRIPTS = ("server", "labelling", "main")


class Label(Struct, forbid_unknown_fields=True):
    episode_id: str
    # None takes the label back.
    source: str | None
    note: str = ""


def create_app(viewer: Viewer, token: str) -> FastAPI:
    app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None)
    assets = {
        "": (sources.asset("simgap.report.view", "page.html"), "text/html"),
        "page.css": (sources.style("simgap.report.view"), "text/css"),
        "page.js": (sources.script("simgap.report.view", SCRIPTS), "text/javascript"),
    }

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        refused = refusal(request.method, request.scope["path"], request.headers)
        refused = refused or token_refusal(request.scope["path"], request.query_params.get("token", ""), token)
        response = PlainTextResponse(refused, 403) if refused else await answer(request)
        response.headers.update(HEADERS)
        return response

    @app.exception_handler(SimgapError)
    async def explain(request: Request, error: SimgapError) -> Response:
        return PlainTextResponse(safe(str(error)), 400 if isinstance(error, InputError) else 503)

    @app.get("/api/episodes")
    def episodes(request: Request) -> Response:
        return JSONResponse(viewer.episodes(request.query_params))

    @app.get("/api/episode")
    def episode(id: str = "") -> Response:
        return JSONResponse(viewer.episode(id))

    @app.post("/api/label")
    async def label(request: Request) -> Response:
        given = await _read(request)
        return JSONResponse(await run_in_threadpool(viewer.label, given.episode_id, given.source, given.note))

    @app.get("/{name:path}")
    async def asset(name: str) -> Response:
        if name not in assets:
            return PlainTextResponse("There is no such page. The episodes are at /.", 404)
        return Response(assets[name][0], media_type=assets[name][1])

    return app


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
