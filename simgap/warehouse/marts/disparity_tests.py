"""The GEE for each attribute: over everyone, within each stratum of a crossing, and for the interaction."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from simgap.episode.frames import GROUP, Row
from simgap.episode.participants import CROSSED, MIN_GROUP, TOO_FEW
from simgap.stats.calibration import level_of
from simgap.stats.gee import Fit, Unfit, fit_gee, informative
from simgap.stats.intervals import Array
from simgap.study.settings import AnalysisSettings, Study
from simgap.warehouse.keys import PerAgent, PerGroup, Tested, WithTrustFlag
from simgap.warehouse.marts.common import ALL, adjust, in_every_reading, spread
from simgap.warehouse.marts.disparities import FEW_SHARED, large_enough, reference_of, share_enough
from simgap.warehouse.marts.panel import Panel, People
from simgap.warehouse.marts.step import mart
from simgap.warehouse.table import column, count, high, label, low, number, rate

KINDS = OVERALL, STRATUM, INTERACTION = "overall", "stratum", "interaction"
_UNANSWERED = ""
# Of people, on one task.
_MANY_EPISODES = 30


class DisparityTests(
    PerAgent,
    PerGroup,
    WithTrustFlag,
    Tested,
    name="marts.disparity_tests",
    grain=["benchmark", "agent", "kind", *GROUP, "stratum_attribute", "stratum"],
):
    """One row per test by a binomial GEE, clustered by participant: a group against its reference, overall or within
    a stratum, or a crossing's interaction. For people like these, compared within exactly these tasks."""

    kind: str = column("`overall`, `stratum` or `interaction`.", isin=KINDS)
    stratum_attribute: str = column("The second attribute of a crossing, or `all`.")
    stratum: str = column("Its value, or `all`.")
    adjusted_for: str = label("The covariates in the model.")
    levels_from: str = column("Whose success on a task sets its level.")
    participants: int = count("People in the fit.", null=True)
    episodes: int = count("Episodes in the fit. A level or covariate value of one outcome drops out.", null=True)
    beta: float = number("Log odds of success, group against reference. Null for an interaction.")
    ci_low: float = low("beta", number)
    ci_high: float = high("beta", number)
    standard_error: float = number("Of `beta`, with Mancl and DeRouen's correction.")
    odds_ratio: float = number("exp(`beta`).")
    p_value_raw: float = rate("For the hypothesis that `beta` is 0, or that it is the same in every stratum.")


@mart(DisparityTests, from_outcomes=True)
def rows(panels: list[Panel], participant_attributes: pl.DataFrame, study: Study) -> list[Row]:
    answers: dict[str, dict[str | None, str]] = {}
    for person, attribute, value in participant_attributes.select("participant_id", "attribute", "value").rows():
        answers.setdefault(attribute, {})[person] = value
    found = []
    for panel in panels:
        if panel.groups:
            of_agent = [panel.key | panel.groups[0].marks | row for row in _either_way(panel, answers, study)]
            adjust(of_agent, "p_value_raw", "p_value")
            found += of_agent
    adjust(found, "p_value_raw", "p_value_study")
    return found


def _either_way(panel: Panel, answers: dict[str, dict[str | None, str]], study: Study) -> Iterator[Row]:
    names = ("kind", *GROUP, "stratum_attribute", "stratum", "reference_group")
    first, *others = (
        {tuple(row.get(name) for name in names): row for row in _tests(one, answers, study.analysis)}
        for one in panel.readings
    )
    for key, row in first.items():
        readings = [row, *(other[key] for other in others if key in other)]
        yield in_every_reading(readings, "beta", "p_value_raw", "" if "beta" in row else None)


