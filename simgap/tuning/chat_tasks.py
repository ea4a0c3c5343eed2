"""A pack with a task for each production chat's goal, so that simulators can play the same customers."""

import shutil
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import msgspec
from msgspec import Struct

from simgap._util.figures import listed
from simgap._util.files.atomic import replacing, write_json
from simgap._util.files.text import read_json
from simgap._util.jsontext import Record
from simgap.environment.pack import Pack, check_name, permission_file
from simgap.environment.packs import packs_in
from simgap.episode import Episode, task_id_for
from simgap.episode.participants import person_key
from simgap.errors import InputError
from simgap.scoring.judge.questions import Question, Ruling, goal_question, repeats_wording
from simgap.scoring.judge.runner import Judged, ask_judge
from simgap.store.charges import BilledTo
from simgap.store.connection import Store, open_store
from simgap.store.episodes import benchmarks_with_chats, peoples_chats
from simgap.store.forms import every_form
from simgap.store.people import is_forgotten, revoked_consent
from simgap.store.rows import Stored
from simgap.store.rulings import stored_ruling
from simgap.study.settings import JudgeSettings
from simgap.study.workspace import Workspace

DEFAULT_POLICY = "You are a support agent. Help the customer with what they ask.\n"
# A system prompt that fewer people's chats share may be about one of them.
SHARED_BY = 5


class MadeTasks(Struct):
    """What `make_tasks` did, or in a dry run would do."""

    source: str
    agents: list[str]
    kept: int
    logged: int = 0
    written: int = 0
    # Logged goals that repeat their customer's words.
    quoting: int = 0
    # Chats that are left without a task, and how many of them the judge can still be asked about.
    without_goal: int = 0
    to_ask: int = 0
    characters: int = 0
    has_own_policy: bool = False
    judged: Judged | None = None


def make_tasks(
    workspace: Workspace,
    name: str,
    source: str | None = None,
    limit: int | None = None,
    dry_run: bool = False,
    retry_void: bool = False,
) -> MadeTasks:
    """Tasks that the pack has already stay as they are, edits included."""
    check_name(name)
    packs, judge = packs_in(workspace), workspace.study.judge
    if (pack := packs.get(name)) and not pack.manifest.chats_of:
        raise InputError(f"{name} is a pack with tasks of its own. Give another name, with --from {name}.")
    with workspace.lock("run"), open_store(workspace, create=not dry_run) as db:
        source = _source(db, name, source, pack)
        tasks: list[Record] = read_json(pack.path("tasks.json")) if pack else []
        chats, done = (
            list(_chats(db, source, limit)),
            every_form(db, filter(None, (task.get("chat") for task in tasks))),
        )
        made = MadeTasks(source, sorted({chat.episode.agent for chat in chats}), len(tasks))
        new = [chat for chat in chats if chat.episode.episode_id not in done]
        writer = judge if judge and judge.allow_human_text else None
        if writer:
            questions = list(_open_questions(db, writer, new, retry_void))
            made.characters = sum(len(m["content"]) for question, _ in questions for m in question.messages())
            made.judged = ask_judge(workspace, db, questions) if questions and not dry_run else None
            made.to_ask = len(list(_open_questions(db, writer, new, retry_void and dry_run)))
        # Under the lock that an erasure takes, so that none is under way between reading a chat and writing its goal.
        with workspace.lock("build"):
            tasks = read_json(pack.path("tasks.json")) if pack and pack.folder.exists() else []
            tasks += [task for chat in new if (task := _task(db, chat, writer, made))]
            if not (tasks or dry_run or made.judged):
                raise InputError(_why_no_goal(len(new), judge))
            if tasks and not dry_run:
                made.has_own_policy = _write_pack(workspace, name, packs.get(source), chats, source, tasks)
    return made


def _source(db: Store, name: str, given: str | None, pack: Pack | None) -> str:
    known = benchmarks_with_chats(db)
    if not known:
        raise InputError(
            "there are no people's chats yet. Add some: `simgap ingest FILE --human --agent A --benchmark B`."
        )
    earlier = pack.manifest.chats_of if pack else None
    if given and earlier not in (None, given):
        raise InputError(f"{name} was made from the chats of {earlier}. For those of {given}, give another name.")
    if (source := given or earlier or (known[0] if len(known) == 1 else name)) not in known:
        raise InputError(f"no people's chats are stored under {source}. Give --from, one of: {listed(known, 12)}.")
    return source


