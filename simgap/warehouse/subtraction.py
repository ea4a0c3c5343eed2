"""Whether sums and differences of groups' figures give those of a few people, as Africa's minus Kenya's may."""

from collections.abc import Collection, Sequence
from itertools import combinations

import numpy as np

from simgap.episode.participants import MIN_GROUP

# With more suspect cells than this, trying their combinations takes too long, and they count as exposed.
_MOST_TRIED = 24
_TINY = 1e-8


def exposing(everyone: Collection[str], groups: Sequence[set[str]]) -> list[int]:
    """The places of groups that, with everyone's total, single out under `MIN_GROUP` people. Empty if none do."""
    if not everyone or not groups:
        return []
    # People who are in the same groups cannot be told apart: they are a cell.
    member = np.array([[True, *(person in group for group in groups)] for person in everyone])
    cells, sizes = np.unique(member, axis=0, return_counts=True)
    basis, strengths, _ = np.linalg.svd(cells.astype(float), full_matrices=False)
    basis = basis[:, strengths > _TINY]
    # A combination that rests on k cells gives one of them a leverage of 1/k or more, and a sum gives that to each.
    suspect = np.flatnonzero((sizes < MIN_GROUP) & ((basis**2).sum(axis=1) >= 1 / MIN_GROUP))
    tried = (
        [suspect]
        if len(suspect) > _MOST_TRIED
        else (
            list(some)
            for k in range(1, MIN_GROUP)
            for some in combinations(suspect, k)
            if sizes[[*some]].sum() < MIN_GROUP
        )
    )
    for some in tried:
        unexplained, vectors = np.linalg.eigh(np.eye(len(some)) - basis[some] @ basis[some].T)
        if unexplained[0] < _TINY:
            target = np.zeros(len(cells))
            target[some] = vectors[:, 0]
            weights = np.linalg.lstsq(cells.astype(float), target)[0][1:]
            return np.flatnonzero(np.abs(weights) > _TINY).tolist()
    return []
