"""The dollars to decide a release on retail: a calculation, from a real run's token counts and LiteLLM's list prices.

The goal is a quarter of what τ²'s own runner costs with the same model.
"""

import gzip
import json
from statistics import fmean

from workload import SHARED

from simgap.models.prices import Tokens, prices_of
from simgap.models.prompt_cache import SHORTEST_CACHED
from simgap.study.settings import ModelSettings

RUN = SHARED / "runs" / "tau2" / "gpt-4.1_retail_defautl_gpt-4.1_1trials.json.gz"
MODEL = "gpt-5.4"
# Its leaderboard takes 4 trials of each task. Either tool is taken to have the baseline's episodes already.
TAU2_EPISODES = 114 * 4
# New episodes until the gate decides, from docs/validity.md.
GATE_EPISODES = {"passes an unchanged agent": 305, "fails one that is 10 points worse": 120}


def calls_of(episode):
    """OpenAI caches unasked, for both tools: here, all of a side's last prompt."""
    last = {}
    for message in episode["messages"]:
        if usage := message.get("usage"):
            cached, last[message["role"]] = last.get(message["role"], 0), usage["prompt_tokens"]
            yield Tokens(usage["prompt_tokens"], usage["completion_tokens"], cached * (cached >= SHORTEST_CACHED))


def main():
    episodes = json.loads(gzip.decompress(RUN.read_bytes()))["simulations"]

    def an_episode(model, tier):
        prices = prices_of(ModelSettings(model=model), tier)
        return fmean(sum(map(prices.cost, calls_of(one))) for one in episodes)

    billed = fmean(one["agent_cost"] + one["user_cost"] for one in episodes)
    calculated = an_episode("gpt-4.1", "standard")
    print(f"{len(episodes)} episodes of gpt-4.1 cost ${billed:.4f} each. This method gives ${calculated:.4f}.")
    theirs = TAU2_EPISODES * an_episode(MODEL, "standard")
    print(f"τ²'s runner with {MODEL}: ${theirs:.2f}")
    for outcome, count in GATE_EPISODES.items():
        ours = count * an_episode(MODEL, "flex")
        print(f"simgap {outcome}: ${ours:.2f}, which is {ours / theirs:.2f} of that (goal 0.25)")


if __name__ == "__main__":
    main()
