"""What a failed model call means: try again, end this episode, or stop the run."""

import os
import re
import time
from collections.abc import Iterable
from email.utils import parsedate_to_datetime
from typing import Literal

from simgap.episode import Role, Status
from simgap.errors import SimgapError
from simgap.jsontext import mended

Kind = Literal["transient", "context_overflow", "content_filter", "bad_key", "no_credit", "no_model", "refused"]

_OVERFLOW = re.compile(r"context[ _](length|window|size)|prompt is too long|too many tokens", re.IGNORECASE)
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit balance is too low|check your plan and billing\b(?!.*retry)", re.I | re.S
)
_NO_KEY = re.compile(
    r"(missing|invalid|incorrect).{0,30}(api.?key|credentials)|api.?key.{0,40}(must be set|not valid)", re.I
)
_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|WEBHOOK", re.IGNORECASE)
_KEY_SHAPED = re.compile(r"\bsk-[\w*.-]{6,}|(?<=[Bb]earer )[\w.~+/=-]{8,}|(?<=[?&]key=)[\w-]+")


class EpisodeOver(Exception):
    """The conversation cannot go on."""

    def __init__(self, status: Status, reason: str, detail: str | None = None) -> None:
        super().__init__(reason)
        self.status, self.reason, self.detail = status, reason, detail


class AgentCrashed(Exception):
    """A team's function raised something that is not a provider's or the network's error."""


class ModelUnusable(SimgapError):
    """No episode can succeed until the user changes something."""


def fault(role: Role, what: str, detail: str | None = None) -> EpisodeOver:
    """An agent's fault counts against the agent. A simulator's says nothing about it, and is not scored."""
    return EpisodeOver("unfinished" if role == "agent" else "error", f"{role}_{what}", detail)


def status_of(error: BaseException) -> int | None:
    """The HTTP status, wherever LiteLLM, httpx, requests, aiohttp or urllib keeps it."""
    holders = (error, getattr(error, "response", None))
    found = (getattr(holder, name, None) for holder in holders for name in ("status_code", "status"))
    return next((status for status in found if isinstance(status, int)), None)


def kind_of(error: BaseException) -> Kind:
    # By name and status, because a team's own agent raises other libraries' errors of the same meaning.
    name, text, status = type(error).__name__, str(error), status_of(error)
    if name == "ContextWindowExceededError" or (status in (400, 413, 422) and _OVERFLOW.search(text)):
        return "context_overflow"
    if name == "ContentPolicyViolationError":
        return "content_filter"
    if status == 402 or _NO_CREDIT.search(text):
        return "no_credit"
    if status == 401 or _NO_KEY.search(text):
        return "bad_key"
    if status == 404:
        return "no_model"
    if isinstance(status, int) and 400 <= status < 500 and status not in (408, 409, 425, 429):
        return "refused"
    return "transient"


def retry_after(error: BaseException) -> float:
    """The seconds that the provider asked us to wait, or 0."""
    headers = getattr(error, "litellm_response_headers", None)
    headers = headers or getattr(getattr(error, "response", None), "headers", None)
    headers = headers or getattr(error, "headers", None) or {}
    value = str(next((v for name, v in headers.items() if name.lower() == "retry-after"), "0")).strip()
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return 0.0


def describe(error: BaseException, keys: Iterable[str | None] = ()) -> str:
    """One line that is safe to print and store. Providers echo keys in their errors."""
    text = str(error).partition("Traceback (most recent")[0]
    secrets = [value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name) and len(value) > 7]
    for secret in sorted({*secrets, *(key for key in keys if key and len(key) > 3)}, key=len, reverse=True):
        text = text.replace(secret, "[key]")
    text = re.sub(r"litellm\.\w+: ", "", " ".join(_KEY_SHAPED.sub("[key]", text).split()))
    name = type(error).__name__
    named = text if text.startswith(name) or isinstance(error, AgentCrashed) else f"{name}: {text}"
    return str(mended(named.removesuffix(": ")[:500]))
