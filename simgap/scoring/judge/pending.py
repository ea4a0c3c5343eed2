"""The questions that the judge has not yet answered. Nothing here calls a model."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import polars as pl

from simgap._util.files.atomic import replacing
from simgap._util.files.text import read_text
from simgap._util.jsontext import digest
from simgap.environment.domain import DomainBug
from simgap.environment.pack import Pack
from simgap.environment.packs import packs_in
from simgap.episode import SCORED
from simgap.episode.frames import SERIES, USER, is_human
from simgap.episode.participants import person_key
from simgap.errors import bad_file
from simgap.models.model import Model
from simgap.models.prices import UNKNOWN_PRICE, prices_of
from simgap.scoring.judge.criteria import HEADER, entries, stored_criteria
from simgap.scoring.judge.prompts import PROMPTS, Kind
from simgap.scoring.judge.questions import Question, outcome_question
from simgap.scoring.judge.rulings import Lookup, RulingLookup
from simgap.scoring.outcomes import key_start
from simgap.scoring.replayed import Replayed
from simgap.store.batches import batch_records, batch_rows
from simgap.store.charges import BilledTo
from simgap.store.connection import Store
from simgap.store.counted import left_out
from simgap.store.episodes import live_columns
from simgap.store.labels import stored_labels
from simgap.store.next_turns import holding_peoples_words
from simgap.store.people import revoked_consent
from simgap.store.rows import Stored, load_episode
from simgap.study.settings import JudgeSettings, Study
from simgap.study.workspace import Workspace

Billed = Iterator[tuple[Question, BilledTo]]


class _Candidate(NamedTuple):
    episode_id: str
    # Assertions decide success, so they are ruled on in every batch. The rest is for the batches that marts use.
    for_source: bool
    for_fidelity: bool


class OpenQuestions:
    """The questions that have no ruling yet, each once."""

    def __init__(self, workspace: Workspace, db: Store, retry_void: bool = False, simulator: str | None = None) -> None:
        study, judge = workspace.study, judge_of(workspace)
        self._study, self._judge, self._db = study, judge, db
        self._workspace, self._packs, self._retry_void = workspace, packs_in(workspace), retry_void
        self._rulings = self._look_up()
        self._candidates, self._seen = _candidates(db, study, judge, self._packs, simulator), set[str]()
        # By benchmark and task: an episode of each task that has no criteria.
        self._lacking_criteria: dict[tuple[str, str], Stored] = {}

    def first_round(self) -> Billed:
        """Assertions, criteria for the tasks that have none, and the study's own questions."""
        asserting = "assertions" in self._judge.rules_on
        for stored, candidate in self._episodes(lambda candidate: asserting or candidate.for_fidelity):
            if asserting:
                yield from self._open(stored, [lookup for _, lookup in self._rulings.assertions(stored)])
            task = stored.episode.benchmark, stored.episode.task_id
            wanted = candidate.for_fidelity and task not in self._lacking_criteria
            if wanted and (lookup := self._rulings.criteria_to_write(stored.episode)):
                self._lacking_criteria[task] = stored
                yield from self._open(stored, [lookup])
        asked = [(one.question, key_start(one, self._study)) for one in self._study.outcomes.values() if one.question]
        for stored, _ in self._episodes(lambda _: bool(asked)):
            questions = (outcome_question(*one, stored.episode, stored.conversation) for one in asked)
            yield from self._open(stored, list(map(self._rulings.look_up, questions)))

    def write_criteria(self) -> None:
        """Append the judge's new criteria to each benchmark's file, keeping what people edited there."""
        added: dict[str, str] = {}
        # Read again: someone may have edited them while the judge was writing.
        rulings = self._look_up()
        for benchmark, task_id in sorted(self._lacking_criteria, key=lambda task: (len(task[1]), task)):
            lookup = rulings.criteria_to_write(self._lacking_criteria[benchmark, task_id].episode)
            if lookup and lookup.ruling:
                added[benchmark] = added.get(benchmark, "") + entries(task_id, lookup.ruling.criteria)
        for benchmark, text in added.items():
            path = self._workspace.criteria_file(benchmark)
            path.parent.mkdir(exist_ok=True)
            with replacing(path) as new:
                new.write_text((read_text(path) if path.exists() else HEADER) + text, encoding="utf-8")
        self._rulings = self._look_up()

    def second_round(self) -> Billed:
        """Who caused each failure, and whether users met each criterion. Both need the first round's rulings."""
        for stored, candidate in self._episodes(lambda candidate: candidate.for_source or candidate.for_fidelity):
            grader = self._rulings.grader(episode := self._rulings.with_assertions_ruled(stored))
            try:
                replayed = Replayed(grader, episode) if grader and candidate.for_source else None
            except DomainBug:
                # The build says so.
                continue
            if replayed and replayed.verdict.success is False:
                yield from self._open(stored, [self._rulings.source(replayed, stored.conversation)])
            if candidate.for_fidelity:
                yield from self._open(stored, [lookup for _, lookup in self._rulings.fidelity(stored)])

    def estimate(self) -> tuple[Counter[Kind], int]:
        """The open questions by kind, and their length in characters. Criteria not yet written count as six."""
        kinds, characters = Counter[Kind](), 0
        for question, _ in chain(self.first_round(), self.second_round()):
            kinds[question.kind] += 1
            characters += sum(len(message["content"]) for message in question.messages())
        for stored, _ in self._episodes(lambda candidate: candidate.for_fidelity and bool(self._lacking_criteria)):
            if (stored.episode.benchmark, stored.episode.task_id) in self._lacking_criteria:
                said = sum(len(m.content) for m in stored.episode.messages if m.role in ("user", "assistant"))
                kinds["criterion"] += 6
                characters += 6 * (said + len(PROMPTS["criterion"]))
        return kinds, characters

    def _look_up(self) -> RulingLookup:
        return RulingLookup(self._judge, self._packs, self._db, stored_criteria(self._workspace, self._packs))

    def _episodes(self, wanted: Callable[[_Candidate], bool]) -> Iterator[tuple[Stored, _Candidate]]:
        for candidate in filter(wanted, self._candidates):
            # It may have been forgotten since.
            if stored := load_episode(self._db, candidate.episode_id):
                yield stored, candidate

    def _open(self, stored: Stored, found: Sequence[Lookup | None]) -> Billed:
        episode, pack = stored.episode, self._packs.get(stored.episode.benchmark)
        synthetic = episode.synthetic or bool(pack and pack.manifest.synthetic)
        billed_to = BilledTo(episode.benchmark, episode.agent, episode.simulator, episode.batch, synthetic)
        for question, ruling in filter(None, found):
            if question.key not in self._seen and (ruling is None or (self._retry_void and ruling.verdict is None)):
                self._seen.add(question.key)
                yield question, billed_to


