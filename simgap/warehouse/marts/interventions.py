"""What changes when a simulator departs from its baseline."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from simgap.episode.frames import GROUP, SERIES, Row
from simgap.episode.participants import TOO_FEW
from simgap.scoring.behaviour.writing import STYLE
from simgap.stats import resampling
from simgap.stats.calibration import LEVELS, level_of
from simgap.stats.intervals import Array, Estimate, mean_difference
from simgap.study.settings import Study
from simgap.warehouse.keys import FromBatches, PerGroup, PerSimulator
from simgap.warehouse.marts.common import spread, task_slots
from simgap.warehouse.marts.contrast import EVERYONE, task_means
from simgap.warehouse.marts.panel import Group, Panel, Runs, merged
from simgap.warehouse.marts.step import mart
from simgap.warehouse.marts.style import change_in
from simgap.warehouse.marts.usi import Sample
from simgap.warehouse.table import column, count, high, low, number

MEASURES = ("success", "ece", "usi", *STYLE)


class Interventions(
    PerSimulator, PerGroup, FromBatches, name="marts.interventions", grain=[*SERIES, "measure", *GROUP]
):
    """One row per benchmark, agent, simulator that names a baseline, and measure; for ECE, per group too. Both are
    taken on the tasks that they share, and intervals are for tasks and people like these."""

    measure: str = column(
        "`success` as in `marts.simulator_pairs`, `ece` at equal trials, `usi`, or one of `marts.style`.", isin=MEASURES
    )
    baseline: str = column("The simulator that it departs from.")
    only_retries: bool = column("It differs from that only in `retry_faults`, so the change is what faults had done.")
    tasks: int = count("Tasks compared.")
    value: float = number("The simulator's figure.")
    baseline_value: float = number("The baseline's.")
    change: float = number("`value` − `baseline_value`.")
    ci_low: float = low("change", number)
    ci_high: float = high("change", number)
    beyond_noise: bool = column("The interval leaves out 0. Not adjusted across rows.", null=True)


@mart(Interventions)
def rows(
    panels: list[Panel], simulator_pairs: pl.DataFrame, usi_samples: list[Sample], described: pl.DataFrame, study: Study
) -> Iterator[Row]:
    for panel in panels:
        for name, runs in panel.simulators.items():
            declared = study.simulators.get(name)
            if not (declared and declared.baseline):
                continue
            key = panel.key | EVERYONE | runs.source | {"simulator": name, "baseline": declared.baseline}
            key |= {"only_retries": declared.only_retries(study.simulators.get(declared.baseline))}
            baseline = panel.simulators.get(declared.baseline)
            if baseline is None or not (runs.has & baseline.has).any():
                yield key | {"measure": "success", "tasks": 0, "reason": "the baseline has no episodes on its tasks"}
                continue
            key |= merged(runs.source, baseline.source)
            yield key | _success(simulator_pairs, panel, runs, baseline)
            for group in panel.as_evidence_on(runs, baseline).groups:
                if found := _ece(panel, group, runs, baseline):
                    yield key | group.key | merged(key, group.marks) | found
            for found in _usi(usi_samples, panel, name, baseline.name):
                yield key | merged(key, panel.groups[0].marks) | found
            yield from (key | found for found in _style(described, panel, name, baseline.name))


def _row(measure: str, tasks: int, values: tuple[float, float], change: Estimate) -> Row:
    row = {"measure": measure, "tasks": tasks, "value": values[0], "baseline_value": values[1]}
    beyond = None if change.low is None or change.high is None else change.low > 0 or change.high < 0
    return row | spread(change, "change") | {"beyond_noise": beyond}


def _success(pairs: pl.DataFrame, panel: Panel, runs: Runs, baseline: Runs) -> Row:
    found = pairs.filter(**panel.key, simulator=runs.name, other_simulator=baseline.name)
    change, common = Estimate(*found.select("difference", "ci_low", "ci_high").row(0)), runs.has & baseline.has
    return _row("success", common.sum(), (runs.rate[common].mean(), baseline.rate[common].mean()), change)


def _ece(panel: Panel, group: Group, runs: Runs, baseline: Runs) -> Row | None:
    """At equal trials, since ECE falls as they rise."""
    trials, reference = np.minimum(runs.episodes, baseline.episodes), panel.reference
    people = group.people.where(((trials > 0) & (reference.has if reference else True))[group.people.task])
    if not people.episodes:
        return None
    done, task = np.unique(people.task, return_inverse=True)
    if group.too_small(people):
        return {"measure": "ece", "tasks": len(done), "reason": TOO_FEW}
    person = np.unique(people.person, return_inverse=True)[1]
    weights = resampling.counts(len(done), seed=0)[:, task]
    weights *= np.where(people.has_id, resampling.counts(people.size, seed=1)[:, person], 1)

    def ece(side: Runs) -> Array:
        successes, size = side.first(trials)[people.task], trials[people.task]
        counts = (reference.successes[people.task], reference.episodes[people.task]) if reference else (successes, size)
        surplus = (successes / size - people.success)[:, None] * (level_of(*counts)[:, None] == np.arange(LEVELS))
        total = weights.sum(axis=1)
        return np.asarray(np.abs(weights @ surplus).sum(axis=1) / np.where(total > 0, total, np.nan))

    now, before = ece(runs), ece(baseline)
    change = resampling.around(now - before, min(len(done), people.size), -1, 1)
    return _row("ece", len(done), (now[0], before[0]), change)


def _usi(samples: list[Sample], panel: Panel, *names: str) -> Iterator[Row]:
    for sample in filter(None, (one.as_evidence_on(*names) for one in samples if one.key == panel.key)):
        sides = [sample.simulators[name] for name in names]
        tasks = sides[0].has & sides[1].has & sample.people.has
        if scores := [score for side in sides if (score := sample.score(side, tasks))]:
            # Of the same terms on both sides.
            surveyed = not any(np.isnan(score.evaluation[0]) for score in scores)
            now, before = (score.total(surveyed) for score in scores)
            if not np.isnan(now[0] - before[0]):
                change = resampling.around(now - before, sample.clusters(tasks), -100, 100)
                yield _row("usi", tasks.sum(), (now[0], before[0]), change)


def _style(described: pl.DataFrame, panel: Panel, *names: str) -> Iterator[Row]:
    spoken = described.filter(pl.col("words").is_not_null(), **panel.key)
    sides = [spoken.filter(simulator=name) for name in names]
    tasks, episodes = task_slots(described), min(side.height for side in sides)
    now, before = (task_means(side, list(STYLE.values()), tasks).T for side in sides)
    for measure, ours, theirs in zip(STYLE, now, before, strict=True):
        if len(common := np.flatnonzero(~np.isnan(ours - theirs))):
            change = change_in(measure, mean_difference((ours - theirs)[common], common, None, episodes, unseen=0))
            yield _row(measure, len(common), (ours[common].mean(), theirs[common].mean()), change)
