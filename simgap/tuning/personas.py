"""A population of personas that covers how the training people write.

Each is the mean of several people's habits, told in fixed words. So nobody's own words or details can get into it.
"""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from simgap.scoring.behaviour.habits import COMPARED, LENGTH
from simgap.stats.likeness import FEWEST_IN_GROUP, Sample
from simgap.stats.two_sample import standardised
from simgap.study.settings import WEIGHT, Persona

# The most personas in each population that is tried.
SIZES = (3, 12)


def populations(people: Sample) -> list[list[Persona]]:
    people = people.written()
    if len(people.task) < 2:
        return []
    tree, found = linkage(standardised(people.whole()), "ward"), list[list[Persona]]()
    for size in SIZES:
        cluster = fcluster(tree, size, "maxclust")
        # Those too small to stand for more than a few people are pooled.
        small = [at for at in np.unique(cluster) if len(np.unique(people.person[cluster == at])) < FEWEST_IN_GROUP]
        cluster[np.isin(cluster, small)] = 0
        parts = (people.where(cluster == at) for at in np.unique(cluster))
        large = (part for part in parts if len(np.unique(part.person)) >= FEWEST_IN_GROUP)
        personas = [_described(part.whole().mean(axis=0)) | {WEIGHT: len(part.task)} for part in large]
        if personas and personas not in found:
            found.append(personas)
    return found


def _described(means: np.ndarray) -> Persona:
    of = dict(zip((LENGTH, *COMPARED), means.tolist(), strict=True))

    def one_of(*choices: tuple[bool, str]) -> str:
        return next(text for holds, text in choices if holds)

    manner = one_of((of["words"] < 8, "terse"), (of["words"] > 30, "wordy"), (True, "plain"))
    typing = (["starts in lower case"] if of["lower_case"] > 0.4 else []) + (
        ["leaves off the full stop"] if of["unpunctuated"] > 0.4 else []
    )
    typing += ["uses exclamation marks"] if of["exclamation"] > 0.3 else []
    courtesy = of["thanks"] + of["please"] + of["greeting"]
    return {
        "length": f"{manner}, about {max(1, round(of['words']))} words a message",
        "typing": ", ".join(typing) or "careful",
        "courtesy": one_of(
            (courtesy < 0.1, "no greetings, please or thanks"),
            (courtesy < 0.5, "seldom says please or thanks"),
            (True, "polite"),
        ),
        "questions": one_of(
            (of["question"] > 0.6, "mostly asks"),
            (of["question"] < 0.25, "tells, and seldom asks"),
            (True, "asks now and then"),
        ),
        "details": one_of(
            (of["turns"] > 1.5 and of["opening_words"] < 0.7 * of["words"], "slow to give details"),
            (of["uncertain"] > 0.15, "vague and unsure"),
            (True, "says what they want at once"),
        ),
        "patience": one_of(
            (of["pushback"] + of["emotional"] > 0.15, "impatient, and pushes back"),
            (of["pivot"] > 0.15, "changes their mind"),
            (True, "even-tempered"),
        ),
        "stays": f"for about {max(1, round(of['turns']))} of their own messages",
    }
