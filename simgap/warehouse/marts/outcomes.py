"""`outcomes`: how conversations went, overall and by day, tag and group of people."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date

import numpy as np
import polars as pl

from simgap.episode.frames import USER, Row, in_one_spelling
from simgap.episode.participants import MIN_GROUP, TOO_FEW
from simgap.stats.intervals import Array
from simgap.stats.outcome_difference import is_rate
from simgap.stats.outcome_groups import Sample, change, gaps, means
from simgap.warehouse.keys import Explained, PerUser
from simgap.warehouse.marts.common import ALL, adjust, spread
from simgap.warehouse.marts.dimensions import ATTRIBUTE, DAY, KINDS, TAG, dimensions_of, withhold
from simgap.warehouse.marts.measured import Measured
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, low, number, rate

TOPIC = "topic"
# A tag with more values than this is an id or free text. Its commonest are kept.
MOST_GROUPS, EXAMPLES = 1000, 3


class Outcomes(PerUser, Explained, name="marts.outcomes", grain=[*USER, "outcome", "dimension", "group_name"]):
    """One row per benchmark, agent, user and outcome: overall, and for each day, value of a tag, and group of people.
    Intervals and tests are clustered by person, or for a simulator by task."""

    outcome: str = column("The outcome's name.")
    dimension: str = column("`all`, `day`, a tag's name or an attribute's.")
    group_name: str = column("`all`, the day in UTC, or the tag's or attribute's value.")
    kind: str = column("What `dimension` is: `all`, `day`, `tag` or `attribute`.", isin=[ALL, *KINDS])
    source: str = column("The `log`, a `function` of the study, or its `judge`.")
    is_rate: bool = column("It is yes or no, so `mean` is a share.")
    lower_is_better: bool = column("As the study says.")
    episodes: int = count("Episodes that have the outcome.")
    missing: int = count("Episodes that lack it. They may have gone otherwise.")
    participants: int = count("People among `episodes`. A chat that names nobody counts as one.", null=True)
    mean: float = number("Over `episodes`. Where `is_corrected`, an estimate of the labels' mean over them.")
    ci_low: float = low("mean", number)
    ci_high: float = high("mean", number)
    raw_mean: float = number("`mean` without any correction.")
    gap: float = number("This group minus the others of its dimension, within topics where `allows_for_topic`.")
    allows_for_topic: bool = column("There is a tag `topic`, and it is not this row's dimension.")
    p_value_raw: float = rate("For the hypothesis that `gap` is 0. Null with under 5 people on either side.")
    p_value: float = rate("The same, with Holm's correction over this user's rows of this `kind`, for every outcome.")
    is_corrected: bool = column("The judge's answers are corrected by labels. That is never so for a simulator.")
    labels: int = count("Episodes that have `checked_against` too, in all groups together.", null=True)
    agreement: float = rate("The share of those on which the judge and the label agree.")
    chance_agreement: float = rate("What that would be if the judge's answers were shuffled.")
    labels_are_selected: bool = column("The judge rates labelled chats otherwise than the rest (p < 0.01).", null=True)
    changed_on: date = column("On the `all` row: the first day after the clearest step over time.", null=True)
    change: float = number("The mean from then on minus that before, within topics.")
    change_p_value: float = rate("For no step, corrected for the days tried, and with the rows of kind `day`.")
    examples: list[str] = column("A few episodes that went worst. Null in a shared copy.", null=True)
    is_shareable: bool = column("No figure for under 5 people follows from it, so the report and exports have it.")


@mart(Outcomes)
def rows(
    measured: list[Measured], tags: pl.DataFrame, episode_attributes: pl.DataFrame, memberships: pl.DataFrame
) -> Iterator[Row]:
    by_user = defaultdict[tuple[str | None, ...], list[Measured]](list)
    for one in measured:
        by_user[tuple(one.key[name] for name in USER)].append(one)
    tags, logged = (
        in_one_spelling(frame if measured else frame.clear(), "name") for frame in (tags, episode_attributes)
    )
    for theirs in by_user.values():
        dimensions = dimensions_of(theirs[0].episodes, tags, logged, memberships)
        found = [row for one in theirs for row in _of_outcome(one, dimensions)]
        for kind in (TAG, ATTRIBUTE):
            adjust([row for row in found if row["kind"] == kind], "p_value_raw", "p_value")
        overall = [row for row in found if row["kind"] == ALL]
        steps = [{"p_value_raw": row.get("change_p_value")} for row in overall]
        adjust([row for row in found if row["kind"] == DAY] + steps, "p_value_raw", "p_value")
        for row, step in zip(overall, steps, strict=True):
            row["change_p_value"] = step["p_value"]
        yield from found


def _of_outcome(one: Measured, dimensions: dict[str, tuple[str, pl.Series]]) -> list[Row]:
    has_value, is_people = one.episodes["value"].is_not_null(), one.key["user_kind"] == "human"
    having, checked = one.episodes.filter(has_value), one.checked
    raw = having["value"].to_numpy()
    common = one.key | {
        "source": one.source,
        "is_rate": is_rate(raw),
        "lower_is_better": one.settings.lower_is_better,
        "is_corrected": checked is not None,
        "labels": one.labels,
        "reason": one.unchecked_because and f"it is not corrected: {one.unchecked_because}",
        "is_synthetic": bool(one.episodes["is_synthetic"].any()),
        "allows_for_topic": False,
        "is_shareable": True,
    }
    if checked:
        common |= {"agreement": checked.agreement, "chance_agreement": checked.by_chance}
        common |= {"labels_are_selected": checked.is_selected}
    overall = common | {"kind": ALL, "dimension": ALL, "group_name": ALL}
    if having.is_empty():
        return [overall | {"episodes": 0, "missing": len(has_value), "reason": "no episode has it yet"}]
    has_topics = dimensions.get(TOPIC, ("",))[0] == TAG
    topics = _codes(dimensions[TOPIC][1].filter(has_value).fill_null("")) if has_topics else np.zeros(len(raw), int)
    on_tasks = bool((having["task_id"] != "").all())
    sample = Sample(
        checked.values if checked else raw,
        having["task" if on_tasks and not is_people else "person"].to_numpy(),
        topics,
        having["task"].to_numpy() if on_tasks and is_people else None,
        is_rate(raw),
        checked is not None,
    )
    (everyone,) = _of_groups(one, sample, pl.repeat(ALL, len(has_value), eager=True), is_tested=False)
    found, overall = [], overall | everyone
    for name, (kind, groups) in dimensions.items():
        own = sample._replace(topics=np.zeros(len(raw), int)) if name == TOPIC else sample
        key = common | {"kind": kind, "dimension": name, "allows_for_topic": has_topics and name != TOPIC}
        found += [key | row for row in _of_groups(one, own, groups)]
    if DAY in dimensions and (days := dimensions[DAY][1].filter(has_value)).count():
        dated = days.drop_nulls()
        if step := change(sample.where(days.is_not_null().to_numpy()), _codes(dated)):
            first = date.fromisoformat(dated.unique().sort()[step.day])
            overall |= {"changed_on": first, "change": step.value, "change_p_value": step.p_value}
    if is_people:
        overall["is_shareable"] = everyone["participants"] >= MIN_GROUP
        withhold(found, having["person"], {name: groups.filter(has_value) for name, (_, groups) in dimensions.items()})
    return [overall, *found]


def _of_groups(one: Measured, sample: Sample, groups: pl.Series, is_tested: bool = True) -> Iterator[Row]:
    """`groups` has a place for every episode, and `sample` for those that have the outcome."""
    episodes = one.episodes.select("episode_id", "value", group_name=groups)
    value, worst = pl.col("value"), pl.col("value") * (-1 if one.settings.lower_is_better else 1)
    counts = (
        episodes.drop_nulls("group_name")
        .group_by("group_name")
        .agg(
            episodes=value.count(),
            missing=value.null_count(),
            raw_mean=value.mean(),
            examples=pl.col("episode_id").bottom_k_by(worst.fill_null(np.inf), EXAMPLES).head(value.count()),
        )
        .filter(pl.col("episodes") > 0)
        .sort("group_name")
    )
    if counts.is_empty():
        return
    names = episodes.drop_nulls("value")["group_name"]
    sample, codes = sample.where(names.is_not_null().to_numpy()), _codes(names.drop_nulls())
    kept = counts.with_row_index("code").sort("episodes", descending=True, maintain_order=True).head(MOST_GROUPS)
    # The rest become one group, which is left out: they still count among the others.
    places = np.full(counts.height, kept.height)
    places[kept["code"].to_numpy()] = np.arange(kept.height)
    figures, tests = means(sample, places[codes]), gaps(sample, places[codes]) if is_tested else None
    is_people = one.key["user_kind"] == "human"
    for at, row in enumerate(kept.drop("code").iter_rows(named=True)):
        estimate, people = figures[at]
        row["participants"] = people if is_people else None
        if is_people and is_tested and people < MIN_GROUP:
            yield row | {"raw_mean": None, "examples": None, "reason": TOO_FEW, "is_shareable": False}
        else:
            yield (
                row
                | spread(estimate, "mean")
                | ({"gap": tests[at].value, "p_value_raw": tests[at].p_value} if tests else {})
            )


def _codes(names: pl.Series) -> Array:
    """From 0, in the names' order."""
    return names.cast(pl.Enum(names.unique().sort())).to_physical().cast(pl.Int64).to_numpy()
