"""The models of a study, ready to play any of its cells."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from simgap.demo import SCRIPTED
from simgap.environment.pack import Pack
from simgap.episode import INTERRUPTED, SCORED, Episode, Player, Role
from simgap.errors import InputError
from simgap.jsontext import Record, digest
from simgap.models.backends import Backend, LiteLLMBackend, provider_of
from simgap.models.callables import CallableBackend
from simgap.models.failures import EpisodeOver, ModelUnusable, describe
from simgap.models.limits import Limiter
from simgap.models.model import Model
from simgap.simulation.cells import current_cell
from simgap.simulation.conversation import converse, default_sampling, rules_for
from simgap.simulation.sides import AgentSide, SimulatedUser
from simgap.study.cells import Cell, Series
from simgap.study.settings import AgentSettings, ModelSettings, Study
from simgap.users.prompts import user_prompt_template


@dataclass(frozen=True)
class Script:
    """All that a cast needs, in a form that can be sent to a machine without the workspace."""

    study: Study
    packs: Mapping[str, Pack]
    folder: Path

    def members(self, series: Iterable[Series]) -> dict[tuple[Role, str], ModelSettings]:
        members: dict[tuple[Role, str], ModelSettings] = {}
        for one in series:
            members["agent", one.agent] = self.study.agents[one.agent]
            members["user", one.simulator] = self.study.simulators[one.simulator]
        return members

    def recorded_settings(self, series: Series) -> dict[Role, Record]:
        """What must stay the same under one name. Addresses, keys, prices and limits may change."""
        pack, user = self.packs[series.benchmark], self.study.simulators[series.simulator]
        told = {"prompt": user_prompt_template(pack, user)} | ({"persona": user.persona} if user.persona else {})
        sampling = default_sampling("user", pack.domain.rules) | user.sampling()
        return {
            "agent": agent_settings(self.study, pack, series.agent),
            "user": {"model": user.model} | sampling | told,
        }


def agent_settings(study: Study, pack: Pack, name: str) -> Record:
    agent, rules = study.agents[name], rules_for(pack, study.conversation)
    played_by = (
        {"model": agent.model, **default_sampling("agent", rules)} if agent.model else {"callable": agent.callable}
    )
    # The agent's prompt itself is the first message of each transcript.
    given = {"prompt_and_tools": digest([pack.agent_prompt, pack.tool_definitions])}
    options = study.conversation.model_dump() | {"max_steps": rules.max_steps, "run_all_calls": rules.run_all_calls}
    return played_by | agent.sampling() | given | options


def lone_model(role: Role, name: str, settings: ModelSettings, study: Study, folder: Path) -> Model:
    """A model outside a cast, with the whole of its limits."""
    try:
        backend = backend_for(settings, folder)
    except InputError as error:
        raise InputError(f"study.toml: {f'agents.{name}' if role == 'agent' else role}: {error}") from None
    return Model(role, name, settings, backend, Limiter(*strictest(study, settings)), study.retries)


def endpoint(settings: ModelSettings) -> tuple[str | None, ...]:
    """Names that share a model share its limits."""
    return settings.model, settings.api_base, getattr(settings, "callable", None)


def strictest(study: Study, settings: ModelSettings) -> tuple[int | None, float | None]:
    models = (*study.agents.values(), *study.simulators.values(), study.judge)
    alike = [model for model in models if model and endpoint(model) == endpoint(settings)]
    return (
        min((s.concurrency for s in alike if s.concurrency), default=None),
        min((s.requests_per_minute for s in alike if s.requests_per_minute), default=None),
    )


class Cast:
    def __init__(self, script: Script, series: Iterable[Series], shards: int = 1) -> None:
        """One of `shards` casts at work together takes that share of every limit."""
        series = list(series)
        self._script = script
        self._settings = {one: script.recorded_settings(one) for one in series}
        self._models: dict[tuple[Role, str], Model] = {}
        self.unusable: ModelUnusable | None = None
        limiters: dict[tuple[str | None, ...], Limiter] = {}
        for (role, name), settings in script.members(series).items():
            at_once, per_minute = strictest(script.study, settings)
            share = Limiter(at_once and max(1, at_once // shards), per_minute and per_minute / shards)
            limiter = limiters.setdefault(endpoint(settings), share)
            try:
                backend = backend_for(settings, script.folder)
            except InputError as error:
                raise InputError(
                    f"study.toml: {'agents' if role == 'agent' else 'simulators'}.{name}: {error}"
                ) from None
            self._models[role, name] = Model(role, name, settings, backend, limiter, script.study.retries)

    def outage(self, cell: Cell) -> str | None:
        """The model of this cell whose provider has stopped answering, if there is one."""
        models = self._models["agent", cell.agent], self._models["user", cell.simulator]
        return next((str(model) for model in models if model.is_down), None)

    async def play(self, cell: Cell) -> Episode:
        """Always returns an episode, even when cancelled, so that what was spent is on record."""
        pack, options = self._script.packs[cell.benchmark], self._script.study.conversation
        task = pack.tasks[cell.task_id]
        current_cell.set(cell)
        players = {role: Player(settings) for role, settings in self._settings[cell.series].items()}
        prompt = players["user"].settings["prompt"].replace("{instruction}", task.instruction)
        agent = AgentSide(pack, self._models["agent", cell.agent], players["agent"], rules_for(pack, options))
        user = SimulatedUser(prompt, self._models["user", cell.simulator], players["user"])
        try:
            ending = await converse(agent, user, options.finish_after_stop)
        except asyncio.CancelledError:
            ending = EpisodeOver("error", INTERRUPTED)
        except ModelUnusable as error:
            self.unusable = self.unusable or error
            ending = EpisodeOver("error", "model_unusable", str(error))
        except Exception as error:
            ending = EpisodeOver("error", "harness_error", describe(error))
        survey = None
        if ending.status in SCORED and self._script.study.simulators[cell.simulator].survey:
            # The episode is whole and paid for, whatever becomes of its survey.
            with suppress(asyncio.CancelledError, EpisodeOver, ModelUnusable):
                survey = await user.fill_in_survey()
        scripted = any(p.settings.get("model", "").startswith(f"{SCRIPTED}/") for p in players.values())
        return Episode(
            episode_id=cell.episode_id,
            **cell._asdict(),
            status=ending.status,
            reason=ending.reason,
            detail=ending.detail,
            messages=tuple(agent.transcript),
            task=task,
            players=players,
            survey=survey,
            synthetic=scripted,
        )


def backend_for(settings: ModelSettings, folder: Path) -> Backend:
    if isinstance(settings, AgentSettings) and settings.callable:
        return CallableBackend(settings.callable, folder, settings)
    provider_of(settings)
    return LiteLLMBackend(settings)
