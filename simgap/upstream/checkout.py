"""Make a pack from a checkout of tau-bench or tau2-bench, or of a fork."""

import json
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from simgap.environment.domain import find_domain
from simgap.environment.pack import NO_DOMAIN
from simgap.episode import Task
from simgap.errors import InputError, bad_file
from simgap.files.text import read_json, read_text
from simgap.formats.tau2_tasks import Tau2Task
from simgap.formats.tau_results import TauTask
from simgap.jsontext import Json, Record
from simgap.upstream import literals

T = TypeVar("T")

_DOMAINS = {"tau1": ("tau_bench/envs", "wiki.md"), "tau2": ("data/tau2/domains", "policy.md")}
# The anonymised variant of Lost in Simulation keeps its files beside the originals.
_ANON = "_modified"


class Domain(NamedTuple):
    rules: str
    name: str
    folder: Path


def domains_in(checkout: Path, wanted: str | None) -> list[Domain]:
    """The one asked for, or all that there is an engine for."""
    found = [
        Domain(rules, policy.parent.name, policy.parent)
        for rules, (parent, file) in _DOMAINS.items()
        for policy in sorted(checkout.glob(f"{parent}/*/{file}"))
    ]
    if not found:
        raise InputError(
            f"{checkout} is neither a pack (it has no pack.json) nor a checkout of tau-bench or tau2-bench"
        )
    chosen = [domain for domain in found if wanted in (None, domain.name)]
    if not chosen:
        raise InputError(f"{checkout} has no domain {wanted}, only {', '.join(domain.name for domain in found)}")
    if not (usable := [domain for domain in chosen if find_domain(domain.name, domain.rules)]):
        raise InputError(f"there is no engine for {chosen[0].name} under {chosen[0].rules} rules. {NO_DOMAIN}")
    return usable


def write_pack(checkout: Path, domain: Domain, split: str, source: Record, target: Path) -> None:
    name, files = (_tau1 if domain.rules == "tau1" else _tau2)(checkout, domain, split)
    files["pack.json"] = {"name": name, "domain": domain.name, "rules": domain.rules, "source": source}
    if (checkout / "LICENSE").is_file():
        files["LICENSE"] = read_text(checkout / "LICENSE")
    target.mkdir(parents=True)
    for file, content in files.items():
        text = content if isinstance(content, str) else json.dumps(msgspec.to_builtins(content))
        (target / file).write_text(text, encoding="utf-8", newline="")


def _tau1(checkout: Path, domain: Domain, split: str) -> tuple[str, Record]:
    folder, engine = domain.folder, find_domain(domain.name, domain.rules)
    assert engine is not None
    variant = _ANON if (folder / f"tasks_{split}{_ANON}.py").is_file() else ""

    def table(name: str) -> Json:
        changed = folder / "data" / f"{name}{variant}.json"
        return read_json(changed if changed.is_file() else folder / "data" / f"{name}.json")

    tasks_file = folder / f"tasks_{split}{variant}.py"
    listed = _converted(tasks_file, literals.task_list(tasks_file), list[TauTask])
    tools = {}
    for path in sorted((folder / "tools").glob("*.py")):
        if definition := literals.tool_definition(path):
            name = _converted(path, definition, _Definition).function.name
            if name not in engine.tools:
                raise bad_file(path, None, f"simgap has no tool {name}, so this fork cannot be replayed. {NO_DOMAIN}")
            tools[name] = definition
    files: Record = {
        "db.json": {name: table(name) for name in engine.tables},
        "tasks.json": [task.task(str(number)) for number, task in enumerate(listed)],
        "policy.md": read_text(folder / "wiki.md"),
        "user_prompt.md": literals.user_prompt(folder.parent / "user.py"),
    }
    files |= {"tools.json": [tools[name] for name in sorted(tools)]} if tools else {}
    return f"tau1-{domain.name}{'-anon' if variant else ''}{'' if split == 'test' else f'-{split}'}", files


def _tau2(checkout: Path, domain: Domain, split: str) -> tuple[str, Record]:
    """Upstream builds tool definitions and the agent's wrapper in code, so such a pack uses our own."""
    if split != "test":
        raise InputError("--split is for tau-bench; a tau2-bench pack holds all of its domain's tasks")
    tasks_file = domain.folder / "tasks.json"
    tasks: list[Task] = [task.task() for task in _converted(tasks_file, read_json(tasks_file), list[Tau2Task])]
    guidelines = read_text(checkout / "data/tau2/user_simulator/simulation_guidelines.md")
    return f"tau2-{domain.name}", {
        "db.json": read_json(domain.folder / "db.json"),
        "tasks.json": tasks,
        "policy.md": read_text(domain.folder / "policy.md"),
        "user_prompt.md": f"{guidelines}\n\n<scenario>\n{{instruction}}\n</scenario>",
    }


class _Function(msgspec.Struct):
    name: str


class _Definition(msgspec.Struct):
    function: _Function


def _converted(path: Path, value: Json, shape: type[T]) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise bad_file(path, None, str(error)) from None
