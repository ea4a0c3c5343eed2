"""Trying a team's own domain before anything is paid for."""

import re
from collections.abc import Iterator
from itertools import product

from simgap._util.jsontext import Json, Record, as_json_text, same
from simgap.environment.database import Database
from simgap.environment.domain import BrokenContract, DomainBug, Result
from simgap.environment.pack import Pack
from simgap.environment.tools import Tool
from simgap.episode import ASSERTIONS, CHECKS, Task
from simgap.errors import bad_file

_CLOCK = re.compile(r"\b(date|datetime)\.(today|now|utcnow)\(|\btime\.time\(")
_EXAMPLES: Record = {"string": "unknown", "integer": 1, "number": 1, "boolean": True, "array": [], "null": None}


def check_pack(pack: Pack) -> None:
    """Raises InputError for a file that cannot be read, or for code that fails on a task's ground truth."""
    pack.check()
    for task in pack.tasks.values() if pack.has_code else ():
        _replay(pack, task)


def examine_pack(pack: Pack) -> list[str]:
    """`check_pack`, and more: each ground truth must solve its task. Returns warnings."""
    pack.check()
    if not pack.has_code:
        return []
    for task in pack.tasks.values():
        if flaws := _replay(pack, task):
            raise bad_file(pack.path("tasks.json"), f"task {task.id}", f"{flaws[0]}. Mend the task or the code.")
    clocks = [name for name, text in pack.sources.items() if _CLOCK.search(text)]
    return [
        *(
            f"{name} reads the clock, so a verdict may change with the day. Keep the date in db.json."
            for name in clocks
        ),
        *(
            f'no judge will rule on the assertions of task {task.id}, unless its reward_basis has "{ASSERTIONS}".'
            for task in pack.tasks.values()
            if task.assertions and ASSERTIONS not in task.reward_basis
        ),
        *(warning for tool in pack.domain.tools.values() if (warning := _probe(pack, tool))),
    ]


def _replay(pack: Pack, task: Task) -> list[str]:
    """What is wrong with its ground truth."""
    domain, flaws = pack.domain, []
    try:
        db = pack.database(task)
        if pack.set_up(task).changed_from(pack.set_up(task)):
            raise BrokenContract("its initialization_actions are not deterministic: they left two different states")
        for wanted in task.actions:
            result = _run_twice(pack, db, wanted.name, wanted.arguments)
            # A look-up may be meant to find nothing.
            if result.failed and (wanted.name in domain.writing or wanted.name not in domain.tools):
                flaws.append(f"its ground truth does not replay: {wanted.name} answers {as_json_text(result.value)}")
        failed = [check for check in task.env_assertions if not domain.holds(db, check) and CHECKS in task.reward_basis]
    except DomainBug as bug:
        raise bad_file(pack.path("tasks.json"), f"task {task.id}", str(bug)) from None
    return flaws + [f"after its ground truth, its own check {check} fails" for check in failed if task.actions]


def _run_twice(pack: Pack, db: Database, name: str, arguments: Record) -> Result:
    other = db.copy()
    first, second = (pack.domain.run(one, name, arguments) for one in (db, other))
    if not same(first.value, second.value) or db.changed_from(other):
        raise BrokenContract(
            f"the tool {name} is not deterministic: the same call on the same state ended in two ways. Grading "
            "replays each call, so take ids, dates and counters from `db`, and not from chance or the clock."
        )
    return first


def _probe(pack: Pack, tool: Tool) -> str | None:
    """Call it as a model might: with the ids of records that exist, and with ids that do not."""
    schema, warning = tool.arguments.schema(), None
    for is_known, task in product((True, False), list(pack.tasks.values())[:3]):
        arguments = {
            name: next(_known_values(pack, task, name), example) if is_known else example
            for name in schema["required"]
            for example in [_example(schema["properties"][name])]
        }
        try:
            _run_twice(pack, pack.database(task), tool.name, arguments)
        except BrokenContract as error:
            raise bad_file(pack.folder / pack.manifest.domain, None, str(error)) from None
        except DomainBug as bug:
            warning = warning or (
                f"{tool.name}({as_json_text(arguments)}) raises {str(bug).splitlines()[-1]}. "
                "An episode with such a call is not scored. If it is a wrong call, raise simgap.Refusal."
            )
    return warning


def _known_values(pack: Pack, task: Task, name: str) -> Iterator[Json]:
    for one in (task, *pack.tasks.values()):
        calls = [action.arguments for action in one.actions] + [check.arguments for check in one.env_assertions]
        yield from (arguments[name] for arguments in calls if name in arguments)
    for table, records in pack.tables.items():
        if isinstance(records, dict) and table.startswith(name.removesuffix("_id")):
            yield from records


def _example(schema: Record) -> Json:
    schema = (schema.get("anyOf") or [schema])[0]
    if "enum" in schema or "const" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    if schema.get("type") == "object":
        return {name: _example(schema["properties"][name]) for name in schema.get("required", ())}
    return _EXAMPLES.get(schema.get("type", "string"))
