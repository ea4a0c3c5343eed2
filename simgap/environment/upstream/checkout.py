"""Make a pack from a checkout of tau-bench or tau2-bench, or of a fork."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from simgap._util.files.text import parse_toml, read_json, read_text
from simgap._util.jsontext import Json, Record
from simgap.environment.domain import Domain, find_domain
from simgap.environment.pack import NO_DOMAIN, Pack
from simgap.environment.tau2_domain import Tau2Domain
from simgap.environment.upstream import literals
from simgap.environment.upstream.tau2_agent import agent_files, tool_sources
from simgap.environment.upstream.user_prompts import tau1_prompt, tau2_prompt
from simgap.episode.tau_tasks import Tau2Task, TauTask
from simgap.errors import InputError, bad_file

T = TypeVar("T")

_DOMAINS = {"tau1": ("tau_bench/envs", "wiki.md"), "tau2": ("data/tau2/domains", "tasks.json")}
# Upstream's name for a domain under its second policy, which differs in nothing else.
WORKFLOW = "-workflow"
# The anonymised variant of Lost in Simulation keeps its files beside the originals.
_ANON = "_modified"


class DomainFolder(NamedTuple):
    """Where a checkout keeps a domain, and simgap's own implementation of it."""

    rules: str
    name: str
    folder: Path
    ours: Domain
    variant: str = ""


def domains_in(checkout: Path, wanted: str | None) -> list[DomainFolder]:
    """The one asked for, or all that simgap can replay."""
    variant = WORKFLOW * (wanted or "").endswith(WORKFLOW)
    wanted = wanted and wanted.removesuffix(WORKFLOW)
    found = [
        (rules, path.parent.name, path.parent)
        for rules, (parent, file) in _DOMAINS.items()
        for path in sorted(checkout.glob(f"{parent}/*/{file}"))
    ]
    if not found:
        raise InputError(
            f"{checkout} is neither a pack (it has no pack.json) nor a checkout of tau-bench or tau2-bench"
        )
    chosen = [(rules, name, folder) for rules, name, folder in found if wanted in (None, name)]
    if not chosen:
        raise InputError(f"{checkout} has no domain {wanted}, only {', '.join(name for _, name, _ in found)}")
    usable = [
        DomainFolder(rules, name, folder, ours, variant)
        for rules, name, folder in chosen
        if (ours := find_domain(name, rules))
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
    _write(files, target)


def _write(files: Record, target: Path) -> None:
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
    tools, prompt_file = {}, folder.parent / f"user{variant}.py"
    for path in sorted((folder / "tools").glob("*.py")):
        if definition := literals.tool_definition(path):
            tools[_tool_name(path, definition, domain)] = definition
    files: Record = {
        "db.json": {name: table(name) for name in domain.ours.tables},
        "tasks.json": [task.task(str(number)) for number, task in enumerate(listed)],
        "policy.md": read_text(folder / "wiki.md"),
        "user_prompt.md": tau1_prompt(prompt_file if prompt_file.is_file() else folder.parent / "user.py"),
    }
    files |= {"tools.json": [tools[name] for name in sorted(tools)]} if tools else {}
    return f"tau1-{domain.name}{'-anon' if variant else ''}{'' if split == 'test' else f'-{split}'}", files


def _tau2(checkout: Path, domain: DomainFolder, split: str | None) -> tuple[str, Record]:
    tasks_file = domain.folder / "tasks.json"
    tasks = [task.task() for task in _converted(tasks_file, read_json(tasks_file), list[Tau2Task])]
    ours, has_phone = domain.ours, domain.ours.needs_user_db
    guidelines = checkout / f"data/tau2/user_simulator/simulation_guidelines{'_tools' if has_phone else ''}.md"
    files = agent_files(checkout, domain.name)
    for file, source in tool_sources(domain.name, has_phone).items():
        for definition in files.get(file, ()):
            _tool_name(checkout / source, definition, domain)
    # Telecom lists 2,285 tasks, and published scores use 114 of them.
    if chosen := split or (has_phone and "base"):
        splits_file = domain.folder / "split_tasks.json"
        wanted = in_split(splits_file, chosen, [task.id for task in tasks])
        tasks = [task for task in tasks if task.id in wanted]
    database, tables = _database(domain.folder, "db")
    try:
        if isinstance(ours, Tau2Domain):
            tables = {name: ours.table(name, tables.get(name, {})) for name in ours.tables}
        if isinstance(ours, Tau2Domain) and has_phone:
            database, theirs = _database(domain.folder, "user_db")
            files["user_db.json"] = ours.customers_database(theirs)
    except msgspec.ValidationError as error:
        raise bad_file(database, None, f"a record is not as upstream's are: {error}") from None
    return f"tau2-{domain.name}{domain.variant}{f'-{split}' if split else ''}", files | {
        "db.json": tables,
        "tasks.json": tasks,
        "policy.md": _policy(domain),
        "user_prompt.md": tau2_prompt(checkout, guidelines),
    }


def _database(folder: Path, name: str) -> tuple[Path, Record]:
    if (path := folder / f"{name}.toml").is_file():
        return path, parse_toml(path, read_text(path))
    return (path := folder / f"{name}.json"), _converted(path, read_json(path), Record)


def _policy(domain: DomainFolder) -> str:
    if not (domain.variant or (domain.folder / "main_policy.md").is_file()):
        return read_text(domain.folder / "policy.md")
    support = "tech_support_workflow.md" if domain.variant else "tech_support_manual.md"
    parts = {"main_policy": "main_policy.md", "tech_support_policy": support}
    return "\n".join(f"<{tag}>\n{read_text(domain.folder / file)}\n</{tag}>" for tag, file in parts.items())


def in_split(path: Path, split: str, task_ids: list[str]) -> set[str]:
    splits = _converted(path, read_json(path), dict[str, set[str]])
    if split not in splits:
        if split == "full":
            return set(task_ids)
        raise bad_file(path, None, f"has no split {split}, only {', '.join(splits)}")
    if unknown := splits[split] - set(task_ids):
        raise bad_file(path, split, f"lists task {min(unknown)}, which tasks.json lacks")
    return splits[split]


def write_variant(pack: Pack, split: str | None, workflow: bool, target: Path) -> None:
    """A pack that holds its own `splits.json` or second policy, with one split of its tasks or with that policy."""
    target.mkdir(parents=True)
    for file in pack.files():
        shutil.copyfile(file, target / file.name)
    name = pack.name + WORKFLOW * workflow + (f"-{split}" if split else "")
    files: Record = {"pack.json": read_json(pack.path("pack.json")) | {"name": name}}
    files |= {"policy.md": read_text(pack.path("policy_workflow.md"))} if workflow else {}
    if split:
        path = full if (full := pack.path("tasks_full.json")).exists() else pack.path("tasks.json")
        tasks = _converted(path, read_json(path), list[Record])
        wanted = in_split(pack.path("splits.json"), split, [str(task.get("id")) for task in tasks])
        files["tasks.json"] = [task for task in tasks if task.get("id") in wanted]
    _write(files, target)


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
