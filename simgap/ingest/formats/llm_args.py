"""The sampling settings among a run's `llm_args`, which may also hold its author's API key."""

import math
import re
from collections.abc import Iterator

from simgap._util.jsontext import Json, Record

# Credentials; and what changes how a model is reached, or differs between repeats, but not how it behaves.
_LEFT_OUT = re.compile(
    r"key|secret|passw|credential|auth|header|token(?!s)|api_|aws_|vertex_|metadata|timeout|retr(y|ies)|seed|cach|"
    r"stream|drop_params|cost|^user$",
    re.IGNORECASE,
)
# Any other text could be a key.
_CHOICES = {"reasoning_effort", "effort", "verbosity", "type", "tool_choice", "thinking_level", "summary"}
_NAME, _WORD = re.compile(r"[A-Za-z_.]{1,64}"), re.compile(r"[A-Za-z_]{1,16}")
_DEPTH = 4


def sampling_settings(llm_args: Record) -> Record:
    """Numbers, switches and a few named choices, under dotted names such as `thinking.budget_tokens`."""
    return dict(sorted(_settings(llm_args, ())))


def _settings(given: Record, within: tuple[str, ...]) -> Iterator[tuple[str, Json]]:
    for name, value in given.items():
        if _LEFT_OUT.search(name) or not _NAME.fullmatch(name):
            continue
        path = (*within, name)
        value = float(value) if isinstance(value, str) and re.fullmatch(r"\d{1,6}(\.\d{1,6})?", value) else value
        if isinstance(value, dict) and len(path) < _DEPTH:
            yield from _settings(value, path)
        elif isinstance(value, float) and math.isfinite(value):
            # 0 and 0.0 are one temperature.
            yield ".".join(path), int(value) if value.is_integer() and abs(value) < 2**53 else value
        elif isinstance(value, int) or (_is_choice(name, value)):
            yield ".".join(path), value


def _is_choice(name: str, value: Json) -> bool:
    return name.rpartition(".")[2] in _CHOICES and isinstance(value, str) and bool(_WORD.fullmatch(value))
