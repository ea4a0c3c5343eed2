"""A pack is a folder: one version of one domain. It is plain data, but for a team's own `domain.py`."""

import filecmp
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from simgap._util.files.text import read_json, read_text
from simgap._util.jsontext import Record, digest, spelling
from simgap._util.python_sources import decorated_functions, files_named_in, imported_digest, python_files
from simgap.environment.database import Database, SharedTables
from simgap.environment.domain import Domain, DomainBug, Result, find_domain
from simgap.environment.outcomes import Outcomes
from simgap.environment.own_domain import load_domain
from simgap.environment.registry import REGISTRY
from simgap.environment.rules import RULES
from simgap.episode import ACTIONS, ASSERTIONS, CHECKS, Episode, Message, Side, Task, starts_with
from simgap.episode.chat import as_stored
from simgap.errors import InputError, bad_file

T = TypeVar("T")

# The key that marks a task as a draft.
FILL_IN = "fill_in"
NO_DOMAIN = "Recorded runs of it can still be ingested, with --trust-reward."
FILES = (
    "pack.json", "db.json", "user_db.json", "tasks.json", "policy.md",
    "agent_prompt.md", "tools.json", "user_tools.json", "user_prompt.md", "LICENSE",
)  # fmt: skip
_NOT_DATA = re.compile(r"(^|/)(\.|__pycache__/)|(\.log|-wal|-shm|-journal)$")
_TAU2_WRAPPER = """\
You work in customer service, under the policy below. Each of your messages is either words for the customer or
tool calls, never both.

{policy}"""


class Manifest(msgspec.Struct, frozen=True):
    name: str
    # A built-in domain's name, or the pack's own Python file.
    domain: str
    rules: str = "tau2"
    synthetic: bool = False
    # The benchmark of the chats that its tasks were made from. Such a task is graded only on what the team adds.
    chats_of: str | None = None


def permission_file(folder: Path) -> Path:
    """It says that the user has allowed this pack's code, and holds the folder that the pack was added from.

    It lies outside the pack, so that no pack can bring it.
    """
    return folder.parent / ".allowed-code" / folder.name


def versions_folder(folder: Path) -> Path:
    return folder.parent / ".versions" / folder.name


