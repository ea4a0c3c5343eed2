"""Tuning on next turns of people's chats, which takes no agent. Each point stands in for a task."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import polars as pl

from simgap.episode import Episode, Message
from simgap.episode.frames import GROUP
from simgap.episode.signs import words_and_leaving
from simgap.scoring.behaviour.features import message_frame
from simgap.scoring.behaviour.words import load_word_lists
from simgap.scoring.behaviour.writing import writing
from simgap.simulation.next_turn import Asked, PendingTurns, version_of
from simgap.simulation.points import MOST_CHATS, Point, benchmarks_of_chats, load_chats
from simgap.stats.likeness import Sample
from simgap.stats.next_turn import relevance
from simgap.store.connection import Store
from simgap.store.episodes import chat_counts
from simgap.store.next_turns import NextTurn, stored_turns
from simgap.store.tunings import SPLITS, Split
from simgap.study.settings import Study
from simgap.study.workspace import Workspace
from simgap.tuning.evidence import MOST_PEOPLE, VALIDATED_ON, TuningData, texts_of
from simgap.tuning.splits import splits_of

SEARCHED: tuple[Split, ...] = ("train", "validation")
# For each point that a search has of either of its splits, the test has so many.
TEST_FOR_A_SEARCHED = 4
_TEXTS = "episode_id", "participant_id", "who", "split", "task_id", "chat", "simulator", "said", "real"
_FLAGS = "leaves", "early_stops", "no_reply", "is_synthetic"
_TYPES = dict.fromkeys(_TEXTS, pl.String()) | dict.fromkeys(_FLAGS, pl.Boolean())


@dataclass(frozen=True)
class TurnData(TuningData):
    # The training people's whole chats, with the columns of `episodes`.
    whole: pl.DataFrame = field(default_factory=pl.DataFrame)

    def training_conversations(self) -> Sample:
        return TuningData(self.benchmark, self.agent, self.whole, self.memberships, {}).sample(self.whole)

    def _with_conduct(self, episodes: pl.DataFrame) -> pl.DataFrame:
        both = episodes.filter(pl.col("simulator").is_not_null(), pl.col("said") != "", pl.col("real") != "")
        found = relevance(both["said"].to_list(), both["real"].to_list(), both["chat"].to_numpy())
        scores = both.select("task_id", relevance=pl.Series(found, dtype=pl.Float64)).unique("task_id")
        return episodes.join(scores, on="task_id", how="left", maintain_order="left")


def task_of(point: Point) -> str:
    return "{}/{}".format(*point.key)


class Turns:
    """One benchmark's points, a sample for each split, and the turns that simulators have written at them."""

    def __init__(self, workspace: Workspace, db: Store, benchmark: str | None, tested_on: int, save: bool) -> None:
        self._workspace = workspace
        benchmark = benchmarks_of_chats(workspace, db, benchmark)[0]
        self.agent = next(agent for name, agent in chat_counts(db) if name == benchmark)
        self.chats = load_chats(workspace, db, benchmark, MOST_CHATS)
        self.splits = splits_of(db, self.chats, save)
        self.searched_on = max(VALIDATED_ON, tested_on // TEST_FOR_A_SEARCHED)
        self._sizes = dict.fromkeys(SEARCHED, self.searched_on) | {"test": tested_on}
        self._lists = load_word_lists(workspace.word_lists_file(workspace.study)).lists

    def points(self, splits: Sequence[Split] = SPLITS) -> list[Point]:
        def theirs(split: Split) -> Iterable[Point]:
            return (one for one in self.chats.points if self.splits[one.chat.episode_id] == split)

        return [point for split in splits for point in islice(theirs(split), self._sizes[split])]

    def pending(self, db: Store, study: Study, simulators: list[str], points: list[Point], batch: str) -> PendingTurns:
        asked = [Asked(self.chats, name, points) for name in simulators]
        return PendingTurns(self._workspace, db, study, asked, batch)

    def evidence(self, db: Store, study: Study, simulators: list[str], points: list[Point]) -> TurnData:
        """At those of the points that all of the simulators have answered."""
        turns = [stored_turns(db, name, version_of(study, self.chats.pack, name)) for name in simulators]
        answered = [{key for key, turn in own.items() if turn.is_answer} for own in turns]
        points = [point for point in points if all(point.key in keys for keys in answered)]
        rows = [self._row(point, None) for point in points]
        rows += [self._row(point, own[point.key]) for own in turns for point in points]
        frame = (
            pl.DataFrame(rows, _TYPES, orient="row").with_row_index("row").with_columns(pl.col("row").cast(pl.String))
        )
        said = [
            Episode(episode_id=row, task_id="", status="finished", reason="", messages=(Message("user", text),))
            for row, text in frame.select("row", "said").rows()
        ]
        frame = self._measured(frame, "row", said).with_columns(own_task="task_id", trial=0)
        memberships = pl.DataFrame(schema=dict.fromkeys(("participant_id", *GROUP), pl.String))
        return TurnData(self.chats.benchmark, self.agent, frame, memberships, {}, self.searched_on, self._whole)

    @cached_property
    def _whole(self) -> pl.DataFrame:
        chats = [one for one in self.chats.episodes if self.splits[one.episode_id] == "train"][:MOST_PEOPLE]
        rows = [(one.episode_id, one.participant_id, one.episode_id, one.episode_id, None) for one in chats]
        names = "episode_id", "participant_id", "task_id", "own_task", "simulator"
        return self._measured(pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row"), "episode_id", chats)

    def _measured(self, frame: pl.DataFrame, key: str, said: list[Episode]) -> pl.DataFrame:
        messages = message_frame(said)
        for more in (writing(messages, self._lists), texts_of(messages)):
            frame = frame.join(more, left_on=key, right_on="episode_id", how="left", maintain_order="left")
        user_kind = pl.when(pl.col("simulator").is_null()).then(pl.lit("human")).otherwise(pl.lit("simulated"))
        return frame.with_columns(agent=pl.lit(self.agent), user_kind=user_kind, success=pl.lit(None, pl.Boolean))

    def _row(self, point: Point, turn: NextTurn | None) -> tuple[str | bool | None, ...]:
        chat, task = point.chat, task_of(point)
        said, left = words_and_leaving(turn.said) if turn else (point.said, point.left)
        theirs = chat.episode_id, chat.participant_id, self.chats.people[chat.episode_id], self.splits[chat.episode_id]
        who = (f"{turn.simulator}/{task}", None, None, None) if turn else theirs
        is_synthetic = bool(turn.is_synthetic) if turn else self.chats.is_synthetic(chat)
        # Whether a customer left after words that nobody answered is not known.
        leaves = None if point.is_unanswered else left
        conduct = leaves, None if point.left else leaves, bool(turn and not (said or left)), is_synthetic
        return *who, task, chat.episode_id, turn.simulator if turn else None, said, point.said, *conduct
