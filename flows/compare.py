from prefect import flow

from flows.build import build
from flows.outcome import Incomplete, Outcome, cost_of_checks
from simgap.compare.result import Comparison
from simgap.compare.sequential import plan_run
from simgap.compare.sides import NothingToCompare, Question
from simgap.preflight import failure_of
from simgap.simulation.dispatcher import Tally
from simgap.workspace import Workspace
from tasks.compare import look_at
from tasks.judge import judge
from tasks.simulate import check_models, simulate


@flow(name="simgap-compare", flow_run_name="{workspace.name} {a} against {b}", persist_result=False)
def compare(
    workspace: Workspace, a: str, b: str, benchmark: str | None = None, simulator: str | None = None
) -> Comparison:
    """Simulate both agents a little at a time, until the answer is known, all is run, or the budget is spent."""
    asked = Question(a, b, benchmark, simulator)
    run, tallies = plan_run(workspace, asked), list[Tally]()
    found: Comparison | None = None
    for look in run.looks:
        now = []
        for batch, part in run.parts_of(look, found.settled if found else set()):
            checks = check_models(workspace, batch, simulator, part)
            now.append((simulated := simulate(workspace, batch, simulator, failure_of(checks), part)).tally)
            tallies += [cost_of_checks(checks), simulated.tally]
            if simulated.tally.failure or simulated.tally.interrupted:
                raise Incomplete(Outcome(simulated, checks, spent=[*tallies]))
        if found and not any(tally.scored or tally.errors or tally.notes for tally in now):
            continue
        if workspace.study().judge:
            judged = judge(workspace, simulator=simulator)
            tallies.append(Tally(cost=judged.cost, unpriced_calls=judged.unpriced_calls))
            if judged.failure or judged.interrupted:
                raise Incomplete(Outcome(judged=judged, spent=[*tallies]))
        build(workspace)
        notes = [note for tally in now for note in tally.notes]
        try:
            found = look_at(run, asked)
        except NothingToCompare as error:
            if notes or look == run.looks[-1]:
                raise NothingToCompare(" ".join([str(error), *notes])) from None
            continue
        if notes or run.is_answered(found):
            found.stopped_because = " ".join(notes) or None
            break
    assert found is not None
    return run.with_totals(found, tallies)
