"""`show`."""

from typing import Annotated, Any

import typer

from flows.cli.options import WorkspaceOption, workspace_of
from flows.cli.terminal import say
from simgap._util.figures import SYNTHETIC
from simgap.errors import InputError

Row = dict[str, Any]

SHORT = 200
_PARTS = (
    "messages",
    "tool_calls",
    "error_evidence",
    "state_differences",
    "policy_violations",
    "rulings",
    "simulator_faults",
    "attributions",
)
_DOUBTS = {
    "other_customer": "Its calls are about another customer than its task is.",
    "task_differs": "It is graded on the task that it embeds, which is not the pack's.",
    "results_differ": "A write's result on replay is not the one recorded here.",
    "substring_accident": "A required output was found only inside a longer number.",
}
_SPEAKERS = {
    "user": ("user", "cyan"),
    "assistant": ("agent", ""),
    "tool": ("result", "dim"),
    "system": ("system", "dim"),
}


def show(
    context: typer.Context,
    episode: Annotated[str, typer.Argument(help="An episode_id, or its first few characters.")],
    full: Annotated[
        bool, typer.Option("--full", help="Also the system prompt, reasoning and whole tool results.")
    ] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Print one episode: what was said, and why it passed or failed."""
    from simgap.warehouse.connection import connect, quoted, records

    with connect(workspace_of(context, workspace).warehouse) as db:
        # Literals, because binding a parameter makes DuckDB import pandas, which takes a second.
        query = f"""
            SELECT e.* REPLACE (coalesce(e.instruction, t.instruction) AS instruction)
            FROM core.episodes e LEFT JOIN core.tasks t USING (benchmark, task_id)
            WHERE starts_with(episode_id, {quoted(episode.strip().lower().removeprefix("ep-"))}) LIMIT 2
        """
        found = records(db, query)
        if len(found) != 1:
            cause = "several episodes start so; give more of the id" if found else "no such episode in the warehouse"
            raise InputError(f'{episode}: {cause}. List ids with simgap sql "SELECT episode_id FROM core.episodes".')
        row = found[0]
        messages, calls, evidence, differences, violations, rulings, faults, layers = (
            records(db, f"FROM core.{name} WHERE episode_id = {quoted(row['episode_id'])} ORDER BY 2, 3")
            for name in _PARTS
        )
    _heading(row)
    _transcript(messages, calls, full)
    _verdict(row, layers, evidence, differences)
    _violations(violations)
    _faults(faults)
    _rulings(rulings)
    say(f"\n{_next_step(row, full)}")


def _heading(row: Row) -> None:
    if row["is_synthetic"]:
        say(SYNTHETIC, "bold yellow")
    user = f"simulator {row['simulator']}" if row["simulator"] else f"person {row['participant_id'] or '(no id)'}"
    say(f"Episode {row['episode_id']}: {row['benchmark']} task {row['task_id']}, trial {row['trial']}", "bold")
    say(
        f"Agent {row['agent']} with {user}, batch {row['batch']}"
        + (f", from {row['source_file']}" if row["source_file"] else "")
    )
    if row["forked_from"]:
        say(f"A fork of {row['forked_from'][:10]} from position {row['forked_at']}, so it is in no rate")
    if row["instruction"]:
        say(f"Instruction: {row['instruction']}")
    if row.get("persona"):
        say(f"Persona: {row['persona']}")


def _transcript(messages: list[Row], calls: list[Row], full: bool) -> None:
    say("\nTranscript", "bold")
    for message in messages:
        (speaker, style), text, at = _SPEAKERS[message["role"]], message["content"], message["position"]
        made = [call for call in calls if call["position"] == at]
        if message["role"] in ("tool", "system") and not full and len(text) > SHORT:
            text = f"{' '.join(text[:SHORT].split())}… ({len(text):,} characters)"
        if full and message["reasoning"]:
            _turn(at, "thinks", message["reasoning"], "dim")
        if text or not made:
            _turn(
                at,
                speaker,
                text + (" (beside a call)" if made else " (suggested opener)" if message["suggested"] else ""),
                style,
            )
        for call in made:
            ran = "" if call["result_position"] is not None else " (not run)"
            ran += " (by the user)" if message["role"] == "user" else ""
            _turn(at, "call", f"{call['name']} {call['arguments']}{ran}", "magenta" if call["is_write"] else "dim")


def _turn(position: int, speaker: str, text: str, style: str) -> None:
    # Later lines are indented, so that no message can pass for another turn.
    say(f"{position:>3} {speaker:<7}" + text.replace("\n", "\n" + " " * 11), style)


def _verdict(row: Row, layers: list[Row], evidence: list[Row], differences: list[Row]) -> None:
    verdict, style = {True: ("success", "green"), False: ("failure", "red"), None: ("not scored", "yellow")}[
        row["success"]
    ]
    say(f"\nVerdict: {verdict}", f"bold {style}")
    say(f"  Status: {row['status']} ({row['reason']})" + (f": {row['detail']}" if row["detail"] else ""))
    if row["reward_trusted"] or row["unjudged"]:
        say(
            "  Not replayed: the recorded reward is trusted."
            if row["reward_trusted"]
            else "  Its task's assertions have no verdict."
        )
    for name, doubt in _DOUBTS.items():
        if row[name]:
            say(f"  {doubt}", "yellow")
    for doubt in row.get("verdict_doubts") or ():
        say(f"  A known weakness of the benchmark, {doubt}.", "yellow")
    if row["state_match"] is not None:
        outputs = "none" if not row["requires_outputs"] else "said" if row["outputs_match"] else "missing"
        say(f"  Final database: {'as expected' if row['state_match'] else 'differs'}. Required outputs: {outputs}.")
    for check in row.get("failed_checks") or ():
        _indented(f"Check that fails: {check}")
    if row["recorded_reward"] is not None:
        doubt = ", which replay contradicts" if row["reward_agrees"] is False else ""
        say(f"  Recorded reward: {row['recorded_reward']:g}{doubt}")
    if row["error_source"]:
        source = f"{row['error_source']}, by the {row['source_origin']}"
        _indented(f"Source: {source}. {row['source_reason']}{_see(row['source_positions'])}")
    for layer in layers:
        if layer["layer"] != row["source_origin"]:
            _indented(f"By the {layer['layer']}: {layer['source']}. {layer['reason']}{_see(layer['positions'])}")
    if evidence:
        say("\nErrors", "bold")
    for error in evidence:
        what = [error["error_type"], error["tool"], error["argument"]]
        where = "" if error["position"] is None else f" at turn {error['position']}"
        say(f"  {' '.join(filter(None, what))}{where}" + (f" ({error['note']})" if error["note"] else ""))
        _expected_and_actual(error)
    if differences:
        say("\nState difference", "bold")
    for difference in differences:
        say(f"  {difference['table_name']} {difference['record_id']} {difference['path']}".rstrip())
        _expected_and_actual(difference)


def _expected_and_actual(row: Row) -> None:
    say(f"    expected: {row['expected'] or '(none)'}\n    actual:   {row['actual'] or '(none)'}")


def _violations(violations: list[Row]) -> None:
    if violations:
        say("\nBreaches of the policy", "bold")
    for one in violations:
        _indented(f"{one['rule']} at turn {one['position']}: the agent {one['detail']}.\n{one['clause']}")


def _faults(faults: list[Row]) -> None:
    if faults:
        say("\nThe user's faults", "bold")
    for one in faults:
        _indented(f"{one['fault']}: {one['evidence']}{_see(one['positions'])}")


def _next_step(row: Row, full: bool) -> str:
    if row["error_source"] == "undetermined":
        return "To decide whose fault it was, add a [judge] to study.toml, or use `simgap labels`."
    if not full:
        return "Add --full for the system prompt, reasoning and whole tool results."
    return "Find more like it in core.episodes, with `simgap sql`."


def _rulings(rulings: list[Row]) -> None:
    if rulings:
        say("\nThe judge's rulings", "bold")
    for ruling in rulings:
        _indented(f"{ruling['verdict'] or 'no verdict'}: {ruling['subject']}")
        if ruling["verdict"] != "met" and ruling["reason"]:
            _indented(f"  {ruling['reason']}{_see(ruling['positions'])}")


def _indented(text: str) -> None:
    say("  " + text.replace("\n", "\n    "))


def _see(positions: list[int]) -> str:
    return f" See turn{'s' * (len(positions) > 1)} {', '.join(map(str, positions))}." if positions else ""
