"""How a run went, in the words that the terminal and Prefect's UI both show."""

import shlex
from collections.abc import Iterator, Sequence

from msgspec import Struct
from prefect import get_run_logger

from simgap._util.figures import dollars
from simgap._util.plain_text import safe
from simgap.episode import Usage
from simgap.errors import SimgapError
from simgap.report.findings.alerts import Alerts
from simgap.report.findings.markdown import escaped
from simgap.report.findings.summary import Summary
from simgap.scoring.judge.runner import Judged
from simgap.simulation.dispatcher import Tally
from simgap.simulation.preflight import ModelCheck
from simgap.simulation.simulate import Simulated
from tasks.stage import show_in_prefect


class Outcome(Struct):
    simulated: Simulated | None = None
    checks: list[ModelCheck] = []
    judged: Judged | None = None
    summary: Summary | None = None
    alerts: Alerts | None = None
    build_failure: str | None = None
    # The agents whose results do not use the batch that was run.
    unused_by: list[str] = []
    is_scratch: bool = False
    # Of a backfill of several nights, in place of `simulated`.
    nights: list[Simulated] = []
    nights_not_reached: int = 0
    left_out: list[str] = []
    # Of `compare --run` and `tune`, which print no headlines. `tune` gives its search's cost itself.
    spent: list[Tally | Judged] = []

    @property
    def batches(self) -> list[Simulated]:
        return [self.simulated] if self.simulated else self.nights

    @property
    def interrupted(self) -> bool:
        return any(run.tally.interrupted for run in self.batches) or bool(self.judged and self.judged.interrupted)

    def headlines(self) -> Iterator[str]:
        if any(check.player.usage.calls for check in self.checks):
            yield f"Checked {len(self.checks)} new models first. Cost: {_cost(cost_of_checks(self.checks))}."
        for run in self.batches:
            done = f"Batch {run.batch}: {run.planned - run.missing:,} of {run.planned:,} {run.unit} done"
            if run.done_before == run.planned:
                yield f"{done}. Nothing was missing" + (
                    "." if self.judged or self.nights else ", so no model was called."
                )
            else:
                yield f"{done}, {run.tally.scored:,} of them in this run. Cost of this run: {_cost(run.tally)}."
        if resumed := sum(run.tally.resumed for run in self.batches):
            yield f"{resumed:,} conversations went on from their last stored turn."
        if restarted := sum(run.tally.restarted for run in self.batches):
            why = "a side keeps state of its own, or a fresh backend answered otherwise"
            yield f"{restarted:,} conversations that were under way started again: {why}."
        if self.simulated and self.unused_by:
            batch, agent = self.simulated.batch, self.unused_by[0]
            why = "is a scratch one" if self.is_scratch else "is not the one that leads"
            command = shlex.join(["simgap", "compare", agent, f"{agent}@{batch}"])
            yield f"Batch {batch} {why}, so the results do not use it. `{command}` sets it beside them."
        if tallies := [night.tally for night in self.nights]:
            episodes = sum(tally.scored for tally in tallies)
            yield f"Over all nights: {episodes:,} new episodes. Cost: {_cost(_total(tallies))}."
        if judged := self.judged:
            if judged.ruled or judged.void or judged.cost:
                yield f"Judge: {judged.ruled:,} new rulings, and {judged.void:,} void replies. Cost: {_cost(judged)}."
            elif not (judged.unanswered or judged.failure or judged.interrupted):
                yield "Judge: no ruling was missing."

    def flags(self) -> list[str]:
        return [flag.text for flag in self.alerts.flags] if self.alerts else []

    def problems(self) -> list[str]:
        found: list[str | None] = []
        for run in self.batches:
            found += [run.tally.failure, *run.tally.notes]
            if run.tally.errors and not run.tally.failure:
                reasons = ", ".join(f"{count:,} {reason}" for reason, count in run.tally.errors.most_common())
                first = f" The first: {run.tally.first_error}" if run.tally.first_error else ""
                found.append(f"Some {run.unit} ended in an error and are not scored: {reasons}.{first}")
        if self.interrupted:
            found.append("Stopped on request. All finished work is stored; the warehouse was not rebuilt.")
        if missing := sum(run.missing for run in self.batches):
            found.append(f"{missing:,} {self.batches[0].unit} are still missing. The same command does only those.")
        if self.nights_not_reached:
            found.append(f"{self.nights_not_reached:,} earlier nights were not reached.")
        found += self.left_out
        if judged := self.judged:
            found.append(judged.failure)
            if judged.unanswered:
                why = "; ".join(judged.notes)
                found.append(f"{judged.unanswered:,} rulings are still missing: {why}. `simgap judge` gets only those.")
        if self.spent:
            what = (
                "turns"
                if self.simulated and self.simulated.unit == "turns"
                else "episodes, with their checks and rulings"
            )
            found.append(f"Cost of these {what}: {_cost(_total(self.spent))}.")
        found += [self.build_failure, *(self.alerts.failures if self.alerts else ())]
        return [problem for problem in found if problem]


def cost_of_checks(checks: list[ModelCheck]) -> Tally:
    return _total([check.player.usage for check in checks])


def _total(parts: Sequence[Tally | Judged | Usage]) -> Tally:
    return Tally(cost=sum(part.cost for part in parts), unpriced_calls=sum(part.unpriced_calls for part in parts))


def _cost(spent: Tally | Judged) -> str:
    if not spent.unpriced_calls:
        return dollars(spent.cost)
    rest = f"; {dollars(spent.cost)} for the rest" if spent.cost else ""
    return f"unknown ({spent.unpriced_calls:,} calls have no price{rest})"


class Incomplete(SimgapError):
    """Fails the flow run, so that Prefect shows it as failed, and still carries what was done."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__("\n".join(outcome.problems()))
        self.outcome = outcome


def announce(outcome: Outcome) -> None:
    news = [*outcome.headlines(), *(f"Flag: {flag}" for flag in outcome.flags())]
    # For a scheduled night's log, where problems already show as the run's failure.
    for line in news:
        get_run_logger().info(safe(line))
    lines = [*news, *outcome.problems()]
    show_in_prefect("\n\n".join(map(escaped, lines)), key="simgap-run", description="How the run went")
