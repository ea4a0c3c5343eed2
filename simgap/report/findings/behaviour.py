"""Whether a simulator writes like people, what gives it away, and what to change."""

import shlex
from collections.abc import Iterator

import duckdb
import polars as pl
from msgspec.structs import replace

from simgap._util.figures import Row, p_value, percent, what_is_lacking
from simgap.report.findings.behind import PEOPLE, behind, user_of
from simgap.report.findings.finding import Finding, Quote, Verdict, from_row
from simgap.report.findings.sentences import ALPHA, OWN_OUTCOME
from simgap.scoring.behaviour.habits import LENGTH, LENGTH_SPREAD, TOLD
from simgap.scoring.behaviour.words import WordLists, load_word_lists
from simgap.scoring.behaviour.writing import by_turn, users_words
from simgap.warehouse.connection import quoted, records

MOST_HABITS, LONGEST_QUOTE = 3, 160
GAPS_QUERY = """FROM marts.behaviour_gap LEFT JOIN (
    SELECT benchmark, agent, simulator, off_goal, relevance, human_relevance, example_episode_id FROM marts.goal_pursuit
) USING (benchmark, agent, simulator) ORDER BY off_goal IS TRUE, auc NULLS LAST, simulator"""
# The packs that were made from each agent's chats, and whether a simulator has played on them.
GOALS_QUERY = """SELECT DISTINCT e.benchmark, agent, t.benchmark AS pack,
        EXISTS (FROM marts.success s WHERE s.benchmark = t.benchmark AND s.simulator NOT NULL) AS is_played
    FROM core.tasks t JOIN core.episodes e ON e.episode_id = t.chat_episode_id ORDER BY ALL"""
_DIFFERENCES = "FROM marts.behaviour_differences ORDER BY habit"
# Those of each set say much the same, so only one of them is named.
_OF_A_TURNS_SIZE = {"words", "opening_words", "sentences", "short"}
_OF_LENGTH = (LENGTH, LENGTH_SPREAD)
_ENDED = ["success", "failure", "unjudged", "ungraded"]
_PLAN = "To learn whether a simulator also scores like people, give both the same tasks: `simgap plan`."
_NOT_SCORES = "Sounding alike does not prove scoring alike: that takes people and rewards on the same tasks."


def worth_naming(differences: list[Row]) -> list[Row]:
    """Of one simulator's rows of `marts.behaviour_differences`: the few widest habits, then any on length."""
    clear = {
        row["habit"]: row
        for row in sorted(differences, key=lambda row: -abs(row["auc"] - 0.5))
        if row["p_value"] < ALPHA and TOLD[row["habit"]].reads_apart(row["value"], row["human_value"])
    }
    said = [name for name in clear if name in _OF_A_TURNS_SIZE][1:]
    habits = [row for name, row in clear.items() if name not in (*said, *_OF_LENGTH)]
    return habits[:MOST_HABITS] + [clear[name] for name in _OF_LENGTH if name in clear][:1]


def giveaways(db: duckdb.DuckDBPyConnection, words: WordLists | None = None) -> list[Row]:
    """The rows to name for each simulator; its first habit with a turn of each side."""
    by_simulator: dict[tuple[str, ...], list[Row]] = {}
    for row in records(db, _DIFFERENCES):
        by_simulator.setdefault((row["benchmark"], row["agent"], row["simulator"]), []).append(row)
    chosen = list(map(worth_naming, by_simulator.values()))
    firsts = [row for named in chosen for row in named[:1] if row["habit"] not in _OF_LENGTH]
    ids = {row[name] for row in firsts for name in ("example_episode_id", "human_episode_id") if row[name]}
    query = f"""SELECT episode_id, position, role, content, suggested, false AS has_calls FROM core.messages
        WHERE role = 'user' AND episode_id IN ({", ".join(map(quoted, ids))}) ORDER BY position"""
    if ids and (messages := records(db, query)):
        turns = by_turn(users_words(pl.DataFrame(messages)), (words or load_word_lists()).lists)
        for row in firsts:
            row["quotes"] = list(_quotes(row, turns))
    return [row for named in chosen for row in named]


def _quotes(row: Row, turns: pl.DataFrame) -> Iterator[Quote]:
    has_more = row["value"] > row["human_value"]
    for who, name, most in (
        ("simulator", "example_episode_id", has_more),
        ("customer", "human_episode_id", not has_more),
    ):
        theirs = turns.filter(pl.col("episode_id") == pl.lit(row[name], pl.String))
        if row["habit"] in theirs.columns:
            theirs = theirs.sort(row["habit"], descending=most, maintain_order=True)
        yield from (quoted_turn(who, text, row[name]) for text in theirs["text"].head(1))


def quoted_turn(who: str, text: str, episode_id: str) -> Quote:
    text = " ".join(text.split())
    return Quote(who, text if len(text) <= LONGEST_QUOTE else f"{text[:LONGEST_QUOTE]}…", episode_id)


def auc_figures(row: Row) -> str:
    interval = f"95% interval {row['ci_low']:.2f} to {row['ci_high']:.2f}"
    return f"AUC {row['auc']:.2f}, {interval}, {p_value(row['p_value'])}; 0.5 is guessing"


