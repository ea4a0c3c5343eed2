"""The days, tags and groups of people that a mart's rows are split by, and which of those rows may be shared."""

from itertools import permutations

import polars as pl

from simgap.episode.frames import Row, each
from simgap.episode.participants import MIN_GROUP
from simgap.warehouse.subtraction import exposing

DAY, TAG, ATTRIBUTE = KINDS = "day", "tag", "attribute"


def dimensions_of(
    episodes: pl.DataFrame, tags: pl.DataFrame, logged: pl.DataFrame, memberships: pl.DataFrame
) -> dict[str, tuple[str, pl.Series]]:
    """By name: its kind, and each episode's group. What a chat's own log says of its person comes first."""
    found = {DAY: (DAY, episodes["started_at"].dt.date().cast(pl.String))}
    listed = memberships.select("participant_id", name="attribute", value="group_name")
    for kind, frame, key in (
        (TAG, tags, "episode_id"),
        (ATTRIBUTE, listed, "participant_id"),
        (ATTRIBUTE, logged, "episode_id"),
    ):
        for part_key, part in each(frame, "name"):
            name = str(part_key["name"])
            values = episodes.select(key).join(part, on=key, how="left", maintain_order="left")["value"]
            found[name] = kind, values.fill_null(found[name][1]) if name in found else values
    return {name: one for name, one in found.items() if one[1].count()}


def withhold(found: list[Row], people: pl.Series, groups: dict[str, pl.Series]) -> None:
    """As `share` does for success: the groups that are shown must leave over nobody, or at least `MIN_GROUP` people."""
    shown = sorted((row for row in found if row["is_shareable"]), key=lambda row: row["participants"])
    for name, values in groups.items():
        for row in (own := [row for row in shown if row["dimension"] == name]):
            is_left = ~values.is_in([one["group_name"] for one in own if one["is_shareable"]]).fill_null(False)
            if not 0 < people.filter(is_left).n_unique() < MIN_GROUP:
                break
            row["is_shareable"] = False
    for outer, inner in permutations(groups, 2):
        own = [row for row in shown if row["dimension"] == inner and row["is_shareable"]]
        _withhold_nested(own, pl.DataFrame({"person": people, "outer": groups[outer], "inner": groups[inner]}))
    # Sums of several attributes' groups may single people out too.
    of_people = [row for row in shown if row["kind"] == ATTRIBUTE and row["is_shareable"]]
    if len({row["dimension"] for row in of_people}) > 1:
        ids = people.cast(pl.String)
        members = [set(ids.filter(groups[row["dimension"]] == row["group_name"])) for row in of_people]
        while telling := exposing(set(ids), members):
            members.pop(min(telling))
            of_people.pop(min(telling))["is_shareable"] = False


def _withhold_nested(shown: list[Row], episodes: pl.DataFrame) -> None:
    """An area's figures minus those of its topics that are shown give the rest. `shown` has the smallest first."""
    homes = episodes.group_by("inner").agg(pl.col("outer").first(), is_nested=pl.col("outer").n_unique() == 1)
    home = dict(homes.filter("is_nested").drop_nulls().select("inner", "outer").rows())
    if nested := [row for row in shown if row["group_name"] in home]:
        rest = episodes.filter(~pl.col("inner").is_in([row["group_name"] for row in nested]).fill_null(False))
        left = rest.group_by("outer").agg(pl.col("person").n_unique()).filter(pl.col("person") < MIN_GROUP)
        for outer in left["outer"]:
            for row in [row for row in nested if home[row["group_name"]] == outer][:1]:
                row["is_shareable"] = False
