"""`plan.json`: the tasks that `simgap plan` picked for people, and the levels that they were picked by."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from simgap._util.files.text import read_json
from simgap.errors import bad_file


class TaskSelection(Struct, forbid_unknown_fields=True, omit_defaults=True):
    benchmark: str
    agent: str
    tasks: Annotated[list[str], Meta(min_length=1)]
    # Of every task that could have been picked, from 0 to 1. Later runs must not move the weights.
    levels: dict[str, Annotated[float, Meta(ge=0, le=1)]]
    # A few tasks from each level, or people spread over all tasks.
    design: Literal["levels", "spread"] = "levels"


def load_selection(path: Path) -> TaskSelection | None:
    if not path.exists():
        return None
    try:
        selection = msgspec.convert(read_json(path), TaskSelection)
    except msgspec.ValidationError as error:
        raise bad_file(path, None, f"{error}. Make it again with `simgap plan --replace`.") from None
    if unknown := [task_id for task_id in selection.tasks if task_id not in selection.levels]:
        raise bad_file(path, "tasks", f"task {unknown[0]} has no entry in `levels`")
    if len(set(selection.tasks)) < len(selection.tasks):
        raise bad_file(path, "tasks", "a task is listed twice")
    return selection
