"""`outcome_calibration`: whether a simulator's conversations go as its customers' did."""

from collections.abc import Iterator

import polars as pl

from simgap.episode.frames import AGENT, SERIES, Row, is_human
from simgap.stats.outcome_difference import OutcomeDifference, paired, scale_of
from simgap.study.settings import Study
from simgap.warehouse.keys import PerSimulator
from simgap.warehouse.marts.common import adjust
from simgap.warehouse.marts.measured import Measured
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, label, low, number, rate

VERDICTS = CAN, CANNOT, UNDECIDED = "can_stand_in", "cannot_stand_in", "undecided"
FEWEST_PAIRS = 10
# Cohen's kappa under which a judge tells little.
LEAST_KAPPA = 0.2


class OutcomeCalibration(PerSimulator, name="marts.outcome_calibration", grain=[*SERIES, "outcome"]):
    """One row per benchmark, agent, simulator and outcome that it and people both have. Each customer's chat is paired
    with the simulations of its goal or task. A judge's answers are uncorrected on both sides."""

    outcome: str = column("The outcome's name.")
    source: str = column("The `log`, a `function` of the study, or its `judge`.")
    is_rate: bool = column("It is yes or no, so the means are shares.")
    pairs: int = count("People's chats that have it, and a simulation that does.")
    participants: int = count("People among the pairs. With under 5, no shared copy has the row.")
    missing: float = rate("The share of the simulator's episodes that lack it, errors included.")
    mean: float = number("The simulator's, over the pairs.")
    human_mean: float = number("People's.")
    gap: float = number("`mean` − `human_mean`.")
    ci_low: float = low("gap", number)
    ci_high: float = high("gap", number)
    p_value_raw: float = rate("For the hypothesis that `gap` is 0.")
    p_value: float = rate("The same, with Holm's correction over this simulator's outcomes.")
    margin: float = number("The study's, in the outcome's units.")
    verdict: str = column("By whether the interval is inside the margin or outside it, unless `reason`.", isin=VERDICTS)
    reason: str = label("What overrules the interval.")
    agreement: float = rate("The judge's with the labels, on people's chats. Null if it is unchecked.")
    example_episode_id: str = label("A simulation that went most unlike its chat. Null in a shared copy.")


@mart(OutcomeCalibration)
def rows(
    measured: list[Measured], conversations: pl.DataFrame, goal_pursuit: pl.DataFrame, study: Study
) -> Iterator[Row]:
    chats = conversations.filter(is_human, pl.col("task_id") != "").select(*AGENT, "episode_id", "task_id", "task")
    people = [one for one in measured if one.key["user_kind"] == "human"]
    found: dict[tuple[str, ...], list[Row]] = {}
    for ours in (one for one in measured if one.key["simulator"]):
        series = {name: ours.key[name] for name in SERIES}
        met = chats.filter(**{name: series[name] for name in AGENT})
        by_task = ours.episodes.drop_nulls("value").group_by("task_id", maintain_order=True)
        simulated = by_task.agg(simulated=pl.col("value").mean(), example=pl.col("episode_id").first())
        # Their chats may be stored under another benchmark than the pack that was made of them.
        theirs = [one for one in people if all(one.key[name] == ours.key[name] for name in ("agent", "outcome"))]
        parts = [
            (one, one.episodes.drop_nulls("value").drop("task", "task_id").join(met, on="episode_id")) for one in theirs
        ]
        if not (parts := [(one, part) for one, part in parts if part.height]):
            continue
        pairs = pl.concat(part for _, part in parts).join(simulated, on="task_id").sort("episode_id")
        if pairs.height:
            is_off = goal_pursuit.filter(**series)["off_goal"].any()
            row = _of_pairs(ours, parts[0][0], pairs, is_off, study.analysis.margin)
            found.setdefault(tuple(series.values()), []).append(series | row)
    for own in found.values():
        adjust(own, "p_value_raw", "p_value")
        yield from own


def _of_pairs(ours: Measured, theirs: Measured, pairs: pl.DataFrame, is_off_goal: bool, margin: float) -> Row:
    human, simulated = pairs["value"].to_numpy(), pairs["simulated"].to_numpy()
    scale, differences = scale_of(human), simulated - human
    found = paired(differences, pairs["task"].to_numpy(), pairs["person"].to_numpy(), scale)
    missing, checked = ours.episodes["value"].null_count() / ours.episodes.height, theirs.checked
    verdict, reason = _verdict(found, margin * scale), None
    if is_off_goal:
        verdict, reason = CANNOT, "it does not pursue its goal"
    elif pairs.height < FEWEST_PAIRS or not found:
        verdict, reason = UNDECIDED, f"it needs {FEWEST_PAIRS} pairs, of two customers and goals or more"
    elif verdict == CAN:
        doubts = {
            "it is the same in every customer's chat, so it shows nothing": human.min() == human.max(),
            f"{missing:.0%} of its episodes lack the outcome": missing > margin,
            "the judge agrees with the labels little more than by chance": checked
            and ours.settings.question
            and checked.agreement - checked.by_chance < LEAST_KAPPA * (1 - checked.by_chance),
        }
        if reason := next((doubt for doubt, holds in doubts.items() if holds), None):
            verdict = UNDECIDED
    return {
        "outcome": ours.key["outcome"],
        "source": ours.source,
        "is_rate": bool(pairs["value"].is_in([0.0, 1.0]).all() and ours.episodes["value"].is_in([0.0, 1.0]).all()),
        "pairs": pairs.height,
        "participants": pairs["person"].n_unique(),
        "missing": missing,
        "mean": simulated.mean(),
        "human_mean": human.mean(),
        "gap": differences.mean(),
        **({"ci_low": found.low, "ci_high": found.high, "p_value_raw": found.p_value} if found else {}),
        "margin": margin * scale,
        "verdict": verdict,
        "reason": reason,
        "agreement": checked.agreement if checked else None,
        "example_episode_id": pairs["example"][int((differences * (1 if differences.mean() > 0 else -1)).argmax())],
        "is_synthetic": bool(pairs["is_synthetic"].any() or ours.episodes["is_synthetic"].any()),
    }


def _verdict(found: OutcomeDifference | None, margin: float) -> str:
    if found and -margin <= found.low and found.high <= margin:
        return CAN
    return CANNOT if found and (found.low > margin or found.high < -margin) else UNDECIDED
