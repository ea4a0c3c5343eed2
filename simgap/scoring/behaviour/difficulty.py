"""A given map of task difficulty, for the User-Sim Index's own ECE."""

from pathlib import Path
from typing import Annotated

import msgspec

from simgap._util.files.text import read_json
from simgap.errors import bad_file

_Map = dict[str, Annotated[float, msgspec.Meta(ge=0, le=1)]]


def load_difficulty(path: Path) -> dict[str, float]:
    """From a task's id, or `<domain>_<id>`, to its success rate. The map may stand under a `difficulty` key."""
    content = read_json(path)
    try:
        return msgspec.convert(content.get("difficulty", content) if isinstance(content, dict) else content, _Map)
    except msgspec.ValidationError as error:
        raise bad_file(path, None, f"is not a map from task to success rate: {error}") from None
