"""Whether simulators given a group's persona show the disparity that the group's people do."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from simgap._util.jsontext import parse
from simgap.episode.frames import GROUP, SERIES, Row
from simgap.episode.participants import CROSSED, TOO_FEW, age_band, attribute_name
from simgap.stats.disparity import compare_groups, in_both
from simgap.stats.intervals import ALPHA
from simgap.study.settings import AnalysisSettings, Study
from simgap.warehouse.keys import PerAgent, PerGroup, WithTrustFlag
from simgap.warehouse.marts.common import adjust, in_every_reading, spread
from simgap.warehouse.marts.disparities import enough_in_common, large_enough, reference_of, same_answer, side_by_side
from simgap.warehouse.marts.panel import Group, Panel, Runs, merged, pooled
from simgap.warehouse.marts.step import mart, shared
from simgap.warehouse.table import column, count, high, label, low, rate, signed

VERDICTS = MATCHES, DIFFERS, UNDECIDED = "matches", "differs", "undecided"


class Setup(NamedTuple):
    """How a simulator was set up."""

    series: tuple[str, ...]
    # Its baseline, or else its model. Personas are compared within a family.
    family: str
    model: str | None
    persona: dict[str, str]

    def plays(self, group: Group) -> bool:
        answers = [self.persona.get(name) for name in group.key["attribute"].split(CROSSED)]
        return all(answers) and same_answer(CROSSED.join(map(str, answers)), group.key["group_name"])


@shared
def setups(current: pl.DataFrame, players: pl.DataFrame, study: Study) -> Iterator[Setup]:
    """What was stored with its episodes comes before what study.toml says today."""
    used = players.filter("scored", role="user").join(current, on="episode_id", how="semi")
    stored = {tuple(key): parse(text) for *key, text in used.group_by(SERIES).agg(pl.col("settings").min()).rows()}
    for series in current.drop_nulls("simulator").select(SERIES).unique().sort(SERIES).rows():
        declared = study.simulators.get(series[-1])
        settings = stored.get(series) or (declared.model_dump() if declared else {})
        persona = {attribute_name(name): str(value).strip() for name, value in settings.get("persona", {}).items()}
        with suppress(KeyError, ValueError):
            persona["age"] = age_band(persona["age"])
        model = settings.get("model")
        yield Setup(series, (declared and declared.baseline) or model or "recorded", model, persona)


class PersonaDisparities(
    PerAgent, PerGroup, WithTrustFlag, name="marts.persona_disparities", grain=["benchmark", "agent", "family", *GROUP]
):
    """One row per benchmark, agent, family of persona simulators and group that one of them plays. Gaps are taken
    within each task, for tasks and people like these."""

    family: str = column("The simulators' `baseline`, or else their model.")
    reference_group: str = label("The group that this one is compared with.")
    simulators: str = column("The simulators that play the group, then those that play the reference.")
    human_episodes: int = count("Both groups' scored episodes on the tasks that all four sides have.", null=True)
    simulated_episodes: int = count("The simulators' episodes on them.", null=True)
    tasks: int = count("Those tasks.", null=True)
    participants: int = count("People among them.", null=True)
    human_gap: float = signed("Group − reference success, for people.")
    human_ci_low: float = low("human_gap", signed)
    human_ci_high: float = high("human_gap", signed)
    simulated_gap: float = signed("The same for their personas.")
    simulated_ci_low: float = low("simulated_gap", signed)
    simulated_ci_high: float = high("simulated_gap", signed)
    difference: float = signed("`simulated_gap` − `human_gap`.")
    ci_low: float = low("difference", signed)
    ci_high: float = high("difference", signed)
    p_value_raw: float = rate("For the hypothesis that `difference` is 0.")
    p_value: float = rate("`p_value_raw` after Holm's correction over this family's rows for this agent.")
    verdict: str = label("`matches` within the study's margin, `differs` beyond noise, or `undecided`.", VERDICTS)


@mart(PersonaDisparities)
def rows(panels: list[Panel], setups: list[Setup], study: Study) -> Iterator[Row]:
    margin = study.analysis.margin
    for panel in panels:
        ours = [c for c in setups if c.persona and c.series[:2] == tuple(panel.key.values())]
        for family in sorted({setup.family for setup in ours}):
            members = [setup for setup in ours if setup.family == family and setup.series[-1] in panel.simulators]
            found: list[Row] = [
                panel.key | {"family": family} | row
                for groups in panel.attributes().values()
                for row in _compared(panel, members, groups, study.analysis)
            ]
            adjust(found, "p_value_raw", "p_value")
            for row in found:
                if row["p_value"] is not None:
                    within = -margin <= row["ci_low"] and row["ci_high"] <= margin
                    row["verdict"] = MATCHES if within else DIFFERS if row["p_value"] < ALPHA else UNDECIDED
            yield from found


def _compared(
    panel: Panel, members: list[Setup], groups: dict[str, Group], analysis: AnalysisSettings
) -> Iterator[Row]:
    players = {name: [panel.simulators[c.series[-1]] for c in members if c.plays(g)] for name, g in groups.items()}
    played = {name: group for name, group in groups.items() if players[name]}
    reference = reference_of(large_enough(played), analysis)
    for name, group in played.items():
        if name == reference:
            continue
        sides = players[name], players[reference] if reference else []
        row = group.key | merged(panel.groups[0].marks, *(runs.source for side in sides for runs in side))
        row |= {"reference_group": reference, "simulators": ", ".join(runs.name for side in sides for runs in side)}
        if not reference:
            yield row | {"reason": TOO_FEW}
            continue
        readings = []
        for one in panel.readings:
            theirs, (first, second) = one.attributes()[group.key["attribute"]], sides
            runs = [one.simulators[r.name] for r in first], [one.simulators[r.name] for r in second]
            readings.append(_gaps(one, theirs[name], theirs[reference], runs))
        yield row | in_every_reading(readings, "difference", "p_value_raw", "")


def _gaps(panel: Panel, group: Group, reference: Group, sides: tuple[list[Runs], list[Runs]]) -> Row:
    (successes, episodes), (reference_successes, reference_episodes) = (pooled(side, panel) for side in sides)
    both, in_group = side_by_side(group.people, reference.people)
    keep = ((episodes > 0) & (reference_episodes > 0))[both.task] & in_both(both.task, in_group)
    both, in_group = both.where(keep), in_group[keep]
    if not enough_in_common(both, in_group, both.task):
        return {"reason": f"{TOO_FEW} on the tasks that both groups and both personas have"}
    task = both.task
    predicted = np.where(
        in_group, successes[task] / episodes[task], reference_successes[task] / reference_episodes[task]
    )
    human, simulated, difference = (
        found.adjusted_gap
        for values in (both.success, predicted, predicted - both.success)
        if (found := compare_groups(values, task, both.person, in_group, task))
    )
    done = np.unique(task)
    scarcer = int(min(episodes[done].sum(), reference_episodes[done].sum(), human.episodes))
    difference = difference._replace(episodes=scarcer)
    return {
        **both.sizes(),
        **spread(human.estimate(), "human_gap", "human_"),
        **spread(simulated._replace(episodes=scarcer).estimate(), "simulated_gap", "simulated_"),
        **spread(difference.estimate(), "difference"),
        "simulated_episodes": int((episodes + reference_episodes)[done].sum()),
        "p_value_raw": difference.p_value(),
    }
