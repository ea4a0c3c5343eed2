"""Whether a batch's success rate has moved from that of earlier batches on the same tasks."""

from collections.abc import Iterator
from typing import NamedTuple

from simgap.stats.agent_difference import AgentDifference, paired
from simgap.stats.drift import Step, drift_in, step_between
from simgap.stats.looks import Looks
from simgap.stats.trials import Outcomes, Trials, total

# Earlier batches that a batch is compared with. A lasting shift stops being news after a week.
BASELINE = 7
# Earlier batches that show how much one differs from the next when nothing has changed.
MEMORY = 90


class Shift(NamedTuple):
    baseline_batches: int
    baseline_rate: float | None = None
    shift: float | None = None
    p_value: float | None = None

    def is_flagged(self, least: float, alpha: float) -> bool:
        return self.p_value is not None and self.p_value < alpha and abs(self.shift or 0) >= least - 1e-9


def shifts(outcomes: Outcomes, slots: int, joins_baseline: list[bool]) -> Iterator[Shift]:
    """For each batch. A shift must show both with errors left out and with them counted as failures."""
    ways = [outcomes.by_batch(slots, len(joins_baseline))]
    if outcomes.erred.any():
        ways.append(outcomes.with_errors_failed().by_batch(slots, len(joins_baseline)))
    earlier, steps = list[tuple[Trials, ...]](), list[Step | None]()
    for batch, joins in zip(zip(*ways, strict=True), joins_baseline, strict=True):
        baseline, drift = earlier[-BASELINE:], drift_in(steps[-MEMORY:])
        sides = zip(batch, zip(*baseline, strict=True), strict=False)
        readings = [one for ours, theirs in sides if (one := paired(ours, total(theirs), drift, 0, len(baseline)))]
        if len(readings) == len(ways):
            rate, shift = float(readings[0].theirs.rate.mean()), readings[0].on_these.value
            yield Shift(len(baseline), rate, shift, AgentDifference(readings, Looks()).p_value)
        else:
            yield Shift(len(baseline))
        if joins and batch[0].has.any():
            steps += [step_between(last[0], batch[0]) for last in earlier[-1:]]
            earlier.append(batch)
