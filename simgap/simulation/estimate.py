"""What an episode will cost, before it is paid for."""

import json
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from simgap.environment.pack import Pack
from simgap.episode import Episode, Side
from simgap.models.catalogue import is_claude
from simgap.models.prices import Tokens, prices_of
from simgap.models.prompt_cache import CHARACTERS_A_TOKEN, SHORTEST_CACHED
from simgap.simulation.config import RunConfig
from simgap.simulation.users.prompts import user_prompt_template
from simgap.study.cells import Series
from simgap.study.settings import ModelSettings

# Calls, tokens of conversation sent over all those calls, and tokens written: the means of 1,206
# recorded tau1 episodes. Reasoning tokens are not in them.
TYPICAL: dict[Side, tuple[float, float, float]] = {"agent": (13.7, 22_300, 1_440), "user": (7.9, 7_700, 240)}


class EpisodeCost(NamedTuple):
    # None when a price is unknown; `unpriced` then names the sides.
    dollars: float | None
    # What it would cost if nothing came from a provider's cache.
    uncached_dollars: float | None
    # The earlier episodes that it rests on.
    measured: int
    unpriced: tuple[Side, ...] = ()
    # What it would cost less with every model that has a flex tier on it, than with all on the standard one.
    flex_saving: float = 0.0


def episode_cost(config: RunConfig, series: Series, earlier: Sequence[Episode]) -> EpisodeCost:
    """From earlier episodes of the series when there are any, and else from a typical conversation."""
    pack, study = config.packs[series.benchmark], config.study
    if (mix := study.simulators[series.simulator].mix) and not earlier:
        costs = [episode_cost(config, series._replace(simulator=member), ()) for member in mix]
        if unknown := next((cost for cost in costs if cost.unpriced), None):
            return unknown
        weights = list(mix.values())
        expected = fmean([cost.dollars or 0 for cost in costs], weights)
        uncached = fmean([cost.uncached_dollars or 0 for cost in costs], weights)
        return EpisodeCost(expected, uncached, 0, (), fmean([cost.flex_saving for cost in costs], weights))
    instruction = fmean(len(task.instruction) for task in pack.tasks.values())
    prompts: dict[Side, float] = {
        "agent": agent_prompt_size(pack),
        "user": len(user_prompt_template(pack, study.simulators[series.simulator])) + instruction,
    }
    dollars, cache_saving, flex_saving, unpriced = 0.0, 0.0, 0.0, []
    for side, name in series.sides:
        settings, used = study.settings_of(side, name), [episode.players[side].usage for episode in earlier]
        counts = [Tokens(u.input_tokens, u.output_tokens, u.cache_read_tokens, u.cache_write_tokens) for u in used]
        tokens = (
            Tokens(*map(fmean, zip(*counts, strict=True))) if used else typical_tokens(side, prompts[side], settings)
        )
        standard, flex = (prices_of(settings, tier) for tier in ("standard", "flex"))
        saving = standard.cost(tokens) - flex.cost(tokens) if standard and flex else 0.0
        flex_saving, is_flex = flex_saving + saving, settings.service_tier == "flex"
        if used and not any(usage.unpriced_calls for usage in used):
            # Those may have been on the other tier.
            were_flex = sum(usage.flex_calls for usage in used) / max(1, sum(usage.calls for usage in used))
            change = were_flex if not is_flex else 0 if were_flex else -1
            dollars += max(0.0, fmean(usage.cost for usage in used) + change * saving)
        elif (prices := flex if is_flex else standard) is None:
            unpriced.append(side)
        else:
            dollars += prices.cost(tokens)
            cache_saving += prices.cost(Tokens(tokens.input, tokens.output)) - prices.cost(tokens)
    if unpriced:
        return EpisodeCost(None, None, len(earlier), tuple(unpriced))
    return EpisodeCost(dollars, dollars + cache_saving, len(earlier), (), flex_saving)


def agent_prompt_size(pack: Pack) -> int:
    return len(pack.agent_prompt) + len(json.dumps(pack.tool_definitions))


def typical_tokens(side: Side, prompt_characters: float, settings: ModelSettings) -> Tokens:
    """With a cache, each token is written once, when it is first sent, and is read from there in later calls."""
    (calls, conversation, written), prompt = TYPICAL[side], prompt_characters / CHARACTERS_A_TOKEN
    sent = calls * prompt + conversation
    if prompt < SHORTEST_CACHED or (is_claude(settings) and not settings.prompt_caching):
        return Tokens(sent, written)
    # A conversation that grows evenly ends twice as long as it is on average.
    distinct = prompt + 2 * conversation / calls
    return Tokens(sent, written, sent - distinct, distinct)
