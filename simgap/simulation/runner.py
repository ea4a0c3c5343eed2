"""Plays any cell of a study, with models that all its conversations share."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial

from msgspec.structs import replace

from simgap._util.jsontext import Record
from simgap.environment.environment import Environment
from simgap.environment.live import LiveBackend
from simgap.environment.live_truths import end_state
from simgap.episode import (
    BACKEND_ERROR,
    INTERRUPTED,
    SCORED,
    Answer,
    EndState,
    Episode,
    EpisodeOver,
    Message,
    Player,
    Progress,
    Side,
    Usage,
)
from simgap.models.failures import ModelUnusable, describe
from simgap.models.model import Model
from simgap.simulation.agent import Agent, hides_calls, prompt_of
from simgap.simulation.books import Books, EpisodeMeter, Report
from simgap.simulation.config import RunConfig, drawn_player, models_of
from simgap.simulation.conversation import converse, rules_for, work_alone
from simgap.simulation.users.simulator import Brief, Simulator
from simgap.store.simulated import Unfinished
from simgap.study.cells import Cell, Series


class _BackendDiffers(Exception):
    """A fresh backend does not answer a conversation's earlier calls as the last one did."""


class EpisodeRunner:
    def __init__(self, config: RunConfig, series: Iterable[Series], workers: int = 1) -> None:
        """One of `workers` runners at work together takes that share of every limit."""
        self._config = config
        self._settings = {one: config.settings_of(one) for one in series}
        players = (pair for one in self._settings for pair in self._players(one))
        self._models = models_of(config.study, config.folder, players, workers)

    def _players(self, series: Series) -> list[tuple[Side, str]]:
        return [player for side in series.sides for player in self._config.study.players_of(*side)]

    def _outage(self, cell: Cell) -> str | None:
        """The model of this cell whose provider has stopped answering, if there is one."""
        return next((str(model) for pair in self._players(cell.series) if (model := self._models[pair]).is_down), None)

    async def play(self, cell: Cell, books: Books) -> None:
        """Always records an episode, even when cancelled, so that what was spent is known."""
        earlier = self._config.unfinished.get(cell)
        is_whole = earlier and earlier.episode.progress and not earlier.episode.progress.has_hidden_state
        try:
            report = await _Conversation(
                self._config, cell, *self._given(cell), books, earlier if is_whole else None
            ).play()
        except _BackendDiffers:
            report = await _Conversation(self._config, cell, *self._given(cell), books, None).play()
        is_restarted = earlier is not None and report.resumes is None
        await books.record(replace(report, outage=self._outage(cell), is_restarted=is_restarted))

    def _given(self, cell: Cell) -> tuple[dict[Side, Record], dict[tuple[Side, str], Model]]:
        return self._settings[cell.series], self._models