@dataclass(frozen=True)
class _Sample:
    """One entry a human episode."""

    people: People
    levels: Array
    answers: dict[str, Array]
    covariates: list[str]

    def where(self, keep: Array) -> "_Sample":
        answers = {name: values[keep] for name, values in self.answers.items()}
        return _Sample(self.people.where(keep), self.levels[keep], answers, self.covariates)

    def sizes(self, values: Array) -> Counter[str]:
        return Counter(values[np.unique(self.people.person, return_index=True)[1]].tolist())

    def fit(self, terms: dict[str, Array], about: tuple[str, ...], lower: dict[str, Array]) -> tuple[Fit | None, Row]:
        """`lower` are the main effects under an interaction."""
        covariates = self._covariates(about)
        row: Row = {"adjusted_for": ", ".join([*covariates, "level"])}
        try:
            success, task, person, _ = self.people
            fit = fit_gee(success, person, terms, lower | covariates, self.levels, task)
        except Unfit as error:
            return None, row | {"reason": str(error)}
        return fit, row | {"participants": fit.people, "episodes": fit.episodes}

    def without_odds(self, groups: dict[str, Array], about: tuple[str, ...]) -> dict[str, str]:
        """Those of these groups that have no finite log odds, each with why. One of them would spoil the whole fit."""
        success, person = self.people.success, self.people.person
        counted = informative(success, [self.levels, *self._covariates(about).values()])
        found: dict[str, str] = {}
        # Where nothing counts, no group is to blame, and the fit says so.
        for name, members in groups.items() if counted.any() else ():
            for which, rows in (("", members), (" that level and covariates do not foretell", members & counted)):
                if len(outcomes := np.unique(success[rows])) == 1:
                    ended = "succeeded" if outcomes[0] else "failed"
                    found.setdefault(name, f"every episode of {name}{which} {ended}, so its log odds are infinite")
            if len(np.unique(person[members & counted])) < 2:
                found.setdefault(name, f"level and covariates foretell the outcomes of nearly everyone in {name}")
        return found

    def _covariates(self, about: tuple[str, ...]) -> dict[str, Array]:
        covariates = {name: self._pooled(self.answers[name]) for name in self.covariates if name not in about}
        return {name: values for name, values in covariates.items() if len(set(values)) > 1}

    def _pooled(self, values: Array) -> Array:
        """A rare answer would have a coefficient of its own for a person or two."""
        return np.where(np.isin(values, [v for v, size in self.sizes(values).items() if size >= MIN_GROUP]), values, "")


def _tests(panel: Panel, answers: dict[str, dict[str | None, str]], analysis: AnalysisSettings) -> Iterator[Row]:
    people = panel.groups[0].people
    references = {name: reference_of(large_enough(groups), analysis) for name, groups in panel.attributes().items()}
    crossings = [pair for pair in analysis.crossings if CROSSED.join(pair) in references]
    covariates = [name for name in dict.fromkeys(analysis.covariates) if name in answers]
    columns = {
        name: np.array([answers[name].get(id_, _UNANSWERED) for id_ in panel.participant_ids])[people.person]
        for name in {*references, *covariates, *(name for pair in crossings for name in pair)} & answers.keys()
    }
    levels, levels_from = _levels(panel, people)
    sample, shared = _Sample(people, levels, columns, covariates), {"levels_from": levels_from}
    for attribute in (name for name in references if name in columns):
        key = shared | {"kind": OVERALL, "stratum_attribute": ALL, "stratum": ALL}
        yield from (key | row for row in _against_reference(sample, attribute, references[attribute]))
    for attribute, within in crossings:
        reference = references.get(attribute) or sample.sizes(columns[attribute]).most_common(1)[0][0]
        key = shared | {"stratum_attribute": within}
        for stratum in sorted(set(columns[within].tolist()) - {_UNANSWERED}):
            found = _against_reference(sample.where(columns[within] == stratum), attribute, reference)
            yield from (key | {"kind": STRATUM, "stratum": stratum} | row for row in found)
        key |= {"kind": INTERACTION, "attribute": attribute, "group_name": ALL, "stratum": ALL}
        yield key | _interaction(sample, attribute, within)


def _against_reference(sample: _Sample, attribute: str, reference: str | None) -> Iterator[Row]:
    sizes = sample.sizes(sample.answers[attribute])
    others = sorted(sizes.keys() - {_UNANSWERED, reference})
    large = [name for name in others if min(sizes[name], sizes[reference or _UNANSWERED]) >= MIN_GROUP and reference]
    pairs = {name: sample.where(np.isin(sample.answers[attribute], [reference or "", name])) for name in large}
    tested = [name for name, pair in pairs.items() if share_enough(pair.people, pair.answers[attribute] == name)]
    fitted, left_out = _with_odds(sample, attribute, [reference, *tested] if tested and reference else [])
    kept = [name for name in tested if name not in left_out]
    if reference in left_out and len(kept) > 1:
        # The others can still be compared, with the largest of them.
        instead = max(kept, key=sizes.__getitem__)
        row: Row = {"attribute": attribute, "group_name": reference, "reference_group": instead}
        yield row | {"reason": f"left out, and {instead} is the reference instead: {left_out[reference]}"}
        yield from _against_reference(sample.where(sample.answers[attribute] != reference), attribute, instead)
        return
    fit, outcome = None, dict[str, object]()
    if reference in left_out:
        outcome = {"reason": f"there is no reference to compare it with: {left_out[reference]}"}
    elif kept:
        fit, outcome = fitted.fit({name: fitted.answers[attribute] == name for name in kept}, (attribute,), {})
    for name in others:
        row = {"attribute": attribute, "group_name": name, "reference_group": reference}
        if name not in tested:
            yield row | {"reason": FEW_SHARED if name in large else f"{TOO_FEW} in it or in the reference group"}
        elif name in left_out:
            yield row | {"reason": f"left out: {left_out[name]}"}
        elif fit is None:
            yield row | outcome
        else:
            beta, error, p_value = fit.coefficients[name]
            figures = {"odds_ratio": math.exp(beta.value or 0), "standard_error": error, "p_value_raw": p_value}
            yield row | outcome | spread(beta, "beta") | figures


