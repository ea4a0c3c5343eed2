from prefect import flow

from flows.build import build
from flows.outcome import Incomplete, Outcome
from simgap.report.findings.summary import Summary
from simgap.store.tunings import Method
from simgap.study.workspace import Workspace
from simgap.tuning.steps import Request, prepare, to_simulate
from tasks.judge import judge
from tasks.simulate import simulate
from tasks.tune import score_test, search


@flow(name="simgap-tune", flow_run_name="{workspace.name} {name}", persist_result=False)
def tune(
    workspace: Workspace,
    simulators: list[str],
    name: str,
    method: Method = "personas",
    benchmark: str | None = None,
    agent: str | None = None,
    episodes: int = 400,
) -> Summary:
    """Make a simulator that is closer to people, run it, and score it on people that the search never saw."""
    asked = Request(simulators, name, method, benchmark, agent, episodes)
    tuning = search(workspace, asked)
    # With the simulator that the search has written.
    workspace = Workspace(workspace.root)
    if method != "mix" and tuning.verdict is None:
        batch, part = to_simulate(workspace, prepare(workspace, asked).evidence, tuning.baseline)
        outcome = Outcome(simulated := simulate(workspace, batch, name, None, part))
        if workspace.study.judge and not (outcome.interrupted or simulated.tally.failure):
            outcome.judged = judge(workspace, simulator=name)
        # The test is scored only once, and a missing ruling would count in the simulator's favour.
        lacks_rulings = outcome.judged and (outcome.judged.failure or outcome.judged.unanswered)
        if outcome.interrupted or simulated.tally.failure or simulated.tally.notes or lacks_rulings:
            outcome.spent = [simulated.tally, *filter(None, [outcome.judged])]
            raise Incomplete(outcome)
        build(workspace)
    score_test(workspace, tuning)
    return build(workspace)
