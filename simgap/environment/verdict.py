"""τ-bench's verdict, without its cost: replay the writes on a view, and compare only what was touched."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from simgap._util.jsontext import ABSENT, Record, parse, spelling
from simgap.environment.database import Database, Records
from simgap.environment.domain import Result
from simgap.environment.pack import Pack
from simgap.environment.rules import Rules
from simgap.environment.suites import Suite
from simgap.episode import ACTIONS, CHECKS, SCORED, Action, Call, Episode, FunctionCall, Message, Task
from simgap.errors import InputError

T = TypeVar("T")
MOST_REMEMBERED = 8192


class Verdict(NamedTuple):
    # None while the task has assertions that nobody has ruled on, whatever the rest says.
    success: bool | None
    state_match: bool
    missing_outputs: tuple[str, ...]
    all_but_state: bool
    # The task's checks that fail, whether or not they count.
    failed_checks: tuple[FunctionCall, ...] = ()
    # Where the task counts ACTION: its actions that no call matches.
    unmatched_actions: tuple[Action, ...] = ()

    @property
    def outputs_match(self) -> bool:
        return not self.missing_outputs


class Grader:
    def __init__(self, pack: Pack, is_settled: bool = False) -> None:
        """With `is_settled`, it grades on this very pack, whichever version an episode names."""
        self.pack = pack
        self.suite, self._is_settled = Suite(pack), is_settled
        self._targets: dict[bytes, Database] = {}
        self._others: dict[int, Grader] = {}
        self._about_tasks: dict[tuple[object, int], tuple[Task, Any]] = {}

    def about(self, task: Task, work_out: Callable[[Pack, Task], T]) -> T:
        """What follows from a task alone, worked out once for all the episodes that share it. Do not change it."""
        if (known := self._about_tasks.get(key := (work_out, id(task)))) is None:
            if len(self._about_tasks) >= MOST_REMEMBERED:
                self._about_tasks.clear()
            # With the task, or another could be given its id.
            known = self._about_tasks[key] = task, work_out(self.pack, task)
        found: T = known[1]
        return found

    def of(self, episode: Episode) -> "Grader":
        """For the version of the pack that the episode ran on."""
        if self._is_settled or (pack := self.suite.as_of(episode.suite, episode.task_id)) is self.pack:
            return self
        if id(pack) not in self._others:
            self._others[id(pack)] = Grader(pack, is_settled=True)
        return self._others[id(pack)]

    def task_of(self, episode: Episode) -> Task:
        task = episode.task or self.of(episode).pack.tasks.get(episode.task_id)
        if task and self.pack.manifest.chats_of and (ours := self.pack.tasks.get(episode.task_id)):
            # Its assertions are as often written after a run as before one.
            return replace(ours, instruction=task.instruction)
        if task is None:
            raise InputError(f"{self.pack.name} has no task {episode.task_id!r}, and the episode embeds none")
        return task

    def grade(self, episode: Episode) -> Verdict | None:
        """None for an episode that is not scored."""
        if episode.status not in SCORED:
            return None
        grader = self.of(episode)
        if episode.end_state or grader.pack.is_live:
            return grader.verdict(episode, stored_states(episode)[1])
        return grader.verdict(episode, grader.pack.replay(episode.messages, self.task_of(episode)))

    def verdict(self, episode: Episode, state: Database) -> Verdict:
        """`state` is what the episode's calls leave."""
        task = self.task_of(episode)
        if ended := episode.end_state:
            state_match, held = not ended.differing, ended.checks
        else:
            state_match = not state.changed_from(self.target(task))
            held = tuple(self.pack.domain.holds(state, check) for check in task.env_assertions)
        said = said_for_outputs(episode, self.pack.domain.rules) if task.outputs else []
        missing = tuple(output for output in task.outputs if not any(output.lower() in text for text in said))
        judged = [episode.recorded_parts.get(part) for part in task.parts_beyond_replay]
        # Store format 1 kept the verdicts on these two parts, and not all that they rest on.
        recorded = [part for part in (CHECKS, ACTIONS) if part in episode.recorded_parts and part in task.reward_basis]
        judged += [episode.recorded_parts[part] for part in recorded]
        rest = episode.status == "finished" and not (missing and task.required_outputs) and all(judged)
        failed = tuple(check for check, holds in zip(task.env_assertions, held, strict=True) if not holds)
        calls = (call for message in episode.messages for call in message.calls)
        unmatched = unmatched_actions(task, calls) if ACTIONS in task.reward_basis and ACTIONS not in recorded else ()
        rest = rest and not unmatched and not (failed and CHECKS in task.reward_basis)
        success = None if None in judged else rest and (state_match or "DB" not in task.reward_basis)
        return Verdict(success, state_match, missing, rest, failed, unmatched)

    def target(self, task: Task) -> Database:
        """The state that a task's ground truth leads to, computed once for each distinct ground truth."""
        key = self.about(task, _writes_of)
        if key not in self._targets:
            db = self.pack.database(task)
            for action in task.actions:
                if action.name in self.pack.domain.writing:
                    self.pack.domain.run_expected(db, action.name, action.arguments)
            self._targets[key] = db
        return self._targets[key]

    def differs_from_pack(self, episode: Episode) -> bool:
        """Whether the embedded task asks for other writes, outputs or assertions than the pack's task of that id."""
        ours, theirs = self.pack.tasks.get(episode.task_id), episode.task
        if ours is None or theirs is None or self.pack.manifest.chats_of:
            return False
        return self.about(ours, _demands) != self.about(theirs, _demands)


