"""Reasons to doubt an official verdict. They are shown beside it, and never change it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from simgap.environment.domain import Result
from simgap.environment.pack import Pack
from simgap.episode import Episode, Message, Task
from simgap.grading.difference import same_but_for_artifacts
from simgap.grading.verdict import Grader, Verdict, said_for_outputs
from simgap.jsontext import Record, parse


class Audit(NamedTuple):
    lenient_success: bool | None
    substring_accident: bool
    results_differ: bool
    other_customer: bool


def audited(grader: Grader, episode: Episode) -> tuple[Verdict, Audit]:
    """A scored episode's verdict and its audit, from one replay."""
    pack, task = grader.pack, grader.task_of(episode)
    db, results_differ = pack.database(task), False
    for _, call, result in pack.domain.writes_in(episode.messages):
        ours = pack.domain.run(db, call.name, call.parsed_arguments())
        results_differ |= not episode.partial and not _alike(ours, episode.messages[result or 0])

    verdict = grader.verdict(episode, db)
    lenient = verdict.success
    if lenient is False and verdict.all_but_state:
        lenient = same_but_for_artifacts(grader.target(task), db, pack.domain.facts.unordered_fields)
    theirs = _customers(pack, (call.parsed_arguments() for message in episode.messages for call in message.calls))
    meant = _customers(
        pack, [{pack.domain.facts.customer_field: task.user_id}, *(action.arguments for action in task.actions)]
    )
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
