"""What `simgap tune` measured, and the people whom a tuned simulator must not be compared with."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

import polars as pl
from msgspec.structs import asdict

from simgap.episode.frames import Row, is_human
from simgap.stats.intervals import ALPHA
from simgap.store.people import forgotten_hash
from simgap.store.tunings import SPLITS, Method, Tunings, Verdict
from simgap.warehouse.keys import PerSimulator
from simgap.warehouse.marts.step import mart, shared
from simgap.warehouse.table import column, count, high, low, number, rate, signed

# The measures of which more is better.
HIGHER_IS_BETTER = ("coverage", "worst_group_coverage", "fidelity", "goal_overlap", "agent_order", "relevance")
# What the verdict is about. The first two each have a 2.5% chance of looking better by luck, and the others half that.
# Episodes have the first three, and next turns the AUC and the last two.
DECIDING = {"absolute_gap": ALPHA, "auc": ALPHA} | dict.fromkeys(("length_gap", "relevance", "leave_gap"), ALPHA / 2)
MEASURES = (
    "absolute_gap",
    "ece",
    "worst_group_gap",
    "auc",
    "ngram_auc",
    "length_gap",
    "early_stops",
    "leaves",
    "leave_gap",
    "no_reply",
    *HIGHER_IS_BETTER,
)


class TunedOn(NamedTuple):
    simulators: set[str]
    # Of the training and validation people.
    episode_ids: list[str]

    def unseen(self, episodes: pl.DataFrame, *simulators: str) -> pl.DataFrame:
        """Without the people that any of these simulators was tuned on."""
        if self.simulators.isdisjoint(simulators):
            return episodes
        return episodes.filter(~pl.col("episode_id").is_in(self.episode_ids))


class Tuning(PerSimulator, name="marts.tuning", grain=["simulator", "split", "measure"]):
    """One row per tuned simulator, split of the people, and measure, against the best simulator that went in. The rows
    are as they were when the test was scored. Only `test` rows are evidence: the search saw the other people."""

    baseline: str = column("The best of the simulators that went in, on the training and validation people.")
    method: str = column(
        "`mix`, `personas`, `prompt`, `examples`, or `test` for one made elsewhere.", isin=get_args(Method)
    )
    on_turns: bool = column("It was searched and tested on next turns of people's chats, and not on whole episodes.")
    split: str = column("`train`, `validation` or `test`.", isin=SPLITS)
    measure: str = column(
        f"Lower is better, except for {', '.join(f'`{m}`' for m in HIGHER_IS_BETTER)}. `leaves` should be as people's.",
        isin=MEASURES,
    )
    value: float = rate("The tuned simulator's.")
    baseline_value: float = rate("The baseline's, with the same people and tasks.")
    human_value: float = number("People's own, for `early_stops`, `fidelity`, `goal_overlap`, `leaves` and `no_reply`.")
    change: float = signed("`value` − `baseline_value`, for tasks and people like these.")
    ci_low: float = low("change", signed)
    ci_high: float = high("change", signed)
    people: int = count("People in the split.")
    verdict: str = column(
        "Of the whole tuning, from the test: `better`, `worse` or `cannot tell`.", isin=get_args(Verdict)
    )
    failed_checks: list[str] = column("The measures that show it to have got closer in a way that does not count.")
    test_use: int = count("Which use of this benchmark's test people it was, from 1. The verdict allows for that many.")


@mart(Tuning)
def rows(tunings: Tunings) -> Iterator[Row]:
    copied = "benchmark", "agent", "baseline", "method", "on_turns", "verdict", "failed_checks", "test_use"
    for tuning in tunings.done:
        key = {name: getattr(tuning, name) for name in copied} | {
            "simulator": tuning.name,
            "is_synthetic": tuning.is_synthetic,
        }
        yield from (key | asdict(one) | {"change": one.value - one.baseline_value} for one in tuning.measured)


@shared
def tuned_on(current: pl.DataFrame, tunings: Tunings) -> TunedOn:
    if not tunings.done:
        return TunedOn(set(), [])
    people = current.filter(is_human).select("episode_id", person=pl.coalesce("participant_id", "episode_id"))
    seen = [episode_id for episode_id, person in people.rows() if forgotten_hash(person) in tunings.seen]
    return TunedOn({tuning.name for tuning in tunings.done}, seen)
