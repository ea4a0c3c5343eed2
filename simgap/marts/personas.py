"""Whether simulators given a group's persona show the disparity that the group's people do."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from simgap.jsontext import parse
from simgap.marts.disparities import enough_in_common, large_enough, reference_of, same_answer, side_by_side
from simgap.marts.facts import CROSSED, SERIES, TOO_FEW, Facts, Row, adjust, spread
from simgap.marts.panel import Group, Panel, Runs, merged, panels, pooled
from simgap.participants import age_band, attribute_name
from simgap.stats.disparity import compare_groups, in_both
from simgap.stats.intervals import ALPHA

VERDICTS = MATCHES, DIFFERS, UNDECIDED = "matches", "differs", "undecided"


class Cast(NamedTuple):
    """How a simulator was set up."""

    series: tuple[str, ...]
    # Its baseline, or else its model. Personas are compared within a family.
    family: str
    model: str | None
    persona: dict[str, str]

    def plays(self, group: Group) -> bool:
        answers = [self.persona.get(name) for name in group.key["attribute"].split(CROSSED)]
        return all(answers) and same_answer(CROSSED.join(map(str, answers)), group.key["group_name"])


def casts(facts: Facts) -> Iterator[Cast]:
    """What was stored with its episodes comes before what study.toml says today."""
    used = facts.players.filter("scored", role="user").join(facts.current, on="episode_id", how="semi")
    stored = {tuple(key): parse(text) for *key, text in used.group_by(SERIES).agg(pl.col("settings").min()).rows()}
    for series in facts.current.drop_nulls("simulator").select(SERIES).unique().sort(SERIES).rows():
        declared = facts.study.simulators.get(series[-1])
        settings = stored.get(series) or (declared.model_dump() if declared else {})
        persona = {attribute_name(name): str(value).strip() for name, value in settings.get("persona", {}).items()}
        with suppress(KeyError, ValueError):
            persona["age"] = age_band(persona["age"])
        model = settings.get("model")
        yield Cast(series, (declared and declared.baseline) or model or "recorded", model, persona)


def rows(facts: Facts) -> Iterator[Row]:
    margin = facts.study.analysis.margin
    for panel in facts.once(panels):
        ours = [c for c in facts.once(casts) if c.persona and c.series[:2] == tuple(panel.key.values())]
        for family in sorted({cast.family for cast in ours}):
            members = [cast for cast in ours if cast.family == family and cast.series[-1] in panel.simulators]
            found: list[Row] = [
                panel.key | {"family": family} | row
                for groups in panel.attributes().values()
                for row in _compared(facts, panel, members, groups)
            ]
            adjust(found, "p_value_raw", "p_value")
            for row in found:
                if row["p_value"] is not None:
                    within = -margin <= row["ci_low"] and row["ci_high"] <= margin
                    row["verdict"] = MATCHES if within else DIFFERS if row["p_value"] < ALPHA else UNDECIDED
            yield from found


def _compared(facts: Facts, panel: Panel, members: list[Cast], groups: dict[str, Group]) -> Iterator[Row]:
    players = {name: [panel.simulators[c.series[-1]] for c in members if c.plays(g)] for name, g in groups.items()}
    played = {name: group for name, group in groups.items() if players[name]}
    reference = reference_of(large_enough(played), facts.study.analysis)
    for name, group in played.items():
        if name == reference:
            continue
        sides = players[name], players[reference] if reference else []
        row = group.key | merged(panel.groups[0].marks, *(runs.source for side in sides for runs in side))
        row |= {"reference_group": reference, "simulators": ", ".join(runs.name for side in sides for runs in side)}
        yield row | (_gaps(panel, group, played[reference], sides) if reference else {"reason": TOO_FEW})


def _gaps(panel: Panel, group: Group, reference: Group, sides: tuple[list[Runs], list[Runs]]) -> Row:
    (successes, episodes), (reference_successes, reference_episodes) = (pooled(side, panel) for side in sides)
    both, in_group = side_by_side(group.people, reference.people)
    keep = ((episodes > 0) & (reference_episodes > 0))[both.task] & in_both(both.task, in_group)
    both, in_group = both.where(keep), in_group[keep]
    if not enough_in_common(both, in_group, both.task):
        return {"reason": f"{TOO_FEW} on the tasks that both groups and both personas have"}
    task = both.task
    foretold = np.where(
        in_group, successes[task] / episodes[task], reference_successes[task] / reference_episodes[task]
    )
    human, simulated, difference = (
        found.adjusted_gap
        for values in (both.success, foretold, foretold - both.success)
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
