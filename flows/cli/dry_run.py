"""What `--dry-run` prints."""

from collections import Counter, defaultdict

from flows.cli.terminal import say, table
from simgap._util.figures import dollars, listed
from simgap.models.prices import prices_of
from simgap.models.prompt_cache import CHARACTERS_A_TOKEN
from simgap.scoring.judge.pending import OpenQuestions, judge_of
from simgap.simulation.batch import PendingBatch, estimate_costs
from simgap.simulation.next_turn import PendingTurns
from simgap.simulation.nights import Nights
from simgap.simulation.permission import require_permission
from simgap.store.connection import open_store
from simgap.study.cells import Series
from simgap.study.workspace import Workspace

# A verdict, two sentences and a quote or two.
RULING_TOKENS = 150
_UNKNOWN_TOTAL = "\nThe total is unknown. Set input_cost_per_token and output_cost_per_token where there is no price."

MOST_RANGES = 8


def print_estimate(workspace: Workspace, pending: PendingBatch) -> None:
    say(
        f"Batch {pending.batch}: {len(pending.missing):,} of {pending.size:,} episodes are missing. "
        "No model was called."
    )
    if not pending.missing:
        say("Next: `simgap report` opens the results, and `simgap run --batch NAME` starts a new batch.")
        return
    trials: dict[Series, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for cell in pending.missing:
        trials[cell.series][cell.task_id].append(cell.trial)
    costs, rows, totals = estimate_costs(workspace, pending), [], []
    for series, cost in costs.items():
        missing = sum(map(len, trials[series].values()))
        totals.append(None if cost.dollars is None else missing * cost.dollars)
        basis = "its earlier episodes" if cost.measured else "a typical conversation"
        basis = f"no price for the {' or '.join(cost.unpriced)}" if cost.unpriced else basis
        rows.append([*series, f"{missing:,}", dollars(totals[-1]), basis])
    say()
    table(["benchmark", "agent", "simulator", "missing", "estimate", "based on"], rows)

    say()
    for series in costs:
        say(f"{series.agent} with {series.simulator} on {series.benchmark}: {_cells(trials[series])}")
    known = sum(total or 0 for total in totals)
    if None in totals:
        say(_UNKNOWN_TOTAL)
    else:
        most = sum((cost.uncached_dollars or 0) * sum(map(len, trials[one].values())) for one, cost in costs.items())
        uncached = f", or {dollars(most)} if the providers' prompt caches never hit" if most > known * 1.01 else ""
        say(
            f"\nEstimated cost: {dollars(known)}{uncached}. "
            "Reasoning models can cost several times a typical conversation."
        )
    _print_flex(pending, sum(costs[cell.series].flex_saving for cell in pending.missing))
    _print_budget(pending, totals)
    say("Next: `simgap check` tries each model, and the same command without --dry-run runs the batch.")


def print_nights_estimate(workspace: Workspace, nights: Nights, pending: list[PendingBatch]) -> None:
    rows, totals, saving = [], list[float | None](), 0.0
    for night in sorted(pending, key=lambda one: one.batch):
        costs = estimate_costs(workspace, night)
        each = [costs[cell.series].dollars for cell in night.missing]
        saving += sum(costs[cell.series].flex_saving for cell in night.missing)
        totals.append(None if None in each else sum(filter(None, each)))
        basis = "its earlier episodes" if all(cost.measured for cost in costs.values()) else "a typical conversation"
        agents = listed(sorted({plan.series.agent for plan in night.planned}))
        rows.append([night.batch, agents, f"{night.size:,}", f"{len(night.missing):,}", dollars(totals[-1]), basis])
    missing = sum(len(night.missing) for night in pending)
    say(f"{missing:,} episodes are missing from {len(pending):,} nights. No model was called.")
    if nights.days_without_batch:
        say(f"{nights.days_without_batch:,} other days of the range have no batch, and get none.")
    for sentence in nights.left_out:
        say(sentence, "yellow")
    if not missing:
        say("Next: `simgap status` lists the batches.")
        return
    say()
    table(["night", "agents", "planned", "missing", "estimate", "based on"], rows)
    say(_UNKNOWN_TOTAL if None in totals else f"\nEstimated cost: {dollars(sum(filter(None, totals)))}.")
    _print_flex(next(night for night in pending if night.missing), saving)
    _print_budget(pending[0], totals)
    say("Next: the same command without --dry-run fills them, the newest night first.")


def _print_flex(pending: PendingBatch, saving: float) -> None:
    if not saving:
        return
    study = pending.config.study
    players = {one for series in pending.open_series for side in series.sides for one in study.players_of(*side)}
    cheaper = {one: study.settings_of(*one) for one in sorted(players)}
    cheaper = {one: its for one, its in cheaper.items() if prices_of(its, "flex") != prices_of(its, "standard")}
    if others := [study.table_of(*one) for one, its in cheaper.items() if its.service_tier != "flex"]:
        where = f'service_tier = "flex" under {listed(others)}{" too" * (len(others) < len(cheaper))}'
        say(f"With {where}, it would cost up to {dollars(saving)} less than on the standard tier, and take longer.")
    else:
        say(
            f"The flex tier saves up to {dollars(saving)}. A call that finds no capacity there pays the standard price."
        )


def _print_budget(pending: PendingBatch, totals: list[float | None]) -> None:
    if (budget := pending.config.study.budget) is not None:
        short = " That will not cover it." if pending.spent + sum(filter(None, totals)) > budget else ""
        short += " The run will not go on until every price is known." if None in totals else ""
        say(f"Budget: {dollars(budget)}, of which {dollars(pending.spent)} is spent.{short}")
    if pending.config.study.judge:
        say("The judge's rulings are not in this estimate. See `simgap judge --dry-run`.")


def print_judge_estimate(workspace: Workspace, retry_void: bool) -> None:
    judge = judge_of(workspace)
    with open_store(workspace) as db:
        kinds, characters = OpenQuestions(workspace, db, retry_void).estimate()
    names = {
        "assertion": "assertions",
        "source": "sources of failures",
        "criteria": "tasks' fidelity criteria to write",
        "criterion": "criteria to rule on",
        "outcome": "outcomes",
    }
    what = ", ".join(f"{count:,} {names[kind]}" for kind, count in kinds.items())
    if not kinds:
        say("No ruling is missing. `simgap report` shows what the judge found.")
        return
    say(f"About {kinds.total():,} rulings are missing: {what}.")
    if prices := prices_of(judge):
        cost = characters / CHARACTERS_A_TOKEN * prices.input + kinds.total() * RULING_TOKENS * prices.output
        say(f"Estimated cost: {dollars(cost)}, without any reasoning tokens. No model was called.")
    else:
        say("The judge's price is unknown. Set input_cost_per_token and output_cost_per_token. No model was called.")
    say("Next: the same command without --dry-run gets them.")


def _cells(trials: dict[str, list[int]]) -> str:
    tasks: dict[str, list[str]] = defaultdict(list)
    for task_id in sorted(trials, key=lambda task_id: (len(task_id), task_id)):
        tasks[_ranges([str(trial) for trial in trials[task_id]])].append(task_id)
    parts = []
    for which, ids in tasks.items():
        parts.append(f"trial{'' if which.isdecimal() else 's'} {which} of task{'s' * (len(ids) > 1)} {_ranges(ids)}")
    return "; ".join(parts)


def _ranges(ids: list[str]) -> str:
    runs: list[list[str]] = []
    for name in ids:
        if runs and runs[-1][-1].isdecimal() and name == str(int(runs[-1][-1]) + 1):
            runs[-1].append(name)
        else:
            runs.append([name])
    shown = [run[0] if len(run) == 1 else f"{run[0]}–{run[-1]}" for run in runs[:MOST_RANGES]]
    more = sum(map(len, runs[MOST_RANGES:]))
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def print_turns_estimate(pending: PendingTurns) -> None:
    missing, costs = Counter((cell.benchmark, cell.simulator) for cell in pending.missing), pending.costs()
    rows = [
        [chats.benchmark, name, f"{len(points):,}", f"{missing[key]:,}", dollars(costs.get(key, 0))]
        for chats, name, points in pending.asked
        for key in [(chats.benchmark, name)]
    ]
    table(["benchmark", "simulator", "turns", "missing", "estimated cost"], rows)
    if None in costs.values():
        say("Set input_cost_per_token and output_cost_per_token where there is no price.")
    if (budget := pending.study.budget) is not None:
        say(f"Of the budget of {dollars(budget)}, next turns have cost {dollars(pending.spent)} so far.")
    for name in dict.fromkeys(name for _, name in missing):
        require_permission(pending.workspace, pending.study, "user", [name])
    say("No model was called. Next: the same command without --dry-run.")
