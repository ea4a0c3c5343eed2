from collections.abc import Iterator

import polars as pl

from simgap.episode.frames import GROUP, USER, Row
from simgap.scoring.behaviour.writing import STYLE
from simgap.stats.intervals import Difference, Estimate
from simgap.warehouse.keys import FromBatches, PerGroup, PerUser
from simgap.warehouse.marts.common import WHO, spread
from simgap.warehouse.marts.contrast import contrasts
from simgap.warehouse.marts.step import mart
from simgap.warehouse.marts.tuning import TunedOn
from simgap.warehouse.table import column, count, high, low, number

SHARES = tuple(name for name in STYLE if name.endswith(("_questions", "_politeness")))


class Style(PerUser, PerGroup, FromBatches, name="marts.style", grain=[*USER, *GROUP, "measure"]):
    """One row per benchmark, agent, user, group and statistic of a conversation. A simulator has a row for each group
    of people that it is compared with."""

    measure: str = column(
        "`turns` of the user; `tool_calls`; and for `user_` and `agent_`: `words` a turn, and the shares of turns with "
        "`questions` and with `politeness`.",
        isin=list(STYLE),
    )
    episodes: int = count("Conversations that have it.", null=True)
    value: float = number("Its mean over the user's own conversations. Estimates it for tasks and people like these.")
    ci_low: float = low("value", number)
    ci_high: float = high("value", number)
    human_value: float = number("In a simulator's row: the group's mean on the tasks that both have.")
    difference: float = number("Simulator − the group's people, on those tasks.")
    difference_ci_low: float = low("difference", number)
    difference_ci_high: float = high("difference", number)
    word_lists: str = column("The version of the word lists.")


@mart(Style)
def rows(described: pl.DataFrame, memberships: pl.DataFrame, tuned_on: TunedOn, word_lists: str) -> Iterator[Row]:
    spoken = described.filter(pl.col("words").is_not_null())
    for found in contrasts(spoken.select("episode_id", *WHO, **STYLE), list(STYLE), memberships, tuned_on):
        row = found.key | {"measure": found.measure, "episodes": found.episodes, "reason": found.reason}
        if mean := found.mean:
            row |= spread(mean.as_rate() if found.measure in SHARES else mean.as_amount(lowest=0), "value")
        if found.difference:
            row |= spread(change_in(found.measure, found.difference), "difference", "difference_")
        yield row | {"human_value": found.human_mean, "word_lists": word_lists}


def change_in(measure: str, difference: Difference) -> Estimate:
    return difference.estimate() if measure in SHARES else difference.as_amount()
