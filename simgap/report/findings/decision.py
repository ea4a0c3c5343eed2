"""Which simulator to use, in words that need no statistics. It leads the terminal's summary and the report."""

from collections.abc import Collection, Sequence

from simgap._util.figures import Row, listed
from simgap.report.findings.finding import Finding, from_row
from simgap.report.findings.standing_in import calibration_verdict, groups_off, on_benchmark

_TRY_ANOTHER = "Report people's own success for now. To try another simulator, add it to study.toml, then `simgap run`."
_MEND_DATA = "Mend the episodes that the warning names, then `simgap build`."


def decide(rows: list[Row], groups: list[Row], unreliable: Collection[str | None]) -> Finding:
    """From one agent's rows of `marts.calibration`, for everyone and by group.

    `unreliable` has the users whose figures cannot be relied on, with None for people. The finding's `simulator` is
    the one to look at first, even where none is to be used.
    """
    by_gap = sorted(map(on_benchmark, rows), key=lambda row: abs(row["signed_gap"]))
    rejected = [row["simulator"] for row in by_gap if row["verdict"] == "cannot_stand_in"]
    rejected += [row["simulator"] for row in by_gap if row["simulator"] in set(unreliable) - set(rejected)]
    left = [row for row in by_gap if row["simulator"] not in rejected]
    proven, undecided = ([row for row in left if row["verdict"] == name] for name in ("can_stand_in", "undecided"))
    first = (proven or undecided or left or by_gap)[0]
    name, avoid = first["simulator"], f"Do not use {listed(sorted(rejected), 4, 'or')}"
    verdict = calibration_verdict(next(row for row in rows if row["simulator"] == name))
    if None in unreliable:
        claim = "Do not choose a simulator yet: people's episodes cannot be relied on."
        return from_row("decision", first, claim, examples=[], next_step=_MEND_DATA)
    if not left:
        step = _MEND_DATA if set(rejected) <= set(unreliable) else _TRY_ANOTHER
        return from_row("decision", first, f"{avoid} in place of people.", examples=[], next_step=step)
    if proven:
        where = "on this benchmark" if "benchmark_verdict" in first else "on tasks like these"
        claim = f"Use {name}: it can stand in for people {where}."
    elif not undecided:
        claim = f"Too few tasks or people in common to judge {listed([row['simulator'] for row in left], 4, 'or')}."
    elif len(left) == 1:
        claim = f"Do not rely on {name} yet: it is neither proven nor ruled out."
    else:
        rivals = listed(sorted(row["simulator"] for row in left), 4)
        claim = f"Do not rely on a simulator yet: {rivals} are neither proven nor ruled out."
    off = groups_off([on_benchmark(row) for row in groups if row["simulator"] == name])
    but = (
        off and f"But {name} is off for {listed([' '.join((row['attribute'], row['group_name'])) for row in off], 4)}."
    )
    if rejected:
        claim += f" {avoid}."
    earlier = first["reason"] and proven and f"But {first['reason']}."
    counted = {"filter": verdict.filter, "episodes": verdict.episodes}
    return from_row("decision", first, claim, but or None, earlier or None, next_step=verdict.next_step, **counted)


def lead_of(findings: Sequence[Finding]) -> Finding | None:
    """Of one agent's findings, the one to read first: the decision, or else the nearest thing to one."""
    kinds = ("decision", "outcome_gap", "behaviour", "next_turn", "outcomes", "score", "no_comparison")

    def rank(one: Finding) -> tuple[bool, int]:
        # Without a simulator, the finding on behaviour only says that there is none.
        return one.kind == "behaviour" and not one.simulator, kinds.index(one.kind)

    return min((one for one in findings if one.kind in kinds and not one.table), key=rank, default=None)
