"""Whose request it is. A browser has one holder, and remembers a few earlier people so that they can come back.

Once it has served two people, its cookies no longer say who is at it. A page is then served only if it names the
holder's visit, or if it is the one that their link has just opened.
"""

from fastapi import Request, Response

from simgap._util.jsontext import digest
from simgap.collect.codes import plain_code
from simgap.collect.refused import Refused
from simgap.store.visits import Visitor
from simgap.study.secrets import Secrets

SESSION_SECONDS = 30 * 24 * 3600
# A proxy may allow only 4 KB for all of a response's headers.
MOST_EARLIER = 8
# From a page that does not know its visit yet. A proxy might drop an empty header.
NO_TAG = "unknown"
NO_ENTRY = "This study needs its link. Please open the link that you were given, with cookies allowed."


def tag_of(session: str) -> str:
    """Names a visit to the page, which cannot read the cookie."""
    return digest(["tab", session])


def came_from_prolific(person: str) -> bool:
    return person.startswith("p-")


class Sessions:
    def __init__(self, secrets: Secrets, is_https: bool) -> None:
        self._secrets, self._is_https = secrets, is_https
        # Browsers share cookies between ports, and a machine may serve two studies.
        self._holder = f"simgap-{digest(secrets.key)[:8]}"
        # A shared browser also has: earlier people's sessions; a mark that the holder's link was just opened, which
        # the first page takes; and a digest of the link's token, so that a revoked link admits nobody new.
        self._earlier, self._unclaimed, self._link = (f"{self._holder}-{name}" for name in ("earlier", "new", "link"))

    def holder_of(self, request: Request) -> Visitor:
        if not (holder := self._holder_in(request)):
            raise Refused(403, NO_ENTRY)
        return holder

    def visitor_of(self, request: Request) -> Visitor:
        holder, tag = self.holder_of(request), request.headers.get("x-visit")
        if tag and tag != NO_TAG:
            is_holder = tag == tag_of(holder.session)
        else:
            is_holder = self._unclaimed in request.cookies or not self._earlier_in(request)
        if not is_holder:
            raise Refused(403, "More than one person has used this browser. Please say who you are.", {"X-Shared": "1"})
        return holder

    def claim(self, request: Request, response: Response) -> None:
        """From now on the page names its visit, and no other tab is taken for the holder's."""
        if "x-visit" in request.headers and self._unclaimed in request.cookies:
            self._set(request, response, self._unclaimed, "")

    def enter(self, request: Request, response: Response, prolific_id: str, submission: str, is_new: bool) -> None:
        known, holder = self._known_in(request), self._holder_in(request)
        if prolific_id:
            theirs = (one.session for one in known if one.person == self._secrets.pseudonym(prolific_id))
            self.hand_over(request, response, next(theirs, None) or self._secrets.new_session(prolific_id, submission))
        elif is_new or not holder or all(came_from_prolific(one.person) for one in known):
            self.hand_over(request, response, self._secrets.new_session(None, None))
        elif self._unclaimed in request.cookies:
            # The plain link is everyone's, so it does not say that this is the holder.
            self._set(request, response, self._unclaimed, "")
        if known:
            self._set(request, response, self._link, self._link_digest())

    def earlier_visitor(self, request: Request, code: str) -> Visitor:
        for visitor in self._known_in(request):
            if plain_code(self._secrets.participant_code(visitor.person)) == plain_code(code):
                return visitor
        raise Refused(422, "That is not the participant code of anyone who began in this browser. Please check it.")

    def new_visitor(self, request: Request) -> Visitor:
        if request.cookies.get(self._link) != self._link_digest():
            raise Refused(403, NO_ENTRY)
        session = self._secrets.new_session(None, None)
        return Visitor(str(self._secrets.owner_of(session)), session)

    def hand_over(self, request: Request, response: Response, session: str) -> None:
        self._set(request, response, self._holder, session)
        if others := [one.session for one in self._known_in(request) if one.session != session]:
            self._set(request, response, self._earlier, "~".join(others[:MOST_EARLIER]))
            # A page that asked for this is told its visit in the answer.
            self._set(request, response, self._unclaimed, "" if "x-visit" in request.headers else "1")

    def _known_in(self, request: Request) -> list[Visitor]:
        return [*filter(None, [self._holder_in(request)]), *self._earlier_in(request)]

    def _holder_in(self, request: Request) -> Visitor | None:
        return self._visitor(request.cookies.get(self._holder, ""))

    def _earlier_in(self, request: Request) -> list[Visitor]:
        sessions = request.cookies.get(self._earlier, "").split("~")[:MOST_EARLIER]
        return list(filter(None, map(self._visitor, sessions)))

    def _visitor(self, session: str) -> Visitor | None:
        return Visitor(person, session) if session and (person := self._secrets.owner_of(session)) else None

    def _link_digest(self) -> str:
        return digest(["link", self._secrets.link_token])

    def _set(self, request: Request, response: Response, name: str, value: str) -> None:
        """An empty value deletes the cookie."""
        # Many proxies do not say that the browser's connection is encrypted.
        secure = self._is_https or request.url.scheme == "https"
        response.set_cookie(name, value, SESSION_SECONDS if value else 0, secure=secure, httponly=True, samesite="lax")
