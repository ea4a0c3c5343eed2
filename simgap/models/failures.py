"""What a failed model call means: try again, end this episode, or stop the run."""

import json
import re
import time
from collections.abc import Iterable
from email.utils import parsedate_to_datetime
from typing import Literal

from simgap._util.jsontext import mended
from simgap._util.plain_text import without_keys
from simgap.errors import SimgapError

Kind = Literal[
    "transient", "refused", "content_filter", "context_overflow", "invalid_arguments", "crashed",
    "cut_off", "tool_call_as_text", "timeout", "no_endpoint",
    "bad_key", "no_credit", "spend_limit", "daily_quota", "no_model", "missing_package", "no_tools", "wrong_shape",
    "edited",
]  # fmt: skip

# Every call will fail until the user acts, so the run stops. Each has its cause and the way out.
UNUSABLE: dict[Kind, str] = {
    "bad_key": "its key was refused: it is wrong, has expired or lacks access. Renew it, or check api_key_env.",
    "no_credit": "the account has no credit left. Top it up.",
    "spend_limit": "the account has reached its spend limit. Raise that with the provider, or wait until it resets.",
    "daily_quota": "its daily quota is used up. Run again when it resets, or raise it with the provider.",
    "no_model": "the provider has no such model. Check model and api_base in study.toml.",
    "no_endpoint": "nothing takes a POST at its url. Start its server, or check url in study.toml.",
    "missing_package": 'LiteLLM lacks a package for it. Install it; for Vertex AI, pip install "litellm[google]".',
    "no_tools": "its server takes no tools. Use a model that has them, and start the server with its tool parser "
    "(vLLM: --enable-auto-tool-choice --tool-call-parser NAME; llama.cpp: --jinja).",
    "edited": "a file that it reads was edited during the run. Put it back, or start a new batch with --batch. "
    "If it is no part of what it says, list it in ignore_files.",
    "wrong_shape": "it returned the wrong shape. Expected text, a chat message (a dict with `content`, or with "
    "`tool_calls` that each have a `function` with `name` and `arguments`), or a chat completion.",
}
# The set-up's doing, although each can also happen just once. The episode is an error, and many stop the run.
SET_UP_FAULTS: dict[str, str] = {
    "cut_off": "its reply was cut off at the output limit. Raise max_tokens, under a new name or batch if it "
    "has episodes. For a simulator, allow_cut_off = true goes on with what it wrote.",
    "tool_call_as_text": "it wrote a tool call as text. Start its server with the tool parser for this model "
    "(vLLM: --tool-call-parser NAME; llama.cpp: --jinja).",
    "timeout": "its own code did not reply in time. Look for what it waits on, or raise `timeout`.",
    "context_too_small": "its context is too small for the opening prompt. Serve it with a larger one "
    "(vLLM: --max-model-len; Ollama: options = { num_ctx = 32768 }), or use another model.",
}
# A provider that asks for a longer wait has, in effect, a quota that is used up.
LONGEST_WAIT = 600

# The first that matches decides. By words, because LiteLLM gives one cause many types and statuses.
_CAUSES: tuple[tuple[Kind, str], ...] = (
    ("transient", r"in_flight_budget"),
    ("invalid_arguments", r"tool_use_failed|MALFORMED_FUNCTION_CALL|invalid sequence as part of ToolUse"),
    ("invalid_arguments", r"(error parsing|failed to parse) tool.?call"),
    ("no_tools", r"enable-auto-tool-choice|requires --jinja|not support tools|support tool use|parameters: \['tools"),
    ("missing_package", r"No module named|ModuleNotFoundError|ImportError"),
    ("spend_limit", r"spend.limit|API usage limits|key.limit|hard.limit|spending cap"),
    ("no_credit", r"insufficient.(quota|balance|credits)|credit.balance|billing_error"),
    ("daily_quota", r"per.?day|daily (quota|limit)"),
    ("no_credit", r"check your plan and billing\b(?!.*retry)"),
    ("bad_key", r"(missing|invalid|incorrect|expired).{0,30}(api.?key|credentials)|API_KEY_INVALID|AccessDenied"),
    ("bad_key", r"(api.?key|security token).{0,40}(must be set|not valid|invalid|expired)|locate credentials"),
    ("content_filter", r"ContentPolicyViolation|moderation"),
)
_OVERFLOW = re.compile(
    r"context.?(length|window|size)|(prompt|input) is too long|maximum number of tokens|must be at least 1, got -", re.I
)
_WAIT_IN_BODY = re.compile(r"(?:retryDelay\W+|(?:retry|try again) (?:in|after) )((?:[\d.]+ ?(?:ms|h|m|s))+)", re.I)


