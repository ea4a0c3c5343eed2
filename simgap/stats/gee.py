"""Lost in Simulation's test of a disparity: a binomial GEE, clustered by participant.

The working correlation is independence. The covariance is Mancl and DeRouen's, with t and F tests:
the plain sandwich rejects too often on a few dozen people.
"""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, stdtr

from simgap.stats.intervals import Array, Estimate, t_quantile

# The sandwich estimator needs this many more people than there are coefficients.
MIN_SPARE_PEOPLE = 8


class Unfit(Exception):
    """The model cannot be fitted. The message says why, for a reader of the mart."""


class Coefficient(NamedTuple):
    log_odds: Estimate
    standard_error: float
    p_value: float


class Fit(NamedTuple):
    coefficients: dict[str, Coefficient]
    # For the hypothesis that they are all 0.
    joint_p_value: float
    people: int
    episodes: int


def fit_gee(
    success: Array,
    people: Array,
    terms: Mapping[str, Array],
    covariates: Mapping[str, Array],
    levels: Array,
    tasks: Array | None = None,
) -> Fit:
    """The log odds of each 0/1 column in `terms`, adjusted for categorical covariates of the person and for level.

    With `tasks`, every column of the person is centred within its task, so that only people who did the same task
    are compared. A coefficient for each task would do that too, but with a few episodes a task it inflates the rest.
    """
    keep = informative(success, [levels, *covariates.values()])
    if not keep.any():
        raise Unfit("level and covariates alone foretell every outcome")
    y, person = success[keep].astype(float), np.unique(people[keep], return_inverse=True)[1]
    task = np.zeros(len(y), int) if tasks is None else np.unique(tasks[keep], return_inverse=True)[1]

    def centred(column: Array) -> Array:
        return np.asarray(column - (np.bincount(task, column) / np.bincount(task))[task])

    of_person = [centred(column) for values in covariates.values() for column in _dummies(values[keep])]
    of_person = _independent([np.ones(len(y)), *of_person])
    nuisance = _independent([*of_person, *_dummies(levels[keep])])
    tested = [centred(column[keep].astype(float)) for column in terms.values()]
    if len(_independent([*nuisance, *tested])) < len(nuisance) + len(tested):
        raise Unfit("the groups cannot be told apart from their covariates, levels or tasks")
    count = int(person.max()) + 1
    spare = count - len(of_person) - len(tested)
    if spare < MIN_SPARE_PEOPLE:
        raise Unfit(f"{count} people are too few for {len(of_person) + len(tested)} coefficients")
    beta, covariance = _solve(y, np.column_stack([*tested, *nuisance]), person)
    beta, covariance = beta[: len(tested)], covariance[: len(tested), : len(tested)]
    if np.linalg.eigvalsh(covariance).min() < 1e-8:
        raise Unfit("outcomes vary too little between people to give a standard error")

    coefficients = {}
    for name, value, error, column in zip(terms, beta, np.sqrt(np.diag(covariance)), tested, strict=True):
        # A small group's own spread is all that its standard error rests on.
        freedom = min(spare, *(len(np.unique(person[side * column > 1e-9])) - 1 for side in (-1, 1)))
        if freedom < 1:
            raise Unfit("only one person of a group has episodes that tell anything")
        half = t_quantile(freedom + 1) * error
        p_value = 2 * float(stdtr(freedom, -abs(value) / error))
        coefficients[name] = Coefficient(Estimate(value, value - half, value + half), error, p_value)
    wald = float(beta @ np.linalg.solve(covariance, beta))
    return Fit(coefficients, float(fdtrc(len(tested), spare, wald / len(tested))), count, len(y))


def _solve(y: Array, design: Array, person: Array) -> tuple[Array, Array]:
    # Imported here, because it takes a second to import and most builds fit nothing.
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_estimating_equations import GEE
    from statsmodels.genmod.generalized_linear_model import GLM

    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            # Under independence this is already the solution, and the GEE's own iterations are slow.
            start = GLM(y, design, family=Binomial()).fit().params
            if np.abs(start).max() > 15:
                raise Unfit("a group always or never succeeds, so its log odds are infinite")
            fit = GEE(y, design, person, family=Binomial()).fit(start_params=start, cov_type="bias_reduced")
        except (np.linalg.LinAlgError, ValueError):
            fit = None
    if fit is None or not fit.converged or not np.isfinite(fit.cov_params()).all():
        raise Unfit("the fit did not converge")
    return np.asarray(fit.params), np.asarray(fit.cov_params())


def informative(success: Array, factors: list[Array]) -> Array:
    """Leave out categories whose outcome never varies. Their log odds are infinite, and they inform nothing else."""
    keep, coded = np.ones(len(success), bool), [np.unique(factor, return_inverse=True)[1] for factor in factors]
    while True:
        before = keep.sum()
        for code in coded:
            successes, size = np.bincount(code, keep & (success > 0)), np.bincount(code, keep)
            keep &= ((successes > 0) & (successes < size))[code]
        if keep.sum() == before:
            return keep


def _dummies(values: Array) -> list[Array]:
    return [(values == value).astype(float) for value in np.unique(values)[1:]]


def _independent(columns: list[Array]) -> list[Array]:
    """Each column that those before it do not already span."""
    kept, basis = [], np.empty((0, len(columns[0])))
    for column in columns:
        rest = column - (basis @ column) @ basis
        if (size := np.linalg.norm(rest)) > 1e-6:
            kept.append(column)
            basis = np.vstack([basis, rest / size])
    return kept
