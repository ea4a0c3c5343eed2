"""Plays any cell of a study, with models that all its conversations share."""

import asyncio
import dataclasses
import uuid
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from simgap._util.jsontext import Record, digest
from simgap.environment.environment import SOLO, Environment
from simgap.environment.live import LiveBackend
from simgap.environment.live_truths import Truth, end_state, truths
from simgap.environment.pack import Pack
from simgap.episode import INTERRUPTED, SCORED, Episode, EpisodeOver, Player, Side, Usage
from simgap.models.failures import ModelUnusable, describe
from simgap.models.limits import Limits, endpoint
from simgap.models.model import Model
from simgap.models.read_files import edited_since
from simgap.simulation.agent import Agent, hides_calls, prompt_of
from simgap.simulation.conversation import converse, rules_for, work_alone
from simgap.simulation.users.examples import Examples
from simgap.simulation.users.personas import draw_member
from simgap.simulation.users.prompts import user_prompt_template
from simgap.simulation.users.simulator import Brief, Simulator
from simgap.study.cells import Cell, Series
from simgap.study.settings import FILES, ModelSettings, Study


@dataclass(frozen=True)
class RunConfig:
    """All that is needed to play a study's cells, in a form that can be sent to a machine without the workspace."""

    study: Study
    packs: Mapping[str, Pack]
    folder: Path
    # By live pack and task. `with_truths` fills them in.
    truths: Mapping[str, Mapping[str, Truth]] = field(default_factory=dict)
    # By simulator, for those that are shown real turns.
    examples: Mapping[str, Examples] = field(default_factory=dict)

    def with_truths(self, benchmarks: Iterable[str]) -> "RunConfig":
        """Ready to be played on these. It may open backends."""
        live = (self.packs[name] for name in benchmarks if self.packs[name].is_live)
        return dataclasses.replace(self, truths={p.name: truths(p, self.study.backend.timeout) for p in live})

    def settings_of(self, series: Series) -> dict[Side, Record]:
        return {
            side: stored_settings(self.study, self.packs[series.benchmark], side, name) for side, name in series.sides
        }


def stored_settings(study: Study, pack: Pack, side: Side, name: str) -> Record:
    """What must stay the same under one name. Addresses, keys, prices and limits may change."""
    if side == "user":
        return simulator_settings(study, pack, name)
    rules = rules_for(pack, study.conversation)
    agent = study.agents[name]
    played_by = agent.identity() | ({"temperature": 0.0} if agent.model else {})
    # The agent's prompt itself is the first message of each transcript.
    given = {"prompt_and_tools": digest([prompt_of(agent, pack), pack.tool_definitions])}
    options = study.conversation.model_dump() | {"max_steps": rules.max_steps, "run_all_calls": rules.run_all_calls}
    return played_by | agent.sampling() | agent.files | given | options


def simulator_settings(study: Study, pack: Pack | None, name: str) -> Record:
    user = study.simulators[name]
    if user.mix:
        members = {one: [weight, simulator_settings(study, pack, one)] for one, weight in user.mix.items()}
        return {"mix": members} | user.sampling()
    if user.solo:
        return {"model": "nobody", "prompt": SOLO}
    temperature = pack.domain.rules.user_temperature if pack and user.model else None
    told: Record = {
        "prompt": user_prompt_template(pack, user),
        "persona": user.persona,
        "personas": user.personas and digest(user.personas),
        "examples": user.examples and user.examples.model_dump(),
        "end_token": user.end_token,
        "user_tools": pack and pack.user_tool_definitions and digest(pack.user_tool_definitions),
    }
    told = {name: value for name, value in told.items() if value}
    told |= user.files
    told |= {"flip_roles": user.flips_roles} if user.flips_roles != bool(user.model) else {}
    return user.identity() | ({} if temperature is None else {"temperature": temperature}) | user.sampling() | told


def drawn_player(study: Study, cell: Cell, settings: Record) -> tuple[str, Player]:
    """The simulator that plays this cell: its own, or a member of its mix. `settings` are its own."""
    declared = study.simulators[cell.simulator]
    if member := draw_member(declared.mix, cell.seed(declared.seed)):
        return member, Player(settings["mix"][member][1])
    return cell.simulator, Player(settings)


def models_of(
    study: Study, folder: Path, players: Iterable[tuple[Side, str]], workers: int = 1
) -> dict[tuple[Side, str], Model]:
    """Those behind one endpoint share its limits."""
    models, shared = {}, dict[tuple[str | None, ...], Limits]()
    for side, name in dict.fromkeys(players):
        settings = study.settings_of(side, name)
        limits = shared.setdefault(endpoint(settings), Limits(study, settings, workers))
        models[side, name] = Model(side, name, study, folder, limits)
    return models


