"""The conversations that a tuning rests on, from the warehouse, as the arrays that its measures take."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from simgap._util.figures import listed
from simgap.episode.frames import GROUP, is_human
from simgap.errors import InputError
from simgap.scoring.behaviour.writing import turns_of, users_words
from simgap.stats.intervals import Array
from simgap.stats.lengths import by_conversation
from simgap.stats.likeness import CONDUCT, Sample
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import connect
from simgap.warehouse.marts.behaviour_gap import as_conversations
from simgap.warehouse.marts.registry import computed

NGRAMS, VALIDATED_ON = 128, 40
# Of one agent, the first by id. More would sharpen the test by little.
MOST_PEOPLE = 3000
_CONDUCT = """
    SELECT episode_id, if(success IS NULL, NULL, hung_up OR coalesce(confirmed_and_stopped, false)) AS early_stops,
        NOT invented_identifier AND episode_id NOT IN (SELECT episode_id FROM core.rulings WHERE verdict = 'violated')
            AS fidelity
    FROM core.episodes"""
_REVOKED = "SELECT participant_id FROM core.participants WHERE consent_revoked"
_SAID = """
    SELECT episode_id, position, role, content, suggested, false AS has_calls FROM core.messages
    SEMI JOIN wanted USING (episode_id) ANTI JOIN core.tool_calls USING (episode_id, position)
    WHERE role = 'user' ORDER BY episode_id, position"""


class NoEpisodes(InputError):
    """The simulators have not played the tasks that people did."""


@dataclass(frozen=True)
class TuningData:
    benchmark: str
    agent: str
    # With every agent: people's and these simulators', on the tasks that all of them did with `agent`.
    episodes: pl.DataFrame
    memberships: pl.DataFrame
    instructions: dict[str, str]
    # Episodes on which a candidate is validated.
    validated_on: int = VALIDATED_ON

    @property
    def people(self) -> pl.DataFrame:
        return self.episodes.filter(is_human, agent=self.agent)

    def simulated(self, name: str) -> pl.DataFrame:
        return self.episodes.filter(agent=self.agent, simulator=name)

    def training_conversations(self) -> Sample:
        return self.sample(self.people.filter(split="train"))

    @cached_property
    def _task_numbers(self) -> dict[str, int]:
        """Chats that their log puts on one task share a number."""
        return dict(zip(self.episodes["task_id"], as_conversations(self.episodes).task.tolist(), strict=True))

    def sample(self, episodes: pl.DataFrame, with_ngrams: bool = False) -> Sample:
        ids = episodes["participant_id"]
        members = (
            self.memberships.filter(pl.col("participant_id").is_in(ids.implode())).group_by(GROUP).all().sort(GROUP)
        )
        groups = [ids.is_in(theirs).fill_null(False).to_numpy() for theirs in members["participant_id"].to_list()]
        success = episodes["success"].cast(pl.Float64).to_numpy()
        texts = [said or [] for said in episodes["texts"].to_list()]
        known, unknown = self._with_conduct(episodes), np.full(episodes.height, np.nan)
        turns = [text for said in texts for text in said]
        ngrams = _ngrams(turns) if with_ngrams and turns else np.empty((len(turns), 0))
        return Sample(
            task=np.array([self._task_numbers[task_id] for task_id in episodes["task_id"]], int),
            person=np.unique(ids.fill_null(episodes["episode_id"]).to_numpy(), return_inverse=True)[1],
            success=success,
            expected=success,
            turns=turns_of(episodes),
            ngrams=by_conversation(ngrams, np.array([len(said) for said in texts], int)),
            groups=np.array(groups, bool).reshape(len(groups), episodes.height).T,
            conduct=np.column_stack(
                [known[name].cast(pl.Float64).to_numpy() if name in known else unknown for name in CONDUCT]
            ),
        )

    def _with_conduct(self, episodes: pl.DataFrame) -> pl.DataFrame:
        """Adds what is worked out from their words."""
        overlap = [
            _overlap("\n".join(said or []), self.instructions.get(task_id, ""))
            for said, task_id in episodes.select("texts", "task_id").rows()
        ]
        return episodes.with_columns(goal_overlap=pl.Series(overlap, dtype=pl.Float64))


def load_evidence(workspace: Workspace, simulators: list[str], benchmark: str | None, agent: str | None) -> TuningData:
    with connect(workspace.warehouse) as db:

        def frame(query: str) -> pl.DataFrame:
            return pl.DataFrame(db.sql(query).pl())

        tables = {name: frame(f"FROM core.{name}") for name in ("tasks", "participant_attributes")}
        tables["episodes"] = frame(f"FROM core.episodes ANTI JOIN ({_REVOKED}) USING (participant_id)")
        made = computed(["conversations", "memberships"], tables | {"study": workspace.study})
        episodes = made["conversations"].filter(~pl.col("task_differs"), pl.col("task_id") != "")
        episodes = episodes.filter(is_human | pl.col("simulator").is_in(simulators))
        benchmark, agent, tasks = _where_all_met(episodes, simulators, benchmark, agent)
        episodes = episodes.filter(pl.col("task_id").is_in(tasks), benchmark=benchmark)
        who = pl.coalesce("participant_id", "episode_id")
        episodes = episodes.filter(~is_human | (who.rank("dense").over("agent", "user_kind") <= MOST_PEOPLE))
        db.register("wanted", episodes.select("episode_id"))
        for more in (frame("FROM core.writing"), frame(_CONDUCT), texts_of(frame(_SAID))):
            episodes = episodes.join(more, on="episode_id", how="left")
    instructions = dict(tables["tasks"].filter(benchmark=benchmark).select("task_id", "instruction").rows())
    episodes = episodes.sort("task_id", "trial", "episode_id")
    return TuningData(benchmark, agent, episodes, made["memberships"], instructions)


def texts_of(messages: pl.DataFrame) -> pl.DataFrame:
    return users_words(messages).group_by("episode_id").agg(texts="text")


def _where_all_met(
    episodes: pl.DataFrame, simulators: list[str], benchmark: str | None, agent: str | None
) -> tuple[str, str, list[str]]:
    """The benchmark and agent with most people's episodes on tasks that all the simulators have; and those tasks."""
    if unknown := sorted(set(simulators) - set(episodes["simulator"])):
        raise NoEpisodes(
            f"{unknown[0]} has no episodes on a task yet. Run `simgap run --simulator {unknown[0]}` first."
        )
    asked = {name: value for name, value in (("benchmark", benchmark), ("agent", agent)) if value}
    users = pl.col("simulator").n_unique().over("benchmark", "agent", "task_id")
    met = episodes.filter(True, **asked).filter(users == len(simulators) + 1).filter(is_human)
    if met.is_empty():
        raise NoEpisodes(
            f"no people did the same tasks as {listed(simulators)} with one agent. Ingest people's transcripts, or "
            "make tasks of their chats with `simgap benchmark from-chats`, and run the simulators on those. "
            "Or give --next-turn."
        )
    found = met.group_by("benchmark", "agent").agg(pl.len(), pl.col("task_id").unique())
    benchmark, agent, _, tasks = found.sort("len", "benchmark", "agent", descending=[True, False, False]).row(0)
    return str(benchmark), str(agent), tasks


def _overlap(text: str, instruction: str) -> float | None:
    """The share of the instruction's longer words and ids that the user came to use."""
    wanted, said = (set(re.findall(r"\w{5,}", one.lower())) for one in (instruction, text))
    return len(wanted & said) / len(wanted) if wanted else None


def _ngrams(texts: list[str]) -> Array:
    # Imported here, because it takes a second and only the test needs it.
    from sklearn.feature_extraction.text import HashingVectorizer

    hashed = HashingVectorizer(analyzer="char", ngram_range=(1, 3), n_features=NGRAMS, lowercase=False)
    return np.asarray(hashed.transform(texts).toarray())
