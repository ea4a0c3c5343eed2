"""What changed from batch to batch, from `marts.history`."""

from collections.abc import Iterator
from pathlib import Path

from simgap._util.figures import Row, percent, points, series_name
from simgap.report.findings.behind import SCORED, behind
from simgap.report.findings.finding import Finding, Kind, from_row
from simgap.report.findings.sentences import ALPHA
from simgap.study.cells import night_named
from simgap.warehouse.connection import connect


def standing_of(warehouse: Path, batch: str) -> tuple[list[str], bool]:
    """The agents whose results do not use this batch, and whether it is a scratch one."""
    query = """SELECT agent, any_value(scratch) FROM core.batches WHERE batch = ?
        GROUP BY agent HAVING NOT bool_or(in_marts)"""
    with connect(warehouse) as db:
        unused = sorted(db.execute(query, [batch]).fetchall())
    return [agent for agent, _ in unused], any(scratch for _, scratch in unused)


def flags(row: Row) -> Iterator[Finding]:
    """One batch's flags. The terminal shows them only after a run of that batch."""

    def flag(kind: Kind, what: str, step: str, examples: str) -> Finding:
        claim = f"{series_name(row)}{' (synthetic)' if row.get('is_synthetic') else ''}, batch {row['batch']}: {what}"
        caveat = "Its settings changed." if row.get("settings_changed") else None
        shown = row.get(examples) or []
        return from_row(kind, row, claim, caveat, next_step=step, examples=shown, in_terminal=False, **_of_batch(row))

    if row.get("shift_flag"):
        moved = f"success moved {points(row['shift'])} points from {percent(row['baseline_rate'])}."
        step = "Read episodes of the batch whose success moved."
        yield flag("shift", moved, step, "passed" if row["shift"] > 0 else "failed")
    if row["low_coverage_flag"]:
        step = "Finish an incomplete batch with `simgap run --batch NAME`."
        share = f"only {percent(row['coverage'])}" if row["coverage"] else "none"
        yield flag("low_coverage", f"{share} of the planned episodes are scored.", step, "broke")
    if row.get("model_changed_flag"):
        changed = f"a model version changed (agent {row['agent_versions']}; simulator {row['simulator_versions']})."
        yield flag("model_changed", changed, "To keep batches comparable, name dated models in study.toml.", "failed")


def latest_changes(history: list[Row]) -> Iterator[Finding]:
    """How each simulator's newest night, or else batch, differs from those before. The eventful ones come first."""
    nights_last = sorted(history, key=lambda row: night_named(row["batch"]) is not None)
    latest = {row["simulator"]: row for row in nights_last if row["baseline_batches"]}
    events = ("shift_flag", "low_coverage_flag", "model_changed_flag", "settings_changed", "suite_changed")
    for row in sorted(latest.values(), key=lambda row: not any(row[event] for event in events)):
        if row["shift"] is None:
            moved = "it has no task in common with earlier batches" if row["episodes"] else "no episode is scored"
        else:
            moved = f"success moved {points(row['shift'])} points from {percent(row['baseline_rate'])} before"
            small = "too small to flag" if row["p_value_raw"] < ALPHA else "not distinguishable from noise"
            moved += f", which is {'beyond noise' if row['shift_flag'] else small}"
        caveats = (
            (f"Only {percent(row['coverage'])} of it is scored." if row["low_coverage_flag"] else ""),
            ("A model version changed." if row["model_changed_flag"] else ""),
            ("Its settings changed." if row["settings_changed"] else ""),
            ("The suite changed, so only unchanged tasks are compared." if row["suite_changed"] else ""),
        )
        claim = f"{row['simulator']}, batch {row['batch']}: {moved}."
        yield from_row("change", row, claim, *caveats, in_terminal=False, **_of_batch(row))


def _of_batch(row: Row) -> Row:
    first = f"outcome: {'success' if (row.get('shift') or 0) > 0 else 'failure'}"
    return behind(row, row["episodes"], batch=row["batch"], outcome=SCORED, first=first) if row.get("episodes") else {}