class CallFailed(Exception):
    """A failure whose kind we know ourselves."""

    def __init__(self, kind: Kind, detail: str) -> None:
        super().__init__(detail)
        self.kind: Kind = kind


class ModelUnusable(SimgapError):
    """No episode can succeed until the user changes something."""


def status_of(error: BaseException) -> int | None:
    """The HTTP status, wherever LiteLLM, httpx, requests, aiohttp or urllib keeps it."""
    holders = (error, getattr(error, "response", None))
    found = (getattr(holder, name, None) for holder in holders for name in ("status_code", "status"))
    return next((status for status in found if isinstance(status, int)), None)


def complaint_of(error: BaseException) -> str:
    """All that the error says. On OpenAI-compatible routes its codes are only in its body."""
    # On `openai/`, LiteLLM keeps the body of some statuses only on the client's error, which it raises from.
    body = getattr(error, "body", None) or getattr(error.__context__, "body", None)
    if isinstance(body, dict) and isinstance(body.get("error", body), dict):
        # The model's own words could match any pattern.
        body = {name: value for name, value in body.get("error", body).items() if name != "failed_generation"}
    text = str(error).partition("Traceback (most recent")[0]
    return f"{type(error).__name__}: {text} {json.dumps(body, default=str) if body else ''}"


def kind_of(error: BaseException) -> Kind:
    if isinstance(error, CallFailed):
        return error.kind
    complaint, status = complaint_of(error), status_of(error)
    wait = wait_asked_for(error)
    for kind, pattern in _CAUSES:
        if re.search(pattern, complaint, re.IGNORECASE | re.DOTALL):
            return kind
    # Bedrock's words for a minute's limit are "too many tokens", which LiteLLM can take for an overflow.
    if status != 429 and _OVERFLOW.search(complaint) and "please wait" not in complaint.lower():
        return "context_overflow"
    if status == 403 and "BedrockException" in complaint:
        return "bad_key"
    by_status: dict[int | None, Kind] = {401: "bad_key", 402: "no_credit", 404: "no_model"}
    if status in by_status:
        return by_status[status]
    if status and 400 <= status < 500 and status not in (408, 409, 425, 429) and "please wait" not in complaint.lower():
        return "refused"
    return "daily_quota" if wait > LONGEST_WAIT and status == 429 else "transient"


def lacks_capacity(error: BaseException) -> bool:
    """The tier has no room. A plain rate limit is not that, and is waited out."""
    is_said = re.search(r"resource.?unavailable|capacity|overloaded|high demand", complaint_of(error), re.IGNORECASE)
    return status_of(error) in (498, 503) or bool(is_said and kind_of(error) == "transient")


def wait_asked_for(error: BaseException | None) -> float:
    """The seconds that the provider asked us to wait, in a header or in the body; or 0."""
    headers = getattr(error, "litellm_response_headers", None)
    headers = headers or getattr(getattr(error, "response", None), "headers", None)
    headers = headers or getattr(error, "headers", None) or {}
    given = {name.lower(): str(value).strip() for name, value in headers.items()}
    for name, seconds in (("retry-after-ms", 0.001), ("x-ms-retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := given.get(name, "")):
            return float(value) * seconds
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return max(map(_seconds, _WAIT_IN_BODY.findall(complaint_of(error))), default=0.0) if error else 0.0


def _seconds(duration: str) -> float:
    units = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
    return sum(
        float(n) * units[unit] for n, unit in re.findall(r"(?<!\d)(\d++(?:\.\d+)?) ?(ms|h|m|s)", duration.lower())
    )


def describe(error: BaseException, keys: Iterable[str | None] = ()) -> str:
    """One line that is safe to print and store. Providers echo keys in their errors."""
    text = without_keys(str(error).partition("Traceback (most recent")[0], keys)
    text = re.sub(r"litellm\.\w+: ", "", " ".join(text.split()))
    name = type(error).__name__
    named = text if text.startswith(name) or isinstance(error, CallFailed) else f"{name}: {text}"
    return str(mended(named.removesuffix(": ")[:500]))
