"""Whether a simulator says what customers said next, and leaves when they left."""

import shlex
from collections.abc import Iterator

from simgap._util.figures import Row, gap_interval, p_value, percent
from simgap.report.findings.behaviour import against, auc_figures, quoted_turn, worth_naming
from simgap.report.findings.finding import Finding, Table, Verdict, from_row
from simgap.report.findings.sentences import ALPHA
from simgap.scoring.behaviour.habits import TOLD
from simgap.warehouse.marts.next_turn import WERE_ERASED
from simgap.warehouse.shareable import outcome_attribute

# Turns need no agent. They are told with the one that most of the benchmark's people met.
_AGENT = """(SELECT arg_max(agent, (episodes + ungraded, agent)) FROM marts.success s
    WHERE s.benchmark = t.benchmark AND user_kind = 'human') AS agent"""
QUERIES = {
    "turns": f"""SELECT *, {_AGENT} FROM marts.next_turn t
        ORDER BY relevance_ci_low <= 0.5, auc NULLS LAST, simulator""",
    "turn_habits": f"""SELECT t.*, said, human_said, {_AGENT} FROM marts.next_turn_habits t LEFT JOIN core.next_turns n
        ON (n.simulator, episode_id, position) = (t.simulator, example_episode_id, example_position) ORDER BY habit""",
    "turn_leaving": f"""SELECT *, {_AGENT} FROM marts.next_turn_leaving t WHERE leave_gap NOT NULL
        ORDER BY kind, dimension, group_name""",
}
NOT_A_SCORE = "Matching a turn does not prove matching a score: in a whole conversation, small differences add up."
# Gaps in leaving that are this far apart, between chats that went one way and another, are worth a sentence.
_WIDE = 0.1


def says_what_people_said(turns: list[Row], habits: list[Row], leaving: list[Row]) -> Iterator[Finding]:
    """The closest simulator first. The terminal has a table of all, and that one in full."""
    if len(turns) > 1:
        scope = {name: turns[0][name] for name in ("benchmark", "agent")}
        scope |= {"is_synthetic": any(row["is_synthetic"] for row in turns)}
        apart = len({row["turns"] for row in turns}) > 1 and "They were not all asked at the same points."
        yield from_row("next_turn", scope, "Next turns in people's chats.", apart or None, table=_table(turns))
    for at, row in enumerate(turns):
        own = ([one for one in rows if one["simulator"] == row["simulator"]] for rows in (habits, leaving))
        for finding in (_of_simulator(row, next(own)), *_by_group(row, next(own))):
            finding.in_terminal = at == 0
            yield finding


def _table(turns: list[Row]) -> Table:
    def with_interval(row: Row, name: str, prefix: str = "") -> str:
        if row[name] is None:
            return "–"
        return f"{row[name]:.2f} ({row[f'{prefix}ci_low']:.2f} to {row[f'{prefix}ci_high']:.2f})"

    lines = [
        [
            row["simulator"],
            f"{row['turns']:,}",
            with_interval(row, "auc"),
            with_interval(row, "relevance", "relevance_"),
        ]
        + [percent(row[name]) for name in ("leave_rate", "people_leave_rate")]
        for row in turns
    ]
    return Table(["next turns of", "turns", "AUC", "relevance", "leaves", "people leave"], lines)


def _of_simulator(row: Row, habits: list[Row]) -> Finding:
    name = row["simulator"]
    if row["auc"] is None:
        claim = f"There is too little to say whether {name}'s next turns read like people's: {row['reason']}."
        told = [claim, _leaving(row)] if row["leave_gap"] is not None else [claim]
        step = "Ingest more chats, or ask for more turns with `simgap run --next-turn --turns N`."
        if row["reason"] == WERE_ERASED:
            step = f"Ask for the erased turns again: `simgap run --next-turn --simulator {shlex.quote(name)}`."
            return from_row("next_turn", row, claim, next_step=step)
        return from_row("next_turn", row, " ".join(told), _size(row), *_gaps_in_data(row), next_step=step)
    is_told_apart, follows = row["p_value"] < ALPHA, row["relevance_ci_low"] > 0.5
    named = worth_naming(habits) if is_told_apart else []
    verdict: Verdict
    if is_told_apart:
        headline, verdict = f"A classifier tells {name}'s next turns from people's", ("bad", "Writes unlike people")
    elif follows:
        headline, is_off = f"A classifier cannot tell {name}'s next turns from people's", row["leave_p_value"] < ALPHA
        verdict = ("bad", "Leaves unlike people") if is_off else ("good", "Its turns read like people's")
    else:
        verdict = "bad", "May ignore the conversation"
        headline = f"Nothing shows that {name} follows the conversation, though it writes much like people"
    fit = (
        f"Its relevance is {row['relevance']:.2f} ({row['relevance_ci_low']:.2f} to {row['relevance_ci_high']:.2f}), "
        + ("where 0.5 ignores the conversation." if follows else "which turns from other chats could reach too.")
    )
    told = [f"{headline} ({auc_figures(row)}).", *map(against, named), fit, _leaving(row)]
    advice = " ".join(TOLD[one["habit"]].advised(one["human_value"]) for one in named)
    step = f"`simgap tune {shlex.quote(name)} --examples --name NEW` shows it real turns, and tests it on other people."
    if not (is_told_apart or row["leave_p_value"] < ALPHA) and follows:
        step = "To learn whether a simulator also scores like people, give both the same tasks: `simgap plan`."
    example = next((one for one in named if one["example_episode_id"]), None)
    sides = (("simulator", "said"), ("customer", "human_said")) if example else ()
    return from_row(
        "next_turn",
        row,
        " ".join(told),
        _size(row),
        *_gaps_in_data(row),
        NOT_A_SCORE,
        advice and f'Under a new name, try prompt_addition = "{advice}"',
        next_step=step,
        verdict=verdict,
        quotes=[quoted_turn(who, example[side], example["example_episode_id"]) for who, side in sides if example],
    )


