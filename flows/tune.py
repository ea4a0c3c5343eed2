from prefect import flow

from flows.build import build
from flows.outcome import Incomplete, Outcome
from simgap.report.findings.summary import Summary
from simgap.simulation.next_turn import TURNS
from simgap.store.tunings import Method
from simgap.study.workspace import Workspace
from simgap.tuning.request import Request, prepare
from simgap.tuning.steps import LEAST_DONE, to_simulate
from tasks.judge import judge
from tasks.simulate import simulate
from tasks.tune import score_test, search, simulate_test


@flow(name="simgap-tune", flow_run_name="{workspace.name} {name}", persist_result=False)
def tune(
    workspace: Workspace,
    simulators: list[str],
    name: str,
    method: Method = "personas",
    benchmark: str | None = None,
    agent: str | None = None,
    episodes: int = 400,
    next_turn: bool = False,
    turns: int = TURNS,
) -> Summary:
    """Make a simulator that is closer to people, run it, and score it on people that the search never saw."""
    asked = Request(simulators, name, method, benchmark, agent, episodes, next_turn, turns)
    tuning = search(workspace, asked)
    # With the simulator that the search has written.
    workspace = Workspace(workspace.root)
    is_to_play = method != "mix" and tuning.verdict is None and name in workspace.study.to_run().simulators
    if is_to_play and tuning.on_turns:
        tally = (simulated := simulate_test(workspace, tuning, turns)).tally
        if (
            tally.interrupted
            or tally.failure
            or tally.notes
            or simulated.missing > (1 - LEAST_DONE) * simulated.planned
        ):
            raise Incomplete(Outcome(simulated, spent=[tally]))
    elif is_to_play:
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
    score_test(workspace, tuning, turns)
    return build(workspace)
