"""One conversation in several forms: before and after it gained turns, or before and after its file was edited."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import permutations

from msgspec.structs import replace

from simgap._util.jsontext import digest_of_texts
from simgap.episode import Call, Episode
from simgap.episode.chat import conversation_key
from simgap.episode.participants import person_key
from simgap.store.rows import from_row

# How much of a thread comes from the log's id alone.
OF_THE_ID = 16


def thread_of(record_id: str, episode: Episode) -> str:
    """The same for every form of a chat. Logs that number their chats from 1 are told apart by the opening."""
    opening = next((message.content for message in episode.messages if message.role == "user"), "")
    return (
        digest_of_texts([record_id, episode.task_id, str(episode.trial)])[:OF_THE_ID] + digest_of_texts([opening])[:4]
    )


def earlier_conversations(episode: Episode) -> Iterator[str]:
    """The keys that it would have had with fewer messages."""
    return (
        conversation_key(replace(episode, messages=episode.messages[:end])) for end in range(1, len(episode.messages))
    )


def grown(db: sqlite3.Connection, retracted_too: bool = False) -> Iterator[tuple[str, str]]:
    """The ids of each chat that has gone on since, and of a longer form of it."""
    query = """
        SELECT json_group_array(rowid) FROM episodes WHERE (? OR NOT retracted) AND thread IN (
            SELECT thread FROM episodes WHERE thread NOT NULL GROUP BY thread HAVING count(*) > 1
        ) GROUP BY thread, benchmark, agent, simulator, iif(user_kind = 'human', '', batch) HAVING count(*) > 1
    """
    for (rows,) in db.execute(query, [retracted_too]).fetchall():
        found = db.execute("SELECT * FROM episodes WHERE rowid IN (SELECT value FROM json_each(?))", [rows])
        for short, long in permutations([from_row(db, row).episode for row in found], 2):
            if _goes_on_as(short, long):
                yield short.episode_id, long.episode_id


def every_form(db: sqlite3.Connection, episode_ids: Iterable[str]) -> set[str]:
    found = set(left := list(episode_ids))
    if not found:
        return found
    edited = db.execute("SELECT episode_id, replaced_by FROM sources WHERE replaced_by <> ''")
    others = defaultdict[str, list[str]](list)
    for one, other in (*edited, *grown(db, retracted_too=True)):
        others[one].append(other)
        others[other].append(one)
    while left:
        left += (new := set(others.pop(left.pop(), ())) - found)
        found |= new
    return found


def _goes_on_as(short: Episode, long: Episode) -> bool:
    if len({person_key(one.participant_id) for one in (short, long) if one.participant_id}) > 1:
        return False
    # Where only one of them is redacted, their words cannot be compared.
    is_comparable = short.redacted == long.redacted
    first, second = (
        [(m.role, m.content.strip() if is_comparable else "") for m in one.messages if m.role != "system"]
        for one in (short, long)
    )
    if first and first == second and is_comparable and _calls(short) == _calls(long):
        # One of its files lost the spaces around a message. Either form will do.
        return conversation_key(short) < conversation_key(long)
    same = sum(one == other for one, other in zip(first, second, strict=False))
    # Where the id and the customer are both the same, a message may have been edited meanwhile.
    is_one = same == len(first) or (bool(short.participant_id and long.participant_id) and 2 * same >= len(first) > 2)
    return len(first) < len(second) and is_one


def _calls(episode: Episode) -> list[Call]:
    return [call for message in episode.messages for call in message.calls]
