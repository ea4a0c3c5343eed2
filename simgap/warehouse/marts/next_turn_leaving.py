"""`next_turn_leaving`: whether a simulator leaves when people do, by how the chat went and by whose it was."""

from collections.abc import Iterator

import polars as pl

from simgap.episode.frames import Row, each, in_one_spelling
from simgap.episode.participants import MIN_GROUP
from simgap.stats.outcome_difference import is_rate
from simgap.warehouse.marts.common import adjust
from simgap.warehouse.marts.dimensions import ATTRIBUTE, dimensions_of, withhold
from simgap.warehouse.marts.next_turn import Leaving, Pairs, PerTurnSimulator, leaving
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, rate

OUTCOME = "outcome"
# An attribute with more values than this is an id or free text. Its commonest are kept.
MOST_GROUPS = 50


class NextTurnLeaving(
    PerTurnSimulator,
    Leaving,
    name="marts.next_turn_leaving",
    grain=["benchmark", "simulator", "kind", "dimension", "group_name"],
):
    """One row per row of `marts.next_turn`, and outcome of the chat or group of people. A row by outcome has no
    p-value: a chat often went badly because its customer left, so even a perfect simulator has a gap there."""

    kind: str = column("What `dimension` is: an `outcome` or an `attribute`.", isin=[OUTCOME, ATTRIBUTE])
    dimension: str = column("`success`, an outcome's name or an attribute's.")
    group_name: str = column("`yes` or `no`, a side of the outcome's median, or the attribute's value.")
    p_value_raw: float = rate("For the hypothesis that `leave_gap` is 0.")
    p_value: float = rate("The same, with Holm's correction over this simulator's groups.")
    is_shareable: bool = column("No figure for under 5 people follows from it, so the report and exports have it.")


@mart(NextTurnLeaving)
def rows(
    turn_pairs: list[Pairs], outcome_values: pl.DataFrame, episode_attributes: pl.DataFrame, memberships: pl.DataFrame
) -> Iterator[Row]:
    logged = in_one_spelling(episode_attributes if turn_pairs else episode_attributes.clear(), "name")
    for key, _, turns, *_ in turn_pairs:
        of_people = dimensions_of(turns, logged.clear(), logged, memberships).items()
        dimensions = {(kind, name): groups for name, (kind, groups) in of_people if kind == ATTRIBUTE}
        dimensions |= {(OUTCOME, name): groups for name, groups in _outcomes(turns, outcome_values)}
        found = []
        for (kind, name), groups in dimensions.items():
            common = groups.drop_nulls().alias("name").value_counts().sort("count", "name", descending=True)
            kept = turns.with_columns(group_name=groups).filter(groups.is_in(common["name"][:MOST_GROUPS].implode()))
            for group, theirs in each(kept, "group_name"):
                row: Row = key | {"kind": kind, "dimension": name} | group | leaving(theirs)
                p_value = row.pop("leave_p_value", None)
                row |= {"p_value_raw": p_value if kind == ATTRIBUTE else None}
                found.append(row | {"is_shareable": row["participants"] >= MIN_GROUP})
        adjust(found, "p_value_raw", "p_value")
        withhold(found, turns["person"], {name: groups for (_, name), groups in dimensions.items()})
        yield from found


def _outcomes(turns: pl.DataFrame, outcome_values: pl.DataFrame) -> Iterator[tuple[str, pl.Series]]:
    """Each outcome's name, and for each turn how its chat went."""
    chats = turns.select("episode_id", "success").unique("episode_id")
    graded = chats.select("episode_id", name=pl.lit("success"), value=pl.col("success").cast(pl.Float64)).drop_nulls()
    logged = outcome_values.join(chats, on="episode_id", how="semi").select(graded.columns)
    for key, part in each(pl.concat([graded, logged]).unique(["episode_id", "name"], keep="first"), "name"):
        value, levels = pl.col("value"), part["value"]
        if is_rate(levels.to_numpy()):
            named = pl.when(value >= 0.5).then(pl.lit("yes")).otherwise(pl.lit("no"))
        else:
            # Where most give the lowest rating, the median would put everyone on one side.
            above = value.filter(value > value.min()).min()
            middle = part.select(pl.max_horizontal(value.quantile(0.5, "higher"), above)).item()
            named = pl.when(value >= middle).then(pl.lit(f"{middle:g} or more")).otherwise(pl.lit(f"under {middle:g}"))
        went = part.select("episode_id", went=named)
        yield (
            key["name"],
            turns.select("episode_id").join(went, on="episode_id", how="left", maintain_order="left")["went"],
        )