def changes_since(player: Player, now: Record, settings: ModelSettings, folder: Path) -> list[str]:
    """The settings, and the files that its code reads, in which a side is no longer the one that played."""
    return changed_settings(player.configured, now) or edited_since(player.read_files, settings, folder)


def changed_settings(old: Record, now: Record) -> list[str]:
    """The digest of a side's code is compared only where both have one."""
    keys = (old | now).keys() - ({"code"} - (old.keys() & now.keys())) - {FILES}
    return sorted(key for key in keys if old.get(key) != now.get(key))


class Report(Struct):
    """A try at a cell, after one of its calls or at its end."""

    # The same from its first call to its end.
    key: str
    episode: Episode
    # Then `episode` has only what it has cost so far.
    is_under_way: bool = False
    # Why no call of one of its models can work, and the model whose provider has stopped answering.
    unusable: str | None = None
    outage: str | None = None
    # Why its backend could not be closed.
    not_closed: str | None = None


class Books(Protocol):
    """Where tries and their costs are kept."""

    @property
    def is_spent(self) -> bool: ...

    async def record(self, report: Report) -> None:
        """Returns once it is stored."""


Play = Callable[[Cell], Awaitable[None]]


@dataclass
class EpisodeMeter:
    """Keeps a conversation on record as an interrupted try, which is what it will be if the process is killed."""

    books: Books
    has_budget: bool
    interrupted: Episode
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def is_spent(self) -> bool:
        return self.books.is_spent

    async def record(self, call: Usage) -> None:
        if call.cost or (call.unpriced_calls and (call.input_tokens or self.has_budget)):
            players = {side: replace(one, usage=replace(one.usage)) for side, one in self.interrupted.players.items()}
            await self.books.record(Report(self.key, replace(self.interrupted, players=players), is_under_way=True))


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
        pack, study = self._config.packs[cell.benchmark], self._config.study
        settings = self._settings[cell.series]
        member, drawn = drawn_player(study, cell, settings["user"])
        blend = settings["user"] if member != cell.simulator else None
        task, solo = pack.tasks[cell.task_id], study.simulators[member].solo
        prompt = prompt_of(study.agents[cell.agent], pack)
        environment = Environment(pack, task, rules_for(pack, study.conversation), solo=solo, prompt=prompt)
        players = {"agent": Player(settings["agent"]), "user": drawn}
        agent_model, user_model = self._models["agent", cell.agent], self._models["user", member]
        begun = Episode(
            episode_id=cell.episode_id,
            **cell._asdict(),
            status="error",
            reason=INTERRUPTED,
            suite=pack.suite,
            players={"agent": players["agent"], "user": players["user"]},
            synthetic=agent_model.settings.is_scripted or user_model.settings.is_scripted,
        )
        meter = EpisodeMeter(books, study.budget is not None, begun)
        agent = Agent(agent_model, players["agent"], meter, pack, cell, solo)
        brief = Brief(task.instruction, pack, self._config.examples.get(member), task.chat)
        user = Simulator(user_model, players["user"], meter, brief, cell)
        unusable, ended, is_untouched = None, None, False
        backend = environment.backend = LiveBackend(pack.domain, task, study.backend.timeout) if pack.is_live else None
        try:
            if backend:
                await backend.off_loop(backend.open)
            after_stop = study.conversation.finish_after_stop
            ending = await (work_alone(environment, agent) if solo else converse(environment, agent, user, after_stop))
            if backend and ending.status in SCORED:
                truth = self._config.truths[pack.name][task.id]
                ended, is_untouched = await backend.off_loop(partial(end_state, backend, truth))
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
        if ending.status in SCORED and study.simulators[member].survey and not solo:
            # The episode is whole and paid for, whatever becomes of its survey.
            with suppress(asyncio.CancelledError, EpisodeOver, ModelUnusable):
                survey = await user.fill_in_survey()
        with suppress(asyncio.CancelledError):
            await asyncio.gather(agent.close(), user.close())
        # Record the simulator that was drawn, but check the mix's own settings for changes.
        players["user"].asked_for = blend or players["user"].asked_for
        episode = replace(
            begun,
            status=ending.status,
            reason=ending.reason,
            detail=ending.detail,
            messages=tuple(environment.state.transcript),
            task=task,
            end_state=ended,
            partial=bool(ended)
            and not is_untouched
            and hides_calls(agent_model.settings, task, environment.state.transcript),
            survey=survey,
            persona=user.persona | ({"member": member} if blend else {}),
            examples_from=tuple(sorted(user.examples_from)),
        )
        await books.record(
            Report(meter.key, episode, unusable=unusable, outage=self._outage(cell), not_closed=not_closed)
        )
