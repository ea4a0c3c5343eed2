"""A comparison of two agents, in the terminal."""

from collections.abc import Iterator

from flows.cli.terminal import say, table
from simgap._util.figures import SYNTHETIC, dollars, listed, percent, points
from simgap.compare.answer import Comparison, Usage, WithUser

# Of each user's fixed and of its broken tasks. JSON has them all.
MOST_TASKS = 10


def print_comparison(found: Comparison, is_gate: bool, allow_undecided: bool) -> None:
    if found.is_synthetic:
        say(f"{SYNTHETIC}\n", "bold yellow")
    say(_answer(found), "bold")
    if is_gate or found.must_pass:
        say(_gate(found) + (_allowance(found) if allow_undecided else ""), "bold")
    say()
    header = ["benchmark", "user", "tasks", "A", "B", "B − A in points", "95% interval", "p", "B is"]
    table(header, map(_line, found.users))
    say()
    header = ["user", "side", "batch", "episodes", "errors", "cost an episode", "seconds a reply", "breaks policy"]
    table(header, [line for one in found.users for line in _usage_lines(one, found)])
    say()
    for note in _notes(found):
        say(note)
    for caveat in found.caveats:
        say(caveat, "yellow")
    for one in found.users:
        _print_tasks(one)
    say("\nWhat to do next", "bold")
    for step in list(_next_steps(found, is_gate)) or ["`simgap report` sets both agents beside the others."]:
        say(step)


def _answer(found: Comparison) -> str:
    def users(verdict: str) -> str:
        return listed(list(dict.fromkeys(one.user for one in found.users if one.verdict == verdict)))

    a, b = found.a, found.b
    undecided = f"There is too little data to say whether {b} is better or worse than {a}."
    if found.undecided_because == "changed_simulator":
        undecided = f"{b} cannot be set against {a}, because the simulator changed."
    elif found.undecided_because == "errors":
        undecided = f"Whether {b} is better or worse than {a} depends on how errors are counted."
    elif found.gate == "pass":
        undecided = f"{b} is not shown to be better or worse than {a}."
    return {
        "better": f"{b} is better than {a} with {users('better')}, beyond noise.",
        "worse": f"{b} is worse than {a} with {users('worse')}, beyond noise.",
        "mixed": f"{b} is better than {a} with {users('better')}, but worse with {users('worse')}.",
        "same": f"{b} is as good as {a}, within ±{100 * found.margin:g} points.",
        "undecided": undecided,
    }[found.verdict]


def _gate(found: Comparison) -> str:
    margin = f"{100 * found.margin:g} points"
    if found.gate == "pass":
        return f"The gate passes: B is shown to be no more than {margin} below A."
    if failed := [task.task_id for task in found.must_pass if task.problem == "failed"]:
        return f"The gate fails: B failed a task that must pass ({listed(failed)})."
    if found.gate == "fail":
        return f"The gate fails: B is worse, and may be up to {100 * found.supported_margin:.1f} points below A."
    if found.must_pass:
        tasks = listed([task.task_id for task in found.must_pass])
        return f"The gate cannot decide: B has an error, or no score, on a task that must pass ({tasks})."
    why = {
        "errors": "errors are the cause",
        "missing_tasks": "some tasks have no score on one side",
        "changed_simulator": "the two sides met different versions of a simulator",
        "too_little_data": "there is too little data",
    }[found.undecided_because or "too_little_data"]
    supported = f" The data supports a margin of {100 * found.supported_margin:.1f} points, and not of {margin}."
    return f"The gate cannot decide: {why}." + (supported if found.supported_margin > found.margin else "")


def _allowance(found: Comparison) -> str:
    if found.gate != "undecided":
        return ""
    return " --allow-undecided does not cover that." if found.exit_status(True) else " --allow-undecided lets it pass."


def _line(one: WithUser) -> list[str]:
    rates = percent(one.a_success_rate), percent(one.b_success_rate)
    difference = points(one.difference), f"{points(one.ci_low)} to {points(one.ci_high)}", f"{one.p_value:.3f}"
    verdict = "within the margin or better" if (one.verdict, one.gate) == ("undecided", "pass") else one.verdict
    return [one.benchmark, one.user, str(one.tasks), *rates, *difference, verdict]


def _usage_lines(one: WithUser, found: Comparison) -> Iterator[list[str]]:
    def figures(side: Usage) -> list[str]:
        cost, latency = side.cost, side.latency
        spent = "–" if cost is None else dollars(cost), "–" if latency is None else f"{latency:.2f}"
        batch = side.batches[0] if len(side.batches) == 1 else f"{len(side.batches):,} batches"
        return [batch, f"{side.episodes:,}", f"{side.errors:,}", *spent, percent(side.violations)]

    user = one.user + (f" on {one.benchmark}" if len({other.benchmark for other in found.users}) > 1 else "")
    yield [user, f"A: {found.a}", *figures(one.a)]
    yield ["", f"B: {found.b}", *figures(one.b)]


