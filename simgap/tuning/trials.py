"""Paid work in a search: candidates' episodes, and the judge's proposals. Each is stored, and paid for once."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from simgap._util.figures import dollars
from simgap._util.jsontext import Record, digest
from simgap.environment.verdict import Grader
from simgap.episode import SCORED, Episode, EpisodeOver, Player
from simgap.errors import SimgapError
from simgap.models.meter import BudgetSpent
from simgap.models.model import Model
from simgap.scoring.attribution.signs import consents_and_stops, hangs_up, invented_identifiers
from simgap.scoring.behaviour.features import message_frame
from simgap.scoring.behaviour.words import load_word_lists
from simgap.scoring.behaviour.writing import writing
from simgap.simulation.batch import PendingBatch, check_runnable
from simgap.simulation.billing import BilledMeter
from simgap.simulation.budget import Budget
from simgap.simulation.runner import RunConfig
from simgap.simulation.simulate import play
from simgap.store.charges import Bill, BilledTo, charged_to
from simgap.store.connection import Store, explained, transaction
from simgap.store.simulated import Try
from simgap.store.tunings import save_search_episode, save_search_reply, search_episode, search_reply
from simgap.study.cells import Cell, Series
from simgap.study.workspace import Workspace
from simgap.tuning.evidence import texts_of

RESUME = "All that was paid for is stored, and the same command goes on from there."


def search_batch(name: str) -> str:
    """The batch whose budget a search counts against."""
    return f"tune-{name}"


def spent_on_search(db: Store, name: str) -> float:
    return charged_to(db, search_batch(name))


@dataclass
class Trials:
    workspace: Workspace
    db: Store
    config: RunConfig
    # The simulator is the one that the candidates depart from.
    series: Series
    name: str
    advance: Callable[[int], None]
    # Not tried again in this run, so that a candidate's score does not change from one look to the next.
    _erred: set[Cell] = field(default_factory=set)
    # By the key of each try that is under way, and the role.
    _bills: dict[tuple[str, str], Bill] = field(default_factory=dict)

    def episodes(self, changes: Record, cells: Sequence[tuple[str, int]]) -> pl.DataFrame:
        """Play each task and trial with these settings changed. Episodes that end in an error are left out."""
        study, (benchmark, agent, base) = self.config.study, self.series
        settings = study.simulators[base].model_copy(update=changes | {"survey": False})
        tried = replace(self.config, study=study.model_copy(update={"simulators": {self.name: settings}}))
        batch = digest(tried.settings_of(Series(benchmark, agent, self.name)))
        wanted = [Cell(benchmark, agent, self.name, task_id, trial, batch) for task_id, trial in cells]
        if missing := [cell for cell in dict.fromkeys(wanted) if cell not in self._erred and not self._stored(cell)]:
            self._play(tried, missing)
        return self._as_frame([episode for cell in dict.fromkeys(wanted) if (episode := self._stored(cell))])

    def proposal(self, prompt: str) -> str:
        """The judge's reply."""
        study = self.config.study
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
        tally = play(pending, budget, self._save)
        problems = [tally.failure, ("Stopped on request." if tally.interrupted else ""), *tally.notes]
        if tally.errors.total() > max(2, tally.scored):
            problems.append(f"Most of a candidate's episodes ended in an error. The first: {tally.first_error}")
        if any(problems):
            raise SimgapError(" ".join(filter(None, [*problems, RESUME])))
        self._erred |= {cell for cell in cells if not self._stored(cell)}

    def _save(self, tries: list[Try]) -> None:
        with explained(self.workspace.store_file), transaction(self.db):
            for key, episode, is_under_way in tries:
                is_scored, account = episode.status in SCORED, self._account(episode.synthetic)
                for role, player in episode.players.items():
                    bill = self._bills.setdefault((key, role), Bill(self.db, account, role, player.played_by))
                    if is_under_way:
                        bill.charge(player.usage)
                    else:
                        self._bills.pop((key, role)).settle(player.usage, answered=is_scored)
                if is_scored:
                    save_search_episode(self.db, episode)
        self.advance(sum(not one.is_under_way for one in tries))

    def _account(self, synthetic: bool) -> BilledTo:
        benchmark, agent, _ = self.series
        synthetic = synthetic or self.config.packs[benchmark].manifest.synthetic
        return BilledTo(benchmark, agent, self.name, search_batch(self.name), synthetic)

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
