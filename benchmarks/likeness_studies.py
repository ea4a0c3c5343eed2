"""Studies with a known truth, put through the classifier test and through tuning. Shared with the test suite."""

import numpy as np

from benchmarks.decision_studies import recruited, shifted
from benchmarks.habit_studies import compared, real_chats
from benchmarks.studies import task_rates
from simgap.stats.intervals import ALPHA
from simgap.stats.lengths import by_conversation, lengths_of
from simgap.stats.likeness import CONDUCT, Sample, changes, distance, measures
from simgap.tuning.mix import best_mix, blended
from simgap.tuning.proof import verdict_of


def halves(rng, simulated_share=0.5, each=1):
    """Real people against each other. With `each`, every one of them has so many chats that are all alike."""
    chats = real_chats("oasst1")
    order, size = rng.permutation(len(chats.rows)), round(simulated_share * len(chats.rows))
    simulated, people = np.repeat(order[:size], each), np.repeat(order[size:], each)
    gap, named, _ = compared(chats.turns, chats.rows[people], chats.rows[simulated], people, simulated)
    return {
        "auc": gap["auc"],
        "false alarm": gap["p_value"] < ALPHA,
        "names a habit": bool(named),
        "covers": gap["ci_low"] <= 0.5 <= gap["ci_high"],
        "coverage": gap["coverage"],
    }


def sample(task, person=None, success=None, turns=None):
    success, nothing = np.full(len(task), np.nan) if success is None else success * 1.0, np.empty((len(task), 0))
    person = np.arange(len(task)) if person is None else person
    conduct = np.full((len(task), len(CONDUCT)), np.nan)
    lengths = np.zeros(len(task), int) if turns is None else lengths_of(turns)
    ngrams = by_conversation(np.empty((lengths.sum(), 0)), lengths)
    return Sample(task, person, success, success, ngrams if turns is None else turns, ngrams, nothing, conduct)


def mixed(rng, gaps, tasks=18, people=120, trials=10):
    """`tune --mix` over simulators that are off by `gaps`, with people who differ and do 4 tasks each."""
    rates, cells = task_rates(rng, tasks), np.repeat(np.arange(tasks), trials)
    # So that every gap can be reached.
    rates = 0.2 + 0.6 * rates
    theirs = recruited(rng, rates, np.arange(tasks), people, 4)
    everyone, share = sample(theirs.task, theirs.person, theirs.success), theirs.person / people
    members = {
        str(at): sample(cells, success=rng.random(len(cells)) < shifted(rates, gap)[cells])
        for at, gap in enumerate(gaps)
    }
    weights = best_mix(members, everyone.where(share < 0.5), everyone.where((share >= 0.5) & (share < 0.7)))
    baseline = min(members.values(), key=lambda one: distance(measures(everyone.where(share < 0.7), one)))
    return _verdicts(changes(everyone.where(share >= 0.7), blended(members, weights), baseline))


def rewritten(rng, before, after, gap=None, people=60):
    """A simulator that writes as other real people do, with every habit so many standard deviations higher.

    Each test person has one task. With `gap`, there are rewards too, and tuning leaves that gap as it was.
    """
    task, rates, real = np.arange(people), rng.uniform(0.2, 0.7, people), real_chats("oasst1").matrices
    spread = np.std([turns.mean(axis=0) for turns in real], axis=0)

    def side(rows, shift, gap):
        success = None if gap is None else rng.random(people) < rates + gap
        shifts, lengths = spread * rng.normal(shift, 0.5, (people, len(spread))), lengths_of(real[rows])
        turns = by_conversation(np.vstack(real[rows]) + np.repeat(shifts, lengths, axis=0), lengths)
        return sample(task, None, success, turns)

    theirs, first, second = rng.permutation(len(real))[: 3 * people].reshape(3, people)
    return _verdicts(changes(side(theirs, 0, gap and 0), side(first, after, gap), side(second, before, gap)))


def shortened(rng, before, after, shift=0.0, people=60):
    """STAR's people, and a simulator that is stopped after so many turns before tuning, and after. With `shift`, it
    writes that many more words a turn, both times."""
    real, task = real_chats("star").matrices, np.arange(people)
    more = shift * np.eye(real[0].shape[1])[0]

    def side(most, more):
        turns = [one[:most] + more for one in rng.choice(real, people)]
        return sample(task, turns=np.fromiter(turns, object))

    return _verdicts(changes(side(None, 0), side(after, more), side(before, more)))


def _verdicts(found):
    return {name: verdict_of(found, []) == name for name in ("better", "worse")}
