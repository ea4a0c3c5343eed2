"""A task from an episode: its writes are the ground truth, and the instruction is made from those."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

from msgspec import to_builtins

from simgap._util.files.atomic import write_json
from simgap._util.files.text import read_json
from simgap._util.jsontext import Json, Record, as_json_text, clone
from simgap.environment.live import BackendFailed
from simgap.environment.pack import FILL_IN, Pack, permission_file
from simgap.environment.pack_checks import flaws_of_task
from simgap.environment.packs import pack_named, packs_in
from simgap.environment.policy import mentions
from simgap.environment.suites import copy_pack
from simgap.environment.verdict import Grader
from simgap.episode import Action, Episode, Message, Task, exchanges
from simgap.errors import InputError
from simgap.ingest.formats.layout import decoded
from simgap.ingest.packs import add_pack
from simgap.store.connection import open_store
from simgap.store.episodes import episode_starting
from simgap.study.workspace import Workspace

# Stands in an argument for what a person said.
_THEIR_WORDS = "no details given"
_PHRASE = 3
_START = ("data", "initialization_actions", "initialization_data")
_DEMANDS = ("outputs", "env_assertions", "assertions", "reward_basis", "message_history")


class MadeTask(NamedTuple):
    task_id: str
    # Empty for one that the pack had already.
    task: Record
    # Where it was written, if it is only a draft.
    draft: Path | None = None
    # Its episode has no verdict, and was taken to be good.
    is_assumed: bool = False


def add_tasks(
    workspace: Workspace,
    name: str,
    starts: Sequence[str],
    as_draft: bool = False,
    like: str | None = None,
    published: Callable[[str], bool | None] = lambda _: None,
) -> tuple[list[MadeTask], Path | None]:
    """`starts` are the first characters of episodes' ids. `like` names the task whose start to take.

    `published` gives an episode's verdict in the results, which is all that knows a judge's. Also returns the
    `tasks.json` of the pack's own folder, if the tasks were put there too.
    """
    pack = pack_named(name, packs := packs_in(workspace))
    if pack.manifest.chats_of:
        raise InputError(f"{name} holds chats' goals. Add more with `simgap benchmark from-chats`.")
    if like and like not in pack.tasks:
        raise InputError(f"--like: {name} has no task {like!r}")
    made = []
    for episode in {one.episode_id: one for one in (_episode(workspace, start) for start in starts)}.values():
        if (task_id := f"episode-{episode.episode_id[:8]}") in pack.tasks:
            made.append(MadeTask(task_id, {}))
            continue
        theirs = packs.get(episode.benchmark)
        verdict = _verdict(episode, theirs, published)
        own = episode.task or pack.tasks.get(episode.task_id) if theirs is pack else None
        task = _task(task_id, episode, pack, own, pack.tasks[like] if like else None)
        cause = (
            _why_bad(episode, verdict, as_draft) or _why_doubtful(task, verdict) or _why_unusable(workspace, pack, task)
        )
        if cause:
            (path := workspace.root / "drafts" / name / f"{task_id}.json").parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                write_json(path, {FILL_IN: f"{cause} Then delete this key, and put the task in tasks.json."} | task)
            made.append(MadeTask(task_id, {FILL_IN: cause} | task, path))
        else:
            made.append(MadeTask(task_id, task, is_assumed=verdict is None))
    if new := [one.task for one in made if one.task and not one.draft]:
        return made, _add(workspace, pack, new)
    return made, None


def _episode(workspace: Workspace, start: str) -> Episode:
    with open_store(workspace) as db:
        return episode_starting(db, start)


def _verdict(episode: Episode, pack: Pack | None, published: Callable[[str], bool | None]) -> bool | None:
    if pack and pack.can_grade(episode) and (verdict := Grader(pack).grade(episode)):
        return bool(published(episode.episode_id) if verdict.success is None else verdict.success)
    return episode.recorded_pass


def _why_bad(episode: Episode, verdict: bool | None, as_draft: bool) -> str | None:
    if verdict is False or as_draft or episode.status != "finished":
        return (
            "The episode is not known to be good, and `actions` are the writes that it made. Change them to the right "
            "ones, and say in `instruction` what the customer wants."
        )
    return None


def _why_doubtful(task: Record, verdict: bool | None) -> str | None:
    if verdict is None and (twice := [one for one in task["actions"] if task["actions"].count(one) > 1]):
        return (
            f"It made the same {twice[0]['name']} twice, which may be a retry. Leave in `actions` what should happen."
        )
    return None


def _has_failed(result: Message) -> bool:
    """A production tool has its own way to say so."""
    answer = decoded(result.content)
    if not isinstance(answer, dict):
        return result.is_refusal or result.content.lower().startswith(("error", "failed", "exception"))
    is_denied = any(answer.get(key) is False for key in ("ok", "success"))
    return is_denied or bool(answer.get("error") or answer.get("errors")) or answer.get("status") in ("error", "failed")


def _why_unusable(workspace: Workspace, pack: Pack, task: Record) -> str | None:
    """Its ground truth is run, as adding it would. A live pack keeps the result, and so runs it only once."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            grown = _with(pack, [task], Path(scratch))
            flaws = flaws_of_task(grown, grown.tasks[task["id"]], workspace.study.backend.timeout)
        except BackendFailed as failure:
            cause = str(failure).splitlines()[-1]
            return f"Its backend did not open ({cause}). Give it the `data` that it needs, or use --like TASK."
        except InputError as error:
            flaws = [str(error).rpartition(f"task {task['id']}: ")[2]]
    if not flaws:
        return None
    where = "`data`" if pack.is_live else "db.json or `initialization_data`"
    flaw = flaws[0][0].upper() + flaws[0][1:].removesuffix(".")
    return f"{flaw}. Mend `actions`, or put the records that they need in {where}."


