"""An episode's questions for the judge, and the rulings that the store holds on them. Nothing here calls a model."""

import sqlite3
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from simgap.environment.pack import Pack
from simgap.episode import ASSERTIONS, SCORED, Episode
from simgap.grading.verdict import Grader
from simgap.ingest.labelling import pack_named
from simgap.judge.criteria import Criteria, Criterion, applicable, load_criteria
from simgap.judge.questions import MET, Docket, Question, Ruling
from simgap.store.judged import ruling_on
from simgap.store.rows import Stored
from simgap.study.settings import Study
from simgap.workspace import Workspace


class Asked(NamedTuple):
    question: Question
    # None until it has been put.
    ruling: Ruling | None


class Bench:
    """The graders of a workspace's packs, and what its judge has ruled."""

    def __init__(self, workspace: Workspace, study: Study, packs: Mapping[str, Pack], db: sqlite3.Connection) -> None:
        self._judge, self._packs, self._db = study.judge, packs, db
        self._graders: dict[str, Grader] = {}
        self._dockets: dict[str, Docket] = {}
        self.criteria: dict[str, Criteria] = {
            name: load_criteria(path, pack.tasks)
            for name, pack in packs.items()
            if (path := workspace.criteria_file(name)).exists()
        }

    def grader(self, episode: Episode) -> Grader | None:
        """None where there is nothing to replay the episode on, and its recorded reward is trusted."""
        name = episode.benchmark
        if episode.trust_reward and not (name in self._packs and self._packs[name].can_grade(episode)):
            return None
        if name not in self._graders:
            self._graders[name] = Grader(pack_named(name, self._packs))
        return self._graders[name]

    def with_assertions_ruled(self, stored: Stored) -> Episode:
        """Only once each has a verdict. Counting a failure sooner than a pass would bias the rate."""
        episode, verdicts = stored.episode, [ruling and ruling.verdict for _, (_, ruling) in self.assertions(stored)]
        if verdicts and all(verdicts):
            return replace(episode, recorded_parts=episode.recorded_parts | {ASSERTIONS: set(verdicts) == {MET}})
        return episode

    def assertions(self, stored: Stored) -> Iterator[tuple[str, Asked]]:
        if found := self._docket(stored.episode):
            grader, docket = found
            task = grader.task_of(stored.episode)
            if ASSERTIONS in task.parts_beyond_replay and ASSERTIONS not in stored.episode.recorded_parts:
                for text in task.assertions:
                    yield text, self._asked(docket.assertion(stored.episode, stored.conversation, text))

    def source(self, episode: Episode, conversation: str) -> Asked | None:
        found = self._docket(episode)
        return self._asked(found[1].source(episode, conversation)) if found else None

    def fidelity(self, stored: Stored) -> Iterator[tuple[Criterion, Asked]]:
        if found := self._docket(episode := stored.episode):
            grader, docket = found
            for criterion in applicable(self.criteria.get(episode.benchmark, {}), grader.task_of(episode)):
                yield criterion, self._asked(docket.criterion(episode, stored.conversation, criterion))

    def criteria_to_write(self, episode: Episode) -> Asked | None:
        if not (found := self._docket(episode)) or episode.task_id in self.criteria.get(episode.benchmark, {}):
            return None
        grader, docket = found
        return self._asked(docket.criteria(grader.pack.tasks.get(episode.task_id) or grader.task_of(episode)))

    def _docket(self, episode: Episode) -> tuple[Grader, Docket] | None:
        if self._judge is None or episode.status not in SCORED or not (grader := self.grader(episode)):
            return None
        if episode.benchmark not in self._dockets:
            self._dockets[episode.benchmark] = Docket(self._judge, grader)
        return grader, self._dockets[episode.benchmark]

    def _asked(self, question: Question) -> Asked:
        return Asked(question, ruling_on(self._db, question))
