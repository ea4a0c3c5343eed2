"""Features of style for 100,000 real episodes, a shard at a time as a build computes them. The target is 20 s."""

import time

import polars as pl
from workload import real_episodes

from simgap.scoring.behaviour.features import features, message_frame
from simgap.scoring.behaviour.words import load_word_lists
from simgap.warehouse.core.shards import SHARD

EPISODES = 100_000

if __name__ == "__main__":
    episodes, words = real_episodes(), load_word_lists()
    shards = [message_frame(episodes[start : start + SHARD]) for start in range(0, len(episodes) - SHARD, SHARD)]
    started = time.perf_counter()
    found = pl.concat(features(shards[at % len(shards)], words) for at in range(EPISODES // SHARD))
    print(f"Features of {found.height:,} episodes: {time.perf_counter() - started:.1f} s (target 20)")
