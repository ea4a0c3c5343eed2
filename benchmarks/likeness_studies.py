"""Studies with a known truth, put through the classifier test and through tuning. Shared with the test suite."""

import gzip
import json
from pathlib import Path

import numpy as np

from benchmarks.decision_studies import recruited, shifted
from benchmarks.studies import task_rates
from simgap.behaviour.features import message_frame
from simgap.behaviour.habits import HABITS
from simgap.behaviour.words import load_word_lists
from simgap.behaviour.writing import writing
from simgap.formats.episodes import read_record
from simgap.marts.behaviour_gap import differences
from simgap.stats.intervals import ALPHA
from simgap.stats.likeness import CONDUCT, Sample, changes, distance, measures
from simgap.stats.two_sample import Conversations, coverage, two_sample_test
from simgap.tuning.mix import best_mix, blended
from simgap.tuning.proof import verdict_of

CHATS = Path(__file__).resolve().parents[2] / "shared" / "people" / "oasst1.jsonl.gz"


def real_habits(path=CHATS):
    """A row of `core.writing` for each real chat."""
    with gzip.open(path, "rt", encoding="utf-8") as file:
        episodes = [read_record(json.loads(line) | {"task_id": at}) for at, line in enumerate(file)]
    return writing(message_frame(episodes), load_word_lists().lists).select(*HABITS).to_numpy()


def halves(rng, habits, simulated_share=0.5, each=1):
    """Real people against each other. With `each`, every one of them has so many chats that are all alike."""
    is_simulated = rng.permutation(len(habits)) < simulated_share * len(habits)
    rows = np.repeat(np.arange(len(habits)), each)
    found = Conversations(habits[rows], is_simulated[rows], rows, rows)
    (auc, low, high), p_value = two_sample_test(found)
    return {
        "auc": auc,
        "false alarm": p_value < ALPHA,
        "names a habit": differences(found)[0]["p_value"] < ALPHA,
        "covers": low <= 0.5 <= high,
        "coverage": coverage(found),
    }


def sample(task, person=None, success=None, habits=None):
    success, nothing = np.full(len(task), np.nan) if success is None else success * 1.0, np.empty((len(task), 0))
    person = np.arange(len(task)) if person is None else person
    conduct = np.full((len(task), len(CONDUCT)), np.nan)
    return Sample(task, person, success, success, nothing if habits is None else habits, nothing, nothing, conduct)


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


def rewritten(rng, habits, before, after, gap=None, people=60):
    """A simulator that writes as other real people do, with every habit so many standard deviations higher.

    Each test person has one task. With `gap`, there are rewards too, and tuning leaves that gap as it was.
    """
    task, rates = np.arange(people), rng.uniform(0.2, 0.7, people)

    def side(rows, shift, gap):
        success = None if gap is None else rng.random(people) < rates + gap
        return sample(
            task, None, success, habits[rows] + habits.std(axis=0) * rng.normal(shift, 0.5, habits[rows].shape)
        )

    theirs, first, second = rng.permutation(len(habits))[: 3 * people].reshape(3, people)
    return _verdicts(changes(side(theirs, 0, gap and 0), side(first, after, gap), side(second, before, gap)))


def _verdicts(found):
    return {name: verdict_of(found, []) == name for name in ("better", "worse")}
