"""The flags of one batch, and their delivery to the study's webhook."""

import html
import os

import httpx
import msgspec
from msgspec import Struct

from simgap._util.jsontext import digest
from simgap.errors import SimgapError, Unreachable
from simgap.report.findings import history
from simgap.report.findings.finding import FLAGS, Finding
from simgap.store.batches import save_sent_alerts, sent_alerts
from simgap.store.connection import open_store
from simgap.store.simulated import scratch_batches, stored_plans
from simgap.study.workspace import Workspace
from simgap.warehouse.connection import connect

WEBHOOK_SECONDS = 15
_POSTED = ("kind", "batch", "benchmark", "agent", "simulator", "text", "numbers", "next_step", "examples")


class Alerts(Struct):
    flags: list[Finding]
    # Why the run counts as failed: a flag named in `fail_on`, or a webhook that did not take it.
    failures: list[str]


def batch_flags(workspace: Workspace, findings: list[Finding], batch: str) -> list[Finding]:
    flags = [finding for finding in findings if finding.kind in FLAGS and finding.batch == batch]
    if workspace.study.alerts.min_coverage > 0:
        # A series that a run never reached has a plan in the store, and no row in the warehouse.
        with connect(workspace.warehouse) as db, open_store(workspace) as store:
            reached = set(db.execute("SELECT benchmark, agent, simulator, batch FROM marts.history").fetchall())
            plans = [] if batch in scratch_batches(store) else stored_plans(store)
            idle = [p.series for p in plans if p.batch == batch and (*p.series, batch) not in reached]
        for series in idle:
            flags += history.flags(series._asdict() | {"batch": batch, "coverage": 0.0, "low_coverage_flag": True})
    return [msgspec.structs.replace(flag, in_terminal=True) for flag in flags]


def send_flags(workspace: Workspace, flags: list[Finding]) -> None:
    """Each flag goes out once. An error never has the address: that is often the secret."""
    settings = workspace.study.alerts
    if not flags or not (settings.webhook or settings.webhook_env):
        return
    with open_store(workspace, create=True) as db:
        sent = sent_alerts(db)
        keyed = {
            digest([f.kind, f.batch, f.benchmark, f.agent, f.simulator, *filter(None, [f.attribute])]): f for f in flags
        }
        if not (new := {key: flag for key, flag in keyed.items() if key not in sent}):
            return
        if not (url := settings.webhook or os.environ.get(settings.webhook_env or "")):
            raise SimgapError(f"the environment variable {settings.webhook_env} is not set")
        # Chat services read <...> as a link or a mention.
        text = html.escape("\n".join(f"simgap: {flag.text}" for flag in new.values()), quote=False)
        body = {"text": text, "flags": [{name: getattr(flag, name) for name in _POSTED} for flag in new.values()]}
        try:
            response = httpx.post(url, json=body, timeout=WEBHOOK_SECONDS)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise (Unreachable if isinstance(error, httpx.NetworkError | httpx.TimeoutException) else SimgapError)(
                type(error).__name__
            ) from None
        if not response.is_success:
            may_pass = response.is_server_error or response.status_code == 429
            raise (Unreachable if may_pass else SimgapError)(f"it answered {response.status_code}")
        save_sent_alerts(db, new)
