"""Keeping other sites and other accounts out. Both can send requests to loopback."""

import hmac
import re
from collections.abc import Mapping

HEADERS = {
    # The page itself says which scripts may run, as it does when it is a file.
    "Content-Security-Policy": "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # People's words must not outlast an erasure in the browser's cache.
    "Cache-Control": "no-store",
}
# With any port, so that it can be forwarded over SSH.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?")


def refusal(method: str, path: str, headers: Mapping[str, str]) -> str | None:
    """Why the request is refused, if it is."""
    host, origin = headers.get("host", ""), headers.get("origin")
    # A site can point its own name at this machine, and the browser then takes the viewer for part of that site.
    if not _LOOPBACK.fullmatch(host):
        return "simgap view answers only at 127.0.0.1 or localhost. Open the address that it printed."
    # A link from elsewhere may open the page, which holds no data.
    opens_page = (method, path, headers.get("sec-fetch-dest")) == ("GET", "/", "document")
    from_elsewhere = headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
    if origin not in (None, f"http://{host}") or (from_elsewhere and not opens_page):
        return "simgap view answers only its own page, and no other site."
    # Another site's form cannot send this type.
    if method != "GET" and (origin is None or headers.get("content-type") != "application/json"):
        return "simgap view takes labels only from its own page. To add them from a file, use `simgap labels import`."
    return None


def token_refusal(given: str, token: str) -> str | None:
    """The token goes with each request. A cookie would also be sent to every other port of this machine."""
    if hmac.compare_digest(given.encode(errors="replace"), token.encode()):
        return None
    return "simgap view needs its token, which is new at each start. Open the whole address that it printed."
