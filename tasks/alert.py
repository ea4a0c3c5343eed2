"""Alert: the flags that a batch has raised in `marts.history`, sent on as the study asks."""

import os
from collections.abc import Iterator
from typing import Any

import httpx
import msgspec
from msgspec import Struct

from simgap.figures import percent, points, series_name
from simgap.jsontext import digest
from simgap.store.connection import now, open_store, transaction
from simgap.store.simulated import stored_plans
from simgap.study.settings import Alert, AlertSettings
from simgap.warehouse.connection import connect, records
from simgap.workspace import Workspace
from tasks.stage import stage

WEBHOOK_SECONDS = 15


class Flag(Struct):
    kind: Alert
    batch: str
    benchmark: str
    agent: str
    simulator: str
    text: str


class Alerts(Struct):
    flags: list[Flag]
    # Why the run counts as failed: a flag named in `fail_on`, or a webhook that did not take it.
    failures: list[str]


@stage
def alert(workspace: Workspace, batch: str) -> Alerts:
    settings = workspace.study().alerts
    with connect(workspace.warehouse) as db:
        rows = records(db, "FROM marts.history WHERE batch = ?", [batch])
    with open_store(workspace) as store:
        # A series that a run never reached has a plan and no history.
        seen = {(row["benchmark"], row["agent"], row["simulator"]) for row in rows}
        idle = [plan for plan in stored_plans(store) if plan.batch == batch and plan.series not in seen]
    if settings.min_coverage > 0:
        rows += [p.series._asdict() | {"batch": batch, "coverage": 0.0, "low_coverage_flag": True} for p in idle]
    flags = [flag for row in rows for flag in _flags(row)]
    failures = [
        f"fail_on names {kind}, which was flagged." for kind in sorted({f.kind for f in flags} & set(settings.fail_on))
    ]
    if problem := _send(workspace, settings, flags):
        failures.append(f"the webhook was not told of these flags: {problem}. The next run of this batch tries again.")
    return Alerts(flags, failures)


def _flags(row: dict[str, Any]) -> Iterator[Flag]:
    def flag(kind: Alert, what: str) -> Flag:
        mark = " (synthetic)" if row.get("is_synthetic") else ""
        text = f"{series_name(row)}{mark}, batch {row['batch']}: {what}"
        return Flag(kind, row["batch"], row["benchmark"], row["agent"], row["simulator"], text)

    if row.get("shift_flag"):
        yield flag("shift", f"success moved {points(row['shift'])} points from {percent(row['baseline_rate'])}.")
    if row["low_coverage_flag"]:
        yield flag("low_coverage", f"only {percent(row['coverage'])} of the planned episodes are scored.")
    if row.get("model_changed_flag"):
        versions = f"agent {row['agent_versions']}; simulator {row['simulator_versions']}"
        yield flag("model_changed", f"a model version changed ({versions}).")


def _send(workspace: Workspace, settings: AlertSettings, flags: list[Flag]) -> str | None:
    """Each flag goes out once. Returns what went wrong, never the address: that is often the secret."""
    if not flags or not (settings.webhook or settings.webhook_env):
        return None
    with open_store(workspace, create=True) as db:
        sent = {row[0] for row in db.execute("SELECT alert FROM sent_alerts")}
        keyed = {digest([f.kind, f.batch, f.benchmark, f.agent, f.simulator]): f for f in flags}
        if not (new := {key: flag for key, flag in keyed.items() if key not in sent}):
            return None
        if not (url := settings.webhook or os.environ.get(settings.webhook_env or "")):
            return f"the environment variable {settings.webhook_env} is not set"
        # Chat services read <...> as a link or a mention.
        text = "\n".join(f"simgap: {flag.text}" for flag in new.values())
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        try:
            body = {"text": text, "flags": msgspec.to_builtins(list(new.values()))}
            response = httpx.post(url, json=body, timeout=WEBHOOK_SECONDS)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return type(error).__name__
        if not response.is_success:
            return f"it answered {response.status_code}"
        with transaction(db):
            db.executemany("INSERT OR IGNORE INTO sent_alerts VALUES (?, ?)", [(key, now()) for key in new])
    return None