def _task(task_id: str, episode: Episode, pack: Pack, own: Task | None, like: Task | None) -> Record:
    """`own` is the pack's task that the episode was on. Its instruction is the team's, and so is kept."""
    said = [one.content for one in episode.messages if one.is_users_words and episode.user_kind == "human"]
    phrases = {phrase for text in said for phrase in _phrases(text)}
    results = ((call, episode.messages[at or 0]) for _, call, at in pack.domain.writes_in(episode.messages))
    worked = (call for call, result in results if not _has_failed(result))
    actions = [Action(call.name, _without(phrases, call.parsed_arguments() or {})) for call in worked]
    # A task whose data has the record that the first write is about will do for a start.
    subject = as_json_text(next((value for one in actions for value in one.arguments.values()), ""))
    like = (
        like
        or own
        or next((one for one in pack.tasks.values() if one.data and subject in as_json_text(one.data)), None)
    )
    starts = [to_builtins(one) for one in ([like] if like else pack.tasks.values())]
    shared = {
        key: starts[0][key]
        for key in _START
        if key in starts[0] and all(one.get(key) == starts[0][key] for one in starts)
    }
    task = {"id": task_id, "instruction": own.instruction if own else _instruction(episode, pack, actions)}
    demands = {key: value for key, value in to_builtins(own).items() if key in _DEMANDS} if own else {}
    return cast(Record, clone(task | shared | {"actions": to_builtins(actions)} | demands))


def _instruction(episode: Episode, pack: Pack, actions: list[Action]) -> str:
    wants = [f"{one.name.replace('_', ' ')} ({_details(one.arguments)})" for one in actions]
    said, known = "\n".join(one.content for one in episode.messages if one.is_users_words), dict[str, Json]()
    for _, call, at in exchanges(episode.messages, pack.domain.tools.keys() - pack.domain.writing):
        # What the customer gave to be found by. Ids have no spaces, and searches are their own words.
        given = (call.parsed_arguments() or {}).items() if at and not episode.messages[at].is_refusal else ()
        known |= {
            key: one
            for key, one in given
            if " " not in str(one) and mentions(said, one) and not mentions(" ".join(wants), one)
        }
    asked = f" If you are asked: {_details(known)}." if known else ""
    return f"You want this done, and nothing else: {'; then '.join(wants) or '…'}.{asked}"


def _details(arguments: Record) -> str:
    return ", ".join(f"{key.replace('_', ' ')} {as_json_text(value)}" for key, value in arguments.items())


def _phrases(text: str) -> Iterator[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return zip(*(words[start:] for start in range(_PHRASE)), strict=False)


def _without(phrases: set[tuple[str, ...]], value: Json) -> Json:
    """An agent often passes the customer's words on, as a reason or a note."""
    if isinstance(value, dict):
        return {key: _without(phrases, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(phrases, item) for item in value]
    # A shorter text, such as "no longer needed", is as likely to be one of the tool's own choices.
    is_theirs = isinstance(value, str) and len(value.split()) > _PHRASE and not phrases.isdisjoint(_phrases(value))
    return _THEIR_WORDS if is_theirs else value


def _with(pack: Pack, tasks: list[Record], scratch: Path) -> Pack:
    copy_pack(pack, folder := scratch / pack.name, pack.name)
    write_json(folder / "tasks.json", [*read_json(pack.path("tasks.json")), *tasks])
    (folder / "tasks.json.gz").unlink(missing_ok=True)
    return replace(Pack.open(folder, pack.code_is_allowed), home=pack.folder)


def _add(workspace: Workspace, pack: Pack, tasks: list[Record]) -> Path | None:
    """Also to the folder that the pack was added from, or adding that again would retire them."""
    permission = permission_file(pack.folder)
    source, as_kept = pack.source(), permission.read_bytes() if permission.exists() else None
    with tempfile.TemporaryDirectory() as scratch:
        add_pack(workspace, _with(pack, tasks, Path(scratch)).folder, allow_code=pack.code_is_allowed)
    if as_kept:
        permission.write_bytes(as_kept)
    if not (source and (path := source / "tasks.json").exists()):
        return None
    listed = read_json(path)
    write_json(path, [*listed, *(task for task in tasks if all(one.get("id") != task["id"] for one in listed))])
    return path