@dataclass(frozen=True)
class Pack:
    """Files are read when first needed; `check` reads them all, after which the folder is not needed."""

    folder: Path
    manifest: Manifest
    code_is_allowed: bool = False
    # While it is being added: the folder that it will have in the workspace.
    home: Path | None = None

    @classmethod
    def open(cls, folder: Path, allow_code: bool = False) -> "Pack":
        return cls(folder, _read(folder / "pack.json", Manifest), allow_code or permission_file(folder).is_file())

    def __getstate__(self) -> dict[str, Any]:
        made_again = "domain", "_shared", "_starts", "_outcomes"
        return {name: value for name, value in vars(self).items() if name not in made_again}

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def has_code(self) -> bool:
        return self.manifest.domain.endswith(".py")

    @property
    def is_live(self) -> bool:
        """Its tools work on a real backend, and are never replayed."""
        return self.has_code and self.domain.backend is not None

    @cached_property
    def suite(self) -> str:
        """Names this version of its tasks, policy and data."""
        files = (self.path(name) for name in FILES[1:-1])
        contents = [[path.name, sha256(path.read_bytes()).hexdigest()] for path in files if path.exists()]
        return digest([self.manifest.rules, contents, self.stored_verdicts_rest_on])[:12]

    @cached_property
    def stored_verdicts_rest_on(self) -> dict[str, str]:
        """For a live pack: a digest of each check by its name, and of the snapshot under "". Nothing is run."""
        found = [one for text in self.sources.values() for one in decorated_functions(text)]
        graders = {name if mark == "check" else "": code for mark, name, code in found if mark in ("check", "snapshot")}
        return graders if any(mark == "backend" for mark, *_ in found) else {}

    @cached_property
    def sources(self) -> dict[str, str]:
        """The text of its domain's file, and of the files beside it that this imports, by file name."""
        if not self.has_code:
            return {}
        if not re.fullmatch(r"[\w-]+\.py", self.manifest.domain):
            raise bad_file(self.folder / "pack.json", "domain", "must name a file in the pack, such as domain.py")
        files = python_files(self.folder / self.manifest.domain, self.folder)
        return {path.name: read_text(path) for path in files if path.parent == self.folder}

    @cached_property
    def domain(self) -> Domain:
        name, rules = self.manifest.domain, self.manifest.rules
        if self.has_code:
            self.require_permission()
            if rules not in RULES:
                raise bad_file(self.folder / "pack.json", "rules", f"must be {' or '.join(RULES)}")
            return load_domain(self.folder / name, self.sources, RULES[rules])
        if (domain := find_domain(name, rules)) is None:
            known = ", ".join(REGISTRY["domain"])
            own = 'For a domain of your own, name its file: "domain": "domain.py".'
            cause = f"simgap cannot replay {name} under {rules} rules, only {known}. {own} {NO_DOMAIN}"
            raise bad_file(self.folder / "pack.json", None, cause)
        return domain

    def outside_digest(self) -> str | None:
        """Of the code and files beyond the pack that its verdicts rest on. None if it cannot be loaded."""
        with suppress(InputError):
            if self.domain.tools:
                return imported_digest([self.folder / name for name in self.sources], self.folder)
        return None

    def require_permission(self) -> None:
        if self.has_code and not self.code_is_allowed:
            command = f"simgap benchmark add {shlex.quote(str(self.folder))} --allow-code"
            raise InputError(
                f"the pack {self.folder} holds Python code ({self.manifest.domain}), which would run with your "
                f"rights. None of it has run. If you trust it: `{command}`."
            )

    @cached_property
    def tables(self) -> Record:
        if self.is_live:
            return {}
        tables = _read(path := self.path("db.json"), Record)
        if missing := [name for name in self.domain.tables if not isinstance(tables.get(name), dict)]:
            raise bad_file(path, None, f"has no table {', '.join(missing)}")
        _converted(path, {name: tables[name] for name in self.domain.tables}, dict[str, dict[str, Record]])
        theirs = self.path("user_db.json")
        return tables | (_read(theirs, Record) if theirs.exists() or self.domain.needs_user_db else {})

    @cached_property
    def tasks(self) -> dict[str, Task]:
        path, with_basis = self.path("tasks.json"), _with_what_it_has if self.manifest.chats_of else _with_basis
        given = _read(path, list[Record])
        if draft := next((task for task in given if FILL_IN in task), None):
            raise bad_file(
                path, f"task {draft.get('id')}", f"is a draft. Do what its `{FILL_IN}` says, then delete that."
            )
        tasks = _converted(path, [with_basis(_flat(task)) for task in given], list[Task])
        if self.is_live and not self.domain.snapshot:
            tasks = [
                replace(one, reward_basis=tuple(part for part in one.reward_basis if part != "DB")) for one in tasks
            ]
        if not tasks:
            raise bad_file(path, None, "holds no tasks")
        task_id, count = Counter(task.id for task in tasks).most_common(1)[0]
        if count > 1:
            raise bad_file(path, f"task {task_id}", f"this id is used {count} times")
        for task in tasks:
            if cause := self.why_not_replayed(task):
                raise bad_file(path, f"task {task.id}", cause)
        return {task.id: task for task in tasks}

    @cached_property
    def policy(self) -> str:
        return read_text(self.path("policy.md"))

    @cached_property
    def agent_prompt(self) -> str:
        default = _TAU2_WRAPPER if self.manifest.rules == "tau2" else "{policy}"
        return (self._template("agent_prompt.md", "{policy}") or default).replace("{policy}", self.policy)

    @cached_property
    def user_prompt(self) -> str | None:
        return self._template("user_prompt.md", "{instruction}")

    @cached_property
    def tool_definitions(self) -> list[Record]:
        path = self.path("tools.json")
        return _read(path, list[Record]) if path.exists() else self.domain.definitions()

    @cached_property
    def user_tool_definitions(self) -> list[Record]:
        path = self.path("user_tools.json")
        return _read(path, list[Record]) if path.exists() else self.domain.definitions("user")

    def tools_of(self, side: Side, solo: bool = False) -> list[Record]:
        return (
            self.user_tool_definitions if side == "user" else self.tool_definitions + self.user_tool_definitions * solo
        )

    def path(self, name: str) -> Path:
        """Any file of a pack may be gzipped."""
        plain, zipped = self.folder / name, self.folder / f"{name}.gz"
        return zipped if zipped.exists() and not plain.exists() else plain

    def files(self) -> list[Path]:
        return [path for path in map(self.path, (*FILES, *self.sources)) if path.exists()]

    def data_files(self) -> list[Path]:
        """Those in its folder that its code names, and any SQL. Hidden ones may hold keys."""
        found = {file for text in self.sources.values() for file in files_named_in(text, self.folder)}
        found |= set(self.folder.glob("*.sql"))
        return sorted(path for path in found if not _NOT_DATA.search(path.relative_to(self.folder).as_posix()))

    def source(self) -> Path | None:
        """The folder that a team's own pack was added from."""
        with suppress(OSError):
            return (self.folder.parent.parent / permission_file(self.folder).read_text(encoding="utf-8")).resolve()
        return None

    def edited_source(self) -> Path | None:
        """That folder, if it has been edited since. Nothing is run."""
        with suppress(OSError):
            if source := self.source():
                ours = (file for file in (*self.files(), *self.data_files()) if file.name != "pack.json")
                pairs = ((source / file.relative_to(self.folder), file) for file in ours)
                is_newer = (
                    new.stat().st_mtime > old.stat().st_mtime and not filecmp.cmp(new, old) for new, old in pairs
                )
                return source if any(is_newer) else None
        return None

    def database(self, task: Task | None = None, messages: Sequence[Message] = ()) -> Database:
        """As it is when a conversation about this task begins. `messages` may hold the task's history themselves."""
        if task is None or not _has_set_up(task):
            return Database(self._shared)
        if (key := spelling([task.initialization_data, task.initialization_actions])) not in self._starts:
            self._starts[key] = self.set_up(task)
        db = self._starts[key].copy()
        if task.message_history and not starts_with(messages, task.message_history):
            self._apply(db, task.message_history)
        return db

    def set_up(self, task: Task) -> Database:
        db = Database(self._shared)
        if task.initialization_data:
            self.domain.load(db, task.initialization_data)
        for action in task.initialization_actions:
            self.domain.set_up(db, action)
        return db

    def replay(self, messages: Sequence[Message], task: Task | None = None) -> Database:
        """The state that these messages' calls leave."""
        return self._apply(self.database(task, messages), messages)

    def after(self, db: Database, name: str, arguments: Record | None) -> tuple[Database, Result]:
        """The state that one call leaves, and its result, which the caller must not change. `db` stays as it is."""
        if not self.has_code:
            return self._outcomes.of(db, name, arguments)
        # Nothing stops a team's own code from keeping a count, or from changing a result that it is shown.
        result = self.domain.run(after := db.copy(), name, arguments)
        return after, result

    def _apply(self, db: Database, messages: Sequence[Message]) -> Database:
        for _, call, _ in self.domain.writes_in(messages):
            self.domain.run(db, call.name, call.parsed_arguments())
        return db

    def can_grade(self, episode: Episode) -> bool:
        if self.manifest.chats_of:
            return episode.task_id in self.tasks and bool(self.tasks[episode.task_id].reward_basis)
        if episode.end_state or self.is_live:
            return bool(episode.end_state and episode.task)
        if (task := episode.task) is None:
            return episode.task_id in self.tasks
        # Store format 1 kept neither a task's checks nor the customer's calls.
        lacks_checks = episode.trust_reward and CHECKS in task.reward_basis and not task.env_assertions
        return not (lacks_checks or self.why_not_replayed(task))

    def why_not_replayed(self, task: Task) -> str | None:
        """The function that the task names and the domain lacks, or the set-up that fails, if there is one."""
        for field, known in (("initialization_actions", "setups"), ("env_assertions", "checks")):
            for call in getattr(task, field):
                if call.func_name not in getattr(self.domain, known):
                    return f"its {field} name {call.func_name}, which the domain lacks, so it cannot be replayed"
        if self.is_live:
            return _why_not_live(task, self.domain)
        try:
            # Without a set-up nothing can fail, and the tables need not be read.
            if _has_set_up(task):
                self.database(task)
        except DomainBug as bug:
            return str(bug)
        return None

    def loaded(self) -> "Pack":
        """With all its files read, so that it can be sent to a machine that lacks them."""
        # A damaged one says so when it is used.
        with suppress(InputError):
            self.check()
        for pack in self.earlier.values() if self.suite else ():
            pack.loaded()
        return self

    @cached_property
    def earlier(self) -> dict[str, "Pack"]:
        """Its other versions that the workspace keeps, by `suite`."""
        folders = (path.parent for path in sorted(versions_folder(self.folder).glob("[!.]*/pack.json")))
        return {one.name: Pack.open(one, self.code_is_allowed) for one in folders if one.name != self.suite}

    def check(self) -> tuple[object, ...]:
        """Returns all that the pack says, to compare it with another."""
        texts = self.agent_prompt, self.user_prompt, self.tool_definitions, self.user_tool_definitions
        identity = self.manifest.domain, self.domain.rules, self.manifest.synthetic, self.sources
        # No score rests on `must_pass`.
        tasks = {task_id: replace(task, must_pass=False) for task_id, task in self.tasks.items()}
        return *identity, self.tables, tasks, *texts

    @cached_property
    def _shared(self) -> SharedTables:
        return SharedTables(self.tables, self.domain.rules)

    @cached_property
    def _starts(self) -> dict[bytes, Database]:
        return {}

    @cached_property
    def _outcomes(self) -> Outcomes:
        return Outcomes(self.domain)

    def _template(self, name: str, field: str) -> str | None:
        if not (path := self.path(name)).exists():
            return None
        text = read_text(path)
        if field not in text:
            raise bad_file(path, None, f"must contain {field}")
        return text


