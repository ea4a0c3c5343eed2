"""Reasons to doubt an official verdict. They are shown beside it, and never change it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from simgap.environment.pack import Pack
from simgap.environment.tools import Result
from simgap.episode import Episode, Message, Task, exchanges
from simgap.grading.difference import same_but_for_artifacts
from simgap.grading.verdict import Grader, Verdict, said_for_outputs
from simgap.jsontext import Record, parse

# The arguments that lead to a customer, and the table that each names a record of.
_OWNED = {"user_id": "users", "order_id": "orders", "reservation_id": "reservations"}


class Audit(NamedTuple):
    lenient_success: bool | None
    substring_accident: bool
    results_differ: bool
    other_customer: bool


def audited(grader: Grader, episode: Episode) -> tuple[Verdict, Audit]:
    """A scored episode's verdict and its audit, from one replay."""
    pack, task = grader.pack, grader.task_of(episode)
    engine, db, results_differ, used = pack.engine, pack.database(), False, []
    for _, call, result in exchanges(episode.messages):
        used.append(arguments := call.parsed_arguments())
        if result is not None and call.name in engine.writing and not call.void:
            ours = engine.run(db, call.name, arguments)
            results_differ |= not episode.partial and not _alike(ours, episode.messages[result])

    verdict = grader.verdict(episode, db)
    lenient = verdict.success
    if lenient is False and verdict.all_but_state:
        lenient = same_but_for_artifacts(grader.target(task), db)
    theirs = _customers(pack, used)
    meant = _customers(pack, [{"user_id": task.user_id}, *(action.arguments for action in task.actions)])
    accident = bool(verdict.success) and _said_only_by_accident(pack, task, episode)
    return verdict, Audit(lenient, accident, results_differ, bool(theirs and meant and not theirs & meant))


def _alike(ours: Result, recorded: Message) -> bool:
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
    said = "\n".join(said_for_outputs(episode, pack.engine.rules))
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
        for name, table in _OWNED.items():
            record_id = (arguments or {}).get(name)
            if isinstance(record_id, str) and (record := pack.tables.get(table, {}).get(record_id)):
                found.add(record.get("user_id", record_id))
    return found
