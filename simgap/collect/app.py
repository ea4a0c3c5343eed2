"""The web app: entry by link, limits on requests, and one JSON call for each action."""

import time
from collections import deque
from collections.abc import Awaitable, Callable
from importlib.resources import files
from urllib.parse import urlsplit

import msgspec
from cachetools import TTLCache
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse
from msgspec import Struct, field

from simgap._util.jsontext import Record, parse
from simgap.collect.refused import Refused
from simgap.collect.service import CollectService
from simgap.collect.sessions import NO_ENTRY, Sessions, tag_of
from simgap.store.connection import StoreError
from simgap.store.visits import Visitor

BODY_BYTES = 128 * 1024
ENTRIES_A_MINUTE, POLLS_A_MINUTE = 600, 240
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_SCRIPTS = ("page.js", "chat.js", "actions.js", "drafts.js", "direction.js", "double_tap.js")
_ASSETS = {"page.html": "text/html", "page.css": "text/css"} | dict.fromkeys(_SCRIPTS, "text/javascript")
_NOT_OURS = "That is not a request of this study."


class Action(Struct):
    place: int = 0
    turn: int = 0
    text: str = ""
    answers: dict[str, str] = field(default_factory=dict)


class Throttle:
    """At most so many requests a minute for each key."""

    # The `limits` package never drops a key and rescans them all: 23 ms of CPU a request after 10,000 sessions.
    def __init__(self, a_minute: int) -> None:
        self._most, self._times = a_minute, TTLCache[str, deque[float]](maxsize=100_000, ttl=60)

    def count(self, key: str) -> None:
        now, times = time.monotonic(), self._times.get(key) or deque(maxlen=self._most)
        self._times[key] = times
        if len(times) == self._most and now - times[0] < 60:
            raise Refused(429, f"That is too fast. Please wait {61 - (now - times[0]):.0f} seconds, and try again.")
        times.append(now)


def create_app(service: CollectService, url: str | None = None) -> FastAPI:
    """`url` is the address at which people reach it, if a proxy is in front."""
    app = FastAPI(lifespan=lambda _: service.lifespan(), openapi_url=None, docs_url=None, redoc_url=None)
    secrets = service.setup.secrets
    sessions = Sessions(secrets, is_https=urlsplit(url or "").scheme == "https")
    entries, polls = Throttle(ENTRIES_A_MINUTE), Throttle(POLLS_A_MINUTE)
    actions = Throttle(service.setup.settings.requests_per_minute)
    assets = {name: files("simgap.collect").joinpath("assets", name).read_bytes() for name in _ASSETS}
    # Each may return a screen to show in place of the one that follows from the store.
    handlers: dict[str, Callable[[Visitor, Action], Awaitable[Record | None]]] = {
        "consent": lambda visitor, action: service.consent(visitor, action.text),
        "decline": lambda visitor, _: service.decline(visitor),
        "questions": lambda visitor, action: service.answer_questions(visitor, action.answers),
        "say": lambda visitor, action: service.say(visitor, action.place, action.turn, action.text),
        "tool": lambda visitor, act: service.use_tool(visitor, act.place, act.turn, act.text, act.answers),
        "retry": lambda visitor, action: service.retry(visitor, action.place),
        "skip": lambda visitor, action: service.end(visitor, action.place, is_skip=True),
        "end": lambda visitor, action: service.end(visitor, action.place),
        "next": lambda visitor, action: service.next_task(visitor, action.place, action.answers),
    }

    def reply(visitor: Visitor, screen: Record) -> Response:
        about = {"synthetic": service.setup.pack.manifest.synthetic, "visit": tag_of(visitor.session)}
        return JSONResponse(screen | about, headers=HEADERS)

    @app.exception_handler(Refused)
    async def refused(request: Request, error: Refused) -> Response:
        return PlainTextResponse(error.detail, error.status_code, {**HEADERS, **(error.headers or {})})

    @app.exception_handler(StoreError)
    async def unstored(request: Request, error: StoreError) -> Response:
        return PlainTextResponse("That could not be saved. Please try again in a moment.", 503, HEADERS)

    @app.get("/")
    async def enter(request: Request) -> Response:
        query = request.query_params
        if (token := query.get("token")) is None:
            sessions.holder_of(request)
            return await asset("page.html")
        if not secrets.admits(token):
            raise Refused(403, NO_ENTRY)
        entries.count("")
        prolific_id, submission = query.get("PROLIFIC_PID", "").strip(), query.get("SESSION_ID", "").strip()
        if "{" in prolific_id + submission:
            raise Refused(400, "This link still has Prolific's placeholders in it. Please open it from Prolific.")
        # Redirect, or the address with the token and the id would stay in the browser's history.
        # The plain link is everyone's, so the page asks before it goes on with an earlier person's part.
        response = RedirectResponse("./" if prolific_id or "new" in query else "./#anyone", 303, HEADERS)
        sessions.enter(request, response, prolific_id, submission, is_new="new" in query)
        return response

    @app.get("/api/screen")
    async def poll(request: Request, wait: bool = False) -> Response:
        polls.count((visitor := sessions.visitor_of(request)).session)
        sessions.claim(request, response := reply(visitor, await service.screen(visitor, wait)))
        return response

    @app.post("/api/switch")
    async def switch(request: Request) -> Response:
        """In a shared browser: go on as the person with this participant code or, with none, as a new one."""
        actions.count(sessions.holder_of(request).session)
        if not (code := (await _read(request)).text):
            entries.count("")
        visitor = sessions.earlier_visitor(request, code) if code else sessions.new_visitor(request)
        sessions.hand_over(request, response := reply(visitor, await service.screen(visitor)), visitor.session)
        return response

    @app.post("/api/{name}")
    async def act(name: str, request: Request) -> Response:
        visitor = sessions.visitor_of(request)
        if name not in handlers:
            raise Refused(400, _NOT_OURS)
        actions.count(visitor.session)
        return reply(visitor, await handlers[name](visitor, await _read(request)) or await service.screen(visitor))

    @app.get("/{name}")
    async def asset(name: str) -> Response:
        if name not in assets:
            raise Refused(404, "There is no such page.")
        return Response(assets[name], media_type=_ASSETS[name], headers=HEADERS)

    return app


async def _read(request: Request) -> Action:
    # Another site's form cannot send this type.
    if not request.headers.get("content-type", "").startswith("application/json"):
        raise Refused(400, _NOT_OURS)
    # Starlette's own limit would answer in its words, and the participant is shown the answer.
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > BODY_BYTES:
            raise Refused(413, "That message is too long.")
    try:
        return msgspec.convert(parse(body.decode()), Action)
    except ValueError:
        raise Refused(400, "That request cannot be read.") from None
