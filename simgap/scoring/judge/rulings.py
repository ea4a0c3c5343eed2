"""An episode's questions for the judge, and the rulings that the store holds on them. Nothing here calls a model."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.json import Decoder
from msgspec.structs import replace

from simgap.environment.pack import Pack
from simgap.environment.packs import pack_named
from simgap.environment.verdict import Grader
from simgap.episode import ASSERTIONS, SCORED, Episode
from simgap.scoring.judge.criteria import Criteria, Criterion, applicable
from simgap.scoring.judge.questions import MET, Question, QuestionBuilder, Ruling
from simgap.scoring.replayed import Replayed
from simgap.store.connection import Store
from simgap.store.rows import Stored
from simgap.store.rulings import stored_ruling
from simgap.study.settings import JudgeSettings

_decoder = Decoder(Ruling)


class Lookup(NamedTuple):
    question: Question
    # None until the judge has answered.
    ruling: Ruling | None


class RulingLookup:
    """Finds an episode's grader, its questions for the judge, and their stored rulings."""

    def __init__(
        self, judge: JudgeSettings | None, packs: Mapping[str, Pack], store: Store, criteria: dict[str, Criteria]
    ) -> None:
        self._judge, self._packs, self._store, self.criteria = judge, packs, store, criteria
        self._graders: dict[str, Grader] = {}
        self._builders: dict[Grader, QuestionBuilder] = {}

    def grader(self, episode: Episode) -> Grader | None:
        """For the version of the pack that it ran on."""
        return grader.of(episode) if (grader := self.current_grader(episode)) else None

    def current_grader(self, episode: Episode) -> Grader | None:
        """None where there is nothing to replay the episode on, and its recorded reward is trusted."""
        name = episode.benchmark
        if episode.trust_reward and not (name in self._packs and self._packs[name].can_grade(episode)):
            return None
        if name in self._packs and self._packs[name].manifest.chats_of and not self._packs[name].can_grade(episode):
            return None
        if name not in self._graders:
            self._graders[name] = Grader(pack_named(name, self._packs))
        return self._graders[name]

    def with_assertions_ruled(self, stored: Stored) -> Episode:
        """Adds the assertions' result once all have a verdict. Counting failures sooner would bias the rate."""
        episode = stored.episode
        verdicts = [ruling and ruling.verdict for _, (_, ruling) in self.assertions(stored)]
        if verdicts and all(verdicts):
            return replace(episode, recorded_parts=episode.recorded_parts | {ASSERTIONS: set(verdicts) == {MET}})
        return episode

    def assertions(self, stored: Stored) -> Iterator[tuple[str, Lookup]]:
        if builder := self._builder(stored.episode):
            task = builder.grader.task_of(stored.episode)
            if ASSERTIONS in task.parts_beyond_replay and ASSERTIONS not in stored.episode.recorded_parts:
                for text in task.assertions:
                    yield text, self.look_up(builder.assertion(stored.episode, stored.conversation, text))

    def source(self, replayed: Replayed, conversation: str) -> Lookup | None:
        builder = self._builder(replayed.episode)
        return self.look_up(builder.source(replayed, conversation)) if builder else None

    def fidelity(self, stored: Stored) -> Iterator[tuple[Criterion, Lookup]]:
        if builder := self._builder(episode := stored.episode):
            for criterion in applicable(self.criteria.get(episode.benchmark, {}), builder.grader.task_of(episode)):
                yield criterion, self.look_up(builder.criterion(episode, stored.conversation, criterion))

    def criteria_to_write(self, episode: Episode) -> Lookup | None:
        if not (builder := self._builder(episode)) or episode.task_id in self.criteria.get(episode.benchmark, {}):
            return None
        task = builder.grader.pack.tasks.get(episode.task_id) or builder.grader.task_of(episode)
        return self.look_up(builder.criteria(task))

    def _builder(self, episode: Episode) -> QuestionBuilder | None:
        if self._judge is None or episode.status not in SCORED or not (grader := self.grader(episode)):
            return None
        if grader not in self._builders:
            self._builders[grader] = QuestionBuilder(self._judge, grader)
        return self._builders[grader]

    def look_up(self, question: Question) -> Lookup:
        ruling = stored_ruling(self._store, question.key)
        return Lookup(question, _decoder.decode(ruling) if ruling else None)
