"""A comparison of two agents in one outcome, in the terminal."""

from flows.cli.terminal import say, table
from simgap._util.figures import SYNTHETIC, outcome_gap, outcome_value
from simgap.compare.outcome import OnOutcome, OutcomeComparison

_WHY = {
    "errors": "it would not pass if B's errors had gone as badly as the worst chat",
    "missing_tasks": "one side lacks the outcome on many chats, tasks or simulators where the other has it",
    "changed_simulator": "the two sides met different versions of a simulator",
    "too_little_data": "there is too little data",
}
_IS = {"better": "better than", "worse": "worse than", "same": "as good as", "undecided": "not shown to differ from"}


def print_outcome_comparison(found: OutcomeComparison, is_gate: bool) -> None:
    if found.is_synthetic:
        say(f"{SYNTHETIC}\n", "bold yellow")
    for one in found.users:
        say(f"In {found.outcome}, {found.b} is {_IS[one.verdict]} {found.a} with {one.simulator or 'people'}.", "bold")
    if is_gate:
        gates = {"pass": "passes: B is shown to be within the margin, or better", "fail": "fails: B is worse"}
        say(f"The gate {gates.get(found.gate) or f'cannot decide: {_WHY[str(found.undecided_because)]}'}.", "bold")
    say()
    header = ["benchmark", "user", "A", "B", "B − A", "95% interval", "p", "margin", "episodes", "without it"]
    table(header, [_line(one, found) for one in found.users])
    say()
    better = "Lower" if found.lower_is_better else "Higher"
    say(f"{better} counts as better: see lower_is_better under [outcomes.{found.outcome}].")
    for caveat in found.caveats:
        say(caveat, "yellow")


def _line(one: OnOutcome, found: OutcomeComparison) -> list[str]:
    scale = {"is_rate": found.is_rate}
    gap, low, high, margin = (outcome_gap(x, scale) for x in (one.difference, one.ci_low, one.ci_high, one.margin))
    means = (outcome_value(mean, scale) for mean in (one.a_mean, one.b_mean))
    counts = f"{one.a_episodes:,} and {one.b_episodes:,}", f"{one.a_missing:,} and {one.b_missing:,}"
    interval = f"{low.removesuffix(' points')} to {high.removesuffix(' points')}"
    return [one.benchmark, one.simulator or "people", *means, gap, interval, f"{one.p_value:.3f}", margin[1:], *counts]
