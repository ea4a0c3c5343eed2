"""The rows of `core.next_turns`."""

from collections.abc import Iterator

from simgap.episode.frames import Row
from simgap.episode.participants import person_key
from simgap.episode.signs import words_and_leaving
from simgap.simulation.points import points_of
from simgap.store.connection import Store
from simgap.store.episodes import episodes_with_ids
from simgap.store.next_turns import current_versions, stored_turns
from simgap.store.people import revoked_consent


def next_turn_rows(store: Store) -> Iterator[Row]:
    versions = current_versions(store)
    turns = {key: stored_turns(store, key[1], version) for key, version in versions.items()}
    if not (ids := {chat for own in turns.values() for chat, _ in own}):
        return
    revoked, chats = revoked_consent(store), (one.episode for one in episodes_with_ids(store, ids))
    kept = (chat for chat in chats if person_key(chat.participant_id or "") not in revoked)
    points = {point.key: point for chat in kept for point in points_of(chat)}
    for (benchmark, simulator), own in turns.items():
        for key, turn in sorted(own.items()):
            if (point := points.get(key)) and point.chat.benchmark == benchmark:
                said, leaves = words_and_leaving(turn.said)
                yield {
                    "benchmark": benchmark,
                    "simulator": simulator,
                    "episode_id": turn.chat,
                    "position": turn.position,
                    "said": said,
                    "leaves": leaves,
                    "fault": turn.fault,
                    "is_answer": turn.is_answer,
                    "human_said": point.said,
                    "human_leaves": point.left,
                    "is_unanswered": point.is_unanswered,
                    "has_goal": bool(turn.goal),
                    "is_synthetic": bool(turn.is_synthetic),
                }