def _notes(found: Comparison) -> Iterator[str]:
    yield "The intervals are for this benchmark's own tasks. Cost and seconds are the agent's."
    for one in found.users:
        start, wider = f"With {one.user}" if len(found.users) > 1 else "", one.like_these
        if (points(wider.ci_low), points(wider.ci_high)) != (points(one.ci_low), points(one.ci_high)):
            yield _sentence(
                start, f"on other tasks like these it is {points(wider.ci_low)} to {points(wider.ci_high)}."
            )
        if one.a_errors or one.b_errors:
            counted = f"errors counted as failures make the difference {points(one.difference_with_errors)} points."
            yield _sentence(start, f"{counted} The interval holds however they are counted.")
    for none in found.unscored:
        yield f"With {none.simulator} there is no figure. A has {none.a_errors:,} errors, and B has {none.b_errors:,}."
    if len(found.users) > 1:
        yield f"With {len(found.users)} users, one p may be low by luck, so the last column asks for stronger evidence."
    if found.simulators_agree is not None:
        noise = (
            ", though some of the differences may be noise"
            if any(u.verdict == "undecided" for u in found.users)
            else ""
        )
        yield f"The simulators {'agree' if found.simulators_agree else 'disagree'} on which is ahead{noise}."
    if found.stopped_because:
        saved = f", and saved {found.episodes_saved:,}" if found.episodes_saved else ""
        yield f"{found.stopped_because} This ran {found.episodes_run:,} episodes{saved}. Cost: {dollars(found.cost)}."
    if found.is_sequential:
        yield "The intervals and p allow for stopping early."


def _sentence(start: str, rest: str) -> str:
    return f"{start}, {rest}" if start else rest[0].upper() + rest[1:]


def _print_tasks(one: WithUser) -> None:
    if not (one.broken or one.fixed):
        return
    say(f"\nWith {one.user} on {one.benchmark}: {len(one.broken)} broken, {len(one.fixed)} fixed", "bold")
    rows = [
        [change, task.task_id, f"{task.a_success_rate:.0%}", f"{task.b_success_rate:.0%}", str(task.b_errors)]
        + [episode_id[:10] for episode_id in (task.a_episode_id, task.b_episode_id)]
        for change, tasks in (("broken", one.broken), ("fixed", one.fixed))
        for task in tasks[:MOST_TASKS]
    ]
    table(["change", "task", "A", "B", "B's errors", "A's episode", "B's episode"], rows)
    if left := len(one.broken) + len(one.fixed) - len(rows):
        say(f"{left} more are in --format json.")


def _next_steps(found: Comparison, is_gate: bool) -> Iterator[str]:
    for task in found.must_pass[:MOST_TASKS]:
        if task.episode_id:
            yield f"Task {task.task_id} must pass, and B {task.problem} on it: `simgap show {task.episode_id[:10]}`."
        else:
            yield f"Task {task.task_id} must pass, and B has no score on it. Add it to `tasks`, and give --run."
    if broken := [task for one in found.users for task in one.broken]:
        a, b = broken[0].a_episode_id[:10], broken[0].b_episode_id[:10]
        both = f"`simgap view {a} {b}` puts both agents side by side"
        yield f"Read a broken task: `simgap show {b}`; {both}. With few trials, some flip by chance."
    if found.undecided_because == "errors":
        yield "Mend what causes the errors. After an outage, --run tries them again. After a hang, run a new batch."
    for none in (none for none in found.unscored if is_gate and not (none.a_errors or none.b_errors)):
        yield f"Run B with {none.simulator} on {none.benchmark}, or leave that out with --simulator or --benchmark."
    if (found.gate if is_gate else found.verdict) == "undecided":
        for one in (one for one in found.users if not is_gate or one.gate == "undecided"):
            yield from _to_settle(one)
    if all(one.simulator for one in found.users):
        yield "No people are in this comparison. `simgap report` says how far to trust each simulator."


def _to_settle(one: WithUser) -> Iterator[str]:
    if one.undecided_because == "missing_tasks":
        tasks = f"the {one.missing_tasks:,} left-out tasks that have the pack's ground truth"
        yield f"With {one.user}, run, ingest or judge {tasks}."
    elif one.episodes_needed and one.trials_repeat:
        how = "Add tasks, or raise the simulator's temperature"
        yield f"With {one.user}, B's trials of a task are mostly one conversation, so more will not settle it. {how}."
    elif one.episodes_needed:
        cost = "" if one.cost_to_settle is None else f", for about {dollars(one.cost_to_settle)}"
        how = "Raise `trials` or add tasks, and give --run." if one.simulator else "`simgap collect` gathers them."
        yield f"With {one.user}, settling it takes at least {one.episodes_needed:,} more episodes{cost}. {how}"