def _chats(db: Store, source: str, limit: int | None) -> Iterator[Stored]:
    """A random sample, in which a larger limit keeps a smaller one's chats."""
    revoked, chats = revoked_consent(db), peoples_chats(db, benchmark=source)
    return islice((chat for chat in chats if person_key(chat.episode.participant_id or "") not in revoked), limit)


def _ruling(db: Store, judge: JudgeSettings, chat: Stored) -> Ruling | None:
    key = goal_question(judge, chat.episode, chat.conversation).key
    return msgspec.json.decode(text, type=Ruling) if (text := stored_ruling(db, key)) else None


def _open_questions(
    db: Store, judge: JudgeSettings, chats: list[Stored], retry_void: bool
) -> Iterator[tuple[Question, BilledTo]]:
    for chat in {chat.conversation: chat for chat in chats if not _logged_goal(chat.episode)}.values():
        if (ruling := _ruling(db, judge, chat)) is None or (retry_void and ruling.verdict is None):
            one = chat.episode
            account = BilledTo(one.benchmark, one.agent, None, one.batch, one.synthetic)
            yield goal_question(judge, one, chat.conversation), account


def _logged_goal(episode: Episode) -> str:
    return (episode.goal or "").strip()


def _task(db: Store, chat: Stored, judge: JudgeSettings | None, made: MadeTasks) -> Record | None:
    episode = chat.episode
    if is_forgotten(db, episode.episode_id):
        return None
    if goal := _logged_goal(episode):
        made.logged += 1
        made.quoting += repeats_wording(
            goal, (message.content for message in episode.messages if message.is_users_words)
        )
    elif judge and (ruling := _ruling(db, judge, chat)) and ruling.verdict:
        made.written += 1
        goal = ruling.reason
    else:
        made.without_goal += 1
        return None
    origin = {"goal_from": "log" if _logged_goal(episode) else "model", "chat": episode.episode_id}
    return {"id": task_id_for(episode.episode_id), "instruction": goal, **origin, "actions": []}


def _why_no_goal(chats: int, judge: JudgeSettings | None) -> str:
    start = f"none of the {chats:,} chats has a goal."
    if judge and judge.allow_human_text:
        return f"{start} The judge's replies were all void. Try another model, or --retry-void."
    return (
        f"{start} If the log has one, ingest it again with --field goal=PATH. To have a model write them, "
        "which sends it your customers' words, give study.toml a [judge] with allow_human_text = true."
    )


def _write_pack(
    workspace: Workspace, name: str, base: Pack | None, chats: list[Stored], source: str, tasks: list[Record]
) -> bool:
    """With the domain of the chats' own pack, if they have one. True unless the agent is left a stand-in policy."""
    folder = workspace.benchmarks / name
    if folder.exists():
        write_json(folder / "tasks.json", tasks)
        return Pack.open(folder).policy != DEFAULT_POLICY
    synthetic = any(chat.episode.synthetic for chat in chats) or bool(base and base.manifest.synthetic)
    domain, rules = (base.manifest.domain, base.manifest.rules) if base else ("chat", "tau1")
    policy = _shared_prompt([chat.episode for chat in chats])
    folder.parent.mkdir(exist_ok=True)
    with replacing(folder) as draft:
        draft.mkdir()
        for file in base.files() if base else ():
            if not file.name.startswith(("tasks.json", "pack.json")):
                shutil.copyfile(file, draft / file.name)
        if not base:
            write_json(draft / "db.json", {})
            (draft / "policy.md").write_text(policy or DEFAULT_POLICY, encoding="utf-8")
        manifest = {"name": name, "domain": domain, "rules": rules, "synthetic": synthetic, "chats_of": source}
        write_json(draft / "pack.json", manifest)
        write_json(draft / "tasks.json", tasks)
    if base and base.has_code and base.code_is_allowed:
        permission_file(folder).write_text(str(folder.resolve()), encoding="utf-8")
    return bool(base or policy)


def _shared_prompt(chats: list[Episode]) -> str | None:
    opened = (chat for chat in chats if chat.messages and chat.messages[0].role == "system")
    prompts = Counter(
        text for text, _ in {(chat.messages[0].content, chat.participant_id or chat.episode_id) for chat in opened}
    )
    return next((text for text, people in prompts.most_common(1) if people >= SHARED_BY), None)
