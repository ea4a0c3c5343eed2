"""Reasons to doubt an official verdict. They are shown beside it, and never change it."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from simgap.environment.domain import Result
from simgap.environment.pack import Pack
from simgap.episode import ACTIONS, TRANSFER, Episode, Message, Task, exchanges, is_solo
from simgap.grading.difference import same_but_for_artifacts
from simgap.grading.verdict import Grader, Verdict, said_for_outputs, unmatched_actions
from simgap.jsontext import Record, parse


class Audit(NamedTuple):
    lenient_success: bool | None
    substring_accident: bool
    results_differ: bool
    other_customer: bool
    verdict_doubts: list[str]


def audited(grader: Grader, episode: Episode) -> tuple[Verdict, Audit]:
    """A scored episode's verdict and its audit, from one replay."""
    pack, task = grader.pack, grader.task_of(episode)
    db, results_differ, unasked = pack.database(task, episode.messages), False, False
    for _, call, result in pack.domain.writes_in(episode.messages):
        before, ours = db.written, pack.domain.run(db, call.name, call.parsed_arguments())
        results_differ |= not episode.partial and not _alike(ours, episode.messages[result or 0])
        if "DB" not in task.reward_basis and db.written is not before and pack.domain.offers("agent", call.name):
            unasked |= all(action.name != call.name for action in task.actions)

    verdict = grader.verdict(episode, db)
    lenient = verdict.success
    if lenient is False and verdict.all_but_state:
        lenient = same_but_for_artifacts(grader.target(task), db, pack.domain.facts.unordered_fields)
    theirs = _customers(pack, (call.parsed_arguments() for message in episode.messages for call in message.calls))
    meant = _customers(
        pack, [{pack.domain.facts.customer_field: task.user_id}, *(action.arguments for action in task.actions)]
    )
    accident = bool(verdict.success) and _said_only_by_accident(pack, task, episode)
    known = pack.domain.facts.verdict_doubt
    doubts = [*(_doubts_of_a_pass(pack, task, episode, unasked) if verdict.success else ())]
    doubts += filter(None, [known and known(task, episode.messages)])
    return verdict, Audit(lenient, accident, results_differ, bool(theirs and meant and not theirs & meant), doubts)


def _doubts_of_a_pass(pack: Pack, task: Task, episode: Episode, unasked: bool) -> Iterator[str]:
    if unasked:
        yield "unchecked_change: pass although the agent made a change that the task does not ask for, or check"
    if ACTIONS not in task.reward_basis:
        return
    messages, has_both = episode.messages, is_solo(episode.messages)
    worked = [
        call
        for position, call, result in exchanges(messages)
        if result and not messages[result].is_refusal
        if has_both or pack.domain.offers(messages[position].side, call.name)
    ]
    if unmatched_actions(task, worked):
        yield "action_not_carried_out: pass on a required call that failed, or that the wrong side made"
    elif [call.name for call in worked] == [TRANSFER]:
        yield "immediate_transfer: pass by a transfer with no other call, which is all that their tasks check"


def _alike(ours: Result, recorded: Message) -> bool:
    if ours.value == recorded.content:
        return True
    if ours.failed or recorded.is_refusal:
        return ours.failed == recorded.is_refusal
    try:
        return bool(ours.value == (recorded.content if isinstance(ours.value, str) else parse(recorded.content)))
    except ValueError:
        return False


def _said_only_by_accident(pack: Pack, task: Task, episode: Episode) -> bool:
    """As when the required `10` is found only in `100`, `$2.10` or `HAT010`."""
    if not task.required_outputs:
        return False
    said = "\n".join(said_for_outputs(episode, pack.domain.rules))
    for output in task.required_outputs:
        # Looking back from after it lets the search skip to the literal text.
        literal = re.escape(output.lower())
        before = rf"(?<!\w{literal})(?<!\d\.{literal})" if output[:1].isdigit() else ""
        rest = r"0*[1-9]" if "." in output else r"\d|\.0*[1-9]"
        after = f"(?!{rest})" if output[-1:].isdigit() else ""
        if not re.search(literal + before + after, said):
            return True
    return False


def _customers(pack: Pack, calls: Iterable[Record | None]) -> set[str]:
    found = set()
    for arguments in calls:
        for name, table in pack.domain.facts.record_arguments.items():
            record_id = (arguments or {}).get(name)
            if isinstance(record_id, str) and (record := pack.tables.get(table, {}).get(record_id)):
                found.add(record.get(pack.domain.facts.customer_field, record_id))
    return found
