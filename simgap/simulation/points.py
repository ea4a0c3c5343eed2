"""The points of people's chats at which a customer wrote or left, and a sample of them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from simgap._util.figures import listed
from simgap._util.jsontext import digest
from simgap.environment.environment import GREETING
from simgap.environment.pack import Pack
from simgap.environment.packs import packs_in
from simgap.episode import Episode, Message
from simgap.episode.participants import person_key
from simgap.episode.signs import words_and_leaving
from simgap.errors import InputError
from simgap.stats.two_sample import most_for_one
from simgap.store.connection import Store
from simgap.store.earlier_records import earlier_records
from simgap.store.episodes import chat_counts, chats_with_turns
from simgap.store.people import forgotten_hash, revoked_consent
from simgap.study.workspace import Workspace

# Points are drawn from so many chats at most, which are a random sample.
MOST_CHATS = 10_000
NO_GOAL = "You have no written brief. Work out what you want from the chat so far, and keep to that."
# After any other ending, such as a transfer or a limit, the customer had no choice.
_CUSTOMERS_ENDINGS = ("log_end", "user_stop", "user_left")


class Point(NamedTuple):
    chat: Episode
    # Of the customer's message. Where they left without one, the length of the transcript.
    position: int
    # The whole chat as the customer saw it, with the sides taking turns; and how much of that came before.
    turns: list[Message]
    before: int
    said: str
    left: bool

    @property
    def key(self) -> tuple[str, int]:
        return self.chat.episode_id, self.position

    @property
    def history(self) -> list[Message]:
        return self.turns[: self.before]

    @property
    def is_unanswered(self) -> bool:
        """The log ends on these words. It does not say whether the customer left, or waited in vain."""
        return not self.left and self.before == len(self.turns) - 1


def points_of(chat: Episode) -> Iterator[Point]:
    """Several messages in a row are one turn."""
    spoken = [
        (at, one)
        for at, one in enumerate(chat.messages)
        if (one.role == "assistant" or one.is_users_words) and one.content.strip()
    ]
    # A simulator is always greeted.
    turns = [Message("assistant", GREETING)] if spoken and spoken[0][1].role == "user" else []
    own = []
    for role, group in groupby(spoken, lambda pair: pair[1].role):
        positions, messages = zip(*group, strict=True)
        if role == "user" and not all(one.suggested for one in messages):
            own.append((positions[0], len(turns)))
        # Text beside a call is often the agent's note to itself.
        said = [one for one in messages if not one.calls] or messages
        turns.append(Message(role, "\n".join(one.content.strip() for one in said)))
    for position, before in own:
        words, left = words_and_leaving(turns[before].content)
        yield Point(chat, position, turns, before, words, left)
        if left:
            return
    last = chat.messages[-1] if own else None
    if last and last.role == turns[-1].role == "assistant" and not last.calls and chat.reason in _CUSTOMERS_ENDINGS:
        yield Point(chat, len(chat.messages), turns, len(turns), "", True)


def person_of(chat: Episode) -> str:
    """As the store's splits know them. A chat that names nobody is a person of its own."""
    return forgotten_hash(chat.participant_id or chat.episode_id)


@dataclass(frozen=True)
class Chats:
    """People's chats on one benchmark."""

    benchmark: str
    pack: Pack | None
    episodes: list[Episode]
    # By chat, for those that have one.
    goals: Mapping[str, str]
    # When the newest was stored.
    stored_by: str

    def instruction(self, chat: Episode) -> str:
        return self.goals.get(chat.episode_id, NO_GOAL)

    @cached_property
    def people(self) -> dict[str, str]:
        """By chat."""
        return {chat.episode_id: person_of(chat) for chat in self.episodes}

    @cached_property
    def points(self) -> list[Point]:
        """In a fixed random order, so that the first so many are a sample in which chats end at their true rate."""
        most, taken = most_for_one(np.array(list(Counter(self.people.values()).values()))), Counter[str]()
        found: list[Point] = []
        for chat in self.episodes:
            taken[person := self.people[chat.episode_id]] += 1
            found += points_of(chat) if taken[person] <= most else ()
        return sorted(found, key=lambda point: digest(point.key))

    def is_synthetic(self, chat: Episode) -> bool:
        return chat.synthetic or bool(self.pack and self.pack.manifest.synthetic)


def load_chats(
    workspace: Workspace, db: Store, benchmark: str, most: int | None = MOST_CHATS, stored_by: str = "~"
) -> Chats:
    packs, revoked = packs_in(workspace), revoked_consent(db)
    every = chats_with_turns(db, benchmark, stored_by)
    stored = list(islice((one for one in every if person_key(one.episode.participant_id or "") not in revoked), most))
    pack = packs.get(benchmark)
    # The team may have edited these, or had a model write them.
    made = (task for one in packs.values() if one.manifest.chats_of == benchmark for task in one.tasks.values())
    edited, goals = {task.chat: task.instruction for task in made}, {}
    for counted, records in earlier_records(db) if edited else ():
        for old in (one for one in records if one.episode_id in edited):
            edited.setdefault(counted.episode_id, edited[old.episode_id])
    for chat, *_ in stored:
        task = chat.task or (pack.tasks.get(chat.task_id) if pack else None)
        if goal := (edited.get(chat.episode_id) or (task.instruction if task else "") or chat.goal or "").strip():
            goals[chat.episode_id] = goal
    newest = max((one.stored_at for one in stored), default="")
    return Chats(benchmark, pack, [one.episode for one in stored], goals, newest)


def benchmarks_of_chats(workspace: Workspace, db: Store, named: str | None = None) -> list[str]:
    """Those that have people's chats, the largest first: the one named, or else the study's, or else all."""
    known = list(dict.fromkeys(benchmark for benchmark, _ in chat_counts(db)))
    if not known:
        raise InputError(
            "there are no people's chats yet. Add some: `simgap ingest FILE --human --agent A --benchmark B`."
        )
    packs, asked = packs_in(workspace), [named] if named else workspace.study.benchmark
    wanted = {*asked, *(packs[name].manifest.chats_of for name in asked if name in packs)}
    if not (found := [name for name in known if name in wanted]) and named:
        raise InputError(f"no people's chats are stored under {named}, only under {listed(known, 12)}.")
    return found or known