def _demands(pack: Pack, task: Task) -> tuple[object, ...]:
    checks = task.env_assertions if CHECKS in task.reward_basis else ()
    calls = [(a.name, a.arguments, a.compare_args or ()) for a in task.actions if ACTIONS in task.reward_basis]
    assertions = task.assertions if task.parts_beyond_replay else ()
    return _writes_of(pack, task), "DB" in task.reward_basis, task.required_outputs, checks, calls, assertions


def _writes_of(pack: Pack, task: Task) -> bytes:
    start = task.data, task.initialization_data, task.initialization_actions, task.message_history
    return spelling([start, [[a.name, a.arguments] for a in task.actions if a.name in pack.domain.writing]])


def stored_states(episode: Episode) -> tuple[Records, Records]:
    """Of a live episode: the records that differ, as the ground truth leaves them and as it left them."""
    if not episode.end_state:
        raise InputError("its pack is live, and only a conversation that simgap plays has a backend to check")
    differing = episode.end_state.differing or ()
    expected = {(one.table, one.record_id): one.expected for one in differing if one.expected is not UNSET}
    actual = {(one.table, one.record_id): one.actual for one in differing if one.actual is not UNSET}
    return Records(expected), Records(actual)


def agrees_with(episode: Episode, success: bool | None) -> bool | None:
    """Whether its recorded reward gives this verdict."""
    return None if episode.recorded_reward is None or success is None else episode.recorded_pass == success


def known_fault(episode: Episode, verdict: Verdict) -> str | None:
    """The fault of its source that explains a recorded pass which replay fails."""
    return episode.reward_fault if verdict.success is False else None


def unmatched_actions(task: Task, made: Iterable[Call]) -> tuple[Action, ...]:
    """τ²'s ACTION: any call by either side matches, whatever its order and whether or not it worked."""
    wanted = {action.name for action in task.actions}
    calls = [(call.name, call.parsed_arguments()) for call in made if call.name in wanted]

    def matches(action: Action, name: str, given: Record | None) -> bool:
        if name != action.name or given is None:
            return False
        keys = action.compare_args if isinstance(action.compare_args, tuple) else given
        return all(given.get(key, ABSENT) == action.arguments.get(key, ABSENT) for key in keys)

    return tuple(action for action in task.actions if not any(matches(action, *call) for call in calls))


def said_for_outputs(episode: Episode, rules: Rules) -> list[str]:
    """What the agent said, as required outputs are looked for in it."""
    return [
        message.content.lower().replace(",", "")
        for message in episode.messages
        if message.role == "assistant" and (rules.text_beside_calls_is_said or not message.calls)
    ]


def same_result(ours: Result, recorded: Message) -> bool:
    if ours.value == recorded.content:
        return True
    if ours.failed or recorded.is_refusal:
        return ours.failed == recorded.is_refusal
    try:
        return bool(ours.value == (recorded.content if isinstance(ours.value, str) else parse(recorded.content)))
    except ValueError:
        return False
