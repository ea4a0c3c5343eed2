"""What a run is given: the study, its packs, and the settings and models of each side."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from simgap._util.jsontext import Record, digest
from simgap.environment.environment import SOLO
from simgap.environment.live_truths import Truth, truths
from simgap.environment.pack import Pack
from simgap.episode import Player, Side
from simgap.models.limits import Limits, endpoint
from simgap.models.model import Model
from simgap.models.read_files import edited_since
from simgap.simulation.agent import prompt_of
from simgap.simulation.conversation import rules_for
from simgap.simulation.users.examples import Examples
from simgap.simulation.users.personas import draw_member
from simgap.simulation.users.prompts import user_prompt_template
from simgap.store.simulated import Unfinished
from simgap.study.cells import Cell, Fork, Series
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
    fork: Fork | None = None
    # The tries that an earlier run left under way.
    unfinished: Mapping[Cell, Unfinished] = field(default_factory=dict)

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
        "retry_faults": user.retry_faults,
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
