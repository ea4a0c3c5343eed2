"""Values as a page's scripts get them."""

import json
import math
from datetime import datetime
from typing import Any

from simgap._util.figures import Row
from simgap._util.plain_text import safe

LONGEST_TEXT = 3000


def shown(value: Any, longest: int = LONGEST_TEXT) -> Any:
    """With text that is safe to draw, and numbers that JSON can hold."""
    if isinstance(value, str):
        return safe(value if len(value) <= longest else f"{value[:longest]}…")
    if isinstance(value, list | tuple):
        return [shown(item, longest) for item in value]
    if isinstance(value, dict):
        return {key: shown(item, longest) for key, item in value.items()}
    if isinstance(value, float):
        return float(f"{value:.5g}") if math.isfinite(value) else None
    return value.isoformat(" ", "minutes") if isinstance(value, datetime) else value


def as_columns(rows: list[Row]) -> list[Any]:
    """The columns' names, then each row's values."""
    return [list(rows[0]), *(shown(list(row.values())) for row in rows)] if rows else []


def script_data(value: Any) -> str:
    """ASCII, so that its length is its size, and without the one character that could end its element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
