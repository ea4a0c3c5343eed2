"""How often a simulator breaks its part, and how much of the score that is."""

from collections.abc import Iterator
from itertools import groupby

from simgap._util.figures import Row, gap_interval, listed, percent
from simgap.episode.faults import FAULTS
from simgap.report.findings.behind import behind
from simgap.report.findings.finding import Finding, from_row

QUERIES = {
    "faults": """FROM marts.fault_rates WHERE simulator NOT NULL AND with_fault > 0
        ORDER BY simulator, fault <> 'any', with_fault DESC, fault""",
    "retries": """FROM marts.interventions WHERE only_retries AND measure = 'success' AND change NOT NULL
        ORDER BY simulator""",
}
NAMED = 3
# With no people to set them against, fewer faults than this could hardly change the answer.
WORTH_TELLING = 0.05


def breaks_its_part(rows: list[Row], retries: list[Row]) -> Iterator[Finding]:
    """From one agent's rows."""
    tried = {name for row in retries for name in (row["simulator"], row["baseline"])}
    for name, group in groupby(rows, lambda row: row["simulator"]):
        overall, *kinds = group
        ways = listed([f"{FAULTS[row['fault']]} ({row['with_fault']:,})" for row in kinds[:NAMED]])
        claim = f"{name} breaks its part in {overall['with_fault']:,} of {overall['episodes']:,} episodes: it {ways}."
        passed = overall["in_successes"] and f"{overall['in_successes']:,} of them passed all the same."
        people = overall["people_rate"]
        theirs = (
            people is not None
            and f"That is {percent(overall['rate'])}; the same rules flag {percent(people)} of people's."
        )
        step = "To learn what a simulator's faults cost, run a copy of it with `retry_faults = 2` and a `baseline`."
        yield from_row(
            "faults",
            overall,
            claim,
            theirs or None,
            passed or None,
            examples=list(
                dict.fromkeys(row["example_episode_id"] for row in kinds[:NAMED] if row["example_episode_id"])
            ),
            next_step=None if name in tried else step,
            in_terminal=(overall["ci_low"] or overall["rate"] or 0) > (WORTH_TELLING if people is None else people),
            **behind(overall, overall["with_fault"], fault=[row["fault"] for row in kinds]),
        )
    yield from map(_cost, retries)


def _cost(row: Row) -> Finding:
    rates = f"{percent(row['value'])} with {row['simulator']}, which draws faulty turns again"
    claim = f"Success is {percent(row['baseline_value'])} with {row['baseline']}, and {rates}."
    size = f"{abs(100 * row['change']):.1f} points (95% interval of the change {gap_interval(row)})"
    if not row["beyond_noise"]:
        claim += f" The difference, {size}, could be noise."
    else:
        claim += f" So its own faults {'cost' if row['change'] > 0 else 'gave'} the agent {size}."
    return from_row(
        "faults", row, claim, f"Only the faults that the rules find count. {row['baseline']}'s score stands."
    )
