from prefect import flow

from flows.build import build
from flows.outcome import Incomplete, Outcome, cost_of_checks
from simgap.compare.answer import Comparison
from simgap.compare.sequential import SequentialRun, plan_run
from simgap.compare.sides import NothingToCompare, Question
from simgap.compare.unpublished import Unpublished
from simgap.simulation.dispatcher import Tally
from simgap.simulation.preflight import failure_of
from simgap.study.workspace import Workspace
from tasks.compare import look_at, unpublished
from tasks.judge import judge
from tasks.simulate import check_models, simulate


@flow(name="simgap-compare", flow_run_name="{workspace.name} {a} against {b}", persist_result=False)
def compare(
    workspace: Workspace,
    a: str,
    b: str,
    benchmark: str | None = None,
    simulator: str | None = None,
    margin: float | None = None,
    is_gate: bool = False,
) -> Comparison:
    """Simulate a little at a time, until the answer is known, all is run, or the budget is spent."""
    run, tallies = plan_run(workspace, Question(a, b, benchmark, simulator, margin, is_gate)), list[Tally]()
    run.save_looks()
    source, notes = unpublished(run), list[str]()
    # What an earlier run settled stays so, and is not paid for further.
    found = _look(run, source) if run.tried else None
    for look in run.looks:
        notes = _play(run, look, found, tallies)
        if notes or look == run.looks[-1]:
            break
        if look < run.first_look or not (found := _look(run, source)):
            continue
        if run.is_stuck(found):
            break
        if run.is_answered(found):
            build(workspace)
            if run.is_answered(found := look_at(run)):
                return run.with_totals(found, tallies, [])
    build(workspace)
    try:
        return run.with_totals(look_at(run), tallies, notes)
    except NothingToCompare as error:
        raise NothingToCompare(" ".join([str(error), *notes])) from None


def _look(run: SequentialRun, source: Unpublished) -> Comparison | None:
    try:
        return look_at(run, source)
    except NothingToCompare:
        return None


def _play(run: SequentialRun, look: int, found: Comparison | None, tallies: list[Tally]) -> list[str]:
    """Adds what it spends to `tallies`, and returns why any cells were not tried."""
    workspace, simulator, notes = run.workspace, run.asked.simulator, []
    for batch, part in run.parts_of(look, found):
        checks = check_models(workspace, batch, simulator, part)
        simulated = simulate(workspace, batch, simulator, failure_of(checks), part)
        tallies += [cost_of_checks(checks), simulated.tally]
        notes += simulated.tally.notes
        if simulated.tally.failure or simulated.tally.interrupted:
            raise Incomplete(Outcome(simulated, checks, spent=[*tallies]))
    if workspace.study.judge:
        judged = judge(workspace, simulator=simulator)
        tallies.append(Tally(cost=judged.cost, unpriced_calls=judged.unpriced_calls))
        if judged.failure or judged.interrupted:
            raise Incomplete(Outcome(judged=judged, spent=[*tallies]))
    return notes
