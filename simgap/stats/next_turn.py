"""Simulated turns against the real ones that they stand in for. Each array has a row for each such pair."""

from collections.abc import Iterator, Sequence

import numpy as np

from simgap.stats.intervals import Array, Difference, Estimate, mean_difference, widest
from simgap.stats.two_sample import PERMUTATIONS, TwoSample, design, tested

# Characters of a turn that count towards its relevance.
LONGEST = 2000


def paired_test(simulated: Array, real: Array, person: Array, seed: int = 0) -> TwoSample:
    """Can a classifier tell the sides by their features? The p-value is from swapping them, a person at a time."""
    person = np.tile(np.unique(person, return_inverse=True)[1], 2)
    is_simulated, people = np.arange(len(person)) < len(simulated), int(person.max()) + 1
    swapped = np.random.default_rng(seed).random((people, PERMUTATIONS)) < 0.5
    labels = np.column_stack([is_simulated, swapped[person] ^ is_simulated[:, None]]).astype(float)
    return tested(design(np.vstack([simulated, real])), labels, person, person, people)


def paired_habits(simulated: Array, real: Array, person: Array) -> Iterator[tuple[Estimate, float, float]]:
    """For each feature: the mean difference, how often the simulated turn has more, and a p-value that needs both.

    One pasted essay moves a mean, but a sentence quotes the means, which can be equal where the signs are not.
    """
    for apart in (simulated - real).T:
        means, signs = (mean_difference(one, person, unseen=0) for one in (apart, np.sign(apart)))
        # The signs allow for a habit that few turns show. A mean has no scale on which to do that again.
        p_values = (one.p_value() or 0.0 for one in (means._replace(episodes=10**9), signs))
        yield means.as_amount(), (1 + signs.value) / 2, max(p_values) if means.value * signs.value > 0 else 1.0


def relevance(simulated: Sequence[str], real: Sequence[str], chat: Array) -> Array:
    """For each real turn, the share of the simulator's turns in other chats that are further from it than its own.

    A turn that would do anywhere gains nothing, however like people's it is. NaN where there is no other chat.
    """
    if not len(chat):
        return np.empty(0)
    # Imported here, because it takes half a second.
    from sklearn.feature_extraction.text import TfidfVectorizer

    # By runs of letters, so that it holds for inflected words and for scripts without spaces.
    words = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
    vectors = words.fit_transform([text[:LONGEST] for text in (*real, *simulated)])
    nearness = (vectors[: len(real)] @ vectors[len(real) :].T).toarray().round(9)
    own, is_rival = np.diag(nearness)[:, None], chat[:, None] != chat
    wins = ((nearness < own) & is_rival).sum(axis=1) + ((nearness == own) & is_rival).sum(axis=1) / 2
    return np.asarray(wins / np.where(is_rival.any(axis=1), is_rival.sum(axis=1), np.nan))


def leaving_gap(left: Array, people_left: Array, is_unanswered: Array, person: Array) -> tuple[Estimate, float | None]:
    """The simulator's rate minus people's, and its p-value. Both hold whether or not those who wrote last had left."""
    readings: list[Difference] = [
        mean_difference(left.astype(float) - theirs, person) for theirs in (people_left, people_left | is_unanswered)
    ]
    if (p_values := [one.p_value() for one in readings])[0] is None:
        return readings[0].estimate(), None
    agree = readings[0].value * readings[1].value > 0
    return widest([one.estimate() for one in readings]), max(p or 0.0 for p in p_values) if agree else 1.0
