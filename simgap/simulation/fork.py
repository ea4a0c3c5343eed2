"""Playing on from a position of a stored episode. The forks are a scratch batch, so they are in no rate."""

from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from simgap._util.figures import listed
from simgap.environment.environment import Environment
from simgap.environment.pack import Pack
from simgap.environment.packs import packs_in
from simgap.episode import FORK_BATCH, Episode, EpisodeOver, Message, Task, exchanges, is_solo, task_id_for
from simgap.episode.participants import person_key
from simgap.errors import InputError, bad_file
from simgap.simulation.batch import ChangedSettings, PendingBatch, pending_batch
from simgap.simulation.conversation import last_words, rules_for
from simgap.simulation.permission import require_permission
from simgap.store.connection import open_store
from simgap.store.episodes import episode_starting, live_columns
from simgap.store.people import revoked_consent
from simgap.study.cells import Fork, Part, Planned, Series
from simgap.study.settings import Study
from simgap.study.workspace import Workspace

TRIALS = 5


def pending_forks(
    workspace: Workspace, start: str, position: int, agent: str | None, simulator: str | None, trials: int
) -> tuple[PendingBatch, Part]:
    """`start` is the first few characters of the episode's id. The same request gives the same batch."""
    with open_store(workspace) as db:
        parent = episode_starting(db, start)
        if parent.participant_id and person_key(parent.participant_id) in revoked_consent(db):
            raise InputError(f"{start}: its person has revoked their consent.")
    study, (pack, task) = workspace.study.to_run(), _pack_and_task(workspace, parent)
    series = Series(
        pack.name,
        _chosen(workspace, "agent", agent, parent.agent, list(study.agents)),
        _chosen(workspace, "simulator", simulator, parent.simulator, list(study.simulators)),
    )
    chats = (*parent.examples_from, *[parent.episode_id] * (parent.user_kind == "human"))
    fork = Fork(parent.episode_id, position, messages_before(parent, position), task, chats, parent.synthetic)
    _check(workspace, study, pack, series, parent, fork)
    # The sides or the pack may have been edited since the last fork there, to see whether that helps.
    for number in count(1):
        batch = f"{FORK_BATCH}{parent.episode_id[:10]}-at-{position}" + (f"-{number}" if number > 1 else "")
        with open_store(workspace) as db:
            if any(suite != pack.suite for (suite,) in live_columns(db, ["suite"], batch=batch)):
                continue
        planned = (Planned(batch, series, [task.id], trials),)
        part = Part(frozenset([series.agent]), frozenset([pack.name]), planned=planned, fork=fork)
        try:
            return pending_batch(workspace, batch, series.simulator, part), part
        except ChangedSettings:
            continue
    raise AssertionError


def _pack_and_task(workspace: Workspace, parent: Episode) -> tuple[Pack, Task]:
    packs = packs_in(workspace)
    made = (one for one in packs.values() if one.manifest.chats_of == parent.benchmark)
    for pack in made:
        if task := pack.tasks.get(task_id_for(parent.episode_id)):
            return pack, task
    if pack_ := packs.get(parent.benchmark):
        # One that it embeds stands, unless the pack has been edited since, which may be what is to be tried.
        is_its_own = parent.suite in (None, pack_.suite) and not (pack_.is_live or pack_.manifest.chats_of)
        if task := (parent.task if is_its_own else None) or pack_.tasks.get(parent.task_id):
            return pack_, replace(task, id=parent.task_id)
    way_out = f"For a chat, `simgap benchmark from-chats {parent.benchmark}` makes one from its goal."
    raise InputError(f"{parent.episode_id[:10]} has no task in any pack, so nobody can play on. {way_out}")


def _chosen(workspace: Workspace, what: str, given: str | None, its_own: str | None, known: list[str]) -> str:
    if name := given or (its_own if its_own in known else known[0] if len(known) == 1 else None):
        if name in known:
            return name
        raise bad_file(workspace.study_file, None, f"has no {what} {name!r} to run. Add [{what}s.{name}].")
    if not known:
        raise bad_file(workspace.study_file, None, f"names no {what} to run. Add a table [{what}s.NAME].")
    raise InputError(f"give --{what}: {listed(known, 12, 'or')}.")


def messages_before(parent: Episode, position: int) -> tuple[Message, ...]:
    """Cut among a call's results, it ends on that call, which is then run again."""
    messages, name = parent.messages, parent.episode_id[:10]
    if not 0 <= position <= len(messages):
        raise InputError(f"--at {position}: {name} has positions 0 to {len(messages) - 1}. See `simgap show {name}`.")
    while 0 < position < len(messages) and messages[position].role == "tool":
        position -= 1
        if messages[position].calls:
            return _with_own_ids(messages[: position + 1], name)
    return _with_own_ids(messages[:position], name)


def _with_own_ids(messages: Sequence[Message], name: str) -> tuple[Message, ...]:
    """Logs repeat their calls' ids or have none, and providers refuse both."""
    found, made = list(messages), dict[int, list[int | None]]()
    for position, _, result in exchanges(messages):
        made.setdefault(position, []).append(result)
    if any(one.role == "tool" for at, one in enumerate(messages) if not any(at in own for own in made.values())):
        raise InputError(f"{name} has a tool's result with no call before it, so it cannot be played on.")
    for position, results in made.items():
        ran = sorted((at, call) for at, call in zip(results, messages[position].calls, strict=True) if at)
        if not ran and position < len(messages) - 1:
            raise InputError(f"{name} lacks the result of its call at position {position}. Fork before that.")
        others = [call for at, call in zip(results, messages[position].calls, strict=True) if not at]
        calls = [
            replace(call, id=f"call_{position}_{n}") for n, call in enumerate([*(call for _, call in ran), *others])
        ]
        found[position] = replace(messages[position], calls=tuple(calls))
        for (at, _), call in zip(ran, calls, strict=False):
            found[at] = replace(messages[at], call_id=call.id)
    return tuple(found)


def _check(workspace: Workspace, study: Study, pack: Pack, series: Series, parent: Episode, fork: Fork) -> None:
    name, said = parent.episode_id[:10], [one for one in fork.messages if one.role != "system"]
    if parent.partial:
        raise InputError(f"{name} does not show all of its calls and their results, so its state is not known.")
    for _, player in study.players_of("user", series.simulator):
        if said and study.simulators[player].solo != is_solo(parent.messages):
            raise InputError(f"{name} and the simulator {player} must both have a customer, or both be solo.")
    for side, player in series.sides if fork.chats else ():
        require_permission(workspace, study, side, [player])
    environment = Environment(pack, fork.task, rules_for(pack, study.conversation), before=fork.messages)
    try:
        environment.check_not_over()
        is_over = bool(last_words(environment))
    except EpisodeOver:
        is_over = True
    if is_over:
        raise InputError(f"--at {fork.position}: {name} is over by then. Give an earlier position.")