def _size(row: Row) -> str:
    return f"This rests on {row['turns']:,} points in chats of {row['participants']:,} people."


def _rates(row: Row) -> str:
    return f"{percent(row['leave_rate'])} of turns, against {percent(row['people_leave_rate'])}"


def _leaving(row: Row) -> str:
    figures = f"at {_rates(row)} (95% interval of the gap {gap_interval(row, 'leave_')} points)"
    if row["leave_p_value"] < ALPHA:
        return f"It leaves {'more' if row['leave_gap'] > 0 else 'less'} readily than people: {figures}."
    told = f"It leaves about as often as people, as far as these turns show: {figures}."
    if row["leaves_at_ends"] is not None and row["leaves_before_ends"] is not None:
        at_ends, before = percent(row["leaves_at_ends"]), percent(row["leaves_before_ends"])
        told += f" It does so at {at_ends} of the points where they left, and at {before} of those where they went on."
    return told


def _gaps_in_data(row: Row) -> Iterator[str]:
    for name, text in (
        ("failed", "The call failed at {} more, which are left out. `simgap run --next-turn` asks again."),
        ("no_reply", "Its turn was empty or unusable at {} of them."),
        ("without_goal", "It had no goal at {} of them, only the history, which lowers relevance."),
        ("unanswered", "At {} the log ends on the customer's words, which the interval for leaving allows for."),
    ):
        yield from [text.format(f"{row[name]:,}")] if row[name] else []


def _by_group(overall: Row, rows: list[Row]) -> Iterator[Finding]:
    name = overall["simulator"]
    off = [row for row in rows if row["p_value"] is not None and row["p_value"] < ALPHA]
    # Where it is off for everyone, a group is news only if it is further off.
    if overall["leave_p_value"] is not None and overall["leave_p_value"] < ALPHA:
        off = [row for row in off if not row["leave_ci_low"] <= overall["leave_gap"] <= row["leave_ci_high"]]
    if worst := max(off, key=lambda row: abs(row["leave_gap"]), default=None):
        way = "more" if worst["leave_gap"] > 0 else "less"
        claim = f"{name} leaves {way} readily than people whose {worst['dimension']} is {worst['group_name']}"
        yield _about(overall, [worst], f"{claim}: at {_rates(worst)} ({p_value(worst['p_value'])}).", f"{claim}.")
    went = [row for row in rows if row["kind"] == "outcome"]
    pairs = ([row for row in went if row["dimension"] == one] for one in dict.fromkeys(r["dimension"] for r in went))
    apart = [(abs(pair[0]["leave_gap"] - pair[-1]["leave_gap"]), pair) for pair in pairs]
    width, pair = max(apart, key=lambda one: one[0], default=(0, []))
    if width >= _WIDE and max(row["leave_ci_low"] for row in pair) > min(row["leave_ci_high"] for row in pair):
        claim = " ".join(
            f"In chats whose {row['dimension']} is {row['group_name']}, {name} leaves at {_rates(row)} for people."
            for row in pair
        )
        why = "How a chat went depends on when its customer left, so even a perfect simulator shows some of this."
        yield _about(overall, pair, claim, f"How {name}'s leaving compares depends on {pair[0]['dimension']}.", why)


def _about(overall: Row, rows: list[Row], claim: str, without_figures: str, *caveats: str) -> Finding:
    scope = {name: overall[name] for name in ("benchmark", "agent", "simulator", "is_synthetic")}
    groups = [(outcome_attribute("leaving", row["dimension"]), row["group_name"]) for row in rows]
    return from_row("next_turn", scope, claim, *caveats, of_groups=groups, without_figures=without_figures)