def _candidates(
    db: Store, study: Study, judge: JudgeSettings, packs: dict[str, Pack], simulator: str | None
) -> list[_Candidate]:
    """In an order that takes users in turn, so that judging which is cut short is still balanced."""
    names = ("episode_id", *USER, "batch", "task_id", "trial", "origin", "status", "stored_at")
    revoked, stored = revoked_consent(db), live_columns(db, [*names, "participant_id"])
    rows = (row[:-1] for row in stored if not (row[-1] and person_key(row[-1]) in revoked))
    copies, types = left_out(db).copies, dict.fromkeys(names, pl.String) | {"trial": pl.Int64}
    episodes = pl.DataFrame([row for row in rows if row[0] not in copies], types, orient="row").with_columns(
        success=pl.when(pl.col("status").is_in(SCORED)).then(True),
        unjudged=False,
        earlier_version=pl.lit(None, pl.String),
        is_synthetic=False,
        stored_at=pl.col("stored_at").str.to_datetime("%Y-%m-%dT%H:%M:%S%.f"),
    )
    keys = (*SERIES, "batch")
    current = [
        [row[key] for key in keys] for row in batch_rows(episodes, batch_records(db), study.batches) if row["in_marts"]
    ]
    used = pl.DataFrame(current, dict.fromkeys(keys, pl.String), orient="row").with_columns(used=True)
    is_theirs = pl.col("episode_id").is_in(holding_peoples_words(db))
    episodes = episodes.filter("success", ~(is_human | is_theirs) | judge.allow_human_text).join(
        used, on=keys, how="left"
    )
    episodes = episodes.filter(simulator=simulator) if simulator else episodes
    # A fixed shuffle: the sample is the same each time, and grows with its size.
    episodes = episodes.sort(pl.Series([digest(id_) for id_ in episodes["episode_id"]], dtype=pl.String))
    in_depth = is_human | pl.col("used").fill_null(False)
    episodes = episodes.with_columns(place=pl.int_range(pl.len()).over(*USER, in_depth.alias("current")))
    in_depth &= pl.col("agent").is_in(judge.agents) if judge.agents is not None else True
    labelled = pl.col("episode_id").is_in([label.episode_id for label in stored_labels(db)])
    sampled = pl.col("place") < (judge.fidelity_sample or episodes.height)
    may_assert = pl.col("benchmark").is_in([name for name, pack in packs.items() if pack.manifest.rules == "tau2"])
    has_questions = any(outcome.question for outcome in study.outcomes.values())
    chosen = episodes.filter(in_depth | labelled | may_assert | has_questions).sort("place", "episode_id")
    for_source = (in_depth | labelled) & ("sources" in judge.rules_on)
    for_fidelity = in_depth & sampled & ("fidelity" in judge.rules_on)
    return [_Candidate(*row) for row in chosen.select("episode_id", source=for_source, fidelity=for_fidelity).rows()]


def check_judge(workspace: Workspace) -> JudgeSettings:
    """Refuse, before any money is spent, what could not work."""
    study, judge = workspace.study, judge_of(workspace)
    Model("judge", "", study, workspace.root)
    if study.budget is not None and judge.model and prices_of(judge) is None:
        raise bad_file(workspace.study_file, "judge", UNKNOWN_PRICE)
    return judge


def judge_of(workspace: Workspace) -> JudgeSettings:
    if (judge := workspace.study.judge) is None:
        raise bad_file(workspace.study_file, None, 'names no judge. Add a table [judge] with model = "provider/name".')
    return judge
