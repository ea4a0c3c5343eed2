"""The web app: entry by link, a signed session, limits on requests, and one JSON call for each action."""

import sqlite3
import time
from collections import deque
from collections.abc import Awaitable, Callable
from importlib.resources import files

import msgspec
from cachetools import TTLCache
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse
from msgspec import Struct, field

from simgap.collect.refused import Refused
from simgap.collect.service import CollectService, Visitor
from simgap.jsontext import digest, parse

BODY_BYTES = 128 * 1024
ENTRIES_A_MINUTE, POLLS_A_MINUTE = 600, 240
SESSION_SECONDS = 30 * 24 * 3600
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_ASSETS = {"page.html": "text/html", "page.css": "text/css", "page.js": "text/javascript"}
_NO_ENTRY = "This study needs its link. Please open the link that you were given, with cookies allowed."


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


def create_app(service: CollectService) -> FastAPI:
    app = FastAPI(lifespan=lambda _: service.lifespan(), openapi_url=None, docs_url=None, redoc_url=None)
    secrets = service.setup.secrets
    # Browsers share cookies between ports, and a machine may serve two studies.
    cookie = f"simgap-{digest(secrets.key)[:8]}"
    entries, polls = Throttle(ENTRIES_A_MINUTE), Throttle(POLLS_A_MINUTE)
    actions = Throttle(service.setup.settings.requests_per_minute)
    assets = {name: files("simgap.collect").joinpath("assets", name).read_bytes() for name in _ASSETS}
    handlers: dict[str, Callable[[Visitor, Action], Awaitable[None]]] = {
        "consent": lambda visitor, _: service.consent(visitor),
        "questions": lambda visitor, action: service.answer_questions(visitor, action.answers),
        "say": lambda visitor, action: service.say(visitor, action.place, action.turn, action.text),
        "tool": lambda visitor, act: service.use_tool(visitor, act.place, act.turn, act.text, act.answers),
        "retry": lambda visitor, action: service.retry(visitor, action.place),
        "end": lambda visitor, action: service.end(visitor, action.place),
        "next": lambda visitor, action: service.next_task(visitor, action.place, action.answers),
    }

    def visitor_of(request: Request) -> Visitor:
        if not (person := secrets.owner_of(session := request.cookies.get(cookie, ""))):
            raise Refused(403, _NO_ENTRY)
        # A tab left open must not act as whoever came to this browser next.
        if request.headers.get("x-visit") not in (None, "", _tag(session)):
            raise Refused(403, "Someone else has since begun in this browser. Please open your own link again.")
        return Visitor(person, session)

    async def screen(visitor: Visitor, wait: bool) -> Response:
        about = {"synthetic": service.setup.pack.manifest.synthetic, "visit": _tag(visitor.session)}
        return JSONResponse(await service.screen(visitor, wait) | about, headers=HEADERS)

    @app.exception_handler(Refused)
    async def refused(request: Request, error: Refused) -> Response:
        return PlainTextResponse(error.detail, error.status_code, HEADERS)

    @app.exception_handler(sqlite3.Error)
    async def unstored(request: Request, error: sqlite3.Error) -> Response:
        return PlainTextResponse("That could not be saved. Please try again in a moment.", 503, HEADERS)

    @app.get("/")
    async def enter(request: Request) -> Response:
        query = request.query_params
        if (token := query.get("token")) is None:
            visitor_of(request)
            return await asset("page.html")
        if not secrets.admits(token):
            raise Refused(403, _NO_ENTRY)
        entries.count("")
        prolific_id, submission = query.get("PROLIFIC_PID", "").strip(), query.get("SESSION_ID", "").strip()
        if "{" in prolific_id + submission:
            raise Refused(400, "This link still has Prolific's placeholders in it. Please open it from Prolific.")
        # Redirect, or the address with the token and the id would stay in the browser's history.
        response = RedirectResponse("./", 303, HEADERS)
        holder = secrets.owner_of(request.cookies.get(cookie, "")) or ""
        same_person = holder == secrets.pseudonym(prolific_id) if prolific_id else holder and "new" not in query
        if not same_person:
            session, secure = secrets.new_session(prolific_id, submission), request.url.scheme == "https"
            response.set_cookie(cookie, session, SESSION_SECONDS, secure=secure, httponly=True, samesite="lax")
        return response

    @app.get("/api/screen")
    async def poll(request: Request, wait: bool = False) -> Response:
        polls.count((visitor := visitor_of(request)).session)
        return await screen(visitor, wait)

    @app.post("/api/{name}")
    async def act(name: str, request: Request) -> Response:
        visitor = visitor_of(request)
        # Another site's form cannot send this type.
        if name not in handlers or not request.headers.get("content-type", "").startswith("application/json"):
            raise Refused(400, "That is not a request of this study.")
        actions.count(visitor.session)
        await handlers[name](visitor, await _read(request))
        return await screen(visitor, wait=False)

    @app.get("/{name}")
    async def asset(name: str) -> Response:
        if name not in assets:
            raise Refused(404, "There is no such page.")
        return Response(assets[name], media_type=_ASSETS[name], headers=HEADERS)

    return app


def _tag(session: str) -> str:
    return digest(["tab", session])


async def _read(request: Request) -> Action:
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
