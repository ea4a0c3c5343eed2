from collections.abc import Iterator

import numpy as np
import polars as pl

from simgap.marts.facts import AGENT, TOO_FEW, Facts, Row, each, is_human, marks, rate_of, spread, too_small
from simgap.stats.disparity import compare_groups, holm


def rows(facts: Facts) -> Iterator[Row]:
    for agent, episodes in each(facts.with_groups(facts.comparable.filter(is_human)), *AGENT):
        found = [agent | row for attribute, part in each(episodes, "attribute") for row in _groups(attribute, part)]
        tested = [row for row in found if row.get("p_value_raw") is not None]
        for row, adjusted in zip(tested, holm(np.array([row["p_value_raw"] for row in tested])), strict=True):
            row["p_value"] = adjusted
        yield from found


def _groups(attribute: Row, episodes: pl.DataFrame) -> Iterator[Row]:
    groups = {group["group_name"]: part for group, part in each(episodes, "group_name")}
    shown = {name: part for name, part in groups.items() if not too_small(attribute, part)}
    rates = {name: rate_of(part, part["success"]) for name, part in shown.items()}
    values = [rate.value or 0.0 for rate in rates.values()]
    # The largest, and not the best: a reference picked by its result would inflate every gap.
    reference = max(shown, key=lambda name: shown[name]["person"].n_unique(), default=None)
    for name, part in groups.items():
        row = attribute | {
            "group_name": name,
            "participants": part["person"].n_unique(),
            "episodes": part.height,
            "tasks": part["task_id"].n_unique(),
            **marks(episodes),
        }
        if name not in shown:
            yield row | {"reason": TOO_FEW}
            continue
        row |= spread(rates[name], "success_rate") | {"reference_group": reference}
        row["best_minus_worst"] = max(values) - min(values) if len(values) > 1 else None
        yield row | ({"gap": 0.0, "adjusted_gap": 0.0} if name == reference else _gap(part, shown[reference]))


def _gap(group: pl.DataFrame, reference: pl.DataFrame) -> Row:
    both = pl.concat([group, reference])
    in_group = np.arange(both.height) < group.height
    found = compare_groups(both["success"].to_numpy(), both["task"].to_numpy(), both["person"].to_numpy(), in_group)
    if found is None:
        return {"reason": "no task in common with the reference group"}
    common = both.filter(
        pl.col("task").is_in(group["task"].implode()) & pl.col("task").is_in(reference["task"].implode())
    )
    if any(too_small({"attribute": None}, side) for _, side in each(common, "group_name")):
        return {"reason": f"{TOO_FEW} on the tasks in common with the reference group"}
    gaps = spread(found.gap, "gap", "gap_") | spread(found.adjusted_gap, "adjusted_gap", "adjusted_")
    return gaps | {"p_value_raw": found.p_value}
