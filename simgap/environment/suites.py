"""A pack that grows: keeping each version that episodes ran on, and telling which tasks a change has touched."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import replace

from simgap._util.files.atomic import replacing, write_json
from simgap._util.files.text import read_json
from simgap._util.jsontext import Json, digest, spelling
from simgap.environment.database import records_of
from simgap.environment.pack import Pack, versions_folder
from simgap.episode import Task

RETIRED = "retired"
_WORD = re.compile(r"[\w#@][\w@.+-]*\w|\w")
_IDENTIFIER = re.compile(r"(?=.*[\d@])(?=.*[^\d.:/ -]|\d{4,}$)\S{2,80}")
# A value that more records share, such as a product's code in orders, does not point at one of them.
_MOST_HOLDERS = 3


class Suite:
    """A pack, with its earlier versions."""

    def __init__(self, pack: Pack) -> None:
        self.pack = pack
        self._changes: dict[str, dict[str, str]] = {}
        self._with_their_data: dict[str, Pack] = {}

    def earlier_version(self, suite: str | None, task_id: str) -> str | None:
        """None where the task is now as it was in that version of the pack. Otherwise it names how it was."""
        if (old := self._old(suite)) is None:
            return None
        if old.suite not in self._changes:
            self._changes[old.suite] = changed_tasks(old, self.pack)
        return self._changes[old.suite].get(task_id)

    def as_of(self, suite: str | None, task_id: str) -> Pack:
        """The pack to grade such an episode on. It has its own data, and today's code unless its task has changed."""
        if (old := self._old(suite)) is None:
            return self.pack
        if self.earlier_version(suite, task_id) or task_id not in old.tasks:
            return old
        if old.suite not in self._with_their_data:
            theirs = self.pack
            if spelling(old.tables) != spelling(theirs.tables):
                theirs = Pack(theirs.folder, theirs.manifest, theirs.code_is_allowed)
                vars(theirs).update(vars(self.pack) | {"tables": old.tables})
                for made_from_tables in ("_shared", "_starts", "_outcomes"):
                    vars(theirs).pop(made_from_tables, None)
            self._with_their_data[old.suite] = theirs
        return self._with_their_data[old.suite]

    def _old(self, suite: str | None) -> Pack | None:
        return self.pack.earlier.get(suite) if suite and suite != self.pack.suite else None


def changed_tasks(old: Pack, new: Pack) -> dict[str, str]:
    """Those of `old` that are edited or retired, each with a name for how it was.

    A new policy changes every task. A changed record changes the tasks that name it, or all if none does. A record
    that is added changes none.
    """
    if old.manifest.chats_of or new.manifest.chats_of:
        return {}
    before, after = _Data(old), _Data(new)
    is_same = (
        old.manifest.rules == new.manifest.rules and _texts_of(old) == _texts_of(new) and old.is_live == new.is_live
    )
    lost = set() if spelling(old.tables) == spelling(new.tables) else before.records.keys() - after.records.keys()
    named = {task.id: before.named_by(task) & lost if lost else set() for task in old.tasks.values()}
    unnamed = lost.difference(*named.values())
    found = {}
    for task in old.tasks.values():
        was, now = _as_graded(task, old), new.tasks.get(task.id)
        if not (now and is_same and was == _as_graded(now, new)) or named[task.id] or unnamed:
            name = digest([was.decode(), _texts_of(old), sorted(named[task.id] | unnamed)])[:8]
            found[task.id] = name if now else f"{RETIRED} {name}"
    return found


def keep_version(pack: Pack) -> None:
    """Copy it to where episodes that run on it will find it, whatever becomes of the pack."""
    kept = versions_folder(pack.folder) / pack.suite
    # A pack of chats' goals holds people's words, which `forget` must be able to erase.
    if not (pack.manifest.chats_of or (kept.exists() and Pack.open(kept).sources == pack.sources)):
        copy_pack(pack, kept, pack.name)


def copy_pack(pack: Pack, target: Path, name: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as draft:
        for file in (*pack.files(), *(pack.data_files() if pack.is_live else ())):
            (copy := draft / file.relative_to(pack.folder)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        write_json(draft / "pack.json", read_json(pack.folder / "pack.json") | {"name": name})
        if target.exists():
            target.rename(draft.with_name(".old"))


class _Data:
    def __init__(self, pack: Pack) -> None:
        self._tables = pack.tables

    @cached_property
    def records(self) -> dict[str, tuple[str, Json]]:
        """Each with its id, by a digest of all that it says. In a list, its place says nothing."""
        found = records_of(self._tables).items()
        with_ids = (("" if isinstance(self._tables[table], list) else id_, table, one) for (table, id_), one in found)
        return {digest([table, id_, record]): (id_, record) for id_, table, record in with_ids}

    def named_by(self, task: Task) -> set[str]:
        """The records whose ids it holds, and those that these point to."""
        told = _words(to_builtins([task.instruction, task.user_id, task.actions, task.env_assertions]))
        found = {key for word in set(told) for key in self._holders.get(word, ())}
        return found | {
            key for one in found for word in _words(self.records[one][1]) for key in self._holders.get(word, ())
        }

    @cached_property
    def _holders(self) -> dict[str, list[str]]:
        by_id, by_value = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
        for key, (id_, record) in self.records.items():
            by_id[id_.lstrip("#").lower()].append(key)
            for word in filter(_IDENTIFIER.fullmatch, set(_words(record))):
                by_value[word].append(key)
        return {word: keys for word, keys in by_value.items() if len(keys) <= _MOST_HOLDERS} | by_id


def _words(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _words(item)
    elif isinstance(value, str | int):
        yield from (word.lstrip("#") for word in _WORD.findall(str(value).lower()))


def _as_graded(task: Task, pack: Pack) -> bytes:
    """A live episode cannot be graded again, so the code that graded it is part of its task."""
    used = [*(check.func_name for check in task.env_assertions), *([""] if "DB" in task.reward_basis else [])]
    code = [pack.stored_verdicts_rest_on.get(name) for name in used] if pack.stored_verdicts_rest_on else []
    return spelling([replace(task, must_pass=False, instruction=" ".join(task.instruction.split())), code])


def _texts_of(pack: Pack) -> list[list[str]]:
    return [pack.policy.split(), (pack.user_prompt or "").split()]
