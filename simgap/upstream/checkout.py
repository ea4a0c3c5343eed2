"""Make a pack from a checkout of tau-bench or tau2-bench, or of a fork."""

import json
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from simgap.environment.domain import Domain, find_domain
from simgap.environment.pack import NO_DOMAIN
from simgap.episode import Task
from simgap.errors import InputError, bad_file
from simgap.files.text import read_json, read_text
from simgap.formats.tau2_tasks import Tau2Task
from simgap.formats.tau_results import TauTask
from simgap.jsontext import Json, Record
from simgap.upstream import literals
from simgap.upstream.tau2_agent import TOOLS_SOURCE, agent_files

T = TypeVar("T")

_DOMAINS = {"tau1": ("tau_bench/envs", "wiki.md"), "tau2": ("data/tau2/domains", "policy.md")}
# The anonymised variant of Lost in Simulation keeps its files beside the originals.
_ANON = "_modified"


class DomainFolder(NamedTuple):
    """Where a checkout keeps a domain, and simgap's own implementation of it."""

    rules: str
    name: str
    folder: Path
    ours: Domain


def domains_in(checkout: Path, wanted: str | None) -> list[DomainFolder]:
    """The one asked for, or all that simgap can replay."""
    found = [
        (rules, policy.parent.name, policy.parent)
        for rules, (parent, file) in _DOMAINS.items()
        for policy in sorted(checkout.glob(f"{parent}/*/{file}"))
    ]
    if not found:
        raise InputError(
            f"{checkout} is neither a pack (it has no pack.json) nor a checkout of tau-bench or tau2-bench"
        )
    chosen = [(rules, name, folder) for rules, name, folder in found if wanted in (None, name)]
    if not chosen:
        raise InputError(f"{checkout} has no domain {wanted}, only {', '.join(name for _, name, _ in found)}")
    usable = [
        DomainFolder(rules, name, folder, ours) for rules, name, folder in chosen if (ours := find_domain(name, rules))
    ]
    if not usable:
        raise InputError(f"simgap cannot replay {chosen[0][1]} under {chosen[0][0]} rules. {NO_DOMAIN}")
    return usable


def write_pack(checkout: Path, domain: DomainFolder, split: str | None, source: Record, target: Path) -> None:
    name, files = (_tau1 if domain.rules == "tau1" else _tau2)(checkout, domain, split)
    files["pack.json"] = {"name": name, "domain": domain.name, "rules": domain.rules, "source": source}
    if (checkout / "LICENSE").is_file():
        files["LICENSE"] = read_text(checkout / "LICENSE")
    target.mkdir(parents=True)
    for file, content in files.items():
        text = content if isinstance(content, str) else json.dumps(msgspec.to_builtins(content))
        (target / file).write_text(text, encoding="utf-8", newline="")


def _tau1(checkout: Path, domain: DomainFolder, split: str | None) -> tuple[str, Record]:
    folder, split = domain.folder, split or "test"
    variant = _ANON if (folder / f"tasks_{split}{_ANON}.py").is_file() else ""

    def table(name: str) -> Json:
        changed = folder / "data" / f"{name}{variant}.json"
        return read_json(changed if changed.is_file() else folder / "data" / f"{name}.json")

    tasks_file = folder / f"tasks_{split}{variant}.py"
    listed = _converted(tasks_file, literals.task_list(tasks_file), list[TauTask])
    tools = {}
    for path in sorted((folder / "tools").glob("*.py")):
        if definition := literals.tool_definition(path):
            tools[_tool_name(path, definition, domain)] = definition
    files: Record = {
        "db.json": {name: table(name) for name in domain.ours.tables},
        "tasks.json": [task.task(str(number)) for number, task in enumerate(listed)],
        "policy.md": read_text(folder / "wiki.md"),
        "user_prompt.md": literals.user_prompt(folder.parent / "user.py"),
    }
    files |= {"tools.json": [tools[name] for name in sorted(tools)]} if tools else {}
    return f"tau1-{domain.name}{'-anon' if variant else ''}{'' if split == 'test' else f'-{split}'}", files


def _tau2(checkout: Path, domain: DomainFolder, split: str | None) -> tuple[str, Record]:
    tasks_file = domain.folder / "tasks.json"
    tasks = [task.task() for task in _converted(tasks_file, read_json(tasks_file), list[Tau2Task])]
    guidelines = read_text(checkout / "data/tau2/user_simulator/simulation_guidelines.md")
    for_agent = agent_files(checkout, domain.name)
    for definition in for_agent.get("tools.json", ()):
        _tool_name(checkout / TOOLS_SOURCE.format(domain.name), definition, domain)
    return f"tau2-{domain.name}{f'-{split}' if split else ''}", for_agent | {
        "db.json": read_json(domain.folder / "db.json"),
        "tasks.json": _in_split(domain.folder / "split_tasks.json", split, tasks) if split else tasks,
        "policy.md": read_text(domain.folder / "policy.md"),
        "user_prompt.md": f"{guidelines}\n\n<scenario>\n{{instruction}}\n</scenario>",
    }


def _in_split(path: Path, split: str, tasks: list[Task]) -> list[Task]:
    splits = _converted(path, read_json(path), dict[str, set[str]])
    if split not in splits:
        raise bad_file(path, None, f"has no split {split}, only {', '.join(splits)}")
    if unknown := splits[split] - {task.id for task in tasks}:
        raise bad_file(path, split, f"lists task {min(unknown)}, which tasks.json lacks")
    return [task for task in tasks if task.id in splits[split]]


def _tool_name(path: Path, definition: Json, domain: DomainFolder) -> str:
    """Refuses a tool that simgap could not replay."""
    match definition:
        case {"function": {"name": str(name)}} if name in domain.ours.tools:
            return name
        case {"function": {"name": name}}:
            raise bad_file(path, None, f"simgap has no tool {name}, so this fork cannot be replayed. {NO_DOMAIN}")
    raise bad_file(path, None, "its tool definition has no function.name")


def _converted(path: Path, value: Json, shape: type[T]) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise bad_file(path, None, str(error)) from None
