"""What a faithful user of each task must do (UserProxyBench, arXiv 2609.38043), as a file that people edit."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from simgap._util.files.text import parse_toml, read_text
from simgap._util.jsontext import as_json_text
from simgap.environment.pack import Pack
from simgap.episode import Task
from simgap.errors import bad_file
from simgap.study.workspace import Workspace

Family = Literal["premature_disclosure", "groundedness", "goal_deviation", "missed_information"]
FAMILIES: tuple[Family, ...] = get_args(Family)

HEADER = """\
# What the user of each task must do. A model wrote these: read them, and edit freely.
# A changed criterion is judged again. To drop one, give it skip = true: a task with no entry gets new ones.
# family: premature_disclosure, groundedness, goal_deviation or missed_information.
# quote: the words of the task's instruction that it rests on.
"""


class Criterion(Struct, frozen=True, forbid_unknown_fields=True):
    family: Family
    text: Annotated[str, Meta(min_length=1)]
    quote: str = ""
    skip: bool = False


Criteria = dict[str, list[Criterion]]


def is_quoted(quote: str, text: str) -> bool:
    """Spacing, case and the style of quotation marks may differ. Words may not."""
    return _plain(quote) in _plain(text)


def applicable(criteria: Criteria, task: Task) -> list[Criterion]:
    """Those whose quote is in this task's instruction, which may differ from the pack's if the episode embeds it."""
    found = (c for c in criteria.get(task.id, ()) if not c.skip and is_quoted(c.quote, task.instruction))
    return list(dict.fromkeys(found))


def load_criteria(path: Path, tasks: Mapping[str, Task]) -> Criteria:
    if not path.exists():
        return {}
    content = parse_toml(path, read_text(path))
    if content.keys() - {"task"} or not isinstance(content.get("task", {}), dict):
        raise bad_file(path, None, "holds only [[task.ID]] entries")
    criteria: Criteria = {}
    for task_id, entries in content.get("task", {}).items():
        try:
            criteria[task_id] = msgspec.convert(entries, list[Criterion])
        except msgspec.ValidationError as error:
            raise bad_file(path, f"task {task_id}", str(error)) from None
        for number, criterion in enumerate(criteria[task_id], 1):
            if task_id in tasks and not criterion.skip and not is_quoted(criterion.quote, tasks[task_id].instruction):
                raise bad_file(
                    path, f"task {task_id}, criterion {number}", "its quote is not in the task's instruction"
                )
    return criteria


def entries(task_id: str, criteria: Sequence[Criterion]) -> str:
    # A TOML library writes whole documents. These entries are appended, so that people's edits and comments stay.
    lines = []
    for criterion in criteria:
        lines += ["", f"[[task.{as_json_text(task_id)}]]"]
        lines += [f"{name} = {as_json_text(getattr(criterion, name))}" for name in ("family", "text", "quote")]
    # JSON's strings are TOML's, but for this character.
    return "".join(f"{line}\n" for line in lines).replace("\x7f", "\\u007f")


def _plain(text: str) -> str:
    return " ".join(text.translate(_MARKS).casefold().split())


# Markdown's emphasis is not part of what was said.
_MARKS = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"", "*`")


def stored_criteria(workspace: Workspace, packs: Mapping[str, Pack]) -> dict[str, Criteria]:
    paths = {name: workspace.criteria_file(name) for name in packs}
    return {name: load_criteria(path, packs[name].tasks) for name, path in paths.items() if path.exists()}
