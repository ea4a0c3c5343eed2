"""τ-bench's verdict, without its cost: replay the writes on a view, and compare only what was touched."""

from typing import NamedTuple

from simgap.benchmark.database import Database, Key
from simgap.benchmark.pack import Pack
from simgap.episode import SCORED, Episode, Task, exchanges, replies
from simgap.errors import InputError
from simgap.jsontext import canonical, same


class Verdict(NamedTuple):
    success: bool
    state_match: bool
    missing_outputs: tuple[str, ...]

    @property
    def outputs_match(self) -> bool:
        return not self.missing_outputs


class Grader:
    def __init__(self, pack: Pack) -> None:
        self.pack = pack
        self._targets: dict[str, Database] = {}

    def task_of(self, episode: Episode) -> Task:
        task = episode.task or self.pack.tasks.get(episode.task_id)
        if task is None:
            raise InputError(f"{self.pack.name} has no task {episode.task_id!r}, and the episode embeds none")
        return task

    def grade(self, episode: Episode) -> Verdict | None:
        """None for an episode that is not scored."""
        if episode.status not in SCORED:
            return None
        task = self.task_of(episode)
        state_match = not differing_records(self.target(task), self.replay(episode))
        missing = missing_outputs(task, episode)
        return Verdict(episode.status == "finished" and state_match and not missing, state_match, missing)

    def target(self, task: Task) -> Database:
        """The state that a task's ground truth leads to, computed once for each distinct ground truth."""
        key = self._writes_of(task)
        if key not in self._targets:
            db = self._targets[key] = self.pack.database()
            for action in task.actions:
                if action.name in self.pack.engine.writing:
                    self.pack.engine.run(db, action.name, action.arguments)
        return self._targets[key]

    def replay(self, episode: Episode) -> Database:
        engine, db = self.pack.engine, self.pack.database()
        for _, call, result_position in exchanges(episode.messages):
            # Look-ups cannot change the state, so they need not run.
            if result_position is not None and call.name in engine.writing:
                engine.run(db, call.name, call.parsed_arguments())
        return db

    def differs_from_pack(self, episode: Episode) -> bool:
        """Whether the embedded task asks for other writes or outputs than the pack's task of that id."""
        ours, theirs = self.pack.tasks.get(episode.task_id), episode.task
        if ours is None or theirs is None:
            return False
        return ours.outputs != theirs.outputs or self._writes_of(ours) != self._writes_of(theirs)

    def _writes_of(self, task: Task) -> str:
        writing = self.pack.engine.writing
        return canonical([[a.name, a.arguments] for a in task.actions if a.name in writing])


def differing_records(expected: Database, actual: Database) -> list[Key]:
    touched = expected.written | actual.written
    return [key for key in touched if not same(expected.get(*key), actual.get(*key))]


def missing_outputs(task: Task, episode: Episode) -> tuple[str, ...]:
    if not task.outputs:
        return ()
    said = [text.lower().replace(",", "") for _, text in replies(episode.messages)]
    return tuple(output for output in task.outputs if not any(output.lower() in text for text in said))
