"""What the judge has still to rule on. Nothing here calls a model."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import polars as pl

from simgap.environment.pack import Pack
from simgap.episode import SCORED
from simgap.errors import bad_file
from simgap.files.text import read_text
from simgap.jsontext import digest
from simgap.judge.criteria import HEADER, entries
from simgap.judge.prompts import PROMPTS, Kind
from simgap.judge.questions import Question
from simgap.judge.rulings import Asked, Bench
from simgap.models.backends import prices_of
from simgap.participants import REVOKED, YES, person_key
from simgap.simulation.budget import Account
from simgap.simulation.cast import lone_model
from simgap.store.batches import batch_rows
from simgap.store.counted import left_out
from simgap.store.people import stored_participants
from simgap.store.rows import Stored, from_row
from simgap.store.simulated import stored_plans
from simgap.study.settings import JudgeSettings, Study
from simgap.warehouse.frames import SERIES, USER, is_human
from simgap.workspace import Workspace

Open = Iterator[tuple[Question, Account]]


class _Case(NamedTuple):
    episode_id: str
    # Assertions decide success, so they are ruled on in every batch. The rest is for the batches that marts use.
    for_source: bool
    for_fidelity: bool


class Caseload:
    """The questions that have no ruling yet, each once."""

    def __init__(
        self,
        workspace: Workspace,
        study: Study,
        judge: JudgeSettings,
        db: sqlite3.Connection,
        retry_void: bool = False,
        simulator: str | None = None,
    ) -> None:
        self.study, self.judge, self.db = study, judge, db
        self._workspace, self._packs, self._retry_void = workspace, workspace.packs(), retry_void
        self._bench = Bench(workspace, study, self._packs, db)
        self._cases, self._seen = _cases(db, study, judge, self._packs, simulator), set[str]()
        # By benchmark and task: an episode of each task that has no criteria.
        self.lacking_criteria: dict[tuple[str, str], Stored] = {}

    def first_round(self) -> Open:
        asserting = "assertions" in self.judge.rules_on
        for stored, case in self._episodes(lambda case: asserting or case.for_fidelity):
            if asserting:
                yield from self._open(stored, [asked for _, asked in self._bench.assertions(stored)])
            task = stored.episode.benchmark, stored.episode.task_id
            wanted = case.for_fidelity and task not in self.lacking_criteria
            if wanted and (asked := self._bench.criteria_to_write(stored.episode)):
                self.lacking_criteria[task] = stored
                yield from self._open(stored, [asked])

    def write_criteria(self) -> None:
        """Add to the files, whose edits stay as they are."""
        added: dict[str, str] = {}
        # Read again: someone may have edited them while the judge was writing.
        bench = Bench(self._workspace, self.study, self._packs, self.db)
        for benchmark, task_id in sorted(self.lacking_criteria, key=lambda task: (len(task[1]), task)):
            asked = bench.criteria_to_write(self.lacking_criteria[benchmark, task_id].episode)
            if asked and asked.ruling:
                added[benchmark] = added.get(benchmark, "") + entries(task_id, asked.ruling.criteria)
        for benchmark, text in added.items():
            path = self._workspace.criteria_file(benchmark)
            path.parent.mkdir(exist_ok=True)
            partial = path.with_suffix(".part")
            partial.write_text((read_text(path) if path.exists() else HEADER) + text, encoding="utf-8")
            partial.replace(path)
        self._bench = Bench(self._workspace, self.study, self._packs, self.db)

    def second_round(self) -> Open:
        for stored, case in self._episodes(lambda case: case.for_source or case.for_fidelity):
            grader = self._bench.grader(episode := self._bench.with_assertions_ruled(stored))
            verdict = grader and grader.grade(episode)
            if case.for_source and verdict and verdict.success is False:
                yield from self._open(stored, [self._bench.source(episode, stored.conversation)])
            if case.for_fidelity:
                yield from self._open(stored, [asked for _, asked in self._bench.fidelity(stored)])

    def outlook(self) -> tuple[Counter[Kind], int]:
        """The open questions by kind, and their length in characters. Criteria not yet written count as six."""
        kinds, characters = Counter[Kind](), 0
        for question, _ in chain(self.first_round(), self.second_round()):
            kinds[question.kind] += 1
            characters += sum(len(message["content"]) for message in question.messages())
        for stored, _ in self._episodes(lambda case: case.for_fidelity and bool(self.lacking_criteria)):
            if (stored.episode.benchmark, stored.episode.task_id) in self.lacking_criteria:
                said = sum(len(m.content) for m in stored.episode.messages if m.role in ("user", "assistant"))
                kinds["criterion"] += 6
                characters += 6 * (said + len(PROMPTS["criterion"]))
        return kinds, characters

    def _episodes(self, wanted: Callable[[_Case], bool]) -> Iterator[tuple[Stored, _Case]]:
        for case in filter(wanted, self._cases):
            # It may have been forgotten since.
            if row := self.db.execute("SELECT * FROM episodes WHERE episode_id = ?", [case.episode_id]).fetchone():
                yield from_row(row), case

    def _open(self, stored: Stored, found: Sequence[Asked | None]) -> Open:
        episode, pack = stored.episode, self._packs.get(stored.episode.benchmark)
        for question, ruling in filter(None, found):
            if question.key not in self._seen and (ruling is None or (self._retry_void and ruling.verdict is None)):
                self._seen.add(question.key)
                about = None if question.kind == "criteria" else stored.conversation
                synthetic = episode.synthetic or bool(pack and pack.manifest.synthetic)
                yield (
                    question,
                    Account(episode.benchmark, episode.agent, episode.simulator, episode.batch, about, synthetic),
                )


def _cases(
    db: sqlite3.Connection, study: Study, judge: JudgeSettings, packs: dict[str, Pack], simulator: str | None
) -> list[_Case]:
    """In an order that takes users in turn, so that a hearing which is cut short is still balanced."""
    names = ("episode_id", *USER, "batch", "task_id", "trial", "origin", "status", "stored_at")
    revoked = {
        key for key, person in stored_participants(db).items() if person.attributes.get(REVOKED, "").lower() in YES
    }
    stored = db.execute(f"SELECT {', '.join(names)}, participant_id FROM episodes WHERE NOT retracted")
    rows = (row[:-1] for row in stored if not (row[-1] and person_key(row[-1]) in revoked))
    copies, types = left_out(db).copies, dict.fromkeys(names, pl.String) | {"trial": pl.Int64}
    episodes = pl.DataFrame([tuple(row) for row in rows if row[0] not in copies], types, orient="row").with_columns(
        success=pl.when(pl.col("status").is_in(SCORED)).then(True),
        unjudged=False,
        is_synthetic=False,
        stored_at=pl.col("stored_at").str.to_datetime("%Y-%m-%dT%H:%M:%S%.f"),
    )
    keys = (*SERIES, "batch")
    current = [
        [row[key] for key in keys] for row in batch_rows(episodes, stored_plans(db), study.batches) if row["in_marts"]
    ]
    used = pl.DataFrame(current, dict.fromkeys(keys, pl.String), orient="row").with_columns(used=True)
    episodes = episodes.filter("success", ~is_human | judge.allow_human_text).join(used, on=keys, how="left")
    episodes = episodes.filter(simulator=simulator) if simulator else episodes
    # A fixed shuffle: the sample is the same each time, and grows with its size.
    episodes = episodes.sort(pl.Series([digest(id_) for id_ in episodes["episode_id"]], dtype=pl.String))
    in_depth = is_human | pl.col("used").fill_null(False)
    episodes = episodes.with_columns(place=pl.int_range(pl.len()).over(*USER, in_depth.alias("current")))
    in_depth &= pl.col("agent").is_in(judge.agents) if judge.agents is not None else True
    labelled = pl.col("episode_id").is_in([row[0] for row in db.execute("SELECT episode_id FROM labels")])
    sampled = pl.col("place") < (judge.fidelity_sample or episodes.height)
    may_assert = pl.col("benchmark").is_in([name for name, pack in packs.items() if pack.manifest.rules == "tau2"])
    cases = (
        episodes.filter(in_depth | labelled | may_assert)
        .sort("place", "episode_id")
        .select(
            "episode_id",
            for_source=(in_depth | labelled) & ("sources" in judge.rules_on),
            for_fidelity=in_depth & sampled & ("fidelity" in judge.rules_on),
        )
    )
    return [_Case(*row) for row in cases.rows()]


def check_judge(workspace: Workspace) -> JudgeSettings:
    """Refuse, before any money is spent, what could not work."""
    study, judge = workspace.study(), judge_of(workspace)
    lone_model("judge", "", judge, study, workspace.root)
    if study.budget is not None and prices_of(judge) is None:
        cause = "its price is unknown, so the budget cannot hold. Set input_cost_per_token and output_cost_per_token."
        raise bad_file(workspace.study_file, "judge", cause)
    return judge


def judge_of(workspace: Workspace) -> JudgeSettings:
    if (judge := workspace.study().judge) is None:
        raise bad_file(workspace.study_file, None, 'names no judge. Add a table [judge] with model = "provider/name".')
    return judge
