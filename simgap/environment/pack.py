"""A pack is a folder of plain data: one version of one domain."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

from simgap.environment.database import Database, Tables
from simgap.environment.domain import Domain, find_domain
from simgap.episode import Episode, Message, Task
from simgap.errors import InputError, bad_file
from simgap.files.text import read_json, read_text
from simgap.jsontext import Record
from simgap.registry import REGISTRY

T = TypeVar("T")

NO_DOMAIN = "Recorded runs of it can still be ingested, with --trust-reward."
FILES = (
    "pack.json", "db.json", "tasks.json", "policy.md",
    "agent_prompt.md", "tools.json", "user_prompt.md", "LICENSE",
)  # fmt: skip
_TAU2_WRAPPER = """\
You work in customer service, under the policy below. Each of your messages is either words for the customer or
tool calls, never both.

{policy}"""


class Manifest(msgspec.Struct, frozen=True):
    name: str
    domain: str
    rules: str
    synthetic: bool = False


@dataclass(frozen=True)
class Pack:
    """Files are read when first needed; `check` reads them all, after which the folder is not needed."""

    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Pack":
        return cls(folder, _read(folder / "pack.json", Manifest))

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def domain(self) -> Domain:
        name, rules = self.manifest.domain, self.manifest.rules
        if (domain := find_domain(name, rules)) is None:
            known = ", ".join(REGISTRY["domain"])
            cause = f"simgap cannot replay {name} under {rules} rules, only {known}. {NO_DOMAIN}"
            raise bad_file(self.folder / "pack.json", None, cause)
        return domain

    @cached_property
    def tables(self) -> Tables:
        tables = _read(self.folder / "db.json", Tables)
        if missing := [name for name in self.domain.tables if name not in tables]:
            raise bad_file(self.folder / "db.json", None, f"has no table {', '.join(missing)}")
        return tables

    @cached_property
    def tasks(self) -> dict[str, Task]:
        tasks = _read(self.folder / "tasks.json", list[Task])
        if not tasks:
            raise bad_file(self.folder / "tasks.json", None, "holds no tasks")
        task_id, count = Counter(task.id for task in tasks).most_common(1)[0]
        if count > 1:
            raise bad_file(self.folder / "tasks.json", f"task {task_id}", f"this id is used {count} times")
        return {task.id: task for task in tasks}

    @cached_property
    def agent_prompt(self) -> str:
        default = _TAU2_WRAPPER if self.manifest.rules == "tau2" else "{policy}"
        wrapper = self._template("agent_prompt.md", "{policy}") or default
        return wrapper.replace("{policy}", read_text(self.folder / "policy.md"))

    @cached_property
    def user_prompt(self) -> str | None:
        return self._template("user_prompt.md", "{instruction}")

    @cached_property
    def tool_definitions(self) -> list[Record]:
        path = self.folder / "tools.json"
        return _read(path, list[Record]) if path.exists() else self.domain.definitions()

    @cached_property
    def user_tool_definitions(self) -> list[Record]:
        return self.domain.definitions("user")

    def database(self) -> Database:
        return Database(self.tables, self.domain.rules)

    def replay(self, messages: Sequence[Message]) -> Database:
        """The state that these messages' calls leave."""
        db = self.database()
        for _, call, _ in self.domain.writes_in(messages):
            self.domain.run(db, call.name, call.parsed_arguments())
        return db

    def can_grade(self, episode: Episode) -> bool:
        return episode.task is not None or episode.task_id in self.tasks

    def check(self) -> tuple[object, ...]:
        """Returns all that the pack says, to compare it with another."""
        texts = self.agent_prompt, self.user_prompt, self.tool_definitions
        return self.domain, self.manifest.synthetic, self.tables, self.tasks, *texts

    def _template(self, name: str, field: str) -> str | None:
        path = self.folder / name
        if not path.exists():
            return None
        text = read_text(path)
        if field not in text:
            raise bad_file(path, None, f"must contain {field}")
        return text


def check_name(name: str) -> None:
    # The name becomes a folder's.
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", name):
        raise InputError(f"{name!r} cannot name a benchmark. Give --name letters, digits, '.', '_' and '-'.")


def _read(path: Path, shape: type[T]) -> T:
    try:
        return msgspec.convert(read_json(path), shape)
    except msgspec.ValidationError as error:
        raise bad_file(path, None, str(error)) from None
