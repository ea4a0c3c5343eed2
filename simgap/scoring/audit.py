"""Reasons to doubt an official verdict. They are shown beside it, and never change it."""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple

from simgap._util.jsontext import Record, spelling
from simgap.environment.domain import Domain
from simgap.environment.pack import Pack
from simgap.environment.verdict import (
    Grader,
    Verdict,
    known_fault,
    said_for_outputs,
    same_result,
    stored_states,
    unmatched_actions,
)
from simgap.episode import ACTIONS, TRANSFER, Episode, Task, exchanges, is_solo
from simgap.scoring.difference import same_but_for_artifacts
from simgap.scoring.replay import Replay

_SAME_CALLS = (
    "snapshot_varies: made exactly the ground truth's writes, and still left another state. Leave times and generated "
    "ids out of the snapshot, and see that each backend starts afresh"
)


class Audit(NamedTuple):
    lenient_success: bool | None
    substring_accident: bool
    results_differ: bool
    other_customer: bool
    verdict_doubts: list[str]


def audit_of(grader: Grader, episode: Episode, replay: Replay, verdict: Verdict) -> Audit:
    pack, task = grader.pack, grader.task_of(episode)
    steps = replay.steps
    recorded = ((step.result, episode.messages[step.result_position or 0]) for step in steps)
    results_differ = not episode.partial and not all(same_result(*pair) for pair in recorded)
    unasked = "DB" not in task.reward_basis and any(
        pack.domain.offers("agent", step.name) and step.after.changed_from(step.before)
        for step in steps
        if all(action.name != step.name for action in task.actions)
    )

    lenient = verdict.success
    if lenient is False and verdict.all_but_state:
        fields = pack.domain.facts.unordered_fields
        lenient = (
            same_but_for_artifacts(*stored_states(episode), fields)
            if episode.end_state
            else _is_artifact(grader, task, replay)
        )
    accident = bool(verdict.success) and _said_only_by_accident(pack, task, episode)
    known = pack.domain.facts.verdict_doubt
    doubts = [*(_doubts_of_a_pass(pack, task, episode, unasked) if verdict.success else ())]
    doubts += filter(None, [known and known(task, episode.messages), known_fault(episode, verdict)])
    if (
        episode.end_state
        and "DB" in task.reward_basis
        and not verdict.state_match
        and _is_the_truth(pack, task, replay)
    ):
        doubts.append(_SAME_CALLS)
    is_other = is_about_another_customer(pack, grader.about(task, customers_meant), episode)
    return Audit(lenient, accident, results_differ, is_other, doubts)


def _is_the_truth(pack: Pack, task: Task, replay: Replay) -> bool:
    wanted = [(one.name, one.arguments) for one in task.actions if one.name in pack.domain.writing]
    made = [step[:2] for step in replay.steps if not step.result.failed]
    return bool(wanted) and len(wanted) == len(made) and all(wanted.count(one) == made.count(one) for one in wanted)


def _is_artifact(grader: Grader, task: Task, replay: Replay) -> bool:
    """The state is wrong only by the order of a list, in a record or in a call, or by how a number is written."""
    domain, target = grader.pack.domain, grader.target(task)
    if same_but_for_artifacts(target, replay.state, domain.facts.unordered_fields):
        return True
    meant = [
        next(
            (
                a.arguments
                for a in task.actions
                if a.name == step.name and _reordered(a.arguments, step.arguments, domain)
            ),
            None,
        )
        for step in replay.steps
    ]
    if not any(meant):
        return False
    db = replay.steps[0].before
    for step, arguments in zip(replay.steps, meant, strict=True):
        db, _ = grader.pack.after(db, step.name, arguments or step.arguments)
    return same_but_for_artifacts(target, db, domain.facts.unordered_fields)


def _reordered(wanted: Record, given: Record, domain: Domain) -> bool:
    lists = [name for name in domain.facts.unordered_arguments if isinstance(given.get(name), list) and name in wanted]
    if not lists or wanted == given or any(len(wanted[name]) != len(given[name]) for name in lists):
        return False

    def in_order(arguments: Record) -> Record:
        return arguments | dict.fromkeys(
            lists, sorted(map(spelling, zip_longest(*(arguments[name] for name in lists))))
        )

    return in_order(wanted) == in_order(given)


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


def is_about_another_customer(pack: Pack, meant: set[str], episode: Episode) -> bool:
    """Its calls lead to a customer, and none of them to one that its task means."""
    has_one = False
    # The first that is found nearly always decides, and the other calls need not be parsed.
    for customer in _customers(pack, _arguments_in(episode)) if meant else ():
        if customer in meant:
            return False
        has_one = True
    return has_one


def customers_of(pack: Pack, episode: Episode) -> set[str]:
    return set(_customers(pack, _arguments_in(episode)))


def customers_meant(pack: Pack, task: Task) -> set[str]:
    named = {pack.domain.facts.customer_field: task.user_id}
    return set(_customers(pack, [named, *(action.arguments for action in task.actions)]))


def _arguments_in(episode: Episode) -> Iterator[Record | None]:
    return (call.parsed_arguments() for message in episode.messages for call in message.calls)


def _customers(pack: Pack, calls: Iterable[Record | None]) -> Iterator[str]:
    for arguments in calls:
        for name, table in pack.domain.facts.record_arguments.items():
            record_id = (arguments or {}).get(name)
            if isinstance(record_id, str) and (record := pack.tables.get(table, {}).get(record_id)):
                yield record.get(pack.domain.facts.customer_field, record_id)
