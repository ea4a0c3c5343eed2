from datetime import date
from pathlib import Path

from prefect import flow

from flows.outcome import Outcome
from flows.run import conclude, judged_if_asked
from simgap.simulation.nights import plan_nights
from simgap.simulation.preflight import failure_of
from simgap.study.workspace import Workspace
from tasks.simulate import check_models, simulate


@flow(name="simgap-backfill", flow_run_name="{workspace.name} {simulator} {first} to {last}", persist_result=False)
def backfill(workspace: Path, simulator: str, first: date, last: date, budget: float | None = None) -> Outcome:
    """Run one simulator in a range of nightly batches, each with that night's agents and tasks; then build.

    Args:
        workspace: The study's folder.
        simulator: A simulator in study.toml.
        first: The first night.
        last: The last night.
        budget: Dollars for the whole range. Without it, the study's `budget`.
    """
    place = Workspace(workspace)
    nights = plan_nights(place, simulator, first, last, budget)
    outcome = Outcome(left_out=nights.left_out)
    for batch, part in nights.parts.items():
        if any(night.tally.failure or night.tally.notes or night.tally.interrupted for night in outcome.nights):
            outcome.nights_not_reached += 1
            continue
        outcome.checks += (checks := check_models(place, batch, simulator, part))
        named = simulate.with_options(task_run_name=f"simulate {batch}")
        outcome.nights.append(named(place, batch, simulator, failure_of(checks), part))
    if not any(night.tally.failure for night in outcome.nights):
        outcome.judged = judged_if_asked(place, outcome, simulator, nights.budget)
    return conclude(place, outcome)