class _Conversation:
    """One try at a cell: from its start, from a fork's messages, or from where an earlier run left it."""

    def __init__(
        self,
        config: RunConfig,
        cell: Cell,
        settings: dict[Side, Record],
        models: Mapping[tuple[Side, str], Model],
        books: Books,
        earlier: Unfinished | None,
    ) -> None:
        self._config, self._pack, self._is_resumed = config, config.packs[cell.benchmark], earlier is not None
        pack, study, fork = self._pack, config.study, config.fork
        member, drawn = drawn_player(study, cell, settings["user"])
        self._blend = settings["user"] if member != cell.simulator else None
        self._member, self._task = member, fork.task if fork else pack.tasks[cell.task_id]
        agent_model, user_model = models["agent", cell.agent], models["user", member]
        self._environment = Environment(
            pack,
            self._task,
            rules_for(pack, study.conversation),
            solo=study.simulators[member].solo,
            prompt=prompt_of(study.agents[cell.agent], pack),
            before=earlier.episode.messages if earlier else fork.messages if fork else (),
        )
        begun = Episode(
            episode_id=cell.episode_id,
            **cell._asdict(),
            status="error",
            reason=INTERRUPTED,
            suite=pack.suite,
            task=self._task,
            players=deepcopy(earlier.episode.players)
            if earlier
            else {"agent": Player(settings["agent"]), "user": drawn},
            forked_from=fork.episode_id if fork else None,
            forked_at=fork.position if fork else None,
            examples_from=earlier.episode.examples_from if earlier else fork.chats if fork else (),
            synthetic=agent_model.settings.is_scripted
            or user_model.settings.is_scripted
            or bool(fork and fork.is_synthetic),
        )
        paid = Usage(cost=begun.known_cost, unpriced_calls=begun.unpriced_calls)
        self._begun = Report(begun, resumes=earlier.attempt if earlier else None, paid_before=paid)
        meter = EpisodeMeter(books, study.budget is not None, self._begun, self._so_far)
        self._agent = Agent(agent_model, begun.players["agent"], meter, pack, cell, study.simulators[member].solo)
        brief = Brief(self._task.instruction, pack, config.examples.get(member), self._task.chat)
        self._user = Simulator(user_model, begun.players["user"], meter, brief, cell)
        self._user.transcript, self._agent_settings = self._environment.state.transcript, agent_model.settings
        # The last point that it can go on from.
        self._kept, self._is_over = replace(earlier.episode, players=begun.players) if earlier else begun, False
        for side in (self._agent, self._user) if earlier and earlier.episode.progress else ():
            side.go_on_from(self._kept.progress or Progress())

    async def play(self) -> Report:
        study, environment, agent, user = self._config.study, self._environment, self._agent, self._user
        unusable, ended, is_untouched, settings = None, None, False, study.simulators[self._member]
        if self._pack.is_live:
            environment.backend = LiveBackend(self._pack.domain, self._task, study.backend.timeout)
        backend = environment.backend
        try:
            if backend:
                await backend.off_loop(backend.open)
                await backend.off_loop(self._catch_up)
            after_stop = study.conversation.finish_after_stop
            ending = await (
                work_alone(environment, agent) if settings.solo else converse(environment, agent, user, after_stop)
            )
            if backend and ending.status in SCORED:
                truth = self._config.truths[self._pack.name][self._task.id]
                ended, is_untouched = await backend.off_loop(partial(end_state, backend, truth))
        except _BackendDiffers:
            raise
        except EpisodeOver as failure:
            ending = failure
        except asyncio.CancelledError:
            ending = EpisodeOver("error", INTERRUPTED)
        except ModelUnusable as error:
            ending = EpisodeOver("error", "model_unusable", unusable := str(error))
        except Exception as error:
            ending = EpisodeOver("error", "harness_error", describe(error))
        finally:
            not_closed = await backend.close_off_loop() if backend else None
        survey = None
        if ending.status in SCORED and settings.survey and not settings.solo:
            # The episode is whole and paid for, whatever becomes of its survey.
            with suppress(asyncio.CancelledError, EpisodeOver, ModelUnusable):
                self._is_over = True
                survey = await user.fill_in_survey()
        episode = self._ended(ending, ended, is_untouched, survey)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(agent.close(), user.close())
        return replace(self._begun, episode=episode, unusable=unusable, not_closed=not_closed)

    def _catch_up(self) -> None:
        """Ids and times may differ on a fresh backend. A fork goes on all the same, since it cannot start again."""
        transcript = self._environment.state.transcript
        for at, result in self._environment.run_again():
            if self._is_resumed and result.text() != transcript[at].content:
                raise _BackendDiffers
            if Message("tool", result.text()).is_refusal != transcript[at].is_refusal:
                cause = f"on a fresh backend, the call at position {at - 1} went otherwise: {result.text():.200}"
                raise EpisodeOver("error", BACKEND_ERROR, cause)
            self._environment.replace_result(at, result.text())

    def _so_far(self, answer: Answer | None) -> Episode:
        agent, user = self._agent, self._user
        if self._is_over:
            return self._kept
        # An agent of the team's own may have changed a live backend unseen.
        is_hidden = agent.keeps_state or user.keeps_state or (self._pack.is_live and not self._agent_settings.model)
        progress = Progress({one.side: dict(one.replies) for one in (agent, user)}, answer, is_hidden)
        self._kept = replace(
            self._begun.episode,
            messages=() if is_hidden else tuple(self._environment.state.transcript),
            examples_from=self._chats(),
            progress=Progress(has_hidden_state=True) if is_hidden else progress,
        )
        return self._kept

    def _chats(self) -> tuple[str, ...]:
        return tuple(sorted({*self._begun.episode.examples_from, *self._user.examples_from}))

    def _ended(self, ending: EpisodeOver, ended: EndState | None, is_untouched: bool, survey: Record | None) -> Episode:
        begun, transcript = self._begun.episode, self._environment.state.transcript
        # After a top-up or a new key, it goes on from here.
        if ending.reason == INTERRUPTED or (ending.reason == "model_unusable" and self._kept.progress):
            # As after its last call, because the backend may have been cut off in the middle of a tool.
            return replace(self._kept, reason=ending.reason, detail=ending.detail, examples_from=self._chats())
        # Record the simulator that was drawn, but check the mix's own settings for changes.
        begun.players["user"].asked_for = self._blend or begun.players["user"].asked_for
        return replace(
            begun,
            status=ending.status,
            reason=ending.reason,
            detail=ending.detail,
            messages=tuple(transcript),
            end_state=ended,
            partial=bool(ended) and not is_untouched and hides_calls(self._agent_settings, self._task, transcript),
            survey=survey,
            persona=self._user.persona | ({"member": self._member} if self._blend else {}),
            examples_from=self._chats(),
        )
