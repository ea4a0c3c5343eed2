"""Releases and nights whose truth is known, put through the code of the gate and the flags. Shared with the tests."""

import numpy as np

from benchmarks.mess import Mess, moved
from simgap.stats.agent_difference import agent_difference
from simgap.stats.drift import FOR_A_BASELINE, unchanged_around
from simgap.stats.gate import gate
from simgap.stats.looks import Looks, planned_looks
from simgap.stats.shift import BASELINE, shifts
from simgap.stats.trials import Outcomes

MARGIN, TRIALS, TIDY = 0.05, 5, Mess()


def release(rng, mess=TIDY, by=0.0, wobble=0.0, trials=(TRIALS,), early=True, change=None, earlier=0.0, share=False):
    """B is `by` from A on these tasks, or is what `change` makes of A's rates. With `share`, it loses the same share of
    its passes on every task. A's batches before its last were `earlier` from it, unseen. Each further number of
    `trials` is tried once the last has ended undecided."""
    rates = mess.rates(rng)
    new = change(rates) if change else rates * (1 + by / rates.mean()) if share else moved(rng, rates, by, wobble)
    stored, last = (
        mess.play(rng, one, TRIALS, mess.stored, [mess.outage] * 2) for one in (moved(rng, rates, earlier), rates)
    )
    a = Outcomes(*(np.where(last.batch == mess.stored - 1, *columns) for columns in zip(last, stored, strict=True)))
    pool = unchanged_around(a.by_batch(len(rates), mess.stored), mess.stored - 1, FOR_A_BASELINE)
    a = a._replace(batch=a.batch - pool.start).where(a.batch >= pool.start)
    b, size = mess.play(rng, new, trials[-1]), 0
    for designs, most in enumerate(trials, 1):
        sizes = planned_looks(len(rates), most) if early else [len(rates) * most]
        for size in [one for one in sizes if one > size]:
            found = agent_difference(
                b.where(slice(size)), a, Looks(tuple(sizes), size, designs), max(0, len(rates) - size)
            )
            verdict = found.verdict(MARGIN) if found else "undecided"
            outcome = gate(found, verdict, MARGIN, np.empty(0)).outcome if found else "undecided"
            if outcome != "undecided":
                break
        if outcome != "undecided":
            break
    return {
        "passes": outcome == "pass",
        "fails": outcome == "fail",
        "differs": verdict in ("better", "worse"),
        "better": verdict == "better",
        "episodes": size,
    }


def three_broken(rates):
    """B always fails the three tasks that A passes most."""
    return np.where(rates >= np.sort(rates)[-3], 1e-9, rates)


def year(rng, mess=TIDY, nights=365):
    """Nights on which nothing changes. The budget is one flag a year."""
    flags = _flags(mess, mess.play(rng, mess.rates(rng), TRIALS, nights), nights)
    return {"flags a year": 365 * float(np.mean(flags)), "flagged": float(np.mean(flags))}


def bad_night(rng, mess=TIDY, by=-0.1, nights=3 * BASELINE):
    rates = mess.rates(rng)
    before, last = mess.play(rng, rates, TRIALS, nights), mess.play(rng, moved(rng, rates, by), TRIALS)
    both = Outcomes(*map(np.concatenate, zip(before, last._replace(batch=last.batch + nights), strict=True)))
    return {"flagged": _flags(mess, both, nights + 1)[-1]}


def _flags(mess, played, nights):
    return [one.is_flagged(0.05, 1 / 365) for one in shifts(played, mess.tasks, [True] * nights)]
