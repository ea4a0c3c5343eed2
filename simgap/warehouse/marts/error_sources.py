"""Whose fault failures are, with each user and against people."""

from collections.abc import Iterator

import polars as pl

from simgap.episode.frames import GROUP, USER, Row, is_scored
from simgap.scoring.attribution.source import JUDGED, LABELLED, SOURCES
from simgap.warehouse.marts.common import ALL, WHO
from simgap.warehouse.marts.contrast import AgainstPeople, Contrast, contrasts
from simgap.warehouse.marts.step import mart
from simgap.warehouse.marts.tuning import TunedOn
from simgap.warehouse.table import column, count, high, low, rate

# A side with fewer judged failures has more undetermined ones, and so lower shares of every source.
UNEVEN = 0.1


class ErrorSources(AgainstPeople, name="marts.error_sources", grain=[*USER, *GROUP, "source"]):
    """One row per benchmark, agent, user, group and source of failure, over that user's own tasks. A simulator has a
    row for each group of people that it is compared with."""

    source: str = column("`agent`, `user`, `both`, `other` or `undetermined`.", isin=SOURCES)
    failures: int = count("Scored episodes that failed.", null=True)
    attributed: int = count("Failures with this source.", null=True)
    share: float = rate("Attributed ÷ failures, on tasks like these. A lower bound while any are undetermined.")
    ci_low: float = low("share")
    ci_high: float = high("share")
    human_share: float = rate("In a simulator's row: the group's share, on the tasks where both have failures.")
    from_judge: int = count("In `all` rows: failures, of any source, whose source the judge gave.", null=True)
    from_labels: int = count("The same for imported labels. The rules gave the rest.", null=True)


@mart(ErrorSources)
def rows(
    current: pl.DataFrame, attributions: pl.DataFrame, memberships: pl.DataFrame, tuned_on: TunedOn
) -> Iterator[Row]:
    judged = pl.col("episode_id").is_in(attributions.filter(layer=JUDGED)["episode_id"].implode())
    episodes, origin = current.filter(is_scored, ~pl.col("reward_trusted")), pl.col("source_origin")
    failed = ~pl.col("success")
    by_user = episodes.group_by(USER).agg(
        (origin == JUDGED).sum(),
        labelled=(origin == LABELLED).sum(),
        seen=judged.filter(failed).mean(),
        seen_of_test_people=judged.filter(failed, ~pl.col("episode_id").is_in(tuned_on.episode_ids)).mean(),
    )
    layers = {row[: len(USER)]: row[len(USER) :] for row in by_user.rows()}
    shares = {f"by {source}": pl.col("error_source") == source for source in SOURCES}
    for found in contrasts(episodes.select("episode_id", *WHO, **shares), list(shares), memberships, tuned_on):
        user = tuple(found.key[name] for name in USER)
        from_judge, from_labels, seen, _ = layers[user]
        people_at = -1 if found.key["simulator"] in tuned_on.simulators else -2
        if found.difference and abs(seen - layers[*user[:2], "human", None][people_at]) > UNEVEN:
            found = Contrast(*found[:4], "the judge has seen far more of one side's failures, so they do not compare")
        row = found.as_rates("attributed", "share")
        row |= {"source": found.measure.removeprefix("by "), "failures": found.episodes}
        yield row | {"from_judge": from_judge, "from_labels": from_labels} if row["attribute"] == ALL else row
