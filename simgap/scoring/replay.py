"""Replaying writes one by one, and keeping the state before each."""

from collections.abc import Iterable
from typing import NamedTuple

from simgap._util.jsontext import Record
from simgap.environment.database import Database, Records
from simgap.environment.domain import Result
from simgap.environment.pack import Pack
from simgap.environment.verdict import stored_states
from simgap.episode import Episode, Task

_UNKNOWN = Records({})


class Step(NamedTuple):
    name: str
    arguments: Record
    # Of the call and of its recorded result. None in a ground truth.
    position: int | None
    result_position: int | None
    before: Database
    after: Database
    result: Result


class Replay(NamedTuple):
    steps: list[Step]
    state: Database


def replay_episode(pack: Pack, task: Task, episode: Episode) -> Replay:
    if episode.end_state or pack.is_live:
        return _as_recorded(pack, episode)
    calls = (
        (e.call.name, e.call.parsed_arguments(), e.position, e.result_position)
        for e in pack.domain.writes_in(episode.messages)
    )
    return _replay(pack, pack.database(task, episode.messages), calls)


def _as_recorded(pack: Pack, episode: Episode) -> Replay:
    """A live pack's tools are never run again, so no state but the last is known."""
    steps = []
    for position, call, at in pack.domain.writes_in(episode.messages):
        result = Result((answer := episode.messages[at or 0]).content, answer.is_refusal)
        steps.append(Step(call.name, call.parsed_arguments() or {}, position, at, _UNKNOWN, _UNKNOWN, result))
    return Replay(steps, stored_states(episode)[1])


def replay_task(pack: Pack, task: Task, episode: Episode | None = None) -> Replay:
    """Its ground truth, as if the two sides had made those calls. A live one's state is as `episode` has it."""
    if episode and episode.end_state:
        writes = (one for one in task.actions if one.name in pack.domain.writing)
        steps = [Step(one.name, one.arguments, None, None, _UNKNOWN, _UNKNOWN, Result(None)) for one in writes]
        return Replay(steps, stored_states(episode)[0])
    calls = ((one.name, one.arguments, None, None) for one in task.actions if one.name in pack.domain.writing)
    return _replay(pack, pack.database(task), calls)


def _replay(pack: Pack, db: Database, calls: Iterable[tuple[str, Record | None, int | None, int | None]]) -> Replay:
    steps = []
    for name, arguments, position, result_position in calls:
        db, result = pack.after(before := db, name, arguments)
        steps.append(Step(name, arguments or {}, position, result_position, before, db, result))
    return Replay(steps, db)
