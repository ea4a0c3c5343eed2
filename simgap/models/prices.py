"""What tokens cost."""

from functools import cache
from typing import NamedTuple

from simgap.models.catalogue import is_claude, load_litellm, model_info
from simgap.study.settings import ModelSettings, Tier

UNKNOWN_PRICE = (
    "its price is unknown, so the budget cannot be kept. Set input_cost_per_token and output_cost_per_token."
)
# Anthropic's prices for reading and writing its cache, as multiples of the input price.
CLAUDE_CACHE = 0.1, 1.25
_LISTED_AS = (
    "input_cost_per_token", "output_cost_per_token", "cache_read_input_token_cost", "cache_creation_input_token_cost",
)  # fmt: skip


class Tokens(NamedTuple):
    input: float = 0
    output: float = 0
    # The parts of `input` that were read from the provider's cache, and written to it.
    cache_read: float = 0
    cache_write: float = 0


class Prices(NamedTuple):
    """Dollars for one token of each kind."""

    input: float
    output: float
    cache_read: float
    cache_write: float

    def cost(self, tokens: Tokens) -> float:
        uncached = tokens._replace(input=max(0, tokens.input - tokens.cache_read - tokens.cache_write))
        return sum(count * price for count, price in zip(uncached, self, strict=True))


def prices_of(settings: ModelSettings, tier: Tier | None = None) -> Prices | None:
    """The study's own, or those on LiteLLM's list, for this tier or else the study's.

    Prices that the study leaves out, for the cache or for the flex tier, keep the list's ratios.
    """
    if settings.played_by == "solo":
        return Prices(0, 0, 0, 0)
    listed = {} if settings.input_cost_per_token == 0 else model_info(settings)
    listed_input = listed.get("input_cost_per_token") or 0.0
    read, written = settings.input_cost_per_token, settings.output_cost_per_token
    if read is None or written is None:
        read, written = listed_input, listed.get("output_cost_per_token") or 0.0
        if not (read or written):
            return None

    def cache_price(name: str, usual_ratio: float) -> float:
        ratio = listed[name] / listed_input if listed.get(name) and listed_input else usual_ratio
        return float(read * ratio if getattr(settings, name) is None else getattr(settings, name))

    def flex_ratio(name: str) -> float:
        return float(listed[f"{name}_flex"] / listed[name]) if listed.get(f"{name}_flex") and listed.get(name) else 0

    prices = Prices(read, written, *map(cache_price, _LISTED_AS[2:], CLAUDE_CACHE if is_claude(settings) else (1, 1)))
    if (tier or settings.service_tier) == "flex" and (of_input := flex_ratio(_LISTED_AS[0])):
        return Prices(*(price * (flex_ratio(name) or of_input) for price, name in zip(prices, _LISTED_AS, strict=True)))
    return prices


def declared_prices(settings: ModelSettings, tier: Tier = "standard") -> Prices | None:
    return None if settings.input_cost_per_token is None else prices_of(settings, tier)


@cache
def listed_prices(model: str) -> Prices | None:
    """For the model that a team's own code says it called. Only the list is read: no provider is asked."""
    listed = load_litellm().model_cost
    name = next((name for name in (model, model.partition("/")[2]) if name in listed), None)
    return prices_of(ModelSettings(model=name)) if name and not name.startswith("ollama") else None
