"""`calibration` and `calibration_levels`, which share their draws."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from simgap.marts.facts import (
    AGENT,
    TOO_FEW,
    Facts,
    Row,
    each,
    is_human,
    marks,
    provenance,
    rate_of,
    spread,
    task_counts,
    too_small,
)
from simgap.stats.calibration import LEVELS, Calibration, Counts, calibrate, level_of, signed_gap


class Pairing(NamedTuple):
    """One group of people against one simulator, on the tasks that both have."""

    key: Row
    # People's episodes, each with its task's simulated rate and level.
    human: pl.DataFrame
    counts: Counts
    calibration: Calibration | None


def rows(facts: Facts) -> Iterator[Row]:
    for key, human, counts, calibration in _pairings(facts):
        simulated = int(counts.simulated_episodes.sum())
        row = key | _sizes(human) | {"simulated_episodes": simulated}
        if calibration is None:
            yield row | {"reason": TOO_FEW}
            continue
        columns = (human[name].cast(pl.Float64).to_numpy() for name in ("success", "foretold", "task", "person"))
        success, foretold, tasks, people = columns
        by_level = human.group_by("level").agg(pl.col("success").mean()).sort("level")
        yield {
            **row,
            **spread(rate_of(human, human["success"]), "human_rate", "human_"),
            **spread(signed_gap(success, foretold, tasks, people, simulated), "signed_gap", "gap_"),
            "simulated_rate": human["foretold"].mean(),
            "human_level_mean": by_level["success"].mean(),
            "ece": calibration.ece,
            "ece_floor": calibration.floor,
            "ece_excess": calibration.ece - calibration.floor,
            "p_value": calibration.p_value,
        }


def level_rows(facts: Facts) -> Iterator[Row]:
    for key, human, _, calibration in _pairings(facts):
        for at, episodes in each(human, "level") if calibration else ():
            row = (
                key | _sizes(episodes) | {"level": at["level"] / (LEVELS - 1), "weight": episodes.height / human.height}
            )
            if calibration is None or too_small(key, episodes):
                yield row | {"reason": TOO_FEW}
                continue
            null = calibration.null_rates[:, at["level"]]
            if len(null := null[~np.isnan(null)]):
                low, high = np.quantile(null, [0.025, 0.975])
                row |= {"expected_human_rate": null.mean(), "expected_low": low, "expected_high": high}
            rate = rate_of(episodes, episodes["success"])
            yield row | spread(rate, "human_rate") | {"simulated_rate": episodes["foretold"].mean()}


def _pairings(facts: Facts) -> Iterator[Pairing]:
    for agent, episodes in each(facts.comparable, *AGENT):
        people = episodes.filter(is_human).select(
            "task_id", "task", "person", "participant_id", "user_kind", "success", "is_synthetic", "reward_trusted"
        )
        groups = list(facts.groups(people)) if people.height else []
        for simulator, simulated in each(episodes.filter(~is_human), "simulator"):
            tasks = task_counts(simulated)
            levels = level_of(tasks["successes"].to_numpy(), tasks["episodes"].to_numpy())
            tasks = tasks.with_columns(foretold=pl.col("successes") / pl.col("episodes"), level=levels)
            source = provenance(simulated)
            for group, theirs in groups:
                human = theirs.join(tasks, on="task_id", maintain_order="left")
                if human.is_empty():
                    continue
                key = agent | simulator | group | source | marks(simulated, human)
                both = task_counts(human).join(tasks, on="task_id", maintain_order="left")
                names = ("successes", "episodes", "successes_right", "episodes_right")
                counts = Counts(*(both[name].to_numpy() for name in names))
                yield Pairing(key, human, counts, None if too_small(group, human) else calibrate(counts))


def _sizes(human: pl.DataFrame) -> Row:
    return {
        "human_episodes": human.height,
        "tasks": human["task_id"].n_unique(),
        "participants": human["participant_id"].drop_nulls().n_unique() or None,
    }
