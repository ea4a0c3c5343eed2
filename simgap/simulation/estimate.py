"""What an episode will cost, before it is paid for."""

import json
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from simgap.environment.pack import Pack
from simgap.episode import Episode, Role
from simgap.models.backends import prices_of
from simgap.simulation.cast import Script
from simgap.study.cells import Series
from simgap.users.prompts import user_prompt_template

CHARACTERS_A_TOKEN = 4
# Calls, tokens of conversation sent over all those calls, and tokens written: the means of 1,206
# recorded tau1 episodes. Reasoning tokens are not in them.
TYPICAL: dict[Role, tuple[float, float, float]] = {"agent": (13.7, 22_300, 1_440), "user": (7.9, 7_700, 240)}


class EpisodeCost(NamedTuple):
    # None when a price is unknown; `unpriced` then names the roles.
    dollars: float | None
    measured: bool
    unpriced: tuple[Role, ...] = ()


def episode_cost(script: Script, series: Series, earlier: Sequence[Episode]) -> EpisodeCost:
    """From earlier episodes of the series when there are any, and else from a typical conversation."""
    pack, study = script.packs[series.benchmark], script.study
    instruction = fmean(len(task.instruction) for task in pack.tasks.values())
    prompts: dict[Role, float] = {
        "agent": agent_prompt_size(pack),
        "user": len(user_prompt_template(pack, study.simulators[series.simulator])) + instruction,
    }
    costs: dict[Role, float | None] = {}
    for (role, _), settings in script.members([series]).items():
        used = [episode.players[role].usage for episode in earlier]
        prices = prices_of(settings)
        if used and not any(usage.unpriced_calls for usage in used):
            costs[role] = fmean(usage.cost for usage in used)
        elif prices is None:
            costs[role] = None
        elif used:
            costs[role] = fmean(u.input_tokens * prices[0] + u.output_tokens * prices[1] for u in used)
        else:
            costs[role] = typical_cost(role, prompts[role], prices)
    unpriced = tuple(role for role, cost in costs.items() if cost is None)
    return EpisodeCost(None if unpriced else sum(cost or 0 for cost in costs.values()), bool(earlier), unpriced)


def agent_prompt_size(pack: Pack) -> int:
    return len(pack.agent_prompt) + len(json.dumps(pack.tool_definitions))


def typical_cost(role: Role, prompt_characters: float, prices: tuple[float, float]) -> float:
    calls, read, written = TYPICAL[role]
    return (calls * prompt_characters / CHARACTERS_A_TOKEN + read) * prices[0] + written * prices[1]
