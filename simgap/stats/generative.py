"""A made-up model of how an agent's capability θ and a group's traits give success. It rests on no data.

The three abilities and three traits are those named in a follow-up to Lost in Simulation, whose formulas are
unpublished. These are our own, and are not tuned to its figures.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

# The odds of a slip, for a user of no clarity and an agent that never accommodates, are 1 + this many times higher.
UNCLEAR = 8.0
# How closely people's proficiency and tolerance keep to their group's: a + b of a Beta distribution.
CONCENTRATION = 7.0
# The chance of a slip on each kind of request, for an agent of θ 0.5 and a perfectly clear user.
DIFFICULTIES = (0.03, 0.12, 0.2, 0.35, 0.6)


@dataclass(frozen=True)
class Traits:
    # How readily the agent understands them; whether they correct it again; whether they notice a slip.
    clarity: float
    tolerance: float
    proficiency: float

    def idealised(self, by: float) -> "Traits":
        """A simulator's version of them: each trait moved this share of the way to 1."""
        return Traits(*(value + by * (1 - value) for value in (self.clarity, self.tolerance, self.proficiency)))


@dataclass(frozen=True)
class Abilities:
    theta: float

    @property
    def following(self) -> float:
        return 0.7 + 0.29 * self.theta

    @property
    def recovery(self) -> float:
        return 1 / (1 + math.exp(-8 * (self.theta - 0.4)))

    @property
    def accommodation(self) -> float:
        return self.theta**2

    def slip_chance(self, difficulty: float, clarity: float) -> float:
        odds = difficulty / (1 - difficulty) * ((1 - self.following) / (1 - Abilities(0.5).following))
        odds *= 1 + UNCLEAR * (1 - clarity) * (1 - self.accommodation)
        return odds / (1 + odds)

    def success_chance(self, difficulty: float, user: Traits) -> float:
        """The agent slips; if it asks to confirm, the user may notice, and correct it until it recovers."""
        corrected = self.recovery / (1 - (1 - self.recovery) * user.tolerance)
        return 1 - self.slip_chance(difficulty, user.clarity) * (1 - self.following * user.proficiency * corrected)


def beta_shape(mean: float) -> tuple[float, float]:
    mean = min(max(mean, 1e-6), 1 - 1e-6)
    return CONCENTRATION * mean, CONCENTRATION * (1 - mean)


def simulated_success(theta: float, group: Traits, idealisation: float) -> float:
    """Over tasks of two requests, of every pair of difficulties."""
    return _task_success(Abilities(theta), group.idealised(idealisation))


@cache
def human_success(theta: float, group: Traits) -> float:
    """The same, over people who vary around their group's traits."""
    from scipy.special import betaincinv

    agent, quantiles = Abilities(theta), (np.arange(12) + 0.5) / 12
    tolerances, proficiencies = (betaincinv(*beta_shape(v), quantiles) for v in (group.tolerance, group.proficiency))
    # Every pair of the two at once.
    people = Traits(group.clarity, tolerances[:, None], proficiencies)  # type: ignore[arg-type]
    return float(np.mean(_task_success(agent, people)))


def _task_success(agent: Abilities, user: Traits) -> float:
    return (sum(agent.success_chance(difficulty, user) for difficulty in DIFFICULTIES) / len(DIFFICULTIES)) ** 2
