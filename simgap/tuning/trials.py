"""Paid work in a search: candidates' episodes, and the judge's proposals. Each is stored, and paid for once."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from simgap._util.figures import dollars
from simgap._util.jsontext import Record, digest
from simgap.environment.verdict import Grader
from simgap.episode import SCORED, Episode, EpisodeOver, Player
from simgap.episode.signs import consents_and_stops, hangs_up, invented_identifiers
from simgap.errors import SimgapError
from simgap.models.meter import BudgetSpent
from simgap.models.model import Model
from simgap.scoring.behaviour.features import message_frame
from simgap.scoring.behaviour.words import load_word_lists
from simgap.scoring.behaviour.writing import writing
from simgap.simulation.batch import PendingBatch, check_runnable, load_config
from simgap.simulation.billing import BilledMeter, Bills
from simgap.simulation.budget import Budget
from simgap.simulation.config import RunConfig
from simgap.simulation.dispatcher import Tally
from simgap.simulation.simulate import play
from simgap.store.charges import Bill, BilledTo, charged_to
from simgap.store.connection import Store, explained, transaction
from simgap.store.people import erasure_check
from simgap.store.simulated import Try
from simgap.store.tunings import save_search_episode, save_search_reply, search_episode, search_reply
from simgap.study.cells import Cell, Series
from simgap.study.settings import Study
from simgap.study.workspace import Workspace
from simgap.tuning.evidence import texts_of
from simgap.tuning.turns import SEARCHED, Turns, task_of

RESUME = "All that was paid for is stored, and the same command goes on from there."


def search_batch(name: str) -> str:
    """The batch whose budget a search counts against."""
    return f"tune-{name}"


def spent_on_search(db: Store, name: str) -> float:
    return charged_to(db, search_batch(name))


def with_candidate(study: Study, baseline: str, name: str, changes: Record) -> Study:
    settings = study.simulators[baseline].model_copy(update=changes | {"survey": False})
    return study.model_copy(update={"simulators": study.simulators | {name: settings}})


def require_whole(tally: Tally, what: str) -> None:
    problems = [tally.failure, ("Stopped on request." if tally.interrupted else ""), *tally.notes]
    if tally.errors.total() > max(2, tally.scored):
        problems.append(f"Most of a candidate's {what} ended in an error. The first: {tally.first_error}")
    if any(problems):
        raise SimgapError(" ".join(filter(None, [*problems, RESUME])))


@dataclass
class Trials:
    workspace: Workspace
    db: Store
    study: Study
    # The simulator is the one that the candidates depart from.
    series: Series
    name: str
    is_synthetic: bool
    advance: Callable[[int], None]
    # Not tried again in this run, so that a candidate's score does not change from one look to the next.
    _erred: set[Cell] = field(default_factory=set)

    @cached_property
    def config(self) -> RunConfig:
        return load_config(self.workspace, self.series.simulator)

    def episodes(self, changes: Record, cells: Sequence[tuple[str, int]]) -> pl.DataFrame:
        """Play each task and trial with these settings changed. Episodes that end in an error are left out."""
        (benchmark, agent, base), study = self.series, self.config.study
        if "examples" in changes and study.dask and not study.dask.allow_human_text:
            study = study.model_copy(update={"dask": None})
        tried = replace(self.config, study=with_candidate(study, base, self.name, changes))
        batch = digest(tried.settings_of(Series(benchmark, agent, self.name)))
        wanted = [Cell(benchmark, agent, self.name, task_id, trial, batch) for task_id, trial in cells]
        if missing := [cell for cell in dict.fromkeys(wanted) if cell not in self._erred and not self._stored(cell)]:
            self._play(tried, missing)
        return self._as_frame([episode for cell in dict.fromkeys(wanted) if (episode := self._stored(cell))])

    def turns(self, source: Turns, changes: Record, cells: Sequence[tuple[str, int]]) -> pl.DataFrame:
        """As `episodes`. A point has one turn, whichever trial it is asked for as."""
        study, trials = with_candidate(self.study, self.series.simulator, self.name, changes), dict(cells)
        points = [point for point in source.points(SEARCHED) if task_of(point) in trials]
        pending = source.pending(self.db, study, [self.name], points, search_batch(self.name))
        pending.missing = {cell: one for cell, one in pending.missing.items() if cell not in self._erred}
        require_whole(pending.play(self.advance), "turns")
        self._erred |= pending.missing.keys()
        found = source.evidence(self.db, study, [self.name], points).simulated(self.name)
        return found.with_columns(trial=pl.col("task_id").replace_strict(trials, return_dtype=pl.Int64))

    def proposal(self, prompt: str) -> str:
        """The judge's reply."""
        study = self.study
        assert study.judge is not None
        key = digest([self.name, *study.judge.ruling_key(), prompt])
        if stored := search_reply(self.db, key):
            return stored
        player, reply = Player(study.judge.identity()), None
        bill = Bill(self.db, self._account(False), "judge", player.played_by)
        meter = BilledMeter(bill, player, Budget(study.budget, spent_on_search(self.db, self.name), {}))
        try:
            model = Model("judge", "", study, self.workspace.root)
            reply = asyncio.run(model.reply([{"role": "user", "content": prompt}], None, player, meter)).said
        except BudgetSpent:
            spent = f"the budget of {dollars(study.budget)} for this search is spent"
            raise SimgapError(f"{spent}. Raise it. {RESUME}") from None
        except EpisodeOver as ending:
            raise SimgapError(f"the judge proposed no prompt: {ending.detail or ending.reason}. {RESUME}") from None
        finally:
            with transaction(self.db):
                meter.settle(answered=reply is not None)
                if reply:
                    save_search_reply(self.db, key, reply)
        return reply

    def _play(self, config: RunConfig, cells: list[Cell]) -> None:
        pending = PendingBatch(config, search_batch(self.name), [], cells, spent_on_search(self.db, self.name))
        budget = Budget(config.study.budget, pending.spent, check_runnable(self.workspace, pending))
        bills, stop_if_erased = Bills(self.db), erasure_check(self.db)

        def save(tries: list[Try]) -> None:
            with explained(self.workspace.store_file), transaction(self.db):
                for one in tries:
                    bills.charge(one, self._account(one.episode.synthetic))
                    if one.episode.status in SCORED:
                        save_search_episode(self.db, one.episode)
            self.advance(sum(not one.is_under_way for one in tries))
            stop_if_erased()

        require_whole(play(self.workspace, pending, budget, save), "episodes")
        self._erred |= {cell for cell in cells if not self._stored(cell)}

    def _account(self, synthetic: bool) -> BilledTo:
        benchmark, agent, _ = self.series
        return BilledTo(benchmark, agent, self.name, search_batch(self.name), synthetic or self.is_synthetic)

    def _stored(self, cell: Cell) -> Episode | None:
        return search_episode(self.db, cell.episode_id)

    def _as_frame(self, episodes: list[Episode]) -> pl.DataFrame:
        """With the columns that `TuningData.sample` reads."""
        pack = self.config.packs[self.series.benchmark]
        grader, rows = Grader(pack), []
        for one in episodes:
            conduct: tuple[bool | None, ...] = None, None, None
            if pack.can_grade(one) and (verdict := grader.grade(one)):
                stopped_early = consents_and_stops(one) or hangs_up(one, pack.domain.writing)
                invented = any(invented_identifiers(one.messages, grader.task_of(one).instruction))
                conduct = verdict.success, stopped_early, not invented
            rows.append((one.episode_id, None, one.task_id, one.trial, *conduct))
        types = dict.fromkeys(("episode_id", "participant_id", "task_id"), pl.String()) | {"trial": pl.Int64()}
        frame = pl.DataFrame(
            rows, types | dict.fromkeys(("success", "early_stops", "fidelity"), pl.Boolean()), orient="row"
        )
        messages, words = message_frame(episodes), load_word_lists(self.workspace.word_lists_file(self.config.study))
        for more in (writing(messages, words.lists), texts_of(messages)):
            frame = frame.join(more, on="episode_id", how="left", maintain_order="left")
        return frame
