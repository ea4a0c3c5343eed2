"""Whether a simulator writes like people, what gives it away, and what to change."""

import shlex
from collections.abc import Iterator

import duckdb
import polars as pl

from simgap.behaviour.habits import HABITS
from simgap.behaviour.words import WordLists, load_word_lists
from simgap.behaviour.writing import by_turn, users_words
from simgap.figures import Row, p_value, percent
from simgap.findings.finding import Finding, Quote, from_row
from simgap.findings.sentences import ALPHA
from simgap.warehouse.connection import quoted, records, records_if_built

MOST_HABITS, LONGEST_QUOTE = 3, 160
GAPS_QUERY = "FROM marts.behaviour_gap ORDER BY auc NULLS LAST, simulator"
_DIFFERENCES = f"FROM marts.behaviour_differences WHERE p_value < {ALPHA} ORDER BY abs(auc - 0.5) DESC, habit"
# These say much the same, so only the widest of them is named.
_LENGTHS = {"words", "opening_words", "sentences", "short"}
_PLAN = "To learn whether a simulator also scores like people, give both the same tasks: `simgap plan`."
_NOT_SCORES = "Sounding alike does not prove scoring alike: that takes people and rewards on the same tasks."


def giveaways(db: duckdb.DuckDBPyConnection, words: WordLists | None = None) -> list[Row]:
    """The few rows of `marts.behaviour_differences` to name for each simulator; the first with a turn of each side."""
    chosen: dict[tuple[str, ...], list[Row]] = {}
    for row in records_if_built(db, _DIFFERENCES):
        named = chosen.setdefault((row["benchmark"], row["agent"], row["simulator"]), [])
        is_said = row["habit"] in _LENGTHS and any(other["habit"] in _LENGTHS for other in named)
        if len(named) < MOST_HABITS and not is_said:
            named.append(row)
    firsts = [named[0] for named in chosen.values()]
    ids = {row[name] for row in firsts for name in ("example_episode_id", "human_episode_id") if row[name]}
    query = f"""SELECT episode_id, position, role, content, suggested, false AS has_calls FROM core.messages
        WHERE role = 'user' AND episode_id IN ({", ".join(map(quoted, ids))}) ORDER BY position"""
    if ids and (messages := records(db, query)):
        turns = by_turn(users_words(pl.DataFrame(messages)), (words or load_word_lists()).lists)
        for row in firsts:
            row["quotes"] = list(_quotes(row, turns))
    return [row for named in chosen.values() for row in named]


def _quotes(row: Row, turns: pl.DataFrame) -> Iterator[Quote]:
    has_more = row["value"] > row["human_value"]
    for who, name, most in (
        ("simulator", "example_episode_id", has_more),
        ("customer", "human_episode_id", not has_more),
    ):
        theirs = turns.filter(pl.col("episode_id") == pl.lit(row[name], pl.String))
        if row["habit"] in theirs.columns:
            theirs = theirs.sort(row["habit"], descending=most, maintain_order=True)
        for text in theirs["text"].head(1).str.replace_all(r"\s+", " "):
            yield Quote(who, text if len(text) <= LONGEST_QUOTE else f"{text[:LONGEST_QUOTE]}…", row[name])


def writes_like_people(gaps: list[Row], differences: list[Row], has_scores: bool) -> Iterator[Finding]:
    """From one agent's rows of `marts.behaviour_gap` and `giveaways`. Beside scores, the terminal shows only one."""
    for at, row in enumerate(gaps):
        finding = _of_simulator(row, [one for one in differences if one["simulator"] == row["simulator"]])
        if has_scores and finding.next_step == _PLAN:
            finding.next_step = None
        finding.in_terminal = not has_scores or (at == 0 and row["auc"] is not None)
        yield finding


def _of_simulator(row: Row, differences: list[Row]) -> Finding:
    name = row["simulator"]
    if row["auc"] is None:
        claim = f"There is too little to say whether {name} writes like people: {row['reason']}."
        return from_row("behaviour", row, claim, next_step="Ingest more chats, or simulate more tasks.")
    figures = (
        f"AUC {row['auc']:.2f}, 95% interval {row['ci_low']:.2f} to {row['ci_high']:.2f}, {p_value(row['p_value'])}"
    )
    covered = (
        f"{percent(row['coverage'])} of people's conversations have a simulated one that is written much like them."
    )
    apart = None if row["same_tasks"] else "The two sides did not have the same tasks, which may show too."
    if row["p_value"] >= ALPHA:
        claim = f"A classifier cannot tell {name} from people by how they write ({figures}; 0.5 is guessing)."
        return from_row("behaviour", row, claim, covered, apart, _NOT_SCORES, next_step=_PLAN)
    claim = f"A classifier tells {name} from people by how they write ({figures}; 0.5 is guessing)."
    told = [HABITS[one["habit"]].against(one["value"], one["human_value"]) for one in differences]
    advice = " ".join(HABITS[one["habit"]].advised(one["human_value"]) for one in differences)
    return from_row(
        "behaviour",
        row,
        " ".join([claim, *(told or ["No one habit gives it away, only their mix."])]),
        covered,
        apart,
        _NOT_SCORES,
        advice and f'Under a new name, try prompt_addition = "{advice}"',
        next_step="`simgap tune SIMULATOR --name NEW` brings a simulator closer, and tests it on people it never saw.",
        examples=[one["example_episode_id"] for one in differences if one["example_episode_id"]],
        quotes=differences[0].get("quotes", []) if differences else [],
    )


def only_chats(success: list[Row], scope: Row) -> Finding:
    """For an agent none of whose episodes can be graded, and that has no simulator beside its people."""
    chats = sum(row["ungraded"] for row in success)
    claim = f"{chats:,} conversations have no task or no reward, so they count in no success rate."
    claim += " `marts.style` describes how they are written."
    if all(row["simulator"] for row in success):
        step = "Add your customers' chats: `simgap ingest FILE --human`, with the same --agent and --benchmark."
    else:
        command = f"simgap benchmark from-chats {shlex.quote(scope['benchmark'])}"
        step = f"Make a task from each chat's goal with `{command}`, then `simgap run` a simulator on those."
    return from_row("behaviour", scope, claim, next_step=step)
