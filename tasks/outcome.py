"""How a run went, in the words that the terminal and Prefect's UI both show."""

from msgspec import Struct
from prefect.artifacts import create_markdown_artifact

from simgap.errors import SimgapError
from simgap.figures import dollars
from simgap.summary import Summary
from tasks.alert import Alerts
from tasks.publish import escaped
from tasks.simulate import Simulated


class Outcome(Struct):
    simulated: Simulated
    summary: Summary | None = None
    alerts: Alerts | None = None
    build_failure: str | None = None

    def headline(self) -> str:
        run, tally = self.simulated, self.simulated.tally
        done = f"Batch {run.batch}: {run.planned - run.missing:,} of {run.planned:,} episodes done"
        if run.done_before == run.planned:
            return f"{done}. Nothing was missing, so no model was called."
        cost = dollars(tally.cost)
        if tally.unpriced_calls:
            cost = f"unknown ({tally.unpriced_calls:,} calls have no price" + (
                f"; {cost} for the rest)" if tally.cost else ")"
            )
        return f"{done}, {tally.scored:,} of them in this run. Cost of this run: {cost}."

    def flags(self) -> list[str]:
        return [flag.text for flag in self.alerts.flags] if self.alerts else []

    def problems(self) -> list[str]:
        tally = self.simulated.tally
        found = [tally.failure, *tally.notes]
        if tally.errors and not tally.failure:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in tally.errors.most_common())
            found.append(
                f"Some episodes ended in an error and are not scored: {reasons}. The first: {tally.first_error}"
            )
        if tally.interrupted:
            found.append("Stopped on request. Every finished episode is stored; the warehouse was not rebuilt.")
        if self.simulated.missing:
            found.append(f"{self.simulated.missing:,} episodes are still missing. The same command does only those.")
        found += [self.build_failure, *(self.alerts.failures if self.alerts else ())]
        return [problem for problem in found if problem]


class Incomplete(SimgapError):
    """Fails the flow run, so that Prefect shows it as failed, and still carries what was done."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__("\n".join(outcome.problems()))
        self.outcome = outcome


def announce(outcome: Outcome) -> None:
    lines = [outcome.headline(), *(f"Flag: {flag}" for flag in outcome.flags()), *outcome.problems()]
    create_markdown_artifact("\n\n".join(map(escaped, lines)), key="simgap-run", description="How the run went")