def writes_like_people(
    gaps: list[Row], differences: list[Row], has_scores: bool, has_outcomes: bool = False
) -> Iterator[Finding]:
    """From one agent's rows of `marts.behaviour_gap` and `giveaways`. Beside scores, the terminal has no room."""
    for row in gaps:
        finding = _of_simulator(row, [one for one in differences if one["simulator"] == row["simulator"]])
        if finding.next_step == _PLAN and (has_scores or row.get("off_goal") is not None):
            finding.next_step = None if has_scores or has_outcomes else OWN_OUTCOME
        finding.in_terminal = not has_scores or bool(row.get("off_goal"))
        both = [PEOPLE, user_of(row["simulator"])]
        counted = behind(row, row["human_episodes"] + row["simulated_episodes"], user=both, outcome=_ENDED)
        counted["filter"] |= {"common": both} if row["same_tasks"] and has_scores else {}
        yield replace(finding, verdict=_verdict(row), **counted)


def _verdict(row: Row) -> Verdict:
    if row.get("off_goal"):
        return "bad", "Does not pursue its goal"
    if row["auc"] is None:
        return "open", "Too little to judge"
    return (
        ("bad", "Writes unlike people") if row["p_value"] < ALPHA else ("open", "Not told from people by its writing")
    )


def _of_simulator(row: Row, differences: list[Row]) -> Finding:
    name = row["simulator"]
    if row.get("off_goal"):
        claim = (
            f"{name} does not pursue its goal, so it does not pass for people, however it writes. Its words fit its "
            f"own goal better than another {row['relevance']:.0%} of the time, where 50% is chance and your customers' "
            f"do {row['human_relevance']:.0%}."
        )
        step = "Check that the simulator's prompt or code uses the task's instruction."
        return from_row("behaviour", row, claim, examples=[row["example_episode_id"]], next_step=step)
    if row["auc"] is None:
        claim = f"There is too little to say whether {name} writes like people: {row['reason']}."
        return from_row("behaviour", row, claim, next_step="Ingest more chats, or simulate more tasks.")
    covered = (
        f"{percent(row['coverage'])} of people's conversations have a simulated one that is written much like them."
    )
    apart = None if row["same_tasks"] else "The two sides did not have the same tasks, which may show too."
    lengths = [one for one in differences if one["habit"] in _OF_LENGTH]
    habits = [one for one in differences if one["habit"] not in _OF_LENGTH]
    if row["p_value"] < ALPHA:
        told = [f"A classifier tells {name} from people by how they write ({auc_figures(row)})."]
        told += [against(one) for one in habits] or ["No one habit gives it away, only their mix."]
    else:
        told = [f"A classifier cannot tell {name} from people by how they write ({auc_figures(row)})."]
        habits = []
    told += [f"{_length_heading(one)} {against(one)}" for one in lengths]
    cut = None
    if any(one["habit"] == LENGTH for one in lengths):
        turns = TOLD[LENGTH].figure(row["compared_turns"])
        cut = f"Writing is compared with both sides cut to the same lengths: {turns} messages on average."
    if row["p_value"] >= ALPHA and not lengths:
        return from_row("behaviour", row, " ".join(told), covered, apart, _NOT_SCORES, next_step=_PLAN)
    advice = " ".join(TOLD[one["habit"]].advised(one["human_value"]) for one in habits + lengths)
    return from_row(
        "behaviour",
        row,
        " ".join(told),
        covered,
        cut,
        apart,
        _NOT_SCORES,
        advice and f'Under a new name, try prompt_addition = "{advice}"',
        next_step="`simgap tune SIMULATOR --name NEW` brings a simulator closer, and tests it on people it never saw.",
        examples=[one["example_episode_id"] for one in habits + lengths if one["example_episode_id"]],
        quotes=habits[0].get("quotes", []) if habits else [],
    )


def against(row: Row) -> str:
    return TOLD[row["habit"]].against(row["value"], row["human_value"])


def _length_heading(row: Row) -> str:
    is_more = row["value"] > row["human_value"]
    if row["habit"] == LENGTH:
        return f"Its conversations are {'longer' if is_more else 'shorter'} than people's."
    return f"Its conversations vary {'more' if is_more else 'less'} in length than people's."


def only_chats(success: list[Row], scope: Row, goals: list[Row], has_turns: bool) -> Finding:
    """For an agent none of whose episodes can be graded, and that has no simulator beside its people."""
    chats = sum(row["ungraded"] for row in success)
    lacking = what_is_lacking(chats, sum(row["without_task"] for row in success))
    claim = f"{chats:,} conversations have {lacking}, so they count in no success rate."
    claim += " `marts.style` describes how they are written."
    step: str | None
    if all(row["simulator"] for row in success):
        step = "Add your customers' chats: `simgap ingest FILE --human`, with the same --agent and --benchmark."
    elif played := [row["pack"] for row in goals if row["is_played"]]:
        claim += f" Simulators have played their goals in {played[0]}."
        step = None if played[0] != scope["benchmark"] else "To compare, run them with this agent's name in study.toml."
    elif goals:
        step = f'Put benchmark = "{goals[0]["pack"]}", this agent and a simulator in study.toml, then `simgap run`.'
    else:
        command = f"simgap benchmark from-chats {shlex.quote(scope['benchmark'])}"
        step = f"To play whole conversations with your agent, make a task from each chat's goal: `{command}`."
        if not has_turns:
            step = f"Test a simulator on these chats, with no agent: `simgap run --next-turn`. {step}"
    return from_row("behaviour", scope, claim, next_step=step, **behind(scope, chats, user=None, outcome="ungraded"))