def _with_odds(sample: _Sample, attribute: str, names: list[str]) -> tuple[_Sample, dict[str, str]]:
    """The episodes of those groups that can be fitted, and why the others cannot. Losing one may leave another so."""
    left_out: dict[str, str] = {}
    while len(names := [name for name in names if name not in left_out]) > 1:
        sample = sample.where(np.isin(sample.answers[attribute], names))
        groups = {name: sample.answers[attribute] == name for name in names}
        if not (found := sample.without_odds(groups, (attribute,))):
            break
        left_out |= found
    return sample, left_out


def _interaction(sample: _Sample, attribute: str, within: str) -> Row:
    """Over the largest table whose every cell is large enough, and has both outcomes."""
    sides = [sorted(set(sample.answers[name].tolist()) - {_UNANSWERED}) for name in (attribute, within)]
    left_out = []
    while min(map(len, sides)) > 1:
        sample = sample.where(np.isin(sample.answers[attribute], sides[0]) & np.isin(sample.answers[within], sides[1]))
        first, second = sample.answers[attribute], sample.answers[within]
        cells = {(a, b): (first == a) & (second == b) for a, b in product(*sides)}
        unfit, why = [cell for cell, rows in cells.items() if sample.people.where(rows).size < MIN_GROUP], {}
        if not unfit:
            why = sample.without_odds({CROSSED.join(cell): rows for cell, rows in cells.items()}, (attribute, within))
            if not (unfit := [cell for cell in cells if CROSSED.join(cell) in why]):
                break
        blame = Counter((side, cell[side]) for cell in unfit for side in (1, 0))
        side, name = max(blame, key=lambda key: blame[key] / len(sides[1 - key[0]]))
        sides[side].remove(name)
        if why:
            cell = next(cell for cell in unfit if cell[side] == name)
            left_out.append(f"{name} is left out: {why[CROSSED.join(cell)]}")
    if min(map(len, sides)) < 2:
        needs = f"needs two groups in two strata, with {MIN_GROUP} people in each cell"
        return {"reason": "; ".join([needs, *left_out])}
    terms = {a + CROSSED + b: (first == a) & (second == b) for a, b in product(sides[0][1:], sides[1][1:])}
    if not all(share_enough(sample.people, cell) for cell in terms.values()):
        return {"reason": FEW_SHARED}
    fit, row = sample.fit(terms, (attribute, within), {attribute: first, within: second})
    return row | ({"p_value_raw": fit.joint_p_value, "reason": "; ".join(left_out) or None} if fit else {})


def _levels(panel: Panel, people: People) -> tuple[Array, str]:
    if (panel.levels[people.task] >= 0).all():
        return panel.levels[people.task], panel.reference.name if panel.reference else "all simulators"
    # A person's own outcome must not set the level that it is adjusted for.
    own = np.unique(people.person * len(panel.task_ids) + people.task, return_inverse=True)[1]
    successes = np.bincount(people.task, people.success)[people.task] - np.bincount(own, people.success)[own]
    others = np.bincount(people.task)[people.task] - np.bincount(own)[own]
    # Among many it hardly can. Leaving it out would then only part successes from failures at the edge of a level.
    is_common = np.bincount(people.task)[people.task] >= _MANY_EPISODES
    successes[is_common] = np.bincount(people.task, people.success)[people.task[is_common]]
    others[is_common] = np.bincount(people.task)[people.task[is_common]]
    return np.where(others > 0, level_of(successes.astype(int), np.maximum(others, 1)), -1), "other people"