def check_name(name: str) -> None:
    # The name becomes a folder's.
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", name):
        raise InputError(f"{name!r} cannot name a benchmark. Give --name letters, digits, '.', '_' and '-'.")


def _why_not_live(task: Task, domain: Domain) -> str | None:
    if task.initialization_data:
        return "a live pack has no db.json to change. Put its initialization_data under `data`, for the backend."
    if task.message_history and task.message_history[-1].calls:
        return "its message_history ends in a call. In a live pack, give that call's result too."
    has_writes = any(action.name in domain.writing for action in task.actions)
    if has_writes and not (domain.snapshot or {CHECKS, ACTIONS} & set(task.reward_basis)):
        return "nothing would show that its writes were made. Give it `env_assertions`, or the pack a @simgap.snapshot."
    return None


def _has_set_up(task: Task) -> bool:
    return bool(task.initialization_actions or task.initialization_data or task.message_history)


def _flat(task: Record) -> Record:
    """The start of a task may be written as τ² has it: under `initial_state`, with calls as a model makes them."""
    state = task.get("initial_state")
    flat = task | ({key: value for key, value in state.items() if value} if isinstance(state, dict) else {})
    if isinstance(history := flat.get("message_history"), list):
        flat["message_history"] = [as_stored(message) if isinstance(message, dict) else message for message in history]
    return flat


def _with_basis(task: Record) -> Record:
    """A task's checks count unless it says otherwise. With checks and no actions, they alone judge the database."""
    if not task.get("env_assertions"):
        return task
    return {"reward_basis": [*(["DB"] if task.get("actions") else []), "COMMUNICATE", CHECKS], "actions": []} | task


def _with_what_it_has(task: Record) -> Record:
    """A chat's goal has no ground truth until the team writes some in, and is then graded on that alone."""
    parts = {"actions": "DB", "outputs": "COMMUNICATE", "env_assertions": CHECKS, "assertions": ASSERTIONS}
    return {"actions": [], "reward_basis": [part for key, part in parts.items() if task.get(key)]} | task


def _read(path: Path, shape: type[T]) -> T:
    return _converted(path, read_json(path), shape)


def _converted(path: Path, value: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise bad_file(path, None, str(error)) from None
